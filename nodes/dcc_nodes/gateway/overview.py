"""The gateway's health, what is open, and what is on offer, listed whole. None of it touches a host."""

from __future__ import annotations

import os
import time
from typing import Annotated, Literal

from msgspec import Meta

from dcc_bus import __version__, wire
from dcc_nodes.gateway.access.policy import Policy
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.hosts.registry import Registry
from dcc_nodes.gateway.requests import Caller, Json, Selector
from dcc_nodes.gateway.skills.finder import is_loaded, tool_record
from dcc_nodes.gateway.store import Store
from dcc_skills.model import Skill, Tool


class ToolListing(Selector, kw_only=True):
    loaded_only: bool = True


class SkillListing(Selector, kw_only=True):
    status: Literal["all", "loaded", "unloaded", "error", "skipped"] = "all"
    include_skipped: bool = False
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 25
    offset: Annotated[int, Meta(ge=0, le=100_000)] = 0
    fields: tuple[str, ...] = ()


class Overview:
    def __init__(self, registry: Registry, policy: Policy, store: Store, base_url: str) -> None:
        self._registry = registry
        self._policy = policy
        self._store = store
        self._base_url = base_url
        self._started = time.monotonic()

    async def instances(self, request: Selector, caller: Caller) -> Json:
        rows = [host.row(caller.base_url or self._base_url) for host in self._registry.select(request, caller)]
        return {"total": len(rows), "by_source": {"bus": len(rows)}, "instances": rows}

    async def ready(self, request: Selector, caller: Caller) -> Json:
        fields = ("instance_id", "dcc_type", "status", "mcp_url", "readiness", "dispatch")
        rows = [{field: row[field] for field in fields} for row in (await self.instances(request, caller))["instances"]]
        ready = sum(all(row["readiness"].values()) for row in rows)
        return {
            "ok": self._store.failure is None,
            "checks": {"gateway": True, "storage": self._store.failure is None},
            "live_instance_count": len(rows),
            "ready_instance_count": ready,
            "not_ready_instance_count": len(rows) - ready,
            "instances": rows,
        }

    async def health(self, _: object, caller: Caller) -> Json:
        failure = self._store.failure
        return {
            "ok": failure is None,
            "service": "dcc-mcp-gateway",
            "version": __version__,
            "bus_protocol": wire.VERSION,
            "pid": os.getpid(),
            "uptime_secs": round(time.monotonic() - self._started),
            "read_only": self._policy.read_only or caller.grant.read_only,
            **({} if failure is None else {"error": failure.to_dict()}),
        }

    async def context(self, request: Selector, caller: Caller) -> Json:
        hosts = self._registry.select(request, caller)
        return {
            "dcc": "gateway",
            "display_name": "dcc-mcp-gateway",
            "version": __version__,
            "scene": None,
            "documents": [],
            "capabilities": {"read_only": self._policy.read_only or caller.grant.read_only},
            **self._counts(hosts),
            "live_instance_count": sum(host.linked for host in hosts),
            "instances": [host.row(caller.base_url or self._base_url) for host in hosts],
        }

    async def instance_context(self, request: Selector, caller: Caller) -> Json:
        host = self._registry.one(request, caller)
        return host.row(caller.base_url or self._base_url) | {"dcc": host.dcc, **self._counts([host])}

    async def list_tools(self, request: ToolListing, caller: Caller) -> Json:
        hosts = await self._registry.settled(request, caller, patience=1)
        tools = [brief(tool_record(tool, [host])) for host in hosts for tool in self._tools(host, request.loaded_only)]
        return {"total": len(tools), "skills": tools}

    async def list_skills(self, request: SkillListing, caller: Caller) -> Json:
        hosts = await self._registry.settled(request, caller, patience=1)
        rows = [
            (skill, host)
            for host in hosts
            for skill in self._policy.shared(host, self._policy.visible_skills)
            if request.status in ("all", _status(skill, host))
        ]
        rows.sort(key=lambda row: row[0].name)
        end, wanted = request.offset + request.limit, {"name", *request.fields}
        page = [self._skill_row(*row) for row in rows[request.offset : end]]
        skipped = [problem for host in hosts for problem in host.skill_problems()]
        return {
            "skills": [{key: row[key] for key in row if key in wanted} for row in page] if request.fields else page,
            "total": len(rows),
            "limit": request.limit,
            "offset": request.offset,
            "truncated": end < len(rows),
            "skipped_count": len(skipped),
            **({"skipped": skipped} if request.include_skipped or request.status in ("error", "skipped") else {}),
        }

    def _counts(self, hosts: list[Instance]) -> Json:
        return {
            "loaded_skill_count": sum(
                is_loaded(skill.name, host) for host in hosts for skill in self._policy.visible_skills(host)
            ),
            "action_count": sum(len(self._tools(host, loaded_only=True)) for host in hosts),
        }

    def _tools(self, host: Instance, loaded_only: bool) -> list[Tool]:
        by_skill = self._policy.tools_by_skill(host).items()
        return [tool for skill, tools in by_skill if not loaded_only or is_loaded(skill, host) for tool in tools]

    def _skill_row(self, skill: Skill, host: Instance) -> Json:
        return {
            "name": skill.name,
            "dcc": skill.dcc,
            "summary": skill.description,
            "tool_count": len(self._policy.visible_tools(host, skill)),
            "status": _status(skill, host),
            "loaded": is_loaded(skill.name, host),
            "instance_id": host.id,
        }


def _status(skill: Skill, host: Instance) -> str:
    return "loaded" if is_loaded(skill.name, host) else "unloaded"


def brief(record: Json) -> Json:
    """A tool's record under the names that listings use."""
    return {
        "slug": record["tool_slug"],
        "skill": record["skill_name"],
        "action": record["backend_tool"],
        "dcc": record["dcc_type"],
        "summary": record["summary"],
        "loaded": record["loaded"],
        "has_schema": record["has_schema"],
    }
