"""The network of one run: namespaces with no route anywhere else, whose kernel counts the bytes.
They have no names, so they vanish with the last process in them, however a run ends."""

from __future__ import annotations

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from bench.common.jobs import Link

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS, SIOCSIFADDR, SIOCSIFNETMASK, TUNSETIFF = 0x8914, 0x8916, 0x891C, 0x400454CA
IFF_UP, IFF_TUN, IFF_NO_PI = 0x1, 0x1, 0x1000


@dataclass(frozen=True)
class Host:
    namespace: str  # A path for nsenter or `enter`.
    interface: str
    address: str

    @property
    def prefix(self) -> list[str]:
        """The words that run a command there."""
        return ["nsenter", f"--net={self.namespace}"]


def _call(function: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}: {os.strerror(code)}; network namespaces need root")


def enter(host: Host) -> None:
    """Moves this thread there, and so whatever it starts."""
    with open(host.namespace, "rb") as namespace:
        _call("setns", namespace.fileno(), CLONE_NEWNET)


def _configure(descriptor: int, request: int, interface: str, value: bytes) -> None:
    fcntl.ioctl(descriptor, request, struct.pack("16s24s", interface.encode(), value))


def _sockaddr(address: str) -> bytes:
    return struct.pack("HH4s", socket.AF_INET, 0, socket.inet_aton(address))


class Network:
    def __init__(self, files: ExitStack):
        self.hosts: list[Host] = []
        self.tunnels: list[int] = []
        self._files = files
        self._counters: list[IO[bytes]] = []

    def _keep_open(self, path: str, mode: str = "rb") -> IO[bytes]:
        return self._files.enter_context(Path(path).open(mode, buffering=0))

    def _add_tunnel(self, control: int, interface: str, address: str) -> None:
        tunnel = self._keep_open("/dev/net/tun", "r+b").fileno()
        os.set_blocking(tunnel, False)
        _configure(tunnel, TUNSETIFF, interface, struct.pack("H", IFF_TUN | IFF_NO_PI))
        _configure(control, SIOCSIFADDR, interface, _sockaddr(address))
        _configure(control, SIOCSIFNETMASK, interface, _sockaddr("255.255.255.0"))
        _configure(control, SIOCSIFFLAGS, interface, struct.pack("H", IFF_UP))
        self.tunnels.append(tunnel)

    def add_host(self, interface: str, address: str) -> None:
        """Leaves the calling thread in the new namespace."""
        _call("unshare", CLONE_NEWNET)
        with socket.socket() as control:
            _configure(control.fileno(), SIOCSIFFLAGS, "lo", struct.pack("H", IFF_UP))
            if interface != "lo":
                self._add_tunnel(control.fileno(), interface, address)
        self._counters.append(self._keep_open("/proc/thread-self/net/dev"))
        namespace = self._keep_open("/proc/thread-self/ns/net").fileno()
        self.hosts.append(Host(f"/proc/{os.getpid()}/fd/{namespace}", interface, address))

    def bytes_sent(self) -> int:
        """By all hosts so far, with TCP's and IP's headers, acknowledgements and repeats."""
        total = 0
        for counters in self._counters:
            counters.seek(0)
            rows = dict(
                line.strip().split(":") for line in counters.read().decode().splitlines()[2:]
            )
            total += int(rows[self.hosts[0].interface].split()[8])
        return total


def _build_delay_line(folder: str) -> Path:
    program, source = Path(folder) / "link", Path(__file__).with_name("link.c")
    subprocess.run(["cc", "-O2", "-o", program, source, "-lm"], check=True)
    return program


@contextmanager
def connect(nodes: int, link: Link | None, delay_line: Path | None = None) -> Iterator[Network]:
    """Without a link, all nodes share one loopback. With one, each has a host of its own."""
    with ExitStack() as stack:
        network = Network(stack)
        with ThreadPoolExecutor(1) as spare:
            if link:
                for i in range(nodes):
                    spare.submit(network.add_host, "wan", f"10.76.0.{i + 1}").result()
            else:
                spare.submit(network.add_host, "lo", "127.0.0.1").result()
                network.hosts *= nodes
        if link:
            if not delay_line:
                delay_line = _build_delay_line(stack.enter_context(tempfile.TemporaryDirectory()))
            command = [delay_line, link.bits_per_s, link.round_trip_s / 2, *network.tunnels]
            stack.enter_context(
                subprocess.Popen(
                    list(map(str, command)), stdin=subprocess.PIPE, pass_fds=network.tunnels
                )
            )
        yield network
