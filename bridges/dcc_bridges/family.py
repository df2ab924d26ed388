"""Processes that do not outlive this one, even if it is killed, and neither does what they start."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

EXIT_GRACE_SECS = 1  # For a process that has been asked to end.

if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    class Family:
        """A job object. Windows ends its members when its last handle is closed."""

        def __init__(self) -> None:
            self._kernel = ctypes.WinDLL("kernel32")
            self._kernel.CreateJobObjectW.restype = wintypes.HANDLE
            self._job = wintypes.HANDLE(self._kernel.CreateJobObjectW(None, None))
            limits = (ctypes.c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, on 64 bits.
            limits[4] = 0x2000  # LimitFlags: JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE.
            if not self._kernel.SetInformationJobObject(self._job, 9, limits, ctypes.sizeof(limits)):
                raise ctypes.WinError()

        def start(self, words: list[str], **options: Any) -> subprocess.Popen[bytes]:
            process = subprocess.Popen(words, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP, **options)
            handle = wintypes.HANDLE(int(process._handle))  # type: ignore[attr-defined]
            self._kernel.AssignProcessToJobObject(self._job, handle)
            return process

        def warn(self) -> None:
            """Windows has no signal that asks a program to end."""

        def kill(self) -> None:
            self._kernel.CloseHandle(self._job)

else:

    class Family:
        """A process group. Its leader is a shell that ends it when the pipe from this process closes."""

        def __init__(self) -> None:
            script = f"trap '' TERM HUP; read _; kill -s TERM 0; sleep {EXIT_GRACE_SECS}; kill -s KILL 0"
            self._leader = subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, process_group=0)

        def start(self, words: list[str], **options: Any) -> subprocess.Popen[bytes]:
            return subprocess.Popen(words, process_group=self._leader.pid, **options)

        def warn(self) -> None:
            self._signal(signal.SIGTERM)

        def kill(self) -> None:
            self._signal(signal.SIGKILL)
            self._leader.communicate()

        def _signal(self, number: int) -> None:
            with suppress(OSError):  # The leader is not reaped before `kill`, so the number is still this group's.
                os.killpg(self._leader.pid, number)
