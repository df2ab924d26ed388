from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import bpy

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.blender.common import Refusal, editable, editable_objects, from_degrees, some, tool
from dcc_skills.library.blender.properties import check, current, resolve, unshared

from ._keys import insert

_OTHER_ROTATIONS = {"QUATERNION": "rotation_quaternion", "AXIS_ANGLE": "rotation_axis_angle"}


@tool
def main(names: list[str], property: str, keys: list[dict[str, Any]], interpolation: str = "bezier") -> dict[str, Any]:
    objects = editable_objects(names)
    with unshared(objects, [property]):
        plans = [_plan(obj, property, keys) for obj in objects]
    for plan in plans:
        insert(*plan, interpolation)
    return skill_success(f"Set {len(keys)} keys on the {property} of {some(objects)}.")


def _plan(obj: bpy.types.Object, path: str, keys: list[dict[str, Any]]) -> tuple[Any, str, list[tuple[float, Any]]]:
    route, dot, last = path.rpartition(".")
    mode = "XYZ"
    if last in ("rotation", "rotation_euler"):
        with suppress(Refusal):  # Only objects and bones have a rotation mode.
            mode = resolve(obj, f"{route}{dot}rotation_mode")[0].rotation_mode
            path = f"{route}{dot}rotation_euler"
    if last == "rotation_euler" and mode not in _OTHER_ROTATIONS:
        mode = "XYZ"  # The angles are in its own order already.
    owner, definition = resolve(obj, path)
    if not definition.is_animatable or definition.is_readonly:
        raise Refusal(f"{path!r} cannot be animated.", "not_animatable")
    editable(owner.id_data)
    name = _OTHER_ROTATIONS.get(mode, definition.identifier)
    frames = [
        (key["frame"], _in_mode(check(obj, path, key["value"]).value, mode) if "value" in key else current(owner, name))
        for key in keys
    ]
    return owner, name, frames


def _in_mode(angles: Any, mode: str) -> Any:
    if mode == "XYZ":
        return angles
    turn = from_degrees([math.degrees(angle) for angle in angles]).to_quaternion()
    return turn if mode == "QUATERNION" else (turn.angle, *turn.axis) if mode == "AXIS_ANGLE" else turn.to_euler(mode)
