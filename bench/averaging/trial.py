"""One run of an experiment of bench/averaging: its data, and the clusters that it starts."""

from __future__ import annotations

import csv
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import FASHION, Cluster, Event, Node, finish_together, rumor

from bench.averaging import data
from bench.common.jobs import Link, Result, Settings
from bench.common.network import connect
from bench.common.nodes import curve_of, start_nodes

LOOK_EVERY_S = 0.01
SLOW_PERIOD_S = 0.1

Watcher = Callable[[Sequence[Node]], None]


def tally(warnings: Iterable[str]) -> dict[str, int]:
    return dict(Counter(warnings).most_common())


@dataclass(frozen=True)
class Outcome:
    """Of a cluster that has finished with one model."""

    nodes: list[Node]
    ends: list[Event]
    seconds: float  # From the start of the first process to the end of the last.
    bytes_sent: int  # By all nodes, as the kernel counts them.

    @property
    def parameters(self) -> int:
        return int(self.nodes[0].events("start")[0]["parameters"])

    @property
    def curve(self) -> list[Result]:
        return curve_of(self.nodes)

    def predict(self, path: Path) -> list[dict[str, str]]:
        return list(csv.DictReader(self._ask("predict", path)))

    def loss_on(self, path: Path) -> float:
        lines = map(str.split, self._ask("eval", path))
        return next(float(words[1]) for words in lines if words[:1] == ["eval_loss"])

    def _ask(self, command: str, path: Path) -> list[str]:
        answer = rumor(command, "--dir", self.nodes[0].dir, "--data", path, "--device", "cpu")
        assert answer.returncode == 0, answer.stderr
        return answer.stdout.splitlines()


def costs(*outcomes: Outcome) -> Result:
    """What every run reports. Of several clusters, it has the most that any took."""
    events = (e for outcome in outcomes for node in outcome.nodes for e in node.events("warning"))
    return {
        "seconds": max(outcome.seconds for outcome in outcomes),
        "bytes_per_node": max(o.bytes_sent // len(o.nodes) for o in outcomes),
        "warnings": tally(event["message"] for event in events),
    }


def idle(_: Sequence[Node]) -> None:
    time.sleep(LOOK_EVERY_S)


def slow_down_last(nodes: Sequence[Node]) -> None:
    """Lets the last node run for a tenth of the time, from when it has joined."""
    if not nodes[-1].events("start"):
        return idle(nodes)
    nodes[-1].process.send_signal(signal.SIGSTOP)
    time.sleep(0.9 * SLOW_PERIOD_S)
    nodes[-1].process.send_signal(signal.SIGCONT)
    time.sleep(0.1 * SLOW_PERIOD_S)


class PeakMemory:
    """A watcher. A child's ru_maxrss would not do, since it starts at this process's size."""

    def __init__(self) -> None:
        self.bytes = 0

    def __call__(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            try:
                self.bytes = max(self.bytes, 1024 * node.memory_kb("VmHWM"))
            except (OSError, StopIteration):  # It has ended.
                continue
        idle(nodes)


@dataclass(frozen=True)
class Trial:
    seed: int
    validation: bool
    flags: Settings  # For every node, over the experiment's own.
    text_file: Path
    limit_s: float  # For each cluster.
    scratch: Path  # For data.
    logs: Path  # For the nodes' directories.

    def images(self) -> Path:
        if not self.validation:
            return FASHION
        return data.write_images(self.scratch / "images", *data.fashion(validation=True))

    def reported_part_removed(self, text: bytes) -> bytes:
        """Under validation, what is left has a last tenth of its own to hold out."""
        return data.split_text(text)[0] if self.validation else text

    def write_text(self, name: str, text: bytes) -> Path:
        path = self.scratch / f"{name}.text"
        path.write_bytes(text)
        return path

    def text(self) -> Path:
        return self.write_text("prose", self.reported_part_removed(self.text_file.read_bytes()))

    def train(
        self,
        sites: Sequence[Settings],
        job: Settings,
        link: Link | None = None,
        watch: Watcher = idle,
        name: str = "cluster",
    ) -> Outcome:
        """A node for each site, of which the first founds. `watch` is called until all have
        ended, and must take a moment."""
        folder = self.logs / name
        folder.mkdir(parents=True)
        with connect(len(sites), link) as network, Cluster(folder, FASHION, keep="last") as cluster:
            began = time.monotonic()
            own = [{"device": "cpu"} | site | self.flags for site in sites]
            nodes = start_nodes(cluster, network, own, job | {"random_seed": self.seed})
            while None in (codes := [node.process.poll() for node in nodes]) and not any(codes):
                if time.monotonic() - began > self.limit_s:
                    raise TimeoutError(f"not finished after {self.limit_s:.0f} s")
                watch(nodes)
            seconds = time.monotonic() - began
            for node, code in zip(nodes, codes, strict=True):
                assert not code, f"{node.name} exited with {code}: {node.stderr[-500:]}"
            return Outcome(nodes, finish_together(nodes), seconds, network.bytes_sent())
