"""MCP's stdio transport, on the client's side: one message a line, to one child after another."""

from __future__ import annotations

import asyncio
import itertools
import logging
import re
from collections.abc import Callable
from pathlib import Path

from dcc_bridges.bridge.exchange import MAX_ANSWER_BYTES, Exchange, Json, Pending, check_backlog, message_in, too_large
from dcc_bridges.encoding import to_json
from dcc_bridges.translate.child import Child
from dcc_bus.errors import BusError

log = logging.getLogger(__name__)

MAX_NOISE_LINES = 20  # That are logged, for each child.
MAX_FALSE_STARTS = 4

_EDGE_BYTES = 200
_MESSAGE_START = re.compile(rb'\{\s*"')
_LEADING_ID = re.compile(rb'^\s*\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?"id"\s*:\s*(\d{1,18})')
_TRAILING_ID = re.compile(rb'"id"\s*:\s*(\d{1,18})\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$')


class StdioTransport:
    patience_secs: float = 120  # `uvx` and `npx` may first have to fetch the server.
    cancels_by_leaving = False
    hear: Callable[[Json, Exchange | None], Json | None]

    def __init__(self, words: list[str]) -> None:
        self.name = f"The server {Path(words[0]).name}"  # Its arguments may hold a secret.
        self.version: str | None = None
        self._words = words
        self._pending = Pending()
        self._child: Child | None = None
        self._running = asyncio.Event()

    async def start(self) -> None:
        self._line, self._is_skipping, self._noise = bytearray(), False, 0
        self._child = Child(self._words, self._on_output)
        await self._child.connect()
        self._running.set()

    async def until_ended(self) -> None:
        if self._child is not None:
            await self._child.until_ended()

    async def stop(self) -> str:
        """End the child, fail the calls that it had, and say how it ended. Later calls wait for the next child."""
        child, self._child, self.version = self._child, None, None
        self._running.clear()
        status = None if child is None else await child.stop()
        ending = f"was ended by signal {-status}" if status and status < 0 else f"exited with status {status}"
        self._pending.fail_all(ending := f"{self.name} {ending}.")
        return ending

    async def ready(self) -> None:
        await self._running.wait()

    async def ask(self, request: Json, exchange: Exchange) -> Json:
        with self._pending.expecting(exchange) as answer:
            self._write(request)
            exchange.leave()
            return await answer

    async def tell(self, message: Json) -> None:
        self._write(message)

    async def listen(self) -> None:
        """They come on the one pipe."""

    def _write(self, message: Json) -> None:
        if self._child is None or self._child.input.is_closing():
            raise BusError("not-ready", f"{self.name} has stopped reading its input, so nothing was sent.")
        check_backlog(self.name, self._child.input.get_write_buffer_size())
        self._child.input.write(to_json(message) + b"\n")

    def _on_output(self, chunk: bytes) -> None:
        *lines, rest = chunk.split(b"\n")
        if lines and self._line:
            lines[0], self._line = b"".join((self._line, lines[0])), bytearray()
            if self._is_skipping:
                self._is_skipping = False
                self._refuse(_TRAILING_ID.search(lines.pop(0)[-_EDGE_BYTES:]))
        for line in lines:
            self._on_line(line)
        self._line += rest
        if len(self._line) > (_EDGE_BYTES if self._is_skipping else MAX_ANSWER_BYTES):
            if not self._is_skipping:
                self._refuse(_LEADING_ID.match(bytes(self._line[:_EDGE_BYTES])))
            self._line, self._is_skipping = self._line[-_EDGE_BYTES:], True

    def _refuse(self, named: re.Match[bytes] | None) -> None:
        """A line too long to keep is never parsed, but its id is nearly always at one end."""
        if named is not None:
            self._pending.settle(int(named[1]), too_large(self.name))

    def _on_line(self, line: bytes) -> None:
        message = _json_rpc_in(line)
        if message is None:
            if self._noise < MAX_NOISE_LINES and line.strip():
                self._noise += 1
                log.warning("%s printed something other than JSON-RPC: %r", self.name, line[:200])
        elif "method" not in message:
            self._pending.settle(message.get("id"), message)
        else:
            params = message.get("params")
            about = self._pending.exchange(params.get("progressToken")) if isinstance(params, dict) else None
            if (reply := self.hear(message, about)) is not None:
                try:
                    self._write(reply)
                except BusError:
                    return  # It asks, and does not read.


def _json_rpc_in(line: bytes) -> Json | None:
    """A print with no newline ends up in front of the next message, and may have braces of its own."""
    if b'"jsonrpc"' in line:
        for start in itertools.islice(_MESSAGE_START.finditer(line), MAX_FALSE_STARTS):
            if (message := message_in(line[start.start() :])) is not None:
                return message if "jsonrpc" in message else None
    return None
