"""The supervisor: a process that starts one launch, or adopts it, and exits when that has ended for good."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

import psutil
from filelock import Timeout

from dcc_bus import launch as daemon
from dcc_bus.errors import BusError
from dcc_nodes import limits
from dcc_nodes.host import findings
from dcc_nodes.supervisor import launches
from dcc_nodes.supervisor.launches import Launch, Run
from dcc_nodes.supervisor.processes import identify

POLL_SECS = 0.1
VERDICT_SECS = 3  # For the gateway to say how a host left, and what it was running.

if sys.platform == "win32":
    _MEANT = (0, 0xC000013A, 0x40010004)  # With Ctrl+C or a closed console, and the end of the user's session.

    def _open_appending(path: str, flags: int) -> int:
        """Python's append mode does not reach a child, which would write on at its old offset after a cut."""
        import msvcrt

        import win32file

        access = 0x4 | 0x80 | 0x100000  # FILE_APPEND_DATA, FILE_READ_ATTRIBUTES and SYNCHRONIZE.
        sharing = win32file.FILE_SHARE_READ | win32file.FILE_SHARE_WRITE
        handle = win32file.CreateFile(os.fspath(path), access, sharing, None, win32file.OPEN_ALWAYS, 0, None)
        return msvcrt.open_osfhandle(int(handle.Detach()), os.O_APPEND | os.O_NOINHERIT)

else:
    _MEANT = (0, *(code for n in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP) for code in (-n, 128 + n)))
    _open_appending = None


class Order(NamedTuple):
    """What to run. It travels through a pipe, and stays in memory."""

    argv: list[str]
    environment: dict[str, str]


def spawn(operation_id: str, order: Order | None = None) -> subprocess.Popen[bytes]:
    """Start a supervisor, on the daemon's Python. With no order it adopts the process that runs."""
    with launches.log_path(operation_id).open("ab") as log:
        process = daemon.spawn(__name__, [operation_id], launches.root(), log, {}, stdin=subprocess.PIPE)
    assert process.stdin is not None
    with suppress(OSError), process.stdin:  # If it has died already, its log says why.
        process.stdin.write(json.dumps(order).encode())
    threading.Thread(target=process.wait, daemon=True).start()  # A caller that lives on must collect it.
    return process


def supervise(operation_id: str, order: Order | None) -> None:
    child = _start(operation_id, order) if order else None
    runs = launches.read(operation_id).runs
    if not runs or runs[-1].ended_at is not None:
        return
    order = order or _order_of(runs[-1])
    while True:
        _wait_for_end(operation_id, child)
        launch = _close_run(operation_id, child.wait() if child else None, can_restart=order is not None)
        if launch.outcome is not None or order is None:
            return
        _sleep(operation_id, launch.recovery.cooldown_secs, until=lambda launch: launch.outcome)
        child = _start(operation_id, order)
        if child is None:
            return


def _start(operation_id: str, order: Order) -> subprocess.Popen[bytes] | None:
    """Under the record's lock, so that a stop either prevents the process or sees it."""
    path = launches.log_path(operation_id)
    with launches.editing(operation_id) as launch, open(path, "ab", opener=_open_appending) as log:
        if launch.outcome is not None:
            return None
        offset = log.tell()
        try:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            child = daemon.start_detached(order.argv, env=order.environment, cwd=launch.cwd, **streams)
        except (OSError, ValueError) as error:
            launch.outcome, launch.problem = "failed", str(error)
            note_failure(launch, "launch_failed", f"{order.argv[0]} was not run: {error}")
            return None
        launch.runs.append(Run(identify(child.pid), offset))
        return child


def note_failure(launch: Launch, kind: str, message: str) -> None:
    step = "Launch the application through the supervisor."
    findings.failed_start(launch.dcc_type, launch.version, step, BusError(kind, message))


def _order_of(run: Run) -> Order | None:
    """No record has the command or the environment, but the process itself does."""
    with suppress(psutil.Error):
        if (process := run.process.find()) and (argv := process.cmdline()):
            return Order(argv, process.environ())
    return None


def _wait_for_end(operation_id: str, child: subprocess.Popen[bytes] | None) -> None:
    log, process = launches.log_path(operation_id), launches.read(operation_id).runs[-1].process
    # A host may outlive its wrapper.
    while (child.poll() is None if child else process.find()) or launches.read(operation_id).runs[-1].alive():
        with suppress(OSError):
            if log.stat().st_size > limits.MAX_LAUNCH_LOG_BYTES:
                _cut(operation_id)
        time.sleep(POLL_SECS)


def _cut(operation_id: str) -> None:
    """The host keeps the file open, so it is emptied in place. Its last lines stay."""
    tail = launches.log_tail(operation_id)
    with launches.editing(operation_id) as launch, launches.log_path(operation_id).open("ab") as log:
        log.truncate(0)
        log.write("".join(f"{line}\n" for line in tail).encode())
        launch.runs[-1].log_offset = 0


def _close_run(operation_id: str, exit_code: int | None, can_restart: bool) -> Launch:
    ended_at = time.time()
    _sleep(operation_id, VERDICT_SECS, until=lambda it: it.outcome or it.runs[-1].left or not it.runs[-1].host)
    with launches.editing(operation_id) as launch:
        run, recovery = launch.runs[-1], launch.recovery
        run.ended_at, run.exit_code = ended_at, exit_code
        end = _how_it_ended(run)
        run.crashed = end == "crashed" and launch.outcome is None
        if run.crashed:
            run.log_tail = launches.log_tail(operation_id, run.log_offset)
        if run.host is None and launch.outcome is None and end == "crashed":
            note_failure(launch, "launch_failed", f"It ended with exit code {exit_code} before it joined the bus.")
        has_worked = not recovery.once_joined or any(each.host for each in launch.runs)
        if not (run.crashed and can_restart and has_worked and len(launch.runs) <= recovery.max_restarts):
            launch.outcome = launch.outcome or end
        return launch


def _how_it_ended(run: Run) -> Literal["exited", "crashed", "lost"]:
    """When in doubt it is no crash: a window that the artist or the system closed must stay closed."""
    if run.left == "exited":
        return "exited"
    # Only a parent learns a status, and a wrapper's 0 says nothing of its application.
    if run.exit_code is None or (run.exit_code == 0 and run.host not in (None, run.process)):
        return "crashed" if run.died_in_a_call() else "lost"
    return "exited" if run.exit_code in _MEANT else "crashed"


def _sleep(operation_id: str, seconds: float, until: Callable[[Launch], object]) -> None:
    deadline = time.monotonic() + seconds
    while not until(launches.read(operation_id)) and time.monotonic() < deadline:
        time.sleep(POLL_SECS)


def main(operation_id: str) -> None:
    order = json.load(sys.stdin)
    with suppress(Timeout), launches.watch_lock(operation_id).acquire(timeout=1):  # Or it has a supervisor already.
        supervise(operation_id, order and Order(*order))


if __name__ == "__main__":
    main(sys.argv[1])
