"""Stops a tool just before it replaces or removes a file that was there before it began."""

from __future__ import annotations

import builtins
import functools
import io
import itertools
import os
import re
import shutil
import sys
import tempfile
import threading
import time
import traceback
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from stat import S_ISREG
from typing import Any, Callable, Iterable, Iterator

from dcc_bus.home import home_dir

_CACHES = {"__pycache__", ".cache", "Caches"}
_LOG = re.compile(r"\.log(\.[\d_-]+)?$")

handler_lists: list[list[Any]] = []  # What the application calls for the artist's add-ons, also in the midst of a tool.


class FileGuard:
    """One call's view of the disk. `refused` outlives the exception, which the tool may catch."""

    def __init__(self, arguments: object = None) -> None:
        self.refused: str | None = None
        self._arguments = arguments
        self._began = time.time()
        self._own: set[str] = set()  # A file's time is too coarse to show that it was made a moment ago.

    def refuse(self, what: str) -> None:
        if not _is_in_handler():
            self.refused = self.refused or what
            raise PermissionError(f"Not allowed to replace {what}")

    def check(self, path: str, by_python: bool = True) -> None:
        if path in self._own:
            return
        try:
            found = os.stat(path)
        except (OSError, ValueError):
            pass
        else:
            is_new = self._began < found.st_mtime <= time.time()
            if S_ISREG(found.st_mode) and found.st_size and not is_new and not _is_housekeeping(Path(path)):
                if not (by_python and self._is_scratch(path)):
                    self.refuse(path)
                return
        self._own.add(path)

    def _is_scratch(self, path: str) -> bool:
        """Whether it lies loose in the temporary folder, which the caller did not choose."""
        folder = Path(tempfile.gettempdir())
        return Path(path).parent == folder and not re.search(rf"(?i)\b{re.escape(folder.name)}\b", str(self._arguments))

    def check_move(self, source: str, target: str) -> None:
        self.check(target)
        if source not in self._own:  # A file that is set aside is still the artist's.
            self._own.discard(target)


current: ContextVar[FileGuard | None] = ContextVar("file_guard", default=None)


def check(paths: Iterable[Any], by_python: bool = False) -> None:
    """Raise if the current call may not replace one of these."""
    guard = current.get()
    if guard is not None:
        for path in paths:
            if isinstance(path, (str, bytes, os.PathLike)):
                guard.check(os.path.abspath(os.fsdecode(path)), by_python)


def _check_move(*paths: Any) -> None:
    guard = current.get()
    if guard is not None:
        guard.check_move(*(os.path.abspath(os.fsdecode(path)) for path in paths))


def _check_tree(top: Any) -> None:
    check(os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names)


def _is_in_handler() -> bool:
    """Look no further out than the tool: the host itself may have been started by a handler."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    within = itertools.takewhile(lambda frame: frame.f_globals.get("__name__") != f"{__package__}.pack_guard", frames)
    handlers = {getattr(each, "__code__", None) for kind in handler_lists for each in kind}
    return any(frame.f_code in handlers for frame in within)


def _is_housekeeping(path: Path) -> bool:
    return not _CACHES.isdisjoint(path.parts) or home_dir() in path.parents or bool(_LOG.search(path.name))


@contextmanager
def replaced(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Send calls of the owner's function to `wrapper`, with that function as the first argument."""
    original, was_own = getattr(owner, name), name in vars(owner)
    setattr(owner, name, lambda *arguments, **keywords: wrapper(original, *arguments, **keywords))
    try:
        yield
    finally:
        setattr(owner, name, original) if was_own else delattr(owner, name)


@contextmanager
def guarding(guard: FileGuard | None) -> Iterator[None]:
    with ExitStack() as scope:
        scope.callback(current.reset, current.set(guard))
        if guard is not None and hasattr(sys, "addaudithook"):
            _listen()
        elif guard is not None and threading.current_thread() is threading.main_thread():  # Python 3.7.
            for owner, name, wrapper in _WITHOUT_EVENTS:
                scope.enter_context(replaced(owner, name, wrapper))
        yield


@functools.lru_cache(maxsize=None)
def _listen() -> None:
    sys.addaudithook(_on_event)  # It cannot be removed, so a host that runs no pack never gets it.


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.rename", "os.remove", "os.truncate", "shutil.rmtree") or current.get() is None:
        return
    if event == "open":
        flags = arguments[2]
        writes = flags & (os.O_WRONLY | os.O_RDWR) and (flags & os.O_TRUNC or not flags & os.O_APPEND)
        if writes and not (flags & os.O_EXCL and os.path.lexists(arguments[0])):  # That fails by itself.
            check(arguments[:1], by_python=True)
    elif event == "os.rename":
        _check_move(*arguments[:2])
    elif event == "shutil.rmtree":
        _check_tree(arguments[0])
    elif event == "os.truncate" or arguments[1] == -1:  # Otherwise the name is relative to an open folder.
        check(arguments[:1], by_python=True)


def _open(original: Callable[..., Any], file: Any, mode: str = "r", *more: Any, **keywords: Any) -> Any:
    check([file] if "w" in mode or {"r", "+"} <= set(mode) else [], by_python=True)
    return original(file, mode, *more, **keywords)


def _rename(original: Callable[..., Any], *paths: Any, **keywords: Any) -> Any:
    _check_move(*paths, *(keywords[name] for name in ("src", "dst", "target") if name in keywords))
    return original(*paths, **keywords)


def _remove(original: Callable[..., Any], *paths: Any, **keywords: Any) -> Any:
    check(paths[:1] if keywords.get("dir_fd") is None else [], by_python=True)
    return original(*paths, **keywords)


def _remove_tree(original: Callable[..., Any], path: Any, *more: Any, **keywords: Any) -> Any:
    _check_tree(path)
    return original(path, *more, **keywords)


_WITHOUT_EVENTS: list[tuple[Any, str, Callable[..., Any]]] = [
    *((owner, "open", _open) for owner in (builtins, io)),
    *((owner, name, _rename) for owner in (os, Path) for name in ("rename", "replace")),
    *((owner, name, _remove) for owner, name in ((os, "remove"), (os, "unlink"), (Path, "unlink"))),
    (shutil, "rmtree", _remove_tree),
]
