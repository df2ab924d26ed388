"""Audit rows as readers see them: a page of the newest, or all that is known of one call."""

from __future__ import annotations

import sqlite3
from typing import Any

import msgspec

from dcc_nodes.gateway.audit import blocks
from dcc_nodes.gateway.audit.filters import Page
from dcc_nodes.gateway.calls.own_tools import UNDO
from dcc_nodes.gateway.record import own_trace_id, spans_of
from dcc_nodes.gateway.requests import Json
from dcc_nodes.timestamps import timestamp

WRITTEN = (
    *("at", "call_id", "request_id", "via", "principal", "agent_id", "session_id", "dcc_type", "instance_id"),
    *("skill", "tool", "arguments", "status", "error_kind", "message", "started", "duration_ms"),
    *("input_tokens", "output_tokens", "edit", "trace_id", "parent_span_id"),
    *("created_at", "queued_at", "sent_at", "host_secs", "answers"),
)
MAX_RELATED = 100
MAX_LATER_ROWS = 50_000  # That are searched for later edits. Past them, it is left to the host to refuse an undo.
_STORED = ("id", *WRITTEN, "undone")
_FOR_TRACES = {"parent_span_id", "created_at", "queued_at", "sent_at", "host_secs", "answers"}


def shown(row: Json) -> Json:
    fields = row | {
        "at": timestamp(row["at"]),
        "arguments": msgspec.json.decode(row["arguments"]),
        "trace_id": row["trace_id"] or own_trace_id(row["call_id"]),
        "edit": bool(row["edit"]),
        "undone": bool(row.get("undone")),
    }
    for name in _FOR_TRACES:
        del fields[name]
    return fields


def traced(row: Json) -> Json:
    began = row["created_at"]
    spans = [
        {"name": name, "start_ms": round((start - began) * 1e3, 3), "duration_ms": round((end - start) * 1e3, 3)}
        for name, start, end in spans_of(began, row["queued_at"], row["sent_at"], row["host_secs"], row["at"])
    ]
    total_ms = round(max(row["at"] - began, 0) * 1e3, 3)
    return shown(row) | {"spans": spans, "total_ms": total_ms, "parent_span_id": row["parent_span_id"]}


def page(connection: sqlite3.Connection, wanted: Page) -> tuple[list[Json], int | None]:
    """Return stored rows, the newest first, and the cursor for those after them."""
    if wanted.narrows():
        listed = msgspec.json.encode(blocks.newest(connection, wanted)).decode()
        rows = _select(connection, "id IN (SELECT value FROM json_each(?))", listed)
    else:
        rows = _select(connection, "id < ? ORDER BY id DESC LIMIT ?", wanted.cursor or 1 << 62, wanted.limit + 1)
    return rows[: wanted.limit], rows[wanted.limit - 1]["id"] if len(rows) > wanted.limit else None


def traces(rows: list[Json]) -> list[Json]:
    """One for each call. Given the newest rows first, it shows a batch by its first tool."""
    return [traced(row) for row in {row["call_id"]: row for row in rows}.values()]


def call(connection: sqlite3.Connection, name: str) -> Json | None:
    """`name` is a call's id, its request id or its trace id."""
    spelt = f"{name[:10]}-{name[10:].lstrip('0')}"
    ways = ("call_id", name), ("request_id", name), ("trace_id", name), ("call_id", spelt)
    # A repeat of a request id ran nothing, so the first call is the one that is meant.
    latest = "AND (status != 'replayed' OR call_id = ?1) ORDER BY id DESC LIMIT 1"
    found = next((row for column, value in ways for row in _select(connection, f"{column} = ?1 {latest}", value)), None)
    if found is None:
        return None
    rows = _select(connection, "call_id = ?", found["call_id"])[::-1]
    steps = [shown(row) | _outcome(connection, row) for row in rows]
    return traced(rows[0]) | {"steps": steps, "answers": msgspec.json.decode(rows[0]["answers"] or "[]")}


def related(connection: sqlite3.Connection, one: Json) -> list[Json]:
    condition = f"trace_id = ? AND call_id != ? ORDER BY id DESC LIMIT {MAX_RELATED}"
    return traces(_select(connection, condition, one["trace_id"], one["call_id"]))


def is_latest_step(connection: sqlite3.Connection, one: Json) -> bool:
    """Whether every later edit on its host has been undone, and it has not. The artist's own steps are not known."""
    query = f"""SELECT coalesce(min(above) >= 0 AND sum(steps) = 0, 1) FROM (
        SELECT steps, sum(steps) OVER (ORDER BY id) AS above FROM (
            SELECT min(id) AS id, iif(edit, 1, -coalesce(json_extract(arguments, '$.steps'), 1)) AS steps
            FROM audit NOT INDEXED WHERE id BETWEEN :id AND :id + {MAX_LATER_ROWS} AND instance_id = :instance_id
            AND call_id != :call_id AND (edit AND started != 'no' OR tool = :undo AND status = 'success')
            GROUP BY call_id))"""
    return bool(connection.execute(query, one | {"undo": UNDO.name}).fetchone()[0])


def _outcome(connection: sqlite3.Connection, row: Json) -> Json:
    stored = connection.execute("SELECT result FROM audit_results WHERE row = ?", (row["id"],)).fetchone()
    kept = msgspec.json.decode(stored[0]) if stored else {}
    query = "SELECT id, mime_type, length(data) FROM audit_pictures WHERE row = ?"
    pictures = [
        {"path": f"calls/{row['call_id']}/pictures/{number}", "mime_type": mime_type, "size_bytes": size}
        for number, mime_type, size in connection.execute(query, (row["id"],))
    ]
    output, stdout, changes = kept.get("output"), kept.get("stdout"), kept.get("changes")
    return {"result": output, "stdout": stdout, "changes": changes, "pictures": pictures}


def _select(connection: sqlite3.Connection, condition: str, *values: Any) -> list[Json]:
    """As one value, since Python gives the GIL up and waits for it again at each row."""
    query = f"SELECT json_group_array(json_array({', '.join(_STORED)})) FROM (SELECT * FROM audit WHERE {condition})"
    rows = msgspec.json.decode(connection.execute(query, values).fetchone()[0])
    return [dict(zip(_STORED, row, strict=True)) for row in sorted(rows, reverse=True)]
