"""What agents report about tools that got in their way. It stays on this machine, and outlives the host it is about."""

from __future__ import annotations

import sqlite3
import time
import uuid
from collections.abc import Callable
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from dcc_bus.errors import BusError
from dcc_nodes.gateway.audit.filters import RANGE_SECS
from dcc_nodes.gateway.offers.own_resources import EVENTS
from dcc_nodes.gateway.requests import Caller, Json, Name
from dcc_nodes.gateway.services import finding
from dcc_nodes.gateway.store import Store
from dcc_nodes.host import findings
from dcc_nodes.masking import MASK, redact
from dcc_nodes.timestamps import timestamp

MAX_TEXT_CHARS = 4000
MAX_ENTRY_BYTES = 128 << 10

Prose = Annotated[str, Meta(min_length=1, max_length=MAX_TEXT_CHARS)]
Severity = Literal["blocked", "workaround_found", "suggestion"]


class FeedbackRequest(Struct):
    tool_name: Name
    intent: Prose
    blocker: Prose
    severity: Severity
    attempt: Annotated[str, Meta(max_length=MAX_TEXT_CHARS)] | None = None
    dcc_type: Name | None = None
    instance_id: Name | None = None
    request_id: Name | None = None
    job_id: Name | None = None


class FeedbackQuery(Struct):
    range: Literal["1h", "24h", "7d", "all"] = "all"
    dcc_type: Name | None = None
    dcc: Name | None = None
    severity: Literal["blocked", "blocker", "degraded", "workaround_found", "suggestion"] | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100

    def since(self) -> float:
        return time.time() - RANGE_SECS.get(self.range, float("inf"))

    def wants(self, dcc: str | None, severity: str) -> bool:
        """Plain feedback says `blocked` where a finding says `blocker`. Either finds both."""
        wanted_dcc = self.dcc_type or self.dcc
        return (not wanted_dcc or wanted_dcc.lower() == (dcc or "").lower()) and (
            not self.severity or self.severity == severity or {self.severity, severity} == {"blocked", "blocker"}
        )


_MATCHING = """SELECT entry, count(*) OVER () FROM feedback
    WHERE at >= ? AND wanted(json_extract(entry, '$.dcc_type'), json_extract(entry, '$.severity'))
    ORDER BY rowid DESC LIMIT ?"""


class Feedback:
    def __init__(self, store: Store, publish: Callable[[str, Json], None]) -> None:
        self._store = store
        self._publish = publish

    async def record(self, request: FeedbackRequest | finding.Finding, caller: Caller) -> Json:
        now = time.time()
        receipt = {"feedback_id": str(uuid.uuid4()), "recorded_at": timestamp(now)}
        said = msgspec.to_builtins(request) | {"agent_id": caller.agent_id, "session_id": caller.session_id}
        entry = receipt | _masked({key: value for key, value in said.items() if value not in (None, "")})
        as_json = msgspec.json.encode(entry)
        if len(as_json) > MAX_ENTRY_BYTES:
            raise BusError("invalid-feedback", f"The report is over {MAX_ENTRY_BYTES >> 10} KiB. Shorten `repro`.")
        await self._store.write("INSERT INTO feedback VALUES (?, ?)", (now, as_json.decode()))
        self._publish("feedback.recorded", entry)
        return {"ok": True, "success": True, **receipt, "event_resource_uri": EVENTS}

    async def latest(self, query: FeedbackQuery, caller: Caller) -> Json:
        def read(connection: sqlite3.Connection) -> Json:
            connection.create_function("wanted", 2, query.wants)
            rows = connection.execute(_MATCHING, (query.since(), query.limit)).fetchall()
            return listing(query, [msgspec.json.decode(entry) for entry, _ in rows], rows[0][1] if rows else 0)

        return await self._store.read(read)


def listing(query: FeedbackQuery, stored: list[Json], total_stored: int) -> Json:
    """Merge the stored reports with the files that failed starts have left."""
    left, skipped = [], 0
    for path in reversed(findings.files()[-findings.MAX_FILES :]):
        try:
            found, at = finding.read(path)[0], path.stat().st_mtime
        except (BusError, OSError):
            skipped += 1
            continue
        if at >= query.since() and query.wants(found.dcc_type, found.severity):
            receipt = {"feedback_id": path.stem, "recorded_at": timestamp(at), "path": str(path)}
            left.append(receipt | _masked(found))
    entries = sorted([*stored, *left], key=lambda entry: entry["recorded_at"], reverse=True)[: query.limit]
    return {"total": total_stored + len(left), "count": len(entries), "skipped": skipped, "entries": entries}


def _masked(report: object) -> Json:
    masked: Json = msgspec.json.decode(redact(MASK, msgspec.json.encode(report), "")[0])
    return masked
