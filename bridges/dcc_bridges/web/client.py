"""The HTTP client of the commands. It needs only the standard library, which starts quickly and ignores proxies."""

from __future__ import annotations

import functools
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import SplitResult, urlsplit

from dcc_bridges import json_text
from dcc_bus import launch
from dcc_bus.errors import UNKNOWN, BusError
from dcc_bus.urls import is_loopback

if TYPE_CHECKING:  # They are a sixth of a command's start, and many commands send nothing.
    import http.client
    import ssl

CONNECT_TIMEOUT_SECS = 5
CHECK_EVERY_SECS = 2
BUSY_PATIENCE_SECS = 10  # A gateway that is reading a huge mesh answers late.

Answer = TypeVar("Answer")


class GatewayClient:
    def __init__(self, url: str, token: str | None = None, is_local: bool = True, ca_file: str | None = None) -> None:
        self.url = url.rstrip("/")
        self.is_local = is_local
        self.headers = {"Accept": "application/json", "Content-Type": "application/json"}
        self.address = address = _parse(self.url)
        self._ca_file = ca_file or None
        if token:
            if address.scheme == "http" and not is_loopback(address.hostname or ""):
                raise BusError("bad-request", f"A token is never sent in clear to {address.netloc}. Use https://.")
            if not (token.isascii() and token.isprintable()):
                raise BusError("bad-request", "The token has characters that HTTP forbids.")
            self.headers["Authorization"] = f"Bearer {token}"

    @classmethod
    def local(cls, start: bool = True) -> GatewayClient:
        """Return a client for this user's daemon, first starting it if need be."""
        endpoint = launch.ensure_daemon() if start else launch.running_endpoint()
        if not endpoint:
            raise BusError("not-ready", "The daemon is not running. Run `dcc-mcp-cli gateway daemon start`.")
        return cls(endpoint["url"], endpoint["token"])

    @classmethod
    def at(cls, url: str, token: str | None = None, start: bool = True, ca_file: str | None = None) -> GatewayClient:
        """Return a client for an address. `token` is for other gateways, which never see the local daemon's."""
        return cls.local(start) if cls.is_local_daemon(url) else cls(url, token, False, ca_file)

    @staticmethod
    def is_local_daemon(url: str) -> bool:
        return _names_local_daemon(_parse(url))

    def connection(self, timeout: float | None) -> http.client.HTTPConnection:
        """Not yet connected. It follows no redirect, so a token reaches only this address."""
        import http.client

        if self.address.scheme == "http":
            return http.client.HTTPConnection(self.address.netloc, timeout=timeout)
        return http.client.HTTPSConnection(self.address.netloc, timeout=timeout, context=_trust(self._ca_file))

    def connect(self, timeout: float | None) -> http.client.HTTPConnection:
        import ssl

        connection = self.connection(CONNECT_TIMEOUT_SECS)
        try:
            if self.is_local and self.url.startswith("http://127.0.0.1:"):
                connection.sock = _dial_loopback(connection.port)
            else:
                connection.connect()
        except ssl.SSLCertVerificationError as error:
            cure = "Give the studio's authority with `gateway register --ca-file`, or DCC_MCP_GATEWAY_CA_FILE."
            message = f"The certificate of {self.address.netloc} is not trusted ({error.verify_message}). {cure}"
            raise BusError("untrusted-certificate", message) from None
        connection.sock.settimeout(timeout)
        if not self.is_local:
            _probe_when_quiet(connection.sock)
        return connection

    def request(
        self, verb: str, path: str, body: Any = None, timeout: float | None = CONNECT_TIMEOUT_SECS
    ) -> dict[str, Any]:
        """Return the JSON answer, or raise the gateway's `BusError`. Nothing is ever sent twice."""
        status, _, content = self.exchange(verb, path, body, timeout)
        try:
            answer = json_text.loads(content)
        except (ValueError, RecursionError):
            answer = None
        if isinstance(answer, dict) and status < 300:
            return answer
        if isinstance(answer, dict) and isinstance(answer.get("error"), dict):
            raise BusError.from_dict(answer["error"])
        message = f"{self.address.netloc} answered with status {status}, and is no gateway. {self._cure()}"
        raise BusError("link-lost", message, _may_run_a_tool(path))

    def exchange(
        self,
        verb: str,
        path: str,
        body: Any = None,
        timeout: float | None = CONNECT_TIMEOUT_SECS,
        headers: dict[str, str] | None = None,
    ) -> tuple[int, http.client.HTTPMessage, bytes]:
        """Send one request, and return the reply's status, headers and bytes."""
        import http.client

        address = self.address
        payload = None if body is None else json_text.dumps(body)
        started: bool | str = False
        try:
            with closing(self.connect(timeout)) as connection:
                started = _may_run_a_tool(path)
                connection.request(verb, address.path + path, payload, self.headers | (headers or {}))
                response = connection.getresponse()
                return response.status, response.headers, response.read()
        except ValueError:  # Its text would show the token.
            raise BusError("bad-request", "The address or the token has characters that HTTP forbids.") from None
        except (OSError, http.client.HTTPException) as error:
            message = f"No gateway answered on {address.netloc} ({error}). {self._cure()}"
            raise BusError("link-lost", message, started) from None

    def while_alive(self, work: Callable[[], Answer], runs_a_tool: bool = False) -> Answer:
        """Wait for requests of any length, but only while the gateway answers health checks."""
        if runs_a_tool:  # A paused daemon would run the call whenever it woke, long after its caller had left.
            self.request("GET", "/v1/healthz")
        answers: list[Answer] = []
        errors: list[Exception] = []

        def attempt() -> None:
            try:
                answers.append(work())
            except Exception as error:
                errors.append(error)

        # The main thread stays out of the socket, where Ctrl+C would not reach it on Windows.
        worker = threading.Thread(target=attempt, daemon=True)
        worker.start()
        worker.join(CHECK_EVERY_SECS)
        while worker.is_alive():
            try:
                self.exchange("GET", "/v1/healthz", timeout=BUSY_PATIENCE_SECS if runs_a_tool else CONNECT_TIMEOUT_SECS)
            except BusError as error:
                time.sleep(0.1)  # A daemon that is stopping still sends its last answers.
                if worker.is_alive():
                    raise BusError(error.kind, error.message, runs_a_tool and UNKNOWN) from None
            worker.join(CHECK_EVERY_SECS)
        if errors:
            raise errors[0]
        return answers[0]

    def _cure(self) -> str:
        if self.is_local:
            return (
                "Run `dcc-mcp-cli gateway daemon restart`; if another program has the port, set DCC_MCP_GATEWAY_PORT."
            )
        return "Check the address, and start or restart the gateway there; if another program has the port, stop it."


@functools.cache
def _trust(ca_file: str | None) -> ssl.SSLContext:
    import ssl

    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise BusError("bad-request", f"Cannot read PEM certificates from {ca_file}: {error}") from None


def _dial_loopback(port: int) -> socket.socket:
    """`http.client` would look the address up, and first load the IDNA tables for that: 2 ms of each command."""
    with ExitStack() as on_failure:
        link = on_failure.enter_context(socket.socket())
        link.settimeout(CONNECT_TIMEOUT_SECS)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.connect(("127.0.0.1", port))
        on_failure.pop_all()
    return link


def _probe_when_quiet(link: socket.socket) -> None:
    """A standby answers health checks in a dead gateway's place, so only the connection itself can tell."""
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if sys.platform == "darwin":
        idle = socket.TCP_KEEPALIVE
    else:
        idle = socket.TCP_KEEPIDLE
    for option, value in ((idle, CHECK_EVERY_SECS), (socket.TCP_KEEPINTVL, CHECK_EVERY_SECS), (socket.TCP_KEEPCNT, 15)):
        link.setsockopt(socket.IPPROTO_TCP, option, value)


def _may_run_a_tool(path: str) -> bool | str:
    return path.endswith(("/call", "/call_batch", "/mcp")) and UNKNOWN


def _parse(url: str) -> SplitResult:
    try:
        address = urlsplit(url)
        if address.scheme in ("http", "https") and address.hostname and address.port != 0 and not address.username:
            return address
    except ValueError:
        pass
    raise BusError("bad-request", f"{url!r} is not an address of the form http://127.0.0.1:9765.")


def _names_local_daemon(address: SplitResult) -> bool:
    if address.scheme != "http" or address.hostname not in ("127.0.0.1", "localhost") or address.path.strip("/"):
        return False
    if endpoint := launch.running_endpoint():
        return bool(urlsplit(endpoint["url"]).port == address.port)
    from dcc_bridges.daemon import settings

    if address.port is None or address.port != settings.resolve(None).port:
        return False
    try:  # What has the port already may be a gateway too, such as a forwarded one.
        socket.create_connection(("127.0.0.1", address.port), CONNECT_TIMEOUT_SECS).close()
    except OSError:
        return True
    return launch.is_running()
