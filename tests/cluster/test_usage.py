"""Flags, files and refusals: one clear line, and the promised exit code."""

import json
import shutil
import signal
import stat
import struct
import subprocess

import pytest
from harness import RUMOR, finish_together, reserved_port, rumor, until

FOREVER = {"minutes": 30, "model": "linear"}


def assert_one_line(result, code, *words):
    assert result.returncode == code, result.stderr
    assert result.stderr.count("\n") == 1, result.stderr
    for word in words:
        assert word in result.stderr


@pytest.fixture
def run(tmp_path, sample):
    def run_alone(*flags, **options):
        base = ("--data", sample, "--listen", "127.0.0.1:0", "--dir", tmp_path / "state")
        return rumor("run", *base, *flags, **options)

    return run_alone


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--epoch 3", "nearest is --epochs"),
        ("--modle linear", "nearest is --model"),
        ("--batch-size 3", "nearest is --batch"),
        ("--learning-rate 1", "nearest is --lr"),
        ("--colour-depth 8", "unknown flag --colour-depth; see"),
        ("--seed 42", "--random-seed 42"),
        ("--seed a:b", "--seed a:b: the port"),
        ("--seed ::1:7600", "brackets"),
        ("--epochs", "--epochs: needs a value"),
        ("--epochs ten", "--epochs ten: expected a number"),
        ("--epochs 1 --samples 5k", "not both"),
        ("--lr nan", "--lr nan"),
        ("--batch 0", "from 1 to"),
        ("--shard 4/4", "from 0 to N - 1"),
        ("--split label", "needs --shard"),
        ("--model tree", "tree"),
        ("--optimizer adam", "adamw"),
        ("--augment rotate", "shift,flip"),
        ("--dropout 1", "from 0 to 0.9"),
        ("--device abacus", "abacus"),
        ("--nodes 3", "takes no --nodes"),
        ("--extend --epochs 3", "holds no job"),
        ("--key-file /nonexistent/key", "/nonexistent/key"),
        ("--data /nonexistent/data", "/nonexistent/data"),
        ("stray", "unexpected word 'stray'"),
    ],
)
def test_bad_flags_exit_2_and_leave_nothing(run, tmp_path, flags, words):
    assert_one_line(run(*flags.split()), 2, words)
    assert not (tmp_path / "state").exists()


@pytest.mark.no_asan  # PoCL's LLVM replaces the signal stack that ASan means to free.
def test_devices_lists_the_cpu():
    assert rumor("devices").stdout.startswith("cpu ")
    assert "nothing to check" in rumor("devices", "--check", "--device", "cpu").stdout
    assert rumor("devices", "--check", "--device", "cuda:31").returncode != 0
    assert rumor("devices", "--device", "cpu").returncode == 0
    assert_one_line(rumor("devices", "--device", "cuda:31"), 2, "cuda:31: no such device")


def test_every_command_has_help_with_examples():
    overview = rumor("--help").stdout
    for command in ("run", "demo", "eval", "generate", "inspect", "devices", "keygen", "sim"):
        assert f"\n  {command} " in overview
        assert f"  rumor {command}" in rumor(command, "--help").stdout.split("Examples:")[1]
    assert rumor("--version").stdout.startswith("rumor 0.")
    assert_one_line(rumor("dmeo"), 2, "'demo'")


@pytest.mark.parametrize("damage", ["missing", "truncated", "mismatched"])
def test_a_bad_idx_file_is_named(run, tmp_path, sample, damage):
    labels = shutil.copytree(sample, tmp_path / "data") / "train-labels-idx1-ubyte"
    whole = labels.read_bytes()
    labels.unlink()
    if damage != "missing":
        count = struct.pack(">I", 2000 if damage == "truncated" else 1000)
        labels.write_bytes(whole[:4] + count + whole[8:1008])
    assert_one_line(run("--data", labels.parent), 2, "train-labels")


def test_a_directory_in_use_exits_2_and_a_port_that_may_yet_be_free_exits_1(cluster, run):
    holder = cluster.start("holder", wait_for=2)
    assert_one_line(run("--listen", holder.address), 1, holder.address, "in use")
    assert_one_line(run("--dir", holder.dir), 2, str(holder.dir), "another node")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_flag_beats_a_variable_which_beats_the_file(run, tmp_path, encoding):
    config = tmp_path / "rumor.conf"
    lines = ["# job", "Epochs = 7", 'model: "mlp:8"', "", " lr 0.5 # x", "--random_seed=3"]
    config.write_bytes("\r\n".join([*lines, "optimizer = sgd"]).encode(encoding))
    variables = {"RUMOR_LR": "0.25", "RUMOR_OPTIMIZER": "adamw", "RUMOR_SAMPLES": "0.1k"}
    result = run("--config", config, "--lr", "0.01", env=variables)
    assert "mlp:8, adamw at lr 0.01, 100 samples" in result.stderr


def test_the_key_variable_beats_the_file(run, tmp_path, cluster):
    config = tmp_path / "rumor.conf"
    config.write_text("insecure\nsamples =\u00a0100\n")
    assert run("--config", config, env={"RUMOR_KEY": cluster.key.read_text()}).returncode == 0
    assert (tmp_path / "state/cluster.key").read_text() == cluster.key.read_text()


def test_errors_in_the_file_or_environment_name_their_place(run, tmp_path):
    config = tmp_path / "rumor.conf"
    config.write_text("lr = 1\n\nepocs = 3\n")
    assert_one_line(run("--config", config), 2, f"{config}:3", "--epochs")
    config.write_text("\nlr = 0,5\n")
    assert_one_line(run("--config", config), 2, f"{config}:2", "0,5")
    assert_one_line(run(env={"RUMOR_BATCH": "x"}), 2, "RUMOR_BATCH=x")


def test_keygen_writes_a_private_file_and_never_replaces_or_prints_it(tmp_path, run):
    result = rumor("keygen", cwd=tmp_path)
    key = (tmp_path / "cluster.key").read_text().strip()
    assert stat.S_IMODE((tmp_path / "cluster.key").stat().st_mode) == 0o600
    assert_one_line(rumor("keygen", cwd=tmp_path), 2, "exists")
    for output in (
        result,
        run("--key-file", key),
        run(key),
        run("--config", tmp_path / "cluster.key"),
        run(env={"RUMOR_KEY": key[:-1]}),
    ):
        assert key[20:40] not in output.stdout + output.stderr
    assert (tmp_path / "cluster.key").read_text().strip() == key


@pytest.mark.threads
def test_a_wrong_or_missing_key_exits_3_and_is_not_stored(cluster, run, tmp_path):
    seed = cluster.start("seed", wait_for=2)
    rumor("keygen", "--key-file", tmp_path / "other.key")
    wrong = run("--seed", seed.address, "--key-file", tmp_path / "other.key")
    assert_one_line(wrong, 3, "wrong key", seed.address)
    assert_one_line(run("--seed", seed.address), 3, "needs the cluster's key")
    assert not (tmp_path / "state/cluster.key").exists()
    seed.wait_for_warning("wrong key")
    assert seed.members == 1


@pytest.mark.parametrize(
    ("flag", "ours", "theirs"),
    [
        ("--model", "mlp:8", "linear"),
        ("--epochs", "5", "3 epochs"),
        ("--lr", "0.5", "0.25"),
        ("--optimizer", "sgd", "adamw"),
        ("--random-seed", "7", "0"),
        ("--exchange-every", "7", "30"),
    ],
)
def test_a_conflicting_job_flag_exits_3_with_both_values(cluster, run, flag, ours, theirs):
    seed = cluster.start("seed", wait_for=2, model="linear", epochs=3, lr=0.25, exchange_every=30)
    result = run("--seed", seed.address, "--key-file", cluster.key, flag, ours)
    assert_one_line(result, 3, f"{flag} {ours}", f"has {theirs}")
    assert seed.members == 1


def test_a_joiner_with_an_unknown_class_exits_3(cluster, run, tmp_path, sample):
    labels = shutil.copytree(sample, tmp_path / "data") / "train-labels-idx1-ubyte"
    labels.write_bytes(labels.read_bytes()[:8] + bytes([12] * 2000))
    seed = cluster.start("seed", wait_for=2)
    result = run("--seed", seed.address, "--key-file", cluster.key, "--data", labels.parent)
    assert_one_line(result, 3, "12", "--classes")


@pytest.mark.threads
def test_a_silent_seed_is_reported_and_retried(cluster):
    address = f"127.0.0.1:{reserved_port()}"
    joiner = cluster.start("joiner", seed=address)
    assert "refused" in joiner.wait_for_warning(f"seed {address} does not answer")
    seed = cluster.start("seed", listen=address, wait_for=2, epochs=1, model="linear")
    finish_together([seed, joiner])


def test_loopback_needs_no_key(cluster):
    cluster.defaults["key_file"] = None
    finish_together(cluster.form(2, epochs=1))


@pytest.fixture
def without_nohup():
    """Children inherit an ignored signal, but not a handled one."""
    before = signal.getsignal(signal.SIGHUP)
    if before == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.threads
def test_a_signal_leaves_saves_and_exits_0(cluster, sample, without_nohup, how):
    leaver, stayer = cluster.form(2, **FOREVER)
    leaver.wait_for_exchanges()
    done = leaver.stop(how)
    stayer.wait("member", peer="n0", state="left", members=1)
    assert f"{done['accuracy']:.4f}" in rumor("eval", "--dir", leaver.dir, "--data", sample).stdout


def test_a_signal_before_joining_exits_0(cluster):
    joiner = cluster.start("joiner", seed=f"127.0.0.1:{reserved_port()}")
    joiner.wait("warning")
    assert joiner.stop()["model_hash"] is None


def test_a_signal_stops_the_whole_demo(tmp_path, sample):
    flags = ["--data", sample, "--dir", tmp_path, "--nodes", "2", "--minutes", "30"]
    with subprocess.Popen([RUMOR, "demo", *flags], stdout=subprocess.PIPE, text=True) as demo:
        until((tmp_path / "node-1/checkpoint.safetensors").exists, "the second node")
        demo.terminate()
        assert demo.communicate()[0].count("stopped") == 2 and demo.returncode == 0


def test_a_demo_with_nothing_to_evaluate_on_claims_no_score(tmp_path):
    (tmp_path / "notes.txt").write_text("Dear colleague, all is well.\n" * 8)
    model = "gpt:layers=1,heads=1,dim=8,context=64"
    flags = ["--data", "notes.txt", "--model", model, "--nodes", 1, "--samples", 2, "--dir", "demo"]
    result = rumor("demo", *flags, cwd=tmp_path)
    assert "rumor generate" in result.stdout, result.stderr
    assert result.stdout.split("node-0")[1].split()[:2] == ["finished", "-"]


def test_bad_data_stops_the_demo_with_one_line(tmp_path):
    assert_one_line(rumor("demo", "--dir", tmp_path, "--data", "/nonexistent"), 2, "/nonexistent")


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_lone_node_repeats_itself(cluster, optimizer):
    def train(name, seed):
        return cluster.start(name, epochs=2, random_seed=seed, optimizer=optimizer).finish()

    first, again, other = train("a", 5), train("b", 5), train("c", 6)
    assert first["model_hash"] == again["model_hash"] != other["model_hash"]
    assert first["samples"] == 4000 and first["accuracy"] > 0.5


def test_a_time_budget_ends_the_job(cluster):
    assert finish_together(cluster.form(2, minutes=0.02))[0]["progress"] == 1


def test_divergence_everywhere_exits_1_and_saves_no_model(cluster):
    for node in cluster.form(2, optimizer="sgd", lr=1e9):
        assert node.exit_code() == 1
        assert "lower --lr" in node.events("error")[0]["message"]
        assert not (node.dir / "model.safetensors").exists()


def test_closed_standard_streams_leave_the_state_files_clean(tmp_path, sample):
    command = [RUMOR, "run", "--data", sample, "--listen", "127.0.0.1:0", "--samples", "640"]
    closed = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *command, "--dir", tmp_path]
    assert subprocess.run(closed, timeout=60).returncode == 0
    events = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert events[-1]["reason"] == "finished"
    assert b"founding" not in (tmp_path / "lock").read_bytes()
