import stage

GUI = stage.windowed
NUKE_VERSION_STRING, NUKE_VERSION_MAJOR = "16.0v1", 16
env = {"studio": False, "hiero": False}


TO_SCRIPT, WRITE_NON_DEFAULT_ONLY, WRITE_USER_KNOB_DEFS, WRITE_ALL = 1, 4, 8, 16
_INVISIBLE = ("name", "xpos", "ypos", "selected", "indicators", "asset_id")  # The last is a studio's own.


class Node:
    modified = staticmethod(stage.is_modified)

    def __init__(self, name):
        self._name = name

    def Class(self):
        return "NoOp"

    def fullName(self):
        return self._name

    def xpos(self):
        return stage.values.get(self._name, {}).get("xpos", 0)

    def ypos(self):
        return 0

    def inputs(self):
        return 1

    def input(self, index):
        return None

    def writeKnobs(self, flags):
        stage.looked_at.append(self._name)
        knobs = {"name": self._name, **stage.values.get(self._name, {})}
        shown = [knob for knob in knobs if flags & WRITE_ALL or knob not in _INVISIBLE]
        return "".join(f"\n{knob} {knobs[knob]}" if flags & TO_SCRIPT else f" {knob}" for knob in shown)


def root():
    return Node("root")


def allNodes(filter=None, group=None, recurseGroups=False):
    return list(map(Node, stage.names))


def pluginPath():
    return ["/opt/nuke/plugins"]


def executing():
    return False


def scriptName():
    if stage.path is None:
        raise RuntimeError("no filename available, have you saved?")
    return stage.path


class Undo:
    def begin(self, name):
        self._name = name
        stage.begin()

    def end(self):
        stage.end(self._name)

    def disabled(self):
        return not stage.recording

    def undoSize(self):
        return len(stage.steps)

    def undoDescribe(self, age):
        return stage.newest_first()[age]

    def undo(self):
        stage.undo()
