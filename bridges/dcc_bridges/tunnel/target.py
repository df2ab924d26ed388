"""The agent's side of one exchange. It writes each request itself, so no remote byte decides who is calling."""

from __future__ import annotations

import asyncio
import json
from contextlib import ExitStack, suppress
from typing import cast

from dcc_bridges.tunnel import rules
from dcc_bridges.tunnel.link import CHUNK_BYTES, Headers, Request, Response, Stream
from dcc_bridges.web import voucher
from dcc_bridges.web.voucher import Voucher
from dcc_bus.errors import UNKNOWN, BusError
from dcc_bus.home import daemon_dir
from dcc_bus.urls import is_loopback

CONNECT_SECS = 10
MAX_IDLE_CONNECTIONS = 16

_FAILURES = (OSError, EOFError, ValueError, RuntimeError, asyncio.LimitOverrunError)


class _Connection:
    """HTTP as the daemon speaks it. Client libraries resend some requests, and have no step to vet a connection."""

    daemon_token = ""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer, self.abort = reader, writer, writer.transport.abort
        self._left = 0  # Of the answer's body, or of its present chunk.
        self._has_chunks = self._is_last = False

    @property
    def is_open(self) -> bool:
        return not (self._is_last or self._reader.at_eof() or self._writer.is_closing())

    @property
    def has_body_left(self) -> bool:
        return bool(self._left or self._has_chunks)

    async def write(self, data: bytes) -> None:
        self._writer.write(data)
        if self._writer.transport.get_write_buffer_size():
            await self._writer.drain()

    async def read_head(self) -> tuple[int, Headers]:
        first, *lines = (await self._reader.readuntil(b"\r\n\r\n"))[:-4].decode("latin-1").split("\r\n")
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        self._left, self._has_chunks = int(headers.get("content-length", 0)), "transfer-encoding" in headers
        self._is_last = headers.get("connection") == "close"
        return int(first[9:12]), headers

    async def read_piece(self) -> bytes:
        if self._has_chunks and not self._left:
            self._left = int(await self._reader.readuntil(b"\r\n"), 16)
            if not self._left:
                self._has_chunks = False
                await self._reader.readexactly(2)
        piece = await self._reader.readexactly(min(self._left, CHUNK_BYTES))
        self._left -= len(piece)
        if self._has_chunks and not self._left:
            await self._reader.readexactly(2)
        return piece


class Target:
    def __init__(self, address: str, dcc: str, read_only: bool) -> None:
        self._host, self._port = rules.address(address, "--local-target")
        if not is_loopback(self._host):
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
            is_reusable = upload is None and connection.is_open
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
            if (idle := self._idle.pop()).is_open:
                return idle
            idle.abort()
        with suppress(*_FAILURES), ExitStack() as unless_vetted:
            async with asyncio.timeout(CONNECT_SECS):
                connection = _Connection(*await asyncio.open_connection(self._host, self._port))
                unless_vetted.callback(connection.abort)
                connection.daemon_token = (daemon_dir() / "token").read_text().strip()
                if connection.daemon_token and await self._honours_vouchers(connection):
                    unless_vetted.pop_all()
                    return connection
        raise BusError("not-ready", f"No daemon of the agent's user answers on port {self._port} of the workstation.")

    async def _honours_vouchers(self, connection: _Connection) -> bool:
        """Another kind of server might obey anyone on loopback, so nothing remote is written until this holds."""
        own_lines = self._own_lines(Voucher("tunnel:agent", self._dcc, True), connection)
        await connection.write(f"GET /health HTTP/1.1\r\n{own_lines}\r\n".encode())
        status, _ = await connection.read_head()
        with suppress(TypeError, KeyError):
            return status == 200 and json.loads(await connection.read_piece())["service"] == "dcc-mcp-gateway"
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
    status, headers = await connection.read_head()
    body = await connection.read_piece() if "content-length" in headers else b""  # A stream's head goes at once.
    head = Response(status, rules.passing(headers, rules.RESPONSE_HEADERS))
    await stream.send(body, not connection.has_body_left, head)
    while connection.has_body_left:
        await stream.send(await connection.read_piece(), not connection.has_body_left)
