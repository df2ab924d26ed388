"""Where one stack keeps its state, keys and endpoints."""

from __future__ import annotations

import json
import os
import socket
import sys
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Iterator

from dcc_bus import files

# The home of a stack that runs inside this process. The environment cannot name it: there may be several.
private_home: ContextVar[Path | None] = ContextVar("private_home", default=None)


@contextmanager
def using(home: Path | None) -> Iterator[None]:
    """Work in a private home, on this thread alone. None is the user's own."""
    token = private_home.set(home)
    try:
        yield
    finally:
        private_home.reset(token)


def home_dir() -> Path:
    return private_home.get() or Path(os.environ.get("DCC_MCP_HOME") or "~/.dcc-mcp").expanduser().absolute()


def daemon_dir() -> Path:
    """Return the folder that only the owner can enter. Being able to read it is the right to use the bus."""
    folder = home_dir() / "daemon"
    if private_home.get() is None:  # A straggler must not bring a removed one back.
        folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
    return folder


def read_record(name: str) -> dict[str, Any]:
    """Return one of the daemon's JSON files, or an empty mapping if it does not exist."""
    path = home_dir() / "daemon" / name  # Reading makes no folder.
    try:
        record = json.loads(files.patiently(path.read_bytes))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise OSError(f"{path} is damaged ({error}). Mend or remove it.") from None
    if not isinstance(record, dict):
        raise OSError(f"{path} is damaged (not a JSON object). Mend or remove it.")
    return record


def owner_token() -> str:
    """The same from one daemon to the next, so that clients' settings stay valid."""
    path = daemon_dir() / "token"
    if not path.exists() or not path.read_text().strip():
        import secrets

        write_private("token", secrets.token_urlsafe(32))
    return path.read_text().strip()


def write_private(name: str, text: str) -> None:
    """Replace one of the daemon's files in one step, so that no reader sees half of it."""
    with files.replacing(daemon_dir() / name) as draft:
        files.create(draft, text.encode(), 0o600)


def machine_id() -> str:
    """Return a name that two processes share only if a pid means the same process to both."""
    if sys.platform == "darwin":  # Its host name changes with the network that it is on.
        import ctypes

        hardware, wait = ctypes.create_string_buffer(16), (ctypes.c_long * 2)(5, 0)
        if ctypes.CDLL(None).gethostuuid(hardware, wait) == 0:
            return hardware.raw.hex()
    namespace = Path("/proc/self/ns/pid")
    return socket.gethostname() + (f"/{namespace.stat().st_ino}" if namespace.exists() else "")
