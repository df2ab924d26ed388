from __future__ import annotations

import inspect
import re
from typing import Any, Iterator

import bmesh
import bpy
import mathutils

from dcc_skills.library.blender.common import find


def definitions() -> Iterator[tuple[str, Any]]:
    """Yield the path and the RNA definition of every operator and type."""
    for group in dir(bpy.ops):
        for name in dir(getattr(bpy.ops, group)):
            yield f"bpy.ops.{group}.{name}", getattr(getattr(bpy.ops, group), name).get_rna_type()
    for name in dir(bpy.types):
        definition = getattr(getattr(bpy.types, name), "bl_rna", None)
        if definition and not re.search("_[A-Z]{2}_", name):  # Such a class is a panel, a menu or an operator.
            yield f"bpy.types.{name}", definition


def is_struct(found: Any) -> bool:
    """The definition of a type or an operator has the class of what it defines, so `isinstance` cannot tell."""
    return isinstance(found, bpy.types.bpy_struct) and hasattr(found, "functions")


def members(found: Any) -> dict[str, Any]:
    """Return what lies under a module, class, operator or function. The scene's data is never among it."""
    if is_struct(found):
        return {
            **{name: each for name, each in found.properties.items() if name != "rna_type"},
            **dict(found.functions.items()),
        }
    if isinstance(found, bpy.types.Function):
        return dict(found.parameters.items())
    if not (inspect.ismodule(found) or inspect.isclass(found) or found is bmesh.ops):
        return {}
    return {name: _definition(getattr(found, name, None)) for name in dir(found) if not name.startswith("_")}


def look_up(path: str) -> Any:
    first, *rest = path.split(".")
    found = find({"bpy": bpy, "bmesh": bmesh, "mathutils": mathutils}, first, "module")
    for name in rest:
        found = find(members(found), name, "member")
    return found


def _definition(value: Any) -> Any:
    if isinstance(value, type(bpy.ops.object.delete)):  # The class of operators has no public name.
        return value.get_rna_type()
    rna = inspect.isclass(value) or isinstance(value, (bpy.types.BlendData, bpy.types.Context))
    return getattr(value, "bl_rna", value) if rna else value
