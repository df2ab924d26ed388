from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from maya import cmds

from dcc_mcp_core.skill import skill_image, skill_success
from dcc_skills.library.refusal import Refusal, tool


@tool
def main(width: int = 640, height: int = 360) -> dict[str, Any]:
    if cmds.about(batch=True):
        raise Refusal("This Maya has no window, and so no viewport.", "no_viewport")
    frame, undo_is_on = cmds.currentTime(query=True), cmds.undoInfo(query=True, state=True)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "viewport.png")
        cmds.undoInfo(stateWithoutFlush=False)  # An entry for a mere look would stand between an edit and its undo.
        try:
            cmds.playblast(
                frame=[frame],
                completeFilename=file.as_posix(),
                format="image",
                compression="png",
                widthHeight=(width, height),
                percent=100,
                offScreen=True,
                viewer=False,
                showOrnaments=False,
            )
        finally:
            cmds.undoInfo(stateWithoutFlush=undo_is_on)
        return skill_success(f"The viewport at frame {frame:g}.", images=[skill_image(file)])
