"""One MCP request as its handler sees it, whichever transport brought it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from msgspec import Struct

from dcc_bridges.mcp.protocol import CAPABILITIES_KEY, INVALID_PARAMS, MODERN, Json, RequestId, RpcError
from dcc_nodes.gateway.requests import Caller

JOB_AFTER_SECS = 50  # Clients cut a call at about 60 s.
TASKS = "io.modelcontextprotocol/tasks"


class Request(Struct, eq=False):
    id: RequestId
    method: str
    params: Json
    meta: Json
    version: str
    caller: Caller  # Its `instance_id` or `dcc` is what the endpoint names.
    session: str | None = None
    can_ask: bool = False  # Whether its client can put a question to the user.
    log_level: Any = None  # As the client gave it.
    notify: Callable[[Json], None] | None = None  # Sends a message ahead of the response, if the client can take one.
    on_lost: Callable[[], None] | None = None  # For when the stream of those messages breaks.

    @property
    def modern(self) -> bool:
        return self.version == MODERN

    @property
    def is_pinned(self) -> bool:
        return bool(self.caller.instance_id or self.caller.dcc)

    def refuse_cursor(self) -> None:
        if self.params.get("cursor"):  # Some clients never ask for a second page, so there is none.
            raise RpcError(INVALID_PARAMS, "This list has one page, and no cursor.")

    def declares(self, extension: str) -> bool:
        extensions = self.meta[CAPABILITIES_KEY].get("extensions") if self.modern else None
        return isinstance(extensions, dict) and extension in extensions

    def text(self, name: str) -> str:
        value = self.params.get(name)
        if not isinstance(value, str):
            raise RpcError(INVALID_PARAMS, f"{self.method} needs `{name}`, a string.")
        return value


class Surface(Protocol):
    """The tools of one kind of endpoint."""

    instructions: str

    async def list(self, request: Request) -> list[Json]: ...

    async def call(self, name: str, arguments: dict[str, Any], request: Request) -> Json: ...
