"""The pump of every Qt application: it sleeps in the event loop until a socket notifier wakes it."""

from __future__ import annotations

import importlib
import logging
import math
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Callable

from dcc_nodes.host import qt_widgets
from dcc_nodes.host.application import Application
from dcc_nodes.host.pump import HELD_POLL_SECS, Pump

if TYPE_CHECKING:
    from dcc_nodes.host.qt_surface import QtSurface

log = logging.getLogger(__name__)

_BINDINGS = ("PySide6", "PySide2", "PyQt6", "PyQt5")


def running_binding() -> str | None:
    """Name the loaded binding that sees an application with windows. Loading another could bring a second Qt."""
    for binding in _BINDINGS:
        core = sys.modules.get(f"{binding}.QtCore")
        program = core and core.QCoreApplication.instance()
        if program is not None and program.inherits("QGuiApplication"):
            return binding
    return None


class QtApplication(Application):
    """A program with a Qt event loop."""

    qt_module: str | None = None  # What loads the binding that a DCC ships, in case nothing has yet.
    _waker: _Waker | None = None
    _surface: QtSurface | None = None
    _had_dialog = False

    def has_event_loop(self) -> bool:
        """Return False in a batch mode, where a script may have made a QApplication that never runs."""
        return True

    def schedule(self, pump: Pump) -> bool:
        if not self.has_event_loop():
            return False
        if self.qt_module is not None:
            importlib.import_module(self.qt_module)
        binding = running_binding()
        if binding is not None:
            self._waker = _Waker(binding, pump)
        elif self.has_main_thread_api:
            log.warning("%s has no QApplication yet, so nothing serves calls. Attach once its UI is up.", self.name)
        return binding is not None

    def unschedule(self) -> None:
        waker, self._waker = self._waker, None
        if waker is not None:
            waker.stop()
        if self._surface is not None:
            with suppress(RuntimeError):  # The application has been destroyed.
                self._surface.release()

    def unsaved_editors(self) -> list[str]:
        binding = running_binding()
        if binding is None or not sys.modules[f"{binding}.QtCore"].QCoreApplication.instance().inherits("QApplication"):
            return []
        return sorted(set(map(qt_widgets.title_around, qt_widgets.modified_editors(binding))))

    def is_occupied(self) -> bool:
        # The code that opened the dialog, or shows its progress in it, is half way through something.
        # It goes on only after the pass of the event loop in which the dialog closes, so that takes one more turn.
        had_dialog, self._had_dialog = self._had_dialog, self.awaits_user()
        return had_dialog or self._had_dialog

    def awaits_user(self) -> bool:
        return self._waker is not None and self._waker.gui.modalWindow() is not None

    def serve_ui(self, request: dict[str, Any], is_paused: Callable[[], bool]) -> dict[str, Any]:
        if self._waker is None or request["op"] == "ping" or not self._waker.has_widgets:
            return super().serve_ui(request, is_paused)
        if self._surface is None:
            from dcc_nodes.host.qt_surface import QtSurface

            self._surface = QtSurface(self.name, self._waker.binding, is_paused)
        return {"picture": self._surface.draw()} if request["op"] == "draw" else self._surface.serve(request)


class _Waker:
    def __init__(self, binding: str, pump: Pump) -> None:
        core = self._core = sys.modules[f"{binding}.QtCore"]
        self.gui = importlib.import_module(f"{binding}.QtGui").QGuiApplication
        program = core.QCoreApplication.instance()
        if core.QThread.currentThread() != program.thread():
            raise RuntimeError("Call attach() on the thread that runs the QApplication.")
        self.binding, self.has_widgets = binding, program.inherits("QApplication")
        self._pump = pump
        self._stopped = False
        self._notifiers: dict[int, Any] = {}
        self._timer = core.QTimer(program)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._wake)
        self._timer.start(0)
        program.aboutToQuit.connect(self._quit)  # Not every application runs Python's exit handlers.

    def stop(self) -> None:
        self._stopped = True
        with suppress(RuntimeError):  # The application has been destroyed, and our objects with it.
            self._watch([])
            self._timer.stop()
            self._timer.parent().aboutToQuit.disconnect(self._quit)
            self._timer.deleteLater()

    def _quit(self) -> None:
        self._pump.close()

    def _wake(self) -> None:
        # A turn may close a descriptor, and open another with the same number.
        for notifier in self._notifiers.values():
            notifier.setEnabled(False)
        self._timer.start(round(HELD_POLL_SECS * 1000))  # It fires only if a tool runs an event loop of its own.
        seconds, descriptors = self._pump.when_woken()
        if not self._stopped:
            self._timer.start(math.ceil(seconds * 1000))
            if descriptors:
                self._watch(descriptors)

    def _watch(self, descriptors: list[int]) -> None:
        for descriptor in self._notifiers.keys() - descriptors:
            notifier = self._notifiers.pop(descriptor)
            notifier.setEnabled(False)
            notifier.deleteLater()  # Its signal may be what is running now.
        for descriptor in descriptors:
            if descriptor not in self._notifiers:
                kind = self._core.QSocketNotifier
                notifier = self._notifiers[descriptor] = kind(descriptor, kind.Type.Read, self._timer)
                notifier.activated.connect(self._wake)
            self._notifiers[descriptor].setEnabled(True)
