from __future__ import annotations

from typing import Any

import bpy

from dcc_skills.library.blender.common import curves_of, present, tool

from ._export import export, usual_losses


@tool
def main(path: str, animation: bool = True, **choice: Any) -> dict[str, Any]:
    options = {
        "use_selection": True,
        "path_mode": "COPY",
        "embed_textures": True,
        "add_leaf_bones": False,
        "bake_anim": animation,
        "bake_anim_use_all_actions": False,
        "bake_anim_use_nla_strips": False,
    }
    return export(bpy.ops.export_scene.fbx, options, _lacks, (".fbx",), path, animation=animation, **choice)


def _lacks(obj: bpy.types.Object) -> dict[str, str]:
    return present(
        animation=obj.type == "LIGHT" and curves_of(obj.data) and "Blender does not export a light's animated settings",
        **usual_losses(obj),
    )
