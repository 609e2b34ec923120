"""What training stacks put around an optimizer and a model. None of them is imported here."""

from __future__ import annotations

import gc

import torch
from torch.nn.parallel import DataParallel, DistributedDataParallel

SHARDING = {"FullyShardedDataParallel": "FSDP", "FSDPModule": "FSDP2 (fully_shard)"}


def plain_optimizer(optimizer: object) -> torch.optim.Optimizer:
    """accelerate's and Lightning's keep theirs in `optimizer`, and only that one runs hooks."""
    while isinstance(inner := getattr(optimizer, "optimizer", None), torch.optim.Optimizer):
        optimizer = inner
    if optimizer is None:
        raise TypeError(
            "wrap got None for its optimizer; a Trainer makes its own only as training begins, so "
            "in place of wrap give it callbacks=[rumor.TrainerCallback(seed=...)]"
        )
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise TypeError("wrap takes an optimizer, and then its torch.nn.Module")
    return optimizer


def plain_model(model: object) -> torch.nn.Module | None:
    """So that its tensors have the same names with and without a wrapper."""
    if model is not None and not isinstance(model, torch.nn.Module):
        raise TypeError("wrap takes an optimizer, and then its torch.nn.Module")
    model = getattr(model, "_orig_mod", model)
    if isinstance(model, (DataParallel, DistributedDataParallel)):
        return plain_model(model.module)
    return model


def replicator_of(optimizer: torch.optim.Optimizer) -> DistributedDataParallel | None:
    """The DDP that keeps the optimizer's parameters alike on several ranks. The caller may have
    passed only the module inside it, or none, so it is looked for among all objects."""
    if not torch.distributed.is_available() or not torch.distributed.is_initialized():
        return None
    own = {id(weight) for group in optimizer.param_groups for weight in group["params"]}
    for candidate in gc.get_objects():
        kind = type(candidate)
        sharding = next((SHARDING[c.__name__] for c in kind.__mro__ if c.__name__ in SHARDING), "")
        if not sharding and not issubclass(kind, DistributedDataParallel):
            continue
        if own.isdisjoint(map(id, candidate.parameters())):
            continue
        if sharding:
            raise TypeError(
                f"the model is sharded by {sharding}, so no rank has the weights to share; use "
                "DistributedDataParallel"
            )
        if torch.distributed.get_world_size(candidate.process_group) > 1:
            found: DistributedDataParallel = candidate
            return found
    return None
