"""The public end: it admits agents and clients by their tokens, and joins each client to a tunnel it was granted."""

from __future__ import annotations

import asyncio
import logging
import re
import ssl
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, cast

import msgspec
from aiohttp import web

from dcc_bridges.loop import until
from dcc_bridges.tunnel import forward, rules, tokens, websocket
from dcc_bridges.tunnel.link import (
    MAX_FRAME_BYTES,
    MAX_HEAD_CHARS,
    MAX_STREAMS,
    PROTOCOL,
    Guests,
    Link,
    Registered,
    Request,
)
from dcc_bridges.tunnel.tokens import Claims, Issuer, Role
from dcc_bridges.web.connection import Connection
from dcc_bridges.web.edge import error_response
from dcc_bridges.web.strangers import TOKEN_WITHIN_SECS, Strangers
from dcc_bus.errors import BusError

log = logging.getLogger(__name__)

MAX_CLIENT_STREAMS = 64  # Of one tunnel's, so that one client cannot take them all.
CHECK_TOKENS_SECS = 0.25

_CONNECTION: dict[str, Any] = {"access_log": None, "auto_decompress": False, "keepalive_timeout": 75}
_TUNNEL_PATH = re.compile(r"/tunnel/([^/?]+)(.*)", re.DOTALL)

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


@dataclass
class Options:
    public_host: str
    base_url: str | None
    binds: dict[str, tuple[str, int]]  # By `agent`, `frontend`, `ws-frontend` and `admin`.
    tls: ssl.SSLContext | None
    stale_timeout_secs: float
    max_tunnels: int
    drain_secs: float


@dataclass
class _Tunnel:
    instance_id: str
    facts: dict[str, Any]
    link: Link
    clients: Counter[str] = field(default_factory=Counter)
    guests: dict[str, float] = field(default_factory=dict)  # As its agent last listed them.


class Relay:
    def __init__(self, issuer: Issuer, options: Options) -> None:
        self._issuer, self._options = issuer, options
        self._tunnels: dict[str, _Tunnel] = {}
        self._uses: dict[Link | Connection, tuple[Role, Claims]] = {}  # Each ends when its token does.
        self._base_url = ""
        self._awaited = 0  # The requests that draining waits for.
        self._is_draining = False

    async def run(self) -> None:
        """Serve until cancelled, then drain."""
        options = self._options
        handlers = {"agent": self._agent_port, "frontend": self._client, "ws-frontend": self._ws, "admin": self._admin}
        servers = {name: _server(handlers[name]) for name in options.binds}
        listeners = {name: await _listen(servers[name], bind, options.tls) for name, bind in options.binds.items()}
        ports = {name: listener.sockets[0].getsockname()[1] for name, listener in listeners.items()}
        default_url = f"{'wss' if options.tls else 'ws'}://{options.public_host}:{ports['agent']}"
        self._base_url = re.sub("^ws", "http", options.base_url or default_url).rstrip("/")
        log.info("Listening: %s", ", ".join(f"{name} on port {port}" for name, port in ports.items()))
        self._check_tokens()
        try:
            await asyncio.Future()
        finally:
            self._is_draining = True
            log.info("Draining %d requests", self._awaited)
            for name in listeners.keys() - {"admin"}:
                listeners[name].close()
            await until(lambda: not self._awaited, options.drain_secs)
            for tunnel in list(self._tunnels.values()):
                tunnel.link.end("the relay stopped")
            for server in servers.values():
                server.pre_shutdown()
            await asyncio.gather(*(server.shutdown(1) for server in servers.values()))

    def _check_tokens(self) -> None:
        asyncio.get_running_loop().call_later(CHECK_TOKENS_SECS, self._check_tokens)
        revocations = self._issuer.revocations
        known = revocations.problem
        revocations.refresh()
        if revocations.problem not in ("", known):
            log.error("%s", revocations.problem)
        for use, token in self._uses.items():
            if refusal := self._issuer.refusal(*token):
                if isinstance(use, Link):
                    use.end(f"its agent is refused ({refusal.message})")
                elif use.transport:
                    use.transport.abort()
        for tunnel in self._tunnels.values():
            guests = tunnel.guests
            if revoked := {name: at for name, at in guests.items() if revocations.holds("client", name, at)}:
                tunnel.guests = {name: at for name, at in guests.items() if name not in revoked}
                tunnel.link.send_soon(Guests(revoked))

    async def _agent_port(self, request: web.BaseRequest) -> web.StreamResponse:
        """Clients are served here too, so that one base URL, or one proxied port, does for both."""
        return await (self._register(request) if request.path == "/agent" else self._client(request))

    async def _register(self, request: web.BaseRequest) -> web.StreamResponse:
        claims, stated = self._claims("agent", request), request.query
        if stated.get("protocol_version") != PROTOCOL:
            raise BusError("bad-request", f"This relay speaks version {PROTOCOL} of the protocol. Install its release.")
        dcc = tokens.checked(tokens.DCC, stated.get("dcc", ""), "a DCC type")
        if claims.allowed_dcc and dcc not in map(str.lower, claims.allowed_dcc):
            raise BusError("forbidden", f"The token allows {', '.join(claims.allowed_dcc)}, and not {dcc}.")
        instance_id = tokens.checked(tokens.NAME, stated.get("instance_id", ""), "an agent's id")
        name, stale_secs = f"{claims.sub}.{dcc}", self._options.stale_timeout_secs
        url = f"{self._base_url}/tunnel/{name}"
        self._make_room(name, instance_id)
        facts = {
            "tunnel_id": name,
            "dcc": dcc,
            "public_url": url,
            "capabilities": [tag for each in stated.get("capabilities", "").split(",") if (tag := each.strip())],
            "agent_version": stated.get("agent_version"),
            "registered_at": int(time.time()),
            "expires_at": claims.exp,
        }
        socket = web.WebSocketResponse(compress=False, max_msg_size=MAX_FRAME_BYTES)
        link = Link(socket, request.transport)
        tunnel = self._tunnels[name] = _Tunnel(instance_id, facts, link)
        link.on_guests = lambda listed: setattr(tunnel, "guests", listed.issued_at)
        self._uses[link] = "agent", claims
        try:
            await socket.prepare(request)  # Neither this nor the next line yields, so no request can come between.
            await socket.send_bytes(msgspec.msgpack.encode(Registered(name, url, stale_secs)))
            log.info("%s registered from %s", name, request.remote)
            await link.run(stale_secs / 3, stale_secs)
        finally:
            del self._uses[link]
            log.info("%s left: %s", name, link.why_ended)
            if self._tunnels.get(name) is tunnel:
                del self._tunnels[name]
        return socket

    def _make_room(self, name: str, instance_id: str) -> None:
        self._refuse_if_draining()
        if held := self._tunnels.get(name):
            if held.instance_id != instance_id:  # To take over would send a client's edits to another workstation.
                raise BusError("instance-conflict", f"Another agent holds the tunnel {name}.")
            held.link.end("its agent connected again")
        elif 0 < self._options.max_tunnels <= len(self._tunnels):
            raise BusError("not-ready", f"The relay is full: --max-tunnels is {self._options.max_tunnels}.")

    async def _client(self, request: web.BaseRequest) -> web.StreamResponse:
        claims = self._claims("client", request)
        if request.raw_path == "/tunnels" and request.method == "GET":
            return self._listing(claims.tunnels)
        self._uses[connection := cast(Connection, request.protocol)] = "client", claims
        try:
            return await self._forward(claims, *_granted(claims, request), request)
        finally:
            del self._uses[connection]

    async def _ws(self, request: web.BaseRequest) -> web.StreamResponse:
        claims = self._claims("client", request)
        name, _ = _granted(claims, request)
        self._live(name)
        self._uses[connection := cast(Connection, request.protocol)] = "client", claims
        try:
            return await websocket.carry(request, _server(lambda it: self._forward(claims, name, it.raw_path, it)))
        finally:
            del self._uses[connection]

    async def _forward(self, claims: Claims, name: str, target: str, request: web.BaseRequest) -> web.StreamResponse:
        headers = rules.passing(request.headers, rules.REQUEST_HEADERS)
        if len(target) + sum(map(len, (*headers, *headers.values()))) > MAX_HEAD_CHARS:
            raise BusError("too-large", f"A request's path and headers have at most {MAX_HEAD_CHARS} characters.")
        head = Request(request.method, target, headers, claims.sub, claims.read_only, claims.iat, claims.exp)
        is_awaited = not rules.only_listens(head)
        body, tunnel = await forward.small_body(request), self._live(name)
        if tunnel.clients[claims.sub] >= MAX_CLIENT_STREAMS or tunnel.clients.total() >= MAX_STREAMS:
            limits = f"{MAX_STREAMS} requests at once, and {MAX_CLIENT_STREAMS} of one client"
            raise BusError("throttled", f"A tunnel carries {limits}.")
        tunnel.clients[claims.sub] += 1
        self._awaited += is_awaited
        try:
            return await forward.forward(tunnel.link, request, head, body)
        finally:
            self._awaited -= is_awaited
            tunnel.clients[claims.sub] -= 1

    async def _admin(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method != "GET" or request.path not in ("/healthz", "/tunnels"):
            raise BusError("not-found", "This port serves GET /healthz and GET /tunnels.")
        if request.path == "/healthz":
            self._refuse_if_draining()
            return web.json_response({"ok": True})
        self._claims("admin", request)
        return self._listing(tuple(self._tunnels))

    def _listing(self, names: tuple[str, ...]) -> web.StreamResponse:
        now, live = time.monotonic(), filter(None, map(self._tunnels.get, sorted(set(names))))
        rows = [
            each.facts | {"sessions": each.clients.total(), "silent_secs": round(now - each.link.heard_at, 1)}
            for each in live
        ]
        return web.json_response({"total": len(rows), "tunnels": rows})

    def _claims(self, role: Role, request: web.BaseRequest) -> Claims:
        claims = self._issuer.verify(role, request.headers.get("Authorization", ""))
        cast(Connection, request.protocol).has_shown_token = True
        return claims

    def _live(self, name: str) -> _Tunnel:
        self._refuse_if_draining()
        tunnel = self._tunnels.get(name)
        if tunnel is None or tunnel.link.why_ended:
            raise BusError("not-ready", f"The agent of {name} is not connected. Nothing was sent.")
        return tunnel

    def _refuse_if_draining(self) -> None:
        if self._is_draining:
            raise BusError("not-ready", "The relay is stopping.")


def _granted(claims: Claims, request: web.BaseRequest) -> tuple[str, str]:
    """Return the tunnel's id and the rest of the path."""
    found = _TUNNEL_PATH.fullmatch(request.raw_path)
    if not found:
        raise BusError("not-found", "A tunnel's paths begin with /tunnel/<id>. GET /tunnels lists yours.")
    if (name := found[1].replace("%40", "@")) not in claims.tunnels:
        raise BusError("forbidden", f"The token of {claims.sub} does not grant that tunnel.")
    return name, found[2]


async def _listen(server: web.Server, bind: tuple[str, int], tls: ssl.SSLContext | None) -> asyncio.Server:
    loop, strangers = asyncio.get_running_loop(), Strangers()
    return await loop.create_server(
        lambda: strangers.watch(Connection(server, loop=loop, **_CONNECTION)),
        *bind,
        backlog=1024,
        ssl=tls,
        ssl_handshake_timeout=TOKEN_WITHIN_SECS if tls else None,
    )


def _server(handler: Handler) -> web.Server:
    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        try:
            return await handler(request)
        except BusError as error:
            response = error_response(error)
            if error.kind == "link-lost":
                response.set_status(502)
            return response

    return web.Server(handle, handler_cancellation=True, **_CONNECTION)
