"""A member of a cluster, whatever holds its weights."""

from __future__ import annotations

import math
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, SupportsFloat, TypedDict

from ._layout import Layout
from ._log import Log, logger
from ._native import Handle

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._numpy import Arrays


class Error(RuntimeError):
    """The node has failed, and has left the cluster."""


class RefusedError(Error):
    """The cluster has another key, version or model."""


class UnsettledError(Error):
    """The weights are trained, but may differ from other nodes'."""


SCORES: tuple[str, ...] = ("eval_loss", "accuracy")
ERRORS: dict[int, type[Exception]] = {2: ValueError, 3: RefusedError, 4: UnsettledError}


class Options(TypedDict, total=False):
    """As the flags of `rumor run`. One that is absent or None comes from RUMOR_<NAME>, but
    for `log` and `http`."""

    seed: str | Sequence[str] | None
    key: str | None
    key_file: str | os.PathLike[str] | None
    invite: str | os.PathLike[str] | None
    insecure: bool | None
    listen: str | None
    advertise: str | None
    no_listen: bool | None
    map_port: bool | None
    name: str | None
    bandwidth: str | int | None
    device: str | None
    wait_for: int | None
    timeout: float | None
    exchange_every: int | None
    rows: int | None
    log: str | os.PathLike[str] | None
    http: str | None


class Figures(NamedTuple):
    members: int
    steps: int
    cluster_steps: int
    exchanges: int
    copies: int
    bytes_sent: int
    bytes_received: int
    disagreement: float


def option_text(option: str, value: object) -> str:
    if option not in Options.__annotations__:
        raise TypeError(
            f"unknown option {option!r}; there are {', '.join(Options.__annotations__)}"
        )
    if option == "timeout" and isinstance(value, float):
        return str(math.ceil(value))
    if isinstance(value, (list, tuple)):
        return ",".join(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def as_float(value: SupportsFloat) -> float:
    """PyTorch warns of float() on a tensor that has a gradient."""
    return float(value.item() if hasattr(value, "item") else value)


class ThreadNodes(threading.local):
    def __init__(self) -> None:
        self.nodes: weakref.WeakSet[Node] = weakref.WeakSet()


own = ThreadNodes()


def warn_of_idle_node() -> None:
    """A notebook's cell that is run again would wait for ever on the node of its last run."""
    for node in own.nodes:
        if not node._last_figures:
            logger.warning(
                "this thread's earlier node%s is still a member, and others will wait for it "
                "unless it steps; call its leave() first, or use a with block",
                node.address and f" at {node.address}",
            )


class Node:
    """Joins a cluster with NumPy arrays, which then hold the cluster's weights.

    Update the arrays in place or replace them in their list or mapping, and call `step` after each
    update and `finish` after the last. Floating-point arrays are averaged; others are copied on
    joining and finishing. As a context manager, a node finishes at the end of the block, or leaves
    if that raises.
    """

    address: str
    """A seed for other nodes, or "" if this one only dials out."""

    def __init__(self, arrays: Arrays, **options: Unpack[Options]):
        from ._numpy import lay_out

        self._prepare(lay_out(arrays), options)
        self._join()

    def _prepare(
        self, layout: Layout, options: Mapping[str, object], gradients: bool = False
    ) -> None:
        texts = {
            name: option_text(name, value) for name, value in options.items() if value is not None
        }
        self._layout = layout
        device = texts.get("device") or os.environ.get("RUMOR_DEVICE") or "librumor"
        self._log = Log(texts.pop("log", None), device, layout.parameters)
        self._handle = Handle(layout.weights, layout.fixed, gradients, texts.pop("http", None))
        self._last_memory = b""
        self._last_figures: Figures | None = None
        self._finished, self.address = False, ""
        # Also at exit, so that the others need not wait to find this process dead.
        self._drop_handle = weakref.finalize(self, self._handle.leave)
        for option, text in texts.items():
            self._handle.set(option.replace("_", "-"), text)
        for line in layout.lines:
            self._handle.describe(line)

    def _join(self) -> None:
        warn_of_idle_node()
        self._log.open()
        self._call(self._handle.join)
        self.address = self._handle.address()
        own.nodes.add(self)

    def _call(self, call: Callable[..., int]) -> None:
        if self._last_figures:
            raise Error("the node has left the cluster")
        try:
            if code := call(self._layout.access, self._log):
                error = ERRORS.get(code, Error)(self._handle.message())
                self._log.fail(str(error), isinstance(error, UnsettledError))
                raise error
        except BaseException:
            # An interrupted step leaves the node sound, as if Ctrl-C had come a moment later.
            if (
                call not in (self._handle.step, self._handle.average_gradients)
                or self._handle.message()
            ):
                self.leave()
            raise
        finally:
            self._layout.flush()

    def step(self) -> None:
        """Lets gossip at the weights. `wrap` has the optimizer call this."""
        self._call(self._handle.step)

    def finish(self) -> None:
        """Waits for every live member to finish, takes the same weights as they, and leaves."""
        if not self._finished:
            self._call(self._handle.settle)
            self._layout.round_to_what_travels()
            self._finished = True
            self.leave()

    def leave(self) -> None:
        """Leaves at once, with the weights as they are. The others go on."""
        if not self._last_figures:
            self._last_memory, self._last_figures = self._recall(), self.figures
            self._log.done("finished" if self._finished else "stopped", self._last_figures.steps)
        self._drop_handle()

    def _recall(self) -> bytes:
        """What a checkpoint keeps beside the weights: whose they are, and how far trained."""
        return self._last_memory if self._last_figures else self._handle.recall()

    def report(
        self,
        *,
        loss: SupportsFloat | None = None,
        eval_loss: SupportsFloat | None = None,
        accuracy: SupportsFloat | None = None,
        lr: SupportsFloat | None = None,
    ) -> None:
        """Gives `rumor status` and the log figures to show for this node."""
        given = {"loss": loss, "eval_loss": eval_loss, "accuracy": accuracy, "lr": lr}
        numbers = {name: as_float(value) for name, value in given.items() if value is not None}
        if not self._last_figures:
            for name, number in numbers.items():
                self._handle.report(name, number)
        if scores := {name: number for name, number in numbers.items() if name in SCORES}:
            figures = self.figures
            self._log.score(figures.steps, figures.cluster_steps, scores)

    @property
    def figures(self) -> Figures:
        """As of the last step."""
        if self._last_figures:
            return self._last_figures
        get = self._handle.get
        counts = {name: int(get(name)) for name in Figures._fields if name != "disagreement"}
        return Figures(**counts, disagreement=get("disagreement"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error or self._last_figures:
            self.leave()
        else:
            self.finish()
