"""Real runs that go wrong. They start together, since each takes some seconds to be sure of."""

from types import SimpleNamespace

import pytest
from harness import Cluster, reserved_port, until
from proxies import SlowLink
from watching import get_json, request, site_of

pytestmark = [pytest.mark.xdist_group("watch-warnings"), pytest.mark.no_asan]


@pytest.fixture(scope="module")
def runs(tmp_path_factory, sample):
    port = reserved_port()
    with SlowLink(port) as link, Cluster(tmp_path_factory.mktemp("bad"), sample) as cluster:

        def pair(name, joiner=(), **job):
            first = cluster.start(name, shard="0/2", wait_for=2, **job)
            flags = {"seed": first.address, "split": job.get("split")} | dict(joiner)
            return first, cluster.start(f"{name}-peer", shard="1/2", wait_for=2, **flags)

        behind_link = {"seed": link.address, "listen": None, "no_listen": True}
        slow = pair(
            "slow", behind_link, listen=f"127.0.0.1:{port}", advertise=link.address,
            model="mlp:1024", batch=8, minutes=30,
        )  # fmt: skip
        # Until both are well under way, the one that starts late may copy rather than exchange.
        for node in slow:
            node.wait("progress", lambda event: event["exchanges"] >= 10)
        link.bytes_per_s = 40_000
        bereft = pair("bereft", model="linear", minutes=30, http=":0")
        bereft[1].wait("progress")
        bereft[1].kill()
        yield SimpleNamespace(
            slow=slow,
            bereft=bereft[0],
            wild=cluster.start("wild", model="linear", lr=10, minutes=1),
            apart=pair(
                "apart", model="mlp:16", split="label", lr=0.05, exchange_every=2000, epochs=100
            ),
        )


def said_once(node, words):
    message = node.wait_for_warning(words)
    node.wait_for_next("progress")
    node.kill()
    assert sum(words in event["message"] for event in node.events("warning")) == 1
    assert f"warning: {message}" in node.stderr
    return message


def test_a_diverging_loss(runs):
    assert "lower --lr than 10" in said_once(runs.wild, "diverging")


def test_disagreement_at_the_end(runs):
    assert "--exchange-every" in runs.apart[0].wait_for_warning("end with a disagreement")
    runs.apart[0].wait_for_warning("so few exchanges")


def test_no_peers_shows_in_the_log_the_metrics_and_the_pages_data(runs):
    site, message = site_of(runs.bereft), runs.bereft.wait_for_warning("no peers")
    assert until(lambda: get_json(site, "/page.json")["warnings"], "the warning") == [message]
    assert 'kind="no_peers"} 1' in request(site, "/metrics").text
    assert [node["state"] for node in get_json(site, "/status")["nodes"]] == ["alive", "dead"]
    assert "stopped answering" in said_once(runs.bereft, "no peers")


def test_a_link_too_slow_for_the_model(runs):
    assert "smaller model" in said_once(runs.slow[0], "link is too slow")
