"""Keeps a tool from replacing or removing a file that was there before it began."""

from __future__ import annotations

import itertools
import os
import re
import shutil
import sys
import tempfile
import time
import traceback
import weakref
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from stat import S_ISREG
from typing import IO, Any, Iterable, Iterator

from dcc_bus.home import home_dir
from dcc_nodes.host import file_events
from dcc_nodes.host.scripts import stamp

MAX_COPIED_BYTES = 1 << 30
MAX_COPIES = 100

_CACHES = {"__pycache__", ".cache", "Caches"}
_LOG = re.compile(r"\.log(\.[\d_-]+)?$")

handler_lists: list[list[Any]] = []  # What the application calls for the artist's add-ons, also in the midst of a tool.


class FileGuard(file_events.Listener):
    """One call's view of the disk. `refused` outlives the exception, which the tool may catch."""

    def __init__(self, arguments: object = None) -> None:
        self.refused: str | None = None
        self._arguments = arguments
        self._began = time.time()
        self._own: set[str] = set()  # A file's time is too coarse to show that it was made a moment ago.
        self._copies: dict[str, tuple[os.stat_result, tuple[int, ...], IO[bytes]]] = {}
        self._room = MAX_COPIED_BYTES

    def is_mine(self) -> bool:
        return current.get() is self

    def follows_new_thread(self) -> bool:
        return not _is_in_handler()

    def refuse(self, what: str) -> None:
        if not _is_in_handler():
            self.refused = self.refused or what
            raise PermissionError(f"Not allowed to replace {what}")

    def will_replace(self, path: str, by_python: bool = True) -> None:
        if self._is_at_risk(path, by_python):
            self.refuse(path)

    def will_move(self, source: str, target: str) -> None:
        self.will_replace(target)
        if source not in self._own:  # A file that is set aside is still the artist's.
            self._own.discard(target)
        self._copies.pop(source, None)

    def will_pass(self, path: str) -> None:
        """Nothing tells a program's input from its output, so keep a copy for `end_step`."""
        if path in self._copies or not self._is_at_risk(path, True) or _is_in_handler():
            return
        with suppress(OSError), open(path, "rb") as file:
            found = os.fstat(file.fileno())
            if found.st_size <= self._room and len(self._copies) < MAX_COPIES:
                copy = tempfile.TemporaryFile()  # noqa: SIM115
                shutil.copyfileobj(file, copy)
                weakref.finalize(self, copy.close)  # A program may outlast any one step of the tool.
                self._room -= found.st_size
                self._copies[path] = found, stamp(path), copy

    def end_step(self) -> None:
        """Keep what programs have replaced or removed. It is not put back: the change may be someone else's."""
        for path, (found, before, copy) in list(self._copies.items()):
            if stamp(path) != before and not _starts_with(path, copy):
                self._copies.pop(path, None)
                print(f"{path} changed while a program had it. Its earlier content is in {_keep(path, copy, found)}.")

    def _is_at_risk(self, path: str, by_python: bool) -> bool:
        if path in self._own:
            return False
        with suppress(OSError, ValueError):
            found = os.stat(path)
            is_new = self._began < found.st_mtime <= time.time()
            if S_ISREG(found.st_mode) and found.st_size and not is_new and not _is_housekeeping(Path(path)):
                return not (by_python and self._is_scratch(path))
        self._own.add(path)
        return False

    def _is_scratch(self, path: str) -> bool:
        """Whether it lies loose in the temporary folder, which the caller did not choose."""
        folder = Path(tempfile.gettempdir())
        return Path(path).parent == folder and not re.search(rf"(?i)\b{re.escape(folder.name)}\b", str(self._arguments))


current: ContextVar[FileGuard | None] = ContextVar("file_guard", default=None)


def check(paths: Iterable[Any]) -> None:
    """Raise if the current call may not have the application replace one of these."""
    guard = current.get()
    if guard is not None:
        for path in file_events.absolute(paths):
            guard.will_replace(path, by_python=False)


def _starts_with(path: str, earlier: IO[bytes]) -> bool:
    earlier.seek(0)
    with suppress(OSError), open(path, "rb") as file:
        return all(file.read(len(piece)) == piece for piece in iter(lambda: earlier.read(1 << 20), b""))
    return False


def _keep(path: str, earlier: IO[bytes], found: os.stat_result) -> str:
    stem, suffix = os.path.splitext(os.path.basename(path))
    try:
        kept = _write_new(earlier, suffix, f"{stem}.before-", os.path.dirname(path))
    except OSError:  # The folder may be gone, full or read-only.
        return _write_new(earlier, suffix, "before-", None)
    with suppress(OSError):  # Not every file system has these.
        os.utime(kept, ns=(found.st_atime_ns, found.st_mtime_ns))
        os.chmod(kept, found.st_mode & 0o777)
    return kept


def _write_new(content: IO[bytes], suffix: str, prefix: str, folder: str | None) -> str:
    content.seek(0)
    descriptor, name = tempfile.mkstemp(suffix, prefix, folder)
    try:
        with open(descriptor, "wb") as file:
            shutil.copyfileobj(content, file)
    except OSError:
        os.unlink(name)  # A part would pass for the whole.
        raise
    return name


def _is_in_handler() -> bool:
    """Look no further out than the tool: the host itself may have been started by a handler."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    within = itertools.takewhile(lambda frame: frame.f_globals.get("__name__") != f"{__package__}.pack_guard", frames)
    handlers = {getattr(each, "__code__", None) for kind in handler_lists for each in kind}
    return any(frame.f_code in handlers for frame in within)


def _is_housekeeping(path: Path) -> bool:
    return not _CACHES.isdisjoint(path.parts) or home_dir() in path.parents or bool(_LOG.search(path.name))


@contextmanager
def guarding(guard: FileGuard | None) -> Iterator[None]:
    with ExitStack() as scope:
        scope.callback(current.reset, current.set(guard))
        if guard is not None:
            scope.enter_context(file_events.listening(guard))
        yield
