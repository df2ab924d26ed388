"""Reads and sets Blender's properties by name, in JSON terms: angles in degrees, and data-blocks by their names."""

from __future__ import annotations

import math
from contextlib import contextmanager
from typing import Any, Iterable, Iterator, Mapping, NamedTuple

import bpy

from dcc_skills.library.blender.common import Refusal, by_data, editable, find, find_all, own_data

MAX_ARRAY = 16
ANGLES = ("ANGLE", "EULER")
_TYPES = {"BOOLEAN": (bool,), "INT": (int, float), "FLOAT": (int, float), "STRING": (str,), "ENUM": (str,)}


class Setting(NamedTuple):
    owner: Any
    name: str
    value: Any


def blocks(kind: str, names: Iterable[str] | None) -> list[bpy.types.ID]:
    """Without names, the current scene or its world."""
    scene = bpy.context.scene
    if names:
        return find_all(getattr(bpy.data, f"{kind}s"), names, kind)
    current = {"scene": scene, "world": scene.world}.get(kind)
    if current is None:
        raise Refusal(f"Give the `names` of the {kind}s.", "missing_names")
    return [current]


def resolve(root: Any, path: str) -> tuple[Any, bpy.types.Property]:
    """Return the owner and the definition of a property such as `data.lens` or `modifiers["Bevel"].width`."""
    route, _, name = path.rpartition(".")
    try:
        owner = root.path_resolve(route) if route else root
    except ValueError:
        owner = None
    if not isinstance(owner, bpy.types.bpy_struct):
        raise Refusal(f"{root.name!r} has no {route!r} with properties in it.", "property_not_found")
    return owner, find(owner.bl_rna.properties, name, "property")


def read(owner: Any, definition: bpy.types.Property) -> Any:
    value = getattr(owner, definition.identifier)
    if definition.type == "POINTER":
        return value and getattr(value, "name", f"<{value.bl_rna.identifier}>")
    if definition.type == "COLLECTION" or getattr(definition, "array_length", 0) > MAX_ARRAY:
        return f"<{len(value)} items>"
    return _numbers(value, definition.subtype in ANGLES) if definition.type == "FLOAT" else value


def read_all(owner: Any) -> dict[str, Any]:
    """Return the settings of a modifier or constraint, leaving out those that all of them have."""
    shared = owner.bl_rna.base.properties
    return {p.identifier: read(owner, p) for p in owner.bl_rna.properties if p.identifier not in shared}


def check(root: Any, path: str, value: Any) -> Setting:
    owner, definition = resolve(root, path)
    if definition.is_readonly or isinstance(owner, bpy.types.Driver):  # A driver's expression is code.
        raise Refusal(f"{path!r} cannot be set.", "read_only_property")
    editable(owner.id_data)
    if definition.type == "POINTER":
        return Setting(owner, definition.identifier, None if value is None else _block(definition, value))
    length = getattr(definition, "array_length", 0)
    if length and not (isinstance(value, (list, tuple)) and len(value) == length):
        raise Refusal(f"{path!r} takes a list of {length} values, not {value!r}.", "invalid_value")
    if getattr(definition, "is_enum_flag", False) and isinstance(value, list):
        return Setting(owner, definition.identifier, {_item(definition, each) for each in value})
    converted = [_item(definition, each) for each in value] if length else _item(definition, value)
    return Setting(owner, definition.identifier, converted)


def assign(roots: Iterable[Any], values: Mapping[str, Any]) -> None:
    """Set every value on every root, or else none."""
    settings = [check(root, path, value) for root in roots for path, value in values.items()]
    done: list[Setting] = []
    for owner, name, value in settings:
        old = current(owner, name)
        try:
            setattr(owner, name, value)
        except (TypeError, ValueError, AttributeError) as error:  # The choices of some enums are known only now.
            for setting in reversed(done):
                setattr(*setting)
            raise Refusal(f"{name!r} cannot be set to that: {error}", "invalid_value") from None
        done.append(Setting(owner, name, old))


@contextmanager
def unshared(blocks: Iterable[bpy.types.ID], paths: Iterable[str]) -> Iterator[None]:
    """Keep an edit of a path under `data` from other objects that share it. A refusal leaves it shared."""
    reaches_data = any(path.startswith("data.") for path in paths)
    shared = {obj: obj.data for obj in blocks if reaches_data and getattr(obj, "data", None) and not obj.library}
    for users in by_data(shared):
        own_data(*users)
    try:
        yield
    except Refusal:
        copies = {obj.data for obj in shared} - set(shared.values())
        for obj, data in shared.items():
            if obj.data in copies:
                obj.data = data
        if copies:
            bpy.data.batch_remove(copies)
        raise


def current(owner: Any, name: str) -> Any:
    """Return a value that can be set again later. A vector would follow the property."""
    value = getattr(owner, name)
    return value[:] if getattr(owner.bl_rna.properties[name], "array_length", 0) else value


def add_to_stacks(
    objects: list[bpy.types.Object], stack: str, type: str, name: str | None, settings: Mapping[str, Any]
) -> list[Any]:
    """Add a modifier or a constraint to every object, or else to none."""
    made = []
    try:
        for obj in objects:
            entries = getattr(obj, stack)
            try:
                entry = entries.new(type=type.upper(), **({"name": ""} if stack == "modifiers" else {}))
            except (TypeError, RuntimeError) as error:
                raise Refusal(f"{obj.name!r} cannot have a {type!r}: {error}", "invalid_type") from None
            if entry is None:
                raise Refusal(f"{obj.name!r} ({obj.type.lower()}) cannot have a {type!r}.", "invalid_type")
            made.append((entries, entry))
            entry.name = name or entry.name
        assign([entry for _, entry in made], settings)
    except Refusal:
        for entries, entry in made:
            entries.remove(entry)
        raise
    return [entry for _, entry in made]


def stack_entries(
    objects: list[bpy.types.Object], stack: str, names: list[str] | None
) -> list[tuple[bpy.types.Object, Any]]:
    """Return the named modifiers or constraints of each object, or all of them, in the order of the stack."""
    for obj in objects:
        for name in names or ():
            find(getattr(obj, stack), name, stack[:-1])
    return [(obj, entry) for obj in objects for entry in getattr(obj, stack) if not names or entry.name in names]


def _numbers(value: Any, angles: bool) -> Any:
    if isinstance(value, float):
        return round(math.degrees(value), 3) if angles else float(f"{value:.6g}")
    return [_numbers(each, angles) for each in value]


def _item(definition: bpy.types.Property, value: Any) -> Any:
    name, kind = definition.identifier, definition.type
    if type(value) not in _TYPES[kind] or (kind == "INT" and value % 1):
        raise Refusal(f"{name!r} takes a value of type {kind.lower()}, not {value!r}.", "invalid_value")
    if kind == "ENUM":
        return value.upper() if value.upper() in definition.enum_items else value
    if kind not in ("INT", "FLOAT"):
        return value
    unit = math.radians(1) if definition.subtype in ANGLES else 1
    low, high = definition.hard_min / unit, definition.hard_max / unit
    if not low - 1e-4 <= value <= high + 1e-4:  # Blender would clamp it without a word.
        raise Refusal(f"{name!r} goes from {low:g} to {high:g}, which leaves out {value}.", "invalid_value")
    return int(value) if kind == "INT" else value * unit


def _block(definition: bpy.types.Property, name: Any) -> bpy.types.ID:
    kind = definition.fixed_type.identifier
    for each in bpy.data.bl_rna.properties:
        if each.type == "COLLECTION" and each.fixed_type.identifier == kind and isinstance(name, str):
            return find(getattr(bpy.data, each.identifier), name, kind.lower())
    raise Refusal(f"{definition.identifier!r} takes the name of a {kind}, and {name!r} is none.", "invalid_value")
