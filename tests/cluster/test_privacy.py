"""Sites with --dp-epsilon: what they learn, what they tell, and what they refuse."""

import json
import random

import pytest
from harness import finish_together, rumor, until
from safetensors import safe_open

ROWS = 4000
LONG = {"epochs": 100_000}


def write_table(path, rows, seed, shift=0):
    rng = random.Random(seed)
    lines = ["a,b,c,label"]
    for _ in range(rows):
        a, b, c = (rng.gauss(0, 1) for _ in range(3))
        lines.append(f"{a:.4f},{b:.4f},{c + shift:.4f},{'yes' if a > b else 'no'}")
    path.write_text("\n".join(lines))
    return path


@pytest.fixture
def private(cluster):
    """The flags of a private founder. Other sites get a table of their own."""
    cluster.defaults["data"] = write_table(cluster.folder / "open.csv", ROWS, 1)
    return {
        "data": write_table(cluster.folder / "secret.csv", ROWS, 2, shift=0.5),
        "dp_public": write_table(cluster.folder / "public.csv", 50, 3),
        "dp_epsilon": 3,
    }


def ledger(node):
    return json.loads((node.dir / "privacy.json").read_text())


def metadata(node, name="checkpoint"):
    with safe_open(node.dir / f"{name}.safetensors", "np") as file:
        return file.metadata()


def spent(node):
    return node.events("privacy")[-1]["epsilon_spent"]


def assert_refused(node, words):
    assert node.exit_code() == 2 and words in node.stderr, node.stderr


@pytest.mark.no_asan
@pytest.mark.xdist_group("torch")
@pytest.mark.filterwarnings("ignore:Optimal order")
def test_a_lone_site_learns_and_spends_what_opacus_says(cluster, private):
    from opacus.accountants import RDPAccountant

    node = cluster.start("a", samples=400 * 100, batch=100, **private)
    done, last = node.finish(), node.events("privacy")[-1]
    assert done["accuracy"] > 0.9 and done["step"] == 400 and not node.events("warning")
    assert last["sample_rate"] == pytest.approx(100 / ledger(node)["rows"])
    accountant = RDPAccountant()
    accountant.history = [(last["noise_multiplier"], last["sample_rate"], 400)]
    of_steps = accountant.get_epsilon(1e-6, alphas=[last["order"]])
    assert last["epsilon_spent"] == pytest.approx(of_steps + 0.02 * 3, rel=1e-8)
    assert 2.98 < last["epsilon_spent"] <= 3
    saved = metadata(node)
    assert (saved["rumor_format"], saved["dp_epsilon_millionths"]) == ("3", "3000000")
    assert int(saved["dp_spent_millionths"]) == pytest.approx(1e6 * spent(node), abs=1)


def test_a_founders_job_is_the_same_whatever_its_rows(cluster, private):
    other = write_table(cluster.folder / "other.csv", 900, 4, shift=50)
    nodes = [cluster.start("a", **private), cluster.start("b", **private | {"data": other})]
    for node in nodes:
        node.finish()
    assert metadata(nodes[0], "model") == metadata(nodes[1], "model")


@pytest.mark.parametrize("rounds", [{}, {"exchange_every": 10}], ids=["gradient", "local"])
def test_a_private_site_trains_beside_an_ordinary_one(cluster, private, rounds):
    a = cluster.start("a", epochs=5, wait_for=2, **rounds)
    b = cluster.start("b", seed=a.address, data=private["data"], dp_epsilon=3)
    ends = finish_together([a, b])
    assert min(end["accuracy"] for end in ends) > 0.9
    assert ends[1]["samples"] > 0.8 * ends[0]["samples"]
    assert 2.9 < spent(b) <= 3 and "spent its privacy" not in a.stderr
    assert metadata(a)["rumor_format"] == "2" and not a.events("privacy")

    # What the other site has stored of this one.
    with safe_open(a.dir / "checkpoint.safetensors", "np") as file:
        known = file.get_tensor("rumor.cluster").tobytes()
    told = ledger(b)
    assert told["site"].to_bytes(8, "little") in known
    assert told["rows"].to_bytes(8, "little") in known
    assert int(metadata(b)["site"]).to_bytes(8, "little") not in known


def test_status_has_no_loss_or_score_of_a_private_site(cluster, private):
    node = cluster.start("a", **LONG, **private)
    assert node.wait("progress")["loss"] > 0 and node.wait("eval")["eval_loss"] > 0

    def ask():
        answer = rumor("status", node.address, "--key-file", cluster.key, "--json")
        own = json.loads(answer.stdout)["nodes"][0]
        return own if own["step"] else None

    own = until(ask, "a summary")
    assert own["device"] == "cpu, private"
    for field in ("loss", "eval_loss", "accuracy", "rmse", "auc", "balanced_accuracy"):
        assert own.get(field) is None, field


def test_restarts_keep_the_promise(cluster, private):
    first = cluster.start("a", **LONG, **private)
    first.wait("checkpoint")
    seen = first.wait("privacy", lambda event: event["step"])["epsilon_spent"]
    first.kill()
    reserved = ledger(first)

    for change in ({"dp_epsilon": 4}, {"dp_delta": 1e-3}, {"dp_epsilon": None, "dp_public": None}):
        assert_refused(cluster.start("a", **private | change), "needs --dp-epsilon 3 ")
    again = cluster.start("a", **private)
    assert again.wait("privacy")["epsilon_spent"] > seen
    again.stop()
    assert ledger(again)["cost"] > reserved["cost"]
    assert all(ledger(again)[key] == reserved[key] for key in ("epsilon", "rows", "site", "order"))

    path = again.dir / "privacy.json"
    path.write_text(json.dumps(reserved | {"cost": reserved["cost"] / 2}))
    assert_refused(cluster.start("a", **private), "older than the checkpoint")
    path.write_text("{")
    assert_refused(cluster.start("a", **private), "damaged")
    path.unlink()
    assert_refused(cluster.start("a", data=private["data"]), "is missing")


def test_no_step_is_taken_that_the_ledger_cannot_record(cluster, private):
    founder = cluster.start("a", wait_for=2, **private)
    address = founder.address
    (founder.dir / "privacy.json.tmp").mkdir()
    cluster.start("b", seed=address)
    assert founder.exit_code() == 1 and "cannot be recorded" in founder.stderr
    assert ledger(founder)["cost"] == 0 and spent(founder) == pytest.approx(0.02 * 3)


def test_a_lone_site_learns_no_more_once_its_budget_is_spent(cluster, private):
    cluster.start("a", epochs=1, keep="last", **private).finish()
    ends = []
    for epochs in (2, 3):
        node = cluster.start("a", epochs=epochs, extend=True, **private)
        ends.append(node.finish())
        assert "privacy budget is spent" in node.stderr and spent(node) <= 3
    assert ends[0]["model_hash"] == ends[1]["model_hash"]


@pytest.mark.parametrize("rounds", [{}, {"exchange_every": 10}], ids=["gradient", "local"])
def test_the_others_finish_without_a_spent_site_and_say_so(cluster, private, rounds):
    """The spent site has most of the rows, so they would wait for ever if it left."""
    few = write_table(cluster.folder / "few.csv", 2000, 5)
    a = cluster.start("a", epochs=1, wait_for=2, **rounds, **private)
    finish_together([a, cluster.start("b", data=few, seed=a.address)])
    a = cluster.start("a", epochs=3, extend=True, **private)
    b = cluster.start("b", data=few, epochs=3, extend=True, seed=a.address)
    assert [end["progress"] for end in finish_together([a, b])] == [1, 1]
    assert spent(a) <= 3 and "privacy budget is spent" in a.stderr
    assert "a spent its privacy budget" in b.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"model": "cnn:8"}, "the model is cnn"),
        ({"model": "resnet:8"}, "the model is resnet"),
        ({"model": "gpt"}, "the model is gpt"),
        ({"device": "cuda"}, "--device cuda"),
        ({"class_weights": "balanced"}, "--class-weights"),
        ({"group": "c"}, "--group"),
        ({"http": "127.0.0.1:0"}, "--http"),
        ({"minutes": 1}, "--minutes"),
        ({"dp_public": None}, "give --dp-public"),
        ({"dp_epsilon": None}, "needs --dp-epsilon"),
    ],
)
def test_what_is_not_covered_is_refused(cluster, private, flags, words):
    node = cluster.start("a", **private | flags)
    assert_refused(node, words)
    assert not node.dir.exists()


def test_private_rows_are_refused_as_the_public_sample(cluster, private):
    assert_refused(cluster.start("a", **private | {"dp_public": private["data"]}), "must not be")


def test_a_joiner_refuses_a_model_that_is_not_covered(cluster):
    founder = cluster.start("a", model="cnn:8", wait_for=2)
    assert_refused(cluster.start("b", seed=founder.address, dp_epsilon=3), "the model is cnn")


def test_privacy_cannot_begin_after_training_without_it(cluster, private):
    cluster.start("a", epochs=1).finish()
    assert_refused(cluster.start("a", epochs=2, extend=True, dp_epsilon=3), "has run without")
