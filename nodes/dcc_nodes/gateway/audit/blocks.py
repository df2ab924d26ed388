"""The audit's one index for filters and statistics: each run of 4096 rows, stored again by column, as planes of bits.

Names are stored as codes, so a filter tests each name once. Unlike indexes and rollups, that costs about the same for
every mix of filters and every spread of values, and next to nothing to write.
"""

from __future__ import annotations

import functools
import itertools
import operator
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator

import msgspec

from dcc_nodes.gateway.audit import planes as audit_planes
from dcc_nodes.gateway.audit.filters import NAMES, Filters, Page, Test
from dcc_nodes.gateway.audit.planes import Planes, Rows

ROWS = 4096
ROW_BYTES = 400  # Apart from its arguments and message, and with its share of the indexes.
SEAL = "INSERT OR IGNORE INTO audit_blocks VALUES (?, ?, ?, ?, ?)"

_NUMBERS = {"at": "at * 1e6", "duration": "duration_ms * 1e3", "sent": "input_tokens", "received": "output_tokens"}
_FEW_NAMES = 16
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

Stored = tuple[int, float, float, int, bytes]
_last_open: tuple[tuple[int, object], Stored | None] = (0, None), None  # With the mark of its last row.
_decode_counts = msgspec.msgpack.Decoder(dict[str, int]).decode
_decode_planes = msgspec.msgpack.Decoder(list[bytes]).decode


class Block(msgspec.Struct):
    """A column is decoded only when it is used. Times are in microseconds."""

    first_id: int  # Ids have no gaps.
    length: int
    names: dict[str, msgspec.Raw]  # For each column, its values ("" for none) in the order of their codes, with counts.
    columns: dict[str, msgspec.Raw]

    @property
    def every(self) -> Rows:
        return (1 << self.length) - 1

    def planes(self, column: str) -> Planes:
        return list(map(int.from_bytes, _decode_planes(self.columns[column])))

    def by_name(self, rows: Rows, column: str, test: Test) -> dict[str, Rows]:
        """Sort rows by their value, leaving out the values that fail the test."""
        names = _decode_counts(self.names[column])
        wanted = dict(itertools.compress(enumerate(names), map(test, names)))
        planes = self.planes(column) if wanted else ()
        if len(wanted) <= _FEW_NAMES:
            return {name: audit_planes.equal(rows, planes, code) for code, name in wanted.items()}
        groups = audit_planes.by_number(rows, planes)
        return {name: groups[code] for code, name in wanted.items()}

    def passing(self, rows: Rows, column: str, test: Test) -> Rows:
        return functools.reduce(operator.or_, self.by_name(rows, column, test).values(), 0)

    def counts(self, rows: Rows, column: str) -> dict[str, int]:
        counts = _decode_counts(self.names[column])
        if rows == self.every:
            return counts
        return dict(zip(counts, map(int.bit_count, audit_planes.by_number(rows, self.planes(column))), strict=False))


_decode_block = msgspec.msgpack.Decoder(Block).decode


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
            _, *stored = (
                _encode(connection, number) if number < newest_id // ROWS else _open_block(connection, newest_id)
            )
        first_at, last_at, *_, columns = stored
        if columns is None:
            continue
        block = _decode_block(columns)
        start, end = (min(max(each - block.first_id, 0), block.length) for each in (first, last + 1))
        rows = (1 << end) - (1 << start) if start < end else 0
        if first_at < since:
            rows ^= audit_planes.below(rows, block.planes("at"), round(since * 1e6))
        if last_at >= until:
            rows = audit_planes.below(rows, block.planes("at"), round(until * 1e6))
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


def next_to_seal(connection: sqlite3.Connection) -> Stored | None:
    """Return the values for `SEAL` of the oldest full block that is not stored yet."""
    first, last = connection.execute(_BOUNDS).fetchone()
    if first is None:
        return None
    number = max(
        connection.execute("SELECT coalesce(max(number) + 1, 0) FROM audit_blocks").fetchone()[0], first // ROWS
    )
    return _encode(connection, number) if number < last // ROWS else None


def _open_block(connection: sqlite3.Connection, newest_id: int) -> Stored:
    """The block that still grows. Only the rows that came since it was last asked for are read."""
    global _last_open

    def mark(row_id: int) -> tuple[int, object]:
        """An id alone may be another file's, or be used again once the audit is empty."""
        return row_id, connection.execute("SELECT at, call_id FROM audit WHERE id = ?", (row_id,)).fetchone()

    number, (seen, earlier) = newest_id // ROWS, _last_open
    stored = _encode(connection, number, earlier if seen[0] // ROWS == number and mark(seen[0]) == seen else None)
    _last_open = mark(newest_id), stored
    return stored


def _encode(connection: sqlite3.Connection, number: int, earlier: Stored | None = None) -> Stored:
    """`earlier` is the same block with fewer rows."""
    block = _decode_block(earlier[4]) if earlier else Block(number * ROWS, 0, {}, {})
    ids = block.first_id + block.length, (number + 1) * ROWS - 1
    first_at, last_at, stored_bytes, first_id, length, *texts = connection.execute(_READ, ids).fetchone()
    if not earlier:
        block.first_id = first_id
    elif not length:
        return earlier
    else:
        first_at, last_at = min(first_at, earlier[1]), max(last_at, earlier[2])
        stored_bytes = (stored_bytes or 0) + earlier[3]
    for name, text in zip((*NAMES, *_NUMBERS), texts, strict=True):
        values = msgspec.json.decode(text)
        if name in NAMES:
            counts = Counter(_decode_counts(block.names[name]) if earlier else ())
            counts.update(values)
            block.names[name] = msgspec.Raw(msgspec.msgpack.encode(dict(counts)))
            values = list(map(dict(zip(counts, itertools.count())).__getitem__, values))
        pairs = itertools.zip_longest(block.planes(name) if earlier else (), audit_planes.of(values), fillvalue=0)
        planes = [old | new << block.length for old, new in pairs]
        packed = [plane.to_bytes((plane.bit_length() + 7) // 8) for plane in planes]
        block.columns[name] = msgspec.Raw(msgspec.msgpack.encode(packed))
        time.sleep(0)  # The event loop's turn for the GIL.
    block.length += length
    return number, first_at, last_at, stored_bytes or 0, msgspec.msgpack.encode(block)
