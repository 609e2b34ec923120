"""An ordinary PyTorch script, and the three lines that make it a node.

python fashion.py SEED CLASS...    trains on those classes of Fashion-MNIST, and tests on all
"""

import gzip
import sys
from pathlib import Path

import rumor  # 1
import torch
from torch import nn

FOLDER = Path("/usr/share/datasets/fashion-mnist")


def load(part: str) -> tuple[torch.Tensor, torch.Tensor]:
    def read(name: str, header: int) -> torch.Tensor:
        data = gzip.decompress((FOLDER / f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(data), dtype=torch.uint8, offset=header)

    return read("images-idx3", 16).view(-1, 784) / 255, read("labels-idx1", 8).long()


seed, *classes = sys.argv[1:]
images, labels = load("train")
own = torch.isin(labels, torch.tensor([int(name) for name in classes]))
images, labels = images[own], labels[own]
model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

node = rumor.wrap(optimizer, model, seed=seed)  # 2
for _ in range(2000):
    rows = torch.randint(len(labels), (64,))
    optimizer.zero_grad()
    torch.autograd.backward(nn.functional.cross_entropy(model(images[rows]), labels[rows]))
    optimizer.step()
node.finish()  # 3

images, labels = load("t10k")
print(f"accuracy on all ten classes: {(model(images).argmax(1) == labels).float().mean():.1%}")
