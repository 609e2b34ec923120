"""A pretrained ResNet's head at a private site."""

import numpy as np
import pytest
from harness import rumor
from PIL import Image

pytestmark = [pytest.mark.xdist_group("torch"), pytest.mark.no_asan]


def write_photos(folder, count, rng):
    for i in range(count):
        pixels = rng.integers(0, 60, (32, 32, 3), dtype="u1") + np.uint8(190 * (i % 2))
        (folder / str(i % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{i % 2}/{i}.bmp")


def test_only_a_head_may_learn_and_its_steps_are_clipped(tmp_path):
    from resnets import save_timm
    from safetensors.numpy import load_file

    save_timm(tmp_path / "base", "resnet18")
    rng = np.random.default_rng(0)
    write_photos(tmp_path / "secret", 100, rng)
    write_photos(tmp_path / "public", 4, rng)

    def run(name, *flags):
        return rumor(
            *("run", "--listen", "127.0.0.1:0", "--threads", 1, "--dir", name, "--model", "base"),
            *("--data", "secret", "--eval-data", "public", "--dp-public", "public"),
            *("--dp-epsilon", 100, "--batch", 64, "--samples", 64, *flags),
            cwd=tmp_path,
        )

    whole = run("whole")
    assert whole.returncode == 2 and "--head-only" in whole.stderr
    head = run("head", "--head-only")
    assert head.returncode == 0, head.stderr
    base = load_file(tmp_path / "base/model.safetensors")
    state = load_file(tmp_path / "head/checkpoint.safetensors")
    # After one step, the first moment is a tenth of the gradient, whose noise has a norm near 0.06.
    moments = [tensor.ravel() for name, tensor in state.items() if ".exp_avg." in name]
    assert sum(map(len, moments)) == 2 * 513
    assert 0.03 < 10 * np.linalg.norm(np.concatenate(moments)) < 1.5
    for name, tensor in load_file(tmp_path / "head/model.safetensors").items():
        assert name.startswith("fc.") or np.array_equal(tensor, base[name]), name
