"""The result files of the comparison."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path

from bench.common.jobs import Result
from bench.compare.plan import EXPERIMENTS, Row

Measured = list[tuple[Row, list[Result]]]


def read(folder: Path, name: str) -> Measured:
    found = []
    for row in EXPERIMENTS[name][1]:
        paths = sorted((folder / name).glob(f"{row.name}.[0-9]*.json"))
        found.append((row, [json.loads(path.read_text()) for path in paths]))
    return [(row, results) for row, results in found if results]


def median(results: Sequence[Result], field: str) -> float:
    return statistics.median(float(result[field]) for result in results)
