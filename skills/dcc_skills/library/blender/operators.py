"""For the few jobs that only an operator does. Operators work on the selection, and in Object Mode."""

from __future__ import annotations

from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Iterator, Sequence

import bpy

from dcc_nodes.host.blender_undo import in_a_window
from dcc_nodes.host.blender_watch import data_blocks
from dcc_skills.library.blender.common import Refusal, curves_of


def run(operator: Any, **options: Any) -> None:
    """Refuse with Blender's own words if the operator does not finish."""
    try:
        with in_a_window():
            outcome = operator(**options)
    except RuntimeError as error:
        lines = [line for line in str(error).strip().splitlines() if not line.startswith("Location:")]
        raise Refusal(f"Blender could not do it: {lines[-1] if lines else error}", "operator_failed") from None
    if "FINISHED" not in outcome:
        raise Refusal(f"Blender cancelled {operator.idname_py()}.", "operator_failed")


def known_to(operator: Any, **options: Any) -> dict[str, Any]:
    """Keep the options that this version of Blender has."""
    properties = operator.get_rna_type().properties
    return {name: value for name, value in options.items() if name in properties}


def shown(objects: list[bpy.types.Object]) -> list[bpy.types.Object]:
    bpy.context.view_layer.update()
    for obj in objects:
        if not obj.visible_get():
            raise Refusal(f"{obj.name!r} is hidden. Show it first, with set_visibility.", "object_is_hidden")
    return objects


def selected() -> list[bpy.types.Object]:
    return [obj for obj in bpy.context.view_layer.objects if obj and obj.select_get()]


def select(objects: Sequence[bpy.types.Object], active: bpy.types.Object | None) -> None:
    for obj in selected():
        obj.select_set(False)
    for obj in objects:
        obj.select_set(True)
    bpy.context.view_layer.objects.active = active


@contextmanager
def borrowing(objects: Sequence[bpy.types.Object] = ()) -> Iterator[None]:
    """Select the objects, in Object Mode, and afterwards give the artist back their selection and mode."""
    layer = bpy.context.view_layer
    layer.update()
    active, chosen = layer.objects.active, selected()
    mode = active.mode if active else "OBJECT"
    in_mode = [obj for obj in layer.objects if obj.mode == mode] if mode != "OBJECT" else []
    with in_a_window(), ExitStack() as afterwards:
        if in_mode:
            run(bpy.ops.object.mode_set, mode="OBJECT")
        afterwards.callback(_reselect, chosen, active)
        if in_mode:
            afterwards.callback(run, bpy.ops.object.mode_set, mode=mode)
            afterwards.callback(_reselect, in_mode, active)
        for block in [*objects, *bpy.data.collections] if objects else ():
            if block.hide_select:
                block.hide_select = False
                afterwards.callback(_lock, block)
        layer.update()
        select(objects, objects[0] if objects else None)
        yield


@contextmanager
def keeping_the_pose() -> Iterator[None]:
    """Put back the frame, and values that were set but not yet keyed, which renders and exports evaluate away."""
    scene, values = bpy.context.scene, []
    frame = scene.frame_current, scene.frame_subframe
    bpy.context.view_layer.update()
    for block in data_blocks():
        for path in {curve.data_path for curve in curves_of(block)}:
            with suppress(ValueError, AttributeError):  # A curve can outlive its property.
                values.append((block, path, _value(block, path)))
    try:
        yield
    finally:
        if (scene.frame_current, scene.frame_subframe) != frame:
            scene.frame_set(frame[0], subframe=frame[1])
        bpy.context.view_layer.update()
        for block, path, value in values:
            if _value(block, path) != value:
                _set_value(block, path, value)


def _value(block: bpy.types.ID, path: str) -> Any:
    value = block.path_resolve(path)
    return value[:] if hasattr(value, "__len__") else value


def _set_value(block: bpy.types.ID, path: str, value: Any) -> None:
    is_custom = path.endswith('"]')
    route, _, name = path[:-2].rpartition('["') if is_custom else path.rpartition(".")
    owner = block.path_resolve(route) if route else block
    if is_custom:
        owner[bpy.utils.unescape_identifier(name)] = value
        block.update_tag()
    else:
        setattr(owner, name, value)


def _lock(block: bpy.types.ID) -> None:
    if _exists(block):
        block.hide_select = True


def _reselect(objects: list[bpy.types.Object], active: bpy.types.Object | None) -> None:
    bpy.context.view_layer.update()
    select(list(filter(_exists, objects)), active if active and _exists(active) else None)


def _exists(block: bpy.types.ID) -> bool:
    try:
        return bool(block.name)
    except ReferenceError:
        return False
