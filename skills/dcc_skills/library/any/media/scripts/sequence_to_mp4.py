from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.paths import absolute, writing
from dcc_skills.library.refusal import Refusal, tool

from ._ffmpeg import LOCAL, MAX_FRAMES, STILLS, colour_warning, decoding, encoding, ffmpeg, over_black, probe

MAX_LISTED_GAPS = 100
_PLACEHOLDER = re.compile(r"#+|%\d*d|\$F\d?|\*")
_NUMBER = re.compile(r"(?:(?<![^._ ])-)?\d+")  # In `shot-0001` the dash is no sign.


@tool
def main(
    input_pattern: str,
    output_path: str,
    fps: float = 24,
    start_frame: int | None = None,
    end_frame: int | None = None,
    gaps: str = "error",
    crf: int = 18,
    overwrite: bool = False,
) -> dict[str, Any]:
    frames = _frames(absolute(input_pattern), start_frame, end_frame)
    numbers = sorted(frames)
    steps = list(zip(numbers, [*numbers[1:], numbers[-1] + 1]))
    missing = [[number + 1, following - 1] for number, following in steps if following > number + 1]
    shown = missing[:MAX_LISTED_GAPS]
    if missing and gaps == "error":
        cure = "To go on without them, give `gaps: hold` or `gaps: skip`."
        raise Refusal(f"Frames are missing, from and to: {shown}. {cure}", "missing_frames", missing_frames=shown)
    counts = {number: following - number if gaps == "hold" else 1 for number, following in steps}
    total = sum(counts.values())
    if total > MAX_FRAMES:
        cure = "Give `start_frame` and `end_frame`, or `gaps: skip`."
        raise Refusal(f"That is {total} frames, over the limit of {MAX_FRAMES}. {cure}", "too_large")
    with writing(output_path, overwrite, ".mp4") as draft:
        listing = draft.with_name("frames")
        with listing.open("wb") as lines:
            lines.writelines(_entry(frames[number]) * count for number, count in counts.items())
        first = frames[numbers[0]]
        before = probe(first, needs_picture=True)
        video = encoding("h264", crf, *over_black(first, before))
        given = [*LOCAL, *decoding(first), "-r", fps, "-f", "concat", "-safe", 0, "-i", f"file:{listing}"]
        ffmpeg(draft.parent, total / fps, *given, *video, "-movflags", "+faststart", f"file:{draft}")
        facts = probe(draft)
        if facts["frames"] != total:  # FFmpeg takes some unreadable files for the end of the list.
            raise Refusal(f"Only {facts['frames']} of {total} frames could be read.", "invalid_input")
    absent = numbers[-1] - numbers[0] + 1 - len(numbers)
    message = f"Wrote {total} frames to {output_path}." + f" {absent} were missing (`gaps: {gaps}`)." * bool(absent)
    span = {"start_frame": numbers[0], "end_frame": numbers[-1], "missing_frames": shown}
    return skill_success(message, output_path=output_path, **colour_warning(first, before), **span, **facts)


def _frames(pattern: Path, start: int | None, end: int | None) -> dict[int, Path]:
    """By number, however each is padded. An empty file is a renderer's placeholder, and so a gap."""
    marks = list((_NUMBER if pattern.is_file() else _PLACEHOLDER).finditer(pattern.stem))
    if not marks or pattern.suffix.lower() not in STILLS or re.search(r"[\r\n]", str(pattern)):
        forms = f"one frame that exists, or a name such as shot.####.png, on one line and ending in {' '.join(STILLS)}"
        raise Refusal(f"`input_pattern` must be {forms}.", "invalid_path")
    head, tail = pattern.name[: marks[-1].start()], pattern.name[marks[-1].end() :]
    sibling = re.compile(rf"{re.escape(head)}(-?\d+){re.escape(tail)}")
    frames: dict[int, Path] = {}
    for file in pattern.parent.glob("*"):
        match = sibling.fullmatch(file.name)
        if match and file.is_file() and file.stat().st_size:
            number = int(match[1])
            wanted = (start is None or start <= number) and (end is None or number <= end)
            if wanted and frames.setdefault(number, file) != file:
                raise Refusal(f"{frames[number].name} and {file.name} are both frame {number}.", "invalid_input")
    if not frames:
        raise Refusal(f"No frames match {pattern} in that range.", "file_not_found")
    return frames


def _entry(file: Path) -> bytes:
    name = os.fsencode(file).replace(b"'", b"'\\''")
    return b"file 'file:" + name + b"'\n" + b"option pattern_type none\n" * (b"%" in name)
