"""Runs the named trials on real rumor processes and prints what they measure."""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import Cluster, write_fashion_sample

from bench.common import provenance
from bench.reach import links, routers

TRIALS: dict[str, Callable[[Cluster], None]] = {
    "lan": routers.lan,
    "relay": routers.relay,
    "two-relays": routers.two_relays,
    "relay-memory": routers.relay_memory,
    "mapped": routers.mapped,
    "revoke": routers.revoke,
    "slow": links.slow,
    "noisy": links.noisy,
    "quiet": links.quiet,
}


def main() -> None:
    listing = "\n".join(f"  {name:13} {run.__doc__}" for name, run in TRIALS.items())
    parser = argparse.ArgumentParser(
        prog="bench/reach/run",
        description=__doc__,
        epilog=f"trials (default: all):\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="TRIAL")
    names = parser.parse_args().names or list(TRIALS)
    if unknown := [name for name in names if name not in TRIALS]:
        parser.error(f"no trial is called {unknown[0]}")
    print(f"{provenance.machine()}, commit {provenance.commit_of_build()}")
    for name in names:
        print(f"== {name}: {TRIALS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            sample = write_fashion_sample(Path(folder) / "sample", 6000, 500)
            with Cluster(Path(folder), sample, listen=None, key_file=None) as cluster:
                TRIALS[name](cluster)


if __name__ == "__main__":
    main()
