from __future__ import annotations

from typing import Any, Sequence

from maya import cmds

from dcc_skills.library.refusal import tool

from ._place import place


@tool
def main(
    radius: float = 1, height: float = 2, segments: int = 20, name: str = "pCylinder1", **channels: Sequence[float]
) -> dict[str, Any]:
    return place(cmds.polyCylinder(name=name, radius=radius, height=height, subdivisionsAxis=segments), **channels)
