from __future__ import annotations

from pathlib import Path
from typing import Any

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.outside import in_full_python
from dcc_skills.library.paths import writing

_CURE = "Install dcc-mcp-bus again."


def make(function: str, output_path: str, overwrite: bool, **arguments: Any) -> dict[str, Any]:
    with writing(output_path, overwrite, ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".tga") as draft:
        size = in_full_python(Path(__file__).with_name("_pillow.py"), function, _CURE, draft=draft, **arguments)
    return skill_success(f"Wrote {output_path}.", output_path=output_path, **size)
