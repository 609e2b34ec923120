"""Trains the same models with rumor, PyTorch DDP, DiLoCo, Flower and hivemind, and writes tables
and plots. Each run's result is kept in a file, and a run that has one is not repeated."""

from __future__ import annotations

import argparse
import json
import os
import re
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import FASHION, ROOT

from bench.common import provenance
from bench.common.jobs import Result, Settings
from bench.compare.plan import EXPERIMENTS, TUNING_SEED, Job, Row, Run, cost
from bench.compare.report import report
from bench.compare.runs import measure, python_of, simulate

PEERS = ["rumor", "ddp", "diloco", "flower", "hivemind"]
SCRATCH = ROOT / "build/compare"  # For logs, tables and plots.


def save(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(content).replace("}, {", "},\n{") + "\n")
    partial.replace(path)


def describe(result: Result) -> str:
    forms = {"loss": ".4f", "accuracy": ".2%", "bytes": ",", "seconds": ".1f", "busy": ".1%"}
    return ", ".join(f"{k} {result[k]:{form}}" for k, form in forms.items() if result.get(k))


class Experiment:
    def __init__(self, name: str, args: argparse.Namespace):
        self.name, self.args = name, args
        self.job, rows = EXPERIMENTS[name]
        self.rows = [
            row for row in rows if row.peer in args.peers and re.search(args.row, row.label)
        ]
        self.folder, self.logs = args.results / name, SCRATCH / name
        self.logs.mkdir(parents=True, exist_ok=True)

    def _run(self, row: Row, settings: Settings, seed: int) -> Run:
        data = self.args.text if self.job.is_language else self.args.images
        return Run(self.job, row.peer, settings, seed, data.resolve(), self.args.device)

    def _trials(self, row: Row) -> list[Result]:
        path = self.folder / f"{row.name}.tuning.json"
        trials = json.loads(path.read_text()) if path.exists() else []
        candidates = json.loads(json.dumps(row.candidates))
        return [trial for trial in trials if trial["settings"] in candidates]

    def _untried(self, row: Row) -> list[Run]:
        tried = [trial["settings"] for trial in self._trials(row)]
        left = [one for one in row.candidates if json.loads(json.dumps(one)) not in tried]
        return [self._run(row, s, TUNING_SEED) for s in left] if len(row.candidates) > 1 else []

    def _add_trial(self, row: Row, run: Run, result: Result) -> None:
        trials = [*self._trials(row), result | {"settings": run.settings}]
        save(self.folder / f"{row.name}.tuning.json", trials)
        print(f"{self.name}, tuning {row.peer}: {run.settings}: {describe(result)}", flush=True)

    def tune(self) -> None:
        untried = [(row, run) for row in self.rows for run in self._untried(row)]
        if untried:
            results = simulate([run for _, run in untried], self.logs / "tuning.log")
            for (row, run), result in zip(untried, results, strict=True):
                self._add_trial(row, run, result)

    def measure(self, row: Row, seed: int) -> bool:
        path = self.folder / f"{row.name}.{seed}.json"
        if path.exists() and not self.args.again:
            return True
        best = min(self._trials(row), key=lambda trial: cost(self.job, trial), default=None)
        run = self._run(row, best["settings"] if best else row.candidates[0], seed)
        place, began = f"{self.name}, {row.label}, seed {seed}", time.monotonic()
        try:
            result = measure(run, self.logs / f"{path.stem}.log")
        except (OSError, RuntimeError, AssertionError) as error:
            print(f"{place}: FAILED: {error}", file=sys.stderr, flush=True)
            return False
        commit = provenance.commit_of_build() if row.peer == "rumor" else provenance.commit()
        origin = {"device": run.device, "machine": provenance.machine(), "commit": commit}
        save(path, origin | {"settings": run.settings} | result)
        print(f"{place}: {describe(result)} (took {time.monotonic() - began:.0f} s)", flush=True)
        return True


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/compare/run", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="EXPERIMENT", help=f"{', '.join(EXPERIMENTS)}; default: all")
    add("--text", type=Path, default=os.environ.get("RUMOR_TEXT"), help="default: $RUMOR_TEXT")
    add("--images", type=Path, default=FASHION, help="Fashion-MNIST's four .gz files")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="name none to only report")
    add("--row", default="", type=re.compile, metavar="REGEX", help="only rows whose label matches")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--seeds", type=int, default=3, help="at most so many runs of a row; 0 only tunes")
    add("--jobs", type=int, default=1, help="runs at a time; those on a slow link run alone")
    add("--again", action="store_true", help="repeat runs that have a result, but not the tuning")
    add("--results", type=Path, default=ROOT / "bench/compare/results", metavar="DIR")
    add("--docs", action="store_true", help="also put the tables and plots in docs/comparison.md")
    args = parser.parse_args()
    args.names = args.names or list(EXPERIMENTS)
    for name in args.names:
        if name not in EXPERIMENTS:
            parser.error(f"no experiment '{name}'; there are {', '.join(EXPERIMENTS)}")
        job: Job = EXPERIMENTS[name][0]
        if args.peers and job.is_language and not (args.text and args.text.is_file()):
            parser.error(f"{name} needs Tiny Shakespeare, or another text file, as --text")
        if args.peers and not job.is_language and not args.images.is_dir():
            parser.error(f"{name} needs a folder as --images, and {args.images} is none")
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")
    if args.peers and os.geteuid() != 0:
        parser.error("network namespaces need root; try: unshare -rn bench/compare/run")
    return args


def main() -> None:
    args = parse()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Runs end when their pipes close.
    for peer in [peer for peer in args.peers if not python_of(peer)]:
        print(f"{peer} is not installed, so its rows are left out", file=sys.stderr)
        args.peers = [other for other in args.peers if other != peer]
    experiments = [Experiment(name, args) for name in args.names]
    for experiment in experiments:
        experiment.tune()
    runs = [
        (experiment, row, seed)
        for seed in range(1, args.seeds + 1)
        for experiment in experiments
        for row in experiment.rows
        if seed <= row.seeds
    ]
    with ThreadPoolExecutor(args.jobs) as pool:
        shared = [pool.submit(Experiment.measure, *run) for run in runs if not run[0].job.link]
    outcomes = [future.result() for future in shared]
    outcomes += [Experiment.measure(*run) for run in runs if run[0].job.link]
    report(args.results, SCRATCH, ROOT / "docs" if args.docs else None)
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
