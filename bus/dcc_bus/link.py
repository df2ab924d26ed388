"""A node's connection to the broker. One thread owns it, and it starts none.

There is one way to recover: close the socket, open another, and say hello again.
"""

from __future__ import annotations

import logging
import math
import subprocess
import time
from collections import deque
from typing import Any, Callable

import zmq
from zmq.utils.monitor import parse_monitor_message

from dcc_bus import launch, sockets, wire
from dcc_bus.courier import Courier
from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir, private_home, using
from dcc_bus.sockets import EVENTS, NOBLOCK, POLLIN, POLLOUT
from dcc_bus.wire import Message

log = logging.getLogger(__name__)

RETRY_SECS = 0.05
IDLE_RETRY_SECS = 0.5
FAILED_RETRY_SECS = 5
DIAL_SECS = 4  # For another machine's gateway to finish the handshake, before its next address is tried.

_KEYS = ("server_key", "public_key", "secret_key")
_DIAL_FAILURES = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_CONNECT_RETRIED


class Link:
    def __init__(
        self,
        name: str,
        introduce: Callable[[], dict[str, Any]],
        start_daemon: bool = True,
        self_enforced: tuple[str, ...] = (),
        enrolled: Callable[[], dict[str, Any]] = dict,
    ) -> None:
        """`enrolled` gives the gateway of another machine to join, or nothing for this user's own daemon."""
        self.name = name
        self.joined = False
        self.problem: BusError | None = None  # Why the last attempt to join failed.
        self.self_enforced = self_enforced  # Restrictions that this node applies even if its daemon does not.
        self._introduce = introduce
        self._enrolled = enrolled
        self._far: dict[str, Any] = {}  # What `enrolled` last gave.
        self._logged: deque[str] = deque(maxlen=4)  # Two addresses may fail in turn, each in its own way.
        self._dials = 0  # That have failed. It picks the address.
        self._courier = Courier()
        self._home = private_home.get()
        self._start_daemon = start_daemon and self._home is None
        self._context = zmq.Context()
        self._socket: Any = None
        self._monitor: Any = None
        self._watched: list[tuple[Any, int]] = []  # The socket, then its monitor.
        self._wakers: list[tuple[Any, int]] = []
        self._ready: list[tuple[Any, int]] = []  # Set when `wait` has already seen a message.
        self._epoch: str | None = None  # Of the daemon that the socket dials.
        self._greeted = self._has_joined = False
        self._attempt = 0
        self._retry_at = 0.0
        self._launched: subprocess.Popen[bytes] | None = None

    def send(self, kind: str, message_id: str = "", body: bytes = wire.EMPTY) -> bool:
        """Return False if the message has certainly not left."""
        if self._far and self.joined and kind == wire.REPLY:
            for part in self._courier.parts_for(body):
                self._write(part)
        return self.joined and self._write(Message(kind, wire.GATEWAY, message_id, body))

    def receive(self) -> list[Message]:
        """Return what has arrived, without waiting. A hello means joined, and a goodbye means that the link is lost."""
        if not self.joined:
            self._join()
        socket = self._socket
        messages: list[Message] = []
        if socket is None:
            return messages
        farewell = wire.EMPTY
        try:
            ready, self._ready = self._ready or zmq.zmq_poll(self._watched, 0), []
            while ready and ready[0][0] is socket:
                message = wire.parse(
                    sockets.read_frames(socket) if self._far else (socket.recv(NOBLOCK), socket.recv(NOBLOCK))
                )
                if message.kind == wire.GOODBYE:
                    farewell = message.body
                    raise BusError.from_dict(wire.unpack(message.body).get("error") or {"kind": "link-lost"})
                if message.kind == wire.HELLO:
                    if not self._has_joined:  # Only another machine's gateway names its guards here.
                        launch.check_guards(wire.unpack(message.body), self.self_enforced)
                    self.joined, self._has_joined, self.problem = True, True, None
                    self._retry_at = min(self._retry_at, time.monotonic() + RETRY_SECS)
                if message.kind == wire.ARTEFACT:
                    self._courier.take(message)
                else:
                    messages.append(message)
                ready = zmq.zmq_poll(self._watched, 0)
            if not ready or not self._monitor.get(EVENTS) & POLLIN:
                return messages
            if self._far and not self._greeted:
                self._dial_failed(parse_monitor_message(sockets.read_frames(self._monitor))["event"])
                farewell = wire.pack({"error": self.problem and self.problem.to_dict()})
        except zmq.Again:
            pass  # What `wait` saw went with the connection.
        except BusError as error:
            if error.kind == "version-mismatch":
                self._fail(wire.version_mismatch(wire.VERSION, error.details.get("version", 0)))
            elif error.kind not in ("link-lost", "restarting"):
                self._fail(error)
        self._disconnect()
        return [*messages, Message(wire.GOODBYE, wire.GATEWAY, "", farewell)]

    def daemon_url(self) -> str:
        """Return the daemon's HTTP address, first starting it if need be."""
        return launch.daemon_url(self.self_enforced, self._far)

    def wake_on(self, descriptor: int) -> None:
        """Have `wait` also return when this descriptor is readable."""
        self._wakers.append((descriptor, POLLIN))

    def wait(self, seconds: float) -> None:
        """Sleep until `receive` has work, or for at most this long."""
        if not self.joined:
            seconds = min(seconds, self.retry_in())
        if not self._watched and not self._wakers:
            time.sleep(seconds)
            return
        ready = zmq.zmq_poll(self._watched + self._wakers, math.ceil(seconds * 1000))
        if len(ready) == 1 and ready[0][0] is self._socket:
            self._ready = ready

    def retry_in(self) -> float:
        """Seconds until a link that has not joined next needs `receive`."""
        if self._socket is not None and not self._greeted:
            return RETRY_SECS if self._far else 0.002
        return max(self._retry_at - time.monotonic(), 0.002)

    def descriptors(self) -> list[int]:
        """What an event loop should watch. They are edge-triggered, and change whenever the link is lost."""
        return [] if self._socket is None else [self._socket.fd, self._monitor.fd]

    def idle_descriptors(self) -> list[int] | None:
        """What `wait` would watch, for an event loop about to sleep; None if a message is in and would not wake it."""
        if self._watched and zmq.zmq_poll(self._watched, 0):
            return None
        return self.descriptors() + [descriptor for descriptor, _ in self._wakers]

    def close(self, exited: bool = True) -> None:
        self.send(wire.GOODBYE, body=wire.pack({"exited": exited}))
        self._disconnect(linger_ms=500 if self.joined else 0)
        self._context.term()

    def _write(self, message: Message) -> bool:
        try:
            sockets.send_message(self._socket, message, bool(self._far))
        except zmq.Again:
            return False
        return True

    def _join(self) -> None:
        if time.monotonic() >= self._retry_at:
            self._retry_at = time.monotonic() + RETRY_SECS
            try:
                with using(self._home):
                    self._find_daemon()
            except BusError as error:
                self._fail(error)
            except (OSError, zmq.ZMQError) as error:
                self._fail(BusError("not-ready", f"Cannot reach the daemon: {error}"))
        if self._socket is not None and not self._greeted and self._socket.get(EVENTS) & POLLOUT:
            self._attempt += 1
            introduction = wire.pack(
                {"attempt": self._attempt, **self._introduce()}
            )  # A sidecar's host counts its own.
            self._greeted = self._write(Message(wire.HELLO, self.name, "", introduction))

    def _find_daemon(self) -> None:
        if self._launched is not None and self._launched.poll() is not None:
            failed, self._launched = self._launched.returncode > 0, None
            if failed:
                raise launch.start_failure()
        if self._far and self._socket is not None:
            if self._greeted or self._socket.get(EVENTS) & POLLOUT:
                return  # From here on, the socket's heartbeats tell if the gateway has gone.
            self._disconnect()
            self._dial_failed(zmq.EVENT_CONNECT_RETRIED)
            return
        self._far = self._enrolled() if self._home is None else {}
        if self._far:
            addresses, keys = self._far["addresses"], {name: bytes.fromhex(self._far[name]) for name in _KEYS}
            self._connect(f"tcp://{addresses[self._dials % len(addresses)]}", keys)
            self._retry_at = time.monotonic() + DIAL_SECS
            return
        endpoint = launch.running_endpoint()
        if endpoint:
            if not self._attempt:  # What an operator changes later is deliberate.
                launch.check_guards(endpoint, self.self_enforced)
            if endpoint["epoch"] != self._epoch:
                bus = endpoint["bus"]
                self._connect(bus["address"], {name: bus[name].encode() for name in _KEYS if name in bus})
                self._epoch = endpoint["epoch"]
            return
        self._disconnect()
        if self._launched is not None or launch.is_running():
            return  # One is on its way up.
        if self._start_daemon and not (self._attempt and (daemon_dir() / launch.STOPPED).exists()):
            self._launched = launch.spawn_daemon()
        else:
            self._retry_at = time.monotonic() + IDLE_RETRY_SECS

    def _dial_failed(self, event: int) -> None:
        self._dials += 1
        gateway = f"The gateway at {' or '.join(self._far['addresses'])}"
        if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
            cure = "Ask its operator for a code from `dcc-mcp-cli node invite`, and run `dcc-mcp-cli node enrol`."
            causes = "the enrolment was revoked, or the code is used or has expired"
            self._fail(BusError("unauthorized", f"{gateway} does not know this key: {causes}. {cure}"))
        elif event == zmq.EVENT_DISCONNECTED:
            cause = "That port is not its --bus-listen, or it has another key than at the enrolment."
            self._fail(BusError("not-ready", f"{gateway} broke the handshake off. {cause}"), IDLE_RETRY_SECS)
        else:
            cure = "Check that it runs with --bus-listen, and that no firewall is in the way."
            self._fail(BusError("not-ready", f"{gateway} does not answer. {cure}"), IDLE_RETRY_SECS)

    def _connect(self, address: str, keys: dict[str, bytes]) -> None:
        self._disconnect()
        socket = self._socket = sockets.open_socket(self._context, zmq.DEALER, bool(self._far))
        socket.immediate = 1  # Nothing is queued for a later daemon, or read from an earlier one.
        socket.ipv6 = address.startswith("tcp://[")
        if keys:
            socket.curve_serverkey, socket.curve_publickey, socket.curve_secretkey = (keys[name] for name in _KEYS)
        self._monitor = sockets.watch_disconnects(socket, _DIAL_FAILURES if self._far else 0)
        # Each look at a ZeroMQ socket is several system calls. An empty read arms the monitor's plain descriptor.
        self._monitor.get(EVENTS)
        self._watched = [(socket, POLLIN), (self._monitor.fd, POLLIN)]
        socket.connect(address)

    def _disconnect(self, linger_ms: int = 0) -> None:
        if self._socket is not None:
            sockets.close_watched(self._socket, self._monitor, linger_ms)
        self._socket = self._monitor = self._epoch = None
        self._watched, self._ready = [], []
        self._courier.close()
        self.joined = self._greeted = False

    def _fail(self, error: BusError, pause: float = FAILED_RETRY_SECS) -> None:
        if self.problem is None or error.message not in self._logged:
            self._logged.append(error.message)
            log.error("Cannot join the bus. %s", error.message)
        self.problem = error
        self._retry_at = time.monotonic() + pause
