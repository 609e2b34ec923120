"""Crashes, pauses, restarts and damaged files."""

import os
import random
import signal
import subprocess

import pytest
from harness import finish_together, reserved_port, rumor, until, wait_for_members
from safetensors import safe_open

FOREVER = {"minutes": 30, "model": "mlp:16"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def stored(node, name="checkpoint.safetensors"):
    with safe_open(node.dir / name, "numpy") as file:
        return file.metadata()


def test_a_killed_node_is_known_dead_and_rejoins_at_another_address(cluster):
    a, b, victim = cluster.form(3, **FOREVER)
    victim.wait("checkpoint", lambda event: event["step"] > 0)
    victim.kill()
    for node in (a, b):
        node.wait("member", peer="n2", state="dead", members=2)
    again = cluster.start("n2", shard="2/3")  # No seed: it remembers the members.
    wait_for_members([a, b, again], 3)
    again.wait_for_exchanges()
    assert again.events("eval")[0]["step"] > 0


def test_a_stopped_node_is_left_behind_and_comes_back(cluster):
    nodes = cluster.form(3, **FOREVER)
    nodes[0].wait_for_exchanges()
    nodes[0].process.send_signal(signal.SIGSTOP)
    wait_for_members(nodes[1:], 2)
    nodes[1].wait_for_exchanges()
    nodes[0].process.send_signal(signal.SIGCONT)
    wait_for_members(nodes, 3)
    nodes[0].wait_for_exchanges()
    assert not nodes[0].events("member", state="dead")


def test_a_cluster_restarts_after_a_power_cut_without_its_seed(cluster):
    seed = cluster.start("seed", **FOREVER)
    flags = {n: {"listen": f"127.0.0.1:{reserved_port()}", "seed": seed.address} for n in "bc"}
    nodes = [cluster.start(name, **flags[name]) for name in flags]
    wait_for_members(nodes, 3)
    for node in nodes:
        node.wait_for_next("checkpoint", lambda event: event["step"] > 0)
    for node in (seed, *nodes):
        node.kill()
    spent = max(int(stored(node)["cluster_samples"]) for node in nodes)
    nodes = [cluster.start(name, key_file=None, wait_for=2, **flags[name]) for name in flags]
    wait_for_members(nodes, 2)
    for node in nodes:
        node.wait_for_exchanges()
        assert node.events("progress")[-1]["cluster_samples"] > spent


def test_stopping_and_resuming_changes_no_bit(cluster):
    job = {"samples": 64 * 6000, "model": "mlp:32"}
    whole = cluster.start("whole", **job).finish()
    first = cluster.start("parts", **job)
    first.wait("eval", lambda event: event["step"] > 0)
    assert first.stop()["step"] < 6000
    assert cluster.start("parts").finish()["model_hash"] == whole["model_hash"]


@pytest.mark.threads
def test_a_finished_job_says_so_conflicts_touch_nothing_and_extend_goes_on(cluster):
    nodes = cluster.form(2, epochs=1, model="linear")
    finish_together(nodes)
    before = contents(nodes[0].dir)
    again = rumor("run", "--dir", nodes[0].dir)
    assert again.returncode == 0 and "finished" in again.stderr
    for flags, words in ((("--model", "mlp:4"), "linear"), (("--epochs", 3), "--extend")):
        conflict = rumor("run", "--dir", nodes[0].dir, *flags)
        assert conflict.returncode == 2 and words in conflict.stderr
    assert contents(nodes[0].dir) == before

    a = cluster.start("n0", shard="0/2", extend=True, epochs=3)
    b = cluster.start("n1", shard="1/2", extend=True, epochs=3, seed=a.address)
    assert 6000 <= sum(end["samples"] for end in finish_together([a, b])) <= 6300


def test_a_joiner_extends_a_running_job_for_everyone(cluster):
    founder = cluster.start("a", samples=1000, wait_for=2, model="linear")
    joiner = cluster.start("b", seed=founder.address, extend=True, samples="20k")
    assert 20_000 <= sum(end["samples"] for end in finish_together([founder, joiner])) <= 21_000


def test_kills_around_checkpoint_writes_never_spoil_a_restart(cluster):
    delays, step = random.Random(1), 0
    for attempt in range(12):
        node = cluster.start("a", minutes=30)
        resumed_at = node.wait("eval")["step"]
        assert resumed_at >= step and not node.events("warning")
        step = resumed_at
        node.wait("checkpoint")
        node.process.terminate()  # It now writes the model, then a checkpoint.
        for _ in range(delays.randrange(4000)):
            if attempt % 2 and (node.dir / "checkpoint.safetensors.tmp").exists():
                break
            os.sched_yield()
        node.kill()
    assert cluster.start("a").wait("progress")["step"] > step


def stopped_node(cluster):
    node = cluster.start("a", **FOREVER)
    node.wait("checkpoint", lambda event: event["step"] > 0)
    node.stop()
    return node


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    return bytes(data)


@pytest.mark.threads
def test_a_damaged_checkpoint_is_kept_and_the_previous_one_used(cluster):
    node = stopped_node(cluster)
    previous_step = int(stored(node, "checkpoint-previous.safetensors")["step"])
    damaged = flip_a_bit(node.dir / "checkpoint.safetensors")
    again = cluster.start("a")
    again.wait_for_warning("checksum")
    assert again.wait("eval")["step"] == previous_step > 0
    again.stop()
    assert (node.dir / "damaged-1.safetensors").read_bytes() == damaged


def test_with_no_sound_checkpoint_or_a_newer_format_nothing_is_touched(cluster):
    node = stopped_node(cluster)
    latest = node.dir / "checkpoint.safetensors"
    sound = latest.read_bytes()

    def expect_refusal(words):
        before = contents(node.dir)
        again = cluster.start("a")
        assert again.exit_code() == 2 and words in again.stderr
        assert contents(node.dir) == before

    latest.write_bytes(sound.replace(b'"rumor_format":"2"', b'"rumor_format":"4"'))
    expect_refusal("format 4")
    latest.write_bytes(sound[:1000])
    flip_a_bit(node.dir / "checkpoint-previous.safetensors")
    expect_refusal("no sound checkpoint")

    model = (node.dir / "model.safetensors").read_bytes()
    cluster.start("a", seed=cluster.start("b", **FOREVER).address).wait("progress")
    assert (node.dir / "retired-1.safetensors").read_bytes() == model


@pytest.fixture
def small_disk(cluster):
    folder = cluster.folder / "a"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_warns_trains_on_and_keeps_the_last_checkpoint(cluster, small_disk):
    node = cluster.start("a", **FOREVER)
    peer = cluster.start("b", seed=node.address)
    node.wait("checkpoint")

    def fill_and_look():
        with open(small_disk / "filler", "ab", buffering=0) as filler, pytest.raises(OSError):
            while True:
                filler.write(bytes(4096))
        return "checkpoint.safetensors: No space left" in node.stderr

    until(fill_and_look, "the warning")
    assert stored(node)["checksum"]
    peer.wait_for_exchanges()
    (small_disk / "filler").unlink()
    assert node.stop()["step"] == int(stored(node)["step"]) > 0


@pytest.mark.threads
def test_two_founders_of_one_job_become_one_lineage(cluster):
    younger = cluster.start("younger", wait_for=2, **FOREVER)
    younger.wait("checkpoint")
    younger.stop()
    elder = cluster.start("elder", **FOREVER)
    elder.wait("progress")
    younger = cluster.start("younger", seed=elder.address)
    assert "retired-1.safetensors" in younger.wait_for_warning("lineage")
    younger.wait_for_exchanges()
    retired, own = (younger.dir / f"{name}.safetensors" for name in ("retired-1", "model"))
    assert retired.read_bytes() == own.read_bytes()
    assert not list(elder.dir.glob("retired-*"))


@pytest.mark.threads
def test_a_resumed_node_stays_apart_from_another_job_and_only_warns(cluster):
    stopped_node(cluster)
    other = cluster.start("other", minutes=30, model="linear")
    node = cluster.start("a", seed=other.address)
    assert "mlp:16" in node.wait_for_warning("another job")
    assert node.wait_for_next("progress")["members"] == other.members == 1
