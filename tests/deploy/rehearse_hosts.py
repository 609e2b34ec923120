"""The ssh and Slurm scripts, with real servers on test hosts."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE_S, ROOT, RUMOR, clean_environment, until


@pytest.fixture
def serve(hosts, tmp_path):
    """Starts a server on host i, named h{i}. Whatever it starts ends with the test."""
    servers = []
    for i in range(4):
        hosts.set_names(i, {f"h{j}": hosts.ipv4(j) for j in range(4)})

    def start(i, *command):
        alone = ["unshare", "--uts", "--pid", "--kill-child", "--mount-proc"]
        named = ["sh", "-c", f'hostname h{i}; "$@" & wait', "sh"]
        with (tmp_path / f"h{i}.log").open("a") as log:
            line = [*hosts.on(i), *alone, *named, *command]
            servers.append(subprocess.Popen(line, stdout=log, stderr=log))

    yield start
    for server in servers:
        server.kill()
        server.wait()


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=PATIENCE_S, **options
    )


def last_events(folders, kind):
    """Waits until each folder's log has such an event."""

    def look(log):
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    return [until(lambda f=f: look(f / "log.jsonl"), f"{kind} in {f}")[-1] for f in folders]


def assert_one_model(folders):
    assert {end["reason"] for end in last_events(folders, "done")} == {"finished"}
    assert len({(folder / "model.safetensors").read_bytes() for folder in folders}) == 1


@pytest.fixture
def start_hosts(hosts, serve, cluster, tmp_path):
    """Hosts 1 to 3 take ssh as alias1 to alias3, and share tmp_path as their home."""
    key = tmp_path / "ssh-key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    Path("/run/sshd").mkdir(exist_ok=True)
    (tmp_path / "sshd_config").write_text(
        f"HostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\nPidFile none\n"
        f'ForceCommand cd {tmp_path} && eval "$SSH_ORIGINAL_COMMAND"\n'
    )
    (tmp_path / "known_hosts").write_text("* " + key.with_suffix(".pub").read_text())
    (tmp_path / "ssh_config").write_text(
        f"IdentityFile {key}\nUserKnownHostsFile {tmp_path}/known_hosts\n"
        + "".join(f"Host alias{i}\nHostName h{i}\n" for i in (1, 2, 3))
    )
    for i in (1, 2, 3):
        serve(i, "/usr/sbin/sshd", "-De", "-f", tmp_path / "sshd_config")
        until(lambda i=i: run(*hosts.on(i), "ss", "-Hltn").stdout, "sshd")

    def start(listing, *flags):
        (tmp_path / "hosts").write_bytes(listing.encode())
        script = [ROOT / "deploy/start-hosts", "-F", tmp_path / "ssh_config", "-p", RUMOR]
        return run(*hosts.on(0), *script, tmp_path / "hosts", cluster.key, *flags)

    return start


def test_ssh_starts_a_cluster_and_keeps_the_key_off_command_lines(start_hosts, cluster, tmp_path):
    data = tmp_path / "it's $(my) data"
    data.symlink_to(cluster.defaults["data"])
    listing = "\ufeff# lab\r\nroot@alias1 --shard 0/3\r\n\r\n alias2\t--shard 1/3 # slow\r\n"
    flags = ["--data", data, "--epochs", 2]
    started = start_hosts(listing, *flags, "--wait-for", 3)
    assert started.returncode == 0 and "output in rumor-h2.out" in started.stdout, started
    processes = run("ps", "-ww", "-o", "args=", "-C", "rumor").stdout
    assert processes.count(str(data)) == 2 and cluster.key.read_text()[12:40] not in processes

    assert start_hosts("alias3 --shard 2/3 --seed h2", *flags).returncode == 0
    assert_one_model([tmp_path / f"rumor-h{i}" for i in (1, 2, 3)])


def test_ssh_reports_each_host_that_fails(start_hosts, sample):
    started = start_hosts("alias1\nalias2 --epoch 3\nh0\n", "--data", sample)
    assert started.returncode == 1 and "2 of 3 nodes did not start" in started.stderr
    assert "alias2: exit 2: rumor: unknown flag --epoch" in started.stdout
    assert "h0 port 22: Connection refused" in started.stderr


@pytest.fixture
def slurm(hosts, serve, tmp_path):
    """Runs a Slurm command on host 0, which controls hosts 1 to 3."""
    (tmp_path / "munge.key").write_bytes(os.urandom(64))
    munge = [f"--{name}={tmp_path}/munge.{name[:3]}" for name in ("key-file", "socket", "pid-file")]
    serve(0, "munged", "--foreground", "--force", f"--seed-file={tmp_path}/munge.seed", *munge)
    until((tmp_path / "munge.soc").exists, "munged")
    config = tmp_path / "slurm.conf"
    config.write_text(
        f"ClusterName=test\nSlurmctldHost=h0\nAuthInfo=socket={tmp_path}/munge.soc\n"
        f"StateSaveLocation={tmp_path}/slurm\nSlurmdSpoolDir={tmp_path}/spool-%n\n"
        f"SlurmctldPidFile={tmp_path}/slurm.pid\nSlurmdPidFile={tmp_path}/%n.pid\n"
        "ProctrackType=proctrack/linuxproc\nMailProg=/bin/true\nReturnToService=2\n"
        "SchedulerParameters=batch_sched_delay=0\n"
        "NodeName=h[1-3]\nPartitionName=all Nodes=ALL Default=YES\n"
    )
    # Nothing here uses cgroups, and this plugin is the one that starts without them.
    (tmp_path / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    serve(0, "slurmctld", "-D", "-f", config)
    for i in (1, 2, 3):
        (tmp_path / f"spool-h{i}").mkdir()
        serve(i, "slurmd", "-D", "-f", config)
    env = clean_environment({"SLURM_CONF": str(config), "RUMOR_THREADS": "1"})
    env["PATH"] = f"{RUMOR.parent}:{env['PATH']}"

    def command(*words):
        return run(*hosts.on(0), *words, env=env, cwd=tmp_path)

    until(lambda: command("sinfo", "-ho", "%D %t").stdout == "3 idle\n", "idle machines", 30)
    return command


SBATCH = ["--nodes", 3, ROOT / "deploy/rumor.sbatch", "job"]


def test_slurm_finishes_a_job(slurm, sample, tmp_path):
    assert slurm("sbatch", "--wait", *SBATCH, "--data", sample, "--epochs", 5).returncode == 0
    assert_one_model([tmp_path / f"job/node-{i}" for i in range(3)])


def test_slurm_saves_before_the_time_is_up_and_resumes(slurm, sample, tmp_path):
    folders = [tmp_path / f"job/node-{i}" for i in range(3)]
    job = ["--data", sample, "--minutes", 30, "--model", "linear"]
    steps = 0
    for _ in range(2):  # The warning is due a minute before the end, so at Slurm's next check.
        assert slurm("sbatch", "--wait", "--time", 1, *SBATCH, *job).returncode == 0
        ends = last_events(folders, "done")
        assert {end["reason"] for end in ends} == {"stopped"} and ends[0]["step"] > steps
        steps = ends[0]["step"]
    assert (tmp_path / "slurm-2.out").read_text().count("resuming") == 3


def test_slurm_ends_a_job_in_which_a_node_cannot_start(slurm, sample, tmp_path):
    (tmp_path / "job/node-2").mkdir(parents=True)
    (tmp_path / "job/node-2/model.safetensors").touch()
    assert slurm("sbatch", "--wait", *SBATCH, "--data", sample).returncode != 0
    assert "no checkpoint to resume" in (tmp_path / "slurm-1.out").read_text()
