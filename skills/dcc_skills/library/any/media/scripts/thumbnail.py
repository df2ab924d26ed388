from __future__ import annotations

from typing import Any

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.paths import to_read, writing
from dcc_skills.library.refusal import Refusal, tool

from ._ffmpeg import AS_RGB, assumed_colours, colour_warning, ffmpeg, over_black, probe, source


@tool
def main(
    input_path: str, output_path: str, time_secs: float = 0, width: int = 320, overwrite: bool = False
) -> dict[str, Any]:
    file = to_read(input_path)
    facts = probe(file, needs_picture=True)
    with writing(output_path, overwrite, ".png", ".jpg", ".jpeg") as draft:
        seek = ["-ss", f"{time_secs:f}"] if time_secs else []  # Even a seek to 0 loses a JPEG's only frame.
        scale = f"scale={width}:'max(1,round(ow/dar))',setsar=1"
        backing = [] if draft.suffix.lower() == ".png" else over_black(file, facts)
        filters = ",".join([*assumed_colours(facts), *backing, AS_RGB, scale])
        picture = ["-vf", filters, "-frames:v", 1, "-q:v", 2, "-f", "image2", "-update", 1, f"file:{draft}"]
        ffmpeg(draft.parent, None, *seek, *source(file), *picture)
        if not draft.exists():
            raise Refusal(f"{input_path} has no frame at {time_secs} s.", "invalid_input")
    return skill_success(f"Wrote {output_path}.", output_path=output_path, **colour_warning(file, facts))
