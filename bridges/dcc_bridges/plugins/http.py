"""A plug-in that listens for JSON-RPC over HTTP. It is a host from its first answer until its port closes."""

from __future__ import annotations

import asyncio
import logging
from contextlib import ExitStack, aclosing
from typing import Any

from aiohttp import TCPConnector
from aiohttp.connector import Connection

from dcc_bridges.bridge.exchange import PATIENCE_SECS, Exchange, Json
from dcc_bridges.bridge.http import HttpServer, is_answer, loopback_url
from dcc_bridges.mcp.protocol import METHOD_NOT_FOUND
from dcc_bridges.plugins.plugin import Hello, Options, Plugin, read
from dcc_bridges.web.owner import has_own_listener, is_own_connection
from dcc_bus.errors import BusError

log = logging.getLogger(__name__)

POLL_SECS = 1
LONGEST_PAUSE_SECS = 0.1


class _OwnersOnly(TCPConnector):
    """Another user who took the plug-in's port would get its token and the calls' arguments."""

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        connection = await super().connect(*arguments, **options)
        with ExitStack() as unless_own:
            unless_own.callback(connection.close)
            pause = 0.001
            while True:  # A connection has no owner until it is accepted, which a busy application does late.
                transport = connection.transport
                ends: list[Any] = [transport and transport.get_extra_info(end) for end in ("peername", "sockname")]
                if not all(ends):
                    raise BusError("not-ready", "The plug-in closed the connection at once.")
                if await asyncio.to_thread(is_own_connection, ends[0][:2], ends[1][:2]):
                    unless_own.pop_all()
                    return connection
                if pause == LONGEST_PAUSE_SECS and not await asyncio.to_thread(has_own_listener, ends[0][1]):
                    raise BusError("not-ready", f"The program on port {ends[0][1]} is not yours, so nothing was sent.")
                await asyncio.sleep(pause := min(2 * pause, LONGEST_PAUSE_SECS))


class _Listening(Plugin):
    def __init__(self, hello: Hello, options: Options, server: HttpServer) -> None:
        super().__init__(hello, options)
        self.server = server
        self.asking = 0

    async def ask(self, request: Json, exchange: Exchange) -> Json:
        self.asking += 1
        try:
            return await _ask(self.server, request, exchange)
        finally:
            self.asking -= 1


async def serve(url: str, token: str | None, options: Options) -> None:
    server, complaint = HttpServer(loopback_url(url), token, _OwnersOnly), ""
    try:
        while True:
            try:
                await _serve_while_there(server, options)
            except BusError as error:
                if error.message != complaint:
                    log.warning("%s Waiting for it.", complaint := error.message)
            await asyncio.sleep(POLL_SECS)
    finally:
        await server.close()


async def _serve_while_there(server: HttpServer, options: Options) -> None:
    plugin = _Listening(await _greet(server, options), options, server)
    try:
        await plugin.node.refresh()
        log.info("%s is the instance %s", plugin.name, plugin.node.id)
        while True:
            await asyncio.sleep(POLL_SECS)
            if plugin.asking:  # Many applications serve one request at a time.
                continue
            try:
                hello = await _greet(server, options)
            except BusError as error:
                if error.kind == "not-ready":
                    raise
            else:
                plugin.show(hello)
                plugin.announce(hello.capabilities.tools if hello.capabilities else [])
    finally:
        await plugin.node.close()


async def _greet(server: HttpServer, options: Options) -> Hello:
    exchange = Exchange()
    try:
        async with asyncio.timeout(PATIENCE_SECS):
            answer = await _ask(server, exchange.request("hello", {}), exchange)
    except TimeoutError:
        raise BusError("timeout", f"{server.name} did not answer within {PATIENCE_SECS} s.") from None
    fault = answer.get("error")
    if fault is None:
        hello: Hello = read("hello", answer.get("result"), Hello)
        return hello
    if isinstance(fault, dict) and fault.get("code") == METHOD_NOT_FOUND:  # It leaves its tools to skills.
        return Hello(client=options.app or "external")
    raise BusError("backend-error", f"{server.name} refused `hello`: {fault!s:.300}.")


async def _ask(server: HttpServer, request: Json, exchange: Exchange) -> Json:
    headers = {"Accept": "application/json"}
    async with server.send(request, headers, exchange) as response, aclosing(server.messages(response)) as messages:
        async for message in messages:
            if is_answer(message, exchange, response):
                return message
    raise server.no_answer(response.status)
