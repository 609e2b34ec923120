"""rumor's benchmark models, written in PyTorch at its fastest."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

Batches = Iterator[tuple[Tensor, Tensor]]
CLASSES = 10


def mlp() -> nn.Module:
    return nn.Sequential(
        *(nn.Linear(784, 256), nn.ReLU(inplace=True)),
        *(nn.Linear(256, 128), nn.ReLU(inplace=True)),
        nn.Linear(128, CLASSES),
    )


def cnn() -> nn.Module:
    """Pooling before the ReLU gives the same result for less work."""
    model: nn.Module = nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(inplace=True)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(inplace=True)),
        *(nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(inplace=True)),
        nn.Linear(128, CLASSES),
    )
    model.to(memory_format=torch.channels_last)
    return model


class Block(nn.Module):
    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.ln_1, self.ln_2 = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.qkv, self.mix = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)
        self.up, self.down = nn.Linear(dim, 4 * dim), nn.Linear(4 * dim, dim)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.ln_1(x)).unflatten(2, (3, self.heads, -1)).transpose(1, 3).unbind(2)
        attended = scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.down(gelu(self.up(self.ln_2(x)), approximate="tanh"))  # type: ignore[no-any-return]


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.wte, self.wpe = nn.Embedding(256, 128), nn.Embedding(64, 128)
        self.blocks = nn.Sequential(*(Block(128, 4) for _ in range(4)), nn.LayerNorm(128))
        for table in (self.wte, self.wpe):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, tokens: Tensor) -> Tensor:
        return nn.functional.linear(
            self.blocks(self.wte(tokens) + self.wpe.weight), self.wte.weight
        )
