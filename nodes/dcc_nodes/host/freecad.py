"""FreeCAD, in a window or as freecadcmd. Each document has its own history, and one step may span several."""

from __future__ import annotations

import io
from typing import Any

import FreeCAD  # type: ignore[import-not-found]

from dcc_bus.errors import BusError
from dcc_nodes.host.application import UndoRefused
from dcc_nodes.host.listed_undo import ListedUndo
from dcc_nodes.host.qt import QtApplication

_ELSEWHERE = "-> "  # Marks the active document's copy of a step that changed another document.


class FreeCad(QtApplication):
    has_main_thread_api = True
    qt_module = "PySide.QtCore"
    undo: FreeCadUndo

    def __init__(self) -> None:
        super().__init__("freecad", ".".join(FreeCAD.Version()[:3]))
        self.undo = FreeCadUndo()

    def state(self) -> dict[str, Any]:
        active = FreeCAD.ActiveDocument
        paths = [document.FileName for document in FreeCAD.listDocuments().values()]
        return {"scene": (active and active.FileName) or None, "documents": [path for path in paths if path]}

    def has_event_loop(self) -> bool:
        return bool(FreeCAD.GuiUp)

    def has_unsaved_work(self) -> bool:
        return _artist_is_editing() or not all(map(self.undo.saves.is_saved, self.undo.documents()))

    def is_occupied(self) -> bool:
        # Its progress bar runs the event loop.
        working = FreeCAD.isRestoring() or any(each.Recomputing for each in FreeCAD.listDocuments().values())
        return working or super().is_occupied()

    def unschedule(self) -> None:
        super().unschedule()
        self.undo.stop_observing()


class _Saves:
    """An observer. FreeCAD's own flag exists only in a window, and a save from Python does not clear it."""

    def __init__(self) -> None:
        # The documents that were seen being saved and have reported no change since, each with its looks then.
        self.unchanged: dict[str, list[int]] = {}

    def is_saved(self, document: Any) -> bool:
        if document.Name in self.unchanged:
            return self.unchanged[document.Name] == _looks(document)
        return bool(FreeCAD.GuiUp) and not FreeCAD.Gui.getDocument(document.Name).Modified

    def slotFinishSaveDocument(self, document: Any, path: str) -> None:
        if path == document.FileName:  # And not a copy.
            self.unchanged[document.Name] = _looks(document)

    def slotChangedDocument(self, document: Any, *_: object) -> None:
        self.unchanged.pop(document.Name, None)

    def slotChangedObject(self, changed: Any, *_: object) -> None:
        if self.unchanged and changed.Document is not None:
            self.unchanged.pop(changed.Document.Name, None)

    slotOpenTransaction = slotUndoDocument = slotRedoDocument = slotDeletedDocument = slotChangedDocument
    slotCreatedObject = slotDeletedObject = slotChangedObject


def _looks(document: Any) -> list[int]:
    """Checksums of colours and the like. Only an observer of the window hears of those, and one crashes 0.20."""
    from zipfile import ZipFile  # Slow to import.

    views = filter(None, (each.ViewObject for each in document.Objects)) if FreeCAD.GuiUp else ()
    return [part.CRC for view in views for part in ZipFile(io.BytesIO(view.dumpContent(0))).infolist()]


class FreeCadUndo(ListedUndo):
    def __init__(self) -> None:
        super().__init__()
        self.saves = _Saves()  # It observes from the first edit, as this does.
        self._observing = False
        self._guarded: set[str] = set()  # The documents in which an edit without a step would spoil one of ours.

    def check(self) -> None:
        if _artist_is_editing():
            raise UndoRefused("The artist is in the middle of an edit in FreeCAD.")
        for document in self.documents():
            if FreeCAD.GuiUp and not document.UndoMode:
                raise UndoRefused(f"Undo is off in {document.Label!r}. See FreeCAD's preferences, under Document.")

    def open_step(self, name: str) -> None:
        if _artist_is_editing():  # Opening ours would commit theirs, and their Cancel button would stop working.
            raise BusError("host-busy", "The artist is in the middle of an edit in FreeCAD. Try again afterwards.")
        if not self._observing:
            FreeCAD.addDocumentObserver(self)
            FreeCAD.addDocumentObserver(self.saves)
            self._observing = True
        for document in self.documents():
            self.slotCreatedDocument(document)
            if document.HasPendingTransaction:  # A macro's deletion stays the artist's own step.
                document.commitTransaction()
        FreeCAD.setActiveTransaction(name, True)

    def close_step(self) -> None:
        FreeCAD.closeActiveTransaction()
        self._guarded = set(FreeCAD.listDocuments())

    def documents(self) -> list[Any]:
        return [document for document in FreeCAD.listDocuments().values() if not document.Temporary]

    def names(self, document: Any) -> list[str]:
        return [name.replace(_ELSEWHERE, "", name.startswith(_ELSEWHERE)) for name in reversed(document.UndoNames)]

    def undo_last(self, document: Any) -> None:
        document.undo()

    def fingerprint(self) -> object:
        return None  # The observer spoils steps itself, one document at a time.

    def stop_observing(self) -> None:
        if self._observing:
            FreeCAD.removeDocumentObserver(self)
            FreeCAD.removeDocumentObserver(self.saves)
            self.saves.unchanged.clear()
            self._observing = False

    # FreeCAD calls an observer's methods by these names.

    def slotCreatedDocument(self, document: Any) -> None:
        if not FreeCAD.GuiUp and not document.UndoMode:  # Without a window every document starts with undo off.
            document.UndoMode = 1

    def slotDeletedDocument(self, document: Any) -> None:
        if document.Objects and not document.Temporary:
            self.spoil_open_step("closed a document")

    def slotChangedObject(self, changed: Any, property_name: str) -> None:
        if property_name != "Visibility" and not property_name.startswith("_"):
            self.slotCreatedObject(changed)

    def slotCreatedObject(self, changed: Any) -> None:
        """Macros and the Python console edit without a step, and an undo could take their work with it."""
        document = changed.Document
        if document is None or document.Name not in self._guarded or FreeCAD.getActiveTransaction():
            return
        if not (document.HasPendingTransaction or document.Transacting or document.Recomputing or document.Restoring):
            self._guarded.remove(document.Name)
            self.spoil(document, "was followed by an edit with no undo step, from a macro or the console")

    slotDeletedObject = slotCreatedObject


def _artist_is_editing() -> bool:
    # For a macro's `removeObject`, FreeCAD opens a step named Delete that nothing ever closes.
    pending = (each.UndoNames[:1] for each in FreeCAD.listDocuments().values() if each.HasPendingTransaction)
    if FreeCAD.getActiveTransaction() or any(name != ["Delete"] for name in pending):
        return True
    return bool(FreeCAD.GuiUp and FreeCAD.Gui.Control.activeDialog())
