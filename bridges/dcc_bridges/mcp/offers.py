"""Resources, prompts and completion, which the gateway serves in nearly the shape that MCP wants."""

from __future__ import annotations

from msgspec.structs import replace

from dcc_bridges.encoding import to_json
from dcc_bridges.mcp import blocks, results
from dcc_bridges.mcp.host_tools import only_host
from dcc_bridges.mcp.pictures import MAX_RESULT_BYTES
from dcc_bridges.mcp.protocol import INVALID_PARAMS, RESOURCE_NOT_FOUND, Json, RpcError
from dcc_bridges.mcp.request import Request
from dcc_bridges.mcp.results import pick
from dcc_bus.errors import BusError
from dcc_nodes.gateway.gateway import Gateway
from dcc_nodes.gateway.offers.listing import LIST_PATIENCE_SECS


class Offers:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def resources(self, request: Request) -> Json:
        return {"resources": (await self._listing("resources", request)).get("resources", [])}

    async def templates(self, request: Request) -> Json:
        return {"resourceTemplates": (await self._listing("resources", request)).get("templates", [])}

    async def prompts(self, request: Request) -> Json:
        return {"prompts": (await self._listing("prompts", request)).get("prompts", [])}

    async def read(self, request: Request) -> Json:
        uri = request.text("uri")
        try:
            found = await self._ask("read_resource", {"uri": uri}, request)
        except BusError as error:
            if error.kind != "not-found":
                raise
            code = INVALID_PARAMS if request.modern else RESOURCE_NOT_FOUND
            raise RpcError(code, error.message, {"uri": uri}) from None
        if uri.startswith("artefact://") or len(to_json(found)) <= MAX_RESULT_BYTES:  # An artefact is asked for whole.
            return found
        preview = (await results.fitted(found["contents"][0]))[0]["content"][0]["text"]
        return {"contents": [{"uri": uri, "mimeType": "application/json", "text": preview}]}

    async def prompt(self, request: Request) -> Json:
        prompt = await self._ask("prompt", {"name": request.text("name"), **pick(request.params, "arguments")}, request)
        for message in prompt["messages"]:
            if not blocks.is_result({"content": [message["content"]]}):
                raise BusError("backend-error", "The prompt's tool returned content that is no MCP block.", True)
            message["content"] = blocks.for_version(message["content"], request.version)
        return prompt

    async def complete(self, request: Request) -> Json:
        return await self._ask("complete", pick(request.params, "ref", "argument"), request)

    async def _listing(self, method: str, request: Request) -> Json:
        request.refuse_cursor()
        try:
            return await self._ask(method, {}, request)
        except BusError:  # Its host is not there. A client that gets an error for a list gives up on the server.
            return {}

    async def _ask(self, method: str, params: Json, request: Request) -> Json:
        caller = request.caller
        if request.is_pinned:
            host, _ = await only_host(self._gateway, request, LIST_PATIENCE_SECS)
            caller = replace(caller, instance_id=host.id)
        return await self._gateway.request(method, params, caller)
