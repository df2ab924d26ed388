from __future__ import annotations

import os
from typing import Any

import bpy

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.blender.common import Refusal, tool
from dcc_skills.library.blender.files import to_write


@tool
def main(path: str, draft: str) -> dict[str, Any]:
    if os.path.realpath(bpy.data.filepath) != path:
        raise Refusal("The tool left another file open, so nothing was saved.", "other_file_open")
    if any(image.is_dirty and image.type in ("IMAGE", "UV_TEST") for image in bpy.data.images):
        raise Refusal("The tool painted images that a save would lose. Have it pack or save them.", "unsaved_images")
    with open(path, "rb") as original:
        is_compressed = original.read(7) != b"BLENDER"
    # Relative paths stay as they are written, since the draft will take the file's place.
    target = str(to_write(draft, False, ".blend"))
    bpy.ops.wm.save_as_mainfile(filepath=target, copy=True, relative_remap=False, compress=is_compressed)
    return skill_success("Wrote the draft.", versions=bpy.context.preferences.filepaths.save_version)
