from __future__ import annotations

from typing import Any

from dcc_mcp_core.skill import skill_success
from dcc_nodes.host.blender_changes import note
from dcc_skills.library.blender.common import by_data, curves_of, editable, editable_objects, own_data, tool

from ._keys import curves, own_action


@tool
def main(names: list[str], property: str | None = None, frames: list[float] | None = None) -> dict[str, Any]:
    objects, wanted, removed = editable_objects(names), {round(frame, 2) for frame in frames or ()}, 0

    def doomed(curve: Any) -> list[int]:
        return [n for n, point in enumerate(curve.keyframe_points) if not frames or round(point.co.x, 2) in wanted]

    for users in by_data(objects):
        if any(block != users[0] and doomed(curve) for block, _, curve in curves(users[0], property)):
            own_data(*users)
    for block in {editable(block) for obj in objects for block, _, curve in curves(obj, property) if doomed(curve)}:
        own_action(block)
        note(block.animation_data.action)
    for obj in objects:
        for block, _, curve in curves(obj, property):
            points, indices = curve.keyframe_points, doomed(curve)
            for index in reversed(indices):
                points.remove(points[index], fast=True)
            if indices:
                removed += len(indices)
                curve.update()
                if not points:
                    curves_of(block).remove(curve)
                block.update_tag()
    return skill_success(f"Deleted {removed} keys.", deleted=removed)
