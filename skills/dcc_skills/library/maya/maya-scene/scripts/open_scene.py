from __future__ import annotations

from typing import Any

from maya import cmds

from dcc_mcp_core.skill import skill_success
from dcc_nodes.host.maya_guard import restore_playback_range
from dcc_nodes.host.maya_undo import cannot_be_undone
from dcc_skills.library.maya.common import scene_facts
from dcc_skills.library.maya.files import (
    SCENE_TYPES,
    require_saved,
    require_script_nodes,
    script_nodes,
    skipped,
    to_read,
    without_dialogs,
)
from dcc_skills.library.refusal import tool


@tool
def main(path: str, discard_unsaved: bool = False, run_script_nodes: bool = False) -> dict[str, Any]:
    file = to_read(path, *SCENE_TYPES)
    require_saved(discard_unsaved)
    require_script_nodes(run_script_nodes)
    cannot_be_undone("opened a scene")
    with without_dialogs():
        cmds.file(file.as_posix(), open=True, force=True, executeScriptNodes=run_script_nodes)
    notes = {}
    if not run_script_nodes:
        restore_playback_range()
        notes = skipped(script_nodes())
    return skill_success(f"Opened {file.name}.", **scene_facts(), **notes)
