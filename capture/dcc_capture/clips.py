"""A clip on disk: JPEG frames at a constant rate, each hashed, and a manifest that is written last."""

from __future__ import annotations

import json
import shutil
import time
import uuid
from contextlib import suppress
from typing import Any

from dcc_bus import files
from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir

MAX_CLIP_BYTES = 512 << 20
MAX_CLIPS = 10
ABANDONED_AFTER_SECS = 120  # Longer than any clip takes.
MANIFEST = "manifest.json"


class Clip:
    def __init__(self) -> None:
        clips = daemon_dir() / "clips"
        self.folder = clips / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}"
        self.folder.mkdir(parents=True)
        self.frames: list[dict[str, Any]] = []
        self._bytes = 0
        whole = sorted(path.parent for path in clips.glob(f"*/{MANIFEST}"))
        for folder in clips.iterdir():
            with suppress(OSError):
                is_abandoned = folder not in whole and folder.stat().st_mtime < time.time() - ABANDONED_AFTER_SECS
                if is_abandoned or folder in whole[: 1 - MAX_CLIPS]:
                    shutil.rmtree(folder)

    def add(self, data: bytes, facts: dict[str, Any], until: int) -> None:
        """Show this picture up to frame `until`. One that came late fills the frames that were missed."""
        self._bytes += len(data)
        if self._bytes > MAX_CLIP_BYTES:
            raise BusError("too-large", f"A clip has at most {MAX_CLIP_BYTES >> 20} MiB. Ask for fewer frames.", True)
        name = f"frame-{len(self.frames):05}.jpg"
        (self.folder / name).write_bytes(data)
        self.frames += [{"index": index, "file": name, **facts} for index in range(len(self.frames), until)]

    def finish(self, facts: dict[str, Any]) -> str:
        with files.replacing(self.folder / MANIFEST) as draft:
            draft.write_text(json.dumps(facts | {"frames": self.frames}, indent=1))
        return str(self.folder / MANIFEST)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
