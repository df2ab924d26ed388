"""Charts, sessions and exports."""

from __future__ import annotations

import csv
import io
from typing import Any, Literal

import msgspec
from aiohttp import web

from dcc_bridges.admin.routes import Admin, not_found
from dcc_bridges.encoding import to_json
from dcc_bridges.web.connection import HttpRequest
from dcc_nodes.gateway import requests
from dcc_nodes.gateway.audit.filters import Calendar, Filters, Page, Series
from dcc_nodes.gateway.audit.rows import shown
from dcc_nodes.gateway.requests import Json

EXPORTED_AT_ONCE = 250
_CSV_COLUMNS = (
    *("at", "call_id", "request_id", "trace_id", "via", "principal", "agent_id", "session_id", "dcc_type"),
    *("instance_id", "skill", "tool", "status", "error_kind", "message", "started", "duration_ms"),
    *("input_tokens", "output_tokens", "arguments"),
)
_FORMULA_STARTS = (*"=+-@", *"\uff1d\uff0b\uff0d\uff20")  # Some locales take the full-width forms too.


class _Export(Filters):
    format: Literal["csv", "jsonl"] = "csv"


async def timeseries(admin: Admin, request: HttpRequest) -> Json:
    return await admin.gateway.audit.stats(admin.query(request, Series), "timeseries")


async def heatmap(admin: Admin, request: HttpRequest) -> Json:
    return await admin.gateway.audit.stats(admin.query(request, Calendar), "heatmap")


async def sessions(admin: Admin, request: HttpRequest) -> Json:
    return await admin.gateway.audit.stats(admin.query(request, Page), "sessions")


async def session(admin: Admin, request: HttpRequest) -> Json:
    named, audit = dict(request.match_info), admin.gateway.audit
    calls = (await audit.calls(requests.parse(named, Page)))["calls"]
    if not calls:
        raise not_found("session", named["session_id"])
    return named | {"stats": await audit.stats(Filters(session_id=named["session_id"])), "calls": calls}


async def export(admin: Admin, request: HttpRequest) -> web.StreamResponse:
    """A page at a time, so that a million rows take no more memory than a few."""
    filters = msgspec.structs.asdict(admin.query(request, _Export))
    kind = filters.pop("format")
    wanted = Page(**filters, limit=EXPORTED_AT_ONCE)

    def as_text(rows: list[Json]) -> bytes:
        if kind == "jsonl":
            return b"".join(to_json(row) + b"\n" for row in map(shown, rows))
        return _csv([[_cell(row[name]) for name in _CSV_COLUMNS] for row in map(shown, rows)])

    text, wanted.cursor = await admin.gateway.audit.page(wanted, as_text)
    response = web.StreamResponse(headers={"Content-Disposition": f'attachment; filename="calls.{kind}"'})
    response.content_type, response.charset = "text/csv" if kind == "csv" else "application/x-ndjson", "utf-8"
    await response.prepare(request)
    # Without a byte order mark, Excel reads the file in the system's code page.
    await response.write(b"\xef\xbb\xbf" + _csv([_CSV_COLUMNS]) + text if kind == "csv" else text)
    while wanted.cursor is not None:
        text, wanted.cursor = await admin.gateway.audit.page(wanted, as_text)
        await response.write(text)
    return response


def _csv(rows: list[Any]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list):
        return to_json(value).decode()
    if isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))):
        return f"'{value}"
    return value
