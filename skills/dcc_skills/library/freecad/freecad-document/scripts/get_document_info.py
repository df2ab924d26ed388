from __future__ import annotations

from typing import Any

import FreeCAD

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.arguments import page
from dcc_skills.library.freecad.common import describe, find_document
from dcc_skills.library.refusal import tool


@tool
def main(document: str | None = None, offset: int = 0, limit: int = 50) -> dict[str, Any]:
    documents = list(FreeCAD.listDocuments())
    if document is None and FreeCAD.ActiveDocument is None:
        return skill_success("No document is active.", documents=documents, objects=[], total=0)
    target = find_document(document)
    objects = target.Objects
    return skill_success(
        f"{target.Name!r} has {len(objects)} object(s).",
        document=target.Name,
        path=target.FileName or None,
        documents=documents,
        **page("objects", objects, offset, limit, describe),
    )
