"""NumPy arrays as parts of a layout."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._layout import Layout, Part, rows_around
from ._node import Error

Arrays: TypeAlias = NDArray[Any] | Sequence[NDArray[Any]] | Mapping[str, NDArray[Any]]


class ArrayPart(Part):
    """Finds its array afresh each time, since `w[name] = w[name] - step` replaces it."""

    def __init__(self, name: str, find: Callable[[], NDArray[Any]]):
        array = find()
        dtype = array.dtype
        super().__init__(name, str(dtype), array.shape, dtype.itemsize, dtype.kind == "f")
        self._find, self._shape, self._dtype = find, array.shape, dtype
        self._travels_as = np.dtype(np.float32) if self.averaged else dtype

    def copy(self, first: int, values: memoryview, writing: bool) -> None:
        found = self._find()
        check(self.name, found)
        rows = np.asarray(found)
        if rows.shape != self._shape or rows.dtype != self._dtype:
            raise Error(
                f"{self.name} was {self._dtype} {list(self._shape)} when the node joined, "
                f"and is now {rows.dtype} {list(rows.shape)}"
            )
        outside = np.frombuffer(values, self._travels_as)
        in_order, span = rows.flags.c_contiguous, slice(first, first + len(outside))
        if not in_order:
            around, span = rows_around(rows.shape, first, len(outside))
            rows = rows[around]
        flat = rows.ravel()  # A copy, unless they are in order.
        if not writing:
            outside[:] = flat[span]
            return
        flat[span] = outside
        if not in_order:
            rows[:] = flat.reshape(rows.shape)


def check(name: str, array: object) -> None:
    if not isinstance(array, np.ndarray):
        kind = type(array).__name__
        raise TypeError(f"{name} is a {kind}, not a NumPy array; for PyTorch, use rumor.wrap")
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} holds {array.dtype}, but only real numbers can be shared")
    if not array.flags.writeable:
        raise ValueError(f"{name} is read-only")


def finders(arrays: Arrays) -> dict[str, Callable[[], NDArray[Any]]]:
    if isinstance(arrays, Sequence):
        return {f"array {i}": partial(arrays.__getitem__, i) for i in range(len(arrays))}
    if isinstance(arrays, Mapping):
        return {name: partial(arrays.__getitem__, name) for name in arrays}
    return {"array": lambda: arrays}


def lay_out(arrays: Arrays) -> Layout:
    parts, ties = [], []
    names: dict[int, str] = {}
    for name, find, array in [(name, find, find()) for name, find in finders(arrays).items()]:
        check(name, array)
        if array.size and not np.may_share_memory(array, find()):
            raise TypeError(f"{name} is a new copy at each look-up; put the arrays in a dict")
        if id(array) in names:
            ties.append(f"{name} tied to {names[id(array)]}")
        else:
            names[id(array)] = name
            parts.append(ArrayPart(name, find))
    return Layout(parts, ties)
