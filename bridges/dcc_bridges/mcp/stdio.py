"""`dcc-mcp-server stdio`: relays each line to the daemon's HTTP endpoint, and sends no call twice.

It uses threads and blocking sockets, because on Windows an event loop cannot watch standard input. Each open request
has a connection to itself, and closing that cancels it, so even a relay that is killed leaves no call waiting.
"""

from __future__ import annotations

import codecs
import http.client
import logging
import os
import secrets
import selectors
import socket
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote

from dcc_bridges.encoding import from_json, to_json
from dcc_bridges.mcp import protocol
from dcc_bridges.mcp.protocol import Json, Message, RpcError
from dcc_bridges.web.profiles import Aim
from dcc_bus.errors import UNKNOWN, BusError
from dcc_nodes.limits import MAX_REQUEST_BYTES

log = logging.getLogger(__name__)

MAX_OPEN_REQUESTS = 256  # Later ones wait their turn.
MAX_IDLE_CONNECTIONS = 8
MAX_HEADER_CHARS = 8000  # Near what aiohttp reads. Past that it answers in plain text.
CONNECT_SECS = 8  # A client gives a server 10 s to start.
SILENCE_SECS = 90  # The daemon answers, or makes a job, well within this; its streams are never quiet for so long.
REOPEN_SECS = 0.25
FAREWELL_SECS = 8

_LASTING = ("initialize", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")
_BROKEN = (OSError, http.client.HTTPException)
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Connection(NamedTuple):
    http: http.client.HTTPConnection
    headers: dict[str, str]  # With the token.
    prefix: str  # Of each path, behind a proxy.

    def is_stale(self) -> bool:
        """Between requests, a connection has something to read only if the daemon has closed it."""
        with _Selector() as selector:
            selector.register(self.http.sock, selectors.EVENT_READ)
            return bool(selector.select(0))


@dataclass(eq=False)
class Exchange:
    line: bytes | None  # None: the GET stream.
    body: Any = None
    message: Message | None = None
    cancelled: bool = False
    sent: bool = False
    sock: socket.socket | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def method(self) -> str:
        return self.message.method if self.message else ""

    @property
    def listens(self) -> bool:
        return self.line is None or (self.method == "subscriptions/listen" and protocol.id_of(self.body) is not None)

    def hold(self, sock: socket.socket | None) -> bool:
        """Say which socket a cancel must close. Return False if one has already come."""
        with self.lock:
            self.sock = sock
            return not self.cancelled

    def cancel(self) -> None:
        with self.lock, suppress(OSError):
            self.cancelled = True
            if self.sock is not None:
                socket.socket.shutdown(self.sock, socket.SHUT_RDWR)  # Beneath TLS, which another thread is reading.


class Relay:
    def __init__(self, output: BinaryIO, instance_id: str | None, aim: Aim) -> None:
        self._aim = aim
        self._output = output
        self._path = f"/mcp/{quote(instance_id, safe='')}" if instance_id else "/mcp"
        self._headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            protocol.RELAY_HEADER: secrets.token_hex(8),
        }
        self._session: dict[str, str] = {}
        self._watching = threading.Lock()  # Taken once the GET stream has been asked for.
        self._watch_tried = threading.Event()
        self._lists: list[str] = []  # Those that a legacy client was told can change.
        self._wishes: dict[tuple[str, str], Exchange] = {}  # What it has asked for that a daemon keeps only in memory.
        self._open: set[Exchange] = set()
        self._was_asked = False
        self._idle: list[Connection] = []
        self._workers = ThreadPoolExecutor(MAX_OPEN_REQUESTS)
        self._writing, self._starting = threading.Lock(), threading.Lock()

    def serve(self, source: BinaryIO) -> None:
        while line := source.readline(MAX_REQUEST_BYTES + 1):
            if len(line) > MAX_REQUEST_BYTES:
                while line and not line.endswith(b"\n"):
                    line = source.readline(1 << 20)
                error = RpcError(protocol.INVALID_REQUEST, f"A message has at most {MAX_REQUEST_BYTES >> 20} MiB.")
                self._write(to_json(error.response(None)))
            elif line.removeprefix(codecs.BOM_UTF8).strip():
                self._take(Exchange(line))
        # No tool starts once the client has gone. Other answers may still be read, by `echo ... | stdio` for one.
        for exchange in list(self._open):
            if exchange.listens or exchange.method in ("tools/call", ""):
                exchange.cancel()
        deadline = time.monotonic() + FAREWELL_SECS
        while any(not each.cancelled and not each.listens for each in list(self._open)) and time.monotonic() < deadline:
            time.sleep(0.005)
        if self._was_asked:  # Or a tool would hold its host until its question expired.
            with suppress(BusError, *_BROKEN):
                connection = self._connect(start=False)
                path, headers = connection.prefix + self._path, connection.headers | self._headers
                connection.http.request("DELETE", path, headers=headers)
                connection.http.getresponse()

    def _take(self, exchange: Exchange) -> None:
        if exchange.line is not None:
            with suppress(BusError, RpcError):  # The daemon says what is wrong with it.
                exchange.body = from_json(exchange.line)
                exchange.message = protocol.read(exchange.body)
        if exchange.message is not None and exchange.method == "notifications/cancelled":
            meant = protocol.id_of(exchange.message.params, "requestId")
            for other in list(self._open):
                if meant is not None and protocol.id_of(other.body) == meant:
                    other.cancel()
            return
        self._open.add(exchange)
        self._workers.submit(self._carry, exchange)

    def _carry(self, exchange: Exchange) -> None:
        try:
            if exchange.listens:
                self._listen(exchange)
            else:
                self._ask(exchange)
        except BusError as error:
            self._fail(exchange, error)
        except Exception as error:
            log.debug("%s failed", exchange.method, exc_info=True)
            outcome = "It may have taken effect: check before repeating it." if exchange.sent else "Nothing was sent."
            message = f"The link to the daemon was lost ({error!r}). {outcome} The next call connects again."
            self._fail(exchange, BusError("link-lost", message, UNKNOWN if exchange.sent else False))
        finally:
            self._open.discard(exchange)

    def _ask(self, exchange: Exchange) -> None:
        if exchange.method.startswith(("resources/", "prompts/")):
            self._watch()
        for text in self._replies(exchange, start=True):
            if exchange.method in _LASTING and "result" in (reply := from_json(text)):
                self._note(exchange, reply["result"])
            self._was_asked |= b'"input_required"' in text
            self._write(text)

    def _note(self, exchange: Exchange, result: Json) -> None:
        uri = str(exchange.body["params"].get("uri", ""))
        if exchange.method == "resources/unsubscribe":
            self._wishes.pop(("resources/subscribe", uri), None)
        elif exchange.method != "initialize":
            self._wishes[exchange.method, uri] = exchange
        else:
            self._lists = [name for name in protocol.LISTS if result["capabilities"][name]["listChanged"]]
            if "tools" in self._lists:
                self._watch()

    def _watch(self) -> None:
        """Open the GET stream. It keeps the daemon from idling out, so it waits until the client has a use for it."""
        if self._lists and self._watching.acquire(blocking=False):
            self._take(Exchange(None))
        if self._lists:
            self._watch_tried.wait(CONNECT_SECS)  # Or a change could fall between an answer and the stream's start.

    def _listen(self, exchange: Exchange) -> None:
        """Keep a stream of notifications open across daemons. It starts none after the first: a stop is deliberate."""
        opened = False
        while not exchange.cancelled:
            try:
                for text in self._replies(exchange, start=not opened):
                    message = from_json(text) if text else {}
                    if text and message.get("method") != "notifications/subscriptions/acknowledged":
                        self._write(text)
                        if "method" not in message:
                            return
                    elif opened:  # What changed meanwhile is not known.
                        self._announce_changes(message.get("params"))
                    elif text:
                        self._write(text)
                    opened = True
                    self._watch_tried.set()
            except (BusError, *_BROKEN) as error:
                is_refused = isinstance(error, BusError) and error.kind == "unauthorized"
                if is_refused or (not opened and exchange.line is not None):
                    self._watch_tried.set()
                    raise
                opened = True
                self._watch_tried.set()
            time.sleep(REOPEN_SECS)

    def _announce_changes(self, acknowledgement: Json | None) -> None:
        if acknowledgement is None:
            wishes = dict(self._wishes)
            for wish in wishes.values():
                list(self._replies(wish, start=False))
            lists, meta = self._lists, {}
            uris = [uri for method, uri in wishes if method == "resources/subscribe"]
        else:
            agreed, meta = acknowledgement["notifications"], {"_meta": acknowledgement["_meta"]}
            lists = [name for name in protocol.LISTS if agreed.get(f"{name}ListChanged")]
            uris = agreed.get("resourceSubscriptions", [])
        for name in lists:
            self._write(to_json(protocol.notification(f"notifications/{name}/list_changed", meta)))
        for uri in uris:
            self._write(to_json(protocol.notification("notifications/resources/updated", {"uri": uri, **meta})))

    def _replies(self, exchange: Exchange, start: bool) -> Iterator[bytes]:
        """Send once, and yield each message that comes back. The GET stream first yields nothing, to say it is open."""
        if exchange.cancelled:
            return
        connection, reusable = self._connect(start), False
        try:
            if not exchange.hold(connection.http.sock):
                return
            headers = connection.headers | self._headers | self._era_headers(exchange.message)
            exchange.sent = True
            verb = "GET" if exchange.line is None else "POST"
            connection.http.request(verb, connection.prefix + self._path, exchange.line, headers)
            response = connection.http.getresponse()
            if session := response.getheader(protocol.SESSION_HEADER):
                self._session = {protocol.SESSION_HEADER: session}
            if response.getheader("Content-Type", "").startswith("text/event-stream"):
                if exchange.line is None:
                    yield b""
                yield from _events(response, exchange)
            elif text := response.read():
                if not text.startswith((b'{"jsonrpc"', b"[")):
                    raise BusError.from_dict(from_json(text)["error"])
                if not exchange.cancelled:
                    yield text
            reusable = not response.will_close
        finally:
            if exchange.hold(None) and reusable and len(self._idle) < MAX_IDLE_CONNECTIONS:
                self._idle.append(connection)
            else:
                connection.http.close()

    def _era_headers(self, message: Message | None) -> dict[str, str]:
        if message is None or protocol.VERSION_KEY not in message.meta:
            return self._session
        headers = {name: protocol.encode_header(value) for name, value in protocol.routing_headers(message).items()}
        if any(len(value) > MAX_HEADER_CHARS for value in headers.values()):
            raise BusError("bad-request", "The request's method, name or URI is too long.")
        return headers

    def _connect(self, start: bool) -> Connection:
        with suppress(IndexError):
            while (connection := self._idle.pop()).is_stale():
                connection.http.close()
            return connection
        deadline = time.monotonic() + CONNECT_SECS
        while True:
            with self._starting:
                gateway = self._aim.client(start)
            try:
                return Connection(gateway.connect(SILENCE_SECS), gateway.headers, gateway.address.path)
            except OSError:  # The daemon is on its way out, or its successor is not listening yet.
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.02 if gateway.is_local else REOPEN_SECS)

    def _fail(self, exchange: Exchange, error: BusError) -> None:
        if exchange.cancelled:
            return
        log.warning("%s", error.message)
        is_batch = isinstance(exchange.body, list)
        bodies = [body for body in (exchange.body if is_batch else [exchange.body]) if protocol.id_of(body) is not None]
        if responses := [_failure(body, error) for body in bodies if "method" in body]:
            self._write(to_json(responses if is_batch else responses[0]))

    def _write(self, text: bytes) -> None:
        with self._writing, suppress(OSError):  # If the client has gone, its other pipe closes too.
            self._output.write(text + b"\n")
            self._output.flush()


def _events(response: http.client.HTTPResponse, exchange: Exchange) -> Iterator[bytes]:
    answered = False
    for line in response:
        if line.startswith(b"data: ") and line.endswith(b"\n") and not exchange.cancelled:
            answered = line.startswith(b'data: {"jsonrpc":"2.0","id"')
            yield line[6:-1]
    if not answered:
        raise ConnectionError("the stream ended early")


def _failure(body: Json, error: BusError) -> Json:
    if body["method"] != "tools/call":
        code = protocol.INVALID_PARAMS if error.kind == "bad-request" else protocol.INTERNAL_ERROR
        return RpcError(code, error.message, error.to_dict()).response(body["id"])
    content = [{"type": "text", "text": to_json({"error": error.to_dict()}).decode()}]
    result = {"content": content, "isError": True, "resultType": "complete"}
    return {"jsonrpc": "2.0", "id": body["id"], "result": result}


def run(instance_id: str | None, profile: str | None = None, base_url: str | None = None) -> None:
    aim = Aim(profile, base_url)
    output, sys.stdout = sys.stdout.buffer, sys.stderr  # Nothing else can print into the protocol.
    with suppress(KeyboardInterrupt):
        Relay(output, instance_id, aim).serve(sys.stdin.buffer)
    os._exit(0)  # A worker may be waiting for the daemon to start. Closing its connection is all that is left to do.
