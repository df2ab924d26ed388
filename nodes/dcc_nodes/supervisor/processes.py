"""Processes, named so that a later one with the same pid is never mistaken for them."""

from __future__ import annotations

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from msgspec import Struct

CPU_SAMPLE_SECS = 0.1
KILL_SECS = 10  # For the system to take back a large scene's memory.
_UNKNOWN = "unknown"


class Identity(Struct, frozen=True):
    pid: int
    birth: str

    def find(self) -> psutil.Process | None:
        """Return the process if it still runs. psutil checks for a reused pid again before each signal."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if _birth(process) == self.birth and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def lives(self) -> bool:
        return self.find() is not None

    def has_ended(self) -> bool:
        """Of a process that may not be inspected, such as an elevated one on Windows, only its pid tells."""
        return not (psutil.pid_exists(self.pid) if self.birth == _UNKNOWN else self.lives())

    def began(self, other: Identity) -> bool:
        """Whether the other is this process, or was started by it, as a wrapper script starts its DCC."""
        mine, theirs = self.find(), other.find()
        with suppress(psutil.Error):
            return mine is not None and theirs is not None and mine in (theirs, *theirs.parents())
        return False

    def descendants(self) -> list[Identity]:
        with suppress(psutil.Error):
            return [identify(child.pid) for child in process.children(True)] if (process := self.find()) else []
        return []


def identify(pid: int) -> Identity:
    try:
        return Identity(pid, _birth(psutil.Process(pid)))
    except psutil.Error:
        return Identity(pid, _UNKNOWN)


def _birth(process: psutil.Process) -> str:
    if sys.platform == "darwin":  # `create_time` shifts when the clock is set. The hash is of the kernel's own record.
        return str(hash(process))
    if sys.platform != "linux":
        return f"{process.create_time():.3f}"
    booted = psutil.boot_time()  # Both times shift when the clock is set, and their difference does not.
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}+{process.create_time() - booted:.2f}"


def usage(identity: Identity | None) -> dict[str, Any] | None:
    """Measure a process for a moment. 100 percent is one core. None if it has ended."""
    process = identity.find() if identity else None
    if process is not None:
        with suppress(psutil.Error):
            return {
                "pid": process.pid,
                "cpu_percent": process.cpu_percent(CPU_SAMPLE_SECS),
                "memory_bytes": process.memory_info().rss,
                "threads": process.num_threads(),
                "uptime_secs": round(max(time.time() - process.create_time(), 0), 1),
            }
    return None


def signal_end(identities: list[Identity], hard: bool = False) -> None:
    for process in filter(None, map(Identity.find, identities)):
        with suppress(psutil.Error):
            (process.kill if hard else process.terminate)()


def wait_for_end(identities: list[Identity], grace_secs: float) -> bool:
    """Kill those that outstay the grace period. Return whether all have ended."""
    for seconds in (grace_secs, KILL_SECS):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if not any(map(Identity.find, identities)):
                return True
            time.sleep(0.01)
        signal_end(identities, hard=True)
    return False
