"""Where objects are in the world, and their parents."""

from __future__ import annotations

import itertools
from typing import Any, Sequence

import bpy
from mathutils import Matrix, Quaternion, Vector

from dcc_skills.library.blender.common import Refusal, aim, animated, editable, find_objects

_GEOMETRY = ("MESH", "CURVE", "SURFACE", "FONT", "META")
_MAX_POINTS = 1000


def world_matrix(obj: bpy.types.Object) -> Matrix:
    """Blender's own is out of date for an object that is disabled, or in an excluded collection."""
    if obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).is_evaluated:
        return obj.matrix_world.copy()
    return parent_space(obj) @ obj.matrix_basis


def parent_space(obj: bpy.types.Object) -> Matrix:
    """Return what takes the object's `location` to the world."""
    parent = obj.parent
    if not parent:
        return Matrix()
    space = world_matrix(parent)
    if obj.parent_type.startswith("VERTEX"):
        return obj.matrix_world @ obj.matrix_basis.inverted_safe()
    posed = obj.parent_type == "BONE" and parent.pose and parent.pose.bones.get(obj.parent_bone)
    if posed:
        tail = posed.matrix @ Matrix.Translation((0, posed.bone.length, 0))
        space = space @ (posed.matrix_channel if posed.bone.use_relative_parent else tail)
    return space @ obj.matrix_parent_inverse


def aim_object(obj: bpy.types.Object, location: Sequence[float], target: Sequence[float]) -> Quaternion:
    """Like `aim`, for an object that may have a parent."""
    to_world = parent_space(obj)
    return to_world.to_quaternion().inverted() @ aim(to_world @ Vector(location), target)


def reparent(children: Sequence[bpy.types.Object], parent: bpy.types.Object | None) -> None:
    """The children stay where they are. Under a parent their own transforms, and so their keys, still hold."""
    spaces = {editable(child): parent_space(child) for child in children}
    inverse = world_matrix(parent).inverted_safe() if parent else None
    displaced = set() if parent else {child for child, space in spaces.items() if not _is_identity(space)}
    for child in displaced:
        if animated(child, "location", "rotation", "scale"):
            raise Refusal(
                f"The keys of {child.name!r} are relative to {child.parent.name!r}, so it would jump without a parent. "
                "Give it another with create_empty or set_parent, or delete its keys.",
                "would_lose_work",
            )
        if _is_sheared(spaces[child] @ child.matrix_basis):
            raise Refusal(
                f"{child.name!r} has a shear from the scale of {child.parent.name!r}, so it would change shape without "
                "a parent. Give it another with create_empty or set_parent.",
                "would_lose_work",
            )
    for child, space in spaces.items():
        child.parent, child.parent_type = parent, "OBJECT"
        child.matrix_parent_inverse = inverse @ space if parent else Matrix()
        if child in displaced:
            child.matrix_basis = space @ child.matrix_basis


def release_children(parents: Sequence[bpy.types.Object]) -> None:
    leaving = set(parents)
    children = [obj for obj in bpy.data.objects if obj.parent in leaving and obj not in leaving and not obj.library]
    if children:
        reparent(children, None)


def ancestors(obj: bpy.types.Object) -> list[bpy.types.Object]:
    return [obj.parent, *ancestors(obj.parent)] if obj.parent else []


def topmost(objects: Sequence[bpy.types.Object]) -> list[bpy.types.Object]:
    """Leave out those that follow another of the objects anyway."""
    named = set(objects)
    return [obj for obj in objects if named.isdisjoint(ancestors(obj))]


def corners(objects: Sequence[bpy.types.Object]) -> list[Vector]:
    """Return the corners of boxes around the objects and their instances, in the world."""
    around = _instance_boxes(objects)
    graph = bpy.context.evaluated_depsgraph_get()
    solid = [obj for obj in objects if obj not in around or any(_extent(obj.evaluated_get(graph)))]
    return [*itertools.chain(*around.values()), *_own_corners(solid, {})]


def _instance_boxes(objects: Sequence[bpy.types.Object]) -> dict[bpy.types.Object, list[Vector]]:
    """Blender lists the instances only of objects that are shown."""
    makers = {
        obj
        for obj in objects
        if obj.instance_type != "NONE" or any(each.type in ("NODES", "PARTICLE_SYSTEM") for each in obj.modifiers)
    }
    points: dict[bpy.types.Object, list[Vector]] = {}
    for each in bpy.context.evaluated_depsgraph_get().object_instances if makers else ():
        if each.is_instance and each.parent.original in makers and any(_extent(each.object)):
            found = points.setdefault(each.parent.original, [])
            found += [each.matrix_world @ Vector(corner) for corner in each.object.bound_box]
            if len(found) > _MAX_POINTS:
                found[:] = _box(found)
    return points


def _extent(obj: bpy.types.Object) -> Vector:
    return Vector(obj.bound_box[6]) - Vector(obj.bound_box[0])


def _box(points: Sequence[Vector]) -> list[Vector]:
    return [Vector(each) for each in itertools.product(*((min(axis), max(axis)) for axis in zip(*points))) if each]


def _own_corners(objects: Sequence[bpy.types.Object], boxes: dict[Any, list[Vector]]) -> list[Vector]:
    """`boxes` keeps those of instanced collections."""
    points = []
    for obj in objects:
        group, place = _instanced(obj), world_matrix(obj)
        if group and group not in boxes:
            box = _box(_own_corners(list(filter(_has_shape, group.all_objects)), boxes))
            boxes[group] = [corner - group.instance_offset for corner in box]
        points += [place @ Vector(corner) for corner in boxes.get(group) or obj.bound_box]
    return points


def subject(names: Sequence[str] | None) -> list[Vector]:
    """Return the `corners` of objects, or of what a group or rig holds. By default, of all but floors and walls."""
    bpy.context.view_layer.update()
    shown = [obj for obj in bpy.context.scene.objects if _has_shape(obj) and obj.visible_get() and not obj.hide_render]
    if names:
        named = find_objects(names)
        handles = {obj for obj in named if not _has_shape(obj)}
        held = [obj for obj in shown if not handles.isdisjoint(ancestors(obj))]
        holding = handles.intersection(each for obj in held for each in ancestors(obj))
        objects = held + [obj for obj in named if obj not in holding]
    else:
        makers = _instance_boxes(shown)
        objects = [obj for obj in shown if obj in makers or min(obj.dimensions) > 1e-6] or shown
    if not objects:
        raise Refusal("The scene has no visible geometry. Add some, or name `objects`.", "no_subject")
    return corners(objects)


def sphere_around(points: Sequence[Vector]) -> tuple[Vector, float]:
    centre = Vector([(min(axis) + max(axis)) / 2 for axis in zip(*points)])
    return centre, max(max((point - centre).length for point in points), 0.01)


def _instanced(obj: bpy.types.Object) -> bpy.types.Collection | None:
    return obj.instance_collection if obj.instance_type == "COLLECTION" else None


def _has_shape(obj: bpy.types.Object) -> bool:
    return obj.type in _GEOMETRY or bool(_instanced(obj))


def _is_sheared(matrix: Matrix) -> bool:
    axes = [axis.normalized() for axis in matrix.to_3x3().col]
    return any(abs(one.dot(other)) > 1e-4 for one, other in itertools.combinations(axes, 2))


def _is_identity(matrix: Matrix) -> bool:
    return all(row.length < 1e-5 for row in matrix - Matrix())
