"""DP-SGD by Opacus, with rumor's model, optimizer and schedule. Only its steps are timed, and
batches are cut straight from tensors, which is far quicker than its DataLoader."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
import torch
from opacus import PrivacyEngine  # type: ignore[import-untyped]

from bench.privacy.census import Rows
from bench.privacy.trial import DELTA, EPOCHS, EPSILON, WIDTHS, Choice, Outcome

Tensors = dict[str, tuple[torch.Tensor, torch.Tensor]]


def encode(parts: dict[str, Rows]) -> Tensors:
    """Scaling and categories come from the public rows, as rumor's do."""
    public = np.array(parts["public"]).T
    tensors = {}
    for name, rows in parts.items():
        *columns, labels = np.array(rows).T
        inputs = []
        for column, known in zip(columns, public, strict=False):
            if known[0].isdigit():
                numbers = known.astype(float)
                inputs.append((column.astype(float)[:, None] - numbers.mean()) / numbers.std())
            else:
                inputs.append(column[:, None] == np.unique(known))
        x = torch.tensor(np.hstack(inputs), dtype=torch.float32)
        tensors[name] = x, torch.tensor(labels == ">50K").long()
    return tensors


def schedule(fraction: float) -> float:
    return max(fraction / 0.03, 0.01) if fraction < 0.03 else (1 - fraction) / 0.97


def train(tensors: Tensors, choice: Choice, seed: int, mode: str) -> Outcome:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    x, y = tensors["train"]
    sizes = [x.shape[1], *WIDTHS, 2]
    layers = map(torch.nn.Linear, sizes, sizes[1:])
    model = torch.nn.Sequential(*[p for layer in layers for p in (layer, torch.nn.ReLU())][:-1])
    criterion: Any = torch.nn.CrossEntropyLoss()
    engine = PrivacyEngine(accountant="rdp")
    network, optimizer, *rest, loader = engine.make_private_with_epsilon(
        module=model,
        optimizer=torch.optim.AdamW(model.parameters(), fused=True),
        criterion=criterion,
        data_loader=torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), choice.batch),
        target_epsilon=EPSILON,
        target_delta=DELTA,
        epochs=EPOCHS,
        max_grad_norm=1,
        grad_sample_mode=mode,
    )
    criterion = rest[0] if rest else criterion
    steps = EPOCHS * len(loader)
    began = time.process_time()
    for step, rows in enumerate(rows for _ in range(EPOCHS) for rows in loader.batch_sampler):
        optimizer.param_groups[0]["lr"] = choice.lr * schedule(step / steps)
        optimizer.zero_grad()
        index = torch.tensor(rows)
        criterion(network(x[index]), y[index]).backward()
        optimizer.step()
    cpu_s = time.process_time() - began

    def accuracy(part: str) -> float:
        inputs, labels = tensors[part]
        with torch.no_grad():
            return float((model.eval()(inputs).argmax(1) == labels).double().mean())

    return Outcome(accuracy("validation"), accuracy("test"), engine.get_epsilon(DELTA), cpu_s)
