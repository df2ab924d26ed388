"""The audit's one index for filters and statistics: each run of 4096 rows, stored again by column, as planes of bits.

Names are stored as codes, so a filter tests each name once. Unlike indexes and rollups, that costs about the same for
every mix of filters and every spread of values, and next to nothing to write.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from dcc_nodes.gateway.audit.filters import NAMES, Filters, Page, Test
from dcc_nodes.gateway.audit.planes import Planes, Rows, below, by_number, equal, planes_of

ROWS = 4096
ROW_BYTES = 400  # Apart from its arguments and message, and with its share of the indexes.
SEAL = "INSERT OR IGNORE INTO audit_blocks VALUES (?, ?, ?, ?, ?)"

_NUMBERS = {"at": "at * 1e6", "duration": "duration_ms * 1e3", "sent": "input_tokens", "received": "output_tokens"}
_FEW_NAMES = 16
_FEW_ROWS = 256
# Whole columns as JSON: a Python object for each row would take the GIL from the event loop thousands of times.
_COLUMNS = ", ".join(
    (
        *(f"json_group_array(coalesce({name}, ''))" for name in NAMES),
        *(f"json_group_array(max(CAST(coalesce({value}, 0) + 0.5 AS INTEGER), 0))" for value in _NUMBERS.values()),
    )
)
_READ = f"""SELECT min(at), max(at), sum(length(arguments) + length(message) + {ROW_BYTES}), min(id), count(*),
    {_COLUMNS} FROM audit WHERE id BETWEEN ? AND ?"""
_BOUNDS = "SELECT (SELECT min(id) FROM audit), (SELECT max(id) FROM audit)"

_decode_counts = msgspec.msgpack.Decoder(dict[str, int]).decode
_decode_planes = msgspec.msgpack.Decoder(list[bytes]).decode


class Block(msgspec.Struct):
    """Times are in microseconds."""

    first_id: int  # Ids have no gaps.
    length: int
    names: dict[str, Any]  # For each column, its values ("" for none) in the order of their codes, with counts.
    columns: dict[str, Any]

    def planes(self, column: str) -> Planes:
        return self.columns.get(column, ())  # type: ignore[no-any-return]

    def all_counts(self, column: str) -> dict[str, int]:
        return self.names.get(column, {})  # type: ignore[no-any-return]

    def by_name(self, rows: Rows, column: str, test: Test) -> dict[str, Rows]:
        """Sort rows by their value, leaving out the values that fail the test."""
        names = self.all_counts(column)
        wanted = dict(itertools.compress(enumerate(names), map(test, names)))
        planes = self.planes(column) if wanted else ()
        if len(wanted) <= _FEW_NAMES:
            return {name: equal(rows, planes, code) for code, name in wanted.items()}
        groups = by_number(rows, planes)
        return {name: groups[code] for code, name in wanted.items()}

    def passing(self, rows: Rows, column: str, test: Test) -> Rows:
        return functools.reduce(operator.or_, self.by_name(rows, column, test).values(), 0)

    def counts(self, rows: Rows, column: str) -> dict[str, int]:
        counts = self.all_counts(column)
        if rows.bit_count() == self.length:
            return counts
        return dict(zip(counts, map(int.bit_count, by_number(rows, self.planes(column))), strict=False))


class _Sealed(Block):
    """As it is stored. A column is decoded only when it is used."""

    names: dict[str, msgspec.Raw]
    columns: dict[str, msgspec.Raw]

    def planes(self, column: str) -> Planes:
        return list(map(int.from_bytes, _decode_planes(self.columns[column])))

    def all_counts(self, column: str) -> dict[str, int]:
        return _decode_counts(self.names[column])


class _Gathered(NamedTuple):
    """A block that has been made from its rows. Threads share it, so it is never changed."""

    first_at: float
    last_at: float
    stored_bytes: int
    block: Block


_NOTHING = _Gathered(math.inf, -math.inf, 0, Block(0, 0, {}, {}))
_decode_block = msgspec.msgpack.Decoder(_Sealed).decode
_last_open: tuple[tuple[int, object], _Gathered] = (0, None), _NOTHING  # With the mark of its last row.


def matching(
    connection: sqlite3.Connection, filters: Filters, before: int | None = None, newest_first: bool = True
) -> Iterator[tuple[Block, Rows]]:
    """Yield the blocks that have such rows, each with those rows."""
    first, last = connection.execute(_BOUNDS).fetchone()
    if first is None:
        return
    newest_id = last
    last, (since, until), conditions = min(last, (before or last + 1) - 1), filters.period(), filters.conditions()
    query = "SELECT first_at, last_at, iif(last_at >= ? AND first_at < ?, columns, NULL) FROM audit_blocks"
    for number in range(first // ROWS, last // ROWS + 1)[:: -1 if newest_first else 1]:
        stored = connection.execute(f"{query} WHERE number = ?", (since, until, number)).fetchone()
        if stored is None:
            is_full = number < newest_id // ROWS
            first_at, last_at, _, block = _gather(connection, number) if is_full else _open_block(connection, newest_id)
        elif stored[2] is None:  # It is outside the period.
            continue
        else:
            first_at, last_at, block = stored[0], stored[1], _decode_block(stored[2])
        start, end = (min(max(each - block.first_id, 0), block.length) for each in (first, last + 1))
        rows = (1 << end) - (1 << start) if start < end else 0
        if first_at < since:
            rows ^= below(rows, block.planes("at"), round(since * 1e6))
        if last_at >= until:
            rows = below(rows, block.planes("at"), round(until * 1e6))
        for names, test in conditions:
            others = rows
            for name in names:
                others ^= others and block.passing(others, name, test)
            rows ^= others
        if rows:
            yield block, rows


def newest(connection: sqlite3.Connection, wanted: Page) -> list[int]:
    """Return the ids of a page's rows, and one more if there is another page."""
    ids: list[int] = []
    for block, rows in matching(connection, wanted, wanted.cursor):
        while rows:
            ids.append(block.first_id + (place := rows.bit_length() - 1))
            rows ^= 1 << place
            if len(ids) > wanted.limit:
                return ids
    return ids


def next_to_seal(connection: sqlite3.Connection) -> tuple[int, float, float, int, bytes] | None:
    """Return the values for `SEAL` of the oldest full block that is not stored yet."""
    first, last = connection.execute(_BOUNDS).fetchone()
    if first is None:
        return None
    (unsealed,) = connection.execute("SELECT coalesce(max(number) + 1, 0) FROM audit_blocks").fetchone()
    number = max(unsealed, first // ROWS)
    if number >= last // ROWS:
        return None
    first_at, last_at, stored_bytes, block = _gather(connection, number)
    for name, planes in block.columns.items():
        block.columns[name] = [plane.to_bytes((plane.bit_length() + 7) // 8) for plane in planes]
    return number, first_at, last_at, stored_bytes, msgspec.msgpack.encode(block)


def _open_block(connection: sqlite3.Connection, newest_id: int) -> _Gathered:
    """The block that still grows. Only the rows that came since it was last asked for are read."""
    global _last_open

    def mark(row_id: int) -> tuple[int, object]:
        """An id alone may be another file's, or be used again once the audit is empty."""
        return row_id, connection.execute("SELECT at, call_id FROM audit WHERE id = ?", (row_id,)).fetchone()

    number, (seen, earlier) = newest_id // ROWS, _last_open
    gathered = _gather(connection, number, earlier if seen[0] // ROWS == number and mark(seen[0]) == seen else _NOTHING)
    _last_open = mark(newest_id), gathered
    return gathered


def _gather(connection: sqlite3.Connection, number: int, earlier: _Gathered = _NOTHING) -> _Gathered:
    """`earlier` is the same block with fewer rows."""
    old = earlier.block
    ids = old.first_id + old.length if old.length else number * ROWS, (number + 1) * ROWS - 1
    first_at, last_at, stored_bytes, first_id, length, *texts = connection.execute(_READ, ids).fetchone()
    if not length:
        return earlier
    block = Block(first_id - old.length, old.length + length, {}, {})
    for name, text in zip((*NAMES, *_NUMBERS), texts, strict=True):
        values = msgspec.json.decode(text)
        if name in NAMES:
            block.names[name] = counts = old.all_counts(name).copy()
            for value, count in Counter(values).items():
                counts[value] = counts.get(value, 0) + count
            values = list(map(dict(zip(counts, itertools.count())).__getitem__, values))
        pairs = itertools.zip_longest(old.planes(name), planes_of(values), fillvalue=0)
        block.columns[name] = [before | added << old.length for before, added in pairs]
        if length > _FEW_ROWS:
            time.sleep(0)  # The event loop's turn for the GIL.
    stored_bytes = earlier.stored_bytes + (stored_bytes or 0)
    return _Gathered(min(first_at, earlier.first_at), max(last_at, earlier.last_at), stored_bytes, block)
