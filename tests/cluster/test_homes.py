"""Homes behind routers that let nothing in, each a network namespace."""

import homes
import hosts
import pytest
from harness import finish_together, until
from homes import HOME_ADDRESS, Internet

pytestmark = pytest.mark.skipif(
    not hosts.available(), reason="network namespaces need root, iproute2 and nftables"
)
JOB = {"model": "linear", "epochs": 2, "key_file": None}


@pytest.fixture
def internet(cluster):
    cluster.defaults["listen"] = None
    with Internet(["relay"], ["a", "b", "c"]) as made:
        yield made


def test_three_homes_start_in_the_worst_order_and_finish_through_a_relay(cluster, internet):
    a = cluster.start("a", internet.on("a"), wait_for=3, **JOB)
    until(lambda: f"{HOME_ADDRESS}:7600 is a private address" in a.stderr, "the founder's advice")
    invitation = cluster.invite("relay", "a", internet.address("relay"))
    others = [cluster.start(n, internet.on(n), invite=cluster.invite(n, "a")) for n in "bc"]
    others[0].wait_for_warning("does not answer")
    relay = cluster.relay("relay", internet.on("relay"), invite=invitation)
    ends = finish_together([a, *others])
    assert all(end["exchanges"] > 50 and not end["missing_sites"] for end in ends)
    assert not any(node.events("member", state="dead") for node in (a, relay, *others))


def test_a_joiner_says_that_a_silent_seed_is_private(cluster, internet):
    b = cluster.start("b", internet.on("b"), invite=cluster.invite("b", "a", "192.168.1.1"))
    assert "private address" in b.wait_for_warning("does not answer")


@pytest.mark.skipif(not homes.has_miniupnpd(), reason="needs miniupnpd-nftables")
@pytest.mark.parametrize("protocol", ["natpmp", "upnp"])
def test_a_mapped_port_needs_no_relay_and_is_given_back(cluster, internet, protocol):
    internet.start_miniupnpd("a", cluster.folder, protocol)
    unasked = cluster.start("unasked", internet.on("a"), listen=":7601", **JOB)
    unasked.wait("checkpoint")
    assert not internet.forwards_a_port("a")
    a = cluster.start("a", internet.on("a"), map_port=True, **JOB)
    a.wait("checkpoint")
    assert a.wait("start")["address"] == f"{internet.address('a')}:7600", a.stderr
    assert internet.forwards_a_port("a") and "private" not in a.stderr
    finish_together([a, cluster.start("b", internet.on("b"), invite=cluster.invite("b", "a"))])
    assert not internet.forwards_a_port("a")


def test_a_router_that_maps_nothing_is_only_a_warning(cluster, internet):
    a = cluster.start("a", internet.on("a"), map_port=True, wait_for=1, **JOB)
    a.finish()
    assert "use a relay" in a.wait_for_warning("forwards no port")
