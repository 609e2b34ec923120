"""PyTorch's side of bench/gpu, with its data on the device, TF32 and fused AdamW. The transformer
runs in bf16 with flash attention under torch.compile, and the others eagerly. It takes the
arguments of gpu_speed.c, says whether it has "cuda" or "cpu", and then answers as that does."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy, linear

from bench.common.models import Batches, Block, cnn, mlp


class Gpt(nn.Module):
    def __init__(self, spec: str) -> None:
        super().__init__()
        sizes = {key: int(value) for key, value in (p.split("=") for p in spec[4:].split(","))}
        dim = sizes["dim"]
        self.wte, self.wpe = nn.Embedding(sizes["vocab"], dim), nn.Embedding(sizes["context"], dim)
        blocks = (Block(dim, sizes["heads"]) for _ in range(sizes["layers"]))
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(dim))
        for table in (self.wte, self.wpe):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, tokens: Tensor) -> Tensor:
        return linear(self.blocks(self.wte(tokens) + self.wpe.weight), self.wte.weight)


def images(folder: Path, batch: int, shape: tuple[int, ...]) -> Batches:
    def values(name: str, header_bytes: int) -> Tensor:
        path = folder / f"train-{name}-ubyte"
        return torch.tensor(np.fromfile(path, np.uint8, offset=header_bytes))

    pixels = values("images-idx3", 16).view(-1, *shape) / 255
    labels = values("labels-idx1", 8).long()
    while True:
        for rows in torch.randperm(len(labels)).view(-1, batch):
            yield pixels.index_select(0, rows), labels.index_select(0, rows)


def sequences(shard: Path, batch: int, context: int) -> Batches:
    tokens = torch.tensor(np.fromfile(shard, np.uint16).astype(np.int64))
    while True:
        starts = torch.randint(len(tokens) - context, (batch, 1))
        windows = tokens[starts + torch.arange(context + 1)]
        yield windows[:, :-1].contiguous(), windows[:, 1:].flatten()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    for name in ("batch", "steps", "context"):
        parser.add_argument(name, type=int)
    args = parser.parse_args()
    on_gpu = args.device.startswith("cuda") and torch.cuda.is_available()
    device = torch.device(args.device if on_gpu else "cpu")
    print(device.type, flush=True)
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(1)
    if args.context:
        model: nn.Module = Gpt(args.model)
        batches = sequences(args.data, args.batch, args.context)
    else:
        model, shape = (mlp(), (28 * 28,)) if args.model.startswith("mlp") else (cnn(), (1, 28, 28))
        batches = images(args.data, args.batch, shape)
    model.to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, (0.9, 0.95), fused=True)
    fast = on_gpu and args.context > 0 and torch.cuda.get_device_capability(device)[0] >= 8

    def loss_of(inputs: Tensor, targets: Tensor) -> Tensor:
        with torch.autocast(device.type, torch.bfloat16, enabled=fast):
            return cross_entropy(model(inputs).flatten(0, -2), targets)

    forward = torch.compile(loss_of) if fast else loss_of
    attention = [SDPBackend.FLASH_ATTENTION] + ([] if fast else [SDPBackend.MATH])
    with device:  # All of them in advance, so that their cost is not counted.
        ready = [next(batches) for _ in range(args.steps)]
    with sdpa_kernel(attention):
        for _ in sys.stdin:
            start = time.perf_counter()
            for batch in ready:
                optimizer.zero_grad()
                loss = forward(*batch)
                torch.autograd.backward(loss)
                optimizer.step()
            last = loss.item()  # Waits for the device.
            print(time.perf_counter() - start, last, flush=True)


if __name__ == "__main__":
    main()
