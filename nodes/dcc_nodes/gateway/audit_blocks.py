"""The audit's one index for filters: each run of 4096 rows, stored again by column with a code for each name.

A filter then tests each name once, and turns codes into a mask at the speed of `bytes.translate`. Unlike indexes and
rollups, that costs the same for every mix of filters and every spread of values, and next to nothing to write.
"""

from __future__ import annotations

import functools
import itertools
import sqlite3
from array import array
from collections.abc import Iterator
from typing import Any

import msgspec

from dcc_nodes.gateway.audit_filters import NAMES, Filters, Page, Test

ROWS = 4096
ROW_BYTES = 400  # Apart from its arguments and message, and with its share of the indexes.
NUMBERS = {"id": "q", "at": "d", "duration_ms": "d", "input_tokens": "I", "output_tokens": "I"}
SEAL = "INSERT OR IGNORE INTO audit_blocks VALUES (?, ?, ?, ?, ?)"

# Whole columns as JSON: a Python object for each row would take the GIL from the event loop thousands of times.
_COLUMNS = ", ".join(
    (
        *(f"json_group_array(coalesce({name}, ''))" for name in NAMES),
        *(f"json_group_array(coalesce({name}, 0))" for name in NUMBERS),
    )
)
_READ = f"""SELECT min(at), max(at), sum(length(arguments) + length(message) + {ROW_BYTES}), {_COLUMNS}
    FROM audit WHERE id BETWEEN ?1 * {ROWS} AND ?1 * {ROWS} + {ROWS - 1}"""
_BOUNDS = "SELECT (SELECT min(id) FROM audit), (SELECT max(id) FROM audit)"

Stored = tuple[int, float, float, int, bytes]
_decode_columns = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode
_decode_names = msgspec.msgpack.Decoder(tuple[list[str], memoryview]).decode
_decode_numbers = msgspec.msgpack.Decoder(memoryview).decode


class Block:
    def __init__(self, columns: bytes) -> None:
        self._columns = _decode_columns(columns)

    def names(self, column: str) -> tuple[list[str], Any]:
        """Return the distinct values, with "" for none, and each row's place among them."""
        names, codes = _decode_names(self._columns[column])
        return names, codes.cast(_code_type(names))  # type: ignore[call-overload]

    def numbers(self, column: str) -> Any:
        return _decode_numbers(self._columns[column]).cast(NUMBERS[column])  # type: ignore[call-overload]

    def passing(self, column: str, test: Test) -> int:
        """Return a byte for each row, 1 if it passes, as one number: Python's fastest way to AND and OR them."""
        names, codes = self.names(column)
        verdicts = bytes(map(test, names))
        if 1 not in verdicts:
            return 0
        if 0 not in verdicts:
            return _every(len(codes))
        if codes.itemsize == 1:
            return int.from_bytes(bytes(codes).translate(verdicts.ljust(256, b"\0")))
        return int.from_bytes(bytes(map(verdicts.__getitem__, codes)))


def matching(
    connection: sqlite3.Connection, filters: Filters, before: int | None = None
) -> Iterator[tuple[Block, bytes]]:
    """Yield the blocks that have such rows, the newest first, each with a byte for each row that is 1 for those."""
    first, last = connection.execute(_BOUNDS).fetchone()
    if first is None:
        return
    last, (since, until), conditions = min(last, (before or last + 1) - 1), filters.period(), filters.conditions()
    query = "SELECT first_at, last_at, iif(last_at >= ? AND first_at < ?, columns, NULL) FROM audit_blocks"
    for number in range(last // ROWS, first // ROWS - 1, -1):
        stored = connection.execute(f"{query} WHERE number = ?", (since, until, number)).fetchone()
        if stored is None:
            _, *stored = _encode(connection, number)
        first_at, last_at, *_, columns = stored
        if columns is None:
            continue
        block = Block(columns)
        ids = block.numbers("id")
        mask = _every(len(ids))
        for names, test in conditions:
            either = 0
            for name in names if mask else ():
                either |= block.passing(name, test)
                if either & mask == mask:
                    break
            mask &= either
        if mask and number in (first // ROWS, last // ROWS):
            mask &= int.from_bytes(bytes([first <= each <= last for each in ids]))
        if mask and (first_at < since or last_at >= until):
            mask &= int.from_bytes(bytes([since <= at < until for at in block.numbers("at")]))
        if mask:
            yield block, mask.to_bytes(len(ids))


def newest(connection: sqlite3.Connection, wanted: Page) -> list[int]:
    """Return the ids of a page's rows, and one more if there is another page."""
    blocks = matching(connection, wanted, wanted.cursor)
    ids = (each for block, mask in blocks for each in itertools.compress(block.numbers("id")[::-1], mask[::-1]))
    return list(itertools.islice(ids, wanted.limit + 1))


def next_to_seal(connection: sqlite3.Connection) -> Stored | None:
    """Return the values for `SEAL` of the oldest full block that is not stored yet."""
    first, last = connection.execute(_BOUNDS).fetchone()
    if first is None:
        return None
    number = max(
        connection.execute("SELECT coalesce(max(number) + 1, 0) FROM audit_blocks").fetchone()[0], first // ROWS
    )
    return _encode(connection, number) if number < last // ROWS else None


def _encode(connection: sqlite3.Connection, number: int) -> Stored:
    first_at, last_at, stored_bytes, *texts = connection.execute(_READ, (number,)).fetchone()
    columns: dict[str, Any] = {}
    for name, text in zip((*NAMES, *NUMBERS), texts, strict=True):
        values = msgspec.json.decode(text)
        if name in NUMBERS:
            columns[name] = array(NUMBERS[name], values).tobytes()
        else:
            codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
            columns[name] = list(codes), array(_code_type(codes), map(codes.__getitem__, values)).tobytes()
    return number, first_at, last_at, stored_bytes or 0, msgspec.msgpack.encode(columns)


@functools.lru_cache(4)
def _every(rows: int) -> int:
    return int.from_bytes(b"\1" * rows)


def _code_type(names: Any) -> str:
    return "B" if len(names) <= 256 else "H"
