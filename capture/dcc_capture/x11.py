"""X11, with or without a window manager. Pixels are read from a window, and input is sent to one: never the screen."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mss import MSS
from mss.linux.xcbgen import Drawable, Visualid
from Xlib import XK, X, display, error
from Xlib.ext import res, shape
from Xlib.protocol import event as x_event

from dcc_bus.errors import BusError
from dcc_capture.desktop import Desktop, Json, Pixels, Rect, Window, largest, locate, unreadable

FRAME_DEPTH = 2  # How far down a window manager puts a window.
POINTER_SECS = 0.03  # An application finds what is under the pointer only when it next draws.

_BUTTONS = {"left": 1, "middle": 2, "right": 3}
_MODIFIERS = {
    "ctrl": ("Control_L", X.ControlMask),
    "shift": ("Shift_L", X.ShiftMask),
    "alt": ("Alt_L", X.Mod1Mask),
    "meta": ("Super_L", X.Mod4Mask),
}
_KEY_NAMES = {"Backspace": "BackSpace", "PageUp": "Prior", "PageDown": "Next", "Space": "space"}


class X11(Desktop):
    backend = "x11"

    def __init__(self, pid: int) -> None:
        self._x: Any = display.Display()
        super().__init__(pid)
        if not self._x.has_extension(res.extname):
            raise unreadable("This X server cannot say whose windows are whose: it lacks the X-Resource extension.")
        self._root = self._x.screen().root
        self._screen = Rect(0, 0, self._x.screen().width_in_pixels, self._x.screen().height_in_pixels)
        self._id_mask = self._x.display.info.resource_id_mask
        self._notice: Any = None
        self._formats: dict[int, tuple[int, int]] = {}  # Each window's depth and visual.
        self._watched: set[int] = set()
        self._own_clients: set[int] = set()
        self._own_frames: set[int] = set()
        self._is_covered = self._has_company = self._had_company = self._was_uncovered = self._is_trusted = False
        self._root.change_attributes(event_mask=X.SubstructureNotifyMask)

    def find_windows(self) -> list[Window]:
        root = self._root.get_geometry()
        if (root.width, root.height) != self._screen[2:]:  # mss sizes its buffer once.
            self.screens.close()
            self.screens, self._screen = MSS(), Rect(0, 0, root.width, root.height)
        everyone = {"client": 0, "mask": res.LocalClientPIDMask}
        clients = {each.spec.client for each in self._x.res_query_client_ids([everyone]).ids if self.pid in each.value}
        found: list[Window] = []
        self._formats, self._is_covered, self._has_company = {}, False, False
        self._own_clients, self._own_frames = clients | {self._x.display.info.resource_id_base}, set()
        for top in self._root.query_tree().children:
            with suppress(error.BadWindow, error.BadDrawable):  # It has just closed.
                if own := self._own_in(top, clients, FRAME_DEPTH):
                    found += own
                    self._own_frames.add(top.id)
                elif self._is_stranger(top):
                    self._note_stranger(top, found)
        return found

    def _own_in(self, window: Any, clients: set[int], depth: int) -> list[Window]:
        facts = window.get_attributes()
        if facts.map_state != X.IsViewable or facts.win_class == X.InputOnly:
            return []
        if window.id & ~self._id_mask not in clients:
            children = window.query_tree().children if depth else ()
            return [own for child in children for own in self._own_in(child, clients, depth - 1)]
        size, place = window.get_geometry(), self._root.translate_coords(window, 0, 0)
        self._formats[window.id] = size.depth, facts.visual
        rect = Rect(place.x, place.y, size.width, size.height)
        return [Window(window.id, rect)] if rect.overlap(self._screen) else []

    def _is_stranger(self, top: Any) -> bool:
        return top.id & ~self._id_mask not in self._own_clients and top.id not in self._own_frames

    def _note_stranger(self, window: Any, below: list[Window]) -> None:
        size = window.get_geometry()
        if size.depth and size.width * size.height > 100:  # Toolkits keep tiny windows for their own ends.
            self._has_company = True
            rect = Rect(size.x, size.y, size.width + 2 * size.border_width, size.height + 2 * size.border_width)
            if any(rect.overlap(own.rect) for own in below) and window.get_attributes().map_state == X.IsViewable:
                self._is_covered = True

    def require_own_pixels(self, windows: list[Window], repaints: bool | None) -> None:
        """Without a compositor, a window that is uncovered shows what covered it until its owner draws again."""
        self._catch_up(windows)
        was_uncovered, self._was_uncovered = self._was_uncovered, False
        if self._is_composited():
            return  # Each window has a buffer of its own.
        if self._is_covered:
            raise unreadable("Another application's window covers it, and this display has no compositor.")
        if repaints and not was_uncovered:
            self._is_trusted, self._had_company = True, self._has_company
        if not self._is_trusted:
            reason = "It is not drawing, so without a compositor it may still show a window that once covered it."
            raise BusError("may_show_others", reason)

    def keep_watch(self) -> bool:
        with suppress(error.ConnectionClosedError):
            if self._x.pending_events():
                self._catch_up(self.find_windows())
            return not self._is_composited()
        return False

    def _catch_up(self, windows: list[Window]) -> None:
        """Stop trusting windows that have appeared or been uncovered, if another application's was ever there."""
        new = [self._window(window) for window in windows if window.handle not in self._watched]
        for window in new:
            self._watch(window)
        self._watched = {window.handle for window in windows}
        self._x.sync()
        events = [self._x.next_event() for _ in range(self._x.pending_events())]
        self._had_company |= self._has_company
        for mapped in (each for each in events if each.type == X.MapNotify):
            if mapped.event == self._root:
                self._had_company |= self._is_stranger(mapped.window)
            else:
                self._watch(mapped.window)
                new.append(mapped.window)
        if self._had_company and (new or any(each.type == X.Expose for each in events)):
            self._is_trusted, self._was_uncovered = False, True

    def _watch(self, window: Any) -> None:
        """A parent is not told when a child, such as a 3D view, is uncovered."""
        window.change_attributes(event_mask=X.ExposureMask | X.SubstructureNotifyMask, onerror=error.CatchError())
        with suppress(error.BadWindow):  # It has just closed.
            for child in window.query_tree().children:
                self._watch(child)

    def _is_composited(self) -> bool:
        return bool(self._x.get_selection_owner(self._x.get_atom(f"_NET_WM_CM_S{self._x.get_default_screen()}")))

    def read(self, window: Window) -> tuple[Rect, Pixels]:
        part, (depth, visual) = window.rect.overlap(self._screen), self._formats[window.handle]
        assert part is not None
        if depth not in (24, 32):
            raise unreadable(f"Its window has {depth} bits a pixel, and only 24 and 32 can be read.")
        # mss has no public way to name a window. The screen would include whatever a compositor draws over it.
        source: Any = self.screens._impl
        source.drawable, source.drawable_depth = Drawable(window.handle), depth
        source.drawable_visual_id = Visualid(visual)
        place = {"left": part.x - window.rect.x, "top": part.y - window.rect.y}
        return part, self.screens.grab({**place, "width": part.width, "height": part.height}).raw

    def title(self, window: Window) -> str:
        name = self._window(window).get_property(self._x.get_atom("_NET_WM_NAME"), X.AnyPropertyType, 0, 128)
        return bytes(name.value).decode(errors="replace") if name else ""

    def send(self, events: list[Json], windows: list[Window]) -> Iterator[None]:
        # Everything is worked out first, so that a key which this keyboard lacks sends nothing.
        window, x, y, held = largest(windows), 0, 0, 0
        planned: list[tuple[Any, int, int, Window, int, int]] = []
        for event in events:
            if "at" in event:
                window, x, y = locate(event, windows)
            strokes, held = self._strokes(event, held)
            planned += [(*stroke, window, x, y) for stroke in strokes]
        for kind, detail, state, window, x, y in planned:
            target = self._window(window)
            where = {"root_x": x, "root_y": y, "event_x": x - window.rect.x, "event_y": y - window.rect.y}
            whose = {"root": self._root, "window": target, "child": X.NONE, "same_screen": 1}
            target.send_event(kind(time=X.CurrentTime, detail=detail, state=state, **where, **whose))
            self._x.sync()
            if kind is x_event.MotionNotify:
                time.sleep(POINTER_SECS)
            if kind is x_event.MotionNotify or (kind is x_event.KeyRelease and not state):
                yield

    def _strokes(self, event: Json, held: int) -> tuple[list[tuple[Any, int, int]], int]:
        """Return X events, each with its detail and state, and the buttons that are held afterwards."""
        kind = event["kind"]
        if kind == "move":
            return [(x_event.MotionNotify, 0, held)], held
        if kind in ("press", "double", "release"):
            button = _BUTTONS[event["button"]]
            if kind == "release":
                return [(x_event.ButtonRelease, button, held)], 0
            return [(x_event.ButtonPress, button, held)], X.Button1Mask << (button - 1)
        if kind == "scroll":
            across, down = event["by"]
            wheel = [5 if down > 0 else 4] * abs(down) + [7 if across > 0 else 6] * abs(across)
            return [(way, button, 0) for button in wheel for way in (x_event.ButtonPress, x_event.ButtonRelease)], held
        code, is_shifted = self._key(event["key"])
        presses, state = [], 0
        for name in dict.fromkeys(event["modifiers"] + ["shift"] * is_shifted):
            presses.append((self._key(_MODIFIERS[name][0])[0], state))
            state |= _MODIFIERS[name][1]
        presses.append((code, state))
        releases = [(x_event.KeyRelease, *press) for press in reversed(presses)]
        return [(x_event.KeyPress, *press) for press in presses] + releases, held

    def _key(self, name: str) -> tuple[int, bool]:
        if len(name) == 1:
            symbol = ord(name) if ord(name) < 256 else 0x1000000 + ord(name)
        else:
            symbol = XK.string_to_keysym(_KEY_NAMES.get(name, name))
        for code, level in self._x.keysym_to_keycodes(symbol):
            if level < 2:
                return code, level == 1
        raise BusError("unsupported_action", "The keyboard's layout lacks one of those keys, so nothing was typed.")

    def show_notice(self, text: str, window: Window) -> None:
        width, height = 6 * len(text) + 24, 24  # The server's own font is 6 pixels wide.
        x, y = window.rect.x + (window.rect.width - width) // 2, window.rect.y + window.rect.height - 2 * height
        if self._notice is None:
            face = self._root.create_pixmap(width, height, self._x.screen().root_depth)
            pen = face.create_gc(foreground=0xFFB000)
            face.fill_rectangle(pen, 0, 0, width, height)
            pen.change(foreground=0)
            face.draw_text(pen, 12, 16, text.encode("latin-1", "replace"))
            self._notice = self._root.create_window(
                x, y, width, height, 0, X.CopyFromParent, background_pixmap=face, override_redirect=True
            )
            self._notice.shape_rectangles(shape.SO.Set, shape.SK.Input, 0, 0, 0, [])  # Clicks pass through.
            pen.free()
            face.free()
        self._notice.configure(x=x, y=y, stack_mode=X.Above)
        self._notice.map()
        self._x.sync()

    def hide_notice(self) -> None:
        if self._notice is not None:
            self._notice.destroy()
            self._notice = None
            self._x.sync()

    def notice_in_picture(self) -> list[Window]:
        return self._own_in(self._notice, {self._notice.id & ~self._id_mask}, 0) if self._notice else []

    def escape_is_down(self) -> bool:
        code = self._x.keysym_to_keycode(XK.string_to_keysym("Escape"))
        return bool(self._x.query_keymap()[code // 8] & 1 << code % 8)

    def _window(self, window: Window) -> Any:
        return self._x.create_resource_object("window", window.handle)
