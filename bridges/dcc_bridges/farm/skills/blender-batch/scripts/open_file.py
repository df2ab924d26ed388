from __future__ import annotations

from typing import Any

import bpy

from dcc_mcp_core.skill import skill_success
from dcc_nodes.host.blender_watch import data_blocks
from dcc_skills.library.blender.common import Refusal, tool
from dcc_skills.library.blender.files import to_read
from dcc_skills.library.blender.operators import run

from ._process import guard


@tool
def main(path: str, to_save: bool, ignore_drivers: bool = False) -> dict[str, Any]:
    file, files = to_read(path, ".blend"), guard()
    changed = files.process.put_back()
    if changed:
        raise Refusal(f"An earlier file's tool has changed this Blender: {', '.join(changed[:10])}.", "not_clean")
    files.scene = str(file)
    try:
        # With its workspaces, which a save would otherwise replace with this Blender's.
        run(bpy.ops.wm.open_mainfile, filepath=str(file), load_ui=True, use_scripts=False)
    finally:
        files.process.note()
    if to_save and tuple(bpy.data.version[:2]) > tuple(bpy.app.version[:2]):
        version = "{}.{}".format(*bpy.data.version)
        raise Refusal(f"The file is from Blender {version}. This older one would lose data in saving.", "file_too_new")
    driven = None if ignore_drivers else next(filter(_needs_python, data_blocks()), None)
    if driven:
        problem = f"A driver of {driven.name!r} needs Python, which a batch does not run, so its value would be wrong."
        raise Refusal(f"{problem} If that does not matter to this tool, give --ignore-drivers.", "python_drivers")
    return skill_success(f"Opened {file}.")


def _needs_python(block: bpy.types.ID) -> bool:
    animations = (getattr(each, "animation_data", None) for each in (block, getattr(block, "node_tree", None)))
    drivers = (curve.driver for each in animations if each for curve in each.drivers if not curve.mute)
    return any(each.type == "SCRIPTED" and each.expression and not each.is_simple_expression for each in drivers)
