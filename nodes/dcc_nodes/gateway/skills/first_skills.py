"""The skills that a host has loaded from the start, by its own settings."""

from __future__ import annotations

from contextlib import suppress

from dcc_bus.errors import BusError
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.skills.catalog import Toolset

MINIMAL_SKILLS = ("{dcc}-scene", "{dcc}-scripting")


def chosen(host: Instance) -> dict[str, set[str]]:
    """Each with its groups."""
    settings, skills = host.hello.metadata, host.toolset.skills if host.toolset else {}
    named = [name.strip() for name in settings.get("default_tools", "").split(",") if name.strip()]
    minimal = not named and settings.get("minimal") != "0"
    wanted = [name.format(dcc=host.dcc) for name in MINIMAL_SKILLS] if minimal else named or skills
    return {
        name: {group.name for group in skill.groups if group.default_active or not minimal}
        for name, skill in skills.items()
        if name in wanted or skill.file is None  # Declared in code.
    }


def load(host: Instance, toolset: Toolset) -> None:
    for name, groups in chosen(host).items():
        with suppress(BusError):  # A missing or cyclic dependency, which a call or a load will name.
            host.activate(toolset.skills[name], every_group=False)
            host.loaded[name] |= groups
