"""The manifests against their schemas, and their command lines run on test hosts."""

import os
import shlex
import signal
import subprocess
import sys

import pytest
import yaml
from harness import ROOT, RUMOR, Node, finish_together, until

pytestmark = pytest.mark.no_asan

CONTAINER = ROOT / "deploy/container"


@pytest.mark.parametrize(
    "check",
    [
        "kubernetes_validate --strict -k 1.28 kubernetes.yaml",
        "check_jsonschema --builtin-schema vendor.compose-spec compose.yaml",
    ],
)
def test_a_manifest_fits_its_schema(check):
    subprocess.run([sys.executable, "-m", *check.split()], cwd=CONTAINER, check=True)


def launch(cluster, name, command, env):
    """With the test's own data, key and folders in place of the container's."""
    scratch = cluster.folder / f"{name}-tmp"
    scratch.mkdir()
    env = env | {"PATH": f"{RUMOR.parent}:{CONTAINER}:{os.environ['PATH']}", "TMPDIR": str(scratch)}
    flags = ["--name", name, "--dir", cluster.folder / name, "--data", cluster.defaults["data"]]
    flags += ["--key-file", cluster.key, "--threads", 1]
    cluster.nodes.append(Node(cluster.folder / name, [*command, *flags], env))
    return cluster.nodes[-1]


@pytest.fixture
def once(cluster):
    """Starts rumor-once. It has a child, so it must be stopped and not killed."""
    yield lambda name, *command: launch(cluster, name, command, {})
    for node in cluster.nodes:
        node.process.terminate()
        node.exit_code()


def wait_until_idle(node, code):
    until(lambda: f"exited with {code}, and is not started again" in node.stderr, "the idle wait")
    assert node.process.poll() is None
    return (node.dir.parent / f"{node.name}-tmp/rumor-refused").exists()


def test_the_pods_finish_one_job_and_stay_idle(hosts, once):
    service, pods = yaml.safe_load_all((CONTAINER / "kubernetes.yaml").read_text())
    (container,) = pods["spec"]["template"]["spec"]["containers"]
    domain, nodes = service["metadata"]["name"], []
    for i in reversed(range(pods["spec"]["replicas"])):
        name = f"{pods['metadata']['name']}-{i}"
        founder = f"{pods['metadata']['name']}-0.{domain}"
        hosts.set_names(i, {founder: hosts.ipv4(0), domain: hosts.ipv4(1)})
        args = [arg.replace("$(POD_INDEX)", str(i)) for arg in container["args"]]
        nodes.append(once(name, *hosts.on(i), *container["command"], *args))
    assert not any(wait_until_idle(node, 0) for node in nodes)
    for node in nodes:
        node.process.terminate()
    assert 20_000 <= sum(end["samples"] for end in finish_together(nodes)) <= 21_000


def test_a_refused_pod_stays_idle_and_unready_and_a_failed_one_exits(cluster, once):
    run = ["rumor-once", "run", "--listen", "127.0.0.1:0"]
    seed = cluster.start("seed", wait_for=2, model="linear")
    assert wait_until_idle(once("refused", *run, "--seed", seed.address, "--model", "mlp:8"), 3)
    assert wait_until_idle(once("mistyped", *run, "--epoch", 1), 2)
    assert once("diverged", *run, "--optimizer", "sgd", "--lr", 1e9).exit_code() == 1


def test_a_pod_can_be_stopped_just_as_it_goes_idle(tmp_path):
    command = [CONTAINER / "rumor-once", "run", "--epoch", "1"]
    env = {"PATH": f"{RUMOR.parent}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
    for _ in range(20):
        pod = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, start_new_session=True)
        with pod.stderr:
            assert any(b"is not started again" in line for line in pod.stderr)
            pod.terminate()
            try:
                assert pod.wait(20) == 2
            finally:
                if pod.poll() is None:
                    os.killpg(pod.pid, signal.SIGKILL)


def test_a_pod_that_is_stopped_saves_first(once):
    node = once("a", "rumor-once", "run", "--listen", "127.0.0.1:0", "--minutes", 30)
    node.wait("checkpoint")
    node.stop()
    assert (node.dir / "model.safetensors").exists()


def test_the_compose_services_finish_one_job(cluster, hosts):
    services = yaml.safe_load((CONTAINER / "compose.yaml").read_text())["services"]
    nodes = []
    for i, (name, service) in enumerate(services.items()):
        hosts.set_names(i, {other: hosts.ipv4(j) for j, other in enumerate(services)})
        env = service["environment"] | {"RUMOR_KEY": "", "RUMOR_EPOCHS": "1"}
        command = [*hosts.on(i), "rumor", *shlex.split(service["command"])]
        nodes.append(launch(cluster, name, command, env))
    finish_together(nodes)
