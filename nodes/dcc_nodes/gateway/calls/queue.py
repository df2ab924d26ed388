"""One host's calls: those that wait in the gateway, taking turns by client, and the few that the host holds."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from dcc_bus.errors import UNKNOWN, BusError
from dcc_nodes import credentials, limits
from dcc_nodes.gateway.record import Record
from dcc_nodes.gateway.requests import Caller, Json

if TYPE_CHECKING:
    from dcc_nodes.gateway.calls.questions import Question
    from dcc_nodes.gateway.hosts.instance import Instance


class Call(Struct, eq=False):
    """A record in flight."""

    record: Record
    host: Instance
    params: Json | None  # None for a call of an earlier daemon, which this one cannot send.
    size: int = 0
    caller: Caller | None = None  # Who made it, if that was through this daemon.
    client: object = None  # Calls with the same value take one turn.
    keep: bool = False  # Whether the host reports its start and keeps its result.
    deadline: float = math.inf
    saving: asyncio.Future[int] | None = None  # A write that must succeed before it is sent.
    sent_at: float | None = None
    paused: bool = False  # It runs in steps, and the host serves other calls between them.
    question: Question | None = None  # Its tool's latest.
    stop: BusError | None = None  # Why it has been cancelled.
    interrupted: bool = False  # Whether that reaches a tool that has started.
    result: Json | None = None
    secrets: tuple[str, ...] | None = None  # In its arguments, once they have been searched.
    timer: asyncio.TimerHandle | None = None
    waiters: list[asyncio.Future[None]] = []
    watchers: list[Callable[[Record], None]] = []

    def __post_init__(self) -> None:
        self.keep = self.record.lane != "read"

    def search_arguments(self) -> None:
        """That costs too much for a call of which nothing but the audit's row is stored."""
        if self.secrets is None and self.params is not None:
            self.secrets, known = (), self.caller.secrets if self.caller else ()
            steps = (step for step in self.record.steps if not step.refusal)
            for step, sent in zip(steps, self.params.get("calls", [self.params]), strict=False):
                if step.may_repeat_secret:
                    self.secrets += step.search(sent.get("arguments"), known)

    def shows_secret(self) -> bool:
        """Whether its result must stay off the disk. Only the daemon that sent a secret can look for it."""
        if self.record.is_private and (not self.secrets or any(step.is_ui_control for step in self.record.steps)):
            return True
        return credentials.shown_by(self.result, self.secrets or ())

    @property
    def done(self) -> bool:
        return self.record.completed_at is not None

    @property
    def started(self) -> bool | str:
        if self.record.started_at is not None:
            return True
        return False if self.sent_at is None else UNKNOWN

    @property
    def blocks_host(self) -> bool:
        if self.record.lane == "worker":  # It starts at once, unless the artist holds the main thread.
            return not self.paused and self.record.started_at is None and self.host.hello.window
        return not self.paused


class HostQueue:
    """An edit is sent only to a host that has nothing before it, so that the gateway can take back all that wait."""

    def __init__(self) -> None:
        self.held: dict[str, Call] = {}
        self.waiting = 0
        self.quick_tool: str | None = None  # That of the latest reply, if it took next to no time.
        self._bytes = 0
        self._by_client: dict[object, list[Call]] = {}  # The first client has the next turn.

    def __iter__(self) -> Iterator[Call]:
        return iter([*self.held.values(), *(call for calls in self._by_client.values() for call in calls)])

    def has_room(self, call: Call) -> bool:
        return self.waiting < limits.MAX_WAITING_CALLS and self._bytes + call.size <= limits.MAX_WAITING_BYTES

    def add(self, call: Call, first: bool = False) -> None:
        calls = self._by_client.setdefault(call.client, [])
        calls.insert(0 if first else len(calls), call)
        self.waiting += 1
        self._bytes += call.size

    def remove(self, call: Call) -> None:
        if self.held.pop(call.record.id, None) is None and call in self._by_client.get(call.client, ()):
            self._take(call, next_turn=False)

    def due(self) -> list[Call]:
        """Move the calls that the host can take now to those that it holds."""
        due: list[Call] = []
        reads = workers = 0
        editing = False
        uncounted: Iterable[Call] = self.held.values()
        while self.waiting:
            for held in uncounted:
                lane = held.record.lane
                if lane == "read":
                    reads += not held.paused
                elif lane == "worker":
                    reads, workers = reads + held.blocks_host, workers + 1
                elif held.paused:
                    editing = True
                else:
                    return due
            call = self._next_runnable(editing, workers)
            if call is None or (reads and call.record.lane != "read"):  # Passed over, it could starve behind reads.
                break
            is_quick = call.record.steps[0].tool == self.quick_tool and call.record.method == "run"
            if reads >= (limits.MAX_HELD_QUICK_READS if is_quick else limits.MAX_HELD_READS):
                break
            self._take(call, next_turn=True)
            self.held[call.record.id] = call
            due.append(call)
            uncounted = (call,)
        return due

    def _next_runnable(self, editing: bool, workers: int) -> Call | None:
        for calls in self._by_client.values():
            call = calls[0]
            lane = call.record.lane
            # Two edits that interleaved their steps could not be undone one by one.
            must_wait = editing if lane == "edit" else lane == "worker" and workers >= limits.MAX_HELD_WORKERS
            if call.saving is None and not must_wait:
                return call
        return None

    def _take(self, call: Call, next_turn: bool) -> None:
        calls = self._by_client[call.client]
        calls.remove(call)
        self.waiting -= 1
        self._bytes -= call.size
        if next_turn or not calls:
            del self._by_client[call.client]
            if calls:
                self._by_client[call.client] = calls
