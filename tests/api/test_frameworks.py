"""The callbacks for transformers and Lightning, and the examples, in processes of their own."""

import itertools
import json
import multiprocessing
import os
import sys

import pytest
from harness import PATIENCE_S, ROOT, RUMOR, reserved_port

pytestmark = [pytest.mark.no_asan, pytest.mark.xdist_group("frameworks")]
FRAMEWORKS = ["trainer", "lightning"]


@pytest.fixture
def together(tmp_path, monkeypatch):
    """Runs functions of framework_sites.py side by side, and gives what each returned."""
    context, numbers = multiprocessing.get_context("forkserver"), itertools.count()
    context.set_forkserver_preload(["framework_sites"])
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))  # The server ignores sys.path.
    monkeypatch.setenv("RUMOR_BUILD", str(RUMOR.parent))
    line = "import framework_sites; framework_sites.call(*order)"  # This process need not.

    def run(name, *calls):
        results = [tmp_path / f"result-{next(numbers)}" for _ in calls]
        processes = [
            context.Process(target=exec, args=(line, {"order": (name, call, result)}))
            for call, result in zip(calls, results, strict=True)
        ]
        try:
            for process in processes:
                process.start()
            for process in processes:
                process.join(2 * PATIENCE_S)
                assert process.exitcode == 0
        finally:
            for process in filter(lambda process: process.is_alive(), processes):
                process.kill()
        return [json.loads(result.read_text()) for result in results]

    return run


@pytest.fixture
def seed():
    return f"127.0.0.1:{reserved_port()}"


def events(folder, kind):
    lines = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
    return [event for event in lines if event["event"] == kind]


@pytest.mark.parametrize("name", ["lora_trainer.py", "lightning_fit.py", "torchrun_ddp.py"])
def test_an_example_is_short(name):
    assert len((ROOT / "examples" / name).read_text().splitlines()) < 50


def test_two_trainers_with_adapters_learn_each_others_text(together, seed, tmp_path):
    together("make_base", [tmp_path / "base"])
    a, b = together("lora_example", (seed, tmp_path, "a"), (seed, tmp_path, "b"))
    assert a["saved"] == a["checkpoint"] == b["saved"] == b["checkpoint"]
    assert max(a["tuned"]) < min(a["untuned"]) / 4
    adapter_bytes = 4 * events(tmp_path / "a", "start")[0]["parameters"]
    base_bytes = (tmp_path / "base/model.safetensors").stat().st_size
    for figures in (a["figures"], b["figures"]):
        assert figures["bytes_sent"] < min(2 * adapter_bytes * figures["exchanges"], base_bytes)


def test_two_lightning_sites_learn_each_others_digits(together, seed, tmp_path):
    sites = [(seed, tmp_path / digits, digits) for digits in ("01234", "56789")]
    a, b = together("lightning_example", *sites)
    assert a["checkpoint"] == b["checkpoint"] and a["accuracy"] > 0.9
    assert events(tmp_path / "01234", "eval")[-1]["accuracy"] == a["accuracy"]


def test_two_sites_of_two_ranks_learn_each_others_digits(together, seed, tmp_path):
    ports = {digits: reserved_port() for digits in ("01234", "56789")}
    ranks = [(seed, tmp_path / d, d, port, rank) for d, port in ports.items() for rank in (0, 1)]
    first, *others = together("torchrun_example", *ranks)
    assert others == 3 * [first] and first["accuracy"] > 0.9


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_callback_finds_the_rows_and_reports_loss_and_score(together, seed, tmp_path, framework):
    sites = [(tmp_path / "a", 2, 12), (tmp_path / "b", 6, 4)]
    a, b = together("fit_mean", *((framework, seed, *site, 1) for site in sites))
    assert a == b and a["steps"] == 1
    # A step goes 2% of the way to the mean of all rows, which is 3. That of the sites is 4.
    assert a["weight"] - 1 == pytest.approx(0.02 * (3 - 1), rel=0.01)
    assert events(tmp_path / "b", "done")[0]["loss"] == (6 - 1) ** 2
    score = events(tmp_path / "b", "eval")[-1]["eval_loss"]
    assert score == pytest.approx((6 - a["weight"]) ** 2)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_resumed_site_keeps_its_training_from_a_founder_that_lost_its_own(
    together, seed, tmp_path, framework
):
    founder = {"listen": seed, "rows": 8}
    joiner = {"listen": "127.0.0.1:0"}
    a, b, anew = (tmp_path / name for name in ("a", "b", "anew"))

    def fit(*sites):
        return together("fit_mean", *((framework, seed, out, 3, 8, *rest) for out, *rest in sites))

    first = fit((a, 20, False, founder), (b, 20, False, joiner))
    both = fit((a, 30, True, founder), (b, 30, True, joiner))
    one = fit((anew, 4, False, founder), (b, 34, True, joiner))
    assert both[0] == both[1] and one[0] == one[1]
    assert (both[0]["steps"], one[0]["steps"]) == (10, 4)
    assert 1.5 < first[0]["weight"] < both[0]["weight"] < one[0]["weight"] < 3


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_callback_on_two_ranks_is_one_member(together, seed, tmp_path, framework):
    port, a, b = reserved_port(), (tmp_path / "a", 2, 24, 1), (tmp_path / "b", 6, 8, 1)
    sites = [((port, 0), a), ((port, 1), a), (None, b)]
    weights = together("fit_mean_as_rank", *((at, framework, seed, *site) for at, site in sites))
    assert len(set(weights)) == 1 and weights[0] - 1 == pytest.approx(0.02 * (3 - 1), rel=0.01)
    assert len(events(tmp_path / "a", "start")) == 1


def test_lightnings_weight_averaging_is_warned_of(together, tmp_path):
    together("average_weights", [tmp_path])
    assert "with WeightAveraging each site" in events(tmp_path, "warning")[0]["message"]


def test_a_trainer_that_stops_early_finishes_and_its_own_best_model_is_warned_of(
    together, tmp_path
):
    together("stop_early_with_the_best", [tmp_path])
    (done,) = events(tmp_path, "done")
    assert (done["reason"], done["step"]) == ("finished", 3)
    assert "load_best_model_at_end" in events(tmp_path, "warning")[0]["message"]
