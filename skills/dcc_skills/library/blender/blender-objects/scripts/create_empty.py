from __future__ import annotations

from typing import Any, Sequence

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.blender.common import add_object, describe, editable_objects, tool
from dcc_skills.library.blender.space import reparent


@tool
def main(
    name: str = "Empty", location: Sequence[float] = (0, 0, 0), children: list[str] | None = None
) -> dict[str, Any]:
    objects = editable_objects(children or [])
    empty = add_object(name, None, location)
    if objects:
        reparent(objects, empty)
    return skill_success(f"Created empty {empty.name!r}.", **describe(empty))
