"""What outlasts a file in Blender's process."""

from __future__ import annotations

import builtins
import os
from typing import Any

import bpy

_PREFERENCES = ("edit", "filepaths", "system", "view", "experimental")


class GuardedFiles:
    """Stands in for `bpy.ops.wm`. A tool that saved the scene itself would go round every check of the batch."""

    def __init__(self) -> None:
        self.scene = ""
        self.marks: list[Any] | None = None  # As they were before the first file.
        self._operators = bpy.ops.wm

    def __dir__(self) -> list[str]:
        return dir(self._operators)

    def __getattr__(self, name: str) -> Any:
        operator = getattr(self._operators, name)
        if name not in ("save_mainfile", "save_as_mainfile"):
            return operator

        def save(*context: Any, **options: Any) -> Any:
            target = bpy.path.abspath(options.get("filepath") or bpy.data.filepath)
            if os.path.exists(target) and os.path.samefile(target, self.scene):
                raise RuntimeError("In a batch, only --save writes the scene's own file.")
            return operator(*context, **options)

        return save


def guard() -> GuardedFiles:
    if "wm" not in vars(bpy.ops):
        bpy.ops.wm = GuardedFiles()
    return bpy.ops.wm


def marks() -> list[Any]:
    """All that a tool commonly changes, and that opening a file does not put back."""
    handlers = [getattr(bpy.app.handlers, name) for name in dir(bpy.app.handlers)]
    lasting = [each for kind in handlers if isinstance(kind, list) for each in kind if not _is_ours(each)]
    preferences = bpy.context.preferences
    return [
        lasting,
        dict(os.environ),
        os.getcwd(),
        set(vars(builtins)) - {"_"},
        set(vars(bpy)),
        preferences.addons.keys(),
        [_settings(getattr(preferences, name)) for name in _PREFERENCES],
        [kind.bl_rna.properties.keys() for kind in (bpy.types.Scene, bpy.types.Object, bpy.types.WindowManager)],
    ]


def _is_ours(handler: Any) -> bool:
    return str(getattr(handler, "__module__", "")).startswith("dcc_nodes.")


def _settings(section: Any) -> list[Any]:
    plain = (each for each in section.bl_rna.properties if each.type in ("BOOLEAN", "INT", "FLOAT", "STRING", "ENUM"))
    return [getattr(section, each.identifier) for each in plain if not getattr(each, "is_array", False)]
