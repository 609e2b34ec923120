"""A site of several ranks, as one member. Every rank runs the same three lines.

torchrun --standalone --nproc-per-node 2 torchrun_ddp.py SEED OUT DIGIT...
trains on those digits, and tests on all ten
"""

import sys

import rumor  # 1
import torch
import torch.distributed as dist
from sklearn.datasets import load_digits  # type: ignore[import-untyped]
from torch import nn

dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
seed, out, *digits = sys.argv[1:]
images, labels = map(torch.tensor, load_digits(return_X_y=True))
images, held_out = images.float() / 16, torch.arange(len(labels)) % 5 == 0
own = torch.isin(labels, torch.tensor([int(digit) for digit in digits])) & ~held_out
x, y = images[own][rank::ranks], labels[own][rank::ranks]
layers = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
model = nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

node = rumor.wrap(optimizer, model, seed=seed, rows=int(own.sum()))  # 2
for _ in range(200):
    rows = torch.randint(len(y), (16,))
    optimizer.zero_grad()
    torch.autograd.backward(nn.functional.cross_entropy(model(x[rows]), y[rows]))
    optimizer.step()
node.finish()  # 3

accuracy = (layers(images[held_out]).argmax(1) == labels[held_out]).float().mean()
print(f"rank {rank}: accuracy on all ten digits: {accuracy:.1%}")
torch.save(layers.state_dict(), f"{out}-{rank}.pt")
dist.destroy_process_group()
