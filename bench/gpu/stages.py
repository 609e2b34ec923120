"""The stages of bench/gpu, in order of value. `python -m bench.gpu.stages NAME ...` runs one."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gpu_checks as checks
from harness import FASHION, RUMOR, Event, clean_environment, reserved_port

from bench.gpu import speeds
from bench.gpu.site import Site, report

EVERY_FAST_PATH = "products,bf16,fusion,batches,fp16,attention,graphs"


def start(site: Site) -> None:
    subprocess.run([RUMOR, "devices"], check=True)
    shown = site.checked.train("mlp", 0)
    report(shown["details"][0], "-")
    report(shown["warning"][0] or "every fast path", "FAILED" if shown["warning"][0] else "ok")


def run_demo(site: Site, name: str, *flags: object) -> Event:
    """As a user would. Returns the first node's last event."""
    folder = site.folder / name
    command = [RUMOR, "demo", "--nodes", 2, "--device", site.device, "--dir", folder, *flags]
    subprocess.run(list(map(str, command)), env=clean_environment(site.env), check=True)
    end: Event = json.loads((folder / "node-0/log.jsonl").read_text().splitlines()[-1])
    return end


def demo_images(model: str, small_model: str, site: Site) -> None:
    """Fashion-MNIST if it is installed, and else images that any model can tell apart."""
    data, epochs, least = (FASHION, 3, 0.87) if FASHION.exists() else (site.images, 3, 0.95)
    if site.is_small:
        data, epochs, least, model = site.folder / "images", 2, 0.7, small_model
    end = run_demo(site, model[:3], "--data", data, "--model", model, "--epochs", epochs)
    text = f"{model} on {data.name}: accuracy {end['accuracy']:.2%}"
    report(text, "ok" if end["accuracy"] >= least else "FAILED")


def demo_gpt(site: Site) -> None:
    """The text repeats one line, so the loss must fall far below the 5.5 of a guess."""
    (text := site.folder / "lines.txt").write_text("A rumor goes from mouth to ear.\n" * 400)
    size = ["--model", checks.GPT, "--samples", 160] if site.is_small else ["--samples", 6000]
    loss = run_demo(site, "gpt", "--data", text, *size)["eval_loss"]
    report(f"loss {loss:.3f}", "ok" if loss < (4 if site.is_small else 0.2) else "FAILED")


def mixed(site: Site) -> None:
    checks.check_cluster(site.checked, site.folder)
    report("a GPU node and two CPU nodes end with one model")


def stream(command: list[str], **env: str) -> tuple[int, list[str]]:
    """Its output goes to the log as it comes, so that a hang shows where it was."""
    lines = []
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=os.environ | env, text=True, **pipes) as process:
        for line in process.stdout or ():
            print(line, end="")
            lines.append(line.rstrip())
    return process.returncode, lines


def check_command(site: Site) -> list[str]:
    return [str(RUMOR.with_name("gpu_probe")), "check", site.device]


def operations(site: Site, *size: str, **env: str) -> None:
    code, lines = stream([*check_command(site), *size], **env)
    for row in (line.split("\t") for line in lines if line.startswith("FAILED")):
        report(f"{row[1]} ({row[2]}) differs by {row[3]}", "FAILED")
    agreeing = sum(line.startswith("ok") for line in lines)
    text = f"{agreeing} results agree with the CPU's" + "".join(f", {n}={env[n]}" for n in env)
    report(f"{text}, and then exit code {code}" if code else text, "FAILED" if code else "ok")


def full_size(site: Site) -> None:
    """Twice, so that a race shows; and without wgmma, which hides the other attention."""
    size = [] if site.is_small else ["full-size"]
    avoided = ",".join(filter(None, [site.env.get("RUMOR_GPU_AVOID"), "wgmma"]))
    operations(site, *size)
    operations(site, *size, RUMOR_GPU_AVOID=avoided)


def whole_model(site: Site) -> None:
    """No kernel uses atomics, so two runs that differ at all have a race."""
    job = replace(speeds.job_of(site, "gpt2-muon"), batch=2, steps=3)

    def losses(**env: str) -> list[float]:
        side = speeds.our_side(site, job, **env)
        side.read()
        result = [side.turn()[1] for _ in range(4)]
        side.close()
        return result

    first, second = losses(), losses()
    report("two runs give the same losses", "ok" if first == second else "FAILED")
    plain = losses(RUMOR_GPU_AVOID=EVERY_FAST_PATH)
    is_near = all(abs(a - b) < 0.005 * b for a, b in zip(first, plain, strict=True))
    verdict = "ok" if is_near and plain[-1] < plain[0] else "FAILED"
    report(f"the loss falls to {first[-1]:.4f}, and with no fast path to {plain[-1]:.4f}", verdict)


def curves(site: Site) -> None:
    for job in ["llama"] if site.is_small else checks.JOBS:
        try:
            checks.check_curve(site.checked, job, 2e-2)
            report(f"{job} follows the CPU")
        except AssertionError as error:
            report(" ".join(f"{job}: {error}".split())[:200], "FAILED")
    checks.check_access(site.checked)
    if not site.is_small:
        site.checked.probe("memory", site.device)
    report("arrays cross to the CPU and back")


def gossip(site: Site) -> None:
    """With an interval, since the rounds that compare the data would fill so short a job."""
    job = speeds.job_of(site, "gpt2")
    interval = 4 if site.is_small else 100
    flags = ["--model", job.model, "--batch", job.batch, "--samples", 6 * interval * job.batch]
    end = run_demo(site, "gossip", "--data", site.tokens, "--exchange-every", interval, *flags)
    assert end["exchanges"] >= 2, "the job was too short to measure"
    # The two nodes take turns on the GPU, so alone a node's steps would take half as long.
    share = end["stall_seconds"] / (end["stall_seconds"] + end["train_seconds"] / 2)
    each = end["stall_seconds"] / end["exchanges"]
    text = f"{share:.1%} of the time (target 2%): {each:.2f} s an exchange, one in {interval} steps"
    site.report_target(text, share < 0.02)


def wrap(site: Site) -> None:
    job, seed = speeds.job_of(site, "gpt2"), f"127.0.0.1:{reserved_port()}"
    command = [sys.executable, "-m", "bench.gpu.wrap_side", site.device, job.model, seed]
    libraries = [
        str(RUMOR.with_name("lib")),
        *filter(None, [clean_environment().get("LD_LIBRARY_PATH")]),
    ]
    env = {"LD_LIBRARY_PATH": ":".join(libraries)}
    sides = [speeds.Side([*command, str(RUMOR.with_name("python"))], **env) for _ in range(2)]
    a, b = (json.loads(side.read()) for side in sides)
    report(
        f"both loops on {a['device']} end with one model",
        "ok" if a["sum"] == b["sum"] else "FAILED",
    )
    report(f"a step takes {a['wrapped_s'] / a['alone_s']:.2f} times as long with wrap", "-")


def kernels(site: Site) -> None:
    path = site.folder / "timings"
    job = replace(speeds.job_of(site, "gpt2-muon"), steps=1)
    side = speeds.our_side(site, job, RUMOR_GPU_TIMINGS=str(path))
    side.read()
    for _ in range(3):
        side.turn()
    side.close()
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    ends = [i for i, (_, name) in enumerate(rows) if name == "adamw"]  # One ends each step.
    times: Counter[str] = Counter()
    for microseconds, name in rows[ends[-2] + 1 : ends[-1] + 1]:
        times[name] += round(float(microseconds))
    print(*(f"{total:9} us  {name}" for name, total in times.most_common()), sep="\n")
    for name, total in times.most_common(5):
        report(f"{total / times.total():.0%} of a step: {name}", "-")


def sanitize(tool: str, site: Site) -> None:
    if not shutil.which("compute-sanitizer"):
        report("compute-sanitizer is not installed", "-")
        return
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
    code, lines = stream([*command, *check_command(site)])
    if any("not supported" in line for line in lines):
        report("compute-sanitizer does not work on this machine", "-")
    else:
        report(lines[-1], "FAILED" if code else "ok")


@dataclass(frozen=True)
class Stage:
    run: Callable[[Site], None]
    limit_s: float
    is_timed: bool = False


STAGES = {
    "start": Stage(start, 60),
    "demo-mlp": Stage(partial(demo_images, "mlp:256,128", "mlp:16"), 30),
    "demo-cnn": Stage(partial(demo_images, "cnn:32,64", "cnn:4"), 30),
    "demo-gpt": Stage(demo_gpt, 40),
    "mixed": Stage(mixed, 30),
    "operations": Stage(operations, 30),
    "full-size": Stage(full_size, 90),
    "whole-model": Stage(whole_model, 50),
    "curves": Stage(curves, 50),
    "gpt2": Stage(partial(speeds.compare, "gpt2"), 70, is_timed=True),
    "gpt2-muon": Stage(partial(speeds.compare, "gpt2-muon"), 50, is_timed=True),
    "lora": Stage(partial(speeds.compare, "lora"), 80, is_timed=True),
    "mlp": Stage(partial(speeds.compare, "mlp"), 30, is_timed=True),
    "cnn": Stage(partial(speeds.compare, "cnn"), 30, is_timed=True),
    "gossip": Stage(gossip, 70, is_timed=True),
    "wrap": Stage(wrap, 60, is_timed=True),
    "kernels": Stage(kernels, 30, is_timed=True),
    "memcheck": Stage(partial(sanitize, "memcheck"), 50),
    "racecheck": Stage(partial(sanitize, "racecheck"), 60),
}

if __name__ == "__main__":
    STAGES[sys.argv[1]].run(Site.from_words(sys.argv[2:]))
