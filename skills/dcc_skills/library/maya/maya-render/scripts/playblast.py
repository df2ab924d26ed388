from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from maya import cmds

from dcc_mcp_core.skill import skill_image, skill_success
from dcc_nodes.host.maya_undo import only_looking
from dcc_skills.library.refusal import Refusal, tool


@tool
def main(width: int = 640, height: int = 360) -> dict[str, Any]:
    if cmds.about(batch=True):
        raise Refusal("This Maya has no window, and so no viewport.", "no_viewport")
    frame = cmds.currentTime(query=True)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "viewport.png")
        with only_looking():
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
        return skill_success(f"The viewport at frame {frame:g}.", images=[skill_image(file)])
