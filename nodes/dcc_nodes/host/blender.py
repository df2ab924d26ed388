"""Blender: its state and its timer."""

from __future__ import annotations

from typing import Any, Callable

import bpy

from dcc_nodes.host import blender_watch
from dcc_nodes.host.application import Application, one_document
from dcc_nodes.host.blender_changes import Recording
from dcc_nodes.host.blender_undo import BlenderUndo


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
        return {**one_document(path), "revision": revision}

    def record_changes(self) -> Callable[[], dict[str, Any]]:
        return Recording().finish

    def has_unsaved_work(self) -> bool:
        return blender_watch.has_unsaved_work()

    def expand_path(self, path: str) -> str:
        return str(bpy.path.abspath(super().expand_path(path)))

    def needs_turn(self) -> bool:
        return not bpy.app.background and not bpy.context.window  # Opening a file clears it, and operators need it.

    def schedule(self, pump: Callable[[], float | None]) -> bool:
        if bpy.app.background:
            return False
        bpy.app.timers.register(pump, persistent=True)
        return True
