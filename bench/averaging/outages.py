"""The experiments of bench/averaging in which sites die."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from harness import Cluster, Node, finish_together

from bench.averaging.trial import Trial, tally
from bench.common.jobs import MLP, Result

FAULT_AT = 0.6  # Of the budget.


@contextmanager
def _well_along(trial: Trial, count: int, split: str) -> Iterator[tuple[Cluster, list[Node]]]:
    trial.logs.mkdir(parents=True)
    flags = {"device": "cpu", "keep": "last", "split": split} | trial.flags
    with Cluster(trial.logs, trial.images(), **flags) as cluster:
        nodes = cluster.form(count, model=MLP, random_seed=trial.seed)
        nodes[0].wait("progress", lambda event: event["progress"] >= FAULT_AT)
        yield cluster, nodes


def _costs(nodes: Sequence[Node], began: float) -> Result:
    warnings = (event["message"] for node in nodes for event in node.events("warning"))
    return {
        "seconds": time.monotonic() - began,
        "bytes_per_node": max(node.events("done")[-1]["bytes_sent"] for node in nodes),
        "warnings": tally(warnings),
    }


def half_killed(trial: Trial) -> Result:
    began = time.monotonic()
    with _well_along(trial, 8, "iid") as (_, nodes):
        for node in nodes[4:]:
            node.kill()
        end = finish_together(nodes[:4], trial.limit_s)[0]
        assert not any("waiting for n" in node.stderr for node in nodes), "a node waited"
    return {"accuracy": end["accuracy"], "loss": end["eval_loss"]} | _costs(nodes[:4], began)


def site_dies(trial: Trial) -> Result:
    """The others wait their five minutes and end. Then all three are started again."""
    began = time.monotonic()
    with _well_along(trial, 3, "label") as (cluster, nodes):
        nodes[2].kill()
        before = nodes[0].events("eval")[-1]["accuracy"]
        held = finish_together(nodes[:2], trial.limit_s)[0]["accuracy"]
        first = cluster.start("n0", shard="0/3")
        others = [cluster.start(f"n{i}", shard=f"{i}/3", seed=first.address) for i in (1, 2)]
        end = finish_together([first, *others], trial.limit_s)[0]
    figures = {"accuracy_before": before, "accuracy_held": held, "accuracy": end["accuracy"]}
    return figures | _costs(nodes[:2], began)
