"""Maya's undo queue, in which a call is a named chunk.

Maya answers only with the name of the last entry, and lists the rest by printing them to the Script Editor. So an edit
looks at the last entry alone, and the whole queue is read just when an agent asks to undo.
"""

from __future__ import annotations

import re
import sys
from contextlib import contextmanager
from typing import ClassVar, Iterator

from maya import cmds
from maya.api import OpenMaya

from dcc_nodes.host.application import UndoRefused
from dcc_nodes.host.listed_undo import ListedUndo, Step
from dcc_nodes.host.maya_watch import Watch

# Maya queues these by itself once it is idle, such as after a change of selection. They hold nobody's work.
_HOUSEKEEPING = ("selectionMaskResetAll", "hikDefinitionFileNewCallback")
_ENTRY = re.compile(r"^ *\d+:(.*)", re.MULTILINE)
_MAX_NESTING = 100


class MayaUndo(ListedUndo):
    latest: ClassVar[MayaUndo | None] = None

    def __init__(self) -> None:
        super().__init__()
        self._queue: list[str] = []  # As `still_applied` read it, for the `revert` that follows.
        self._watch = Watch(self.note_edit)

    def watch(self) -> None:
        self.is_too_large = not self._watch.start()

    def unwatch(self) -> None:
        self._watch.stop()

    def check(self) -> None:
        if not cmds.undoInfo(query=True, state=True):
            raise UndoRefused("Undo is off in Maya's preferences.")
        if _open_chunk():
            raise UndoRefused("Something else has an undo chunk open in Maya.")

    def name_for(self, label: str) -> str:
        return re.sub(r"\W+", "_", label, flags=re.ASCII)  # Maya treats a chunk's name as a command's.

    def open_step(self, name: str) -> None:
        MayaUndo.latest = self
        self._watch.open_step()
        cmds.undoInfo(openChunk=True, chunkName=name)

    def close_step(self) -> None:
        self._watch.close_step()
        cmds.undoInfo(closeChunk=True)

    def glance(self) -> str:
        return _last_entry()

    def review(self, step: Step, name: str, before: str) -> None:
        for _ in range(_MAX_NESTING):  # A script that fails may leave chunks of its own open.
            if _open_chunk() != name:
                break
            self.close_step()
            step.flaw = "is mixed up with an undo chunk that was left open"
        if _last_entry() == name:
            step.parts[name] = sys.maxsize  # Its place is unknown. `undo_several` checks the order instead.
        elif _last_entry() != before:  # Otherwise it changed nothing, and Maya drops an empty chunk.
            step.flaw = step.flaw or "emptied or changed the undo queue"

    def still_applied(self, labels: list[str]) -> list[str]:
        self.check()
        with command_output() as messages:
            cmds.undoInfo(query=True, printQueue=True)
        self._queue = [name.strip() for name in _ENTRY.findall("\n".join(messages))]
        return super().still_applied(labels)

    def names(self, document: None) -> list[str]:
        return [name or "a script" for name in self._queue if not _is_housekeeping(name)]

    def undo_several(self, document: None, count: int) -> None:
        """The printed queue is not a documented format, so each entry is checked again before it goes."""
        done = 0
        while count:
            name = self._queue.pop()
            if _last_entry() != name:
                for _ in range(done):
                    cmds.redo()
                raise UndoRefused("Maya's undo queue is not as Maya listed it.")
            cmds.undo()
            done += 1
            count -= not _is_housekeeping(name)


def cannot_be_undone(because: str) -> None:
    """A tool says that Maya does not record what it is about to do, so that `undo` does not claim to revert it."""
    if MayaUndo.latest is not None:
        MayaUndo.latest.spoil_open_step(f"{because}, which Maya cannot undo")


@contextmanager
def only_looking() -> Iterator[None]:
    """Surround a look at the scene, so that nothing stands between an edit and its undo."""
    undo_is_on, undo = bool(cmds.undoInfo(query=True, state=True)), MayaUndo.latest or MayaUndo()
    was_ours, undo.is_ours = undo.is_ours, True  # Maya sets the time for a playblast.
    cmds.undoInfo(stateWithoutFlush=False)
    try:
        yield
    finally:
        undo.is_ours = was_ours
        cmds.undoInfo(stateWithoutFlush=undo_is_on)


@contextmanager
def command_output() -> Iterator[list[str]]:
    """Collect what Maya prints to the Script Editor, but for its echo of commands."""
    messages: list[str] = []

    def note(message: str, kind: int, *_: object) -> None:
        if kind != OpenMaya.MCommandMessage.kHistory:
            messages.append(message)

    callback = OpenMaya.MCommandMessage.addCommandOutputCallback(note)
    try:
        yield messages
    finally:
        OpenMaya.MMessage.removeCallback(callback)


def _is_housekeeping(name: str) -> bool:
    return name.rstrip(";") in _HOUSEKEEPING


def _last_entry() -> str:
    return str(cmds.undoInfo(query=True, undoName=True) or "").strip()


def _open_chunk() -> str:
    """Return the name of the outermost chunk that is open."""
    return str(cmds.undoInfo(query=True, chunkName=True) or "")
