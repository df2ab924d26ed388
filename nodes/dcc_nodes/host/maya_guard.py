"""Keeps a Maya file's script nodes from running unasked, and tells the file guard what `file` is about to write."""

from __future__ import annotations

import re
from typing import Any, Callable, ContextManager

from maya import cmds

from dcc_nodes.host import file_events, file_guard
from dcc_nodes.host.python_code import scripts_are_off

RANGE_NODE = "sceneConfigurationScriptNode"
_PREFERENCE = "fileExecuteSN"  # "Execute script nodes" in File > Open's options. The `file` command ignores it.
_READS = ("open", "o", "i", "reference", "r", "loadReference", "lr")
_EXPORTS = ("exportAll", "ea", "exportSelected", "es", "exportAnim", "ean", "exportSelectedAnim", "eas")


def allows_script_nodes(asked_for: bool) -> bool:
    """A batch session may have no preferences."""
    allowed = cmds.optionVar(query=_PREFERENCE) if cmds.optionVar(exists=_PREFERENCE) else asked_for
    return bool(allowed) and not scripts_are_off()


def restore_playback_range() -> None:
    """Maya keeps the range as a line of MEL in a script node. Take the numbers from it, and run none of it."""
    script = cmds.getAttr(f"{RANGE_NODE}.before") if cmds.objExists(RANGE_NODE) else None
    line = re.search(r"playbackOptions\b[^;]*", script or "")
    found = re.findall(r"-(min|max|ast|aet)\s+(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)", line[0] if line else "")
    times: dict[str, Any] = {flag: float(number) for flag, number in found}  # The stubs allow only whole frames.
    if "min" in times and "max" in times:
        modified = bool(cmds.file(query=True, modified=True))
        cmds.playbackOptions(
            minTime=times["min"],
            maxTime=times["max"],
            animationStartTime=times.get("ast", times["min"]),
            animationEndTime=times.get("aet", times["max"]),
        )
        cmds.file(modified=modified)


def guarding(replaces_scene: bool) -> ContextManager[None]:
    """Surround a pack's tool, which has no argument for script nodes, so that the artist's preference decides."""
    return file_events.replaced(cmds, "file", _file)


def _file(command: Callable[..., Any], *paths: Any, **flags: Any) -> Any:
    def has(*names: str) -> bool:
        return any(map(flags.get, names)) and not (flags.get("query") or flags.get("q"))

    if has(*_EXPORTS):
        file_guard.check(paths)
    elif has("save", "s"):
        file_guard.check([command(query=True, sceneName=True)])
    if not has(*_READS) or allows_script_nodes(asked_for=False):
        return command(*paths, **flags)
    flags.pop("esn", None)
    result = command(*paths, **{**flags, "executeScriptNodes": False})
    if has("open", "o"):
        restore_playback_range()
    return result
