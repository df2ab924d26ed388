"""What may cross a tunnel. Whatever is not listed here stays out."""

from __future__ import annotations

import re
from collections.abc import Mapping

from dcc_bridges.tunnel.link import Headers, Request
from dcc_bus.errors import BusError

_PART = r"[\w.~:@%+=,-]+"
_ID = r"[0-9a-zA-Z-]{4,64}"
_REST = (
    "healthz|readyz|whoami|search|describe|call|call_batch|skills|list_skills|load_skill|unload_skill|context|instances"
    f"|instances/{_ID}/context|dcc/{_PART}/call|dcc/{_PART}/instances/{_ID}/(?:call|describe)|resources|prompts"
    f"|(?:tools|prompts|artefacts)/{_PART}|(?:jobs|resources)/{_PART}(?:/events)?"
)
_PATH = re.compile(f"/health|/mcp/?|/mcp/dcc/{_PART}|/mcp/{_ID}|(?:/mcp/{_ID})?/v1/(?:{_REST})", re.ASCII)
_QUERY = re.compile(r"[!-~]*")
_VALUE = re.compile(r"[ -~]*")
_SHARED = "content-type|mcp-[a-z0-9_-]+"
REQUEST_HEADERS = re.compile(
    f"{_SHARED}|accept|last-event-id|traceparent|x-request-id|x-dcc-mcp-(?:agent-id|agent-session-id|caller)"
)
RESPONSE_HEADERS = re.compile(
    f"{_SHARED}|allow|cache-control|content-disposition|retry-after|x-accel-buffering|x-dcc-mcp-[a-z-]+"
    "|content-security-policy|x-content-type-options"
)


def passing(headers: Mapping[str, str], names: re.Pattern[str]) -> Headers:
    kept = {name: value for given, value in headers.items() if names.fullmatch(name := given.lower())}
    if not _VALUE.fullmatch("".join(kept.values())):  # To drop a request id would let its call run twice.
        raise BusError("bad-request", "Only printable ASCII in a header can cross the tunnel.")
    return kept


def lines(headers: Headers) -> str:
    return "".join(map("%s: %s\r\n".__mod__, headers.items()))


def head_lines(request: Request) -> str:
    """Return the request line and the headers that may pass, none of which says who calls or where the body ends."""
    path, _, query = request.target.partition("?")
    is_listed = request.method in ("GET", "POST", "DELETE") and _PATH.fullmatch(path) and _QUERY.fullmatch(query)
    if not is_listed or "/../" in f"{path}/".replace("%2e", ".").replace("%2E", "."):
        raise BusError("forbidden", f"{request.method[:10]!r} {path[:200]!r} is not served through a tunnel.")
    return f"{request.method} {request.target} HTTP/1.1\r\n{lines(passing(request.headers, REQUEST_HEADERS))}"


def address(text: str, flag: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and len(port) <= 5 and int(port) <= 65535):
        raise BusError("bad-request", f"{flag} takes HOST:PORT, not {text!r}.")
    return host.strip("[]"), int(port)


def only_listens(request: object) -> bool:
    """A stream of events never ends, and its client can open it again, so draining does not wait for it."""
    if not isinstance(request, Request):
        return False
    follows = request.method == "GET" and "text/event-stream" in request.headers.get("accept", "")
    return follows or request.headers.get("mcp-method") == "subscriptions/listen"
