"""Separate hosts, each a network namespace, with nodes on the default port."""

import stat

from harness import finish_together, wait_for_members

FOREVER = {"minutes": 30, "model": "linear"}


def test_two_machines_as_in_the_readme(cluster, hosts):
    a = cluster.start("a", hosts.on(0), key_file=None, epochs=2)
    a.wait("checkpoint")
    key = a.dir / "cluster.key"
    assert f"--seed {hosts.ipv4(0)}:7600 --key-file" in a.stderr and "--wait-for 1" in a.stderr
    assert stat.S_IMODE(key.stat().st_mode) == 0o600 and not a.events("progress")

    keyless = cluster.start("keyless", hosts.on(1), key_file=None, seed=hosts.ipv4(0))
    assert keyless.exit_code() == 2 and "--key-file" in keyless.stderr
    secret = {"RUMOR_KEY": key.read_text()}
    b = cluster.start("b", hosts.on(1), secret, key_file=None, seed=f"{hosts.ipv4(0)}:7600")
    finish_together([a, b])
    assert (b.dir / "cluster.key").read_text() == key.read_text()
    assert key.read_text()[12:40] not in a.stderr + b.stderr + str(a.events() + b.events())


def test_one_command_line_works_everywhere_in_any_order(cluster, hosts):
    flags = {"seed": "head:7600", "epochs": 2, "wait_for": 3}
    early = [cluster.start(f"n{i}", hosts.on(i), **flags) for i in (1, 2)]
    for node in early:
        node.wait_for_warning("cannot look up head")
    for i in range(3):
        hosts.set_names(i, {"head": hosts.ipv4(0)})
    finish_together([cluster.start("n0", hosts.on(0), **flags), *early])


def test_a_name_is_looked_up_again_when_its_host_moves(cluster, hosts):
    hosts.set_names(1, {"head": hosts.ipv4(3)})
    joiner = cluster.start("b", hosts.on(1), seed="head")
    joiner.wait_for_warning("does not answer")
    hosts.set_names(1, {"head": hosts.ipv4(0)})
    finish_together([cluster.start("a", hosts.on(0), epochs=1), joiner])


def test_ipv6_alone_is_enough(cluster, hosts):
    for i in range(3):
        hosts.ip(i, "-4 address flush dev lan")
    a = cluster.start("a", hosts.on(0), epochs=5, wait_for=3)
    seed = f"[{hosts.ipv6(0)}]:7600"
    b = cluster.start("b", hosts.on(1), seed=seed, listen=f"[{hosts.ipv6(1)}]:0")
    finish_together([a, b, cluster.start("c", hosts.on(2), seed=seed)])


def test_members_find_the_interface_that_works(cluster, hosts):
    for i in range(3):  # As with Docker's bridge: the same useless address everywhere, and first.
        hosts.ip(i, "-4 address flush dev lan")
        hosts.ip(i, "address add 10.77.0.1/24 dev lan")
        hosts.ip(i, f"address add {hosts.ipv4(i)}/24 dev lan")
    founder = cluster.start("a", hosts.on(0), **FOREVER)
    others = [cluster.start(f"n{i}", hosts.on(i), seed=hosts.ipv4(0)) for i in (1, 2)]
    wait_for_members(others, 3)
    others[0].wait_for_exchanges()
    founder.stop()
    others[0].wait_for_exchanges()
    assert not others[0].events("member", state="dead")


def test_peers_use_the_advertised_address(cluster, hosts):
    hosts.set_names(0, {"public": hosts.ipv4(1)})
    a = cluster.start("a", hosts.on(0), epochs=2)
    b = cluster.start("b", hosts.on(1), seed=hosts.ipv4(0), advertise="public:7600")
    finish_together([a, b])
    assert a.events("member")[0]["address"] == "public:7600"


def test_nodes_that_cannot_be_dialled_are_full_members(cluster, hosts):
    hosts.drop_incoming(1, "tcp dport 7600")
    a = cluster.start("a", hosts.on(0), **FOREVER)
    walled = cluster.start("walled", hosts.on(1), seed=hosts.ipv4(0))
    quiet = cluster.start("quiet", hosts.on(2), seed=hosts.ipv4(0), no_listen=True)
    walled.wait_for_warning("dial-out-only")
    for node in (walled, quiet):
        node.wait_for_exchanges()
    wait_for_members([a, walled, quiet], 3)
    assert not quiet.events("warning") and not a.events("member", state="dead")
    quiet.kill()
    walled.wait("member", peer="quiet", state="dead")


def test_both_sides_of_a_partition_train_on_and_merge(cluster, hosts):
    nodes = [cluster.start(f"n{i}", hosts.on(i), seed=hosts.ipv4(0), **FOREVER) for i in range(4)]
    wait_for_members(nodes, 4)
    nodes[3].wait_for_exchanges()
    hosts.partition(2)
    wait_for_members(nodes, 2)
    for node in nodes[::2]:
        node.wait_for_exchanges()
    own = [node.events("progress")[-1]["samples"] for node in nodes]
    hosts.partition(0)
    wait_for_members(nodes, 4)
    nodes[0].wait_for_next("progress", lambda event: event["cluster_samples"] >= sum(own))
