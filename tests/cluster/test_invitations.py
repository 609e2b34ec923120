"""Invitations, revocations, relays and a noisy link, on loopback."""

import json
import stat
import textwrap

import pytest
from harness import Node, finish_together, reserved_port, rumor, until
from language import write_text
from proxies import NoisyLink

FOREVER = {"minutes": 30, "model": "linear"}


def found(cluster, **flags):
    """Its directory gets the owner's key from the first invitation."""
    address = f"127.0.0.1:{reserved_port()}"
    invitation = cluster.invite("b", "a", address)
    return cluster.start("a", key_file=None, listen=address, **flags), invitation


def test_an_invitation_is_all_that_a_joiner_needs_and_the_owners_key_can_leave(cluster):
    a, invitation = found(cluster, **FOREVER)
    b = cluster.start("b", invite=invitation)
    b.wait_for_exchanges()
    for secret in (invitation, b.dir / "member.invite", a.dir / "member.invite"):
        assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    assert not (b.dir / "cluster.key").exists()
    refused = rumor("invite", "c", "--dir", b.dir, "--to", cluster.folder / "c")
    assert refused.returncode == 2 and "lacks the owner's key" in refused.stderr

    shown = json.loads(rumor("status", "--json", "--invite", invitation).stdout)
    assert [node["name"] for node in shown["nodes"]] == ["a", "b"]
    a.wait("read", peer="b", what="status")
    address = a.address
    for node in (a, b):
        node.stop()
    (a.dir / "cluster.key").unlink()
    again = [cluster.start("a", key_file=None, listen=address), cluster.start("b", key_file=None)]
    again[1].wait_for_exchanges()
    assert invitation.read_text().splitlines()[5] not in a.stderr + b.stderr + str(b.events())


def test_a_shared_key_cluster_invites_too_but_cannot_revoke_a_holder(cluster):
    a, b = cluster.form(2, **FOREVER)
    b.wait("checkpoint")
    c = cluster.start("c", invite=cluster.invite("c", "n1"))
    c.wait_for_exchanges()
    for name, words in (("n0", "cannot be revoked singly"), ("cc", "no member of the name cc")):
        refused = rumor("revoke", name, "--dir", b.dir)
        assert refused.returncode == 2 and words in refused.stderr
    assert rumor("revoke", "c", "--dir", b.dir).returncode == 0
    assert c.exit_code() == 3 and "revoked" in c.stderr
    a.wait("revoked", peer="c")
    a.wait_for_exchanges()
    again = rumor("invite", "c", "--dir", b.dir, "--to", cluster.folder / "again")
    assert again.returncode == 2 and "revoked for good" in again.stderr


def test_a_restart_does_not_wait_for_a_revoked_member(cluster):
    a, invitation = found(cluster, wait_for=2, **FOREVER)
    b = cluster.start("b", invite=invitation)
    a.wait_for_exchanges()
    assert rumor("revoke", "b", "--dir", a.dir).returncode == 0 and b.exit_code() == 3
    a.stop()
    cluster.start("a", key_file=None, wait_for=2).wait("progress", members=1)


def test_slips_with_invitations_are_named_and_show_no_secret(cluster):
    a, invitation = found(cluster, **FOREVER)
    b, twin = cluster.start("b", invite=invitation), cluster.folder / "twin"
    again = [twin if word == str(b.dir) else word for word in b.process.args]
    cluster.nodes.append(Node(twin, again, None))
    a.wait_for_warning("two nodes use the invitation of b")

    cluster.invite("c", "a", a.address)
    cluster.start("c", key_file=a.dir / "cluster.key", seed=a.address).wait_for_exchanges()
    refused = rumor("revoke", "c", "--dir", a.dir)
    assert refused.returncode == 2 and "c holds the cluster's key" in refused.stderr

    text, key = invitation.read_text(), (a.dir / "cluster.key").read_bytes()
    for flag, given in (("--key-file", text), ("--invite", text.split("\n", 4)[4])):
        refused = rumor(
            "run", "--data", "fashion-mnist", "--dir", cluster.folder / "d", flag, given
        )
        assert refused.returncode == 2 and text.splitlines()[5] not in refused.stderr
    a.stop()
    foreign = cluster.invite("e", "elsewhere", f"127.0.0.1:{reserved_port()}")
    refused = rumor("run", "--data", "fashion-mnist", "--dir", a.dir, "--invite", foreign)
    assert refused.returncode == 2 and "to another cluster" in refused.stderr
    assert (a.dir / "cluster.key").read_bytes() == key


def test_a_revocation_reaches_a_seed_that_was_down_and_outlives_its_restart(cluster):
    a, invitation = found(cluster, **FOREVER)
    address = f"127.0.0.1:{reserved_port()}"
    b = cluster.start("b", invite=invitation, listen=address)
    c = cluster.start("c", invite=cluster.invite("c", "a", address))
    c.wait("checkpoint")
    for node in (c, b):
        node.stop()
    assert rumor("revoke", "c", "--dir", a.dir).returncode == 0
    b = cluster.start("b", key_file=None, listen=address)
    b.wait("revoked", peer="c")
    for node in (a, b):
        node.stop()
    cluster.start("b", key_file=None, listen=address).wait("start")
    assert cluster.start("c", key_file=None).exit_code() == 3
    fresh = rumor(
        "run",
        "--invite",
        cluster.folder / "c.invite",
        "--data",
        cluster.defaults["data"],
        "--listen",
        "127.0.0.1:0",
        "--dir",
        cluster.folder / "fresh",
    )
    status = rumor("status", "--invite", cluster.folder / "c.invite")
    for refused in (fresh, status):
        assert refused.returncode == 3 and "revoked" in refused.stderr
    cluster.nodes[-2].stop()
    assert cluster.start("c", key_file=None).exit_code() == 3  # With nobody left to tell it.


def test_a_revocation_that_reaches_nobody_says_so(cluster):
    cluster.invite("b", "owner", f"127.0.0.1:{reserved_port()}")
    stored = rumor("revoke", "b", "--dir", cluster.folder / "owner")
    assert stored.returncode == 1 and "no member has heard" in stored.stderr


def test_an_invitation_works_as_people_save_it_or_says_what_is_wrong(cluster):
    a, invitation = found(cluster, **FOREVER)
    a.wait("start")
    text, saved = invitation.read_text(), cluster.folder / "saved"
    quoted = textwrap.indent(textwrap.fill(text, 40, break_on_hyphens=False), "> ")
    for content in (
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.encode("utf-16"),
        f"Héllo.\n\n{quoted}\n\nBye.".encode("cp1252"),
        text.replace("\n", " ").encode(),
    ):
        saved.write_bytes(content)
        assert rumor("status", "--invite", saved).returncode == 0, content
    for content, words in (
        (text[:-40], "cut short"),
        (text[:-40] + text[-39:], "damaged"),
        (text.replace("invite-1-", "invite-2-"), "newer rumor"),
        (cluster.key.read_text(), "--key-file"),
        ("", "not an invitation"),
    ):
        saved.write_text(content)
        refused = rumor("status", "--invite", saved)
        assert refused.returncode == 2 and words in refused.stderr and str(saved) in refused.stderr
    pasted = rumor("status", "--invite", text)
    assert pasted.returncode == 2 and text.splitlines()[5] not in pasted.stderr
    assert "--invite" in rumor("status", "--key-file", invitation).stderr
    misnamed = cluster.start("not-b", invite=invitation)
    assert misnamed.exit_code() == 2 and "names this node b" in misnamed.stderr


def test_a_relay_without_a_job_is_the_seed_of_one_job_after_another(cluster):
    relay = cluster.relay("relay", key_file=cluster.key)
    flags = {"seed": relay.address, "listen": None, "no_listen": True}
    for job in ({"model": "linear", "epochs": 2}, {"model": "mlp:8", "epochs": 1}):
        name = job["model"][:3]
        joiner = cluster.start(f"{name}-joiner", **flags)
        until(lambda node=joiner: "waits for the founder" in node.stderr, "the joiner to wait")
        finish_together([cluster.start(name, **flags, **job), joiner])
        assert not joiner.events("warning")
    assert relay.stop()["bytes_sent"] > 0


@pytest.mark.no_asan
def test_a_base_model_reaches_a_joiner_through_a_relay(cluster):
    text = write_text(cluster.folder / "text.txt")
    flags = {"data": text, "listen": None, "no_listen": True}
    base = cluster.start(
        "base", data=text, model="gpt:layers=1,heads=1,dim=16,context=16", samples=64
    )
    base.finish()
    address = f"127.0.0.1:{reserved_port()}"
    cluster.relay("relay", invite=cluster.invite("relay", "a", address), listen=address)
    a = cluster.start("a", key_file=None, model=base.dir, lora=2, context=16, samples=256, **flags)
    b = cluster.start("b", invite=cluster.invite("b", "a"), **flags)
    finish_together([a, b])
    assert a.events("read", peer="b", what="files")


def test_two_nodes_finish_one_model_over_a_link_that_flips_bits(cluster):
    port = reserved_port()
    with NoisyLink(port, 500_000) as link:
        a = cluster.start(
            "a",
            listen=f"127.0.0.1:{port}",
            advertise=link.address,
            model="linear",
            epochs=5,
            wait_for=2,
        )
        b = cluster.start("b", seed=link.address, listen=None, no_listen=True)
        ends = finish_together([a, b])
    assert link.flips >= 4 and not ends[0]["missing_sites"] and ends[1]["exchanges"] > 50
