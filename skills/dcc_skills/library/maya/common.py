"""What Maya's skills share. Lengths and angles are in the scene's own units."""

from __future__ import annotations

import difflib
import re
from typing import Any, Iterable, Sequence

from maya import cmds
from maya.api import OpenMaya

from dcc_skills.library.arguments import given, page  # noqa: F401 (for the tools)
from dcc_skills.library.refusal import Refusal

MAX_LISTED = 50
# Maya would take a wildcard for many nodes, and a leading dash for a flag.
_NAME = re.compile(r"[\w|:]+(\.\w+(\[[\d:]+\])+)?")


def find(name: str, components: bool = False) -> str:
    """Return the full path of the one node with this name, or refuse."""
    parts = _NAME.fullmatch(name)
    if parts is None or (parts[1] and not components):
        raise Refusal(f"{name!r} is not the name of a node. Wildcards are not taken.", "invalid_name")
    node, dot, component = name.partition(".")
    found = cmds.ls(node, long=True)
    if not found:
        close = difflib.get_close_matches(node, cmds.ls(), n=5, cutoff=0.5)
        advice = f" Close names: {', '.join(close)}." if close else ""
        raise Refusal(f"There is no node named {node!r}.{advice}", "object_not_found", close_names=close)
    if len(found) > 1:
        raise Refusal(f"Several nodes are named {node!r}. Give one of: {', '.join(bounded(found))}.", "ambiguous_name")
    return found[0] + dot + component


def find_all(names: Iterable[str], components: bool = False) -> list[str]:
    return list(dict.fromkeys(find(name, components) for name in names))


def find_transforms(names: Iterable[str]) -> list[str]:
    nodes = find_all(names)
    for node in nodes:
        if not cmds.ls(node, type="transform"):
            raise Refusal(f"{node} is a {cmds.nodeType(node)}. Give the transform above it.", "wrong_type")
    return nodes


def find_material(name: str) -> str:
    node = find(name)
    if not cmds.ls(node, materials=True):
        raise Refusal(f"{node} is a {cmds.nodeType(node)}, and not a material.", "wrong_type")
    return node


def plug(node: str, attribute: str) -> str:
    if not cmds.attributeQuery(attribute, node=node, exists=True):
        raise Refusal(f"{node} has no attribute {attribute!r}.", "attribute_not_found")
    return f"{node}.{attribute}"


def require_settable(plugs: Iterable[str]) -> None:
    for each in plugs:
        if not cmds.getAttr(each, settable=True):
            raise Refusal(f"{each} is locked, or driven by another node.", "attribute_locked")


def require_own(nodes: Sequence[str]) -> None:
    """Refuse nodes that Maya would not delete or rename."""
    fixed = cmds.ls(nodes, readOnly=True) + cmds.ls(nodes, lockedNodes=True) + cmds.ls(nodes, undeletable=True)
    if fixed:
        raise Refusal(f"These are referenced, locked or Maya's own: {', '.join(bounded(fixed))}.", "object_is_locked")


def bounded(names: Sequence[str]) -> list[str]:
    left = len(names) - MAX_LISTED
    return [*names[:MAX_LISTED], f"and {left} more"] if left > 0 else list(names)


def outline(node: str) -> dict[str, Any]:
    """A transform goes by the type of its shape, as in the Outliner."""
    shapes = cmds.listRelatives(node, shapes=True, noIntermediate=True, fullPath=True)
    return {"name": node, "type": cmds.nodeType(shapes[0] if shapes else node)}


def transform_of(node: str) -> dict[str, Any]:
    values = {channel: cmds.getAttr(f"{node}.{channel}")[0] for channel in ("translate", "rotate", "scale")}
    values["world_position"] = cmds.xform(node, query=True, worldSpace=True, translation=True)
    return {"name": node, **{key: [round(each, 4) for each in value] for key, value in values.items()}}


def scene_facts() -> dict[str, Any]:
    return {
        "scene": cmds.file(query=True, sceneName=True) or None,
        "unsaved_changes": bool(cmds.file(query=True, modified=True)),
        "object_count": len(cmds.ls(type="transform")),
        "linear_unit": cmds.currentUnit(query=True, linear=True),
        "angular_unit": cmds.currentUnit(query=True, angle=True),
        "up_axis": cmds.upAxis(query=True, axis=True),
        **timeline(),
    }


def timeline() -> dict[str, Any]:
    return {
        "frame": cmds.currentTime(query=True),
        "start": cmds.playbackOptions(query=True, minTime=True),
        "end": cmds.playbackOptions(query=True, maxTime=True),
        "fps": round(OpenMaya.MTime(1, OpenMaya.MTime.kSeconds).asUnits(OpenMaya.MTime.uiUnit()), 3),
    }


def require_plugin(name: str) -> None:
    if not cmds.pluginInfo(name, query=True, loaded=True):
        try:
            cmds.loadPlugin(name, quiet=True)
        except RuntimeError as error:
            raise Refusal(f"Maya's plug-in {name} cannot be loaded: {str(error).strip()}", "plugin_missing") from None
