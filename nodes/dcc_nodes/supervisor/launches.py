"""The record of each launch, which its starter, its supervisor and the gateway share.

It is the only licence to stop a process, so it lies in the owner's private folder. It holds no arguments and no
environment, either of which may be secret.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from filelock import FileLock, Timeout
from msgspec import Meta, Struct

from dcc_bus import files
from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir
from dcc_nodes import limits, masking
from dcc_nodes.supervisor import FOLDER, processes
from dcc_nodes.supervisor.processes import Identity
from dcc_nodes.timestamps import timestamp

LOCK_TIMEOUT_SECS = 10
TAIL_BYTES = 16 << 10
TAIL_LINES = 40

Json = dict[str, Any]


class Recovery(Struct, frozen=True):
    max_restarts: Annotated[int, Meta(ge=0, le=limits.MAX_RESTARTS)] = 0
    cooldown_secs: Annotated[float, Meta(ge=0, le=limits.MAX_COOLDOWN_SECS)] = 0
    once_joined: bool = False  # Whether a process that never joined the bus stays down.


def recovery(max_restarts: int, cooldown_secs: float, once_joined: bool = False) -> Recovery:
    try:
        return msgspec.convert(msgspec.structs.asdict(Recovery(max_restarts, cooldown_secs, once_joined)), Recovery)
    except msgspec.ValidationError as error:
        raise BusError("invalid-params", f"The recovery policy is out of bounds: {error}.") from None


class Run(Struct):
    """One process of a launch. The gateway fills in what it learns on the bus, and the supervisor the rest."""

    process: Identity
    log_offset: int
    host: Identity | None = None  # The process that joined: the same, unless that is a wrapper.
    instance_id: str | None = None
    left: str | None = None
    calls: list[Json] = []  # Those that the host held when it died.
    ended_at: float | None = None
    exit_code: int | None = None  # Only a parent learns it, so it is unknown for an adopted process.
    crashed: bool = False
    log_tail: list[str] = []

    def died_in_a_call(self) -> bool:
        return self.left == "host-died" and bool(self.calls)

    def has_crashed(self) -> bool:
        """Until a supervisor has judged its end, the gateway's word stands."""
        return self.left == "host-died" if self.ended_at is None else self.crashed

    def alive(self) -> list[Identity]:
        return [each for each in dict.fromkeys((self.host, self.process)) if each and each.find()]


class Launch(Struct):
    operation_id: str
    dcc_type: str
    project: str
    cwd: str
    version: str | None
    owner: str
    session: str
    created_at: float
    recovery: Recovery
    request_id: str | None = None
    runs: list[Run] = []
    # Once it is set, nothing is started.
    outcome: Literal["stopped", "exited", "crashed", "failed", "lost"] | None = None
    problem: str | None = None

    @property
    def state(self) -> str:
        """`lost` is a process that ended with nobody to see how."""
        if self.runs and self.runs[-1].alive():
            return "running"
        if self.outcome is None and is_watched(self.operation_id):
            return "starting"
        # Its supervisor may have written the outcome, and left, since this copy was read.
        return self.outcome or read(self.operation_id).outcome or "lost"

    @property
    def is_live(self) -> bool:
        return self.state in ("running", "starting")

    def metadata(self) -> dict[str, str]:
        names = ("operation_id", "project", "owner", "session")
        return {f"dcc_mcp_{name}": getattr(self, name) for name in names}

    def usage(self) -> Json | None:
        return processes.usage(self.runs[-1].host or self.runs[-1].process) if self.runs else None

    def diagnostics(self) -> Json:
        """It takes a moment, to measure the CPU."""
        run = self.runs[-1] if self.runs else None
        return {
            "operation_id": self.operation_id,
            "state": self.state,
            "supervised": is_watched(self.operation_id),
            "restarts": max(len(self.runs) - 1, 0),
            "max_restarts": self.recovery.max_restarts,
            "process": self.usage(),
            "log_path": str(log_path(self.operation_id)),
            "log_tail": log_tail(self.operation_id, run.log_offset if run else 0),
            "crashes": [_crash_report(each) for each in self.runs if each.has_crashed()],
        }


def _crash_report(run: Run) -> Json:
    facts = {"instance_id": run.instance_id, "pid": run.process.pid, "at": timestamp(run.ended_at)}
    return facts | {"exit_code": run.exit_code, "calls": run.calls, "log_tail": run.log_tail}


def root() -> Path:
    folder = daemon_dir() / FOLDER
    folder.mkdir(exist_ok=True)
    return folder


def _folder(operation_id: str) -> Path:
    if not re.fullmatch(r"[0-9a-f-]{36}", operation_id) or not (root() / operation_id).is_dir():
        raise BusError("not-found", f"The operation {operation_id!r} launched nothing here, or too long ago.")
    return root() / operation_id


def log_path(operation_id: str) -> Path:
    return _folder(operation_id) / "output.log"


def log_tail(operation_id: str, since: int = 0) -> list[str]:
    try:
        with log_path(operation_id).open("rb") as log:
            size = log.seek(0, os.SEEK_END)
            since = since if since <= size else 0  # The log has been cut meanwhile.
            start = log.seek(max(since, size - TAIL_BYTES))
            text = log.read(TAIL_BYTES).decode(errors="replace")
    except OSError:
        return []
    lines = masking.mask_text(text, len(text)).splitlines()
    return lines[start > since :][-TAIL_LINES:]  # Half a line could be a secret without its name.


def watch_lock(operation_id: str) -> FileLock:
    """Its supervisor holds it, and the system frees it if that dies."""
    return FileLock(_folder(operation_id) / "supervisor.lock")


def is_watched(operation_id: str) -> bool:
    with suppress(Timeout), watch_lock(operation_id).acquire(blocking=False):
        return False
    return True


def create(launch: Launch) -> None:
    ended = [each for each in every() if not each.is_live]
    for old in ended[: -limits.MAX_ENDED_LAUNCHES]:
        shutil.rmtree(_folder(old.operation_id), ignore_errors=True)
    (root() / launch.operation_id).mkdir(exist_ok=True)
    _write(launch)


@contextmanager
def editing(operation_id: str) -> Iterator[Launch]:
    folder = _folder(operation_id)
    try:
        with FileLock(folder / "record.lock").acquire(LOCK_TIMEOUT_SECS, poll_interval=0.002):
            launch = msgspec.json.decode((folder / "record.json").read_bytes(), type=Launch)
            before = msgspec.json.encode(launch)
            yield launch
            if msgspec.json.encode(launch) != before:
                _write(launch)
    except (OSError, msgspec.MsgspecError) as error:
        raise BusError("storage-failed", f"The record in {folder} cannot be used: {error}") from None


def read(operation_id: str) -> Launch:
    with editing(operation_id) as launch:
        return launch


def every() -> list[Launch]:
    """Oldest first. A damaged record owns nothing, and hides no other."""
    found = []
    for name in os.listdir(root()):
        with suppress(BusError):
            found.append(read(name))
    return sorted(found, key=lambda launch: launch.created_at)


def _write(launch: Launch) -> None:
    """In one step, since any writer may be killed. Each holds the record's lock, or has just made the folder."""
    with files.replacing(_folder(launch.operation_id) / "record.json") as draft:
        draft.write_bytes(msgspec.json.encode(launch))
