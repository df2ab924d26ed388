"""The capture node: a process that reads one application's windows from outside, and so works while it is frozen.

It answers msgpack requests on its standard streams, and ends when they close or it has long been idle.
"""

from __future__ import annotations

import functools
import io
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image

from dcc_bus import blobs
from dcc_bus.errors import UNKNOWN, BusError
from dcc_bus.home import machine_id
from dcc_capture import pictures
from dcc_capture.controls import Surface, stale, stopped
from dcc_capture.desktop import MAX_PIXELS, Desktop, Json, Pixels, extent, largest, unreadable
from dcc_capture.process import read_message, write_message

IDLE_SECS = 120  # Longer than UI control stays active, and than shared frames are kept.
DELIVERY_SECS = 0.003  # For a frame to reach its reader, before the sweep takes the core that it would use.
ESCAPE_POLL_SECS = 0.015  # Shorter than any press of a key.


class Outside(Surface):
    """UI control of an application that is not built on Qt."""

    def __init__(self, application: str, desktop: Desktop, stop_file: Path) -> None:
        super().__init__(application)
        self._desktop, self._stop_file = desktop, stop_file
        self.is_stopped = stop_file.exists()  # The artist's Esc outlasts this process, which ends with its daemon.

    def stop(self) -> None:
        with suppress(OSError):  # On a full disk it still holds here.
            self._stop_file.touch()
        super().stop()

    def resume(self) -> None:
        self._stop_file.unlink(missing_ok=True)
        super().resume()

    def layout(self) -> str:
        self._windows = self._desktop.windows()
        return str([(handle, *rect) for handle, rect in self._windows])

    def look(self) -> Json:
        desktop, windows = self._desktop, self._windows
        listed = [{"handle": each.handle, "title": desktop.title(each)} for each in reversed(windows)]
        return {"controls": desktop.controls(windows), "windows": listed, "size": extent(windows)[2:], "pixel_ratio": 1}

    def act(self, action: Json) -> None:
        if "events" in action:
            for _ in self._desktop.send(action["events"], self._windows):
                if self._desktop.escape_is_down():
                    self.stop()
                    raise stopped()
            return
        if "control_id" in action:
            now = {each["id"]: each["label"] for each in self._desktop.controls(self._windows)}
            if now.get(action["control_id"]) != action["label"]:
                raise stale("the control has changed or gone")
        self._desktop.operate(action)

    def show_notice(self) -> None:
        self._desktop.show_notice(self.notice, largest(self._windows))

    def hide_notice(self) -> None:
        self._desktop.hide_notice()

    def watch(self) -> None:
        if self._desktop.escape_is_down():
            self.stop()
        elif time.monotonic() > self.active_until:
            self.release()


class Node:
    def __init__(self, pid: int, application: str, stop_file: Path) -> None:
        self.blobs = blobs.Writer()
        self.surface: Outside | None = None
        self.keep_watch: Callable[[], bool] = lambda: False
        self._pid, self._application, self._stop_file = pid, application, stop_file

    @functools.cached_property
    def _desktop(self) -> Desktop:
        if sys.platform == "win32":
            from dcc_capture.windows import Windows as System
        elif sys.platform == "darwin":
            from dcc_capture.macos import MacOS as System
        elif os.environ.get("DISPLAY"):
            from dcc_capture.x11 import X11 as System
        else:
            raise unreadable(
                "It has no X11 display: it is headless, or on Wayland, where no program reads another's window."
            )
        desktop = System(self._pid)
        self.keep_watch = desktop.keep_watch
        return desktop

    def serve(self, request: Json) -> Json:
        if request["op"] == "grab":
            return self._grab(request)
        if request["op"] == "watch":
            self._desktop.require_own_pixels(self._desktop.find_windows(), request["repaints"])
            return {}
        if request["op"] == "convert":
            return self._convert(request)
        self.surface = self.surface or Outside(self._application, self._desktop, self._stop_file)
        return self.surface.serve(request)

    def _grab(self, request: Json) -> Json:
        desktop = self._desktop
        facts: Json = {"capture_backend": desktop.backend}
        if request.get("full_screen"):
            rect, pixels = desktop.grab_screen()
        else:
            rect, pixels, window = desktop.grab(request["repaints"])
            facts |= {"window_handle": window.handle, "window_title": desktop.title(window)}
        facts |= {"source_rect": rect._asdict(), "source_width": rect.width, "source_height": rect.height}
        if request["format"] == "raw":
            return facts | self._raw(pixels, rect[2:], request)
        image = Image.frombytes("RGB", rect[2:], pixels, "raw", "BGRX")
        return facts | pictures.encode(image, request["format"], request["quality"])

    def _convert(self, request: Json) -> Json:
        """Give a host's own picture the form of one that was grabbed."""
        image = Image.open(io.BytesIO(request["data"]), formats=("PNG", "JPEG"))
        if image.width * image.height > MAX_PIXELS:
            raise unreadable(f"Its picture has more than {MAX_PIXELS:,} pixels.")
        facts = {"source_width": image.width, "source_height": image.height}
        if request["format"] == "raw":
            return facts | self._raw(image.convert("RGB").tobytes("raw", "BGRX"), image.size, request)
        return facts | pictures.encode(image, request["format"], request["quality"], request["data"])

    def _raw(self, pixels: Pixels, size: tuple[int, ...], request: Json) -> Json:
        is_near = blobs.AVAILABLE and request.get("machine") == machine_id()
        carried = {"buffer": self.blobs.put(pixels)} if is_near else {"data": pixels}
        return {"width": size[0], "height": size[1], **carried}


def main(pid: str, application: str, stop_file: str) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Libraries print warnings.
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        while (request := read_message(sys.stdin.buffer)) is not None:
            requests.put(request)
        os._exit(0)  # Even if the main thread is stuck in the window system.

    threading.Thread(target=listen, daemon=True).start()
    node, asked_at = Node(int(pid), application, Path(stop_file)), time.monotonic()
    while True:
        node.blobs.sweep()
        if controlled := node.surface if node.surface and node.surface.active_until else None:
            controlled.watch()
        try:
            request = requests.get(timeout=ESCAPE_POLL_SECS if controlled else 1)
        except queue.Empty:
            is_needed = node.keep_watch() or (node.surface and node.surface.is_stopped)
            if time.monotonic() - asked_at > IDLE_SECS and not is_needed:
                os._exit(0)
            continue
        asked_at = time.monotonic()
        try:
            reply = {"result": node.serve(request)}
        except BusError as error:
            reply = {"error": error.to_dict()}
        except Exception as error:  # A window closed half way, or the display has gone.
            failure = BusError("window_unreadable", f"The window system failed: {error!r}.", UNKNOWN)
            reply = {"error": failure.to_dict()}
        write_message(replies, reply)
        if "buffer" in reply.get("result", ()):
            time.sleep(DELIVERY_SECS)


if __name__ == "__main__":
    main(*sys.argv[1:])
