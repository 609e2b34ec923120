"""PyTorch's side of bench/speed, at its fastest: fused AdamW and attention, channels last, the data
in memory without a DataLoader, no dropout and no subnormals. It answers as rumor_side.c does."""

import argparse
import gzip
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bench.common.models import Batches, Gpt, cnn, mlp


def images(folder: Path, batch: int, shape: tuple[int, ...]) -> Batches:
    def values(name: str, header_bytes: int) -> Tensor:
        content = gzip.decompress((folder / f"train-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(content, np.uint8, offset=header_bytes))

    pixels = values("images-idx3", 16).view(-1, 28 * 28) / 255
    labels = values("labels-idx1", 8).long()
    while True:
        order = torch.randperm(len(labels))[: len(labels) // batch * batch]
        for rows in order.view(-1, batch):
            yield pixels.index_select(0, rows).view(batch, *shape), labels.index_select(0, rows)


def sequences(shard: Path, batch: int, context: int) -> Batches:
    tokens = torch.tensor(
        np.fromfile(shard, np.uint8 if shard.suffix == ".md" else np.uint16)
    ).long()
    while True:
        starts = torch.randint(len(tokens) - context, (batch, 1))
        windows = tokens[starts + torch.arange(context + 1)]
        yield windows[:, :-1].contiguous(), windows[:, 1:].flatten()


class Pretrained(nn.Module):
    def __init__(self, folder: str, lora: int) -> None:
        import peft
        import transformers

        super().__init__()
        config = transformers.AutoConfig.from_pretrained(folder, use_cache=False)
        config.activation_function = "gelu_pytorch_tanh"  # GPT-2's, as one kernel.
        is_gpt = config.model_type == "gpt2"
        # bf16 is the quicker only on a CPU with instructions for it.
        narrow = lora and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
        base = transformers.AutoModelForCausalLM.from_pretrained(
            folder, config=config, dtype=torch.bfloat16 if narrow else torch.float32
        )
        adapters = peft.LoraConfig(
            r=lora or 1, lora_alpha=lora or 1, target_modules="all-linear", fan_in_fan_out=is_gpt
        )
        self.model: nn.Module = peft.get_peft_model(base, adapters) if lora else base
        self.eval()

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.model(tokens).logits
        return logits


def build(args: argparse.Namespace) -> tuple[nn.Module, Batches]:
    if args.model.startswith("mlp"):
        return mlp(), images(args.data, args.batch, (28 * 28,))
    if args.model.startswith("cnn"):
        return cnn(), images(args.data, args.batch, (1, 28, 28))
    model = Gpt() if args.model.startswith("gpt") else Pretrained(args.model, args.lora)
    return model, sequences(args.data, args.batch, args.context)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    for name in ("batch", "steps", "threads", "context", "lora"):
        parser.add_argument(name, type=int)
    parser.add_argument("lr", type=float)
    args = parser.parse_args()
    torch.set_flush_denormal(True)
    torch.set_num_threads(args.threads)
    torch.manual_seed(1)
    model, batches = build(args)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, args.lr, (0.9, 0.95), weight_decay=0.01, fused=True)

    def loss_of(inputs: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(model(inputs).flatten(0, -2), targets)

    forward = torch.compile(loss_of) if args.compile else loss_of
    for _ in sys.stdin:
        start = time.perf_counter()
        for _ in range(args.steps):
            optimizer.zero_grad()
            loss = forward(*next(batches))
            torch.autograd.backward(loss)
            optimizer.step()
        print(time.perf_counter() - start, loss.item(), flush=True)


if __name__ == "__main__":
    main()
