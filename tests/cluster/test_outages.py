"""Sites that go away, the weights that are kept, and what a run says of its result. The simulator
has the cases that take minutes."""

import fcntl
import json
import os
import random
import signal
import subprocess

import pytest
from harness import RUMOR, clean_environment, finish_together, reserved_port, rumor, until
from safetensors.numpy import load_file


def write_table(path, rows, seed, noise=0.25):
    """Two of its twenty columns tell the label, but for the noise."""
    chance = random.Random(seed)
    lines = [",".join([*(f"x{i}" for i in range(20)), "label"])]
    for _ in range(rows):
        x = [round(chance.gauss(0, 1), 3) for _ in range(20)]
        is_ill = (x[0] + x[1] > 0) != (chance.random() < noise)
        lines.append(",".join([*map(str, x), "ill" if is_ill else "well"]))
    path.write_text("\n".join(lines) + "\n")
    return path


def status(cluster, node, *flags):
    return rumor("status", node.address, "--key-file", cluster.key, *flags).stdout


def test_unlike_sites_wait_for_a_dead_one_and_say_so_everywhere(cluster):
    cluster.defaults["split"] = "label"
    a, b, victim = cluster.form(3, model="mlp:16", minutes=30)
    until(lambda: "data differ" in a.stderr, "the comparison")
    a.wait("progress", lambda event: event["exchanges"] > 20)
    victim.kill()
    assert "--wait-for 2" in a.wait_for_warning("for n2, whose data is unlike")
    seen = json.loads(status(cluster, b, "--json"))
    assert seen["missing_sites"] == ["n2"] and "n2" in seen["wait"]
    assert "missing: n2\nwaiting up to 5 minutes for n2" in status(cluster, b)

    held = seen["cluster_samples"]
    assert b.stop()["missing_sites"] == ["n2"]
    end = a.stop()
    assert end["cluster_samples"] == held and sorted(end["missing_sites"]) == ["n1", "n2"]

    a = cluster.start("n0", shard="0/3")
    a.wait_for_warning("too few of the rows")
    assert json.loads(status(cluster, a, "--json"))["cluster_samples"] == held
    b = cluster.start("n1", shard="1/3", seed=a.address, wait_for=2)
    a.wait_for_warning("goes on without n2")
    a.wait_for_exchanges()


def test_an_unchanged_wait_for_does_not_go_on_without_a_site(cluster):
    flags = {"model": "linear", "minutes": 30, "wait_for": 1}
    a = cluster.start("a", **flags)
    b = cluster.start("b", seed=a.address)
    b.wait_for_exchanges()
    a.stop()
    b.stop()
    a = cluster.start("a", **flags)
    a.wait_for_warning("waiting for b")
    a.stop()
    cluster.start("a", **flags).wait("progress")  # As the warning has said.


def test_a_node_that_was_away_takes_the_result_from_a_finished_one(cluster):
    ports = [f"127.0.0.1:{reserved_port()}" for _ in range(2)]
    a = cluster.start("a", listen=ports[0], samples="1M", model="linear", wait_for=2)
    b = cluster.start("b", listen=ports[1], seed=ports[0])
    b.wait("eval", lambda event: event["step"] > 0)
    b.stop()
    end = a.finish()
    assert end["missing_sites"] == ["b"] and "b " in a.stderr and "(away)" in a.stderr
    b = cluster.start("b", listen=ports[1])
    b.wait_for_warning("waiting for a")
    a = cluster.start("a", listen=ports[0])
    assert finish_together([a, b])[1]["model_hash"] == end["model_hash"]
    again = cluster.start("a")
    assert again.exit_code() == 0 and "is finished" in again.stderr and not again.events()


@pytest.fixture
def tables(cluster):
    paths = [write_table(cluster.folder / f"{i}.csv", 400, i) for i in range(2)]
    cluster.defaults["eval_data"] = write_table(cluster.folder / "new.csv", 300, 9)
    return paths


def train_on(cluster, tables, **job):
    """The model is one that overfits these tables, as the default does not."""
    a = cluster.start("a", data=tables[0], wait_for=2, model="mlp:64,32", **job)
    return [a, cluster.start("b", data=tables[1], seed=a.address)]


@pytest.mark.threads
def test_the_best_weights_are_saved_and_the_last_are_resumed(cluster, tables):
    a, b = train_on(cluster, tables, epochs=100)
    best, _ = finish_together([a, b])
    assert best["progress"] == 1 and 0 < best["kept_progress"] < 0.5
    assert best["cluster_samples"] >= 80_000 and "--keep last" in a.stderr
    model, stored = (load_file(a.dir / f"{name}.safetensors") for name in ("model", "checkpoint"))
    assert all((stored[f"best.{name}"] == values).all() for name, values in model.items())

    last = cluster.start("a", data=tables[0], keep="last").finish()
    assert last["kept_progress"] == 1 and last["eval_loss"] > 1.3 * best["eval_loss"]
    model = load_file(a.dir / "model.safetensors")
    assert all((stored[name] == values).all() for name, values in model.items())


def test_a_site_that_holds_nothing_out_is_not_lost_to_early_weights(cluster, tables):
    del cluster.defaults["eval_data"]
    rows = tables[1].read_text().splitlines()
    odd = [row.rsplit(",", 1)[0] + ",odd" for row in rows[1:9]]
    tables[1].write_text("\n".join([rows[0], *odd]))
    _, b = nodes = train_on(cluster, tables, epochs=100, classes="ill,well,odd")
    assert finish_together(nodes)[0]["kept_progress"] == 1
    assert "holds no samples out" in b.stderr


def test_a_default_budget_ends_early_when_the_model_overfits(cluster, tables):
    nodes = train_on(cluster, tables)
    for node, end in zip(nodes, finish_together(nodes), strict=True):
        assert "overfits" in node.wait_for_warning("ends early")
        assert end["cluster_samples"] < 60_000 and end["missing_sites"] == []
        assert "sites, by their share of the training: a 50%, b 50%" in node.stderr
        assert f"accuracy {100 * end['accuracy']:.2f}%; always answering the" in node.stderr
        assert "doubtful" not in node.stderr


def test_a_site_whose_only_class_was_not_learned_calls_the_model_doubtful(cluster, tables):
    del cluster.defaults["eval_data"]
    rows = write_table(tables[0], 3000, 1).read_text().splitlines()
    odd = [row.rsplit(",", 1)[0] + ",odd" for row in rows[1:31]]
    tables[1].write_text("\n".join([rows[0], *odd]))
    _, small = nodes = train_on(cluster, tables, epochs=1, classes="ill,well,odd")
    finish_together(nodes)
    assert "no better than guessing at random" in small.stderr


def test_a_model_that_learned_nothing_is_called_doubtful(cluster):
    noise = write_table(cluster.folder / "noise.csv", 400, 1, noise=0.5)
    rows = write_table(cluster.folder / "new.csv", 3000, 2, noise=0.9).read_text().splitlines()
    well = [row for row in rows if not row.endswith(",ill")]
    (cluster.folder / "new.csv").write_text("\n".join(well + rows[1:100]))
    node = cluster.start("a", data=noise, eval_data=cluster.folder / "new.csv", epochs=5)
    node.finish()
    assert "doubtful: on this site's held-out samples the model is no better" in node.stderr


def test_a_row_added_before_resuming_does_not_double_the_budget(cluster, tables):
    node = cluster.start("a", data=tables[0], epochs=3000, model="linear", batch=8)
    node.wait("eval", lambda event: event["step"] > 0)
    node.stop()
    for rows in (401, 402):  # Twice, since the site then no longer bears its data's digest.
        node = cluster.start("a", data=write_table(tables[0], rows, 0), batch=8)
        node.wait_for_warning("replaces it")
        if rows == 401:
            node.wait("checkpoint")
            node.stop()
    assert node.finish()["cluster_samples"] == 3000 * 402


@pytest.mark.no_asan
def test_nodes_that_run_out_of_descriptors_still_save(cluster):
    limit = ["prlimit", "--nofile=64"]
    job = {"wait_for": 12, "model": "linear", "epochs": 5}
    first = cluster.start("n0", limit, **job)
    nodes = [first, *(cluster.start(f"n{i}", limit, seed=first.address) for i in range(1, 12))]
    finish_together(nodes)


def test_a_blocked_stderr_stops_neither_the_log_nor_the_exit(cluster, sample):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)))
    folder = cluster.folder / "a"
    command = [RUMOR, "run", "--data", sample, "--dir", folder, "--no-listen", "--minutes", "30"]
    log = folder / "log.jsonl"
    with subprocess.Popen(command, stderr=writer, env=clean_environment()) as node:
        try:
            until(lambda: log.exists() and '"progress"' in log.read_text(), "progress")
            node.send_signal(signal.SIGTERM)
            assert node.wait(60) == 0
        finally:
            node.kill()
            os.close(reader)
            os.close(writer)
    assert json.loads(log.read_text().splitlines()[-1])["reason"] == "stopped"


def test_a_file_system_without_locks_is_only_warned_of(cluster):
    node = cluster.start("a", oddity="no-locks", model="linear", epochs=1)
    node.finish()
    node.wait_for_warning("cannot be locked")
