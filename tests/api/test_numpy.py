"""The package without PyTorch. Nodes share this process, which needs the GIL released."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import built_package
import numpy as np
import pytest
from harness import PATIENCE_S, clean_environment, reserved_port, until
from harness import rumor as command

pytestmark = pytest.mark.no_asan


def arrays(value):
    return {
        "large": np.full((300, 200), 1000 * value, np.float32, order="F"),
        "small": np.full(7, value / 1000, np.float64),
        "strided": np.full((5, 8), value, np.float16)[:, ::2],
        "scalar": np.array(value, np.float32),
        "empty": np.zeros((0, 3), np.float32),
        "counts": np.full(3, value * (2**60 + 1)),
    }


def test_arrays_of_any_kind_are_averaged_each_at_its_own_scale(rumor):
    seed = f"127.0.0.1:{reserved_port()}"
    ramp = np.arange(60000, dtype=np.float32).reshape(300, 200) / 60

    def run(value, order):
        mine = arrays(0)
        mine["large"] = np.asarray(mine["large"], order=order)
        with rumor.Node(mine, seed=seed, timeout=PATIENCE_S) as node:
            for name, array in arrays(value).items():
                mine[name] += array
            mine["large"] += ramp
        assert node.figures.exchanges > 0
        return mine

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(run, (1, 3), "CF")
    for name, mean in arrays(2).items():
        assert first[name].tobytes() == second[name].tobytes(), name
        if name != "counts":
            np.testing.assert_allclose(first[name], mean + (ramp if name == "large" else 0), 0.03)
    assert first["counts"][0] in (2**60 + 1, 3 * (2**60 + 1))


@pytest.mark.parametrize(("container", "key"), [(list, 0), (lambda w: {"w": w[0]}, "w")])
def test_an_array_that_is_replaced_in_its_container_is_still_shared(rumor, container, key):
    seed = f"127.0.0.1:{reserved_port()}"

    def run(value):
        mine = container([np.zeros(2, np.float32)])
        with rumor.Node(mine, seed=seed, timeout=PATIENCE_S):
            mine[key] = mine[key] + value
        return mine[key].tolist()

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(run, (1, 3))
    assert first == second == pytest.approx([2, 2], rel=0.02)

    mine = container([np.zeros(2, np.float32)])
    node = rumor.Node(mine, listen="127.0.0.1:0", wait_for=1)
    mine[key] = mine[key] + np.ones(2)
    with pytest.raises(rumor.Error, match=r"was float32 \[2\] .* is now float64 \[2\]"):
        node.finish()


def test_an_invitation_is_all_that_a_loop_needs_though_it_starts_first(rumor, tmp_path, caplog):
    seed = f"127.0.0.1:{reserved_port()}"
    written = command("invite", "guest", "--dir", tmp_path, "--seed", seed, "--to", tmp_path / "g")
    assert written.returncode == 0

    def run(value, options):
        mine = [np.zeros(2, np.float32)]
        with rumor.Node(mine, timeout=PATIENCE_S, **options):
            mine[0] += value
        return mine[0].tolist()

    with ThreadPoolExecutor() as pool:
        guest = pool.submit(run, 3, {"invite": tmp_path / "g"})
        until(lambda: seed in caplog.text, "the guest to miss its seed")
        owner = run(1, {"listen": seed, "key_file": tmp_path / "cluster.key"})
    assert owner == guest.result() == pytest.approx([2, 2], rel=0.02)


def test_sites_weigh_by_their_rows_and_all_or_none_must_give_them(rumor):
    seed = f"127.0.0.1:{reserved_port()}"

    def run(value, rows):
        mine = np.ones(2)
        with rumor.Node(mine, seed=seed, rows=rows, timeout=PATIENCE_S):
            mine += value
        return mine.tolist()

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(run, (0.1, 0.5), (3000, 1000))
    assert first == second == pytest.approx([1.2, 1.2], rel=0.002)

    node = rumor.Node(np.ones(2), listen="127.0.0.1:0", wait_for=1, rows=3000)
    with pytest.raises(rumor.RefusedError, match="'no rows option'.* all nodes need"):
        rumor.Node(np.ones(2), seed=node.address)
    node.leave()


def test_a_loop_can_finish_after_ctrl_c_in_the_middle_of_an_exchange(rumor):
    class Interrupted(dict):
        interrupts = 0

        def __getitem__(self, name):
            if self.interrupts:
                self.interrupts -= 1
                raise KeyboardInterrupt
            return super().__getitem__(name)

    ours, theirs = Interrupted(w=np.ones(2)), np.zeros(2)
    node = rumor.Node(ours, listen="127.0.0.1:0", wait_for=1)
    ours.interrupts = 1
    with ThreadPoolExecutor() as pool:
        other = pool.submit(
            lambda: rumor.Node({"w": theirs}, seed=node.address, timeout=PATIENCE_S).finish()
        )
        with pytest.raises(KeyboardInterrupt):
            until(node.step, "the joiner to ask for the weights")
        node.finish()
        other.result()
    assert ours["w"].tolist() == theirs.tolist() == pytest.approx([1, 1], rel=0.02)


def test_a_node_left_over_from_an_earlier_try_is_warned_of(rumor, caplog):
    def start():
        return rumor.Node(np.zeros(1), listen="127.0.0.1:0", wait_for=1)

    first = start()
    start().leave()
    assert f"earlier node at {first.address} is still a member" in caplog.text
    first.leave()
    caplog.clear()
    start().leave()
    assert first.address not in caplog.text


def test_a_restarted_founder_adopts_the_trained_weights_and_status_shows_it(rumor):
    seed = f"127.0.0.1:{reserved_port()}"
    weights = [np.ones(3), np.zeros(3), np.full(3, 9.0)]
    founder = rumor.Node(weights[0], seed=seed, wait_for=1)
    with ThreadPoolExecutor() as pool:

        def join_beside(member, mine, **options):
            joining = pool.submit(rumor.Node, mine, seed=seed, timeout=PATIENCE_S, **options)
            until(lambda: member.step() or joining.done(), "a join")
            return joining.result()

        survivor = join_beside(founder, weights[1], name="survivor")
        survivor.report(loss=0.5)
        founder.leave()
        again = join_beside(survivor, weights[2])

        def loss_of_survivor():
            nodes = json.loads(command("status", seed, "--json").stdout)["nodes"]
            return next(node["loss"] for node in nodes if node["name"] == "survivor")

        assert until(lambda: survivor.step() or loss_of_survivor(), "a summary") == 0.5
        list(pool.map(rumor.Node.finish, (survivor, again)))
    assert weights[2].tolist() == weights[1].tolist() == pytest.approx([1, 1, 1], rel=0.01)


def test_untrained_weights_never_replace_trained_ones_however_many_their_rows(rumor):
    seed = f"127.0.0.1:{reserved_port()}"
    weights = [np.ones(3), np.zeros(3), np.full(3, 9.0)]
    large = {"seed": seed, "rows": 10**6, "timeout": PATIENCE_S}
    founder = rumor.Node(weights[0], wait_for=1, **large)
    with ThreadPoolExecutor() as pool:
        joining = pool.submit(rumor.Node, weights[1], seed=seed, rows=10)
        until(lambda: founder.step() or joining.done(), "a join")
        survivor = joining.result()
        founder.leave()
        joining = pool.submit(rumor.Node, weights[2], **large)
        until(lambda: survivor.step() or joining.done(), "the founder's return")
        list(pool.map(rumor.Node.finish, (survivor, joining.result())))
    assert weights[2].tolist() == weights[1].tolist() == pytest.approx([1, 1, 1], rel=0.01)


def test_the_first_difference_among_thousands_of_tensors_is_named(rumor):
    def model(**changes):
        return {f"blocks.{i}.weight": np.zeros(2, np.float32) for i in range(5000)} | changes

    node = rumor.Node(model(), listen="127.0.0.1:0", wait_for=1)
    odd = {"blocks.4321.weight": np.zeros(3, np.float32), "blocks.4400.weight": np.zeros(2)}
    with pytest.raises(rumor.RefusedError) as refusal:
        rumor.Node(model(**odd), seed=node.address)
    assert str(refusal.value) == (
        "the models differ at entry 4322: this node has 'blocks.4321.weight float32 [3]', "
        "and the cluster has 'blocks.4321.weight float32 [2]'"
    )
    node.leave()
    with pytest.raises(rumor.Error, match="has left"):
        node.step()


def test_a_cluster_of_the_command_and_one_of_the_library_refuse_each_other(rumor, cluster):
    founder = cluster.start("founder", wait_for=2)
    with pytest.raises(rumor.RefusedError, match="one of 'rumor run'"):
        rumor.Node(np.zeros(1), seed=founder.address, key_file=cluster.key)
    node = rumor.Node(np.zeros(1), listen="127.0.0.1:0", key_file=cluster.key, wait_for=1)
    assert cluster.start("joiner", seed=node.address).exit_code() == 3
    node.leave()


@pytest.mark.parametrize(
    ("weights", "options", "error", "words"),
    [
        (np.zeros(1), {"seed": 42}, ValueError, "expected a member's HOST:PORT"),
        (np.zeros(1), {"sead": "a"}, TypeError, "unknown option 'sead'"),
        (np.zeros(1), {"key_file": "/dev/null"}, ValueError, "/dev/null: not a rumor key"),
        (np.zeros(1), {"log": "/dev/null/log"}, ValueError, "log: cannot write /dev/null/log"),
        (np.zeros(1), {"http": "x", "listen": "127.0.0.1:0"}, ValueError, "^http: "),
        (np.zeros(1, int), {}, ValueError, "no trainable floating-point weights"),
        (np.broadcast_to(0.0, 3), {}, ValueError, "array is read-only"),
        ({"w": [1.0]}, {}, TypeError, "w is a list"),
    ],
)
def test_bad_input_names_its_cause(rumor, weights, options, error, words):
    with pytest.raises(error, match=words):
        rumor.Node(weights, **options)


def test_a_file_of_arrays_is_not_taken_for_the_arrays(rumor, tmp_path):
    np.savez(tmp_path / "saved", w=np.zeros(1))
    with np.load(tmp_path / "saved.npz") as saved, pytest.raises(TypeError, match="in a dict"):
        rumor.Node(saved, listen="127.0.0.1:0", wait_for=1)


def test_ctrl_c_ends_a_wait_and_pytorch_is_never_imported(tmp_path):
    script = """if True:
        import logging, sys, numpy, rumor
        logging.basicConfig(level=logging.INFO)
        try:
            rumor.Node(numpy.zeros(1), listen="127.0.0.1:0")
        except KeyboardInterrupt:
            sys.exit(9 if {"torch", "transformers", "lightning"} & set(sys.modules) else 7)
    """
    log = tmp_path / "log"
    with log.open("w") as stderr:
        process = subprocess.Popen(
            [sys.executable, "-c", script],
            env=clean_environment({"PYTHONPATH": str(built_package.FOLDER)}),
            stderr=stderr,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        until(lambda: "founding a cluster" in log.read_text(), "the node to start")
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_S) == 7
    finally:
        process.kill()
