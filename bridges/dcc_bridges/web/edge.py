"""What every HTTP route shares: admission, reading bodies, errors, event streams, and the count of open requests."""

from __future__ import annotations

import asyncio
import functools
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any, cast

from aiohttp import web
from multidict import istr

from dcc_bridges.encoding import from_json, to_json
from dcc_bridges.web import rights
from dcc_bridges.web.admission import Admission
from dcc_bridges.web.connection import Connection, HttpRequest, SmallJson
from dcc_bus.errors import UNKNOWN, BusError
from dcc_bus.wakeful import Wakeful
from dcc_nodes import limits
from dcc_nodes.gateway.access.grants import OWNER
from dcc_nodes.gateway.requests import Caller

log = logging.getLogger(__name__)

SMALL_BODY_BYTES = 1 << 20
KEEP_ALIVE_SECS = 15
MAX_RESOLVED_PATHS = 64

_REQUEST_ID, _AGENT_ID, _SESSION_ID, _TRACE, _LINK = map(
    istr, ("X-Request-Id", "x-dcc-mcp-agent-id", "x-dcc-mcp-agent-session-id", "traceparent", "x-dcc-mcp-caller")
)
_HEALTH_PATHS = ("/health", "/v1/healthz")
_STATUS = {
    **dict.fromkeys(("bad-request", "invalid-params", "invalid-feedback"), 400),
    "unauthorized": 401,
    **dict.fromkeys(("forbidden", "policy-denied"), 403),
    **dict.fromkeys(("unknown-slug", "not-found"), 404),
    "method-not-allowed": 405,
    **dict.fromkeys(("ambiguous", "skill-not-loaded", "request-id-conflict", "undo-unsupported", "cancelled"), 409),
    **dict.fromkeys(("instance-conflict", "local-edits", "in-use"), 409),
    "result-expired": 410,
    "too-large": 413,
    "throttled": 429,
    **dict.fromkeys(("backend-error", "invalid-manifest"), 502),
    **dict.fromkeys(("not-ready", "host-busy"), 503),
    "timeout": 504,
    "storage-failed": 507,
}
_OFFLINE_STATUS = {"never-registered": 404, "unreachable": 503}

Handler = Callable[[HttpRequest], Awaitable[web.StreamResponse]]
Route = tuple[str, str, Handler]  # With its verb and path.
SendEvent = Callable[..., Awaitable[None]]


def status_of(error: BusError) -> int:
    if error.kind == "instance-offline":
        return _OFFLINE_STATUS.get(error.details.get("previous_status", ""), 410)
    return _STATUS.get(error.kind, 500)


def json_response(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.StreamResponse:
    """The caller must have made the headers' values safe to send."""
    body = to_json(value)
    if status != 200 or len(body) > SMALL_BODY_BYTES:
        return web.Response(body=body, status=status, headers=headers, content_type="application/json")
    return SmallJson(body, "".join(map("%s: %s\r\n".__mod__, headers.items())).encode() if headers else b"")


def error_response(error: BusError, flat: bool = False) -> web.StreamResponse:
    """`flat` repeats the error's fields at the top, where clients of one instance look for them."""
    status = status_of(error)
    fields = error.to_dict() | {"retryable": status in (429, 503) and not error.started}
    response = json_response(fields | {"error": fields} if flat else {"error": fields}, status)
    if "retry_after_secs" in error.details:
        response.headers["Retry-After"] = str(error.details["retry_after_secs"])
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def caller_of(request: HttpRequest, via: str) -> Caller:
    headers = request.headers
    caller = Caller(via, request.protocol)
    if _REQUEST_ID in headers:
        caller.request_id = _checked_id(headers[_REQUEST_ID])
    if _SESSION_ID in headers:
        caller.session_id = _checked_id(headers[_SESSION_ID])
    if _AGENT_ID in headers:
        caller.agent_id = _checked_id(headers[_AGENT_ID])
    elif link := headers.get(_LINK):
        caller.link = ascii(link[: limits.MAX_ID_CHARS])
    caller.traceparent = headers.get(_TRACE)
    if (grant := request.grant) is not OWNER:
        caller.grant, caller.principal, caller.base_url = grant, grant.principal, request.base_url
    return caller


def _checked_id(name: str) -> str | None:
    if len(name) > limits.MAX_ID_CHARS or not name.isprintable():
        raise BusError("bad-request", f"An id in a header is up to {limits.MAX_ID_CHARS} printable characters.")
    return name or None


class Edge:
    def __init__(self, admission: Admission, webhooks: Handler) -> None:
        self.serving = 0  # Requests that a client is waiting on.
        self.listening = 0  # Streams that a client can open again without loss.
        self.active_at = time.monotonic()
        self.closing = False
        self._admission = admission
        self._admin_path = ""
        self._public_routes: dict[str, Handler] = {}
        self._guests: dict[asyncio.Task[Any], HttpRequest] = {}  # Their requests under way.
        self._webhooks = webhooks
        self._large_bytes = 0
        self._wakeful = Wakeful()
        self._loop = asyncio.get_running_loop()
        self._server = web.Server(self._handle, request_factory=functools.partial(HttpRequest, loop=self._loop))
        self._router = web.UrlDispatcher()
        self._plain_routes: dict[tuple[str, str], Handler] = {}
        self._resolved: dict[tuple[str, str], web.UrlMappingMatchInfo] = {}

    def open(self, routes: list[Route], public: Sequence[Route] = (), admin_path: str = "/admin") -> None:
        """Route without an aiohttp application, whose layers would cost a tenth of a call.

        `public` routes are plain GETs that need no token, so they must show nothing of this gateway.
        """
        self._admin_path = admin_path
        self._public_routes = {path: handler for verb, path, handler in public if verb == "GET"}
        self._plain_routes = {(verb, path): handler for verb, path, handler in routes if "{" not in path}
        for verb, path, handler in (*routes, *public):
            self._router.add_route(verb, path, cast(Any, handler))

    def pinned_server(self, instance_id: str) -> web.Server:
        """For a port that serves one instance: each path there stands for the same path under its `mcp_url`."""

        def pinned_request(message: Any, *rest: Any) -> HttpRequest:
            path, query = message.url.raw_path, message.url.raw_query_string
            if path not in _HEALTH_PATHS:
                path = f"/mcp/{instance_id}{'' if path in ('/mcp', '/mcp/') else path}"
                url = type(message.url).build(path=path, query_string=query, encoded=True)
                message = message._replace(path=str(url), url=url)
            return HttpRequest(message, *rest, loop=self._loop)  # type: ignore[misc]

        return web.Server(self._handle, request_factory=pinned_request)

    def new_connection(self, server: web.Server | None = None, admission: Admission | None = None) -> Connection:
        server = server or self._server
        connection = Connection(server, loop=self._loop, access_log=cast(Any, None), auto_decompress=False)
        connection.admission = admission or self._admission
        return connection

    def cut_off(self, principal: str) -> None:
        """End a guest's open requests and streams."""
        for task, request in list(self._guests.items()):
            if request.grant.principal == principal:
                task.cancel()
                if request.transport is not None:
                    request.transport.abort()

    async def close(self) -> None:
        self._server.pre_shutdown()
        await self._server.shutdown(0.05)

    async def _handle(self, request: Any) -> web.StreamResponse:
        connection = request.protocol
        connection.abandons = asyncio.current_task(self._loop)
        self.serving += 1
        self._wakeful.on_request()
        try:
            if connection.transport is None:
                raise ConnectionResetError
            handler = self._plain_routes.get((request.method, request.raw_path))
            if handler is None:
                if request.raw_path.startswith("/webhooks/"):  # They admit by signature, and reach no other route.
                    return await self._webhooks(request)
                if request.method == "GET" and request.path in self._public_routes:
                    connection.admission.check_site(request)
                    return await self._public_routes[request.path](request)
            if not connection.admission.admits(request):
                await connection.admission.check_connection(request)
            if handler is None:
                found = self._resolved.get((request.method, request.raw_path)) or await self._resolve(request)
                request.match_info, handler = found, cast(Handler, found.handler)
            if request.grant is OWNER:
                response = await handler(request)
            else:
                response = await self._serve_guest(request, handler)
        except BusError as error:
            response = error_response(error)
        except web.HTTPMethodNotAllowed as refusal:
            message = f"{request.path} takes {' or '.join(sorted(refusal.allowed_methods))}."
            response = error_response(BusError("method-not-allowed", message))
            response.headers["Allow"] = refusal.headers["Allow"]
        except web.HTTPNotFound:
            response = error_response(BusError("not-found", f"There is no route {request.path[:200]}."))
        except ConnectionError:
            response = web.Response(status=499)  # The client has left, and will not read it.
        except Exception as error:
            log.exception("%s %s failed", request.method, request.path)
            response = error_response(BusError("internal", f"The gateway failed: {error!r}", UNKNOWN))
        finally:
            connection.abandons = None
            self.serving -= 1
            self.active_at = time.monotonic()
            self._wakeful.on_answer()
        if self.closing:
            response.force_close()
        return response

    async def _serve_guest(self, request: HttpRequest, handler: Handler) -> web.StreamResponse:
        pattern, found = request.raw_path, request.match_info
        if isinstance(found, web.UrlMappingMatchInfo):
            if found.route.resource is None:  # Its handler only raises 404 or 405.
                return await handler(request)
            pattern = found.route.resource.canonical
        rights.check(request.grant, rights.right_for(pattern, self._admin_path), request.method)
        task = cast(asyncio.Task[Any], asyncio.current_task())
        self._guests[task] = request
        try:
            return await handler(request)
        finally:
            del self._guests[task]

    async def _resolve(self, request: Any) -> web.UrlMappingMatchInfo:
        """The calls to one instance all have one path, and the router would try twenty patterns for each."""
        found = await self._router.resolve(request)
        if request.method == "POST" and found.http_exception is None:
            if len(self._resolved) >= MAX_RESOLVED_PATHS:
                self._resolved.clear()
            self._resolved[request.method, request.raw_path] = found
        return found

    async def read_json(self, request: HttpRequest, if_empty: Any = None) -> Any:
        size = request.content_length
        if size is not None and size <= SMALL_BODY_BYTES:
            content = request.content
            body = await content.readany()
            if len(body) < size:
                body += await content.read()
        else:
            body = await self._read_large(request)
        return from_json(body) if body and not body.isspace() else if_empty

    async def _read_large(self, request: HttpRequest) -> bytes:
        chunks: list[bytes] = []
        size = 0
        try:
            while max(size, request.content_length or 0) <= limits.MAX_REQUEST_BYTES:
                if self._large_bytes > 2 * limits.MAX_REQUEST_BYTES:
                    raise BusError("host-busy", "Too many large requests are arriving at once. Try again.")
                chunk = await request.content.readany()
                if not chunk:
                    return b"".join(chunks)
                chunks.append(chunk)
                size += len(chunk)
                self._large_bytes += len(chunk)
        finally:
            self._large_bytes -= size
        raise BusError("too-large", f"A request has at most {limits.MAX_REQUEST_BYTES >> 20} MiB. Pass a file's path.")

    @contextmanager
    def reopenable(self) -> Iterator[None]:
        """Mark a request as one that a restart need not wait for."""
        self.serving, self.listening = self.serving - 1, self.listening + 1
        try:
            yield
        finally:
            self.serving, self.listening = self.serving + 1, self.listening - 1


@asynccontextmanager
async def event_stream(request: HttpRequest, response: web.StreamResponse) -> AsyncIterator[SendEvent]:
    """Turn a response into server-sent events, and give a function that sends one value as JSON."""

    async def send(value: Any, event: str = "message") -> None:
        await response.write(b"event: %s\ndata: %s\n\n" % (event.encode(), to_json(value)))

    async def keep_alive() -> None:
        while True:
            await asyncio.sleep(KEEP_ALIVE_SECS)
            await response.write(b":\n\n")

    response.headers.update(
        {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    )
    await response.prepare(request)
    pings = asyncio.create_task(keep_alive())
    pings.add_done_callback(lambda task: task.cancelled() or task.exception())
    try:
        yield send
    finally:
        pings.cancel()
