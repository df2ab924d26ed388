"""One step's tool, called at most once for each attempt, however often the daemon dies meanwhile.

An attempt's request id comes from the run, the step and a serial number. Asking again with it is always safe: the
gateway joins the call, gives its result, or runs it if it never started.
"""

from __future__ import annotations

import asyncio
import hashlib
import random
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from dcc_bus.errors import UNKNOWN, BusError
from dcc_nodes import limits
from dcc_nodes.gateway.record import Record
from dcc_nodes.gateway.requests import CallMeta, CallRequest, JobOptions, Json, Selector
from dcc_nodes.host.results import failed
from dcc_nodes.workflow.hiding import hidden
from dcc_nodes.workflow.journal import GLOBAL_KEYS, Entry, patiently
from dcc_nodes.workflow.spec import Step

if TYPE_CHECKING:
    from dcc_nodes.workflow.run import Run

PATIENCE_SECS = 600  # For a host that is away or full, if the step has no timeout.
OUTCOME_UNKNOWN = "outcome-unknown"

_PASSING = ("throttled", "host-busy", "not-ready", "storage-failed")


class ToolStep:
    def __init__(self, run: Run, step: Step, place: str, entry: Entry, root: Json) -> None:
        self._run, self._step, self._place, self._entry, self._root = run, step, place, entry, root
        self._gateway = run.gateway
        self._arguments = run.filled(step.args, root)
        self._caller = caller = run.record.caller()
        caller.stated_target = step.tool  # A repeat is the same call, even if its host has gone since.
        caller.on_progress = lambda progress: run.show(
            step, "running", progress=hidden(progress, run.secrets_in_outputs)
        )
        caller.secrets = run.secrets
        self._asking: asyncio.Task[Json] | None = None

    async def perform(self) -> None:
        """Return once the entry is done."""
        self._run.calling.add(self)
        try:
            await (self._under_key() if self._step.policy.idempotency_key else self._with_retries())
        finally:
            self._run.calling.discard(self)

    def cancel(self) -> None:
        earlier = self._earlier()
        if earlier is None and self._asking is not None:
            self._asking.cancel()
        elif earlier is not None and (call := self._gateway.dispatcher.calls.get(earlier.id)) is not None:
            self._gateway.dispatcher.cancel(call, BusError("cancelled", "The run was cancelled."))

    async def _under_key(self) -> None:
        run, policy, entry, record = self._run, self._step.policy, self._entry, self._run.record
        scope = GLOBAL_KEYS if policy.idempotency_scope == "global" else record.id
        key = run.filled(policy.idempotency_key, self._root)
        owner = record.origin.principal, record.pinned_instance, record.pinned_dcc
        name = "key:" + digest(*owner, self._step.dcc, self._step.tool, key)
        me = record.id, self._place
        async with run.key_locks.setdefault(scope + name, asyncio.Lock()):
            shared = run.journal.entry(scope, name) or Entry()
            written_at = shared.resumes if shared.holder and shared.holder[0] == record.id else 0
            is_forced = run.forced_at(self._step, self._place) > written_at  # Once for each key, not for each turn.
            if shared.done and not is_forced:
                entry.done, entry.output, entry.instance_id = True, shared.output, shared.instance_id
                entry.erased, entry.is_screen, entry.secrets = shared.erased, shared.is_screen, shared.secrets
                return
            if shared.holder not in (None, me) and not is_forced:
                other = run.journal.entry(*shared.holder)
                if other is not None and other.since is not None:
                    by = "step `{1}` of the run {0}".format(*shared.holder)
                    raise self._doubt(f"Its idempotency key was taken by {by}, which has not seen its call end.")
            await patiently(lambda: run.journal.note(scope, name, Entry(record.resumes, holder=me)))
            await self._with_retries()
            shared = Entry(record.resumes, done=True, output=entry.output, instance_id=entry.instance_id, holder=me)
            shared.is_screen, keep_secs = entry.is_screen, policy.idempotency_ttl_secs
            if scope == GLOBAL_KEYS:
                await run.note(self._place, entry)  # The next daemon could not get its secrets from the key.
                await patiently(lambda: run.journal.share(name, shared, run.secrets_in_outputs, keep_secs))
            else:
                await patiently(lambda: run.journal.note(scope, name, shared, keep_secs))

    async def _with_retries(self) -> None:
        entry, retry = self._entry, self._step.policy.retry
        while not entry.done:
            if entry.error is not None and not entry.in_doubt:
                if retry is None or entry.tries >= retry.max_attempts or _sort(entry.error) not in retry.retry_on:
                    raise BusError.from_dict(entry.error | {"attempts": entry.tries})
                await self._run.pause(retry.next_delay_ms(entry.tries + 1) / 1000 * _around_one(retry.jitter))
            await self._attempt()

    async def _attempt(self) -> None:
        entry, run = self._entry, self._run
        if entry.since is None or await self._forgotten_but_harmless(entry.since):
            entry.since, entry.error, entry.in_doubt = time.time(), None, False
            await run.note(self._place, entry)
        try:
            response = await self._outcome()
            if failed(output := response["output"]):
                raise BusError("tool-error", str(output.get("message"))[:2000], True, error=output.get("error"))
        except BusError as error:
            earlier = self._earlier()
            entry.error = error.to_dict()
            entry.in_doubt = _is_in_doubt(error, earlier) and not (earlier and earlier.idempotent)
            if not entry.in_doubt:
                entry.tries, entry.serial, entry.since = entry.tries + 1, entry.serial + 1, None
            await run.note(self._place, entry)
            if entry.in_doubt:
                raise self._doubt(error.message) from None
        else:
            entry.done, entry.output, entry.error, entry.in_doubt = True, output, None, False
            entry.instance_id = response["_meta"]["dcc"]["instance_id"]
            entry.is_screen = bool((made := self._earlier()) and made.steps[0].is_ui_control)

    async def _forgotten_but_harmless(self, since: float) -> bool:
        """The gateway keeps an id for a day. Past that, its silence no longer proves that the tool never started."""
        is_recent = time.time() - since < limits.KEEP_OUTCOMES_SECS - 60 and not self._entry.in_doubt
        if is_recent or self._earlier() is not None:
            return False
        with suppress(BusError):
            if (await self._gateway.registry.tool(self._step.tool, await self._target(), self._caller))[1].idempotent:
                return True
        raise self._doubt("The gateway no longer has a record of its call.")

    async def _outcome(self) -> Json:
        """Ask until the answer is about the tool, and not about a restart, a full queue or the rate limit."""
        give_up_at, delay = time.time() + (self._step.policy.timeout_secs or PATIENCE_SECS), 0.02
        while True:
            await self._gateway.admitting.wait()
            await self._run.pause(0)
            self._asking = asking = asyncio.create_task(self._ask())
            await asyncio.wait([asking])
            if asking.cancelled():
                raise BusError("cancelled", "The run was cancelled. The tool never started.")
            error = asking.exception()
            if not isinstance(error, BusError):
                return asking.result()
            earlier = self._earlier()
            is_passing = error.kind in _PASSING or error.details.get("previous_status") == "unreachable"
            if not is_passing or (earlier is not None and earlier.completed_at is not None):
                raise error
            if time.time() > ((earlier and earlier.expires_at) or give_up_at):
                raise error
            await self._run.pause(error.details.get("retry_after_secs") or delay)
            delay = min(2 * delay, 2)

    async def _ask(self) -> Json:
        earlier, timeout = self._earlier(), self._step.policy.timeout_secs
        if earlier is not None and earlier.expires_at is not None:  # Joining a call does not change its deadline.
            timeout = max(earlier.expires_at - time.time(), 1)
        options = JobOptions(wait_for_terminal=True, parent_job_id=self._run.record.id)
        meta = CallMeta(request_id=self._request_id(), timeout_secs=timeout, dcc=options)
        request = CallRequest(tool_slug=self._step.tool, arguments=self._arguments, meta=meta)
        if earlier is None:
            target = await self._target()
            host = self._gateway.registry.get(target.instance_id or "")
            request.instance_id, request.dcc_type = target.instance_id, target.dcc_type
            if host is not None:
                request.tool_slug, request.instance_id = host.slug(self._step.tool), None
        return await self._gateway.calls.call(request, self._caller)

    async def _target(self) -> Selector:
        """A run stays with the host that it first used. Another of the same application has another scene."""
        step, run = self._step, self._run
        selector = run.selector(step)
        if selector.instance_id is None and "." not in step.tool:
            with suppress(BusError):  # The call itself then fails, and is audited.
                host, _ = await self._gateway.registry.tool(step.tool, selector, self._caller)
                run.record.hosts.setdefault(step.dcc or "", host.id)
                await patiently(lambda: run.journal.save(run.record))
        return run.selector(step)

    def _request_id(self) -> str:
        place = self._place if len(self._place) < 150 else digest(self._place)
        return f"{self._run.record.id}/{place}#{self._entry.serial}"

    def _earlier(self) -> Record | None:
        return self._gateway.calls.holder_of_id(
            Record("", self._run.record.origin, 0, [], request_id=self._request_id())
        )

    def _doubt(self, cause: str) -> BusError:
        advice = f"Check the scene, then resume the run: with `{self._place}` in force_steps if it is to run again."
        return BusError(OUTCOME_UNKNOWN, f"Its outcome is unknown, so it is not repeated. {cause} {advice}", UNKNOWN)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:32]


def _is_in_doubt(error: BusError, earlier: Record | None) -> bool:
    if earlier is not None and (earlier.completed_at is None or not error.started):
        return True
    return error.started == UNKNOWN or (bool(error.started) and error.kind in ("instance-offline", "result-expired"))


def _sort(error: Json) -> str:
    """Which word of `retry_on` a failure falls under."""
    text = f"{error['kind']} {error['message']} {error.get('error')}".lower()
    return next((word for word in ("timeout", "transient") if word in text), "error")


def _around_one(jitter: float) -> float:
    return random.uniform(1 - jitter, 1 + jitter)
