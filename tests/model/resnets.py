"""ResNets with random weights in the folders of timm and transformers, and what they compute."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import timm
import torch
from harness import RUMOR, clean_environment
from safetensors.torch import load_file, save_file

MEAN, STD = (0.4, 0.5, 0.6), (0.3, 0.25, 0.2)


def unsettle(model: Any) -> Any:
    """New batch norms all look alike, and some have a weight of 0, which would hide mistakes."""
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.weight.data.uniform_(0.5, 1)
            norm.bias.data.normal_(0, 0.1)
            norm.running_mean.normal_(0, 0.1)
            norm.running_var.uniform_(0.5, 1.5)
    return model.eval()


def save_timm(folder: Path, name: str) -> Any:
    torch.manual_seed(1)
    model = unsettle(timm.create_model(name, num_classes=7))
    images = {"input_size": [3, 32, 32], "crop_pct": 0.8, "interpolation": "bicubic"}
    config = {"architecture": name, "num_classes": 7}
    folder.mkdir()
    (folder / "config.json").write_text(
        json.dumps(config | {"pretrained_cfg": images | {"mean": MEAN, "std": STD}})
    )
    save_file(model.state_dict(), folder / "model.safetensors")
    return model


def save_transformers(folder: Path, **sizes: Any) -> Any:
    import transformers  # It takes seconds, and the GPUs' tests do without it.

    torch.manual_seed(1)
    model = unsettle(
        transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=7, **sizes))
    )
    model.save_pretrained(folder)
    processor = {"image_processor_type": "ConvNextImageProcessor", "resample": 2, "crop_pct": 0.8}
    (folder / "preprocessor_config.json").write_text(
        json.dumps(processor | {"size": 32, "image_mean": MEAN, "image_std": STD})
    )
    return model


def compare(
    model: Any,
    folder: Path,
    pixels: torch.Tensor,
    scratch: Path,
    device: str = "cpu",
    env: Mapping[str, str] | None = None,
    mean: tuple[float, ...] = MEAN,
    std: tuple[float, ...] = STD,
) -> tuple[float, float]:
    """The largest error of a logit, and that of a tensor's gradient in proportion to its norm."""
    samples, height, width, _ = pixels.shape
    path = scratch / "gradients.safetensors"
    command = [RUMOR.with_name("resnet_probe"), device, folder, height, width, samples, path]
    result = subprocess.run(
        [str(word) for word in command],
        input=pixels.numpy().tobytes(),
        env=clean_environment(env),
        capture_output=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    ours = torch.frombuffer(bytearray(result.stdout), dtype=torch.float32).view(samples, -1)
    output = model(((pixels / 255 - torch.tensor(mean)) / torch.tensor(std)).permute(0, 3, 1, 2))
    logits = getattr(output, "logits", output)
    model.zero_grad()
    (logits.square().sum() / 2).backward()
    gradients = load_file(path)
    errors = [(gradients[n] - p.grad).norm() / p.grad.norm() for n, p in model.named_parameters()]
    return float((ours - logits.detach()).abs().max()), float(torch.stack(errors).max())


def noise(samples: int, height: int, width: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(2)
    return torch.randint(256, (samples, height, width, 3), dtype=torch.uint8, generator=generator)
