"""The port that plug-ins dial. Each connection is a host for as long as it lasts. docs/plugins.md has the messages."""

from __future__ import annotations

import asyncio
import functools
import json
import logging
import secrets
import socket
from contextlib import suppress
from typing import Any, NamedTuple, cast

from aiohttp import WSMessage, WSMsgType, web

from dcc_bridges.bridge.exchange import (
    MAX_ANSWER_BYTES,
    PATIENCE_SECS,
    Exchange,
    Json,
    Pending,
    check_backlog,
    message_in,
)
from dcc_bridges.daemon import settings
from dcc_bridges.encoding import to_json
from dcc_bridges.plugins.plugin import Hello, Options, Plugin, Scene, Tools, read
from dcc_bridges.web.admission import Admission
from dcc_bridges.web.connection import Connection, HttpRequest
from dcc_bridges.web.edge import error_response
from dcc_bus import __version__
from dcc_bus.errors import UNKNOWN, BusError
from dcc_bus.home import daemon_dir, write_private

log = logging.getLogger(__name__)

MAX_PLUGINS = 64
MAX_COMPLAINTS = 100  # For each connection. A plug-in that sends noise may not be reading.
CLOSE_SECS = 1


class _Key(NamedTuple):
    """Made anew once the port is held, so whoever held it before has seen neither half."""

    file: str
    token: str  # A plug-in shows this.
    proof: str  # The bridge answers with this.


class _Connected(Plugin):
    def __init__(self, hello: Hello, options: Options, link: web.WebSocketResponse, request: HttpRequest) -> None:
        super().__init__(hello, options)
        self._link, self._request = link, request
        self._pending = Pending()

    async def serve(self, proof: str) -> None:
        ending, complaints = f"{self.name} lost its connection.", 0
        try:
            ack = {"type": "hello_ack", "server": "dcc-mcp-bus", "version": __version__, "session_id": self.node.id}
            await _send(self._link, ack | {"proof": proof})  # First, since a plug-in obeys nothing before it.
            await self.node.refresh()
            log.info("%s is the instance %s", self.name, self.node.id)
            async for frame in self._link:
                if frame.type == WSMsgType.ERROR:
                    ending = f"{self.name} broke its connection: {frame.data}."
                    break
                try:
                    message = _message(frame)
                    if message["type"] == "disconnect":
                        ending = f"{self.name} disconnected: {message.get('reason') or 'it gave no reason'!s:.200}."
                        break
                    self._take(message)
                except BusError as error:
                    if (complaints := complaints + 1) <= MAX_COMPLAINTS:
                        await _send(self._link, {"type": "parse_error", "message": error.message})
        finally:
            log.info("%s", ending)
            self._pending.fail_all(ending)
            await self.node.close()

    async def ask(self, request: Json, exchange: Exchange) -> Json:
        transport = self._request.transport
        if transport is None or self._link.closed:
            raise BusError("not-ready", f"{self.name} has left, so nothing was sent.")
        check_backlog(self.name, transport.get_write_buffer_size())
        with self._pending.expecting(exchange) as answer:
            exchange.leave()
            try:
                await _send(self._link, {"type": "request", **request})
            except ConnectionError:
                raise BusError("backend-error", f"{self.name} lost its connection.", UNKNOWN) from None
            return await answer

    async def cancel(self, exchange: Exchange) -> bool:
        if self.capabilities.cancel:
            await _send(self._link, {"type": "cancel", "id": exchange.id})
        return False

    def _take(self, message: Json) -> None:
        kind, event, data = message["type"], message.get("event"), message.get("data")
        if kind == "response":
            self._pending.settle(message.get("id"), message)
        elif kind != "event":
            raise BusError("bad-request", f"`type` is response, event or disconnect here, not {kind[:50]!r}.")
        elif event == "progress" and isinstance(data, dict):
            if (exchange := self._pending.exchange(data.get("id"))) is not None:
                exchange.report(data.get("current"), data.get("total"), data.get("message"))
        elif event == "scene":
            self.show(read("scene event", data, Scene))
        elif event == "tools":
            self.announce(read("tools event", data, Tools).tools)


async def serve(port: int, options: Options) -> None:
    links: set[web.WebSocketResponse] = set()

    async def handle(request: Any) -> web.StreamResponse:
        # The link is to this machine, and a busy application answers no ping.
        link = web.WebSocketResponse(max_msg_size=MAX_ANSWER_BYTES, compress=False, timeout=CLOSE_SECS)
        try:
            await _admit(request, key)
            if not link.can_prepare(request):
                raise BusError("bad-request", "This port takes only the WebSocket connections of plug-ins.")
            if len(links) >= MAX_PLUGINS:
                raise BusError("throttled", f"At most {MAX_PLUGINS} plug-ins can be connected.")
        except BusError as error:
            log.warning("Refused a connection. %s", error.message)
            return error_response(error)
        links.add(link)
        try:
            with suppress(ConnectionError):
                await _converse(link, request, options, key.proof)
        finally:
            links.remove(link)
        return link

    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cure = "Stop the program that has it, or choose another --ws-port."
        raise BusError("not-ready", f"Cannot listen on port {port} of 127.0.0.1: {error.strerror}. {cure}") from None
    loop, port = asyncio.get_running_loop(), listener.getsockname()[1]
    key = _Key(f"plugins-{port}.json", secrets.token_hex(32), secrets.token_hex(32))
    write_private(key.file, json.dumps({"token": key.token, "proof": key.proof}))
    server = web.Server(handle, request_factory=functools.partial(HttpRequest, loop=loop))
    accepting = await loop.create_server(
        lambda: Connection(server, loop=loop, access_log=cast(Any, None)), sock=listener
    )
    log.info("Waiting for plug-ins at ws://127.0.0.1:%s", port)
    try:
        await asyncio.Future()
    finally:
        with suppress(OSError):  # While the port is still held, or it might be the next bridge's file.
            (daemon_dir() / key.file).unlink()
        accepting.close()
        await asyncio.gather(*(link.close(drain=False) for link in list(links)), return_exceptions=True)
        await server.shutdown(CLOSE_SECS)


async def _admit(request: HttpRequest, key: _Key) -> None:
    """By the rule of the daemon that runs now, or else of the one that this plug-in would start."""
    admission = Admission(key.token, str(daemon_dir() / key.file), settings.resolve(None).require_token)
    in_url = request.query.get("token")  # An embedded browser can set no header.
    credentials = request.headers.get("Authorization") if in_url is None else f"Bearer {in_url}"
    if credentials is not None:  # No page has the token, so it alone decides, whatever the Origin.
        headers = {"Host": request.headers.get("Host", ""), "Authorization": credentials}
        request = cast(HttpRequest, request.clone(headers=headers))
    elif "Origin" in request.headers:
        raise BusError("forbidden", "A connection with an Origin may be a web page, and needs `?token=` in its URL.")
    if not admission.admits(request):
        await admission.check_connection(request)


async def _converse(link: web.WebSocketResponse, request: HttpRequest, options: Options, proof: str) -> None:
    await link.prepare(request)
    try:
        async with asyncio.timeout(PATIENCE_SECS):
            first = _message(await link.receive())
        if first["type"] != "hello":
            raise BusError("bad-request", "The first message must be `hello`.")
        await _Connected(read("hello", first, Hello), options, link, request).serve(proof)
    except (BusError, TimeoutError) as error:
        await _send(link, {"type": "parse_error", "message": str(error) or f"No `hello` came in {PATIENCE_SECS} s."})
    await link.close(drain=False)


def _message(frame: WSMessage) -> Json:
    message = message_in(frame.data.encode()) if frame.type == WSMsgType.TEXT else None
    if message is None or not isinstance(message.get("type"), str):
        raise BusError("bad-request", "A message is a text frame that holds one JSON object with a `type`.")
    return message


async def _send(link: web.WebSocketResponse, message: Json) -> None:
    await link.send_frame(to_json(message), WSMsgType.TEXT)
