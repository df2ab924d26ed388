"""Copies of the scene, kept where an undo could take along a change that the application reports to nobody."""

from __future__ import annotations

import functools
import os
import tempfile
import uuid
from contextlib import suppress
from typing import Callable

from dcc_nodes.host.application import UndoRefused

MAX_TOTAL_BYTES = 1 << 30

_copies: dict[str, int] = {}  # With their sizes, oldest first.


def keep(write: Callable[[str], str | None], suffix: str, folder: str | None = None) -> str:
    """Have `write` save the scene to a new path, and return that, or the one that `write` says it used instead.

    A given folder is the application's to remove.
    """
    while sum(_copies.values()) > MAX_TOTAL_BYTES:
        oldest = next(iter(_copies))
        del _copies[oldest]
        with suppress(OSError):
            os.unlink(oldest)
    try:
        folder = folder or _own_folder().name
        os.makedirs(folder, 0o700, exist_ok=True)  # The system clears old temporary folders.
        path = os.path.join(folder, f"before-undo-{uuid.uuid4().hex[:8]}{suffix}")
        path = write(path) or path
        _copies[path] = os.path.getsize(path)
    except (OSError, RuntimeError) as error:
        raise UndoRefused(f"A copy of the scene could not be kept first: {error}") from None
    return path


@functools.lru_cache(maxsize=None)
def _own_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="dcc-mcp-")  # It goes when Python ends.
