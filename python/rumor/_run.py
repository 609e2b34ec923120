"""What the callbacks share: a node that lasts for one of a framework's runs, and goes on from its
checkpoints."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterable, Mapping

import torch

from ._node import Error, option_text
from ._stacks import plain_optimizer, replicator_of
from ._torch import TorchNode


def count_rows(loaders: Iterable[object]) -> int | None:
    """All the site's rows, of which each rank reads a part. None for a stream of unknown length."""
    try:
        return sum(map(rows_of, loaders)) or None
    except TypeError:
        return None


def rows_of(loader: object) -> int:
    """A sampler may pick some of a data set's rows. One for ranks, or with weights, picks anew in
    each epoch."""
    sampler = getattr(loader, "sampler", None)
    if isinstance(sampler, torch.utils.data.SubsetRandomSampler):
        return len(sampler)
    return len(getattr(loader, "dataset", None))  # type: ignore[arg-type]


class Run:
    def __init__(self, options: Mapping[str, object]):
        for option, value in options.items():
            option_text(option, value)  # A misspelt one fails now, and not as training begins.
        self._options = options
        self.node: TorchNode | None = None

    def join(
        self, optimizer: object, model: object, ranks: int, rows: int | None, saved: object
    ) -> None:
        """`saved` is what `save` gave for the checkpoint that the model has come from, or None."""
        self.leave()  # A run that raised has not finished.
        if ranks > 1 and not replicator_of(plain_optimizer(optimizer)):
            raise Error(
                f"the model runs on {ranks} ranks without DistributedDataParallel, which is the "
                "only way for several ranks to be one member"
            )
        options = dict(self._options)
        if options.get("rows") is None and not os.environ.get("RUMOR_ROWS"):
            options["rows"] = rows
        try:
            recalled = b"" if saved is None else base64.b64decode(str(saved), validate=True)
        except ValueError as error:
            raise ValueError("the checkpoint's entry for rumor is malformed") from error
        self.node = TorchNode(optimizer, model, options, recalled)

    def save(self) -> str:
        return base64.b64encode(self.node._recall() if self.node else b"").decode()

    def report(self, **figures: float | torch.Tensor | None) -> None:
        if self.node:
            self.node.report(**figures)

    def finish(self) -> None:
        if self.node and not self.node._last_figures:
            self.node.finish()

    def leave(self) -> None:
        if self.node:
            self.node.leave()
