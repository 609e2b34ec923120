"""What bench/compare runs: the jobs, and for each the rows of its table."""

from __future__ import annotations

import itertools
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.common.jobs import GPT, HOME, MLP, TARGET_LOSS, Link, Result, Settings

TEN_EPOCHS = 600_000
TUNING_SEED = 0  # No reported run has it.
SAMPLES_AN_EXCHANGE = 40_000  # Two cores train the MLP on about so many in one exchange's time.
QUALITY = ["mlp", "cnn", "gpt"]  # The experiments that share the first table.


@dataclass(frozen=True)
class Job:
    model: str
    nodes: int
    batch: int  # Of one node.
    samples: int  # Of all nodes.
    link: Link | None = None
    target_loss: float | None = None
    limit_s: float = math.inf
    split: str = "iid"

    @property
    def is_language(self) -> bool:
        return self.model == GPT

    @property
    def tuning_loss(self) -> float:
        """Under the target, so that a setting which only just reaches it is not chosen."""
        return (self.target_loss or 0) - 0.02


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
    def averages_gradients(self) -> bool:
        return self.peer == "ddp" or bool(self.settings.get("gradients"))

    @property
    def steps(self) -> int:
        return round(self.job.samples / self.job.nodes / self.batch)


def first_at_target(job: Job, result: Result) -> dict[str, float] | None:
    points: list[dict[str, float]] = result["curve"]
    return next((p for p in points if job.target_loss and p["loss"] <= job.target_loss), None)


def cost(job: Job, trial: Result) -> tuple[float, float]:
    """What tuning minimises. A trial has no link, so its exchanges and samples stand for time."""
    if not math.isfinite(trial["loss"]):
        return math.inf, math.inf
    if job.target_loss and trial["loss"] <= job.tuning_loss:
        return trial["exchanges"] + trial["samples"] / SAMPLES_AN_EXCHANGE, trial["loss"]
    return math.inf, trial["loss"] if job.is_language or job.target_loss else -trial["accuracy"]


def grid(**choices: list[Any]) -> list[Settings]:
    return [dict(zip(choices, c, strict=True)) for c in itertools.product(*choices.values())]


def _ddp_rows(adamw: list[Settings], muon: list[Settings]) -> list[Row]:
    return [Row("DDP, AdamW", "ddp", adamw), Row("DDP, Muon", "ddp", muon)]


def _flower(strategy: str, servers: list[Settings], **choices: list[Any]) -> list[Settings]:
    return grid(strategy=[strategy], server=servers, **choices)


Choices = dict[str, list[Any]]

_RUMOR = Row("rumor", "rumor", seeds=3)
# A run of the GPT or the CNN takes many minutes of CPU time, so these have one candidate each.
_GPT_MUON = {"optimizer": "muon", "lr": 0.04}
_GPT_ADAMW = {"optimizer": "adamw", "lr": 5e-3}
# For classifiers. "rest" is AdamW's rate for what Muon leaves to it, over Muon's.
_MUON: Choices = {"optimizer": ["muon"], "momentum": [0.8], "rest": [0.1]}
_SHORT_ADAMW: Choices = {"epsilon": [1e-4], "betas": [(0.7, 0.98)]}
_SGD: Choices = {"optimizer": ["sgd"]}
_HALF: Choices = {"half": [True]}
# With 2 s for matchmaking, groups often fail to form. In 8 bits, rounds were left incomplete.
_HIVEMIND: Choices = {"matchmaking_s": [5], "compression": ["fp16"]}

# On the label split, more exchanges give a better model and take longer. So a row's batch and
# interval allow it as many as take about a minute, unless its label gives their number.
_REPLICAS: Choices = {"batch": [256], "every": [7], **_HALF}
_CLIENTS: Choices = {"batch": [256], "every": [14], **_SGD}
_ADAPTIVE = grid(eta=[0.01, 0.03], tau=[1e-3], beta_1=[0.7])
_LABEL_ROWS = [
    Row("DDP, AdamW", "ddp", grid(batch=[1536], lr=[0.008, 0.016, 0.03], **_SHORT_ADAMW, **_HALF)),
    *(
        Row(f"DDP, Muon, {steps} steps", "ddp", grid(batch=[batch], lr=rates, **_MUON, **_HALF))
        for steps, batch, rates in (
            (49, 3072, [0.06, 0.12, 0.2, 0.3, 0.45]),
            (98, 1536, [0.04, 0.08, 0.12]),
            (195, 768, [0.03, 0.06]),
        )
    ),
    Row(
        "DiLoCo",
        "diloco",
        grid(**_REPLICAS, **_SGD, lr=[0.1, 0.3], outer=[(1, 0.9), (2, 0.8)])
        + grid(**_REPLICAS, lr=[1e-3], epsilon=[1e-8, 1e-2], outer=[(0.7, 0.9)]),
    ),
    Row(
        "Flower",
        "flower",
        _flower("FedAvg", [{}], **_CLIENTS, lr=[0.3])
        + _flower("FedProx", [{"proximal_mu": 0.1}], **_CLIENTS, lr=[0.3])
        + _flower("FedAvgM", [{"server_momentum": 0.8}], **_CLIENTS, lr=[0.1, 0.3])
        + _flower("FedAvgM", [{"server_momentum": 0.8}], batch=[64], every=[56], **_SGD, lr=[0.1])
        + _flower("FedAdam", _ADAPTIVE, **_CLIENTS, lr=[0.1])
        + _flower("FedYogi", _ADAPTIVE, **_CLIENTS, lr=[0.1]),
    ),
    Row(
        "hivemind",
        "hivemind",
        grid(gradients=[True], batch=[3072], lr=[0.06, 0.12, 0.2, 0.3], **_MUON, **_HIVEMIND)
        + grid(lr=[3e-3], **_SHORT_ADAMW, **_HIVEMIND),
    ),
    _RUMOR,
]

_LOCAL: Choices = {"batch": [128], "lr": [3e-3, 6e-3], **_SHORT_ADAMW}
_TIME_ROWS = [
    *_ddp_rows(
        grid(batch=[512], lr=[8e-3, 16e-3], **_SHORT_ADAMW, **_HALF),
        grid(batch=[1536, 3072], lr=[0.2], **_MUON, **_HALF),
    ),
    Row("DiLoCo", "diloco", grid(**_LOCAL, every=[100], outer=[(1, 0.3), (0.8, 0.6)], **_HALF), 3),
    Row(
        "Flower",
        "flower",
        _flower("FedAvg", [{}], **_LOCAL, every=[100])
        + _flower("FedAvgM", [{"server_momentum": 0.3}], **_LOCAL, every=[100]),
        seeds=3,
    ),
    Row(
        "hivemind, Optimizer",
        "hivemind",
        grid(**_LOCAL, **_HIVEMIND, every=[25], target_batch=[60_000]),
        seeds=3,
    ),
    Row("hivemind, averager", "hivemind", grid(**_LOCAL, **_HIVEMIND), seeds=3),
    _RUMOR,
]

EXPERIMENTS: dict[str, tuple[Job, list[Row]]] = {
    "label": (Job(MLP, 4, 64, TEN_EPOCHS, HOME, limit_s=240, split="label"), _LABEL_ROWS),
    "time": (Job(MLP, 4, 64, TEN_EPOCHS, HOME, TARGET_LOSS, limit_s=120), _TIME_ROWS),
    "mlp": (
        Job(MLP, 8, 64, TEN_EPOCHS),
        [*_ddp_rows(grid(lr=[4e-3, 8e-3]), grid(lr=[0.01, 0.02], **_MUON)), _RUMOR],
    ),
    "cnn": (
        Job("cnn:32,64", 8, 64, TEN_EPOCHS),
        [*_ddp_rows(grid(lr=[4e-3]), grid(lr=[0.02], **_MUON)), _RUMOR],
    ),
    "gpt": (Job(GPT, 4, 12, 500 * 4 * 12), [Row("DDP, Muon", "ddp", [_GPT_MUON]), _RUMOR]),
    "bytes": (
        Job(GPT, 4, 12, 2000 * 4 * 12),
        [
            *_ddp_rows([_GPT_ADAMW], [_GPT_MUON]),
            Row("DiLoCo, every 100", "diloco", [_GPT_MUON | {"every": 100, "outer": (0.7, 0.6)}]),
            Row("rumor, every 16", "rumor", [{"exchange_every": 16}]),
        ],
    ),
}
