from __future__ import annotations

from typing import Any, Sequence

import bpy

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.blender.common import Refusal, add_object, describe, tool


@tool
def main(
    vertices: list[list[float]], faces: list[list[int]], name: str = "Mesh", location: Sequence[float] = (0, 0, 0)
) -> dict[str, Any]:
    highest = max(map(max, faces))
    if highest >= len(vertices):
        raise Refusal(f"A face uses vertex {highest}, but they go from 0 to {len(vertices) - 1}.", "invalid_index")
    mesh = bpy.data.meshes.new(name)
    mesh.from_pydata(vertices, [], [list(map(int, face)) for face in faces])
    mesh.validate()
    obj = add_object(name, mesh, location)
    return skill_success(f"Created mesh {obj.name!r}.", faces=len(mesh.polygons), **describe(obj))
