"""Real rumor processes, started and watched as a user would. The benchmarks use this too."""

from __future__ import annotations

import gzip
import json
import os
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
RUMOR = Path(os.environ.get("RUMOR_BUILD", ROOT / "build/dev")).resolve() / "rumor"
FASHION = Path("/usr/share/datasets/fashion-mnist")
PATIENCE_S = 120.0  # Only a hung test waits this long.

Event = dict[str, Any]
T = TypeVar("T")


def until(condition: Callable[[], T | None], what: str, limit_s: float = PATIENCE_S) -> T:
    deadline = time.monotonic() + limit_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)
    return value


_reservations: list[socket.socket] = []


def reserved_port() -> int:
    """A port that refuses connections until a server is told to listen on it. It stays bound here,
    so the system gives it to nobody else; servers share it by SO_REUSEADDR."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _reservations.append(holder)
    return int(holder.getsockname()[1])


def clean_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith("RUMOR_")}
    return kept | dict(extra or {})


def rumor(
    *args: object, env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs one command to its end."""
    return subprocess.run(
        [RUMOR, *map(str, args)],
        env=clean_environment(env),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )


def write_fashion_sample(folder: Path, train: int, test: int) -> Path:
    """The first rows of Fashion-MNIST as plain IDX files, for nodes that should start quickly."""
    folder.mkdir(parents=True)
    for stem, count in (("train", train), ("t10k", test)):
        for kind, header, row in (("images-idx3", 16, 784), ("labels-idx1", 8, 1)):
            name = f"{stem}-{kind}-ubyte"
            with gzip.open(FASHION / f"{name}.gz") as source:
                data = source.read(header + count * row)
            (folder / name).write_bytes(data[:4] + struct.pack(">I", count) + data[8:])
    return folder


class Node:
    """One `rumor run`. Its events are those that this process added to the directory's log."""

    def __init__(self, directory: Path, command: Sequence[object], env: Mapping[str, str] | None):
        self.dir = directory
        self.name = directory.name
        self._log = directory / "log.jsonl"
        self._offset = self._log.stat().st_size if self._log.exists() else 0
        self._events: list[Event] = []
        self._stderr = directory.with_suffix(".stderr")
        with self._stderr.open("wb") as stderr:
            self.process = subprocess.Popen(
                list(map(str, command)), stderr=stderr, env=clean_environment(env)
            )

    @property
    def stderr(self) -> str:
        return self._stderr.read_text()

    def events(self, kind: str | None = None, **fields: object) -> list[Event]:
        if self._log.exists():
            with self._log.open("rb") as log:
                log.seek(self._offset)
                lines = log.read().split(b"\n")[:-1]
            self._offset += sum(len(line) + 1 for line in lines)
            self._events += [json.loads(line) for line in lines if line]
        return [
            event
            for event in self._events
            if kind in (None, event["event"]) and fields.items() <= event.items()
        ]

    def wait(
        self, kind: str, test: Callable[[Event], object] = lambda _: True, **fields: object
    ) -> Event:
        """The first event that matches. Fails at once if the process ends without one."""

        def look() -> Event | None:
            ended = self.process.poll() is not None
            found = next(filter(test, self.events(kind, **fields)), None)
            if ended and not found:
                raise AssertionError(f"{self.name} ended without {kind} {fields}:\n{self.stderr}")
            return found

        return until(look, f"{kind} {fields} from {self.name}")

    def wait_for_warning(self, words: str) -> str:
        return str(self.wait("warning", lambda event: words in event["message"])["message"])

    def wait_for_next(self, kind: str, test: Callable[[Event], object] = lambda _: True) -> Event:
        now = time.time()
        return self.wait(kind, lambda event: event["time"] > now and test(event))

    def wait_for_exchanges(self) -> None:
        before = self.wait_for_next("progress")["exchanges"]
        self.wait("progress", lambda event: event["exchanges"] > before + 2)

    @property
    def address(self) -> str:
        return str(self.wait("start")["listen"])

    @property
    def members(self) -> int:
        counts = [event["members"] for event in self.events() if "members" in event]
        return int(counts[-1]) if counts else 1

    def exit_code(self, limit_s: float = PATIENCE_S) -> int:
        return self.process.wait(limit_s)

    def finish(self, reason: str = "finished", limit_s: float = PATIENCE_S) -> Event:
        assert self.exit_code(limit_s) == 0, self.stderr
        done = self.events("done")[-1]
        assert done["reason"] == reason, self.stderr
        return done

    def stop(self, how: signal.Signals = signal.SIGTERM) -> Event:
        self.process.send_signal(how)
        return self.finish("stopped")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def memory_kb(self, field: str = "VmRSS") -> int:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field))

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))


class Cluster:
    """Starts nodes with a shared key, on loopback unless told otherwise, and kills what is left."""

    def __init__(self, folder: Path, data: Path | str, **flags: object):
        self.folder = folder
        self.key = folder / "shared.key"
        self.nodes: list[Node] = []
        self.defaults: dict[str, object] = {
            "data": data,
            "listen": "127.0.0.1:0",
            "key_file": self.key,
            "threads": 1,
            **flags,
        }
        rumor("keygen", "--key-file", self.key).check_returncode()

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *_: object) -> None:
        for node in self.nodes:
            node.kill()

    def start(
        self,
        name: str,
        prefix: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        oddity: str | None = None,
        **flags: Any,
    ) -> Node:
        """Keyword arguments are flags: True for a switch, and None to drop a default. The
        oddities are those of odd_rumor.c."""
        program = RUMOR.with_name("odd_rumor") if oddity else RUMOR
        env = {**(env or {}), "RUMOR_ODDITY": oddity} if oddity else env
        keyless = {"key_file": None} if "invite" in flags else {}
        return self._launch(name, [*prefix, program, "run"], self.defaults | keyless | flags, env)

    def relay(self, name: str, prefix: Sequence[str] = (), **flags: Any) -> Node:
        flags = {"listen": self.defaults["listen"]} | flags
        return self._launch(name, [*prefix, RUMOR, "relay"], flags, None)

    def _launch(
        self,
        name: str,
        command: list[object],
        flags: Mapping[str, object],
        env: Mapping[str, str] | None,
    ) -> Node:
        command += ["--name", name, "--dir", self.folder / name]
        for flag, value in flags.items():
            if value is not None:
                command.append("--" + flag.replace("_", "-"))
                command += [] if value is True else [value]
        self.nodes.append(Node(self.folder / name, command, env))
        return self.nodes[-1]

    def invite(self, name: str, owner: str, seed: str | None = None) -> Path:
        """`owner` names the node whose directory has the owner's key, or is to get one."""
        file = self.folder / f"{name}.invite"
        seeds = ["--seed", seed] if seed else []
        written = rumor("invite", name, "--dir", self.folder / owner, "--to", file, *seeds)
        assert written.returncode == 0, written.stderr
        return file

    def form(self, count: int, oddity: str | None = None, **job: Any) -> list[Node]:
        """Nodes n0, n1, ... with a shard each, all starting their steps together. The last has the
        oddity."""
        founder = self.start("n0", shard=f"0/{count}", wait_for=count, **job)
        return [founder] + [
            self.start(
                f"n{i}",
                oddity=oddity if i == count - 1 else None,
                shard=f"{i}/{count}",
                wait_for=count,
                seed=founder.address,
            )
            for i in range(1, count)
        ]


def wait_for_members(nodes: Sequence[Node], count: int) -> None:
    until(lambda: all(node.members == count for node in nodes), f"{count} members everywhere")


def finish_together(nodes: Sequence[Node], limit_s: float = PATIENCE_S) -> list[Event]:
    ends = [node.finish(limit_s=limit_s) for node in nodes]
    assert len({(node.dir / "model.safetensors").read_bytes() for node in nodes}) == 1
    assert len({end["model_hash"] for end in ends}) == 1
    return ends
