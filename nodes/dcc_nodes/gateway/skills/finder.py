"""Search and describe. Both answer from the catalog, and never touch a host."""

from __future__ import annotations

import functools
from dataclasses import asdict
from typing import Any

from msgspec.structs import replace

from dcc_bus.errors import BusError
from dcc_nodes import limits
from dcc_nodes.gateway.access.policy import Policy
from dcc_nodes.gateway.calls.own_tools import GATEWAY_TOOLS, OWN_SKILL
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.hosts.registry import Registry, not_ready
from dcc_nodes.gateway.requests import Caller, DescribeRequest, Json, SearchRequest
from dcc_nodes.gateway.skills.catalog import Catalog, Shelf
from dcc_skills.model import Requirement, Skill, Tool
from dcc_skills.search import Match

MAX_SUMMARY_CHARS = 160
MAX_INSTRUCTION_HITS = 3
ANY_OBJECT = {"type": "object"}

Holders = dict[int, list[Instance]]  # The hosts that offer what is at each position of a shelf.


class Finder:
    def __init__(self, registry: Registry, catalog: Catalog, policy: Policy) -> None:
        self._registry = registry
        self._catalog = catalog
        self._policy = policy
        self._offers: dict[tuple[Any, ...], Holders] = {}
        registry.listeners.append(lambda topic, _: self._offers.clear() if topic.startswith("instance.") else None)

    async def search(self, request: SearchRequest, caller: Caller) -> Json:
        hosts = await self._registry.settled(request, caller, patience=1)
        types = {name.lower() for name in request.dcc_types}
        hosts = [host for host in hosts if host.toolset is not None and (not types or host.dcc in types)]
        if request.scene_hint:
            hint = request.scene_hint.lower()
            hosts = [host for host in hosts if _fits(hint, host)] or hosts
        found: Json = {}
        if request.kind != "skill":
            total, ranked = self._rank(self._catalog.tools, hosts, request)
            found = {"total": total, "hits": [_tool_hit(*hit) for hit in ranked]}
        if request.kind == "tool" and request.query.strip() and not request.offset:
            found |= self._instructions(hosts, request)
        if request.kind != "tool":
            total, ranked = self._rank(self._catalog.skills, hosts, request)
            skills = {"total": total, "skills": [_skill_hit(*hit) for hit in ranked]}
            found = skills | ({"tools": found} if found else {})
        if len(hosts) > 1:
            found["instances"] = [host.candidate() for host in hosts]
        elif not hosts:
            found["hint"] = "No such application is connected. Ask the user to open it, or list the instances."
        return found | {"index_generation": self._registry.generation}

    async def describe(self, request: DescribeRequest, caller: Caller) -> Json:
        if request.tool_slug is not None:
            hosts, tool = await self._tool(request.tool_slug, request, caller)
            described = {"record": tool_record(tool, hosts), "tool": definition(tool)}
            return described | _missing(tool.skill, hosts)
        if request.skill_name is None:
            raise BusError("bad-request", "Give a tool_slug or a skill_name.")
        found = await self._registry.hosts_with_skill(request.skill_name, request, caller)
        host, skill = found[0]
        if reason := self._policy.hides_skill(host.dcc, skill.name):
            raise self._policy.denial(reason, "describe", host.dcc, skill.name)
        hosts = [other for other, same in found if same is skill]
        tools = self._policy.visible_tools(host, skill)
        return _skill_record(skill, hosts) | {
            "version": skill.version,
            "depends": skill.depends,
            "groups": _groups(skill, host),
            "tools": [{"tool_slug": _slug(tool, hosts), "summary": _summary(tool.description)} for tool in tools],
            "instructions": skill.instructions,
            "documents": [each.uri for each in skill.resources if each.path],
            **_missing(skill.name, hosts),
            "metadata": skill.metadata,
            "problems": [str(problem) for problem in skill.problems],
        }

    async def _tool(self, slug: str, request: DescribeRequest, caller: Caller) -> tuple[list[Instance], Tool]:
        """Hosts with the very same tool need not be told apart to describe it."""
        own_tool = GATEWAY_TOOLS.get(slug.rpartition(".")[2])
        if own_tool is not None:
            return [], own_tool
        found = await self._registry.offers(slug, request, caller)
        if len({tool for _, tool in found}) > 1:
            found = [await self._registry.tool(slug, request, caller)]
        host, tool = found[0]
        if tool is None:
            raise not_ready(host)
        if reason := self._policy.hides_tool(host, tool):
            raise self._policy.denial(reason, "describe", host.dcc, tool.skill, host.slug(tool.name))
        return [host for host, _ in found], tool

    def _instructions(self, hosts: list[Instance], request: SearchRequest) -> Json:
        """Skills without tools that are among the best skills for a query. No hit of a tool could lead to them."""
        _, ranked = self._rank(self._catalog.skills, hosts, replace(request, limit=MAX_INSTRUCTION_HITS))
        close = [hit for hit in ranked if not hit[0].tools and hit[2].score >= 0.6 * ranked[0][2].score]
        return {"skills": [_skill_hit(*hit) for hit in close]} if close else {}

    def _rank(self, shelf: Shelf, hosts: list[Instance], request: SearchRequest) -> tuple[int, list[tuple[Any, ...]]]:
        offers = self._offered(shelf, hosts)
        if request.tags or request.tags_any or request.exclude_tags or request.loaded_only:
            offers = _filtered(shelf, offers, request)
        end = request.offset + min(request.limit, limits.MAX_SEARCH_HITS)
        queries = [query for query in (request.query, *request.or_queries) if query.strip()] or [""]
        reranked = len(queries) > 1 or request.skill_hint or request.min_score is not None
        depth = max(len(offers), 1) if reranked else end
        results = [shelf.index.search(query, among=offers, limit=depth, mode=request.mode) for query in queries]
        total, matches = results[0]
        if reranked:
            matches = _merged([match for _, found in results for match in found], shelf, request)
            total = len(matches)
        page = enumerate(matches[request.offset : end], request.offset + 1)
        return total, [(shelf.items[match.position], offers[match.position], match, rank) for rank, match in page]

    def _offered(self, shelf: Shelf, hosts: list[Instance]) -> Holders:
        key = (shelf, self._registry.generation, *hosts)  # A change of policy is no event.
        if key not in self._offers:
            if len(self._offers) >= 32:
                self._offers.clear()
            alike: dict[tuple[Any, ...], list[Instance]] = {}
            for host in hosts:
                alike.setdefault(self._policy.view_of(host), []).append(host)
            visible = self._policy.visible_tools if shelf is self._catalog.tools else self._policy.visible_skills
            offers: Holders = {}
            for group in alike.values():
                for item in visible(group[0]):
                    position = shelf.positions[item]
                    offers[position] = offers[position] + group if position in offers else group
            self._offers[key] = offers
        return self._offers[key]


def _fits(hint: str, host: Instance) -> bool:
    """By its scene, or by the project, shot or task that it was launched for."""
    return any(hint in text.lower() for text in (host.state.scene or "", *host.hello.metadata.values()))


def _missing(skill: str, hosts: list[Instance]) -> Json:
    """What the skill requires, and some host lacks."""
    lacking: dict[Requirement, list[str]] = {}
    for host in hosts:
        for each in host.toolset.unmet([host.toolset.skills[skill]], host) if host.toolset else ():
            lacking.setdefault(each, []).append(host.short)
    return {"missing": [asdict(each) | {"instance_ids": ids} for each, ids in lacking.items()]} if lacking else {}


def _skill_name(item: Tool | Skill) -> str:
    return item.skill if isinstance(item, Tool) else item.name


def _filtered(shelf: Shelf, offers: Holders, request: SearchRequest) -> Holders:
    every, some, none = (
        {tag.lower() for tag in tags} for tags in (request.tags, request.tags_any, request.exclude_tags)
    )
    kept = {}
    for position, hosts in offers.items():
        item = shelf.items[position]
        tags = {tag.lower() for tag in item.tags}
        if request.loaded_only:
            hosts = [host for host in hosts if is_loaded(_skill_name(item), host)]
        if hosts and every <= tags and (not some or some & tags) and not none & tags:
            kept[position] = hosts
    return kept


def _merged(matches: list[Match], shelf: Shelf, request: SearchRequest) -> list[Match]:
    best: dict[int, Match] = {}
    for match in sorted(matches, key=lambda match: -match.score):
        if request.min_score is None or match.score >= request.min_score:
            best.setdefault(match.position, match)
    return sorted(best.values(), key=lambda match: _skill_name(shelf.items[match.position]) != request.skill_hint)


def is_loaded(skill: str, host: Instance) -> bool:
    return skill in host.loaded or skill == OWN_SKILL.name


def _slug(tool: Tool, hosts: list[Instance]) -> str:
    """For a tool on several hosts the slug names none, so that a call with it is refused until one is chosen."""
    if len(hosts) == 1:
        return hosts[0].slug(tool.name)
    return f"{hosts[0].dcc}.{tool.name}" if len({host.dcc for host in hosts}) == 1 else tool.name


@functools.lru_cache(maxsize=4096)
def _summary(description: str) -> str:
    text = " ".join(description.split())
    if len(text) <= MAX_SUMMARY_CHARS:
        return text
    sentences, stop, _ = text[:MAX_SUMMARY_CHARS].rpartition(". ")
    return f"{sentences}." if stop else f"{text[: MAX_SUMMARY_CHARS - 3]}..."


def _place(skill: str, hosts: list[Instance]) -> Json:
    if len(hosts) == 1:
        return {"dcc_type": hosts[0].dcc, "instance_id": hosts[0].id, "loaded": is_loaded(skill, hosts[0])}
    return {
        "dcc_type": hosts[0].dcc if len({host.dcc for host in hosts}) == 1 else None,
        "instance_id": None,
        "instance_ids": [host.short for host in hosts],
        "loaded": all(is_loaded(skill, host) for host in hosts),
    }


def tool_record(tool: Tool, hosts: list[Instance]) -> Json:
    record = {
        "tool_slug": _slug(tool, hosts),
        "backend_tool": tool.name,
        "callable_id": tool.name,
        "skill_name": tool.skill,
        "summary": _summary(tool.description),
        "has_schema": tool.input_schema is not None,
        **_place(tool.skill, hosts),
    }
    optional = (("tags", tool.tags), ("annotations", tool.annotations), ("tool_group", tool.group))
    record.update(entry for entry in optional if entry[1])
    return record


def definition(tool: Tool) -> Json:
    """A tool as MCP describes one."""
    facts = {"affinity": tool.affinity, "execution": tool.execution, "skill": tool.skill, "risk": tool.risk}
    optional = {"outputSchema": tool.output_schema, "annotations": tool.annotations, "examples": tool.examples}
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.shown_schema or ANY_OBJECT,
        **{key: value for key, value in optional.items() if value},
        "_meta": {"dcc": {key: value for key, value in facts.items() if value}},
    }


def _next_step(action: str, arguments: Json) -> Json:
    """The arguments stand once, and serve both ways of taking the step."""
    rest = {"method": "POST", "path": f"/v1/{action}"}
    return {"action": action, "arguments": arguments, "mcp": {"tool": action}, "rest": rest}


def _tool_hit(tool: Tool, hosts: list[Instance], match: Match, rank: int) -> Json:
    hit = tool_record(tool, hosts)
    host = hosts[0]
    assert host.toolset is not None
    can_call = hit["loaded"] or host.toolset.skills[tool.skill].implicit_invocation
    if can_call:
        step = _next_step(
            "call" if rank == 1 or tool.input_schema is None else "describe", {"tool_slug": hit["tool_slug"]}
        )
    else:
        step = _next_step("load_skill", {"skill_name": tool.skill, "instance_id": hit["instance_id"]})
    hit.update(
        rank=rank,
        score=round(match.score, 3),
        match_reasons=match.reasons,
        callable=can_call,
        load_state="loaded" if hit["loaded"] else "unloaded",
        next_step=step,
    )
    if rank == 1:
        hit["input_schema"] = tool.shown_schema or ANY_OBJECT
    return hit


def _skill_record(skill: Skill, hosts: list[Instance]) -> Json:
    facts = {"name": skill.name, "description": skill.description, "dcc": skill.dcc, "tags": skill.tags}
    folder = hosts[0].folders.get(skill.name)
    scope = next((each.scope for each in hosts[0].hello.skills if each.path == folder), "repo")
    return facts | {"search_hint": skill.search_hint, "scope": scope, **_place(skill.name, hosts)}


def _skill_hit(skill: Skill, hosts: list[Instance], match: Match, rank: int) -> Json:
    hit = _skill_record(skill, hosts) | {"tools": [tool.short_name for tool in skill.tools], "rank": rank}
    return hit | {"next_step": _next_step("describe", {"skill_name": skill.name, "instance_id": hit["instance_id"]})}


def _groups(skill: Skill, host: Instance) -> list[Json]:
    return [
        {
            "name": group.name,
            "tools": [tool.name for tool in skill.tools if tool.group == group.name],
            "default_active": group.default_active,
            "active": group.name in host.loaded.get(skill.name, ()),
        }
        for group in skill.groups
    ]
