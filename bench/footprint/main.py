"""The binary's size, and how soon a joiner trains, beside the time that gzip needs for its data."""

from __future__ import annotations

import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import FASHION, RUMOR, Cluster

from bench.common.nodes import spread

RUNS = 5
RESOLUTION_S = 0.02


def has_stepped_after(cluster: Cluster, seed: str, seconds: float) -> bool:
    began = time.monotonic()
    joiner = cluster.start("joiner", seed=seed, threads=None)
    time.sleep(max(0, began + seconds - time.monotonic()))
    joiner.process.terminate()
    joiner.exit_code()
    stepped = any(end["step"] for end in joiner.events("done"))
    shutil.rmtree(joiner.dir, ignore_errors=True)
    return stepped


def seconds_to_first_step(cluster: Cluster, seed: str) -> float:
    """No event marks a step, so this bisects for the earliest stop that finds one taken."""
    early, late = 0.0, 1.0
    while not has_stepped_after(cluster, seed, late):
        early, late = late, 2 * late
        if late > 60:
            raise SystemExit(f"the joiner takes no step:\n{cluster.nodes[-1].stderr}")
    while late - early > RESOLUTION_S:
        middle = (early + late) / 2
        early, late = (
            (early, middle) if has_stepped_after(cluster, seed, middle) else (middle, late)
        )
    return late


def seconds_to_unpack() -> float:
    began = time.monotonic()
    subprocess.run(["gzip", "--test", *FASHION.glob("*.gz")], check=True)
    return time.monotonic() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["strip", "-o", folder / "stripped", RUMOR], check=True)
        size = (folder / "stripped").stat().st_size
        print(f"stripped binary {size / 1e6:.2f} MB (target: under 3 MB)", flush=True)

        with Cluster(folder, "fashion-mnist") as cluster:
            founder = cluster.start("founder", minutes=30)  # The default job, but long enough.
            founder.wait("progress")
            joins = [seconds_to_first_step(cluster, founder.address) for _ in range(RUNS)]
            unpacks = [seconds_to_unpack() for _ in range(RUNS)]
    print(f"a joiner's first step {spread(joins, ' s')} (target: within 1 s)")
    ratio = statistics.median(joins) / statistics.median(unpacks)
    print(f"gzip unpacks the same data in {spread(unpacks, ' s')}; the ratio is {ratio:.1f}")


if __name__ == "__main__":
    main()
