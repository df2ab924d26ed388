from __future__ import annotations

import math
from typing import Any

import bpy

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.blender.common import (
    ORIGIN,
    Refusal,
    add_object,
    editable,
    editable_objects,
    scene_camera,
    some,
    tool,
)
from dcc_skills.library.blender.space import reparent, sphere_around, subject, topmost

from ._keys import insert


@tool
def main(
    objects: list[str] | None = None, frames: int = 120, turn: str = "camera", camera: str | None = None
) -> dict[str, Any]:
    if turn == "objects" and not objects:
        raise Refusal("Name the `objects` to turn.", "missing_names")
    riders = topmost(editable_objects(objects)) if turn == "objects" else [editable(scene_camera(camera))]
    for obj in riders:
        if obj.parent:
            raise Refusal(
                f"{obj.name!r} is a child of {obj.parent.name!r}, which may be an earlier turntable. "
                "Unparent it with set_parent first.",
                "has_parent",
            )
    centre, _ = sphere_around(subject(objects))
    scene = editable(bpy.context.scene)
    pivot = add_object("Turntable", None, centre)
    reparent(riders, pivot)
    insert(pivot, "rotation_euler", [(1, ORIGIN), (frames + 1, (0, 0, math.tau))], "linear")  # So that no pose repeats.
    scene.frame_start, scene.frame_end = 1, frames
    return skill_success(f"{pivot.name!r} turns {some(riders)} once in frames 1 to {frames}.", name=pivot.name)
