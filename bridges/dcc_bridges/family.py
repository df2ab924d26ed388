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
    import psutil
    import pywintypes
    import win32con
    import win32job

    class Family:
        """A job object. Windows ends its members when its last handle is closed."""

        def __init__(self) -> None:
            jobs: Any = win32job  # Its stubs give the wrong types.
            self._job = jobs.CreateJobObject(None, "")
            limits = jobs.QueryInformationJobObject(self._job, jobs.JobObjectExtendedLimitInformation)
            limits["BasicLimitInformation"]["LimitFlags"] = jobs.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            jobs.SetInformationJobObject(self._job, jobs.JobObjectExtendedLimitInformation, limits)

        def start(self, words: list[str], **options: Any) -> subprocess.Popen[bytes]:
            """It waits until it has joined, since what it started before that would stay outside."""
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | win32con.CREATE_SUSPENDED
            process = subprocess.Popen(words, creationflags=flags, **options)
            try:
                win32job.AssignProcessToJobObject(self._job, int(process._handle))  # type: ignore[attr-defined]
                psutil.Process(process.pid).resume()
            except (pywintypes.error, psutil.Error) as error:
                with process:
                    process.kill()
                raise OSError(None, f"Windows would not run it in a job object: {error}") from None
            return process

        def warn(self) -> None:
            """Windows has no signal that asks a program to end."""

        def kill(self) -> None:
            self._job.Close()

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
