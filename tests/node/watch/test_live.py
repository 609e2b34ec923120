"""One running cluster, seen in every way. The last tests take it apart, so the order matters."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from browser import Browser
from harness import RUMOR, Cluster, clean_environment, reserved_port, rumor, until
from watching import MARKUP, get_json, needs, on_terminal, request, site_of

pytestmark = pytest.mark.xdist_group("watch-live")

HAS_PROMETHEUS = bool(shutil.which("prometheus"))
NAMES = [MARKUP, "n0", "n1"]


@pytest.fixture(scope="module")
def live(tmp_path_factory, sample):
    """Two listeners, and a node behind NAT whose name is markup."""
    with Cluster(tmp_path_factory.mktemp("live"), sample) as cluster:
        cluster.defaults |= {"wait_for": 3}
        n0 = cluster.start("n0", shard="0/3", http=":0", model="mlp:16", minutes=30)
        n1 = cluster.start("n1", shard="1/3", http="0.0.0.0:0", seed=n0.address)
        odd = cluster.start(MARKUP, shard="2/3", seed=n0.address, listen=None, no_listen=True)
        sites = [site_of(n0), site_of(n1).replace("0.0.0.0", "127.0.0.1")]
        yield SimpleNamespace(n0=n0, n1=n1, odd=odd, key=cluster.key, site=sites[0], sites=sites)
    for node in cluster.nodes:
        assert "Sanitizer" not in node.stderr and "runtime error" not in node.stderr, node.stderr


@pytest.fixture(scope="module")
def warm(live):
    """Once the listeners have every figure of every node."""

    def knows_all(site):
        nodes = get_json(site, "/status")["nodes"]
        return len(nodes) == 3 and all(
            node["loss"] and node["disagreement"] is not None for node in nodes
        )

    until(lambda: all(map(knows_all, live.sites)), "everyone's figures")
    return live


@pytest.fixture(scope="module", autouse=HAS_PROMETHEUS)
def prometheus(live, tmp_path_factory):
    """Starts with the first test, since it takes five seconds to find its targets."""
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{reserved_port()}"
    jobs = [("each", "/metrics", live.sites), ("all", "/metrics/all", [live.site])]
    config = {
        "global": {"scrape_interval": "500ms"},
        "scrape_configs": [
            {"job_name": name, "metrics_path": path, "static_configs": [{"targets": targets}]}
            for name, path, targets in jobs
        ],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command.append(f"--web.listen-address={address}")
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
        yield address
        server.kill()


def status(*args):
    result = rumor("status", "--json", *args)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_status_gives_each_nodes_own_figures_through_any_member(warm):
    for asked in (warm.n0, warm.n1):
        seen = status(asked.address, "--key-file", warm.key)
        assert (seen["node"], seen["members"]) == (asked.name, 3)
        assert 0 < seen["progress"] < 1 and seen["seconds_left"] > 0
        assert [node["name"] for node in seen["nodes"]] == NAMES
        assert [node["address"] for node in seen["nodes"]] == [
            None,
            warm.n0.address,
            warm.n1.address,
        ]
        for shown, node in zip(seen["nodes"], (warm.odd, warm.n0, warm.n1), strict=True):
            assert (shown["state"], shown["phase"], shown["rmse"]) == ("alive", "training", None)
            assert shown["device"] == node.wait("start")["device"]
            logged = node.wait(
                "progress", lambda e, s=shown: e["loss"] == pytest.approx(s["loss"], 1e-5)
            )
            assert shown["samples_per_s"] == pytest.approx(logged["samples_per_s"], 1e-5)
            assert shown["accuracy"] in [
                pytest.approx(e["accuracy"], 1e-5) for e in node.events("eval")
            ]
            assert 0 <= shown["eval_age_seconds"] < 120
            assert shown["bytes_sent"] > 0 and shown["bytes_received"] > 0
    served = get_json(warm.site, "/status")
    assert list(served) == list(seen) and list(served["nodes"][0]) == list(seen["nodes"][0])


def test_the_table_is_aligned_and_coloured_only_where_that_is_wanted(warm):
    args = ("status", "--dir", warm.n1.dir)  # Which gives both the address and the key.
    piped = rumor(*args, env={"TERM": "xterm"}).stdout
    headline, _, *rows, pooled, health = piped.splitlines()
    assert pooled.startswith("all sites, on 1500 held-out samples: accuracy ")
    assert health == "the disagreement is healthy" and all(" ago " in row for row in rows[1:])
    assert re.fullmatch(r"[\d.]+% done, \w+ left; 3 members, \S+ samples at \S+/s", headline)
    assert "accuracy" in rows[0] and "rmse" not in rows[0]
    assert [row[: rows[0].index("state")].rstrip() for row in rows[1:]] == NAMES
    assert len(set(map(len, rows))) == 1
    assert "\033[32mtraining" in on_terminal(*args)
    assert "\033" not in piped + on_terminal(*args, NO_COLOR="1") + on_terminal(*args, TERM="dumb")


@pytest.mark.parametrize("first", ["node-0", "node-00"])
def test_status_takes_a_demos_folder(warm, tmp_path, first):
    (tmp_path / first).symlink_to(warm.n0.dir)
    shutil.copy(warm.key, tmp_path / "cluster.key")
    result = rumor("status", "--dir", tmp_path, "--json")
    assert len(json.loads(result.stdout)["nodes"]) == 3, result.stderr


def test_status_says_why_it_has_no_answer(live, tmp_path):
    rumor("keygen", "--key-file", tmp_path / "other.key")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        for args, code, words in [
            ([live.n0.address, "--key-file", "other.key"], 3, "key"),
            ([live.n0.address], 3, "key"),
            ([port], 1, f"127.0.0.1:{port}"),
            ([f"http://{live.site}"], 2, "not a URL"),
            ([live.n0.address, live.n1.address], 2, "give one"),
            ([live.n0.dir], 2, "--dir"),
            (["--dir", live.odd.dir], 2, "only dials out"),
            (["--dir", "nowhere"], 2, "nowhere/log.jsonl"),
        ]:
            result = rumor("status", *args, cwd=tmp_path)
            assert (result.returncode, result.stdout) == (code, ""), result.stderr
            assert words in result.stderr


@pytest.mark.threads
def test_the_server_is_read_only_and_on_loopback_answers_only_to_its_own_name(warm):
    assert warm.site.startswith("127.0.0.1:")
    assert request(warm.site, "/healthz").text == "ok\n"
    assert request(warm.site, "/", "HEAD").getheader("Content-Type").startswith("text/html")
    assert request(warm.site, "/status", "POST").status == 405
    assert request(warm.site, "/../cluster.key").status == 404
    for path in ("/", "/status", "/metrics", "/page.json"):
        for host in ("localhost:9", "[::1]:80", "127.0.0.1"):
            assert request(warm.site, path, Host=host).status == 200
        for host in ("site.example", "127.0.0.1.site.example:80", "localhost.site.example"):
            assert request(warm.site, path, Host=host).status == 403
    assert request(warm.sites[1], "/status", Host="lab.example").status == 200


def test_connections_are_limited(live):
    host, port = live.sites[1].split(":")
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_connection((host, port), 5)) for _ in range(17)]
        assert held[-1].recv(1) == b""

    def is_back():
        with suppress(OSError):
            return request(live.sites[1], "/healthz").status == 200

    until(is_back, "room for a connection")


@needs("promtool")
@pytest.mark.parametrize("path, count", [("/metrics", 1), ("/metrics/all", 3)])
def test_promtool_accepts_the_metrics(warm, path, count):
    text = request(warm.site, path).text
    check = subprocess.run(
        ["promtool", "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert check.returncode == 0, check.stderr
    assert text.count("\nrumor_loss{") == count and "\nrumor_rmse{" not in text


@needs("chromium")
@pytest.mark.no_asan
def test_the_page_is_live_self_contained_and_shows_markup_as_text(warm, tmp_path):
    with Browser(tmp_path) as browser:
        browser.open(f"http://{warm.site}/")
        assert browser.wait("td:first-child") == NAMES
        browser.wait("tfoot td", lambda cells: "1.5k" in cells)  # All sites' held-out samples.
        browser.wait("#bytes_sent polyline", lambda lines: len(lines) == 3)
        shown = browser.evaluate(
            "[...document.querySelectorAll('figure:not([hidden])')].map(f => f.id)"
        )
        assert shown == [
            "loss",
            "eval_loss",
            "accuracy",
            "disagreement",
            "samples_per_s",
            "bytes_sent",
        ]
        before = browser.texts("dd")
        browser.wait("dd", lambda tiles: tiles != before)

        box = browser.evaluate("document.querySelector('#loss').getBoundingClientRect().toJSON()")
        centre = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        browser.call("Input.dispatchMouseEvent", type="mouseMoved", **centre)
        browser.wait("#loss .tip", lambda tips: MARKUP in tips[0])
        assert browser.evaluate("[document.images.length, 'hit' in window]") == [0, False]

        brightness = []
        for scheme in ("light", "dark"):
            feature = {"name": "prefers-color-scheme", "value": scheme}
            browser.call("Emulation.setEmulatedMedia", features=[feature])
            colour = browser.evaluate("getComputedStyle(document.body).backgroundColor")
            brightness.append(int(re.findall(r"\d+", colour)[0]))
        assert brightness[0] > 200 and brightness[1] < 50

        urls = {event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")}
        fetched = {url for url in urls if not url.startswith("data:")}
        assert fetched == {f"http://{warm.site}/", f"http://{warm.site}/page.json"}
        assert not browser.seen("Runtime.exceptionThrown") + browser.seen("Log.entryAdded")


@needs("prometheus")
@pytest.mark.no_asan
def test_prometheus_scrapes_the_running_cluster(warm, prometheus):
    def query(expression):
        with suppress(OSError, ValueError):  # It is still starting.
            series = get_json(prometheus, f"/api/v1/query?query={quote(expression)}")["data"]
            return {s["metric"]["node"]: float(s["value"][1]) for s in series["result"]}

    for job, names in (("each", NAMES[1:]), ("all", NAMES)):
        growing = f'rate(rumor_samples_total{{job="{job}"}}[1m]) > 0'
        until(lambda q=growing, n=names: sorted(query(q) or []) == n, growing)
    assert query('rumor_members{job="each"}') == {"n0": 3, "n1": 3}
    loss = query('rumor_loss{job="all"}')[MARKUP]
    warm.odd.wait("progress", lambda event: event["loss"] == pytest.approx(loss, 1e-5))


def test_watch_moves_to_another_member_and_ends_with_the_cluster(warm):
    command = [RUMOR, "status", warm.n0.address, "--key-file", warm.key, "--watch", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=clean_environment()) as watcher:
        try:
            frames = map(json.loads, watcher.stdout)
            assert next(frames)["node"] == "n0"
            end = warm.n0.stop()
            gone = next(f for f in frames if f["members"] == 2 and f["node"] == "n1")["nodes"][1]
            assert (gone["name"], gone["state"]) == ("n0", "left") and 0 < gone["step"] <= end[
                "step"
            ]
            warm.odd.stop()
            warm.n1.stop()
            assert watcher.wait(60) == 0
        finally:
            watcher.kill()
    for node in (warm.n0, warm.n1, warm.odd):  # The run was healthy, but for the wrong keys tried.
        assert all("turned away" in event["message"] for event in node.events("warning"))
