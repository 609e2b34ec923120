"""Makes a training loop a node of a cluster that averages its weights by gossip.

    import rumor
    node = rumor.wrap(optimizer, model, seed="host:7600")
    ...  # The loop, unchanged.
    node.finish()

`Node` does the same for NumPy arrays. Neither PyTorch nor NumPy is imported until it is used.
Messages go to the logger "rumor".
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._native import VERSION
from ._node import Error, Figures, Node, Options, RefusedError, UnsettledError

if TYPE_CHECKING:
    import torch
    from typing_extensions import Unpack

__all__ = ["Error", "Figures", "Node", "Options", "RefusedError", "UnsettledError", "wrap"]
__version__ = VERSION


def wrap(
    optimizer: torch.optim.Optimizer, model: torch.nn.Module | None, **options: Unpack[Options]
) -> Node:
    """Joins the cluster, gives `model` its weights, and gossips after each `optimizer.step()`.

    Go on using the same optimizer, and call `finish` on the result after the last step. With
    `model` None, only the optimizer's trainable parameters are shared.
    """
    from ._torch import TorchNode

    return TorchNode(optimizer, model, options)
