from __future__ import annotations

from typing import Any, Sequence

from maya import cmds

from dcc_skills.library.refusal import tool

from ._place import place


@tool
def main(
    radius: float = 1, segments: int = 20, rings: int = 20, name: str = "pSphere1", **channels: Sequence[float]
) -> dict[str, Any]:
    created = cmds.polySphere(name=name, radius=radius, subdivisionsAxis=segments, subdivisionsHeight=rings)
    return place(created, **channels)
