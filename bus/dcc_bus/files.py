"""Reading a file of bounded size, and replacing one in one step."""

from __future__ import annotations

import os
import stat
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Callable, Iterator, TypeVar

SHARING_PATIENCE_SECS = 1 if sys.platform == "win32" else 0

_Result = TypeVar("_Result")


def patiently(action: Callable[[], _Result]) -> _Result:
    """Windows refuses to replace or remove a file that someone is reading, and to open one that is being replaced."""
    deadline = time.monotonic() + SHARING_PATIENCE_SECS
    while True:
        try:
            return action()
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.005)


def read(path: Path, limit: int) -> bytes:
    """Raise `ValueError` for anything but a regular file of up to `limit` bytes."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
        raise ValueError("it is not a regular file")
    if status.st_size > limit:
        raise ValueError(f"it is larger than {f'{limit >> 20} MiB' if limit >> 20 else f'{limit >> 10} KiB'}")
    return path.read_bytes()


@contextmanager
def replacing(path: Path, drafts: Path | None = None) -> Iterator[Path]:
    """Give a name to write to, beside the file or in `drafts`, and then rename it. No reader sees half a file."""
    draft = (drafts or path.parent) / f".{path.name}.{os.urandom(8).hex()}"
    try:
        yield draft
        patiently(lambda: os.replace(draft, path))
    finally:
        with suppress(FileNotFoundError):
            draft.unlink()


def create(path: Path, content: bytes, mode: int = 0o666, sync: bool = False) -> None:
    """Write a new file. With `sync` it is on the disk before this returns, as it must be to outlast a power cut."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
        if sync:
            file.flush()
            flush_to_disk(file.fileno())


def flush_to_disk(descriptor: int) -> None:
    if sys.platform == "darwin":  # Its `fsync` stops at the drive's cache, which is written in any order.
        import fcntl

        with suppress(OSError):  # Some network disks have only `fsync`.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)
