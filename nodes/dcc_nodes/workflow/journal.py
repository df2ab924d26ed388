"""What the state file holds of runs: enough to walk a workflow again from its start, and do nothing twice."""

from __future__ import annotations

import asyncio
import sqlite3
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from dcc_bus.errors import BusError
from dcc_nodes import credentials, masking
from dcc_nodes.gateway.access.grants import OWNER, Grant
from dcc_nodes.gateway.memory_only import MemoryOnly
from dcc_nodes.gateway.record import Origin, Record
from dcc_nodes.gateway.requests import Caller, Json
from dcc_nodes.gateway.store import Store
from dcc_nodes.workflow.hiding import hidden, without_screen

KEEP_RUNS_SECS = 7 * 86400
MAX_ENDED_RUNS = 1000
MAX_SHARED_ENTRIES = 100_000  # Of each of the scopes below.

# Entries that belong to no run.
GLOBAL_KEYS, DELIVERIES, FIRES = "keys", "deliveries", "fires"


class RunRecord(Struct, kw_only=True):
    id: str
    name: str
    source: str | Json  # Empty once a run whose spec holds a secret has ended.
    file: str
    spec_hash: str
    inputs: Json
    origin: Origin
    pinned_instance: str | None
    pinned_dcc: str | None
    hosts: dict[str, str]  # The instance that each `dcc` has come to mean. "" is for steps that name none.
    created_at: float
    schedule_id: str | None = None
    parent_job_id: str | None = None
    status: str = "running"
    completed_at: float | None = None
    error: Json | None = None
    steps: dict[str, Json] = {}  # How far each has got, for those who ask.
    resumes: int = 0
    forced: dict[str, int] = {}  # Steps to do again, each with the resume that asked for it.
    secrets_erased: bool = False
    spec_holds_secret: bool = False

    @property
    def grant(self) -> Grant:
        """Whoever resumes or approves the run, its steps have the scope of the token that started it."""
        return self.origin.grant or OWNER

    def caller(self) -> Caller:
        origin = self.origin
        caller = Caller("workflow", self.id, origin.principal, None, origin.agent_id, origin.session_id)
        caller.instance_id, caller.dcc = self.pinned_instance, self.pinned_dcc
        caller.link = origin.link if origin.is_distinct else self.id  # A run can always undo its own steps.
        caller.grant = self.grant
        return caller

    def is_open_to(self, caller: Caller) -> bool:
        """A run acts as whoever started it, so nobody who may reach less than they could may touch it."""
        return (
            (caller.grant.sees_work_of(self.origin.principal) or "approve" in caller.grant.rights)
            and caller.grant.covers(self.grant)
            and (self.pinned_instance or "").startswith((caller.instance_id or "").lower())
            and caller.dcc in (None, self.pinned_dcc)
        )


def masked_inputs(inputs: Json) -> Json:
    secrets = masking.secrets_in(inputs)
    return {name: masking.without(value, secrets) for name, value in inputs.items()} if secrets else inputs


class Entry(Struct, omit_defaults=True):
    """One step, in one turn of its loops."""

    resumes: int = 0  # The run's count when this was written.
    serial: int = 1  # Ends the request id. It moves on only once the last call is known to be over.
    tries: int = 0
    since: float | None = None  # When that id was first used, or the approval was asked for.
    in_doubt: bool = False
    error: Json | None = None
    done: bool = False
    output: Any = None
    instance_id: str = ""
    file_refs: list[Any] | None = None
    items_digest: bytes = b""  # Of a foreach, whose turns are known by their numbers alone.
    holder: tuple[str, str] | None = None  # Under an idempotency key: the run and step that have taken it.
    erased: bool = False  # Its output has lost a secret.
    is_screen: bool = False  # Its output is UI control's.
    secrets: tuple[str, ...] = ()  # Another run's, which its output may hold.

    def shown(self, secrets: tuple[str, ...]) -> Any:
        return hidden(without_screen(self.output) if self.is_screen else self.output, secrets)

    def without_secrets(self, secrets: tuple[str, ...]) -> Entry:
        output, error = self.shown(secrets), hidden(self.error, secrets)
        erased = self.erased or _encode(output) != _encode(self.output)
        return msgspec.structs.replace(self, output=output, error=error, erased=erased, secrets=())


_encode = msgspec.msgpack.Encoder().encode
_decode_entry = msgspec.msgpack.Decoder(Entry).decode
_decode_run = msgspec.msgpack.Decoder(RunRecord).decode


class Journal:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._memory = MemoryOnly()  # Specs by their hashes, and what global keys share.
        store.pragma("secure_delete = ON")  # Or the free pages would keep a run's secret inputs.

    def folder(self, run_id: str) -> Path:
        return self._store.path.parent / "workflow-files" / run_id

    def run(self, run_id: str) -> RunRecord | None:
        return next(iter(self._runs("WHERE id = ?", run_id)), None)

    def unfinished(self) -> list[RunRecord]:
        return self._runs("WHERE completed_at IS NULL")

    def latest(self, count: int) -> list[RunRecord]:
        return self._runs("ORDER BY coalesce(completed_at, 1e18) DESC LIMIT ?", count)

    def save(self, run: RunRecord, secrets: tuple[str, ...] | None = None) -> Awaitable[int]:
        """Secrets are kept only while the next daemon would need them to carry on. Give them to have them erased."""
        statement = """INSERT INTO workflow_runs VALUES (?1, ?2, ?3)
            ON CONFLICT (id) DO UPDATE SET completed_at = ?2, record = ?3"""
        if run.completed_at is not None and (masked := masked_inputs(run.inputs)) != run.inputs:
            run = msgspec.structs.replace(run, inputs=masked, secrets_erased=True)
        if run.completed_at is not None and run.spec_holds_secret:
            self._memory.put(run.spec_hash, _encode(run.source))
            run = msgspec.structs.replace(run, source="")
        row = run.id, run.completed_at, _encode(run)

        def save_and_erase(writer: sqlite3.Connection) -> int:
            _erase(writer, run, secrets or ())
            return writer.execute(statement, row).rowcount

        return self._store.write(statement, row) if secrets is None else self._store.transact(save_and_erase)

    def source(self, run: RunRecord) -> str | Json | None:
        kept = self._memory.get(run.spec_hash)
        return run.source or (None if kept is None else msgspec.msgpack.decode(kept))

    async def drop_old_copies(self) -> None:
        """The write-ahead log has each version of a row."""
        with suppress(BusError):  # The store has logged it.
            await self._store.pragma("wal_checkpoint(TRUNCATE)")

    def entry(self, scope: str, name: str) -> Entry | None:
        query = "SELECT entry FROM workflow_entries WHERE scope = ? AND name = ? AND coalesce(expires_at > ?, 1)"
        for (stored,) in self._store.select(query, scope, name, time.time()):
            return _decode_entry(self._memory.get(name.encode() + stored) or stored if scope == GLOBAL_KEYS else stored)
        return None

    def share(self, name: str, entry: Entry, secrets: tuple[str, ...], keep_secs: float) -> Awaitable[int]:
        """Under a global key, which outlasts the run. So only memory has an output that holds a secret."""
        found, safe = credentials.found_in(entry.output), entry
        if found or entry.is_screen or credentials.shown_by(entry.output, secrets):
            safe = entry.without_secrets(secrets + found)
        if safe.erased:
            self._memory.put(name.encode() + _encode(safe), _encode(msgspec.structs.replace(entry, secrets=secrets)))
        return self.note(GLOBAL_KEYS, name, safe, keep_secs)

    def note(self, scope: str, name: str, entry: Entry, keep_secs: float = 0) -> Awaitable[int]:
        return self.note_all(scope, {name: entry}, time.time() + keep_secs if keep_secs else None)

    def note_all(self, scope: str, entries: dict[str, Entry], expires_at: float | None = None) -> Awaitable[int]:
        values = [value for name, entry in entries.items() for value in (scope, name, expires_at, _encode(entry))]
        rows = ", ".join(["(?, ?, ?, ?)"] * len(entries))
        return self._store.write(f"REPLACE INTO workflow_entries VALUES {rows}", values)

    async def prune(self) -> None:
        old = """SELECT id FROM workflow_runs WHERE completed_at < ? OR completed_at <= (SELECT completed_at
            FROM workflow_runs WHERE completed_at > 0 ORDER BY completed_at DESC LIMIT 1 OFFSET ?)"""
        for (run_id,) in self._store.select(old, time.time() - KEEP_RUNS_SECS, MAX_ENDED_RUNS):
            await self._store.write("DELETE FROM workflow_runs WHERE id = ?", (run_id,))  # A trigger takes its entries.
        surplus = """DELETE FROM workflow_entries WHERE scope = ?1 AND (expires_at < ?2 OR rowid <=
            (SELECT rowid FROM workflow_entries WHERE scope = ?1 ORDER BY rowid DESC LIMIT 1 OFFSET ?3))"""
        for scope in (GLOBAL_KEYS, DELIVERIES, FIRES):
            await self._store.write(surplus, (scope, time.time(), MAX_SHARED_ENTRIES))

    def _runs(self, clause: str, *values: Any) -> list[RunRecord]:
        return [
            _decode_run(row[0]) for row in self._store.select(f"SELECT record FROM workflow_runs {clause}", *values)
        ]


def _erase(writer: sqlite3.Connection, run: RunRecord, secrets: tuple[str, ...]) -> None:
    """From the entries of a run that has ended, and from the results that the gateway keeps for its request ids."""
    for (row,) in writer.execute("SELECT rowid FROM workflow_entries WHERE scope = ?", (run.id,)).fetchall():
        (stored,) = writer.execute("SELECT entry FROM workflow_entries WHERE rowid = ?", (row,)).fetchone()
        entry = _decode_entry(stored).without_secrets(secrets)
        writer.execute("UPDATE workflow_entries SET entry = ? WHERE rowid = ?", (_encode(entry), row))
    key = Record("", run.origin, 0, [], request_id=run.id).key
    writer.execute("UPDATE calls SET result = NULL, result_bytes = 0 WHERE key > ?1 || '/' AND key < ?1 || '0'", (key,))


async def patiently(write: Callable[[], Awaitable[int]]) -> None:
    """While the disk is full a run stands still. It could neither go on safely nor record that it had stopped."""
    while True:
        try:
            await write()
        except BusError:
            await asyncio.sleep(1)
        else:
            return
