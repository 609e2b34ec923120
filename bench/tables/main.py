"""Tables divided among sites, beside scikit-learn on the pooled rows. Prints Markdown tables."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score  # type: ignore[import-untyped]

from bench.common.provenance import commit_of_build, machine
from bench.tables import models, sets


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def heart_scores(truth: Any, chances: Any) -> tuple[float, float]:
    return log_loss(truth, chances), 100 * accuracy_score(truth, chances > 0.5)


def run_heart(folder: Path, seeds: range) -> None:
    print_heading("rows", "model", "log loss", "worst gap", "accuracy", "worst gap")
    for complete in (False, True):
        hospitals = sets.heart(folder, complete)
        scores: dict[str, list[tuple[float, float]]] = {}
        for seed in seeds:
            sites, tests = zip(*(sets.split(table, seed) for table in hospitals), strict=True)
            test = pd.concat(tests)
            chances = {"logistic regression": models.logistic(pd.concat(sites), test)}
            for index, name in enumerate(sets.HOSPITALS):
                chances[f"rumor, {name} founds"] = models.federated(sites, test, index)
            for name, values in chances.items():
                scores.setdefault(name, []).append(heart_scores(test["label"], values))
        for name, pairs in scores.items():
            loss, accuracy = np.mean(pairs, axis=0)
            gaps = np.subtract(pairs, scores["logistic regression"])
            print_row(
                "complete" if complete else "all",
                name,
                f"{loss:.3f}",
                f"{gaps[:, 0].max():+.3f}",
                f"{accuracy:.1f}%",
                f"{gaps[:, 1].min():+.1f}",
            )


def run_public(folder: Path, names: list[str], seeds: range) -> None:
    print_heading("table", "rows", "rumor", "logistic", "boosting", "mean gap", "worst gap")
    for name in names:
        table = sets.public(folder, name)
        aucs = []
        for seed in seeds:
            train, test = sets.split(table, seed)
            sites = sets.divide(train, seed)
            chances = (
                models.federated(sites, test, founder=seed % len(sites)),
                models.logistic(train, test),
                models.boosting(train, test),
            )
            aucs.append([roc_auc_score(test["label"], values) for values in chances])
        gaps = np.array([ours - logistic for ours, logistic, _ in aucs])
        means = (f"{auc:.3f}" for auc in np.mean(aucs, axis=0))
        print_row(name, f"{len(table):,}", *means, f"{gaps.mean():+.3f}", f"{gaps.min():+.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/tables/run", description=__doc__)
    parser.add_argument("--keel", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0, help="tune on 100 and above")
    parts = parser.add_subparsers(dest="part", required=True)
    heart = parts.add_parser("heart", help="UCI's four heart hospitals, with each as the founder")
    heart.add_argument("folder", type=Path, help="has processed.cleveland.data and the others")
    public = parts.add_parser("public", help="public tables among three uneven sites")
    public.add_argument("names", nargs="*", default=list(sets.PUBLIC))
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.splits)
    print(f"{machine()}, commit {commit_of_build()}")
    if args.part == "heart":
        run_heart(args.folder, seeds)
    else:
        run_public(args.keel, args.names, seeds)


if __name__ == "__main__":
    main()
