"""A host's side of the protocol: it runs each call at most once, and keeps results until they are acknowledged."""

from __future__ import annotations

import gc
import itertools
import logging
import os
import socket
import threading
import time
import uuid
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Callable

from dcc_bus import __version__, wire
from dcc_bus.errors import BusError
from dcc_bus.home import machine_id
from dcc_nodes.host import context, findings
from dcc_nodes.host.application import Application
from dcc_nodes.host.context import Work
from dcc_nodes.host.methods import Methods, unsendable
from dcc_nodes.host.once import StartedRequests
from dcc_nodes.host.questions import Answer
from dcc_nodes.host.results import plain

if TYPE_CHECKING:
    from dcc_bus.link import Link
    from dcc_nodes.host.sidecar_link import SidecarLink

log = logging.getLogger(__name__)

HEARTBEAT_SECS = 1
MID_CALL_READ_SECS = 0.005
TOOL_GC_THRESHOLD = 200_000

_ASK = "ask"  # From a worker to the pump; never on the wire.

_PAUSED = wire.pack({"paused": True})

OpenLink = Callable[[str, Callable[[], "dict[str, Any]"]], "Link | SidecarLink"]


class HostNode:
    def __init__(self, application: Application, methods: Methods, facts: dict[str, Any], open_link: OpenLink) -> None:
        self.instance_id = str(uuid.uuid4())
        self.link = open_link(self.instance_id, self._introduce)
        self.has_window = False
        self.overrun_cycles = 0  # The pump counts them.
        self._application = application
        self._methods = methods
        self._facts = facts
        self._waiting: dict[str, Work] = {}
        self._running: dict[str, Work] = {}
        self._paused: deque[Work] = deque()
        self._asking: dict[int, Work] = {}  # By the id of the question that each waits on.
        self._question_ids = itertools.count(1)
        self._kept: dict[str, tuple[dict[str, Any], bytes]] = {}  # What the call was, and its reply.
        self._listed: dict[str, tuple[dict[str, Any], bytes]] = {}  # Those that the latest hello named.
        self._started = StartedRequests()
        self._from_workers: deque[tuple[str, Work, bytes]] = deque()
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_reader.setblocking(False)
        self._wake_writer.setblocking(False)
        self.link.wake_on(self._wake_reader.fileno())
        self._woken = self._welcomed = False
        self._starting = True  # Until its first attempt to join has ended.
        self._pump_thread: int | None = None  # Set while a turn is under way.
        self._read_at = self._heartbeat_at = 0.0

    def turn(self, before_work: Callable[[], None] = lambda: None) -> bool:
        """Read what has arrived, then do one piece of work. Return whether there was any."""
        self.read()
        if self._pump_thread is not None:
            return False  # Re-entered from a tool's modal dialog: starting another tool would nest the two.
        self._pump_thread = threading.get_ident()
        try:
            if self._waiting:
                before_work()
                self._start(self._waiting.pop(next(iter(self._waiting))))
            else:
                work = self._due()
                if work is None:
                    return False
                before_work()
                self._paused.remove(work)
                self._advance(work)
        finally:
            self._pump_thread = None
        return True

    def serve_ui(self) -> None:
        """Answer UI control alone, while a dialog holds up all else. No request of it pauses, or edits at once."""
        for work in [work for work in self._waiting.values() if work.method == "ui"]:
            del self._waiting[work.id]
            work.steps = self._methods.perform(work)
            self.link.send(wire.REPLY, work.id, _step(work) or wire.EMPTY)

    def read(self) -> None:
        now = self._read_at = time.monotonic()
        for kind, _, call_id, body in self.link.receive():
            try:
                self._handle(kind, call_id, body)
            except (BusError, KeyError, TypeError) as error:
                log.error("Ignored a malformed %s message: %r", kind, error)
                if kind == wire.CALL:
                    self._refuse(call_id, "bad-request", f"The host could not read the call: {error!r}")
        if self._starting and (self.link.joined or self.link.problem):
            self._starting = False
            if self.link.problem:
                application = self._application
                findings.failed_start(application.name, application.version, "Join the bus.", self.link.problem)
        if self._woken:
            self._woken = False
            with suppress(BlockingIOError):
                self._wake_reader.recv(65536)
        while self._from_workers:
            kind, work, body = self._from_workers.popleft()
            if kind == _ASK:
                self._ask(work)
            else:
                self._send(kind, work, body)
        if now >= self._heartbeat_at and self.link.joined:
            self._heartbeat_at = now + HEARTBEAT_SECS
            self.link.send(wire.HEARTBEAT, body=wire.pack({**self._state(), **self._methods.changes()}))

    def wait(self, seconds: float = HEARTBEAT_SECS) -> None:
        if not self._waiting and self._due() is None:
            heartbeat_in = self._heartbeat_at - time.monotonic() if self.link.joined else seconds
            self.link.wait(max(min(seconds, heartbeat_in + 0.001), 0))

    def wake(self) -> None:
        """End a `wait`. Any thread may call this."""
        with suppress(OSError):  # Full, so already awake, or closed.
            self._wake_writer.send(b"!")
        self._woken = True

    def cancel_all(self) -> None:
        for work in list(self._running.values()):
            work.cancelled = True

    def close(self) -> None:
        self.cancel_all()
        self.read()
        for call_id in self._waiting:
            self._refuse(call_id, "instance-offline", "The host is shutting down.")
        self._dismiss_questions("The host is shutting down.")
        while self._paused:
            self._advance(self._paused.popleft(), last=True)
        self.link.close()
        self._wake_reader.close()
        self._wake_writer.close()
        self._methods.close()

    def _due(self) -> Work | None:
        """Return the work whose next step should run."""
        for work in self._paused:
            if work.cancelled or not self._methods.paused:
                return work
        return None

    def _state(self) -> dict[str, Any]:
        try:
            state = self._application.state()
        except Exception as error:  # An application that is still starting may refuse; the heartbeat must go on.
            state = {}
            log.debug("Cannot read the application's state: %r", error)
        own = {"paused": self._methods.paused, "overrun_cycles": self.overrun_cycles, "clock": time.monotonic()}
        return {**state, **own}

    def _introduce(self) -> dict[str, Any]:
        for work in self._running.values():
            work.keep = True  # The gateway awaits every call that is listed, and this one may end before it answers.
        self._listed = dict(self._kept)  # An acknowledgement from the last gateway may still be unread.
        return {
            "role": "host",
            "dcc": self._application.name,
            "version": self._application.version,
            "adapter_version": __version__,
            "core_version": __version__,
            "undo": self._application.undo is not None,
            "window": self.has_window,
            "pid": os.getpid(),
            "machine": machine_id(),
            "calls": [*map(_summary, self._running.values()), *(summary for summary, _ in self._kept.values())],
            **self._facts,
            **self._methods.announcement(),
            **self._state(),
        }

    def _handle(self, kind: str, call_id: str, body: bytes) -> None:
        if kind == wire.CALL and self._welcomed:  # One from before is not in the hello, and so is sent again.
            work = Work(call_id, wire.unpack(body), self._report)
            if work.method == "sources":  # It touches nothing of the application's, so it need not wait for a tool.
                self.link.send(
                    wire.REPLY, call_id, wire.pack({"result": self._methods.sources(work.params["digests"])})
                )
            elif call_id not in self._running and call_id not in self._kept:
                self._waiting[call_id] = work
        elif kind == wire.CANCEL:
            if self._waiting.pop(call_id, None) is not None:
                self._refuse(call_id, "cancelled", "The call was cancelled before it started.")
            elif call_id in self._running and wire.unpack(body).get("interrupt", True):
                self._running[call_id].cancelled = True
        elif kind == wire.PROGRESS:
            given = wire.unpack(body)["answer"]
            self._answer(given["id"], Answer(given["action"], given.get("content") or {}, given.get("reason")))
        elif kind == wire.ACK:
            for acknowledged in wire.unpack(body)["ids"]:
                self._kept.pop(acknowledged, None)
        elif kind == wire.HELLO:
            self._welcomed = True
            self._kept, self._listed = {**self._listed, **self._kept}, {}
            for kept_id, (_, reply) in self._kept.items():
                self.link.send(wire.REPLY, kept_id, reply)
            for work in self._running.values():
                if work.paused:
                    self.link.send(wire.PROGRESS, work.id, _PAUSED)
        elif kind == wire.GOODBYE:
            self._welcomed = False
            self._waiting.clear()  # Their callers may already have been told that they failed.
            if (wire.unpack(body).get("error") or {}).get("kind") == "unauthorized":  # The enrolment was revoked.
                self.cancel_all()
            self._dismiss_questions("The link to the gateway was lost.")

    def _ask(self, work: Work) -> None:
        assert work.question is not None
        question_id = next(self._question_ids)
        self._asking[question_id], work.paused = work, True
        news = {"paused": True, "question": {**work.question.asked, "id": question_id}}
        if not self.link.send(wire.PROGRESS, work.id, wire.pack(news)):
            self._dismiss_questions("The link to the gateway was lost.")

    def _answer(self, question_id: int, answer: Answer) -> None:
        work = self._asking.pop(question_id, None)
        if work is not None:
            work.answer = answer
            if work.params.get("affinity") == "any":
                work.answered.set()
            else:
                self._paused.append(work)

    def _dismiss_questions(self, reason: str) -> None:
        for question_id in list(self._asking):
            self._answer(question_id, Answer("cancel", {}, reason))

    def _refuse(self, call_id: str, kind: str, message: str, started: bool = False) -> None:
        self.link.send(wire.REPLY, call_id, wire.pack({"error": BusError(kind, message, started).to_dict()}))

    def _start(self, work: Work) -> None:
        if time.monotonic() > work.deadline:
            self._refuse(work.id, "timeout", "The call expired before the host could start it.")
            return
        try:
            self._started.add(work.once)
        except BusError as repeat:
            self._refuse(work.id, repeat.kind, repeat.message, started=True)
            return
        self._running[work.id] = work
        work.steps = self._methods.perform(work)
        if work.keep:
            self.link.send(wire.PROGRESS, work.id)
        if work.params.get("affinity") == "any":
            threading.Thread(target=self._work_apart, args=(work,), name=f"dcc-mcp {work.id}", daemon=True).start()
        else:
            self._advance(work)

    def _advance(self, work: Work, last: bool = False) -> None:
        usual = gc.get_threshold()[0]
        raises_it = 0 < usual < TOOL_GC_THRESHOLD  # Unless another node in this process already has.
        if raises_it:  # A tool that builds a mesh from small lists spends half its time in needless collections.
            gc.set_threshold(TOOL_GC_THRESHOLD)
        reply = _step(work)
        if raises_it:
            gc.set_threshold(usual)
        if reply is not None:
            self._send(wire.REPLY, work, reply)
            self._methods.settle()
        elif last:
            work.steps.close()
            self._methods.settle()
        elif work.question is not None:
            self._ask(work)
        else:
            self._paused.append(work)
            if not work.paused:
                work.paused = True
                self.link.send(wire.PROGRESS, work.id, _PAUSED)

    def _work_apart(self, work: Work) -> None:
        reply = _step(work)
        while reply is None:
            if work.question is not None:
                work.answered = threading.Event()
                self._from_workers.append((_ASK, work, b""))
                self.wake()
                work.answered.wait()
            reply = _step(work)
        self._from_workers.append((wire.REPLY, work, reply))
        self.wake()

    def _report(self, work: Work, progress: dict[str, Any] | None) -> None:
        if threading.get_ident() != self._pump_thread or work.params.get("affinity") == "any":
            if progress is not None:
                self._from_workers.append((wire.PROGRESS, work, wire.pack(progress)))
                self.wake()
            return
        if progress is not None:
            self.link.send(wire.PROGRESS, work.id, wire.pack(progress))
        if time.monotonic() - self._read_at >= MID_CALL_READ_SECS:
            self.read()

    def _send(self, kind: str, work: Work, body: bytes) -> None:
        if kind == wire.REPLY:
            del self._running[work.id]
            if work.refused:
                self._started.discard(work.once)
            if work.keep:
                self._kept[work.id] = _summary(work), body
        self.link.send(kind, work.id, body)
        work.result = None


def _summary(work: Work) -> dict[str, Any]:
    return {
        "id": work.id,
        "tool": work.params.get("tool", work.method),
        "affinity": work.params.get("affinity", "main"),
        "deadline": work.deadline,
    }


def _step(work: Work) -> bytes | None:
    """Run the work until it pauses or ends. Return its reply if it has ended."""
    token = context.current.set(work)
    try:
        with context.capture_prints:
            next(work.steps)
        return None
    except StopIteration as end:
        work.result = end.value  # Freeing a large one takes a while, and can wait until it has been sent.
        try:
            return wire.pack({"result": end.value, "secs": time.perf_counter() - work.began}, plain)
        except Exception as error:
            return wire.pack({"result": unsendable(error)})
    except BusError as error:
        work.refused = not error.started
        return wire.pack({"error": error.to_dict()})
    except Exception as error:
        log.exception("The call %s failed in the node", work.id)
        return wire.pack({"error": BusError("internal", f"The host failed: {error!r}", "unknown").to_dict()})
    finally:
        context.current.reset(token)
