"""Calls every tool of some skills through a real gateway inside this process, with a mock in place of the host."""

from __future__ import annotations

import tempfile
import uuid
from pathlib import Path
from typing import Any

import msgspec

from dcc_bus import wire
from dcc_bus.errors import BusError
from dcc_bus.wire import Message
from dcc_nodes.gateway.access.policy import Policy
from dcc_nodes.gateway.calls import arguments
from dcc_nodes.gateway.gateway import Gateway
from dcc_nodes.gateway.hosts.instance import Hello, Instance
from dcc_nodes.gateway.node import GatewayNode
from dcc_nodes.gateway.requests import Caller, Json
from dcc_nodes.gateway.skills.catalog import Toolset
from dcc_nodes.gateway.store import Store
from dcc_skills.lint import Review
from dcc_skills.model import Skill, Tool

MAX_SAMPLE_DEPTH = 6
MAX_SAMPLE_VALUES = 10_000

_CALLER = Caller("rest", "lint")


async def rehearse(reviews: list[Review]) -> int:
    """Add to each review what goes wrong. Return how many tools answered as they were declared."""
    by_dcc: dict[str, list[tuple[Review, Skill]]] = {}
    for review in reviews:
        if skill := review.skill:
            by_dcc.setdefault(skill.products[0] if skill.products else skill.dcc, []).append((review, skill))
    answered = 0
    for dcc, skills in by_dcc.items():
        with tempfile.TemporaryDirectory(prefix="dcc-lint-") as folder:
            host = _MockHost(Store(Path(folder, "state.db")))
            try:
                answered += await host.rehearse(dcc, skills, reviews)
            finally:
                await host.close()
    return answered


class _MockHost:
    def __init__(self, store: Store) -> None:
        self._id = str(uuid.uuid4())
        self._store = store
        self._gateway = Gateway("lint", "http://127.0.0.1:0", store, Policy(), self._receive)
        self._node = GatewayNode(self._gateway)

    async def close(self) -> None:
        await self._gateway.close()
        self._store.close()

    async def rehearse(self, dcc: str, skills: list[tuple[Review, Skill]], everything: list[Review]) -> int:
        try:
            hello = msgspec.convert({"dcc": dcc}, Hello)
        except msgspec.ValidationError:
            for review, _ in skills:
                review.note("error", review.key("dcc"), f"no application can be called `{dcc:.60}`")
            return 0
        host = self._join(hello, [review for review, _ in skills] + everything)
        answered = 0
        for review, skill in skills:
            if not skill.runs_in(dcc):
                review.note("error", review.key("products"), f"`products` leaves out its own `dcc`, `{skill.dcc}`")
            elif host.folders[skill.name] != review.folder.digest:
                review.note("warning", review.key("name"), f"an earlier skill is also called `{skill.name}`")
            elif self._loads(host, review, skill):
                calls = [(tool, given) for tool in skill.tools if (given := _arguments(review, tool)) is not None]
                answered += sum([await self._answers(host, review, *call) for call in calls])
        return answered

    def _join(self, hello: Hello, reviews: list[Review]) -> Instance:
        """The skills have been read, and nobody will search them, so they go past the gateway's catalog."""
        offered = {review.folder.digest: review.skill for review in reviews if review.skill}
        # A dependency that is not being checked may well be installed, so an empty skill stands in for it.
        absent = [("", Skill(name, "")) for skill in offered.values() for name in skill.depends]
        host = self._gateway.membership.hello(self._id, hello)
        host.toolset = Toolset(hello.dcc, [*offered.items(), *absent])
        host.folders = host.toolset.digests
        self._gateway.membership.resume(host)
        return host

    def _loads(self, host: Instance, review: Review, skill: Skill) -> bool:
        self._node.receive(Message(wire.HEARTBEAT, self._id, "", msgspec.msgpack.encode({})))
        try:
            host.activate(skill)
        except BusError as error:
            review.note("error", review.key("depends"), error.message)
            return False
        return True

    async def _answers(self, host: Instance, review: Review, tool: Tool, given: Json) -> bool:
        try:
            if tool.served_by:  # A mock has no window or process for the service to work on.
                return bool(self._gateway.stand_ins.service(tool.served_by))
            request = {"tool_slug": host.slug(tool.name), "arguments": given}
            response = await self._gateway.request("call", request, _CALLER)
            is_job = "dcc.job" in response.get("_meta", ())
            if is_job != (tool.execution == "async"):
                raise BusError("internal", f"It is declared {tool.execution}, but is not answered that way.")
            if is_job:
                job = self._gateway.dispatcher.calls.get(response["output"]["job_id"])
                if job is not None:
                    await self._gateway.dispatcher.sleep_on(job, 10)
            elif response["output"] != {"folder": review.folder.digest, "script": tool.script}:
                raise BusError("ambiguous", f"A tool of an earlier skill is also called {tool.name}.")
        except BusError as error:
            review.note("error", review.place(tool), f"tool `{tool.short_name}` cannot be called: {error.message}")
            return False
        return True

    def _receive(self, message: Message) -> None:
        if message.kind != wire.CALL:
            return
        params = msgspec.msgpack.decode(message.body)["params"]
        result = {"output": {key: params[key] for key in ("folder", "script")}}
        self._node.receive(Message(wire.REPLY, self._id, message.id, msgspec.msgpack.encode({"result": result})))


def _arguments(review: Review, tool: Tool) -> Json | None:
    """The first of the tool's examples that its schema accepts, or else arguments made up from the schema."""
    if validator := review.validators.get(msgspec.json.encode(tool.input_schema)):
        arguments.validators[tool] = validator  # The loader has compiled it, to check it.
    accepted = []
    for number, example in enumerate(tool.examples, 1):
        try:
            accepted.append(arguments.validate(tool, example["arguments"]))
        except BusError as error:
            review.note("error", review.place(tool, "call_examples"), f"example {number}: {error.message}")
    if accepted:
        return accepted[0]
    schema = tool.input_schema or {"type": "object"}
    try:
        return arguments.validate(tool, _sample(schema, schema, 0, MAX_SAMPLE_VALUES))
    except BusError:
        message = f"tool `{tool.short_name}` was not called: no arguments were found that fit; add `call_examples`"
        review.note("warning", review.place(tool, "input_schema"), message)
        return None


def _sample(rule: Any, root: Json, depth: int, room: int) -> Any:
    """A plain value that a schema of the usual sort accepts, made of at most about `room` values."""
    if not isinstance(rule, dict) or depth > MAX_SAMPLE_DEPTH or room < 1:
        return "a"
    if str(rule.get("$ref")).startswith("#/"):
        section, _, name = rule["$ref"][2:].partition("/")
        definitions = root.get(section)
        return _sample(definitions.get(name) if isinstance(definitions, dict) else None, root, depth + 1, room)
    offered = [rule[key] for key in ("const", "default") if rule.get(key) is not None]
    if depth and (offered := [*offered, *rule.get("enum", ()), *rule.get("examples", ())]):
        return offered[0]
    properties, required = rule.get("properties", {}), rule.get("required", [])
    for branch in [*rule.get("anyOf", ())[:1], *rule.get("oneOf", ())[:1]]:
        if isinstance(branch, dict):
            properties, required = properties | branch.get("properties", {}), required + branch.get("required", [])
            rule = branch | rule
    kind = rule.get("type", "object" if required else "string")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "object":
        names = list(dict.fromkeys([*required, *properties]))[
            : max(len(set(required)), int(rule.get("minProperties", 0)))
        ]
        return {name: _sample(properties.get(name), root, depth + 1, room // len(names)) for name in names}
    if kind == "array":
        count = min(int(rule.get("minItems", 0)), room)
        return [_sample(rule.get("items"), root, depth + 1, room // count) for _ in range(count)]
    if kind in ("number", "integer"):
        low = rule.get("minimum", rule.get("exclusiveMinimum", -1) + 1)
        return min(low, rule.get("maximum", low))
    return {"boolean": True, "null": None}.get(kind, "a" * min(int(rule.get("minLength", 1)), room))
