"""NumPy arrays as parts of a layout."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._layout import Layout, Part, rows_around

Arrays: TypeAlias = NDArray[Any] | Sequence[NDArray[Any]] | Mapping[str, NDArray[Any]]


class ArrayPart(Part):
    def __init__(self, name: str, array: NDArray[Any]):
        dtype = array.dtype
        super().__init__(name, str(dtype), array.shape, dtype.itemsize, dtype.kind == "f")
        self._array = np.asarray(array)
        self._travels_as = np.dtype(np.float32) if self.averaged else dtype

    def copy(self, first: int, values: memoryview, writing: bool) -> None:
        outside = np.frombuffer(values, self._travels_as)
        in_order = self._array.flags.c_contiguous
        rows, span = self._array, slice(first, first + len(outside))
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


def lay_out(arrays: Arrays) -> Layout:
    if isinstance(arrays, Sequence):
        arrays = {f"array {index}": array for index, array in enumerate(arrays)}
    elif not isinstance(arrays, Mapping):
        arrays = {"array": arrays}
    parts, ties = [], []
    names: dict[int, str] = {}
    for name, array in arrays.items():
        check(name, array)
        if id(array) in names:
            ties.append(f"{name} tied to {names[id(array)]}")
        else:
            names[id(array)] = name
            parts.append(ArrayPart(name, array))
    return Layout(parts, ties)
