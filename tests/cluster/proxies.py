"""TCP proxies on loopback, which watch or harm what they carry."""

from __future__ import annotations

import contextlib
import random
import socket
import threading
import time
from typing import Self


class Proxy:
    """Forwards to a port. While nothing listens there, it hangs up on those who call."""

    def __init__(self, port: int):
        self._port = port
        self._server = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._server.getsockname()[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def on_chunk(self, chunk: bytearray, to_port: bool) -> None:
        """Runs before each chunk is passed on, on a thread for each direction and connection."""

    def _copy(self, source: socket.socket, sink: socket.socket, to_port: bool) -> None:
        with contextlib.suppress(OSError):
            while chunk := bytearray(source.recv(8192)):
                self.on_chunk(chunk, to_port)
                sink.sendall(chunk)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def _carry(self, near: socket.socket) -> None:
        target = ("127.0.0.1", self._port)
        with near, contextlib.suppress(OSError), socket.create_connection(target) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self._copy, args=(far, near, False), daemon=True)
            back.start()
            self._copy(near, far, True)
            back.join()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                near = self._server.accept()[0]
                threading.Thread(target=self._carry, args=(near,), daemon=True).start()


class SlowLink(Proxy):
    """Carries each connection at a rate that can be changed."""

    bytes_per_s = float("inf")

    def on_chunk(self, chunk: bytearray, to_port: bool) -> None:
        time.sleep(len(chunk) / self.bytes_per_s)


class Tap(Proxy):
    """Notes each chunk with its time, as the node at the port sent or received it."""

    def __init__(self, port: int):
        super().__init__(port)
        self.sent: list[tuple[float, bytes]] = []
        self.received: list[tuple[float, bytes]] = []

    def on_chunk(self, chunk: bytearray, to_port: bool) -> None:
        (self.received if to_port else self.sent).append((time.monotonic(), bytes(chunk)))


class NoisyLink(Proxy):
    """Flips one bit, at a random place, in every `stretch` bytes that it carries either way, as a
    faulty link does when TCP's checksum misses it."""

    def __init__(self, port: int, stretch: int = 1_000_000):
        super().__init__(port)
        self.flips, self._stretch = 0, stretch
        self._random, self._lock = random.Random(port), threading.Lock()
        self._carried, self._next = 0, self._random.randrange(stretch)

    def on_chunk(self, chunk: bytearray, to_port: bool) -> None:
        with self._lock:
            while self._next < self._carried + len(chunk):
                chunk[self._next - self._carried] ^= 1 << self._random.randrange(8)
                self.flips += 1
                self._next = self.flips * self._stretch + self._random.randrange(self._stretch)
            self._carried += len(chunk)
