"""Carries accepted calls to their hosts, at most once, and tells each caller the truth about what happened."""

from __future__ import annotations

import asyncio
import hashlib
import itertools
import time
from collections.abc import Callable
from typing import Any

import msgspec

from dcc_bus import wire
from dcc_bus.errors import UNKNOWN, BusError
from dcc_bus.wire import Message
from dcc_nodes import limits, masking
from dcc_nodes.gateway.audit.trail import Audit
from dcc_nodes.gateway.calls.questions import Asked, Question
from dcc_nodes.gateway.calls.queue import Call
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.record import Origin, Record, Step, storable_message
from dcc_nodes.gateway.requests import Caller, Json
from dcc_nodes.gateway.store import Store
from dcc_nodes.host.results import failed

CANCEL_GRACE_SECS = 0.25  # For a host to say whether it had started a call that has just timed out.
ALARM_AHEAD_SECS = 1  # Longer than a tick.
GATEWAY_ORIGIN = Origin("gateway", "gateway")

_encode = msgspec.msgpack.Encoder().encode


class _Error(msgspec.Struct):
    kind: str
    message: str = ""
    started: bool | str = UNKNOWN


class _Reply(msgspec.Struct):
    result: Json | None = None
    error: _Error | None = None
    secs: float | None = None


class _BatchResult(msgspec.Struct):
    class Rollback(msgspec.Struct):
        rolled_back: bool

    results: list[Json]
    rollback: Rollback | None = None


class _Progress(msgspec.Struct):
    class Amount(msgspec.Struct):
        current: int | float
        total: int | float | None = None
        message: str | None = None

    class Log(msgspec.Struct):
        level: str
        message: str

    progress: Amount | None = None
    log: Log | None = None
    question: Asked | None = None
    paused: bool = False


_decode_reply = msgspec.msgpack.Decoder(_Reply).decode


class Dispatcher:
    def __init__(
        self,
        epoch: str,
        send: Callable[[Message], None],
        store: Store,
        audit: Audit,
        publish: Callable[[str, Json], None],
    ) -> None:
        self.calls: dict[str, Call] = {}  # From acceptance until the outcome is on disk.
        self.by_key: dict[str, Call] = {}
        self.epoch = epoch
        self._numbers = itertools.count(1)
        self._send = send
        self._store = store
        self._audit = audit
        self._publish = publish
        self._loop = asyncio.get_running_loop()
        self.request_ids_taken = 0
        self._long_waits: dict[asyncio.Future[None], float] = {}
        self._unsaved: list[tuple[Call, bytes | None]] = []
        self._to_feed: set[Instance] = set()

    def new_id(self) -> str:
        return f"{self.epoch}-{next(self._numbers)}"

    def submit(self, call: Call, timeout: float) -> None:
        host, record, queue, now = call.host, call.record, call.host.queue, time.monotonic()
        if not queue.has_room(call):
            message = f"{queue.waiting} calls are waiting for {host.target.display_id}. Try again when it is free."
            raise BusError("host-busy", message, busy=host.busy_with())
        call.deadline = now + timeout
        record.expires_at, record.queued_at = record.created_at + timeout, time.time()
        self.track(call)
        if record.job or record.request_id is not None:
            call.keep = True
            self._save_first(call)
        elif not queue.held and not queue.waiting and host.is_responsive(now):
            queue.held[record.id] = call
            self._hand_to_host(call, now)
            return
        queue.add(call)
        self.feed_soon(host)

    def requeue(self, call: Call) -> None:
        self._save_first(call)
        call.host.queue.add(call)

    def track(self, call: Call) -> None:
        record = call.record
        self.calls[record.id] = call
        if record.request_id is not None:
            self.by_key[record.key] = call
            self.request_ids_taken += 1
        if record.job or call.params is None:
            self._set_timer(call)

    async def ask(
        self,
        host: Instance,
        method: str,
        params: Json,
        timeout: float = limits.CALL_TIMEOUT_SECS,
        out_of_turn: bool = False,
    ) -> Json:
        """Call a host on the gateway's own behalf."""
        call = Call(
            Record(self.new_id(), GATEWAY_ORIGIN, time.time(), [Step(method)], host.target, method), host, params
        )
        if out_of_turn:
            call.paused, host.queue.held[call.record.id] = True, call
            self.track(call)
            self._hand_to_host(call, time.monotonic())
        else:
            self.submit(call, timeout)
        await self.wait(call, Caller("gateway", None), timeout)
        if call.result is None:
            raise call.record.failure()
        return call.result

    def feed(self, host: Instance) -> None:
        """Send what the host can take. Calls for one that is silent stay here, where they can still be taken back."""
        self._to_feed.discard(host)
        now = time.monotonic()
        for call in host.queue.due() if host.is_responsive(now) else ():
            self._hand_to_host(call, now)

    def feed_soon(self, host: Instance) -> None:
        """A host that has work is fed once in a turn of the loop: calls that leave together share their wake-ups."""
        if not host.queue.held:
            self.feed(host)
        elif host not in self._to_feed:
            self._to_feed.add(host)
            self._loop.call_soon(self.feed, host)

    def _hand_to_host(self, call: Call, now: float) -> None:
        host, record = call.host, call.record
        body: Json = {"method": record.method, "params": call.params, "keep": call.keep}
        if record.request_id is not None and record.lane != "read":
            body["once"] = hashlib.sha256(_encode([record.key, record.fingerprint])).digest()[:16]
        if host.clock_offset is not None:
            body["deadline"] = call.deadline + host.clock_offset
        call.sent_at, record.sent_at = now, time.time()
        (host.deliver or self._send)(wire.as_message((wire.CALL, host.id, record.id, _encode(body))))

    async def wait(self, call: Call, caller: Caller, timeout: float, timeout_is_default: bool = False) -> None:
        """Return when the call has ended, or has become a job. If the caller leaves or times out, take it back."""
        patience = min(timeout, caller.job_after_secs or timeout)
        report = caller.on_progress
        watcher = None if report is None else _progress_watcher(report)
        if watcher is not None:
            call.watchers.append(watcher)
        try:
            await self.sleep_on(call, patience)
            if call.done:
                return
            if patience < timeout:
                while call.question and time.monotonic() < min(call.question.job_not_before, call.deadline):
                    await self.sleep_on(call, 1)
                    if call.done:
                        return
                await self._promote(call, lift_deadline=timeout_is_default)
                return
        except asyncio.CancelledError:
            if not call.waiters and not call.record.job:
                self.cancel(call, BusError("cancelled", "The caller cancelled the call or left."), caller.interrupts)
            raise
        finally:
            if watcher is not None:
                call.watchers.remove(watcher)
        expired = BusError("timeout", f"The call did not end within {timeout:g} s.", busy=call.host.busy_with())
        if not call.waiters and not call.record.job:
            self.cancel(call, expired)
            await self.sleep_on(call, CANCEL_GRACE_SECS)
        if not call.done:
            advice = "It may still take effect: check the scene, or repeat it with the same request_id for its result."
            started = call.started or UNKNOWN  # Another caller may still be waiting for it.
            raise BusError("timeout", f"{expired.message} {advice}", started, **expired.details)

    async def sleep_on(self, call: Call, seconds: float) -> None:
        if call.done:
            return
        waiter: asyncio.Future[None] = self._loop.create_future()
        if seconds < ALARM_AHEAD_SECS:
            self._loop.call_later(seconds, _wake, waiter)
        else:  # Nearly every wait ends long before, and so never needs a timer.
            self._long_waits[waiter] = time.monotonic() + seconds
        call.waiters.append(waiter)
        try:
            await waiter
        finally:
            self._long_waits.pop(waiter, None)
            call.waiters.remove(waiter)

    def cancel(self, call: Call, reason: BusError, interrupt: bool = True) -> None:
        """A call that waits here ends now. For one that its host holds, the host's reply tells how it ended."""
        if call.done:
            return
        if call.sent_at is None:
            self.finish(call, error=_stopped(reason, False))
            return
        call.stop = reason
        call.interrupted |= interrupt
        if not call.interrupted and call.timer is None:  # Nobody is left to notice its deadline.
            self._set_timer(call)
        if call.record.job and not call.record.cancel_asked:  # Or the next daemon would let it run.
            call.record.cancel_asked = True
            self._store.save(call.record)
        self.send_cancel(call)
        if call.question is not None:
            call.question.dismiss(reason.message)

    def send_cancel(self, call: Call) -> None:
        body = _encode({"interrupt": call.interrupted})
        (call.host.deliver or self._send)(Message(wire.CANCEL, call.host.id, call.record.id, body))

    def on_progress(self, host: Instance, call_id: str, body: bytes) -> None:
        def answer(given: Json) -> None:
            self._send(Message(wire.PROGRESS, host.id, call_id, _encode({"answer": given})))
            if call is not None and news.question is not None:
                _note_answer(call.record, news.question, given)

        call, news = host.queue.held.get(call_id), msgspec.msgpack.decode(body, type=_Progress)
        if call is None:
            if news.question is not None:
                answer({"id": news.question.id, "action": "cancel", "reason": "The caller is no longer waiting."})
            return
        if news.log is not None:
            if call.caller is not None and call.caller.on_log is not None:
                call.caller.on_log(news.log.level, news.log.message)
            return
        record = call.record
        call.paused |= news.paused
        if news.progress is not None:
            record.progress = msgspec.structs.asdict(news.progress)
        if record.started_at is None:
            record.started_at = time.time()
            if record.job:
                self._store.save(record)
        if news.question is not None:
            if call.question is not None:
                call.question.dismiss("The tool has gone on.")
            call.question = Question(call, news.question, answer)
            call.question.put()
        self.notify(call)

    def on_reply(self, host: Instance, call_id: str, body: bytes) -> None:
        call = host.queue.held.get(call_id)
        if call is None:
            if call_id not in self.calls:  # Otherwise it is a repeat, and is acknowledged once it is on disk.
                host.unacknowledged.append(call_id)
            return
        if call.blocks_host:
            host.free_at = time.monotonic()
        try:
            reply = _decode_reply(body)
            if reply.error is None and call.record.method == "batch":
                msgspec.convert(reply.result, _BatchResult)
        except (msgspec.MsgspecError, RecursionError, TypeError) as error:
            reply = _Reply(error=_Error("backend-error", f"The host's reply cannot be read: {error}", True))
        host.queue.quick_tool = None
        if reply.secs is not None and 0 <= reply.secs <= limits.MAX_TIMEOUT_SECS:
            call.record.host_secs = reply.secs
            if reply.secs < limits.QUICK_READ_SECS and call.record.method == "run":
                host.queue.quick_tool = call.record.steps[0].tool
        if reply.error is None:
            self.finish(call, reply.result or {}, body=body)
        elif reply.error.kind == "cancelled" and call.stop is not None:
            self.finish(call, error=_stopped(call.stop, reply.error.started))
        else:
            self.finish(call, error=BusError(reply.error.kind, reply.error.message, reply.error.started))

    def finish(
        self, call: Call, result: Json | None = None, error: BusError | None = None, body: bytes | None = None
    ) -> None:
        record = call.record
        call.host.queue.remove(call)
        record.completed_at = time.time()
        if error is not None:
            record.fail(error)
        elif result is not None:
            record.tool_failed = (
                record.batch_failed(result) if record.method == "batch" else failed(result.get("output"))
            )
        if error is not None or record.tool_failed or (body and len(body) > masking.MAX_SEARCHED_BYTES):
            call.search_arguments()
        call.result, call.params = result, None
        if call.timer is not None:
            call.timer.cancel()
        if call.question is not None:
            call.question.dismiss("The call has ended.")
        for waiter in call.waiters:
            _wake(waiter)
        if record.origin is not GATEWAY_ORIGIN:
            self._audit.note(record, result, len(body) if body else 0, call.size)
        if call.watchers or record.job:
            self.notify(call)
        if record.job or record.request_id is not None:
            self._unsaved.append((call, body))
            if record.job:  # Others wait for the next tick, and are written together.
                self.save_outcomes()
        else:
            self._forget(call)
        if call.host.queue.waiting:
            self.feed_soon(call.host)

    def notify(self, call: Call) -> None:
        record = call.record
        for watcher in list(call.watchers):
            watcher(record)
        if record.job:
            update = {"job_id": record.id, "tool": record.steps[0].tool, "status": record.status}
            self._publish("job.updated", update | {"instance_id": call.host.id, "progress": record.progress})

    def acknowledge(self, host: Instance) -> None:
        if host.unacknowledged and host.linked:
            self._send(Message(wire.ACK, host.id, "", _encode({"ids": host.unacknowledged})))
            host.unacknowledged.clear()

    def tick(self) -> None:
        now = time.monotonic()
        for waiter, due in list(self._long_waits.items()):
            if due - now < ALARM_AHEAD_SECS:
                del self._long_waits[waiter]
                self._loop.call_later(max(due - now, 0), _wake, waiter)
        self.save_outcomes()

    def save_outcomes(self) -> None:
        """Until an outcome is on disk, its host keeps the result and this daemon remembers the request id."""
        ended, self._unsaved = self._unsaved, []

        def saved(saving: asyncio.Future[int]) -> None:
            if saving.exception() is not None:
                self._unsaved += ended
                return
            for call, _ in ended:
                self._forget(call)

        if ended:
            outcomes = [(call.record, body, call.shows_secret) for call, body in ended]
            self._store.save_all(outcomes).add_done_callback(saved)

    def _save_first(self, call: Call) -> None:
        def saved(saving: asyncio.Future[int]) -> None:
            if call.saving is not saving:
                return
            call.saving = None
            error = saving.exception()
            needs_disk = call.record.job or call.record.lane != "read"
            if isinstance(error, BusError) and needs_disk and call.sent_at is None and not call.done:
                self.finish(call, error=error)
            self.feed(call.host)

        call.search_arguments()
        call.saving = self._store.save(call.record)
        call.saving.add_done_callback(saved)

    def _forget(self, call: Call) -> None:
        record = call.record
        self.calls.pop(record.id, None)
        if record.request_id is not None and self.by_key.get(record.key) is call:
            del self.by_key[record.key]
        if call.keep and call.sent_at is not None:
            call.host.unacknowledged.append(record.id)
            if record.lane == "edit" and (record.error is None or not record.never_started):
                call.host.last_edit = record

    async def _promote(self, call: Call, lift_deadline: bool) -> None:
        record = call.record
        if not record.job:
            record.job = "promoted"
            if lift_deadline:
                call.deadline += limits.JOB_TIMEOUT_SECS
                record.expires_at = time.time() + call.deadline - time.monotonic()
            call.keep |= call.sent_at is None
            self._set_timer(call)
            self._save_first(call)
        if call.saving is not None:
            await asyncio.wait([call.saving])

    def _set_timer(self, call: Call) -> None:
        if call.timer is not None:
            call.timer.cancel()
        seconds = min(max(call.deadline - time.monotonic(), 0), 2 * limits.MAX_TIMEOUT_SECS)
        call.timer = self._loop.call_later(seconds, self.cancel, call, BusError("timeout", "The call ran out of time."))


def _note_answer(record: Record, asked: Asked, given: Json) -> None:
    """The values are left out: a user may type anything into a form."""
    question = storable_message(asked.message, record.steps)
    answer = {"question": question, "action": given["action"], "fields": list(given.get("content") or ())[:20]}
    record.answers = [*(record.answers or ()), answer][-limits.MAX_KEPT_ANSWERS :]


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def _stopped(reason: BusError, started: bool | str) -> BusError:
    outcomes: dict[bool | str, str] = {
        True: "The tool stopped part way; what it had done stays.",
        False: "The tool never started.",
    }
    outcome = outcomes.get(started, "The tool may still be running.")
    return BusError(reason.kind, f"{reason.message} {outcome}", started, **reason.details)


def _progress_watcher(report: Callable[[Json], None]) -> Callable[[Record], None]:
    last: Any = None

    def watch(record: Record) -> None:
        nonlocal last
        if record.progress is not last and record.progress is not None:
            last = record.progress
            report(last)

    return watch


def stored_result(body: bytes) -> Json:
    return _decode_reply(body).result or {}
