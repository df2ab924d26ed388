"""Running FFmpeg and FFprobe on local files."""

from __future__ import annotations

import json
import os
import re
import struct
from fractions import Fraction
from pathlib import Path
from typing import Any

from dcc_mcp_core.skill import report_progress
from dcc_skills.library.outside import run
from dcc_skills.library.refusal import Refusal

MAX_FRAMES = 200_000
STILLS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".exr", ".dpx", ".tga", ".bmp", ".webp", ".sgi")
LOCAL = ("-protocol_whitelist", "file")  # A playlist may name a URL.
AS_RGB = "format=rgb24|rgba|rgb48|rgba64"  # Straight to JPEG, BT.709 values would be kept and read as BT.601.
# 4:2:0 needs even sides. In 4:4:4 first, or `pad` would drop the odd row. Players assume BT.709, and FFmpeg does not.
_PLAYABLE = "scale=out_color_matrix=bt709:out_range=tv,format=yuv444p,pad=ceil(iw/2)*2:ceil(ih/2)*2"
_CODECS = {
    "h264": "libx264 -pix_fmt yuv420p",
    "h265": "libx265 -pix_fmt yuv420p -tag:v hvc1",
    "vp9": "libvpx-vp9 -pix_fmt yuv420p -b:v 0",
    "prores": "prores_ks -pix_fmt yuv422p10le -profile:v 3",
}
_GAMUT_AND_CURVE = ("color_primaries", "color_transfer")
_FACTS = ("codec_type", "codec_name", "width", "height", "pix_fmt", "color_space", "channels", "bits_per_raw_sample")
_NEAR_SRGB = ("unknown", "reserved", "bt709", "iec61966-2-1", "bt470m", "bt470bg", "smpte170m", "smpte240m")
_STRAIGHT = ("png", "apng", "webp", "gif")
_WITH_ALPHA = ("rgba", "bgra", "argb", "gbrap", "yuva", "ya", "pal")
_EXR_HEADER_BYTES = 1 << 20


def decoding(file: Path) -> list[str]:
    """EXR is linear. Of Blender's multilayer files, which have no plain R, take the first layer's picture."""
    if file.suffix.lower() != ".exr":
        return []
    with file.open("rb") as opened:
        channels = opened.read(_EXR_HEADER_BYTES).partition(b"chlist\0")[2][4:]
    layer = re.search(rb"(?:^|\0)([^\0]{1,255}\.Combined)\.R\0", channels)
    return ["-apply_trc", "iec61966_2_1", *(("-layer", os.fsdecode(layer[1])) if layer else ())]


def source(file: Path) -> list[str]:
    suffix = file.suffix.lower()
    literal = ["-f", "image2", "-pattern_type", "none"] if suffix in STILLS and "%" in str(file) else []
    return [*LOCAL, *literal, *decoding(file), "-i", f"file:{file}"]


def encoding(codec: str, crf: int, *filters: str) -> list[str]:
    quality = [] if codec == "prores" else ["-crf", str(crf)]
    chain = ",".join([*filters, _PLAYABLE.replace("444p", "444p10le") if codec == "prores" else _PLAYABLE])
    chain += ",setparams=colorspace=bt709"  # ProRes takes its tag from the frames.
    return ["-vf", chain, "-colorspace", "bt709", "-color_range", "tv", "-c:v", *_CODECS[codec].split(), *quality]


def assumed_colours(facts: dict[str, Any]) -> list[str]:
    """Players take HD video with no tag for BT.709. FFmpeg would take it for BT.601, and shift its colours."""
    untagged = (each for each in facts["streams"] if "yuv" in each.get("pix_fmt", "") and "color_space" not in each)
    return ["setparams=colorspace=bt709"] if any(each["height"] > 576 for each in untagged) else []


def colour_warning(file: Path, facts: dict[str, Any]) -> dict[str, str]:
    """Return a result's warning, if the picture may not look as it does in the studio's viewer."""
    tags = [each.get(key, "unknown") for each in facts["streams"] for key in _GAMUT_AND_CURVE]
    wide = [tag for tag in dict.fromkeys(tags) if tag not in _NEAR_SRGB]
    if file.suffix.lower() == ".exr":
        assumed = "The EXR was taken as linear Rec.709 and shown as plain sRGB, with no OCIO view such as ACES or AgX."
    elif file.suffix.lower() == ".dpx":
        assumed = "The DPX was taken as ready for display. If it is log, the result looks flat."
    elif wide:
        assumed = f"The source is tagged {' and '.join(wide)}, and was not converted to BT.709 or sRGB."
    else:
        return {}
    return {"warning": f"{assumed} Do not judge colour or exposure by it."}


def over_black(file: Path, facts: dict[str, Any]) -> list[str]:
    """Merely dropped, straight alpha would bare the colours under clear pixels and thicken each edge."""
    for each in facts["streams"]:
        codec, has_alpha = each.get("codec_name"), each.get("pix_fmt", "").startswith(_WITH_ALPHA)
        if has_alpha and (codec in _STRAIGHT or (codec == "tiff" and _is_straight_tiff(file))):
            return ["format=gbrap,premultiply=inplace=1"]
    return []


def _is_straight_tiff(file: Path) -> bool:
    """FFmpeg does not read the tag ExtraSamples."""
    with file.open("rb") as opened:
        order = {b"II*\0": "<", b"MM\0*": ">"}.get(opened.read(4))
        if order is None:
            return False
        opened.seek(*struct.unpack(order + "I", opened.read(4)))
        (count,) = struct.unpack(order + "H", opened.read(2))
        return struct.pack(order + "HHIH", 338, 3, 1, 2) in opened.read(12 * count)


def probe(file: Path, needs_picture: bool = False) -> dict[str, Any]:
    found = json.loads(run("ffprobe", "-v", "error", "-of", "json", "-show_format", "-show_streams", *source(file)))
    streams = found["streams"]
    video = next((stream for stream in streams if stream.get("width")), {})
    if not video and (needs_picture or not any(stream.get("channels") for stream in streams)):
        raise Refusal(f"FFmpeg finds no picture in {file}.", "invalid_input")
    rate = video.get("avg_frame_rate", "0/0")
    is_on_its_side = any(each.get("rotation", 0) % 180 == 90 for each in video.get("side_data_list", ()))
    width, height = (video.get(side) for side in ("width", "height")[:: -1 if is_on_its_side else 1])
    return {
        "format": found["format"]["format_name"],
        "duration_secs": float(found["format"].get("duration", 0)) or None,
        "size_bytes": file.stat().st_size,
        "width": width,
        "height": height,
        "fps": None if rate.endswith("/0") else round(float(Fraction(rate)), 3),
        "frames": int(video.get("nb_frames", 0)) or None,
        "streams": [{key: stream[key] for key in _FACTS + _GAMUT_AND_CURVE if key in stream} for stream in streams],
    }


def ffmpeg(drafts: Path, seconds: float | None, *words: object) -> None:
    """Report progress as seconds of output, and stop at the first damaged frame."""
    log = drafts / "progress"
    log.touch()
    with log.open("rb") as news:

        def report() -> None:
            for microseconds in re.findall(rb"out_time_us=(\d+)\n", news.read())[-1:]:
                report_progress(min(int(microseconds) / 1e6, seconds or float("inf")), seconds)

        run("ffmpeg", "-nostdin", "-v", "error", "-xerror", "-progress", f"file:{log}", *words, meanwhile=report)
    report_progress(seconds or 1, seconds or 1)
