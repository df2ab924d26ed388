"""Qt widgets as controls: what each is called, what it holds, and how it is worked.

Widgets are told apart with `inherits` and read through their properties, which is the same in every binding.
"""

from __future__ import annotations

import functools
import itertools
import re
from typing import Any, Callable, Iterator, TypeVar

from dcc_bus.errors import BusError
from dcc_capture.controls import MAX_TEXT, is_off_limits, names_secret, off_limits

Option = TypeVar("Option")

MAX_OPTIONS = 100
MAX_ROWS = 10_000

# The first class that a widget inherits gives its role, and the property that is its value.
_KINDS = (
    ("QCheckBox", "checkbox", None),
    ("QRadioButton", "radio_button", None),
    ("QAbstractButton", "button", None),
    ("QLineEdit", "text_field", "text"),
    ("QTextEdit", "text_field", "plainText"),
    ("QPlainTextEdit", "text_field", "plainText"),
    ("QAbstractSpinBox", "spin_box", "text"),
    ("QComboBox", "combo_box", "currentText"),
    ("QScrollBar", None, None),
    ("QHeaderView", None, None),
    ("QAbstractSlider", "slider", "value"),
    ("QProgressBar", "progress_bar", "value"),
    ("QTabBar", "tab_list", None),
    ("QAbstractItemView", "list", None),
    ("QMenuBar", "menu_bar", None),
    ("QMenu", "menu", None),
    ("QLabel", "label", None),
    ("QGroupBox", "group", None),
    ("QDialog", "dialog", None),
    ("QDockWidget", "panel", None),
    ("QMainWindow", "window", None),
)
_WHOLE = ("spin_box", "combo_box", "tab_list")  # Their children are parts of them.
_SECRET_HINTS = 0x1 | 0x2  # Qt's ImhHiddenText and ImhSensitiveData.
_WAS_MASKED = "dccMcpWasMasked"
_SELF_NAMED = ("checkbox", "radio_button", "button", "label", "group", "dialog", "panel", "window", "menu")


def role_of(widget: Any) -> tuple[str | None, str | None]:
    return next(((role, value) for name, role, value in _KINDS if widget.inherits(name)), (None, None))


def visible_controls(parent: Any) -> Iterator[Any]:
    role = role_of(parent)[0]
    if role is not None:
        yield parent
    for child in () if role in _WHOLE else parent.children():
        if child.isWidgetType() and child.isVisible() and not child.isWindow():
            yield from visible_controls(child)


def is_denied(widget: Any) -> bool:
    role = role_of(widget)[0]
    if role == "text_field" and (_takes_secret(widget) or is_off_limits(label_of(widget))):
        return True
    lines = [each for each in widget.children() if each.inherits("QLineEdit")] if role in _WHOLE else []
    if lines and (_takes_secret(widget) or _takes_secret(lines[0])):
        return True
    while widget is not None:
        if is_off_limits(f"{widget.metaObject().className()} {widget.objectName()}"):
            return True
        widget = None if widget.isWindow() else widget.parentWidget()
    return False


def _takes_secret(field: Any) -> bool:
    if field.inherits("QLineEdit") and field.echoMode() != field.EchoMode.Normal:
        field.setProperty(_WAS_MASKED, True)  # For when the artist ticks "show".
    hints = field.inputMethodHints()
    if field.property(_WAS_MASKED) or int(getattr(hints, "value", hints)) & _SECRET_HINTS:
        return True
    label = _label_beside(field) or _label_above(field)
    return names_secret(_plain(label), field.objectName(), field.accessibleName(), field.property("placeholderText"))


def label_of(widget: Any) -> str:
    role = role_of(widget)[0]
    if role in _SELF_NAMED:
        own = widget.property("text") or widget.property("title") or widget.windowTitle()
    else:
        own = _label_beside(widget) or widget.property("placeholderText")
    return _plain(widget.accessibleName() or own or widget.toolTip())


def describe(widget: Any) -> dict[str, Any]:
    """What is usual is left out: `enabled` is there only if false, `focused` only if true."""
    role, held = role_of(widget)
    facts: dict[str, Any] = {"role": role, "label": label_of(widget)}
    if widget.objectName():
        facts["object_name"] = widget.objectName()
    if not widget.isEnabled():
        facts["enabled"] = False
    if widget.window().focusWidget() is widget:
        facts["focused"] = True
    if is_denied(widget):
        return {**facts, "denied": True}
    if widget.property("checkable"):
        facts["checked"] = bool(widget.property("checked"))
    if held is not None:
        facts["value"] = str(widget.property(held))[:MAX_TEXT]
    elif role == "tab_list":
        facts["value"] = _plain(widget.tabText(widget.currentIndex()))
    elif role == "list":
        facts["value"] = _plain(widget.currentIndex().data())
    options = [text for text, _ in itertools.islice(_options(widget), MAX_OPTIONS)]
    return {**facts, "options": options} if options else facts


def operation(widget: Any, action: dict[str, Any]) -> Callable[[], Any]:
    """Return what does the action as the artist would, signals and all. Raise now if it cannot be done."""
    kind, role = action["action"], role_of(widget)[0]
    if is_denied(widget):
        raise off_limits()
    if not widget.isEnabled() or (kind == "set_text" and widget.property("readOnly")):
        raise BusError("control_disabled", "That control is disabled or read-only.")
    if kind == "focus":
        return functools.partial(widget.setFocus)
    if kind == "select_option":
        return _chosen(_options(widget), action["text"])
    if kind == "set_text":
        return _text_setter(widget, role, action["text"])
    if kind != "click" and not widget.property("checkable"):
        raise _unsupported(kind, role)
    if kind == "set_checked" and widget.isChecked() == action["checked"]:
        return lambda: None
    if role == "group" and widget.isCheckable():
        return lambda: widget.setChecked(not widget.isChecked())
    if not widget.inherits("QAbstractButton"):
        raise _unsupported(kind, role)
    return functools.partial(widget.click)


def menu_command(start: Any, menus: list[Any], path: list[str]) -> Callable[[], Any]:
    """`menus` are searched for each submenu, since some bindings delete the one that `QAction.menu()` returns."""
    action = _chosen(((_plain(each.text()), each) for each in start.actions() if _is_listed(each)), path[0])
    if not action.isEnabled():
        raise BusError("control_disabled", f"The menu entry {path[0]!r} is disabled.")
    submenu = next((menu for menu in menus if menu.menuAction() == action), None)
    if submenu is None:
        if path[1:]:
            raise BusError("option_not_found", f"{path[0]!r} has no submenu.")
        return functools.partial(action.trigger)
    submenu.aboutToShow.emit()  # Many are filled, or enabled, only then.
    return menu_command(submenu, menus, path[1:] or [""])


def _is_listed(action: Any) -> bool:
    return bool(action.isVisible() and action.text())


def _text_setter(widget: Any, role: str | None, text: str) -> Callable[[], Any]:
    if role == "slider" and re.fullmatch(r"-?\d{1,9}", text):
        return lambda: widget.setValue(int(text))
    if widget.inherits("QTextEdit") or widget.inherits("QPlainTextEdit"):
        return lambda: (widget.selectAll(), widget.insertPlainText(text))
    line = next((each for each in (widget, *widget.children()) if each.inherits("QLineEdit")), None)
    if line is None or role not in ("text_field", "spin_box", "combo_box"):
        raise _unsupported("set_text", role)

    def type_in() -> None:
        line.selectAll()
        line.insert(text)
        if role == "spin_box":
            widget.interpretText()
        (widget if role == "spin_box" else line).editingFinished.emit()

    return type_in


def _options(widget: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    role = role_of(widget)[0]
    if role == "combo_box":
        for index in range(min(widget.count(), MAX_ROWS)):
            yield widget.itemText(index), functools.partial(_activate, widget, index)
    elif role == "tab_list":
        for index in filter(widget.isTabEnabled, range(widget.count())):
            yield _plain(widget.tabText(index)), functools.partial(widget.setCurrentIndex, index)
    elif role == "list" and widget.model() is not None:
        for index in itertools.islice(_rows(widget, widget.rootIndex()), MAX_ROWS):
            yield _plain(index.data()), functools.partial(widget.setCurrentIndex, index)
    elif role in ("menu_bar", "menu"):
        for action in widget.actions():
            if _is_listed(action) and action.isEnabled():
                yield _plain(action.text()), functools.partial(_trigger, widget, action)


def _activate(box: Any, index: int) -> None:
    box.setCurrentIndex(index)
    box.activated.emit(index)


def _trigger(menu: Any, action: Any) -> None:
    if menu.isWindow():
        menu.close()
    action.trigger()


def _rows(view: Any, parent: Any) -> Iterator[Any]:
    model = view.model()
    for row in itertools.count():
        index = model.index(row, 0, parent)
        if not index.isValid():
            return
        yield index
        if view.inherits("QTreeView") and view.isExpanded(index):
            yield from _rows(view, index)


def _chosen(options: Iterator[tuple[str, Option]], wanted: str) -> Option:
    def bare(text: str) -> str:
        return text.casefold().rstrip(" .\N{HORIZONTAL ELLIPSIS}")

    listed = list(options)
    found = [it for text, it in listed if text == wanted] or [it for text, it in listed if bare(text) == bare(wanted)]
    if len(found) != 1:
        known = ", ".join(text for text, _ in listed[:MAX_OPTIONS]) or "nothing"
        raise BusError("option_not_found", f"{len(found)} entries have that name. It offers: {known}.")
    return found[0]


def _label_beside(widget: Any) -> str:
    """Return the text of the label that names the widget as its buddy, or else of the nearest on its left."""
    labels, box = _labels_around(widget), widget.geometry()
    named = [each for each in labels if each.buddy() is widget]
    left = [each for each in labels if each.x() < box.x() and box.top() <= each.geometry().center().y() <= box.bottom()]
    return str(max(named or left, key=lambda each: each.x()).text()) if named or left else ""


def _label_above(widget: Any) -> str:
    box = widget.geometry()
    space = box.translated(0, -box.height())
    return " ".join(each.text() for each in _labels_around(widget) if each.geometry().intersects(space))


def _labels_around(widget: Any) -> list[Any]:
    parent = widget.parentWidget()
    return [each for each in (parent.children() if parent else ()) if each.inherits("QLabel") and each.isVisible()]


def _plain(text: Any) -> str:
    """Drop markup, a menu's shortcut, and the & that marks a mnemonic."""
    shown = re.sub(r"</?[a-zA-Z!][^<>]*>", " ", str(text or "")[: 4 * MAX_TEXT].partition("\t")[0])
    return " ".join(re.sub(r"&(\S)", r"\1", shown).split())[:MAX_TEXT]


def _unsupported(kind: str, role: str | None) -> BusError:
    return BusError("unsupported_action", f"That {role} does not take {kind}.")
