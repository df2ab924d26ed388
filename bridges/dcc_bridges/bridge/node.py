"""The host node of every bridge. It keeps the rules for hosts in docs/protocol.md, so that no backend has to."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from dcc_bridges.bridge.exchange import Exchange, Json
from dcc_bridges.bridge.links import NodeLink, OpenLink, SocketLink
from dcc_bridges.bridge.offer import Offer
from dcc_bus import wire
from dcc_bus.errors import UNKNOWN, BusError
from dcc_bus.wire import Message
from dcc_nodes.host.once import StartedRequests

log = logging.getLogger(__name__)

HEARTBEAT_SECS = 1
PROGRESS_EVERY_SECS = 0.02  # The bus queues without limit, so a flood must end here.
REFRESH_EVERY_SECS = 0.25
LAST_REPLIES_SECS = 0.05


class Backend(Protocol):
    async def offer(self, dcc: str) -> Offer:
        """List what the far side has now, with an action for each. An action sends its request at most once."""

    async def cancel(self, exchange: Exchange) -> bool:
        """Ask the far side to stop a request that has left. Return True once no answer is to be expected."""


class _Work(Exchange):
    task: asyncio.Task[None]
    reply: bytes | None = None
    stopping = False  # The gateway has asked to interrupt it.
    expired = False
    _progress: Json | None = None  # The latest, while it waits its turn.
    _reported_at = -math.inf

    def __init__(self, call_id: str, body: Json, send: Callable[[str, str, bytes], bool]) -> None:
        super().__init__()
        self.call_id, self._send = call_id, send
        self.method, self.params, self.keep = body["method"], body["params"], body.get("keep", False)
        self.deadline, self.once = body.get("deadline", math.inf), body.get("once")

    def leave(self) -> None:
        self.sent = True
        if self.keep:
            self._send(wire.PROGRESS, self.call_id, wire.EMPTY)

    def report(self, current: object, total: object, message: object) -> None:
        if _number(current) is None:
            return
        is_due, wait = self._progress is not None, self._reported_at + PROGRESS_EVERY_SECS - time.monotonic()
        text = message[:1000] if isinstance(message, str) else None
        self._progress = {"current": current, "total": _number(total), "message": text}
        if wait <= 0:
            self.flush_progress()
        elif not is_due:
            asyncio.get_running_loop().call_later(wait, self.flush_progress)

    def flush_progress(self) -> None:
        if self._progress is not None and self.reply is None:
            self._send(wire.PROGRESS, self.call_id, wire.pack({"progress": self._progress}))
            self._progress, self._reported_at = None, time.monotonic()


class BridgeNode:
    def __init__(
        self, instance_id: str, backend: Backend, facts: Json, timeout_secs: float = 0, open_link: OpenLink = SocketLink
    ) -> None:
        """`facts` are keys of the hello, with at least `dcc`. Its `scene` and `documents` may be changed later."""
        self.id, self.facts = instance_id, facts
        self.offer = Offer(facts["dcc"])
        self._backend, self._timeout_secs = backend, timeout_secs
        self._open_link = open_link
        self._loop = asyncio.get_running_loop()
        self._link: NodeLink | None = None
        self._announced: Json | None = None
        self._works: dict[str, _Work] = {}  # Until each has ended and, if it is kept, been acknowledged.
        self._started = StartedRequests()
        self._chores: set[asyncio.Task[None]] = set()
        self._listing = asyncio.Lock()
        self._alarm: asyncio.TimerHandle | None = None
        self.joined = self._is_stale = self._closed = False

    async def refresh(self) -> None:
        """List the backend's offer, and announce it. The first time, that joins the bus."""
        async with self._listing:
            self._is_stale = False
            self.offer = await self._backend.offer(self.facts["dcc"])
        if self._link is None and not self._closed:
            self._link = self._open_link(self)
        self._beat()

    def refresh_soon(self) -> None:
        """For a far side that says that it has changed, however often it says so."""

        async def later() -> None:
            await asyncio.sleep(REFRESH_EVERY_SECS)
            await self.refresh()

        if not self._is_stale and not self._closed:
            self._is_stale = True
            self._in_background(later())

    async def close(self) -> None:
        """Leave the bus. The gateway ends the calls still under way as ones that may have run."""
        self._closed = True
        if running := [work.task for work in self._works.values() if work.reply is None]:
            await asyncio.wait(running, timeout=LAST_REPLIES_SECS)  # One that has just failed can still say why.
        link, self._link, self.joined = self._link, None, False
        if link is not None:
            link.close()
        tasks = [*self._chores, *(work.task for work in self._works.values())]
        self._works.clear()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _in_background(self, chore: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._chores.discard(task)
            if not task.cancelled() and task.exception() is not None:
                log.warning("%s: %s", self.facts["dcc"], task.exception())

        self._chores.add(task := self._loop.create_task(chore))
        task.add_done_callback(ended)

    def introduce(self) -> Json:
        for work in self._works.values():
            work.keep = True  # The gateway awaits every call that is listed.
        self._announced = self.offer.announcement()
        calls = [
            {"id": work.call_id, "tool": work.params.get("tool", work.method), "deadline": work.deadline}
            for work in self._works.values()
        ]
        return {"role": "host", **self.facts, **self._announced, "calls": calls, "clock": time.monotonic()}

    def _beat(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        if self.joined:
            beat: Json = {key: self.facts[key] for key in ("scene", "documents") if key in self.facts}
            if (announcement := self.offer.announcement()) != self._announced:
                beat |= announcement
            if self._send(wire.HEARTBEAT, "", wire.pack(beat | {"clock": time.monotonic()})):
                self._announced = announcement
            self._alarm = self._loop.call_later(HEARTBEAT_SECS, self._beat)

    def _send(self, kind: str, call_id: str, body: bytes) -> bool:
        return self._link is not None and self._link.send(kind, call_id, body)

    def receive(self, message: Message) -> None:
        kind, call_id, body = message.kind, message.id, wire.unpack(message.body)
        if kind == wire.CALL and self.joined and call_id not in self._works:  # One from before is sent again.
            work = self._works[call_id] = _Work(call_id, body, self._send)
            work.task = self._loop.create_task(self._run(work))  # It starts once all that has arrived is read.
        elif kind == wire.CANCEL and call_id in self._works:
            work = self._works[call_id]
            if not work.sent:
                work.task.cancel()
                self._finish(work, {"error": BusError("cancelled", "").to_dict()})
            elif body.get("interrupt", True) and not work.stopping and work.reply is None:
                work.stopping = True
                self._in_background(self._stop(work))
        elif kind == wire.ACK:
            for acknowledged in body["ids"]:
                self._works.pop(acknowledged, None)
        elif kind == wire.HELLO:
            self.joined = True
            self._beat()
            for work in self._works.values():
                if work.reply is not None:
                    self._send(wire.REPLY, work.call_id, work.reply)
        elif kind == wire.GOODBYE:
            self.joined = False
            is_revoked = (body.get("error") or {}).get("kind") == "unauthorized"
            for work in list(self._works.values()):
                if not work.sent and work.reply is None:
                    del self._works[work.call_id]
                    work.task.cancel()
                elif is_revoked and not work.stopping and work.reply is None:
                    work.stopping = True
                    self._in_background(self._stop(work))

    async def _stop(self, work: _Work) -> None:
        if await self._backend.cancel(work):
            work.task.cancel()

    def _expire(self, work: _Work) -> None:
        work.expired = True
        work.task.cancel()
        if work.sent and not work.stopping:
            self._in_background(self._stop(work))

    async def _run(self, work: _Work) -> None:
        alarm = self._loop.call_later(self._timeout_secs, self._expire, work) if self._timeout_secs else None
        try:
            return self._finish(work, {"result": await self._perform(work)})
        except asyncio.CancelledError:
            error = BusError("cancelled", "", work.sent and UNKNOWN)
            if work.expired:
                outcome = "It may still take effect." if work.sent else "It was never sent."
                message = f"The bridge got no answer within {self._timeout_secs:g} s. {outcome}"
                error = BusError("timeout", message, error.started)
        except BusError as failure:
            has_stopped = work.stopping and "code" in failure.details  # Servers confirm with any error.
            error = BusError("cancelled", "", True) if has_stopped else failure
        except Exception as failure:
            log.exception("A bridged call failed")
            error = BusError("internal", f"The bridge failed: {failure!r}", work.sent and UNKNOWN)
        finally:
            if alarm is not None:
                alarm.cancel()
        if not error.started:
            self._started.discard(work.once)
        return self._finish(work, {"error": error.to_dict()})

    async def _perform(self, work: _Work) -> Json:
        method, params = work.method, work.params
        self._started.add(work.once)
        if time.monotonic() > work.deadline:
            raise BusError("timeout", "The call expired before the host could start it.")
        if method == "run":
            if action := self.offer.actions.get((params["folder"], params.get("name", params["tool"]))):
                return {"output": await action(params["arguments"], work)}
            raise BusError("not-found", f"This host no longer has the tool {params['tool']}.")
        if method == "read":
            if action := self.offer.files.get((params["folder"], params["path"])):
                return {"data": await action({}, work)}
            raise BusError("not-found", "This host no longer has that resource.")
        if method == "sources":
            return {digest: source for digest, source in self.offer.sources.items() if digest in params["digests"]}
        if method == "rescan":
            await self.refresh()
            return self.offer.announcement()
        if method == "unload":
            return {}
        raise BusError("undo-unsupported" if method == "undo" else "not-found", f"A bridged host has no {method}.")

    def _finish(self, work: _Work, reply: Json) -> None:
        if self._works.get(work.call_id) is not work or work.reply is not None:
            return
        work.flush_progress()
        try:
            work.reply = wire.pack(reply, str)  # What is left for `str` is integers beyond 64 bits.
        except (BusError, ValueError) as error:
            failure = BusError("backend-error", f"The answer cannot be passed on: {error}", True)
            work.reply = wire.pack({"error": failure.to_dict()})
        work.params = {"tool": work.params.get("tool", work.method)}  # The arguments may be large.
        if self._send(wire.REPLY, work.call_id, work.reply) and not work.keep:
            del self._works[work.call_id]


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1 << 63 else None
