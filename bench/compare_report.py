"""The tables of bench/compare, in Markdown, from whichever results there are."""

from __future__ import annotations

import importlib.util
import itertools
import json
import math
import re
import shutil
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

from compare_plan import EXPERIMENTS, QUALITY, Job, Result, Row, first_at_target

Measured = list[tuple[Row, list[Result]]]


def read(folder: Path, name: str) -> Measured:
    found = []
    for row in EXPERIMENTS[name][1]:
        paths = sorted((folder / name).glob(f"{row.name}.[0-9]*.json"))
        found.append((row, [json.loads(path.read_text()) for path in paths]))
    return [(row, results) for row, results in found if results]


def mean(results: Sequence[Result], field: str) -> float:
    return statistics.fmean(result[field] for result in results)


def _spread(values: Sequence[float], form: str, unit: str = "") -> str:
    ends = f" ({min(values):{form}} to {max(values):{form}})" if len(values) > 1 else ""
    return f"{statistics.fmean(values):{form}}{unit}{ends}"


def _size(results: Sequence[Result]) -> str:
    size = mean(results, "bytes")
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _settings(results: Sequence[Result]) -> str:
    chosen = results[0]["settings"]
    words = (name if value is True else f"{name} {value}" for name, value in chosen.items())
    return ", ".join(words).replace("_", " ") or "defaults"


def _table(header: str, rows: Sequence[Sequence[object]]) -> str:
    lines = [f"| {header} |", "|---" * (header.count("|") + 1) + "|"]
    return "\n".join(lines + ["| " + " | ".join(map(str, row)) + " |" for row in rows]) + "\n"


def _of_peer(measured: Measured, peer: str) -> list[list[Result]]:
    return [results for row, results in measured if row.peer == peer]


def quality_table(folder: Path) -> str:
    rows = []
    for name in QUALITY:
        job, measured = EXPERIMENTS[name][0], read(folder, name)
        ddp = next(iter(_of_peer(measured, "ddp")), None)
        for row, results in measured:
            gap = ""
            if job.is_language:
                score = "loss " + _spread([r["loss"] for r in results], ".3f")
                if ddp and row.peer != "ddp":
                    gap = f"{mean(results, 'loss') / mean(ddp, 'loss') - 1:+.1%}"
            else:
                score = _spread([100 * r["accuracy"] for r in results], ".2f", "%")
                if ddp and row.peer != "ddp":
                    gap = f"{100 * (mean(results, 'accuracy') - mean(ddp, 'accuracy')):+.2f} points"
            runs = f"{len(results)} on {results[0]['device']}"
            rows.append(
                [f"`{name}`", row.label, score, gap, _size(results), runs, _settings(results)]
            )
    return _table("job | program | held out | beside DDP | sent | runs | settings", rows)


def _beside_diloco(results: Sequence[Result], diloco: Sequence[Sequence[Result]]) -> str:
    """How many times more DiLoCo sends for this loss, between the two of its runs around it."""
    loss, size = mean(results, "loss"), mean(results, "bytes")
    points = sorted((mean(r, "bytes") / size, mean(r, "loss")) for r in diloco)
    if points[0][1] <= loss:
        return f"under {points[0][0]:.1f}×"
    for (fewer, worse), (more, better) in itertools.pairwise(points):
        if better <= loss:
            return f"{fewer * math.pow(more / fewer, (worse - loss) / (worse - better)):.1f}×"
    return f"over {points[-1][0]:.1f}×"


def bytes_table(folder: Path) -> str:
    measured = read(folder, "bytes")
    ddp, diloco = _of_peer(measured, "ddp"), _of_peer(measured, "diloco")
    rows = [
        [
            row.label,
            _spread([r["loss"] for r in results], ".3f"),
            _size(results),
            f"{mean(ddp[0], 'bytes') / mean(results, 'bytes'):,.0f}×" if ddp else "",
            _beside_diloco(results, diloco) if diloco and row.peer == "rumor" else "",
            _settings(results),
        ]
        for row, results in measured
    ]
    return _table(
        "program | loss | sent | less than DDP | than DiLoCo at this loss | settings", rows
    )


def _waits(job: Job, results: Sequence[Result]) -> tuple[list[float], str]:
    """Each run's seconds to the target, and "more than " if any stopped short of it."""
    points = [first_at_target(job, result) for result in results]
    waits = [(point or result)["seconds"] for point, result in zip(points, results, strict=True)]
    return waits, "" if all(points) else "more than "


def time_table(folder: Path) -> str:
    job, measured = EXPERIMENTS["time"][0], read(folder, "time")
    ours, short = _waits(job, next(iter(_of_peer(measured, "rumor")), []))
    rows = []
    for row, results in measured:
        waits, bound = _waits(job, results)
        ratio = ""
        if ours and not short and row.peer != "rumor":
            ratio = f"{bound}{statistics.fmean(waits) / statistics.fmean(ours):.1f}×"
        end = f"{mean(results, 'loss'):.3f} at {mean(results, 'seconds'):.0f} s"
        if mean(results, "seconds") > job.limit_s:
            end += f", {mean(results, 'samples') / job.samples:.0%} done"
        wait, busy = bound + _spread(waits, ".1f", " s"), f"{mean(results, 'busy'):.1%}"
        rows.append([row.label, wait, ratio, busy, end, _size(results), _settings(results)])
    header = f"program | to a loss of {job.target_loss} | over rumor's | busy | last loss | sent"
    return _table(f"{header} | settings", rows)


TABLES: dict[str, Callable[[Path], str]] = {
    "quality": quality_table,
    "bytes": bytes_table,
    "time": time_table,
}


def _replace_table(page: Path, name: str, table: str) -> None:
    place = re.compile(rf"(<!-- bench/compare: {name} -->\n)(\|.*\n)*")
    page.write_text(place.sub(lambda found: found[1] + table, page.read_text()))


def report(folder: Path, docs: Path | None) -> None:
    """Prints the tables, and leaves them and the plots in `folder`, and in `docs` if given."""
    tables = {name: make(folder) for name, make in TABLES.items()}
    tables = {name: table for name, table in tables.items() if table.count("\n") > 2}
    text = "".join(f"\n{table}" for table in tables.values())
    (folder / "tables.md").write_text(text)
    print(text, end="")
    can_plot = importlib.util.find_spec("matplotlib")
    if not can_plot:
        print("There is no matplotlib, and so no plots.")
    for name, table in tables.items():
        plot = folder / f"compare-{name}.svg"
        if can_plot:
            importlib.import_module("compare_plots").draw(name, folder, plot)
        if docs:
            _replace_table(docs / "comparison.md", name, table)
        if docs and can_plot:
            shutil.copy(plot, docs / "images")
