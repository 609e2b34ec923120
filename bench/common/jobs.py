"""The models, links and held-out sets that several benchmarks use."""

from dataclasses import dataclass
from typing import Any

Settings = dict[str, Any]
Result = dict[str, Any]

GPT = "gpt:layers=4,heads=4,dim=128,context=64"
MLP = "mlp:256,128"
TARGET_LOSS = 0.35
VALIDATION_ROWS = 10_000  # The last of the training images.


@dataclass(frozen=True)
class Link:
    bits_per_s: int
    round_trip_s: float


HOME = Link(20_000_000, 0.05)


def held_out_bytes(size: int) -> int:
    """Of a text, as in model/data/text/corpus.c."""
    return min(size // 10, 160_000)
