"""Runs a DCC for as long as its worker lives. A DCC that hangs could not notice that worker's death itself."""

from __future__ import annotations

import shutil
import signal
import subprocess
import sys
from contextlib import suppress

from dcc_bridges.family import Family
from dcc_nodes.supervisor import processes

POLL_SECS = 0.1


def main(pid: str, birth: str, scratch: str, *argv: str) -> int:
    worker, signals = processes.Identity(int(pid), birth), list[int]()
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    family = Family()  # It holds what a crashed DCC had started, and ends even if this process is killed.
    try:
        child = family.start(list(argv))
        dcc = processes.identify(child.pid)
        while child.poll() is None and worker.find() and not signals:
            with suppress(subprocess.TimeoutExpired):
                child.wait(POLL_SECS)
        processes.signal_end([*dcc.descendants(), dcc], hard=True)
        status = child.wait()
        return status if status >= 0 else 128 - status
    finally:
        family.kill()
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
