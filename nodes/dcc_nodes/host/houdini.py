"""Houdini and hython."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import hou  # type: ignore[import-not-found]

from dcc_nodes.host.application import UndoRefused, one_document
from dcc_nodes.host.listed_undo import ListedUndo, Step
from dcc_nodes.host.qt import QtApplication


class Houdini(QtApplication):
    has_main_thread_api = True
    qt_module = "hutil.Qt"  # One version of Houdini comes in builds for Qt 5 and for Qt 6.

    def __init__(self) -> None:
        super().__init__("houdini", hou.applicationVersionString())
        self.undo = HoudiniUndo()

    def state(self) -> dict[str, Any]:
        return one_document(None if hou.hipFile.isNewFile() else hou.hipFile.path())

    def has_event_loop(self) -> bool:
        return bool(hou.isUIAvailable())

    def has_unsaved_work(self) -> bool | None:
        return bool(hou.hipFile.hasUnsavedChanges()) if self.has_event_loop() else None  # hython always says yes.

    def is_occupied(self) -> bool:
        return hou.hipFile.isLoadingHipFile() or super().is_occupied()


class HoudiniUndo(ListedUndo):
    def __init__(self) -> None:
        super().__init__()
        self._group = ExitStack()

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
