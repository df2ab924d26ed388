"""Events as signed JSON."""

from __future__ import annotations

import hmac
import urllib.request

import msgspec

from dcc_bridges.telemetry.destinations import Config
from dcc_bridges.telemetry.outbox import TIMEOUT_SECS, Send, Undelivered
from dcc_bus import __version__
from dcc_bus.urls import split_login
from dcc_nodes.gateway.requests import Json

MAX_ANSWER_BYTES = 4096


class Poster:
    """It has no handler for redirects, which would carry the headers to another place."""

    def __init__(self, url: str) -> None:
        self._url, login = split_login(url)
        self._headers = {"Content-Type": "application/json", "User-Agent": f"dcc-mcp/{__version__}"}
        if login:
            self._headers["Authorization"] = login
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler())

    def post(self, body: bytes, headers: dict[str, str]) -> bytes:
        request = urllib.request.Request(self._url, body, self._headers | headers)
        with self._opener.open(request, timeout=TIMEOUT_SECS) as response:
            if not 200 <= response.status < 300:
                raise Undelivered.of_status(response.status)
            return bytes(response.read(MAX_ANSWER_BYTES))


def connect(config: Config) -> Send:
    poster = Poster(config.url)

    def send(events: list[Json]) -> None:
        (event,) = events
        body = msgspec.json.encode(event)
        headers = config.headers | {"X-DCC-MCP-Event": event["event"], "X-DCC-MCP-Delivery": event["id"]}
        if config.secret:
            headers["X-Hub-Signature-256"] = f"sha256={hmac.digest(config.secret.encode(), body, 'sha256').hex()}"
        poster.post(body, headers)

    return send
