"""What the node needs to know about the application that it lives in. Each DCC overrides what differs."""

from __future__ import annotations

import os
import platform
from typing import TYPE_CHECKING, Any, Callable

from dcc_bus.errors import BusError

if TYPE_CHECKING:
    from dcc_nodes.host.pump import Pump


class UndoRefused(Exception):
    """The application will not undo the steps, and has changed nothing. The message says why."""


def refuse_later_work(names: list[str]) -> None:
    """Refuse if there are any of these steps, which lie above an agent's."""
    if names:
        listed = ", ".join(repr(name[:60]) for name in names[-5:])
        raise UndoRefused(
            f"Later work that is not part of these steps would be undone too: {listed}. "
            "Make a new edit instead, or ask the artist to undo."
        )


class Undo:
    """An application's undo history. Every method runs on the main thread, and every label is unique."""

    def check(self) -> None:
        """Raise `UndoRefused` if a step that began now could not be reverted."""

    def begin(self, label: str) -> None:
        """Open a step. What changed before this moment must not be reverted with it."""
        raise NotImplementedError

    def commit(self, label: str) -> None:
        """Close the step, whether or not its tool succeeded."""
        raise NotImplementedError

    def pause(self) -> None:
        """Note that the artist has the application until `resume`, perhaps in the middle of a step."""

    def resume(self) -> None:
        """Note that tools may run again. It is called for each turn of a pump that has work, so it must be quick."""

    def revert(self, labels: list[str]) -> str | None:
        """Undo these steps, oldest first in the list, or raise `UndoRefused` if other work would go with them.

        Return the path of a copy of the scene as it was, if one is kept.
        """
        raise NotImplementedError

    def still_applied(self, labels: list[str]) -> list[str]:
        """Return those of the steps that are in the history and have not been undone, in the same order."""
        raise NotImplementedError


def one_document(path: str | None) -> dict[str, Any]:
    """Return the state of an application that has one file open at a time."""
    return {"scene": path or None, "documents": [path] if path else []}


class Application:
    """Plain Python: no scene, no undo and no event loop."""

    undo: Undo | None = None
    has_main_thread_api = False  # Whether tools must run on the process's main thread.

    def __init__(self, name: str = "python", version: str | None = None, scene: str | None = None) -> None:
        self.name = name
        self.version = version or platform.python_version()
        self._scene = scene

    def state(self) -> dict[str, Any]:
        """Return `scene` and `documents`. It is called for each heartbeat, so it must be quick."""
        return one_document(self._scene)

    def record_changes(self) -> Callable[[], dict[str, Any]] | None:
        """Begin an edit. Return what ends it and gives its result's `changes`, or None if those cannot be known."""
        return None

    def has_unsaved_work(self) -> bool | None:
        """Whether closing the scene would lose anything, or None if that cannot be known. Only False allows a stop."""
        return None

    def unsaved_editors(self) -> list[str]:
        """Name the editors whose text would be lost with the process, though not with the scene."""
        return []

    def expand_path(self, path: str) -> str:
        """Return the file that the application means by this path."""
        return os.path.expanduser(os.path.expandvars(path))

    def needs_turn(self) -> bool:
        """Whether the event loop must run before another tool does."""
        return False

    def is_occupied(self) -> bool:
        """Whether the event loop is running in the middle of something that no tool may interrupt."""
        return False

    def awaits_user(self) -> bool:
        """Whether it is occupied only until somebody answers a dialog, which UI control may do."""
        return False

    def serve_ui(self, request: dict[str, Any], is_paused: Callable[[], bool]) -> dict[str, Any]:
        """Take a request of UI control. Without a toolkit that can, the capture node works the window from outside."""
        raise BusError("not-found", "This application has no controls of its own.")

    def schedule(self, pump: Pump) -> bool:
        """Have the event loop call `pump`, which returns the seconds until its next turn or None to stop.

        Return False where there is no event loop.
        """
        return False

    def unschedule(self) -> None:
        """Take the pump out of the event loop, if returning None is not enough. It may be called more than once."""
