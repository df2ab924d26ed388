"""The prompts of the hosts' skills, and completion of their arguments and of resource templates."""

from __future__ import annotations

import re
from typing import Any, Literal

import msgspec

from dcc_bus.errors import BusError
from dcc_nodes.gateway.access.policy import Policy
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.offers.listing import Offers, only
from dcc_nodes.gateway.offers.resources import Resources
from dcc_nodes.gateway.requests import Caller, CompletionRequest, Json, PromptRequest, Selector
from dcc_skills.model import Prompt

MAX_COMPLETIONS = 100

_PLACEHOLDER = re.compile(r"\{\{\s*([^{}\s]+)\s*\}\}")
_ESCAPES = str.maketrans({"_": "_U_", ".": "_D_", "-": "_H_"})


class _Message(msgspec.Struct):
    content: str | Json
    role: Literal["user", "assistant"] = "user"


class Prompts:
    def __init__(self, policy: Policy, offers: Offers, resources: Resources) -> None:
        self._shared = policy.shared
        self._offers = offers
        self._resources = resources

    async def listing(self, request: Selector, caller: Caller) -> Json:
        prompts = [
            {"name": name if caller.instance_id else _prefix(host) + escaped, **about}
            for host in await self._offers.hosts(request, caller)
            for name, escaped, about in self._shared(host, self._rows)
        ]
        return {"total": len(prompts), "prompts": prompts}

    async def get(self, request: PromptRequest, caller: Caller) -> Json:
        host, prompt = await self._find(request.name, request, caller)
        given = request.arguments or {}
        missing = [each["name"] for each in prompt.arguments if each["required"] and each["name"] not in given]
        if missing:
            raise BusError("bad-request", f"The prompt {prompt.name} needs: {', '.join(missing)}.")
        if prompt.tool is None:
            output = _fill(prompt, given)
        else:
            output = await self._offers.run(host, prompt.tool, given, caller)
        return {"description": prompt.description, "messages": _messages(prompt, output)}

    async def complete(self, request: CompletionRequest, caller: Caller) -> Json:
        typed = request.argument.value.lower()
        choices = await self._choices(request, caller)
        values = [choice for choice in choices if typed in choice.lower()]
        values.sort(key=lambda choice: not choice.lower().startswith(typed))
        page = values[:MAX_COMPLETIONS]
        return {"completion": {"values": page, "total": len(values), "hasMore": len(page) < len(values)}}

    async def _choices(self, request: CompletionRequest, caller: Caller) -> list[str]:
        ref, name = request.ref, request.argument.name
        if ref.type == "ref/prompt":
            host, prompt = await self._find(ref.name, request, caller)
            declared = [
                choice for each in prompt.arguments if each["name"] == name for choice in each.get("choices", ())
            ]
            return declared or _from_schema(host, prompt.tool, name)
        if ref.uri.startswith("artefact://"):
            return []
        if ref.uri.startswith("gateway://") and not caller.instance_id:
            hosts = await self._offers.hosts(request, caller)
            known = {
                "instance_id": {host.id for host in hosts},
                "dcc_type": {host.dcc for host in hosts},
                "skill_name": {skill.name for host in hosts for skill in self._offers.skills(host)},
            }
            return sorted(known.get(name, ()))
        match = await self._resources.find(ref.uri, request, caller)
        return _from_schema(match.host, match.resource.tool, name)

    async def _find(self, name: str, selector: Selector, caller: Caller) -> tuple[Instance, Prompt]:
        found = []
        for host in await self._offers.hosts(selector, caller):
            offered, prefix = self._shared(host, self._of_host), _prefix(host)
            meant = [name]
            if name.startswith(prefix):
                meant += [bare for bare, escaped, _ in self._shared(host, self._rows) if prefix + escaped == name]
            found += [(host, offered[bare]) for bare in meant if bare in offered]
        return only(found, "prompt", name)

    def _rows(self, host: Instance) -> list[tuple[str, str, Json]]:
        """Each prompt's name, the same as it follows a host's prefix, and the rest of its entry."""
        rows = []
        for name, prompt in self._shared(host, self._of_host).items():
            arguments = [{key: each[key] for key in each if key != "choices"} for each in prompt.arguments]
            rows.append((name, name.translate(_ESCAPES), {"description": prompt.description, "arguments": arguments}))
        return rows

    def _of_host(self, host: Instance) -> dict[str, Prompt]:
        """A prompt whose name an earlier skill has taken is `<skill>__<name>`."""
        prompts: dict[str, Prompt] = {}
        for skill in self._offers.skills(host):
            for prompt in self._offers.shown(host, skill, skill.prompts):
                prompts[f"{skill.name}__{prompt.name}" if prompt.name in prompts else prompt.name] = prompt
        return prompts


def _prefix(host: Instance) -> str:
    return f"i_{host.short}__"


def _fill(prompt: Prompt, given: Json) -> str:
    """In one pass, so that a value which looks like a placeholder stays text."""
    values = {argument["name"]: "" for argument in prompt.arguments} | given

    def value_of(placeholder: re.Match[str]) -> str:
        if placeholder[1] not in values:
            raise BusError("bad-request", f"The prompt {prompt.name} needs: {placeholder[1]}.")
        value = values[placeholder[1]]
        return value if isinstance(value, str) else msgspec.json.encode(value).decode()

    return _PLACEHOLDER.sub(value_of, prompt.template)


def _messages(prompt: Prompt, output: Any) -> list[Json]:
    try:
        messages = [_Message(output)] if isinstance(output, str) else msgspec.convert(output, list[_Message])
    except msgspec.ValidationError as error:
        message = f"The tool of the prompt {prompt.name} must return text, or a list of {{role, content}}: {error}"
        raise BusError("backend-error", message, started=True) from None
    return [
        {
            "role": each.role,
            "content": {"type": "text", "text": each.content} if isinstance(each.content, str) else each.content,
        }
        for each in messages
    ]


def _from_schema(host: Instance, tool_name: str | None, argument: str) -> list[str]:
    tool = host.toolset.tools.get(tool_name or "") if host.toolset else None
    rule = (tool.input_schema or {}).get("properties", {}).get(argument) if tool else None
    values = (rule.get("enum") or rule.get("examples") or ()) if isinstance(rule, dict) else ()
    return [str(value) for value in values if type(value) in (str, int, float)]
