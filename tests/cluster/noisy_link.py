"""A TCP proxy on loopback that flips bits, as a faulty link does when TCP's checksum misses it."""

from __future__ import annotations

import contextlib
import random
import socket
import threading


class NoisyLink:
    """Flips one bit, at a random place, in every `stretch` bytes that it carries either way."""

    def __init__(self, port: int, stretch: int = 1_000_000):
        self.flips = 0
        self._port, self._stretch = port, stretch
        self._random, self._lock = random.Random(port), threading.Lock()
        self._carried, self._next = 0, self._random.randrange(stretch)
        self._server = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._server.getsockname()[1]}"

    def __enter__(self) -> NoisyLink:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _spoil(self, chunk: bytearray) -> None:
        with self._lock:
            while self._next < self._carried + len(chunk):
                chunk[self._next - self._carried] ^= 1 << self._random.randrange(8)
                self.flips += 1
                self._next = self.flips * self._stretch + self._random.randrange(self._stretch)
            self._carried += len(chunk)

    def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while chunk := bytearray(source.recv(65536)):
                self._spoil(chunk)
                sink.sendall(chunk)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def _carry(self, near: socket.socket) -> None:
        target = ("127.0.0.1", self._port)
        with near, contextlib.suppress(OSError), socket.create_connection(target) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self._copy, args=(far, near), daemon=True)
            back.start()
            self._copy(near, far)
            back.join()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                near = self._server.accept()[0]
                threading.Thread(target=self._carry, args=(near,), daemon=True).start()
