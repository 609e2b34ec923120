"""What `eval`, `predict` and the end of a run say that a model is worth."""

import csv
import fcntl
import json
import os
import random
import subprocess
from pathlib import Path

import pytest
from harness import RUMOR, clean_environment, finish_together, rumor, until
from PIL import Image
from scores import check_scores, succeed, train, write_table


def last_event(folder, kind):
    events = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
    return [event for event in events if event["event"] == kind][-1]


def compare(folder, data, *flags):
    asked = ("--dir", folder, "--data", data, "--threads", 1, *flags)
    return json.loads(succeed("eval", "--alone", "--json", *asked).stdout)


@pytest.mark.parametrize(
    ("classes", "weights"),
    [
        ("ab", [[1, 1], [30, 1], [0, 1]]),
        ("abcd", [[1, 2, 3, 4], [1, 0, 1, 1], [0, 1, 1, 0], [0, 0, 1, 0]]),
    ],
)
def test_every_score_is_scikit_learns_with_ties_and_absent_classes(tmp_path, classes, weights):
    train(tmp_path / "job", write_table(tmp_path / "a.csv", 400, classes), "--epochs", 10)
    for i, shares in enumerate(weights):
        rows = write_table(tmp_path / "b.csv", 1000, classes, 1, shares, digits=3 * (i == 1))
        check_scores(tmp_path / "job", rows)


def test_a_class_that_is_never_predicted_is_named(tmp_path):
    data = write_table(tmp_path / "rare.csv", 3000, ["well", "ill"], 0, [49, 1], 3, digits=2)
    said = train(tmp_path / "job", data).stderr
    assert "doubtful: class 'ill' is never predicted" in said and "--class-weights balanced" in said
    assert "balanced accuracy 50.00%, AUC 0." in said and "'ill' 0.0% of" in said

    result = succeed("eval", "--dir", tmp_path / "job", "--data", data)
    assert "class 'ill' is never" in result.stderr and "--class-weights balanced" in result.stderr
    ours = check_scores(tmp_path / "job", data)
    logged, shared = last_event(tmp_path / "job", "done"), compare(tmp_path / "job", data)["shared"]
    for name in ("auc", "balanced_accuracy"):
        assert (
            logged[name]
            == last_event(tmp_path / "job", "eval")[name]
            == pytest.approx(shared[name])
        )
    lines = [line.split() for line in result.stderr.splitlines()]
    ill = str(next(entry["samples"] for entry in ours["classes"] if entry["name"] == "ill"))
    assert ["ill", ill, "0.0000", "-"] in lines and ["ill", "0", ill] in lines
    for name in ("auc", "balanced_accuracy", "majority_share"):
        assert [name, f"{ours[name]:.4f}"] in lines
    assert result.stdout.split()[::2] == ["samples", "eval_loss", "accuracy"]


def test_the_auc_of_too_many_samples_is_of_a_spread_that_has_every_class(tmp_path):
    """The classes take turns, so every second row would miss half of them."""
    rng = random.Random(0)
    rows = [f"{rng.gauss(i % 2, 1):.2f},c{i % 256}\n" for i in range(1 << 16)]
    (tmp_path / "all.csv").write_text("x,label\n" + "".join(rows))
    (tmp_path / "half.csv").write_text("x,label\n" + "".join(rows[: 1 << 15]))
    train(tmp_path / "job", tmp_path / "half.csv", "--model", "linear", "--epochs", 1)
    asked = ("eval", "--json", "--dir", tmp_path / "job", "--data")
    half, whole = (
        json.loads(succeed(*asked, tmp_path / n).stdout) for n in ("half.csv", "all.csv")
    )
    assert half["auc_samples"] == whole["auc_samples"] == 1 << 15
    assert "32768 of the 65536" in whole["warnings"][-1] and "AUC" not in str(half["warnings"])
    assert whole["auc"] == pytest.approx(half["auc"], abs=0.01)
    assert sum(map(sum, whole["confusion"])) == 1 << 16


def test_probabilities_add_columns_whose_titles_stay_text(tmp_path):
    names = ["=1+1", 'a,"b"', "row"]
    data = write_table(tmp_path / "a.csv", 90, names)
    train(tmp_path / "job", data, "--epochs", 1)
    asked = ("predict", "--dir", tmp_path / "job", "--data", data)
    plain = list(csv.reader(succeed(*asked).stdout.splitlines()))
    full = list(csv.reader(succeed(*asked, "--probabilities").stdout.splitlines()))
    assert plain[0] == ["row", "prediction", "probability"] and [r[:3] for r in full] == plain
    assert sorted(full[0][3:]) == [f"probability_{name}" for name in names]
    for row in full[1:]:
        assert sum(map(float, row[3:])) == pytest.approx(1, abs=1e-6)
        assert max(map(float, row[3:])) == pytest.approx(float(row[2]), abs=6e-5)


def test_a_regression_has_no_class_scores_but_can_be_compared(tmp_path):
    data = write_table(tmp_path / "a.csv", 300, "ab", digits=3)
    train(tmp_path / "job", data, "--label", "x", "--epochs", 5)
    asked = ("--dir", tmp_path / "job", "--data", data)
    shown = json.loads(succeed("eval", "--json", *asked).stdout)
    assert set(shown) == {"samples", "eval_loss", "rmse", "warnings"}
    refusal = rumor("predict", "--probabilities", *asked)
    assert (refusal.returncode, refusal.stdout) == (2, "") and "a number" in refusal.stderr
    assert compare(tmp_path / "job", data)["better"] is None


@pytest.mark.parametrize("flags", [(), ("--keep", "last"), ("--optimizer", "muon")])
def test_a_site_that_trained_alone_gets_its_own_model_again(tmp_path, flags):
    data = write_table(tmp_path / "a.csv", 800, "abc", digits=2)
    train(tmp_path / "job", data, "--epochs", 10, *flags)
    both, done = compare(tmp_path / "job", data), last_event(tmp_path / "job", "done")
    assert both["shared"]["eval_loss"] == pytest.approx(done["eval_loss"], rel=1e-6)
    assert both["alone"]["eval_loss"] == pytest.approx(done["eval_loss"], rel=0.01)
    assert both["alone_samples"] == pytest.approx(done["samples"], abs=64)
    assert both["keep"] == ("last" if "last" in flags else "best") and both["same_rows"]


def test_the_comparison_divides_the_data_as_the_run_did(tmp_path):
    data, test = (write_table(tmp_path / f"{i}.csv", 300, "ab", i, digits=2) for i in range(2))
    flags = ("--eval-data", test, "--shard", "1/2", "--split", "dirichlet:10")
    train(tmp_path / "job", data, "--epochs", 5, *flags)
    both, done = compare(tmp_path / "job", data, *flags), last_event(tmp_path / "job", "done")
    assert both["same_rows"] and both["shared"]["eval_loss"] == pytest.approx(done["eval_loss"])
    asked = ("eval", "--dir", tmp_path / "job", "--data", data)
    assert "not the training rows" in rumor(*asked, "--alone").stderr
    assert "only with --alone" in rumor(*asked, *flags).stderr
    assert succeed(*asked, env={"RUMOR_SHARD": "1/2"}).stdout == succeed(*asked).stdout


def write_wide_table(path, rows, seed, sign=1):
    """The label follows the sum of 100 columns, which a few rows cannot show."""
    rng = random.Random(seed)
    samples = [[round(rng.gauss(0, 1), 2) for _ in range(100)] for _ in range(rows)]
    lines = [[f"x{i}" for i in range(100)] + ["label"]]
    lines += [[*sample, int(sign * sum(sample) > 0)] for sample in samples]
    path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    return path


def test_joining_helps_a_small_site_and_harms_one_whose_labels_differ(cluster, tmp_path):
    sites = {"large": (4000, 1), "small": (300, 1), "contrary": (600, -1)}
    data = {
        name: write_wide_table(tmp_path / f"{name}.csv", rows, seed, sign)
        for seed, (name, (rows, sign)) in enumerate(sites.items())
    }
    large = cluster.start(
        "large", data=data["large"], model="linear", epochs=30, lr=0.03, wait_for=2
    )
    small = cluster.start("small", data=data["small"], seed=large.address, wait_for=2)
    done = finish_together([large, small])[1]
    both = compare(small.dir, data["small"])
    assert both["shared"]["eval_loss"] == pytest.approx(done["eval_loss"], rel=1e-6)
    assert both["better"] == "shared" and both["loss_difference"] < -both["margin"] < 0
    assert both["alone_samples"] >= done["samples"]
    shown = succeed("eval", "--alone", "--dir", small.dir, "--data", data["small"]).stdout
    assert shown.endswith("the shared model is better here, by more than noise\n")

    refusal = rumor("eval", "--alone", "--dir", small.dir, "--data", data["contrary"])
    assert refusal.returncode == 2 and "not the training rows" in refusal.stderr
    both = compare(small.dir / "model.safetensors", data["contrary"])
    assert both["better"] == "alone" and not both["same_rows"]


def test_status_adds_up_two_sites_of_which_one_has_no_cases(cluster, tmp_path):
    """At this rate the weights stand still, so `eval` can score the same weights."""
    mixed = write_table(tmp_path / "mixed.csv", 300, "ab", digits=2)
    healthy = write_table(tmp_path / "healthy.csv", 700, "ab", 1, [1, 0], digits=2)
    cluster.defaults |= {
        "data": mixed,
        "model": "linear",
        "minutes": 30,
        "lr": 1e-12,
        "wait_for": 2,
    }
    first = cluster.start("first", eval_data=mixed)
    cluster.start("second", eval_data=healthy, seed=first.address)
    asked = ("status", first.address, "--key-file", cluster.key)

    def scored_by_both():
        seen = json.loads(succeed(*asked, "--json").stdout)
        return seen if (seen["all_sites"] or {}).get("sites") == 2 else None

    seen, shown = until(scored_by_both, "both sites' scores"), succeed(*asked).stdout
    first.stop()
    both = tmp_path / "both.csv"
    both.write_text(mixed.read_text() + healthy.read_text().split("\n", 1)[1])
    for ours, rows in zip([*seen["nodes"], seen["all_sites"]], (mixed, healthy, both), strict=True):
        expected = check_scores(first.dir, rows)
        assert (ours["held_out"], ours["confusion"]) == (expected["samples"], expected["confusion"])
        for name in ("accuracy", "balanced_accuracy", "majority_share"):
            assert ours[name] == pytest.approx(expected[name], abs=1e-5)
        for name in ("recall", "precision"):
            assert ours[name] == pytest.approx([c[name] for c in expected["classes"]], abs=1e-5)
    aucs = [seen["all_sites"]["auc"], *(node["auc"] for node in seen["nodes"])]
    assert aucs == pytest.approx([first.events("eval")[-1]["auc"]] * 2 + [None], abs=1e-5)
    assert "all sites, on 1000 held-out samples" in shown and "second class: " in shown


def test_the_margin_is_that_of_a_paired_t_test(tmp_path):
    """With an array's test part as the held-out rows, `predict` gives each row's loss. The second
    job has the first one's schema, and takes the steps that the model trained alone takes."""
    import numpy as np
    from scipy import stats

    rng, site = np.random.default_rng(0), tmp_path / "site.npz"
    y = rng.integers(2, size=212)
    x, labels = rng.normal(y[:, None], size=(212, 3)), y[200:]
    np.savez(site, x_train=x[:200], y_train=y[:200], x_test=x[200:], y_test=labels)
    train(tmp_path / "job", site, "--keep", "last", "--epochs", 3, "--batch", 2)
    train(tmp_path / "again", site, "--keep", "last", "--epochs", 3)

    def losses(job):
        asked = ("predict", "--probabilities", "--dir", tmp_path / job, "--data", site)
        rows = zip(csv.DictReader(succeed(*asked).stdout.splitlines()), labels, strict=True)
        return -np.log([float(row[f"probability_{label}"]) for row, label in rows])

    both = compare(tmp_path / "job", site)
    interval = stats.ttest_rel(losses("job"), losses("again")).confidence_interval()
    ours = [both["loss_difference"] + sign * both["margin"] for sign in (-1, 1)]
    assert ours == pytest.approx(list(interval), abs=1e-4)


@pytest.mark.parametrize("command", ["eval", "predict"])
def test_an_image_that_goes_bad_after_the_start_ends_the_command(tmp_path, command):
    """The folder is too large to hold, so its files are read again for the scores. A full pipe
    holds the command at its warning about one file, which it gives once it has read them all."""
    for folder, count in (("few", 4), ("many", 132)):
        for i in range(count):
            path = tmp_path / folder / "ab"[i % 2] / f"{i}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (2, 2), i).save(path)
    (tmp_path / "many/a/bad.png").write_text("not an image")
    job = ("--model", "linear", "--image-size", 1024, "--samples", 2, "--batch", 2)
    train(tmp_path / "job", tmp_path / "few", *job)
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)))
    words = [RUMOR, command, "--dir", tmp_path / "job", "--data", tmp_path / "many"]
    with (
        subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=writer, env=clean_environment()
        ) as process,
        open(reader) as errors,
    ):
        os.close(writer)
        call = Path(f"/proc/{process.pid}/syscall")
        until(lambda: call.read_text().split()[1:2] == ["0x2"], "a write to stderr")
        (tmp_path / "many/b/99.png").write_text("no longer an image")
        assert "99.png" in errors.read().splitlines()[-1]
        assert process.wait() != 0 and process.stdout.read() == b""
