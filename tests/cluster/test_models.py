"""Each kind of model in a small cluster, and the commands that use the result."""

import json
import math

import pytest
from harness import finish_together, rumor, write_fashion_sample
from language import greedy, output_of, write_text
from safetensors import safe_open

GPT = "gpt:layers=1,heads=2,dim=32,context=16"
ALONE = ("--listen", "127.0.0.1:0", "--threads", 1)


def job_of(folder):
    with safe_open(folder / "model.safetensors", "numpy") as file:
        return json.loads(file.metadata()["job"])


@pytest.mark.no_asan
@pytest.mark.parametrize(
    "job",
    [
        {"model": "cnn:4,8", "dropout": 0.1, "clip": 5},
        {"model": "resnet:8", "augment": "shift,flip"},
    ],
    ids=["cnn", "resnet"],
)
def test_image_models_learn_together_as_well_as_alone(cluster, tmp_path, job):
    data = cluster.defaults["data"] = write_fashion_sample(tmp_path / "images", 600, 300)
    cluster.defaults |= {"batch": 8, "random_seed": 3}
    alone = cluster.start("alone", samples=2000, **job)
    nodes = cluster.form(2, samples=2000, **job)
    done = finish_together(nodes)[0]
    assert done["accuracy"] > 0.6 and done["eval_loss"] < 1.25 * alone.finish()["eval_loss"]
    assert job.items() <= job_of(nodes[1].dir).items()
    shown = output_of("eval", "--dir", nodes[1].dir, "--data", data)
    assert f"accuracy   {done['accuracy']:.4f}" in shown
    assert "rumor predict" in rumor("generate", "--dir", nodes[1].dir).stderr


@pytest.mark.no_asan
def test_the_demo_trains_a_gpt_that_writes_past_its_context(tmp_path):
    text = write_text(tmp_path / "text.txt", lines=2000)
    flags = ("--nodes", 2, "--dir", tmp_path / "demo", "--data", text, "--model", GPT)
    shown = output_of("demo", *flags, "--samples", 8000)
    assert "eval_loss" in shown and "rumor generate" in shown
    state = tmp_path / "demo/node-1"
    done = json.loads((state / "log.jsonl").read_text().splitlines()[-1])
    assert done["eval_loss"] < math.log(256) / 8 and "accuracy" not in done
    assert job_of(state)["optimizer"] == "muon"

    words = greedy(state, "the dog", 150).split()[:-1]
    assert len(words) > 20 and set(words) <= set(text.read_text().split())
    drawn = [output_of("generate", "--dir", state, "--random-seed", seed) for seed in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]
    long = rumor("generate", "--dir", state, "--prompt", "the cat\x1b sees a dog.\nthe")
    assert long.stdout.startswith("the cat\ufffd sees") and "last 16 of" in long.stderr


def test_accumulated_batches_make_one_step(cluster):
    job = {"model": "mlp:8", "optimizer": "sgd", "samples": 240}
    whole = cluster.start("whole", batch=24, **job).finish()
    parts = cluster.start("parts", batch=8, accumulate=3, **job).finish()
    assert whole["step"] == parts["step"] == 10
    assert parts["eval_loss"] == pytest.approx(whole["eval_loss"], rel=1e-4)


def test_context_sizes_the_default_model(tmp_path):
    shown = output_of("inspect", write_text(tmp_path / "text.txt"), "--context", 100)
    assert "context=100," in shown and json.loads(shown.splitlines()[-1])["shape"] == [100]


def test_the_profile_accounts_for_every_layer(sample):
    shown = output_of("inspect", sample, "--model", "cnn:4,8", "--profile", "--batch", 8)
    rows = [line.split() for line in shown.splitlines() if line.endswith("%")]
    assert sum(float(row[-1][:-1]) for row in rows) == pytest.approx(100, abs=1)
    convolutions, dense = 4 * 9 + 4 + 8 * 4 * 9 + 8, 7 * 7 * 8 * 128 + 128 + 128 * 10 + 10
    assert sum(int(row[-4]) for row in rows[:-1]) == convolutions + dense
    assert f"parameters  {convolutions + dense}\n" in shown


def test_the_join_command_names_the_next_shard(tmp_path, sample):
    flags = ("--data", sample, "--shard", "0/3", "--split", "label", "--samples", 1)
    result = rumor("run", "--dir", tmp_path / "state", *flags, *ALONE)
    assert "--data PATH --shard 1/3 --split label --seed" in result.stderr


def test_a_demo_that_cannot_start_leaves_nothing(tmp_path):
    for place in ((), ("--dir", tmp_path / "demo")):
        result = rumor("demo", "--data", tmp_path / "absent", *place, env={"TMPDIR": str(tmp_path)})
        assert result.returncode == 2 and not list(tmp_path.iterdir())
