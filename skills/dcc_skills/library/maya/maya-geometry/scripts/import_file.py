from __future__ import annotations

from typing import Any

from maya import cmds

from dcc_mcp_core.skill import skill_success
from dcc_nodes.host.host_languages import mel_string
from dcc_nodes.host.maya_undo import cannot_be_undone
from dcc_skills.library.maya.common import bounded, require_plugin
from dcc_skills.library.maya.files import (
    SCENE_TYPES,
    require_script_nodes,
    script_nodes,
    skipped,
    to_read,
    without_dialogs,
)
from dcc_skills.library.refusal import tool

from ._fbx import run_fbx

TYPES = {**SCENE_TYPES, ".obj": "OBJ", ".abc": "Alembic"}
PLUGINS = {".obj": "objExport", ".abc": "AbcImport", ".fbx": "fbxmaya"}


@tool
def main(path: str, run_script_nodes: bool = False) -> dict[str, Any]:
    file = to_read(path, *TYPES, ".fbx")
    suffix, before = file.suffix.lower(), set(cmds.ls(assemblies=True, long=True))
    require_script_nodes(run_script_nodes)
    scripts_before = script_nodes()
    if suffix in PLUGINS:
        require_plugin(PLUGINS[suffix])
    cannot_be_undone("imported a file")
    if suffix == ".fbx":  # In its usual mode it would change the scene's nodes of the same names.
        run_fbx("FBXResetImport;", "FBXImportMode -v add;", f"FBXImport -f {mel_string(file.as_posix())};")
    else:
        with without_dialogs():
            cmds.file(file.as_posix(), i=True, type=TYPES[suffix], executeScriptNodes=run_script_nodes)
    added = [node for node in cmds.ls(assemblies=True, long=True) if node not in before]
    notes = {} if run_script_nodes else skipped(script_nodes() - scripts_before)
    return skill_success(f"Imported {len(added)} top-level objects from {file.name}.", added=bounded(added), **notes)
