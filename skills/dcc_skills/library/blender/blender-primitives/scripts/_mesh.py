from __future__ import annotations

from typing import Any, Callable, Sequence

import bmesh
import bpy

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.blender.common import ORIGIN, add_object, describe, from_degrees
from dcc_skills.library.blender.meshes import honour_sharp_edges, shade


def add_mesh(
    shape: str,
    build: Callable[[bmesh.types.BMesh], Any],
    smooth: bool = True,
    sharp_angle: float = 180,
    name: str | None = None,
    location: Sequence[float] = ORIGIN,
    rotation: Sequence[float] = ORIGIN,
    scale: Sequence[float] = (1, 1, 1),
) -> dict[str, Any]:
    """Add the object whose mesh `build` makes, and return the tool's result."""
    name = name or shape.title()
    geometry = bmesh.new()
    try:
        geometry.loops.layers.uv.new("UVMap")
        build(geometry)
        if smooth:
            shade(geometry, smooth, sharp_angle)
        mesh = bpy.data.meshes.new(name)
        geometry.to_mesh(mesh)
        if sharp_angle < 180:
            honour_sharp_edges(mesh)
    finally:
        geometry.free()
    obj = add_object(name, mesh, location, from_degrees(rotation))
    obj.scale = scale
    return skill_success(f"Created {shape} {obj.name!r}.", **describe(obj))


def add_cone(shape: str, bottom: float, top: float, height: float, segments: int, **options: Any) -> dict[str, Any]:
    def build(geometry: bmesh.types.BMesh) -> None:
        bmesh.ops.create_cone(
            geometry, radius1=bottom, radius2=top, depth=height, segments=segments, cap_ends=True, calc_uvs=True
        )

    return add_mesh(shape, build, sharp_angle=35, **options)
