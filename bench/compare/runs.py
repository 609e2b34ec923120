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

from harness import Cluster, Node, finish_together, rumor

from bench.common.jobs import Result
from bench.common.network import Network, connect
from bench.common.nodes import busy_share, curve_of, start_nodes
from bench.compare.plan import Run

HOURS_S = 4 * 3600
# Asking CUDA whether there is a GPU would keep forked nodes from using it.
ENVIRONMENT = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1", "CUDA_DEVICE_MAX_CONNECTIONS": "32"}
ENVIRONMENT |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}


def python_of(peer: str) -> str | None:
    if peer in ("hivemind", "flower"):
        return os.environ.get(f"RUMOR_{peer.upper()}_PYTHON")
    return os.environ.get("RUMOR_PYTHON", sys.executable)


def _ask(peer: str, module: str, question: object, log: Path) -> Any:
    """The module runs in a process group of its own, which it ends when its input closes."""
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [str(python_of(peer)), "-m", f"bench.compare.{module}"],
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
    peer = "flower" if any(run.peer == "flower" for run in runs) else "ddp"
    return list(_ask(peer, "tuning", runs, log))


def _rumor_result(nodes: Sequence[Node]) -> Result:
    ends, curve = finish_together(nodes, limit_s=HOURS_S), curve_of(nodes)
    return curve[-1] | {
        "curve": curve,
        "samples": sum(end["samples"] for end in ends),
        "exchanges": ends[0]["exchanges"],
        "busy": busy_share(ends),
        "version": rumor("--version").stdout.strip(),
    }


def _run_rumor(run: Run, network: Network, log: Path) -> Result:
    job = run.job
    terms = {"model": job.model, "samples": job.samples, "random_seed": run.seed}
    own = {"device": run.device} | run.settings
    sites = [own | {"shard": f"{i}/{job.nodes}", "split": job.split} for i in range(job.nodes)]
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder), run.data, keep="last") as cluster,
    ):
        try:
            return _rumor_result(start_nodes(cluster, network, sites, terms))
        finally:
            log.write_text("".join(node.stderr for node in cluster.nodes))


def measure(run: Run, log: Path) -> Result:
    with connect(run.job.nodes, run.job.link) as network:
        if run.peer == "rumor":
            result = _run_rumor(run, network, log)
        else:
            result = _ask(run.peer, "peers", (run, network.hosts), log)
        return result | {"bytes": network.bytes_sent()}
