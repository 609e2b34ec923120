"""Where a result was measured, and with which build. Every result file records both."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

from harness import ROOT, RUMOR


def machine() -> str:
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{len(os.sched_getaffinity(0))} cores of {found[1] if found else os.uname().machine}"


def _git(tree: Path, *args: str) -> str:
    return subprocess.run(["git", "-C", tree, *args], capture_output=True, text=True).stdout.strip()


def commit(tree: Path = ROOT) -> str:
    """Ends in "+" if anything but results and docs has been edited since."""
    edited = _git(
        tree, "diff", "--name-only", "HEAD", "--", ":!bench/*/results/*", ":!docs", ":!*.md"
    )
    return (_git(tree, "rev-parse", "--short", "HEAD") or "unknown") + ("+" if edited else "")


def commit_of_build() -> str:
    """That of the tree which rumor was built from, which need not be this one."""
    cache = RUMOR.with_name("CMakeCache.txt")
    found = cache.exists() and re.search(r"CMAKE_HOME_DIRECTORY:\w+=(.*)", cache.read_text())
    return commit(Path(found[1])) if found else "unknown"
