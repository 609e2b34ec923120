"""Experiments in which things go wrong."""

from __future__ import annotations

import os
import random
import signal
import statistics
import time
from collections.abc import Sequence

from harness import Cluster, Node, finish_together, wait_for_members
from hosts import Hosts
from strangers import pester

from bench.cluster.training import clear
from bench.common.nodes import spread


def kills(cluster: Cluster) -> None:
    """Eight nodes; the founder and three more are killed, and two restarted (2 minutes)."""
    cluster.defaults["data"] = "fashion-mnist"
    chance = random.Random(1)
    calm, stormy = [], []
    for _ in range(4):
        calm.append(100 * finish_together(cluster.form(8))[0]["accuracy"])
        clear(cluster)
        nodes = cluster.form(8)
        victims = chance.sample([0, *chance.sample(range(1, 8), 3)], 4)
        alive = [node for i, node in enumerate(nodes) if i not in victims]
        moments = sorted(chance.uniform(0.1, 0.6) for _ in victims)
        for order, (victim, moment) in enumerate(zip(victims, moments, strict=True)):
            while not any(e["progress"] > moment for e in alive[0].events("progress")):
                time.sleep(chance.uniform(0, 0.3))
            nodes[victim].kill()
            if order % 2 == 0:
                alive.append(cluster.start(f"n{victim}", shard=f"{victim}/8"))
        stormy.append(100 * finish_together(alive)[0]["accuracy"])
        clear(cluster)
    print(f"undisturbed {spread(calm, '%')}\nwith kills  {spread(stormy, '%')}")


def detection(cluster: Cluster) -> None:
    """Time from SIGKILL until every member knows, as 12 nodes dwindle to 1 (1 minute)."""
    nodes = cluster.form(12, minutes=30)
    delays = []
    while len(nodes) > 1:
        nodes[-1].wait_for_exchanges()
        victim, killed_at = nodes.pop(0), time.time()
        victim.kill()
        known = [node.wait("member", peer=victim.name, state="dead")["time"] for node in nodes]
        delays.append(max(known) - killed_at)
    print(f"known dead everywhere after {spread(delays, ' s', 1)}")


def _stepping(nodes: Sequence[Node], seconds: float) -> float:
    """The nodes' samples per second, together, over the next while."""
    began = time.time()
    time.sleep(seconds)
    windows = [[e for e in node.events("progress") if e["time"] > began] for node in nodes]
    return float(sum(statistics.mean(e["samples_per_s"] for e in w) for w in windows))


def pause(cluster: Cluster) -> None:
    """One node of three gets SIGSTOP for 30 s; the others beside a cluster of two (1 minute)."""
    nodes = cluster.form(2, minutes=30)
    nodes[0].wait_for_exchanges()
    pair = _stepping(nodes, 15)
    sleeper = cluster.start("sleeper", seed=nodes[0].address)
    sleeper.wait_for_exchanges()
    sleeper.process.send_signal(signal.SIGSTOP)
    during = _stepping(nodes, 30)
    sleeper.process.send_signal(signal.SIGCONT)
    woke_at = time.time()
    wait_for_members([*nodes, sleeper], 3)
    back_s = time.time() - woke_at
    sleeper.wait_for_exchanges()
    sleeper.stop()
    pair = (pair + _stepping(nodes, 15)) / 2  # Before and after, in case the machine drifts.
    stall_s = max(node.stop()["stall_seconds"] for node in nodes)
    print(f"speed over the pair's alone {during / pair:.2f}, back in {back_s:.2f} s")
    print(f"the others stalled for at most {stall_s:.2f} s in the whole run")


def overload(cluster: Cluster) -> None:
    """32 nodes train flat out on two cores (2 minutes)."""
    everywhere = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(everywhere)[:2])
    nodes = cluster.form(32, minutes=1.5)
    os.sched_setaffinity(0, everywhere)
    finish_together(nodes, limit_s=600)
    for state in ("suspect", "dead"):
        print(f"reports of {state}: {sum(len(n.events('member', state=state)) for n in nodes)}")


def partition(cluster: Cluster) -> None:
    """Six hosts are split in two for 60 s; needs root (2 minutes)."""
    cluster.defaults |= {"data": "fashion-mnist", "listen": None}
    with Hosts(6) as hosts:
        cluster.defaults |= {"seed": hosts.ipv4(0), "minutes": 1.5, "wait_for": 6}
        nodes = [cluster.start(f"n{i}", hosts.on(i), shard=f"{i}/6") for i in range(6)]
        nodes[0].wait_for_exchanges()
        before = _stepping(nodes, 5)
        hosts.partition(3)
        during = _stepping(nodes, 60)
        assert [node.members for node in nodes] == [3] * 6
        hosts.partition(0)
        healed_at = time.monotonic()
        wait_for_members(nodes, 6)
        print(f"speed over that before {during / before:.2f}")
        print(f"merged {time.monotonic() - healed_at:.1f} s after the repair")
        print(f"one model, accuracy {100 * finish_together(nodes)[0]['accuracy']:.2f}%")


def checkpoints(cluster: Cluster) -> None:
    """200 SIGKILLs while a checkpoint is written or just after, each with a restart (1 minute)."""
    chance = random.Random(1)
    saved_step = torn = 0
    for _ in range(200):
        node = cluster.start("a", minutes=60)
        assert node.wait("eval")["step"] >= saved_step and not node.events("warning"), node.stderr
        saved_step = node.wait("checkpoint")["step"]
        unfinished = node.dir / "checkpoint.safetensors.tmp"
        node.process.terminate()
        while not unfinished.exists() and node.process.poll() is None:
            pass
        time.sleep(chance.uniform(0, 0.012))
        node.kill()
        torn += unfinished.exists()
    step = cluster.start("a").wait("eval")["step"]
    print(f"every restart resumed, up to step {step}; {torn} kills left a half-written file")


def strangers(cluster: Cluster) -> None:
    """Noise, oversized frames, wrong keys and 900 idle connections at a node's port (20 s)."""
    node, peer = cluster.form(2, minutes=30)
    node.wait_for_exchanges()
    before_kb, began = node.memory_kb("VmHWM"), time.monotonic()
    idle = pester(node.address, rounds=1000, idle=900)
    print(f"descriptors under attack {node.descriptors()}")
    peer.wait_for_exchanges()
    for link in idle:
        link.close()
    after_kb = node.memory_kb("VmHWM")
    print(f"peak memory {before_kb / 1000:.0f} MB before, {after_kb / 1000:.0f} MB after")
    print(f"warnings {len(node.events('warning'))} in {time.monotonic() - began:.0f} s")


def churn(cluster: Cluster) -> None:
    """Every 2 s one of four nodes is killed or stopped and replaced; two stay (20 minutes)."""
    chance = random.Random(1)
    stayers = cluster.form(2, minutes=60)
    guests: dict[int, Node] = {}
    began = time.monotonic()
    for window in range(10):
        memory, descriptors = [], []
        while time.monotonic() < began + 120 * (window + 1):
            slot = chance.randrange(4)
            if slot in guests:
                guests[slot].process.send_signal(chance.choice([signal.SIGKILL, signal.SIGTERM]))
                guests[slot].exit_code()
            if chance.random() < 0.5:  # A new machine, not a restart.
                for file in (cluster.folder / f"guest{slot}").glob("*.safetensors"):
                    file.unlink()
            guests[slot] = cluster.start(f"guest{slot}", seed=chance.choice(stayers).address)
            time.sleep(2)
            memory += [node.memory_kb() / 1000 for node in stayers]
            descriptors += [node.descriptors() for node in stayers]
        print(
            f"minute {2 * window + 2:2}: starts {len(cluster.nodes):3}, "
            f"memory {spread(memory, ' MB', 1)}, descriptors {spread(descriptors, '', 0)}",
            flush=True,
        )
