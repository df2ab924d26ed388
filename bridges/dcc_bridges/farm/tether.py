"""Runs a DCC for as long as its worker lives. A DCC that hangs could not notice that worker's death itself."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

from dcc_nodes.supervisor import processes

POLL_SECS = 0.1


def main(pid: str, birth: str, scratch: str, *argv: str) -> int:
    worker, signals = processes.Identity(int(pid), birth), list[int]()
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    try:
        child = subprocess.Popen(argv, start_new_session=True)
        dcc = processes.identify(child.pid)
        while child.poll() is None and worker.find() and not signals:
            with suppress(subprocess.TimeoutExpired):
                child.wait(POLL_SECS)
        processes.signal_end([*dcc.descendants(), dcc], hard=True)
        if sys.platform != "win32":
            with suppress(OSError):  # Programs that a crashed DCC had started are no longer its descendants.
                os.killpg(child.pid, signal.SIGKILL)
        status = child.wait()
        return status if status >= 0 else 128 - status
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
