"""The broker on its sockets: one for this user's nodes, and one for the hosts of enrolled machines."""

from __future__ import annotations

import asyncio
import logging
import os
import sys
import time
from collections import deque
from pathlib import Path
from typing import Any, Callable

import zmq
from zmq.utils import z85

from dcc_bus import enrolment, sockets, wire
from dcc_bus.broker import LOCAL, Broker, Delivery
from dcc_bus.courier import Courier
from dcc_bus.errors import BusError
from dcc_bus.router import KEY_CHARS, KeyedRouter, Router, watch
from dcc_bus.sockets import EVENTS, POLLIN
from dcc_bus.wire import Message

log = logging.getLogger(__name__)

MAX_SOCKET_PATH_BYTES = 103  # The lowest limit, that of macOS.
REFUSAL_LOG_SECS = 5
_ENROLLED = b"enrolled"  # The ZAP domain of the socket for other machines.


def ipc_works(path: Path) -> bool:
    return sys.platform != "win32" and len(os.fsencode(path)) <= MAX_SOCKET_PATH_BYTES


class _Inside(bytes):
    """The link of a node on the broker's own loop."""

    receive: Callable[[Message], None]


class BrokerServer:
    def __init__(self, to_gateway: Callable[[Message], None]) -> None:
        self._to_gateway = to_gateway
        self._broker = Broker()
        self._loop = asyncio.get_running_loop()
        self._context = zmq.Context()
        self._near = Router(self._context, self._broker.knows, self._from_near, self._probe)
        self._far: KeyedRouter | None = None
        self._couriers: dict[bytes, Courier] = {}  # One for each link of `_far`.
        self._own_key = b""
        self._refusal_logged_at = -float("inf")
        self._for_gateway: deque[Message] = deque()
        # Without an authenticator, CURVE admits anyone who knows the server's public key.
        self._authenticator: Any = self._context.socket(zmq.REP)
        self._authenticator.bind("inproc://zeromq.zap.01")
        watch(self._authenticator, self._authenticate)

    def bind_ipc(self, path: Path) -> dict[str, str]:
        """Listen in a folder that only the owner can enter. Return what a node needs to connect."""
        self._near.socket.bind(f"ipc://{path}")
        return {"address": f"ipc://{path}"}

    def bind_tcp(self, address: str = "tcp://127.0.0.1:*") -> dict[str, str]:
        """Listen with CURVE, for holders of a fresh key. Return what a node needs to connect."""
        socket = self._near.socket
        server_key, socket.curve_secretkey = zmq.curve_keypair()
        socket.curve_server = True
        public_key, secret_key = zmq.curve_keypair()
        self._own_key = z85.decode(public_key)
        socket.bind(address)
        return {
            "address": socket.last_endpoint.decode(),
            "server_key": server_key.decode(),
            "public_key": public_key.decode(),
            "secret_key": secret_key.decode(),
        }

    def bind_enrolled(self, address: str, is_awaited: Callable[[], object] = bool) -> None:
        """Also listen with CURVE, for enrolled and invited machines."""
        self._far = KeyedRouter(self._context, self._broker.knows, self._from_far, self._probe)
        socket, self._far.is_awaited = self._far.socket, is_awaited
        socket.curve_secretkey = bytes.fromhex(enrolment.gateway_keys()["secret_key"])
        socket.curve_server, socket.zap_domain, socket.ipv6 = True, _ENROLLED, address.startswith("[")
        socket.handshake_ivl = sockets.LINK_TIMEOUT_SECS * 1000
        try:
            socket.bind(f"tcp://{enrolment.check_address(address)}")
        except zmq.ZMQError as error:
            cause = f"{zmq.strerror(error.errno or 0)}. Give a free port, and one of this machine's IP addresses."
            raise BusError("not-ready", f"Cannot listen on {address} (--bus-listen): {cause}") from None

    def close_enrolled(self) -> None:
        """Drop every enrolled machine's link, with all that libzmq holds for it."""
        if self._far is not None:
            self._far.close()
            for link, courier in list(self._couriers.items()):
                courier.close()
                self._drop(link)
            self._far = None

    def open_inside(self, receive: Callable[[Message], None]) -> Callable[[Message], None]:
        """Return what sends for a node on this loop. `receive` runs in a later turn, never inside the gateway."""
        link = _Inside(os.urandom(16))
        link.receive = receive
        return lambda message: self._deliver(self._broker.route(link, message))

    def send(self, message: Message) -> None:
        """Route a message from the gateway. If its link is gone, the gateway hears a goodbye afterwards."""
        for link, delivered in self._broker.route(LOCAL, message):
            if link == LOCAL:  # It is in the middle of this send, and is not re-entrant.
                self._for_gateway.append(delivered)
                self._loop.call_soon(self._deliver, [])
            else:
                self._write(link, delivered)

    def close(self) -> None:
        self._loop.remove_reader(self._authenticator.fd)
        self._near.close()
        if self._far is not None:
            self._far.close()
        self._context.destroy(0)

    def _from_near(self, link: bytes, frames: list[bytes]) -> None:
        self._deliver(self._broker.receive(link, frames))

    def _from_far(self, link: bytes, frames: list[bytes]) -> None:
        courier = self._couriers.get(link)
        if courier is None:
            courier = self._couriers[link] = Courier()
        if len(link) != KEY_CHARS + 5 or link[KEY_CHARS]:  # A chosen id could catch what was meant for its last holder.
            deliveries = self._broker.refuse(link, BusError("bad-request", "Connect with no routing id."))
        else:
            deliveries = self._broker.receive(link, frames, link[:KEY_CHARS].decode())
        if deliveries and deliveries[0][1].kind == wire.ARTEFACT:
            courier.take(deliveries[0][1])
        else:
            self._deliver(deliveries)
        if not self._broker.knows(link):
            self._couriers.pop(link, None)

    def _deliver(self, deliveries: list[Delivery]) -> None:
        for link, message in deliveries:
            if link == LOCAL:
                self._for_gateway.append(message)
            else:
                self._write(link, message)
        while self._for_gateway:
            try:
                self._to_gateway(self._for_gateway.popleft())
            except Exception:  # Leaving the drain early would leave the socket unwatched.
                log.exception("The gateway failed on a message")

    def _write(self, link: bytes, message: Message) -> None:
        router = self._near
        if self._far is not None and link in self._couriers:
            router = self._far
            if message.kind == wire.CALL:
                for part in self._couriers[link].parts_for(message.body):
                    router.write(link, part)
            elif message.kind == wire.GOODBYE:
                self._couriers.pop(link).close()
        if message.kind == wire.GOODBYE and message.body != wire.EMPTY:
            log.info("Sent a node away: %s", wire.unpack(message.body)["error"]["message"])
        if isinstance(link, _Inside):
            self._loop.call_soon(link.receive, message)
        elif not router.write(link, message):
            self._loop.call_soon(self._drop, link)

    def _drop(self, link: bytes) -> None:
        self._couriers.pop(link, None)
        self._deliver(self._broker.drop(link))

    def _probe(self, link: bytes) -> None:
        if self._broker.knows(link):
            self._write(link, Message(wire.HEARTBEAT, wire.GATEWAY, "", wire.EMPTY))

    def _authenticate(self) -> None:
        """Answer libzmq's ZAP requests (ZeroMQ RFC 27)."""
        while not self._authenticator.closed and self._authenticator.get(EVENTS) & POLLIN:
            version, request_id, domain, address, _, mechanism, *keys = sockets.read_frames(self._authenticator)
            key = keys[0] if mechanism == b"CURVE" else b""
            allowed = key and (enrolment.find(key.hex()) if domain == _ENROLLED else key == self._own_key)
            if not allowed and time.monotonic() > self._refusal_logged_at + REFUSAL_LOG_SECS:
                self._refusal_logged_at = time.monotonic()
                log.warning("Refused an unknown bus key from %s", address.decode())
            status = b"200" if allowed else b"400"
            self._authenticator.send_multipart([version, request_id, status, b"", key.hex().encode(), b""])
