"""JSON for a command. msgspec is ten times as quick as `json`, but only a mesh repays the time that it takes to import.

What msgspec refuses, `json` reads or explains: UTF-16, a BOM, half of a surrogate pair, and mistakes.
"""

import json
import math
import re
from contextlib import suppress
from typing import Any

MANY_VALUES = 10_000


def loads(content: bytes) -> Any:
    if content.count(b",") > MANY_VALUES:
        import msgspec

        with suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(content)
    return json.loads(content, parse_constant=_finite, parse_float=_finite)


def dumps(value: Any, indent: int | None = None) -> bytes:
    """As ASCII, which survives any locale and shell."""
    if _has_many_values(value):
        import msgspec

        with suppress(UnicodeError):
            content = msgspec.json.encode(value)
            content = msgspec.json.format(content, indent=indent) if indent else content
            return content if content.isascii() else _escaped(content.decode()).encode()
    return json.dumps(value, indent=indent).encode()


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number


def _has_many_values(value: Any) -> bool:
    seen = [value]
    for item in seen:
        if isinstance(item, dict | list):
            seen += item.values() if isinstance(item, dict) else item
            if len(seen) > MANY_VALUES:
                return True
    return False


def _escaped(text: str) -> str:
    return re.sub("[^\0-~]+", lambda found: json.dumps(found[0])[1:-1], text)
