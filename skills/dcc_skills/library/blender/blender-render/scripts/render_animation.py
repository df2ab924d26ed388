from __future__ import annotations

from typing import Any, Generator

import bpy

from dcc_mcp_core.skill import report_progress, skill_success
from dcc_nodes.host.blender_changes import bounded
from dcc_skills.library.blender.common import Refusal, frame_range, scene_camera, tool
from dcc_skills.library.blender.files import absolute, to_write
from dcc_skills.library.paths import require_all_free

from ._render import picture_size, render

MAX_FRAMES = 100_000


@tool
def main(
    path: str,
    overwrite: bool = False,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
    width: int | None = None,
    height: int | None = None,
    samples: int | None = None,
    camera: str | None = None,
) -> Generator[None, None, dict[str, Any]]:
    base, frames = absolute(path, ".png"), frame_range(start, end)[::step]
    if len(frames) > MAX_FRAMES:
        raise Refusal(f"One call renders at most {MAX_FRAMES} frames.", "too_many")
    files = [base.with_name(f"{base.stem}_{frame:04}{base.suffix}") for frame in frames]
    require_all_free(files, overwrite)
    to_write(str(files[0]), overwrite)
    scene_camera(camera)
    size, scene = picture_size(width, height), bpy.context.scene

    def steps() -> Generator[None, None, dict[str, Any]]:
        for done, (frame, file) in enumerate(zip(frames, files)):
            yield
            if bpy.context.scene != scene:
                return Refusal(f"Another scene was opened after {done} frames.", "scene_changed").envelope
            png, facts = render(size, samples, camera, frame, frames)
            with file.open("wb" if overwrite else "xb") as output:
                output.write(png)
            report_progress(done + 1, len(frames), f"Wrote {file}")
        return skill_success(f"Rendered {len(files)} frames.", files_written=bounded(map(str, files)), **facts)

    return steps()
