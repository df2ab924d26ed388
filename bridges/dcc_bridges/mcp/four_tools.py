"""The tools of `/mcp`. They are always the same four, so a client never has to notice a change."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from dcc_bridges.encoding import from_json
from dcc_bridges.mcp import results, tasks
from dcc_bridges.mcp.protocol import INVALID_PARAMS, Json, RpcError
from dcc_bridges.mcp.request import Request
from dcc_bridges.mcp.results import filled, pick
from dcc_bridges.mcp.schemas import FLAG, NAMES, NUMBER, TEXT, tool
from dcc_bus.errors import BusError
from dcc_nodes import limits
from dcc_nodes.gateway.gateway import Gateway
from dcc_nodes.gateway.requests import SearchRequest

DEFAULT_HITS = 10
CALL_OPTIONS = (
    "request_id",
    "idempotency_key",
    "timeout_secs",
    "agent_context",
    "dcc",
    "dcc.async",
    "dcc.wait_for_terminal",
)

_PLAIN = frozenset(("tool_slug", "arguments"))  # Most calls have no more.
_STRUCTURED = ("calls", "meta", "tags", "skill_names")  # Some clients send lists and objects as JSON text.
_INSTANCE = TEXT | {"description": "Which host, when several fit."}
_FORMAT = TEXT | {"enum": ["json", "toon"]}
_ARGUMENTS = {"type": "object", "additionalProperties": True}
_ONE_CALL = {"tool_slug": TEXT, "arguments": _ARGUMENTS, "instance_id": TEXT}
_META = {
    "idempotency_key": TEXT
    | {"description": "Unique to this edit. A repeat returns the first result and runs nothing."},
    "timeout_secs": {"type": "number"},
    "dcc": {"type": "object", "properties": {"async": FLAG | {"description": "Return a job_id at once."}}},
}

CALL = tool(
    "call",
    "Run a tool by its tool_slug, or several in order with `calls`. Its skill loads by itself. "
    "A long call returns a job_id, and says how to get the result.",
    tool_slug=TEXT,
    arguments=_ARGUMENTS,
    instance_id=_INSTANCE,
    calls={
        "type": "array",
        "items": {"type": "object", "properties": _ONE_CALL, "required": ["tool_slug"]},
        "maxItems": limits.MAX_BATCH_CALLS,
    },
    stop_on_error=FLAG,
    atomic=FLAG | {"description": "If one of `calls` fails, undo them all."},
    meta={"type": "object", "properties": _META},
    response_format=_FORMAT,
)
TOOLS = [
    tool(
        "search",
        "Find tools in the user's open applications (Blender, Maya...). Start here. "
        "The first hit has its input_schema, ready for `call`.",
        read_only=True,
        query=TEXT | {"description": 'What to do, in a few words: "add a sphere".'},
        kind=TEXT | {"enum": ["tool", "skill", "all", "instance"], "description": "`instance` lists open hosts."},
        dcc_type=TEXT | {"description": "Only this application, such as blender."},
        instance_id=TEXT | {"description": "Only this host."},
        tags=NAMES,
        limit=NUMBER | {"description": f"Default {DEFAULT_HITS}."},
        offset=NUMBER,
        response_format=_FORMAT,
    ),
    tool(
        "describe",
        "Get a tool's full description and input schema, or a skill's instructions and tools.",
        read_only=True,
        tool_slug=TEXT,
        skill_name=TEXT,
        instance_id=_INSTANCE,
        response_format=_FORMAT,
    ),
    tool(
        "load_skill",
        "Load a skill or switch one of its tool groups. Needed only when a reply asks for it.",
        harmless=True,
        skill_name=TEXT,
        skill_names=NAMES,
        tool_group=TEXT,
        group_action=TEXT | {"enum": ["activate", "deactivate"]},
        instance_id=_INSTANCE,
        target_tool_slug=TEXT | {"description": "Also return this tool's schema."},
        response_format=_FORMAT,
    ),
    CALL,
]


class FourTools:
    instructions = (
        "Drives the user's open creative applications, such as Blender and Maya. `search` for what you want to do, "
        "then `call` a hit's tool_slug; `describe` gives the schema of any other hit. Put several steps in one `call` "
        "with `calls`. If several hosts offer a tool, pass the instance_id that the user means, and ask if unsure. "
        "The tool `undo` takes back your last edit, given its request_id. After an error whose `started` is not false, "
        "check the scene before repeating an edit."
    )

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._lookups: dict[str, Callable[[Json, Request], Awaitable[Json]]] = {
            "search": self._search,
            "describe": self._describe,
            "load_skill": self._load_skill,
        }

    async def list(self, request: Request) -> list[Json]:
        return TOOLS

    async def call(self, name: str, arguments: dict[str, Any], request: Request) -> Json:
        if name != "call" and name not in self._lookups:
            advice = "The tools are search, describe, load_skill and call. Give any other to `call` as its tool_slug."
            raise RpcError(INVALID_PARAMS, f"There is no tool {name[:100]!r}. {advice}")
        toon = False
        if request.meta or not (_PLAIN.issuperset(arguments) and all(arguments.values())):
            toon, arguments = results.wants_toon(arguments, request), _tidied(arguments)
        if name != "call":
            return (await results.fitted(await self._lookups[name](arguments, request), toon))[0]
        response = await self.run(arguments, request)
        if tasks.is_wanted(response, request):
            return await tasks.as_task(self._gateway, response, request)
        return await results.of_call(response, request, toon)

    def run(self, arguments: Json, request: Request) -> Awaitable[Json]:
        """Return the gateway's response to the arguments of `call`."""
        if request.meta and (options := {key: request.meta[key] for key in CALL_OPTIONS if key in request.meta}):
            own = arguments.get("meta", {})
            if isinstance(own, dict) and "idempotency_key" in own:
                options.pop("request_id", None)  # Its other name, which the gateway would prefer.
            arguments["meta"] = options | own if isinstance(own, dict) else own
        if not arguments.get("calls"):
            arguments.pop("calls", None)
            arguments.pop("stop_on_error", None)
            if "atomic" in arguments and arguments.pop("atomic") in (True, "true"):  # Only a batch can be rolled back.
                meta = arguments.pop("meta", None)
                return self._ask("call_batch", {"calls": [arguments], "atomic": True, "meta": meta}, request)
            return self._ask("call", arguments, request)
        if "tool_slug" in arguments or arguments.pop("arguments", None):
            raise BusError("bad-request", "Give tool_slug and arguments, or `calls`, but not both.")
        place = {key: arguments.pop(key) for key in ("instance_id", "dcc_type", "dcc") if key in arguments}
        if isinstance(arguments["calls"], list):
            arguments["calls"] = [
                place | filled(each) if isinstance(each, dict) else each for each in arguments["calls"]
            ]
        return self._ask("call_batch", arguments, request)

    def _ask(self, method: str, params: Json, request: Request) -> Awaitable[Json]:
        return self._gateway.request(method, params, request.caller, strict=False)

    async def _search(self, arguments: Json, request: Request) -> Json:
        if arguments.get("kind") in ("instance", "instances"):
            rows = (await self._ask("instances", arguments, request))["instances"]
            rows = [row for row in rows if self._gateway.policy.allows_dcc(row["dcc_type"])]
            return {"total": len(rows), "instances": [_instance(row) for row in rows]}
        if "query" not in arguments and (unknown := arguments.keys() - SearchRequest.__struct_fields__):
            raise BusError("bad-request", f"`search` has no `{min(unknown)[:100]}`. Put the words in `query`.")
        found = await self._ask("search", {"limit": DEFAULT_HITS, **arguments}, request)
        payload = _tool_hits(found) if "hits" in found else {"total": found["total"]}
        if "skills" in found:
            payload["skills"] = [
                pick(hit, "name", "description", "dcc_type", "instance_ids") for hit in found["skills"]
            ]
        if "tools" in found:
            payload["tools"] = _tool_hits(found["tools"])
        if "instances" in found:
            payload["instances"] = [_instance(row) for row in found["instances"]]
        if any("instance_ids" in hit for hit in found.get("tools", found).get("hits", ())):
            payload["hint"] = "A hit with instance_ids is on several hosts: give `call` the instance_id that is meant."
        elif "hint" in found or not (found["total"] or "tools" in found or found.get("skills")):
            payload["hint"] = found.get("hint", 'Nothing fits. Try other words, or kind "skill" with no query.')
        return payload

    async def _describe(self, arguments: Json, request: Request) -> Json:
        found = await self._ask("describe", arguments, request)
        if "tool" not in found:
            return filled(found, without=("search_hint", "metadata"))
        record = pick(found["record"], "tool_slug", "skill_name", "instance_ids")
        return {"record": record, "tool": filled(found["tool"], without=("_meta",)), **pick(found, "missing")}

    async def _load_skill(self, arguments: Json, request: Request) -> Json:
        target = arguments.get("target_tool_slug")
        if isinstance(target, str) and target.count(".") == 2:
            arguments.setdefault("instance_id", target.split(".")[1])
        loaded = await self._ask("load_skill", arguments, request)
        payload = pick(
            loaded, "loaded", "skill_name", "newly_loaded", "available_groups", "activated_groups", "new_tool_slugs"
        ) | pick(loaded, "missing")
        for definition in loaded["tools"] if isinstance(target, str) else ():
            if str(target).rpartition(".")[2] == definition["name"]:
                payload["compact_schema"] = definition["inputSchema"]
        return payload


def _tidied(given: Json) -> Json:
    """Strict clients fill in every parameter, with a blank for one that they do not mean."""
    arguments = {key: value for key, value in given.items() if value is not None and value != ""}
    for key in _STRUCTURED:
        if isinstance(arguments.get(key), str):
            with suppress(BusError):  # The gateway then says what it expected.
                arguments[key] = from_json(arguments[key].encode())
    if isinstance(meta := arguments.get("meta"), dict):
        arguments["meta"] = filled(
            {key: filled(each) if isinstance(each, dict) else each for key, each in meta.items()}
        )
    return arguments


def _instance(row: Json) -> Json:
    facts = pick(row, "dcc_type", "version", "name", "display_name", "scene", "status", "busy")
    return {"instance_id": row["instance_id"][:8], **facts}


def _tool_hits(found: Json) -> Json:
    hits = []
    for hit in found["hits"]:
        hits.append(pick(hit, "tool_slug", "summary", "instance_ids", "input_schema"))
        if not hit["callable"]:
            hits[-1]["load_skill_first"] = hit["skill_name"]
    return {"total": found["total"], "hits": hits}
