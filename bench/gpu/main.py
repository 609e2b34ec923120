"""Checks a GPU against the CPU, then times it beside PyTorch. Run it as bench/gpu."""

from __future__ import annotations

import argparse
import importlib.util
import os
import random
import statistics
import subprocess
import sys
import tempfile
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gpu_checks as checks
from harness import RUMOR, rumor


@dataclass(frozen=True)
class Case:
    model: str
    batch: int
    steps: int  # In a turn.
    target: float  # The least ratio, on an H100.
    context: int = 0


# The vocabulary is GPT-2's, rounded up to a multiple of 64 on both sides, as llm.c has it.
CASES = {
    "mlp": Case("mlp:256,128", 64, 1000, 3),
    "cnn": Case("cnn:32,64", 64, 500, 3),
    "gpt2": Case("gpt:layers=12,heads=12,dim=768,context=1024,vocab=50304", 16, 16, 1.1, 1024),
}
SMALL_CASES = {
    "mlp": Case("mlp:256,128", 64, 8, 3),
    "cnn": Case("cnn:32,64", 4, 2, 3),
    "gpt": Case("gpt:layers=1,heads=1,dim=32,context=32,vocab=512", 2, 8, 1.1, 32),
}


class Table:
    def __init__(self) -> None:
        self.rows: list[str] = []
        self.passed = True

    def add(self, name: str, result: str, passed: bool | None) -> None:
        """None is for a row that has no verdict."""
        verdict = {True: "ok", False: "FAILED", None: "-"}[passed]
        self.rows.append(f"{name:<34}{verdict:<8}{result}".rstrip())
        self.passed &= passed is not False
        print(self.rows[-1], file=sys.stderr, flush=True)

    def attempt(self, name: str, work: Callable[[], object], quiet: bool = False) -> None:
        try:
            work()
        except (AssertionError, OSError, ValueError, subprocess.SubprocessError) as error:
            self.add(name, " ".join(str(error).split())[:400], False)
        else:
            if not quiet:
                self.add(name, "", True)


def run_checks(device: checks.Device, table: Table) -> None:
    def start() -> None:
        shown = device.train("mlp", 0)
        table.add("device", shown["details"][0], None)
        assert not shown["warning"][0], shown["warning"][0]

    table.attempt("self-test, with no fall-back", start)
    table.attempt("every operation", partial(checks.check_operations, device))
    for job in checks.JOBS:
        table.attempt(f"loss curve: {job}", partial(checks.check_curve, device, job, 2e-2))
    table.attempt("large transfers", partial(device.probe, "memory", device.name))
    table.attempt("gradients and updates", partial(checks.check_access, device))
    table.attempt("cluster with two CPU nodes", partial(checks.check_cluster, device, device.data))


def write_inputs(case: Case, folder: Path) -> Path:
    """Made up, since speed does not depend on them. Tokens follow Zipf's law, as words do."""
    if not case.context:
        path = folder / "large-images"
        return path if path.exists() else checks.write_images(path, 6400, 28, 10)
    words = range(int(case.model.rpartition("=")[2]))
    tokens = random.Random(1).choices(words, [1 / (1 + word) for word in words], k=1 << 18)
    (folder / "tokens.bin").write_bytes(array("H", tokens).tobytes())
    return folder / "tokens.bin"


def take_turn(side: subprocess.Popen[str], word: str) -> float:
    assert side.stdin and side.stdout
    print(word, file=side.stdin, flush=True)
    answer = side.stdout.readline().split()
    assert answer, "the program ended early; its message is above"
    assert float(answer[1]) < 100, f"the loss is {answer[1]}"
    return float(answer[0])


def compare(name: str, case: Case, args: argparse.Namespace, folder: Path, table: Table) -> None:
    job = [args.device, write_inputs(case, folder), case.model, case.batch, case.steps]
    arguments = list(map(str, [*job, case.context]))
    start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    ours = start([str(RUMOR.with_name("gpu_speed")), *arguments])
    sides = {"rumor": ours}
    if importlib.util.find_spec("torch"):
        sides["torch"] = start([sys.executable, "-m", "bench.gpu.torch_side", *arguments])
    try:
        peer = sides.get("torch")
        if peer and peer.stdout and peer.stdout.readline() == "cpu\n" and not args.small:
            sides.pop("torch").communicate()  # It would take hours, and beating it proves nothing.
        turns = [
            {word: take_turn(side, word) for word, side in sides.items()}
            for _ in range(2 + args.rounds)
        ][2:]  # The first compile, and record graphs.
    finally:
        for side in sides.values():
            side.communicate()

    def judge(met: bool) -> bool | None:
        return None if args.small else met

    items = case.steps * case.batch * max(case.context, 1)
    rate = items / statistics.median(turn["rumor"] for turn in turns)
    speed = f"{rate:,.0f} {'tokens' if case.context else 'samples'}/s"
    if "torch" in sides:
        ratios = [turn["torch"] / turn["rumor"] for turn in turns]
        times, spread = statistics.median(ratios), f"turns {min(ratios):.3f} to {max(ratios):.3f}"
        result = f"{speed}, {times:.2f} times PyTorch's ({spread}; target {case.target})"
        table.add(f"speed: {name}", result, judge(times >= case.target))
    else:
        table.add(f"speed: {name}", f"{speed}; {sys.executable} has no PyTorch for this GPU", None)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/gpu/run", description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="as for rumor run (default cuda:0)")
    parser.add_argument("--only", choices=["checks", "speed"])
    parser.add_argument("--rounds", type=int, default=7, help="turns for each side")
    parser.add_argument("--small", action="store_true", help="tiny sizes and no targets, for PoCL")
    args = parser.parse_args()
    if importlib.util.find_spec("nvidia"):  # PyTorch's NVRTC and cuBLASLt will do for us too.
        os.environ.setdefault("VIRTUAL_ENV", sys.prefix)
    print(rumor("devices").stdout, file=sys.stderr)

    table = Table()
    with tempfile.TemporaryDirectory() as name:
        folder = checks.write_data(Path(name))
        settings = {key: value for key, value in os.environ.items() if key.startswith("RUMOR_GPU_")}
        if args.only != "speed":
            run_checks(checks.Device(args.device, folder, settings), table)
        for label, case in (SMALL_CASES if args.small else CASES).items():
            if args.only != "checks":
                work = partial(compare, label, case, args, folder, table)
                table.attempt(f"speed: {label}", work, quiet=True)
    print("", *table.rows, sep="\n")
    return 0 if table.passed else 1


if __name__ == "__main__":
    sys.exit(main())
