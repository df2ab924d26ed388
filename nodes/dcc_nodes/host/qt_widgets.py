"""Looks through all of a Qt application's widgets, which PySide makes unsafe to do directly."""

from __future__ import annotations

import importlib
from typing import Any

_held: set[Any] = set()


def hold_all(binding: str) -> list[Any]:
    """When PySide frees a widget's wrapper it invalidates its children's, even those that a plug-in still uses."""
    global _held
    widgets = list(importlib.import_module(f"{binding}.QtWidgets").QApplication.allWidgets())
    if "Side" in binding:
        shiboken = importlib.import_module(binding.replace("PySide", "shiboken"))
        _held = {*filter(shiboken.isValid, _held), *(each for each in widgets if not shiboken.ownedByPython(each))}
    return widgets


def modified_editors(binding: str) -> list[Any]:
    """Hidden ones too: a tab at the back, or a closed panel, still has its text."""
    document_class = importlib.import_module(f"{binding}.QtGui").QTextDocument
    found = []
    for widget in hold_all(binding):
        is_text = widget.inherits("QTextEdit") or widget.inherits("QPlainTextEdit")
        # Consoles and logs, which the application fills itself, are read-only or keep no undo history.
        if is_text and widget.property("undoRedoEnabled") and not widget.property("readOnly"):
            # A plug-in may have wrapped it as a plain QWidget.
            documents = [widget.document()] if hasattr(widget, "document") else widget.findChildren(document_class)
            if any(each.isModified() and each.toPlainText().strip() for each in documents):
                found.append(widget)
    return found


def title_around(widget: Any) -> str:
    while not widget.windowTitle() and widget.parentWidget() is not None:
        widget = widget.parentWidget()
    return str(widget.windowTitle()).replace("[*]", "") or "a window with no title"
