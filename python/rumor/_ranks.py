"""The ranks of one DistributedDataParallel as one member. The first gossips, and after each of its
calls tells the others what changed."""

from __future__ import annotations

import enum
import itertools
import time
from collections.abc import Iterable
from datetime import timedelta
from typing import cast

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from ._node import Error

MEETING_S = 120
# Joining and finishing wait for other sites, which may take any time.
FOREVER = timedelta(days=3650)
meetings = itertools.count()


class Changed(enum.IntFlag):
    NOTHING = 0
    WEIGHTS = 1
    GRADIENTS = 2
    EVERYTHING = 4  # The frozen tensors too, and the optimizer's state may be spoilt.
    FAILED = 8


class Ranks:
    def __init__(self, ddp: DistributedDataParallel, patience_s: float | None):
        self._data = ddp.process_group
        ranks = dist.get_process_group_ranks(self._data)
        self._first, self.is_first = ranks[0], dist.get_rank() == ranks[0]
        self._meet(ranks, patience_s or MEETING_S)
        signals = dist.new_group(ranks, FOREVER, "gloo", use_local_synchronization=True)
        self._signals = cast(dist.ProcessGroup, signals)

    def _meet(self, ranks: list[int], patience_s: float) -> None:
        """Through the store, since a collective that others never join would spoil DDP's own."""
        store = dist.distributed_c10d._get_default_store()
        key, deadline = f"rumor/{ranks[0]}/{next(meetings)}", time.monotonic() + patience_s
        store.add(key, 1)
        while (count := store.add(key, 0)) < len(ranks):
            if time.monotonic() > deadline:
                raise Error(
                    f"only {count} of DistributedDataParallel's {len(ranks)} ranks called wrap; "
                    "call it, and finish, on every rank, or their weights would drift apart"
                )
            time.sleep(0.01)

    def agree(self, changed: Changed) -> Changed:
        """The first rank's word."""
        word = torch.tensor([int(changed)], device="cpu")
        dist.broadcast(word, self._first, self._signals)
        return Changed(int(word))

    def share(self, tensors: Iterable[torch.Tensor]) -> None:
        """As bytes, since gloo lacks some types."""
        for tensor in tensors:
            dense = tensor.data.contiguous()
            dist.broadcast(dense.view(-1).view(torch.uint8), self._first, self._data)
            tensor.data.copy_(dense)

    def share_gradients(self, weights: list[torch.Tensor]) -> None:
        """The first rank may have been given one that only other sites' batches reached."""
        is_dense = [weight.grad is not None and not weight.grad.is_sparse for weight in weights]
        has = torch.tensor(is_dense, dtype=torch.uint8, device="cpu")
        dist.broadcast(has, self._first, self._signals)
        for weight in itertools.compress(weights, has.tolist()):
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
            self.share([weight.grad])
