"""Windows: each window's own pixels, controls through UI Automation, and checked input. Run only under Wine."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from itertools import islice
from typing import Any

import uiautomation as uia
import win32api
import win32con
import win32gui
import win32process
from PIL import ImageGrab

from dcc_bus.errors import BusError
from dcc_capture.controls import MAX_CONTROLS, MAX_TEXT, is_off_limits, names_secret, off_limits
from dcc_capture.desktop import Desktop, Json, Pixels, Rect, Window, extent, locate, unreadable

PW_CLIENTONLY, PW_RENDERFULLCONTENT = 1, 2

MOUSEEVENTF_HWHEEL, WHEEL_DELTA = 0x1000, 120

_user32, _gdi32 = ctypes.windll.user32, ctypes.windll.gdi32  # type: ignore[attr-defined,unused-ignore]
_ROLES = {"edit": "text_field", "text": "label", "combobox": "combo_box", "radiobutton": "radio_button"}
_SWAPPED = {"left": "right", "right": "left"}
_KEY_NAMES = {"backspace": "back", "pageup": "prior", "pagedown": "next", "ctrl": "control", "alt": "menu"}

_SHARED_WITH_THE_KEYPAD = range(win32con.VK_PRIOR, win32con.VK_DELETE + 1)

uia.Logger.SetLogFile("")  # Or it writes a file of its own in the current folder.


class Windows(Desktop):
    backend = "win32"
    _notice = 0

    def find_windows(self) -> list[Window]:
        handles: list[int] = []
        win32gui.EnumWindows(lambda handle, _: handles.append(handle), None)  # From the top.
        shown = [each for each in reversed(handles) if self._is_own(each) and win32gui.IsWindowVisible(each)]
        found = [
            Window(each, Rect(*win32gui.ClientToScreen(each, (0, 0)), *win32gui.GetClientRect(each)[2:]))
            for each in shown
            if not win32gui.IsIconic(each)
        ]
        return [window for window in found if min(window.rect[2:]) > 0]

    def read(self, window: Window) -> tuple[Rect, Pixels]:
        if _user32.IsHungAppWindow(ctypes.c_void_p(window.handle)):  # PrintWindow would wait for it.
            kept = ImageGrab.grab(window=window.handle)  # What it last drew, from the compositor's copy.
            if kept.getbbox() is None:
                raise unreadable("It is not responding, and Windows keeps no picture of it.")
            return window.rect, kept.resize(window.rect[2:]).tobytes("raw", "BGRX")
        # Not through win32ui: it needs MFC, which some builds of pywin32 leave out.
        screen, pixels = win32gui.GetDC(0), ctypes.create_string_buffer(4 * window.rect.width * window.rect.height)
        canvas = win32gui.CreateCompatibleDC(screen)
        bitmap: Any = win32gui.CreateCompatibleBitmap(screen, *window.rect[2:])
        try:
            win32gui.SelectObject(canvas, bitmap)
            handles = ctypes.c_void_p(window.handle), ctypes.c_void_p(int(canvas))
            if not _user32.PrintWindow(*handles, PW_CLIENTONLY | PW_RENDERFULLCONTENT):
                raise unreadable("Windows will not draw its window. It may be running as an administrator.")
            if _gdi32.GetBitmapBits(ctypes.c_void_p(int(bitmap)), len(pixels), pixels) != len(pixels):
                raise unreadable("The display does not have 32 bits a pixel.")
            return window.rect, pixels.raw
        finally:
            win32gui.DeleteDC(canvas)
            win32gui.DeleteObject(bitmap)
            win32gui.ReleaseDC(0, screen)

    def title(self, window: Window) -> str:
        return str(win32gui.GetWindowText(window.handle))

    def controls(self, windows: list[Window]) -> list[Json]:
        trees = (uia.WalkControl(uia.ControlFromHandle(each.handle), True, 30) for each in reversed(windows))
        walked = islice((control for tree in trees for control, _ in tree), MAX_CONTROLS)
        self._known = {
            "-".join(map(str, control.GetRuntimeId())): control
            for control in walked
            if control.ProcessId == self.pid and not control.IsOffscreen
        }
        return [_describe(name, control, extent(windows)) for name, control in self._known.items()]

    def operate(self, action: Json) -> None:
        control, kind = self._known.get(action.get("control_id", "")), action["action"]
        if control is None:
            raise BusError("unsupported_action", f"Outside Qt, {kind} needs a control.")
        if _is_off_limits(control):
            raise off_limits()
        toggle, value = control.GetPattern(uia.PatternId.TogglePattern), control.GetPattern(uia.PatternId.ValuePattern)
        if kind == "focus":
            done = control.SetFocus()
        elif kind in ("set_text", "select_option") and value:
            done = value.SetValue(action["text"], waitTime=0)
        elif kind in ("click", "toggle", "set_checked") and toggle:
            is_so = kind == "set_checked" and (toggle.ToggleState == uia.ToggleState.On) == action["checked"]
            done = is_so or toggle.Toggle(waitTime=0)
        elif kind == "click" and (invoke := control.GetPattern(uia.PatternId.InvokePattern)):
            done = invoke.Invoke(waitTime=0)
        elif kind == "click" and (item := control.GetPattern(uia.PatternId.SelectionItemPattern)):
            done = item.Select(waitTime=0)
        else:
            done = False
        if not done:
            raise BusError("unsupported_action", f"That control did not take {kind}.")

    def send(self, events: list[Json], windows: list[Window]) -> Iterator[None]:
        """Input goes to whatever is in front, so each event is checked just before it is sent."""
        held = None
        try:
            for event in events:
                kind = event["kind"]
                yield
                if kind == "key":
                    self._require_own(win32gui.GetForegroundWindow(), uia.GetFocusedControl())
                    _strike(event["key"], event["modifiers"])
                    continue
                point = locate(event, windows)[1:]
                self._require_own(win32gui.WindowFromPoint(point), uia.ControlFromPoint(*point))
                win32api.SetCursorPos(point)
                if kind == "scroll":
                    self._require_own(win32gui.GetForegroundWindow(), None)
                    across, down = event["by"]
                    for wheel, notches in ((win32con.MOUSEEVENTF_WHEEL, -down), (MOUSEEVENTF_HWHEEL, across)):
                        if notches:
                            _user32.mouse_event(wheel, 0, 0, WHEEL_DELTA * notches, None)
                elif kind != "move":
                    held = None if kind == "release" else event["button"]
                    _button(event["button"], "UP" if kind == "release" else "DOWN")
        finally:
            if held:
                _button(held, "UP")

    def show_notice(self, text: str, window: Window) -> None:
        self.hide_notice()
        x, y, width, height = window.rect
        above = win32con.WS_EX_TOPMOST | win32con.WS_EX_TOOLWINDOW | win32con.WS_EX_NOACTIVATE
        through = win32con.WS_EX_LAYERED | win32con.WS_EX_TRANSPARENT
        style, place = win32con.WS_POPUP | win32con.SS_CENTER, (x + width // 2 - 200, y + height - 48, 400, 24)
        self._notice = win32gui.CreateWindowEx(above | through, "STATIC", text, style, *place, 0, 0, 0, None)
        win32gui.SetLayeredWindowAttributes(self._notice, 0, 240, win32con.LWA_ALPHA)
        win32gui.ShowWindow(self._notice, win32con.SW_SHOWNOACTIVATE)

    def hide_notice(self) -> None:
        if self._notice:
            win32gui.DestroyWindow(self._notice)
            self._notice = 0

    def escape_is_down(self) -> bool:
        win32gui.PumpWaitingMessages()  # The notice paints itself here.
        return bool(win32api.GetAsyncKeyState(win32con.VK_ESCAPE) & 0x8000)

    def _is_own(self, handle: int) -> bool:
        return bool(handle and win32process.GetWindowThreadProcessId(handle)[1] == self.pid)

    def _require_own(self, handle: int, control: Any) -> None:
        if not self._is_own(handle):
            raise BusError("outside_window", "Another application is in front, so the input stopped there.")
        if control is not None and _is_off_limits(control):
            raise off_limits()


def _is_off_limits(control: Any) -> bool:
    is_field = control.ControlTypeName in ("EditControl", "ComboBoxControl")
    if is_field and names_secret(control.Name, control.AutomationId):
        return True
    return bool(control.IsPassword) or is_off_limits(f"{control.ClassName} {control.AutomationId}")


def _describe(name: str, control: Any, whole: Rect) -> Json:
    role, box = control.ControlTypeName.removesuffix("Control").lower(), control.BoundingRectangle
    facts = {
        "id": name,
        "role": _ROLES.get(role, role),
        "label": control.Name[:MAX_TEXT],
        "object_name": control.AutomationId or "",
        "enabled": bool(control.IsEnabled),
        "focused": bool(control.HasKeyboardFocus),
        "rect": [box.left - whole.x, box.top - whole.y, box.width(), box.height()],
    }
    if _is_off_limits(control):
        return facts | {"denied": True}
    if value := control.GetPattern(uia.PatternId.ValuePattern):
        facts["value"] = (value.Value or "")[:MAX_TEXT]
    if toggle := control.GetPattern(uia.PatternId.TogglePattern):
        facts["checked"] = toggle.ToggleState == uia.ToggleState.On
    return facts


def _button(name: str, way: str) -> None:
    if win32api.GetSystemMetrics(win32con.SM_SWAPBUTTON):  # Input names the buttons by their place on the mouse.
        name = _SWAPPED.get(name, name)
    win32api.mouse_event(getattr(win32con, f"MOUSEEVENTF_{name.upper()}{way}"), 0, 0, 0)


def _strike(key: str, modifiers: list[str]) -> None:
    """Press real keys where the layout has them, since Blender reads those and not the characters."""
    # These are Windows' own, and would leave the application.
    if "meta" in modifiers or (modifiers and key == "Escape") or ("alt" in modifiers and key in ("Tab", "Space")):
        raise BusError("outside_window", "That shortcut belongs to Windows.")
    thread = win32process.GetWindowThreadProcessId(win32gui.GetForegroundWindow())[0]
    layout = ctypes.c_void_p(win32api.GetKeyboardLayout(thread))  # Each thread has its own, and ours may differ.
    pressed = _keys_for(key, layout, is_text=not modifiers) if len(key) == 1 else [_code(key)]
    if not pressed and modifiers:
        raise BusError("unsupported_action", "The keyboard's layout lacks that key.")
    if not pressed:
        for unit in memoryview(key.encode("utf-16-le")).cast("H"):
            uia.SendUnicodeChar(chr(unit))
    codes = list(dict.fromkeys([*map(_code, modifiers), *pressed]))
    for way, order in ((0, codes), (win32con.KEYEVENTF_KEYUP, codes[::-1])):
        for code in order:
            extended = win32con.KEYEVENTF_EXTENDEDKEY if code in _SHARED_WITH_THE_KEYPAD else 0
            win32api.keybd_event(code, _user32.MapVirtualKeyExW(code, 0, layout), way | extended, 0)


def _code(name: str) -> int:
    return int(getattr(win32con, f"VK_{_KEY_NAMES.get(name.lower(), name).upper()}"))


def _keys_for(character: str, layout: ctypes.c_void_p, is_text: bool) -> list[int]:
    """Return a key, after Shift if it needs that; nothing if it needs more, or its key may wait for an accent."""
    if ord(character) > 0xFFFF:
        return []
    held, code = divmod(_user32.VkKeyScanExW(ord(character), layout) & 0xFFFF, 256)
    if held > 1 or _user32.MapVirtualKeyExW(code, 2, layout) < 0:
        return []
    if is_text and character.isalpha() and win32api.GetKeyState(win32con.VK_CAPITAL) & 1:
        held = not held
    return [win32con.VK_SHIFT, code] if held else [code]
