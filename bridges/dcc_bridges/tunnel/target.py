"""The agent's side of one exchange. It writes each request itself, so no remote byte decides who is calling."""

from __future__ import annotations

import asyncio
import json
from contextlib import suppress
from typing import cast

from aiohttp import ClientError
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError

from dcc_bridges.tunnel import rules, voucher
from dcc_bridges.tunnel.link import CHUNK_BYTES, Request, Response, Stream
from dcc_bridges.tunnel.voucher import Voucher
from dcc_bus.errors import UNKNOWN, BusError
from dcc_bus.home import daemon_dir

CONNECT_SECS = 10
MAX_IDLE_CONNECTIONS = 16

_FAILURES = (OSError, ClientError, HttpProcessingError, RuntimeError)


class _Connection(ResponseHandler):
    """aiohttp's parser without its client, which resends some requests and has no step for vetting a connection."""

    daemon_token = ""

    async def write(self, data: bytes) -> None:
        if self.transport is None:
            raise ConnectionResetError
        self.transport.write(data)
        if self.writing_paused:
            await self._drain_helper()


class Target:
    def __init__(self, address: str, dcc: str, read_only: bool) -> None:
        self._host, self._port = rules.address(address, "--local-target")
        if not rules.is_loopback(self._host):
            raise BusError("bad-request", f"--local-target must be on this machine's loopback, not {self._host!r}.")
        self._dcc, self._read_only = dcc, read_only
        self._idle: list[_Connection] = []

    async def serve(self, stream: Stream) -> None:
        request = cast(Request, stream.head)
        lines, connection = rules.head_lines(request), await self._connection()
        caller = Voucher(f"tunnel:{request.client}", self._dcc, self._read_only or request.read_only)
        head = lines + self._own_lines(caller, connection)
        upload, is_reusable = None, False
        try:
            body = await stream.receive(or_head=True)
            if stream.ended:
                await connection.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            else:  # The daemon may answer before it has read everything.
                upload = asyncio.create_task(_upload(stream, connection, head, body))
            await _download(stream, connection)
            is_reusable = upload is None and not connection.should_close
        except (*_FAILURES, BusError):
            raise BusError("link-lost", "The workstation's daemon broke off. The call may have run.", UNKNOWN) from None
        finally:
            if upload:
                upload.cancel()
            if is_reusable and len(self._idle) < MAX_IDLE_CONNECTIONS:
                self._idle.append(connection)
            else:
                connection.abort()

    async def check(self) -> None:
        self._idle.append(await self._connection())

    def _own_lines(self, caller: Voucher, connection: _Connection) -> str:
        credential = voucher.write(caller, connection.daemon_token)
        return f"Host: 127.0.0.1:{self._port}\r\nAuthorization: {credential}\r\nVia: 1.1 dcc-mcp-tunnel\r\n"

    async def _connection(self) -> _Connection:
        while self._idle:
            if (idle := self._idle.pop()).is_connected() and not idle.should_close:
                return idle
            idle.abort()
        loop = asyncio.get_running_loop()
        connection = _Connection(loop)
        connection.set_response_params(auto_decompress=False, read_bufsize=CHUNK_BYTES)
        try:
            async with asyncio.timeout(CONNECT_SECS):
                await loop.create_connection(lambda: connection, self._host, self._port)
                connection.daemon_token = (daemon_dir() / "token").read_text().strip()
                if connection.daemon_token and await self._honours_vouchers(connection):
                    vetted, connection = connection, _Connection(loop)
                    return vetted
        except _FAILURES:
            pass
        finally:
            connection.abort()
        raise BusError("not-ready", f"No daemon of the agent's user answers on port {self._port} of the workstation.")

    async def _honours_vouchers(self, connection: _Connection) -> bool:
        """Another kind of server might obey anyone on loopback, so nothing remote is written until this holds."""
        own_lines = self._own_lines(Voucher("tunnel:agent", self._dcc, True), connection)
        await connection.write(f"GET /health HTTP/1.1\r\n{own_lines}\r\n".encode())
        message, content = await connection.read()
        with suppress(ValueError, TypeError, KeyError):
            return message.code == 200 and json.loads(await content.read())["service"] == "dcc-mcp-gateway"
        return False


async def _upload(stream: Stream, connection: _Connection, head: str, body: bytes) -> None:
    with suppress(*_FAILURES, BusError):  # The download meets the same failure.
        await connection.write(f"{head}Transfer-Encoding: chunked\r\n\r\n".encode())
        while body or not stream.ended:
            if body:
                await connection.write(b"%x\r\n%s\r\n" % (len(body), body))
            body = await stream.receive()
        await connection.write(b"0\r\n\r\n")


async def _download(stream: Stream, connection: _Connection) -> None:
    message, content = await connection.read()
    head = Response(message.code, rules.passing(message.headers, rules.RESPONSE_HEADERS))
    await stream.send(content.read_nowait(), last := content.at_eof(), head)
    while not last:
        await stream.send(await content.readany(), last := content.at_eof())
