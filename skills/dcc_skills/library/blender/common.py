"""What Blender's skills share.

Tools work on `bpy.data` where they can, so they need no particular editor or mode, and leave the selection alone.
A tool passes whatever it changes through `editable`, which is how its result comes to list it.
"""

from __future__ import annotations

import difflib
import functools
import math
import re
from typing import Any, Callable, Iterable, Sequence

import bpy
from mathutils import Euler, Quaternion, Vector

from dcc_nodes.host import blender_changes
from dcc_skills.library import refusal
from dcc_skills.library.arguments import given, page  # noqa: F401 (for the tools)
from dcc_skills.library.refusal import Refusal

ORIGIN = (0, 0, 0)


def tool(main: Callable[..., Any]) -> Callable[..., Any]:
    """Like `refusal.tool`, and it vouches for what changed."""

    @refusal.tool
    @functools.wraps(main)
    def entry(**arguments: Any) -> Any:
        try:
            result = main(**arguments)
        except Refusal:
            blender_changes.vouch(refused=True)
            raise
        blender_changes.vouch()
        return result

    return entry


def find(blocks: Any, name: str, kind: str) -> Any:
    """Return the data-block of this name, or refuse with the names that come close."""
    block = blocks.get(name)
    if block is not None:
        return block
    names = {each.lower(): each for each in blocks.keys()}  # noqa: SIM118 (a collection iterates over values)
    close = [names[match] for match in difflib.get_close_matches(name.lower(), names, n=5, cutoff=0.5)]
    known = blender_changes.bounded(map(repr, names.values())) or ["none"]
    advice = f"Close names: {', '.join(map(repr, close))}." if close else f"There are: {', '.join(known)}."
    raise Refusal(
        f"There is no {kind} named {name!r}. {advice}", f"{kind.replace(' ', '_')}_not_found", close_names=close
    )


def find_all(blocks: Any, names: Iterable[str], kind: str) -> list[Any]:
    """A name that a linked data-block has too means the local one."""
    items = blocks.items()
    by_name = dict(items)  # Blender's own look-up walks the list for each name.
    if len(by_name) < len(items):
        by_name.update((name, block) for name, block in items if not block.library)
    return [find(by_name, name, kind) for name in dict.fromkeys(names)]


def find_objects(names: Sequence[str], type: str | None = None) -> list[bpy.types.Object]:
    objects = find_all(bpy.context.scene.objects, names, "object")
    for obj in objects:
        if type and obj.type != type.upper():
            raise Refusal(f"{obj.name!r} ({obj.type.lower()}) is not a {type}.", "wrong_type")
    return objects


def editable(block: bpy.types.ID) -> Any:
    """Return a data-block that is about to change, or refuse if the change could not be saved."""
    if block.library:
        raise Refusal(
            f"{block.name!r} is linked from {block.library.filepath}. Edit that file, or make a library override.",
            "object_is_linked",
        )
    blender_changes.note(block)
    return block


def editable_objects(names: Sequence[str], type: str | None = None) -> list[bpy.types.Object]:
    return [editable(obj) for obj in find_objects(names, type)]


def by_data(objects: Iterable[bpy.types.Object]) -> list[list[bpy.types.Object]]:
    """Group the objects that share a mesh or light, so that it is edited once and stays shared."""
    groups: dict[Any, list[bpy.types.Object]] = {}
    for obj in objects:
        groups.setdefault(obj.data, []).append(obj)
    return list(groups.values())


def own_data(*users: bpy.types.Object) -> Any:
    """Return the data that these objects share, copied if others use it too, so that an edit reaches only these."""
    data = users[0].data
    if data.users - data.use_fake_user > len(users) or data.library:
        data = data.copy()
        for obj in users:
            obj.data = data
    return editable(data)


def at_rest(objects: list[bpy.types.Object]) -> list[bpy.types.Object]:
    for obj in objects:
        if obj.mode != "OBJECT":
            mode = obj.mode.replace("_", " ").title()
            raise Refusal(
                f"{obj.name!r} is in {mode} Mode, so someone is working on it. Try again once it is in Object Mode.",
                "object_in_use",
            )
    return objects


def some(blocks: Sequence[Any]) -> str:
    """Name one thing, or count several objects, for a message."""
    return repr(blocks[0].name) if len(blocks) == 1 else f"{len(blocks)} objects"


def present(**facts: Any) -> dict[str, Any]:
    return {key: value for key, value in facts.items() if value}


def scene_camera(name: str | None = None) -> bpy.types.Object:
    scene = bpy.context.scene
    camera = find(scene.objects, name, "object") if name else scene.camera
    if camera is not None and camera.type == "CAMERA":
        return camera
    cameras = [obj.name for obj in scene.objects if obj.type == "CAMERA"][:10]
    advice = f"Pass one of {', '.join(map(repr, cameras))} as `camera`." if cameras else "Add one with create_camera."
    problem = f"{camera.name!r} is not a camera." if camera else "The scene has no active camera."
    raise Refusal(f"{problem} {advice}", "no_camera")


def frame_range(start: int | None, end: int | None) -> range:
    scene = bpy.context.scene
    start, end = scene.frame_start if start is None else start, scene.frame_end if end is None else end
    if end < start:
        raise Refusal(f"The last frame, {end}, would come before the first, {start}.", "invalid_range")
    return range(start, end + 1)


def add_object(
    name: str, data: bpy.types.ID | None, location: Sequence[float], rotation: Euler | Quaternion | None = None
) -> bpy.types.Object:
    """Put a new object in the scene's own collection, since the active one may be hidden or linked."""
    obj = bpy.data.objects.new(name, data)
    obj.location = location
    if rotation is not None:
        set_rotation(obj, rotation)
    bpy.context.scene.collection.objects.link(obj)
    return obj


def from_degrees(rotation: Sequence[float]) -> Euler:
    return Euler([math.radians(angle) for angle in rotation])


def aim(location: Sequence[float], target: Sequence[float]) -> Quaternion:
    """Return the rotation that points a camera or light at `target`, upright."""
    direction = Vector(target) - Vector(location)
    if direction.length < 1e-6:
        raise Refusal("`look_at` is the object's own location, which gives no direction. Change one.", "no_direction")
    if direction.xy.length < 1e-6 and direction.z < 0:
        return Quaternion()  # Seen from straight above, +Y is up, as in Blender's top view.
    return direction.to_track_quat("-Z", "Y")


def set_rotation(obj: bpy.types.Object, rotation: Euler | Quaternion) -> None:
    """Keep the object's rotation mode, which its animation depends on."""
    if isinstance(rotation, Euler):
        if obj.rotation_mode == rotation.order:
            obj.rotation_euler = rotation  # Whole turns survive.
            return
        rotation = rotation.to_quaternion()
    if obj.rotation_mode == "QUATERNION":
        obj.rotation_quaternion = rotation
    elif obj.rotation_mode == "AXIS_ANGLE":
        obj.rotation_axis_angle = (rotation.angle, *rotation.axis)
    else:
        obj.rotation_euler = rotation.to_euler(obj.rotation_mode)


def describe(obj: bpy.types.Object) -> dict[str, Any]:
    """Return an object's name, type and transform, in the terms that the tools take."""
    rotation = obj.rotation_euler if obj.rotation_mode == "XYZ" else obj.matrix_basis.to_euler("XYZ")
    return {
        "name": obj.name,
        "type": obj.type.lower(),
        "location": rounded(obj.location),
        "rotation": rounded([math.degrees(angle) for angle in rotation], digits=3),
        "scale": rounded(obj.scale),
    }


def summary(obj: bpy.types.Object) -> dict[str, Any]:
    """Update the view layer first, or the dimensions are stale."""
    optional = present(
        dimensions=any(obj.dimensions) and rounded(obj.dimensions),
        parent=obj.parent and obj.parent.name,
        materials=blender_changes.bounded(slot.material.name for slot in obj.material_slots if slot.material),
        selected=obj.select_get(),
        hidden=not obj.visible_get(),
    )
    return {**describe(obj), **optional}


def curves_of(block: bpy.types.ID | None) -> Any:
    """Return the F-curves of the data-block's action."""
    return _curves_played_by(getattr(block, "animation_data", None))


def _curves_played_by(animation: bpy.types.AnimData | bpy.types.NlaStrip | None) -> Any:
    if not animation or not animation.action:
        return []
    if not hasattr(animation, "action_slot"):  # Before 4.4.
        return animation.action.fcurves
    strips = [strip for layer in animation.action.layers for strip in layer.strips if animation.action_slot]
    bag = strips[0].channelbag(animation.action_slot) if strips else None
    return bag.fcurves if bag else []


def animated(block: bpy.types.ID, *paths: str) -> list[str]:
    """Return those of the properties that have keys or a driver."""
    animation = block.animation_data
    if not animation:
        return []
    curves = [*curves_of(block), *animation.drivers]
    strips = [strip for track in animation.nla_tracks if animation.use_nla and not track.mute for strip in track.strips]
    for strip in strips:
        if not strip.mute:
            curves += _curves_played_by(strip)
            strips += strip.strips  # Those of a meta strip.
    found = [curve.data_path for curve in curves if not curve.mute]
    return [path for path in paths if path in found or path in map(without_rotation_mode, found)]


def without_rotation_mode(path: str) -> str:
    return re.sub(r"\brotation_(euler|quaternion|axis_angle)$", "rotation", path)


def overruled(blocks: Iterable[bpy.types.ID], **values: Any) -> dict[str, str]:
    """Return a result's warning, if animation will take back any of the values that were set."""
    paths = [path for path, value in values.items() if value is not None]
    found = blender_changes.bounded(f"{block.name!r} {path}" for block in blocks for path in animated(block, *paths))
    advice = "Keys or drivers take this back at the next render or change of frame, so use set_keyframes"
    return {"warning": f"{advice}: {', '.join(found)}."} if found else {}


def copy_action(block: bpy.types.ID) -> None:
    animation = block.animation_data
    slot = getattr(animation, "action_slot", None)
    animation.action = animation.action.copy()
    if slot:
        animation.action_slot = animation.action.slots[slot.identifier]


def rounded(values: Iterable[float], digits: int = 4) -> list[float]:
    return [round(value, digits) + 0.0 for value in values]  # Adding zero turns -0.0 into 0.0.
