from __future__ import annotations

from typing import Any, Sequence

from maya import cmds

from dcc_skills.library.refusal import tool

from ._place import place


@tool
def main(
    width: float = 1, depth: float = 1, divisions: int = 10, name: str = "pPlane1", **channels: Sequence[float]
) -> dict[str, Any]:
    created = cmds.polyPlane(
        name=name, width=width, height=depth, subdivisionsWidth=divisions, subdivisionsHeight=divisions
    )
    return place(created, **channels)
