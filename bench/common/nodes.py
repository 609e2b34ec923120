"""Starting rumor nodes on a benchmark's hosts, and reading figures from their logs."""

import math
import statistics
from collections.abc import Sequence

from harness import Cluster, Event, Node

from bench.common.jobs import Result, Settings
from bench.common.network import Network


def start_nodes(
    cluster: Cluster, network: Network, sites: Sequence[Settings], job: Settings
) -> list[Node]:
    """A node on each host, with its site's flags. The first founds the job, and all start their
    steps together."""
    for i, (host, site) in enumerate(zip(network.hosts, sites, strict=True)):
        flags: Settings = {"listen": f"{host.address}:0", "wait_for": len(sites)}
        flags |= {"seed": cluster.nodes[0].address} if i else job
        cluster.start(f"n{i}", host.prefix, **(flags | site))
    return cluster.nodes


def curve_of(nodes: Sequence[Node]) -> list[Result]:
    """The first node's scores, by a clock that starts when it knows all the others."""
    began = nodes[0].events("member", members=len(nodes))[0]["time"]
    return [
        {
            "seconds": max(0, event["time"] - began),
            "samples": event["cluster_samples"],
            "loss": math.inf if event["eval_loss"] is None else event["eval_loss"],
            "accuracy": event.get("accuracy"),
        }
        for event in nodes[0].events("eval")
    ]


def busy_share(ends: Sequence[Event]) -> float:
    """On the node where it is least."""
    return float(min(e["train_seconds"] / (e["train_seconds"] + e["stall_seconds"]) for e in ends))


def spread(values: Sequence[float], unit: str = "", digits: int = 2) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"median {middle:.{digits}f}{unit} ({low:.{digits}f} to {high:.{digits}f})"
