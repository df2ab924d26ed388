"""Checks on the files that tools read and write."""

from __future__ import annotations

import os
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from maya import cmds

from dcc_nodes.host.maya_guard import allows_script_nodes
from dcc_skills.library import paths
from dcc_skills.library.refusal import Refusal

SCENE_TYPES = {".ma": "mayaAscii", ".mb": "mayaBinary"}


def _literal(path: str) -> Path:
    if os.path.expandvars(path) != path:  # Maya would expand it, past these checks.
        raise Refusal(f"The path must hold no variable, unlike {path!r}.", "invalid_path")
    return paths.absolute(path)


def to_read(path: str, *suffixes: str) -> Path:
    return paths.to_read(str(_literal(path)), *suffixes)


def to_write(path: str, overwrite: bool, *suffixes: str) -> Path:
    file = _literal(path)
    if file.suffix not in suffixes:  # Maya might add its own, and so write to another file.
        raise Refusal(f"The path must end in {' or '.join(suffixes)}, in lower case.", "invalid_path")
    return paths.to_write(path, overwrite)


def require_saved(discard_unsaved: bool) -> None:
    if cmds.file(query=True, modified=True) and not discard_unsaved:
        raise Refusal(
            "The scene has unsaved changes. Save them, or ask the artist before passing `discard_unsaved: true`.",
            "unsaved_changes",
        )


def require_script_nodes(wanted: bool) -> None:
    if wanted and not allows_script_nodes(asked_for=True):
        raise Refusal(
            "A script switch, or Execute Script Nodes in the options of File > Open, keeps script nodes from running. "
            "Leave out `run_script_nodes`.",
            "scripts_disabled",
        )


def script_nodes() -> set[str]:
    """Leave out the two in which Maya keeps the playback range and the panels."""
    own = ("sceneConfigurationScriptNode", "uiConfigurationScriptNode")
    return {node for node in cmds.ls(type="script") if not node.rstrip("0123456789").endswith(own)}


def skipped(nodes: set[str]) -> dict[str, str]:
    names = ", ".join(sorted(nodes)[:10])
    return {"warning": f"These script nodes did not run: {names}. See `run_script_nodes`."} if nodes else {}


def require_selection(selected_only: bool) -> None:
    if selected_only and not cmds.ls(selection=True):
        raise Refusal("Nothing is selected. Call set_selection first.", "nothing_selected")


@contextmanager
def without_dialogs() -> Iterator[None]:
    """A question about a missing reference would hold the call. The setting lasts, so it is put back."""
    before = cmds.file(query=True, prompt=True)
    cmds.file(prompt=False)
    try:
        yield
    finally:
        cmds.file(prompt=before)
