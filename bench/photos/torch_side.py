"""The same tuning in timm and PyTorch, on the pooled images."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms  # type: ignore[import-untyped]

BATCH = 16


def load(folder: Path, classes: int, frozen_statistics: bool) -> Any:
    model: Any = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=classes)
    return model.to(memory_format=torch.channels_last).train(not frozen_statistics)


def stepper(
    model: Any, lr: float, clips: bool = True
) -> tuple[torch.optim.AdamW, Callable[[Any, Any], None]]:
    optimizer = torch.optim.AdamW(model.parameters(), lr, fused=True)

    def step(images: Any, labels: Any) -> None:
        optimizer.zero_grad()
        images = images.contiguous(memory_format=torch.channels_last)
        loss: Any = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        if clips:
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()

    return optimizer, step


def images_of(folder: Path, model: Any, side: int, training: bool) -> Any:
    loading: Any = timm.data
    config = loading.resolve_model_data_config(model) | {"input_size": (3, side, side)}
    steps = loading.create_transform(**config).transforms
    if training:
        crop = transforms.RandomResizedCrop(side, scale=(0.5, 1))
        steps[2:2] = [crop, transforms.RandomHorizontalFlip()]
    return DataLoader(datasets.ImageFolder(folder, transforms.Compose(steps)), BATCH, training)


def tune(folder: Path, data: Path, side: int, epochs: int, lr: float, frozen: bool) -> Any:
    torch.manual_seed(1)
    model = load(folder, len(list(data.iterdir())), frozen)
    batches = images_of(data, model, side, True)
    optimizer, step = stepper(model, lr)
    steps = epochs * len(batches)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda i: min((i + 1) / (0.03 * steps + 1), 1 - i / steps)
    )
    for _ in range(epochs):
        for images, labels in batches:
            step(images, labels)
            schedule.step()
    return model


@torch.no_grad()
def accuracy(model: Any, data: Path, side: int) -> float:
    batches = images_of(data, model.eval(), side, False)
    hits = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in batches)
    return hits / len(batches.dataset)
