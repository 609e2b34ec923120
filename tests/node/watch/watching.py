"""What the tests of watching share."""

import http.client
import json
import os
import pty
import random
import re
import shutil
import subprocess
from contextlib import closing, suppress

import pytest
from harness import PATIENCE_S, RUMOR, clean_environment, until

# Markup for HTML and SVG, and what Prometheus must escape.
MARKUP = '<img src=x onerror="window.hit=1">&amp;\\é'


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def site_of(node):
    """The HOST:PORT that the node says it serves."""

    def look():
        assert node.process.poll() is None, node.stderr
        return re.search(r"http://(\S+)/", node.stderr)

    return until(look, "the page's address")[1]


def request(site, path, method="GET", **headers):
    with closing(http.client.HTTPConnection(site, timeout=PATIENCE_S)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def get_json(site, path):
    return json.loads(request(site, path).text)


def on_terminal(*args, with_stderr=False, **env):
    """What a command writes to a terminal."""
    ours, theirs = pty.openpty()
    env = {"TERM": "xterm", "LC_ALL": "C.UTF-8", "NO_COLOR": ""} | env
    streams = {"stdout": theirs, "stderr": theirs if with_stderr else None}
    with subprocess.Popen([RUMOR, *args], env=clean_environment(env), **streams) as process:
        os.close(theirs)
        output = b""
        with suppress(OSError):  # How a terminal ends.
            while more := os.read(ours, 65536):
                output += more
    os.close(ours)
    assert process.returncode == 0
    return output.decode()


def write_prices(path):
    """A table for a regression."""
    rng = random.Random(1)
    rows = [(rng.uniform(30, 200), rng.uniform(0, 50)) for _ in range(400)]
    lines = [f"{area:.2f},{age:.2f},{3 * area - age + rng.gauss(0, 5):.2f}" for area, age in rows]
    path.write_text("\n".join(["area,age,price", *lines]))
    return path
