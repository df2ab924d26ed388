from __future__ import annotations

from typing import Any

import bmesh
from mathutils import Matrix

from dcc_skills.library.blender.common import tool

from ._mesh import add_mesh


@tool
def main(size: float = 2, dimensions: list[float] | None = None, **placement: Any) -> dict[str, Any]:
    sides = Matrix.Diagonal((*(dimensions or [size] * 3), 1))

    def build(geometry: bmesh.types.BMesh) -> None:
        bmesh.ops.create_cube(geometry, size=1, matrix=sides, calc_uvs=True)

    return add_mesh("cube", build, smooth=False, **placement)
