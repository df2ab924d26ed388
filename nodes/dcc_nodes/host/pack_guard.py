"""Keeps a pack's tools from replacing a file, or unsaved work, unless the caller allows it.

They were written without that promise. Only their names and their arguments' names tell what they do, so the gateway
gives each such tool the argument that a shipped tool would have, and the host checks it and takes it off again.
A tool that has its own `overwrite` is trusted with it, but the default becomes false.
"""

from __future__ import annotations

import dataclasses
import glob
import os
import re
from typing import TYPE_CHECKING, Any, Callable, Iterable
from weakref import WeakKeyDictionary

from dcc_nodes.host.results import Envelope, skill_error

if TYPE_CHECKING:
    from dcc_nodes.host.application import Application
    from dcc_nodes.host.methods import Runner
    from dcc_skills.model import Skill, Tool

_PERMISSIONS = {"overwrite": "Replace existing files.", "discard_unsaved": "Go ahead even if unsaved work is lost."}
_REPLACES_THE_SCENE = re.compile(r"(new|open)_(scene|file)")
_WRITES = re.compile(r"(save|export|write|render|bake|capture|playblast)(_|$)")
_PATH = re.compile(r"path|file_?(path|name)")
_OUTPUT = re.compile(r"(out|output|export)_(path|file|dir|directory|folder)")

_guarded: WeakKeyDictionary[Skill, Skill] = WeakKeyDictionary()  # Hosts with the same files share one object.


def guarded(skill: Skill) -> Skill:
    """Return a pack's skill as the gateway offers it."""
    if skill not in _guarded:
        tools = tuple(map(_with_permission, skill.tools))
        if tools == skill.tools:
            return skill
        _guarded[skill] = dataclasses.replace(skill, tools=tools)
    return _guarded[skill]


def runner(application: Application, call: dict[str, Any], unguarded: Callable[[dict[str, Any]], Runner]) -> Runner:
    """Return what runs a guarded call, or gives its refusal. `unguarded` returns what runs any other."""
    name = call["tool"].rpartition("__")[2]
    permission = _permission(name)

    def passed_on(arguments: dict[str, Any]) -> dict[str, Any]:
        if call["guard"] == "own":
            return {permission: False, **arguments}
        return {key: value for key, value in arguments.items() if key != permission}

    run = unguarded({**call, "guard": None, "arguments": passed_on(call["arguments"])})

    def check_and_run(arguments: dict[str, Any]) -> Any:  # Only now: a batch's earlier calls may have changed things.
        refusal = None
        if call["guard"] == "added" and arguments.get(permission) is not True:
            is_file = permission == "overwrite"
            refusal = _file_refusal(application, name, arguments) if is_file else _scene_refusal(application)
        return refusal or run(passed_on(arguments))

    return check_and_run


def _permission(name: str) -> str:
    return "discard_unsaved" if _REPLACES_THE_SCENE.fullmatch(name) else "overwrite"


def _outputs(name: str, arguments: Iterable[str]) -> list[str]:
    if name.startswith("set_"):  # It only stores the path.
        return []
    return [each for each in arguments if _OUTPUT.fullmatch(each) or (_WRITES.match(name) and _PATH.fullmatch(each))]


def _with_permission(tool: Tool) -> Tool:
    name, known = tool.name.rpartition("__")[2], (tool.shown_schema or {}).get("properties", {})
    permission = _permission(name)
    own = known.get(permission)
    if own is not None:
        is_risky = isinstance(own, dict) and own.get("default") is True
    elif permission == "discard_unsaved":
        is_risky = "force" not in known
    else:  # Some exporters call themselves read-only.
        is_risky = bool(_outputs(name, known) and (_WRITES.match(name) or not tool.read_only))
    if not is_risky or tool.script is None:  # A plug-in's method runs where no host can look.
        return tool
    rule = {"type": "boolean", "description": _PERMISSIONS[permission], **(own or {}), "default": False}

    def widened(schema: dict[str, Any] | None) -> dict[str, Any] | None:
        return schema and {**schema, "properties": {**schema.get("properties", {}), permission: rule}}

    return dataclasses.replace(
        tool,
        guard="own" if own else "added",
        input_schema=widened(tool.input_schema),
        typed_schema=widened(tool.typed_schema),
    )


def _scene_refusal(application: Application) -> Envelope | None:
    if not application.has_unsaved_work():
        return None
    message = "The open file may have unsaved work, which would be lost. Save it, or pass `discard_unsaved: true`."
    return skill_error(message, "unsaved_work")


def _file_refusal(application: Application, name: str, arguments: dict[str, Any]) -> Envelope | None:
    paths = [arguments[key] for key in _outputs(name, arguments) if arguments[key] and isinstance(arguments[key], str)]
    at_risk = [found for path in paths for found in _taken(application.expand_path(path))]
    if not paths and name.startswith("save"):
        at_risk = ["the file that it was opened from"]
    if not at_risk:
        return None
    return skill_error(f"This could replace {at_risk[0]}. Choose a new path, or pass `overwrite: true`.", "file_exists")


def _taken(path: str) -> list[str]:
    """A tool may add a suffix to a file's name, and chooses the names in a folder."""
    if os.path.isdir(path):
        return [f"the files in {path}"] if os.listdir(path) else []
    return [path] if os.path.lexists(path) else sorted(glob.glob(glob.escape(path) + ".*"))
