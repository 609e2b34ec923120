"""Losses, gradients and optimizer steps match PyTorch's, which works in double precision here."""

import os
import struct
import subprocess
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.testing import assert_close

BUILD = Path(os.environ.get("RUMOR_BUILD", Path(__file__).parents[2] / "build/dev")).resolve()
SHAPE = (9, 15)
CLASSES = 7


class Mlp(nn.Module):
    def __init__(self, hidden: tuple[int, ...]) -> None:
        super().__init__()
        widths = (SHAPE[0] * SHAPE[1], *hidden, CLASSES)
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(widths))
        self.spec = "mlp:" + ",".join(map(str, hidden)) if hidden else "linear"

    def forward(self, images: Tensor) -> Tensor:
        x = images.flatten(1).double() / 255
        for index, layer in enumerate(self.layers):
            x = layer(x.relu() if index else x)
        return x


@dataclass
class Result:
    losses: list[float]
    eval_loss: float
    accuracy: float
    tensors: dict[str, Tensor]


class Job:
    """One model and data set, both in memory and as files."""

    def __init__(self, folder: Path, hidden: tuple[int, ...]) -> None:
        torch.manual_seed(0)
        self.folder = folder
        self.train = self.make_split("train", 53)
        self.test = self.make_split("t10k", 101)
        self.model = Mlp(hidden)
        save_file(self.model.state_dict(), folder / "start.safetensors")
        self.model.double()

    def make_split(self, prefix: str, count: int) -> tuple[Tensor, Tensor]:
        images = torch.randint(256, (count, *SHAPE))
        labels = torch.arange(count) % CLASSES
        for name, values in (("images-idx3", images), ("labels-idx1", labels)):
            header = struct.pack(f">{1 + values.dim()}I", 0x800 + values.dim(), *values.shape)
            body = bytes(values.flatten().tolist())
            (self.folder / f"{prefix}-{name}-ubyte").write_bytes(header + body)
        return images, labels

    def loss(self, split: tuple[Tensor, Tensor]) -> Tensor:
        return nn.functional.cross_entropy(self.model(split[0]), split[1])

    def run_rumor(self, optimizer: str, lr: float, steps: int) -> Result:
        command = [str(BUILD / "train_steps"), ".", self.model.spec, optimizer, str(lr), str(steps)]
        output = subprocess.check_output(command, cwd=self.folder, timeout=60)
        *losses, eval_loss, accuracy = map(float, output.split())
        saved = load_file(self.folder / "end.safetensors")
        return Result(losses, eval_loss, accuracy, {k: v.double() for k, v in saved.items()})


@pytest.mark.parametrize("hidden", [(), (67,), (256, 128)], ids=str)
def test_loss_and_gradients_match(tmp_path: Path, hidden: tuple[int, ...]) -> None:
    job = Job(tmp_path, hidden)
    result = job.run_rumor("sgd", lr=0.0, steps=1)
    loss = job.loss(job.train)
    torch.autograd.backward(loss)
    assert result.losses == pytest.approx([loss.item()], rel=1e-6)
    for name, parameter in job.model.named_parameters():
        # After one step, the momentum is the gradient.
        gradient = result.tensors[f"optimizer.momentum_buffer.{name}"]
        assert_close(gradient, parameter.grad, rtol=1e-4, atol=1e-7)


# Narrow layers make it unlikely that rounding tips a ReLU, after which the runs would part ways.
@pytest.mark.parametrize("hidden", [(), (35, 18)], ids=str)
@pytest.mark.parametrize("kind", ["adamw", "sgd"])
def test_eight_steps_match(tmp_path: Path, hidden: tuple[int, ...], kind: str) -> None:
    job = Job(tmp_path, hidden)
    parameters = job.model.parameters()
    optimizer: torch.optim.Optimizer
    if kind == "adamw":
        optimizer = torch.optim.AdamW(
            parameters, lr=4e-3, betas=(0.9, 0.95), eps=1e-3, weight_decay=0.01
        )
    else:
        optimizer = torch.optim.SGD(parameters, lr=0.05, momentum=0.9)
    result = job.run_rumor(kind, optimizer.defaults["lr"], steps=8)

    for our_loss in result.losses:
        loss = job.loss(job.train)
        assert our_loss == pytest.approx(loss.item(), rel=1e-5)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
    for name, parameter in job.model.named_parameters():
        # Adam magnifies the rounding of a gradient near zero, so a few weights stray further.
        error = (result.tensors[name] - parameter).abs()
        assert error.mean() < 2e-6 and error.max() < 1e-4

    hits = job.model(job.test[0]).argmax(1) == job.test[1]
    assert result.accuracy == pytest.approx(hits.double().mean().item())
    assert result.eval_loss == pytest.approx(job.loss(job.test).item(), rel=1e-5)
