"""A test node's port, met by strangers and by a client written from docs/protocol.md."""

import ctypes
import ctypes.util
import hashlib
import json
import struct

import msgpack
import pytest
import zmq
from harness import PATIENCE_S, until
from proxies import Tap
from strangers import pester
from zmq.utils import z85

FOREVER = {"minutes": 30, "model": "linear"}
ASK_JOB, JOB, PING, ACK, WANT, CHUNK = 1, 2, 5, 6, 9, 10
ENVELOPE = 21
SODIUM = ctypes.CDLL(ctypes.util.find_library("sodium"))
DELTA, PLAN, STATE = range(3)


def sodium(function, size, *inputs):
    """Calls one whose first argument is its output."""
    output = ctypes.create_string_buffer(size)
    words = [ctypes.c_ulonglong(word) if isinstance(word, int) else word for word in inputs]
    assert getattr(SODIUM, function)(output, *words) == 0
    return output.raw


def digest(data):
    return int.from_bytes(hashlib.blake2b(data, digest_size=32).digest()[:8], "little")


def derive(key_file, context):
    key = bytes.fromhex(key_file.read_text().strip().removeprefix("rumor-key-1-"))
    return hashlib.blake2b(
        digest_size=32, key=key, salt=struct.pack("<Q", 1), person=context
    ).digest()


def curve_pair(key_file):
    secret = z85.encode(hashlib.sha512(derive(key_file, b"rumorzmq")).digest()[:32])
    return zmq.curve_public(secret), secret


@pytest.fixture
def context():
    made = zmq.Context()
    made.rcvtimeo = int(PATIENCE_S * 1000)
    yield made
    made.destroy(linger=0)


def dealer(context, server_key, pair):
    link = context.socket(zmq.DEALER)
    link.curve_serverkey = server_key
    link.curve_publickey, link.curve_secretkey = pair
    return link


class Member:
    def __init__(self, context, cluster, node):
        pair = curve_pair(cluster.key)
        self.link = dealer(context, pair[0], pair)
        self.link.connect(f"tcp://{node.address}")
        self.secret = ctypes.create_string_buffer(64)
        public = sodium(
            "crypto_sign_seed_keypair", 32, self.secret, derive(cluster.key, b"rumorown")
        )
        self.box_keys = (
            sodium("crypto_sign_ed25519_pk_to_curve25519", 32, public),
            sodium("crypto_sign_ed25519_sk_to_curve25519", 32, self.secret),
        )
        self.badge = b"any salt"
        self.id = digest(self.badge)
        self.job = self.history = 0
        self.send(ASK_JOB, [b"", 0])
        _, _, header, _, (self.description, _) = self.receive(JOB)
        self.job = header[0]

    def sign(self, purpose, data, numbers=(0, 0)):
        statement = purpose + b"\0" + struct.pack("<2Q", *numbers) + data
        hashed = hashlib.blake2b(statement, digest_size=32).digest()
        return sodium("crypto_sign_detached", 64, None, hashed, 32, self.secret)

    def record(self, name):
        fields = [self.id, 0, 0, 0, 1, 1, *[0] * 9, 1, 0, 0, name, b"", 0, 0, 0, 0, self.badge]
        return [*fields, self.sign(b"rumor record", msgpack.packb([*fields, b""]))]

    def send(self, kind, body, records=()):
        contents = msgpack.packb([4, kind, [self.job, *[0] * 12], records, body])
        proof = self.sign(b"rumor message", contents, (self.id, 0))
        header = [0, self.id, *[0] * 11]
        self.link.send(msgpack.packb([4, ENVELOPE, header, [], [0, self.badge, proof, contents]]))

    def open(self, envelope):
        _, _, header, _, (serial, _, proof, box) = envelope
        nonce = struct.pack("<3Q", header[1], header[2], serial)
        return msgpack.unpackb(
            sodium(
                "crypto_box_open_detached", len(box), box, proof, len(box), nonce, *self.box_keys
            )
        )

    def receive(self, kind):
        while True:
            message = msgpack.unpackb(self.link.recv())
            message = self.open(message) if message[1] >= ENVELOPE else message
            if message[1] == kind:
                return message

    def want(self, kind, chunk=0):
        self.send(WANT, [kind, kind, self.history, 0, 0, 0, 0, chunk, 1, 0, b""])

    def take_a_seat(self):
        self.send(PING, [1, 0, 0], [self.record(b"client")])
        self.want(PLAN)
        _, _, header, _, (_, _, size, plan) = self.receive(CHUNK)
        self.history = header[7]
        assert size == len(plan)
        return msgpack.unpackb(plan)

    def fetch_weights(self):
        self.want(STATE)
        return self.receive(CHUNK)[4][3]


def test_a_key_holder_reads_the_job_and_takes_a_seat_and_the_weights(cluster, context):
    member = Member(context, cluster, cluster.start("a", wait_for=2, **FOREVER))
    assert json.loads(member.description)["model"] == "linear"
    assert member.job == digest(member.description)
    seats = list(struct.iter_unpack("<7Q64s64s", member.take_a_seat()[5]))
    assert len(seats) == 2 and member.id in [seat[0] for seat in seats]
    assert len(member.fetch_weights()) == 4 * 7850


def test_the_public_key_alone_admits_nobody(cluster, context):
    node = cluster.start("a", wait_for=2)
    link = dealer(context, curve_pair(cluster.key)[0], zmq.curve_keypair())
    monitor = link.get_monitor_socket(
        zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_SUCCEEDED
    )
    link.connect(f"tcp://{node.address}")
    assert struct.unpack("<HI", monitor.recv())[0] == zmq.EVENT_HANDSHAKE_FAILED_AUTH
    node.wait_for_warning("turned away")


def test_nothing_readable_crosses_the_wire(cluster):
    node = cluster.start("secret-name", wait_for=2, epochs=1)
    with Tap(int(node.address.split(":")[1])) as tap:
        cluster.start("b", seed=tap.address).wait("member", peer="secret-name")
    seen = b"".join(chunk for _, chunk in tap.sent + tap.received)
    assert b"CURVE" in seen and b"secret-name" not in seen and b"mlp:256" not in seen


def test_a_members_bad_frames_change_nothing(cluster, context):
    node = cluster.start("a", wait_for=2, **FOREVER)
    member = Member(context, cluster, node)
    member.take_a_seat()
    before = member.fetch_weights()
    member.send(CHUNK, [1, 2**32 - 1, 2**46, b"unasked"])
    member.want(STATE, chunk=2**32 - 1)
    member.link.send(b"\xdd\xff\xff\xff\xff")
    member.link.send_multipart([b"x"] * 50)
    assert member.fetch_weights() == before
    node.stop()
    assert len(node.events("warning")) == 1 and "malformed" in node.stderr


def test_a_members_name_stays_text(cluster, context):
    node = cluster.start("a", wait_for=2)
    member = Member(context, cluster, node)
    member.send(PING, [1, 0, 0], [member.record(b'x\x1b[2J\n"}\xff%s')])
    assert node.wait("member")["peer"] == 'x?[2J?"}?%s'
    until(lambda: 'x?[2J?"}?%s' in node.stderr, "the line for people")


def test_another_protocol_version_is_refused_both_ways(cluster, context):
    node = cluster.start("a", wait_for=2)
    member = Member(context, cluster, node)
    member.link.send(msgpack.packb([1, ASK_JOB, "anything"]))
    assert member.receive(0) == [4, 0]
    node.wait_for_warning("protocol version 1")

    older = context.socket(zmq.ROUTER)
    port = older.bind_to_random_port("tcp://127.0.0.1")
    joiner = cluster.start("b", seed=f"127.0.0.1:{port}", key_file=None)
    older.send_multipart([older.recv_multipart()[0], msgpack.packb([1, 0])])
    assert joiner.exit_code() == 3
    assert "version 4" in joiner.stderr and "version 1" in joiner.stderr


def test_strangers_leave_a_node_training_and_its_log_short(cluster):
    node, peer = cluster.form(2, **FOREVER)
    began = node.wait("progress")["time"]
    idle = pester(node.address, rounds=50, idle=600)
    until(lambda: node.descriptors() < 200, "idle connections to be cut", limit_s=8)
    cluster.start("late", seed=node.address).wait("progress")
    peer.wait_for_exchanges()
    for link in idle:
        link.close()
    lasted = node.stop()["time"] - began
    assert 1 <= len(node.events("warning")) <= 1 + lasted // 30
    assert not peer.events("member", state="dead")
