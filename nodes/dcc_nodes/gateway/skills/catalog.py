"""Every skill that any host has announced, read once however many hosts have it, and one index over them all."""

from __future__ import annotations

import asyncio
import hashlib
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal
from weakref import WeakKeyDictionary

import msgspec

from dcc_bus.errors import BusError
from dcc_nodes import masking
from dcc_nodes.gateway.calls.own_tools import OWN_SKILL
from dcc_nodes.gateway.skills.pack_permissions import guarded
from dcc_skills.discovery import MAX_EARLIER_VERSIONS
from dcc_skills.manifest import declared_skill, read_skill
from dcc_skills.model import Problem, Requirement, Skill, SkillError, Tool
from dcc_skills.search import Document, Index, skill_document, tool_document

log = logging.getLogger(__name__)

MAX_UNUSED_SKILLS = 200  # Kept read, so that a DCC that restarts is ready at once.
MAX_DEPENDENCY_DEPTH = 100


class Announced(msgspec.Struct):
    path: str
    digest: str  # Empty: the host is still looking for its skills.
    scope: Literal["repo", "user", "team"] = "repo"
    pack: bool = False
    earlier: Annotated[tuple[str, ...], msgspec.Meta(max_length=MAX_EARLIER_VERSIONS)] = ()  # Digests, oldest first.


class Toolset:
    """What hosts of one kind with the same skill files offer. The first skill or tool with a name wins."""

    def __init__(self, dcc: str, read: Iterable[tuple[str, Skill | Problem]], packs: Collection[str] = ()) -> None:
        self.skills: dict[str, Skill] = {}
        self.digests: dict[str, str] = {}
        self.tools: dict[str, Tool] = {}
        self.problems: list[tuple[str, Problem]] = []
        self.lacking: WeakKeyDictionary[object, set[Requirement]] = WeakKeyDictionary()  # By host.
        self._by_short_name: dict[str, list[Tool]] = {}
        for digest, skill in [("", OWN_SKILL), *read]:
            if isinstance(skill, Problem):
                self.problems.append((digest, skill))
                continue
            skill = guarded(skill) if digest in packs else skill
            if skill.runs_in(dcc) and self.skills.setdefault(skill.name, skill) is skill:
                self.digests[skill.name] = digest
                self.problems += [(digest, problem) for problem in skill.problems]
                for tool in skill.tools:
                    if self.tools.setdefault(tool.name, tool) is tool:
                        self._by_short_name.setdefault(tool.name.rpartition("__")[2], []).append(tool)
        for tools in self._by_short_name.values():  # Adding a pack does not change what a short name runs.
            tools[:] = [tool for tool in tools if self.digests.get(tool.skill) not in packs] or tools

    def named(self, name: str) -> list[Tool]:
        """Return the tool with this full name, or else all with this short name."""
        tool = self.tools.get(name)
        return [tool] if tool is not None else self._by_short_name.get(name, [])

    def poll_tool(self, tool: Tool) -> str | None:
        """Return the follow-up that can safely be called again and again with nothing but a `job_id`."""
        for name in tool.on_success:
            for follow_up in self.named(name)[:1]:
                schema = follow_up.input_schema or {}
                rule = schema.get("properties", {}).get("job_id")
                asks_for_id = (
                    schema.get("required") == ["job_id"] and isinstance(rule, dict) and rule.get("type") == "string"
                )
                repeatable = follow_up.read_only and follow_up.annotations.get("idempotentHint")
                if asks_for_id and repeatable and follow_up.execution == "sync" and follow_up is not tool:
                    return follow_up.name
        return None

    def unmet(self, skills: Iterable[Skill], host: object) -> list[Requirement]:
        """What these skills require, and the host was last seen to lack."""
        lacking = self.lacking.get(host, ())
        return list(dict.fromkeys(each for skill in skills for each in skill.requirements if each in lacking))

    def with_dependencies(self, skill: Skill) -> list[Skill]:
        ordered: dict[str, Skill] = {}

        def visit(current: Skill, chain: tuple[str, ...]) -> None:
            for name in current.depends:
                path = " -> ".join((*chain, name))
                if name in chain:
                    raise BusError("skill-not-loaded", f"These skills depend on each other in a cycle: {path}.")
                if name not in self.skills:
                    raise BusError("skill-not-loaded", f"This host lacks the skill {name}, which is needed: {path}.")
                if len(chain) > MAX_DEPENDENCY_DEPTH:
                    depth = f"more than {MAX_DEPENDENCY_DEPTH} skills deep"
                    raise BusError("skill-not-loaded", f"The dependencies of {skill.name} go {depth}, at {name}.")
                if name not in ordered:
                    visit(self.skills[name], (*chain, name))
            ordered[current.name] = current

        visit(skill, (skill.name,))
        return list(ordered.values())


class Shelf:
    """An index with the things that its positions stand for."""

    def __init__(self, documents: dict[Any, Document]) -> None:
        self.items = list(documents)
        self.positions = {item: position for position, item in enumerate(self.items)}
        self.index = Index(list(documents.values()))


class Catalog:
    def __init__(self, in_use: Callable[[], Iterable[Toolset]]) -> None:
        self._in_use = in_use
        self._read: dict[str, Skill | Problem] = {}  # By digest, the least recently announced first.
        self._documents: dict[Skill | Tool, Document] = {}
        self._toolsets: dict[tuple[object, ...], Toolset] = {}
        self._newcomers: list[Toolset] = []  # Read, and waiting to be indexed.
        self._one_at_a_time = asyncio.Lock()
        self.tools = self.skills = Shelf({})
        self._ui_control_names: set[str] = set()

    def may_be_ui_control(self, tool_slug: str) -> bool:
        """For whoever must know before the call is resolved."""
        return tool_slug.strip().rpartition(".")[2] in self._ui_control_names or masking.is_ui_control(tool_slug)

    def missing(self, announced: list[Announced]) -> list[str]:
        return [each for skill in announced for each in (*skill.earlier, skill.digest) if each not in self._read]

    async def toolset(
        self,
        dcc: str,
        announced: list[Announced],
        sources: dict[str, Any],
        declared: list[dict[str, Any]],
        running: Mapping[str, Skill],
    ) -> Toolset | None:
        """Return a host's toolset, searchable. None means that a source is missing after all: fetch, and ask again.

        `running` has the host's present skills by path. One of them stays if an edit has broken it.
        """
        digests = [skill.digest for skill in announced]
        if declared:
            digests.insert(0, hashlib.sha256(msgspec.msgpack.encode([dcc, declared])).hexdigest())
            sources = {**sources, digests[0]: declared}
        async with self._one_at_a_time:
            if any(digest not in self._read and digest not in sources for digest in digests):
                return None
            earlier = [digest for skill in announced for digest in skill.earlier if sources.get(digest)]
            new = {digest: sources[digest] for digest in (*earlier, *digests) if digest not in self._read}
            if new:
                self._read |= await asyncio.to_thread(lambda: {key: _read(dcc, source) for key, source in new.items()})
            for digest in digests:
                self._read[digest] = self._read.pop(digest)
            kept = {
                each.digest: before
                for each in announced
                if (before := running.get(each.path) or self._last_good(each.earlier))
                and _is_broken(self._read[each.digest], before)
            }
            packs = frozenset(each.digest for each in announced if each.pack)
            key = (dcc, *digests, *kept.items(), packs)
            toolset = self._toolsets.get(key) or Toolset(dcc, self._entries(digests, kept), packs)
            self._toolsets[key] = toolset
            if self._is_indexed(toolset):
                return toolset
            self._newcomers.append(toolset)
        try:
            # Behind every host that waits to be read, so that one new index serves them all.
            async with self._one_at_a_time:
                if not self._is_indexed(toolset):
                    await self._reindex()
                return toolset
        finally:
            self._newcomers.remove(toolset)

    def _is_indexed(self, toolset: Toolset) -> bool:
        return all(skill in self.skills.positions for skill in toolset.skills.values())

    def _last_good(self, digests: Iterable[str]) -> Skill | None:
        """What a daemon that had seen all these versions would be running."""
        good = None
        for read in map(self._read.get, digests):
            if isinstance(read, Skill) and (good is None or not _is_broken(read, good)):
                good = read
        return good

    def _entries(self, digests: list[str], kept: dict[str, Skill]) -> Iterator[tuple[str, Skill | Problem]]:
        for digest in digests:
            read = self._read[digest]
            if digest in kept:
                for problem in read.problems if isinstance(read, Skill) else [read]:
                    yield digest, replace(problem, message=f"{problem.message} (the last good version stays in use)")
            yield digest, kept.get(digest, read)

    async def _reindex(self) -> None:
        toolsets = dict.fromkeys([*self._in_use(), *self._newcomers])
        skills = dict.fromkeys(skill for toolset in toolsets for skill in toolset.skills.values())
        known = self._documents

        def build() -> tuple[dict[Skill | Tool, Document], Shelf, Shelf]:
            tools = {tool: known.get(tool) or tool_document(tool, skill) for skill in skills for tool in skill.tools}
            whole = {skill: known.get(skill) or skill_document(skill) for skill in skills}
            return dict[Skill | Tool, Document]([*tools.items(), *whole.items()]), Shelf(tools), Shelf(whole)

        self._documents, self.tools, self.skills = await asyncio.to_thread(build)
        names = [tool.name for tool in self.tools.items if tool.served_by == "ui_control"]
        self._ui_control_names = {*names, *(name.rpartition("__")[2] for name in names)}
        self._toolsets = {key: toolset for key, toolset in self._toolsets.items() if toolset in toolsets}
        wanted = {digest for key in self._toolsets for digest in key}
        for digest in [digest for digest in self._read if digest not in wanted][:-MAX_UNUSED_SKILLS]:
            del self._read[digest]


def _is_broken(read: Skill | Problem, before: Skill) -> bool:
    """Whether a new mistake has cost the skill something that it offered."""
    if isinstance(read, Problem):
        return True
    if read is before or {each.message for each in read.problems} <= {each.message for each in before.problems}:
        return False
    old, new = ({each.name for each in skill.tools + skill.prompts + skill.resources} for skill in (before, read))
    return not old <= new


def _read(dcc: str, source: Any) -> Skill | Problem:
    try:
        if isinstance(source, list):
            return declared_skill(f"{dcc}-node", f"Tools that the {dcc} node serves itself.", source)
        return read_skill(source)
    except SkillError as error:
        return error.problem
