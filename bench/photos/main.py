"""A pretrained ResNet in rumor and in timm: logits, speed, and tuning at three sites."""

import argparse
import functools
import math
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from harness import RUMOR, Cluster, finish_together
from PIL import Image
from resnets import compare  # type: ignore[import-not-found]
from sklearn.datasets import load_sample_images  # type: ignore[import-untyped]

from bench.photos import data, torch_side

SIDE = 224


def logits(args: argparse.Namespace, scratch: Path) -> None:
    """On scikit-learn's two photographs."""
    photos = [Image.fromarray(photo).resize((SIDE, SIDE)) for photo in load_sample_images().images]
    if (args.model / "preprocessor_config.json").exists():
        import transformers

        model = transformers.AutoModelForImageClassification.from_pretrained(args.model)
    else:
        model = timm.create_model(f"local-dir:{args.model}", pretrained=True).eval()
    mean, std = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
    pixels = torch.from_numpy(np.stack([np.asarray(photo) for photo in photos]))
    errors = compare(model, args.model, pixels, scratch, mean=mean, std=std)
    print("largest error of a logit {:.1e}, and of a gradient {:.1e} of its norm".format(*errors))


def take_turn(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin and process.stdout
    process.stdin.write(b"\n")
    process.stdin.flush()
    _, loss = process.stdout.readline().split()
    assert math.isfinite(float(loss))


def timed(work: Callable[[], None], pid: int) -> tuple[float, float]:
    """Seconds by the clock, and those of the process's CPU, which a busy machine stretches less."""

    def now() -> tuple[float, float]:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return time.perf_counter(), (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    start = now()
    work()
    end = now()
    return end[0] - start[0], end[1] - start[1]


def speed(args: argparse.Namespace, scratch: Path) -> None:
    """Both take turns at steps of AdamW with frozen statistics, on images that are in memory."""
    rng, batch = np.random.default_rng(1), torch_side.BATCH
    images = rng.integers(0, 256, (4 * batch, SIDE, SIDE, 3), np.uint8)
    labels = np.arange(len(images)) % 4
    np.savez(scratch / "images.npz", x=images, y=labels)
    model = torch_side.load(args.model, 4, frozen_statistics=True)
    x = torch.from_numpy(images[:batch]).permute(0, 3, 1, 2) / 255
    y = torch.from_numpy(labels[:batch])
    steps = {"eager": torch_side.stepper(model, 1e-5, clips=False)[1]}
    steps["compiled"] = torch_side.stepper(torch.compile(model), 1e-5, clips=False)[1]
    words = [scratch / "images.npz", args.model.resolve(), batch, 1, args.threads, 0, 0, 1e-5]
    command = [str(word) for word in (RUMOR.with_name("speed_rumor"), *words)]
    ratios: dict[str, list[float]] = {name: [] for name in steps}
    for step in steps.values():
        step(x, y)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        take_turn(process)
        for _ in range(args.turns):
            own = timed(lambda: take_turn(process), process.pid)
            line = f"seconds (and CPU seconds): rumor {own[0]:.2f} ({own[1]:.2f})"
            for name, step in steps.items():
                theirs = timed(functools.partial(step, x, y), os.getpid())
                line += f", {name} {theirs[0]:.2f} ({theirs[1]:.2f})"
                ratios[name].append(theirs[0] / own[0])
            print(line, flush=True)
    for name, values in ratios.items():
        print(f"rumor is {statistics.median(values):.2f} times as fast as PyTorch, {name}")


def sites(args: argparse.Namespace, scratch: Path) -> None:
    """With two classes at each site."""
    data.write(scratch, args.images)
    job = {"model": args.model, "epochs": args.epochs, "lr": args.lr}
    job["classes"] = ",".join(data.CLASSES.values())
    with Cluster(scratch, "", wait_for=data.SITES, threads=args.threads) as cluster:
        first = cluster.start("n0", data=scratch / "site0", head_only=args.head_only or None, **job)
        for i in range(1, data.SITES):
            cluster.start(f"n{i}", data=scratch / f"site{i}", seed=first.address)
        finish_together(cluster.nodes, limit_s=7200)
    command = [RUMOR, "eval", "--dir", first.dir, "--data", scratch / "test"]
    subprocess.run(list(map(str, command)), check=True)


def pooled(args: argparse.Namespace, scratch: Path) -> None:
    """The rate and the kind of statistics are chosen on the validation images, at a small size."""
    data.write(scratch, args.images)

    def score(setting: tuple[float, bool], side: int, part: str) -> float:
        model = torch_side.tune(args.model, scratch / "train", side, args.epochs, *setting)
        accuracy = torch_side.accuracy(model, scratch / part, side)
        print(f"lr and frozen statistics {setting}, {side} pixels, {part}: {accuracy:.2%}")
        return accuracy

    settings = [(1e-4, True), (3e-4, True), (1e-3, True), (1e-3, False), (3e-3, False)]
    score(max(settings, key=lambda setting: score(setting, 64, "val")), SIDE, "test")


def main() -> None:
    parts = {part.__name__: part for part in (logits, speed, sites, pooled)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument(
        "model", type=Path, help="timm's folder; for logits, that of transformers too"
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--images", type=int, default=120, help="of each class, to train on")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--lr", type=float, help="for sites")
    parser.add_argument("--head-only", action="store_true", help="for sites")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    with tempfile.TemporaryDirectory() as scratch:
        parts[args.part](args, Path(scratch))


if __name__ == "__main__":
    main()
