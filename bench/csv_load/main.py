"""Times `rumor inspect`, which loads a table as `rumor run` does, on tables of two lengths.

Exits 1 if ten times the rows take more than 13 times the CPU time or 11 times the memory.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

LENGTHS = (100_000, 1_000_000)
RUNS = 5
MOST_TIME_RATIO, MOST_MEMORY_RATIO = 13, 11


def write_table(path: Path, rows: int) -> None:
    """An ID, eight numbers with a few gaps, two categories and a label."""
    rng = random.Random(0)
    with path.open("w") as file:
        print("id", *(f"x{i}" for i in range(8)), "town", "plan", "label", sep=",", file=file)
        for row in range(rows):
            numbers = (
                "" if rng.random() < 0.01 else f"{rng.uniform(-50, 50):.3f}" for _ in range(8)
            )
            words = f'"Town {rng.randrange(200)}"', rng.choice("ABC"), rng.choice(["yes", "no"])
            print(row, *numbers, *words, sep=",", file=file)


def measure(rumor: str, path: Path) -> tuple[float, float]:
    """CPU seconds and peak resident megabytes of one load."""
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([rumor, "inspect", path], stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"rumor inspect ended with {process.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> int:
    seconds, megabytes = [], []
    print(f"{'rows':>10} {'file, MB':>10} {'CPU, s':>10} {'peak, MB':>10}")
    with tempfile.TemporaryDirectory() as folder:
        for rows in LENGTHS:
            path = Path(folder, "table.csv")
            write_table(path, rows)
            runs = [measure(sys.argv[1], path) for _ in range(RUNS)]
            seconds.append(statistics.median(time for time, _ in runs))
            megabytes.append(statistics.median(memory for _, memory in runs))
            size = path.stat().st_size / 1e6
            print(f"{rows:>10,} {size:>10.1f} {seconds[-1]:>10.3f} {megabytes[-1]:>10.1f}")
    time_ratio, memory_ratio = seconds[1] / seconds[0], megabytes[1] / megabytes[0]
    print(f"{'ratio':>10} {'':>10} {time_ratio:>10.1f} {memory_ratio:>10.1f}")
    return int(time_ratio > MOST_TIME_RATIO or memory_ratio > MOST_MEMORY_RATIO)


if __name__ == "__main__":
    sys.exit(main())
