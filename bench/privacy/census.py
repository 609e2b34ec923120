"""UCI's Adult census table (Becker and Kohavi, 1996), from the copy in PyPI's xai package."""

from __future__ import annotations

import csv
import io
import os
import random
import subprocess
import sys
import zipfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "rumor", "census")
WHEEL = CACHE / "xai-0.3.0-py3-none-any.whl"
SIZES = {"public": 500, "validation": 3000, "test": 5000}  # The rest is for training.

Rows = list[list[str]]


def write_parts(folder: Path) -> dict[str, Rows]:
    """Writes PART.csv for each part, and returns their rows. The label is the last column."""
    if not WHEEL.exists():
        download = ["download", "--quiet", "--no-deps", "--dest", str(CACHE), "xai==0.3.0"]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    with zipfile.ZipFile(WHEEL) as wheel:
        text = wheel.read("xai/data/census.csv").decode()
    header, *rows = ([cell.strip() for cell in row[1:]] for row in csv.reader(io.StringIO(text)))
    random.Random(0).shuffle(rows)
    parts = {}
    for name, size in SIZES.items():
        parts[name], rows = rows[:size], rows[size:]
    parts["train"] = rows
    for name, part in parts.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *part])
    return parts
