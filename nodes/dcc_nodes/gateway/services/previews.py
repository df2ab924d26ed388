"""Cuts JSON down to a size and keeps it valid, saying where it cut. Only the parts that are shown get decoded."""

from __future__ import annotations

import itertools
from typing import Any

import msgspec
from msgspec import Raw

from dcc_bus.errors import BusError
from dcc_nodes import limits
from dcc_nodes.gateway.requests import Json

MAX_CUTS = 10
SMALLEST_BYTES = 40  # Less than this shows nothing useful.
MAX_DEPTH = 32

Parts = str | list[Raw] | dict[str, Raw]
_decode = msgspec.json.Decoder(Parts | int | float | bool | None).decode


def preview(text: bytes, size: int) -> tuple[Any, list[Json]]:
    """Return a value of about `size` bytes of JSON, and the cuts: each with a `path`, and `shown` of `total`."""
    cuts: list[tuple[int, Json]] = []
    value = _shrink(Raw(text), size, "", cuts)
    return value, _largest(cuts)


def page(text: bytes, path: str, offset: int, limit: int | None, size: int) -> Json:
    """Return the items, entries or characters from `offset` on, of the value that a JSON pointer names."""
    parts = _decode(_at(Raw(text), path))
    if not isinstance(parts, str | list | dict):
        return {"value": parts}
    total, end = len(parts), min(offset + (limit or size), len(parts))
    cuts: list[tuple[int, Json]] = []
    value: Any
    if isinstance(parts, str):
        value = _fitting_text(parts[offset:end], size)
    else:
        value = _leading(parts, offset, end, size, path, cuts)
    shown = {"total": total, "offset": offset, "value": value}
    shown |= {"next_offset": offset + len(value)} if offset + len(value) < total else {}
    return shown | {"cuts": _largest(cuts)} if cuts else shown


def _largest(cuts: list[tuple[int, Json]]) -> list[Json]:
    return [cut for _, cut in sorted(cuts, key=lambda entry: -entry[0])[:MAX_CUTS]]


def _at(value: Raw, path: str) -> Raw:
    for step in path.removeprefix("/").split("/") if path else ():
        parts, key = _decode(value), step.replace("~1", "/").replace("~0", "~")
        if isinstance(parts, dict) and key in parts:
            value = parts[key]
        elif isinstance(parts, list) and key.isdecimal() and len(key) < 20 and int(key) < len(parts):
            value = parts[int(key)]
        else:
            keys = (
                f" The keys there are {', '.join(itertools.islice(parts, 30))[:500]}."
                if isinstance(parts, dict)
                else ""
            )
            raise BusError("invalid-params", f"The path {path[:200]!r} leads nowhere at {key[:100]!r}.{keys}")
    return value


def _shrink(value: Raw, size: int, path: str, cuts: list[tuple[int, Json]]) -> Any:
    if len(value) <= size or not isinstance(parts := _decode(value), str | list | dict):
        return msgspec.json.decode(value)
    shown: Any
    if isinstance(parts, str):
        shown = _fitting_text(parts, size)
    elif size < SMALLEST_BYTES or path.count("/") >= MAX_DEPTH:
        shown = type(parts)()
    elif len(parts) <= limits.MAX_BATCH_CALLS and _overhead(parts) < size / 2:
        shown = _share(parts, size - _overhead(parts), path, cuts)
    else:
        shown = _leading(parts, 0, len(parts), size, path, cuts)
    if len(shown) < len(parts):
        cuts.append((len(value), {"path": path[:300], "shown": len(shown), "total": len(parts)}))
    return shown


def _share(parts: list[Raw] | dict[str, Raw], size: int, path: str, cuts: list[tuple[int, Json]]) -> Any:
    """Keep every part of a record or a short list. The small ones stay whole, and the large share what is left."""
    shown: dict[Any, Any] = dict(_entries(parts))
    for done, (key, part) in enumerate(sorted(shown.items(), key=lambda entry: len(entry[1]))):
        allowance = size // (len(parts) - done)
        shown[key] = _shrink(part, allowance, _below(path, key), cuts)
        size -= min(len(part), allowance)
    return shown if isinstance(parts, dict) else list(shown.values())


def _leading(
    parts: list[Raw] | dict[str, Raw], start: int, end: int, size: int, path: str, cuts: list[tuple[int, Json]]
) -> Any:
    """Keep whole parts while they fit. If not even one does, shrink that one."""
    shown: dict[Any, Any] = {}
    for key, part in itertools.islice(_entries(parts), start, max(start, end)):
        size -= len(key.encode()) + 4 if isinstance(key, str) else 1
        if shown and len(part) > size:
            break
        shown[key[:200] if size < 0 and isinstance(key, str) else key] = _shrink(part, size, _below(path, key), cuts)
        size -= len(part)
    return shown if isinstance(parts, dict) else list(shown.values())


def _entries(parts: list[Raw] | dict[str, Raw]) -> Any:
    return parts.items() if isinstance(parts, dict) else enumerate(parts)


def _overhead(parts: list[Raw] | dict[str, Raw]) -> int:
    return sum(len(key.encode()) + 4 for key in parts) if isinstance(parts, dict) else len(parts)


def _below(path: str, key: str | int) -> str:
    return f"{path}/{str(key).replace('~', '~0').replace('/', '~1')}"


def _fitting_text(text: str, size: int) -> str:
    text = text[: max(size, 1)]
    while len(text) > 1 and (taken := len(msgspec.json.encode(text))) > size:
        text = text[: max(min(len(text) * size // taken, len(text) - 1), 1)]
    return text
