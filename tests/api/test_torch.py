"""The wrapper for PyTorch."""

import importlib
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import built_package
import pytest
from harness import PATIENCE_S, ROOT, clean_environment, reserved_port

pytestmark = [pytest.mark.no_asan, pytest.mark.xdist_group("torch_wrapper")]
ALONE = {"listen": "127.0.0.1:0", "wait_for": 1}


def bits(tensor):
    import torch

    return tensor.contiguous().reshape(-1).view(torch.uint8).tolist()


def test_one_is_killed_and_one_joins_late_and_all_end_with_the_same_weights(torch, tmp_path):
    path = os.pathsep.join(map(str, (built_package.FOLDER, ROOT / "tests/cluster")))
    script = Path(__file__).with_name("torch_nodes.py")
    subprocess.run(
        [sys.executable, "-Werror::UserWarning", script, f"127.0.0.1:{reserved_port()}", tmp_path],
        env=clean_environment({"PYTHONPATH": path}),
        check=True,
    )
    start, late, a, *others = (
        torch.load(tmp_path / f"{name}.pt")
        for name in ("a-first", "l-first", "a-last", "b-last", "l-last")
    )
    for name in a:
        assert all(bits(other[name]) == bits(a[name]) for other in others), name
    assert late["calls"] > 0  # It began from trained weights.
    for name in ("frozen.weight", "mask"):
        assert bits(start[name]) == bits(late[name]) == bits(a[name])
    for name in ("embed.weight", "mix.weight", "low.weight", "norm.running_var"):
        assert bits(start[name]) != bits(a[name])


def test_statistics_are_averaged_and_a_small_variance_survives_beside_a_large_one(rumor, torch):
    seed = f"127.0.0.1:{reserved_port()}"

    def run(value):
        model = torch.nn.BatchNorm1d(3)
        model.phase = torch.nn.Parameter(torch.zeros(2, dtype=torch.complex128))
        extra = torch.zeros((), requires_grad=True)
        optimizer = torch.optim.SGD([*model.parameters(), extra])
        with rumor.wrap(optimizer, model, seed=seed, timeout=PATIENCE_S), torch.no_grad():
            model.running_mean += value
            model.running_var = torch.tensor([0.03, 10, 1e-42])
            model.phase += value * 0.1j
            extra += value
        return model.state_dict() | {"extra": extra.detach()}

    with ThreadPoolExecutor() as pool:
        a, b = pool.map(run, (1, 3))
    assert all(bits(a[name]) == bits(b[name]) for name in a)
    assert a["running_mean"].tolist() == pytest.approx([2, 2, 2], rel=0.02)
    assert a["running_var"].tolist() == pytest.approx([0.03, 10, 0], rel=1e-4, abs=1e-6)
    assert (a["phase"][0].item(), a["extra"].item()) == pytest.approx((0.2j, 2), rel=0.02)


@pytest.mark.parametrize("differs", [False, True])
def test_frozen_weights_are_sent_only_where_they_differ(rumor, torch, differs):
    seed = f"127.0.0.1:{reserved_port()}"
    base = torch.randn(2000, 1000)

    def run(site):
        model = torch.nn.Linear(1000, 2000)
        model.weight.requires_grad_(False).copy_(base)
        model.weight[1000] += differs * site
        optimizer = torch.optim.SGD(model.parameters())
        with rumor.wrap(optimizer, model, seed=seed, timeout=PATIENCE_S) as node:
            joined = model.weight.clone()
            model.weight[1500] += differs * site
        return joined, model.weight, model.bias, torch.tensor(node.figures.bytes_sent)

    with ThreadPoolExecutor() as pool:
        (*a, a_sent), (*b, b_sent) = pool.map(run, range(2))
    assert all(map(torch.equal, a, b))
    assert a_sent + b_sent < base.nbytes / 10


def test_a_frozen_batch_norm_keeps_its_statistics_exactly(rumor, torch):
    seed = f"127.0.0.1:{reserved_port()}"
    buffers = {"weight": [1.0, 1], "running_mean": [0.01, 30], "running_var": [1e-4, 900]}

    def run(_):
        model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Module())
        for name, values in buffers.items():
            model[1].register_buffer(name, torch.tensor(values))
        optimizer = torch.optim.SGD(model.parameters())
        rumor.wrap(optimizer, model, seed=seed, timeout=PATIENCE_S).finish()
        return model[1].state_dict()

    with ThreadPoolExecutor() as pool:
        for state in pool.map(run, range(2)):
            assert all(bits(state[name]) == bits(torch.tensor(buffers[name])) for name in buffers)


def test_a_node_that_diverges_recovers_with_its_optimizer(rumor, torch):
    models = [torch.nn.Linear(2, 1) for _ in range(2)]
    sound, sick = (torch.optim.Adam(model.parameters()) for model in models)
    founder = rumor.wrap(sound, models[0], **ALONE)
    stop = threading.Event()

    def idle():
        while not stop.wait(0.001):
            sound.step()

    def step(x):
        sick.zero_grad()
        models[1](torch.full((2,), x)).backward()
        sick.step()

    with ThreadPoolExecutor() as pool:
        pool.submit(idle)
        try:
            node = rumor.wrap(sick, models[1], seed=founder.address, exchange_every=1)
            step(torch.nan)
            while node.figures.copies < 2:
                step(1.0)
                time.sleep(0.001)
            step(1.0)
        finally:
            stop.set()
    node.leave()
    founder.leave()
    assert models[1].weight.isfinite().all()


def test_ties_and_freezing_must_match_and_thawing_is_warned_of(rumor, torch, caplog):
    def wrap(tied=False, frozen=True, **options):
        model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
        model[0].bias.requires_grad_(not frozen)
        if tied:
            model[1].weight = model[0].weight
        optimizer = torch.optim.SGD(model.parameters())
        return rumor.wrap(optimizer, model, **options), model, optimizer

    node, model, optimizer = wrap(**ALONE)
    with pytest.raises(rumor.RefusedError, match=r"cluster has '0.bias float32 \[2\] fixed'"):
        wrap(frozen=False, seed=node.address)
    with pytest.raises(rumor.RefusedError, match="cluster has '1.weight float32"):
        wrap(tied=True, seed=node.address)
    model.requires_grad_()
    optimizer.step()
    node.finish()
    optimizer.step()
    assert node.figures.steps == 1
    assert "0.bias was frozen when the node joined" in caplog.text


def test_a_model_that_cannot_be_shared_is_named(rumor, torch):
    def wrap(model):
        return rumor.wrap(torch.optim.SGD(model.parameters()), model, **ALONE)

    with pytest.raises(ValueError, match="weight has no values yet"):
        wrap(torch.nn.LazyLinear(2))
    model = torch.nn.Linear(2, 2)
    with pytest.raises(TypeError, match="takes an optimizer, and then"):
        rumor.wrap(model, torch.optim.SGD(model.parameters()))
    node = wrap(model)
    model.double()
    with pytest.raises(rumor.Error, match="weight has changed its shape or type"):
        node.finish()


def test_tensors_on_a_gpu_cross_in_large_windows(rumor, torch, monkeypatch):
    """The link to a GPU is stood in for by one that copies within the CPU, and counts."""
    staging = importlib.import_module("rumor._staging")
    downloads = []

    class Link:
        def download(self, values):
            downloads.append(len(values))
            return values.clone()

        def upload(self, values, host):
            values.copy_(host)

    monkeypatch.setattr(staging, "link_to", lambda _: Link())
    monkeypatch.setattr(staging, "WINDOW_BYTES", 3_000_000)
    seed = f"127.0.0.1:{reserved_port()}"

    def run(value):
        model = torch.nn.Sequential(*(torch.nn.Linear(n, 1000) for n in (1000, 7, 7, 7)))
        optimizer = torch.optim.SGD(model.parameters())
        with rumor.wrap(optimizer, model, seed=seed, timeout=PATIENCE_S), torch.no_grad():
            before = [weight.clone() for weight in model.parameters()]
            for weight in model.parameters():
                weight += value
        return [new - old for new, old in zip(model.parameters(), before, strict=True)]

    with ThreadPoolExecutor() as pool:
        a, b = pool.map(run, (0.01, 0.03))
    for ours, theirs in zip(a, b, strict=True):
        assert torch.equal(ours, theirs) and (ours - 0.02).abs().max() < 1e-3
    of_the_large_tensor = [count for count in downloads if count > 7000]
    assert sum(of_the_large_tensor) / len(of_the_large_tensor) > 5 * 32768  # A piece's size.
