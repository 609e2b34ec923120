"""The time that rumor.wrap adds to a PyTorch step.

Two processes, each held to one core, train by turns alone and as an encrypted cluster of two. So
the figure includes gossip's own threads, which on a machine with a spare core would cost nothing.
A noisy machine drowns the difference between turns, so the cost is also counted where it arises:
the CPU time of the wrapper's hooks and of the other threads, over the rest of the step's.
The first steps after joining are counted apart, since they compare the sites' data in short rounds.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import secrets
import socket
import statistics
import time
from collections.abc import Callable
from multiprocessing.queues import SimpleQueue
from multiprocessing.synchronize import Barrier
from typing import NamedTuple

import rumor
import torch
from torch import nn

CLASSES = 10
FIRST_STEPS = 200


def mlp() -> tuple[nn.Module, torch.Tensor]:
    layers = [nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(128, CLASSES)), torch.rand(64, 784)


def cnn() -> tuple[nn.Module, torch.Tensor]:
    layers: list[nn.Module] = []
    for inputs, outputs in ((1, 32), (32, 64)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Flatten(), nn.Linear(64 * 49, 128), nn.ReLU(), nn.Linear(128, CLASSES)]
    return nn.Sequential(*layers), torch.rand(32, 1, 28, 28)


def transformer() -> tuple[nn.Module, torch.Tensor]:
    blocks = [nn.TransformerEncoderLayer(128, 4, 512, 0, batch_first=True) for _ in range(4)]
    head = nn.Linear(32 * 128, CLASSES)
    return nn.Sequential(*blocks, nn.Flatten(), head), torch.rand(12, 32, 128)


MODELS: dict[str, Callable[[], tuple[nn.Module, torch.Tensor]]] = {
    model.__name__: model for model in (mlp, cnn, transformer)
}


class Turn(NamedTuple):
    plain_s: float
    wrapped_s: float
    exchanges_per_step: float
    counted_at_first: float
    counted: float


def take_turns(
    name: str,
    core: int,
    args: argparse.Namespace,
    options: rumor.Options,
    barrier: Barrier,
    results: SimpleQueue[Turn],
) -> None:
    os.sched_setaffinity(0, {core})
    model, inputs = MODELS[name]()
    inputs = inputs[: args.batch]
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    clock = time.perf_counter
    hook_s = 0.0

    def begin_hook(*_: object) -> None:  # Registered first, so the wrapper's follow it.
        nonlocal hook_s
        hook_s -= time.thread_time()

    def end_hook(*_: object) -> None:
        nonlocal hook_s
        hook_s += time.thread_time()

    optimizer.register_step_pre_hook(begin_hook)
    optimizer.register_step_post_hook(begin_hook)

    def seconds_per_step(steps: int) -> float:
        barrier.wait()
        began = clock()
        for _ in range(steps):
            labels = torch.randint(
                CLASSES, (len(inputs),)
            )  # Never learned, so no step gets easier.
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), labels).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            end_hook()
        return (clock() - began) / steps

    def seconds_and_cost(steps: int) -> tuple[float, float]:
        nonlocal hook_s
        hook_s, own_s, all_s = 0.0, time.thread_time(), time.process_time()
        wrapped_s = seconds_per_step(steps)
        own_s = time.thread_time() - own_s - hook_s
        return wrapped_s, (time.process_time() - all_s) / own_s - 1

    seconds_per_step(20)
    steps = args.steps * (10 if name == "mlp" else 1)
    for _ in range(args.turns):
        before_s = seconds_per_step(steps // 2)
        with (
            rumor.wrap(optimizer, model, **options) as node,
            optimizer.register_step_pre_hook(end_hook),
        ):
            _, at_first = seconds_and_cost(FIRST_STEPS)
            earlier = node.figures.exchanges
            wrapped_s, counted = seconds_and_cost(steps)
            exchanges = node.figures.exchanges - earlier
        plain_s = (before_s + seconds_per_step(steps // 2)) / 2
        results.put(Turn(plain_s, wrapped_s, exchanges / steps, at_first, counted))


def measure(name: str, args: argparse.Namespace) -> list[Turn]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        seed = f"127.0.0.1:{probe.getsockname()[1]}"
    key = "rumor-key-1-" + secrets.token_hex(32)
    options = rumor.Options(seed=seed, key=key, exchange_every=args.exchange_every)
    context = multiprocessing.get_context("fork")
    barrier, results = context.Barrier(2, timeout=600), context.SimpleQueue()
    cores = sorted(os.sched_getaffinity(0))
    processes = [
        context.Process(target=take_turns, args=(name, core, args, options, barrier, results))
        for core in (cores[0], cores[-1])
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        if process.exitcode:
            raise SystemExit("a process failed")
    return [results.get() for _ in range(2 * args.turns)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, action="append")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--steps", type=int, default=200, help="in a turn; ten times that for mlp")
    parser.add_argument("--batch", type=int, help="a smaller one than the model's own")
    parser.add_argument("--exchange-every", type=int)
    args = parser.parse_args()
    torch.set_num_threads(1)
    print("| model | plain step, ms | counted at first | counted later ", end="")
    print("| added later, median | range | steps per exchange |")
    print("|---|---|---|---|---|---|---|", flush=True)
    for name in args.model or MODELS:
        turns = measure(name, args)
        added = [turn.wrapped_s / turn.plain_s - 1 for turn in turns]
        plain_ms = 1000 * statistics.median(turn.plain_s for turn in turns)
        rate = statistics.mean(turn.exchanges_per_step for turn in turns)
        print(
            f"| {name} | {plain_ms:.2f} "
            f"| {statistics.median(turn.counted_at_first for turn in turns):.1%} "
            f"| {statistics.median(turn.counted for turn in turns):.1%} "
            f"| {statistics.median(added):+.1%} "
            f"| {min(added):+.1%} to {max(added):+.1%} | {1 / rate if rate else 0:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
