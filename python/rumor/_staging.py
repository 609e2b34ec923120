"""Tensors on a GPU, as gossip's small pieces. Each copy from a GPU waits for it, so pieces are
served from large windows in pinned memory."""

from __future__ import annotations

from dataclasses import dataclass

import torch

WINDOW_BYTES = 32 << 20
MOST_WINDOWS = 4  # Gossip goes through weights and gradients by turns, and across tensors' ends.


class Link:
    """Copies on a stream of its own, in order with the work on the caller's."""

    def __init__(self, device: torch.device):
        self._side = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]

    def download(self, values: torch.Tensor) -> torch.Tensor:
        host = torch.empty(values.shape, dtype=values.dtype, device="cpu", pin_memory=True)
        self._copy(host, values)
        self._side.synchronize()
        return host

    def upload(self, values: torch.Tensor, host: torch.Tensor) -> None:
        """Does not wait. PyTorch keeps pinned memory until the copies from it are done."""
        self._copy(values, host)
        torch.cuda.current_stream(values.device).wait_stream(self._side)

    def _copy(self, target: torch.Tensor, source: torch.Tensor) -> None:
        self._side.wait_stream(torch.cuda.current_stream(self._side.device))
        with torch.cuda.stream(self._side):
            target.copy_(source, non_blocking=True)


def link_to(device: torch.device) -> Link | None:
    return Link(device) if device.type == "cuda" else None


@dataclass
class Window:
    link: Link
    values: torch.Tensor  # On the device.
    host: torch.Tensor
    first: int
    written: bool = False

    def close(self) -> None:
        if self.written:
            self.link.upload(self.values, self.host)


class Staging:
    """At most one window on each tensor. Flush it before anything else uses those."""

    def __init__(self) -> None:
        self._links: dict[torch.device, Link | None] = {}
        self._windows: dict[tuple[torch.device, int], Window] = {}  # The stalest first.

    def piece(self, flat: torch.Tensor, first: int, count: int, writing: bool) -> torch.Tensor:
        """Stands for flat[first : first + count] until the next call."""
        if flat.device not in self._links:
            self._links[flat.device] = link_to(flat.device)
        if not (link := self._links[flat.device]):
            return flat[first : first + count]
        key = (flat.device, flat.data_ptr())
        window = self._windows.pop(key, None)
        if window and not window.first <= first <= window.first + len(window.host) - count:
            window.close()
            window = None
        if not window:
            if len(self._windows) == MOST_WINDOWS:
                self._windows.pop(next(iter(self._windows))).close()
            values = flat[first : first + max(count, WINDOW_BYTES // flat.element_size())]
            window = Window(link, values, link.download(values), first)
        self._windows[key] = window
        window.written |= writing
        return window.host[first - window.first :][:count]

    def flush(self) -> None:
        while self._windows:
            self._windows.popitem()[1].close()
