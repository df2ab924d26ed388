"""The state file: one SQLite database, written on a thread of its own in the order that writes were asked for."""

from __future__ import annotations

import asyncio
import logging
import queue
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from dcc_bus.errors import BusError
from dcc_nodes import limits
from dcc_nodes.gateway import schema
from dcc_nodes.gateway.audit import blocks
from dcc_nodes.gateway.memory_only import MemoryOnly
from dcc_nodes.gateway.record import Record
from dcc_nodes.gateway.requests import Json

log = logging.getLogger(__name__)

CHECKED_WHOLE_BYTES = 32 << 20
IN_MEMORY = b""  # In place of a result.
PRUNED_AT_ONCE = 1000  # Audit rows. An edit's write may have to wait for that many.

_PRUNE = (
    "DELETE FROM calls WHERE completed_at < :now - :keep_secs",
    """DELETE FROM calls WHERE completed_at <=
       (SELECT completed_at FROM calls WHERE completed_at > 0 ORDER BY completed_at DESC LIMIT 1 OFFSET :max_calls)""",
    # Only the result goes, so that the request id still keeps the call from running again.
    """UPDATE calls SET result = NULL, result_bytes = 0 WHERE rowid IN (SELECT rowid FROM (
           SELECT rowid, sum(result_bytes) OVER (ORDER BY completed_at DESC) AS total FROM calls WHERE result_bytes > 0
           AND (SELECT sum(result_bytes) FROM calls) > :max_bytes) WHERE total > :max_bytes)""",
    "DELETE FROM audit_results WHERE id <= (SELECT max(id) FROM audit_results) - :max_results",
    """DELETE FROM audit_pictures WHERE id IN (SELECT id FROM (
           SELECT id, sum(max(length(data), 65536)) OVER (ORDER BY id DESC) AS total FROM audit_pictures)
           WHERE total > :max_picture_bytes)""",
    "DELETE FROM feedback WHERE rowid <= (SELECT max(rowid) FROM feedback) - :max_feedback",
    """DELETE FROM instances WHERE left_at < :now - :keep_secs OR left_at <=
       (SELECT left_at FROM instances WHERE left_at > 0 ORDER BY left_at DESC LIMIT 1 OFFSET :max_departed)""",
)
# Each takes only the oldest, so that the ids that are left have no gaps.
_PRUNE_AUDIT = f"""DELETE FROM audit WHERE id < coalesce((SELECT id FROM audit
    WHERE id < (SELECT min(id) FROM audit) + {PRUNED_AT_ONCE} AND at >= :now - :audit_secs
    AND id > (SELECT max(id) FROM audit) - :max_audit
    AND id >= (SELECT coalesce(max(number) + 1, 0) * {blocks.ROWS} FROM (
        SELECT number, sum(stored_bytes) OVER (ORDER BY number DESC) AS total FROM audit_blocks
    ) WHERE total > :max_audit_bytes)
    ORDER BY id LIMIT 1), (SELECT min(id) FROM audit) + {PRUNED_AT_ONCE})"""
_OLDEST = "coalesce((SELECT min(id) FROM audit), 1 << 62)"
_PRUNE_WITH_AUDIT = (
    f"DELETE FROM audit_blocks WHERE number < {_OLDEST} / {blocks.ROWS}",
    f"DELETE FROM audit_results WHERE row < {_OLDEST}",
    f"DELETE FROM audit_pictures WHERE row < {_OLDEST}",
)

Value = TypeVar("Value")
Outcome = tuple[Record, bytes | None, Callable[[], bool]]  # The last searches the reply, on the writer's thread.
_decode_record = msgspec.json.Decoder(Record).decode


class _WriterThread:
    """Runs functions in order. An executor's futures and locks would cost an edit as much as its write does."""

    def __init__(self) -> None:
        self._functions: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self.submit = self._functions.put
        self._thread = threading.Thread(target=self._run, name="state", daemon=True)
        self._thread.start()

    def shutdown(self) -> None:
        self._functions.put(None)
        self._thread.join()

    def _run(self) -> None:
        while (function := self._functions.get()) is not None:
            function()


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.failure: BusError | None = None  # Of the latest write.
        self._damaged = False
        self._memory = MemoryOnly()  # Replies by their calls' ids, and whole records by their stored forms.
        self._thread = _WriterThread()
        self._spare: list[sqlite3.Connection] = []  # For long reads. A new connection parses the schema again.
        try:
            self._open()
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def _open(self) -> None:
        self.path.touch(0o600)
        with closing(self._connect_to_read()) as reader:  # Read first: a file that is not ours must stay as it is.
            version = reader.execute("PRAGMA user_version").fetchone()[0]
            tables = reader.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
            if version > schema.VERSION:
                versions = f"has format {version}, and this release reads up to {schema.VERSION}"
                raise BusError("storage-failed", f"The state file {self.path} {versions}. Upgrade dcc-mcp-bus.")
            if tables and not version:
                raise sqlite3.DatabaseError("it holds another program's tables")
            self._check(reader)
        self._writer = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        # A commit survives the death of this process at once, and a power cut from the next checkpoint.
        self._writer.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 16777216;"
            "PRAGMA cache_size = -512;"
        )
        if version < schema.VERSION:
            schema.upgrade(self._writer, version)
        self._reader = self._connect_to_read()

    def _connect_to_read(self) -> sqlite3.Connection:
        return sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True, isolation_level=None, check_same_thread=False)

    def _check(self, connection: sqlite3.Connection) -> None:
        """A long audit would take seconds. Nothing that runs depends on it, so damage there is left to show in use."""
        scopes = ["1"]
        if self.path.stat().st_size > CHECKED_WHOLE_BYTES:
            query = "SELECT quote(name) FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'audit%'"
            scopes = [name for (name,) in connection.execute(query)]
        for scope in scopes:
            verdict = connection.execute(f"PRAGMA quick_check({scope})").fetchone()[0]
            if verdict != "ok":
                raise sqlite3.DatabaseError(" ".join(verdict.split())[:300])

    def close(self) -> None:
        self._thread.shutdown()
        for connection in (*self._spare, self._reader, self._writer):
            connection.close()

    def write(self, statement: str, values: Sequence[Any] | Json = ()) -> asyncio.Future[int]:
        """Return a future for the number of rows changed, or `BusError`. Cancelling it does not stop the write."""
        return self._on_thread(lambda: self._writer.execute(statement, values).rowcount)

    def transact(self, writing: Callable[[sqlite3.Connection], Value]) -> asyncio.Future[Value]:
        """Like `write`, for several statements that stand or fall together."""

        def run() -> Value:
            with self._writer:
                self._writer.execute("BEGIN")
                return writing(self._writer)

        return self._on_thread(run)

    def probe(self) -> None:
        """Write something, to learn whether a failure has passed."""
        self.write(f"PRAGMA user_version = {schema.VERSION}")

    def pragma(self, setting: str) -> asyncio.Future[Any]:
        return self._on_thread(lambda: self._writer.execute(f"PRAGMA {setting}").fetchall(), proves_health=False)

    def barrier(self) -> asyncio.Future[None]:
        """Return a future that is done when all earlier writes are."""
        return self._on_thread(lambda: None, proves_health=False)

    async def read(self, reading: Callable[[sqlite3.Connection], Value]) -> Value:
        """Run a long read off the event loop, on a connection of its own so that it delays no write."""

        def run() -> Value:
            try:
                with self._snapshot() as connection:
                    return reading(connection)
            except sqlite3.Error as error:
                raise self._explain(error) from None
            except msgspec.DecodeError as error:
                raise BusError("storage-failed", f"Part of {self.path} cannot be read: {error}.") from None

        return await asyncio.to_thread(run)

    @contextmanager
    def _snapshot(self) -> Iterator[sqlite3.Connection]:
        try:
            connection = self._spare.pop()
        except IndexError:
            connection = self._connect_to_read()
        try:
            connection.executescript("PRAGMA cache_size = -256; BEGIN")
            yield connection
            connection.rollback()
        except BaseException:
            connection.close()
            raise
        if self._spare:
            connection.close()
        else:
            self._spare.append(connection)

    def save(self, record: Record) -> asyncio.Future[int]:
        return self._on_thread(self._saving(record))

    def save_all(self, calls: Sequence[tuple[Record, bytes | None] | Outcome]) -> asyncio.Future[int]:
        """Store calls with their hosts' replies, in one transaction."""
        writes = [self._saving(*call) for call in calls]
        return self.transact(lambda _: sum(write() for write in writes))

    def _saving(
        self, record: Record, reply: bytes | None = None, is_secret: Callable[[], bool] = lambda: False
    ) -> Callable[[], int]:
        """Return the write of a record as it is now. What holds a secret stays in memory."""
        if record.never_started and not record.job:  # It gives its request id up, so that it can be retried.
            return lambda: self._writer.execute("DELETE FROM calls WHERE id = ?", (record.id,)).rowcount
        key = None if record.never_started or record.request_id is None else record.key
        head, safe = (record.id, key, bool(record.job), record.completed_at), record.storable()
        stored = msgspec.json.encode(safe)
        whole = msgspec.json.encode(record) if safe is not record and record.completed_at else None

        def write() -> int:
            result = reply
            if whole:
                self._memory.put(stored, whole)
            if reply and is_secret():
                self._memory.put(record.id, reply)
                result = IN_MEMORY
            statement = "INSERT OR REPLACE INTO calls VALUES (?, ?, ?, ?, ?, ?, ?)"
            return self._writer.execute(statement, (*head, len(result or b""), stored, result)).rowcount

        return write

    def by_key(self, key: str) -> Record | None:
        return next(iter(self._records("key = ?", key)), None)

    def job(self, job_id: str) -> Record | None:
        return next(iter(self._records("id = ? AND is_job", job_id)), None)

    def by_id(self, call_id: str) -> Record | None:
        return next(iter(self._records("id = ?", call_id)), None)

    def unfinished(self) -> list[Record]:
        return self._records("completed_at IS NULL ORDER BY rowid")

    def ended_jobs(self, connection: sqlite3.Connection, limit: int) -> list[Record]:
        query = "SELECT record FROM calls INDEXED BY jobs_by_age WHERE is_job AND completed_at > 0"
        rows = connection.execute(f"{query} ORDER BY completed_at DESC LIMIT ?", (limit,))
        return [_decode_record(row[0]) for row in rows]

    async def result(self, call_id: str) -> bytes | None:
        query = "SELECT result FROM calls WHERE id = ?"
        row = await self.read(lambda connection: connection.execute(query, (call_id,)).fetchone())
        return row and (self._memory.get(call_id) if row[0] == IN_MEMORY else row[0])

    def instances(self) -> list[bytes]:
        return [row[0] for row in self.select("SELECT record FROM instances ORDER BY left_at")]

    def prune(self) -> asyncio.Future[int]:
        bounds = {
            "now": time.time(),
            "keep_secs": limits.KEEP_OUTCOMES_SECS,
            "max_calls": limits.MAX_OUTCOMES,
            "max_bytes": limits.MAX_OUTCOME_BYTES,
            "max_audit": limits.MAX_AUDIT_ROWS,
            "max_audit_bytes": limits.MAX_AUDIT_BYTES,
            "max_results": limits.MAX_KEPT_RESULTS,
            "max_picture_bytes": limits.MAX_KEPT_PICTURES_BYTES,
            "audit_secs": limits.KEEP_AUDIT_SECS,
            "max_feedback": limits.MAX_FEEDBACK_ENTRIES,
            "max_departed": limits.MAX_DEPARTED,
        }

        def run() -> None:
            for statement in _PRUNE:
                self._writer.execute(statement, bounds)

        def prune_audit(writer: sqlite3.Connection) -> int:
            removed = writer.execute(_PRUNE_AUDIT, bounds).rowcount
            for statement in _PRUNE_WITH_AUDIT if removed else ():
                writer.execute(statement)
            return removed

        def go_on(last: asyncio.Future[int]) -> None:
            if not last.cancelled() and last.exception() is None and last.result() == PRUNED_AT_ONCE:
                self.transact(prune_audit).add_done_callback(go_on)

        self._on_thread(run, proves_health=False)
        pruning = self.transact(prune_audit)
        pruning.add_done_callback(go_on)
        return pruning

    def _records(self, condition: str, *values: Any) -> list[Record]:
        rows = self.select(f"SELECT record FROM calls WHERE {condition}", *values)
        try:
            return [_decode_record(self._memory.get(row[0]) or row[0]) for row in rows]
        except msgspec.MsgspecError as error:
            raise self._explain(sqlite3.DatabaseError(error)) from None

    def select(self, query: str, *values: Any) -> list[Any]:
        """Look up by an index on the event loop: it takes microseconds, and never waits for the writer."""
        try:
            return self._reader.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def _on_thread(self, writing: Callable[[], Value], proves_health: bool = True) -> asyncio.Future[Value]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Value] = loop.create_future()

        def succeed(value: Value) -> None:
            if not future.cancelled():
                future.set_result(value)

        def fail(error: BusError) -> None:
            if not future.cancelled():
                future.set_exception(error)
                future.exception()  # `_explain` has logged it, whether or not anyone awaits this.

        def run() -> None:
            try:
                if self._damaged:
                    raise sqlite3.DatabaseError("an earlier use showed it")
                value = writing()
            except (sqlite3.Error, MemoryError, ValueError) as error:
                loop.call_soon_threadsafe(fail, self._explain(error))
                return
            if proves_health and value:  # A statement that changed no row wrote nothing.
                self.failure = None
            loop.call_soon_threadsafe(succeed, value)

        self._thread.submit(run)
        return future

    def _explain(self, error: Exception) -> BusError:
        if type(error) is sqlite3.DatabaseError:  # Its subclasses are faults of the moment, such as a full disk.
            self._damaged = True
            cure = "It has been left as it is. Stop the daemon, and move the file aside to start with an empty one."
            message = f"The state file {self.path} is damaged: {error}. {cure}"
        else:
            cure = "Free some space on its disk, or mend its permissions. Edits are refused until then."
            message = f"The state file {self.path} cannot be used: {error}. {cure}"
        if self.failure is None:
            log.error(message)
            self.failure = BusError("storage-failed", message)
        return BusError("storage-failed", self.failure.message)
