"""As much of an MCP client as the commands need. The official SDK takes longer to import than they take to run."""

import json
import os
from contextlib import suppress
from typing import NamedTuple, Self

from dcc_bridges.cli.invocation import Json
from dcc_bridges.cli.results import as_object
from dcc_bridges.mcp.protocol import LEGACY
from dcc_bridges.web.client import CONNECT_TIMEOUT_SECS, GatewayClient
from dcc_bus import __version__
from dcc_bus.errors import UNKNOWN, BusError


class Exchange(NamedTuple):
    request: Json
    status: int
    body: bytes
    response: Json

    def result(self) -> Json:
        started = self.request["method"] == "tools/call" and UNKNOWN
        error = as_object(self.response.get("error"))
        if "kind" in error:  # Refused before it reached MCP.
            raise BusError.from_dict(error)
        if error:
            raise BusError("mcp-error", str(error.get("message")), started, code=error.get("code"))
        if self.status != 200 or not isinstance(self.response.get("result"), dict):
            message = f"The answer to {self.request['method']} (HTTP {self.status}) is no JSON-RPC result."
            raise BusError("mcp-error", message, started)
        if self.response.get("id") != self.request["id"]:
            message = f"Transport desync: request {self.request['id']} got the answer to {self.response.get('id')}."
            raise BusError("mcp-error", message, started)
        return as_object(self.response["result"])


class McpClient:
    def __init__(self, gateway: GatewayClient, path: str = "/mcp", timeout: float | None = None) -> None:
        self._gateway, self._path, self._timeout = gateway, path, timeout
        self._headers = {"Accept": "application/json, text/event-stream"}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "Mcp-Session-Id" in self._headers:
            with suppress(BusError):
                self._gateway.exchange("DELETE", self._path, headers=self._headers)

    def initialize(self) -> Json:
        about = {"name": "dcc-mcp-cli", "version": __version__}
        offer = {"protocolVersion": LEGACY[0], "capabilities": {}, "clientInfo": about}
        result = self.send("initialize", offer).result()
        version = result.get("protocolVersion")
        if version not in LEGACY:
            raise BusError("mcp-error", f"The server speaks MCP {version}, not one of {', '.join(LEGACY)}.")
        if not all(isinstance(result.get(part), dict) for part in ("capabilities", "serverInfo")):
            raise BusError("mcp-error", "The answer to initialize lacks `capabilities` or `serverInfo`.")
        self._headers["MCP-Protocol-Version"] = str(version)
        notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        self._gateway.exchange("POST", self._path, notice, self._timeout or CONNECT_TIMEOUT_SECS, self._headers)
        return result

    def send(self, method: str, params: Json) -> Exchange:
        request = {"jsonrpc": "2.0", "id": os.urandom(8).hex(), "method": method, "params": params}
        status, headers, body = self._gateway.exchange("POST", self._path, request, self._timeout, self._headers)
        if "Mcp-Session-Id" in headers:
            self._headers["Mcp-Session-Id"] = headers["Mcp-Session-Id"]
        response: Json = {}
        with suppress(ValueError, RecursionError):
            is_stream = headers.get_content_type() == "text/event-stream"
            response = as_object(json.loads((_last_event(body) if is_stream else body).decode()))
        return Exchange(request, status, body, response)

    def call_tool(self, name: str, arguments: Json) -> Json:
        """Return what one of the gateway's four tools answers, with any image blocks as its `images`."""
        result = self.send("tools/call", {"name": name, "arguments": arguments}).result()
        text = next((block["text"] for block in result["content"] if block["type"] == "text"), "{}")
        try:
            payload = as_object(json.loads(text))
        except ValueError:
            payload = {"output": {"message": text}}
        if result.get("isError") and "kind" in as_object(payload.get("error")):
            raise BusError.from_dict(payload["error"])
        if result.get("isError"):
            payload["success"] = False
        blocks = [block for block in result["content"] if block["type"] == "image"]
        if blocks:
            payload["images"] = [{"mime_type": block["mimeType"], "data": block["data"]} for block in blocks]
        return payload


def _last_event(stream: bytes) -> bytes:
    """Notifications come first, and the response ends the stream."""
    events = b"\n".join(stream.splitlines()).split(b"\n\n")
    data = [b"\n".join(line[5:] for line in event.split(b"\n") if line.startswith(b"data:")) for event in events]
    return next((each for each in reversed(data) if each.strip()), b"")
