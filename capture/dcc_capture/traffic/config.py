"""What to record and where: the YAML file, and the `jsonl:<path>` shorthand."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from dcc_bus import files
from dcc_bus.errors import BusError
from dcc_skills.document import Node, from_yaml
from dcc_skills.model import SkillError

MAX_CONFIG_BYTES = 1 << 20
_ROOTS = ("capture_id", "session_id", "transport", "via", "direction", "leg", "http", "mcp", "body")


class FileSink(Struct, tag_field="kind", forbid_unknown_fields=True):
    path: Annotated[str, Meta(min_length=1)]
    max_bytes: Annotated[int, Meta(gt=0)] = 1 << 30


class Jsonl(FileSink, tag="jsonl"):
    pass


class Sqlite(FileSink, tag="sqlite"):
    pass


class Live(Struct, tag_field="kind", tag="admin_live", forbid_unknown_fields=True):
    ring_buffer: Annotated[int, Meta(gt=0, le=100_000)] = 200


class Filters(Struct, forbid_unknown_fields=True):
    include: list[dict[str, str | int | None]] = []
    exclude: list[dict[str, str | int | None]] = []


class Config(Struct, forbid_unknown_fields=True):
    enabled: bool = True
    sinks: list[Jsonl | Sqlite | Live] = []
    filters: Filters = msgspec.field(default_factory=Filters)
    redact: list[dict[str, str]] = []

    def paths(self) -> set[str]:
        return set[str]().union(*self.filters.include, *self.filters.exclude, *self.redact)


def load(file: str, shorthand: str) -> Config:
    """Either may be empty. The sinks' paths come back absolute, and their folders exist."""
    config = _read(Path(file)) if file else Config()
    if shorthand:
        kind, _, path = shorthand.partition(":")
        if kind.lower() not in ("jsonl", "sqlite") or not path:
            raise BusError("bad-request", f"A traffic capture is jsonl:<path> or sqlite:<path>, not {shorthand!r}.")
        config.sinks.append((Jsonl if kind.lower() == "jsonl" else Sqlite)(path))
    if not config.enabled:
        return config
    if not config.sinks:
        raise BusError("bad-request", f"{file}: there are no `sinks`, so nothing would be recorded.")
    file_sinks = [sink for sink in config.sinks if isinstance(sink, FileSink)]
    for sink in file_sinks:
        named = os.path.expanduser(sink.path.replace("${TIMESTAMP}", time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())))
        target = (Path(file).parent / named).absolute()
        sink.path = str(target)
        try:
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        except (OSError, ValueError) as error:
            raise BusError("bad-request", f"Cannot record to {target}: {error}") from None
        if target.is_dir() or not os.access(target if target.exists() else target.parent, os.W_OK):
            raise BusError("bad-request", f"Cannot record to {target}: it is not a file that may be written.")
    if len({sink.path for sink in file_sinks}) < len(file_sinks):
        raise BusError("bad-request", f"{file}: two sinks have the same path.")
    return config


def _read(file: Path) -> Config:
    try:
        content = files.read(file, MAX_CONFIG_BYTES)
        document = from_yaml(content.decode(json.detect_encoding(content)), str(file))
        config = msgspec.convert(_plain(document) or {}, Config, strict=False)
    except SkillError as error:
        raise BusError("bad-request", str(error)) from None
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise BusError("bad-request", f"{file} is not a usable traffic config: {error}") from None
    # A rule that can never match would record, without a word, what it was meant to keep out.
    for path in config.paths():
        if path.partition(".")[0] not in _ROOTS:
            raise BusError("bad-request", f"{file}: the path {path!r} must start with one of {', '.join(_ROOTS)}.")
    return config


def _plain(node: Node) -> Any:
    """A key with nothing after it, as when its items are commented out, counts as absent."""
    if node.fault is not None:
        raise SkillError(node.fault)
    if isinstance(node.value, list):
        return [_plain(child) for child in node.children.values()]
    if isinstance(node.value, dict):
        empty = {"sinks", "filters", "include", "exclude", "redact"} & {k for k, v in node.value.items() if v is None}
        fields = {key: _plain(child) for key, child in node.children.items() if key not in empty}
        return fields | {"kind": str(fields["kind"]).lower()} if "kind" in fields else fields
    return node.value
