"""Many HTTP exchanges on one WebSocket. Each has a window of its own, so one that stalls holds up no other."""

from __future__ import annotations

import asyncio
import socket
import struct
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from aiohttp import ClientWebSocketResponse, WSMsgType, web
from msgspec import DecodeError, Meta, Struct, msgpack

from dcc_bridges.tunnel.tokens import Name
from dcc_bus.errors import UNKNOWN, BusError

PROTOCOL = "2"
CHUNK_BYTES = 64 << 10
WINDOW_BYTES = 1 << 19
MAX_FRAME_BYTES = 2 * CHUNK_BYTES
MAX_HEAD_CHARS = 8 << 10
MAX_STREAMS = 256
MAX_GUESTS = 1000

Headers = dict[str, str]


class Frame(Struct, tag=True, array_like=True):
    pass


class Request(Frame):
    method: str
    target: str
    headers: Headers
    client: Name
    read_only: bool
    issued_at: float  # These two are its token's.
    expires_at: int


class Response(Frame):
    status: Annotated[int, Meta(ge=200, le=599)]
    headers: Headers


class Data(Frame):
    """The first in each direction has a head, so a small call is one frame each way."""

    stream: int
    body: bytes
    last: bool
    head: Request | Response | None


class Credit(Frame):
    stream: int
    size: Annotated[int, Meta(gt=0)]


class Close(Frame):
    stream: int
    kind: str
    message: str
    may_have_run: bool


class Heartbeat(Frame):
    pass


class Guests(Frame):
    """From an agent, the clients that may have work on its workstation. From the relay, those of them now revoked."""

    issued_at: dict[Name, float]


class Registered(Struct):
    """The relay's first message."""

    tunnel_id: str
    public_url: str
    stale_timeout_secs: Annotated[float, Meta(ge=0.1)]


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(Data | Credit | Close | Heartbeat | Guests).decode
_RESET_ON_CLOSE = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


class BrokenProtocol(Exception):
    pass


class Stream:
    def __init__(self, link: Link, number: int) -> None:
        self.head: Request | Response | None = None
        self.task: asyncio.Task[None] | None = None  # Cancelled if the stream fails.
        self._link, self._number = link, number
        self._buffer = bytearray()
        self._has_last = False
        self._error: BusError | None = None
        self._credit = WINDOW_BYTES
        self._owed = 0  # Read here, and not yet credited to the sender.
        self._waiters: list[asyncio.Future[None]] = []  # A sender's and a receiver's.

    @property
    def ended(self) -> bool:
        return self._has_last and not self._buffer

    async def send(self, body: bytes, last: bool, head: Request | Response | None = None) -> None:
        for start in range(0, len(body) or 1, CHUNK_BYTES):
            chunk = body[start : start + CHUNK_BYTES]
            while self._credit < len(chunk) or self._error:
                await self._change()
            self._credit -= len(chunk)
            await self._link.send(Data(self._number, chunk, last and start + CHUNK_BYTES >= len(body), head))
            head = None

    async def receive(self, or_head: bool = False) -> bytes:
        while not (self._buffer or self._has_last or (or_head and self.head)):
            await self._change()
        body = bytes(self._buffer)
        self._buffer.clear()
        self._owed += len(body)
        if self._owed >= WINDOW_BYTES // 2 and not self._has_last:
            owed, self._owed = self._owed, 0
            await self._link.send(Credit(self._number, owed))
        return body

    async def close(self, error: BusError | None = None) -> None:
        """With an error, the other end is told to give up."""
        if self._link.streams.pop(self._number, None) and error:
            await self._link.send(Close(self._number, error.kind, error.message, bool(error.started)))

    def fail(self, error: BusError) -> None:
        self._error = error
        self._wake()
        if self.task:
            self.task.cancel()

    def take(self, frame: Data | Credit | Close) -> None:
        if isinstance(frame, Close):
            del self._link.streams[self._number]
            self.fail(BusError(frame.kind, frame.message, frame.may_have_run and UNKNOWN))
        elif isinstance(frame, Credit):
            self._credit += frame.size
        elif self._has_last or (frame.head is None) == (self.head is None):
            raise BrokenProtocol("a frame came out of order")
        elif len(self._buffer) + self._owed + len(frame.body) > WINDOW_BYTES:
            raise BrokenProtocol("a stream overran its window")
        else:
            self.head, self._has_last = self.head or frame.head, frame.last
            self._buffer += frame.body
        self._wake()

    def _change(self) -> asyncio.Future[None]:
        if self._error:
            raise self._error
        self._waiters.append(waiter := self._link.loop.create_future())
        return waiter

    def _wake(self) -> None:
        while self._waiters:
            if not (waiter := self._waiters.pop()).done():
                waiter.set_result(None)


class Link:
    def __init__(self, websocket: web.WebSocketResponse | ClientWebSocketResponse, transport: Any) -> None:
        self.streams: dict[int, Stream] = {}
        self.heard_at = time.monotonic()
        self.why_ended = ""
        self.on_guests: Callable[[Guests], None] = lambda _: None
        self.loop = asyncio.get_running_loop()
        self._websocket, self._transport = websocket, transport
        self._latest = 0
        self._sending: set[asyncio.Task[None]] = set()

    def open(self) -> Stream:
        self._latest += 1
        stream = self.streams[self._latest] = Stream(self, self._latest)
        return stream

    async def send(self, frame: Frame) -> None:
        try:
            await self._websocket.send_bytes(_encode(frame))
        except (OSError, RuntimeError):  # uvloop raises the second for a connection that has closed.
            self.end("the connection closed")

    def send_soon(self, frame: Frame) -> None:
        self._sending.add(task := self.loop.create_task(self.send(frame)))
        task.add_done_callback(self._sending.remove)

    async def run(self, beat_secs: float, stale_secs: float, accept: Callable[[Stream], None] | None = None) -> None:
        """Return when the link has ended. Reading never waits for a stream, nor for a write."""
        timers = asyncio.create_task(self._beat(beat_secs)), asyncio.create_task(self._watch(stale_secs))
        try:
            while (message := await self._websocket.receive()).type is WSMsgType.BINARY and not self.why_ended:
                self.heard_at = time.monotonic()
                frame = _decode(message.data)
                if isinstance(frame, Heartbeat):
                    continue
                if isinstance(frame, Guests):
                    self.on_guests(frame)
                    continue
                if accept and isinstance(frame, Data) and isinstance(frame.head, Request):
                    if frame.stream in self.streams or len(self.streams) >= MAX_STREAMS:
                        raise BrokenProtocol("too many streams, or one opened twice")
                    self.streams[frame.stream] = Stream(self, frame.stream)
                    accept(self.streams[frame.stream])
                if stream := self.streams.get(frame.stream):
                    stream.take(frame)
        except (BrokenProtocol, DecodeError, UnicodeError) as error:
            self.end(f"the other end broke the protocol: {error}")
        finally:
            self.end("the connection closed")
            for timer in timers:
                timer.cancel()

    async def leave(self) -> None:
        """Ask the other end to end the link, which it does once it has read all that came before."""
        with suppress(OSError, RuntimeError):
            await self._websocket.send_frame(b"", WSMsgType.CLOSE)

    def end(self, why: str) -> None:
        if self.why_ended:
            return
        self.why_ended = why
        # A plain close would deliver what is queued once a partition heals, long after its caller was told of the loss.
        with suppress(OSError, ValueError, AttributeError):  # It may have closed already.
            self._transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        self._transport.abort()
        streams, self.streams = self.streams, {}
        for stream in streams.values():
            stream.fail(BusError("link-lost", f"The tunnel was lost: {why}. The request may have run.", UNKNOWN))

    async def _beat(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            await self.send(Heartbeat())

    async def _watch(self, seconds: float) -> None:
        while (left := self.heard_at + seconds - time.monotonic()) > 0:
            await asyncio.sleep(left)
        self.end(f"nothing was heard for {seconds:g} s")
