"""Training speed of rumor and PyTorch, taking turns on one core. Run it as bench/speed."""

import argparse
import gzip
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

DATA = Path("/usr/share/datasets/fashion-mnist")
WIDTHS = (784, 256, 128, 10)
MODEL = "mlp:" + ",".join(map(str, WIDTHS[1:-1]))
BATCH = 64
LR = 1e-3
TARGET_RATIO = 1.5


def read_split(prefix: str) -> tuple[Tensor, Tensor]:
    def values(name: str, header_bytes: int) -> Tensor:
        content = gzip.decompress((DATA / f"{prefix}-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(content, np.uint8, offset=header_bytes))

    return values("images-idx3", 16).view(-1, WIDTHS[0]) / 255, values("labels-idx1", 8).long()


class PyTorch:
    """Its fastest eager set-up: fused AdamW, floats in memory, no DataLoader, no subnormals."""

    def __init__(self, steps: int) -> None:
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        torch.manual_seed(1)
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(WIDTHS):
            layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
        self.model = nn.Sequential(*layers[:-1])
        self.optimizer = torch.optim.AdamW(
            self.model.parameters(), lr=LR, betas=(0.9, 0.95), weight_decay=0.01, fused=True
        )
        self.images, self.labels = read_split("train")
        self.batches = self.shuffled_batches()
        self.steps = steps

    def shuffled_batches(self) -> Iterator[Tensor]:
        count = len(self.labels)
        while True:
            yield from torch.randperm(count)[: count - count % BATCH].view(-1, BATCH)

    def run(self) -> float:
        start = time.perf_counter()
        for rows in islice(self.batches, self.steps):
            logits = self.model(self.images.index_select(0, rows))
            loss = nn.functional.cross_entropy(logits, self.labels.index_select(0, rows))
            self.optimizer.zero_grad()
            torch.autograd.backward(loss)
            self.optimizer.step()
        return time.perf_counter() - start

    def finish(self) -> tuple[float, str]:
        images, labels = read_split("t10k")
        with torch.no_grad():
            accuracy = float((self.model(images).argmax(1) == labels).float().mean())
        return accuracy, f"{torch.__version__}, {torch.backends.cpu.get_cpu_capability()}"


class Rumor:
    """The learner that a node uses, in a child process that waits between its turns."""

    def __init__(self, build: Path, steps: int) -> None:
        command = [str(build / "speed_rumor"), str(DATA), MODEL, str(BATCH), str(steps)]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def run(self) -> float:
        assert self.process.stdin and self.process.stdout
        print("go", file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def finish(self) -> tuple[float, str]:
        accuracy, details = self.process.communicate()[0].strip().split(" ", 1)
        return float(accuracy), details


def flops_per_sample() -> int:
    """In the matrix products alone: three a layer, less the gradient of the first one's input."""
    weights = [inputs * outputs for inputs, outputs in pairwise(WIDTHS)]
    return 2 * (3 * sum(weights) - weights[0])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/speed", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=15, help="turns for each side")
    parser.add_argument("--steps", type=int, default=250, help="steps in a turn")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    if not DATA.is_dir():
        sys.exit(f"{DATA} is missing; install the package dataset-fashion-mnist")
    os.sched_setaffinity(0, {args.core})

    sides: dict[str, Rumor | PyTorch] = {
        "rumor": Rumor(args.build, args.steps),
        "PyTorch": PyTorch(args.steps),
    }
    for side in sides.values():
        side.run()  # Warm up.
    rates: dict[str, list[float]] = {name: [] for name in sides}
    peak = 0.0
    for _ in range(args.rounds):
        for name, side in sides.items():
            rates[name].append(args.steps * BATCH / side.run())
        peak = max(peak, float(subprocess.check_output([args.build / "speed_peak"])))

    print(f"{MODEL} on Fashion-MNIST, batch {BATCH}, AdamW, core {args.core}")
    print(f"medians of {args.rounds} turns of {args.steps} steps; peak {peak:.1f} GFLOP/s\n")
    print(f"{'':8} {'samples/s':>9} {'GFLOP/s':>8} {'of peak':>8} {'accuracy':>9}")
    for name, side in sides.items():
        rate = statistics.median(rates[name])
        gflops = rate * flops_per_sample() / 1e9
        accuracy, details = side.finish()
        print(f"{name:8} {rate:9.0f} {gflops:8.1f} {gflops / peak:8.0%} {accuracy:9.1%}  {details}")

    ratios = [ours / theirs for ours, theirs in zip(rates["rumor"], rates["PyTorch"], strict=True)]
    ratio = statistics.median(ratios)
    print(f"\nratio {ratio:.2f} (turns: {min(ratios):.2f} to {max(ratios):.2f})", end="")
    print(f"; the target is {TARGET_RATIO}")
    return 0 if ratio >= TARGET_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
