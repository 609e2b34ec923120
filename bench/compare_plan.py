"""What bench/compare runs: the jobs, and for each the rows of its table."""

from __future__ import annotations

import itertools
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Settings = dict[str, Any]
Result = dict[str, Any]

GPT = "gpt:layers=4,heads=4,dim=128,context=64"
MLP = "mlp:256,128"
TEN_EPOCHS = 600_000
TARGET_LOSS = 0.35
VALIDATION_ROWS = 10_000  # The last of the training images.
TUNING_SEED = 0  # No reported run has it.
QUALITY = ["mlp", "cnn", "gpt"]  # The experiments that share the first table.


@dataclass(frozen=True)
class Link:
    bits_per_s: int
    round_trip_s: float


HOME = Link(20_000_000, 0.05)


@dataclass(frozen=True)
class Job:
    model: str
    nodes: int
    batch: int  # Of one node.
    samples: int  # Of all nodes.
    link: Link | None = None
    target_loss: float | None = None
    limit_s: float = math.inf

    @property
    def is_language(self) -> bool:
        return self.model == GPT


@dataclass(frozen=True)
class Row:
    label: str
    peer: str
    candidates: list[Settings] = field(default_factory=lambda: [{}])  # Tuning picks one.
    seeds: int = 1

    @property
    def name(self) -> str:
        return re.sub(r"\W+", "-", self.label.lower()).strip("-")


@dataclass(frozen=True)
class Run:
    job: Job
    peer: str
    settings: Settings
    seed: int
    data: Path
    device: str

    @property
    def batch(self) -> int:
        return int(self.settings.get("batch", self.job.batch))

    @property
    def steps(self) -> int:
        return round(self.job.samples / self.job.nodes / self.batch)


def first_at_target(job: Job, result: Result) -> dict[str, float] | None:
    points: list[dict[str, float]] = result["curve"]
    return next((p for p in points if job.target_loss and p["loss"] <= job.target_loss), None)


def cost(job: Job, result: Result) -> tuple[float, float]:
    """What tuning minimises. A run in one process has no link, so its exchanges stand for time."""
    reached = first_at_target(job, result)
    wait = reached["seconds" if "seconds" in reached else "exchanges"] if reached else math.inf
    if job.is_language or job.target_loss:
        return wait, result["loss"] if math.isfinite(result["loss"]) else math.inf
    return wait, -result["accuracy"]


def grid(**choices: list[Any]) -> list[Settings]:
    return [dict(zip(choices, c, strict=True)) for c in itertools.product(*choices.values())]


def _classifier(model: str, candidates: list[Settings]) -> tuple[Job, list[Row]]:
    return Job(model, 8, 64, TEN_EPOCHS), [
        Row("DDP", "ddp", candidates, seeds=3),
        Row("rumor", "rumor", seeds=3),
    ]


# A run of the GPT takes up to half an hour of CPU time, so these have one candidate each.
_MUON = {"optimizer": "muon", "lr": 0.04}
_ADAMW = {"optimizer": "adamw", "lr": 5e-3}
# DiLoCo's outer rate and momentum, from plain averaging on.
_OUTER = [(1.0, 0.0), (1.0, 0.3), (0.8, 0.6)]
_AS_RUMOR: dict[str, list[Any]] = {"epsilon": [1e-4], "betas": [(0.7, 0.98)]}  # For classifiers.
# The AdamW that suits DiLoCo best. With 2 s for matchmaking, groups often fail to form.
_LOCAL: dict[str, list[Any]] = {"lr": [3e-3], **_AS_RUMOR, "matchmaking_s": [5]}

EXPERIMENTS: dict[str, tuple[Job, list[Row]]] = {
    "mlp": _classifier(
        MLP,
        grid(lr=[2e-3, 4e-3, 8e-3, 16e-3], epsilon=[1e-8, 1e-3])
        + grid(lr=[3e-3, 8e-3], **_AS_RUMOR),
    ),
    "cnn": _classifier("cnn:32,64", grid(lr=[4e-3], epsilon=[1e-8])),
    "gpt": (
        Job(GPT, 4, 12, 500 * 4 * 12),
        [Row("DDP", "ddp", [_MUON], seeds=3), Row("rumor", "rumor", seeds=3)],
    ),
    "bytes": (
        Job(GPT, 4, 12, 2000 * 4 * 12),
        [
            Row("DDP, AdamW", "ddp", [_ADAMW]),
            Row("DDP, Muon", "ddp", [_MUON]),
            Row("DiLoCo, every 100", "diloco", [_MUON | {"every": 100, "outer": (0.7, 0.6)}]),
            *(Row(f"rumor, every {n}", "rumor", [{"exchange_every": n}]) for n in (90, 250, 1000)),
        ],
    ),
    "time": (
        Job(MLP, 4, 64, TEN_EPOCHS, HOME, target_loss=TARGET_LOSS, limit_s=240),
        [
            Row("DDP", "ddp", grid(lr=[2e-3, 4e-3], epsilon=[1e-8])),
            Row(
                "DDP, large batches in fp16",
                "ddp",
                grid(batch=[256, 512, 1024], lr=[8e-3, 16e-3], epsilon=[1e-8], half=[True]),
            ),
            Row(
                "DiLoCo",
                "diloco",
                grid(lr=[4e-3], epsilon=[1e-8, 1e-3], every=[200], outer=_OUTER)
                + grid(lr=[3e-3], **_AS_RUMOR, every=[200], outer=_OUTER[1:2]),
                seeds=3,
            ),
            Row(
                "hivemind, Optimizer",
                "hivemind",
                grid(**_LOCAL, compression=["fp16"], every=[25], target_batch=[60_000, 150_000]),
                seeds=3,
            ),
            Row(
                "hivemind, averager",
                "hivemind",
                grid(**_LOCAL, compression=["fp16", "int8"]),
                seeds=3,
            ),
            Row("rumor", "rumor", seeds=3),
            Row("rumor, 40 epochs", "rumor", [{"samples": 4 * TEN_EPOCHS}]),
        ],
    ),
}
