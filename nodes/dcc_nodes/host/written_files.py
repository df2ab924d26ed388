"""Finds the files that a batch wrote or removed, since no rollback takes them back."""

from __future__ import annotations

import os
import time
from typing import Any, Iterable, Iterator

from dcc_nodes.host import context, file_events
from dcc_nodes.host.scripts import stamp

MAX_FILES = 100
MAX_VALUES = 10_000
CLOCK_SLACK_SECS = 0.02  # File times come from a coarser clock than time.time().


def _named_in(values: Iterable[Any]) -> Iterator[str]:
    return (text for text in _strings(values) if len(text) < 4096 and "\0" not in text and os.path.isabs(text))


def _strings(values: Iterable[Any]) -> Iterator[str]:
    pending = list(values)
    for value in pending:  # Breadth first, so that the limit cuts off mesh data and not the path beside it.
        if isinstance(value, str):
            yield value
        elif isinstance(value, (dict, list, tuple)) and len(pending) < MAX_VALUES:
            pending.extend(value.values() if isinstance(value, dict) else value[:MAX_FILES])


class Watch(file_events.Listener):
    """Sees what Python writes, renames or removes, and any changed file that an argument, result or command names."""

    def __init__(self, calls: list[dict[str, Any]]) -> None:
        self._work = context.current.get()
        self._before: dict[str, tuple[int, ...]] = {}
        self._since = time.time() - CLOCK_SLACK_SECS
        self._calls = calls
        for path in filter(os.path.isfile, _named_in(call["arguments"] for call in calls)):
            self.will_replace(path)

    def __enter__(self) -> Watch:
        self._listening = file_events.listening(self)
        self._listening.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._listening.__exit__(None, None, None)

    def is_mine(self) -> bool:
        return context.current.get() is self._work

    def will_replace(self, path: str) -> None:
        if path not in self._before:
            self._before[path] = stamp(path)

    will_append = will_replace

    def will_move(self, source: str, target: str) -> None:
        self.will_replace(source)
        self.will_replace(target)

    def will_pass(self, path: str) -> None:
        if not os.path.isdir(path):
            self.will_replace(path)

    def files(self, results: Iterable[Any]) -> list[str]:
        changed = [path for path, before in self._before.items() if stamp(path) != before]
        named = (path for path in _named_in([*self._calls, *results]) if path not in self._before)
        changed += [path for path in named if os.path.isfile(path) and os.path.getmtime(path) >= self._since]
        return [path for path in dict.fromkeys(changed) if "__pycache__" not in path][:MAX_FILES]
