"""A loop's log, warnings and live page."""

import json
import logging
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import PATIENCE_S, reserved_port, until
from harness import rumor as command

ALONE = {"listen": "127.0.0.1:0", "wait_for": 1}
pytestmark = pytest.mark.no_asan


def events(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_log_has_the_programs_fields_and_can_be_plotted(rumor, cluster, tmp_path):
    program = cluster.start("program", wait_for=1, epochs=1)
    seed = f"127.0.0.1:{reserved_port()}"

    def run(name):
        log = tmp_path / "logs" / name / "log.jsonl"
        with rumor.Node(np.ones(3), seed=seed, name=name, log=log, timeout=PATIENCE_S) as node:
            for step in range(10):
                node.report(loss=step, lr=0.1)
                node.step()
            node.report(eval_loss=float("nan"), accuracy=0.75)
        return {event["event"]: event for event in events(log)}

    with ThreadPoolExecutor() as pool:
        last, _ = pool.map(run, "ab")
    program.finish()
    for kind in ("start", "progress", "eval"):
        assert set(last[kind]) == set(program.events(kind)[0]), kind
    assert set(last["done"]) <= set(program.events("done")[0])
    assert (last["start"]["parameters"], last["member"]["peer"]) == (3, "b")
    assert (last["eval"]["eval_loss"], last["eval"]["accuracy"]) == (None, 0.75)
    done = {"node": "a", "reason": "finished", "step": 10, "cluster_samples": 20, "lr": 0.1}
    assert done.items() <= last["done"].items()
    plot = command("plot", tmp_path / "logs")
    assert plot.returncode == 0 and "loss" in plot.stdout and "75.00%" in plot.stdout


def test_a_rising_loss_is_warned_of_in_both_logs_and_on_the_page(rumor, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    log = tmp_path / "log.jsonl"
    with rumor.Node(np.ones(3), name="a", log=log, http="127.0.0.1:0", **ALONE) as node:
        address = re.search(r"watch it at (\S+)", caplog.text)[1]
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def worsen():
            node.report(loss=1 + node.figures.steps**2)
            node.step()
            return "diverging" in caplog.text

        until(worsen, "a warning")
        page = json.load(browser.open(address + "page.json"))
    (warning,) = [event["message"] for event in events(log) if event["event"] == "warning"]
    assert warning in caplog.text and "--" not in warning
    assert page["warnings"] == [warning] and page["traces"][0]["loss"]
    with pytest.raises(OSError):
        browser.open(address)


def test_nodes_that_end_far_apart_are_warned(rumor, caplog):
    seed = f"127.0.0.1:{reserved_port()}"

    def run(index):
        weights = np.full(2, 0.1)
        with rumor.Node(weights, seed=seed, timeout=PATIENCE_S):
            weights[index] = 1

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, range(2)))
    assert caplog.text.count("the nodes end with a disagreement") == 2


def test_a_failure_is_logged_and_a_full_disk_is_only_warned_of(rumor, tmp_path, caplog):
    with pytest.raises(rumor.Error, match="gave up") as failure:
        rumor.Node(np.ones(3), listen="127.0.0.1:0", timeout=1, log=tmp_path / "log")
    assert events(tmp_path / "log")[-1]["message"] == str(failure.value)
    with rumor.Node(np.ones(3), log="/dev/full", **ALONE) as node:
        node.step()
    assert caplog.text.count("cannot write /dev/full: No space left") == 1
