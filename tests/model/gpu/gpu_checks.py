"""What any device must pass. The tests put PoCL and the stand-in through it, and bench/gpu a real
GPU, so it needs only the standard library."""

from __future__ import annotations

import math
import random
import struct
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness import RUMOR, Cluster, clean_environment, finish_together

PATIENCE_S = 900  # A first run compiles.

GPT = "gpt:layers=1,heads=1,dim=32,context=20"
LLAMA = "llama:layers=2,heads=2,dim=24,context=20,kv-heads=1,head-dim=32,mlp=40"
# The data, the model, the optimizer and LoRA's rank.
JOBS = {
    "mlp": ("images", "mlp:33,16", "adamw", 0),
    "regression": ("table.csv", "mlp:9", "sgd", 0),
    "cnn": ("images", "cnn:4,6", "adamw", 0),
    "resnet": ("images", "resnet:8", "sgd", 0),
    "gpt": ("verse.txt", GPT, "muon", 0),
    "llama": ("verse.txt", LLAMA, "adamw", 0),
    "lora": ("verse.txt", GPT, "adamw", 2),
    "llama-lora": ("verse.txt", LLAMA + ",vocab=301", "adamw", 2),
    "odd": ("verse.txt", LLAMA + ",vocab=301", "muon", 0),
}


def write_images(folder: Path, count: int, side: int, classes: int) -> Path:
    """Noise, with a bright row that gives the class away."""
    folder.mkdir()
    rng = random.Random(1)
    for stem, size in (("train", count), ("t10k", 16)):
        labels = bytes(i % classes for i in range(size))
        pixels = bytearray(value // 2 for value in rng.randbytes(size * side * side))
        for i, label in enumerate(labels):
            start = (i * side + label) * side
            pixels[start : start + side] = b"\xff" * side
        header = struct.pack(">IIII", 0x803, size, side, side)
        (folder / f"{stem}-images-idx3-ubyte").write_bytes(header + pixels)
        (folder / f"{stem}-labels-idx1-ubyte").write_bytes(struct.pack(">II", 0x801, size) + labels)
    return folder


def write_data(folder: Path) -> Path:
    write_images(folder / "images", 240, 8, 4)
    (folder / "verse.txt").write_text("A rumor goes from mouth to ear.\n" * 40)
    rows = [(math.sin(i), math.cos(3 * i)) for i in range(200)]
    table = "".join(f"{a:.4f},{b:.4f},{a - 2 * b:.4f}\n" for a, b in rows)
    (folder / "table.csv").write_text("a,b,target\n" + table)
    return folder


@dataclass
class Device:
    name: str
    data: Path  # From write_data.
    env: Mapping[str, str] = field(default_factory=dict)

    def run(self, *args: object, **env: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [RUMOR.with_name("gpu_probe"), *map(str, args)],
            env=clean_environment({**self.env, **env}),
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )

    def probe(self, *args: object, **env: str) -> list[list[str]]:
        result = self.run(*args, **env)
        failed = [line for line in result.stdout.splitlines() if line.startswith("FAILED")]
        assert result.returncode == 0, "\n".join([*failed, result.stderr])
        return [line.split("\t") for line in result.stdout.splitlines()]

    def training(self, job: str, steps: int, on: str = "") -> list[object]:
        data, model, optimizer, lora = JOBS[job]
        return ["train", on or self.name, self.data / data, model, optimizer, steps, lora]

    def train(self, job: str, steps: int, on: str = "", **env: str) -> dict[str, list[str]]:
        printed: dict[str, list[str]] = {"loss": [], "eval": [], "logit": []}
        for key, value in self.probe(*self.training(job, steps, on), **env):
            printed.setdefault(key, []).append(value)
        return printed


def check_operations(device: Device, **env: str) -> list[list[str]]:
    rows = device.probe("check", device.name, **env)
    assert len(rows) > 50 and all(row[0] == "ok" for row in rows)
    return rows


def check_curve(
    device: Device, job: str, limit: float, steps: int = 12, **env: str
) -> dict[str, list[str]]:
    """Trains as the CPU does, to within `limit` of the largest value of each kind."""
    ours, cpu = device.train(job, steps, **env), device.train(job, steps, on="cpu")
    assert len(cpu["loss"]) == steps and cpu["eval"]
    cpu["loss"] = [cpu["loss"][0], *cpu["loss"][:-1]]  # A GPU tells each loss a step late.
    for kind in ("loss", "eval", "logit"):
        pairs = [(float(a), float(b)) for a, b in zip(ours[kind], cpu[kind], strict=True)]
        scale = max((abs(b) for _, b in pairs), default=0)
        assert all(abs(a - b) <= limit * scale for a, b in pairs), f"{job} {kind}: {pairs[:steps]}"
    return ours


def check_access(
    device: Device, job: str = "mlp", limit: float = 2e-2, piece: int = 101, **env: str
) -> None:
    """Its arrays are laid out as the CPU's are, and a step is a gradient and an update."""
    data, model, optimizer, _ = JOBS[job]
    rows = device.probe("access", device.name, device.data / data, model, optimizer, piece, **env)
    assert len(rows) == 3 and all(float(error) <= limit for _, error in rows), rows


def check_cluster(device: Device, folder: Path) -> None:
    """The device's node never sees three of the four classes, yet knows them before the end."""
    with Cluster(folder, device.data / "images") as cluster:
        cluster.defaults |= {"split": "label", "wait_for": 3, "batch": 8}
        gpu = cluster.start(
            "gpu",
            env=device.env,
            device=device.name,
            shard="1/3",
            model="mlp:16",
            minutes=0.05,
            exchange_every=2,
        )
        nodes = [gpu] + [
            cluster.start(f"cpu{i}", device="cpu", shard=f"{i}/3", seed=gpu.address) for i in (0, 2)
        ]
        ends = finish_together(nodes)
        assert gpu.wait("start")["device"].startswith(device.name)
        assert ends[0]["step"] > 0 and ends[0]["exchanges"] > 2, ends[0]
        assert all(end["accuracy"] > 0.7 for end in ends), ends
        assert max(event["accuracy"] for event in gpu.events("eval")[:-1]) > 0.4
