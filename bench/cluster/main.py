"""Runs the named experiments on real rumor processes and prints what they measure."""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import Cluster, write_fashion_sample

from bench.cluster import faults, members, training

EXPERIMENTS: dict[str, Callable[[Cluster], None]] = {
    "overhead": training.overhead,
    "founder": training.founder,
    "sick": members.sick,
    "large": members.large,
    "kills": faults.kills,
    "detection": faults.detection,
    "pause": faults.pause,
    "overload": faults.overload,
    "partition": faults.partition,
    "checkpoints": faults.checkpoints,
    "strangers": faults.strangers,
    "churn": faults.churn,
}


def main() -> None:
    listing = "\n".join(f"  {name:12} {run.__doc__}" for name, run in EXPERIMENTS.items())
    parser = argparse.ArgumentParser(
        prog="bench/cluster/run",
        description=__doc__,
        epilog=f"experiments:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="+", choices=list(EXPERIMENTS), metavar="EXPERIMENT")
    for name in parser.parse_args().names:
        print(f"== {name}: {EXPERIMENTS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            sample = write_fashion_sample(Path(folder) / "sample", 6400, 500)
            with Cluster(Path(folder), sample, keep="last") as cluster:
                EXPERIMENTS[name](cluster)


if __name__ == "__main__":
    main()
