"""The audit record: one row for each tool that ran or was refused, and the statistics drawn from the rows."""

from __future__ import annotations

import asyncio
import logging
import sqlite3
import statistics
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec

from dcc_nodes.gateway import masking
from dcc_nodes.gateway.record import Record, timestamp
from dcc_nodes.gateway.requests import AuditRequest, Json, StatsRequest
from dcc_nodes.gateway.store import Store
from dcc_nodes.host.results import failed

log = logging.getLogger(__name__)

COLUMNS = 17
MAX_UNWRITTEN_ROWS = 20_000  # While the disk is full, which also stops edits.
RANGE_SECS = {"1h": 3600, "24h": 86400, "7d": 7 * 86400}

# One statement for all rows: `executemany` would fight the event loop for the GIL once per row.
_VALUES = ", ".join(f"json_extract(value, '$[{column}]')" for column in range(COLUMNS))
_INSERT = f"INSERT INTO audit SELECT {_VALUES} FROM json_each(?)"
_STARTED = {True: "yes", False: "no"}

Verdict = tuple[str, str | None, str, str]  # The status, the kind of error, its message, and whether it started.
_SUCCESS: Verdict = ("success", None, "", "yes")


class Finished(msgspec.Struct, gc=False):
    record: Record
    at: float
    verdicts: list[Verdict]  # One for each step.
    result_bytes: int


class Audit:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._noted: list[Finished] = []
        self.listeners: list[Callable[[list[Finished]], None]] = []  # Called on the event loop, at each flush.
        self._rows: list[tuple[Any, ...]] = []  # Those whose write failed.

    def note(self, record: Record, result: Json | None = None, size: int = 0, replayed: bool = False) -> None:
        """Keep only the verdicts for now. Rows are built many at a time, when no caller is waiting."""
        verdicts: list[Verdict]
        if replayed:
            verdicts = [("replayed", None, "", "no")] * len(record.steps)
        elif record.error is None and not record.tool_failed and record.method != "batch":
            verdicts = [_SUCCESS]
        else:
            verdicts = [_verdict(record, result, position) for position in range(len(record.steps))]
        self._noted.append(Finished(record, record.completed_at or time.time(), verdicts, size))

    def flush(self) -> asyncio.Future[int] | None:
        rows, self._rows = self._rows, []
        noted, self._noted = self._noted, []
        for listener in self.listeners if noted else ():
            try:
                listener(noted)
            except Exception:
                log.exception("A listener to the audit failed")
        for record, at, verdicts, _ in map(msgspec.structs.astuple, noted):
            origin, target = record.origin, record.target
            who = at, record.id, record.request_id, origin.via, origin.principal, origin.agent_id, origin.session_id
            duration_ms = round((at - record.created_at) * 1e3 / len(verdicts), 3)
            for step, verdict in zip(record.steps, verdicts, strict=True):
                what = target.dcc_type, target.instance_id, step.skill, step.tool, step.arguments
                rows.append((*who, *what, *verdict, duration_ms))
        if not rows:
            return None

        def keep_if_failed(written: asyncio.Future[int]) -> None:
            if not written.cancelled() and written.exception():
                self._rows = [*rows, *self._rows][:MAX_UNWRITTEN_ROWS]

        writing = self._store.write(_INSERT, (msgspec.json.encode(rows).decode(),))
        writing.add_done_callback(keep_if_failed)
        return writing

    async def calls(self, request: AuditRequest) -> Json:
        def read(connection: sqlite3.Connection) -> Json:
            connection.row_factory = sqlite3.Row
            rows = _select(connection, "*", request, f"ORDER BY rowid DESC LIMIT {request.limit}")
            calls = [
                {**row, "at": timestamp(row["at"]), "arguments": msgspec.json.decode(row["arguments"])} for row in rows
            ]
            return {"total": len(calls), "calls": calls}

        await self._settle()
        return await self._store.read(read)

    async def stats(self, request: StatsRequest) -> Json:
        def read(connection: sqlite3.Connection) -> Json:
            columns = "status, duration_ms, tool, instance_id, agent_id, error_kind"
            rows = _select(connection, columns, request, "AND status != 'replayed'")
            succeeded = sum(row[0] == "success" for row in rows)
            return {
                "range": request.range,
                "total_calls": len(rows),
                "successful_calls": succeeded,
                "failed_calls": len(rows) - succeeded,
                "success_rate": round(100 * succeeded / len(rows), 2) if rows else 0,
                "latency_ms": _latency(sorted(row[1] for row in rows) or [0]),
                **{name: _top(rows, 2 + offset) for offset, name in enumerate(_TOP_LISTS)},
                "stats_coverage": {"configured_route_recorded": True, "excluded_routes": []},
            }

        await self._settle()
        return await self._store.read(read)

    async def _settle(self) -> None:
        self.flush()
        await asyncio.wait([self._store.barrier()])


def _verdict(record: Record, result: Json | None, position: int) -> Verdict:
    step = record.steps[position]
    results = [] if result is None else record.step_results(result)
    error = record.error or (step.refusal if position < len(results) else None)
    if error is not None:
        started = _STARTED.get(error["started"], "unknown")
        return "failure", error["kind"], masking.message(error["message"], step.arguments), started
    assert result is not None
    if position >= len(results):
        return "failure", "skipped", "", "no"
    output = results[position].get("output")
    if failed(output):
        return "failure", "tool-error", masking.message(str(output.get("message")), step.arguments), "yes"  # type: ignore[union-attr]
    return ("failure", "rolled-back", "", "yes") if (result.get("rollback") or {}).get("rolled_back") else _SUCCESS


_TOP_LISTS = ("top_tools", "top_instances", "top_agents", "top_errors")
_FILTERS = {
    "dcc_type": "dcc_type = lower(:dcc_type)",
    "skill": "replace(lower(skill), '_', '-') = replace(lower(:skill), '_', '-')",
    "tool": "(tool = :tool OR substr(tool, -length(:tool) - 2) = '__' || :tool)",
    "status": "status = :status",
    "instance_id": "substr(instance_id, 1, length(:instance_id)) = :instance_id",
    "session_id": "session_id = :session_id",
}


def _select(connection: sqlite3.Connection, columns: str, request: StatsRequest, tail: str) -> list[Any]:
    values = msgspec.structs.asdict(request) | {"since": time.time() - RANGE_SECS.get(request.range, float("inf"))}
    if request.tool:
        values["tool"] = request.tool.rpartition(".")[2]
    conditions = "".join(f" AND {condition}" for name, condition in _FILTERS.items() if values[name])
    return connection.execute(f"SELECT {columns} FROM audit WHERE at >= :since{conditions} {tail}", values).fetchall()


def _latency(ordered: list[float]) -> Json:
    percentiles = {f"p{rank}_ms": ordered[(len(ordered) * rank - 1) // 100] for rank in (50, 95, 99)}
    return {"min_ms": ordered[0], "max_ms": ordered[-1], "mean_ms": round(statistics.fmean(ordered), 3), **percentiles}


def _top(rows: list[Any], column: int) -> list[Json]:
    counts = Counter(row[column] for row in rows if row[column])
    return [{"name": name, "count": count} for name, count in counts.most_common(10)]
