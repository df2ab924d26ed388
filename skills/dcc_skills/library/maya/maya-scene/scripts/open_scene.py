from __future__ import annotations

from typing import Any

from dcc_mcp_core.skill import skill_success
from dcc_nodes.host.maya_undo import cannot_be_undone
from dcc_skills.library.maya.common import scene_facts
from dcc_skills.library.maya.files import SCENE_TYPES, read_in, require_saved, to_read
from dcc_skills.library.refusal import tool


@tool
def main(path: str, discard_unsaved: bool = False) -> dict[str, Any]:
    file = to_read(path, *SCENE_TYPES)
    require_saved(discard_unsaved)
    cannot_be_undone("opened a scene")
    notes = read_in(file, open=True, force=True)
    return skill_success(f"Opened {file.name}.", **scene_facts(), **notes)
