"""What narrower frozen weights cost in loss, and how fast they generate beside llama.cpp."""

import json
import statistics
import subprocess
import time
from pathlib import Path

from harness import RUMOR
from language import loss_of, output_of

TEXT = Path("/usr/share/common-licenses/GPL-3")
ALIKE = {"bf16": "BF16", "int8": "Q8_0", "int4": "Q4_1"}  # llama.cpp's nearest forms.
TOKENS = 128


def quality(model: Path, scratch: Path) -> bool:
    """Every tenth paragraph is held out. A model is scored as it was tuned, and then in bf16."""
    paragraphs = TEXT.read_text().split("\n\n")
    train, test = scratch / "train.md", scratch / "test.md"
    train.write_text("\n\n".join(p for i, p in enumerate(paragraphs) if i % 10))
    test.write_text("\n\n".join(paragraphs[::10]))
    losses = {}
    for precision in ("fp32", "int8", "int4"):
        state, form = scratch / precision, ("--base-precision", precision)
        job = ("--model", model, "--lora", 8, "--epochs", 1, "--keep", "last", *form)
        command = [RUMOR, "run", "--data", train, "--dir", state, "--listen", "127.0.0.1:0", *job]
        subprocess.run(list(map(str, command)), capture_output=True, check=True)
        loss = losses[precision] = loss_of(state, test, *form)
        print(
            f"{precision}: loss {loss_of(model, test, *form):.4f} before tuning, {loss:.4f} after"
            f" ({loss / losses['fp32'] - 1:+.2%}), {loss_of(state, test):.4f} on the bf16 base",
            flush=True,
        )
    return losses["int8"] < 1.01 * losses["fp32"] and losses["int4"] < 1.05 * losses["fp32"]


def rumor_rate(model: Path, precision: str, threads: int) -> float:
    """From its first output on, and by the model's own count of the tokens."""
    from tokenizers import Tokenizer

    flags = ["--base-precision", precision, "--threads", threads, "--tokens", TOKENS]
    flags += ["--temperature", 0, "--prompt", "Write a very long story about a fox."]
    command = list(map(str, [RUMOR, "chat", "--dir", model, *flags]))
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as chat:
        assert chat.stdout
        first, began = chat.stdout.read(1), time.perf_counter()
        text, seconds = first + chat.stdout.read(), time.perf_counter() - began
    ids = Tokenizer.from_file(str(model / "tokenizer.json")).encode(text.decode().strip()).ids
    return (len(ids) - 1) / seconds


def llama_cpp_rate(model: Path, threads: int) -> float:
    command = ["llama-bench", "-m", model, "-t", threads, "-p", 0, "-n", TOKENS, "-d", 40]
    command += ["-r", 1, "-o", "json"]
    report = subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL)
    return float(json.loads(report)[0]["avg_ts"])


def generation(model: Path, scratch: Path) -> bool:
    output_of("export", "--dir", model, "--to", scratch / "base.gguf")
    ratios = []
    for precision, alike in ALIKE.items():
        theirs = scratch / f"{alike}.gguf"
        quantize = ["llama-quantize", str(scratch / "base.gguf"), str(theirs), alike]
        subprocess.run(quantize, capture_output=True, check=True)
        for threads in (1, 2):
            turns = [
                (rumor_rate(model, precision, threads), llama_cpp_rate(theirs, threads))
                for _ in range(3)
            ]
            ours, peers = map(statistics.median, zip(*turns, strict=True))
            ratios.append(ours / peers)
            print(
                f"{precision}, {threads} of the cores: {ours:.1f} tokens/s, and llama.cpp's {alike}"
                f" {peers:.1f}: {ratios[-1]:.2f}",
                flush=True,
            )
    return bool(min(ratios) >= 0.8)
