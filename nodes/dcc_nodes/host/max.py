"""3ds Max and 3dsmaxbatch. `theHold` is its undo system."""

from __future__ import annotations

from typing import Any

import pymxs  # type: ignore[import-not-found]

from dcc_nodes.host import copies
from dcc_nodes.host.application import UndoRefused, one_document
from dcc_nodes.host.listed_undo import ListedUndo
from dcc_nodes.host.qt import QtApplication

runtime = pymxs.runtime

_SCI_GETMODIFY, _TCM_GETITEMCOUNT = 2159, 0x1304


class Max(QtApplication):
    has_main_thread_api = True
    undo: MaxUndo

    def __init__(self) -> None:
        year = runtime.maxVersion()[0] // 1000 + 1998  # Release 24000 is 3ds Max 2022.
        super().__init__("3dsmax", str(year))
        self.qt_module = "PySide6.QtCore" if year >= 2025 else "PySide2.QtCore"
        self.undo = MaxUndo()

    def state(self) -> dict[str, Any]:
        return one_document(runtime.maxFileName and runtime.maxFilePath + runtime.maxFileName)

    def has_event_loop(self) -> bool:
        return not runtime.maxOps.isInNonInteractiveMode()

    def has_unsaved_work(self) -> bool | None:
        # The answer follows the undo history, and a batch script's step stays open.
        return bool(runtime.getSaveRequired()) if self.has_event_loop() else None

    def unsaved_editors(self) -> list[str]:
        return super().unsaved_editors() + ["the MAXScript editor's tabs"] * _editor_may_be_modified()

    def unschedule(self) -> None:
        super().unschedule()
        self.undo.rest(always=True)

    def is_occupied(self) -> bool:
        return bool(runtime.theHold.Holding()) or super().is_occupied()  # It holds while the artist drags.


def _editor_may_be_modified() -> bool:
    """It is a native window, in which only the front tab can be asked."""
    windows = runtime.windows
    for handle, _, _, kind, _, owner, *roots in map(list, windows.getChildrenHWND(0)):
        if kind == "MXS_SciTEWindow" and (not owner or windows.getMAXHWND() in (owner, *roots)):
            parts = list(map(list, windows.getChildrenHWND(handle)))
            texts = [part[0] for part in parts if part[3] == "MXS_Scintilla"]  # The script, and then the output.
            bars = [part[0] for part in parts if "tab" in part[3].lower()]
            if not (texts and bars) or windows.sendMessage(texts[0], _SCI_GETMODIFY, 0, 0):
                return True
            if any(windows.sendMessage(bar, _TCM_GETITEMCOUNT, 0, 0) > 1 for bar in bars):
                return True
    return False


class MaxUndo(ListedUndo):
    def __init__(self) -> None:
        super().__init__()
        self._lists_steps = hasattr(runtime.theHold, "GetUndoNames")
        self._name = ""
        self._events: Any = None

    def watch(self) -> None:
        if self._events is None and self._lists_steps:
            # 3ds Max holds a polled callback's events back, so no Python runs while the artist works.
            self._events = runtime.NodeEventCallback(polling=True, all=lambda event, nodes: self.note_edit())

    def unwatch(self) -> None:
        events, self._events = self._events, None
        if events is not None:
            events.enabled = False  # It lives on until MAXScript collects its garbage.

    def fingerprint(self) -> object:
        if self._events is not None:
            runtime.triggerNodeEventCallback(self._events)
        return super().fingerprint()

    def keep_a_copy(self) -> str:
        """Node events say nothing of a material that is on no node, the environment or render settings."""
        return copies.keep(_write_copy, ".max")

    def check(self) -> None:
        if not self._lists_steps:
            raise UndoRefused("This 3ds Max cannot show whose steps are on top. The artist can undo them by name.")
        if runtime.theHold.Holding() or runtime.theHold.IsSuspended():
            raise UndoRefused("3ds Max has another undo step open, as it has in a batch script, or undo is suspended.")

    def open_step(self, name: str) -> None:
        self._name = name
        runtime.theHold.Begin()

    def close_step(self) -> None:
        if runtime.theHold.Holding():  # Opening a file ends the hold.
            runtime.theHold.Accept(self._name)
        runtime.redrawViews()

    def names(self, document: None) -> list[str]:
        return [str(name) for name in runtime.theHold.GetUndoNames()][::-1] if self._lists_steps else []

    def undo_last(self, document: None) -> None:
        pymxs.run_undo()


def _write_copy(path: str) -> None:
    if not runtime.saveMaxFile(path, clearNeedSaveFlag=False, useNewFile=False, quiet=True):
        raise OSError(f"3ds Max did not save {path}")
