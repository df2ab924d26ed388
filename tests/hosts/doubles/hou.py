from contextlib import contextmanager
from typing import NamedTuple

import stage


def applicationVersionString():
    return "21.0.512"


def isUIAvailable():
    return stage.windowed


class ObjectWasDeleted(Exception):
    pass


class OperationFailed(Exception):
    pass


class nodeEventType:
    NameChanged, FlagChanged, InputRewired, ParmTupleChanged, ChildCreated, ChildDeleted = range(6)


_ids = {}


class _Listener(NamedTuple):
    callback: object

    def __call__(self, made=None):
        if made:
            self.callback(event_type=nodeEventType.ChildCreated, child_node=node(made))
        else:
            self.callback(event_type=nodeEventType.ParmTupleChanged, parm_tuple=None)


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
        return tuple(((), each.callback) for name, each in stage.listeners if name == self._name)

    def addEventCallback(self, event_types, callback):
        stage.listeners.append((self._name, _Listener(callback)))

    def removeEventCallback(self, event_types, callback):
        stage.listeners.remove((self._name, _Listener(callback)))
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
