from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy

from dcc_mcp_core.skill import skill_success
from dcc_nodes.host.blender_watch import mark_saved
from dcc_nodes.host.python_code import scripts_are_off
from dcc_skills.library.blender.common import Refusal, tool
from dcc_skills.library.blender.files import to_read
from dcc_skills.library.blender.operators import run

from ._loading import require_saved


@tool
def main(path: str, discard_unsaved: bool = False) -> dict[str, Any]:
    file = to_read(path, ".blend")
    header = re.match(rb"BLENDER(?:[-_][vV](\d)|17-01v(\d\d))\d\d", _first_bytes(file, 17))
    major = int(header[1] or header[2]) if header else 0
    if major > bpy.app.version[0]:
        raise Refusal(f"{file} was saved by Blender {major}, and could crash this older one.", "file_too_new")
    require_saved(discard_unsaved)
    guard = {"use_scripts": False} if scripts_are_off() else {}  # Otherwise the artist's preference decides.
    run(bpy.ops.wm.open_mainfile, filepath=str(file), load_ui=False, **guard)
    mark_saved()
    return skill_success(f"Opened {file}.", object_count=len(bpy.context.scene.objects))


def _first_bytes(file: Path, count: int) -> bytes:
    """Blender 5 compresses by default. Blender's own builds come with zstandard, and a distribution's may not."""
    with suppress(ImportError):
        import zstandard

        with suppress(zstandard.ZstdError), zstandard.open(file) as stream:
            return stream.read(count)
    with file.open("rb") as stream:
        return stream.read(count)
