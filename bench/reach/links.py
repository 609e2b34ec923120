"""Links that are slow or that flip bits, and the traffic of a quiet cluster."""

from __future__ import annotations

import subprocess
import time
from contextlib import ExitStack

from harness import Cluster, reserved_port, wait_for_members
from proxies import NoisyLink

from bench.common.jobs import HOME, MLP, Link
from bench.common.network import connect
from bench.reach.outcome import finish

SLOW_SAMPLES = 1280
QUIET_NODES, SETTLE_S, QUIET_S = 8, 45, 60


def slow(cluster: Cluster) -> None:
    """Two nodes and a job of 1,280 samples, over round trips of 2, 4 and 5 s at once."""
    with ExitStack() as stack:
        pairs = {}
        for seconds in (2, 4, 5):
            first, second = stack.enter_context(connect(2, Link(HOME.bits_per_s, seconds))).hosts
            invitation = cluster.invite(f"b{seconds}", f"a{seconds}", first.address)
            pairs[seconds] = [
                cluster.start(f"a{seconds}", first.prefix, model="linear", samples=SLOW_SAMPLES),
                cluster.start(f"b{seconds}", second.prefix, invite=invitation),
            ]
        for seconds, pair in pairs.items():
            print(f"{seconds} s: ", end="")
            finish(pair)


def noisy(cluster: Cluster) -> None:
    """Two nodes, over links that flip a bit in every megabyte; and over clean ones."""
    for name, stretch in (("noisy", 1_000_000), ("clean", 1 << 60)):
        ports = reserved_port(), reserved_port()
        with NoisyLink(ports[0], stretch) as to_a, NoisyLink(ports[1], stretch) as to_b:
            invitation = cluster.invite(f"{name}-b", f"{name}-a", to_a.address)
            a = cluster.start(
                f"{name}-a",
                listen=f"127.0.0.1:{ports[0]}",
                advertise=to_a.address,
                shard="0/2",
                model=MLP,
                samples=60_000,
            )
            b = cluster.start(
                f"{name}-b",
                listen=f"127.0.0.1:{ports[1]}",
                advertise=to_b.address,
                shard="1/2",
                invite=invitation,
            )
            finish([a, b])
            print(f"{to_a.flips + to_b.flips} bits were flipped")


def quiet(cluster: Cluster) -> None:
    """What each of eight nodes sends while they wait for a ninth, and how soon a death is known."""
    with connect(QUIET_NODES, HOME) as network:
        nodes = [
            cluster.start(
                f"n{i}",
                host.prefix,
                key_file=cluster.key,
                seed=network.hosts[0].address if i else None,
                model="linear",
                wait_for=QUIET_NODES + 1,
            )
            for i, host in enumerate(network.hosts)
        ]
        wait_for_members(nodes, QUIET_NODES)
        time.sleep(SETTLE_S)
        before = network.bytes_sent()
        time.sleep(QUIET_S)
        rate = (network.bytes_sent() - before) / QUIET_NODES / QUIET_S
        print(f"{rate:.0f} bytes a second each, as the kernel counts them")
        began = time.time()
        wall = "table ip wall { chain out { type filter hook output priority 0; policy drop; }; }"
        subprocess.run([*network.hosts[-1].prefix, "nft", wall], check=True)
        nodes[-1].kill()
        last = max(node.wait("member", state="dead")["time"] for node in nodes[:-1])
        print(f"a node that vanishes is known dead everywhere after {last - began:.1f} s")
