"""Connections that have shown no token must not use up the descriptors that the others need."""

from __future__ import annotations

import asyncio

from dcc_bridges.web.connection import Connection

TOKEN_WITHIN_SECS = 10
MAX_STRANGERS = 256  # The oldest makes room.


class Strangers:
    def __init__(self) -> None:
        self._timers: dict[Connection, asyncio.TimerHandle] = {}

    def watch(self, connection: Connection) -> Connection:
        if len(self._timers) >= MAX_STRANGERS:
            self._drop_if_stranger(next(iter(self._timers)))
        loop = asyncio.get_running_loop()
        self._timers[connection] = loop.call_later(TOKEN_WITHIN_SECS, self._drop_if_stranger, connection)
        return connection

    def _drop_if_stranger(self, connection: Connection) -> None:
        self._timers.pop(connection).cancel()
        if not connection.has_shown_token:
            connection.force_close()
