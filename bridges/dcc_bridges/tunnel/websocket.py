"""The WebSocket front end: the binary messages are the bytes of an HTTP connection to one tunnel."""

from __future__ import annotations

import asyncio
import socket
from contextlib import suppress

from aiohttp import WSMsgType, web

from dcc_bridges.tunnel.link import CHUNK_BYTES

MAX_MESSAGE_BYTES = 8 << 20


async def carry(request: web.BaseRequest, server: web.Server) -> web.StreamResponse:
    """Give the bytes to the relay's own HTTP server, so that they meet the same rules as any other request."""
    websocket = web.WebSocketResponse(compress=False, max_msg_size=MAX_MESSAGE_BYTES)
    await websocket.prepare(request)
    near, far = socket.socketpair()
    await asyncio.get_running_loop().connect_accepted_socket(server, far)
    reader, writer = await asyncio.open_connection(sock=near)

    async def answer() -> None:
        with suppress(OSError):
            while data := await reader.read(CHUNK_BYTES):
                await websocket.send_bytes(data)
        await websocket.close()

    answering = asyncio.create_task(answer())
    try:
        with suppress(OSError):
            while (message := await websocket.receive()).type is WSMsgType.BINARY:
                writer.write(message.data)
                await writer.drain()
    finally:
        answering.cancel()
        writer.transport.abort()
    return websocket
