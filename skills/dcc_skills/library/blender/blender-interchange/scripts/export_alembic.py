from __future__ import annotations

from typing import Any

import bpy

from dcc_skills.library.blender.common import present, tool

from ._export import export, require_format


@tool
def main(path: str, animation: bool = True, **choice: Any) -> dict[str, Any]:
    require_format("Alembic")
    scene = bpy.context.scene
    start, end = (scene.frame_start, scene.frame_end) if animation else (scene.frame_current,) * 2
    options = {
        "selected": True,
        "start": start,
        "end": end,
        "init_scene_frame_range": False,
        "as_background_job": False,
    }
    return export(bpy.ops.wm.alembic_export, options, _lacks, (".abc",), path, animation=animation, **choice)


def _lacks(obj: bpy.types.Object) -> dict[str, str]:
    return present(lights="Alembic has none", materials=obj.active_material and "Alembic has none")
