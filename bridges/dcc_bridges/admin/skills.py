"""The hosts' skills and tools, and the folders that they come from."""

from __future__ import annotations

import asyncio
import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, Struct

from dcc_bridges.admin.routes import Admin, not_found
from dcc_bridges.web.connection import HttpRequest
from dcc_bridges.web.edge import caller_of
from dcc_bus import files
from dcc_bus.errors import BusError
from dcc_bus.home import home_dir
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.requests import Json, Name, Selector
from dcc_nodes.gateway.skills.finder import definition
from dcc_skills import discovery
from dcc_skills.model import Skill, Tool

MAX_ADDED_PATHS = 100
RELOAD_PATIENCE_SECS = 5  # A busy host looks at its paths again by itself.

_editing = asyncio.Lock()


class _Hosts(Selector, kw_only=True, forbid_unknown_fields=True):
    pass


class _Named(_Hosts, kw_only=True):
    name: Name


class _NewPath(Struct, forbid_unknown_fields=True):
    path: Annotated[str, Meta(min_length=1, max_length=4096)]


async def listing(admin: Admin, request: HttpRequest) -> Json:
    found = [_about(*each) for each in _skills(admin, request, admin.query(request, _Hosts))]
    return {"total": len(found), "skills": found}


async def detail(admin: Admin, request: HttpRequest) -> Json:
    wanted = admin.query(request, _Named)
    for host, skill, offered in _skills(admin, request, wanted):
        if skill.name == wanted.name:
            shown = [_about_tool(host, tool) | {"input_schema": definition(tool)["inputSchema"]} for tool in offered]
            return _about(host, skill, offered) | {"instructions": skill.instructions, "tools": shown}
    raise not_found("skill", wanted.name)


async def tools(admin: Admin, request: HttpRequest) -> Json:
    skills = _skills(admin, request, admin.query(request, _Hosts))
    found = [_about_tool(host, tool) for host, _, offered in skills for tool in offered]
    return {"total": len(found), "tools": found}


async def paths(admin: Admin, request: HttpRequest) -> Json:
    found = await asyncio.to_thread(_paths, _folders(admin))
    return {"total": len(found), "paths": found}


async def add_path(admin: Admin, request: HttpRequest) -> Json:
    given = (await admin.body(request, _NewPath)).path
    path = os.path.normpath(os.path.expanduser(given.strip().strip('"')))  # Explorer copies a path in quotes.

    async def add() -> Json:
        if not (path.isprintable() and os.path.isabs(path) and await asyncio.to_thread(os.path.isdir, path)):
            raise BusError("bad-request", f"`path` must be the absolute path of a folder, and {given[:200]!r} is not.")
        async with _editing:
            added = list(dict.fromkeys([*discovery.added_paths(), path]))
            if len(added) > MAX_ADDED_PATHS:
                raise BusError("too-large", f"At most {MAX_ADDED_PATHS} skill paths can be added.")
            await _save(admin, request, added)
        return next(each for each in await asyncio.to_thread(_paths, _folders(admin)) if each["path"] == path)

    return await admin.change(request, "add_skill_path", {"path": path}, add)


async def remove_path(admin: Admin, request: HttpRequest) -> Json:
    name = request.match_info["id"]
    path = next((each for each in discovery.added_paths() if _id(each) == name), None)
    if path is None:
        raise not_found("added skill path with the id", name)

    async def remove() -> Json:
        async with _editing:
            await _save(admin, request, [each for each in discovery.added_paths() if each != path])
        return {"removed": path}

    return await admin.change(request, "remove_skill_path", {"path": path}, remove)


async def _save(admin: Admin, request: HttpRequest, added: list[str]) -> None:
    file = home_dir() / discovery.ADDED_PATHS
    try:
        with files.replacing(file) as draft:
            draft.write_text("".join(f"{path}\n" for path in added), "utf-8")
    except OSError as error:
        raise BusError("storage-failed", f"Cannot write {file}: {error.strerror}.") from None
    reloading = asyncio.ensure_future(admin.gateway.request("reload_skills", {}, caller_of(request, "admin")))
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.shield(reloading), RELOAD_PATIENCE_SECS)


def _folders(admin: Admin) -> set[str]:
    return {path for host in admin.gateway.registry.hosts.values() for path in host.folders.values() if path}


def _paths(folders: set[str]) -> list[Json]:
    added = discovery.added_paths()
    roots = [folder if folder in added else os.path.dirname(folder) for folder in folders]
    return [
        {"id": _id(path), "path": path, "source": "admin" if path in added else "host"}
        | {"exists": path in roots or os.path.isdir(path), "skill_count": roots.count(path)}
        for path in dict.fromkeys([*added, *sorted(roots)])
    ]


def _id(path: str) -> str:
    return hashlib.sha256(path.encode()).hexdigest()[:12]


def _skills(admin: Admin, request: HttpRequest, wanted: Selector) -> Iterator[tuple[Instance, Skill, list[Tool]]]:
    """What policy hides from agents is left out here too, since it cannot be called."""
    policy = admin.gateway.policy
    for host in admin.gateway.registry.select(wanted, caller_of(request, "admin")):
        for skill in host.toolset.skills.values() if host.toolset else ():
            if not policy.hides_skill(host.dcc, skill.name):
                yield host, skill, policy.visible_tools(host, skill)


def _about(host: Instance, skill: Skill, offered: list[Tool]) -> Json:
    return {
        "name": skill.name,
        "description": skill.description,
        "instance_id": host.id,
        "dcc_type": host.dcc,
        "path": host.folders.get(skill.name) or None,
        "loaded": skill.name in host.loaded,
        "tool_count": len(offered),
    }


def _about_tool(host: Instance, tool: Tool) -> Json:
    return {
        "slug": host.slug(tool.name),
        "name": tool.name,
        "skill": tool.skill,
        "description": tool.description,
        "instance_id": host.id,
        "dcc_type": host.dcc,
        "read_only": tool.read_only,
    }
