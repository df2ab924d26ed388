from contextlib import contextmanager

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


class node:
    def __init__(self, path):
        self._name = path

    def allSubChildren(self):
        return tuple(map(node, stage.names))

    def sessionId(self):
        return hash(self._name)

    def isEditableInsideLockedHDA(self):
        return True

    def eventCallbacks(self):
        return tuple(((), callback) for name, callback in stage.listeners if name == self._name)

    def addEventCallback(self, event_types, callback):
        stage.listeners.append((self._name, callback))

    def removeEventCallback(self, event_types, callback):
        stage.listeners.remove((self._name, callback))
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
