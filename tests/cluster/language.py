"""What the tests of language models share with bench/pretrained."""

from __future__ import annotations

import json
import random
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness import RUMOR, rumor
from tokenizers import Tokenizer, models, pre_tokenizers, trainers


def write_text(path: Path, seed: int = 0, lines: int = 300) -> Path:
    """Sentences of a small grammar, which a tiny model soon learns something of."""
    choose = random.Random(seed).choice
    nouns, verbs = ("cat", "dog", "café", "river"), ("sees", "likes", "follows")
    sentences = (f"the {choose(nouns)} {choose(verbs)} a {choose(nouns)}.\n" for _ in range(lines))
    path.write_text("".join(sentences))
    return path


def train_pieces(texts: Sequence[str], special: Sequence[str]) -> Tokenizer:
    """BPE in SentencePiece's style, with a token for each byte to fall back to."""
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    names = ["<unk>", *special, *(f"<0x{byte:02X}>" for byte in range(256))]
    trained.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=480, special_tokens=names, show_progress=False)
    )
    document = json.loads(trained.to_str())
    document["model"] |= {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
    del document["added_tokens"][1 + len(special) :]
    return Tokenizer.from_str(json.dumps(document))


def logits_of(folder: Path, tokens: Sequence[int], at_once: int) -> bytearray:
    """fp32 [len(tokens) - at_once + 1, vocabulary]: those after the first `at_once`, and on."""
    command = [RUMOR.with_name("print_logits"), folder, at_once, *tokens]
    return bytearray(subprocess.check_output(list(map(str, command))))


def output_of(*args: object) -> str:
    result = rumor(*args)
    assert result.returncode == 0, result.stderr
    return result.stdout


def greedy(folder: Path, prompt: str, tokens: int) -> str:
    flags = ("--prompt", prompt, "--tokens", tokens, "--temperature", 0)
    return output_of("generate", "--dir", folder, *flags).removesuffix("\n")


def loss_of(folder: Path, text: Path, *flags: object) -> float:
    lines = output_of("eval", "--dir", folder, "--data", text, *flags).splitlines()
    return float(dict(map(str.split, lines))["eval_loss"])
