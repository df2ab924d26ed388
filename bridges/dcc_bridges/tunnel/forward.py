"""The relay's side of one exchange."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError

from dcc_bridges.tunnel import rules
from dcc_bridges.tunnel.link import CHUNK_BYTES, Link, Request, Response, Stream
from dcc_bridges.web.connection import SmallJson
from dcc_bus.errors import UNKNOWN, BusError


async def small_body(request: web.BaseRequest) -> bytes | None:
    """Return the whole body, if it fits the first frame."""
    size = request.content_length if request.body_exists else 0
    if size is None or size > CHUNK_BYTES:
        return None
    content = request.content
    return content.read_nowait() if content.is_eof() else await content.read()


async def forward(link: Link, request: web.BaseRequest, head: Request, body: bytes | None) -> web.StreamResponse:
    stream, upload = link.open(), None
    try:
        await stream.send(body or b"", body is not None, head)
        if body is None:
            upload = asyncio.create_task(_upload(request, stream))
        return await _download(request, stream)
    finally:
        if upload:
            upload.cancel()
        await stream.close(None if stream.ended else BusError("cancelled", "The client has left."))


async def _upload(request: web.BaseRequest, stream: Stream) -> None:
    content = request.content
    try:
        with suppress(BusError, OSError):  # The download meets the same failure.
            while body := await content.readany():
                await stream.send(body, False)
            await stream.send(b"", True)
    except (HttpProcessingError, web.RequestPayloadError):
        stream.fail(BusError("bad-request", "The request's body is malformed."))


async def _download(request: web.BaseRequest, stream: Stream) -> web.StreamResponse:
    body, head = await stream.receive(or_head=True), stream.head
    if not isinstance(head, Response):
        raise BusError("link-lost", "The agent sent no response.", UNKNOWN)
    headers = rules.passing(head.headers, rules.RESPONSE_HEADERS)
    if stream.ended and head.status == 200 and headers.get("content-type") == "application/json":
        del headers["content-type"]
        return SmallJson(body, rules.lines(headers).encode())
    if stream.ended:
        return web.Response(status=head.status, headers=headers, body=body)
    response = web.StreamResponse(status=head.status, headers=headers)
    try:
        await response.prepare(request)
        await response.write(body)
        while not stream.ended:
            await response.write(await stream.receive())
    except (BusError, OSError):
        if request.transport:  # Only a broken connection tells the client that the rest is missing.
            request.transport.abort()
    return response
