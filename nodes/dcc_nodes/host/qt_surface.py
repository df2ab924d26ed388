"""UI control inside a Qt application. It is imported when an agent first asks for it."""

from __future__ import annotations

import functools
import importlib
import itertools
import time
from collections import deque
from contextlib import suppress
from typing import Any, Callable

from dcc_bus.errors import BusError
from dcc_capture.controls import MAX_CONTROLS, Surface, off_limits, stale
from dcc_nodes.host import qt_controls, qt_widgets

Step = Callable[[], Any]

_ID = "dccMcpControl"
_NOTICE = "dccMcpNotice"
_COLOUR = "#ffb000"
_WINDOW_ACTIONS = {
    "restore_window": "showNormal",
    "show_window": "show",
    "minimize_window": "showMinimized",
    "activate_window": "activateWindow",
}
_POINTER = {
    "move": "MouseMove",
    "press": "MouseButtonPress",
    "double": "MouseButtonDblClick",
    "release": "MouseButtonRelease",
}
_MODIFIERS = {"ctrl": "ControlModifier", "shift": "ShiftModifier", "alt": "AltModifier", "meta": "MetaModifier"}
_TYPED = {"Space": " ", "Return": "\r", "Tab": "\t"}


class QtSurface(Surface):
    def __init__(self, application: str, binding: str, is_paused: Callable[[], bool]) -> None:
        super().__init__(application)
        core, gui, widgets = (importlib.import_module(f"{binding}.Qt{name}") for name in ("Core", "Gui", "Widgets"))
        self._core, self._gui, self._widgets, self._program = core, gui, widgets, widgets.QApplication
        self._binding = binding
        self._is_paused = is_paused
        self._ids = itertools.count(1)
        self._steps: deque[Step] = deque()
        self._failure: dict[str, Any] | None = None
        self._pressed: Any = None  # The widget that gets the pointer's events until the button is let go.
        self._marks: list[Any] = []
        self._escape = _escape_filter(core, self.stop)
        self._watch = core.QTimer()
        self._watch.timeout.connect(self._keep_watch)

    def layout(self) -> str:
        qt_widgets.hold_all(self._binding)
        return str([(self._id(window), window.geometry().getRect()) for window in self._windows()])

    def look(self) -> dict[str, Any]:
        windows, whole = self._windows(), self._extent()
        controls = []
        for widget in self._controls():
            corner = widget.mapToGlobal(self._core.QPoint()) - whole.topLeft()
            rect = [corner.x(), corner.y(), widget.width(), widget.height()]
            facts = {"id": self._id(widget), **qt_controls.describe(widget), "rect": rect}
            if facts["label"] or facts["role"] not in ("label", "group"):
                controls.append(facts)
        listed = [
            {"title": each.windowTitle(), "modal": each.isModal(), "minimized": each.isMinimized(), "frame": frame}
            for each in reversed(windows)
            for frame in [dict(zip(("x", "y", "width", "height"), each.geometry().getRect()))]
        ]
        area = {"size": [whole.width(), whole.height()], "pixel_ratio": windows[-1].devicePixelRatioF()}
        return {"controls": controls, "windows": listed, **area}

    def draw(self) -> bytes:
        """Have the windows paint themselves, which needs no screen and shows nothing of what covers them."""
        gui, whole, windows = self._gui, self._extent(), self._windows()
        ratio = windows[-1].devicePixelRatioF()
        canvas = gui.QImage(whole.size() * ratio, gui.QImage.Format.Format_RGB32)
        canvas.setDevicePixelRatio(ratio)
        canvas.fill(0)
        pictures = [(window.geometry().topLeft() - whole.topLeft(), window.grab()) for window in windows]
        painter = gui.QPainter(canvas)
        for corner, picture in pictures:
            painter.drawPixmap(corner, picture)
        painter.end()
        file = self._core.QBuffer()
        file.open(self._core.QIODevice.OpenModeFlag.WriteOnly)
        canvas.save(file, "PNG", 80)  # Light compression.
        return bytes(file.data().data())

    def act(self, action: dict[str, Any]) -> None:
        """Check it now, and do it from the event loop: it may open a modal dialog, and not return for an hour."""
        if self._steps:
            raise stale("the last action is still under way")
        self._steps, self._failure = deque(self._plan(action)), None
        self._core.QTimer.singleShot(0, self._step)

    def state(self) -> dict[str, Any]:
        return {"pending": bool(self._steps), "failure": self._failure}

    def _step(self) -> None:
        if not self._steps:
            return
        step = self._steps.popleft()
        if self._steps:
            self._core.QTimer.singleShot(0, self._step)
        try:
            qt_widgets.hold_all(self._binding)
            step()
        except Exception as error:  # PyQt ends the process over an exception in a slot.
            known = error if isinstance(error, BusError) else BusError("action_failed", f"It failed: {error!r}")
            self._steps.clear()
            self._failure = known.to_dict()

    def _plan(self, action: dict[str, Any]) -> list[Step]:
        kind, main = action["action"], self._main()
        if "events" in action:
            self._pressed = None
            return [self._sender(event) for event in action["events"]]
        if kind in _WINDOW_ACTIONS:
            return [getattr(main, _WINDOW_ACTIONS[kind])]
        if kind == "set_frame":
            return [lambda: main.setGeometry(*(int(action["frame"][key]) for key in ("x", "y", "width", "height")))]
        if kind == "invoke_menu":
            bars = [each for each in self._controls() if each.inherits("QMenuBar") or each.inherits("QMenu")]
            if not bars:
                raise BusError("control_disabled", "No menu is within reach. A modal dialog may be open.")
            menus = [each for each in self._program.topLevelWidgets() if each.inherits("QMenu")]
            return [qt_controls.menu_command(bars[0], menus, action["menu_path"])]
        widget = next((each for each in self._controls() if each.property(_ID) == action["control_id"]), None)
        if widget is None or qt_controls.label_of(widget) != action["label"]:
            raise stale("the control has changed or gone")
        return [qt_controls.operation(widget, action)]

    def _sender(self, event: dict[str, Any]) -> Step:
        if event["kind"] == "key":
            return functools.partial(self._strike, event["key"], event["modifiers"])
        whole = self._extent()
        offset = self._core.QPoint(int(event["at"][0] * whole.width()), int(event["at"][1] * whole.height()))
        point = whole.topLeft() + offset
        self._widget_at(point)
        return functools.partial(self._point, event, point)

    def _widget_at(self, point: Any) -> Any:
        window = next((each for each in self._reachable() if each.geometry().contains(point)), None)
        if window is None:
            raise BusError("outside_window", "That point is in no window of the application's that takes input now.")
        widget = window.childAt(window.mapFromGlobal(point)) or window
        if qt_controls.is_denied(widget):
            raise off_limits()
        return widget

    def _point(self, event: dict[str, Any], point: Any) -> None:
        """Events go straight to a widget, so they cannot leave the application, and the artist's pointer stays put."""
        core, kind = self._core, event["kind"]
        buttons, plain = core.Qt.MouseButton, core.Qt.KeyboardModifier.NoModifier
        widget = self._pressed or self._widget_at(point)
        where = core.QPointF(widget.mapFromGlobal(point)), core.QPointF(point)
        if kind == "scroll":
            turn, phase = core.QPoint(*(-120 * notches for notches in event["by"])), core.Qt.ScrollPhase.NoScrollPhase
            made = self._gui.QWheelEvent(*where, core.QPoint(), turn, buttons.NoButton, plain, phase, False)
        else:
            button = getattr(buttons, f"{event['button'].title()}Button")
            if kind != "move":
                self._pressed = None if kind == "release" else widget
            if kind == "press" and widget.focusPolicy() != core.Qt.FocusPolicy.NoFocus:
                widget.setFocus()
            changed, held = (
                buttons.NoButton if kind == "move" else button,
                button if self._pressed else buttons.NoButton,
            )
            made = self._gui.QMouseEvent(getattr(core.QEvent.Type, _POINTER[kind]), *where, changed, held, plain)
        self._program.sendEvent(widget, made)

    def _strike(self, key: str, names: list[str]) -> None:
        core, window = self._core, self._reachable()[0]
        widget = window.focusWidget() or window
        if qt_controls.is_denied(widget):
            raise off_limits()
        modifiers = core.Qt.KeyboardModifier.NoModifier
        for name in names:
            modifiers |= getattr(core.Qt.KeyboardModifier, _MODIFIERS[name])
        code = ord(key.upper()[0]) if len(key) == 1 else getattr(core.Qt.Key, f"Key_{key}")
        text = "" if set(names) - {"shift"} else _TYPED.get(key, "") if len(key) > 1 else key.upper() if names else key
        for kind in (core.QEvent.Type.KeyPress, core.QEvent.Type.KeyRelease):
            with suppress(RuntimeError):  # The press has destroyed the widget.
                self._program.sendEvent(
                    widget, self._gui.QKeyEvent(kind, getattr(code, "value", code), modifiers, text)
                )

    def show_notice(self) -> None:
        main, qt = self._main(), self._core.Qt
        self._watch.start(100)
        self._listen_for_escape()
        with suppress(RuntimeError):  # Their window has gone, and they with it.
            if self._marks and self._marks[0].parentWidget() is main:
                self._place_marks()
                return
        self._remove_marks()
        self._marks = [self._widgets.QLabel(text, main) for text in (self.notice, "", "", "", "")]
        for mark in self._marks:
            mark.setObjectName(_NOTICE)
            mark.setAttribute(qt.WidgetAttribute.WA_TransparentForMouseEvents)
            mark.setStyleSheet(f"background: {_COLOUR}; color: black; padding: 3px 12px")
        self._place_marks()

    def hide_notice(self) -> None:
        self._watch.stop()
        self._steps.clear()
        self._remove_marks()
        for window in self._program.topLevelWindows():
            window.removeEventFilter(self._escape)

    def _place_marks(self) -> None:
        capsule, *edges = self._marks
        width, height = capsule.parentWidget().width(), capsule.parentWidget().height()
        capsule.adjustSize()
        capsule.move((width - capsule.width()) // 2, height - capsule.height())
        places = (0, 0, width, 2), (0, height - 2, width, 2), (0, 0, 2, height), (width - 2, 0, 2, height)
        for edge, place in zip(edges, places):
            edge.setGeometry(*place)
        for mark in self._marks:
            mark.show()
            mark.raise_()

    def _remove_marks(self) -> None:
        while self._marks:
            with suppress(RuntimeError):
                mark = self._marks.pop()
                mark.hide()
                mark.deleteLater()

    def _listen_for_escape(self) -> None:
        # A filter on the application would run Python for every event. The agent's own keys never pass a QWindow.
        for window in self._program.topLevelWindows():
            window.installEventFilter(self._escape)

    def _keep_watch(self) -> None:
        if time.monotonic() > self.active_until or self._is_paused():
            self.release()
        else:
            with suppress(BusError):
                self.show_notice()

    def _windows(self) -> list[Any]:
        """The lowest first, as near as Qt can tell."""
        top = [self._program.activePopupWidget(), self._program.activeModalWidget()]
        shown = [
            each for each in self._program.topLevelWidgets() if each.isVisible() and not each.inherits("QTipLabel")
        ]
        if not shown:
            raise BusError("window_unreadable", "It has no window open.")
        return sorted(
            shown, key=lambda it: (it is top[0], it is top[1], it.isModal(), -it.width() * it.height(), self._id(it))
        )

    def _reachable(self) -> list[Any]:
        """The windows that take input now, the highest first."""
        windows = self._windows()
        blocker = self._program.activePopupWidget() or self._program.activeModalWidget()
        if blocker is None and self._program.modalWindow() is not None:
            raise BusError("window_unreadable", "A dialog that is not made of Qt widgets is open. Use screenshot.")
        return [blocker] if blocker else windows[::-1]

    def _main(self) -> Any:
        return max(self._windows(), key=lambda window: window.width() * window.height())

    def _extent(self) -> Any:
        return functools.reduce(lambda whole, rect: whole.united(rect), (each.geometry() for each in self._windows()))

    def _controls(self) -> list[Any]:
        found = (widget for window in self._reachable() for widget in qt_controls.visible_controls(window))
        return list(itertools.islice((each for each in found if each.objectName() != _NOTICE), MAX_CONTROLS))

    def _id(self, widget: Any) -> str:
        if not widget.property(_ID):
            widget.setProperty(_ID, f"c{next(self._ids)}")
        return str(widget.property(_ID))


def _escape_filter(core: Any, stop: Callable[[], None]) -> Any:
    keyed = core.QEvent.Type.KeyPress, core.QEvent.Type.ShortcutOverride

    def notice_escape(_: Any, __: Any, event: Any) -> bool:
        if event.type() in keyed and event.key() == core.Qt.Key.Key_Escape:
            stop()
        return False

    return type("EscapeFilter", (core.QObject,), {"eventFilter": notice_escape})()
