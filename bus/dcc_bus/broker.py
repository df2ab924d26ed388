"""The routing rules, free of I/O: a message goes in, and the messages to deliver come out.

Calls travel only between the gateway and one other node, so nothing can go round its policy and audit.
"""

from __future__ import annotations

from typing import Sequence, Tuple

from dcc_bus import wire
from dcc_bus.errors import BusError
from dcc_bus.wire import GATEWAY, Message

LOCAL = b""  # The link of the gateway, which shares the broker's process. ZeroMQ never gives out an empty id.
MAX_TOPICS = 256
FROM_ENROLLED = frozenset((wire.HELLO, wire.HEARTBEAT, wire.REPLY, wire.PROGRESS, wire.ARTEFACT, wire.GOODBYE))
_TO_GATEWAY = frozenset((wire.CALL, wire.REPLY, wire.ACK, wire.PROGRESS, wire.CANCEL, wire.ARTEFACT))

Delivery = Tuple[bytes, Message]


class Broker:
    def __init__(self) -> None:
        self._names: dict[bytes, str] = {LOCAL: GATEWAY}
        self._links: dict[str, bytes] = {GATEWAY: LOCAL}
        self._keys: dict[bytes, str] = {}  # Empty for this user's own nodes.
        self._topics: dict[bytes, tuple[str, ...]] = {}

    def knows(self, link: bytes) -> bool:
        return link in self._names

    def receive(self, link: bytes, frames: Sequence[bytes], key: str = "") -> list[Delivery]:
        """`key` is that of an enrolled machine. The gateway gets it as the id of the hello."""
        try:
            message = wire.parse(frames)
        except BusError as error:
            mismatch = error.kind == "version-mismatch"
            return self.refuse(
                link, wire.version_mismatch(error.details["version"], wire.VERSION) if mismatch else error
            )
        if key and message.kind not in FROM_ENROLLED:
            return self.refuse(link, BusError("policy-denied", f"An enrolled machine sends no {message.kind}."))
        return self.route(link, message._replace(id=key) if message.kind == wire.HELLO else message)

    def route(self, link: bytes, message: Message) -> list[Delivery]:
        kind, peer, message_id, body = message
        sender = self._names.get(link)
        if sender is None:
            if kind == wire.HELLO:
                return self._admit(link, message)
            return [] if kind == wire.GOODBYE else self.refuse(link, BusError("link-lost", "Say hello first."))
        delivered = wire.as_message((kind, sender, message_id, body))
        if kind == wire.PUBLISH:
            return self._fan_out(message_id, delivered)
        if link == LOCAL:
            target = self._links.get(peer)
            if target is None:
                return []
            return [(target, delivered), *self.drop(target)] if kind == wire.GOODBYE else [(target, delivered)]
        if kind in _TO_GATEWAY and peer == GATEWAY:
            return [(LOCAL, delivered)]
        if kind == wire.HEARTBEAT:
            return [(LOCAL, delivered), *self._fan_out(kind, Message(wire.PUBLISH, sender, kind, body))]
        if kind == wire.SUBSCRIBE:
            return self._subscribe(link, message_id)
        if kind == wire.GOODBYE:
            return self.drop(link, body)
        if kind == wire.HELLO:
            return self.refuse(link, BusError("bad-request", "A socket says hello once. Open a new one."))
        return self.refuse(link, BusError("policy-denied", f"Send {kind} to {GATEWAY!r}, not to {peer!r}."))

    def drop(self, link: bytes, farewell: bytes = wire.EMPTY) -> list[Delivery]:
        """Forget a link. The gateway hears one goodbye for each hello, however the link ended."""
        name = self._names.pop(link, None)
        if name is None:
            return []
        del self._links[name], self._keys[link]
        self._topics.pop(link, None)
        return [(LOCAL, Message(wire.GOODBYE, name, "", farewell))]

    def _admit(self, link: bytes, hello: Message) -> list[Delivery]:
        name = hello.peer
        if not name or name == GATEWAY:
            return self.refuse(link, BusError("bad-request", "A hello's peer field is the node's own, unique name."))
        deliveries = []
        if name in self._links:  # A node can notice a lost link before the broker does.
            if self._keys[self._links[name]] != hello.id:
                return self.refuse(link, BusError("policy-denied", "A node with another key has this name."))
            deliveries = self.refuse(self._links[name], BusError("link-lost", "A newer link took this name."))
        self._names[link], self._keys[link] = name, hello.id
        self._links[name] = link
        return [*deliveries, (LOCAL, hello)]

    def _subscribe(self, link: bytes, prefix: str) -> list[Delivery]:
        topics = self._topics.get(link, ())
        if prefix not in topics:
            if len(topics) >= MAX_TOPICS:
                return self.refuse(link, BusError("too-large", f"A node has at most {MAX_TOPICS} subscriptions."))
            self._topics[link] = (*topics, prefix)
        return []

    def _fan_out(self, topic: str, message: Message) -> list[Delivery]:
        return [(link, message) for link, prefixes in self._topics.items() if topic.startswith(prefixes)]

    def refuse(self, link: bytes, error: BusError) -> list[Delivery]:
        return [(link, Message(wire.GOODBYE, GATEWAY, "", wire.pack({"error": error.to_dict()}))), *self.drop(link)]
