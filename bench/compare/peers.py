"""One run of a peer: a process per node, each on its host. Reads a pickled run and its hosts,
prints the first node's result as JSON, and ends with its standard input."""

from __future__ import annotations

import importlib
import importlib.metadata
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.nn.parallel import DistributedDataParallel

from bench.common.network import enter
from bench.compare.member import PORT, Member, Team, publish
from bench.compare.replica import Data, OuterStep, load, prepare, rounds


def join_gloo(member: Member) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = member.host.interface
    address, size = member.team.hosts[0].address, member.run.job.nodes
    dist.init_process_group("gloo", f"tcp://{address}:{PORT}", world_size=size, rank=member.rank)
    member.start_clock()


def ddp(member: Member) -> Iterator[int]:
    replica, computed_s = member.replica, 0.0

    def note_gradient(_: torch.Tensor) -> None:
        nonlocal computed_s
        computed_s = time.monotonic()

    next(replica.model.parameters()).register_hook(note_gradient)  # type: ignore[no-untyped-call]
    join_gloo(member)
    with member.stalled():
        replica.forward = wrapped = DistributedDataParallel(replica.model)
    if member.run.settings.get("half"):
        wrapped.register_comm_hook(None, fp16_compress_hook)
    for step in range(member.run.steps):
        replica.backward()
        member.stall_s += time.monotonic() - computed_s
        replica.optimizer.step()
        yield step + 1


def diloco(member: Member) -> Iterator[int]:
    """The nodes have one seed, so their first weights need not travel."""
    replica, done = member.replica, 0
    outer = OuterStep(replica.weights(), member.run.settings)
    travels_as = torch.float16 if member.run.settings.get("half") else torch.float32
    join_gloo(member)
    for length in rounds(member.run):
        for _ in range(length):
            replica.step()
        total = ((replica.weights() - outer.shared) * replica.weight).to("cpu", travels_as)
        with member.stalled():
            dist.all_reduce(total)
            change = total.to(outer.shared) / member.run.job.nodes
            replica.set_weights(outer(outer.shared + change))
        done += length
        yield done


def hivemind(member: Member) -> Iterator[int]:
    """Imported after the fork, or the nodes would share its locks."""
    from bench.compare import peer_hivemind

    return peer_hivemind.train(member)


# Each trains, and yields the steps done whenever its weights are worth scoring.
PEERS = {"ddp": ddp, "diloco": diloco, "hivemind": hivemind}


def node(team: Team, index: int, data: Data) -> None:
    """An index past the last host's is that of a server, on the first host."""
    rank = index % len(team.hosts)
    enter(team.hosts[rank])
    data.move(team.run.device)
    if team.run.device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())  # type: ignore[no-untyped-call]
    member = Member(team, rank, data)
    if team.run.peer == "flower":
        from bench.compare import peer_flower  # gRPC does not survive a fork.

        (peer_flower.work if index == rank else peer_flower.serve)(member)
    elif rank == 0:
        publish(member, PEERS[team.run.peer](member))
    else:
        for _ in PEERS[team.run.peer](member):
            pass
    signal.pause()  # The others may still need this node.


def end_all_after(event: Callable[[], object]) -> None:
    event()
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    run, hosts = pickle.load(sys.stdin.buffer)
    prepare()
    importlib.import_module("torch._dynamo")  # Or every node's optimizer would, for seconds.
    team, data = Team(run, hosts), load(run)
    fork = multiprocessing.get_context("fork")
    count = len(hosts) + (run.peer == "flower")
    nodes = [fork.Process(target=node, args=(team, i, data)) for i in range(count)]
    for process in nodes:
        process.start()
    for process in nodes:
        threading.Thread(target=end_all_after, args=(process.join,)).start()
    end_all_after(sys.stdin.buffer.read)


if __name__ == "__main__":
    main()
