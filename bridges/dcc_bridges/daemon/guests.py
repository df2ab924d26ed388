"""Everyone but the owner: their tokens, their port, and the end of their work when a token ends."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from aiohttp import web

from dcc_bridges.daemon.settings import Settings
from dcc_bridges.web.connection import HttpRequest
from dcc_bridges.web.edge import Edge, Route, json_response
from dcc_bus.errors import BusError
from dcc_nodes.gateway.access import tokens
from dcc_nodes.gateway.access.grants import Grant
from dcc_nodes.gateway.gateway import Gateway

if TYPE_CHECKING:
    from dcc_bridges.daemon.remote import RemotePort

log = logging.getLogger(__name__)

LAST_ANSWERS_SECS = 0.05  # For a call that was still waiting to say that it never started.


class Guests:
    def __init__(self, gateway: Gateway) -> None:
        self.tokens = tokens.Tokens()
        self.tokens.on_end.append(self._end_token)
        gateway.policy.follow(self.tokens)
        self._gateway = gateway
        self._port: RemotePort | None = None

    def routes(self) -> list[Route]:
        return [("POST", "/v1/tokens/reload", self._reload)]

    def open(self, settings: Settings, edge: Edge) -> dict[str, Any]:
        """Return what the endpoint's record says of the remote port. Local work goes on without it."""
        self._edge = edge
        if not settings.is_remote:
            return {}
        from dcc_bridges.daemon.remote import RemotePort

        try:
            self._port = RemotePort(settings, edge, self.tokens)
        except BusError as error:
            log.error("Other machines cannot connect: %s", error.message)
            return {"remote": {"error": error.to_dict()}}
        log.info("Serving other machines at %s", self._port.url)
        return {"remote": {"url": self._port.url, "port": self._port.port}}

    async def accept(self) -> None:
        if self._port is not None:
            await self._port.accept()

    def refresh(self) -> None:
        self.tokens.refresh()
        for guest in self.tokens.tunnel_guests.departed():  # Its relay has cut its connections.
            log.info("The tunnel's client %s has ended", guest.name)
            self._end_work(guest.is_holder_of)

    def end_inherited_work(self) -> None:
        """A token may have ended while no daemon ran."""
        self._end_work(lambda grant: not self.tokens.holds(grant))

    def pause(self) -> None:
        if self._port is not None:
            self._port.pause()

    async def close(self) -> None:
        if self._port is not None:
            await self._port.close()

    async def _reload(self, request: HttpRequest) -> web.StreamResponse:
        self.tokens.refresh()
        await asyncio.sleep(2 * LAST_ANSWERS_SECS)
        return json_response({"ok": True})

    def _end_token(self, principal: str) -> None:
        log.info("%s has ended", principal)
        self._end_work(lambda grant: grant.principal == principal)
        asyncio.get_running_loop().call_later(LAST_ANSWERS_SECS, self._edge.cut_off, principal)

    def _end_work(self, has_ended: Callable[[Grant], bool]) -> None:
        dispatcher, service = self._gateway.dispatcher, self._gateway.workflows.service
        calls = [call for call in dispatcher.calls.values() if (grant := call.record.origin.grant) and has_ended(grant)]
        for call in reversed(calls):  # The end of one sends the next in its queue to the host.
            dispatcher.cancel(call, tokens.ended(call.record.origin.principal))
        if service is not None:
            service.runs.cancel_all_of(has_ended)
