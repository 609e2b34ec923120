"""The package and the container, on a new and minimal Debian that has none of the checkout."""

import json
import platform
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, clean_environment, until


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=1200, **options)
    assert result.returncode == 0, (result.stdout + result.stderr)[-5000:]
    return result.stdout.strip()


@pytest.fixture(scope="module")
def deb():
    return max((ROOT / "build").glob("rumor_*.deb"), key=lambda path: path.stat().st_mtime)


@pytest.fixture(scope="module")
def debian():
    """An archive of this machine's release, from the mirror that its apt uses."""
    archive = ROOT / "build/debian.tar"
    if not archive.exists():
        release = platform.freedesktop_os_release()["VERSION_CODENAME"]
        wanted = ["Origin: Debian", f"Codename: {release}"]
        mirror = output("apt-get", "indextargets", "--format", "$(REPO_URI)", *wanted).split()[0]
        flags = ["--variant=minbase", "--include=systemd,systemd-sysv,dbus"]
        output("mmdebstrap", *flags, release, archive, mirror, stdin=subprocess.DEVNULL)
    return archive


def test_lintian_accepts_the_package(deb):
    # The project has no licence or changelog yet, and the library has no package of its own.
    known = "no-copyright-file,no-changelog,package-name-doesnt-match-sonames,"
    known += "link-to-shared-library-in-wrong-package"
    output("lintian", "--fail-on", "error,warning", "--suppress-tags", known, deb)


@pytest.fixture(scope="module")
def machine(debian, deb, tmp_path_factory):
    """Runs a shell line in a booted Debian that has the package, and a network to itself."""
    root = tmp_path_factory.mktemp("machine")
    root.chmod(0o755)
    output("tar", "-xf", debian, "-C", root)
    (root / "root/rumor.deb").write_bytes(deb.read_bytes())
    nspawn = ["systemd-nspawn", "--quiet", "--register=no", "--keep-unit", "--directory", root]
    env = clean_environment({"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1", "TMPDIR": "/tmp"})
    install = "apt-get update && apt-get install -y --no-install-recommends /root/rumor.deb"
    output(*nspawn, "--pipe", "sh", "-c", f"{install} dataset-fashion-mnist", env=env)
    with (root / "root/console").open("w") as console:
        boot = [*nspawn, "--boot", "--private-network", "--link-journal=no"]
        booted = subprocess.Popen(boot, stdin=subprocess.DEVNULL, stdout=console, env=env)
    try:
        until((root / "etc/machine-id").read_text, "the boot")
        children = Path(f"/proc/{booted.pid}/task/{booted.pid}/children")

        def running():
            for child in children.read_text().split():
                if Path(f"/proc/{child}/root/run/systemd/private").exists():
                    return child

        init = until(running, "systemd")
        for line in (
            "link add lan up type veth",
            "link set veth0 up",
            "addr add 10.76.0.1 dev lan",
        ):
            output("nsenter", "--net", "--target", init, "ip", *line.split())
        enter = ["nsenter", "--all", "--target", init, "sh", "-ec"]
        output(*enter, "systemctl is-system-running --wait || true")
        yield lambda line: output(*enter, line, env={"PATH": "/usr/sbin:/usr/bin"})
    finally:
        booted.terminate()
        booted.wait()


def serve(machine, name, *lines):
    config = "\n".join([*lines, f"dir = /var/lib/rumor/{name}"])
    machine(f"echo '{config}' >/etc/rumor/rumor.conf")
    machine("systemctl reset-failed; systemctl restart rumor")


def show(machine, field):
    return machine(f"systemctl show rumor --value --property {field}")


def final_exit_code(machine):
    """A unit that is due for a restart is neither inactive nor failed."""
    until(lambda: show(machine, "ActiveState") in ("inactive", "failed"), "the service's end", 600)
    assert show(machine, "NRestarts") == "0"
    return int(show(machine, "ExecMainStatus"))


def events(machine, name, kind):
    lines = machine(f"cat /var/lib/rumor/{name}/log.jsonl 2>/dev/null || true").splitlines()
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def test_the_service_is_off_at_first_and_stops_when_not_configured(machine):
    assert (show(machine, "UnitFileState"), show(machine, "ActiveState")) == (
        "disabled",
        "inactive",
    )
    machine("systemctl start rumor")
    assert final_exit_code(machine) == 2


def test_the_service_and_three_commands_run_the_main_job(machine):
    machine("cd /root; rumor keygen; install -m 640 -g rumor cluster.key /etc/rumor/")
    shared = ["data = fashion-mnist", "key-file = /etc/rumor/cluster.key", "threads = 1"]
    serve(machine, "main", *shared, "seed = 10.76.0.1:7600", "shard = 0/4", "wait-for = 4")
    flags = "--config /etc/rumor/rumor.conf --listen :0 --name n$i --shard $i/4 --dir /root/n$i"
    machine(f"for i in 1 2 3; do rumor run {flags} & done; wait")
    assert final_exit_code(machine) == 0
    assert events(machine, "main", "done")[0]["accuracy"] >= 0.88
    assert not events(machine, "main", "warning")
    machine("cmp /var/lib/rumor/main/model.safetensors /root/n3/model.safetensors")
    assert "\x1b" not in machine("journalctl --all --output cat --unit rumor")


def test_a_refused_service_is_not_restarted(machine):
    other = "rumor run --data fashion-mnist --listen :7601 --dir /root/other"
    machine(f"systemd-run --unit other {other}")
    machine("cd /tmp; rumor keygen; install -m 640 -g rumor cluster.key /etc/rumor/wrong.key")
    lines = ["data = fashion-mnist", "seed = 127.0.0.1:7601", "key-file = /etc/rumor/wrong.key"]
    serve(machine, "refused", *lines)
    assert final_exit_code(machine) == 3
    machine("systemctl stop other")


def test_a_killed_service_resumes_and_a_purge_stops_it_and_keeps_the_model(machine):
    serve(machine, "long", "data = fashion-mnist", "minutes = 30", "wait-for = 1", "threads = 1")
    until(lambda: events(machine, "long", "checkpoint"), "a checkpoint")
    machine("systemctl kill --signal KILL rumor")
    until(lambda: len(events(machine, "long", "start")) == 2, "the restart")
    machine("dpkg --purge rumor")
    assert events(machine, "long", "done")[0]["reason"] == "stopped"
    machine("test -s /var/lib/rumor/long/model.safetensors; test ! -e /usr/bin/rumor")


def test_the_image_builds_and_trains_as_its_own_user(debian, tmp_path):
    """In Buildah's chroot, which needs no container engine."""
    storage = ["--root", tmp_path / "images", "--runroot", tmp_path / "run"]
    env = clean_environment({"BUILDAH_ISOLATION": "chroot"})

    def buildah(*args):
        return output("unshare", "--mount", "buildah", *storage, *args, env=env, cwd=ROOT)

    base = buildah("from", "scratch")
    buildah("add", base, debian, "/")
    buildah("commit", base, "base")
    recipe = ["--file", "deploy/container/Containerfile", "--build-arg", "BASE=localhost/base"]
    buildah("build", *recipe, "--tag", "rumor", ".")
    script = "id -u; command -v rumor-once; rumor demo --nodes 2 --epochs 1 --dir job >&2; "
    script += "cmp /state/job/node-0/model.safetensors /state/job/node-1/model.safetensors"
    printed = buildah("run", buildah("from", "localhost/rumor"), "sh", "-ec", script)
    assert printed.split() == ["7600", "/usr/local/bin/rumor-once"]
