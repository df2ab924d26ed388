"""A plug-in as a bridge's backend, however it is reached: its methods are tools, announced or named by a skill."""

from __future__ import annotations

import asyncio
import uuid
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from dcc_bridges.bridge import skills
from dcc_bridges.bridge.exchange import Exchange, Json
from dcc_bridges.bridge.node import BridgeNode
from dcc_bridges.bridge.offer import Action, Offer, dcc_name, free_name
from dcc_bridges.bridge.process import own_process
from dcc_bridges.mcp.protocol import METHOD_NOT_FOUND
from dcc_bus.errors import UNKNOWN, BusError
from dcc_nodes.gateway.hosts.instance import Text
from dcc_nodes.host.results import skill_error
from dcc_skills.manifest import Reader
from dcc_skills.source import Source

CANCELLED = -32800
_ERRORS = {-32602: "invalid_params", -32001: "no_active_document"}


@dataclass(frozen=True)
class Options:
    app: str | None  # In place of the name that a plug-in gives itself.
    skill_paths: list[str]
    timeout_secs: float


class Scene(msgspec.Struct):
    scene: Text | None = None
    documents: list[Text] = []


class Tools(msgspec.Struct):
    tools: list[str | Json] = []


class Capabilities(Tools):
    cancel: bool = False


class Hello(Scene, kw_only=True):
    client: Text
    version: Text = ""
    dcc_version: Text | None = None
    capabilities: Capabilities | None = None


def read(what: str, value: object, shape: Any) -> Any:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise BusError("bad-request", f"The plug-in's {what} cannot be read: {error}.") from None


class Plugin(ABC):
    def __init__(self, hello: Hello, options: Options) -> None:
        self.capabilities = hello.capabilities or Capabilities()
        self._skill_paths = options.skill_paths
        about = {"display_name": hello.client, "version": hello.dcc_version, "adapter_version": hello.version or None}
        facts = {"dcc": dcc_name(options.app or hello.client), **about, **own_process()}
        self.name = f"The {facts['dcc']} plug-in"
        self.node = BridgeNode(str(uuid.uuid4()), self, facts, options.timeout_secs)
        self.show(hello)

    @abstractmethod
    async def ask(self, request: Json, exchange: Exchange) -> Json:
        """Send it once, and return the answer."""

    async def cancel(self, exchange: Exchange) -> bool:
        """A plug-in answers every request, so only its answer tells how one ended."""
        return False

    def show(self, scene: Scene) -> None:
        self.node.facts |= {"scene": scene.scene, "documents": scene.documents[:1000]}

    def announce(self, tools: list[str | Json]) -> None:
        if tools != self.capabilities.tools:
            self.capabilities.tools = tools
            self.node.refresh_soon()

    async def offer(self, dcc: str) -> Offer:
        offer = Offer(dcc)
        names: set[str] = set()
        for tool in self.capabilities.tools:
            entry: Json = {"name": tool} if isinstance(tool, str) else tool
            method = entry.get("method") or entry.get("name")
            if not isinstance(method, str) or not isinstance(entry.get("name"), str):
                raise BusError("bad-request", f"{self.name} announced a tool whose `name` or `method` is not text.")
            names.add(name := free_name(entry["name"], names))
            offer.add_tool(entry | {"name": name}, partial(self._call, method))
        await asyncio.to_thread(skills.add_to, offer, self._skill_paths, self._actions_of)
        return offer

    def _actions_of(self, announced: Json) -> dict[str, Action] | None:
        """A plug-in's skill has no scripts: each tool names a `method`."""
        source = Source(announced)
        tools = () if source.scripts else Reader(source).read().tools
        if source.scripts or any(tool.script for tool in tools):
            return None
        return {tool.short_name: partial(self._call, tool.method) for tool in tools if tool.method}

    async def _call(self, method: str, arguments: Json, exchange: Exchange) -> Any:
        answer = await self.ask(exchange.request(method, arguments), exchange)
        fault = answer.get("error")
        if fault is None:
            return answer.get("result")  # A JavaScript function that returns nothing leaves no key.
        if not isinstance(fault, dict) or type(code := fault.get("code")) not in (int, float):
            raise BusError("backend-error", f"{self.name} answered with an error that has no code.", UNKNOWN)
        if code == METHOD_NOT_FOUND:
            raise BusError("backend-error", f"{self.name} has no method {method}.")
        if code == CANCELLED:
            raise BusError("cancelled", f"{self.name} stopped the call.", True)
        details = {key: fault[key] for key in ("code", "data") if key in fault}
        return skill_error(f"{fault.get('message')!s:.4000}", _ERRORS.get(fault["code"], "host_error"), **details)
