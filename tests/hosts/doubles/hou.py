import enum
import os
import shlex
from contextlib import contextmanager
from typing import NamedTuple

import stage

licensed_suffix = ".hip"


def applicationVersionString():
    return "21.0.512"


def isUIAvailable():
    return stage.windowed


class ObjectWasDeleted(Exception):
    pass


class OperationFailed(Exception):
    pass


nodeEventType = enum.Enum(
    "nodeEventType",
    """BeingDeleted NameChanged FlagChanged AppearanceChanged PositionChanged InputRewired InputDataChanged
    ParmTupleChanged ParmTupleAnimated ParmTupleChannelChanged ParmTupleLockChanged ParmTupleEnabledChanged
    ParmTupleVisibleChanged ChildCreated ChildDeleted ChildReordered ChildSwitched ChildSelectionChanged
    NetworkBoxCreated NetworkBoxChanged NetworkBoxDeleted StickyNoteCreated StickyNoteChanged StickyNoteDeleted
    IndirectInputCreated IndirectInputRewired IndirectInputDeleted SpareParmTemplatesChanged SelectionChanged
    CustomDataChanged WorkItemSelectionChanged""",
)
appearanceChangeType = enum.Enum("appearanceChangeType", "ErrorState Pick Color Comment")


def hscript(command):
    name, *flags, file = shlex.split(command)
    assert name == "mwrite"
    file = os.path.splitext(file)[0] + licensed_suffix
    if not stage.write(file):
        return "", f"Unable to open {file}"
    if "-n" not in flags:
        stage.path, stage.saved = file, list(stage.names)
    return "", ""


_ids = {}


class _Listener(NamedTuple):
    event_types: tuple
    callback: object

    def __call__(self, made=None, event="ParmTupleChanged", look=None):
        details = {"parm_tuple": None} if event.startswith("ParmTuple") else {}
        if made:
            event, details = "ChildCreated", {"child_node": node(made)}
        elif look:
            event, details = "AppearanceChanged", {"change_type": appearanceChangeType[look]}
        if nodeEventType[event] in self.event_types:
            self.callback(event_type=nodeEventType[event], **details)


class node:
    def __init__(self, path):
        self._name = path

    def allSubChildren(self):
        stage.looked_at += stage.names if self._name == "/" else []
        return tuple(map(node, stage.names)) if self._name == "/" else ()

    def sessionId(self):
        if self._name != "/" and self._name not in stage.names:
            raise ObjectWasDeleted
        return _ids.setdefault(self._name, len(_ids))

    def isEditableInsideLockedHDA(self):
        return True

    def eventCallbacks(self):
        return tuple(each for name, each in stage.listeners if name == self._name)

    def addEventCallback(self, event_types, callback):
        stage.listeners.append((self._name, _Listener(event_types, callback)))

    def removeEventCallback(self, event_types, callback):
        stage.listeners.remove((self._name, _Listener(event_types, callback)))
        if self._name not in ("/", *stage.names):
            raise ObjectWasDeleted


class hipFile:
    isNewFile = staticmethod(lambda: stage.path is None)
    hasUnsavedChanges = staticmethod(lambda: stage.is_modified() or not stage.windowed)
    isLoadingHipFile = staticmethod(lambda: False)
    path = staticmethod(lambda: stage.path or "/shots/untitled.hip")


class undos:
    areEnabled = staticmethod(lambda: stage.recording)
    undoLabels = staticmethod(lambda: tuple(stage.newest_first()))
    performUndo = staticmethod(stage.undo)

    @staticmethod
    @contextmanager
    def group(label):
        stage.begin()
        yield
        stage.end(label)
