"""DDP and DiLoCo in one process, for trying settings: the same sums, without a network. DDP is then
one replica with the large batch. Reads pickled runs, and prints their results as JSON."""

from __future__ import annotations

import json
import pickle
import sys
from collections.abc import Iterator

import torch
from compare_plan import Result, Run
from compare_torch import Data, OuterStep, Replica, load, prepare, rounds

POINTS = 20


def train(run: Run, data: Data, result: Result) -> Iterator[None]:
    """Yields after each step, so that a GPU can be given several runs at once."""
    shards = range(run.job.nodes)
    parts = [list(shards)] if run.peer == "ddp" else [[shard] for shard in shards]
    replicas = [Replica(run, data, part) for part in parts]
    first = replicas[0]
    outer = OuterStep(first.weights(), run.settings) if run.peer == "diloco" else None
    lengths = rounds(run)
    result["curve"] = []
    for exchanges, length in enumerate(lengths, 1):
        for _ in range(length):
            for replica in replicas:
                replica.step()
            yield
        if outer:
            shared = outer(torch.stack([replica.weights() for replica in replicas]).mean(0))
            for replica in replicas:
                replica.set_weights(shared)
        if run.job.target_loss and exchanges * POINTS % len(lengths) < POINTS:
            result["curve"].append({"exchanges": exchanges} | first.score(first.weights()))
    result |= first.score(first.weights())


def main() -> None:
    runs: list[Run] = pickle.load(sys.stdin.buffer)
    prepare()
    data = load(runs[0])
    data.move(runs[0].device)
    results: list[Result] = [{} for _ in runs]
    active = [
        (train(run, data, result), torch.cuda.Stream() if run.device == "cuda" else None)  # type: ignore[no-untyped-call]
        for run, result in zip(runs, results, strict=True)
    ]
    while active:
        for steps, stream in list(active):
            if stream:
                torch.cuda.set_stream(stream)
            if next(steps, "ended"):
                active.remove((steps, stream))
    print(json.dumps(results))


if __name__ == "__main__":
    main()
