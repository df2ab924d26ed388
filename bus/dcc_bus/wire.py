"""The wire format: a small header frame that the broker reads, and a body frame that it never does.

docs/protocol.md specifies both.
"""

from __future__ import annotations

import functools
import gc
import threading
from typing import Any, Callable, NamedTuple, Sequence

from dcc_bus.errors import BusError

try:
    import msgpack

    if msgpack.version < (1, 0):  # It would mix text up with bytes.
        raise ImportError
except Exception:  # A host may have none, or one for another Python.
    from dcc_bus import pure_msgpack as msgpack

VERSION = 1
GATEWAY = "gateway"

HELLO = "hello"
HEARTBEAT = "heartbeat"
CALL = "call"
REPLY = "reply"
ACK = "ack"
PROGRESS = "progress"
CANCEL = "cancel"
PUBLISH = "publish"
SUBSCRIBE = "subscribe"
GOODBYE = "goodbye"
ARTEFACT = "artefact"
KINDS = frozenset((HELLO, HEARTBEAT, CALL, REPLY, ACK, PROGRESS, CANCEL, PUBLISH, SUBSCRIBE, GOODBYE, ARTEFACT))

MAX_HEADER_BYTES = 512
MAX_BODY_BYTES = 512 << 20
EMPTY = b"\x80"  # A map with no entries.


class Message(NamedTuple):
    kind: str
    peer: str  # The recipient when sending, the sender when receiving.
    id: str  # A call's id, or a topic.
    body: bytes


# Takes a tuple. A named tuple's own constructor is Python code, and each call would run it seven times.
as_message: Callable[[tuple[str, str, str, bytes]], Message] = functools.partial(tuple.__new__, Message)


class _Packers(threading.local):
    """Making a packer costs as much as using it, and one cannot be shared between threads."""

    def __init__(self) -> None:
        self.header = msgpack.Packer().pack


_packers = _Packers()
_LARGE_BYTES = 16 << 10


def pack(value: Any, default: Callable[[Any], Any] | None = None) -> bytes:
    body: bytes = msgpack.packb(value, default=default, unicode_errors="backslashreplace")
    if len(body) > MAX_BODY_BYTES:  # The recipient would drop the whole link, and tell nobody why.
        raise BusError("too-large", f"A message of {len(body) >> 20} MiB is over the limit of {MAX_BODY_BYTES >> 20}.")
    return body


def unpack(body: bytes) -> dict[str, Any]:
    # A mesh is a great many small lists, and each few hundred would set off a scan, now and then of the whole DCC.
    pauses = len(body) > _LARGE_BYTES and gc.isenabled()
    try:
        if pauses:
            gc.disable()
        value = msgpack.unpackb(body, strict_map_key=False)
    except (ValueError, TypeError) as error:
        raise BusError("bad-request", f"The body is not valid msgpack: {error!r}") from None
    finally:
        if pauses:
            gc.enable()
    if not isinstance(value, dict):
        raise BusError("bad-request", f"The body must be a map, not {type(value).__name__}.")
    return value


def header(message: Message) -> bytes:
    kind, peer, message_id, _ = message
    frame: bytes = _packers.header((VERSION, kind, peer, message_id))
    return frame


def parse(frames: Sequence[bytes]) -> Message:
    head, body = frames if len(frames) == 2 else _joined(frames)
    if len(head) > MAX_HEADER_BYTES:
        raise BusError("bad-request", f"A header has at most {MAX_HEADER_BYTES} bytes.")
    fields = None
    try:
        fields = msgpack.unpackb(head)
        version, kind, peer, message_id = fields
        if version == VERSION and type(version) is int and kind in KINDS and type(peer) is type(message_id) is str:
            return as_message((kind, peer, message_id, body))
    except (ValueError, TypeError):
        pass
    raise _fault_of(fields)


def _joined(frames: Sequence[bytes]) -> Sequence[bytes]:
    if len(frames) < 2:
        raise BusError("bad-request", "A message has at least 2 frames: a header, and a body.")
    if sum(map(len, frames[1:])) > MAX_BODY_BYTES:
        raise BusError("too-large", f"A body has at most {MAX_BODY_BYTES >> 20} MiB.")
    return frames[0], b"".join(frames[1:])


def _fault_of(fields: Any) -> BusError:
    if type(fields) is not list or not fields or type(fields[0]) is not int:
        return BusError("bad-request", "The header must be the msgpack array [version, kind, peer, id].")
    if fields[0] != VERSION:
        return BusError("version-mismatch", "The other end speaks another bus protocol.", version=fields[0])
    if [type(field) for field in fields[1:]] != [str, str, str]:
        return BusError("bad-request", "The header's kind, peer and id must be three strings.")
    return BusError("bad-request", f"Unknown message kind {fields[1]!r}; the kinds are {', '.join(sorted(KINDS))}.")


def version_mismatch(node_version: int, daemon_version: int) -> BusError:
    if node_version < daemon_version:
        cure = "Run `pip install --upgrade` on dcc-mcp-bus where this node loads it from, then restart the node."
    else:
        cure = "Run `dcc-mcp-cli gateway daemon restart` from the newer installation."
    versions = f"This node speaks bus protocol {node_version} and the daemon speaks {daemon_version}."
    return BusError("version-mismatch", f"{versions} {cure}")
