"""Holds a pack's tools to the promise that nothing is overwritten or discarded unless the caller allows it.

They were written without it, and any that edits may write. So each gains the argument that a shipped tool would have,
and a `guard` that tells its host what to check.
"""

from __future__ import annotations

import re
from dataclasses import replace
from weakref import WeakKeyDictionary

from dcc_nodes.gateway.access.script_tools import switches_for
from dcc_nodes.gateway.requests import Json
from dcc_skills.model import Skill, Tool

_DESCRIPTIONS = {"overwrite": "Replace existing files.", "discard_unsaved": "Go ahead even if unsaved work is lost."}
_REPLACES_THE_SCENE = re.compile(r"(new|open)_(scene|file)")
_WRITES = re.compile(r"(save|export|write|render|bake|capture|playblast)(_|$)")
_REMOVES = re.compile(r"(delete|remove|clear|uninstall|cancel|stop)_")
_PATH = re.compile(r"path|file_?(path|name)")
_OUTPUT = re.compile(r"(out|output|export|publish)_(path|file|pattern|dir|directory|folder)")

_guarded: WeakKeyDictionary[Skill, Skill] = WeakKeyDictionary()  # Hosts with the same files share one object.


def guarded(skill: Skill) -> Skill:
    """Return a pack's skill as the gateway offers it."""
    if skill not in _guarded:
        tools = tuple(map(_with_permission, skill.tools))
        if tools == skill.tools:
            return skill
        _guarded[skill] = replace(skill, tools=tools)
    return _guarded[skill]


def _guard(tool: Tool, known: Json) -> Json | None:
    name = tool.name.rpartition("__")[2]
    replaces_scene, writes = _REPLACES_THE_SCENE.fullmatch(name), _WRITES.match(name)
    for own in ("discard_unsaved", "force") if replaces_scene else ("overwrite",):
        if own in known:
            return {"permission": own, "check": None}
    if replaces_scene:
        return {"permission": "discard_unsaved", "check": "scene"}
    paths = [each for each in known if _OUTPUT.fullmatch(each) or (writes and _PATH.fullmatch(each))]
    if not paths or name.startswith("set_") or (tool.read_only and not writes):  # A setter only stores the path.
        is_asked_for = switches_for(tool) or _REMOVES.match(name)  # By the caller's own code, or by the tool's name.
        return None if tool.read_only or is_asked_for else {"permission": "overwrite", "check": "files", "paths": []}
    return {"permission": "overwrite", "check": "save" if name.startswith("save") else "files", "paths": paths}


def _with_permission(tool: Tool) -> Tool:
    known = (tool.shown_schema or {}).get("properties", {})
    guard = _guard(tool, known)
    if guard is None:
        return tool
    if tool.read_only:  # Some exporters say so, because they leave the scene alone.
        tool = replace(tool, annotations=tool.annotations | {"readOnlyHint": False})
    permission = guard["permission"]
    rule = known.get(permission, {"type": "boolean", "description": _DESCRIPTIONS.get(permission)})
    is_flag = isinstance(rule, dict) and (rule.get("type") == "boolean" or rule.get("default") is True)
    if not is_flag or tool.script is None:  # No host sees a plug-in's method run.
        return tool

    def widened(schema: Json | None) -> Json | None:
        added = {permission: rule | {"default": False}}
        return schema and schema | {"properties": schema.get("properties", {}) | added}

    return replace(tool, guard=guard, input_schema=widened(tool.input_schema), typed_schema=widened(tool.typed_schema))
