"""Experiments on what a healthy cluster achieves, and what gossip costs it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence

from harness import Cluster, Event, Node, finish_together

from bench.common.nodes import spread


def clear(cluster: Cluster) -> None:
    """Makes room for the next run of an experiment."""
    for node in cluster.nodes:
        node.kill()
    for node in cluster.nodes:
        shutil.rmtree(node.dir, ignore_errors=True)
    cluster.nodes.clear()


def _finish_with_peak(nodes: Sequence[Node]) -> tuple[list[Event], list[float]]:
    peaks = []
    for node in nodes:
        _, status, usage = os.wait4(node.process.pid, 0)
        node.process.returncode = os.waitstatus_to_exitcode(status)
        peaks.append(usage.ru_maxrss * 1024 / 1e6)
    return finish_together(nodes), peaks


def _stall(end: Event) -> float:
    return float(100 * end["stall_seconds"] / (end["stall_seconds"] + end["train_seconds"]))


def overhead(cluster: Cluster) -> None:
    """Stall, memory and traffic on the main job; speed beside lone nodes (2 minutes)."""
    cluster.defaults["data"] = "fashion-mnist"
    stalls: list[float] = []
    peaks, sent, overshoots, ratios = [], [], [], []
    for _ in range(5):
        ends, run_peaks = _finish_with_peak(cluster.form(4))
        stalls += map(_stall, ends)
        peaks += run_peaks
        sent += [end["bytes_sent"] / 1e6 for end in ends]
        overshoots.append(sum(end["samples"] for end in ends) / 6000 - 100)
        clear(cluster)
        loners = [cluster.start(f"n{i}", shard=f"{i}/4") for i in range(4)]
        alone = sum(node.finish()["samples_per_s"] for node in loners)
        ratios.append(sum(end["samples_per_s"] for end in ends) / alone)
        clear(cluster)
    print(f"stall {spread(stalls, '%')}\npeak memory {spread(peaks, ' MB', 1)}")
    print(f"sent per node {spread(sent, ' MB', 0)}\novershoot {spread(overshoots, '%')}")
    print(f"speed over that of four lone nodes {spread(ratios)}")


def founder(cluster: Cluster) -> None:
    """A node joins halfway through another, and the founder is killed (1 minute)."""
    cluster.defaults["data"] = "fashion-mnist"
    gaps, finals = [], []
    for _ in range(5):
        first = cluster.start("a", shard="0/4", wait_for=3)
        others = [cluster.start(f"n{i}", shard=f"{i}/4", seed=first.address) for i in (1, 2)]
        others[0].wait("progress", lambda event: event["progress"] > 0.4)
        late = cluster.start("late", shard="3/4", seed=others[0].address)
        joined = late.wait("eval")
        first.kill()
        finals.append(100 * finish_together([*others, late])[0]["accuracy"])
        nearest = min(others[0].events("eval"), key=lambda e: abs(e["time"] - joined["time"]))
        gaps.append(100 * (joined["accuracy"] - nearest["accuracy"]))
        clear(cluster)
    print(f"joiner's first accuracy less its seed's {spread(gaps, ' points')}")
    print(f"final accuracy {spread(finals, '%')}")
