"""Everything that one short turn on a GPU can tell. Each stage is a process with a time limit and a
log of its own, so one that hangs or crashes costs only itself."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.gpu.site import RESULT, Site, write_inputs
from bench.gpu.speeds import compile_commands
from bench.gpu.stages import STAGES

DEADLINE_S = 520
LEAST_STAGE_S = 5
COMPILING_S = 60
# Fast paths to do without, if one hangs or crashes the self-test that every stage begins with.
SUSPECTS = ["wgmma", "attention", "attention,graphs,fusion,batches"]


@contextlib.contextmanager
def started(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Kills all that it has started, too."""
    with log.open("ab") as file:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):  # A driver may hold on to it.
            process.wait(1)


def run_stage(name: str, site: Site, limit_s: float, out: Path) -> list[list[str]]:
    """Its rows: a verdict and a text each."""
    if limit_s < LEAST_STAGE_S:
        return [["FAILED", "no time was left for it"]]
    log, failure = out / f"{name}.log", ""
    earlier = log.stat().st_size if log.exists() else 0
    with started([sys.executable, "-um", "bench.gpu.stages", name, *site.words()], log) as process:
        try:
            code = process.wait(limit_s)
        except subprocess.TimeoutExpired:
            code, failure = 0, f"stopped after {limit_s:.0f} s"
    lines = log.read_bytes()[earlier:].decode(errors="replace").splitlines()
    rows = [line.split("\t")[1:] for line in lines if line.startswith(RESULT)]
    if code:
        last = next(filter(None, reversed(lines)), "")
        failure = f"exit code {code}: {last[:200]}"
    return [*rows, ["FAILED", f"{failure}; see {log.name}"]] if failure else rows


def run_start(site: Site, limit_s: float, out: Path, end: float) -> list[list[str]]:
    """Leaves RUMOR_GPU_AVOID at the first setting with which the device starts."""
    given = os.environ.get("RUMOR_GPU_AVOID", "")
    rows = run_stage("start", site, limit_s, out)
    for suspects in SUSPECTS:
        if not rows[-1][1].endswith("start.log"):
            break
        os.environ["RUMOR_GPU_AVOID"] = f"{given},{suspects}".strip(",")
        rows.append(["-", f"going on without {suspects}"])
        rows += run_stage("start", site, min(limit_s / 3, end - time.monotonic()), out)
    return rows


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/gpu/run",
        description=__doc__,
        epilog="bench/gpu/run --bundle FILE.tar.gz packs it for another machine.",
    )
    add = parser.add_argument
    add("stages", nargs="*", metavar="STAGE", help=f"only these, of: {' '.join(STAGES)}")
    add("--out", type=Path, default=Path("gpu-logs"), metavar="DIR", help="for the logs")
    add("--device", default="cuda:0", help="as for rumor run (default cuda:0)")
    add("--small", action="store_true", help="tiny sizes and no targets, for a rehearsal")
    add("--deadline", type=float, metavar="SECONDS", help=f"for all (default {DEADLINE_S})")
    add("--limit", action="append", default=[], metavar="STAGE=SECONDS", help="for one stage")
    args = parser.parse_args()
    patience = 5 if args.small else 1  # A rehearsal has no GPU, and may share its CPU.
    args.limits = {name: patience * stage.limit_s for name, stage in STAGES.items()}
    args.deadline = args.deadline or patience * DEADLINE_S
    for name, _, seconds in (limit.partition("=") for limit in args.limit):
        if name not in STAGES or not seconds.isdigit():
            parser.error(f"--limit {name}={seconds}: expected a stage and whole seconds")
        args.limits[name] = int(seconds)
    if unknown := set(args.stages) - set(STAGES):
        parser.error(f"no such stage: {' '.join(sorted(unknown))}")
    return args


def main() -> int:
    began, args = time.monotonic(), parse_arguments()
    names = args.stages or list(STAGES)
    args.out.mkdir(parents=True, exist_ok=True)
    if importlib.util.find_spec("nvidia"):  # PyTorch's NVRTC and cuBLASLt will do for us too.
        os.environ.setdefault("VIRTUAL_ENV", sys.prefix)
    if args.small:  # PyTorch is on the CPU then, and its processes would fight over the cores.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    passed = True
    with (
        tempfile.TemporaryDirectory() as folder,
        (args.out / "summary.txt").open("w", buffering=1) as summary,
        contextlib.ExitStack() as background,
    ):
        site = Site(args.device, Path(folder), args.small)
        write_inputs(site)
        end = began + args.deadline
        compilers = [
            background.enter_context(started(command, args.out / f"{name}-compile.log"))
            for name, command in compile_commands(site, names).items()
        ]
        for name in names:
            while STAGES[name].is_timed and compilers:  # It needs the GPU to itself.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    compilers.pop().wait(min(COMPILING_S, end - time.monotonic()))
                background.close()
            start = time.monotonic()
            limit_s = min(args.limits[name], end - start)
            if name == "start":
                rows = run_start(site, limit_s, args.out, end)
            else:
                rows = run_stage(name, site, limit_s, args.out)
            for verdict, text in rows:
                passed &= verdict != "FAILED"
                for file in (summary, sys.stdout):
                    seconds = time.monotonic() - start
                    print(f"{name:<13}{seconds:4.0f} s  {verdict:<8}{text}", file=file, flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
