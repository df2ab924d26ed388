"""The gateway's side of the bus: what it does with each message from a host or a client."""

from __future__ import annotations

import asyncio
import logging
import time
from typing import Any, Literal

import msgspec

from dcc_bus import __version__, enrolment, wire
from dcc_bus.errors import UNKNOWN, BusError
from dcc_bus.wakeful import Wakeful
from dcc_bus.wire import Message
from dcc_nodes import limits
from dcc_nodes.gateway.gateway import Gateway
from dcc_nodes.gateway.hosts import remote
from dcc_nodes.gateway.hosts.instance import Heartbeat, Hello, Instance
from dcc_nodes.gateway.requests import Caller, Json

log = logging.getLogger(__name__)

MAX_REQUESTS_PER_CLIENT = 1024
REVOCATION_CHECK_SECS = 0.5

_UNREADABLE = (msgspec.MsgspecError, RecursionError, TypeError)


class _Role(msgspec.Struct):
    role: Literal["host", "client", "invited"]
    public_key: str = ""


class _Request(msgspec.Struct):
    method: str
    params: Any = {}
    progress: bool = False


class _Goodbye(msgspec.Struct):
    exited: bool = False


class GatewayNode:
    def __init__(self, gateway: Gateway) -> None:
        self.clients: dict[str, dict[str, tuple[asyncio.Task[None], Caller]]] = {}  # With their open requests.
        self.admitting = gateway.admitting
        self.serving = 0
        self._gateway = gateway
        self._wakeful = Wakeful()
        self._closed = False
        self._guards_off: list[str] = []
        gateway.registry.listeners.append(lambda topic, data: self._send(wire.PUBLISH, "", topic, data))

    def receive(self, message: Message) -> None:
        kind, sender, key, body = message
        try:
            if kind == wire.HELLO:
                self._hello(sender, key, body)
            elif sender in self.clients:
                self._from_client(message)
            elif (host := self._gateway.registry.get(sender)) is not None and host.linked:
                self._from_host(host, message)
        except BusError as error:
            self._send(wire.GOODBYE, sender, "", {"error": error.to_dict()})
        except _UNREADABLE as error:
            refusal = BusError("bad-request", f"The body of this {kind} cannot be read: {error}")
            self._send(wire.GOODBYE, sender, "", {"error": refusal.to_dict()})

    def serve_enrolled(self, guards_off: list[str]) -> None:
        """Their hosts cannot read endpoint.json, so they hear in the welcome which restrictions are not in force."""
        self._guards_off = guards_off
        self._drop_revoked()

    def close(self) -> None:
        """Tell clients with no request under way that the next daemon can have whatever they have sent."""
        self._closed = True
        if not self.serving:
            for name in list(self.clients):
                self._send(
                    wire.GOODBYE, name, "", {"error": BusError("restarting", "The daemon is leaving.").to_dict()}
                )

    def _send(self, kind: str, peer: str, message_id: str, body: Json) -> None:
        self._gateway.send(Message(kind, peer, message_id, msgspec.msgpack.encode(body)))

    def _hello(self, name: str, key: str, body: bytes) -> None:
        if self._closed:
            if key:  # Or its link would stay open unchecked.
                raise BusError("restarting", "The daemon is leaving.")
            return
        hosts = self._gateway.registry.hosts.values()
        if key:
            remote.check_room(key, name, len(body), hosts)
        said, node = msgspec.msgpack.decode(body, type=_Role), enrolment.find(key) if key else None
        if key and node is None:
            raise remote.refusal()
        roles = ("host", "client") if node is None else ("invited",) if node.expires_at else ("host",)
        if said.role not in roles:
            raise BusError("policy-denied", f"This link's role is {' or '.join(roles)}, not {said.role}.")
        welcome: Json = {"epoch": self._gateway.epoch, "version": __version__}
        if said.role == "client":
            self.clients[name] = {}
            self._send(wire.HELLO, name, "", welcome)
        elif node is not None and said.role == "invited":
            self._enrol(name, node, said.public_key)
        else:
            hello = msgspec.msgpack.decode(body, type=Hello)
            far = node and remote.admit(node, name, hello, len(body), hosts)
            host = self._gateway.membership.hello(name, hello, far)
            self._send(wire.HELLO, name, "", welcome | ({"guards_off": self._guards_off} if far else {}))
            self._gateway.membership.resume(host)

    def _enrol(self, name: str, invitation: enrolment.Node, key: str) -> None:
        try:
            enrolment.redeem(invitation, key)
        except OSError as error:
            raise BusError("storage-failed", f"The gateway cannot store the key: {error.strerror}.") from None
        log.info("Enrolled %s with the key %s", invitation.name, key)
        self._send(wire.HELLO, name, "", {"name": invitation.name})
        self._gateway.send(Message(wire.GOODBYE, name, "", wire.EMPTY))

    def _drop_revoked(self) -> None:
        if self._closed:
            return
        asyncio.get_running_loop().call_later(REVOCATION_CHECK_SECS, self._drop_revoked)
        admitted = enrolment.admitted_keys()
        for host in [host for host in self._gateway.registry.hosts.values() if host.key and host.key not in admitted]:
            self._send(wire.GOODBYE, host.id, "", {"error": remote.refusal().to_dict()})
            self._gateway.membership.depart(host, "revoked")

    def _from_host(self, host: Instance, message: Message) -> None:
        kind, _, call_id, body = message
        dispatcher = self._gateway.dispatcher
        host.heard_at = time.monotonic()
        if kind == wire.REPLY:
            dispatcher.on_reply(host, call_id, body)
        elif kind == wire.PROGRESS:
            dispatcher.on_progress(host, call_id, body)
        elif kind == wire.HEARTBEAT:
            if host.remote is not None and len(body) > host.remote.size:
                remote.check_room(host.key, host.id, len(body), self._gateway.registry.hosts.values())
                host.remote.size = len(body)
            self._gateway.membership.heartbeat(host, msgspec.msgpack.decode(body, type=Heartbeat))
        elif kind == wire.GOODBYE:
            self._gateway.membership.goodbye(host, _has_exited(body))
        else:
            raise BusError(
                "bad-request", f"A host does not send {kind}. To call tools, open a second link as a client."
            )
        if host.queue.waiting:
            dispatcher.feed_soon(host)

    def _from_client(self, message: Message) -> None:
        kind, name, request_id, _ = message
        requests = self.clients[name]
        if kind == wire.CALL:
            if request_id in requests:
                raise BusError("bad-request", f"The request {request_id!r} is still open. Give each a new id.")
            caller = Caller("bus", name, link=name)
            task = asyncio.get_running_loop().create_task(self._serve(message, caller, len(requests)))
            requests[request_id] = task, caller
            task.add_done_callback(lambda _: requests.pop(request_id))
        elif kind == wire.CANCEL and request_id in requests:
            task, caller = requests[request_id]
            caller.interrupts = True
            task.cancel()
        elif kind == wire.GOODBYE:
            for task, _ in self.clients.pop(name).values():
                task.cancel()

    async def _serve(self, message: Message, caller: Caller, already_open: int) -> None:
        _, name, request_id, body = message
        await self.admitting.wait()
        self.serving += 1
        self._wakeful.on_request()
        try:
            if already_open >= MAX_REQUESTS_PER_CLIENT:
                raise BusError("throttled", f"A client has at most {MAX_REQUESTS_PER_CLIENT} requests open.")
            request = _read_request(body)
            if request.progress:
                caller.on_progress = lambda progress: self._send(wire.PROGRESS, name, request_id, progress)
            reply = msgspec.msgpack.encode(
                {"result": await self._gateway.request(request.method, request.params, caller)}
            )
            if len(reply) > wire.MAX_BODY_BYTES:
                raise BusError("too-large", "The result is too large for one message.", started=True)
        except BusError as error:
            reply = msgspec.msgpack.encode({"error": error.to_dict()})
        except Exception as error:
            log.exception("A request from the bus failed")
            reply = msgspec.msgpack.encode({"error": BusError("internal", repr(error), UNKNOWN).to_dict()})
        finally:
            self.serving -= 1
            self._wakeful.on_answer()
        self._gateway.send(Message(wire.REPLY, name, request_id, reply))


def _read_request(body: bytes) -> _Request:
    if len(body) > limits.MAX_REQUEST_BYTES:
        raise BusError("too-large", f"A request has at most {limits.MAX_REQUEST_BYTES >> 20} MiB. Pass a file's path.")
    try:
        return msgspec.msgpack.decode(body, type=_Request)
    except _UNREADABLE as error:
        raise BusError("bad-request", f"The request cannot be read: {error}") from None


def _has_exited(body: bytes) -> bool:
    try:
        return msgspec.msgpack.decode(body, type=_Goodbye).exited
    except _UNREADABLE:
        return False
