import gc
import pickle

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcc_bus import wire
from dcc_bus.broker import LOCAL, Broker
from dcc_bus.errors import BusError
from dcc_bus.wire import GATEWAY, Message

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False) | st.text()
values = st.recursive(
    scalars | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
kinds = st.sampled_from(sorted(wire.KINDS))


def say(broker, link, kind, peer=GATEWAY, message_id="", body=wire.EMPTY):
    return broker.receive(link, [wire.header(Message(kind, peer, message_id, body)), body])


def joined(*names):
    broker = Broker()
    for name in names:
        say(broker, name.encode(), wire.HELLO, name)
    return broker


def refusal(deliveries):
    assert deliveries[0][1].kind == wire.GOODBYE
    return wire.unpack(deliveries[0][1].body)["error"]


@settings(seeded, max_examples=100)
@given(kinds, st.text(max_size=40), st.text(max_size=40), st.dictionaries(st.text(), values, max_size=4))
def test_a_message_survives_the_wire(kind, peer, message_id, body):
    message = Message(kind, peer, message_id, wire.pack(body))
    assert wire.parse([wire.header(message), message.body]) == message
    assert wire.unpack(message.body) == body


@seeded
@given(st.lists(st.binary(max_size=40) | values.map(msgpack.packb), max_size=3))
def test_junk_frames_earn_their_sender_a_goodbye_and_harm_nobody_else(frames):
    broker = joined("a", "b")
    deliveries = broker.receive(b"a", frames)
    assert refusal(deliveries)["message"]
    assert [link for link, _ in deliveries] == [b"a", LOCAL]
    assert say(broker, b"b", wire.CALL, message_id="1") == [(LOCAL, Message(wire.CALL, "b", "1", wire.EMPTY))]


@seeded
@given(st.lists(st.tuples(st.sampled_from([b"1", b"2", b"3"]), kinds, st.sampled_from(["a", "b", GATEWAY, ""]))))
def test_the_gateway_hears_each_node_only_between_one_hello_and_one_goodbye(script):
    broker, present = Broker(), set()
    for sender, kind, peer in script:
        for link, message in say(broker, sender, kind, peer):
            if link != LOCAL:
                assert message.kind in (wire.PUBLISH, wire.GOODBYE), "One node reached another directly"
            elif message.kind == wire.HELLO:
                assert message.peer not in present
                present.add(message.peer)
            elif message.kind == wire.GOODBYE:
                present.remove(message.peer)
            else:
                assert message.peer in present


def test_the_broker_passes_bodies_on_unread():
    broker = joined("host")
    assert broker.route(LOCAL, Message(wire.CALL, "host", "7", b"\xc1")) == [
        (b"host", Message(wire.CALL, GATEWAY, "7", b"\xc1"))
    ]


def test_a_client_cannot_call_a_host_behind_the_gateways_back():
    assert refusal(say(joined("client", "host"), b"client", wire.CALL, "host"))["kind"] == "policy-denied"


def test_subscribers_get_the_topics_that_start_with_their_prefix():
    broker = joined("a", "b", "c")
    say(broker, b"a", wire.SUBSCRIBE, message_id="job.")
    say(broker, b"b", wire.SUBSCRIBE, message_id="heartbeat")
    assert [link for link, _ in say(broker, b"c", wire.PUBLISH, message_id="job.updated")] == [b"a"]
    assert [link for link, _ in say(broker, b"c", wire.HEARTBEAT)] == [LOCAL, b"b"]


@pytest.mark.parametrize(("version", "command"), [(0, "pip install --upgrade"), (2, "gateway daemon restart")])
def test_another_protocol_version_is_named_with_its_cure(version, command):
    error = refusal(Broker().receive(b"a", [msgpack.packb([version, "anything"]), b""]))
    assert f"protocol {version} and the daemon speaks {wire.VERSION}" in error["message"]
    assert command in error["message"]


def test_an_oversized_body_is_refused_before_it_can_break_the_link(monkeypatch):
    monkeypatch.setattr(wire, "MAX_BODY_BYTES", 100)
    with pytest.raises(BusError, match="over the limit"):
        wire.pack({"mesh": bytes(200)})


@pytest.mark.parametrize("collects", [True, False])
def test_reading_a_mesh_leaves_the_collector_as_the_dcc_had_it(collects):
    body = wire.pack({"points": [[1.5, 2.5]] * 10_000})
    (gc.enable if collects else gc.disable)()
    try:
        assert len(wire.unpack(body)["points"]) == 10_000
        assert gc.isenabled() == collects
        with pytest.raises(BusError):
            wire.unpack(body[:-1])
        assert gc.isenabled() == collects
    finally:
        gc.enable()


def test_an_error_survives_pickling():
    error = BusError("timeout", "Late.", "unknown", request_id="a")
    assert pickle.loads(pickle.dumps(error)).to_dict() == error.to_dict()
