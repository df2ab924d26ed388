"""Files and oversized results, stored by their SHA-256. Any of the owner's local processes may use it."""

from __future__ import annotations

import hashlib
import json
import os
import re
import time
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

from dcc_bus import files
from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir

KEEP_SECS = 24 * 3600
MAX_TOTAL_BYTES = 2 << 30
MAX_FILES = 5000
ABANDONED_AFTER_SECS = 3600

URI = re.compile(r"artefact://sha256/([0-9a-f]{64})")


class FileRef(NamedTuple):
    uri: str
    mime: str
    size_bytes: int
    digest: str
    display_name: str | None
    created_at: str
    expires_at: str

    def to_dict(self) -> dict[str, Any]:
        return dict(self._asdict())

    @property
    def path(self) -> Path:
        return folder() / f"{self.digest.partition(':')[2]}.bin"


def put_bytes(
    data: bytes, mime: str = "application/octet-stream", display_name: str | None = None, ttl_secs: float = KEEP_SECS
) -> FileRef:
    """Store bytes, or renew them if they are there already. The oldest artefacts make room."""
    if len(data) > MAX_TOTAL_BYTES:
        raise BusError("too-large", f"The artefact store holds at most {MAX_TOTAL_BYTES >> 20} MiB.")
    name, now = hashlib.sha256(data).hexdigest(), time.time()
    uri, facts = f"artefact://sha256/{name}", folder() / f"{name}.json"
    try:
        expires = max(now + ttl_secs, facts.stat().st_mtime if facts.exists() else 0)
        ref = FileRef(uri, mime, len(data), f"sha256:{name}", display_name, _stamp(now), _stamp(expires))
        sweep(room_for=len(data), sparing=name)
        # The expiry is the record's modification time, so that a sweep need open no file.
        _replace(facts, json.dumps(ref.to_dict()).encode(), expires)
        if not _renew(ref, data, now):
            _replace(ref.path, data, now)
    except OSError as error:
        raise BusError("storage-failed", f"The artefact cannot be stored in {folder()}: {error}") from None
    return ref


def find(uri: str) -> FileRef:
    name = URI.fullmatch(uri)
    if name is None:
        raise BusError("not-found", f"{uri[:100]!r} is not of the form artefact://sha256/<64 hex digits>.")
    facts = folder() / f"{name[1]}.json"
    with suppress(FileNotFoundError):
        if facts.stat().st_mtime > time.time():
            return FileRef(**json.loads(files.patiently(facts.read_bytes)))
    raise _gone(uri)


def get_bytes(uri: str) -> bytes:
    try:
        return find(uri).path.read_bytes()
    except FileNotFoundError:
        raise _gone(uri) from None


def sweep(room_for: int = 0, sparing: str = "") -> None:
    """Remove what has expired, then the oldest until the store is within its bounds."""
    now, stored, live = time.time(), [], set()
    for entry in os.scandir(folder()):
        with suppress(FileNotFoundError, PermissionError):  # Another process is sweeping, or on Windows reading.
            name, _, kind = entry.name.partition(".")
            status = entry.stat()
            if kind == "bin":
                stored.append((status.st_mtime, name, status.st_size))
            elif kind == "json" and status.st_mtime > now:
                live.add(name)
            elif kind == "json" or status.st_ctime < now - ABANDONED_AFTER_SECS:
                os.unlink(entry.path)
    total = room_for
    for count, (_, name, size) in enumerate(sorted(stored, reverse=True), 1):
        total += size if name != sparing and name in live else 0
        expired = name not in live and not (folder() / f"{name}.json").exists()
        if name != sparing and (expired or total > MAX_TOTAL_BYTES or count >= MAX_FILES):
            for kind in ("json", "bin"):
                with suppress(FileNotFoundError, PermissionError):  # Windows keeps a file that is being read.
                    (folder() / f"{name}.{kind}").unlink()


def folder() -> Path:
    path = daemon_dir() / "artefacts"
    path.mkdir(exist_ok=True)
    return path


def _renew(ref: FileRef, data: bytes, now: float) -> bool:
    """Windows refuses to replace a file for as long as someone downloads it."""
    with suppress(FileNotFoundError):
        os.utime(ref.path, (now, now))
        return ref.path.read_bytes() == data
    return False


def _replace(path: Path, data: bytes, modified: float) -> None:
    with files.replacing(path) as draft:
        draft.write_bytes(data)
        os.utime(draft, (modified, modified))


def _stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="seconds")


def _gone(uri: str) -> BusError:
    return BusError("not-found", f"There is no {uri}. An artefact expires after a day, or when the store is full.")
