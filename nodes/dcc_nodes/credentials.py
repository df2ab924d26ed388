"""Finds what is beyond doubt a secret. Masking may guess, but what is kept off the disk for a wrong guess is lost."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from dcc_nodes import masking

QUOTED_CHARS = 12  # Of a secret. A message may cut the rest off.

_SURE_NAME = re.compile(
    rf"(?:passw(?:or)?d|passphrase|(?<![a-z])pwd|secret|authorization|credential|{masking.KEYS}"
    r"|(?:api|access|auth|bearer|login|refresh|session).?token)s?\d?(?:.?key)?(?![\w-])|://.+:$",
    re.IGNORECASE,
)
# USD and file names have tokens, and lights have cookies. Under such a name a value must look generated.
_GENERATED = re.compile(r"(?=[a-z\d-]{16})[a-z\d-]{0,64}\d[a-z]", re.IGNORECASE)
_NO_SECRET = re.compile(r"\**$|(?:/\w+/|~/|[A-Za-z]:[\\/])|.*\{\{", re.DOTALL)  # A mask, a path or a template.
_QUOTED = re.compile(r"""[bfru]{0,2}("{3}|'{3}|["'])(.*)\1""", re.DOTALL)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{4000,}")  # Most of a picture, over which the slow pattern need not go.
_CODE = re.compile(r"[\w.]*[(\[{].*|[a-z_]+\.[a-z_.]+|.{0,3}|\D{4,5}", re.DOTALL)


def found_in(value: Any) -> tuple[str, ...]:
    """Search all of a value, or of the MessagePack that it is given as."""
    try:
        if isinstance(value, msgspec.Raw):
            value = msgspec.msgpack.decode(value)
        if not _may_hold(value):
            return ()
        return tuple(dict.fromkeys(_search(value, "")))
    except (msgspec.MsgspecError, RuntimeError):
        return ()  # No caller could be given it either.


def shown_by(value: Any, known: tuple[str, ...] = ()) -> bool:
    """Whether it holds a secret, or repeats a known one with nothing to mark it as such."""
    if known:
        packed = msgspec.msgpack.encode(value)
        # Only as far as the first character that quoting would change.
        starts = (max(re.split(r"[^\w.~-]", each[:QUOTED_CHARS], flags=re.ASCII), key=len) for each in known)
        encoded = (piece for each in known for piece in masking.encodings_of(each[:QUOTED_CHARS]))
        if any(piece.encode() in packed for piece in (*starts, *encoded)) or any(each.isdigit() for each in known):
            return True
    return bool(found_in(value))


def _may_hold(value: Any) -> bool:
    try:
        return masking.is_suspect(msgspec.json.encode(value))
    except (TypeError, ValueError):  # JSON has no such key.
        return True


def _search(value: Any, name: str) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        if name or (isinstance(value, dict) and len(value) < 10) or _may_hold(value):
            passed_on = name if not isinstance(value, dict) or _SURE_NAME.search(name) else ""
            for _, item, own_name in masking.entries_of(value):
                yield from _search(item, own_name or passed_on)
    elif type(value) is int and "passw" in name.lower() and _SURE_NAME.search(name):  # Other numbers are counts.
        yield str(value)
    elif name and isinstance(value, str) and _is_secret(name, value):
        yield value
    elif isinstance(value, str):
        for piece in (value[start : start + 4600] for start in range(0, len(value), 4000)):  # They overlap.
            for before, written in () if _BASE64.fullmatch(piece) else masking.secrets_written(piece):
                if quoted := _QUOTED.fullmatch(written):
                    written = quoted[2]
                elif "://" not in before and (_CODE.fullmatch(written) or _SURE_NAME.search(written)):
                    continue
                if _is_secret(before, written):
                    yield written


def _is_secret(name: str, text: str) -> bool:
    return not _NO_SECRET.match(text) and bool(_SURE_NAME.search(name) or _GENERATED.search(text[:500]))
