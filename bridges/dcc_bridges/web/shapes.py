"""The REST methods whose parameters or answers are shaped otherwise than the gateway's."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs

from dcc_bridges.encoding import from_json
from dcc_bus import artefacts
from dcc_bus.errors import BusError
from dcc_nodes.gateway import requests
from dcc_nodes.gateway.gateway import Gateway, Method
from dcc_nodes.gateway.overview import brief
from dcc_nodes.gateway.requests import Caller, CallRequest, Json, Name, SearchRequest, Selector, SkillRequest
from dcc_nodes.gateway.services.feedback import FeedbackRequest

_JSON_OBJECT = {"contentMediaType": "application/json", "contentSchema": {"type": "object"}}
_NEEDED_FOR_CALLS = ("process", "dcc", "skill_catalog", "dispatcher")


class Format(Struct):
    response_format: Annotated[Literal["json", "toon"] | None, Meta(description="Outweighs the Accept header.")] = None
    compact: Annotated[bool | None, Meta(description="True asks for TOON.")] = None


class NoParameters(Struct):
    pass


class BackendCall(CallRequest, kw_only=True):
    tool_slug: Name = field(name="backend_tool")


class BackendDescribe(Selector, kw_only=True):
    backend_tool: Name


class PromptQuery(Selector, kw_only=True):
    name: requests.Uri
    args: Annotated[str, Meta(description="The arguments, as a JSON object.", extra_json_schema=_JSON_OBJECT)] = "{}"


class ArtefactRequest(Struct):
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$", description="The end of an artefact://sha256/ URI.")]


class PinnedSearch(SearchRequest, kw_only=True):
    loaded_only: bool = True


class PinnedDescribe(Selector, kw_only=True):
    tool_slug: Name
    include_schema: bool = True


class Shapes:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.methods: dict[str, tuple[type[Any], Method]] = {
            "backend_call": (BackendCall, gateway.methods["call"][1]),
            "backend_describe": (BackendDescribe, self._backend_describe),
            "prompt_by_query": (PromptQuery, self._prompt),
            "artefact": (ArtefactRequest, self._artefact),
            "checked_feedback": (FeedbackRequest, gateway.methods["feedback"][1]),
            "health": (NoParameters, gateway.methods["health"][1]),
            "whoami": (NoParameters, _whoami),
            "pinned_ready": (Selector, self._ready),
            "pinned_search": (PinnedSearch, self._search),
            "pinned_describe": (PinnedDescribe, self._describe),
            "pinned_call": (CallRequest, self._call),
            "pinned_named": (BackendCall, self._call),
            "pinned_load": (SkillRequest, self._load),
        }

    def request(self, method: str, params: Json, caller: Caller, strict: bool = True) -> Awaitable[Json]:
        """As `Gateway.request`, for its methods and these."""
        is_feedback = method == "checked_feedback"
        if is_feedback and "schema_version" in params:
            method = "finding"
        shape, handler = self.methods.get(method) or self._gateway.methods[method]
        try:
            parsed = requests.parse(params, shape, strict)
        except BusError as error:
            raise BusError("invalid-feedback" if is_feedback else error.kind, error.message) from None
        return handler(parsed, caller)

    def _ask(self, method: str, request: Struct, caller: Caller, **changes: Any) -> Awaitable[Json]:
        return self._gateway.request(method, structs.asdict(request) | changes, caller)

    def _backend_describe(self, request: BackendDescribe, caller: Caller) -> Awaitable[Json]:
        return self._ask("describe", request, caller, tool_slug=request.backend_tool)

    def _prompt(self, request: PromptQuery, caller: Caller) -> Awaitable[Json]:
        return self._ask("prompt", request, caller, arguments=from_json(request.args.encode(errors="replace")))

    async def _artefact(self, request: ArtefactRequest, caller: Caller) -> Json:
        found = await asyncio.to_thread(artefacts.find, f"artefact://sha256/{request.sha256}")
        return {"path": found.path, "mime": found.mime}

    async def _ready(self, request: Selector, caller: Caller) -> Json:
        readiness: Json = (await self._ask("instance_context", request, caller))["readiness"]
        lacking = [name for name in _NEEDED_FOR_CALLS if not readiness[name]]
        if lacking:
            raise BusError("not-ready", f"The host is not ready: {', '.join(lacking)}.", **readiness)
        return readiness

    async def _search(self, request: PinnedSearch, caller: Caller) -> Json:
        found = await self._ask("search", request, caller)
        return found | {"hits": [hit | brief(hit) for hit in found["hits"]]} if "hits" in found else found

    async def _describe(self, request: PinnedDescribe, caller: Caller) -> Json:
        found = await self._ask("describe", request, caller, tool_slug=_without_skill(request.tool_slug))
        tool = found["tool"]
        about = {"description": tool["description"], "annotations": tool.get("annotations", {})}
        schema = {"input_schema": tool["inputSchema"]} if request.include_schema else {}
        return {"entry": brief(found["record"]), **about, **schema}

    def _call(self, request: CallRequest, caller: Caller) -> Awaitable[Json]:
        _, call = self._gateway.methods["call"]
        return call(structs.replace(request, tool_slug=_without_skill(request.tool_slug)), caller)

    async def _load(self, request: SkillRequest, caller: Caller) -> Json:
        loaded = await self._ask("load_skill", request, caller)
        return loaded | {"actions": loaded["registered_tools"]}


async def _whoami(_: NoParameters, caller: Caller) -> Json:
    return structs.asdict(caller.grant)


def _without_skill(slug: str) -> str:
    """Read `<dcc>.<skill>.<tool>`. An instance's id in the middle stays, so that it cannot reach another host."""
    match slug.split("."):
        case [dcc, skill, tool] if tool.startswith(f"{skill.replace('-', '_')}__"):
            return f"{dcc}.{tool}"
    return slug
