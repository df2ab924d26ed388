"""Saves the pictures in a result, and leaves their paths in place of the base64."""

import binascii
import itertools
import re
from pathlib import Path
from typing import Any

from dcc_bridges.cli.results import as_object
from dcc_bridges.cli.terminal import warn

_SUFFIXES = {
    "image/png": ".png",
    "image/jpeg": ".jpg",
    "image/gif": ".gif",
    "image/webp": ".webp",
    "image/bmp": ".bmp",
    "image/tiff": ".tif",
    "image/x-exr": ".exr",
}
_ENVELOPES = ("output", "result", "results", "structuredContent")  # Of a call, a batch and a job's status.


def write_new(wanted: Path, content: bytes) -> Path:
    """Write to `wanted`, or to the first of name-2, name-3... that is free."""
    wanted.parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        path = wanted if number == 1 else wanted.with_stem(f"{wanted.stem}-{number}")
        try:
            with path.open("xb") as file:
                file.write(content)
        except FileExistsError:
            continue
        break
    return path.absolute()


def save_pictures(value: Any, folder: Path, name: str = "picture") -> None:
    for holder in value if isinstance(value, list) else [value]:
        if not isinstance(holder, dict):
            continue
        tool = str(holder.get("slug") or name)
        for images in (holder.get("images"), as_object(holder.get("context")).get("images"), holder.get("content")):
            for image in images if isinstance(images, list) else ():
                _save(image, folder, tool)
        for key in _ENVELOPES:
            save_pictures(holder.get(key), folder, "picture" if key == "results" else tool)


def _save(image: Any, folder: Path, tool: str) -> None:
    if not isinstance(image, dict) or not isinstance(image.get("data"), str) or image.get("type", "image") != "image":
        return
    stem = re.sub(r"[^\w-]", "_", tool.rpartition("__")[2])[:80] or "picture"
    suffix = _SUFFIXES.get(str(image.get("mime_type") or image.get("mimeType") or "image/png"), ".bin")
    try:
        content = binascii.a2b_base64("".join(image["data"].split()), strict_mode=True)
        path = write_new(folder / (stem + suffix), content)
    except (OSError, ValueError) as error:  # The tool has run, so its result must still come out.
        warn(f"A picture stays in the result, because it could not be saved: {error}")
    else:
        del image["data"]
        image["path"] = str(path)
