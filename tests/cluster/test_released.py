"""What the first release stored. format-1/stopped is a job of
`--data table.csv --model mlp:8 --samples 20M`, stopped at 200,128 samples."""

import shutil
from pathlib import Path

from harness import finish_together

STORED = Path(__file__).with_name("format-1")


def test_an_unfinished_job_resumes_with_a_joiner_and_then_finishes(cluster):
    cluster.defaults = {**cluster.defaults, "data": STORED / "table.csv", "model": None}
    shutil.copytree(STORED / "stopped", cluster.folder / "old")
    old = cluster.start("old", wait_for=2, batch=4096)
    assert old.wait("eval")["cluster_samples"] == 200_128
    new = cluster.start("new", seed=old.address, batch=4096)
    new.wait_for_exchanges()
    old.stop()
    new.stop()
    (end,) = finish_together([cluster.start("old", wait_for=1, batch=4096)])
    assert end["cluster_samples"] == 20_000_000
    assert end["accuracy"] >= old.events("eval")[0]["accuracy"] - 0.1
