"""Members on narrow links, and sick ones."""

import time

import pytest
from harness import finish_together, reserved_port, rumor
from proxies import Tap


def test_a_cap_holds_on_the_wire_and_the_job_ends_with_one_model(cluster):
    rate, port = 500_000, reserved_port()
    with Tap(port) as tap:
        capped = cluster.start(
            "capped",
            listen=f"127.0.0.1:{port}",
            advertise=tap.address,
            bandwidth="4Mbit/s",
            model="mlp:64",
            samples=2000,
            lr=0.001,
            wait_for=2,
        )
        capped.wait("start")
        began = time.monotonic()
        other = cluster.start("other", seed=tap.address, listen=None, no_listen=True)
        ends = finish_together([capped, other])
    assert ends[0]["exchanges"] > 3
    for notes, leeway in ((tap.sent, 140_000), (tap.received, rate)):
        total = 0
        for moment, chunk in notes:
            total += len(chunk)
            assert total <= rate * (moment - began) + leeway
        assert total > 200_000


def test_a_late_joiner_starts_trained_from_any_member(cluster):
    founder = cluster.start("a", shard="0/3", minutes=30, lr=0.01, model="linear", wait_for=2)
    other = cluster.start("b", shard="1/3", seed=founder.address)
    other.wait("progress", lambda event: event["loss"] < 0.6)
    late = cluster.start("late", shard="2/3", seed=other.address)
    first = late.wait("eval")
    assert first["step"] == 0 and first["accuracy"] > 0.6
    late.wait_for_exchanges()


def test_a_bad_rate_says_what_is_expected():
    result = rumor("run", "--data", "fashion-mnist", "--bandwidth", "20")
    assert result.returncode == 2
    assert "--bandwidth" in result.stderr and "bits a second" in result.stderr


@pytest.mark.no_asan
@pytest.mark.parametrize("oddity", ["noise", "jitter", "huge", "stale"])
def test_a_sick_member_is_named_and_the_others_learn(cluster, oddity):
    *sound, sick = cluster.form(5, oddity=oddity, model="mlp:32", epochs=100)
    ends = finish_together(sound)
    assert ends[0]["accuracy"] > 0.76
    assert "ignore this node's weights" in sick.stderr
    for node in sound:
        charges = [e["message"] for e in node.events("warning") if "far from the" in e["message"]]
        assert charges and all(charge.startswith(f"{sick.name} at ") for charge in charges)
