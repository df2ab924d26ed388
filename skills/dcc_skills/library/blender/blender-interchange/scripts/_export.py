from __future__ import annotations

import filecmp
import shutil
import tempfile
from pathlib import Path
from typing import Any, Callable

import bpy

from dcc_mcp_core.skill import skill_success
from dcc_nodes.host.blender_changes import bounded
from dcc_nodes.host.blender_watch import unobserved
from dcc_skills.library.blender.common import Refusal, curves_of, find_objects, present, some
from dcc_skills.library.blender.files import to_write
from dcc_skills.library.blender.operators import borrowing, keeping_the_pose, known_to, run, shown
from dcc_skills.library.blender.space import ancestors
from dcc_skills.library.paths import require_all_free

Reasons = Callable[[bpy.types.Object], "dict[str, str]"]


def export(
    operator: Any,
    options: dict[str, Any],
    lacks: Reasons,
    suffixes: tuple[str, ...],
    path: str,
    overwrite: bool = False,
    objects: list[str] | None = None,
    animation: bool = True,
    cameras: bool = True,
    lights: bool = True,
) -> dict[str, Any]:
    """`lacks` tells what the format loses of an object, and why. Under the object's own kind, it loses the object."""
    file = to_write(path, overwrite, *suffixes)
    left_out: dict[str, dict[str, list[str]]] = {}
    wanted, chosen = _wanted(objects), []
    for obj in bpy.context.scene.objects:
        kind, losses = {"CAMERA": "cameras", "LIGHT": "lights"}.get(obj.type, "objects"), lacks(obj)
        if obj not in wanted:
            losses[kind] = "not among `objects`" if obj.visible_get() and not obj.hide_render else "hidden"
        elif not {"cameras": cameras, "lights": lights}.get(kind, True):
            losses[kind] = f"`{kind}` is false"
        if kind in losses:
            losses = {kind: losses[kind], "animation": "the object is left out"}
        else:
            chosen.append(obj)
            losses = {what: why for what, why in losses.items() if what not in ("cameras", "lights", "objects")}
            losses.update({} if animation else {"animation": losses.get("animation", "`animation` is false")})
        for what, why in losses.items():
            if what != "animation" or _is_animated(obj):
                left_out.setdefault(what, {}).setdefault(why, []).append(obj.name)
    if not chosen:
        raise Refusal("Nothing that this format holds is visible or named.", "nothing_to_export")
    # Only the exporter knows which side-car files it writes, so it works in a scratch folder.
    with tempfile.TemporaryDirectory() as scratch:
        with unobserved(), keeping_the_pose(), borrowing(chosen):
            run(operator, filepath=str(Path(scratch, file.name)), **known_to(operator, **options))
        written = _deliver(Path(scratch), file, overwrite)
    for reasons in left_out.values():
        reasons.update({why: bounded(names) for why, names in reasons.items()})
    message = f"Exported {some(chosen)} to {file}." + (f" Left out: {', '.join(left_out)}." if left_out else "")
    return skill_success(message, files_written=bounded(written), left_out=left_out)


def has_procedural_texture(obj: bpy.types.Object) -> bool:
    materials = [slot.material for slot in obj.material_slots if slot.material and slot.material.use_nodes]
    nodes = [node for material in materials for node in material.node_tree.nodes if node.type.startswith("TEX_")]
    return any(
        node.type not in ("TEX_IMAGE", "TEX_COORD") and any(each.is_linked for each in node.outputs) for node in nodes
    )


def usual_losses(obj: bpy.types.Object) -> dict[str, str]:
    materials = [slot.material for slot in obj.material_slots if slot.material]
    return present(
        procedural_textures=has_procedural_texture(obj) and "the format holds only image textures",
        material_animation=any(curves_of(each) or curves_of(each.node_tree) for each in materials)
        and "Blender does not export it",
    )


def require_format(name: str) -> None:
    if not getattr(bpy.app.build_options, name.lower()):
        raise Refusal(
            f"This Blender was built without {name}. Use glTF or FBX, or a build from blender.org.",
            "unsupported_format",
        )


def _wanted(names: list[str] | None) -> set[bpy.types.Object]:
    bpy.context.view_layer.update()
    visible = {obj for obj in bpy.context.scene.objects if obj.visible_get() and not obj.hide_render}
    if not names:
        return visible
    named = set(shown(find_objects(names)))
    handles = {each for obj in named for each in ancestors(obj) if each.type in ("EMPTY", "ARMATURE")}
    return {obj for obj in visible if obj in handles or not named.isdisjoint([obj, *ancestors(obj)])}


def _is_animated(obj: bpy.types.Object) -> bool:
    found = [getattr(block, "animation_data", None) for block in (obj, obj.data, getattr(obj.data, "shape_keys", None))]
    return any(each and (each.action or each.nla_tracks or each.drivers) for each in found)


def _deliver(scratch: Path, file: Path, overwrite: bool) -> list[str]:
    if not (scratch / file.name).is_file():
        raise Refusal(f"Blender's exporter did not write {file.name}.", "operator_failed")
    moves = {each: file.parent / each.relative_to(scratch) for each in sorted(scratch.rglob("*")) if each.is_file()}
    # A texture that is there already, perhaps as the original, is no clash.
    moves = {
        new: old
        for new, old in moves.items()
        if old == file or not (old.is_file() and filecmp.cmp(new, old, shallow=False))
    }
    sources = {
        Path(bpy.path.abspath(image.filepath, library=image.library)).resolve()
        for image in bpy.data.images
        if image.filepath and not image.packed_file
    }
    for old in moves.values():
        if old.resolve() in sources and old.exists():
            raise Refusal(
                f"This would replace {old}, a texture of the scene. Choose another folder.", "would_lose_work"
            )
    require_all_free(moves.values(), overwrite)
    for new, old in moves.items():
        old.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(str(new), str(old))
    return list(map(str, moves.values()))
