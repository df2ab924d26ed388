"""Houdini and hython."""

from __future__ import annotations

import glob
import os
import re
from contextlib import ExitStack, suppress
from typing import Any

import hou  # type: ignore[import-not-found]

from dcc_nodes.host import copies
from dcc_nodes.host.application import UndoRefused, one_document
from dcc_nodes.host.listed_undo import MAX_WATCHED_NODES, ListedUndo, Step
from dcc_nodes.host.qt import QtApplication

# Older versions lack some of the kinds.
_EDITS = re.compile(
    r"(Name|Flag|Appearance|SpareParmTemplates|CustomData)Changed|InputRewired|Child(Created|Deleted|Reordered)"
    r"|ParmTuple(Changed|Animated|ChannelChanged|LockChanged)|(NetworkBox|StickyNote|IndirectInput)\w+"
)


class Houdini(QtApplication):
    has_main_thread_api = True
    qt_module = "hutil.Qt"  # One version of Houdini comes in builds for Qt 5 and for Qt 6.
    undo: HoudiniUndo

    def __init__(self) -> None:
        super().__init__("houdini", hou.applicationVersionString())
        self.undo = HoudiniUndo()

    def state(self) -> dict[str, Any]:
        self.undo.rest()
        return one_document(None if hou.hipFile.isNewFile() else hou.hipFile.path())

    def has_event_loop(self) -> bool:
        return bool(hou.isUIAvailable())

    def has_unsaved_work(self) -> bool | None:
        return bool(hou.hipFile.hasUnsavedChanges()) if self.has_event_loop() else None  # hython always says yes.

    def unschedule(self) -> None:
        super().unschedule()
        self.undo.rest(always=True)

    def is_occupied(self) -> bool:
        return hou.hipFile.isLoadingHipFile() or super().is_occupied()


class HoudiniUndo(ListedUndo):
    def __init__(self) -> None:
        super().__init__()
        self._group = ExitStack()
        kinds = hou.nodeEventType
        self._events = tuple(getattr(kinds, name) for name in dir(kinds) if _EDITS.fullmatch(name))
        self._callback = self._on_event  # The same object must be given to remove it.
        self._watched: dict[int, Any] = {}
        self._new_nodes: list[Any] | None = None  # None if they have to be looked for.

    def watch(self) -> None:
        """Houdini reports changes only node by node."""
        tops = [hou.node("/")] if self._new_nodes is None else self._new_nodes
        nodes = {}
        for top in tops:
            with suppress(hou.ObjectWasDeleted):
                found = (top, *top.allSubChildren())
                nodes.update({node.sessionId(): node for node in found if node.isEditableInsideLockedHDA()})
        self.is_too_large = len(nodes) > MAX_WATCHED_NODES
        if self.is_too_large:
            self.unwatch()
            return
        self._new_nodes = []
        self._watched.update(nodes)
        for node in nodes.values():
            # A node that an undo has brought back has its old id, and may have lost its callbacks.
            if all(callback is not self._callback for _, callback in node.eventCallbacks()):
                node.addEventCallback(self._events, self._callback)

    def unwatch(self) -> None:
        nodes, self._watched, self._new_nodes = self._watched, {}, None
        for node in nodes.values():
            with suppress(hou.ObjectWasDeleted, hou.OperationFailed):
                node.removeEventCallback(self._events, self._callback)

    def _on_event(self, event_type: object, child_node: object = None, change_type: object = None, **_: object) -> None:
        if event_type == hou.nodeEventType.ChildCreated and self._new_nodes is not None:
            self._new_nodes.append(child_node)
        # A node's looks also change when it is selected, or fails to cook.
        if change_type is None or change_type in (hou.appearanceChangeType.Color, hou.appearanceChangeType.Comment):
            self.note_edit()

    def keep_a_copy(self) -> str:
        """No node reports a change to takes, bundles or the like."""
        return copies.keep(_write_copy, os.path.splitext(hou.hipFile.path())[1])

    def check(self) -> None:
        if not hou.undos.areEnabled():
            raise UndoRefused("Undo is off in this Houdini.")

    def open_step(self, name: str) -> None:
        self._group.enter_context(hou.undos.group(name))

    def close_step(self) -> None:
        self._group.close()

    def review(self, step: Step, name: str, before: Any) -> None:
        super().review(step, name, before)
        if not hou.isUIAvailable() and not self.names(None):  # Then an edit would pass for a call that changed nothing.
            step.flaw = step.flaw or "left no step, and hython may record none although it says that undo is on"

    def names(self, document: None) -> list[str]:
        return list(reversed(hou.undos.undoLabels()))

    def undo_last(self, document: None) -> None:
        hou.undos.performUndo()


def _write_copy(path: str) -> str:
    """`hou.hipFile.save` would rename the session, and `saveAsBackup` would fill the artist's folder."""
    _, error = hou.hscript(f'mwrite -n "{path.replace(os.sep, "/")}"')
    # Apprentice and Indie may put their own suffix, whatever the scene is called.
    for written in glob.glob(glob.escape(os.path.splitext(path)[0]) + "*"):
        return written
    raise OSError(error)
