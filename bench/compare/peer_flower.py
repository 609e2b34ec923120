"""Flower's side of peers.py: one of its own strategies, on a server that shares the first
site's host. That is the quickest place for it, since one client then needs no link.

This uses `start_server`, which Flower has deprecated. It keeps a stream open to each client, while
the nodes of its successor poll for work, which could only lengthen a round."""

from __future__ import annotations

import os
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import flwr  # type: ignore[import-not-found]
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bench.compare.member import PORT, Member, publish
from bench.compare.plan import Run
from bench.compare.replica import Replica, rounds

Array = NDArray[Any]


def fit(run: Run, replica: Replica, start: Array, steps: int) -> Array:
    """A client's round. Weights come and their change goes in fp16, which halves Flower's bytes."""
    replica.set_weights(torch.tensor(start).float())
    pull = run.settings.get("server", {}).get("proximal_mu")  # FedProx leaves its term to clients.
    anchors = [(weight, weight.detach().clone()) for weight in replica.model.parameters()]
    for _ in range(steps):
        replica.backward()
        for weight, anchor in anchors if pull else []:
            assert weight.grad is not None
            weight.grad.add_(weight.detach() - anchor, alpha=pull)
        replica.optimizer.step()
    return np.asarray(replica.weights().cpu().numpy() - start, np.float16)


class Aggregator:
    """The shared weights in full precision, and the strategy that moves them."""

    def __init__(self, run: Run, start: Tensor):
        self.weights: Array = start.cpu().numpy()
        self._strategy = getattr(flwr.server.strategy, run.settings["strategy"])(
            initial_parameters=flwr.common.ndarrays_to_parameters([self.weights]),
            fit_metrics_aggregation_fn=lambda _: {},
            **run.settings.get("server", {}),
        )

    def offer(self) -> Array:
        return self.weights.astype(np.float16)

    def take(self, server_round: int, changes: Sequence[tuple[Array, int]]) -> Tensor:
        """Each change comes with its site's count of samples."""
        common = flwr.common
        done, results = common.Status(common.Code.OK, ""), []
        for change, samples in changes:
            trained = common.ndarrays_to_parameters([self.weights + change])
            results.append((None, common.FitRes(done, trained, samples, {})))
        parameters, _ = self._strategy.aggregate_fit(server_round, results, [])
        self.weights = common.parameters_to_ndarrays(parameters)[0].astype(np.float32)
        return torch.tensor(self.weights)


class _Rounds(flwr.server.strategy.FedAvg):  # type: ignore[misc]
    """Gives every client every round, and leaves the sums to an Aggregator."""

    def __init__(self, member: Member):
        super().__init__(fraction_evaluate=0)
        self.member, self.lengths = member, rounds(member.run)
        self.aggregator = Aggregator(member.run, member.replica.weights())
        self.finished: queue.SimpleQueue[Tensor] = queue.SimpleQueue()
        self.trained_s = 0.0

    def initialize_parameters(self, client_manager: Any) -> Any:
        for _ in self.member.team.hosts:
            self.member.team.introductions.put([f"{self.member.host.address}:{PORT}"])
        client_manager.wait_for(self.member.run.job.nodes)
        self.member.began_s = time.monotonic()
        return flwr.common.ndarrays_to_parameters([self.aggregator.offer()])

    def configure_fit(self, server_round: int, parameters: Any, client_manager: Any) -> Any:
        order = flwr.common.FitIns(parameters, {"steps": self.lengths[server_round - 1]})
        return [(client, order) for client in client_manager.all().values()]

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> Any:
        assert not failures, failures
        unpack = flwr.common.parameters_to_ndarrays
        changes = [(unpack(answer.parameters)[0], answer.num_examples) for _, answer in results]
        weights = self.aggregator.take(server_round, changes)
        self.trained_s += max(answer.metrics["seconds"] for _, answer in results)
        self.member.stall_s = time.monotonic() - self.member.began_s - self.trained_s
        self.finished.put(weights)
        return flwr.common.ndarrays_to_parameters([self.aggregator.offer()]), {}

    def progress(self) -> Iterator[int]:
        for count in range(1, len(self.lengths) + 1):
            self.member.replica.set_weights(self.finished.get())
            yield sum(self.lengths[:count])


def serve(member: Member) -> None:
    strategy = _Rounds(member)
    threading.Thread(target=publish, args=(member, strategy.progress()), daemon=True).start()
    flwr.server.start_server(
        server_address=f"{member.host.address}:{PORT}",
        config=flwr.server.ServerConfig(num_rounds=len(strategy.lengths)),
        strategy=strategy,
    )


class _Client(flwr.client.NumPyClient):  # type: ignore[misc]
    def __init__(self, member: Member):
        self.run, self.replica = member.run, member.replica

    def fit(self, parameters: list[Array], config: dict[str, int]) -> Any:
        began_s = time.monotonic()
        change = fit(self.run, self.replica, parameters[0], config["steps"])
        return [change], self.replica.batch, {"seconds": time.monotonic() - began_s}


def work(member: Member) -> None:
    os.environ["no_grpc_proxy"] = member.team.hosts[0].address  # noqa: SIM112
    address = member.team.introductions.get()[0]
    flwr.client.start_client(
        server_address=address, client=_Client(member).to_client(), insecure=True
    )
