"""Jobs on tables: what the founding sites' statistics decide, the defaults, and class weights."""

import csv
import json
import math
import random

import pytest
from harness import finish_together, reserved_port, rumor, until
from safetensors import safe_open


def write(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def clinic(path, count, seed, measures=True, towns="AB", classes=("ill", "well"), unit=1):
    """A clinic that does not measure cholesterol writes 0. Only `a` and `b` tell the label."""
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        a, b = rng.gauss(0, 1), rng.gauss(0, 1)
        chol = round(rng.gauss(240, 50)) * unit if measures else 0
        label = classes[a + b + rng.gauss(0, 0.3) > 0]
        rows.append([round(a, 2), round(b, 2), chol, rng.choice(towns), label])
    return write(path, ["a", "b", "chol", "town", "label"], rows)


def job_of(node):
    with safe_open(node.dir / "model.safetensors", "np") as model:
        return json.loads(model.metadata()["job"])


def column(job, name):
    return next(entry for entry in job["schema"]["columns"] if entry["name"] == name)


def predictions(node, data):
    """For each row: its label, the predicted class and that one's probability."""
    printed = rumor("predict", "--dir", node.dir, "--data", data, "--device", "cpu")
    assert printed.returncode == 0, printed.stderr
    answers = csv.DictReader(printed.stdout.splitlines())
    with data.open() as file:
        return [
            (row["label"], answer["prediction"], float(answer["probability"]))
            for row, answer in zip(csv.DictReader(file), answers, strict=True)
        ]


def share_right(answers):
    return sum(label == guess for label, guess, _ in answers) / len(answers)


@pytest.fixture
def sites(cluster):
    cluster.defaults["device"] = "cpu"
    return [
        clinic(cluster.folder / "zero.csv", 300, 1, measures=False),
        clinic(cluster.folder / "full.csv", 300, 2, towns="BC"),
    ]


def test_the_job_is_the_same_whoever_founds_and_a_constant_column_does_no_harm(cluster, sites):
    test = clinic(cluster.folder / "test.csv", 400, 3)
    pairs = []
    for name, (first, second) in {"x": sites, "y": sites[::-1]}.items():
        founder = cluster.start(name, data=first, wait_for=2)
        pairs.append([founder, cluster.start(f"{name}2", data=second, seed=founder.address)])
    for pair in pairs:
        finish_together(pair)
        assert share_right(predictions(pair[0], test)) > 0.88
        assert "'chol' averages 0 at" in pair[0].stderr
    job = job_of(pairs[0][0])
    assert job == job_of(pairs[1][0])
    assert column(job, "chol")["mean"] == pytest.approx(120, abs=5)
    assert len(column(job, "town")["categories"]) == 3


def test_statistics_pass_through_a_relay_and_a_waiting_node(cluster, sites):
    """Without --wait-for, a third site that comes a moment after the second counts too."""
    third = clinic(cluster.folder / "third.csv", 100, 4, classes=("ill", "odd"))
    relay = cluster.relay("relay", key_file=cluster.key)
    behind = {"seed": relay.address, "listen": None, "no_listen": True}
    address = f"127.0.0.1:{reserved_port()}"
    founder = cluster.start("a", data=sites[0], epochs=5, **behind)
    second = cluster.start("b", data=sites[1], seed=relay.address, listen=address)
    until(lambda: "b is here" in founder.stderr, "the second site")
    finish_together([founder, second, cluster.start("c", data=third, seed=address)])
    assert job_of(founder)["schema"]["classes"] == ["ill", "odd", "well"]


def test_two_founders_that_name_each_other_make_one_job(cluster, sites):
    addresses = [f"127.0.0.1:{reserved_port()}" for _ in sites]
    finish_together(
        [
            cluster.start(name, data=data, listen=order[0], seed=",".join(order), wait_for=2)
            for name, data, order in zip("ab", sites, (addresses, addresses[::-1]), strict=True)
        ]
    )


def test_a_private_site_adds_nothing_to_the_job(cluster, sites):
    founder = cluster.start("a", data=sites[0], wait_for=2, epochs=2, model="linear")
    private = cluster.start("b", data=sites[1], seed=founder.address, dp_epsilon=8)
    finish_together([founder, private])
    alone = json.loads(rumor("inspect", sites[0]).stdout.splitlines()[-1])
    assert job_of(founder)["schema"] == alone
    assert "sent no statistics" in private.stderr


def test_an_unfit_site_is_refused_and_a_late_one_in_other_units_is_warned(cluster, sites):
    lacking = write(cluster.folder / "l.csv", ["a", "label"], [[i / 7, "ill"] for i in range(20)])
    founder = cluster.start("a", data=sites[1], wait_for=2, epochs=2)
    unfit = cluster.start("unfit", data=lacking, seed=founder.address)
    assert unfit.exit_code() == 3 and "no column 'b'" in unfit.stderr
    assert "lacks or ignores" in founder.wait_for_warning("without the statistics of unfit")
    molar = clinic(cluster.folder / "molar.csv", 100, 5, unit=0.026)
    late = cluster.start("late", data=molar, seed=founder.address)
    assert "same units?" in late.wait_for_warning("column 'chol' averages")


def test_a_founder_that_is_stopped_while_it_gathers_starts_afresh(cluster, sites):
    founder = cluster.start("a", data=sites[0], wait_for=3)
    early = cluster.start("b", data=sites[1], seed=founder.address)
    until(lambda: "b is here" in founder.stderr, "the second site")
    founder.stop()
    finish_together([cluster.start("a", data=sites[0], wait_for=2, listen=founder.address), early])


def test_the_defaults_do_not_overfit_a_small_noisy_table(cluster):
    rng = random.Random(0)

    def table(name, count):
        rows = [[round(rng.gauss(0, 1), 2) for _ in range(16)] for _ in range(count)]
        labelled = [[*row, int(rng.random() < 1 / (1 + math.exp(-row[0])))] for row in rows]
        return write(cluster.folder / name, [*"abcdefghijklmnop", "label"], labelled)

    node = cluster.start("a", data=table("train.csv", 500), device="cpu", keep="last")
    node.finish()
    answers = predictions(node, table("test.csv", 2000))
    losses = [-math.log(p if label == guess else 1 - p) for label, guess, p in answers]
    assert sum(losses) / len(losses) < 0.65  # The true chances get 0.60.


def test_balanced_weights_go_by_all_sites_and_find_a_rare_class(cluster):
    rng = random.Random(0)

    def table(name, common, rare):
        labels = [0] * common + [1] * rare
        rows = [[round(rng.gauss(1.5 * label, 1), 2), label] for label in labels]
        return write(cluster.folder / name, ["x", "label"], rows)

    cluster.defaults["device"] = "cpu"
    founder = cluster.start("a", data=table("a.csv", 590, 10), wait_for=2, class_weights="balanced")
    joiner = cluster.start("b", data=table("b.csv", 370, 30), seed=founder.address)
    finish_together([founder, joiner])
    assert job_of(joiner)["schema"]["class_weights"] == [1, 24]
    assert share_right(predictions(joiner, table("rare.csv", 0, 300))) > 0.65
    assert share_right(predictions(joiner, table("common.csv", 300, 0))) > 0.65


def test_class_weights_do_not_hide_a_useless_model(cluster):
    rng = random.Random(0)
    rows = [[round(rng.random(), 2), int(rng.random() < 0.1)] for _ in range(2000)]
    data = write(cluster.folder / "noise.csv", ["x", "label"], rows)
    node = cluster.start("a", data=data, class_weights="balanced", epochs=3, keep="last")
    node.finish()
    assert "doubtful: this site's held-out samples do not show" in node.stderr
    assert "no verdict" in rumor("eval", "--alone", "--dir", node.dir, "--data", data).stdout


def test_a_class_that_is_seldom_found_is_doubted(cluster):
    rows = [[0, 0]] * 1500 + [[0, 1]] * 475 + [[1, 1]] * 25
    data = write(cluster.folder / "t.csv", ["x", "label"], rows)
    node = cluster.start("a", data=data, eval_data=data, model="linear", epochs=100)
    node.finish()
    assert "doubtful: the model finds only 5.0% of class '1'" in node.stderr


@pytest.mark.parametrize(("flag", "value"), [("class-weights", "ill=3"), ("group", "chol")])
def test_a_private_site_refuses_a_job_that_it_could_not_protect(cluster, sites, flag, value):
    founder = cluster.start("a", data=sites[0], wait_for=2, **{flag: value})
    private = cluster.start("b", data=sites[1], seed=founder.address, dp_epsilon=8)
    assert private.exit_code() == 3 and f"--{flag}" in private.stderr


def test_inspect_shows_what_a_founder_would_get(sites):
    shown = " ".join(rumor("inspect", sites[0]).stdout.split())
    assert "(rows) 300" in shown and 'chol {"numbers":{"count":300,"mean":0.0,' in shown


def test_a_parquet_file_gets_the_line_that_converts_it(tmp_path):
    (tmp_path / "t.parquet").write_bytes(b"PAR1\x15\x04\x00\x00PAR1")
    refused = rumor("inspect", tmp_path / "t.parquet")
    assert refused.returncode == 2
    assert 'to_csv("data.csv"' in refused.stderr and "lines=True)' FILE" in refused.stderr
