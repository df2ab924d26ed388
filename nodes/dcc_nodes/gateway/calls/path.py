"""The one call path: resolve, check policy, validate, dispatch, audit. Every edge and every batch comes through it."""

from __future__ import annotations

import asyncio
import hashlib
import time
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from dcc_bus.errors import BusError
from dcc_nodes import limits, masking
from dcc_nodes.gateway.access.grants import OWNER
from dcc_nodes.gateway.access.policy import Policy
from dcc_nodes.gateway.audit.trail import Audit
from dcc_nodes.gateway.calls import arguments, planning
from dcc_nodes.gateway.calls.dispatch import Dispatcher, stored_result
from dcc_nodes.gateway.calls.jobs import Jobs, job_handle
from dcc_nodes.gateway.calls.own_tools import GATEWAY_TOOLS
from dcc_nodes.gateway.calls.planning import Plan
from dcc_nodes.gateway.calls.queue import Call
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.hosts.registry import Registry
from dcc_nodes.gateway.record import Origin, Record, Step, parse_trace
from dcc_nodes.gateway.requests import NO_META, Caller, CallMeta, CallRequest, Json
from dcc_nodes.gateway.services.artefacts import Artefacts
from dcc_nodes.gateway.store import Store
from dcc_skills.model import Tool

Outcome = tuple[Record, Json | None]  # With the host's result, or None for a job that the caller must follow.
Prepare = Callable[[Record], Awaitable[tuple[Call, float]]]  # Gives the call, and the timeout that its tools ask for.


class Calls:
    stand_in: Callable[[Call], None]  # The gateway sets it.

    def __init__(
        self, registry: Registry, dispatcher: Dispatcher, store: Store, audit: Audit, policy: Policy, jobs: Jobs
    ) -> None:
        self._registry = registry
        self._dispatcher = dispatcher
        self._store = store
        self._audit = audit
        self._policy = policy
        self._jobs = jobs
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self.artefacts = Artefacts()

    async def call(self, request: CallRequest, caller: Caller, salt: Any = None) -> Json:
        """`salt` is whatever else a repeat of the request id must share with the first call."""
        meta = request.meta or NO_META
        record = self.new_record(meta, caller, [request])
        own_tool = GATEWAY_TOOLS.get(record.steps[0].tool)
        if own_tool is not None:
            return await self._serve(own_tool, request, record, caller)

        async def prepare(record: Record) -> tuple[Call, float]:
            host, plan = await self.plan(request, record, caller)
            record.method, record.lane, record.idempotent = plan.method, plan.lane, plan.tool.idempotent
            if plan.tool.execution == "async":
                record.job = "asked"
            call = Call(record, host, plan.params, plan.size)
            if plan.tool.served_by:
                self.stand_in(call)
            return call, timeout_for(plan.tool)

        record, result = await self.carry(record, [request], meta, caller, prepare, salt)
        return job_handle(record) if result is None else record.response(result)

    def new_record(self, meta: CallMeta, caller: Caller, requests: list[CallRequest]) -> Record:
        context = meta.agent_context
        agent_id, session_id = context.agent_id or caller.agent_id, context.session_id or caller.session_id
        link = None if context.agent_id or session_id else caller.link
        grant = None if caller.grant is OWNER else caller.grant
        origin = Origin(caller.via, caller.principal, agent_id, session_id, link, grant)
        steps = [Step(request.tool_slug.rpartition(".")[2]) for request in requests]
        caller.record = record = Record(self._dispatcher.new_id(), origin, time.time(), steps)
        record.request_id = meta.request_id or meta.idempotency_key or caller.request_id
        if caller.traceparent is not None:
            record.trace = parse_trace(caller.traceparent)
        if meta is not NO_META:
            record.parent_job_id = meta.dcc.parent_job_id
            record.job = "asked" if meta.is_async or meta.dcc.is_async else None
        return record

    async def plan(
        self, request: CallRequest, record: Record, caller: Caller, position: int = 0
    ) -> tuple[Instance, Plan]:
        registry, slug = self._registry, request.tool_slug
        host, tool = registry.exact(slug, request, caller) or await registry.tool(slug, request, caller)
        record.target = host.target
        try:
            plan = planning.plan(host, tool, arguments.read(request), record.origin, self._policy)
        except BusError:
            record.steps[position] = Step(tool.name, tool.skill, is_ui_control=tool.served_by == "ui_control")
            raise
        record.steps[position] = plan.step
        if plan.method == "undo" and "own_call" in plan.params:  # The host knows a call only by the gateway's id.
            named = self.holder_of_id(msgspec.structs.replace(record, request_id=plan.params["own_call"]))
            plan.params["own_call"] = named.id if named else plan.params["own_call"]
        if caller.secrets:
            note_arguments(request, plan.step, caller.secrets)
        elif plan.size > masking.MAX_SEARCHED_BYTES and (record.job or record.request_id):
            plan.step.search(arguments.read(request))  # Later they would have to be unpacked first.
        return host, plan

    async def carry(
        self,
        record: Record,
        requests: list[CallRequest],
        meta: CallMeta,
        caller: Caller,
        prepare: Prepare,
        salt: Any = None,
    ) -> Outcome:
        """Dispatch what `prepare` makes and wait for it, unless the request id names a call that came before."""
        call, earlier, timeout = None, None, limits.CALL_TIMEOUT_SECS
        try:
            if record.request_id is not None:
                record.fingerprint = _fingerprint(requests, caller, salt)
                earlier = self._earlier(record)
            if earlier is None:
                taken = self._dispatcher.request_ids_taken
                call, timeout = await prepare(record)
                if taken != self._dispatcher.request_ids_taken:  # Its twin may have got ahead while this one waited.
                    earlier = self._earlier(record)
            if earlier is None:
                assert call is not None
                timeout = limits.JOB_TIMEOUT_SECS if record.job else timeout
                origin, call.caller = record.origin, caller
                # Without an id, a link is only for undo: one terminal's commands do not wait in line for each other.
                call.client = origin.session_id or (origin.agent_id and origin.link) or origin.agent_id or caller.client
                self._check_room(record)
                self._dispatcher.submit(call, meta.timeout_secs or timeout)
        except BusError as error:
            raise self._refuse(record, requests, error, caller) from None
        if earlier is not None:
            self._audit.note(msgspec.structs.replace(record, target=earlier.target, steps=earlier.steps), replayed=True)
            record, call = earlier, self._dispatcher.calls.get(earlier.id)
        waits = record.job != "asked" or meta.wait_for_terminal or meta.dcc.wait_for_terminal
        if call is None:
            return record, await self._stored(record) if waits else None
        if not waits:
            while call.saving is not None:
                await asyncio.wait([call.saving])
            if not record.never_started:
                return record, None
        try:
            await self._dispatcher.wait(call, caller, meta.timeout_secs or timeout, meta.timeout_secs is None)
        except BusError as error:
            error.details["request_id"] = record.request_id or record.id
            raise
        if record.error is not None:
            if record.job:
                await self._jobs.confirm_end(record)
            raise record.failure()
        return record, call.result

    async def perform(
        self,
        tool: Tool,
        request: Any,  # A struct with `meta`, or plain arguments.
        caller: Caller,
        work: Callable[[Record], Awaitable[Json]],
        check_policy: bool = False,  # Otherwise `work` decides who may.
    ) -> Json:
        """Make an edit of the gateway's own as a host's is made: audited, and once for each request id."""
        fields = request if isinstance(request, dict) else msgspec.structs.asdict(request)
        given = {name: value for name, value in fields.items() if value and name != "meta"}
        record = self.new_record(getattr(request, "meta", None) or NO_META, caller, [])
        record.steps, record.lane, record.job = [Step(tool.name, tool.skill)], "edit", None
        record.steps[0].arguments = masking.excerpt(masking.without_steps(given))
        record.fingerprint = _fingerprint([], caller, [tool.name, given])
        turn = self._turns.setdefault(record.key if record.request_id else record.id, asyncio.Lock())

        async def once() -> Json:
            async with turn:
                try:
                    if (earlier := self._earlier(record)) is None:
                        self._check_room(record)
                        if check_policy:
                            self._policy.check_own_tool(tool, caller.grant)
                        result = await work(record)
                except BusError as error:
                    record.steps[0].search(given)
                    record.fail(error)
                    self._audit.note(record)
                    raise record.failure() from None
                if earlier is not None:
                    self._audit.note(msgspec.structs.replace(record, target=earlier.target), replayed=True)
                    return await self._stored(earlier)
                result["request_id"], record.completed_at = record.request_id or record.id, time.time()
                self._audit.note(record, {})
                if record.request_id is not None:
                    await self._store.save_all([(record, msgspec.msgpack.encode({"result": result}))])
                return result

        return await asyncio.shield(once())  # A caller that leaves must not cut it in half.

    def holder_of_id(self, record: Record) -> Record | None:
        """Return the call that this one's request id already stands for."""
        if record.request_id is None:
            return None
        key = record.key
        live = self._dispatcher.by_key.get(key)
        holder = live.record if live is not None else self._store.by_key(key)
        if holder is not None and holder.id in self._dispatcher.calls:  # After a failed write its row is out of date.
            holder = self._dispatcher.calls[holder.id].record
        return None if holder is None or holder.never_started else holder

    def _earlier(self, record: Record) -> Record | None:
        earlier = self.holder_of_id(record)
        if earlier is not None and earlier.fingerprint != record.fingerprint:
            used = (
                f"The request id {record.request_id!r} was already used for another call, of {earlier.steps[0].tool}."
            )
            raise BusError("request-id-conflict", f"{used} Give each new call a new id.")
        return earlier

    def _refuse(self, record: Record, requests: list[CallRequest], error: BusError, caller: Caller) -> BusError:
        for step, request in zip(record.steps, requests, strict=True):
            note_arguments(request, step, caller.secrets)
        record.fail(error)
        self._audit.note(record)
        return record.failure()

    def _check_room(self, record: Record) -> None:
        failure = self._store.failure
        if failure is not None and record.lane != "read":  # An edit that cannot be audited does not run.
            raise BusError(failure.kind, failure.message)
        self._policy.spend(record.origin.principal, len(record.steps))

    async def _stored(self, record: Record) -> Json:
        if record.error is not None:
            raise record.failure()
        body = await self._store.result(record.id)
        if body is None:
            message = "This request has already run, and its result is no longer kept. Do not repeat it."
            raise BusError("result-expired", message, started=True, request_id=record.request_id)
        return stored_result(body)

    async def _serve(self, tool: Tool, request: CallRequest, record: Record, caller: Caller) -> Json:
        """Answer for a tool of the gateway's own. Following or stopping a job is allowed wherever starting it was."""
        record.steps[0] = Step(tool.name, tool.skill, validated=True)
        record.request_id = record.job = None
        try:
            if tool.annotations.get("destructiveHint"):
                self._policy.check_own_tool(tool, caller.grant)
            given = arguments.validate(tool, arguments.read(request))
            is_job_tool = tool.name.startswith("jobs_")
            result = {
                "output": await (
                    self._jobs.serve(tool.name, given, caller) if is_job_tool else self.artefacts.serve(given)
                )
            }
        except BusError as error:
            raise self._refuse(record, [request], error, caller) from None
        if not tool.read_only:  # Polls for a job's status would drown the calls that did something.
            record.steps[0].arguments = masking.excerpt(given)
            self._audit.note(record, result)
        return record.response(result)


def note_arguments(request: CallRequest, step: Step, secrets: tuple[str, ...]) -> None:
    """For a call that is refused, or whose caller knows of secrets that no name gives away."""
    given = (request.params if request.arguments is None else request.arguments) or {}
    if secrets and (masked := masking.without(given, secrets)) != given:
        given, step.secrecy = masked, "secret"
    else:
        step.search(given)
    is_ui_control = step.is_ui_control if step.skill else masking.is_ui_control(request.tool_slug)
    if step.skill == "workflow" and isinstance(given, dict):
        given = masking.without_steps(given)
    step.arguments, step.intact = masking.excerpt(masking.without_input(given) if is_ui_control else given), False


def timeout_for(tool: Tool) -> float:
    if tool.timeout_hint_secs is None:
        return limits.CALL_TIMEOUT_SECS
    return min(max(limits.CALL_TIMEOUT_SECS, 2 * tool.timeout_hint_secs), limits.JOB_TIMEOUT_SECS)


def _fingerprint(requests: list[CallRequest], caller: Caller, salt: Any) -> str:
    asked: list[tuple[Any, ...]] = [
        (r.tool_slug, r.instance_id or caller.instance_id, r.dcc_type or r.dcc, arguments.read(r)) for r in requests
    ]
    if caller.stated_target is not None:  # A repeat must match even if another host, or none, now has that name.
        asked = [(caller.stated_target, given) for *_, given in asked]
    return hashlib.sha256(arguments.pack([asked, salt], canonical=True)).hexdigest()
