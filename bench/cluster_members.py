"""Experiments on members that differ: in their data, their speed, their health or their size."""

from __future__ import annotations

import subprocess

from cluster_training import clear, spread
from harness import RUMOR, Cluster, Node, clean_environment, finish_together, free_port

RUNS = 3
ODDITIES = (None, "noise", "jitter", "huge", "stale")
LARGE_CASES = ((0.035, 20, "1"), (1, 40, "1"))  # A step, the run, and exchange-every.


def _accuracy(nodes: list[Node]) -> float:
    return float(100 * finish_together(nodes)[0]["accuracy"])


def skew(cluster: Cluster) -> None:
    """Even and skewed shards on 4 and 8 nodes (3 minutes)."""
    cluster.defaults["data"] = "fashion-mnist"
    for count, split in ((4, "iid"), (4, "label"), (8, "iid"), (8, "dirichlet:0.1")):
        cluster.defaults["split"] = split
        accuracies = []
        for seed in range(RUNS):
            accuracies.append(_accuracy(cluster.form(count, random_seed=seed)))
            clear(cluster)
        print(f"{count} nodes, {split:14} {spread(accuracies, '%')}", flush=True)


def _share_of_steps(nodes: list[Node]) -> float:
    """The part of their time that the nodes spent in steps rather than on gossip."""
    ends = [node.events("done")[-1] for node in nodes]
    stepping = sum(end["train_seconds"] for end in ends)
    return float(stepping / (stepping + sum(end["stall_seconds"] for end in ends)))


def _speed(nodes: list[Node]) -> float:
    return float(sum(node.events("done")[-1]["samples_per_s"] for node in nodes))


def slow(cluster: Cluster) -> None:
    """One node of four takes ten times as long for a step (4 minutes)."""
    cluster.defaults["data"] = "fashion-mnist"
    for split in ("iid", "label"):
        cluster.defaults["split"] = split
        clean, slowed, slowness, speeds, busy = [], [], [], [], []
        for seed in range(RUNS):
            nodes = cluster.form(4, random_seed=seed)
            clean.append(_accuracy(nodes))
            was_busy = _share_of_steps(nodes)
            clear(cluster)
            nodes = cluster.form(4, oddity="slow", random_seed=seed)
            slowed.append(_accuracy(nodes))
            slowness.append(_speed(nodes[:3]) / 3 / _speed(nodes[3:]))
            busy.append(_share_of_steps(nodes[:3]) / was_busy)
            with_it = _speed(nodes[:3])
            clear(cluster)
            if split == "iid":  # On shared cores, the fair peer is the three without it.
                nodes = cluster.form(3, random_seed=seed)
                finish_together(nodes)
                speeds.append(with_it / _speed(nodes))
                clear(cluster)
        print(f"{split}: all alike {spread(clean, '%')}, one slow {spread(slowed, '%')}")
        print(f"  it was slower by {spread(slowness, ' times', 1)}")
        print(f"  the others' time in steps, over that when all are alike {spread(busy, '', 3)}")
        if speeds:
            print(f"  their speed over that of three without it {spread(speeds, '', 3)}")


def sick(cluster: Cluster) -> None:
    """One node of eight shows noisy, huge or stale weights (4 minutes)."""
    cluster.defaults["data"] = "fashion-mnist"
    for oddity in ODDITIES:
        accuracies, named, wronged = [], 0, 0
        for seed in range(RUNS):
            sound = cluster.form(8, oddity=oddity, random_seed=seed)[: 7 if oddity else 8]
            accuracies.append(_accuracy(sound))
            for node in sound:
                texts = [event["message"] for event in node.events("warning")]
                accused = {text.split()[0] for text in texts if "far from the cluster's" in text}
                named += bool(oddity) and "n7" in accused
                wronged += len(accused - ({"n7"} if oddity else set()))
            clear(cluster)
        naming = f"named by {named} of {7 * RUNS}, " if oddity else ""
        print(f"{oddity or 'clean':7}{spread(accuracies, '%')}; {naming}{wronged} false charges")


def large(cluster: Cluster) -> None:
    """Two nodes with 124M weights on loopback, encrypted, with short and long steps (2 minutes)."""
    for step_s, seconds, every in LARGE_CASES:
        address = f"127.0.0.1:{free_port()}"
        options = {"RUMOR_KEY_FILE": str(cluster.key), "RUMOR_EXCHANGE_EVERY": every}
        nodes = [
            subprocess.Popen(
                [RUMOR.with_name("large_node"), str(step_s), str(seconds)],
                env=clean_environment(options | role),
                stdout=subprocess.PIPE,
                text=True,
            )
            for role in (
                {"RUMOR_LISTEN": address},
                {"RUMOR_LISTEN": "127.0.0.1:0", "RUMOR_SEED": address},
            )
        ]
        logs = [node.communicate()[0].splitlines() for node in nodes]
        suspicions = sum("suspect" in line or "dead" in line for log in logs for line in log)
        print(f"steps of {step_s} s, exchange-every {every}: {suspicions} suspicions")
        for log in logs:
            print(f"  {log[-1]}", flush=True)
