"""Runs in the daemon's Python, never in the host."""

from __future__ import annotations

import warnings
from typing import Any

from PIL import Image, ImageChops, ImageOps

warnings.simplefilter("error", Image.DecompressionBombWarning)
Image.MAX_IMAGE_PIXELS = 16384 * 16384
_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "TGA", "GIF")  # Pillow would run Ghostscript for some others.
_DEEP_SUFFIXES = (".png", ".tif", ".tiff")
_BLENDS = {"multiply": ImageChops.multiply, "screen": ImageChops.screen, "add": ImageChops.add}


def _open(path: str) -> Image.Image:
    image = ImageOps.exif_transpose(Image.open(path, formats=_FORMATS))
    if image.mode.startswith("I;16"):
        return image.convert("I").convert("I;16")
    if image.mode in ("I", "F"):
        raise ValueError(f"{path} has 32-bit pixels, which are not supported.")
    if image.mode == "CMYK":
        image.info.pop("icc_profile", None)
    return image.convert("RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB")


def _refuse_to_lose_depth(path: str, draft: str) -> None:
    """Pillow reads 16-bit colour as 8-bit, and only its plan for decoding the file shows that."""
    with Image.open(path, formats=_FORMATS) as image:
        is_deep = image.format in ("PNG", "TIFF") and ";16" in str(image.tile[0].args)
    if is_deep and draft.lower().endswith(_DEEP_SUFFIXES):
        raise ValueError(f"{path} has 16 bits a channel, and the result would have 8. Pass `allow_8_bit: true`.")


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255."""
    return image.point(lambda value: value / 257).convert("L") if image.mode == "I;16" else image


def _save(image: Image.Image, draft: str) -> dict[str, Any]:
    profile, suffix = image.info.get("icc_profile"), draft.rpartition(".")[2].lower()
    if not draft.lower().endswith(_DEEP_SUFFIXES):
        image = _eight_bit(image)
    if image.mode == "RGBA" and suffix in ("jpg", "jpeg", "bmp"):
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image).convert("RGB")
    image.save(draft, icc_profile=profile, **({"quality": 95} if suffix in ("jpg", "jpeg", "webp") else {}))
    return {"width": image.width, "height": image.height}


def resize(
    source: str, draft: str, width: int | None, height: int | None, fit: str, allow_8_bit: bool
) -> dict[str, Any]:
    image = _open(source)
    if image.mode != "I;16" and not allow_8_bit:
        _refuse_to_lose_depth(source, draft)
    if width and height and fit != "contain":
        size = width, height
    else:
        factor = min(wanted / side for wanted, side in zip((width, height), image.size) if wanted)
        size = max(1, round(image.width * factor)), max(1, round(image.height * factor))
    if size[0] * size[1] > Image.MAX_IMAGE_PIXELS:
        raise ValueError(f"{size[0]} by {size[1]} is over the limit of {Image.MAX_IMAGE_PIXELS} pixels.")
    scale = ImageOps.fit if fit == "cover" else Image.Image.resize
    return _save(scale(image, size, Image.Resampling.LANCZOS), draft)


def composite(
    base: str, overlay: str, draft: str, x: int, y: int, opacity: float, blend: str, allow_8_bit: bool
) -> dict[str, Any]:
    if not allow_8_bit:
        _refuse_to_lose_depth(base, draft)
    original = _eight_bit(_open(base))
    under, over = original.convert("RGBA"), Image.new("RGBA", original.size)
    over.paste(_eight_bit(_open(overlay)).convert("RGBA"), (x, y))
    alpha = over.getchannel("A").point(lambda value: round(value * opacity))
    if blend in _BLENDS:  # Where the base is clear there is nothing to blend with.
        over = Image.composite(_BLENDS[blend](under, over), over, under.getchannel("A"))
    over.putalpha(alpha)
    result = Image.alpha_composite(under, over).convert("RGBA" if original.mode == "RGBA" else "RGB")
    result.info = {} if original.mode == "L" else original.info  # A grey profile does not fit colour.
    return _save(result, draft)
