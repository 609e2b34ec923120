"""Pretrained ResNets, beside timm and transformers."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
import timm
import torch
from harness import finish_together, rumor
from PIL import Image
from resnets import compare, noise, save_timm, save_transformers
from safetensors import safe_open
from safetensors.torch import load_file

pytestmark = [pytest.mark.no_asan, pytest.mark.xdist_group("resnets")]

ALONE = ("--listen", "127.0.0.1:0", "--threads", 1)
COLOURS = {"blue": (40, 40, 200), "green": (40, 200, 40), "red": (200, 40, 40)}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base") / "resnet18"
    save_timm(folder, "resnet18")
    return folder


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(1)
    for part, count in ("train", 8), ("val", 2):
        for name, colour in COLOURS.items():
            (folder / part / name).mkdir(parents=True)
            for i in range(count):
                pixels = (colour + rng.integers(-40, 40, (50, 64 + i, 3))).astype(np.uint8)
                Image.fromarray(pixels).save(folder / part / name / f"{i}.png")
    return folder


def succeed(*args):
    result = rumor(*args)
    assert result.returncode == 0, result.stderr
    return result.stdout


def job_of(folder):
    with safe_open(folder / "model.safetensors", "pt") as file:
        return next(json.loads(text) for text in file.metadata().values() if '"schema"' in text)


def assert_predicts_alike(folder, photos, logits_of, names):
    table = succeed("predict", "--dir", folder, "--data", photos / "val")
    rows = list(csv.reader(io.StringIO(table)))[1:]
    assert len(rows) == 6
    for file, name, probability in rows:
        with torch.no_grad():
            theirs = logits_of(Image.open(photos / "val" / file))[0].softmax(0)
        assert name == names[int(theirs.argmax())]
        assert 0.35 < float(probability) == pytest.approx(float(theirs.max()), abs=2e-3)


@pytest.mark.parametrize("name", ["resnet18", "resnet34", "resnet50"])
def test_logits_and_gradients_match_timm(tmp_path, name):
    model = save_timm(tmp_path / name, name)
    logits, gradients = compare(model, tmp_path / name, noise(2, 37, 42), tmp_path)
    assert logits < 1e-3 and gradients < 1e-2


def test_three_sites_with_a_class_each_keep_the_statistics(cluster, tmp_path, base, photos):
    cluster.defaults |= {"data": photos, "split": "label", "wait_for": 3, "batch": 6}
    first = cluster.start("a", model=base, shard="0/3", samples=24, lr=1e-3, keep="last")
    others = [cluster.start(f"n{i}", shard=f"{i}/3", seed=first.address) for i in (1, 2)]
    finish_together([first, *others])
    shutil.rmtree(others[0].dir / "base")
    before, after = (load_file(f / "model.safetensors") for f in (base, others[0].dir))
    for name in after.keys() - {"fc.weight", "fc.bias"}:
        assert torch.equal(before[name], after[name]) == ("running" in name), name
    assert job_of(first.dir)["version"] == 2

    model = timm.create_model(f"local-dir:{others[0].dir}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    names = model.pretrained_cfg["label_names"]
    assert_predicts_alike(others[0].dir, photos, lambda image: model(transform(image)[None]), names)


def test_a_joiner_fetches_the_backbone_and_only_the_head_learns(cluster, base, photos):
    cluster.defaults |= {"data": photos, "wait_for": 2}
    first = cluster.start("a", model=base, head_only=True, shard="0/2", samples=160)
    second = cluster.start("b", shard="1/2", seed=first.address)
    ends = finish_together([first, second])
    assert "fetched model.safetensors" in second.stderr and ends[1]["accuracy"] == 1
    before, after = (load_file(f / "model.safetensors") for f in (base, second.dir))
    backbone = [n for n in before if not n.startswith("fc.") and "num_batches" not in n]
    assert all(torch.equal(before[name], after[name]) for name in backbone)
    resumed = cluster.start("b", shard="1/2", wait_for=1, samples=170, extend=True)
    assert resumed.wait("eval")["eval_loss"] == pytest.approx(ends[1]["eval_loss"], rel=0.2)


def test_a_folder_of_transformers_is_tuned_at_another_size_and_loads_back(tmp_path, photos):
    import transformers

    base, tuned = tmp_path / "base", tmp_path / "tuned"
    sizes = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
    logits, gradients = compare(save_transformers(base, **sizes), base, noise(1, 33, 33), tmp_path)
    assert logits < 1e-3 and gradients < 1e-2
    flags = ("--head-only", "--image-size", 40, "--samples", 96, "--optimizer", "adamw")
    succeed("run", "--data", photos, "--model", base, "--dir", tuned, *flags, *ALONE)
    both = json.loads(succeed("eval", "--alone", "--json", "--dir", tuned, "--data", photos))
    assert both["alone"]["eval_loss"] == pytest.approx(both["shared"]["eval_loss"], rel=0.05)
    model, report = transformers.AutoModelForImageClassification.from_pretrained(
        tuned, output_loading_info=True
    )
    assert all("num_batches" in name for names in report.values() for name in names), report
    processor = transformers.AutoImageProcessor.from_pretrained(tuned)

    def logits_of(image):
        return model(**processor(image, return_tensors="pt")).logits

    assert_predicts_alike(tuned, photos, logits_of, model.config.id2label)


TRANSFORMERS = {"architecture": None, "model_type": "resnet"}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"architecture": "resnet18d"}, "resnet18d"),
        ({"architecture": "resnext50_32x4d"}, "resnext50_32x4d"),
        ({"global_pool": "max"}, "global_pool"),
        ({"model_args": {"output_stride": 8}}, "output_stride"),
        ({"pretrained_cfg": {"input_size": [1, 32, 32]}}, "input_size"),
        ({"pretrained_cfg": {"input_size": [3, 32, 32], "crop_mode": "squash"}}, "crop_mode"),
        (TRANSFORMERS | {"depths": [3, 4, 23, 3]}, "depths"),
        (TRANSFORMERS | {"downsample_in_bottleneck": True}, "downsample_in_bottleneck"),
        (TRANSFORMERS | {"hidden_act": "gelu"}, "hidden_act"),
        (TRANSFORMERS, "size"),
    ],
)
def test_another_computation_is_refused_by_name(tmp_path, base, photos, change, named):
    config = json.loads((base / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | change))
    (tmp_path / "preprocessor_config.json").write_text("{}")
    (tmp_path / "model.safetensors").symlink_to(base / "model.safetensors")
    result = rumor("inspect", photos, "--model", tmp_path)
    assert result.returncode == 2 and named in result.stderr, result.stderr


def test_flags_that_do_not_suit_the_model_are_refused(tmp_path, base, photos, sample):
    for flags, words in (
        (("--data", photos, "--head-only"), "--head-only is for"),
        (("--data", photos, "--model", base, "--lora", 2), "--lora is for"),
        (("--data", photos, "--model", "timm-resnet:18"), "must name its folder"),
        (("--data", sample, "--model", base), "three channels"),
    ):
        result = rumor("run", "--dir", tmp_path, *flags, *ALONE)
        assert result.returncode == 2 and words in result.stderr, result.stderr


@pytest.mark.parametrize(("augment", "version"), [("flip,shift", 1), ("flip,crop", 2)])
def test_a_job_has_the_oldest_format_that_can_hold_it(tmp_path, photos, augment, version):
    flags = ("--model", "cnn:4", "--augment", augment, "--samples", 24)
    succeed("run", "--data", photos, "--dir", tmp_path, *flags, *ALONE)
    job = job_of(tmp_path)
    assert job["version"] == version and "head_only" not in job
    assert job["augment"] == ",".join(reversed(augment.split(",")))
