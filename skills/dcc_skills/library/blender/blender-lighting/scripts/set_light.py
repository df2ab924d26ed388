from __future__ import annotations

from typing import Any

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.blender.common import by_data, editable_objects, given, overruled, own_data, some, tool

from ._light import tune


@tool
def main(
    names: list[str],
    power: float | None = None,
    color: list[float] | None = None,
    size: float | None = None,
    spot_angle: float | None = None,
) -> dict[str, Any]:
    values = given(power=power, color=color, size=size, spot_angle=spot_angle)
    objects = editable_objects(names, "light")
    lights = [own_data(*users) for users in by_data(objects)]
    for light in lights:
        tune(light, **values)
    warning = overruled(lights, energy=power, color=color, size=size, shadow_soft_size=size, spot_size=spot_angle)
    return skill_success(f"Changed {some(objects)}.", **warning)
