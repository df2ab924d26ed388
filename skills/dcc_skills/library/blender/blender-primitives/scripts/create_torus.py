from __future__ import annotations

import math
from typing import Any

import bmesh

from dcc_skills.library.blender.common import tool

from ._mesh import add_mesh


@tool
def main(
    radius: float = 1, tube_radius: float = 0.25, segments: int = 48, tube_segments: int = 12, **options: Any
) -> dict[str, Any]:
    def point(u: int, v: int) -> tuple[float, float, float]:
        turn, twist = math.tau * u / segments, math.tau * v / tube_segments
        reach = radius + tube_radius * math.cos(twist)
        return reach * math.cos(turn), reach * math.sin(turn), tube_radius * math.sin(twist)

    def build(geometry: bmesh.types.BMesh) -> None:
        uvs = geometry.loops.layers.uv.active
        vertices = {(u, v): geometry.verts.new(point(u, v)) for u in range(segments) for v in range(tube_segments)}
        for u, v in vertices:
            corners = ((u, v), (u + 1, v), (u + 1, v + 1), (u, v + 1))
            face = geometry.faces.new([vertices[a % segments, b % tube_segments] for a, b in corners])
            for loop, (a, b) in zip(face.loops, corners):
                loop[uvs].uv = a / segments, b / tube_segments

    return add_mesh("torus", build, **options)
