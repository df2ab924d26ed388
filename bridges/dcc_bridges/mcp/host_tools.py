"""The tools of an endpoint that is pinned to one host: discovery, the tools of its loaded skills, and stubs."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from typing import Any

from dcc_bridges.mcp import results, schemas, tasks
from dcc_bridges.mcp.discovery import DISCOVERY_TOOLS, Discovery
from dcc_bridges.mcp.four_tools import CALL, FourTools
from dcc_bridges.mcp.protocol import INVALID_PARAMS, Json, RpcError
from dcc_bridges.mcp.request import Request
from dcc_bus.errors import BusError
from dcc_nodes.gateway.calls.own_tools import GATEWAY_TOOLS, OWN_SKILL
from dcc_nodes.gateway.gateway import Gateway
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.hosts.registry import not_ready
from dcc_nodes.gateway.offers.listing import LIST_PATIENCE_SECS
from dcc_nodes.gateway.requests import Selector
from dcc_nodes.gateway.skills import first_skills
from dcc_nodes.gateway.skills.catalog import Toolset
from dcc_skills.model import Skill, Tool

MAX_TOOLS_WITH_STUBS = 40  # Some versions of Cursor use no more. Stubs only fill the places that are left.

_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_FIXED = [*DISCOVERY_TOOLS, CALL]
_OLDER_NAMES = {"call_tool": "call", "activate_group": "activate_tool_group"}  # Served, and not listed.


class Names:
    """What each tool and stub of a toolset is listed as. Loading a skill changes none of them."""

    def __init__(self, toolset: Toolset) -> None:
        bare = {tool: tool.name.rpartition("__")[2] for tool in toolset.tools.values()}
        uses = Counter([*bare.values(), *(fixed["name"] for fixed in _FIXED)])
        self.of_tool: dict[str, str] = {}
        self.tools: dict[str, Tool] = dict(toolset.tools)
        for tool, name in bare.items():
            name = name if name and uses[name] == 1 else tool.name
            if uses[name] > 1 and tool.skill != OWN_SKILL.name:  # Even its full name is taken.
                name = f"{tool.skill}__{name}"
            self.of_tool[tool.name] = name = schemas.legal_name(name)
            self.tools[name] = tool
        self.of_stub: dict[tuple[str, str | None], str] = {}
        groups = Counter(group.name for skill in toolset.skills.values() for group in skill.groups)
        for skill in toolset.skills.values():
            self.of_stub[skill.name, None] = schemas.legal_name(f"__skill__{skill.name}")
            for group in skill.groups:
                label = group.name if groups[group.name] == 1 else f"{skill.name}__{group.name}"
                self.of_stub[skill.name, group.name] = schemas.legal_name(f"__group__{label}")
        self.stubs = {name: stub for stub, name in self.of_stub.items()}


_names = functools.lru_cache(maxsize=16)(Names)


class HostTools:
    instructions = (
        "Drives one open creative application. Find a tool with `search_tools`. If it is not in your list, run it "
        "with `call`, giving its name as tool_slug; `load_skill` returns the schemas of a skill's tools. "
        "After an error whose `started` is not false, check the scene before repeating an edit."
    )

    def __init__(self, gateway: Gateway, four_tools: FourTools) -> None:
        self._gateway = gateway
        self._four_tools = four_tools

    async def list(self, request: Request) -> list[Json]:
        try:
            host, toolset = await only_host(self._gateway, request, LIST_PATIENCE_SECS)
        except BusError:
            return _FIXED  # A client that gets an error here gives up on the server. Its calls will say what is wrong.
        # A modern client's list may not change because of its own calls.
        names, shown = _names(toolset), first_skills.chosen(host) if request.modern else host.loaded
        listed = [*_FIXED]
        stubs: dict[tuple[str, str | None], None] = {}
        for skill, tools in self._gateway.policy.tools_by_skill(host).items():
            if skill not in shown and skill != OWN_SKILL.name:
                stubs[skill, None] = None
                continue
            for tool in tools:
                if tool.group is not None and tool.group not in shown[skill]:
                    stubs[skill, tool.group] = None
                else:
                    listed.append(_definition(tool, names.of_tool[tool.name]))
        room = 0 if "no_stubs" in host.hello.metadata else max(MAX_TOOLS_WITH_STUBS - len(listed), 0)
        known = itertools.islice(filter(names.of_stub.__contains__, stubs), room)
        return listed + [_stub(names.of_stub[skill, group], toolset.skills[skill], group) for skill, group in known]

    async def call(self, name: str, arguments: dict[str, Any], request: Request) -> Json:
        caller, slug = request.caller, arguments.get("tool_slug") if name == "call" else name
        batch = arguments.get("calls") if name == "call" else None
        calls = [call for call in (arguments, *(batch if isinstance(batch, list) else ())) if isinstance(call, dict)]
        stated = [call.get("tool_slug") for call in calls] if name == "call" else [name]
        caller.stated_target = [caller.instance_id, caller.dcc, stated]
        host = await self._host_for(slug, request)
        if host is not None and host.toolset is not None:
            caller.instance_id, names = host.id, _names(host.toolset)
            if name == "call":
                for call in calls:
                    if isinstance(slug := call.get("tool_slug"), str) and slug in names.tools:
                        call["tool_slug"] = host.slug(names.tools[slug].name)
            elif name in names.stubs or name in Discovery.TOOLS:
                discovery = Discovery(self._gateway, names.of_tool, caller)
                toon = results.wants_toon(arguments, request)
                if name in names.stubs:
                    skill, group = names.stubs[name]
                    name, arguments = "load_skill", {"skill_name": skill, "tool_group": group}
                return (await results.fitted(await discovery.serve(name, arguments), toon))[0]
            elif name in names.tools:
                slug = host.slug(names.tools[name].name)
            elif not host.toolset.named(name):
                if name == "describe_tool":
                    return await self._four_tools.call("describe", arguments, request)
                if name in _OLDER_NAMES:
                    return await self.call(_OLDER_NAMES[name], arguments, request)
                raise RpcError(INVALID_PARAMS, f"There is no tool {name[:100]!r}. Find one with search_tools.")
        if name == "call":
            return await self._four_tools.call(name, arguments, request)
        toon = results.wants_toon({}, request)  # The arguments are all the tool's own.
        response = await self._four_tools.run({"tool_slug": slug, "arguments": arguments}, request)
        if tasks.is_wanted(response, request):
            return await tasks.as_task(self._gateway, response, request)
        return await results.of_tool(response, request, toon)

    async def _host_for(self, slug: object, request: Request) -> Instance | None:
        """None leaves it to the gateway, which still has the jobs and results of a host that has gone."""
        if isinstance(slug, str) and slug in GATEWAY_TOOLS:
            return None
        try:
            return (await only_host(self._gateway, request))[0]
        except BusError as error:
            if error.kind != "instance-offline" or (isinstance(slug, str) and slug in Discovery.TOOLS):
                raise
        return None


async def only_host(gateway: Gateway, request: Request, patience: float = 10) -> tuple[Instance, Toolset]:
    hosts = await gateway.registry.settled(Selector(), request.caller, patience=patience)
    if not hosts:
        message = f"No {request.caller.dcc} is connected. Ask the user to open it."
        raise BusError("instance-offline", message, previous_status="never-registered")
    if len(hosts) > 1:
        message = f"{len(hosts)} hosts fit this endpoint, so nothing ran. Connect to /mcp/<instance id> or /mcp."
        raise BusError("ambiguous", message, candidates=[host.candidate() for host in hosts])
    if hosts[0].toolset is None:
        raise not_ready(hosts[0])
    return hosts[0], hosts[0].toolset


@functools.lru_cache(maxsize=2048)
def _definition(tool: Tool, name: str) -> Json:
    """With no `outputSchema`: a client would then refuse the tool's errors, pictures and job handles."""
    hints = {key: tool.annotations[key] for key in _HINTS if isinstance(tool.annotations.get(key), bool)}
    schema = schemas.portable(tool.shown_schema)
    definition: Json = {"name": name, "description": tool.description, "inputSchema": schema}
    if tool.execution == "async":
        hints["deferredHint"] = True
    if tool.timeout_hint_secs:
        definition["_meta"] = {"dcc": {"timeout_hint_secs": tool.timeout_hint_secs}}
    return definition | {"annotations": hints} if hints else definition


def _stub(name: str, skill: Skill, group: str | None) -> Json:
    about = next((each.description for each in skill.groups if each.name == group), "") or skill.description
    return schemas.tool(name, f"Call to load these tools: {' '.join(about.split())[:160]}", harmless=True)
