"""The peers in one process, for trying settings: the same sums, without a network. A peer that
averages gradients is then one replica with the large batch. hivemind's averaging of weights, whose
course depends on timing, is taken to come at even intervals. Reads pickled runs, and prints their
results as JSON."""

from __future__ import annotations

import json
import pickle
import sys
from collections.abc import Iterator

import torch
from torch import Tensor

from bench.common.jobs import Result, Settings
from bench.compare.plan import Run
from bench.compare.replica import Data, OuterStep, Replica, load, prepare, rounds

POINTS = 20
BACKGROUND_ROUND_STEPS = 200  # About what a node takes during a round of hivemind's averager.

# Each of these yields after every exchange: the steps so far, and the shared weights.
Course = Iterator[tuple[int, Tensor]]


def with_gradients(run: Run, data: Data) -> Course:
    replica = Replica(run, data, range(run.job.nodes))
    for step in range(run.steps):
        replica.step()
        yield step + 1, replica.weights()


def with_local_steps(run: Run, data: Data) -> Course:
    replicas = [Replica(run, data, [shard]) for shard in range(run.job.nodes)]
    settings: Settings = {"outer": (1, 0)} | run.settings
    done = 0
    if run.peer == "hivemind":
        samples = run.settings.get("target_batch", 0)
        settings["every"] = samples // run.job.nodes // run.batch or BACKGROUND_ROUND_STEPS
    outer = OuterStep(replicas[0].weights(), settings)
    for length in rounds(run, settings["every"]):
        for replica in replicas:
            for _ in range(length):
                replica.step()
        mean = torch.stack([replica.weights() * replica.weight for replica in replicas]).mean(0)
        shared = outer(mean)
        for replica in replicas:
            replica.set_weights(shared)
        done += length
        yield done, shared


def with_flower(run: Run, data: Data) -> Course:
    from bench.compare.peer_flower import (
        Aggregator,
        fit,  # Only Flower's own Python has it.
    )

    replicas = [Replica(run, data, [shard]) for shard in range(run.job.nodes)]
    aggregator, done = Aggregator(run, replicas[0].weights()), 0
    for number, length in enumerate(rounds(run), 1):
        changes = [(fit(run, one, aggregator.offer(), length), one.batch) for one in replicas]
        done += length
        yield done, aggregator.take(number, changes).to(run.device)


def train(run: Run, data: Data) -> Result:
    local = with_flower if run.peer == "flower" else with_local_steps
    course = with_gradients if run.averages_gradients else local
    judge, curve, scored = Replica(run, data, [0]), [], 0
    points = POINTS if run.job.target_loss else 1
    for exchanges, (steps, weights) in enumerate(course(run, data), 1):
        if steps * points // run.steps > scored * points // run.steps:
            samples, scored = steps * run.batch * run.job.nodes, steps
            curve.append({"exchanges": exchanges, "samples": samples} | judge.score(weights))
            if run.job.target_loss and curve[-1]["loss"] <= run.job.tuning_loss:
                break
    return curve[-1]


def main() -> None:
    runs: list[Run] = pickle.load(sys.stdin.buffer)
    prepare()
    data = load(runs[0], validation=True)
    data.move(runs[0].device)
    if runs[0].device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())  # type: ignore[no-untyped-call]
    print(json.dumps([train(run, data) for run in runs]))


if __name__ == "__main__":
    main()
