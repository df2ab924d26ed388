"""Becoming the daemon: its lock, its port and its log. Nothing heavy is imported until the lock is won."""

from __future__ import annotations

import os
import socket
import time
from pathlib import Path
from typing import Any

from dcc_bridges.daemon import listening, logs, pid_file
from dcc_bridges.daemon import settings as settings_file
from dcc_bus import files, launch
from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir

LOCK_PATIENCE_SECS = 0.1  # Anyone who asks whether a daemon runs holds the lock for an instant.


def run(chosen: dict[str, Any] | None, replace: bool = False, foreground: bool = False) -> None:
    """Serve until stopped. `chosen` holds an operator's settings, and is None for a start on demand."""
    lock = _take_lock()
    endpoint = {} if lock is not None else launch.running_endpoint()
    if lock is None and not (endpoint and (replace or launch.is_newer_than(endpoint["version"]))):
        if chosen is None:
            return
        where = f" at {endpoint['url']} (pid {endpoint['pid']})" if endpoint else ""
        raise BusError("not-ready", f"A daemon already runs{where}. Use `dcc-mcp-cli gateway daemon restart`.")
    # Whatever can fail is tried before a running daemon is asked to leave.
    settings = settings_file.resolve(chosen)
    pidfile = _usable_pidfile(settings.pidfile, on_demand=chosen is None)
    keeps_port = bool(endpoint) and (
        chosen is None or endpoint["url"].endswith(f":{settings.port}") or not settings.port
    )
    listener = None if keeps_port else _listen(settings.port)
    logs.start(settings, stderr=logs.LINE if foreground else None)

    from dcc_bridges.daemon import memory

    with memory.lean_start():
        from dcc_bridges.daemon import handover, service

    if lock is None:
        lock, inherited = handover.take_over(endpoint, settings.guards())
        if listener is None:
            listener = inherited or _listen(int(endpoint["url"].rpartition(":")[2]))
        elif inherited is not None:
            inherited.close()
    assert listener is not None
    if pidfile:
        pid_file.write(pidfile)
    try:
        service.serve(settings, lock, listener)
    finally:
        if pidfile and not (daemon_dir() / launch.ENDPOINT).exists():  # Or a successor is writing its own.
            pid_file.remove(pidfile)


def _usable_pidfile(name: str, on_demand: bool) -> Path | None:
    try:
        if name:
            pid_file.check(Path(name), force=True)  # The lock says whether a daemon runs.
    except BusError:
        if on_demand:  # The folder of a recorded one may have gone with a reboot, which must not keep a DCC out.
            return None
        raise
    return Path(name) if name else None


def _take_lock() -> int | None:
    """A crashed daemon's endpoint goes first, since every client believes it once the lock is taken."""
    deadline = time.monotonic() + LOCK_PATIENCE_SECS
    while True:
        if (nobody_runs := launch.take_lock(shared=True)) is not None:
            files.patiently(lambda: (daemon_dir() / launch.ENDPOINT).unlink(missing_ok=True))
            os.close(nobody_runs)
            if (lock := launch.take_lock()) is not None:
                return lock
        if time.monotonic() > deadline:
            return None
        time.sleep(0.002)


def _listen(port: int) -> socket.socket:
    cure = "Stop the program that has it, or choose another with DCC_MCP_GATEWAY_PORT or --port."
    return listening.listen("127.0.0.1", port, cure)
