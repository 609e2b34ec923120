"""All of bench/gpu, from its bundle, against the stand-in driver."""

import subprocess
import sys

import pytest
from harness import ROOT, RUMOR, clean_environment

pytestmark = [pytest.mark.no_asan, pytest.mark.xdist_group("cuda")]

SABOTAGE = """#!/bin/sh
case $3 in
mlp*) echo hanging; exec sleep 1000 ;;
cnn*) kill -SEGV $$ ;;
esac
"""


def test_every_stage_reports_though_one_hangs_and_one_crashes(cuda, tmp_path):
    env = {"RUMOR_BUILD": str(RUMOR.parent), "RUMOR_PYTHON": sys.executable}
    env = clean_environment({**cuda.env, **env, "RUMOR_GPU_AVOID": "bf16"})
    archive, bundle, out = tmp_path / "bundle.tar.gz", tmp_path / "rumor-gpu", tmp_path / "logs"
    subprocess.run([ROOT / "bench/gpu/run", "--bundle", archive], env=env, check=True)
    subprocess.run(["tar", "-xf", archive], cwd=tmp_path, check=True)
    launcher = bundle / "bundled/gpu_speed"
    launcher.write_text(SABOTAGE + launcher.read_text())

    command = [bundle / "bench/gpu/run", "--small", "--out", out, "--limit", "mlp=6"]
    assert subprocess.run(command, env=env, cwd=tmp_path).returncode == 1
    rows = [line.split(maxsplit=4) for line in (out / "summary.txt").read_text().splitlines()]
    failed = {row[0]: row[4] for row in rows if row[3] == "FAILED"}
    assert list(failed) == ["mlp", "cnn"], failed
    assert "stopped after 6 s" in failed["mlp"] and "with code -11" in failed["cnn"]
    assert "hanging" in (out / "mlp.log").read_text()
    assert {row[0] for row in rows} == {log.stem for log in out.glob("*.log")}
    assert rows[-1][0] == "racecheck"
    assert sum("times PyTorch's speed" in row[4] for row in rows) == 3


def test_a_deadline_ends_the_run_whatever_hangs(cuda, tmp_path):
    env = {**cuda.env, "RUMOR_BUILD": str(RUMOR.parent), "STANDIN_WRONG": "hang"}
    command = [ROOT / "bench/gpu/run", "--small", "--out", tmp_path, "--deadline", "8"]
    result = subprocess.run(command, env=clean_environment(env), capture_output=True, text=True)
    assert result.returncode == 1 and "no time was left" in result.stdout.splitlines()[-1]


def test_later_stages_do_without_a_path_that_crashes_the_self_test(cuda, tmp_path):
    env = {**cuda.env, "RUMOR_BUILD": str(RUMOR.parent), "STANDIN_WRONG": "trap"}
    command = [ROOT / "bench/gpu/run", "--small", "--out", tmp_path, "start", "kernels"]
    result = subprocess.run(command, env=clean_environment(env), capture_output=True, text=True)
    assert result.stdout.count("FAILED") == 1 and "going on without wgmma" in result.stdout
    assert "attention, graphs" in result.stdout and "of a step" in result.stdout
