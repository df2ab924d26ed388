from __future__ import annotations

from typing import Any

from maya import cmds

from dcc_mcp_core.skill import skill_success
from dcc_nodes.host.maya_undo import cannot_be_undone
from dcc_nodes.host.python_code import scripts_are_off
from dcc_skills.library.maya.common import scene_facts
from dcc_skills.library.maya.files import SCENE_TYPES, require_saved, to_read, without_dialogs
from dcc_skills.library.refusal import tool


@tool
def main(path: str, discard_unsaved: bool = False) -> dict[str, Any]:
    file = to_read(path, *SCENE_TYPES)
    require_saved(discard_unsaved)
    cannot_be_undone("opened a scene")
    notes = {}
    with without_dialogs():
        if scripts_are_off():  # Not always, because a script node also holds the playback range.
            cmds.file(file.as_posix(), open=True, force=True, executeScriptNodes=False)
            notes["warning"] = "Scripts are off, so its script nodes did not run. Check the playback range."
        else:
            cmds.file(file.as_posix(), open=True, force=True)
    return skill_success(f"Opened {file.name}.", **scene_facts(), **notes)
