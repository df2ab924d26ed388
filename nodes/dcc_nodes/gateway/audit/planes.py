"""Arithmetic on a column of numbers that is stored by bit (a bit-sliced index).

A set of rows is an integer with a bit for each row. A column's planes are such sets: the rows whose number has bit 0,
those with bit 1, and so on. A sum or a percentile of any set then takes a few operations for each plane, not each row.
"""

from __future__ import annotations

import itertools
import operator
import time
from collections.abc import Sequence

Rows = int
Planes = Sequence[Rows]
Part = tuple[Rows, Planes]

_DIGIT_OF_BIT = [bytes(b"01"[byte >> bit & 1] for byte in range(256)) for bit in range(8)]
_MANY_PARTS = 32


def planes_of(numbers: Sequence[int]) -> list[Rows]:
    """None may be negative."""
    depth = max(numbers, default=0).bit_length()
    width = (depth + 7) // 8
    packed = b"".join(map(int.to_bytes, numbers, itertools.repeat(width)))[::-1] if depth > 8 else bytes(numbers)[::-1]
    return [int(packed[bit // 8 :: width].translate(_DIGIT_OF_BIT[bit % 8]), 2) for bit in range(depth)]


def total(rows: Rows, planes: Planes) -> int:
    return sum([(rows & plane).bit_count() << bit for bit, plane in enumerate(planes)])


def equal(rows: Rows, planes: Planes, number: int) -> Rows:
    for bit, plane in enumerate(planes):
        rows = rows & plane if number >> bit & 1 else rows ^ rows & plane
    return rows


def below(rows: Rows, planes: Planes, number: int) -> Rows:
    if number >> len(planes):
        return rows if number > 0 else 0
    found = 0
    for bit in reversed(range(len(planes))):
        ones = rows & planes[bit]
        if number >> bit & 1:
            found, rows = found | rows ^ ones, ones
        else:
            rows ^= ones
    return found


def by_number(rows: Rows, planes: Planes) -> list[Rows]:
    """Return the rows whose number is 0, those with 1, and so on. It is for small numbers."""
    groups = [rows]
    for plane in planes:
        ones = [group & plane for group in groups]
        groups = [*map(operator.xor, groups, ones), *ones]
    return groups


def smallest(parts: Sequence[Part], skipped: int = 0) -> int:
    """Return the smallest number in all those rows, after the `skipped` smallest. With no rows it is 0."""
    sets = [rows for rows, _ in parts]
    left, number = sum(map(int.bit_count, sets)), 0
    for planes in reversed(list(itertools.zip_longest(*(planes for _, planes in parts), fillvalue=0))):
        ones = list(map(operator.and_, sets, planes))
        zeros = left - sum(map(int.bit_count, ones))
        if skipped < zeros or not left:
            sets, left, number = list(map(operator.xor, sets, ones)), zeros, number * 2
        else:
            sets, left, number, skipped = ones, left - zeros, number * 2 + 1, skipped - zeros
        if len(parts) > _MANY_PARTS:
            time.sleep(0)  # Or the event loop would wait 5 ms for the GIL, several times in each call.
    return number
