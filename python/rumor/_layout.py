"""A model's tensors, laid end to end as the one array of 32-bit values that librumor sees."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Sequence

VALUE_BYTES = 4
# Weights travel in blocks of 512 that share scales, so tensors of different sizes must not mix.
BLOCK_BYTES = 512 * VALUE_BYTES
LARGEST_ITEM_BYTES = 16


class Part(ABC):
    """One tensor. If it is averaged it travels as float32, and otherwise as the bytes it has."""

    def __init__(self, name: str, dtype: str, shape: Sequence[int], itemsize: int, averaged: bool):
        self.name = name
        self.averaged = averaged
        self.itemsize = VALUE_BYTES if averaged else itemsize
        self.size = math.prod(shape) * self.itemsize
        self.line = f"{name} {dtype} {list(shape)}" + ("" if averaged else " fixed")
        self.lossy = averaged and itemsize > VALUE_BYTES  # It can hold more than travels.

    @abstractmethod
    def copy(self, first: int, values: memoryview, writing: bool) -> None:
        """Copies elements from `first` on, in row-major order, into `values` or out of them."""

    def copy_gradient(self, first: int, values: memoryview, writing: bool) -> None:
        """The same for its gradient, which reads as zeros if it has none."""
        if not writing:
            values[:] = bytes(len(values))


def rows_around(shape: Sequence[int], first: int, count: int) -> tuple[slice, slice]:
    """The rows that hold some elements, and where the elements are in those rows once flattened."""
    row = math.prod(shape[1:])
    return slice(first // row, -(-(first + count) // row)), slice(first % row, first % row + count)


class Layout:
    """`ties` are lines for tensors that are others by a second name. `flush` completes the writes
    that the parts have put off, and makes them forget what they have read."""

    def __init__(
        self, parts: Sequence[Part], ties: Sequence[str], flush: Callable[[], None] = lambda: None
    ):
        self.flush = flush
        self.lines = [part.line for part in parts] + list(ties)
        self.parameters = sum(part.size for part in parts if part.averaged) // VALUE_BYTES
        self.written = self.gradients_written = False  # Set by writes, and cleared by others.
        self._parts: list[Part] = []
        self._starts = [0]
        self._append([part for part in parts if part.averaged], BLOCK_BYTES)
        self.weights = self._starts[-1] // VALUE_BYTES
        self._append([part for part in parts if not part.averaged], LARGEST_ITEM_BYTES)
        self.fixed = self._starts[-1] // VALUE_BYTES - self.weights
        if not self.weights:
            raise ValueError("there are no trainable floating-point weights to share")

    def _append(self, parts: Sequence[Part], alignment: int) -> None:
        for part in parts:
            if part.size:
                self._parts.append(part)
                self._starts.append(self._starts[-1] + part.size + -part.size % alignment)

    def access(self, offset: int, values: memoryview, writing: int, of_gradients: int = 0) -> None:
        """librumor's callback. The gaps between tensors read as zeros."""
        self.written |= bool(writing and not of_gradients)
        self.gradients_written |= bool(writing and of_gradients)
        end = offset + len(values)
        index = bisect_right(self._starts, offset) - 1
        while (start := self._starts[index]) < end:
            part = self._parts[index]
            index += 1
            low, high = max(start, offset), min(start + part.size, end)
            gap = min(self._starts[index], end) - high
            first = (low - start) // part.itemsize
            copy = part.copy_gradient if of_gradients else part.copy
            copy(first, values[low - offset : high - offset], bool(writing))
            if gap and not writing:
                values[high - offset : high - offset + gap] = bytes(gap)

    def round_to_what_travels(self) -> None:
        """The node whose weights the others copied must not keep digits that they never got."""
        scratch = memoryview(bytearray(1 << 20))
        for part in self._parts:
            for start in range(0, part.size if part.lossy else 0, len(scratch)):
                for writing in (False, True):
                    part.copy(start // part.itemsize, scratch[: part.size - start], writing)
        self.flush()
