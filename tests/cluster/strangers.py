"""What a test node's port may meet from those without the key."""

from __future__ import annotations

import contextlib
import random
import socket
import struct

GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"CURVE".ljust(52, b"\0")


def pester(address: str, rounds: int, idle: int) -> list[socket.socket]:
    """Sends noise, oversized frames and bad handshakes. Returns idle connections, still open."""
    host, port = address.rsplit(":", 1)
    noise = random.Random(1)
    for _ in range(rounds):
        for payload in (
            noise.randbytes(noise.randrange(1, 100_000)),
            GREETING + b"\x06" + struct.pack(">Q", 1 << 40) + bytes(300_000),
            GREETING + b"\x04\xc8\x05HELLO\x01\x00" + noise.randbytes(192),
            b"GET / HTTP/1.1\r\n\r\n",
        ):
            link = socket.create_connection((host, int(port)), timeout=30)
            with link, contextlib.suppress(OSError):  # The node may hang up first.
                link.sendall(payload)
                link.recv(64)
    links = [socket.create_connection((host, int(port)), timeout=30) for _ in range(idle)]
    for link in links[::2]:  # Half of them stop partway through a frame of the largest size.
        with contextlib.suppress(OSError):
            link.sendall(GREETING + b"\x06" + struct.pack(">Q", 256 * 1024) + bytes(60_000))
    return links
