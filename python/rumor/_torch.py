"""A PyTorch model as a layout, and a node that an optimizer drives.

Tensors are never moved or rebound. Gossip copies the pieces that it needs in and out, wherever they
are, so hooks, schedulers, compiled graphs and checkpoints see an ordinary model.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import torch

from ._layout import Layout, Part, rows_around
from ._node import Error, Node, own
from ._ranks import Changed, Ranks
from ._stacks import plain_model, plain_optimizer, replicator_of
from ._staging import Staging

Finder = Callable[[], torch.Tensor]
STATISTICS = ("running_mean", "running_var")  # The only buffers known to be means themselves.
CHECK_FROZEN_EVERY = 100
# torch.compile would otherwise compile a hook anew at each step.
uncompiled: Callable[[Callable[..., Any]], Callable[..., Any]] = torch.compiler.disable


def as_real(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.data  # Writes to this do not upset autograd's version checks.
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


class TensorPart(Part):
    """Finds its tensor afresh each time, since modules replace their buffers."""

    def __init__(self, name: str, find: Finder, staging: Staging, averaged: bool):
        self.find, self._staging = find, staging
        tensor = self._tensor()
        self._shape, self._dtype = tensor.shape, tensor.dtype
        dtype = str(find().dtype).removeprefix("torch.")
        super().__init__(name, dtype, tensor.shape, tensor.element_size(), averaged)
        self._travels_as = torch.float32 if averaged else tensor.dtype

    def _tensor(self) -> torch.Tensor:
        return as_real(self.find())

    def copy(self, first: int, values: memoryview, writing: bool) -> None:
        rows = self._tensor()
        if rows.shape != self._shape or rows.dtype != self._dtype:
            raise Error(f"{self.name} has changed its shape or type since the node joined")
        self._copy(rows, first, values, writing)

    def copy_gradient(self, first: int, values: memoryview, writing: bool) -> None:
        tensor = self.find()
        if writing and tensor.requires_grad and tensor.grad is None and any(values):
            tensor.grad = torch.zeros_like(tensor)  # Only other sites' batches reached it.
        gradient = tensor.grad if tensor.requires_grad else None
        if gradient is None or gradient.is_sparse:
            super().copy_gradient(first, values, writing)
        else:
            self._copy(as_real(gradient), first, values, writing)

    def _copy(self, rows: torch.Tensor, first: int, values: memoryview, writing: bool) -> None:
        outside = torch.frombuffer(values, dtype=self._travels_as)
        count = len(values) // self.itemsize
        in_order = rows.is_contiguous()
        if in_order:
            piece = self._staging.piece(rows.view(-1), first, count, writing)
        else:
            around, span = rows_around(rows.shape, first, count)
            rows = rows[around]
            flat = rows.ravel()  # A copy.
            piece = flat[span]
        if not writing:
            outside.copy_(self._outward(piece))
            return
        piece.copy_(self._inward(outside))
        if not in_order:
            rows.copy_(flat.view(rows.shape))

    def _outward(self, values: torch.Tensor) -> torch.Tensor:
        return values

    def _inward(self, values: torch.Tensor) -> torch.Tensor:
        return values


class VariancePart(TensorPart):
    """Travels as its square root, so that rounding cannot make a small variance negative, and
    harms it less beside a large one. A root, squared and stored, gives the same root again."""

    def __init__(self, name: str, find: Finder, staging: Staging):
        super().__init__(name, find, staging, averaged=True)
        self.lossy = True

    def _outward(self, values: torch.Tensor) -> torch.Tensor:
        return values.cpu().double().sqrt()

    def _inward(self, values: torch.Tensor) -> torch.Tensor:
        return values.double().square().to(self._dtype)


def model_tensors(model: torch.nn.Module) -> Iterator[tuple[str, Finder]]:
    """The parameters, and the buffers that a checkpoint would hold."""
    for prefix, module in model.named_modules(remove_duplicate=False):
        path = [word for word in prefix.split(".") if word not in ("", "_orig_mod")]
        for table in (module._parameters, module._buffers):
            for key, tensor in table.items():
                if tensor is not None and key not in module._non_persistent_buffers_set:
                    yield ".".join([*path, key]), partial(getattr, module, key)


def all_tensors(
    optimizer: torch.optim.Optimizer, model: torch.nn.Module | None
) -> Iterator[tuple[str, Finder]]:
    found = [] if model is None else list(model_tensors(model))
    yield from found
    known = {id(find()) for _, find in found}
    for number, group in enumerate(optimizer.param_groups):
        for index, tensor in enumerate(group["params"]):
            if tensor.requires_grad and id(tensor) not in known:
                yield f"group {number} parameter {index}", partial(lambda same: same, tensor)


def frozen_statistics(model: torch.nn.Module | None) -> set[int]:
    """The ids of the buffers of modules such as FrozenBatchNorm2d, whose very weight is a buffer.
    Nothing updates those, so the rounding of each exchange would stay in them."""
    modules = () if model is None else model.modules()
    frozen = (module for module in modules if module._buffers.get("weight") is not None)
    return {id(buffer) for module in frozen for buffer in module._buffers.values()}


def check(name: str, tensor: torch.Tensor) -> None:
    if (
        isinstance(tensor, (torch.nn.UninitializedParameter, torch.nn.UninitializedBuffer))
        or tensor.is_meta
    ):
        raise ValueError(f"{name} has no values yet; load the model, or run it once, first")
    dense = tensor.layout == torch.strided and not tensor.is_quantized
    if not dense or type(tensor.data) is not torch.Tensor:
        raise TypeError(f"{name} is sparse, quantized or sharded, and so cannot be shared")


def gather(
    optimizer: torch.optim.Optimizer, model: torch.nn.Module | None, staging: Staging
) -> tuple[list[TensorPart], list[str]]:
    parts: list[TensorPart] = []
    ties = []
    names: dict[object, str] = {}
    frozen = frozen_statistics(model)
    for name, find in all_tensors(optimizer, model):
        tensor = find()
        check(name, tensor)
        place = (tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride())
        key = "" if id(tensor) in frozen else name.rpartition(".")[2]
        if tensor.numel() and names.setdefault(place, name) != name:
            ties.append(f"{name} tied to {names[place]}")
        elif key == "running_var":
            parts.append(VariancePart(name, find, staging))
        else:
            parts.append(TensorPart(name, find, staging, tensor.requires_grad or key in STATISTICS))
    return parts, ties


def drop_diverged_state(optimizer: torch.optim.Optimizer) -> None:
    """Moments that are not finite would spoil the weights that have just replaced the bad."""
    for parameter, entries in list(optimizer.state.items()):
        tensors = (entry for entry in entries.values() if isinstance(entry, torch.Tensor))
        if not all(tensor.isfinite().all() for tensor in tensors if not tensor.is_sparse):
            del optimizer.state[parameter]


def unscale(optimizer: torch.optim.Optimizer) -> bool:
    """GradScaler leaves a fused optimizer to unscale the gradients, or to skip the step, by itself.
    Sites' scales differ, so that has to come before sharing. False if the step will be skipped."""
    found_inf = getattr(optimizer, "found_inf", None)
    if found_inf is not None and found_inf:
        return False
    if (scale := getattr(optimizer, "grad_scale", None)) is not None:
        for group in optimizer.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    weight.grad.div_(scale.to(weight.grad.device))
        optimizer.grad_scale = None  # type: ignore[attr-defined]
    return True


class TorchNode(Node):
    """Under DistributedDataParallel only the first rank's is a member. The others never join."""

    def __init__(
        self, optimizer: object, model: object, options: Mapping[str, object], recalled: bytes = b""
    ):
        self._optimizer: torch.optim.Optimizer = plain_optimizer(optimizer)
        self._is_skipping = False
        self._ranks: Ranks | None = None
        self._hooks: list[torch.utils.hooks.RemovableHandle] = []
        self._has_stepped, self._check_frozen_at, self._copies = False, 0.0, 0.0
        ddp, staging = replicator_of(self._optimizer), Staging()
        self._parts, ties = gather(self._optimizer, plain_model(model), staging)
        self._frozen = [part for part in self._parts if not part.averaged]
        layout = Layout(self._parts, ties, staging.flush)
        if options.get("device") is None and "RUMOR_DEVICE" not in os.environ:
            options = {**options, "device": f"torch {self._parts[0].find().device}"}
        if ddp:
            timeout = options.get("timeout")
            self._ranks = Ranks(ddp, timeout if isinstance(timeout, (int, float)) else None)
        self._prepare(layout, options, gradients=True)
        if recalled:
            self._handle.resume(recalled)
        self._dismiss_forerunners()
        self._together(self._join, Changed.EVERYTHING)
        own.nodes.add(self)
        self._hooks = [
            self._optimizer.register_step_pre_hook(uncompiled(self._before_step)),
            self._optimizer.register_step_post_hook(uncompiled(self._after_step)),
        ]

    def _dismiss_forerunners(self) -> None:
        """A notebook's cell that is run again wraps the same optimizer, which would then step two
        members with one set of weights."""
        for node in list(own.nodes):
            if isinstance(node, TorchNode) and node._optimizer is self._optimizer:
                node.leave()

    def _together(self, call: Callable[[], None], changed: Changed = Changed.NOTHING) -> None:
        """Makes a call on the rank that gossips, and brings every rank up to date with it."""
        if not self._ranks or self._ranks.is_first:
            try:
                call()
            except Exception:
                if self._ranks:
                    self._ranks.agree(Changed.FAILED)
                raise
            changed |= self._take_changes()
        if self._ranks:
            changed = self._follow(self._ranks, self._ranks.agree(changed))
        if changed & Changed.EVERYTHING:
            drop_diverged_state(self._optimizer)

    def _take_changes(self) -> Changed:
        layout = self._layout
        changed = Changed.GRADIENTS if layout.gradients_written else Changed.NOTHING
        if layout.written:
            figures, copies = self.figures, self._copies
            changed |= Changed.WEIGHTS if figures.copies == copies else Changed.EVERYTHING
            self._copies = figures.copies
            if figures.steps >= self._check_frozen_at:
                self._check_frozen_at = figures.steps + CHECK_FROZEN_EVERY
                self._warn_of_thawed()
        layout.written = layout.gradients_written = False
        return changed

    def _follow(self, ranks: Ranks, changed: Changed) -> Changed:
        if changed & Changed.FAILED:
            self.leave()
            raise Error("the node has failed; the first rank has the cause")
        if changed & (Changed.WEIGHTS | Changed.EVERYTHING):
            everything = changed & Changed.EVERYTHING
            ranks.share(part.find() for part in self._parts if part.averaged or everything)
        if changed & Changed.GRADIENTS:
            ranks.share_gradients([p.find() for p in self._parts if p.find().requires_grad])
        return changed

    def _before_step(
        self, _: object, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        if not self._has_stepped and not self._ranks and replicator_of(self._optimizer):
            self.leave()
            raise Error("DistributedDataParallel was applied after wrap; call wrap after it")
        self._has_stepped = True
        self._is_skipping = not unscale(self._optimizer)
        # L-BFGS calls its closure as often as it likes, and needs gradients that fit its own loss.
        if self._is_skipping or isinstance(self._optimizer, torch.optim.LBFGS):
            return None
        if callable(closure := keywords.get("closure")):
            return args, {**keywords, "closure": self._sharing_after(closure)}
        if len(args) > 1 and callable(args[1]):  # The first is the optimizer.
            return (args[0], self._sharing_after(args[1]), *args[2:]), keywords
        self._share_gradients()
        return None

    def _sharing_after(self, closure: Callable[[], object]) -> Callable[[], object]:
        """There are no gradients until the optimizer has called its closure, as in Lightning."""
        due = [uncompiled(self._share_gradients)]

        def compute_and_share() -> object:
            loss = closure()
            if due:
                due.pop()()
            return loss

        return compute_and_share

    def _share_gradients(self) -> None:
        self._together(lambda: self._call(self._handle.average_gradients))

    def _after_step(self, *_: object) -> None:
        if not self._is_skipping:
            self.step()

    def step(self) -> None:
        self._together(super().step)

    def _warn_of_thawed(self) -> None:
        for part in self._frozen:
            if part.find().requires_grad:
                self._log.say(
                    True, f"{part.name} was frozen when the node joined, so it is not averaged"
                )
                self._frozen = []
                return

    def finish(self) -> None:
        if not self._finished:
            self._warn_of_thawed()
            self._together(super().finish, Changed.EVERYTHING)
            self._finished = True
            self.leave()

    def leave(self) -> None:
        for hook in self._hooks:
            hook.remove()
        super().leave()
