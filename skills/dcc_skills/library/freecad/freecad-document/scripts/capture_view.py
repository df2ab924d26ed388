from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import FreeCAD

from dcc_mcp_core.skill import skill_image, skill_success
from dcc_skills.library.freecad.common import find_document
from dcc_skills.library.refusal import Refusal, tool


@tool
def main(view: str = "isometric", width: int = 640, height: int = 480, document: str | None = None) -> dict[str, Any]:
    if not FreeCAD.GuiUp:
        raise Refusal("FreeCAD draws only in a window. Use get_document_info or export_objects here.", "no_window")
    target = find_document(document)
    viewers = FreeCAD.Gui.getDocument(target.Name).mdiViewsOfType("Gui::View3DInventor")
    if not viewers:
        raise Refusal(f"{target.Name!r} has no 3D view open.", "no_window")
    viewer = viewers[0]
    camera, animated = viewer.getCamera(), viewer.isAnimationEnabled()
    with tempfile.TemporaryDirectory() as folder:
        picture = Path(folder, "view.png")
        try:
            if view != "current":
                viewer.setAnimationEnabled(False)
                getattr(viewer, f"view{view.title()}")()
                viewer.fitAll()
            viewer.saveImage(str(picture), width, height, "White")
        finally:  # The view is the artist's.
            viewer.setCamera(camera)
            viewer.setAnimationEnabled(animated)
        return skill_success(f"The {view} view of {target.Name!r}.", images=[skill_image(picture)])
