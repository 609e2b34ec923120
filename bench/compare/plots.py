"""The plots of bench/compare. Curves are those of each row's first seed."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import matplotlib  # type: ignore[import-not-found]
from matplotlib.figure import Figure  # type: ignore[import-not-found]

from bench.compare.plan import EXPERIMENTS, QUALITY
from bench.compare.results import Measured, median, read

COLOURS = {
    "rumor": "#d55e00",
    "ddp": "#0072b2",
    "diloco": "#009e73",
    "flower": "#e6ab02",
    "hivemind": "#8e5ea2",
}
DASHES = ["-", "--", ":", "-."]  # For the rows of one peer.
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rumor",  # The same results give the same file.
    "font.size": 9,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def _curves(
    axes: Any, measured: Measured, along: str, unit: float = 1, score: str = "loss"
) -> None:
    for i, (row, results) in enumerate(measured):
        points = [point for point in results[0]["curve"] if point["samples"] and point["seconds"]]
        earlier = sum(other.peer == row.peer for other, _ in measured[:i])
        axes.plot(
            [point[along] / unit for point in points],
            [point[score] for point in points],
            "." + DASHES[earlier % len(DASHES)],
            color=COLOURS[row.peer],
            label=row.label,
        )


def _quality(figure: Any, folder: Path) -> None:
    names = [name for name in QUALITY if read(folder, name)]
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        _curves(axes, read(folder, name), "samples", 1000)
        axes.set(title=name, xlabel="thousands of samples")
    figure.axes[0].set(ylabel="held-out loss")
    figure.axes[0].legend()


def _bytes(figure: Any, folder: Path) -> None:
    axes, measured = figure.subplots(), read(folder, "bytes")
    for peer, label in (("diloco", "DiLoCo, fp32"), ("rumor", "rumor")):
        points = [
            (median(r, "bytes"), median(r, "loss")) for row, r in measured if row.peer == peer
        ]
        if points:
            axes.plot(*zip(*sorted(points), strict=True), "o-", color=COLOURS[peer], label=label)
    ddp = [(row, results) for row, results in measured if row.peer == "ddp"]
    for (row, results), marker in zip(ddp, "sD", strict=False):
        size, loss = median(results, "bytes"), median(results, "loss")
        axes.plot(size, loss, marker, color=COLOURS["ddp"], label=row.label)
        axes.axhline(loss, color=COLOURS["ddp"], linestyle=":", linewidth=1)
    axes.set(xscale="log", xlabel="bytes sent by all nodes", ylabel="final held-out loss")
    axes.xaxis.set_major_formatter(matplotlib.ticker.EngFormatter("B"))
    if ddp:
        top, times = axes.secondary_xaxis("top"), (1, 10, 50, 200, 1000)
        top.set_xticks([median(ddp[0][1], "bytes") / n for n in times], [f"{n:,}×" for n in times])
        top.minorticks_off()
        top.set_xlabel("less than DDP")
    axes.legend()


def _time(figure: Any, folder: Path) -> None:
    axes, target = figure.subplots(), EXPERIMENTS["time"][0].target_loss or 0
    _curves(axes, read(folder, "time"), "seconds")
    axes.axhline(target, color="grey", linestyle=":", label="target")
    axes.set(xscale="log", xlabel="seconds", ylabel="held-out loss")
    axes.set(ylim=(0.85 * target, 2 * target))
    axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right center")


def _label(figure: Any, folder: Path) -> None:
    axes = figure.subplots()
    _curves(axes, read(folder, "label"), "seconds", score="accuracy")
    axes.set(xlabel="seconds", ylabel="test accuracy", ylim=(0.6, 0.92))
    axes.yaxis.set_major_formatter("{x:.0%}")
    figure.legend(loc="outside right center")


def draw(name: str, folder: Path, path: Path) -> None:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(8.5, 3 if name == "quality" else 3.8), layout="constrained")
        {"label": _label, "quality": _quality, "bytes": _bytes, "time": _time}[name](figure, folder)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
