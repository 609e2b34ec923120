"""The wrapper under what people put around their models and optimizers."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import built_package
import pytest
from harness import PATIENCE_S, clean_environment, reserved_port

pytestmark = [pytest.mark.no_asan, pytest.mark.xdist_group("torch_wrapper")]
ALONE = {"listen": "127.0.0.1:0", "wait_for": 1}


def run_ranks(torch, folder, case, sites):
    env = {"PYTHONPATH": str(built_package.FOLDER), "GLOO_SOCKET_IFNAME": "lo"}
    script, seed = Path(__file__).with_name("torch_ranks.py"), f"127.0.0.1:{reserved_port()}"
    processes = {}
    for classes in sites:
        for rank in "01":
            out = folder / f"{classes}-{rank}.pt"
            words = [case, folder / classes, rank, "2", seed, out, *classes]
            command = [sys.executable, script, *words]
            processes[out] = subprocess.Popen(command, env=clean_environment(env))
    try:
        assert all(process.wait(2 * PATIENCE_S) == 0 for process in processes.values())
    finally:
        for process in processes.values():
            process.kill()
    return [torch.load(out) for out in processes]


def test_two_sites_of_two_ranks_end_with_the_pooled_model_on_every_rank(torch, tmp_path):
    first, *others = run_ranks(torch, tmp_path, "train", ["012", "345"])
    accuracy, weights = first["wrapped"]
    for other in others:
        assert all(torch.equal(other["wrapped"][1][name], weights[name]) for name in weights)
    assert accuracy > first["pooled"][0] - 0.02 > 0.8


def test_sharded_models_and_a_wrap_on_one_rank_are_refused(torch, tmp_path):
    said = run_ranks(torch, tmp_path, "refuse", ["0"])[0]
    assert "sharded by FSDP," in said["fsdp"] and "fully_shard" in said["fsdp2"]
    assert "only 1 of DistributedDataParallel's 2 ranks" in said["one rank"]


def test_accelerates_optimizer_is_taken_and_a_missing_one_is_explained(rumor, torch):
    from accelerate import Accelerator

    model = torch.nn.Linear(2, 1)
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters()))
    with rumor.wrap(optimizer, model, **ALONE) as node:
        for _ in range(6):
            with accelerator.accumulate(model):
                accelerator.backward(model(torch.ones(2)).sum())
                optimizer.step()
    assert node.figures.steps == 3
    with pytest.raises(TypeError, match="rumor.TrainerCallback"):
        rumor.wrap(None, model)


def test_data_parallel_joins_a_plain_model(rumor, torch):
    seed = f"127.0.0.1:{reserved_port()}"

    def run(around):
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters())
        rumor.wrap(optimizer, around(model), seed=seed, timeout=PATIENCE_S).finish()
        return model.weight

    with ThreadPoolExecutor() as pool:
        assert torch.equal(*pool.map(run, (torch.nn.DataParallel, lambda model: model)))


def test_a_compiled_step_leaves_the_hooks_uncompiled(rumor, torch):
    """Gossip calls back into Python only when there is a peer, and only after some steps."""
    from torch._dynamo.utils import counters

    seed = f"127.0.0.1:{reserved_port()}"

    def run(around):
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters())
        step, compiled = around(lambda: optimizer.step()), []
        with rumor.wrap(optimizer, model, seed=seed, timeout=PATIENCE_S) as node:
            for _ in range(60):
                optimizer.zero_grad()
                model(torch.randn(2)).square().sum().backward()
                step()
                compiled.append(counters["frames"]["total"])
        return node.figures.exchanges, compiled

    with ThreadPoolExecutor() as pool:
        other = pool.submit(run, lambda step: step)
        exchanges, compiled = run(torch.compile(backend="eager"))
        other.result()
    assert exchanges > 1 and compiled[0] == compiled[-1]


def test_a_forked_worker_does_not_keep_the_port(rumor, torch):
    model, address = torch.nn.Linear(2, 1), f"127.0.0.1:{reserved_port()}"
    optimizer = torch.optim.SGD(model.parameters())
    end, keep_alive = os.pipe()
    with rumor.wrap(optimizer, model, listen=address, wait_for=1):
        if not (worker := os.fork()):
            os.close(keep_alive)
            os.read(end, 1)
            os._exit(0)
    try:
        with rumor.wrap(optimizer, model, listen=address, wait_for=1) as node:
            assert node.address == address
    finally:
        os.close(keep_alive)
        os.waitpid(worker, 0)
