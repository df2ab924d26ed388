from __future__ import annotations

from typing import Any

import bmesh

from dcc_skills.library.blender.common import tool

from ._mesh import add_mesh


@tool
def main(radius: float = 1, segments: int = 32, rings: int = 16, **options: Any) -> dict[str, Any]:
    def build(geometry: bmesh.types.BMesh) -> None:
        bmesh.ops.create_uvsphere(geometry, radius=radius, u_segments=segments, v_segments=rings, calc_uvs=True)

    return add_mesh("sphere", build, **options)
