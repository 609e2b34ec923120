"""rumor and Opacus at epsilon 3 on the Adult table. Each picks its batch and learning rate from one
grid by its accuracy on validation rows, and then trains afresh for the test rows."""

from __future__ import annotations

import argparse
import csv
import json
import math
import resource
import statistics
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import rumor

from bench.common.provenance import commit_of_build, machine
from bench.privacy import census, opacus_side
from bench.privacy.trial import DELTA, EPOCHS, EPSILON, WIDTHS, Choice, Outcome

GRID = [Choice(batch, lr) for batch in (256, 1024) for lr in (0.003, 0.01, 0.03)]

Trainer = Callable[[Choice, int], Outcome]


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def train_rumor(
    folder: Path,
    parts: dict[str, census.Rows],
    choice: Choice | None,
    seed: int,
    private: bool = True,
) -> Outcome:
    """The whole process is timed, with its reading of the table, its scores and its files."""
    state = Path(tempfile.mkdtemp(dir=folder))
    flags: dict[str, object] = {
        "data": "train.csv",
        "eval-data": "validation.csv",
        "model": "mlp:" + ",".join(map(str, WIDTHS)),
        "epochs": EPOCHS,
        "random-seed": seed,
        "threads": 1,
        "listen": "127.0.0.1:0",
        "dir": state,
    }
    if choice:
        flags |= {"batch": choice.batch, "lr": choice.lr}
    if private:
        flags |= {"dp-public": "public.csv", "dp-epsilon": EPSILON, "dp-delta": DELTA}
    began = children_cpu_s()
    words = [word for flag, value in flags.items() for word in (f"--{flag}", value)]
    rumor("run", *words, cwd=folder).check_returncode()
    cpu_s = children_cpu_s() - began
    events = map(json.loads, (state / "log.jsonl").read_text().splitlines())
    last = {event["event"]: event for event in events}
    table = rumor("predict", "--dir", state, "--data", "test.csv", cwd=folder).stdout
    answers = [row["prediction"] for row in csv.DictReader(table.splitlines())]
    hits = [answer == row[-1] for answer, row in zip(answers, parts["test"], strict=True)]
    spent = last["privacy"]["epsilon_spent"] if private else math.inf
    return Outcome(last["done"]["accuracy"], statistics.fmean(hits), spent, cpu_s)


def tune(name: str, train: Trainer) -> Choice:
    scores = {choice: train(choice, 0).validation for choice in GRID}
    for choice, score in scores.items():
        print(f"{name}, batch {choice.batch}, lr {choice.lr}: {score:.2%} on validation rows")
    return max(GRID, key=scores.__getitem__)


def row(name: str, choice: Choice | None, outcomes: list[Outcome]) -> str:
    tests = [outcome.test for outcome in outcomes]
    cells = [
        name,
        f"{choice.batch}, {choice.lr}" if choice else "defaults",
        f"{max(outcome.epsilon for outcome in outcomes):.3f}",
        f"{statistics.fmean(tests):.2%} ({min(tests):.2%} to {max(tests):.2%})",
        f"{statistics.median(outcome.cpu_s for outcome in outcomes):.2f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="of each tuned side (default 3)")
    seeds = range(1, 1 + parser.parse_args().runs)
    warnings.simplefilter("ignore", UserWarning)  # Opacus warns of its insecure generator.
    with tempfile.TemporaryDirectory() as scratch:
        parts = census.write_parts(Path(scratch))
        ours = partial(train_rumor, Path(scratch), parts)
        theirs = partial(opacus_side.train, opacus_side.encode(parts))
        ghost = partial(theirs, mode="ghost")
        our_choice, their_choice = tune("rumor", ours), tune("Opacus", ghost)
        lines = [
            row("rumor", our_choice, [ours(our_choice, seed) for seed in seeds]),
            row("Opacus, ghost clipping", their_choice, [ghost(their_choice, s) for s in seeds]),
            row("Opacus, hooks", their_choice, [theirs(their_choice, 1, "hooks")]),
            row("rumor, as Opacus chose", their_choice, [ours(their_choice, s) for s in seeds]),
            row("rumor, untuned", None, [ours(None, seed) for seed in seeds]),
            row("rumor, without privacy", None, [ours(None, s, private=False) for s in seeds]),
        ]
    print(f"\n{len(parts['train'])} training rows; one thread on {machine()}; {commit_of_build()}")
    print("| | batch, lr | epsilon | test accuracy | CPU seconds |\n|---|---|---|---|---|")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
