from __future__ import annotations

from typing import Any

from dcc_skills.library.blender.common import tool

from ._mesh import add_cone


@tool
def main(radius: float = 1, height: float = 2, segments: int = 32, **options: Any) -> dict[str, Any]:
    return add_cone("cylinder", radius, radius, height, segments, **options)
