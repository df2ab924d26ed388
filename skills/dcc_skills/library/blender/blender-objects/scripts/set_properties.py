from __future__ import annotations

from typing import Any

from dcc_mcp_core.skill import skill_success
from dcc_nodes.host.blender_watch import is_add_on_setting
from dcc_skills.library.blender.common import Refusal, editable, given, overruled, tool
from dcc_skills.library.blender.properties import assign, blocks, unshared


@tool
def main(
    kind: str = "object",
    names: list[str] | None = None,
    values: dict[str, Any] | None = None,
    custom: dict[str, Any] | None = None,
) -> dict[str, Any]:
    given(values=values, custom=custom)
    targets = [editable(block) for block in blocks(kind, names)]
    for key, value in (custom or {}).items():
        if is_add_on_setting(targets[0], key) or len(key.encode()) > 63 or (type(value) is int and abs(value) >> 31):
            raise Refusal(f"{key!r} belongs to an add-on, is too long, or has too large a value.", "invalid_value")
    with unshared(targets, values or {}):
        assign(targets, values or {})
    for block in targets:
        for key, value in (custom or {}).items():
            if value is None:
                block.pop(key, None)
            else:
                block[key] = value
        block.update_tag()
    return skill_success(f"Set the properties of {len(targets)} {kind}s.", **overruled(targets, **values or {}))
