"""Makes a training loop a node of a cluster that averages its weights by gossip.

    import rumor
    node = rumor.wrap(optimizer, model, seed="host:7600")
    ...  # The loop, unchanged.
    node.finish()

`Node` does the same for NumPy arrays, `TrainerCallback` for transformers' Trainer, and
`LightningCallback` for Lightning's. None of those packages is imported until it is used. Messages
go to the logger "rumor".
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from ._native import VERSION
from ._node import Error, Figures, Node, Options, RefusedError, UnsettledError

if TYPE_CHECKING:
    import torch
    from typing_extensions import Unpack

    from ._lightning import LightningCallback as LightningCallback
    from ._transformers import TrainerCallback as TrainerCallback

__all__ = ["Error", "Figures", "Node", "Options", "RefusedError", "UnsettledError", "wrap"]
__version__ = VERSION
_CALLBACKS = {"TrainerCallback": "._transformers", "LightningCallback": "._lightning"}

if not TYPE_CHECKING:  # Or a type checker would take any name for an attribute.

    def __getattr__(name: str) -> object:
        if name not in _CALLBACKS:
            raise AttributeError(f"module 'rumor' has no attribute {name!r}")
        return getattr(import_module(_CALLBACKS[name], __name__), name)


def wrap(
    optimizer: torch.optim.Optimizer, model: torch.nn.Module | None, **options: Unpack[Options]
) -> Node:
    """Joins the cluster, gives `model` its weights, and gossips after each `optimizer.step()`.

    Go on using the same optimizer, and call `finish` on the result after the last step. With
    `model` None, only the optimizer's trainable parameters are shared.
    """
    from ._torch import TorchNode

    return TorchNode(optimizer, model, options)
