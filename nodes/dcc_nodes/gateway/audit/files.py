"""Copies the latest audit rows to audit.jsonl and traces.jsonl, on a thread, so that a slow disk delays no call."""

from __future__ import annotations

import logging
import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import msgspec

from dcc_bus import files
from dcc_nodes.gateway.audit.rows import WRITTEN, shown, traces
from dcc_nodes.gateway.requests import Json

log = logging.getLogger(__name__)


class AuditFiles:
    def __init__(self, folder: str, max_rows: int) -> None:
        self._folder = Path(folder)
        self._max_rows = max(max_rows, 1)
        self._waiting: deque[tuple[Any, ...]] = deque(maxlen=self._max_rows)
        self._line_counts: dict[str, int] = {}
        self._thread = ThreadPoolExecutor(1, "audit-files")  # Python waits for it at exit.
        self._next: Future[None] | None = None
        self._failing = False

    def add(self, rows: list[tuple[Any, ...]]) -> None:
        self._waiting.extend(rows)
        if self._next is None or self._next.running() or self._next.done():
            self._next = self._thread.submit(self._write)

    def _write(self) -> None:
        rows = [dict(zip(WRITTEN, self._waiting.popleft(), strict=True)) for _ in range(len(self._waiting))]
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            self._append("audit.jsonl", list(map(shown, rows)))
            self._append("traces.jsonl", traces(rows[::-1])[::-1])
        except OSError as error:
            if not self._failing:
                log.error("Cannot copy the audit to %s: %s. The state file still has it.", self._folder, error)
            self._failing = True
            self._line_counts.clear()
        else:
            self._failing = False

    def _append(self, name: str, entries: list[Json]) -> None:
        path, lines = self._folder / name, [msgspec.json.encode(entry) + b"\n" for entry in entries]
        count = self._line_counts.get(name, self._max_rows + 1) + len(lines)
        if count <= self._max_rows:
            with _private(path, "ab") as file:
                file.writelines(lines)
        else:
            with _private(path, "a+b") as file:
                file.seek(0)
                kept = deque((line for line in file if line.endswith(b"\n")), self._max_rows + 1)
            kept.extend(lines)
            if len(kept) > self._max_rows:  # With room to spare, or every call would rewrite a full file.
                kept = deque(kept, self._max_rows - self._max_rows // 10)
            with files.replacing(path) as draft:
                files.create(draft, b"".join(kept), 0o600)
            count = len(kept)
        self._line_counts[name] = count


def _private(path: Path, mode: str) -> IO[bytes]:
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))
