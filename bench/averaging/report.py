"""The lines that bench/averaging prints, and its table, which comes from the result files alone."""

from __future__ import annotations

import json
import math
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.common.jobs import TARGET_LOSS, Result

MARKER = "<!-- bench/averaging -->"
WARNINGS_SHOWN = 3

# For each figure: the words around it, its format, and a factor into its unit.
FIGURES: dict[str, tuple[str, str, float]] = {
    "accuracy_before": ("{} at the last score before", ".2%", 1),
    "accuracy_held": ("{} saved without it", ".2%", 1),
    "accuracy": ("accuracy {}", ".2%", 1),
    "loss": ("loss {}", ".3f", 1),
    "seconds_to_loss": (f"seconds to a loss of {TARGET_LOSS}: {{}}", ".1f", 1),
    "slower": ("its steps take {} times as long", ".1f", 1),
    "recall": ("recall {}", ".1%", 1),
    "pooled_recall": ("pooled {}", ".1%", 1),
    "risk_0": ("mean risk over the true one {} if the first founds", ".2f", 1),
    "risk_1": ("{} if the second", ".2f", 1),
    "risk_2": ("{} if the third", ".2f", 1),
    "pooled_risk": ("pooled {}", ".2f", 1),
    "fewer_bytes": ("{} times fewer bytes than all-reduce", ",.0f", 1),
    "prose_loss": ("loss on prose {}", ".3f", 1),
    "prose_excess": ("{} beside pooled", "+.1%", 1),
    "code_loss": ("on code {}", ".3f", 1),
    "code_excess": ("{} beside pooled", "+.1%", 1),
    "busy": ("busy {}", ".1%", 1),
    "busy_by_clock": ("{} by the clock", ".1%", 1),
    "step_ms": ("steps of {} ms", ".0f", 1),
    "copies": ("gossip adds {} copies of the weights", ".2f", 1),
    "peak_mb": ("peak {} MB", ".0f", 1),
    "lone_peak_mb": ("alone {} MB", ".0f", 1),
    "seconds": ("{} s", ".1f", 1),
    "bytes_per_node": ("{} MB", ",.1f", 1e-6),
}
COSTS = ("seconds", "bytes_per_node")


def _figure(name: str, runs: Sequence[Result]) -> str:
    """The median and the range. None stands for a mark that was never reached."""
    words, form, factor = FIGURES[name]
    values = [math.inf if run[name] is None else run[name] * factor for run in runs]
    low, middle, high = (
        "∞" if value == math.inf else format(value, form)
        for value in (min(values), statistics.median(values), max(values))
    )
    return words.format(middle if low == high else f"{middle} ({low} to {high})")


def _scores(runs: Sequence[Result]) -> str:
    return "; ".join(_figure(name, runs) for name in runs[0] if name in FIGURES.keys() - COSTS)


def summary(runs: Sequence[Result]) -> str:
    """Of runs that have finished."""
    seconds, sent = (_figure(name, runs) for name in COSTS)
    return f"{_scores(runs)}; {seconds}; {sent} a node"


def line(run: Result) -> str:
    if "failure" in run:
        return f"FAILED: {run['failure']}"
    warnings = [f'{count} of "{message}"' for message, count in run["warnings"].items()]
    if len(warnings) > WARNINGS_SHOWN:
        warnings[WARNINGS_SHOWN:] = [f"{len(warnings) - WARNINGS_SHOWN} more"]
    return f"{summary([run])}; warnings: {', '.join(warnings) or 'none'}"


def _row(name: str, result: Result) -> str:
    runs = [run for run in result["runs"] if "failure" not in run]
    failed, warned = len(result["runs"]) - len(runs), sum(bool(run["warnings"]) for run in runs)
    count = str(len(result["runs"]))
    count += f", {warned} with warnings" * bool(warned) + f", {failed} failed" * bool(failed)
    figures = [_scores(runs), *(_figure(cost, runs) for cost in COSTS)] if runs else [""] * 3
    return "| " + " | ".join([f"`{name}`", result["what"], *figures, count]) + " |"


def table(folder: Path, names: Iterable[str]) -> str:
    paths = {name: folder / f"{name}.json" for name in names}
    results = {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}
    if not results:
        return ""
    machines = " and ".join(sorted({result["machine"] for result in results.values()}))
    lines = ["| experiment | what | result | time | sent by a node | runs |", "|---" * 6 + "|"]
    lines += [_row(name, result) for name, result in results.items()]
    return "\n".join(lines) + f"\n\nThe nodes shared {machines}.\n"


def rewrite(page: Path, content: str) -> None:
    place = re.compile(f"{MARKER}\n.*?{MARKER}", re.DOTALL)
    text, found = place.subn(lambda _: f"{MARKER}\n{content}{MARKER}", page.read_text())
    if found != 1:
        raise SystemExit(f"{page} needs one pair of lines {MARKER}")
    page.write_text(text)
