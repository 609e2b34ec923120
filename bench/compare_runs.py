"""Starts one run of rumor or of a peer on a network of its own, and returns what it measured."""

from __future__ import annotations

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compare_network import Network, connect
from compare_plan import Result, Run
from harness import RUMOR, Cluster, Node, finish_together, rumor

HERE = Path(__file__).parent
HOURS_S = 4 * 3600
# Asking CUDA whether there is a GPU would keep forked nodes from using it.
ENVIRONMENT = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1", "CUDA_DEVICE_MAX_CONNECTIONS": "32"}


def python_of(peer: str) -> str | None:
    if peer == "hivemind":
        return os.environ.get("RUMOR_HIVEMIND_PYTHON")
    return os.environ.get("RUMOR_PYTHON", sys.executable)


def _ask(peer: str, script: str, question: object, log: Path) -> Any:
    """The script is in a process group of its own, which it ends when its input closes."""
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [str(python_of(peer)), HERE / script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=os.environ | ENVIRONMENT | {"OMP_NUM_THREADS": "1"},
            process_group=0,
        ) as process,
    ):
        assert process.stdin and process.stdout
        pickle.dump(question, process.stdin)
        process.stdin.flush()
        answer = process.stdout.readline()
    if not answer:
        raise RuntimeError(f"{peer} gave no result; see {log}")
    return json.loads(answer)


def simulate(runs: Sequence[Run], log: Path) -> list[Result]:
    """All must have one job."""
    return list(_ask("ddp", "compare_tuning.py", runs, log))


def _rumor_result(nodes: Sequence[Node]) -> Result:
    ends = finish_together(nodes, limit_s=HOURS_S)
    first = nodes[0]
    began = first.events("member", members=len(nodes))[0]["time"]
    curve = [
        {
            "seconds": max(0, event["time"] - began),
            "samples": event["cluster_samples"],
            "loss": event["eval_loss"],
            "accuracy": event.get("accuracy"),
        }
        for event in first.events("eval")
    ]
    return curve[-1] | {
        "curve": curve,
        "samples": sum(end["samples"] for end in ends),
        "exchanges": ends[0]["exchanges"],
        "busy": min(e["train_seconds"] / (e["train_seconds"] + e["stall_seconds"]) for e in ends),
        "version": rumor("--version").stdout.strip(),
    }


def _run_rumor(run: Run, network: Network, log: Path) -> Result:
    job = run.job
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), run.data) as cluster:
        cluster.defaults |= {"device": run.device, "wait_for": job.nodes, "batch": run.batch}
        cluster.defaults |= run.settings  # Some, such as the bandwidth, are each node's own.
        terms = {"model": job.model, "samples": job.samples, "random_seed": run.seed} | run.settings
        try:
            for i, host in enumerate(network.hosts):
                cluster.start(
                    f"n{i}",
                    ["nsenter", f"--net={host.namespace}"],
                    listen=f"{host.address}:0",
                    shard=f"{i}/{job.nodes}",
                    **({"seed": cluster.nodes[0].address} if i else terms),
                )
            return _rumor_result(cluster.nodes)
        finally:
            log.write_text("".join(node.stderr for node in cluster.nodes))


def measure(run: Run, log: Path) -> Result:
    with connect(run.job.nodes, run.job.link, RUMOR.parent / "compare_link") as network:
        if run.peer == "rumor":
            result = _run_rumor(run, network, log)
        else:
            result = _ask(run.peer, "compare_peers.py", (run, network.hosts), log)
        return result | {"bytes": network.bytes_sent()}
