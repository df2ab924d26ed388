"""aiohttp's connection, request and response, with the little that the edges change in each."""

from __future__ import annotations

import asyncio
import functools
import sys
import time
from collections.abc import Mapping
from email.utils import formatdate
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, cast

from aiohttp import HttpVersion11, web

from dcc_nodes.gateway.access.grants import OWNER

if TYPE_CHECKING:
    from dcc_bridges.web.admission import Admission

# On Windows the loop uses select(), which ends it at the 513th socket. The bus and the listeners need a few.
MAX_CONNECTIONS = 450 if sys.platform == "win32" else sys.maxsize


class Connection(web.RequestHandler):
    admission: Admission  # That of the port which accepted it.
    is_owners = False
    has_shown_token = False
    # What a disconnect cancels. aiohttp's own switch is for the whole server, and the two MCP eras disagree.
    abandons: asyncio.Task[Any] | None = None
    _open_count: ClassVar[int] = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        Connection._open_count += 1
        if Connection._open_count > MAX_CONNECTIONS:
            transport.close()

    def connection_lost(self, exc: BaseException | None) -> None:
        Connection._open_count -= 1
        super().connection_lost(exc)
        if self.abandons is not None:
            self.abandons.cancel()


class HttpRequest(web.BaseRequest):
    match_info: Mapping[str, str] = MappingProxyType({})
    grant = OWNER  # Admission narrows it for a named token.
    base_url: str | None = None  # On the remote port, the gateway's address as this client knows it.
    connection = cast(Connection, web.BaseRequest.protocol)


class SmallJson(web.StreamResponse):
    """A 200 answer, written in one piece. aiohttp's general way to send one costs a tenth of a call."""

    status, keep_alive = 200, True

    def __init__(self, body: bytes, header_lines: bytes = b"") -> None:
        self._json, self._header_lines = body, header_lines

    def force_close(self) -> None:
        self.keep_alive = False

    async def prepare(self, request: web.BaseRequest) -> None:
        lines = self._header_lines
        if not (self.keep_alive and request.keep_alive and request.version == HttpVersion11):
            self.force_close()
            lines += b"Connection: close\r\n"
        connection = request.protocol
        if connection.transport is None or connection.transport.is_closing():
            raise ConnectionResetError
        connection.transport.write(_ANSWER % (len(self._json), _date(int(time.time())), lines, self._json))
        if connection.writing_paused:
            await request.writer.drain()

    async def write_eof(self, data: bytes = b"") -> None:
        pass


_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\nDate: %s\r\n%s\r\n%s"


@functools.lru_cache(maxsize=1)
def _date(second: int) -> bytes:
    return formatdate(second, usegmt=True).encode()
