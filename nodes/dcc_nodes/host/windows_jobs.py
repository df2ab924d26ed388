"""Ties a program to this process with a job object. Hosts do that, so this has ctypes in place of pywin32."""

from __future__ import annotations

import ctypes
import sys
from contextlib import contextmanager
from ctypes import byref, c_size_t, sizeof
from ctypes.wintypes import DWORD, HANDLE
from typing import Iterator

assert sys.platform == "win32"

CREATE_SUSPENDED = 0x4
_JOB_EXTENDED_LIMITS, _JOB_BREAKAWAY_OK, _JOB_KILL_ON_CLOSE = 9, 0x800, 0x2000
_PROCESS_SET_QUOTA, _PROCESS_TERMINATE, _THREAD_SUSPEND_RESUME, _SNAP_THREADS = 0x100, 0x1, 0x2, 0x4

# A copy of our own, since other code in a DCC sets types on that of `ctypes.windll`.
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
for _opener in (_kernel.CreateJobObjectW, _kernel.CreateToolhelp32Snapshot, _kernel.OpenThread, _kernel.OpenProcess):
    _opener.restype = HANDLE


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION. Here and below, a field that is not used stands for its neighbours too."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", DWORD),
        ("working_set", c_size_t * 2),
        ("processes", DWORD),
        ("affinity", c_size_t),
        ("classes", DWORD * 2),
        ("io", ctypes.c_uint64 * 6),
        ("memory", c_size_t * 4),
    )


class _ThreadEntry(ctypes.Structure):
    _fields_ = (("size", DWORD), ("usage", DWORD), ("id", DWORD), ("pid", DWORD), ("rest", DWORD * 3))


@contextmanager
def tethered(pid: int) -> Iterator[None]:
    """Resume a process that was created suspended. If this one crashes meanwhile, it ends with all that it started."""
    with _opened(_kernel.CreateJobObjectW(None, None)) as job:

        def limit(flags: int) -> None:
            limits = _JobLimits(flags=flags)
            _check(_kernel.SetInformationJobObject(job, _JOB_EXTENDED_LIMITS, byref(limits), sizeof(limits)))

        limit(_JOB_KILL_ON_CLOSE | _JOB_BREAKAWAY_OK)
        with _opened(_kernel.OpenProcess(_PROCESS_SET_QUOTA | _PROCESS_TERMINATE, False, pid)) as process:
            _check(_kernel.AssignProcessToJobObject(job, process))
        _resume(pid)
        yield
        limit(_JOB_BREAKAWAY_OK)  # What it has left running on purpose stays.


def _resume(pid: int) -> None:
    """`Popen` has closed the handle of its thread."""
    entry, read = _ThreadEntry(sizeof(_ThreadEntry)), _kernel.Thread32First
    with _opened(_kernel.CreateToolhelp32Snapshot(_SNAP_THREADS, 0)) as snapshot:
        while read(snapshot, byref(entry)):
            if entry.pid == pid:
                with _opened(_kernel.OpenThread(_THREAD_SUSPEND_RESUME, False, entry.id)) as thread:
                    _check(_kernel.ResumeThread(thread) != -1)
            entry.size, read = sizeof(entry), _kernel.Thread32Next


@contextmanager
def _opened(value: int | None) -> Iterator[HANDLE]:
    _check(value not in (None, HANDLE(-1).value))
    try:
        yield HANDLE(value)
    finally:
        _kernel.CloseHandle(HANDLE(value))


def _check(succeeded: object) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())
