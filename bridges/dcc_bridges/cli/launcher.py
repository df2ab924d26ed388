"""Names the program that ran this command, so that its commands share their undo steps and no other program's do."""

import os
import re
import socket
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_SHELL = re.compile(r"(?:.*[/\\])?-?(?:(?:a|ba|da|k|z|t?c|fi)?sh|cmd|pwsh|powershell)(?:\.exe)?", re.IGNORECASE)
_ADOPTS_ORPHANS = re.compile(r"(?:.*/)?(?:systemd|launchd|tini|(?:[\w-]+-)?init)")
_ONE_COMMAND = re.compile(r"-[eilux]*c[eilux]*|(?i:/c|-command|-encodedcommand)")


class _Process(NamedTuple):
    pid: int
    started: str  # A pid alone is used again.
    words: list[str]


def launcher() -> str | None:
    """An interactive shell, a script, or the harness behind a shell that was started for one command."""
    found = None
    for process in _ancestors():
        if found and not _is_go_between(found, process):
            break
        if process.words and _ADOPTS_ORPHANS.fullmatch(process.words[0]):
            break
        found = process
    return found and f"{zlib.crc32(socket.gethostname().encode(errors='replace')):x}-{found.pid}-{found.started}"


def _is_go_between(process: _Process, parent: _Process) -> bool:
    words, ours = process.words, sys.argv[1:]
    if words[-len(ours) :] == ours:  # Such as `timeout`, `uv run`, and the launchers of Windows.
        return True
    if not words or not _SHELL.fullmatch(words[0]):
        return False
    is_subshell = words == parent.words
    return is_subshell or ("-NoExit" not in words and any(map(_ONE_COMMAND.fullmatch, words[1:])))


def _ancestors() -> Iterator[_Process]:
    """Nearest first. In a container, process 1 is often the user's shell or harness."""
    if sys.platform == "linux":  # psutil is slow to import, and its start times move when the clock is set.
        pid = os.getppid()
        with suppress(OSError):
            while pid:
                with open(f"/proc/{pid}/stat", "rb") as stat, open(f"/proc/{pid}/cmdline", "rb") as line:
                    fields, words = stat.read().rpartition(b")")[2].split(), os.fsdecode(line.read()).split("\0")
                yield _Process(pid, fields[19].decode(), words[:-1])
                pid = int(fields[1])
    else:
        import psutil

        with suppress(OSError, psutil.Error):
            process = psutil.Process().parent()
            while process is not None and process.pid:
                yield _Process(process.pid, f"{process.create_time():.2f}", process.cmdline())
                process = process.parent()
