"""The bus's messages on a plain socket, between a host and its sidecar. Nothing here blocks unless it says so."""

from __future__ import annotations

import selectors
import socket
import struct
import sys
import time
from typing import Sequence

from dcc_bus import wire
from dcc_bus.errors import BusError
from dcc_bus.wire import Message

SECRET_VARIABLE = "DCC_MCP_SIDECAR_SECRET"

# The ids of the two messages that come from the sidecar itself.
INTRODUCE = "introduce"  # Of a hello: the sidecar has reached a daemon, and needs the host's own hello for it.
REFUSED = "refused"  # Of a goodbye: its `error` says why the sidecar cannot join.

_SIZES = struct.Struct("!HI")  # Of the header and the body that follow.
_CHUNK_BYTES = 1 << 16
_LARGE_CHUNK_BYTES = 1 << 20  # Only for the rest of a message: each read first allocates that much.
# An application that embeds Python may not ignore SIGPIPE, and would die of a write to a dead sidecar.
_NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)
_MACOS_SO_NOSIGPIPE = 0x1022


def wait_for_any(seconds: float, readable: Sequence[int] = (), writable: Sequence[int] = ()) -> bool:
    """Sleep until a descriptor is ready, and return whether one is."""
    if not readable and not writable:
        time.sleep(seconds)
        return False
    # `select` refuses the high descriptors of a DCC with many open files. Windows has neither that limit nor `poll`.
    with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
        for descriptor in {*readable, *writable}:
            events = selectors.EVENT_READ * (descriptor in readable) | selectors.EVENT_WRITE * (descriptor in writable)
            selector.register(descriptor, events)
        return bool(selector.select(seconds))


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if sys.platform == "darwin":
            connection.setsockopt(socket.SOL_SOCKET, _MACOS_SO_NOSIGPIPE, 1)
        self.socket = connection
        self.descriptor = connection.fileno()
        self.unsent = bytearray()
        self.unfinished = bytearray()  # The start of a message.

    def put(self, message: Message) -> None:
        header = wire.header(message)
        self.unsent += _SIZES.pack(len(header), len(message.body)) + header
        self.unsent += message.body

    def flush(self) -> bool:
        """Send what fits, and return whether that was all."""
        try:
            while self.unsent:
                del self.unsent[: self.socket.send(self.unsent, _NO_SIGNAL)]
        except BlockingIOError:
            return False
        return True

    def read(self) -> list[Message] | None:
        """Return the messages that the next bytes complete, or None if there are no bytes yet."""
        try:
            chunk = self.socket.recv(_LARGE_CHUNK_BYTES if self.unfinished else _CHUNK_BYTES)
        except BlockingIOError:
            return None
        if not chunk:
            raise ConnectionResetError("The connection was closed.")
        held = self.unfinished
        held += chunk
        messages = []
        while len(held) >= _SIZES.size:
            header_size, body_size = _SIZES.unpack_from(held)
            if header_size > wire.MAX_HEADER_BYTES or body_size > wire.MAX_BODY_BYTES:
                raise BusError("bad-request", f"This is not a message of the bus: {bytes(held[:60])!r}")
            body_at = _SIZES.size + header_size
            end = body_at + body_size
            if len(held) < end:
                break
            with memoryview(held) as view:  # A slice of `held` would be one more copy.
                frames = bytes(view[_SIZES.size : body_at]), bytes(view[body_at:end])
            messages.append(wire.parse(frames))
            del held[:end]
        return messages
