from types import SimpleNamespace

from maya import _state

listeners = []


def display(message):
    for listener in listeners:
        listener(message, MCommandMessage.kDisplay, None)


def _listen(event, node, function):
    _state.callbacks.append((event, node, function))
    return _state.callbacks[-1]


class MMessage:
    @staticmethod
    def removeCallback(callback):
        (listeners if callable(callback) else _state.callbacks).remove(callback)


class MObject(str):
    """A node's path."""

    kNullObj = None

    def hasFn(self, kind):
        return _state.scene["nodes"][self]["type"] == kind


class MFn:
    kShape, kAnimCurve = "mesh", "animCurve"


def MObjectHandle(node):
    return SimpleNamespace(isValid=lambda: node in _state.scene["nodes"], object=lambda: MObject(node))


class MSelectionList(list):
    def add(self, path):
        if path not in _state.scene["nodes"]:
            raise RuntimeError("(kInvalidParameter): Object does not exist")
        self.append(MObject(path))
        return self

    def getDependNode(self, index):
        return self[index]


def MItDependencyNodes():
    left = list(map(MObject, _state.scene["nodes"]))
    return SimpleNamespace(isDone=lambda: not left, thisNode=lambda: left[-1], next=left.pop)


class MGlobal:
    isUndoing = isRedoing = staticmethod(lambda: False)  # The double's undo sends no messages.


class MDGMessage:
    addNodeAddedCallback = staticmethod(lambda function: _listen("added", None, function))
    addNodeRemovedCallback = staticmethod(lambda function: _listen("removed", None, function))
    addTimeChangeCallback = staticmethod(lambda function: _listen("time", None, function))


class MDagMessage:
    addAllDagChangesCallback = staticmethod(lambda function: _listen("dag", None, function))


class MNodeMessage:
    kAttributeEval, kAttributeSet, kAttributeArrayAdded = 4, 8, 4096
    addNameChangedCallback = staticmethod(lambda node, function: _listen("name", node, function))
    addAttributeChangedCallback = staticmethod(lambda node, function: _listen("attribute", node, function))
    addNodeDirtyCallback = staticmethod(lambda node, function: _listen("dirty", node, function))


class MCommandMessage:
    kHistory, kDisplay = 0, 1

    @staticmethod
    def addCommandOutputCallback(function):
        listeners.append(function)
        return function


class MTime:
    """A moment."""

    kSeconds, kFilm = 3, 6

    def __init__(self, value, unit):
        self._seconds = value / 24 if unit == self.kFilm else value

    @staticmethod
    def uiUnit():
        return MTime.kFilm

    def asUnits(self, unit):
        """asUnits(unit) -> float

        Converts it."""
        return self._seconds * 24.0 if unit == self.kFilm else self._seconds


def MFnPlugin(plugin, vendor, version):
    assert isinstance(version, str)
