"""Loading and unloading skills. A call loads the skill it needs, so this mostly decides what a host lists."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import TYPE_CHECKING

from dcc_bus.errors import BusError
from dcc_nodes import masking
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.record import Step
from dcc_nodes.gateway.requests import NO_META, Caller, Json, Selector, SkillRequest
from dcc_nodes.gateway.skills.finder import definition
from dcc_skills.model import Skill

if TYPE_CHECKING:
    from dcc_nodes.gateway.gateway import Gateway

Change = Callable[[Instance, list[Skill], SkillRequest], Awaitable[Json]]


class Loader:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._registry = gateway.registry
        self._membership = gateway.membership
        self._policy = gateway.policy

    async def load(self, request: SkillRequest, caller: Caller) -> Json:
        return await self._audited("load_skill", self._load, request, caller)

    async def unload(self, request: SkillRequest, caller: Caller) -> Json:
        return await self._audited("unload_skill", self._unload, request, caller)

    async def _audited(self, operation: str, change: Change, request: SkillRequest, caller: Caller) -> Json:
        record = self._gateway.calls.new_record(NO_META, caller, [])
        names = list(dict.fromkeys(filter(None, [request.skill_name, *request.skill_names])))
        record.steps = [Step(operation, "".join(names[:1]), masking.excerpt({"skills": names}))]
        try:
            host, skills = await self._resolve(names, request, caller, operation)
            record.target = host.target
            result = await change(host, skills, request)
        except BusError as error:
            record.fail(error)
            self._gateway.audit.note(record)
            raise
        self._gateway.audit.note(record, {})
        about = {"dcc_type": host.dcc, "instance_id": host.id, "instance_short": host.short}
        return {"skill_name": skills[0].name, **about, **result}

    async def _load(self, host: Instance, skills: list[Skill], request: SkillRequest) -> Json:
        toolset = host.toolset
        assert toolset is not None
        needed = [each for skill in skills for each in toolset.with_dependencies(skill)]
        group = request.tool_group or request.group_name
        available = [each.name for skill in skills for each in skill.groups]
        if group is not None and group not in available:
            raise BusError(
                "not-found", f"There is no tool group {group!r}. The groups are: {', '.join(available) or 'none'}."
            )
        newly_loaded = [
            name for skill in skills for name in host.activate(skill, request.activate_groups and not group)
        ]
        for skill in skills:
            if group is not None and any(each.name == group for each in skill.groups):
                active = host.loaded[skill.name]
                (active.add if request.group_action == "activate" else active.discard)(group)
        self._changed(host)
        tools = [
            tool
            for skill in skills
            for tool in self._policy.visible_tools(host, skill)
            if tool.group is None or tool.group in host.loaded[skill.name]
        ]
        loaded = {
            "loaded": True,
            "newly_loaded": newly_loaded,
            "already_loaded": [skill.name for skill in skills if skill.name not in newly_loaded],
            "available_groups": available,
            "activated_groups": sorted({name for skill in skills for name in host.loaded[skill.name]}),
            "tool_count": len(tools),
            "registered_tools": [tool.name for tool in tools],
            "new_tool_slugs": [host.slug(tool.name) for tool in tools],
            "tools": [definition(tool) for tool in tools],
        }
        await self._membership.skills.probe(host, needed)
        unmet = toolset.unmet(needed, host)
        return loaded | {"missing": list(map(asdict, unmet))} if unmet else loaded

    async def _unload(self, host: Instance, skills: list[Skill], _: SkillRequest) -> Json:
        loaded = [skill for skill in skills if skill.name in host.loaded]
        for skill in loaded:
            if host.folders[skill.name]:
                await self._gateway.dispatcher.ask(host, "unload", {"folder": host.folders[skill.name]})
            host.loaded.pop(skill.name, None)
        self._changed(host)
        return {"unloaded": True, "removed": sum(len(skill.tools) for skill in loaded)}

    async def reload(self, request: Selector, caller: Caller) -> Json:
        async def rescan(host: Instance) -> Json:
            try:
                await self._membership.skills.rescan(host)
            except BusError as error:
                return host.candidate() | {"ok": False, "error": error.to_dict()}
            skills = len(host.hello.skills)
            return host.candidate() | {"ok": True, "skill_count": skills, "skill_problems": host.skill_problems()}

        results = await asyncio.gather(*map(rescan, await self._registry.settled(request, caller)))
        return {"success": all(result["ok"] for result in results), "instances": results}

    async def _resolve(
        self, names: list[str], request: SkillRequest, caller: Caller, operation: str
    ) -> tuple[Instance, list[Skill]]:
        group = request.tool_group or request.group_name
        if not names and group is not None:
            toolsets = [host.toolset for host in await self._registry.settled(request, caller) if host.toolset]
            skills = [skill for toolset in toolsets for skill in toolset.skills.values()]
            names = sorted({skill.name for skill in skills if any(each.name == group for each in skill.groups)})
            if len(names) > 1:
                raise BusError("ambiguous", f"Several skills have a group {group!r}. Name one of: {', '.join(names)}.")
        if not names:
            raise BusError("bad-request", "Give a skill_name, or a tool_group that some skill has.")
        found = [pair for name in names for pair in await self._registry.hosts_with_skill(name, request, caller)]
        hosts = list(dict.fromkeys(host for host, _ in found))
        if len(hosts) > 1:
            listing = "; ".join(f"{host.short} (scene: {host.state.scene or 'unsaved'})" for host in hosts[:20])
            candidates = [host.candidate() for host in hosts]
            raise BusError("ambiguous", f"Several hosts fit. Give an instance_id: {listing}.", candidates=candidates)
        for host, skill in found:
            reason = "read-only" if self._policy.read_only else self._policy.hides_skill(host.dcc, skill.name)
            reason = reason or ("token-read-only" if caller.grant.read_only else None)
            if reason is not None:
                raise self._policy.denial(reason, operation, host.dcc, skill.name)
        return hosts[0], [skill for _, skill in found]

    def _changed(self, host: Instance) -> None:
        self._membership.remember(host)
        self._registry.changed("instance.skills", host)
