"""What `wire` uses of msgpack, for a host that has only the standard library.

It writes the same bytes as the library, since a skill's digest is taken over them. It has no extension types.
"""

from __future__ import annotations

import struct
from itertools import chain, starmap
from typing import Any, Callable

MAX_DEPTH = 500

_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
_CONSTANT_CODES = {value: code for code, value in _CONSTANTS.items()}
# Each family's first bytes, shortest form first, with the format of the number or the length that follows.
_UNSIGNED = {0xCC: "B", 0xCD: "H", 0xCE: "I", 0xCF: "Q"}
_SIGNED = {0xD0: "b", 0xD1: "h", 0xD2: "i", 0xD3: "q"}
_FLOAT = {0xCA: "f", 0xCB: "d"}
_TEXT = {0xD9: "B", 0xDA: "H", 0xDB: "I"}
_BINARY = {0xC4: "B", 0xC5: "H", 0xC6: "I"}
_ARRAY = {0xDC: "H", 0xDD: "I"}
_MAP = {0xDE: "H", 0xDF: "I"}
_FOLLOWING = {
    code: struct.Struct(f">{form}")
    for family in (_UNSIGNED, _SIGNED, _FLOAT, _TEXT, _BINARY, _ARRAY, _MAP)
    for code, form in family.items()
}
_SHORT_MAP, _SHORT_ARRAY, _SHORT_TEXT, _SHORT_NEGATIVE = 0x80, 0x90, 0xA0, 0xE0  # The first byte holds the number.
_double = struct.Struct(">Bd").pack


def _head(family: dict[int, str], number: int) -> bytes:
    for code in family:
        form = _FOLLOWING[code]
        if (number if number >= 0 else ~number << 1) >> 8 * form.size == 0:
            return bytes((code,)) + form.pack(number)
    raise ValueError("A value is too large for msgpack.")


def _are_points(rows: Any) -> bool:
    is_table = set(map(type, rows)) <= {list, tuple} and len(set(map(len, rows))) == 1
    return is_table and len(rows[0]) < 16 and set(map(type, chain.from_iterable(rows))) == {float}


def _points(rows: Any) -> bytearray:
    """A mesh, with no Python run for each number: `struct` leaves a gap for each first byte, and slices fill them."""
    width = len(rows[0])
    row = struct.Struct(">x" + "xd" * width)
    packed = bytearray().join(starmap(row.pack, rows))
    packed[:: row.size] = bytes((_SHORT_ARRAY | width,)) * len(rows)
    for column in range(1, row.size, 9):
        packed[column :: row.size] = b"\xcb" * len(rows)
    return packed


def packb(value: Any, default: Callable[[Any], Any] | None = None, unicode_errors: str = "strict") -> bytes:
    out = bytearray()
    byte, extend = out.append, out.extend

    def put(value: Any, depth: int, converted: bool = False) -> None:
        if isinstance(value, str):
            text = value.encode("utf-8", unicode_errors)
            byte(_SHORT_TEXT | len(text)) if len(text) < 32 else extend(_head(_TEXT, len(text)))
            extend(text)
        elif isinstance(value, float):
            extend(_double(0xCB, value))
        elif value is None or isinstance(value, bool):
            byte(_CONSTANT_CODES[value])
        elif isinstance(value, int) and -(1 << 63) <= value < 1 << 64:
            byte(value & 0xFF) if -32 <= value < 128 else extend(_head(_SIGNED if value < 0 else _UNSIGNED, value))
        elif depth > MAX_DEPTH:
            raise ValueError("recursion limit exceeded.")
        elif isinstance(value, dict):
            byte(_SHORT_MAP | len(value)) if len(value) < 16 else extend(_head(_MAP, len(value)))
            for key, item in value.items():
                put(key, depth + 1)
                put(item, depth + 1)
        elif isinstance(value, (list, tuple)):
            byte(_SHORT_ARRAY | len(value)) if len(value) < 16 else extend(_head(_ARRAY, len(value)))
            if len(value) >= 16 and _are_points(value):
                extend(_points(value))
                return
            for item in value:
                put(item, depth + 1)
        elif isinstance(value, (bytes, bytearray, memoryview)):
            data = bytes(value)
            extend(_head(_BINARY, len(data)))
            extend(data)
        elif default is None or converted:
            raise TypeError(f"can not serialize {type(value).__name__!r} object")
        else:
            put(default(value), depth, True)

    try:
        put(value, 0)
        return bytes(out)
    finally:
        out.clear()  # `put` refers to itself, so only the cycle collector would free it.


def unpackb(data: bytes, strict_map_key: bool = False) -> Any:
    try:
        value, end = _take(data, 0)
    except (IndexError, struct.error, RecursionError) as error:
        raise ValueError(f"It is cut short, or nested too deeply: {error}") from None
    if end != len(data):
        raise ValueError(f"Its value takes {end} bytes, not {len(data)}.")
    return value


def _take(data: bytes, at: int) -> tuple[Any, int]:
    code = data[at]
    at += 1
    if code < _SHORT_MAP:
        return code, at
    if code >= _SHORT_NEGATIVE:
        return code - 0x100, at
    if code < _SHORT_TEXT:
        family, size = _MAP if code < _SHORT_ARRAY else _ARRAY, code & 15
    elif code < _SHORT_TEXT + 32:
        family, size = _TEXT, code & 31
    elif code in _CONSTANTS:
        return _CONSTANTS[code], at
    elif code in _FOLLOWING:
        form = _FOLLOWING[code]
        size, at = form.unpack_from(data, at)[0], at + form.size
        if 0xCA <= code <= 0xD3:  # A number.
            return size, at
        family = next(each for each in (_TEXT, _BINARY, _ARRAY, _MAP) if code in each)
    else:
        raise ValueError(f"The type {code:#x} is not supported.")
    if family is _TEXT or family is _BINARY:
        piece = data[at : at + size]
        return piece.decode() if family is _TEXT else piece, at + size
    items = []
    for _ in range(size if family is _ARRAY else 2 * size):
        item, at = _take(data, at)
        items.append(item)
    return items if family is _ARRAY else dict(zip(items[::2], items[1::2])), at


class Packer:
    pack = staticmethod(packb)
