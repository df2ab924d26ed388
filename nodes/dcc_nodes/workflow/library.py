"""The workflows that skills bring, in the files that `metadata.dcc-mcp.workflows` names."""

from __future__ import annotations

import asyncio
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from dcc_bus.errors import BusError
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.requests import Json
from dcc_nodes.workflow.reading import SpecError
from dcc_nodes.workflow.spec import WorkflowSpec, inputs_in_code
from dcc_skills.model import Skill, SkillError
from dcc_skills.source import Source, is_yaml

if TYPE_CHECKING:
    from dcc_nodes.gateway.gateway import Gateway

SOURCE_TIMEOUT_SECS = 30

Found = dict[str, WorkflowSpec | str]  # By path. A text says why the file cannot be read.


class Library:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._read: WeakKeyDictionary[Skill, Found] = WeakKeyDictionary()

    async def lookup(self, hosts: list[Instance], skill: str = "", name: str = "", query: str = "") -> Json:
        listed, problems = [], []
        for owner, path, spec in await self._files(hosts, skill):
            if isinstance(spec, str) or spec.problems:
                problems.append(f"{owner}/{spec if isinstance(spec, str) else spec.problems[0]}")
                continue
            words = f"{spec.name} {spec.description}".lower()
            if name in ("", spec.name) and all(word in words for word in query.lower().split()):
                facts: Json = {"description": spec.description, "inputs": spec.inputs, "path": path}
                if in_code := sorted(set(inputs_in_code(spec.steps, {}))):
                    facts["inputs_in_code"] = in_code
                listed.append({"name": spec.name, "skill": owner, **facts})
        return {"workflows": listed, "problems": problems}

    async def find(self, hosts: list[Instance], skill: str, name: str) -> WorkflowSpec:
        files = await self._files(hosts, skill)
        specs = [(owner, spec) for owner, _, spec in files if isinstance(spec, WorkflowSpec)]
        found = {spec.hash: (owner, spec) for owner, spec in specs if spec.name == name}
        if len(found) > 1:
            owners = ", ".join(owner for owner, _ in found.values())
            raise BusError(
                "ambiguous", f"Several workflows are called {name!r}, in: {owners}. Give the skill and host."
            )
        if not found:
            known = ", ".join(spec.name if isinstance(spec, WorkflowSpec) else spec for _, _, spec in files[:20])
            raise BusError("not-found", f"No open host has a workflow {name[:200]!r}. There are: {known or 'none'}.")
        return found.popitem()[1][1]

    async def _files(self, hosts: list[Instance], wanted: str) -> list[tuple[str, str, WorkflowSpec | str]]:
        skills = {
            skill: (host, host.toolset.digests[name])
            for host in hosts
            if host.toolset is not None and host.remote is None  # Or another machine could write steps for any host.
            for name, skill in host.toolset.skills.items()
            if "workflows" in skill.metadata and wanted in ("", name)
            if not self._gateway.policy.hides_skill(host.dcc, name)
        }
        for skill, (host, digest) in skills.items():
            if skill not in self._read:  # The catalog keeps no files, so that a daemon without workflows pays nothing.
                params = {"digests": [digest], "affinity": "any"}
                sources = await self._gateway.dispatcher.ask(host, "sources", params, SOURCE_TIMEOUT_SECS, True)
                if digest in sources:
                    self._read[skill] = await asyncio.to_thread(_read, sources[digest], skill.metadata["workflows"])
        return [(skill.name, *entry) for skill in skills for entry in self._read.get(skill, {}).items()]


def _read(announced: Json, globs: Any) -> Found:
    source = Source(announced)
    written = globs if isinstance(globs, list) else str(globs).split(",")
    patterns = [str(each).strip().lower().replace("\\", "/").replace("**/", "").removeprefix("./") for each in written]
    found: Found = {}
    for path in filter(is_yaml, source.listing):
        if any(fnmatchcase(path.lower(), each.rstrip("/") + end) for each in patterns for end in ("", "/*")):
            try:
                found[path] = WorkflowSpec(source.text(path), path)
            except (SkillError, SpecError) as error:
                found[path] = str(error)
    return found
