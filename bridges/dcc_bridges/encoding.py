"""JSON in and out of the edges. Whatever a tool returned, what leaves is strict JSON."""

from __future__ import annotations

import codecs
from typing import Any

import msgspec
import orjson

from dcc_bus.errors import BusError

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


class Encoded(dict[str, Any]):
    """An answer with the JSON that was already made of it. Nobody may change it."""

    def __init__(self, answer: dict[str, Any], text: bytes) -> None:
        super().__init__(answer)
        self.text = text


def from_json(text: bytes) -> Any:
    try:
        return _decode(text.removeprefix(codecs.BOM_UTF8))
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise BusError("bad-request", f"The request is not valid JSON: {error}.") from None
    except RecursionError:
        raise BusError("bad-request", "The request's JSON is nested too deeply.") from None
    except MemoryError:
        raise BusError("too-large", "There is not enough memory to read this request.") from None


def to_json(value: Any) -> bytes:
    """Bytes become base64, and NaN and the infinities become null."""
    if type(value) is Encoded:
        return value.text
    try:
        return orjson.dumps(value)  # Twice as fast on a mesh, but takes only what is JSON already.
    except TypeError:
        pass
    try:
        return _encode(value)
    except TypeError:
        return _encode(_with_text_keys(value))


def to_toon(value: Any) -> str:
    import toon_format  # Few callers ask for it.

    return toon_format.encode(_decode(to_json(value)))


def _with_text_keys(value: Any) -> Any:
    """msgpack carries keys that JSON cannot, such as None and tuples. Each becomes its own JSON text."""
    if isinstance(value, dict):
        return {
            key if isinstance(key, str | bytes) else to_json(key).decode(): _with_text_keys(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_with_text_keys(item) for item in value]
    return value.data if isinstance(value, msgspec.msgpack.Ext) else value
