"""The end of the log files."""

from __future__ import annotations

import asyncio
import logging
from typing import Literal

from msgspec import Struct

from dcc_bridges.admin.routes import Admin
from dcc_bridges.daemon import logs
from dcc_bridges.web.connection import HttpRequest
from dcc_nodes import masking
from dcc_nodes.gateway.audit.filters import Limit, Text
from dcc_nodes.gateway.requests import Json

MAX_MESSAGE_CHARS = 8000


class Wanted(Struct, forbid_unknown_fields=True):
    level: Literal["debug", "info", "warn", "warning", "error"] = "debug"
    q: Text | None = None
    limit: Limit = 200


async def listing(admin: Admin, request: HttpRequest) -> Json:
    found = await asyncio.to_thread(entries, admin.query(request, Wanted))
    return {"total": len(found), "path": str(logs.folder(admin.settings)), "logs": found}


def entries(wanted: Wanted, since: str = "", until: str = "9") -> list[Json]:
    levels, text = logging.getLevelNamesMapping(), (wanted.q or "").casefold()
    chosen = [
        entry
        for entry in logs.entries()
        if levels.get(str(entry["level"]).upper(), logging.ERROR) >= levels[wanted.level.upper()]
        and since <= str(entry["at"]) < until
        and text in f"{entry['logger']} {entry['message']}".casefold()
    ]
    return [
        entry | {"message": masking.mask_text(str(entry["message"]), MAX_MESSAGE_CHARS)}
        for entry in chosen[: wanted.limit]
    ]
