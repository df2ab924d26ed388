"""Serves the `skill-files` skill: skills' documents as tools, for the many clients that do not read resources."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from dcc_bus.errors import BusError
from dcc_nodes.gateway.access.grants import OWNER
from dcc_nodes.gateway.calls.queue import Call
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.requests import Caller, Json
from dcc_nodes.host.results import skill_error, skill_success

if TYPE_CHECKING:
    from dcc_nodes.gateway.gateway import Gateway


class Service:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def serve(self, tool: str, host: Instance, arguments: Json, call: Call) -> Json:
        grant = call.record.origin.grant or OWNER
        caller = Caller("gateway", None, grant.principal, instance_id=host.id, grant=grant)
        if tool == "dcc_admin__reload_skills":
            [found] = (await self._gateway.request("reload_skills", {}, caller))["instances"]
            if not found["ok"]:
                return skill_error(found["error"]["message"], found["error"]["kind"])
            return skill_success(f"{found['skill_count']} skills.", skill_problems=found["skill_problems"])
        skill = arguments["skill"]
        prefix = f"skill://{quote(skill, safe='')}/"
        listed = (await self._gateway.request("resources", {}, caller))["resources"]  # What policy shows this caller.
        files = {row["uri"].removeprefix(prefix): row for row in listed if row["uri"].startswith(prefix)}
        if not files:
            return skill_error(f"There is no skill {skill!r}. Find one with search.", "not_found")
        if tool == "skill_refs__list":
            rows = [{"path": unquote(path), "description": row["description"]} for path, row in files.items()]
            return skill_success(f"{len(rows)} documents.", skill=skill, files=rows)
        if tool == "skill_refs__read":
            path = arguments["path"]
            if quote(path) not in files:
                paths = list(map(unquote, files))
                return skill_error(f"The skill {skill} has no document {path!r}.", "not_found", paths=paths)
            text = await self._read(files[quote(path)]["uri"], caller)
            return skill_success(f"Read {path}.", skill=skill, path=path, content=text)
        recipes: dict[str, str] = {}
        for row in files.values():
            if row["description"] == f"Recipes, of the skill {skill}.":  # Those that its front matter names.
                recipes = _sections(await self._read(row["uri"], caller)) | recipes
        if tool == "recipes__list":
            return skill_success(f"{len(recipes)} recipes.", skill=skill, anchors=list(recipes))
        anchor = arguments["anchor"]
        if anchor not in recipes:
            return skill_error(f"The skill {skill} has no recipe {anchor!r}.", "not_found", anchors=list(recipes))
        return skill_success(f"The recipe {anchor}.", skill=skill, anchor=anchor, content=recipes[anchor])

    async def _read(self, uri: str, caller: Caller) -> str:
        [content] = (await self._gateway.request("read_resource", {"uri": uri}, caller))["contents"]
        if "text" not in content:
            raise BusError("invalid-params", f"{uri} is not UTF-8 text. Read it as a resource.")
        return str(content["text"])


def _sections(markdown: str) -> dict[str, str]:
    """Each `## heading` with its text. Inside a fence such a line is a comment in code."""
    sections: dict[str, list[str]] = {}
    lines: list[str] = []
    fence = ""
    for line in markdown.splitlines():
        if marks := re.match(r" {0,3}(`{3,}|~{3,})", line):
            fence = "" if fence and marks[1].startswith(fence) else fence or marks[1]
        elif not fence and line.startswith("## "):
            lines = sections.setdefault(line[3:].strip(), [])
        lines.append(line)
    return {heading: "\n".join(text).strip() for heading, text in sections.items()}
