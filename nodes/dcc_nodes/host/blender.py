"""Blender: its state and its timer."""

from __future__ import annotations

from typing import Any, Callable

import bpy

from dcc_bus.errors import BusError
from dcc_nodes.host import blender_watch
from dcc_nodes.host.application import Application
from dcc_nodes.host.blender_changes import Recording
from dcc_nodes.host.blender_undo import BlenderUndo
from dcc_skills import packs

# The published pack's tools of these names never ask.
_REPLACE_THE_SCENE = ("blender_scene__new_scene", "blender_scene__open_scene")


class Blender(Application):
    has_main_thread_api = True
    undo: BlenderUndo

    def __init__(self) -> None:
        super().__init__("blender", "{}.{}.{}".format(*bpy.app.version))
        self.undo = BlenderUndo()
        self._frame: int | None = None
        self._frame_changes = 0  # The dependency graph's handlers do not hear of these.
        blender_watch.start()

    def state(self) -> dict[str, Any]:
        path, frame = bpy.data.filepath, bpy.context.scene.frame_current
        self._frame_changes += frame != self._frame
        self._frame = frame
        revision = blender_watch.updates.count + self._frame_changes
        return {"scene": path or None, "documents": [path] if path else [], "revision": revision}

    def record_changes(self) -> Callable[[], dict[str, Any]]:
        return Recording().finish

    def has_unsaved_work(self) -> bool:
        return blender_watch.has_unsaved_work()

    def expand_path(self, path: str) -> str:
        return str(bpy.path.abspath(super().expand_path(path)))

    def check_tool(self, name: str, folder: str) -> None:
        is_risky = name in _REPLACE_THE_SCENE and not bpy.app.background and folder in packs.roots(self.name)
        if is_risky and self.has_unsaved_work():
            raise BusError("policy-denied", "This pack's tool would discard unsaved work. Save it, or ask the artist.")

    def needs_turn(self) -> bool:
        return not bpy.app.background and not bpy.context.window  # Opening a file clears it, and operators need it.

    def schedule(self, pump: Callable[[], float | None]) -> bool:
        if bpy.app.background:
            return False
        bpy.app.timers.register(pump, persistent=True)
        return True
