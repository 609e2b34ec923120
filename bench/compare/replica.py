"""rumor's models, initialisation, sampling, optimizers and schedule, in PyTorch, for all peers."""

from __future__ import annotations

import gzip
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bench.common import models
from bench.common.jobs import VALIDATION_ROWS, Settings, held_out_bytes
from bench.compare.plan import Run

CONTEXT = 64
WEIGHT_DECAY, MUON_MOMENTUM, MUON_REST = 0.01, 0.9, 0.3
WARM_UP, WARM_UP_START = 0.03, 0.01


def prepare() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.backends.cuda.matmul.allow_tf32 = True


def schedule(fraction: float) -> float:
    if fraction < WARM_UP:
        return max(fraction / WARM_UP, WARM_UP_START)
    return (1 - fraction) / (1 - WARM_UP)


class Images:
    def __init__(self, folder: Path, flat: bool, by_label: bool, validation: bool):
        def values(name: str, header_bytes: int) -> Tensor:
            content = gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes())
            return torch.tensor(np.frombuffer(content, np.uint8, offset=header_bytes))

        pixels = torch.cat([values(f"{part}-images-idx3", 16) for part in ("train", "t10k")])
        labels = [values(f"{part}-labels-idx1", 8) for part in ("train", "t10k")]
        self.pixels = pixels.view(-1, 28 * 28) if flat else pixels.view(-1, 1, 28, 28)
        self.labels = torch.cat(labels).long()
        self.train_count = len(labels[0]) - (VALIDATION_ROWS if validation else 0)
        end = len(labels[0]) if validation else len(self.labels)
        self.held_out = torch.arange(self.train_count, end)
        # A row belongs to the shard that this is equal to, modulo their count.
        self._keys = self.labels[: self.train_count] if by_label else torch.arange(self.train_count)

    def move(self, device: str) -> None:
        self.pixels, self.labels = self.pixels.to(device), self.labels.to(device)

    def one_pass(self, shard: int, shards: int, random: torch.Generator) -> Tensor:
        rows = torch.nonzero(self._keys % shards == shard)[:, 0]
        return rows[torch.randperm(len(rows), generator=random)]

    def take(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return self.pixels.index_select(0, rows) / 255, self.labels.index_select(0, rows)


class Text:
    """As in model/data/text/corpus.c: the last tenth is held out, and a shard is one stretch of the
    rest, cut into sequences at a new offset on each pass."""

    def __init__(self, path: Path, validation: bool):
        self.tokens = torch.tensor(np.fromfile(path, np.uint8)).long()
        end = len(self.tokens) - (held_out_bytes(len(self.tokens)) if validation else 0)
        self.train_count = end - held_out_bytes(end)
        self.held_out = torch.arange(self.train_count, end - CONTEXT, CONTEXT)

    def move(self, device: str) -> None:
        self.tokens = self.tokens.to(device)

    def one_pass(self, shard: int, shards: int, random: torch.Generator) -> Tensor:
        first, end = (self.train_count * i // shards for i in (shard, shard + 1))
        order = torch.randperm((end - first - 1) // CONTEXT, generator=random)
        offset = torch.randint(CONTEXT, (), generator=random)
        return first + (offset + order * CONTEXT) % (end - first - CONTEXT)

    def take(self, starts: Tensor) -> tuple[Tensor, Tensor]:
        windows = self.tokens[starts[:, None] + torch.arange(CONTEXT + 1, device=starts.device)]
        return windows[:, :-1].contiguous(), windows[:, 1:].flatten()


Data = Images | Text


def load(run: Run, validation: bool = False) -> Data:
    """Under validation the held-out samples are cut from the training data, and the reported ones
    are not used at all."""
    if run.job.is_language:
        return Text(run.data, validation)
    return Images(run.data, run.job.model.startswith("mlp"), run.job.split == "label", validation)


def build(run: Run) -> nn.Module:
    """rumor's classifiers start as PyTorch's do. Its GPT is in model/families/architectures.c."""
    torch.manual_seed(run.seed)
    if not run.job.is_language:
        return models.mlp() if run.job.model.startswith("mlp") else models.cnn()
    model = models.Gpt()
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Linear | nn.Embedding):
            ends_branch = name.endswith(("mix", "down"))
            spread = 0.02 * math.sqrt(3) / (math.sqrt(2 * 4) if ends_branch else 1)
            nn.init.uniform_(layer.weight, -spread, spread)
        if isinstance(layer, nn.Linear):
            nn.init.zeros_(layer.bias)
    return model


def orthogonalise(x: Tensor) -> Tensor:
    """Five Newton-Schulz rounds on a stack of matrices."""
    if x.shape[1] > x.shape[2]:
        return orthogonalise(x.mT).mT
    x = x / x.flatten(1).norm(dim=1).clamp(min=1e-20)[:, None, None]
    for _ in range(5):
        square = x @ x.mT
        factor = torch.baddbmm(square, square, square, beta=-4.7750, alpha=2.0315)
        x = torch.baddbmm(x, factor, x, beta=3.4445)
    return x


def parameter_groups(model: nn.Module, settings: Settings) -> list[dict[str, Any]]:
    """AdamW's weights first, and then Muon's by shape, so that each shape is one batch."""
    muon = settings.get("optimizer") == "muon"
    groups: dict[torch.Size | None, list[Tensor]] = {None: []}
    last = [weight for weight in model.parameters() if weight.ndim == 2][-1]
    for name, weight in model.named_parameters():
        is_gpt = isinstance(model, models.Gpt)
        is_hidden = name.startswith("blocks.") if is_gpt else weight is not last
        is_matrix = muon and weight.ndim == 2 and is_hidden
        groups.setdefault(weight.shape if is_matrix else None, []).append(weight)
    return [{"params": weights} for weights in groups.values()]


class Optimizer(torch.optim.AdamW):
    """rumor's AdamW. The rate is a tensor, so that a CUDA graph can follow the schedule."""

    def __init__(self, groups: list[dict[str, Any]], run: Run):
        device = groups[0]["params"][0].device
        super().__init__(
            groups,
            torch.zeros((), device=device),
            betas=tuple(run.settings.get("betas", (0.9, 0.95))),
            eps=run.settings.get("epsilon", 1e-8),
            weight_decay=WEIGHT_DECAY,
            fused=True,
            capturable=device.type == "cuda",
        )
        self.clips = run.job.is_language
        self.is_sgd = run.settings.get("optimizer") == "sgd"
        self.momentum = run.settings.get("momentum", MUON_MOMENTUM)
        self.rest = run.settings.get("rest", MUON_REST)
        self.rate = torch.zeros((), device=device)
        self.momenta = [torch.zeros_like(torch.stack(group["params"])) for group in groups[1:]]

    def _muon(self, weights: list[Tensor], gradients: Tensor, momentum: Tensor) -> None:
        momentum.lerp_(gradients, 1 - self.momentum)
        direction = orthogonalise(gradients.lerp(momentum, self.momentum))
        outputs, inputs = weights[0].shape
        change = torch.stack(weights) * WEIGHT_DECAY
        change.add_(direction, alpha=math.sqrt(max(1, outputs / inputs))).mul_(self.rate)
        torch._foreach_sub_(weights, change.unbind())

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        groups = self.param_groups
        with torch.no_grad():
            if self.clips:
                nn.utils.clip_grad_norm_([w for g in groups for w in g["params"]], 1, foreach=True)
            if self.is_sgd:
                for weight in groups[0]["params"]:
                    weight.addcmul_(weight.grad, self.rate, value=-1)
                return
            for group, momentum in zip(groups[1:], self.momenta, strict=True):
                weights = group["params"]
                self._muon(weights, torch.stack([w.grad for w in weights]), momentum)
                for weight in weights:
                    weight.grad = None  # So AdamW passes over it.
            groups[0]["lr"] = self.rate * (self.rest if self.momenta else 1)
        super().step()


def graphed(step: Callable[[], None]) -> Callable[[], None]:
    """After a few plain calls, replays `step` as a CUDA graph. Needs a stream of its own."""
    graph, calls = torch.cuda.CUDAGraph(), 0

    def replay() -> None:
        nonlocal calls
        calls += 1
        if calls < 4:
            return step()
        if calls == 4:
            graph.capture_begin()
            step()
            graph.capture_end()
        graph.replay()

    return replay


class Replica:
    """One copy of the model, with a batch from each of `shards` at every step. A shard's batch is
    in proportion to its size, so that every row counts alike."""

    def __init__(self, run: Run, data: Data, shards: Sequence[int]):
        self.data = data
        self.model = build(run).to(run.device)
        self.forward: Callable[[Tensor], Tensor] = self.model
        self.optimizer = Optimizer(parameter_groups(self.model, run.settings), run)
        self._batches = torch.cat([self._draw(run, shard) for shard in shards], 1).to(run.device)
        self.batch = self._batches.shape[1]
        self.weight = self.batch / (run.batch * len(shards))  # In a mean over the replicas.
        self._loss_weight = self.weight if run.averages_gradients else 1
        rates = [run.settings["lr"] * schedule(i / run.steps) for i in range(run.steps)]
        self._rates = torch.tensor(rates, device=run.device)
        self._next = torch.zeros(1, dtype=torch.long, device=run.device)
        self.step = graphed(self._step) if run.device == "cuda" else self._step

    def _draw(self, run: Run, shard: int) -> Tensor:
        random = torch.Generator().manual_seed(1000 * run.seed + shard)
        nodes = run.job.nodes
        sizes = [len(self.data.one_pass(i, nodes, torch.Generator())) for i in range(nodes)]
        batch = round(run.batch * nodes * sizes[shard] / sum(sizes))
        passes: list[Tensor] = []
        while sum(map(len, passes)) < run.steps * batch:
            passes.append(self.data.one_pass(shard, nodes, random))
        return torch.cat(passes)[: run.steps * batch].view(run.steps, batch)

    def backward(self) -> None:
        """Leaves the next batch's gradients, and the optimizer's rate for them."""
        inputs, targets = self.data.take(self._batches.index_select(0, self._next)[0])
        self.optimizer.rate.copy_(self._rates.index_select(0, self._next)[0])
        self._next += 1
        self.optimizer.zero_grad()
        loss = cross_entropy(self.forward(inputs).flatten(0, -2), targets)
        torch.autograd.backward(loss * self._loss_weight)

    def _step(self) -> None:
        self.backward()
        self.optimizer.step()

    def weights(self) -> Tensor:
        return torch.cat([weight.detach().flatten() for weight in self.model.parameters()])

    def set_weights(self, flat: Tensor) -> None:
        weights: Sequence[Tensor] = list(self.model.parameters())
        for weight, values in zip(
            weights, torch.split(flat, [w.numel() for w in weights]), strict=True
        ):
            weight.detach().copy_(values.view(weight.shape))

    def score(self, flat: Tensor) -> dict[str, float]:
        """Of those weights, which replace the model's, on all the held-out samples."""
        self.set_weights(flat)
        sums, count = torch.zeros(2, device=flat.device), 0
        with torch.no_grad():
            for rows in torch.split(self.data.held_out.to(flat.device), 250):
                inputs, targets = self.data.take(rows)
                logits = self.model(inputs).flatten(0, -2)
                sums[0] += cross_entropy(logits, targets, reduction="sum")
                sums[1] += (logits.argmax(1) == targets).sum()
                count += len(targets)
        return dict(zip(("loss", "accuracy"), (sums / count).tolist(), strict=True))


class OuterStep:
    """DiLoCo's (arXiv 2311.08105): Nesterov's momentum on the mean of the replicas' changes."""

    def __init__(self, start: Tensor, settings: Settings):
        self.shared = start
        rate, momentum = settings["outer"]
        self._sgd = torch.optim.SGD([start], rate, momentum, nesterov=momentum > 0)

    def __call__(self, mean: Tensor) -> Tensor:
        self.shared.grad = self.shared - mean
        self._sgd.step()
        return self.shared


def rounds(run: Run, every: int = 0) -> list[int]:
    """The steps between one exchange and the next."""
    every = every or run.settings.get("every", 1)
    return [min(every, run.steps - done) for done in range(0, run.steps, every)]
