from __future__ import annotations

from typing import Any

import bpy

from dcc_skills.library.blender.common import tool

from ._export import export, usual_losses


@tool
def main(path: str, **choice: Any) -> dict[str, Any]:
    options = {"export_selected_objects": True, "path_mode": "COPY"}
    return export(bpy.ops.wm.obj_export, options, _lacks, (".obj",), path, **choice)


def _lacks(obj: bpy.types.Object) -> dict[str, str]:
    return {**dict.fromkeys(("animation", "cameras", "lights"), "OBJ has none"), **usual_losses(obj)}
