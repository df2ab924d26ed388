"""Following skill folders in a program that is no host. A host follows its own."""

from __future__ import annotations

import os
import threading
from typing import Callable

from dcc_mcp_core.catalog import Found, SkillMetadata
from dcc_mcp_core.events import EventBus
from dcc_nodes.host.attach import absolute
from dcc_skills import discovery

MIN_INTERVAL_SECS = 0.05


class SkillWatcher:
    """`skills` is always current. Only for `on_reload` does a thread look, and it ends when no folder is watched."""

    def __init__(self, debounce_ms: float = 300) -> None:
        self._interval = max(debounce_ms / 1000, MIN_INTERVAL_SECS)
        self._roots: list[str] = []
        self._folders: list[discovery.Folder] = []
        self._found = Found([], None)
        self._events = EventBus()
        self._has_callbacks = False
        self._stop: threading.Event | None = None  # Of the thread, while there is one.
        self._lock = threading.RLock()

    def watch(self, path: str | os.PathLike[str]) -> None:
        [root] = absolute([path])
        if not os.path.isdir(root):
            raise RuntimeError(f"Cannot watch {root}: it is not a folder.")
        self._set_roots(list(dict.fromkeys([*self._roots, root])))

    def unwatch(self, path: str | os.PathLike[str]) -> bool:
        [root], before = absolute([path]), self._roots
        self._set_roots([each for each in before if each != root])
        return root in before

    def watched_paths(self) -> list[str]:
        return list(self._roots)

    def skills(self) -> list[SkillMetadata]:
        self._look()
        return list(self._found.skills.values())

    def skill_count(self) -> int:
        return len(self.skills())

    def reload(self) -> None:
        self._look(force=True)

    def on_reload(self, callback: Callable[[], object]) -> None:
        """It is called after each change, on the thread that noticed."""
        self._events.subscribe("reload", callback)
        self._has_callbacks = True
        self._set_roots(self._roots)

    def _set_roots(self, roots: list[str]) -> None:
        with self._lock:
            self._roots = roots
            if self._stop is None and roots and self._has_callbacks:
                self._stop = threading.Event()
                threading.Thread(target=self._follow, args=[self._stop], name="dcc-mcp watcher", daemon=True).start()
            elif self._stop is not None and not roots:
                self._stop.set()
                self._stop = None
        self._look()

    def _follow(self, stop: threading.Event) -> None:
        while not stop.wait(self._interval):
            self._look()

    def _look(self, force: bool = False) -> None:
        with self._lock:
            before = self._folders
            self._folders = discovery.scan(self._roots, () if force else before)
            changed = force or [each[:2] for each in before] != [each[:2] for each in self._folders]
            if changed:
                self._found = Found(self._folders, None)
        if changed:
            self._events.publish("reload")
