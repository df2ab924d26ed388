from __future__ import annotations

from typing import Any

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.paths import to_read, writing
from dcc_skills.library.refusal import tool

from ._ffmpeg import assumed_colours, colour_warning, encoding, ffmpeg, over_black, probe, source

_AUDIO = (".wav", ".flac", ".mp3", ".m4a")
_SUBTITLES = {".mp4": "mov_text", ".mov": "mov_text", ".mkv": "ass", ".webm": "webvtt"}
_DRAWN_SUBTITLES = ("dvd_subtitle", "dvb_subtitle", "hdmv_pgs_subtitle", "xsub")  # Pictures cannot become text.


@tool
def main(
    input_path: str,
    output_path: str,
    codec: str | None = None,
    crf: int = 18,
    width: int | None = None,
    fps: float | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    file = to_read(input_path)
    before, notes = probe(file), []
    with writing(output_path, overwrite, ".mp4", ".mov", ".mkv", ".webm", *_AUDIO) as draft:
        suffix = draft.suffix.lower()
        filters = assumed_colours(before) + over_black(file, before)
        filters += [f"fps={fps}"] * bool(fps) + [f"scale={width}:-1"] * bool(width)
        codec = codec or ("vp9" if suffix == ".webm" else "h264")
        if suffix in _AUDIO:
            is_deep = any(int(each.get("bits_per_raw_sample", 0)) > 16 for each in before["streams"])
            output = ["-map", "0:a:0", *(("-c:a", "pcm_s24le") if is_deep and suffix == ".wav" else ())]
        else:  # Left to itself, FFmpeg keeps one sound track.
            output = ["-map", "0:V:0?", "-map", "0:a?", *encoding(codec, crf, *filters)]
            subtitles = [each.get("codec_name") for each in before["streams"] if each.get("codec_type") == "subtitle"]
            kept = [pair for pair in enumerate(subtitles) if suffix == ".mkv" or pair[1] not in _DRAWN_SUBTITLES]
            for place, (number, kind) in enumerate(kept):
                encoder = "copy" if kind in _DRAWN_SUBTITLES else _SUBTITLES[suffix]
                output += ["-map", f"0:s:{number}", f"-c:s:{place}", encoder]
            notes += colour_warning(file, before).values()
            notes += ["Subtitles that are pictures were left out. Only .mkv holds them."] * (len(kept) < len(subtitles))
        ffmpeg(draft.parent, before["duration_secs"], *source(file), *output, f"file:{draft}")
        facts = probe(draft)
    warning = {"warning": " ".join(notes)} if notes else {}
    return skill_success(f"Wrote {output_path}.", output_path=output_path, **warning, **facts)
