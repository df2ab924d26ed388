from __future__ import annotations

from typing import Any

import bmesh

from dcc_skills.library.blender.common import tool

from ._mesh import add_mesh


@tool
def main(size: float = 2, **placement: Any) -> dict[str, Any]:
    def build(geometry: bmesh.types.BMesh) -> None:
        bmesh.ops.create_grid(geometry, x_segments=1, y_segments=1, size=size / 2, calc_uvs=True)

    return add_mesh("plane", build, smooth=False, **placement)
