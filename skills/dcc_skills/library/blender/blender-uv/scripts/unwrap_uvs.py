from __future__ import annotations

from typing import Any

import bpy

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.blender.common import ORIGIN, Refusal, add_object, by_data, own_data, some, tool
from dcc_skills.library.blender.meshes import editable_meshes
from dcc_skills.library.blender.operators import borrowing, run


@tool
def main(
    names: list[str], method: str = "smart", uv_map: str = "UVMap", replace: bool = False, margin: float = 0.02
) -> dict[str, Any]:
    objects = editable_meshes(names)
    for obj in objects:
        maps = obj.data.uv_layers
        if uv_map in maps and not replace:
            raise Refusal(
                f"{obj.name!r} has a UV map {uv_map!r}. Name another, or pass `replace: true`.", "uv_map_exists"
            )
        if not obj.data.polygons or (uv_map not in maps and len(maps) >= 8):
            raise Refusal(f"{obj.name!r} has no faces, or has Blender's limit of 8 UV maps.", "cannot_unwrap")
    for users, coordinates in [(users, _unwrapped(users[0], method, margin)) for users in by_data(objects)]:
        mesh = own_data(*users)
        (mesh.uv_layers.get(uv_map) or mesh.uv_layers.new(name=uv_map)).data.foreach_set("uv", coordinates)
        mesh.update()
    return skill_success(f"Unwrapped {some(objects)} into {uv_map!r}.")


def _unwrapped(obj: bpy.types.Object, method: str, margin: float) -> list[float]:
    """Work on a copy, since unwrapping needs every face shown and selected."""
    mesh = obj.data.copy()
    copy = add_object("Unwrapping", mesh, ORIGIN)
    try:
        with borrowing([copy]):
            run(bpy.ops.object.mode_set, mode="EDIT")
            try:
                bpy.ops.mesh.reveal()
                bpy.ops.mesh.select_all(action="SELECT")
                if method == "smart":
                    run(bpy.ops.uv.smart_project, island_margin=margin)
                elif method == "seams":
                    run(bpy.ops.uv.unwrap, margin=margin)
                else:
                    run(bpy.ops.uv.cube_project)
            finally:
                run(bpy.ops.object.mode_set, mode="OBJECT")
        coordinates = [0.0] * (2 * len(mesh.loops))
        mesh.uv_layers.active.data.foreach_get("uv", coordinates)
        return coordinates
    finally:
        bpy.data.batch_remove([copy, mesh])
