"""Keeps a pack's tool from replacing a file, or unsaved work, without the permission that its `guard` names."""

from __future__ import annotations

import glob
import os
import re
from typing import TYPE_CHECKING, Any, Callable

from dcc_nodes.host.results import Envelope, skill_error

if TYPE_CHECKING:
    from dcc_nodes.host.application import Application
    from dcc_nodes.host.methods import Runner


def runner(application: Application, call: dict[str, Any], unguarded: Callable[[dict[str, Any]], Runner]) -> Runner:
    """Return what runs a guarded call, or gives its refusal. `unguarded` returns what runs any other."""
    guard = call["guard"]
    permission = guard["permission"]

    def passed_on(arguments: dict[str, Any]) -> dict[str, Any]:
        if guard["check"] is None:  # The argument is the tool's own, and so is the check.
            return {permission: False, **arguments}
        return {key: value for key, value in arguments.items() if key != permission}

    run = unguarded({**call, "guard": None, "arguments": passed_on(call["arguments"])})

    def check_and_run(arguments: dict[str, Any]) -> Any:  # Only now: a batch's earlier calls may have changed things.
        refusal = None
        if guard["check"] and arguments.get(permission) is not True:
            is_scene = guard["check"] == "scene"
            refusal = _scene_refusal(application) if is_scene else _file_refusal(application, guard, arguments)
        return refusal or run(passed_on(arguments))

    return check_and_run


def _scene_refusal(application: Application) -> Envelope | None:
    if application.has_unsaved_work() is False:
        return None
    message = "The open file may have unsaved work, which would be lost. Save it, or pass `discard_unsaved: true`."
    return skill_error(message, "unsaved_work")


def _file_refusal(application: Application, guard: dict[str, Any], arguments: dict[str, Any]) -> Envelope | None:
    paths = [path for path in map(arguments.get, guard["paths"]) if path and isinstance(path, str)]
    at_risk = [found for path in paths for found in _taken(application.expand_path(path))]
    if not paths and guard["check"] == "save":
        at_risk = ["the file that it was opened from"]
    if not at_risk:
        return None
    return skill_error(f"This could replace {at_risk[0]}. Choose a new path, or pass `overwrite: true`.", "file_exists")


def _taken(path: str) -> list[str]:
    """A tool may add a suffix, number frames or write an OBJ's materials, and chooses the names in a folder."""
    if os.path.isdir(path):
        return [f"the files in {path}"] if os.listdir(path) else []
    if os.path.lexists(path):
        return [path]
    name = glob.escape(path)
    frames = re.sub(r"#+(?=[^/\\]*$)", "[0-9]*", name)
    patterns = {name + ".*", frames, frames + ".*", re.sub(r"(?i)\.obj$", ".mtl", name)}
    return sorted(found for pattern in patterns for found in glob.glob(pattern))
