"""Experiments on members that differ: in their health or their size."""

from __future__ import annotations

import subprocess

from harness import RUMOR, Cluster, Node, clean_environment, finish_together, reserved_port

from bench.cluster.training import clear
from bench.common.nodes import spread

RUNS = 3
ODDITIES = (None, "noise", "jitter", "huge", "stale")
LARGE_CASES = ((0.035, 20, "1"), (1, 40, "1"))  # A step, the run, and exchange-every.


def _accuracy(nodes: list[Node]) -> float:
    return float(100 * finish_together(nodes)[0]["accuracy"])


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
                accused = {text.split()[0] for text in texts if "far from the others'" in text}
                named += bool(oddity) and "n7" in accused
                wronged += len(accused - ({"n7"} if oddity else set()))
            clear(cluster)
        naming = f"named by {named} of {7 * RUNS}, " if oddity else ""
        print(f"{oddity or 'clean':7}{spread(accuracies, '%')}; {naming}{wronged} false charges")


def large(cluster: Cluster) -> None:
    """Two nodes with 124M weights on loopback, encrypted, with short and long steps (2 minutes)."""
    for step_s, seconds, every in LARGE_CASES:
        address = f"127.0.0.1:{reserved_port()}"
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
