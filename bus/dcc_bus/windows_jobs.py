"""Job objects: tying a program to this process, and starting one that no job of this process can end.

Hosts do both, so this has ctypes in place of pywin32.
"""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from ctypes import byref, c_size_t, sizeof
from ctypes.wintypes import BOOL, DWORD, HANDLE, WCHAR, WORD
from typing import IO, Any, Iterator, cast

assert sys.platform == "win32"

import _winapi  # noqa: E402
import msvcrt  # noqa: E402

CREATE_SUSPENDED = 0x4
_CREATE_UNICODE_ENVIRONMENT, _EXTENDED_STARTUPINFO_PRESENT = 0x400, 0x80000
_DETACHED = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
_JOB_EXTENDED_LIMITS, _JOB_BREAKAWAY_OK, _JOB_KILL_ON_CLOSE = 9, 0x800, 0x2000
_PROCESS_DUP_HANDLE, _PROCESS_CREATE_PROCESS, _PROCESS_QUERY, _PROCESS_SET_QUOTA = 0x40, 0x80, 0x400, 0x100
_PROCESS_TERMINATE, _THREAD_SUSPEND_RESUME, _TOKEN_QUERY, _TOKEN_STATISTICS = 0x1, 0x2, 0x8, 10
_ATTRIBUTE_PARENT_PROCESS, _ATTRIBUTE_HANDLE_LIST = 0x20000, 0x20002
_SNAP_PROCESSES, _SNAP_THREADS = 0x2, 0x4

# Copies of our own, since other code in a DCC sets types on those of `ctypes.windll`.
_kernel, _security, _user = (ctypes.WinDLL(name, use_last_error=True) for name in ("kernel32", "advapi32", "user32"))
for _opener in (_kernel.CreateJobObjectW, _kernel.CreateToolhelp32Snapshot, _kernel.OpenThread, _kernel.OpenProcess):
    _opener.restype = HANDLE
_user.GetShellWindow.restype = HANDLE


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


class _ProcessEntry(ctypes.Structure):
    _fields_ = (
        ("size", DWORD),
        ("usage", DWORD),
        ("pid", DWORD),
        ("heap", c_size_t),
        ("counts", DWORD * 2),
        ("parent", DWORD),
        ("rest", DWORD * 2),
        ("file", WCHAR * 260),
    )


class _StartupInfo(ctypes.Structure):
    """STARTUPINFOEXW."""

    _fields_ = (
        ("size", DWORD),
        ("texts", HANDLE * 3),
        ("window", DWORD * 7),
        ("flags", DWORD),
        ("show", WORD * 2),
        ("reserved", HANDLE),
        ("streams", HANDLE * 3),
        ("attributes", HANDLE),
    )


class _ProcessInformation(ctypes.Structure):
    _fields_ = (("process", HANDLE), ("thread", HANDLE), ("pid", DWORD), ("thread_id", DWORD))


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


def start_detached(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """Also out of its starter's jobs. The MCP Python SDK's ends its members with the client, and lets none leave."""
    flags = _DETACHED | CREATE_SUSPENDED
    try:
        process = subprocess.Popen(command, creationflags=flags | subprocess.CREATE_BREAKAWAY_FROM_JOB, **options)
    except PermissionError:
        process = subprocess.Popen(command, creationflags=flags, **options)
    with ExitStack() as unless_resumed:
        unless_resumed.enter_context(process)
        unless_resumed.callback(process.kill)
        # Breaking away also succeeds if it leaves only an inner job, such as that of a venv's python.exe.
        for parent in _possible_parents() if _is_in_job(process.pid) else ():
            with suppress(OSError):
                if not _is_in_job(parent) and _logon(parent) == _logon(os.getpid()):
                    return cast("subprocess.Popen[bytes]", _Adopted(parent, command, **options))
        _resume(process.pid)
        unless_resumed.pop_all()
    return process


class _Adopted:
    """Started as another process's child, so it has that one's jobs. It has as much of `Popen` as our callers use."""

    def __init__(
        self, parent: int, command: list[str], env: dict[str, str], cwd: Any, stdin: int, stdout: Any, stderr: Any
    ) -> None:
        self.returncode: int | None = None
        self.stdin: IO[bytes] | None = None
        with ExitStack() as stack:
            if stdin == subprocess.PIPE:
                reader, writer = os.pipe()
                self.stdin = os.fdopen(writer, "wb")
            else:
                reader = os.open(os.devnull, os.O_RDONLY)
            stack.callback(os.close, reader)
            rights = _PROCESS_CREATE_PROCESS | _PROCESS_DUP_HANDLE
            foster = stack.enter_context(_opened(_kernel.OpenProcess(rights, False, parent)))
            descriptors = reader, stdout.fileno(), stderr.fileno()
            streams = (HANDLE * 3)(*(stack.enter_context(_lent(foster, each)) for each in descriptors))
            attributes = {_ATTRIBUTE_PARENT_PROCESS: foster, _ATTRIBUTE_HANDLE_LIST: streams}
            startup = _StartupInfo(sizeof(_StartupInfo), flags=subprocess.STARTF_USESTDHANDLES, streams=streams)
            startup.attributes = stack.enter_context(_attribute_list(attributes))
            line = ctypes.create_unicode_buffer(subprocess.list2cmdline(command))
            block = ctypes.create_unicode_buffer("".join(f"{key}={env[key]}\0" for key in sorted(env, key=str.upper)))
            flags, made = _DETACHED | _CREATE_UNICODE_ENVIRONMENT | _EXTENDED_STARTUPINFO_PRESENT, _ProcessInformation()
            folder = cwd and os.fspath(cwd)
            _check(
                _kernel.CreateProcessW(None, line, None, None, True, flags, block, folder, byref(startup), byref(made))
            )
        _winapi.CloseHandle(made.thread)
        self.pid, self._handle = made.pid, subprocess.Handle(made.process)  # type: ignore[attr-defined]

    def poll(self, milliseconds: int = 0) -> int | None:
        if _winapi.WaitForSingleObject(self._handle, milliseconds) == _winapi.WAIT_OBJECT_0:
            self.returncode = _winapi.GetExitCodeProcess(self._handle)
        return self.returncode

    def wait(self) -> int | None:
        return self.poll(_winapi.INFINITE)

    def kill(self) -> None:
        with suppress(PermissionError):  # It has ended already.
            _winapi.TerminateProcess(self._handle, 1)


def _possible_parents() -> list[int]:
    """This process's ancestors, nearest first, and then the desktop's shell."""
    parents = {each.pid: each.parent for each in _listed(_SNAP_PROCESSES, _ProcessEntry(), "Process32{}W")}
    line, shell = [os.getpid()], DWORD()
    while line[-1] in parents:
        line.append(parents.pop(line[-1]))
    _user.GetWindowThreadProcessId(HANDLE(_user.GetShellWindow()), byref(shell))
    return [*line[1:], shell.value]


def _is_in_job(pid: int) -> bool:
    answer = BOOL()
    with _opened(_kernel.OpenProcess(_PROCESS_QUERY, False, pid)) as process:
        _check(_kernel.IsProcessInJob(process, None, byref(answer)))
    return bool(answer)


def _logon(pid: int) -> tuple[int, int]:
    """A child has its parent's token too, which must be no other user's, and no more or less privileged than ours."""
    token, statistics = HANDLE(), (ctypes.c_uint64 * 7)()  # The second of TOKEN_STATISTICS names the logon session.
    with _opened(_kernel.OpenProcess(_PROCESS_QUERY, False, pid)) as process:
        _check(_security.OpenProcessToken(process, _TOKEN_QUERY, byref(token)))
    with _opened(token.value):
        _check(_security.GetTokenInformation(token, _TOKEN_STATISTICS, statistics, sizeof(statistics), byref(DWORD())))
        return statistics[1], _security.IsTokenRestricted(token)


def _resume(pid: int) -> None:
    """`Popen` has closed the handle of its thread."""
    for entry in _listed(_SNAP_THREADS, _ThreadEntry(), "Thread32{}"):
        if entry.pid == pid:
            with _opened(_kernel.OpenThread(_THREAD_SUSPEND_RESUME, False, entry.id)) as thread:
                _check(_kernel.ResumeThread(thread) != -1)


def _listed(kind: int, entry: Any, function: str) -> Iterator[Any]:
    with _opened(_kernel.CreateToolhelp32Snapshot(kind, 0)) as snapshot:
        entry.size, read = sizeof(entry), getattr(_kernel, function.format("First"))
        while read(snapshot, byref(entry)):
            yield entry
            entry.size, read = sizeof(entry), getattr(_kernel, function.format("Next"))


@contextmanager
def _lent(parent: HANDLE, descriptor: int) -> Iterator[int]:
    """A child inherits handles from its parent alone, so that has to hold them for a moment."""
    ours, theirs, same = _winapi.GetCurrentProcess(), parent.value or 0, _winapi.DUPLICATE_SAME_ACCESS
    handle = _winapi.DuplicateHandle(ours, msvcrt.get_osfhandle(descriptor), theirs, 0, True, same)
    try:
        yield handle
    finally:
        _kernel.DuplicateHandle(parent, HANDLE(handle), None, None, 0, False, 1)  # DUPLICATE_CLOSE_SOURCE.


@contextmanager
def _attribute_list(attributes: dict[int, Any]) -> Iterator[int]:
    size = c_size_t()
    _kernel.InitializeProcThreadAttributeList(None, len(attributes), 0, byref(size))  # Fails, and gives the size.
    listed = ctypes.create_string_buffer(size.value)
    _check(_kernel.InitializeProcThreadAttributeList(listed, len(attributes), 0, byref(size)))
    try:
        for name, value in attributes.items():
            size = c_size_t(sizeof(value))
            _check(_kernel.UpdateProcThreadAttribute(listed, 0, c_size_t(name), byref(value), size, None, None))
        yield ctypes.addressof(listed)
    finally:
        _kernel.DeleteProcThreadAttributeList(listed)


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
