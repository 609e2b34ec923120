"""A pretrained ResNet on PoCL, beside timm. The CUDA stand-in takes too long."""

import pytest
from resnets import compare, noise, save_timm

pytestmark = [pytest.mark.no_asan, pytest.mark.xdist_group("opencl")]


def test_logits_and_gradients_match_timm(opencl, tmp_path):
    folder = tmp_path / "base"
    model = save_timm(folder, "resnet18")
    logits, gradients = compare(model, folder, noise(1, 19, 22), tmp_path, opencl.name, opencl.env)
    assert logits < 1e-3 and gradients < 1e-2
