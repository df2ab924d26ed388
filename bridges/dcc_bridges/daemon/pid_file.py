"""A file that holds this process's id, for a service manager or a script."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from dcc_bus.errors import BusError


def check(path: Path, force: bool = False) -> None:
    """Refuse a path that cannot be written, or whose file holds something else or a process that lives."""
    import psutil

    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise BusError("bad-request", f"The pid file {path} cannot be written.")
    text = _read(path)
    if text and not (text.isdecimal() and len(text) < 10):
        raise BusError("bad-request", f"{path} holds something other than a process id, so it is left as it is.")
    if text and not force and int(text) != os.getpid() and psutil.pid_exists(int(text)):
        raise BusError("bad-request", f"{path} names the running process {text}. --force overwrites it.")


def write(path: Path) -> None:
    path.write_text(f"{os.getpid()}\n", encoding="ascii")


def remove(path: Path) -> None:
    """Leave a file that another process has taken over."""
    with suppress(OSError):
        if _read(path) == str(os.getpid()):
            path.unlink()


def _read(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(4096).strip()
