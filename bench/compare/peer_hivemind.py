"""hivemind's side of peers.py, on a private DHT. On even data, nodes take local steps and
average their weights. On unlike data they average the gradients of large batches, as DDP does."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

import hivemind  # type: ignore[import-not-found]

from bench.compare.member import PORT, Member
from bench.compare.replica import rounds

COMPRESSIONS = {
    "fp16": hivemind.compression.Float16Compression(),
    "int8": hivemind.compression.Uniform8BitQuantization(),
}
SMALL_TENSOR = 2**14  # Smaller ones always travel as fp16.
TIMEOUT_S = 30


def _join(member: Member) -> hivemind.DHT:
    """It knows no address but the team's, and seeks no relay or gateway."""
    team = member.team
    dht = hivemind.DHT(
        initial_peers=team.introductions.get() if member.rank else None,
        host_maddrs=[f"/ip4/{member.host.address}/tcp/{PORT + member.rank}"],
        auto_nat=False,
        nat_port_map=False,
        use_relay=False,
        use_auto_relay=False,
        use_ipfs=False,
        startup_timeout=60,
        start=True,
    )
    if member.rank == 0:
        for _ in team.hosts[1:]:
            team.introductions.put([str(address) for address in dht.get_visible_maddrs()])
    team.barrier.wait()
    return dht


def _compression(member: Member) -> Any:
    chosen = COMPRESSIONS[member.run.settings["compression"]]
    return hivemind.compression.SizeAdaptiveCompression(SMALL_TENSOR, COMPRESSIONS["fp16"], chosen)


def _with_optimizer(member: Member) -> Iterator[int]:
    """Each call of its `step` signs a record and stores it in the DHT, which costs more than a step
    of a small model, and waits for any averaging. So only one step in `every` goes through it."""
    run, replica, settings = member.run, member.replica, member.run.settings
    optimizer = hivemind.Optimizer(
        dht=_join(member),
        run_id="compare",
        optimizer=replica.optimizer,
        use_local_updates=True,
        target_batch_size=settings["target_batch"],
        state_averaging_compression=_compression(member),
        matchmaking_time=settings["matchmaking_s"],
        averaging_timeout=3 * settings["matchmaking_s"] + 2,
        next_chunk_timeout=TIMEOUT_S,
        averager_opts={
            "target_group_size": run.job.nodes,  # A full group starts at once.
            "request_timeout": settings["matchmaking_s"] / 2,
        },
        tracker_opts={"default_refresh_period": 0.5, "max_refresh_period": 1},
        verbose=True,
    )
    member.team.barrier.wait()
    while optimizer.tracker.global_progress.num_peers < run.job.nodes:
        optimizer.tracker.report_local_progress(0, 1)
        time.sleep(0.5)
    member.start_clock()
    done = 0
    for length in rounds(run):
        for _ in range(length - 1):
            replica.step()
        replica.backward()
        if member.team.is_ending.is_set():  # A round would wait in vain for a node that is done.
            replica.optimizer.step()
        else:
            with member.stalled():
                optimizer.step(batch_size=length * run.batch)
        done += length
        yield done
    member.team.is_ending.set()
    with member.stalled():  # One last round, so that all end with one model.
        if optimizer.scheduled_state:
            optimizer.scheduled_state.cancel()
        optimizer.state_averager.step(wait_for_delayed_updates=True)
        member.team.barrier.wait()
        optimizer.state_averager.step(averaging_round=True, averaging_opts={"timeout": TIMEOUT_S})
    yield done
    member.keep = optimizer


class _Round:
    """One all-reduce in the background. The steps taken meanwhile are kept."""

    def __init__(self, averager: Any, member: Member, is_last: bool):
        self.averager = averager
        self.weights = [weight.detach() for weight in member.replica.model.parameters()]
        self.offered = [weight.to("cpu", copy=True) for weight in self.weights]
        with averager.get_tensors() as tensors:
            for tensor, offered in zip(tensors, self.offered, strict=True):
                tensor.copy_(offered)
        self.control = averager.step(gather=is_last, wait=False)

    def finish(self) -> bool:
        """Whether every node had taken its last step."""
        gathered = self.control.result(TIMEOUT_S)
        with self.averager.get_tensors() as means:
            for weight, mean, offered in zip(self.weights, means, self.offered, strict=True):
                weight.add_((mean - offered).to(weight.device))
        return all(gathered.values())


def _start_averager(member: Member, copies: int = 1) -> Any:
    run, weights = member.run, list(member.replica.model.parameters())
    member.keep = hivemind.DecentralizedAverager(
        [weight.detach().to("cpu", copy=True) for weight in copies * weights],
        _join(member),
        prefix="compare",
        target_group_size=run.job.nodes,
        min_group_size=run.job.nodes,
        compression=_compression(member),
        min_matchmaking_time=run.settings["matchmaking_s"],
        request_timeout=run.settings["matchmaking_s"] / 2,
        allow_state_sharing=False,
        start=True,
    )
    return member.keep


def _with_gradients(member: Member) -> Iterator[int]:
    """Each round's group is found while its gradients are computed. Every node gets the mean with
    its own rounding, so the weights are averaged too, as hivemind's Optimizer does. Otherwise they
    drift apart, and each copy comes to fit only its own site's classes."""
    replica, averager = member.replica, _start_averager(member, copies=2)
    member.start_clock()
    for step in range(member.run.steps):
        control = averager.step(wait=False, require_trigger=True)
        replica.backward()
        weights = list(replica.model.parameters())
        shared = [w.grad for w in weights if w.grad is not None] + [w.detach() for w in weights]
        with member.stalled():
            with averager.get_tensors() as tensors:
                for tensor, own in zip(tensors, shared, strict=True):
                    tensor.copy_(own)
            control.allow_allreduce()
            control.result(TIMEOUT_S)
            with averager.get_tensors() as means:
                for mean, own in zip(means, shared, strict=True):
                    own.copy_(mean)
        replica.optimizer.step()
        yield step + 1


def _with_averager(member: Member) -> Iterator[int]:
    """Its lower level, with no progress to track: one round follows another, and no step waits."""
    run, replica, averager = member.run, member.replica, _start_averager(member)
    member.start_clock()
    current = _Round(averager, member, is_last=False)
    for step in range(run.steps):
        replica.step()
        if current.control.done():
            with member.stalled():
                current.finish()
                current = _Round(averager, member, is_last=False)
        yield step + 1
    with member.stalled():
        while not current.finish():
            current = _Round(averager, member, is_last=True)
    yield run.steps


def train(member: Member) -> Iterator[int]:
    if member.run.averages_gradients:
        return _with_gradients(member)
    if "target_batch" in member.run.settings:
        return _with_optimizer(member)
    return _with_averager(member)
