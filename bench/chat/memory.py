"""The peak memory of a node that takes a step of LoRA on 1,024 tokens, with random weights of
published shapes. It is told how much it may use, as a smaller machine would tell it."""

import json
import os
import resource
import struct
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import torch
from harness import RUMOR
from transformers import AutoConfig, AutoModelForCausalLM, PretrainedConfig

CONTEXT = 1024


def sizes(kind: str, tied: bool, *values: int) -> PretrainedConfig:
    names = "vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads"
    settings = dict(zip([*names.split(), "num_key_value_heads"], values, strict=True))
    return AutoConfig.for_model(kind, tie_word_embeddings=tied, **settings)


def write_model(folder: Path, config: PretrainedConfig) -> None:
    models: Any = AutoModelForCausalLM
    with torch.device("meta"):
        shapes = {n: p.shape for n, p in models.from_config(config).named_parameters()}
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * shape.numel()
        header[name] = {"dtype": "BF16", "shape": list(shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    noise = (0.02 * torch.randn(1 << 24)).bfloat16().view(torch.int16).numpy().tobytes()
    config.save_pretrained(folder)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for start in range(0, end, len(noise)):
            file.write(noise[: end - start])


def peak(name: str, config: PretrainedConfig, precision: str, most: float, scratch: Path) -> bool:
    write_model(scratch / "model", config)
    ids = np.random.default_rng(0).integers(config.vocab_size, size=CONTEXT + 1, dtype=np.uint32)
    ids.tofile(scratch / "tokens.bin")
    job = ["--model", scratch / "model", "--lora", 8, "--base-precision", precision]
    job += ["--data", scratch / "tokens.bin", "--context", CONTEXT, "--batch", 1, "--samples", 1]
    command = [RUMOR, "run", *job, "--dir", scratch / "state", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(list(map(str, command))) as node:
        resource.prlimit(node.pid, resource.RLIMIT_RSS, (int(most), int(most)))
        _, status, usage = os.wait4(node.pid, 0)
    print(f"{name} in {precision}: {usage.ru_maxrss * 1024 / 1e9:.2f} GB, of {most / 1e9} allowed")
    return status == 0 and usage.ru_maxrss * 1024 <= most


def small(_: Path, scratch: Path) -> bool:
    config = sizes("qwen2", True, 151936, 1536, 8960, 28, 12, 2)
    return peak("Qwen2.5-1.5B", config, "bf16", 4.5e9, scratch)


def large(_: Path, scratch: Path) -> bool:
    config = sizes("llama", False, 128256, 4096, 14336, 32, 32, 8)
    return peak("Llama 3 8B", config, "int4", 7e9, scratch)
