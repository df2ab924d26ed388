"""Pictures as image blocks that every client accepts."""

from __future__ import annotations

import asyncio
import base64
import io
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dcc_bridges.encoding import to_json
from dcc_bridges.mcp.protocol import Json
from dcc_bus import artefacts
from dcc_bus.errors import BusError

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_SIDE = 2000
MAX_RESULT_BYTES = 1 << 20
MAX_PICTURES = 32
MAX_PIXELS = 80_000_000
MIN_PICTURE_BYTES = 8192
SPARE_BYTES = 4096  # For the JSON-RPC envelope.
NOTE_BYTES = 512  # For what is said of each picture, and its block's keys.

_SHOWN_AS = {"PNG": "image/png", "JPEG": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}
_READABLE = (*_SHOWN_AS, "BMP", "TIFF", "TGA", "PPM")  # Not all of Pillow's: its EPS reader runs a program.


@dataclass
class Picture:
    data: bytes | str
    note: Json  # Stands in its place in the text.

    @classmethod
    def of(cls, entry: Any) -> Picture | None:
        if not isinstance(entry, dict) or not isinstance(entry.get("data"), bytes | str):
            return None
        return cls(entry["data"], {key: value for key, value in entry.items() if key != "data"})


async def fit(pictures: list[Picture], taken: int, is_private: bool = False) -> list[Json]:
    """Return the blocks of the pictures that can be shown. Each one's note says what became of it."""
    shown = await asyncio.to_thread(_fit_all, pictures, taken, is_private)
    return [block for block in shown if block is not None]


async def fit_blocks(result: Json, is_private: bool = False) -> Json:
    """Fit the image blocks of a result that a tool made itself."""
    content = result["content"]
    pictures = {index: Picture(block["data"], {}) for index, block in enumerate(content) if block["type"] == "image"}
    if pictures:
        taken = len(to_json([block for block in content if block["type"] != "image"]))
        shown = await asyncio.to_thread(_fit_all, list(pictures.values()), taken, is_private)
        for (index, picture), block in zip(pictures.items(), shown, strict=True):
            if "original" in picture.note:
                content.append({"type": "text", "text": to_json(picture.note).decode()})
            content[index] = content[index] | block if block else {"type": "text", "text": picture.note["not_shown"]}
    return result


def _fit_all(pictures: list[Picture], taken: int, is_private: bool) -> list[Json | None]:
    from PIL import Image, UnidentifiedImageError  # Most daemons never see a picture.

    room = (MAX_RESULT_BYTES - SPARE_BYTES - taken - NOTE_BYTES * len(pictures)) * 3 // 4  # Before base64.
    shown: list[Json | None] = [None] * len(pictures)
    for picture in pictures[MAX_PICTURES:]:
        picture.note["not_shown"] = f"A result shows at most {MAX_PICTURES} pictures."
    # The small ones go first, and leave what they do not need to the others.
    order = sorted(range(min(len(pictures), MAX_PICTURES)), key=lambda index: len(pictures[index].data))
    for done, index in enumerate(order):
        picture = pictures[index]
        try:
            data, mime_type = _fit_one(picture, max(room // (len(order) - done), MIN_PICTURE_BYTES), is_private)
        except UnidentifiedImageError:
            picture.note["not_shown"] = f"The picture is in none of these formats: {', '.join(_READABLE)}."
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            picture.note["not_shown"] = f"The picture cannot be read: {str(error)[:150]}"
        else:
            room -= len(data)
            shown[index] = {"type": "image", "data": base64.b64encode(data).decode(), "mimeType": mime_type}
    return shown


def _fit_one(picture: Picture, room: int, is_private: bool) -> tuple[bytes, str]:
    from PIL import Image

    data = original = picture.data if isinstance(picture.data, bytes) else base64.b64decode(picture.data)
    image: Image.Image = Image.open(io.BytesIO(data), formats=_READABLE)
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
    size, source = image.size, image.format or ""
    picture.note.setdefault("size", size)
    image.load()  # A client refuses the whole conversation over one damaged picture.
    if source in _SHOWN_AS and max(size) <= MAX_SIDE and len(data) <= room:
        return data, _SHOWN_AS[source]
    if image.mode.startswith("I;16"):
        image = image.point(lambda value: value / 257).convert("L")  # A plain conversion clips to white.
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    # PNG keeps lines and transparency, and is worth a try if the source was not far too big.
    hopeful = source != "JPEG" and len(data) * image.width * image.height / (size[0] * size[1]) < 4 * room
    if hopeful and len(data := _encode(image, "PNG")) <= room:
        kind = "PNG"
    else:
        kind, image = "JPEG", _opaque(image)
        while len(data := _encode(image, "JPEG", quality=85)) > room:
            side = int(max(image.size) * 0.95 * (room / len(data)) ** 0.5)
            image.thumbnail((side, side))
    picture.note["shown_at"] = image.size
    if is_private:  # It may show a secret, so its original stays off the disk.
        return data, _SHOWN_AS[kind]
    with suppress(BusError):  # The preview is still worth showing when the disk is full.
        ref = artefacts.put_bytes(original, Image.MIME.get(source, "application/octet-stream"))
        picture.note["original"] = {"uri": ref.uri, "size_bytes": ref.size_bytes, "path": str(ref.path)}
    return data, _SHOWN_AS[kind]


def _opaque(image: Image) -> Image:
    from PIL import Image

    if image.mode != "RGBA":
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "gray"), image).convert("RGB")


def _encode(image: Image, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, icc_profile=None, comment=None, **options)
    return buffer.getvalue()
