from __future__ import annotations

from typing import Any

from dcc_skills.library.paths import to_read
from dcc_skills.library.refusal import Refusal, tool

from ._images import make


@tool
def main(
    input_path: str,
    output_path: str,
    width: int | None = None,
    height: int | None = None,
    fit: str = "contain",
    allow_8_bit: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    if not (width or height):
        raise Refusal("Give `width`, `height` or both.", "invalid_input")
    size = {"width": width, "height": height, "fit": fit}
    return make("resize", output_path, overwrite, source=to_read(input_path), **size, allow_8_bit=allow_8_bit)
