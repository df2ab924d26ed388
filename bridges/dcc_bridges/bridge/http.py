"""JSON messages to one HTTP server on this machine. Each is sent once, and an error says whether it may have run."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
from aiohttp import TCPConnector
from yarl import URL

from dcc_bridges.bridge.exchange import MAX_ANSWER_BYTES, PATIENCE_SECS, Exchange, Json, message_in, too_large
from dcc_bridges.encoding import to_json
from dcc_bus.errors import UNKNOWN, BusError
from dcc_bus.urls import is_loopback

# A gateway admits no forwarded request without its token, so `Via` also ends a loop through a port forward.
_HEADERS = {
    "Accept": "application/json, text/event-stream",
    "Accept-Encoding": "identity",
    "Content-Type": "application/json",
    "Via": "1.1 dcc-mcp-bus",
}
_LINE_END = re.compile(rb"\r\n|\r|\n")


def loopback_url(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text)
        if (
            is_loopback(url.host or "")
            and url.scheme == "http"
            and url.port
            and url.user is None
            and url.password is None
        ):
            return url
    raise BusError("bad-request", "A bridged URL is http://127.0.0.1, [::1] or localhost, with no user name.")


class HttpServer:
    def __init__(self, url: URL, token: str | None = None, connector: type[TCPConnector] = TCPConnector) -> None:
        self.url = url
        self.name = f"The server at {url.with_query(None)}"  # A query may hold a secret.
        tracing = aiohttp.TraceConfig()
        tracing.on_request_headers_sent.append(_note_sent)
        # aiohttp resends no POST. A connection is dropped before a server would drop it under a request.
        self._http = aiohttp.ClientSession(
            connector=connector(keepalive_timeout=1),
            headers=_HEADERS | ({"Authorization": f"Bearer {token}"} if token else {}),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=PATIENCE_SECS),
            auto_decompress=False,
            trust_env=False,
            trace_configs=[tracing],
        )

    async def close(self) -> None:
        await self._http.close()

    @asynccontextmanager
    async def send(
        self, message: Json | None, headers: Mapping[str, str], exchange: Exchange, verb: str = "POST"
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        body, trace = message and to_json(message), {"exchange": exchange}
        try:
            async with self._http.request(
                verb, self.url, data=body, headers=headers, allow_redirects=False, trace_request_ctx=trace
            ) as response:
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            if not exchange.sent:
                raise BusError("not-ready", f"{self.name} takes no connections.") from None
            raise BusError("backend-error", f"{self.name} broke off ({type(error).__name__}).", UNKNOWN) from None

    def no_answer(self, status: int) -> BusError:
        turned_away = 400 <= status < 500 or status in (307, 308)
        advice = " Redirects are not followed: give the final URL." * (300 <= status < 400)
        message = f"{self.name} gave no JSON-RPC answer (HTTP {status}).{advice}"
        return BusError("backend-error", message, not turned_away and UNKNOWN)

    async def messages(self, response: aiohttp.ClientResponse) -> AsyncGenerator[Json, None]:
        """Yield the body, or the data of each event if it is a stream. What is no JSON object is passed over."""
        is_stream = response.content_type == "text/event-stream"
        rest = bytearray()  # Of the body, or of the stream's last line.
        data = bytearray()
        after_return = False
        async for chunk in response.content.iter_any():
            if len(rest) + len(data) + len(chunk) > MAX_ANSWER_BYTES:
                raise too_large(self.name)
            *ends, last = _LINE_END.split(chunk.removeprefix(b"\n" * after_return)) if is_stream else [chunk]
            after_return = chunk.endswith(b"\r")
            for end in ends:
                line, rest = rest + end, bytearray()
                if line.startswith(b"data:"):
                    data += line[5:] + b"\n"
                elif data and not line:
                    message, data = message_in(bytes(data)), bytearray()
                    if message is not None:
                        yield message
            rest += last
        if not is_stream and (message := message_in(bytes(rest))) is not None:
            yield message


def is_answer(message: Json, exchange: Exchange, response: aiohttp.ClientResponse) -> bool:
    """A refusal may not know the id."""
    is_refusal = not response.ok and isinstance(message.get("error"), dict) and "code" in message["error"]
    return "method" not in message and (exchange.is_named(message.get("id")) or is_refusal)


async def _note_sent(session: object, context: Any, params: object) -> None:
    context.trace_request_ctx["exchange"].leave()
