"""Nuke, in a window or as `nuke -t`."""

from __future__ import annotations

import re
from typing import Any

import nuke  # type: ignore[import-not-found]

from dcc_nodes.host.application import UndoRefused, one_document
from dcc_nodes.host.listed_undo import ListedUndo
from dcc_nodes.host.qt import QtApplication

MAX_COMPARED_NODES = 1000  # Their knobs are read twice for each edit.

# Nuke sets these by itself. The root's `frame` is the current one, whereas a Read's is an edit.
_NO_EDIT = re.compile(r"^ *(?:name|selected|xpos|ypos|indicators) .*\n?", re.MULTILINE)
_CURRENT_FRAME = re.compile(r"^ *frame .*\n?", re.MULTILINE)


class Nuke(QtApplication):
    has_main_thread_api = True

    def __init__(self) -> None:
        super().__init__("nuke", nuke.NUKE_VERSION_STRING)
        self.qt_module = "PySide6.QtCore" if nuke.NUKE_VERSION_MAJOR >= 16 else "PySide2.QtCore"
        self.undo = NukeUndo()

    def state(self) -> dict[str, Any]:
        try:
            return one_document(nuke.scriptName())
        except RuntimeError:  # The script has never been saved.
            return one_document(None)

    def has_event_loop(self) -> bool:
        return bool(nuke.GUI)

    def has_unsaved_work(self) -> bool | None:
        # The flag knows nothing of a timeline's projects, and is not trusted where there is no undo history.
        can_tell = nuke.GUI and not nuke.env.get("studio") and not nuke.env.get("hiero")
        return bool(nuke.root().modified()) if can_tell else None

    def is_occupied(self) -> bool:
        return nuke.executing() or super().is_occupied()


class NukeUndo(ListedUndo):
    def __init__(self) -> None:
        super().__init__()
        self._undo = nuke.Undo()
        self._places: dict[str, tuple[int, int]] = {}  # Of all nodes, at the last `fingerprint`.
        self._moved: dict[str, set[tuple[int, int]]] = {}  # The nodes that steps moved, with where from and to.
        self._other_moves = 0

    def check(self) -> None:
        if not nuke.GUI:
            raise UndoRefused("Nuke keeps no undo history without a window.")
        if self._undo.disabled():
            raise UndoRefused("Undo is off in this Nuke.")

    def fingerprint(self) -> object:
        """Most versions of Nuke report a knob's change only while its panel is open, so the knobs are compared."""
        if not nuke.GUI:
            return None
        root = nuke.root()
        nodes = [node for node in nuke.allNodes(group=root, recurseGroups=True) if node.Class() != "Viewer"]
        self.is_too_large = len(nodes) > MAX_COMPARED_NODES
        if self.is_too_large:
            return None
        self._note_moves({node.fullName(): (node.xpos(), node.ypos()) for node in nodes})
        return hash((self._other_moves, _CURRENT_FRAME.sub("", _knobs(root)).strip(), *sorted(map(_describe, nodes))))

    def _note_moves(self, places: dict[str, tuple[int, int]]) -> None:
        """Nuke places nodes by itself, so a move counts only where undoing a step's own would overwrite it."""
        for name, place in places.items():
            was = self._places.get(name, place)
            if place != was and self.is_ours:
                self._moved.setdefault(name, set()).update((was, place))
            elif name in self._moved and place not in self._moved[name]:
                del self._moved[name]
                self._other_moves += 1
        self._places = places

    def open_step(self, name: str) -> None:
        self._undo.begin(name)

    def close_step(self) -> None:
        self._undo.end()

    def names(self, document: None) -> list[str]:
        return [self._undo.undoDescribe(age) for age in reversed(range(self._undo.undoSize()))]

    def undo_last(self, document: None) -> None:
        self._undo.undo()


def _describe(node: Any) -> tuple[str, ...]:
    inputs = ("" if each is None else each.fullName() for each in map(node.input, range(node.inputs())))
    return (node.fullName(), _knobs(node), *inputs)


def _knobs(node: Any) -> str:
    flags = nuke.TO_SCRIPT | nuke.WRITE_NON_DEFAULT_ONLY | nuke.WRITE_USER_KNOB_DEFS
    return _NO_EDIT.sub("", node.writeKnobs(flags | nuke.WRITE_ALL)).strip()  # The last adds invisible knobs.
