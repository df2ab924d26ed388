"""A ROUTER socket on an asyncio loop. It hands on whole messages, and says which links may have gone."""

from __future__ import annotations

import asyncio
import time
from typing import Any, Callable

import zmq
from zmq.utils.monitor import parse_monitor_message

from dcc_bus import sockets
from dcc_bus.sockets import EVENTS, NOBLOCK, POLLIN, SEND_MORE
from dcc_bus.wire import Message

MESSAGES_PER_TURN = 64
PROBE_DELAYS_SECS = (0.002, 0.02, 0.2, 1)  # ZeroMQ reports a disconnect before it has torn the route down.
KEY_CHARS = 64
QUIET_SECS = 1
NAP_SECS = 0.1


def watch(socket: Any, reader: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()
    loop.add_reader(socket.fd, reader)
    loop.call_soon(reader)  # The descriptor is edge-triggered, and only an empty read arms it.


class Router:
    is_far = False

    def __init__(
        self,
        context: zmq.Context[Any],
        knows: Callable[[bytes], bool],
        receive: Callable[[bytes, list[bytes]], None],
        probe: Callable[[bytes], None],
    ) -> None:
        self.socket = sockets.open_socket(context, zmq.ROUTER, self.is_far)
        self.socket.router_mandatory = 1
        self.socket.backlog = 1024
        self._knows, self._receive, self._probe = knows, receive, probe
        self._loop = asyncio.get_running_loop()
        self._readable = [(self.socket, POLLIN)]
        self._monitor = sockets.watch_disconnects(self.socket)
        self._links_by_descriptor: dict[int, bytes] = {}
        self._drain_due = False
        watch(self.socket, self._on_readable)
        watch(self._monitor, self._read_disconnects)

    def write(self, link: bytes, message: Message) -> bool:
        """Return False if the link is gone."""
        if self.socket.closed:
            return True
        if not self._drain_due:  # A send can swallow the signal of new input.
            self._drain_due = True
            self._loop.call_soon(self._drain)
        try:
            sockets.send_frame(self.socket, link, SEND_MORE)
            sockets.send_message(self.socket, message, self.is_far)
        except zmq.ZMQError:
            return False
        return True

    def close(self) -> None:
        self._loop.remove_reader(self.socket.fd)
        self._loop.remove_reader(self._monitor.fd)
        sockets.close_watched(self.socket, self._monitor, linger_ms=500)

    def _on_readable(self) -> None:
        """Take one message at once. Whoever waits for it then runs before the socket is searched for more."""
        if not self._drain_due and not self.socket.closed:
            self._drain_due = True
            self._take_one()
            self._loop.call_soon(self._drain)

    def _drain(self) -> None:
        for _ in range(MESSAGES_PER_TURN):
            if self.socket.closed or not zmq.zmq_poll(self._readable, 0):
                self._on_drained()
                return
            self._take_one()
        self._loop.call_soon(self._drain)

    def _on_drained(self) -> None:
        self._drain_due = False

    def _take_one(self) -> None:
        try:
            route = self.socket.recv(NOBLOCK)
        except zmq.Again:
            return
        first = self.socket.recv(NOBLOCK, False)
        frames = [first.bytes, *sockets.read_frames(self.socket)] if first.more else [first.bytes]
        link = self._link_of(route, first)
        if not self._knows(link):
            self._meet(link, first.get(zmq.SRCFD))
        self._receive(link, frames)

    def _link_of(self, route: bytes, frame: Any) -> bytes:
        return route

    def _meet(self, link: bytes, descriptor: int) -> None:
        """Note the descriptor by which a stranger's disconnect will be reported."""
        if descriptor in self._links_by_descriptor:  # Reused already, so its last holder has gone.
            self._suspect(self._links_by_descriptor[descriptor])
        self._links_by_descriptor[descriptor] = link
        self._loop.call_later(PROBE_DELAYS_SECS[-1], self._probe, link)  # It may have left before this was read.

    def _read_disconnects(self) -> None:
        while not self._monitor.closed and self._monitor.get(EVENTS) & POLLIN:
            descriptor = parse_monitor_message(sockets.read_frames(self._monitor))["value"]
            if descriptor in self._links_by_descriptor:
                self._suspect(self._links_by_descriptor[descriptor])

    def _suspect(self, link: bytes) -> None:
        """Descriptors are reused at once, so a disconnect is only a reason to try the link."""
        for delay in PROBE_DELAYS_SECS:
            self._loop.call_later(delay, self._probe, link)


class KeyedRouter(Router):
    """Each link starts with the key that the authenticator vouched for, so no other key can speak on it.

    Waking for each of a studio's heartbeats costs more than reading it. So while nothing is sent or
    awaited, it reads in batches.
    """

    is_far = True
    is_awaited: Callable[[], object] = bool  # Whether a reply may come.
    _written_at = 0.0
    _has_read = False
    _nap: asyncio.TimerHandle | None = None

    def write(self, link: bytes, message: Message) -> bool:
        self._written_at = time.monotonic()
        if self._nap is not None:
            self._nap.cancel()
            self._wake()
        return super().write(link[KEY_CHARS:], message)

    def _on_drained(self) -> None:
        is_busy = time.monotonic() - self._written_at < QUIET_SECS or self.is_awaited()
        if self.socket.closed or is_busy or not self._has_read:
            super()._on_drained()
        else:
            self._loop.remove_reader(self.socket.fd)
            self._nap = self._loop.call_later(NAP_SECS, self._wake)
        self._has_read = False

    def _wake(self) -> None:
        self._nap = None
        if not self.socket.closed:
            self._loop.add_reader(self.socket.fd, self._on_readable)
            self._loop.call_soon(self._drain)

    def _link_of(self, route: bytes, frame: Any) -> bytes:
        self._has_read = True
        key: str = frame.get("User-Id")
        return key.encode() + route
