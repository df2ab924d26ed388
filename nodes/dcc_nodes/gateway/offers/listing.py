"""What each host offers beside its tools, as far as policy shows it: resources and prompts, and their names."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeVar

from msgspec.structs import replace

from dcc_bus.errors import BusError
from dcc_nodes.gateway.access.policy import Policy
from dcc_nodes.gateway.calls.path import Calls
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.hosts.registry import Registry
from dcc_nodes.gateway.requests import Caller, CallMeta, CallRequest, Json, Selector
from dcc_nodes.host.results import failed
from dcc_skills.model import Prompt, Resource, Skill

LIST_PATIENCE_SECS = 3
TOOL_TIMEOUT_SECS = 80  # It cannot become a job, and the stdio relay waits 90 s.

Offer = TypeVar("Offer", Resource, Prompt)
Found = TypeVar("Found", bound=tuple[Any, ...])


class Offers:
    def __init__(self, registry: Registry, policy: Policy, calls: Calls) -> None:
        self._registry = registry
        self._policy = policy
        self._calls = calls

    async def hosts(self, selector: Selector, caller: Caller) -> list[Instance]:
        hosts = await self._registry.settled(selector, caller, patience=LIST_PATIENCE_SECS)
        return [host for host in hosts if self._policy.allows_dcc(host.dcc)]

    def skills(self, host: Instance) -> Iterator[Skill]:
        """A skill whose every tool is hidden is hidden with them."""
        for skill in self._policy.visible_skills(host):
            if not skill.tools or self.tools(host, skill):
                yield skill

    def tools(self, host: Instance, skill: Skill) -> list[str]:
        return [tool.name for tool in self._policy.visible_tools(host, skill)]

    def shown(self, host: Instance, skill: Skill, offers: tuple[Offer, ...]) -> Iterator[Offer]:
        return (offer for offer in offers if offer.tool is None or offer.tool in self.tools(host, skill))

    async def run(self, host: Instance, tool: str, arguments: Json, caller: Caller) -> Any:
        """Return the output of the read-only tool behind a resource or prompt. It is a call like any other."""
        meta = CallMeta(timeout_secs=TOOL_TIMEOUT_SECS, wait_for_terminal=True)
        request = CallRequest(tool_slug=host.slug(tool), arguments=arguments, meta=meta)
        response = await self._calls.call(request, replace(caller, request_id=None, job_after_secs=None))
        output = response["output"]
        if failed(output):
            kind = "not-found" if output.get("error") == "not_found" else "backend-error"
            raise BusError(kind, f"The tool {tool} failed: {output.get('message')}", started=True)
        return output


def only(found: list[Found], what: str, name: str, **facts: Any) -> Found:
    """Return the one thing that a name means. Each starts with its host."""
    if not found:
        raise BusError("not-found", f"There is no {what} {name[:200]!r}. List the {what}s to find it.", **facts)
    if len(found) > 1:
        message = f"{len(found)} hosts have the {what} {name[:200]!r}. Use its listed name, or give an instance_id."
        raise BusError("ambiguous", message, candidates=[each[0].candidate() for each in found])
    return found[0]
