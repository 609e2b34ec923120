"""What every peer's nodes have in common: a replica, a clock, and the scores of their run."""

from __future__ import annotations

import importlib.metadata
import json
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench.common.jobs import Result
from bench.common.network import Host
from bench.compare.plan import Run
from bench.compare.replica import Data, Replica

PORT = 7600
PATIENCE_S = 300
POINT_EVERY_S = 5  # At least, on a slow link.
OWN_PACKAGES = {"hivemind": ["hivemind"], "flower": ["flwr"]}


class Team:
    """What the nodes share outside the network, at no cost to them."""

    def __init__(self, run: Run, hosts: list[Host]):
        self.run, self.hosts = run, hosts
        self.barrier = multiprocessing.Barrier(len(hosts), timeout=PATIENCE_S)
        self.is_ending = multiprocessing.Event()
        self.introductions: multiprocessing.SimpleQueue[list[str]] = multiprocessing.SimpleQueue()


class Member:
    def __init__(self, team: Team, rank: int, data: Data):
        self.team, self.run, self.rank, self.host = team, team.run, rank, team.hosts[rank]
        self.replica = Replica(team.run, data, [rank])
        self.began_s = self.stall_s = 0.0
        self.keep: object = None  # What must outlive the training, since other nodes may need it.

    def start_clock(self) -> None:
        self.team.barrier.wait()
        self.began_s = time.monotonic()

    @contextmanager
    def stalled(self) -> Iterator[None]:
        before_s = time.monotonic()
        yield
        self.stall_s += time.monotonic() - before_s


def follow(member: Member, progress: Iterator[int]) -> Result:
    """Keeps copies of the weights, and scores them once the clock has stopped."""
    run, replica = member.run, member.replica
    copies, points = [], 20 if run.job.link else 10
    copied_steps, copied_s, seconds = 0, 0.0, 0.0
    for steps in progress:
        seconds = time.monotonic() - member.began_s
        is_late = seconds > run.job.limit_s
        is_due = steps * points // run.steps > copied_steps * points // run.steps
        is_stale = run.job.link and seconds > copied_s + POINT_EVERY_S
        if is_due or is_stale or is_late or steps == run.steps:
            point = {"seconds": seconds, "samples": steps * run.batch * run.job.nodes}
            copies.append((point, replica.weights()))
            copied_steps, copied_s = steps, seconds
        if is_late:
            break
    curve = [point | replica.score(weights) for point, weights in copies]
    return curve[-1] | {"curve": curve, "busy": 1 - member.stall_s / seconds}


def publish(member: Member, progress: Iterator[int]) -> None:
    packages = ["torch", *OWN_PACKAGES.get(member.run.peer, [])]
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    print(json.dumps(follow(member, progress) | {"version": versions}), flush=True)
