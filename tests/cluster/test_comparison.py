"""bench/compare is fair only if its PyTorch side trains and scores as rumor does, and its links
are as slow as it says."""

import importlib
import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, rumor

pytestmark = pytest.mark.no_asan

STEPS = 4
RENAMED = {
    "transformer.": "",
    "h.": "blocks.",
    "ln_f": "blocks.4",
    "attn.c_attn": "qkv",
    "attn.c_proj": "mix",
    "mlp.c_fc": "up",
    "mlp.c_proj": "down",
}


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: importlib.import_module(f"bench.{name}")


def train_gpt(folder, model, flags):
    """rumor's weights, flat and in the order of `model`'s, and its loss."""
    import torch
    from safetensors.torch import load_file

    rumor("run", "--dir", folder, "--listen", "127.0.0.1:0", *flags).check_returncode()
    tensors = {}
    for name, tensor in load_file(folder / "model.safetensors").items():
        is_transposed = ".c_" in name
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        tensors[name] = tensor.t() if is_transposed else tensor
    flat = torch.cat([tensors[name].flatten() for name, _ in model.named_parameters()])
    return flat, json.loads((folder / "log.jsonl").read_text().splitlines()[-1])["eval_loss"]


@pytest.mark.parametrize(("optimizer", "lr"), [("muon", 0.02), ("adamw", 0.003)])
def test_the_peers_gpt_starts_learns_and_is_scored_as_rumors(bench, tmp_path, optimizer, lr):
    text = tmp_path / "text.txt"  # Every sequence trained on is the same, so order cannot matter.
    text.write_text("a" * 1800 + "held out, unlike it" * 10 + "0123456789")
    plan, peers = bench("compare.plan"), bench("compare.replica")
    job = plan.Job(plan.GPT, nodes=1, batch=1, samples=STEPS)
    run = plan.Run(job, "ddp", {"optimizer": optimizer, "lr": lr}, 1, text, "cpu")
    replica = peers.Replica(run, peers.load(run), [0])
    flags = ["--data", text, "--model", job.model, "--optimizer", optimizer, "--device", "cpu"]
    flags += ["--batch", 1, "--samples", STEPS, "--random-seed", 1, "--threads", 1]
    start, _ = train_gpt(tmp_path / "start", replica.model, [*flags, "--lr", 1e-12])
    end, loss = train_gpt(tmp_path / "end", replica.model, [*flags, "--lr", lr])

    own = list(replica.model.parameters())
    for ours, theirs in zip(start.split([w.numel() for w in own]), own, strict=True):
        assert ours.max().item() == pytest.approx(theirs.max().item(), rel=0.01, abs=1e-6)
    replica.set_weights(start)
    for _ in range(STEPS):
        replica.step()
    assert (replica.weights() - end).norm() < 0.02 * (end - start).norm()
    assert replica.score(end)["loss"] == pytest.approx(loss, rel=1e-4)


def test_a_link_delays_limits_and_counts(bench, tmp_path):
    if os.geteuid() != 0 or not os.path.exists("/dev/net/tun"):
        pytest.skip("needs root and TUN devices")
    networks, size = bench("common.network"), 500_000
    link = bench("common.jobs").Link(8_000_000, 0.05)
    line = tmp_path / "link"
    subprocess.run(["cc", "-o", line, ROOT / "bench/common/link.c", "-lm"], check=True)

    def socket_on(host):
        networks.enter(host)
        return socket.socket()

    with networks.connect(2, link, line) as network, ThreadPoolExecutor(1) as pool:
        listener, sender = pool.map(socket_on, network.hosts)
        with listener, sender:
            listener.bind((network.hosts[0].address, 0))
            listener.listen()
            began = time.monotonic()
            sender.connect(listener.getsockname())
            assert time.monotonic() - began >= link.round_trip_s
            pool.submit(sender.sendall, bytes(size))
            with listener.accept()[0] as receiver, receiver.makefile("rb") as stream:
                assert len(stream.read(size)) == size
            assert time.monotonic() - began >= 8 * size / link.bits_per_s
        assert size < network.bytes_sent() < 2 * size
