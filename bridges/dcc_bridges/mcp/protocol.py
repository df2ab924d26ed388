"""JSON-RPC as MCP uses it, in both eras. No I/O, and nothing slow to import: the stdio relay shares it."""

from __future__ import annotations

import base64
from typing import Any, NamedTuple

Json = dict[str, Any]
RequestId = str | int

MODERN = "2026-07-28"
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26")
BATCHING = "2025-03-26"  # The only revision with batches, and the one meant when a client names none.
VERSIONS = (MODERN, *LEGACY)

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"

LISTS = ("tools", "resources", "prompts")

VERSION_HEADER = "MCP-Protocol-Version"
SESSION_HEADER = "Mcp-Session-Id"
RELAY_HEADER = "x-dcc-mcp-relay"  # Names a stdio relay, for which closing a connection is a cancel in either era.

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
RESOURCE_NOT_FOUND = -32002  # Legacy only.
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022

_ID_TYPES = (int, str)
_NAMED_BY = {
    **dict.fromkeys(("tools/call", "prompts/get"), "name"),
    "resources/read": "uri",
    **dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId"),
}


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: Json | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data

    def response(self, request_id: RequestId | None, version: str = BATCHING) -> Json:
        error: Json = {"code": self.code, "message": self.message}
        if self.data is not None:
            error["data"] = self.data
        if request_id is None and version >= "2025-11-25":  # From then on an unreadable id is left out, not null.
            return {"jsonrpc": "2.0", "error": error}
        return {"jsonrpc": "2.0", "id": request_id, "error": error}


class Message(NamedTuple):
    id: RequestId | None  # None: a notification.
    method: str
    params: Json
    meta: Json


def id_of(message: Any, key: str = "id") -> RequestId | None:
    value = message.get(key) if isinstance(message, dict) else None
    return value if type(value) in _ID_TYPES else None


def read(message: Any) -> Message | None:
    """Return a request or notification, or None for a client's response."""
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        raise RpcError(INVALID_REQUEST, 'A message is a JSON object with "jsonrpc": "2.0".')
    method, request_id = message.get("method"), message.get("id")
    if not isinstance(method, str):
        if "method" not in message and ("result" in message or "error" in message):
            return None
        raise RpcError(INVALID_REQUEST, "`method` must be a string.")
    if type(request_id) not in _ID_TYPES and "id" in message:
        raise RpcError(INVALID_REQUEST, "`id` must be a string or an integer.")
    params = message.get("params")
    if params is None:
        return Message(request_id, method, {}, {})
    if not isinstance(params, dict):
        raise RpcError(INVALID_PARAMS if isinstance(params, list) else INVALID_REQUEST, "`params` must be an object.")
    meta = params.get("_meta")
    if meta is not None and not isinstance(meta, dict):
        raise RpcError(INVALID_PARAMS, "`params._meta` must be an object.")
    return Message(request_id, method, params, meta or {})


def unsupported(version: str) -> RpcError:
    data = {"supported": VERSIONS, "requested": version[:100]}
    return RpcError(UNSUPPORTED_VERSION, f"The protocol version {version[:100]!r} is not served here.", data)


def routing_headers(message: Message) -> dict[str, str]:
    """What a modern request repeats in its headers."""
    name = message.params.get(_NAMED_BY[message.method]) if message.method in _NAMED_BY else None
    values = {VERSION_HEADER: message.meta.get(VERSION_KEY), "Mcp-Method": message.method, "Mcp-Name": name}
    return {header: value for header, value in values.items() if isinstance(value, str)}


def encode_header(value: str) -> str:
    if value.isascii() and value.isprintable() and value == value.strip() and not value.startswith("=?base64?"):
        return value
    return f"=?base64?{base64.b64encode(value.encode()).decode()}?="


def decode_header(value: str | None) -> str | None:
    if value is None or not (value.startswith("=?base64?") and value.endswith("?=")):
        return value
    try:
        return base64.b64decode(value[9:-2], validate=True).decode()
    except ValueError:
        return None


def notification(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}
