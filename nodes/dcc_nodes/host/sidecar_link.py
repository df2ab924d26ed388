"""A link for a host that cannot load pyzmq: a sidecar process holds the real one, and passes every message on.

The node cannot tell the two apart. A lost sidecar is a lost link, and the node recovers as it always does.
"""

from __future__ import annotations

import logging
import os
import secrets
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from typing import IO, Any, Callable

from dcc_bus import enrolment, launch, wire
from dcc_bus.errors import BusError
from dcc_bus.home import home_dir
from dcc_bus.wire import Message
from dcc_nodes.host.sidecar_channel import INTRODUCE, REFUSED, SECRET_VARIABLE, Channel, wait_for_any

log = logging.getLogger(__name__)

RETRY_SECS = 0.05
FAILED_RETRY_SECS = 5
STALL_SECS = 5  # A sidecar always reads. One that does not must not freeze the application.
REST_OF_MESSAGE_SECS = 0.1
EXIT_SECS = 1
MAX_CALLERS = 16

_LOST = Message(wire.GOODBYE, wire.GATEWAY, "", wire.EMPTY)


class Door:
    """A loopback port, which any local user can reach. Only a caller that begins with the secret gets further."""

    def __init__(self) -> None:
        self.secret = secrets.token_hex(32)
        self._listener = socket.socket()
        self._listener.bind(("127.0.0.1", 0))
        self._listener.listen()
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self._callers: dict[socket.socket, bytes] = {}  # What each has said so far, oldest first.

    def descriptors(self) -> list[int]:
        return [each.fileno() for each in (self._listener, *self._callers)]

    def admit(self) -> socket.socket | None:
        with suppress(OSError):
            newcomer = self._listener.accept()[0]
            newcomer.setblocking(False)
            self._callers[newcomer] = b""
        for caller in list(self._callers):
            try:
                more = caller.recv(len(self.secret) - len(self._callers[caller]))
            except BlockingIOError:
                continue
            except OSError:
                more = b""
            said = self._callers[caller] = self._callers[caller] + more
            if secrets.compare_digest(said, self.secret.encode()):
                del self._callers[caller]
                self._turn_away(list(self._callers))
                return caller
            if not more or len(said) == len(self.secret):
                self._turn_away([caller])
        self._turn_away(list(self._callers)[:-MAX_CALLERS])
        return None

    def close(self) -> None:
        self._turn_away(list(self._callers))
        self._listener.close()

    def _turn_away(self, callers: list[socket.socket]) -> None:
        for caller in callers:
            del self._callers[caller]
            caller.close()


class SidecarLink:
    """Its methods are those of `dcc_bus.link.Link`."""

    def __init__(
        self,
        name: str,
        introduce: Callable[[], dict[str, Any]],
        flags: list[str] | None,
        self_enforced: tuple[str, ...] = (),
    ) -> None:
        """`flags` are for the sidecar's command. With None, somebody else starts it."""
        self.name = name
        self.joined = False
        self.problem: BusError | None = None
        self.self_enforced = self_enforced
        self.door = Door()
        self.channel: Channel | None = None
        self._introduce = introduce
        self.flags = flags
        self._wakers: list[int] = []
        self._attempt = 0  # Counted here, because it must go on rising when a sidecar is replaced.
        self._broken = False
        self._sidecar: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None  # With what it has printed.
        self._start_at = 0.0

    def send(self, kind: str, message_id: str = "", body: bytes = wire.EMPTY) -> bool:
        return self.joined and self._write(Message(kind, wire.GATEWAY, message_id, body))

    def receive(self) -> list[Message]:
        channel = self.channel or self._find_sidecar()
        messages: list[Message] = []
        if channel is None:
            return messages
        try:
            while not self._broken:
                arrived = channel.read()
                if arrived is not None:
                    messages += filter(self._is_for_the_node, arrived)
                # A cancel may be right behind a large call, and must be seen before anything starts.
                elif not channel.unfinished or not wait_for_any(REST_OF_MESSAGE_SECS, [channel.descriptor]):
                    return messages
        except (OSError, BusError) as error:
            log.debug("The sidecar was lost: %r", error)
        self._lose_sidecar()
        return [*messages, _LOST]

    def daemon_url(self) -> str:
        return launch.daemon_url(self.self_enforced, enrolment.joined())

    def wake_on(self, descriptor: int) -> None:
        self._wakers.append(descriptor)

    def wait(self, seconds: float) -> None:
        descriptors = self.idle_descriptors()
        if descriptors is not None:
            wait_for_any(seconds if self.joined else min(seconds, self.retry_in()), descriptors)

    def retry_in(self) -> float:
        return RETRY_SECS

    def idle_descriptors(self) -> list[int] | None:
        if self._broken:
            return None
        return ([self.channel.descriptor] if self.channel else self.door.descriptors()) + self._wakers

    def close(self) -> None:
        if self.channel and self._write(Message(wire.GOODBYE, wire.GATEWAY, "", wire.pack({"exited": True}))):
            with suppress(OSError):  # Closing before the sidecar does could discard our last replies.
                self.channel.socket.settimeout(EXIT_SECS)
                while self.channel.socket.recv(1 << 16):
                    pass
        self._disconnect()
        self.door.close()

    def _is_for_the_node(self, message: Message) -> bool:
        if message.kind == wire.HELLO:
            if message.id == INTRODUCE:
                self._attempt += 1
                self._write(
                    Message(wire.HELLO, self.name, "", wire.pack({**self._introduce(), "attempt": self._attempt}))
                )
                return False
            self.joined, self.problem = True, None
        elif message.kind == wire.GOODBYE:
            self.joined = False
            if message.id == REFUSED:
                self._fail(BusError.from_dict(wire.unpack(message.body)["error"]))
        return True

    def _write(self, message: Message) -> bool:
        channel = self.channel
        if channel is None or self._broken:
            return False
        channel.put(message)
        try:
            while not channel.flush():
                if not wait_for_any(STALL_SECS, writable=[channel.descriptor]):
                    raise TimeoutError
        except OSError:
            self._broken = True  # The node hears of it from `receive`.
        return not self._broken

    def _find_sidecar(self) -> Channel | None:
        connection = self.door.admit()
        if connection is not None:
            self.channel = Channel(connection)
        elif self._sidecar is not None:
            if self._sidecar[0].poll() is not None:
                self._lose_sidecar()
        elif self.flags is not None and time.monotonic() >= self._start_at:
            try:
                self._start_sidecar(self.flags)
            except (BusError, OSError) as error:
                self._start_at = time.monotonic() + FAILED_RETRY_SECS
                self._fail(BusError("not-ready", f"The sidecar did not start. {error}"))
        return self.channel

    def _start_sidecar(self, flags: list[str]) -> None:
        where = ["--host-rpc", f"qtserver://127.0.0.1:{self.door.port}", "--watch-pid", str(os.getpid())]
        secret = {SECRET_VARIABLE: self.door.secret}  # Every user can read a command line.
        with ExitStack() as unless_started:
            output = unless_started.enter_context(tempfile.TemporaryFile())
            process = launch.spawn("dcc_bridges.sidecar", [*where, *flags], home_dir(), output, secret)
            unless_started.pop_all()
        self._sidecar = process, output

    def _lose_sidecar(self) -> None:
        had_joined, printed = self.joined, self._disconnect()
        self._start_at = time.monotonic() + (RETRY_SECS if had_joined else FAILED_RETRY_SECS)
        self._fail(BusError("link-lost", f"The sidecar has ended. {printed}".strip()))

    def _disconnect(self) -> str:
        """Return the last that the sidecar printed."""
        if self.channel is not None:
            self.channel.socket.close()
        sidecar, self._sidecar, self.channel = self._sidecar, None, None
        self.joined = self._broken = False
        if sidecar is None:
            return ""
        process, output = sidecar
        process.kill()
        process.wait()
        with output:
            output.seek(max(output.seek(0, os.SEEK_END) - 2000, 0))
            return output.read().decode(errors="replace")

    def _fail(self, error: BusError) -> None:
        if self.problem is None or self.problem.message != error.message:
            log.error("Not on the bus. %s", error.message)
        self.problem = error
