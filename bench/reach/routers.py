"""Three homes behind routers that let nothing in."""

from __future__ import annotations

import subprocess
import time

from harness import RUMOR, Cluster, Node, until
from homes import Internet

from bench.common.jobs import MLP, Settings
from bench.reach.outcome import LIMIT_S, finish

HOMES = ["a", "b", "c"]
JOB: Settings = {"model": MLP, "samples": 300_000}
FOREVER: Settings = {"model": "linear", "minutes": 30}
LEASE_S = 120


def fashion(home: str) -> Settings:
    return {"data": "fashion-mnist", "shard": f"{HOMES.index(home)}/3", "split": "label"}


def start_relays(cluster: Cluster, net: Internet, names: list[str]) -> list[Node]:
    files = [cluster.invite(name, "a", net.address(name)) for name in names]
    return [cluster.relay(n, net.on(n), invite=file) for n, file in zip(names, files, strict=True)]


def invite_others(cluster: Cluster, net: Internet, by_label: bool = True) -> list[Node]:
    return [
        cluster.start(
            home,
            net.on(home),
            invite=cluster.invite(home, "a"),
            **(fashion(home) if by_label else {}),
        )
        for home in HOMES[1:]
    ]


def start_homes(cluster: Cluster, net: Internet) -> list[Node]:
    founder = cluster.start("a", net.on("a"), wait_for=3, **JOB, **fashion("a"))
    founder.wait("checkpoint")
    return [founder, *invite_others(cluster, net)]


def count_rounds(node: Node) -> int:
    return max((event["exchanges"] for event in node.events("progress")), default=0)


def report_memory(node: Node) -> None:
    print(
        f"the peak resident memory of {node.name} was {node.memory_kb('VmHWM') * 1024 / 1e6:.1f} MB"
    )


def lan(cluster: Cluster) -> None:
    """The job of the next three, on machines that all reach each other."""
    with Internet(HOMES, []) as net:
        finish(start_homes(cluster, net))


def relay(cluster: Cluster) -> None:
    """Three homes and one relay."""
    with Internet(["r"], HOMES) as net:
        (only,) = start_relays(cluster, net, ["r"])
        finish(start_homes(cluster, net))
        report_memory(only)


def two_relays(cluster: Cluster) -> None:
    """The same with two, of which one is killed at a third of the job."""
    with Internet(["r", "s"], HOMES) as net:
        first, second = start_relays(cluster, net, ["r", "s"])
        nodes = start_homes(cluster, net)
        nodes[0].wait("progress", lambda event: event["progress"] > 1 / 3)
        first.kill()
        finish(nodes)
        times = [event["time"] for event in nodes[0].events("progress")]
        dead = {event["peer"] for node in nodes for event in node.events("member", state="dead")}
        gap_s = max(later - earlier for earlier, later in zip(times, times[1:], strict=False))
        print(f"found dead: {sorted(dead)}; at most {gap_s:.1f} s between lines of progress")
        print(f"the other relay carried {second.stop()['bytes_sent'] / 1e6:.0f} MB")


def mapped(cluster: Cluster) -> None:
    """No relay, and miniupnpd on the founder's router. The others come after one lease."""
    with Internet([], HOMES) as net:
        log = net.start_miniupnpd("a", cluster.folder, "upnp")
        founder = cluster.start("a", net.on("a"), map_port=True, wait_for=3, **JOB, **fashion("a"))
        founder.wait("checkpoint")
        time.sleep(LEASE_S + 10)
        finish([founder, *invite_others(cluster, net)])
        requests = log.read_text().count("AddPortMapping: ext")
        print(f"the router was asked for the port {requests} times")
        print(f"it still forwards it: {net.forwards_a_port('a')}")


def relay_memory(cluster: Cluster) -> None:
    """A relay under 124M weights: rounds, and a late joiner's copy of the state. Needs 9 GB."""
    with Internet(["r"], HOMES) as net:
        (only,) = start_relays(cluster, net, ["r"])
        job: Settings = {
            "model": "mlp:10752,10752",
            "optimizer": "sgd",
            "batch": 8,
            "samples": "1G",
        }
        founder = cluster.start("a", net.on("a"), wait_for=1, **job)
        founder.wait("progress")
        nodes = [founder, *invite_others(cluster, net, by_label=False)]
        until(lambda: all(count_rounds(node) >= 3 for node in nodes), "rounds", LIMIT_S)
        report_memory(only)
        carried = only.stop()["bytes_sent"] / 1e6
        print(f"it carried {carried:.0f} MB for {founder.wait('start')['parameters']} weights")


def revoke(cluster: Cluster) -> None:
    """Three homes and two relays. One home is revoked while its only seed is down."""
    with Internet(["r", "s"], HOMES) as net:
        first, second = start_relays(cluster, net, ["r", "s"])
        a = cluster.start("a", net.on("a"), wait_for=3, **FOREVER)
        b = cluster.start("b", net.on("b"), invite=cluster.invite("b", "a"))
        invitation = cluster.invite("c", "a", net.address("s"))
        c = cluster.start("c", net.on("c"), invite=invitation)
        c.wait_for_exchanges()
        second.kill()
        a.wait("member", peer="s", state="dead")
        began = time.time()
        subprocess.run([*net.on("a"), RUMOR, "revoke", "c", "--dir", a.dir], check=True)
        last = max(node.wait("revoked", peer="c")["time"] for node in (a, b, first))
        print(
            f"out everywhere {last - began:.2f} s after the command began; it exits {c.exit_code()}"
        )
        b.wait_for_exchanges()
        cluster.relay("s", net.on("s")).wait("revoked", peer="c")
        print(f"its next start exits {cluster.start('c', net.on('c')).exit_code()}")
        c.dir.rename(cluster.folder / "c-before")
        fresh = cluster.start("c", net.on("c"), invite=invitation)
        print(f"in a new directory, through that seed, it exits {fresh.exit_code()}")
        b.wait_for_exchanges()
        print(f"the job goes on with {b.members} members")
