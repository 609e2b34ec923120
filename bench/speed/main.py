"""Training speed and memory of rumor and PyTorch, which take turns on the same cores. Run it as
bench/speed."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

IMAGES = Path("/usr/share/datasets/fashion-mnist")
TEXT = Path("/usr/share/common-licenses/GPL-3")
DISTILGPT2, SMOLLM2 = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Case:
    model: str
    batch: int
    steps: int  # In a turn.
    target: float  # The least ratio.
    context: int = 0
    lora: int = 0
    lr: float = 1e-3


CASES = {
    "mlp": Case("mlp:256,128", batch=64, steps=250, target=1.5),
    "cnn": Case("cnn:32,64", batch=64, steps=20, target=1.5),
    "gpt": Case("gpt:layers=4,heads=4,dim=128,context=64", 12, steps=6, target=1.5, context=64),
    "distilgpt2": Case(DISTILGPT2, batch=4, steps=1, target=1.3, context=128, lr=1e-4),
    "distilgpt2-lora": Case(DISTILGPT2, batch=4, steps=1, target=1, context=128, lora=8),
    "smollm2-lora": Case(SMOLLM2, batch=4, steps=1, target=1.5, context=128, lora=8),
}


class Side:
    """A child process that waits between its turns."""

    def __init__(self, command: list[object], environment: dict[str, str]) -> None:
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | environment,
        )
        self.seconds: list[float] = []
        self.loss = 0.0

    def take_turn(self) -> None:
        assert self.process.stdin and self.process.stdout
        print("go", file=self.process.stdin, flush=True)
        seconds, self.loss = map(float, self.process.stdout.readline().split())
        self.seconds.append(seconds)

    def finish(self) -> float:
        """Returns the most megabytes that it has held."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        self.process.communicate()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def prepare(case: Case, folder: Path) -> tuple[Path, str]:
    """Returns the data and the model, as both sides take them."""
    if not case.context:
        return IMAGES, case.model
    if "/" not in case.model:
        (folder / "text.md").write_bytes(TEXT.read_bytes())
        return folder / "text.md", case.model
    import numpy as np
    from huggingface_hub import snapshot_download
    from tokenizers import Tokenizer

    model = snapshot_download(case.model, allow_patterns=["*.json", "model.safetensors"])
    ids = Tokenizer.from_file(f"{model}/tokenizer.json").encode(TEXT.read_text()).ids
    np.array(ids, np.uint16).tofile(folder / "tokens.bin")
    return folder / "tokens.bin", model


def compare(name: str, cores: list[int], args: argparse.Namespace, folder: Path) -> bool:
    case = CASES[name]
    os.sched_setaffinity(0, cores)
    job = [*prepare(case, folder), case.batch, case.steps, len(cores)]
    job += [case.context, case.lora, case.lr]
    pytorch = [sys.executable, "-m", "bench.speed.torch_side"]
    # PyTorch frees its arrays in every step; spare it the page faults of getting them back.
    keep = {"MALLOC_TRIM_THRESHOLD_": "100000000000", "MALLOC_MMAP_MAX_": "0"}
    sides = {
        "rumor": Side([args.build / "speed_rumor", *job], {}),
        "eager": Side([*pytorch, *job], keep),
    }
    if not args.eager:
        sides["compiled"] = Side([*pytorch, "--compile", *job], keep)
    for _ in range(1 + args.rounds):  # The first turn warms up.
        for side in sides.values():
            side.take_turn()

    seconds = {label: statistics.median(side.seconds[1:]) for label, side in sides.items()}
    megabytes = {label: side.finish() for label, side in sides.items()}
    rival = min(list(sides)[1:], key=lambda label: seconds[label])
    turns = zip(sides["rumor"].seconds[1:], sides[rival].seconds[1:], strict=True)
    ratios = [theirs / ours for ours, theirs in turns]
    print(f"\n{name}, batch {case.batch}, {len(cores)} of the cores")
    for label, side in sides.items():
        rate = case.steps * case.batch / seconds[label]
        print(
            f"  {label:9} {rate:9.2f} samples/s {megabytes[label]:6.0f} MB   loss {side.loss:.2f}"
        )
    ratio = statistics.median(ratios)
    print(
        f"  {ratio:.2f} times as fast as {rival} (turns: {min(ratios):.2f} to {max(ratios):.2f};"
        f" target {case.target}), in {megabytes['rumor'] / megabytes[rival]:.2f} of its memory",
        flush=True,
    )
    return ratio >= case.target and megabytes["rumor"] == min(megabytes.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/speed/run", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2], help="counts to try")
    parser.add_argument("--rounds", type=int, default=9, help="turns for each side")
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    if not IMAGES.is_dir():
        sys.exit(f"{IMAGES} is missing; install the package dataset-fashion-mnist")

    usable = sorted(os.sched_getaffinity(0))
    print(f"one core's peak: {float(subprocess.check_output([args.build / 'speed_peak']))} GFLOP/s")
    with tempfile.TemporaryDirectory() as folder:
        met = [
            compare(name, usable[-count:], args, Path(folder))
            for name in args.cases or CASES
            for count in args.cores
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
