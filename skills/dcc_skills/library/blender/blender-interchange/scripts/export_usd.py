from __future__ import annotations

from typing import Any

import bpy

from dcc_skills.library.blender.common import tool

from ._export import export, require_format, usual_losses


@tool
def main(path: str, animation: bool = True, **choice: Any) -> dict[str, Any]:
    require_format("USD")
    options = {
        "selected_objects_only": True,
        "visible_objects_only": False,
        "export_animation": animation,
        "convert_world_material": choice.get("lights", True) and not choice.get("objects"),
    }
    return export(
        bpy.ops.wm.usd_export,
        options,
        usual_losses,
        (".usd", ".usda", ".usdc", ".usdz"),
        path,
        animation=animation,
        **choice,
    )
