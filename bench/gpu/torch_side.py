"""PyTorch's side of bench/gpu, with its data on the device, TF32 and fused AdamW. The GPT runs in
bf16 under torch.compile, and LoRA in bf16 by transformers and PEFT, both with the fastest kernel
for attention. The others run eagerly. It takes the arguments of speed.c, and answers alike."""

import argparse
import importlib.util
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy, linear, scaled_dot_product_attention

from bench.common.models import Batches, Block, cnn, mlp


def sizes_of(spec: str) -> dict[str, int]:
    return {key: int(value) for key, value in (p.split("=") for p in spec.split(":")[1].split(","))}


def device_named(name: str) -> torch.device:
    return torch.device(name if name.startswith("cuda") and torch.cuda.is_available() else "cpu")


class Gpt(nn.Module):
    def __init__(self, sizes: dict[str, int]) -> None:
        super().__init__()
        dim, words = sizes["dim"], -(-sizes["vocab"] // 64) * 64  # Padded, as rumor does inside.
        self.wte, self.wpe = nn.Embedding(words, dim), nn.Embedding(sizes["context"], dim)
        blocks = (Block(dim, sizes["heads"]) for _ in range(sizes["layers"]))
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(dim))
        for table in (self.wte, self.wpe):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, tokens: Tensor) -> Tensor:
        return linear(self.blocks(self.wte(tokens) + self.wpe.weight), self.wte.weight)


class AdaptedLlama(nn.Module):
    def __init__(self, sizes: dict[str, int], rank: int, dtype: torch.dtype) -> None:
        super().__init__()
        peft, transformers = map(importlib.import_module, ("peft", "transformers"))
        config = transformers.LlamaConfig(
            vocab_size=sizes["vocab"],
            hidden_size=sizes["dim"],
            intermediate_size=sizes["mlp"],
            num_hidden_layers=sizes["layers"],
            num_attention_heads=sizes["heads"],
            num_key_value_heads=sizes["kv-heads"],
            use_cache=False,
        )
        base = transformers.LlamaForCausalLM(config).to(dtype)
        self.model = peft.get_peft_model(base, peft.LoraConfig(r=rank, target_modules="all-linear"))

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.model(tokens).logits
        return logits


def fastest_attention(sizes: dict[str, int], batch: int) -> SDPBackend:
    shape = (batch, sizes["heads"], sizes["context"], sizes["dim"] // sizes["heads"])
    x = torch.randn(shape, dtype=torch.bfloat16, requires_grad=True)

    def seconds(backend: SDPBackend) -> float:
        start = time.perf_counter()
        try:
            with sdpa_kernel(backend):
                for _ in range(20):
                    y = scaled_dot_product_attention(x, x, x, is_causal=True)
                    torch.autograd.backward(y, y)
        except RuntimeError:  # It does not serve this card or shape.
            return float("inf")
        y.sum().item()
        return time.perf_counter() - start

    backends = (SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION)
    return min(backends, key=lambda backend: min(seconds(backend), seconds(backend)))


def optimizers_for(model: nn.Module, name: str) -> list[torch.optim.Optimizer]:
    trained = {key: weight for key, weight in model.named_parameters() if weight.requires_grad}
    hidden = [key for key, weight in trained.items() if "blocks" in key and weight.ndim == 2]
    muon = [torch.optim.Muon([trained.pop(key) for key in hidden], 3e-4)] if name == "muon" else []
    return [*muon, torch.optim.AdamW(trained.values(), 3e-4, (0.9, 0.95), fused=True)]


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
    parser.add_argument("optimizer")
    for name in ("lora", "batch", "steps", "context"):
        parser.add_argument(name, type=int)
    args = parser.parse_args()
    if args.lora and not importlib.util.find_spec("peft"):
        print("none: PEFT is not installed")
        return
    device = device_named(args.device)
    if device.type == "cpu" and args.context > 64:  # It would take hours, and prove nothing.
        print("none: it has no GPU")
        return
    torch.set_default_device(device)
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(1)
    fast = device.type == "cuda" and args.context > 0 and torch.cuda.is_bf16_supported(False)
    attention, model = [SDPBackend.FLASH_ATTENTION, SDPBackend.MATH], nn.Module()
    if args.context:
        sizes, dtype = sizes_of(args.model), torch.bfloat16 if fast else torch.float32
        model = AdaptedLlama(sizes, args.lora, dtype) if args.lora else Gpt(sizes)
        batches = sequences(args.data, args.batch, args.context)
        if fast:  # A later run must choose the same, or what was compiled is of no use to it.
            choice = args.data.with_name(f"attention-{sizes['dim']}")
            if not choice.exists():
                choice.write_text(fastest_attention(sizes, args.batch).name)
            attention = [getattr(SDPBackend, choice.read_text())]
    else:
        model, shape = (mlp(), (28 * 28,)) if args.model.startswith("mlp") else (cnn(), (1, 28, 28))
        batches = images(args.data, args.batch, shape)
    ready = [next(batches) for _ in range(args.steps)]  # So that their cost is not counted.
    torch.set_default_device(None)  # It slows every call.
    optimizers = optimizers_for(model, args.optimizer)

    def loss_of(inputs: Tensor, targets: Tensor) -> Tensor:
        with torch.autocast(device.type, torch.bfloat16, enabled=fast):
            return cross_entropy(model(inputs).flatten(0, -2), targets)

    compiles = fast and not args.lora
    forward = torch.compile(loss_of) if compiles else loss_of

    def step(batch: tuple[Tensor, Tensor]) -> Tensor:
        model.zero_grad()
        loss = forward(*batch)
        torch.autograd.backward(loss)
        for optimizer in optimizers:
            optimizer.step()
        return loss

    with sdpa_kernel(attention):
        step(ready[0]).item()
        paths = ["compiled" if compiles else "eager", *(["bf16", attention[0].name] * fast)]
        print(f"{device.type}, PyTorch {torch.__version__},", ", ".join(paths), flush=True)
        for _ in sys.stdin:
            start = time.perf_counter()
            last = [step(batch).detach() for batch in ready][-1].item()  # Waits for the device.
            print(time.perf_counter() - start, last, flush=True)


if __name__ == "__main__":
    main()
