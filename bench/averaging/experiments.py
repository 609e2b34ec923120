"""The experiments of bench/averaging. Each makes one run, and returns its figures."""

from __future__ import annotations

import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import ROOT, RUMOR, clean_environment, rumor

from bench.averaging import data
from bench.averaging.outages import half_killed, site_dies
from bench.averaging.trial import Outcome, PeakMemory, Trial, costs, slow_down_last, tally
from bench.common.jobs import GPT, HOME, MLP, TARGET_LOSS, Link, Result, Settings
from bench.common.network import connect
from bench.common.nodes import busy_share

NARROW = Link(1_000_000, 0.3)
GPT_BATCH = 12  # Its default, by which a number of steps becomes a budget.
RARE_CLASS, RARE_ROWS, COMMON_ROWS = 9, 100, 50_000
CLINICS = [(8000, 0.015), (4000, 0.06), (2000, 0.3)]  # Rows, and the share that is ill.
WRAP_CLASSES = [(0, 1, 2, 3, 4), (5, 6, 7), (8, 9)]
WRAP_ADDRESS = "127.0.0.1:7600"  # In the run's own network namespace.


def _shards(path: Path, count: int, split: str = "iid") -> list[Settings]:
    return [{"data": path, "shard": f"{i}/{count}", "split": split} for i in range(count)]


def _accuracy(outcome: Outcome) -> Result:
    end = outcome.ends[0]
    return {"accuracy": end["accuracy"], "loss": end["eval_loss"]} | costs(outcome)


def images(
    trial: Trial, nodes: int, split: str, link: Link | None = None, model: str = MLP
) -> Result:
    return _accuracy(trial.train(_shards(trial.images(), nodes, split), {"model": model}, link))


def time_to_loss(trial: Trial) -> Result:
    outcome = trial.train(_shards(trial.images(), 4), {"model": MLP}, HOME)
    reached = (p["seconds"] for p in outcome.curve if p["loss"] <= TARGET_LOSS)
    return {"seconds_to_loss": next(reached, None)} | _accuracy(outcome)


def slow_site(trial: Trial) -> Result:
    sites = _shards(trial.images(), 4, "label")
    outcome = trial.train(sites, {"model": MLP}, watch=slow_down_last)
    *others, slow = (end["samples"] / (end["train_seconds"] or math.inf) for end in outcome.ends)
    return _accuracy(outcome) | {"slower": statistics.fmean(others) / slow if slow else None}


def capped_site(trial: Trial) -> Result:
    sites = _shards(trial.images(), 4, "label")
    sites[-1]["bandwidth"] = "5M"
    return _accuracy(trial.train(sites, {"model": MLP}))


def rare_class(trial: Trial) -> Result:
    train, held_out = data.fashion(trial.validation)
    common = np.flatnonzero(train.labels != RARE_CLASS)[:COMMON_ROWS]
    rare = np.flatnonzero(train.labels == RARE_CLASS)[:RARE_ROWS]
    parts = {"common": common, "rare": rare, "pooled": np.concatenate([common, rare])}
    *sites, everything = (
        {"data": data.write_images(trial.scratch / name, train.take(rows), held_out)}
        for name, rows in parts.items()
    )

    def recall(outcome: Outcome) -> float:
        answers = np.array([int(row["prediction"]) for row in outcome.predict(everything["data"])])
        return float(np.mean(answers[held_out.labels == RARE_CLASS] == RARE_CLASS))

    apart = trial.train(sites, {"model": MLP})
    pooled = trial.train([everything], {"model": MLP}, name="pooled")
    return {"recall": recall(apart), "pooled_recall": recall(pooled)} | _accuracy(apart)


def prevalence(trial: Trial) -> Result:
    """Scored on new patients, of whom as many are ill as at all the sites together."""
    random = np.random.default_rng([trial.seed, trial.validation])
    counts = [(round(rows * share), round(rows * (1 - share))) for rows, share in CLINICS]
    ill, well = map(sum, zip(*counts, strict=True))
    new = data.write_patients(trial.scratch / "new.csv", ill, well, random)
    sites = [
        {"data": data.write_patients(trial.scratch / f"{i}.csv", *count, random), "eval_data": new}
        for i, count in enumerate(counts)
    ]
    everything = data.write_patients(trial.scratch / "pooled.csv", ill, well, random)

    def risk(outcome: Outcome) -> float:
        answers = ((row["prediction"], float(row["probability"])) for row in outcome.predict(new))
        return float(sum(p if answer == "ill" else 1 - p for answer, p in answers) / ill)

    turns = [trial.train(sites[i:] + sites[:i], {}, name=f"founder-{i}") for i in range(len(sites))]
    pooled = trial.train([{"data": everything, "eval_data": new}], {}, name="pooled")
    figures = {f"risk_{i}": risk(outcome) for i, outcome in enumerate(turns)}
    return figures | {"pooled_risk": risk(pooled)} | costs(*turns)


def wrapped_loop(trial: Trial) -> Result:
    """The library takes the flags that it knows from the environment."""
    assert (RUMOR.parent / "python/rumor").is_dir(), "the build lacks the target rumor_python"
    train, held_out = data.fashion(trial.validation)
    key = trial.scratch / "shared.key"
    rumor("keygen", "--key-file", key).check_returncode()
    options = {"key_file": key, "seed": WRAP_ADDRESS, "wait_for": len(WRAP_CLASSES)} | trial.flags
    environment = {f"RUMOR_{name.upper()}": str(value) for name, value in options.items()}
    environment |= {"PYTHONPATH": f"{RUMOR.parent / 'python'}:{ROOT}", "OMP_NUM_THREADS": "1"}
    trial.logs.mkdir(parents=True)
    logs = [trial.logs / f"n{i}.stderr" for i in range(len(WRAP_CLASSES))]
    with connect(len(WRAP_CLASSES), None) as network, ExitStack() as stack:
        loops = []
        for i, classes in enumerate(WRAP_CLASSES):
            own, path = train.take(np.flatnonzero(np.isin(train.labels, classes))), f"{i}.npz"
            np.savez(trial.scratch / path, *own, *held_out)
            script = ("-m", "bench.averaging.loop")
            loop = subprocess.Popen(
                [*network.hosts[i].prefix, sys.executable, *script, path, f"{10 * trial.seed + i}"],
                cwd=trial.scratch,
                env=clean_environment(environment),
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(logs[i].open("w")),
            )
            loops.append(stack.enter_context(loop))
            stack.callback(loop.kill)
        deadline = time.monotonic() + trial.limit_s
        while None in (codes := [loop.poll() for loop in loops]) and not any(codes):
            if time.monotonic() > deadline:
                raise TimeoutError(f"not finished after {trial.limit_s:.0f} s")
            time.sleep(0.1)
        for log, code in zip(logs, codes, strict=True):
            assert not code, f"{log.stem} exited with {code}: {log.read_text()[-500:]}"
        ends = [json.loads(loop.communicate()[0]) for loop in loops]
        sent = network.bytes_sent()
    assert len({end["model_hash"] for end in ends}) == 1, "the loops ended with different models"
    lines = (line.partition(" ") for log in logs for line in log.read_text().splitlines())
    return {
        "accuracy": ends[0]["accuracy"],
        "seconds": max(end["seconds"] for end in ends),
        "bytes_per_node": sent // len(ends),
        "warnings": tally(message for level, _, message in lines if level == "WARNING"),
    }


def _gpt_job(nodes: int, steps: int) -> Settings:
    return {"model": GPT, "samples": nodes * steps * GPT_BATCH}


def gpt(trial: Trial, steps: int, flags: Settings) -> Result:
    """A ring all-reduce sends 2 (N - 1) copies of the gradient at each step, here with no headers
    counted."""
    sites = [site | flags for site in _shards(trial.text(), 4)]
    outcome = trial.train(sites, _gpt_job(len(sites), steps))
    samples = min(sum(end["samples"] for end in outcome.ends), len(sites) * steps * GPT_BATCH)
    all_reduce = 2 * (len(sites) - 1) * 4 * outcome.parameters * samples / len(sites) / GPT_BATCH
    fewer = all_reduce / outcome.bytes_sent
    return {"loss": outcome.ends[0]["eval_loss"], "fewer_bytes": fewer} | costs(outcome)


def prose_and_code(trial: Trial) -> Result:
    """The pooled node has all four sites' batches in one, as all-reduce would."""
    prose = trial.text_file.read_bytes()
    sites, held_out, everything = [], {}, b""
    for kind, text in (("prose", prose), ("code", data.source_code(len(prose)))):
        train, rest = data.split_text(trial.reported_part_removed(text))
        held_out[kind] = trial.write_text(f"{kind}-held-out", rest)
        sites += _shards(trial.write_text(kind, train), 2)
        everything += train
    job, scored = _gpt_job(len(sites), 500), {"eval_data": held_out["prose"]}
    apart = trial.train([site | scored for site in sites], job)
    lone = {"data": trial.write_text("pooled", everything), "batch": len(sites) * GPT_BATCH}
    pooled = trial.train([lone | scored], job, name="pooled")
    figures: Result = {}
    for kind, path in held_out.items():
        loss, pooled_loss = apart.loss_on(path), pooled.loss_on(path)
        figures |= {f"{kind}_loss": loss, f"{kind}_excess": loss / pooled_loss - 1}
    return figures | costs(apart)


def busy(trial: Trial) -> Result:
    """Two batches make a step, so that it takes 50 ms on a fast core too."""
    sites = [site | {"accumulate": 2} for site in _shards(trial.text(), 2)]
    outcome = trial.train(sites, _gpt_job(2, 2 * 300), HOME)
    return {
        "busy": busy_share(outcome.ends),
        "busy_by_clock": min(end["train_seconds"] for end in outcome.ends) / outcome.seconds,
        "step_ms": min(1000 * end["train_seconds"] / end["step"] for end in outcome.ends),
        "loss": outcome.ends[0]["eval_loss"],
    } | costs(outcome)


def memory(trial: Trial, flags: Settings) -> Result:
    """The model is large and the data small, so that fixed costs do not set the peak. Muon would
    take minutes for matrices of this size."""
    train, held_out = data.fashion(trial.validation)
    few = data.write_images(
        trial.scratch / "few", train.take(slice(6400)), held_out.take(slice(500))
    )
    sites, job = _shards(few, 4), {"model": "mlp:2048,2048", "epochs": 2, "lr": 1e-3}
    together, alone = PeakMemory(), PeakMemory()
    outcome = trial.train(sites, job | flags, watch=together)
    trial.train(sites[:1], job, watch=alone, name="alone")
    return {
        "copies": (together.bytes - alone.bytes) / (4 * outcome.parameters),
        "peak_mb": together.bytes / 1e6,
        "lone_peak_mb": alone.bytes / 1e6,
    } | costs(outcome)


class Experiment(NamedTuple):
    what: str
    run: Callable[[Trial], Result]
    needs_text: bool = False


_label = partial(images, nodes=4, split="label")
_even = partial(images, split="iid")

EXPERIMENTS = {
    "label": Experiment("4 sites split by label", _label),
    "label-20m": Experiment("the label split at 20 Mbit/s and 50 ms", partial(_label, link=HOME)),
    "label-1m": Experiment("the label split at 1 Mbit/s and 300 ms", partial(_label, link=NARROW)),
    "label-cnn": Experiment(
        "`cnn:32,64` on the label split at 20 Mbit/s and 50 ms",
        partial(_label, link=HOME, model="cnn:32,64"),
    ),
    "one-class": Experiment("10 sites with one class each", partial(_label, nodes=10)),
    "dirichlet": Experiment(
        "8 sites with `--split dirichlet:0.1`", partial(images, nodes=8, split="dirichlet:0.1")
    ),
    "even-4": Experiment("4 even shards, as in the demo", partial(_even, nodes=4)),
    "even-32": Experiment("32 even shards", partial(_even, nodes=32)),
    "even-64": Experiment("64 even shards", partial(_even, nodes=64)),
    "even-20m": Experiment("4 even shards at 20 Mbit/s and 50 ms", time_to_loss),
    "slow-site": Experiment("the label split; one site runs a tenth of the time", slow_site),
    "capped-site": Experiment("the label split; one site has `--bandwidth 5M`", capped_site),
    "rare-class": Experiment("100 rows of a class beside 50,000 without it", rare_class),
    "prevalence": Experiment("3 tables with 1.5%, 6% and 30% ill; each founds in turn", prevalence),
    "wrap": Experiment("an AdamW loop with `rumor.wrap`; 3 unequal sites by label", wrapped_loop),
    "gpt-bytes": Experiment(
        "the GPT on 4 nodes, 2,000 steps each, with `--exchange-every 16`",
        partial(gpt, steps=2000, flags={"exchange_every": 16}),
        needs_text=True,
    ),
    "gpt-fast": Experiment(
        "the GPT on 4 nodes, 500 steps each", partial(gpt, steps=500, flags={}), needs_text=True
    ),
    "prose-code": Experiment(
        "the GPT with prose at 2 sites and code at 2, 500 steps each",
        prose_and_code,
        needs_text=True,
    ),
    "half-killed": Experiment("8 even shards, of which 4 are killed at 60%", half_killed),
    "site-dies": Experiment("3 sites by label; one dies at 60%, and all restart later", site_dies),
    "busy": Experiment("the GPT on 2 nodes at 20 Mbit/s and 50 ms", busy, needs_text=True),
    "memory": Experiment(
        "`mlp:2048,2048` on 4 even shards, beside a lone node", partial(memory, flags={})
    ),
    "memory-local": Experiment(
        "the same in local rounds", partial(memory, flags={"exchange_every": 2})
    ),
}
