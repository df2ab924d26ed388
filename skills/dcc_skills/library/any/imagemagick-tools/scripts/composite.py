from __future__ import annotations

from typing import Any

from dcc_skills.library.paths import to_read
from dcc_skills.library.refusal import tool

from ._images import make


@tool
def main(
    base_path: str,
    overlay_path: str,
    output_path: str,
    x: int = 0,
    y: int = 0,
    opacity: float = 1,
    blend: str = "over",
    allow_8_bit: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    files = {"base": to_read(base_path), "overlay": to_read(overlay_path)}
    how = {"x": x, "y": y, "opacity": opacity, "blend": blend}
    return make("composite", output_path, overwrite, **files, **how, allow_8_bit=allow_8_bit)
