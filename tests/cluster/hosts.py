"""Test hosts: network namespaces on a bridge of their own, with no route anywhere else."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path


def available() -> bool:
    tools = all(shutil.which(tool) for tool in ("ip", "nft", "unshare"))
    return tools and subprocess.run(["unshare", "-n", "true"], capture_output=True).returncode == 0


def _ip(line: str) -> None:
    subprocess.run(["ip", *line.split()], check=True)


class Hosts:
    """Host i has the addresses 10.76.0.(i + 1) and fd76::(i + 1)."""

    def __init__(self, count: int):
        self._hub = f"rumor-{os.getpid()}-hub"
        self._names = [f"rumor-{os.getpid()}-{i}" for i in range(count)]

    def __enter__(self) -> Hosts:
        _ip(f"netns add {self._hub}")
        _ip(f"-n {self._hub} link add name hub up type bridge")
        for i, name in enumerate(self._names):
            _ip(f"netns add {name}")
            _ip(f"-n {self._hub} link add p{i} up master hub type veth peer name lan netns {name}")
            _ip(f"-n {name} link set lo up")
            _ip(f"-n {name} link set lan up")
            _ip(f"-n {name} address add {self.ipv4(i)}/24 dev lan")
            _ip(f"-n {name} address add {self.ipv6(i)}/64 dev lan nodad")
            self.set_names(i, {})
            self._etc(i, "nsswitch.conf").write_text("hosts: files\n")
        return self

    def __exit__(self, *_: object) -> None:
        for name in [*self._names, self._hub]:
            subprocess.run(["ip", "netns", "delete", name])
            shutil.rmtree(f"/etc/netns/{name}", ignore_errors=True)

    def _etc(self, host: int, file: str) -> Path:
        folder = Path("/etc/netns") / self._names[host]
        folder.mkdir(parents=True, exist_ok=True)
        return folder / file

    def ipv4(self, host: int) -> str:
        return f"10.76.0.{host + 1}"

    def ipv6(self, host: int) -> str:
        return f"fd76::{host + 1}"

    def on(self, host: int) -> list[str]:
        """The words that run a command there."""
        return ["ip", "netns", "exec", self._names[host]]

    def ip(self, host: int, line: str) -> None:
        _ip(f"-n {self._names[host]} {line}")

    def set_names(self, host: int, names: dict[str, str]) -> None:
        lines = [f"{address} {name}\n" for name, address in names.items()]
        self._etc(host, "hosts").write_text("127.0.0.1 localhost\n" + "".join(lines))

    def drop_incoming(self, host: int, *matches: str) -> None:
        """Replaces the host's firewall. With no matches it lets everything in."""
        rules = "".join(f"{match} drop; " for match in matches)
        chain = f"chain in {{ type filter hook input priority 0; {rules}}}"
        script = f"flush ruleset\ntable inet test {{\n{chain}\n}}\n"
        subprocess.run([*self.on(host), "nft", "-f", "-"], input=script, text=True, check=True)

    def partition(self, boundary: int) -> None:
        """Hosts below `boundary` lose the rest. 0 heals."""
        hosts = range(len(self._names))
        for i in hosts:
            lost = [j for j in hosts if (i < boundary) != (j < boundary)]
            self.drop_incoming(
                i,
                *(f"ip saddr {self.ipv4(j)}" for j in lost),
                *(f"ip6 saddr {self.ipv6(j)}" for j in lost),
            )
