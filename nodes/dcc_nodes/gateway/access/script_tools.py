"""Which tools run their caller's code."""

from __future__ import annotations

import re

from dcc_skills.model import Tool

_SCRIPT_TOOL = re.compile(
    r"(?:execute|run|eval|exec)_(?:[a-z0-9]+_(?=code|python|mel))??"  # It may name its application.
    r"(python|mel|maxscript|script|code)(?:_(?:code|file|script))?"
)


def switches_for(tool: Tool) -> set[str]:
    """Return the switches that turn this tool off. One that runs code in an unnamed language falls under all."""
    named = _SCRIPT_TOOL.fullmatch(tool.name.rpartition("__")[2].lower())
    if named and named[1] in ("python", "mel"):
        return {"arbitrary_script", f"execute_{named[1]}"}
    if named or tool.risk == "host_script_execution" or tool.role == "escape_hatch":
        return {"arbitrary_script", "execute_python", "execute_mel"}
    return set()
