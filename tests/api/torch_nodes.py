"""For test_torch.py: three processes start together, a fourth joins late, and one is killed. They
are forked, so that PyTorch is imported once."""

import multiprocessing
import sys
import time
from pathlib import Path

import rumor
import torch
from harness import PATIENCE_S
from torch import nn

WORDS, LENGTH = 12, 5
context = multiprocessing.get_context("fork")


class Echo(nn.Module):
    """Learns to name the first word of a sequence. It has one of everything that is awkward."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(WORDS, 16)
        self.mix = nn.Conv2d(16, 16, (1, 3), padding=(0, 1)).to(memory_format=torch.channels_last)
        self.norm = nn.BatchNorm2d(16)
        self.frozen = nn.Linear(16, 16).requires_grad_(False)
        self.low = nn.Linear(16, 16, dtype=torch.bfloat16)
        self.head = nn.Linear(16, WORDS, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("mask", torch.tensor([0.0] * (WORDS - 1) + [-torch.inf]))
        self.register_buffer("calls", torch.tensor(0))
        self.register_buffer("cache", torch.rand(3), persistent=False)

    def forward(self, words):
        self.calls = self.calls + 1
        x = self.norm(self.mix(self.embed(words).transpose(1, 2).unsqueeze(2)))[:, :, 0, 0]
        return self.head(self.low(self.frozen(x).bfloat16()).float()) + self.mask


def sequences(count):
    return torch.randint(WORDS - 1, (count, LENGTH))


def train(name, seed, folder, least_steps, trained, may_end, wait_for):
    torch.manual_seed(ord(name))
    model = Echo()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5000)
    node = rumor.wrap(optimizer, model, seed=seed, wait_for=wait_for, exchange_every=5)
    torch.save(model.state_dict(), folder / f"{name}-first.pt")
    while node.figures.steps < least_steps or not may_end.is_set():
        words = sequences(32)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(words), words[:, 0])
        loss.backward()
        optimizer.step()
        scheduler.step()
        node.report(loss=loss)
        if node.figures.steps >= least_steps:
            trained.set()
            time.sleep(0.01)
    node.finish()
    torch.save(model.state_dict(), folder / f"{name}-last.pt")
    words = sequences(500)
    accuracy = (model.eval()(words).argmax(1) == words[:, 0]).float().mean()
    assert accuracy > 0.9 and node.figures.exchanges > 3, (accuracy, node.figures)
    assert model.head.weight is model.embed.weight
    assert scheduler.get_last_lr()[0] < 0.01


def main(seed, folder):
    torch.set_num_threads(1)
    torch.optim.SGD([torch.zeros(1)])  # The first optimizer imports a great deal.
    may_end = context.Event()

    def start(name, steps, wait_for):
        trained = context.Event()
        # The event of one that will be killed is its own, or it could die holding the lock.
        end = context.Event() if name == "k" else may_end
        arguments = (name, seed, folder, steps, trained, end, wait_for)
        process = context.Process(target=train, args=arguments, daemon=True)
        process.start()
        return process, trained

    killed, killed_trained = start("k", 20, 3)
    (a, a_trained), (b, _) = start("a", 100, 3), start("b", 160, 3)
    assert killed_trained.wait(PATIENCE_S) and a_trained.wait(PATIENCE_S)
    late, late_trained = start("l", 30, 1)
    assert late_trained.wait(PATIENCE_S)
    killed.kill()
    may_end.set()
    for process in (a, b, late):
        process.join(PATIENCE_S)
        assert process.exitcode == 0


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
