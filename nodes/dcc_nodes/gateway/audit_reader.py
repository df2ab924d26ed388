"""The daemon's end of `audit_statistics`: a child that starts when it is asked, and leaves when it is idle."""

from __future__ import annotations

import os
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

import msgspec

from dcc_bus.errors import BusError

IDLE_SECS = 120


class Reader:
    def __init__(self, uri: str) -> None:
        self._command = [sys.executable, "-P", "-m", "dcc_nodes.gateway.audit_statistics", uri]
        self._child: Any = None
        self._idle: threading.Timer | None = None
        self._turn = threading.RLock()

    def ask(self, name: str, filters: msgspec.Struct) -> dict[str, Any]:
        """This blocks, so it is for a thread."""
        with self._turn:
            line = b""
            with suppress(OSError):
                self.start()
                self._child.stdin.write(msgspec.json.encode([name, filters]) + b"\n")
                self._child.stdin.flush()
                line = self._child.stdout.readline()
            if not line.endswith(b"\n"):
                self.close()
                raise BusError("internal", f"The process for statistics failed: {' '.join(self._command)}")
        answer: dict[str, Any] = msgspec.json.decode(line)
        if "error" in answer:
            raise BusError(*answer["error"])
        return answer

    def start(self) -> None:
        with self._turn:
            if self._child is None or self._child.poll() is not None:
                self.close()
                self._child = subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    cwd=os.path.abspath(os.sep),  # So that it holds no folder open.
                    env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
            if self._idle is not None:
                self._idle.cancel()
            self._idle = threading.Timer(IDLE_SECS, self.close)
            self._idle.daemon = True
            self._idle.start()

    def close(self) -> None:
        with self._turn:
            child, self._child = self._child, None
            if self._idle is not None:
                self._idle.cancel()
            if child is not None:
                with suppress(OSError), child:
                    child.kill()
