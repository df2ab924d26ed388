"""Holds the link of a host that runs our own node. It keeps no state about calls: the node keeps every promise."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable
from typing import Any

from dcc_bus import enrolment, wire
from dcc_bus.errors import BusError
from dcc_bus.link import Link
from dcc_bus.wire import Message
from dcc_nodes.host.attach import SWITCH_VARIABLES, host_facts
from dcc_nodes.host.sidecar_channel import INTRODUCE, REFUSED, Channel, wait_for_any

WATCH_SECS = 0.25


class _HostLeft(Exception):
    """Not an OSError, which the link would take for trouble with the daemon."""

    def __init__(self, exited: bool = False) -> None:
        self.exited = exited


class Relay:
    def __init__(self, connection: socket.socket, host_lives: Callable[[], bool], start_daemon: bool) -> None:
        self._channel = Channel(connection)
        self._host_lives = host_lives
        self._link = Link("", self._introduce, start_daemon, SWITCH_VARIABLES, enrolment.joined)
        self._watch_at = 0.0
        self._admitted = False

    def run(self) -> None:
        """Return when the host has left. Whether it has died is for the gateway to see, from its pid."""
        link, channel, exited = self._link, self._channel, False
        reported: BusError | None = None
        try:
            while True:
                for kind, _, message_id, body in self._from_host():
                    if kind == wire.GOODBYE:
                        raise _HostLeft(exited=True)
                    link.send(kind, message_id, body)
                for message in link.receive():
                    channel.put(message)
                if link.problem is not None and link.problem is not reported:
                    reported = link.problem
                    channel.put(Message(wire.GOODBYE, "", REFUSED, wire.pack({"error": reported.to_dict()})))
                # Nothing has used the link since `receive` emptied it, so its edge-triggered descriptors will fire.
                self._wait(WATCH_SECS if link.joined else min(link.retry_in(), WATCH_SECS), link.descriptors())
        except _HostLeft as left:
            exited = left.exited
            if not exited and not self._admitted and self._host_lives():
                cause = "The host closed the connection without a word: it admits only the sidecar that it started."
                raise BusError("policy-denied", cause) from None
        finally:
            link.close(exited)
            channel.socket.close()

    def _introduce(self) -> dict[str, Any]:
        """Wait for the host to say which calls it holds. What it sent before that was meant for the lost link."""
        self._channel.put(Message(wire.HELLO, "", INTRODUCE, wire.EMPTY))
        while True:
            self._wait(WATCH_SECS, [])
            messages = self._from_host()
            if any(message.kind == wire.GOODBYE for message in messages):
                raise _HostLeft(exited=True)
            for kind, name, _, body in messages:
                if kind == wire.HELLO:
                    self._link.name, self._admitted = name, True
                    return _restricted(wire.unpack(body))

    def _from_host(self) -> list[Message]:
        try:
            messages = self._channel.read()
        except OSError:
            raise _HostLeft from None
        except BusError as error:
            raise SystemExit(f"The host's end cannot be understood. {error.message}") from None
        if messages is None and time.monotonic() >= self._watch_at:  # Its child may hold a dead host's socket open.
            self._watch_at = time.monotonic() + WATCH_SECS
            if not self._host_lives():
                raise _HostLeft
        return messages or []

    def _wait(self, seconds: float, others: list[int]) -> None:
        host = [self._channel.descriptor]
        try:
            sent = self._channel.flush()
        except OSError:
            return  # Its last replies can still be read, and then the read fails.
        wait_for_any(seconds, host + others, [] if sent else host)


def _restricted(hello: dict[str, Any]) -> dict[str, Any]:
    """Whatever is at that port gets no client's rights, and a script switch that is set only here holds too."""
    off = {*hello["disabled_scripts"], *host_facts(hello["dcc"], None, "drop")["disabled_scripts"]}
    return hello | {"role": "host", "disabled_scripts": sorted(off)}
