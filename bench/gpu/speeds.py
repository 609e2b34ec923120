"""rumor's speed beside PyTorch's. The two take turns on one GPU."""

from __future__ import annotations

import importlib.util
import math
import os
import statistics
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import astuple, dataclass

from harness import RUMOR

from bench.gpu.site import GPT2_WORDS, SMALL_WORDS, Site, report

WARM_UP_TURNS, TURNS = 2, 5


@dataclass(frozen=True)
class Job:
    model: str
    optimizer: str
    lora: int
    batch: int
    steps: int  # In a turn.
    context: int = 0

    def words(self, site: Site) -> list[str]:
        data = site.tokens if self.context else site.images
        return list(map(str, [site.device, data, *astuple(self)]))


GPT2 = f"gpt:layers=12,heads=12,dim=768,context=1024,vocab={GPT2_WORDS}"
LLAMA = "llama:layers=28,heads=12,kv-heads=2,dim=1536,mlp=8960,context=1024,vocab=151936"
JOBS = {
    "gpt2": Job(GPT2, "adamw", 0, 16, 10, 1024),
    "gpt2-muon": Job(GPT2, "muon", 0, 16, 10, 1024),
    "lora": Job(LLAMA, "adamw", 8, 4, 4, 1024),
    "mlp": Job("mlp:256,128", "adamw", 0, 64, 500),
    "cnn": Job("cnn:32,64", "adamw", 0, 64, 300),
}
SMALL_SIZES = f"layers=1,heads=1,dim=32,context=32,vocab={SMALL_WORDS}"
SMALL_JOBS = {
    "gpt2": Job(f"gpt:{SMALL_SIZES}", "adamw", 0, 2, 2, 32),
    "gpt2-muon": Job(f"gpt:{SMALL_SIZES}", "muon", 0, 2, 2, 32),
    "lora": Job(f"llama:{SMALL_SIZES},kv-heads=1,mlp=64", "adamw", 2, 2, 2, 32),
    "mlp": Job("mlp:256,128", "adamw", 0, 4, 1),
    "cnn": Job("cnn:32,64", "adamw", 0, 1, 1),
}
TARGETS = {"gpt2": 1.1, "gpt2-muon": 1.1, "lora": 1.3, "mlp": 3, "cnn": 3}


def job_of(site: Site, name: str) -> Job:
    return (SMALL_JOBS if site.is_small else JOBS)[name]


def torch_command(site: Site, job: Job) -> list[str]:
    return [sys.executable, "-m", "bench.gpu.torch_side", *job.words(site)]


def compile_commands(site: Site, stages: Iterable[str]) -> dict[str, list[str]]:
    """With no input, PyTorch's side takes its first step and ends, which fills its caches."""
    wanted = {"gpt2", "gpt2-muon"} & set(stages) and importlib.util.find_spec("torch")
    return {"gpt2": torch_command(site, JOBS["gpt2"])} if wanted and not site.is_small else {}


class Side:
    """A program that says how it runs, and then takes a turn for each line that it is given."""

    def __init__(self, command: list[str], **env: str):
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, env=os.environ | env
        )

    def read(self) -> str:
        assert self._process.stdout
        line: str = self._process.stdout.readline()
        assert line, f"a side ended early, with code {self._process.wait()}"
        print(line, end="")
        return line.strip()

    def turn(self) -> tuple[float, float]:
        """Its seconds, and the last loss."""
        print(file=self._process.stdin, flush=True)
        seconds, loss = map(float, self.read().split())
        assert math.isfinite(loss), f"the loss is {loss}"
        return seconds, loss

    def close(self) -> None:
        self._process.communicate()


def our_side(site: Site, job: Job, **env: str) -> Side:
    return Side([str(RUMOR.with_name("gpu_speed")), *job.words(site)], **env)


def compare(name: str, site: Site) -> None:
    """Our own figure comes first, so that a failure of PyTorch's does not cost it."""
    job, ours = job_of(site, name), our_side(site, job_of(site, name))
    paths, turns = ours.read(), [ours.turn() for _ in range(WARM_UP_TURNS + 1)]
    items, unit = (
        job.steps * job.batch * max(job.context, 1),
        "tokens" if job.context else "samples",
    )
    first, last = turns[0][1], turns[-1][1]
    text = f"{items / turns[-1][0]:,.0f} {unit}/s on {paths}; loss {first:.3f}, then {last:.3f}"
    report(text, "-" if last < first or site.is_small else "FAILED")
    theirs = Side(torch_command(site, job)) if importlib.util.find_spec("torch") else None
    how = theirs.read() if theirs else "none: it is not installed"
    if not theirs or how.startswith("none") or (how.startswith("cpu") and not site.is_small):
        report(f"no figure of PyTorch's ({how})", "-")
        return
    pairs = [(ours.turn()[0], theirs.turn()[0]) for _ in range(WARM_UP_TURNS + TURNS)]
    ratios = [slower / faster for faster, slower in pairs[WARM_UP_TURNS:]]
    ratio, spread = statistics.median(ratios), f"{min(ratios):.2f} to {max(ratios):.2f}"
    their_rate = items / statistics.median(seconds for _, seconds in pairs[WARM_UP_TURNS:])
    text = f"{ratio:.2f} times PyTorch's speed ({spread}; target {TARGETS[name]})"
    text += f", which is {their_rate:,.0f} {unit}/s on {how}"
    site.report_target(text, ratio >= TARGETS[name])
