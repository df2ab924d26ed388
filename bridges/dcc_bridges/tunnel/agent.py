"""The workstation's end: it dials the relay, and keeps dialling."""

from __future__ import annotations

import asyncio
import logging
import random
import secrets
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit

import aiohttp
import msgspec

from dcc_bridges.cli.terminal import printable
from dcc_bridges.tunnel import rules
from dcc_bridges.tunnel.guests import GuestList
from dcc_bridges.tunnel.link import MAX_FRAME_BYTES, PROTOCOL, Link, Registered, Request, Stream
from dcc_bridges.tunnel.target import Target
from dcc_bridges.web.credentials import token_in
from dcc_bus import __version__
from dcc_bus.errors import BusError
from dcc_bus.urls import is_loopback

log = logging.getLogger(__name__)

CONNECT_SECS = 10


@dataclass
class Options:
    relay_url: str
    token_file: Path
    dcc: str
    local_target: str
    heartbeat_secs: float
    delay_secs: Callable[[int], float]  # By the number of failures in a row before this one.
    capabilities: str
    ca_file: Path | None
    read_only: bool
    drain_secs: float


class Agent:
    def __init__(self, options: Options) -> None:
        url = urlsplit(options.relay_url)
        if not url.hostname or not (url.scheme == "wss" or (url.scheme == "ws" and is_loopback(url.hostname))):
            raise BusError("bad-request", "--relay-url must be wss://, or ws:// to a proxy on this machine's loopback.")
        self._options = options
        self._target = Target(options.local_target, options.dcc, options.read_only)
        self._trust = ssl.create_default_context(cafile=options.ca_file)
        self._instance_id = secrets.token_hex(16)
        self._serving: dict[asyncio.Task[None], Stream] = {}
        self._link: Link | None = None
        self._guests: GuestList | None = None
        self._is_draining = False

    async def run(self) -> None:
        """Raise `BusError` if the relay rejects this agent. A cancel drains."""
        try:
            await self._target.check()
        except BusError as error:
            log.warning("%s Requests are refused until one does.", error.message)
        dialling = asyncio.create_task(self._keep_dialling())
        try:
            await asyncio.shield(dialling)
        except BusError as error:
            if self._guests is not None and error.details.get("revoked"):  # Other refusals can be mended.
                self._guests.dismiss(self._guests.frame())
            raise
        finally:
            self._is_draining = True
            if calls := [task for task, stream in self._serving.items() if not rules.only_listens(stream.head)]:
                await asyncio.wait(calls, timeout=self._options.drain_secs)
            if self._link and not self._link.why_ended:
                with suppress(TimeoutError):
                    async with asyncio.timeout(CONNECT_SECS):
                        await self._link.leave()
                        await asyncio.wait([dialling])
            dialling.cancel()
            await asyncio.wait([dialling])

    async def _keep_dialling(self) -> None:
        failures = 0
        while True:
            file = self._options.token_file
            token = token_in(file.expanduser().read_bytes(), file)  # It may have been renewed.
            try:
                why, failures = await self._serve_one_link(token), 0
            except aiohttp.ClientConnectorCertificateError as error:
                raise BusError("unauthorized", f"The relay is not trusted; see --ca-file. {error}") from None
            except (OSError, aiohttp.ClientError, aiohttp.WSMessageTypeError, msgspec.DecodeError) as error:
                why = str(error) or "no answer in time"
            if self._is_draining:
                return
            # Spread out, so that a relay's restart does not bring every agent back in the same moment.
            delay = self._options.delay_secs(failures) * random.uniform(0.8, 1)
            log.warning("No link to the relay: %s. Trying again in %.2f s.", printable(why), delay)
            failures += 1
            await asyncio.sleep(delay)

    async def _serve_one_link(self, token: str) -> str:
        options, transports = self._options, []

        async def upgrade_only(request: aiohttp.ClientRequest, send: Any) -> aiohttp.ClientResponse:
            """Also keeps aiohttp from following a redirect, which could lead out of TLS."""
            response: aiohttp.ClientResponse = await send(request)
            if response.status != 101 or response.connection is None:
                raise await _refusal(response)
            transports.append(response.connection.transport)
            return response

        facts = {"dcc": options.dcc, "capabilities": options.capabilities, "instance_id": self._instance_id}
        async with aiohttp.ClientSession(middlewares=[upgrade_only]) as session:
            async with asyncio.timeout(CONNECT_SECS):
                websocket = await session.ws_connect(
                    f"{options.relay_url.rstrip('/')}/agent",
                    params=facts | {"protocol_version": PROTOCOL, "agent_version": __version__},
                    headers={"Authorization": f"Bearer {token}"},
                    ssl=self._trust,
                    max_msg_size=MAX_FRAME_BYTES,
                )
                registered = msgspec.msgpack.decode(await websocket.receive_bytes(), type=Registered)
            log.info("Clients reach this %s at %s/mcp", options.dcc, printable(registered.public_url))
            link = self._link = Link(websocket, transports[-1])
            guests = self._guests = GuestList(registered.tunnel_id, options.dcc)
            link.on_guests = guests.dismiss
            await link.send(guests.frame())
            stale_secs = registered.stale_timeout_secs
            await link.run(min(options.heartbeat_secs, stale_secs / 3), stale_secs, self._accept)
            return link.why_ended

    def _accept(self, stream: Stream) -> None:
        stream.task = task = asyncio.create_task(self._serve(stream))
        self._serving[task] = stream
        task.add_done_callback(self._serving.pop)

    async def _serve(self, stream: Stream) -> None:
        try:
            if self._is_draining:
                raise BusError("not-ready", "The tunnel's agent is stopping.")
            if self._guests and self._link and self._guests.admit(cast(Request, stream.head)):
                self._link.send_soon(self._guests.frame())
            await self._target.serve(stream)
        except BusError as error:
            await stream.close(error)
        else:
            await stream.close()


async def _refusal(response: aiohttp.ClientResponse) -> Exception:
    message, revoked = f"HTTP {response.status}", False
    with suppress(ValueError, TypeError, KeyError):
        error = msgspec.json.decode(await response.content.read(4096))["error"]
        message, revoked = printable(error["message"]), "revoked" in error
    response.close()
    if response.status in (400, 401, 403):
        return BusError("unauthorized", f"The relay rejected this agent. {message}", revoked=revoked)
    return ConnectionError(message.rstrip("."))
