"""How a bridge's node reaches the bus: through a socket, or by calls if the daemon is on the same loop."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from dcc_bridges.bridge.exchange import Json
from dcc_bus import enrolment, wire
from dcc_bus.link import FAILED_RETRY_SECS, Link
from dcc_bus.wire import Message

if TYPE_CHECKING:
    from dcc_bus.server import BrokerServer

GREETING_POLL_SECS = 0.005


class Node(Protocol):
    id: str

    def introduce(self) -> Json: ...

    def receive(self, message: Message) -> None:
        """A hello means joined, and a goodbye means that the link is lost. It then joins again by itself."""


class NodeLink(Protocol):
    def send(self, kind: str, call_id: str, body: bytes) -> bool:
        """Return False if the message has certainly not left."""

    def close(self) -> None: ...


OpenLink = Callable[[Node], NodeLink]


class SocketLink:
    def __init__(self, node: Node, start_daemon: bool = True) -> None:
        self._node = node
        self._link = Link(node.id, node.introduce, start_daemon, enrolled=enrolment.joined)
        self._loop = asyncio.get_running_loop()
        self._watched: list[int] = []
        self._next_pump: asyncio.Handle | None = self._loop.call_soon(self._pump)

    def send(self, kind: str, call_id: str, body: bytes) -> bool:
        if self._next_pump is None:  # A send can swallow the signal of new input.
            self._next_pump = self._loop.call_soon(self._pump)
        return self._link.send(kind, call_id, body)

    def close(self) -> None:
        if self._next_pump is not None:
            self._next_pump.cancel()
        self._watch([])
        self._link.close()

    def _pump(self) -> None:
        if self._next_pump is not None:
            self._next_pump.cancel()
        link, messages = self._link, self._link.receive()
        if link.joined != bool(self._watched):  # Only a link that has joined keeps its descriptors.
            self._watch(link.descriptors() if link.joined else [])
        self._next_pump = None if link.joined else self._loop.call_later(self._retry_in(), self._pump)
        for message in messages:
            self._node.receive(message)

    def _retry_in(self) -> float:
        return GREETING_POLL_SECS if self._link.descriptors() else self._link.retry_in()

    def _watch(self, descriptors: list[int]) -> None:
        for descriptor in self._watched:
            self._loop.remove_reader(descriptor)
        self._watched = descriptors
        for descriptor in descriptors:
            self._loop.add_reader(descriptor, self._pump)


class InsideLink:
    """A socket to one's own process would wake two other threads for each message."""

    def __init__(self, node: Node, bus: BrokerServer) -> None:
        self._node = node
        self._loop = asyncio.get_running_loop()
        self._write = bus.open_inside(self._receive)
        self._attempts = itertools.count(1)
        self._greeting: asyncio.Handle = self._loop.call_soon(self._greet)
        self._joined = self._closed = False

    def send(self, kind: str, call_id: str, body: bytes) -> bool:
        if self._joined:
            self._write(Message(kind, wire.GATEWAY, call_id, body))
        return self._joined

    def close(self) -> None:
        self._greeting.cancel()
        self._write(Message(wire.GOODBYE, wire.GATEWAY, "", wire.pack({"exited": True})))
        self._joined, self._closed = False, True

    def _greet(self) -> None:
        hello = self._node.introduce() | {"attempt": next(self._attempts)}
        self._write(Message(wire.HELLO, self._node.id, "", wire.pack(hello)))

    def _receive(self, message: Message) -> None:
        if self._closed:
            return
        if message.kind == wire.HELLO:
            self._joined = True
        elif message.kind == wire.GOODBYE:  # The daemon has logged why.
            self._joined = False
            self._greeting.cancel()
            self._greeting = self._loop.call_later(FAILED_RETRY_SECS, self._greet)
        self._node.receive(message)
