from __future__ import annotations

from typing import Any

import bpy

from dcc_mcp_core.skill import skill_success
from dcc_nodes.host.blender_watch import data_blocks
from dcc_skills.library.blender.common import Refusal, tool
from dcc_skills.library.blender.files import to_read
from dcc_skills.library.blender.operators import borrowing, known_to, run

from ._export import require_format

IMPORTERS = {
    ".fbx": "import_scene.fbx",
    ".obj": "wm.obj_import",
    ".glb": "import_scene.gltf",
    ".gltf": "import_scene.gltf",
    ".abc": "wm.alembic_import",
    **dict.fromkeys((".usd", ".usda", ".usdc", ".usdz"), "wm.usd_import"),
}


@tool
def main(path: str, limit: int = 50) -> dict[str, Any]:
    file = to_read(path, *IMPORTERS)
    group, name = IMPORTERS[file.suffix.lower()].split(".")
    _require_importer(name)
    operator, layer, render = getattr(getattr(bpy.ops, group), name), bpy.context.view_layer, bpy.context.scene.render
    options = known_to(
        operator,
        set_frame_range=False,
        create_world_material=False,
        as_background_job=False,
        import_scene_extras=False,
        anim_offset=0,
    )
    before, kept = set(data_blocks()), (layer.active_layer_collection, render.fps, render.fps_base)
    try:
        with borrowing():
            layer.active_layer_collection = layer.layer_collection
            run(operator, filepath=str(file), **options)
        names = sorted(block.name for block in set(data_blocks()) - before if isinstance(block, bpy.types.Object))
        if not names:
            raise Refusal(f"Blender found no objects in {file}.", "nothing_imported")
    except Refusal:
        bpy.data.batch_remove(set(data_blocks()) - before)
        raise
    finally:
        layer.active_layer_collection, render.fps, render.fps_base = kept
    return skill_success(f"Imported {len(names)} objects from {file}.", objects=names[:limit], total=len(names))


def _require_importer(name: str) -> None:
    if name in ("usd_import", "alembic_import"):
        require_format("USD" if name == "usd_import" else "Alembic")
    if name == "gltf" and bpy.app.version < (3, 5):
        import numpy

        if "bool" not in vars(numpy):
            raise Refusal(
                f"This Blender's glTF importer does not work with NumPy {numpy.__version__}. Use FBX or OBJ.",
                "unsupported_format",
            )
