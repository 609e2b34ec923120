"""The whole of Fashion-MNIST, with default settings."""

import csv
import gzip
import hashlib
import json

import numpy as np
import pytest
import torch
from harness import FASHION, finish_together, rumor
from safetensors.torch import load_file

pytestmark = pytest.mark.full_size

PROGRESS = {"step", "samples", "cluster_samples", "progress", "loss", "lr", "samples_per_s"}
PROGRESS |= {"members", "exchanges", "disagreement", "bytes_sent", "bytes_received"}
EVAL = {"step", "cluster_samples", "eval_loss", "accuracy", "balanced_accuracy", "auc"}
DONE = {"reason", "model_hash", "train_seconds", "stall_seconds", "missing_sites", "kept_progress"}
FIELDS = {
    "start": {"listen", "address", "device", "parameters"},
    "member": {"peer", "address", "state", "members"},
    "progress": PROGRESS,
    "eval": EVAL,
    "checkpoint": {"step", "path"},
    "done": PROGRESS | EVAL | DONE,
}


def run_demo(folder, *flags):
    result = rumor("demo", "--dir", folder, *flags)
    assert result.returncode == 0, result.stderr
    assert str(folder) in result.stdout
    paths = sorted(folder.glob("*/log.jsonl"))
    return [[json.loads(line) for line in path.read_text().splitlines()] for path in paths]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, run_demo(folder, "--nodes", 4, "--model", "mlp:256,128", "--epochs", 10)


def done(log):
    return next(event for event in log if event["event"] == "done")


def test_four_nodes_end_with_one_accurate_model(demo):
    folder, logs = demo
    assert [done(log)["reason"] for log in logs] == ["finished"] * 4
    assert min(done(log)["accuracy"] for log in logs) >= 0.885
    assert len({path.read_bytes() for path in folder.glob("*/model.safetensors")}) == 1
    assert 600_000 <= sum(done(log)["samples"] for log in logs) <= 630_000


def test_the_log_has_the_promised_fields(demo):
    for log in demo[1]:
        assert {event["event"] for event in log} >= set(FIELDS)
        for event in log:
            assert set(event) == {"time", "event", "node"} | FIELDS.get(event["event"], {"message"})
        progress = [event["progress"] for event in log if "progress" in event]
        assert progress == sorted(progress) and progress[-1] == 1


def test_pytorch_and_eval_get_the_logged_accuracy_from_the_saved_model(demo):
    folder, logs = demo
    tensors = load_file(folder / "node-2/model.safetensors")
    network = torch.nn.Module()
    shapes = ((784, 256), (256, 128), (128, 10))
    network.layers = torch.nn.ModuleList(torch.nn.Linear(*shape) for shape in shapes)
    network.load_state_dict(tensors)

    def read(name, header):
        data = gzip.decompress((FASHION / f"t10k-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(data, np.uint8, offset=header))

    x, labels = read("images-idx3", 16).reshape(-1, 784) / 255, read("labels-idx1", 8).long()
    logits = network.layers[2](network.layers[1](network.layers[0](x).relu()).relu()).detach()
    logged = done(logs[2])
    accuracy = (logits.argmax(1) == labels).float().mean().item()
    assert accuracy == pytest.approx(logged["accuracy"], abs=1.5e-4)
    loss = torch.nn.functional.cross_entropy(logits, labels).item()
    assert loss == pytest.approx(logged["eval_loss"], abs=1e-5)

    data = b"".join(tensor.numpy().tobytes() for tensor in network.state_dict().values())
    assert hashlib.blake2b(data, digest_size=32).hexdigest() == logged["model_hash"]
    printed = rumor("eval", "--dir", folder / "node-2", "--data", "fashion-mnist").stdout
    assert printed.split()[-2:] == ["accuracy", f"{logged['accuracy']:.4f}"]


def test_learning_travels_between_nodes_with_three_classes_each(tmp_path):
    logs = run_demo(tmp_path, "--split", "label")
    assert min(done(log)["accuracy"] for log in logs) >= 0.885


def test_a_site_with_ten_samples_takes_part_and_does_no_harm(cluster):
    cluster.defaults["data"] = "fashion-mnist"
    founder = cluster.start("a", shard="0/2", wait_for=3)
    tiny = cluster.start("tiny", shard="0/6000", seed=founder.address)
    other = cluster.start("b", shard="1/2", seed=founder.address)
    end = finish_together([tiny, founder, other])[0]
    assert end["samples"] >= 100 and end["exchanges"] > 0 and end["accuracy"] >= 0.88


def test_a_slow_sites_classes_are_not_washed_out(cluster):
    cluster.defaults |= {"data": "fashion-mnist", "split": "label"}
    nodes = cluster.form(4, oddity="slow")
    finish_together(nodes)
    rows = rumor("predict", "--dir", nodes[0].dir, "--data", "fashion-mnist").stdout.splitlines()
    guesses = [row["prediction"] for row in csv.DictReader(rows)]
    labels = gzip.decompress((FASHION / "t10k-labels-idx1-ubyte.gz").read_bytes())[8:]
    pairs = zip(guesses, labels, strict=True)
    assert sum(guess == str(label) for guess, label in pairs if label % 4 == 3) > 2000 * 0.85
