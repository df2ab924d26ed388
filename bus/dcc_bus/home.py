"""Where one stack keeps its state, keys and endpoints."""

from __future__ import annotations

import json
import os
import socket
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Iterator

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
    path = daemon_dir() / name
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise OSError(f"{path} is damaged ({error}). Mend or remove it.") from None
    if not isinstance(record, dict):
        raise OSError(f"{path} is damaged (not a JSON object). Mend or remove it.")
    return record


def write_private(name: str, text: str) -> None:
    """Replace one of the daemon's files in one step, so that no reader sees half of it."""
    path = daemon_dir() / name
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as file:
            file.write(text)
        os.replace(draft, path)
    finally:
        if draft.exists():
            draft.unlink()


def machine_id() -> str:
    """Return a name that two processes share only if a pid means the same process to both."""
    namespace = Path("/proc/self/ns/pid")
    return socket.gethostname() + (f"/{namespace.stat().st_ino}" if namespace.exists() else "")
