"""The REST API. Each route only translates to one of the gateway's methods."""

from __future__ import annotations

import functools
from contextlib import aclosing
from typing import Any
from urllib.parse import quote

from aiohttp import web

from dcc_bridges.encoding import to_json, to_toon
from dcc_bridges.web.connection import HttpRequest
from dcc_bridges.web.edge import Edge, Handler, caller_of, error_response, event_stream, json_response
from dcc_bridges.web.routes import EVENTS, FILE, PINNED, SECTIONS, Route
from dcc_bridges.web.shapes import Format, Shapes
from dcc_bus.errors import BusError
from dcc_nodes.gateway.gateway import Gateway
from dcc_nodes.gateway.hosts.registry import MIN_ID_PREFIX
from dcc_nodes.gateway.record import Record
from dcc_nodes.gateway.requests import Caller, Json, parse
from dcc_nodes.limits import MAX_ID_CHARS


class Rest:
    def __init__(self, gateway: Gateway, edge: Edge, default_format: str) -> None:
        self._gateway = gateway
        self._shapes = Shapes(gateway)
        self._edge = edge
        self._default_format = default_format

    def routes(self) -> list[tuple[str, str, Handler]]:
        routes: list[tuple[str, str, Handler]] = [
            ("GET", "/v1/openapi.json", self._openapi),
            ("GET", "/docs", self._docs),
        ]
        for section in SECTIONS.values():
            for route in section:
                handler = {EVENTS: self._events, FILE: self._download}.get(route.media_type) or self._handler(route)
                is_pinned = route.path.startswith(PINNED)
                routes.append((route.verb, route.path, functools.partial(_flatly, handler) if is_pinned else handler))
        return routes

    def _handler(self, route: Route) -> Handler:
        method, has_body = route.method, route.verb == "POST"
        ask = self._shapes.request if method in self._shapes.methods else self._gateway.request
        identify = _pinned_caller if route.path.startswith(PINNED) else caller_of
        respond = _respond if route.statuses == (200,) else functools.partial(_respond_with, route.statuses)

        async def handle(request: HttpRequest) -> web.StreamResponse:
            params = await self._edge.read_json(request, {}) if has_body else query_of(request)
            if not isinstance(params, dict):
                raise BusError("bad-request", f"The body must be a JSON object, not {type(params).__name__}.")
            if request.match_info:
                params.update((name, text) for name, text in request.match_info.items() if name != "pinned_id")
            as_toon, caller = self._wants_toon(request, params), identify(request, "rest")
            try:
                answering = ask(method, params, caller, has_body)
            except BusError:  # Only the parameters have been read. Nothing runs before the await.
                answering = ask(method, _with_whole_numbers(params), caller, has_body)
            return respond(await answering, as_toon, caller.record)

        return handle

    def _wants_toon(self, request: HttpRequest, params: Json) -> bool:
        wanted, compact = params.pop("response_format", None), params.pop("compact", None)
        if wanted is not None or compact is not None:
            asked = parse({"response_format": wanted, "compact": compact}, Format, request.method == "POST")
            if asked.response_format or asked.compact:
                return asked.response_format != "json"
        accept = request.headers.get("Accept", "")
        return "application/toon" in accept or (self._default_format == "toon" and "application/json" not in accept)

    async def _events(self, request: HttpRequest) -> web.StreamResponse:
        from dcc_bridges.web import streams  # This and the imports below are for what most daemons never serve.

        caller, named = _pinned_caller(request, "rest"), request.match_info
        if "job_id" in named:
            events = await streams.job_events(self._gateway, named["job_id"], caller)
        else:
            events = await streams.resource_events(self._gateway, named["uri"], caller)
        response = web.StreamResponse()
        with self._edge.reopenable():
            async with event_stream(request, response) as send, aclosing(events):
                async for event in events:
                    await send(event, event["type"])
        return response

    async def _download(self, request: HttpRequest) -> web.StreamResponse:
        from dcc_bridges.web.streams import download

        return download(await self._shapes.request("artefact", dict(request.match_info), caller_of(request, "rest")))

    async def _openapi(self, request: HttpRequest) -> web.StreamResponse:
        return web.Response(body=self._openapi_json, content_type="application/json")

    async def _docs(self, request: HttpRequest) -> web.StreamResponse:
        from dcc_bridges.web.docs_page import HEADERS, page

        return web.Response(text=page(self._document()), content_type="text/html", headers=HEADERS)

    @functools.cached_property
    def _openapi_json(self) -> bytes:
        return to_json(self._document())

    def _document(self) -> Json:
        from dcc_bridges.web.openapi import document

        return document(self._gateway.methods | self._shapes.methods)


def _pinned_caller(request: HttpRequest, via: str) -> Caller:
    caller = caller_of(request, via)
    caller.instance_id = pinned = request.match_info.get("pinned_id")
    if pinned is not None and not MIN_ID_PREFIX <= len(pinned) <= MAX_ID_CHARS:
        raise BusError("bad-request", f"Give an instance's id, or at least {MIN_ID_PREFIX} of its first characters.")
    return caller


async def _flatly(handler: Handler, request: HttpRequest) -> web.StreamResponse:
    try:
        return await handler(request)
    except BusError as error:
        return error_response(error, flat=True)


def query_of(request: HttpRequest) -> Json:
    params = dict(request.query)
    if len(params) < len(request.query):
        repeated = next(name for name in params if len(request.query.getall(name)) > 1)
        raise BusError("bad-request", f"The query gives {repeated[:100]!r} more than once.")
    return params


def _with_whole_numbers(params: Json) -> Json:
    """To JSON Schema 5.0 is an integer, and to msgspec it is not. A tool's own arguments stay as they are."""

    def whole(fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return fields | {
            key: int(value) for key, value in fields.items() if type(value) is float and value.is_integer()
        }

    calls = params.get("calls")
    return dict(whole(params), calls=list(map(whole, calls))) if isinstance(calls, list) else dict(whole(params))


def _respond(result: Json, as_toon: bool, record: Record | None, status: int = 200) -> web.StreamResponse:
    headers = {"x-dcc-mcp-request-id": quote(result["request_id"])} if "request_id" in result else {}
    if "search_id" in result:
        headers["x-dcc-mcp-search-id"] = result["search_id"]
    if record is not None:
        trace_id, flags = record.trace_id, record.trace[2] if record.trace else "01"
        headers["x-dcc-mcp-trace-id"], headers["traceparent"] = trace_id, f"00-{trace_id}-{record.span_id}-{flags}"
    if as_toon:
        body = to_toon(result).encode()
        headers |= _savings(len(to_json(result)), len(body))
        return web.Response(body=body, status=status, headers=headers, content_type="application/toon", charset="utf-8")
    return json_response(result, status, headers)


def _respond_with(statuses: tuple[int, ...], result: Json, as_toon: bool, record: Record | None) -> web.StreamResponse:
    return _respond(result, as_toon, record, statuses[-1 if "dcc.job" in result.get("_meta", ()) else 0])


def _savings(json_bytes: int, toon_bytes: int) -> dict[str, str]:
    """A token counts as four bytes. Where TOON is the longer, nothing is saved."""
    original, returned = (json_bytes + 3) // 4, (toon_bytes + 3) // 4
    saved = max(original - returned, 0)
    facts = {
        "response-format": "toon",
        "token-estimator": "dcc-mcp-byte4-v1",
        "original-bytes": json_bytes,
        "returned-bytes": toon_bytes,
        "original-tokens": original,
        "returned-tokens": returned,
        "saved-tokens": saved,
        "savings-pct": f"{100 * saved / original:.2f}",
    }
    return {f"x-dcc-mcp-{name}": str(value) for name, value in facts.items()}
