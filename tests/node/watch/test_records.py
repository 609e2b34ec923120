"""What a run leaves behind: plots of its log, TensorBoard's file, and lines in the journal."""

import json
import os
import re
import socket
import subprocess
from contextlib import suppress
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from harness import PATIENCE_S, RUMOR, Cluster, clean_environment, reserved_port, rumor, until
from watching import MARKUP, get_json, on_terminal, request, site_of, write_prices

pytestmark = pytest.mark.xdist_group("watch-records")

SVG = "{http://www.w3.org/2000/svg}"
SCORES = {"classifier": ["accuracy"], "regression": ["rmse"], "language": []}


@pytest.fixture(scope="module")
def runs(tmp_path_factory, sample):
    """A lone node for each kind of model, with what status showed of it."""
    folder = tmp_path_factory.mktemp("records")
    (folder / "text.txt").write_text("".join(f"{n} squared is {n * n}.\n" for n in range(3000)))
    jobs = {
        "classifier": {"model": "mlp:16"},
        "regression": {"data": write_prices(folder / "prices.csv")},
        "language": {"data": folder / "text.txt", "model": "gpt:layers=1,heads=1,dim=16,context=8"},
    }
    with Cluster(folder, sample) as cluster:
        nodes = {
            kind: cluster.start(kind, tensorboard=True, http=":0", minutes=30, **job)
            for kind, job in jobs.items()
        }
        tables = {}
        for kind, node in nodes.items():
            site = site_of(node)
            until(lambda s=site: get_json(s, "/status")["nodes"][0]["loss"], "a loss")
            tables[kind] = rumor("status", "--dir", node.dir).stdout
            node.stop()
    return SimpleNamespace(folder=folder, nodes=nodes, tables=tables)


def svg_of(*places):
    result = rumor("plot", *places, "--svg", "-")
    assert result.returncode == 0, result.stderr
    return ElementTree.fromstring(result.stdout)


def texts(svg, kind):
    return [text.text for text in svg.iter(f"{SVG}text") if text.get("class") == kind]


def write_log(folder, losses, node="a"):
    folder.mkdir()
    events = [
        {"event": "progress", "node": node, "cluster_samples": 1000 * i, "loss": loss}
        for i, loss in enumerate(losses, 1)
    ]
    (folder / "log.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    return folder


@pytest.mark.parametrize("kind", SCORES)
def test_each_kind_of_model_shows_its_own_score(runs, kind):
    node, titles = runs.nodes[kind], runs.tables[kind].splitlines()[2]
    assert [score for score in ("accuracy", "rmse") if score in titles] == SCORES[kind]
    assert "eval loss" in titles and not node.events("warning")
    panels = dict(title.split(": ") for title in texts(svg_of(node.dir), "title"))
    assert list(panels) == ["training loss", "evaluation loss", *SCORES[kind]]
    last = node.events("eval")[-1]["eval_loss"]
    assert float(panels["evaluation loss"]) == pytest.approx(last, abs=1e-4)
    printed = rumor("plot", node.dir).stdout
    assert all(f"{title}: {value}" in printed for title, value in panels.items())


@pytest.mark.no_asan
@pytest.mark.parametrize("kind", SCORES)
def test_tensorboard_reads_what_the_log_says(runs, kind):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    node = runs.nodes[kind]
    board = reader.EventAccumulator(str(node.dir)).Reload()
    expected = {f"train/{field}": ("progress", field) for field in ("loss", "lr", "samples_per_s")}
    for field in ("members", "exchanges", "bytes_sent", "bytes_received"):
        expected[f"gossip/{field}"] = ("progress", field)
    expected["eval/loss"] = ("eval", "eval_loss")
    expected |= {f"eval/{score}": ("eval", score) for score in SCORES[kind]}
    if kind == "classifier":
        expected |= {f"eval/{score}": ("eval", score) for score in ("balanced_accuracy", "auc")}
    assert set(board.Tags()["scalars"]) == set(expected)
    for tag, (event, field) in expected.items():
        for scalar, logged in zip(board.Scalars(tag), node.events(event), strict=True):
            assert scalar.step == logged["cluster_samples"]
            assert scalar.value == pytest.approx(logged[field], 1e-6)
            assert scalar.wall_time == pytest.approx(logged["time"], abs=60)


def test_a_folder_of_nodes_is_plotted_together(runs, tmp_path):
    assert rumor("plot", runs.folder, "--svg", tmp_path / "all.svg").returncode == 0
    assert texts(ElementTree.parse(tmp_path / "all.svg").getroot(), "name") == sorted(SCORES)


def test_points_lie_where_the_axes_say(tmp_path):
    losses = [0.8, 0.6, 0.4, 0.2, 0.0]
    log = write_log(tmp_path / "a", losses)
    panel = svg_of(log).find(f"{SVG}g")
    labels = [(text.get("text-anchor"), text) for text in panel.iter(f"{SVG}text")]
    y_of = {float(text.text): float(text.get("y")) - 4 for side, text in labels if side == "end"}
    x_of = {text.text: float(text.get("x")) for side, text in labels if side == "middle"}
    points = [float(n) for n in re.split("[ ,]", panel.find(f"{SVG}polyline").get("points"))]
    assert points[0::2] == pytest.approx([x_of[f"{i}k"] for i in range(1, 6)], abs=1)
    assert points[1::2] == pytest.approx([y_of[loss] for loss in losses], abs=1)

    *rows, x_labels = rumor("plot", log, env={"LC_ALL": "C"}).stdout.splitlines()[1:15]
    for i, loss in enumerate(losses, 1):
        row = next(row for row in rows if row.lstrip().startswith(f"{loss:g} +"))
        column = x_labels.index(f"{i}k")
        assert "a" in row[column : column + 2]


def test_names_stay_text_and_equal_ones_give_way_to_paths(tmp_path):
    odd = write_log(tmp_path / "odd", [2, 1], MARKUP + "\033[2J\uffff")
    assert texts(svg_of(odd), "name") == [MARKUP + "?[2J?"]
    assert "\033" not in rumor("plot", odd).stdout
    twins = [write_log(tmp_path / name, [2, 1]) for name in ("lr-1", "lr-2")]
    assert [name[-5:] for name in texts(svg_of(*twins), "name")] == ["/lr-1", "/lr-2"]


def test_the_plot_suits_the_terminal(tmp_path):
    logs = [write_log(tmp_path / name, [3, 2, last], name) for name, last in (("x", 1), ("y", 0))]
    braille = re.compile("[\u2801-\u28ff]")
    rich = on_terminal("plot", *logs)
    assert "\033[34m" in rich and braille.search(rich)
    for plain in (on_terminal("plot", *logs, NO_COLOR="1"), rumor("plot", *logs).stdout):
        assert plain.isascii() and "\033" not in plain and "a x   b y" in plain
    assert on_terminal("plot", *logs, LC_ALL="C").isascii()
    assert max(map(len, rumor("plot", *logs, env={"COLUMNS": "50"}).stdout.splitlines())) <= 50


@pytest.mark.parametrize(
    "losses", [[1], [0, 0], [1, 3e38, -3e38, 1e300, 2], [None, "x", 1e-30], [1e30] + [1] * 5000]
)
def test_odd_values_and_torn_lines_are_plotted_around(tmp_path, losses):
    log = write_log(tmp_path / "a", losses) / "log.jsonl"
    log.write_bytes(
        b'{"time":1,"ev\n\0\0\xff\n[1]\n' + b"x" * 99999 + b"\n" + log.read_bytes() + b"{"
    )
    points = svg_of(log).find(f".//{SVG}polyline").get("points")
    assert re.fullmatch(r"(-?[\d.]+,-?[\d.]+ ?){1,256}", points)
    assert re.search(r"[|+] *a", rumor("plot", log, env={"LC_ALL": "C"}).stdout)


def test_plot_names_what_it_cannot_use(tmp_path):
    (tmp_path / "empty").mkdir()
    write_log(tmp_path / "new", [])
    write_log(tmp_path / "good", [1])
    for args, words in [
        ([], "rumor-state: No such file"),
        (["good", "empty"], "empty: no log.jsonl"),
        (["new"], "new: no progress"),
        (["good", "--svg", "missing/a.svg"], "cannot write missing/a.svg"),
    ]:
        result = rumor("plot", *args, cwd=tmp_path)
        assert result.returncode == 2 and words in result.stderr, result.stderr


def test_a_bad_http_address_is_refused_before_anything_is_written(cluster):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for where, code, words in [(port, 1, "in use"), ("localhost", 2, "[HOST]:PORT")]:
            node = cluster.start("a", http=where)
            assert node.exit_code() == code and not node.dir.exists()
            assert f"--http {where}" in node.stderr and words in node.stderr


def test_a_node_without_a_job_is_healthy(cluster):
    site = f"127.0.0.1:{reserved_port()}"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        node = cluster.start("a", http=site, seed=f"127.0.0.1:{deaf.getsockname()[1]}")

        def answer():
            with suppress(OSError):
                return request(site, "/healthz")

        assert until(answer, "the server").status == 200
        assert [node["phase"] for node in get_json(site, "/status")["nodes"]] == ["joining"]
        node.stop()


@pytest.mark.parametrize("is_journal", [True, False])
def test_lines_are_plain_in_a_pipe_and_have_levels_in_the_journal(tmp_path, sample, is_journal):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        stream = os.fstat((theirs if is_journal else ours).fileno())
        env = {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino}", "TERM": "xterm"}
        flags = ["--name", "a", "--no-listen", "--insecure", "--model", "linear", "--samples", "1k"]
        command = [RUMOR, "run", "--data", sample, "--dir", tmp_path, *flags]
        subprocess.run(
            command, stderr=theirs, env=clean_environment(env), timeout=PATIENCE_S, check=True
        )
        theirs.close()
        lines = ours.makefile(newline="").read().split("\n")[:-1]
    assert any("warning: " in line for line in lines) and not list(tmp_path.glob("events.*"))
    for line in lines:
        level = "<4>" if "warning: " in line else "<6>"
        assert re.match(f"{level}a  " if is_journal else r"\d\d:\d\d:\d\d a  ", line)
        assert line.isprintable()
