"""macOS, which renders any one window by itself, covered or not. This has not been run."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

import Quartz
from PIL import Image

from dcc_capture.desktop import Desktop, Pixels, Rect, Window, unreadable


class MacOS(Desktop):
    backend = "macos"

    def find_windows(self) -> list[Window]:
        # macOS asks the artist once. Until a program has asked, System Settings does not list it.
        if not (Quartz.CGPreflightScreenCaptureAccess() or Quartz.CGRequestScreenCaptureAccess()):
            raise unreadable("Allow Screen Recording, in System Settings, for the program that starts the daemon.")
        listed = Quartz.CGWindowListCopyWindowInfo(Quartz.kCGWindowListOptionOnScreenOnly, Quartz.kCGNullWindowID)
        own = [each for each in reversed(listed or ()) if each["kCGWindowOwnerPID"] == self.pid]  # From the back.
        own = [each for each in own if each["kCGWindowAlpha"]]  # An invisible one would be drawn as black.
        self._titles = {each["kCGWindowNumber"]: str(each.get("kCGWindowName") or "") for each in own}
        return [
            Window(each["kCGWindowNumber"], rect)
            for each in own
            if min((rect := Rect(*(int(each["kCGWindowBounds"][key]) for key in ("X", "Y", "Width", "Height"))))[2:])
        ]

    def read(self, window: Window) -> tuple[Rect, Pixels]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "window.png")
            silent, no_shadow = "-x", "-o"
            subprocess.run(["/usr/sbin/screencapture", silent, no_shadow, f"-l{window.handle}", path], check=True)
            with Image.open(path) as picture:  # In points, which on a Retina screen is half its size.
                return window.rect, picture.convert("RGB").resize(window.rect[2:]).tobytes("raw", "BGRX")

    def title(self, window: Window) -> str:
        return self._titles[window.handle]
