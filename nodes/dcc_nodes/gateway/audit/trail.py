"""The audit record: one row for each tool that ran or was refused."""

from __future__ import annotations

import asyncio
import functools
import logging
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from dcc_bus.errors import BusError
from dcc_nodes import limits
from dcc_nodes.gateway.audit import blocks, kept_results
from dcc_nodes.gateway.audit.filters import Filters, Page
from dcc_nodes.gateway.audit.rows import WRITTEN, page, shown
from dcc_nodes.gateway.record import Record, storable_message
from dcc_nodes.gateway.requests import Json
from dcc_nodes.gateway.store import Store, Value
from dcc_nodes.host.results import failed

if TYPE_CHECKING:
    from dcc_nodes.gateway.audit.files import AuditFiles

log = logging.getLogger(__name__)

MAX_UNWRITTEN_ROWS = 20_000  # While the disk is full, which also stops edits.
MAX_HELD_BYTES = 256 << 10  # Of results that wait for the next flush.

# Many rows in a statement: `executemany` would fight the event loop for the GIL once per row.
_ROW = f"({', '.join('?' * len(WRITTEN))})"
_INSERTS = {
    count: f"INSERT INTO audit ({', '.join(WRITTEN)}) VALUES {', '.join([_ROW] * count)}" for count in (32, 4, 1)
}
_INSERT_RESULTS = "INSERT OR REPLACE INTO audit_results SELECT NULL, ? + key, value FROM json_each(?)"
_NULL = float("nan")  # SQLite stores it as NULL. For each None, sqlite3 would search for an adapter.
_STARTED = {True: "yes", False: "no"}

Verdict = tuple[str, str | None, str, str]  # The status, the kind of error, its message, and whether it started.
_SUCCESS: Verdict = ("success", None, "", "yes")
Kept = dict[int, tuple[str, list[kept_results.Picture]]]  # By the place of the row among those being written.


class Finished(msgspec.Struct, gc=False):
    record: Record
    at: float
    verdicts: list[Verdict]  # One for each step.
    result_bytes: int
    argument_bytes: int = 0
    rolled_back: bool = False
    result: Json | None = None  # Only until the flush, and only if it is to be kept.


class Audit:
    files: AuditFiles | None = None

    def __init__(self, store: Store) -> None:
        self._store = store
        self._noted: list[Finished] = []
        self.listeners: list[Callable[[list[Finished]], None]] = []  # Called on the event loop, at each flush.
        self._rows: list[tuple[Any, ...]] = []  # Those whose write failed.
        self._second = self._kept_this_second = self._held_bytes = 0
        self._open_block = -1
        self._sealing: asyncio.Task[None] | None = None
        self._counting = asyncio.Lock()  # Several threads at once would crowd the event loop out of the GIL.

    def note(
        self, record: Record, result: Json | None = None, size: int = 0, sent: int = 0, replayed: bool = False
    ) -> None:
        """Keep only the verdicts for now. Rows are built many at a time, when no caller is waiting."""
        verdicts: list[Verdict]
        if replayed:
            verdicts = [("replayed", None, "", "no")] * len(record.steps)
        elif record.error is None and not record.tool_failed and record.method != "batch":
            verdicts = [_SUCCESS]
        else:
            verdicts = [_verdict(record, result, position) for position in range(len(record.steps))]
        at = record.completed_at or time.time()
        self._noted.append(finished := Finished(record, at, verdicts, size, sent))
        if record.method == "batch" and result is not None:
            finished.rolled_back = _rolled_back(result)
        if int(at) != self._second:
            self._second, self._kept_this_second = int(at), 0
        if result and self._kept_this_second < limits.MAX_RESULTS_KEPT_PER_SEC:
            finished.result = result
            self._kept_this_second += len(verdicts)
            self._held_bytes += size
            if self._held_bytes > MAX_HELD_BYTES:
                asyncio.get_running_loop().call_soon(self.flush)

    def flush(self) -> asyncio.Future[int] | None:
        noted, self._noted, self._held_bytes = self._noted, [], 0
        rows, self._rows = self._rows, []
        retried = len(rows)
        kept: Kept = {}
        for finished in noted:
            _add_rows(finished, rows, kept)
        for listener in self.listeners if noted else ():
            try:
                listener(noted)
            except Exception:
                log.exception("A listener to the audit failed")
        if not rows:
            return None
        if self.files is not None:
            self.files.add(rows[retried:])

        def after(written: asyncio.Future[int]) -> None:
            if written.cancelled():
                return
            if written.exception():
                self._rows = [*rows, *self._rows][:MAX_UNWRITTEN_ROWS]
            elif (block := written.result() // blocks.ROWS) != self._open_block and self._sealing is None:
                self._open_block, self._sealing = block, asyncio.create_task(self._seal())

        writing = self._store.transact(functools.partial(_write, rows, kept))
        writing.add_done_callback(after)
        return writing

    async def read(self, reading: Callable[[sqlite3.Connection], Value]) -> Value:
        """It sees every call that has ended."""
        await self._settle()
        return await self._store.read(reading)

    async def page(self, wanted: Page, show: Callable[[list[Json]], Value]) -> tuple[Value, int | None]:
        """Return what `show` makes of a page of stored rows, off the event loop, and the next page's cursor."""

        def read(connection: sqlite3.Connection) -> tuple[Value, int | None]:
            rows, cursor = page(connection, wanted)
            return show(rows), cursor

        return await self.read(read)

    async def calls(self, wanted: Page) -> Json:
        calls, cursor = await self.page(wanted, lambda rows: list(map(shown, rows)))
        return {"total": len(calls), "calls": calls, "next_cursor": cursor}

    def row_count(self) -> int:
        """The ids have no gaps, and counting would read every row."""
        query = "SELECT coalesce((SELECT max(id) FROM audit) - (SELECT min(id) FROM audit) + 1, 0)"
        return int(self._store.select(query)[0][0])

    async def stats(self, filters: Filters, query: str = "stats") -> Json:
        """`query` is one of those in `statistics`."""
        from dcc_nodes.gateway.audit import statistics

        count: Callable[..., Json] = getattr(statistics, query)
        async with self._counting:
            return await self.read(lambda connection: count(connection, filters))

    async def close(self) -> None:
        await self._settle()
        if self._sealing is not None:
            await self._sealing

    async def _settle(self) -> None:
        self.flush()
        await asyncio.wait([self._store.barrier()])

    async def _seal(self) -> None:
        with suppress(BusError):  # A block that is not stored is only slower to read, and is tried again with the next.
            while block := await self._store.read(blocks.next_to_seal):
                await self._store.write(blocks.SEAL, block)
        self._sealing = None


def _add_rows(finished: Finished, rows: list[tuple[Any, ...]], kept: Kept) -> None:
    record, at, count = finished.record, finished.at, len(finished.verdicts)
    origin, target, received = record.origin, record.target, finished.result_bytes
    if finished.result is not None:
        results, finished.result = record.step_results(finished.result), None
        for place, (step, result) in enumerate(zip(record.steps, results, strict=False), len(rows)):
            if result and (outcome := kept_results.keep(step, result, finished.result_bytes)):
                kept[place] = outcome
                received = max(received - sum(len(data) for _, data in outcome[1]), len(outcome[0]))
    who = at, record.id, record.request_id, origin.via, origin.principal, origin.agent_id, origin.session_id
    trace_id, parent_span_id, _ = record.trace or (None, None, None)
    is_edit = record.lane == "edit" and record.method in ("run", "batch") and record.sent_at is not None
    shared = (
        round((at - record.created_at) * 1e6 / count) / 1e3,
        (finished.argument_bytes // count + 3) // 4,
        (received // count + 3) // 4,
        int(is_edit and not finished.rolled_back),
        trace_id,
        parent_span_id,
        record.created_at,
        record.queued_at,
        record.sent_at,
        record.host_secs,
        msgspec.json.encode(record.answers).decode() if record.answers else None,
    )
    for step, verdict in zip(record.steps, finished.verdicts, strict=True):
        rows.append(
            (*who, target.dcc_type, target.instance_id, step.skill, step.tool, step.arguments, *verdict, *shared)
        )


def _write(rows: list[tuple[Any, ...]], kept: Kept, connection: sqlite3.Connection) -> int:
    """Return the last row's id."""
    done = last = 0
    for count, statement in _INSERTS.items():
        while done + count <= len(rows):
            values = [_NULL if value is None else value for row in rows[done : done + count] for value in row]
            last = connection.execute(statement, values).lastrowid or 0
            done += count
    first = last - done + 1
    if kept:
        texts = msgspec.json.encode({place: text for place, (text, _) in kept.items()})
        connection.execute(_INSERT_RESULTS, (first, texts.decode()))
    for place, (_, pictures) in kept.items():
        for picture in pictures:
            connection.execute("INSERT INTO audit_pictures VALUES (NULL, ?, ?, ?)", (first + place, *picture))
    return last


def _verdict(record: Record, result: Json | None, position: int) -> Verdict:
    step = record.steps[position]
    results = [] if result is None else record.step_results(result)
    error = record.error or (step.refusal if position < len(results) else None)
    if error is not None:
        started = _STARTED.get(error["started"], "unknown")
        return (
            "failure",
            error["kind"],
            storable_message(error["message"], record.steps if record.error else [step]),
            started,
        )
    assert result is not None
    if position >= len(results):
        return "failure", "skipped", "", "no"
    output = results[position].get("output")
    if failed(output):
        return "failure", "tool-error", storable_message(str(output.get("message")), [step]), "yes"  # type: ignore[union-attr]
    return ("failure", "rolled-back", "", "yes") if _rolled_back(result) else _SUCCESS


def _rolled_back(result: Json) -> bool:
    return isinstance(rollback := result.get("rollback"), dict) and bool(rollback.get("rolled_back"))
