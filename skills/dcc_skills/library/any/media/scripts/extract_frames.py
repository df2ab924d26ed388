from __future__ import annotations

import re
from contextlib import ExitStack
from typing import Any

from dcc_mcp_core.skill import skill_success
from dcc_nodes.host.context import check_cancelled
from dcc_skills.library.paths import absolute, drafts_in, publish, require_all_free, to_read
from dcc_skills.library.refusal import Refusal, tool

from ._ffmpeg import AS_RGB, MAX_FRAMES, assumed_colours, colour_warning, ffmpeg, probe, source


@tool
def main(
    input_path: str,
    output_dir: str,
    prefix: str = "frame.",
    format: str = "png",
    start_number: int = 1,
    padding: int = 4,
    fps: float | None = None,
    start_secs: float = 0,
    duration_secs: float | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    file, folder = to_read(input_path), absolute(output_dir)
    ours = re.compile(rf"{re.escape(prefix)}\d+\.{format}")
    before = {each for each in folder.glob("*") if ours.fullmatch(each.name)}
    require_all_free(sorted(before), overwrite)  # Even one that is not replaced would become part of the sequence.
    facts = probe(file, needs_picture=True)
    seconds = min(max((facts["duration_secs"] or 0) - start_secs, 0), duration_secs or float("inf"))
    too_many = Refusal(f"That is over {MAX_FRAMES} frames. Give `duration_secs` or a lower `fps`.", "too_large")
    if seconds * (fps or facts["fps"] or 0) > MAX_FRAMES:
        raise too_many
    with drafts_in(folder if folder.exists() else folder.parent) as drafts, ExitStack() as undo:
        span = ["-ss", f"{start_secs:f}"] * bool(start_secs) + ["-t", f"{duration_secs or 0:f}"] * bool(duration_secs)
        pattern = f"file:{str(drafts).replace('%', '%%')}/%09d.{format}"
        filters = ",".join([*assumed_colours(facts), f"fps={fps}" if fps else "null", AS_RGB])
        pictures = ["-vf", filters, "-frames:v", MAX_FRAMES + 1, "-q:v", 2, "-f", "image2", pattern]
        ffmpeg(drafts, seconds or None, *span, *source(file), *pictures)
        made = sorted(drafts.glob(f"*.{format}"))
        if not made:
            raise Refusal(f"{file} has no frame from {start_secs} s on.", "invalid_input")
        if len(made) > MAX_FRAMES:
            raise too_many
        check_cancelled()
        folder.mkdir(exist_ok=True)
        numbers = range(start_number, start_number + len(made))
        frames = [folder / f"{prefix}{number:0{padding}d}.{format}" for number in numbers]
        for draft, frame in zip(made, frames):
            publish(draft, frame, overwrite)
            if frame not in before:
                undo.callback(frame.unlink)
        undo.pop_all()
    ends = {"first": str(frames[0]), "last": str(frames[-1]), "older_frames_left": len(before.difference(frames))}
    warning = colour_warning(file, facts)
    return skill_success(f"Wrote {len(frames)} frames to {folder}.", frames=len(frames), **warning, **ends)
