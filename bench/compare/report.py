"""The tables of bench/compare, in Markdown, from whichever results there are."""

from __future__ import annotations

import importlib.util
import itertools
import math
import re
import shutil
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.common.jobs import Result, Settings
from bench.compare.plan import EXPERIMENTS, QUALITY, Job, cost, first_at_target
from bench.compare.results import Measured, median, read


def _spread(values: Sequence[float], form: str, unit: str = "") -> str:
    ends = f" ({min(values):{form}} to {max(values):{form}})" if len(values) > 1 else ""
    return f"{statistics.median(values):{form}}{unit}{ends}"


def _size(results: Sequence[Result]) -> str:
    size = median(results, "bytes")
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _words(settings: Settings) -> list[str]:
    words = []
    for name, value in settings.items():
        if isinstance(value, dict):
            words += _words(value)
        else:
            words.append(name if value is True else f"{name} {value}")
    return words


def _settings(results: Sequence[Result]) -> str:
    return ", ".join(_words(results[0]["settings"])).replace("_", " ") or "defaults"


def _table(header: str, rows: Sequence[Sequence[object]]) -> str:
    lines = [f"| {header} |", "|---" * (header.count("|") + 1) + "|"]
    return "\n".join(lines + ["| " + " | ".join(map(str, row)) + " |" for row in rows]) + "\n"


def _of_peer(measured: Measured, peer: str) -> list[list[Result]]:
    return [results for row, results in measured if row.peer == peer]


def quality_table(folder: Path) -> str:
    rows = []
    for name in QUALITY:
        job, measured = EXPERIMENTS[name][0], read(folder, name)
        peers = _of_peer(measured, "ddp")
        ddp = min(peers, key=lambda runs: cost(job, runs[0]), default=None)
        for row, results in measured:
            gap = ""
            if job.is_language:
                score = "loss " + _spread([r["loss"] for r in results], ".3f")
                if ddp and row.peer != "ddp":
                    gap = f"{median(results, 'loss') / median(ddp, 'loss') - 1:+.1%}"
            else:
                score = _spread([100 * r["accuracy"] for r in results], ".2f", "%")
                if ddp and row.peer != "ddp":
                    lead = median(results, "accuracy") - median(ddp, "accuracy")
                    gap = f"{100 * lead:+.2f} points"
            runs = f"{len(results)} on {results[0]['device']}"
            rows.append(
                [f"`{name}`", row.label, score, gap, _size(results), runs, _settings(results)]
            )
    return _table("job | program | held out | beside the best DDP | sent | runs | settings", rows)


def _beside_diloco(results: Sequence[Result], diloco: Sequence[Sequence[Result]]) -> str:
    """How many times more DiLoCo sends for this loss, between the two of its runs around it."""
    loss, size = median(results, "loss"), median(results, "bytes")
    points = sorted((median(r, "bytes") / size, median(r, "loss")) for r in diloco)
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
            f"{median(ddp[0], 'bytes') / median(results, 'bytes'):,.0f}×" if ddp else "",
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
            ratio = f"{bound}{statistics.median(waits) / statistics.median(ours):.1f}×"
        end = f"{median(results, 'loss'):.3f} at {median(results, 'seconds'):.0f} s"
        if median(results, "seconds") > job.limit_s:
            end += f", {median(results, 'samples') / job.samples:.0%} done"
        wait, busy = bound + _spread(waits, ".1f", " s"), f"{median(results, 'busy'):.1%}"
        rows.append([row.label, wait, ratio, busy, end, _size(results), _settings(results)])
    header = f"program | to a loss of {job.target_loss} | over rumor's | busy | last loss | sent"
    return _table(f"{header} | settings", rows)


def label_table(folder: Path) -> str:
    job, rows = EXPERIMENTS["label"][0], []
    for row, results in read(folder, "label"):
        accuracy = _spread([100 * r["accuracy"] for r in results], ".2f", "%")
        seconds = _spread([r["seconds"] for r in results], ".0f", " s")
        if median(results, "seconds") > job.limit_s:
            seconds += f", {median(results, 'samples') / job.samples:.0%} done"
        rows.append([row.label, accuracy, seconds, _size(results), _settings(results)])
    return _table("program | accuracy | time | sent | settings", rows)


CAPTIONS = {
    "label": "Accuracy against time",
    "quality": "Held-out loss against samples",
    "bytes": "Final loss against bytes sent",
    "time": "Held-out loss against time",
}
TABLES: dict[str, Callable[[Path], str]] = {
    "label": label_table,
    "quality": quality_table,
    "bytes": bytes_table,
    "time": time_table,
}


def _rewrite(docs: Path, name: str, table: str | None, plot: Path | None) -> None:
    """Whatever has no result file leaves the page."""
    page, image = docs / "comparison.md", docs / f"images/compare-{name}.svg"
    content = table or "No results are on file.\n"
    image.unlink(missing_ok=True)
    if plot:
        shutil.copy(plot, image)
        content += f"\n![{CAPTIONS[name]}](images/{image.name})\n"
    marker = f"<!-- bench/compare: {name} -->"
    place = re.compile(f"{marker}\n.*?{marker}", re.DOTALL)
    page.write_text(place.sub(lambda _: f"{marker}\n{content}{marker}", page.read_text()))


def report(folder: Path, scratch: Path, docs: Path | None) -> None:
    """Prints the tables, and leaves them and the plots in `scratch`, and in `docs` if given."""
    tables = {name: make(folder) for name, make in TABLES.items()}
    tables = {name: table for name, table in tables.items() if table.count("\n") > 2}
    text = "".join(f"\n{table}" for table in tables.values())
    (scratch / "tables.md").write_text(text)
    print(text, end="")
    plots = {}
    if importlib.util.find_spec("matplotlib"):
        plots = {name: scratch / f"compare-{name}.svg" for name in tables}
    else:
        print("There is no matplotlib, and so no plots.")
    for name, plot in plots.items():
        importlib.import_module("bench.compare.plots").draw(name, folder, plot)
    if docs:
        for name in TABLES:
            _rewrite(docs, name, tables.get(name), plots.get(name))
