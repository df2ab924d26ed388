"""`dcc-mcp-server translate`: one MCP server as a host, for as long as this process runs."""

from __future__ import annotations

import asyncio
import itertools
import logging
import uuid
from contextlib import suppress
from dataclasses import dataclass

from dcc_bridges.bridge.exchange import Json
from dcc_bridges.bridge.links import OpenLink
from dcc_bridges.bridge.node import BridgeNode
from dcc_bridges.bridge.process import own_process
from dcc_bridges.translate.client import McpClient, Transport
from dcc_bridges.translate.stdio import StdioTransport
from dcc_bus.errors import BusError

log = logging.getLogger(__name__)

FIRST_PAUSE_SECS = 0.1  # Before a restart. It doubles while children keep dying young.
MAX_PAUSE_SECS = 10
LISTEN_AGAIN_SECS = 2


@dataclass(frozen=True)
class Options:
    facts: Json  # They outrank what the server says of itself.
    timeout_secs: float
    open_link: OpenLink


class _Translator:
    def __init__(self, transport: Transport, options: Options) -> None:
        self.client, self._facts, self._name = McpClient(transport), options.facts, transport.name
        facts = own_process() | options.facts
        self.node = BridgeNode(str(uuid.uuid4()), self.client, facts, options.timeout_secs, options.open_link)
        self.has_served = False
        self.client.on_change = self.node.refresh_soon

    async def announce(self) -> None:
        await self.client.agree()
        self.node.facts |= self.client.facts() | self._facts
        await self.node.refresh()
        if not self.has_served:
            log.info("%s is the %s instance %s", self._name, self._facts["dcc"], self.node.id)
        self.has_served = True


async def serve_stdio(words: list[str], max_restarts: float, options: Options) -> None:
    transport, loop = StdioTransport(words), asyncio.get_running_loop()
    translator, pause = _Translator(transport, options), 0.0

    async def serve_child() -> None:
        await translator.announce()
        with suppress(BusError):  # It need not tell of changes.
            await translator.client.listen()
        await transport.until_ended()

    try:
        for restarts in itertools.count():
            began = loop.time()
            await transport.start()
            serving, ended = asyncio.create_task(serve_child()), asyncio.create_task(transport.until_ended())
            try:
                await asyncio.wait([serving, ended], return_when=asyncio.FIRST_COMPLETED)
            finally:
                serving.cancel()
                ended.cancel()
            fault = serving.exception() if serving.done() else None
            ending = f"{fault or ''} {await transport.stop()}".strip()
            if not translator.has_served:  # A wrong command would only be wrong again.
                raise BusError("not-ready", f"{ending} It never served, so it is not restarted.")
            if restarts >= max_restarts:
                raise BusError("not-ready", f"{ending} No restarts are left.")
            is_young = loop.time() - began < MAX_PAUSE_SECS
            pause = min(max(2 * pause * is_young, FIRST_PAUSE_SECS), MAX_PAUSE_SECS)
            log.warning("%s Restarting it in %g s.", ending, pause)
            await asyncio.sleep(pause)
    finally:
        await translator.node.close()
        await transport.stop()


async def serve_url(url: str, token: str | None, options: Options) -> None:
    from dcc_bridges.bridge.http import HttpServer, loopback_url  # A stdio bridge is spared aiohttp.
    from dcc_bridges.translate.http import HttpTransport

    transport = HttpTransport(HttpServer(loopback_url(url), token))
    translator, was_away = _Translator(transport, options), False
    try:
        await translator.announce()
        while True:
            try:
                if was_away:  # It may have come back with other tools.
                    await translator.announce()
                was_away = False
                await translator.client.listen()
            except BusError as error:
                was_away = "code" not in error.details
            await asyncio.sleep(LISTEN_AGAIN_SECS)
    finally:
        await translator.node.close()
        await transport.close()
