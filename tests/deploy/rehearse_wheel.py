"""The wheel, on a new and minimal Debian that has only Python."""

import json
import platform
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from harness import FASHION, ROOT

TWO_NODES = """
import threading, urllib.request, numpy, rumor
weights = [numpy.ones(3), numpy.ones(3)]
def run(mine, change, **options):
    with rumor.Node(mine, seed="127.0.0.1:7600", key_file="cluster.key", timeout=120, **options):
        mine += change
        if options:
            urllib.request.urlopen("http://" + options["http"]).read()
other = threading.Thread(target=run, args=(weights[1], 0.4))
other.start()
run(weights[0], 0.2, http="127.0.0.1:7680")
other.join()
print(*weights[0].round(2), *weights[1].round(2))
"""


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=1200, **options)
    assert result.returncode == 0, (result.stdout + result.stderr)[-5000:]
    return result.stdout.strip()


@pytest.fixture(scope="module")
def wheel():
    return Path(output(ROOT / "deploy/wheel"))


@pytest.fixture(scope="module")
def machine(wheel, tmp_path_factory):
    """Runs a shell line there, with no network but a loopback of its own."""
    root = tmp_path_factory.mktemp("machine")
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    wanted = ["Origin: Debian", f"Codename: {release}"]
    mirror = output("apt-get", "indextargets", "--format", "$(REPO_URI)", *wanted).split()[0]
    flags = ["--variant=minbase", "--include=python3-venv"]
    output("mmdebstrap", *flags, release, root, mirror, stdin=subprocess.DEVNULL)
    shutil.copy(wheel, root / "root")
    shutil.copytree(FASHION, root / FASHION.relative_to("/"))
    version = output("chroot", root, "/usr/bin/python3", "--version").split()[1]
    download = ["download", "--only-binary=:all:", "--python-version", version, "numpy"]
    output(ROOT / "build/wheel-tools/bin/pip", *download, "--dest", root / "root")

    def run(line):
        prepare = 'ip link set lo up; mount -t proc proc "$0/proc"; exec chroot "$0" sh -ec "$1"'
        inside = ["unshare", "--net", "--mount", "sh", "-ec", prepare, root, f"cd /root; {line}"]
        return output(*inside, env={"PATH": "/root/env/bin:/usr/sbin:/usr/bin"})

    run("python3 -m venv env; env/bin/pip install --no-index *.whl; rumor keygen")
    assert not run("ldconfig -p | grep -E 'libzmq|libuv|libblis|libsodium' || true")
    return run


def test_every_library_has_its_notice(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = {Path(name).name: name for name in archive.namelist()}
        notice = archive.read(files["NOTICE"]).decode()
    libraries = [name for name, path in files.items() if path.startswith("rumor.libs/lib")]
    assert len(libraries) > 10 and {"LGPL-2.1", "LGPL-3", "GPL-3", "Apache-2.0"} <= set(files)
    for library in libraries:
        source = notice.partition(f"{library}\n")[2].split()[0].partition("=")[0]
        assert f"{source}.copyright" in files


def test_the_command_runs_the_main_job(machine):
    machine("rumor demo --nodes 4 --dir job; cmp job/node-[03]/model.safetensors")
    done = json.loads(machine("tail -n 1 job/node-0/log.jsonl"))
    print(done)
    assert done["reason"] == "finished" and done["accuracy"] >= 0.88


def test_the_package_averages_and_serves_its_page(machine):
    assert machine(f"python3 -c '{TWO_NODES}'").split() == 6 * ["1.3"]
