from __future__ import annotations

from typing import Any

import bpy

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.blender.common import editable, given, overruled, scene_camera, tool
from dcc_skills.library.blender.properties import assign, unshared


@tool
def main(
    camera: str | None = None,
    focal_length: float | None = None,
    focus_on: str | None = None,
    f_stop: float | None = None,
    orthographic_width: float | None = None,
    make_active: bool | None = None,
) -> dict[str, Any]:
    given(
        focal_length=focal_length,
        focus_on=focus_on,
        f_stop=f_stop,
        orthographic_width=orthographic_width,
        make_active=make_active,
    )
    obj = scene_camera(camera)
    values = {
        "lens": focal_length,
        "dof.focus_object": focus_on,
        "dof.aperture_fstop": f_stop or None,
        "ortho_scale": orthographic_width or None,
    }
    if focus_on or f_stop is not None:
        values["dof.use_dof"] = f_stop != 0
    if orthographic_width is not None:
        values["type"] = "ORTHO" if orthographic_width else "PERSP"
    paths = {f"data.{path}": value for path, value in values.items() if value is not None}
    with unshared([obj], paths):
        assign([obj], paths)
    if make_active:
        editable(bpy.context.scene).camera = obj
    return skill_success(f"Changed {obj.name!r}.", **overruled([obj.data], **values))
