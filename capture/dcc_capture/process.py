"""The daemon's end of a capture node. It imports neither mss nor Pillow."""

from __future__ import annotations

import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import msgspec

from dcc_bus.errors import UNKNOWN, BusError

ANSWER_SECS = 20

_NO_CONSOLE = getattr(subprocess, "CREATE_NO_WINDOW", 0)
_DISPLAY_VARIABLES = ("DISPLAY", "XAUTHORITY")


def write_message(stream: IO[bytes], message: Any) -> None:
    body = msgspec.msgpack.encode(message)
    stream.writelines([len(body).to_bytes(4), body])
    stream.flush()


def read_message(stream: IO[bytes]) -> Any:
    """Return None once the other end has gone."""
    size = int.from_bytes(stream.read(4))
    body = stream.read(size)
    return msgspec.msgpack.decode(body) if size and len(body) == size else None


class CaptureNode:
    """One for each application, so that each has its own display and none waits for another. It starts when asked."""

    def __init__(self, pid: int, application: str, display: dict[str, str], stop_file: Path) -> None:
        self._command = [sys.executable, "-P", "-m", "dcc_capture.node", str(pid), application, str(stop_file)]
        self._environment = {name: value for name, value in os.environ.items() if name not in _DISPLAY_VARIABLES}
        self._environment |= {name: display[name] for name in _DISPLAY_VARIABLES if name in display}
        self._process: subprocess.Popen[bytes] | None = None
        self._thread = ThreadPoolExecutor(1, "capture")  # Windows' selector loop has no pipes.

    async def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        watchdog = asyncio.get_running_loop().call_later(ANSWER_SECS, self.stop)
        exchange = self._thread.submit(self._exchange, request)
        try:
            reply = await asyncio.wrap_future(exchange)
        finally:
            watchdog.cancel()
        if reply is None:
            message = f"The capture node ended, or the window system did not answer it in {ANSWER_SECS} s."
            raise BusError("window_unreadable", message, UNKNOWN)
        if "error" in reply:
            raise BusError.from_dict(reply["error"])
        result: dict[str, Any] = reply["result"]
        return result

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            self._thread.submit(_reap, process)

    def _exchange(self, request: dict[str, Any]) -> Any:
        process = earlier = self._process
        if process is None:
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = subprocess.Popen(self._command, env=self._environment, creationflags=_NO_CONSOLE, **pipes)
            self._process = process
        assert process.stdin is not None and process.stdout is not None
        with suppress(OSError):
            write_message(process.stdin, request)
        reply = read_message(process.stdout)
        if reply is None and self._process is process:
            self.stop()
            if earlier:  # It had left, being idle. A new node refuses any action, since it has given no snapshot.
                return self._exchange(request)
        return reply


def _reap(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:  # Closes its pipes, and waits.
        pass
