"""What both sides are given, and what each reports."""

from dataclasses import dataclass

EPSILON, DELTA, EPOCHS, WIDTHS = 3, 1e-6, 10, (64, 32)


@dataclass(frozen=True)
class Choice:
    batch: int
    lr: float


@dataclass(frozen=True)
class Outcome:
    validation: float  # Accuracy, like the next.
    test: float
    epsilon: float
    cpu_s: float
