from types import SimpleNamespace

import stage

run_undo = stage.undo
MAIN_WINDOW = 100
editors = {}  # By the main window of their 3ds Max: whether each tab is modified, the front one first.


class _Windows:
    """An editor's window, its text and its tab bar have the three handles after their owner's."""

    def getMAXHWND(self):
        return MAIN_WINDOW

    def getChildrenHWND(self, parent):
        if not parent:
            return [[at + 1, 0, 0, "MXS_SciTEWindow", "Untitled - MAXScript", at, at + 1, at] for at in editors]
        kinds = enumerate(["MXS_Scintilla", "SysTabControl32"], parent + 1)
        return [[handle, parent, parent, kind, "", 0, parent, parent - 1] for handle, kind in kinds]

    def sendMessage(self, handle, message, first, second):
        tabs = editors[handle - handle % 100]
        return {(2, 2159): int(tabs[0]), (3, 0x1304): len(tabs)}.get((handle % 100, message), 0)


class _Events:
    """They are held back until they are polled."""

    def __init__(self, polling, all):
        assert polling
        self.function, self.held = all, []
        stage.listeners.append((None, self._hold))

    def _hold(self, **_):
        self.held.append("modelOtherEvent")

    def trigger(self):
        while self.held:
            self.function(self.held.pop(), [1])

    enabled = property(fset=lambda self, _: stage.listeners.remove((None, self._hold)))


class _Runtime:
    NodeEventCallback, triggerNodeEventCallback = _Events, staticmethod(_Events.trigger)
    windows = _Windows()
    maxOps = SimpleNamespace(isInNonInteractiveMode=lambda: not stage.windowed)
    maxFileName = property(lambda self: (stage.path or "").rpartition("/")[2])
    maxFilePath = property(lambda self: "".join((stage.path or "").rpartition("/")[:2]))
    theHold = SimpleNamespace(
        Begin=stage.begin,
        Accept=stage.end,
        Holding=lambda: stage.depth > 0,
        IsSuspended=lambda: not stage.recording,
        GetUndoNames=stage.newest_first,
    )

    def maxVersion(self):
        return [27000, 66, 0]

    def getSaveRequired(self):
        return stage.is_modified()

    def saveMaxFile(self, file, clearNeedSaveFlag=True, useNewFile=True, quiet=False):
        is_written = stage.write(file)
        if is_written and clearNeedSaveFlag:
            stage.saved = list(stage.names)
        if is_written and useNewFile:
            stage.path = file
        return is_written

    def redrawViews(self):
        pass


runtime = _Runtime()
