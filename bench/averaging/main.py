"""Runs the named experiments on real rumor processes with default settings, and keeps each one's
runs in a result file. Flags after -- go to every node. With such flags, or with --validation, no
result file is written."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import ROOT, RUMOR

from bench.averaging import report
from bench.averaging.experiments import EXPERIMENTS
from bench.averaging.trial import Trial
from bench.common import provenance
from bench.common.jobs import Result, Settings


def node_flags(words: list[str]) -> Settings:
    flags: Settings = {}
    name = None
    for word in words:
        if word.startswith("--"):
            name, _, value = word[2:].partition("=")
            name = name.replace("-", "_")
            flags[name] = value or True
        elif name and flags[name] is True:
            flags[name] = word
        else:
            raise ValueError(f"'{word}' after -- belongs to no flag")
    return flags


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/averaging/run", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="EXPERIMENT", help="those of --list, or all")
    add("--list", action="store_true", help="list the experiments")
    add("--seeds", type=int, default=3, metavar="N", help="runs of each experiment; default: 3")
    add("--validation", action="store_true", help="score on a part of the training data")
    add("--text", type=Path, default=os.environ.get("RUMOR_TEXT"), help="default: $RUMOR_TEXT")
    add("--keep", type=Path, metavar="DIR", help="leave the nodes' logs in DIR/EXPERIMENT.SEED")
    add("--limit", type=float, default=3600, metavar="S", help="fail a cluster after so long")
    add("--results", type=Path, default=ROOT / "bench/averaging/results", metavar="DIR")
    add("--docs", action="store_true", help="rewrite the table in docs/benchmarks.md")
    words = [*sys.argv[1:], "--"]
    args = parser.parse_intermixed_args(words[: words.index("--")])
    try:
        args.flags = node_flags(words[words.index("--") + 1 : -1])
    except ValueError as error:
        parser.error(str(error))
    args.names = list(EXPERIMENTS) if args.names == ["all"] else args.names
    if not (args.names or args.list or args.docs):
        parser.error("name an experiment; --list shows them")
    for name in args.names:
        if name not in EXPERIMENTS:
            parser.error(f"no experiment '{name}'; there are {', '.join(EXPERIMENTS)}")
        if EXPERIMENTS[name].needs_text and not (args.text and args.text.is_file()):
            parser.error(f"{name} needs Tiny Shakespeare, or another text file, as --text")
    if args.seeds < 1:
        parser.error("--seeds must be at least 1")
    if args.names and not RUMOR.is_file():
        parser.error(f"there is no {RUMOR}")
    if args.names and os.geteuid() != 0:
        parser.error("network namespaces need root; try: unshare -rn bench/averaging/run")
    return args


def run_once(name: str, seed: int, args: argparse.Namespace) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        logs = args.keep.resolve() / f"{name}.{seed}" if args.keep else scratch / "logs"
        shutil.rmtree(logs, ignore_errors=True)  # Or the nodes would resume the last run's job.
        trial = Trial(seed, args.validation, args.flags, args.text, args.limit, scratch, logs)
        try:
            return {"seed": seed} | EXPERIMENTS[name].run(trial)
        except (OSError, AssertionError, subprocess.SubprocessError) as error:
            return {"seed": seed, "failure": str(error).strip() or "the nodes' models differ"}


def measure(name: str, args: argparse.Namespace) -> bool:
    """Whether every run finished. One that did not is in the result file too."""
    origin = {"machine": provenance.machine(), "commit": provenance.commit_of_build()}
    runs = []
    for seed in range(1, args.seeds + 1):
        runs.append(run_once(name, seed, args))
        print(f"{name}, seed {seed}: {report.line(runs[-1])}", flush=True)
    finished = [run for run in runs if "failure" not in run]
    if len(finished) > 1:
        print(f"{name}, median of {len(finished)}: {report.summary(finished)}", flush=True)
    if not args.validation and not args.flags:
        args.results.mkdir(parents=True, exist_ok=True)
        result = {"what": EXPERIMENTS[name].what, **origin, "runs": runs}
        (args.results / f"{name}.json").write_text(json.dumps(result, indent=1) + "\n")
    return finished == runs


def main() -> None:
    args = parse()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the nodes are killed too.
    if args.list:
        print("\n".join(f"{name:12} {it.what}" for name, it in EXPERIMENTS.items()))
    outcomes = [measure(name, args) for name in args.names]
    if args.docs:
        report.rewrite(ROOT / "docs/benchmarks.md", report.table(args.results, EXPERIMENTS))
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
