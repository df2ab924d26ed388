from __future__ import annotations

from typing import Any

import bpy

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.blender.common import describe, editable, overruled, own_data, scene_camera, tool
from dcc_skills.library.blender.space import parent_space, sphere_around, subject


@tool
def main(objects: list[str] | None = None, camera: str | None = None, margin: float = 0.15) -> dict[str, Any]:
    obj, points = editable(scene_camera(camera)), subject(objects)
    centre, _ = sphere_around(points)
    coordinates = [value for point in points for value in centre + (point - centre) * (1 + margin)]
    location, width = obj.camera_fit_coords(bpy.context.evaluated_depsgraph_get(), coordinates)
    if obj.data.type == "ORTHO":
        own_data(obj).ortho_scale = width
    obj.location = parent_space(obj).inverted_safe() @ location
    return skill_success(f"Framed the subject in {obj.name!r}.", **describe(obj), **overruled([obj], location=location))
