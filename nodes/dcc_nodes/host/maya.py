"""Maya and mayapy."""

from __future__ import annotations

from typing import Any

from maya import OpenMaya, cmds

from dcc_nodes.host.application import one_document
from dcc_nodes.host.maya_undo import MayaUndo
from dcc_nodes.host.qt import QtApplication

_FIRST_WITH_QT6 = 20250000


class Maya(QtApplication):
    has_main_thread_api = True
    undo: MayaUndo

    def __init__(self) -> None:
        super().__init__("maya", cmds.about(version=True))
        self.qt_module = "PySide6.QtCore" if int(cmds.about(apiVersion=True)) >= _FIRST_WITH_QT6 else "PySide2.QtCore"
        self.undo = MayaUndo()
        if not self.has_event_loop() and not cmds.undoInfo(query=True, state=True):
            cmds.undoInfo(state=True)  # A batch session may start without it, which is no artist's choice.

    def state(self) -> dict[str, Any]:
        self.undo.rest()
        return one_document(str(cmds.file(query=True, sceneName=True)))

    def has_event_loop(self) -> bool:
        return not cmds.about(batch=True)

    def has_unsaved_work(self) -> bool:
        return bool(cmds.file(query=True, modified=True))

    def unschedule(self) -> None:
        super().unschedule()
        self.undo.rest(always=True)

    def is_occupied(self) -> bool:
        # The progress bar of a file operation runs the event loop.
        return OpenMaya.MFileIO.isReadingFile() or OpenMaya.MFileIO.isWritingFile() or super().is_occupied()
