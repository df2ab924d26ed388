from __future__ import annotations

from typing import Any

import bpy

from dcc_skills.library.blender.common import curves_of, present, tool

from ._export import export, usual_losses


@tool
def main(path: str, animation: bool = True, **choice: Any) -> dict[str, Any]:
    options = {
        "export_format": "GLB" if path.lower().endswith(".glb") else "GLTF_SEPARATE",
        "use_selection": True,
        "use_active_scene": True,
        "export_apply": True,
        "export_animations": animation,
        "export_cameras": True,
        "export_lights": True,
    }
    return export(bpy.ops.export_scene.gltf, options, _lacks, (".glb", ".gltf"), path, animation=animation, **choice)


def _lacks(obj: bpy.types.Object) -> dict[str, str]:
    return present(
        lights=obj.type == "LIGHT" and obj.data.type == "AREA" and "glTF has no area lights",
        animation=curves_of(obj.data) and "glTF does not animate a light's or camera's settings",
        shape_keys=obj.modifiers
        and getattr(obj.data, "shape_keys", None)
        and any(each.type != "ARMATURE" for each in obj.modifiers)
        and "modifiers are applied",
        **usual_losses(obj),
    )
