"""The MCP methods, apart from any transport. To serve another, add it to a table in `Server.__init__`."""

from __future__ import annotations

import logging
import math
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from dcc_bridges.encoding import from_json
from dcc_bridges.mcp import changes, elicitation, protocol, results, tasks
from dcc_bridges.mcp.four_tools import FourTools
from dcc_bridges.mcp.host_tools import HostTools
from dcc_bridges.mcp.offers import Offers
from dcc_bridges.mcp.protocol import INVALID_PARAMS, INVALID_REQUEST, LEGACY, Json, RpcError, notification
from dcc_bridges.mcp.request import JOB_AFTER_SECS, TASKS, Request, Surface
from dcc_bridges.mcp.sessions import WishList
from dcc_bus import __version__
from dcc_bus.errors import UNKNOWN, BusError
from dcc_nodes.gateway.gateway import Gateway
from dcc_nodes.gateway.requests import MAX_URI_CHARS
from dcc_nodes.host.context import LOG_LEVELS

log = logging.getLogger(__name__)

SERVER_INFO = {"name": "dcc-mcp", "version": __version__}
MAX_SUBSCRIPTIONS = 100
CACHEABLE = {
    "server/discover",
    "resources/read",
    "resources/templates/list",
    *(f"{name}/list" for name in protocol.LISTS),
}

_CALLERS_FAULT = ("bad-request", "not-found", "invalid-params", "ambiguous")

Handler = Callable[[Request], Awaitable[Json]]


class Server:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._four_tools = FourTools(gateway)
        self._host_tools = HostTools(gateway, self._four_tools)
        self._offers = offers = Offers(gateway)
        self.elicitation = elicitation.Elicitation()
        self.wishes = WishList(gateway.store)
        jobs = tasks.Tasks(gateway)
        both: dict[str, Handler] = {
            "tools/list": self._list_tools,
            "tools/call": self._call_tool,
            "resources/list": offers.resources,
            "resources/templates/list": offers.templates,
            "resources/read": offers.read,
            "prompts/list": offers.prompts,
            "prompts/get": offers.prompt,
            "completion/complete": offers.complete,
        }
        self._legacy: dict[str, Handler] = {
            **both,
            "initialize": self._initialize,
            "ping": _nothing,
            "logging/setLevel": self._set_log_level,
            "resources/subscribe": self._subscribe,
            "resources/unsubscribe": self._unsubscribe,
        }
        self._modern: dict[str, Handler] = {
            **both,
            "server/discover": self._discover,
            "subscriptions/listen": self._listen,
            "tasks/get": jobs.get,
            "tasks/update": jobs.update,
            "tasks/cancel": jobs.cancel,
        }

    async def answer(self, request: Request) -> Json:
        """Return the JSON-RPC response. Cancelling this cancels the request."""
        modern = request.version == protocol.MODERN
        try:
            handler = (self._modern if modern else self._legacy).get(request.method)
            if handler is None:
                message = f"There is no method {request.method[:100]!r} here in MCP {request.version}."
                raise RpcError(protocol.METHOD_NOT_FOUND, message)
            if (request.can_ask or "requestState" in request.params) and request.method in elicitation.METHODS:
                result = await self.elicitation.serve(request, handler)
            else:
                result = await handler(request)
        except RpcError as error:
            return error.response(request.id)
        except BusError as error:
            code = INVALID_PARAMS if error.kind in _CALLERS_FAULT else protocol.INTERNAL_ERROR
            return RpcError(code, error.message, error.to_dict()).response(request.id)
        except Exception as error:
            log.exception("%s failed", request.method)
            failure = BusError("internal", f"The gateway failed: {error!r}", UNKNOWN)
            return RpcError(protocol.INTERNAL_ERROR, failure.message, failure.to_dict()).response(request.id)
        if modern and result.setdefault("resultType", "complete") == "complete" and request.method in CACHEABLE:
            result |= {"ttlMs": 0, "cacheScope": "private"}
        return {"jsonrpc": "2.0", "id": request.id, "result": result}

    async def watch(self, request: Request, missed: Iterable[str]) -> None:
        """Serve a legacy client's GET stream, until cancelled."""

        def uris() -> set[str]:
            return self.wishes[request.session].uris if request.session in self.wishes else set()

        await changes.watch(self._gateway, request, self._changing_lists(request), uris, missed=missed)

    def _changing_lists(self, request: Request) -> dict[str, changes.Listing]:
        async def resources(request: Request) -> object:
            if not request.is_pinned:
                return await self._gateway.resources.version(request.caller)
            return await self._offers.resources(request), await self._offers.templates(request)

        lists: dict[str, changes.Listing] = {"resources": resources, "prompts": self._offers.prompts}
        return {"tools": self._host_tools.list, **lists} if request.is_pinned else lists

    def _surface(self, request: Request) -> Surface:
        return self._host_tools if request.caller.instance_id or request.caller.dcc else self._four_tools

    def _about(self, request: Request) -> Json:
        capabilities: Json = {
            "tools": {"listChanged": request.is_pinned},
            "resources": {"listChanged": True, "subscribe": True},
            "prompts": {"listChanged": True},
            "completions": {},
            "logging": {},
            "experimental": {"dcc-mcp": {"compactResponses": {"formats": ["json", "toon"]}}},
        }
        if request.modern:
            capabilities["extensions"] = {TASKS: {}}
        return {"capabilities": capabilities, "instructions": self._surface(request).instructions}

    async def _initialize(self, request: Request) -> Json:
        asked = request.text("protocolVersion")
        request.version = asked if asked in LEGACY else LEGACY[0]
        return {"protocolVersion": request.version, "serverInfo": SERVER_INFO, **self._about(request)}

    async def _discover(self, request: Request) -> Json:
        meta = {"io.modelcontextprotocol/serverInfo": SERVER_INFO}
        return {"supportedVersions": protocol.VERSIONS, "_meta": meta, **self._about(request)}

    async def _listen(self, request: Request) -> Json:
        wanted = request.params.get("notifications")
        if not isinstance(wanted, dict):
            raise RpcError(INVALID_PARAMS, "subscriptions/listen needs `notifications`, an object.")
        if request.notify is None:
            raise RpcError(INVALID_REQUEST, "subscriptions/listen needs `Accept: text/event-stream`.")
        meta = {protocol.SUBSCRIPTION_KEY: request.id}
        lists = {name: each for name, each in self._changing_lists(request).items() if wanted.get(f"{name}ListChanged")}
        agreed: Json = {f"{name}ListChanged": True for name in lists}
        if uris := _checked_uris(wanted.get("resourceSubscriptions") or []):
            agreed["resourceSubscriptions"] = uris
        opening = notification("notifications/subscriptions/acknowledged", {"_meta": meta, "notifications": agreed})
        await changes.watch(self._gateway, request, lists, lambda: uris, opening)
        return {"_meta": meta}

    async def _subscribe(self, request: Request) -> Json:
        async with self.wishes.changing(request.session) as wishes:
            wishes.uris.update(_checked_uris([*wishes.uris | {request.text("uri")}]))
        return {}

    async def _unsubscribe(self, request: Request) -> Json:
        async with self.wishes.changing(request.session) as wishes:
            wishes.uris.discard(request.text("uri"))
        return {}

    async def _set_log_level(self, request: Request) -> Json:
        async with self.wishes.changing(request.session) as wishes:
            wishes.log_level = _checked_level(request.text("level"))
        return {}

    async def _list_tools(self, request: Request) -> Json:
        request.refuse_cursor()
        return {"tools": await self._surface(request).list(request)}

    async def _call_tool(self, request: Request) -> Json:
        name, arguments, caller = request.text("name"), request.params.get("arguments"), request.caller
        if isinstance(arguments, str):  # Some clients send them as JSON text.
            arguments = from_json(arguments.strip().encode() or b"{}")
        if arguments is not None and not isinstance(arguments, dict):
            raise RpcError(INVALID_PARAMS, "`arguments` must be an object.")
        caller.job_after_secs = JOB_AFTER_SECS
        if request.notify is not None and "progressToken" in request.meta:
            caller.on_progress = _progress_reporter(request)
        if request.log_level is not None:
            caller.on_log = _log_reporter(request, _checked_level(request.log_level))
        try:
            return await self._surface(request).call(name, arguments or {}, request)
        except BusError as error:  # As a result, because the model reads those and can correct itself.
            return results.refusal(error)
        finally:
            caller.on_progress = caller.on_log = None  # They hold the request, which a job would keep alive.


async def _nothing(_: Request) -> Json:
    return {}


def _checked_uris(uris: Any) -> list[str]:
    is_short_list = isinstance(uris, list) and len(uris) <= MAX_SUBSCRIPTIONS
    if not is_short_list or not all(isinstance(uri, str) and len(uri) <= MAX_URI_CHARS for uri in uris):
        message = f"A client subscribes to at most {MAX_SUBSCRIPTIONS} URIs, of up to {MAX_URI_CHARS} characters."
        raise RpcError(INVALID_PARAMS, message)
    return list(uris)


def _checked_level(level: Any) -> str:
    if level not in LOG_LEVELS:
        raise RpcError(INVALID_PARAMS, f"A log level is one of: {', '.join(LOG_LEVELS)}.")
    return str(level)


def _log_reporter(request: Request, lowest: str) -> Callable[[str, str], None]:
    def report(level: str, message: str) -> None:
        if request.notify is not None and request.log_level and level in LOG_LEVELS[LOG_LEVELS.index(lowest) :]:
            request.notify(notification("notifications/message", {"level": level, "data": message}))

    return report


def _progress_reporter(request: Request) -> Callable[[Json], None]:
    highest = -math.inf

    def report(progress: Json) -> None:
        nonlocal highest
        token = protocol.id_of(request.meta, "progressToken")
        # MCP's progress only rises; a batch's starts again with each tool.
        if request.notify is not None and token is not None and highest < progress["current"] < math.inf:
            highest = progress["current"]
            params = {"progressToken": token, "progress": highest}
            if progress["total"] is not None and math.isfinite(progress["total"]):
                params["total"] = progress["total"]
            if progress["message"]:
                params["message"] = progress["message"]
            request.notify(notification("notifications/progress", params))

    return report
