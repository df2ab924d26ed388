"""Tells a listener what Python is about to do to files, on the listener's thread and those that it starts."""

from __future__ import annotations

import builtins
import functools
import io
import operator
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator
from weakref import WeakSet

_WORD = re.compile(r""""([^"]+)"|'([^']+)'|([^\s"'=<>|;&]+)""")


class Listener:
    """Paths are absolute. A method that raises stops what it was told of."""

    def is_mine(self) -> bool:
        """Whether the code that is running now is what it listens to."""
        raise NotImplementedError

    def follows_new_thread(self) -> bool:
        return True

    def will_replace(self, path: str) -> None:
        """Or create it, or remove it."""

    def will_append(self, path: str) -> None: ...

    def will_move(self, source: str, target: str) -> None: ...

    def will_pass(self, path: str) -> None:
        """To another program, which may read or write it."""


_listeners: dict[Listener, WeakSet[threading.Thread]] = {}  # Each with the threads that its code has started.
_lock = threading.Lock()
_patches = ExitStack()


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
def listening(listener: Listener) -> Iterator[None]:
    with _lock:
        if not _listeners:
            _patches.enter_context(replaced(threading.Thread, "start", _start_thread))
            if hasattr(sys, "addaudithook"):
                _patches.callback(_hook().__setstate__, _IDLE)
                _hook().__setstate__((_on_event, (), None, None))
            else:
                for owner, name, wrapper in _WITHOUT_EVENTS:
                    _patches.enter_context(replaced(owner, name, wrapper))
        _listeners[listener] = WeakSet()
    try:
        yield
    finally:
        with _lock:
            del _listeners[listener]
            if not _listeners:
                _patches.close()


_IDLE = (operator.is_, (), None, None)


@functools.lru_cache(maxsize=None)
def _hook() -> Any:
    """It cannot be removed, and even `id()` calls it. So it comes only when needed, and runs no Python while idle."""
    hook = functools.partial(operator.is_)
    sys.addaudithook(hook)
    return hook


def _concerned() -> list[Listener]:
    return [each for each, threads in _listeners.copy().items() if each.is_mine() or _is_among(threads)]


def _is_among(threads: WeakSet[threading.Thread]) -> bool:
    return bool(threads) and threading.current_thread() in threads


def _start_thread(start: Callable[..., None], thread: threading.Thread) -> None:
    for listener in () if thread.name.startswith("dcc-mcp") else _concerned():  # Those serve other calls.
        if listener.follows_new_thread():
            _listeners.get(listener, WeakSet()).add(thread)
    start(thread)


def absolute(paths: Iterable[Any]) -> list[str]:
    """Leave out descriptors, and what no file can be called."""
    names = (os.fsdecode(path) for path in paths if isinstance(path, (str, bytes, os.PathLike)))
    return [os.path.abspath(name) for name in names if "\0" not in name]


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS:
        for listener in _concerned():
            _EVENTS[event](listener, *arguments)


def _opens(listener: Listener, file: Any, mode: Any, flags: int) -> None:
    for path in absolute([file]) if flags & (os.O_WRONLY | os.O_RDWR) else ():
        if flags & os.O_APPEND and not flags & os.O_TRUNC:
            listener.will_append(path)
        elif not (flags & os.O_EXCL and os.path.lexists(path)):  # That fails by itself.
            listener.will_replace(path)


def _removes(listener: Listener, file: Any, folder: int = -1) -> None:
    for path in absolute([file]) if folder == -1 else ():  # Otherwise the name is relative to an open folder.
        listener.will_replace(path)


def _removes_tree(listener: Listener, top: Any, *_: Any) -> None:
    for folder, _folders, names in os.walk(top):
        for name in names:
            _removes(listener, os.path.join(folder, name))


def _runs(listener: Listener, command: Any, folder: Any = None) -> None:
    """An argument may be a path, `--flag=path`, or a line for a shell. A first word is the program."""
    for text in map(os.fsdecode, command[1:] if isinstance(command, (list, tuple)) else [command]):
        words = {text, text.partition("=")[2], *map("".join, _WORD.findall(text)[1:])}
        for path in absolute(os.path.join(os.fsdecode(folder or ""), word) for word in words if word):
            listener.will_pass(path)


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _opens,
    "os.remove": _removes,
    "os.truncate": lambda listener, file, _length: _removes(listener, file),
    "os.rename": lambda listener, source, target, *_: listener.will_move(*absolute([source, target])),
    "shutil.rmtree": _removes_tree,
    "os.system": _runs,
    "subprocess.Popen": lambda listener, _program, command, folder, _environment: _runs(listener, command, folder),
}


def _raising(event: str, arguments: Callable[..., tuple[Any, ...]]) -> Callable[..., Any]:
    def call(original: Callable[..., Any], *given: Any, **keywords: Any) -> Any:
        _on_event(event, arguments(*given, **keywords))
        return original(*given, **keywords)

    return call


def _as_opened(file: Any, mode: str = "r", *_: Any, **__: Any) -> tuple[Any, ...]:
    flags = {"w": os.O_WRONLY, "+": os.O_RDWR, "a": os.O_WRONLY | os.O_APPEND, "x": os.O_WRONLY | os.O_EXCL}
    return file, mode, functools.reduce(operator.or_, (flags.get(letter, 0) for letter in mode), 0)


_move = _raising("os.rename", lambda src, dst=None, target=None, **_: (src, dst or target))
_remove = _raising("os.remove", lambda path, dir_fd=None: (path, dir_fd or -1))
_start = _raising("subprocess.Popen", lambda _, args, *__, cwd=None, **___: (None, args, cwd, None))

# Python 3.7 has no audit events, so these functions raise them.
_WITHOUT_EVENTS: list[tuple[Any, str, Callable[..., Any]]] = [
    *((owner, "open", _raising("open", _as_opened)) for owner in (builtins, io)),
    *((owner, name, _move) for owner in (os, Path) for name in ("rename", "replace")),
    *((owner, name, _remove) for owner, name in ((os, "remove"), (os, "unlink"), (Path, "unlink"))),
    (shutil, "rmtree", _raising("shutil.rmtree", lambda path, *_, **__: (path,))),
    (os, "system", _raising("os.system", lambda command: (command,))),
    (subprocess.Popen, "__init__", _start),
]
