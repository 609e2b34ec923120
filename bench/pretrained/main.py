"""Runs rumor on real pretrained models, with transformers as the judge. A model that is not in
Hugging Face's cache is downloaded. Exits 1 if a result falls short."""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from harness import Cluster, finish_together
from huggingface_hub import snapshot_download
from language import greedy, logits_of
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM, AutoTokenizer

MODELS = ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
LICENCE = Path("/usr/share/common-licenses/GPL-3")
CONTEXT = 128


def folder_of(name: str) -> Path:
    wanted = ["*.json", "model*.safetensors"]
    try:
        return Path(snapshot_download(name, allow_patterns=wanted, local_files_only=True))
    except OSError:
        return Path(snapshot_download(name, allow_patterns=wanted))


def says_the_same(folder: Path, model: Any, tokenizer: Any, prompt: str) -> bool:
    inputs = tokenizer(prompt, return_tensors="pt")
    made = model.generate(**inputs, max_new_tokens=32, do_sample=False, pad_token_id=0)
    wanted = str(tokenizer.decode(made[0], skip_special_tokens=True))
    found = greedy(folder, prompt, 32)
    print(f"  {wanted!r}: rumor says", "the same" if found == wanted else repr(found))
    return found == wanted


def logits() -> bool:
    """Logits at 64 places of a licence's text, and 32 greedy tokens."""
    passed = True
    for name in MODELS:
        folder = folder_of(name)
        tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        tokens = tokenizer(" ".join(LICENCE.read_text().split()[:CONTEXT])).input_ids[:CONTEXT]
        wanted = model(torch.tensor([tokens])).logits[0, -64:]
        found = torch.frombuffer(logits_of(folder, tokens, CONTEXT - 63), dtype=torch.float32)
        error = (found.view_as(wanted) - wanted).abs().max().item()
        print(f"{name}: largest difference {error:.1e}, in logits up to {wanted.abs().max():.0f}")
        passed &= error <= 1e-3
        passed &= says_the_same(folder, model, tokenizer, "The history of the bicycle begins")
    return passed


def loss_on(path: Path, model: Any, tokenizer: Any) -> float:
    ids = torch.tensor(tokenizer(path.read_text()).input_ids)
    windows = ids.unfold(0, CONTEXT + 1, CONTEXT)[:, None]
    return float(sum(model(window, labels=window).loss for window in windows) / len(windows))


def lora() -> bool:
    """Two nodes tune distilgpt2, one on a licence and one on Perl. The second fetches the model."""
    sources = {
        "licence": LICENCE,
        "perl": next(Path("/usr/lib").glob("*/perl-base/Getopt/Long.pm")),
    }
    folder = folder_of(MODELS[0])
    with (
        tempfile.TemporaryDirectory() as scratch,
        Cluster(Path(scratch), "", keep="last") as cluster,
    ):
        held_out = {name: Path(scratch, f"{name}-held-out.txt") for name in sources}
        cluster.defaults |= {"model": folder, "lora": 8, "samples": 128, "wait_for": 2}
        for name, source in sources.items():
            text, kept = source.read_text(), Path(scratch, f"{name}.txt")
            kept.write_text(text[: -len(text) // 10])
            held_out[name].write_text(text[-len(text) // 10 :])
            node = cluster.start(name, data=kept, eval_data=held_out[name])
            cluster.defaults |= {"model": None, "seed": cluster.nodes[0].address}
        began, peaks = time.monotonic(), []
        for node in cluster.nodes:
            _, status, usage = os.wait4(node.process.pid, 0)
            node.process.returncode = os.waitstatus_to_exitcode(status)
            peaks.append((usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime))
        ends = finish_together(cluster.nodes)
        print(f"one model after {time.monotonic() - began:.0f} s")
        for end, (megabytes, seconds) in zip(ends, peaks, strict=True):
            print(f"  {end['node']}: {end['samples']} samples, {seconds:.0f} s of CPU,", end=" ")
            print(f"peak memory {megabytes:.0f} MB, {end['bytes_sent'] / 1e6:.0f} MB sent")

        tokenizer: Any = AutoTokenizer.from_pretrained(node.dir)
        base: Any = AutoModelForCausalLM.from_pretrained(folder)
        tuned: Any = AutoPeftModelForCausalLM.from_pretrained(node.dir)
        passed = True
        for name, path in held_out.items():
            before, after = (loss_on(path, model, tokenizer) for model in (base, tuned))
            print(f"held-out loss on {name}, by transformers: {before:.3f}, then {after:.3f}")
            passed &= after < before
        return says_the_same(node.dir, tuned, tokenizer, "You may convey") and passed


def main() -> int:
    experiments = {"logits": logits, "lora": lora}
    listing = "\n".join(f"  {name:8} {run.__doc__}" for name, run in experiments.items())
    parser = argparse.ArgumentParser(
        prog="bench/pretrained/run",
        description=__doc__,
        epilog=f"experiments:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", nargs="?", choices=list(experiments), help="default: all")
    chosen = parser.parse_args().name
    chatter: Any = transformers.logging
    chatter.set_verbosity_error()
    chatter.disable_progress_bar()
    torch.set_grad_enabled(False)
    passed = True
    for name in [chosen] if chosen else experiments:
        print(f"== {name}: {experiments[name].__doc__}", flush=True)
        passed &= experiments[name]()
    return 0 if passed else 1


if __name__ == "__main__":
    raise SystemExit(main())
