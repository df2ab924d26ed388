"""Keeps what an undo is about to take away. A script can change things in ways that nothing in Blender reports."""

from __future__ import annotations

import zlib
from array import array
from typing import Any

import bpy

from dcc_nodes.host import copies
from dcc_nodes.host.application import UndoRefused
from dcc_nodes.host.blender_watch import data_blocks, painted

MAX_COMPARED_VALUES = 4096 * 4096 * 4  # Reading them takes 256 MiB.

_FOLLOWERS = bpy.types.Library, bpy.types.Key


def keep_a_copy() -> str:
    return copies.keep(_write_data_blocks, ".blend", bpy.app.tempdir)


def _write_data_blocks(path: str) -> None:
    """Saving a copy would run add-ons' handlers, and mark the open file as saved."""
    # The rest comes along with what uses it. Asking for it by name makes a file that Blender complains of.
    own = {each for each in data_blocks() if not (each.library or isinstance(each, _FOLLOWERS))}
    bpy.data.libraries.write(path, own, path_remap="ABSOLUTE", fake_user=True)


class Paint:
    """Pixels that were never saved are in no copy, and go with their image when the step that made it is undone."""

    def __init__(self) -> None:
        self._before: dict[str, tuple[set[int], set[int]]] = {}  # The images, and the painted ones, as a step began.
        self._made: dict[str, set[int]] = {}
        self._sums: dict[int, object] = {}  # Of each image's pixels, after the step that first painted it.

    def begin(self, label: str) -> None:
        self._before[label] = _images(), set(_painted())

    def commit(self, label: str) -> None:
        images, were_painted = self._before.pop(label, (set(), set()))
        present = _images()
        self._made[label] = present - images
        self._made = {step: made & present for step, made in self._made.items() if made & present}
        self._sums = {key: known for key, known in self._sums.items() if key in present}
        for key, image in _painted().items():
            if key not in were_painted and any(key in made for made in self._made.values()):
                self._sums[key] = _checksum(image)

    def refuse_to_lose(self, labels: list[str]) -> None:
        for key, image in _painted().items():
            if any(key in self._made.get(label, ()) for label in labels) and self._sums.get(key) != _checksum(image):
                raise UndoRefused(f"The image {image.name!r} may have been painted again, and would be lost.")


def _images() -> set[int]:
    return set(map(_key, bpy.data.images.values()))


def _key(image: Any) -> int:
    return int(getattr(image, "session_uid", 0) or image.as_pointer())  # Both outlast an undo and a change of name.


def _painted() -> dict[int, Any]:
    return {_key(image): image for image in painted()}


def _checksum(image: Any) -> object:
    if image.source == "TILED" or len(image.pixels) > MAX_COMPARED_VALUES:  # Python sees only the first tile.
        return object()  # It equals no other.
    pixels = array("f", [0]) * len(image.pixels)
    image.pixels.foreach_get(pixels)
    return zlib.crc32(pixels)
