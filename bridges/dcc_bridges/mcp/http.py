"""Streamable HTTP for both eras."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web
from multidict import istr

from dcc_bridges.mcp import protocol, sessions
from dcc_bridges.mcp.outbox import Outbox
from dcc_bridges.mcp.protocol import (
    BATCHING,
    INVALID_PARAMS,
    INVALID_REQUEST,
    LEGACY,
    MODERN,
    VERSION_KEY,
    Json,
    Message,
    RequestId,
    RpcError,
)
from dcc_bridges.mcp.request import Request
from dcc_bridges.mcp.server import Server
from dcc_bridges.mcp.sessions import Session
from dcc_bridges.web.connection import HttpRequest
from dcc_bridges.web.edge import Edge, Route, caller_of, json_response
from dcc_bus.errors import BusError
from dcc_nodes.gateway.gateway import Gateway

VERSION_HEADER, SESSION_HEADER, RELAY_HEADER = map(
    istr, (protocol.VERSION_HEADER, protocol.SESSION_HEADER, protocol.RELAY_HEADER)
)
MAX_BATCH_MESSAGES = 100
MAX_ENDED_SESSIONS = 256
MAX_LINK_CHARS = 43  # Enough for the random part of a session's id.

_MODERN_STATUS = {protocol.METHOD_NOT_FOUND: 404, protocol.INTERNAL_ERROR: 200}


class Mcp:
    def __init__(self, gateway: Gateway, edge: Edge) -> None:
        self._server = Server(gateway)
        self._edge = edge
        self._running: dict[asyncio.Task[Any], tuple[str | None, RequestId]] = {}  # With their sessions and ids.
        self._ended: deque[str] = deque(maxlen=MAX_ENDED_SESSIONS)

    def routes(self) -> list[Route]:
        paths = ("/mcp", "/mcp/", "/mcp/dcc/{dcc}", "/mcp/{instance_id:[0-9a-zA-Z-]{4,64}}")
        verbs = {"POST": self._post, "GET": self._get, "DELETE": self._delete}
        return [(verb, path, handler) for path in paths for verb, handler in verbs.items()]

    async def _post(self, http: HttpRequest) -> web.StreamResponse:
        body = None
        try:
            body = await self._read(http)
            if isinstance(body, list):
                return await self._batch(http, body)
            request = self._accept(http, body)
        except RpcError as error:
            return _refusal(http, error, protocol.id_of(body))
        if request is None:
            return web.Response(status=202)
        if request.method == "subscriptions/listen":
            with self._edge.reopenable():
                return await self._stream(http, request)
        if request.can_ask or request.log_level or "progressToken" in request.meta:
            return await self._stream(http, request)
        return _respond(request, await self._answer(http, request))

    async def _get(self, http: HttpRequest) -> web.StreamResponse:
        if http.headers.get(VERSION_HEADER) == MODERN or not _takes_events(http):
            raise web.HTTPMethodNotAllowed("GET", ["POST"])
        try:
            request = self._request(http, Message("", "listen", {}, {}), self._session(http))
        except RpcError as error:
            return _refusal(http, error)
        # The relay announces these itself.
        missed = () if RELAY_HEADER in http.headers else self._server.wishes.missed(request.session)
        outbox = Outbox(http, request)
        outbox.open()
        try:
            with self._edge.reopenable():
                return await outbox.finish(await self._unless_cancelled(request, self._server.watch(request, missed)))
        finally:
            outbox.close()

    async def _delete(self, http: HttpRequest) -> web.StreamResponse:
        session = _session_key(http)
        if relay := http.headers.get(RELAY_HEADER):
            self._server.elicitation.on_client_gone(relay)
            return web.Response(status=204)
        if session is None or http.headers.get(VERSION_HEADER) == MODERN:
            raise web.HTTPMethodNotAllowed("DELETE", ["POST"])
        try:
            self._session(http)
        except RpcError as error:
            return _refusal(http, error)
        self._ended.append(session)
        self._server.wishes.forget(session)
        self._cancel(lambda owner, _: owner == session)
        return web.Response(status=204)

    async def _read(self, http: HttpRequest) -> Any:
        try:
            body = await self._edge.read_json(http, if_empty=...)
        except BusError as error:
            if error.kind != "bad-request":
                raise
            raise RpcError(protocol.PARSE_ERROR, error.message) from None
        if body is ...:
            raise RpcError(protocol.PARSE_ERROR, "The request holds no message.")
        return body

    def _accept(self, http: HttpRequest, body: Any) -> Request | None:
        """Return the request to answer. Anything else is dealt with here."""
        message = protocol.read(body)
        if message is None:
            self._server.elicitation.on_response(body)
            return None
        meta = message.meta
        if message.method == "initialize" and VERSION_KEY not in meta:
            client = sessions.NO_SESSION
        elif VERSION_KEY in meta or http.headers.get(VERSION_HEADER) == MODERN:
            if message.id is not None:
                _check_modern(http, message)
            can_ask = sessions.shows_forms(meta.get(protocol.CAPABILITIES_KEY))
            client = Session(MODERN, can_ask, sessions.name_in(meta.get(protocol.CLIENT_KEY)))
        else:
            client = self._session(http)
        if message.id is not None:
            return self._request(http, message, client)
        session = _session_key(http)
        # Without a session nothing says whose request is meant, and every client counts from 1.
        if message.method == "notifications/cancelled" and session is not None:
            meant = session, protocol.id_of(message.params, "requestId")
            self._cancel(lambda *key: key == meant)
        return None

    def _cancel(self, is_meant: Callable[[str | None, RequestId], bool]) -> None:
        for task in [task for task, key in self._running.items() if is_meant(*key)]:
            del self._running[task]
            task.cancel()

    def _session(self, http: HttpRequest) -> Session:
        stated, session_id = http.headers.get(VERSION_HEADER), http.headers.get(SESSION_HEADER)
        if stated is not None and stated not in LEGACY:
            raise protocol.unsupported(stated)
        session = sessions.NO_SESSION if session_id is None else sessions.read_id(session_id)
        if session is None or (self._ended and _session_key(http) in self._ended):
            raise _SessionEnded(INVALID_REQUEST, "This session has ended. Send `initialize` again.")
        return session if stated is None or stated == session.version else session._replace(version=str(stated))

    def _request(self, http: HttpRequest, message: Message, client: Session) -> Request:
        request_id, method, params, meta = message
        assert request_id is not None
        caller, place, headers = caller_of(http, "mcp"), http.match_info, http.headers
        session = log_level = None
        if client.version == MODERN:
            log_level = meta.get(protocol.LOG_LEVEL_KEY)
        elif SESSION_HEADER in headers:
            session = _session_key(http)
            log_level = (wishes := self._server.wishes.get(session)) and wishes.log_level
        link = headers.get(RELAY_HEADER) or session
        caller.client = link or caller.client
        if caller.agent_id is None:
            caller.agent_id, caller.link = client.name, link[:MAX_LINK_CHARS] if link else caller.link or ""
        caller.request_id = None  # An MCP client's headers are set once, for all of its calls.
        caller.interrupts = True
        if meta and isinstance(meta.get("traceparent"), str):
            caller.traceparent = meta["traceparent"]
        if place:
            caller.instance_id, caller.dcc = place.get("instance_id"), place.get("dcc", "").lower() or None
        return Request(request_id, method, params, meta, client.version, caller, session, client.can_ask, log_level)

    def _answer(self, http: HttpRequest, request: Request) -> Awaitable[Json | None]:
        if request.version == MODERN:
            return self._server.answer(request)
        if RELAY_HEADER not in http.headers:
            http.connection.abandons = None  # In this era a client that leaves has not cancelled.
        if request.session is None:
            return self._server.answer(request)
        return self._unless_cancelled(request, self._server.answer(request))

    async def _unless_cancelled(self, request: Request, work: Awaitable[Json | None]) -> Json | None:
        """Return None if the request's own session cancels it, or ends."""
        task = asyncio.current_task()
        assert task is not None
        self._running[task] = request.session, request.id
        try:
            return await work
        except asyncio.CancelledError:
            if task in self._running:  # Not by its client's notification.
                raise
            task.uncancel()
            return None
        finally:
            self._running.pop(task, None)

    async def _stream(self, http: HttpRequest, request: Request) -> web.StreamResponse:
        """Answer with events if anything precedes the response, and otherwise as usual."""
        if not _takes_events(http):
            return _respond(request, await self._answer(http, request))
        outbox = Outbox(http, request)
        try:
            response = await self._answer(http, request)
            if outbox.writer is None and response and "requestState" in response.get("result", ()):
                # Node would close the idle connection after 4 s, and so look like a client that has left.
                return json_response(response, headers={"Keep-Alive": "timeout=600"})
            return _respond(request, response) if outbox.writer is None else await outbox.finish(response)
        finally:
            outbox.close()

    async def _batch(self, http: HttpRequest, bodies: list[Any]) -> web.StreamResponse:
        if http.headers.get(VERSION_HEADER) == MODERN or self._session(http).version != BATCHING:
            raise RpcError(INVALID_REQUEST, f"Only MCP {BATCHING} has batches. Send one message at a time.")
        if not 1 <= len(bodies) <= MAX_BATCH_MESSAGES:
            raise RpcError(INVALID_REQUEST, f"A batch has 1 to {MAX_BATCH_MESSAGES} messages.")

        async def answer(body: Any) -> Json | None:
            try:
                request = self._accept(http, body)
                if request is not None and (request.modern or request.method == "initialize"):
                    raise RpcError(INVALID_REQUEST, "This request cannot be part of a batch.")
            except RpcError as error:
                return error.response(protocol.id_of(body))
            return None if request is None else await self._answer(http, request)

        responses = [response for response in await asyncio.gather(*map(answer, bodies)) if response is not None]
        return json_response(responses) if responses else web.Response(status=202)


class _SessionEnded(RpcError):
    pass


def _session_key(http: HttpRequest) -> str | None:
    """With another's token, a session's id names another session."""
    session = http.headers.get(SESSION_HEADER)
    return session and f"{session} {http.grant.principal}"


def _takes_events(http: HttpRequest) -> bool:
    return "text/event-stream" in http.headers.get("Accept", "")


def _check_modern(http: HttpRequest, message: Message) -> None:
    version = message.meta.get(VERSION_KEY)
    if not isinstance(version, str) or not isinstance(message.meta.get(protocol.CAPABILITIES_KEY), dict):
        raise RpcError(INVALID_PARAMS, f"`params._meta` needs {VERSION_KEY} and {protocol.CAPABILITIES_KEY}.")
    for header, value in protocol.routing_headers(message).items():
        given = http.headers.getall(header, ())
        if len(given) != 1 or protocol.decode_header(given[0].strip()) != value:
            raise RpcError(protocol.HEADER_MISMATCH, f"The {header} header must be {value[:100]!r}, as in the body.")
    if version != MODERN:
        raise protocol.unsupported(version)


def _refusal(http: HttpRequest, error: RpcError, request_id: RequestId | None = None) -> web.StreamResponse:
    response = error.response(request_id, http.headers.get(VERSION_HEADER, BATCHING))
    return json_response(response, 404 if isinstance(error, _SessionEnded) else 400)


def _respond(request: Request, response: Json | None) -> web.StreamResponse:
    if response is None:  # A cancelled request gets no response, and a stream is the only reply that can hold none.
        return web.Response(content_type="text/event-stream")
    if "error" in response:
        return json_response(response, _MODERN_STATUS.get(response["error"]["code"], 400) if request.modern else 200)
    if request.method == "initialize":
        return json_response(response, headers={SESSION_HEADER: sessions.new_id(request.version, request.params)})
    return json_response(response)
