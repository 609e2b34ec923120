"""Experiments on what four nodes achieve with the larger models, at their default settings."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

from harness import Cluster, Event, Node, finish_together

NODES = 4
HOURS_S = 4 * 3600


def _finish(nodes: Sequence[Node]) -> Event:
    began = time.monotonic()
    ends = finish_together(nodes, limit_s=HOURS_S)
    samples, sent = (sum(end[field] for end in ends) for field in ("samples", "bytes_sent"))
    print(f"{samples} samples in {time.monotonic() - began:.0f} s, {sent / 1e6:.0f} MB sent in all")
    return ends[0]


def cnn(cluster: Cluster) -> None:
    """cnn:32,64 for 10 epochs, on a quarter of Fashion-MNIST each."""
    cluster.defaults["data"] = "fashion-mnist"
    end = _finish(cluster.form(NODES, model="cnn:32,64", epochs=10))
    print(f"test accuracy {100 * end['accuracy']:.2f}%")


def gpt(cluster: Cluster, text: Path) -> None:
    """A small GPT for 24,000 sequences, on a quarter of --text each, less its last tenth."""
    whole = text.read_text()
    kept = len(whole) * 9 // 10
    held_out = cluster.folder / "held-out.txt"
    held_out.write_text(whole[kept:])
    cluster.defaults |= {"eval_data": held_out, "wait_for": NODES}
    job = {"model": "gpt:layers=4,heads=4,dim=128,context=64", "samples": 24000}
    nodes: list[Node] = []
    for i in range(NODES):
        quarter = cluster.folder / f"quarter-{i}.txt"
        quarter.write_text(whole[kept * i // NODES : kept * (i + 1) // NODES])
        cluster.defaults |= {"seed": nodes[0].address} if nodes else job
        nodes.append(cluster.start(f"n{i}", data=quarter))
    print(f"validation loss {_finish(nodes)['eval_loss']:.4f}")
