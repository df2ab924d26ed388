"""Who gets in: the owner, by token or by a loopback connection that the system says is theirs, and named guests."""

from __future__ import annotations

import asyncio
import functools
import hmac
import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from aiohttp import hdrs
from multidict import istr

from dcc_bridges.web import voucher
from dcc_bridges.web.connection import HttpRequest
from dcc_bridges.web.owner import is_own_connection
from dcc_bus.errors import BusError
from dcc_nodes.gateway.access.grants import Grant

if TYPE_CHECKING:
    from dcc_nodes.gateway.access.tokens import Tokens

_is_loopback = functools.lru_cache(8)(re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?", re.I).fullmatch)
_ANY_HOST = re.compile(r"(?:(?P<address>\d+(?:\.\d+){3}|\[[0-9a-f:.]+\])|(?P<name>[\w.-]+?)\.?)(?P<port>:\d+)?", re.A)
_FORWARDING_HEADERS = (
    *(hdrs.FORWARDED, hdrs.X_FORWARDED_FOR, hdrs.X_FORWARDED_HOST, hdrs.X_FORWARDED_PROTO),
    *(istr("X-Real-IP"), hdrs.VIA),
)
_FETCH_SITE = istr("Sec-Fetch-Site")


class Admission:
    """For the loopback ports. Without `tokens`, as on a plug-in's port, only the owner gets in."""

    def __init__(self, token: str, token_path: str, require_token: bool, tokens: Tokens | None = None) -> None:
        self._token = token.encode()
        self._require_token = require_token
        self._tokens = tokens
        self._advice = f"Send `Authorization: Bearer` with the token in {token_path}."

    def admits(self, request: HttpRequest) -> bool:
        """Raise `BusError` to refuse. False means that `check_connection` must decide."""
        self.check_site(request)
        headers = request.headers
        credentials = headers.get(hdrs.AUTHORIZATION)
        if credentials is not None:
            scheme, _, token = credentials.partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                token.strip().encode(errors="replace"), self._token
            ):
                request.grant = self._guest(scheme.lower(), token.strip())
            return True
        if self._require_token:
            raise BusError("unauthorized", f"This gateway requires its token. {self._advice}")
        if any(map(headers.__contains__, _FORWARDING_HEADERS)):
            raise BusError("unauthorized", f"A forwarded request needs the token. {self._advice}")
        return request.connection.is_owners

    def check_site(self, request: HttpRequest) -> None:
        headers = request.headers
        host = headers.get(hdrs.HOST, "")
        if not _is_loopback(host):  # A page can point a name of its own at 127.0.0.1.
            raise BusError("forbidden", f"The Host header must name the loopback address, not {host[:100]!r}.")
        if hdrs.ORIGIN in headers or _FETCH_SITE in headers:
            _check_page(request, f"http://{host}")

    def _guest(self, scheme: str, token: str) -> Grant:
        if self._tokens is not None and scheme == voucher.SCHEME.lower():
            vouched = voucher.read(token, self._token.decode())
            name = f"tunnel:{vouched.name.removeprefix('tunnel:')}"
            return Grant(name, ("tools",), (vouched.dcc.lower(),), vouched.read_only)
        if self._tokens is not None and scheme == "bearer" and (grant := self._tokens.grant_for(token)):
            return grant
        raise BusError("unauthorized", f"The token is wrong. {self._advice}")

    async def check_connection(self, request: HttpRequest) -> None:
        transport = request.transport
        ends: list[Any] = [transport.get_extra_info(end) for end in ("peername", "sockname")] if transport else [None]
        if not all(ends) or not await asyncio.to_thread(is_own_connection, *ends):
            raise BusError("unauthorized", f"This connection is not known to be the owner's. {self._advice}")
        request.connection.is_owners = True


class RemoteAdmission(Admission):
    """For the port that other machines or a proxy reach. Nobody is the owner there, even with the owner's token."""

    def __init__(self, tokens: Tokens, names: Collection[str]) -> None:
        self._named, self._names = tokens, names

    def admits(self, request: HttpRequest) -> bool:
        self.check_site(request)
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        grant = self._named.grant_for(token.strip()) if scheme.lower() == "bearer" else None
        if grant is None:
            advice = "Its operator makes one with `dcc-mcp-cli gateway token create`."
            raise BusError("unauthorized", f"This gateway needs a named token, and got none that it knows. {advice}")
        request.grant, request.connection.has_shown_token = grant, True
        return True

    def check_site(self, request: HttpRequest) -> None:
        host = request.headers.get("Host", "").lower()
        found = _ANY_HOST.fullmatch(host)
        if found is None or not (found["address"] or found["name"] in self._names):  # No page can rebind an address.
            raise BusError("forbidden", f"The gateway does not answer to {host[:100]!r}. See its --public-hosts.")
        request.base_url = f"https://{host}{'' if found['port'] else ':443'}"
        _check_page(request, f"https://{host}")


def _check_page(request: HttpRequest, own_origin: str) -> None:
    headers = request.headers
    origin = headers.get("Origin")
    if origin is not None and origin.lower() != own_origin.lower():
        raise BusError("forbidden", f"Pages from {origin[:100]!r} may not use this gateway.")
    if headers.get(_FETCH_SITE) in ("cross-site", "same-site") and headers.get("Sec-Fetch-Dest") != "document":
        raise BusError("forbidden", "Pages from other sites may not use this gateway.")
