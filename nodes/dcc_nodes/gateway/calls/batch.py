"""Several calls in order. Edits for one host go to it together, as one undo step that can be rolled back."""

from __future__ import annotations

import time

from msgspec.structs import replace

from dcc_bus.errors import BusError
from dcc_nodes.gateway.calls import planning
from dcc_nodes.gateway.calls.jobs import job_handle
from dcc_nodes.gateway.calls.own_tools import GATEWAY_TOOLS, UNDO
from dcc_nodes.gateway.calls.path import Calls, note_arguments, timeout_for
from dcc_nodes.gateway.calls.planning import Plan
from dcc_nodes.gateway.calls.queue import Call
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.record import Record, batch_item
from dcc_nodes.gateway.requests import NO_META, BatchRequest, Caller, Json


class _OneByOne(Exception):
    """The calls cannot go to a host together."""


async def call_batch(calls: Calls, request: BatchRequest, caller: Caller) -> Json:
    meta = request.meta or NO_META
    record = calls.new_record(meta, caller, request.calls)
    record.stop_on_error = request.stop_on_error or request.atomic
    salt = [request.atomic, request.stop_on_error]

    async def prepare(record: Record) -> tuple[Call, float]:
        # A repeat must take the way that the first attempt took, even if the hosts have changed since.
        if any(calls.holder_of_id(_part(record, index)) for index in range(len(request.calls))):
            if request.atomic:
                raise BusError("request-id-conflict", "The request id was already used for another batch.")
            raise _OneByOne
        host, plans = await _plan_together(calls, request, record, caller)
        undoable = any(not plan.tool.read_only for plan in plans)
        size = sum(plan.size for plan in plans)
        planning.check_size(size)
        record.method, record.lane, record.target = "batch", "edit" if undoable else "read", host.target
        params = {
            "calls": [plan.params for plan in plans],
            "atomic": request.atomic,
            "stop_on_error": record.stop_on_error,
            "undoable": undoable,
            "caller": record.origin.identity,
        }
        return Call(record, host, params, size), max(timeout_for(plan.tool) for plan in plans)

    try:
        record, result = await calls.carry(record, request.calls, meta, caller, prepare, salt)
    except _OneByOne:
        response = record.batch_of(await _one_by_one(calls, request, record, caller))
    else:
        if result is None:
            return job_handle(record)
        response = record.batch_response(result)
    for item, asked in zip(response["results"], request.calls, strict=False):
        item.update({"tool_slug": asked.tool_slug}, **({} if asked.id is None else {"id": asked.id}))
    return response


async def _plan_together(
    calls: Calls, request: BatchRequest, record: Record, caller: Caller
) -> tuple[Instance, list[Plan]]:
    def apart(reason: str, kind: str = "bad-request") -> Exception:
        return BusError(kind, f"Nothing ran. {reason}") if request.atomic else _OneByOne()

    hosts, plans = [], []
    for index, item in enumerate(request.calls):
        if record.steps[index].tool in (*GATEWAY_TOOLS, UNDO.name) or item.meta not in (None, NO_META):
            raise apart(f"Call {index} cannot be rolled back: it is one of the gateway's tools, or has its own `meta`.")
        try:
            host, plan = await calls.plan(item, record, caller, index)
        except BusError as error:
            if request.atomic:
                message = f"Nothing ran. Call {index}: {error.message}"
                raise BusError(error.kind, message, **error.details, index=index) from None
            step = record.steps[index]
            step.refusal = error.to_dict()
            note_arguments(item, step, caller.secrets)
            if request.stop_on_error:
                break
            continue
        if plan.tool.served_by:
            raise apart(f"Call {index} cannot be rolled back: the gateway serves it.")
        if not plan.tool.in_process:
            raise apart(f"Call {index} cannot be rolled back: its script runs as a subprocess.")
        if not request.atomic and (plan.lane == "worker" or plan.tool.execution == "async" or not host.hello.undo):
            raise _OneByOne
        hosts.append(host)
        plans.append(plan)
    if len(set(hosts)) != 1:
        raise apart("The calls of an atomic batch must all go to one host.")
    host = hosts[0]
    if not host.hello.undo and any(not plan.tool.read_only for plan in plans):
        raise apart(f"The host {host.target.display_id} has no undo to roll a batch back.", "undo-unsupported")
    return host, plans


async def _one_by_one(calls: Calls, request: BatchRequest, record: Record, caller: Caller) -> list[Json]:
    meta, origin = request.meta or NO_META, record.origin
    began, items = time.monotonic(), []
    for index, item in enumerate(request.calls):
        # The time that the caller will wait is for the whole batch.
        patience = caller.job_after_secs and max(caller.job_after_secs - (time.monotonic() - began), 0.1)
        part = replace(
            caller,
            request_id=_part(record, index).request_id,
            agent_id=origin.agent_id,
            session_id=origin.session_id,
            link=origin.link,
            job_after_secs=patience,
        )
        own_meta = item.meta or replace(meta, request_id=None, idempotency_key=None)
        decides_the_rest = request.stop_on_error and index < len(request.calls) - 1
        if decides_the_rest:
            own_meta = replace(own_meta, wait_for_terminal=True)
        item = replace(item, meta=own_meta)
        has_own_id = own_meta.request_id or own_meta.idempotency_key
        try:
            response = await calls.call(item, part, None if has_own_id else record.fingerprint)
        except BusError as error:
            if error.kind == "request-id-conflict" and not has_own_id:
                raise
            items.append(batch_item(index, item.tool_slug, {}, error.to_dict()))
        else:
            items.append(batch_item(index, item.tool_slug, response))
            caller.is_private |= part.is_private or part.record.is_private
            job = response["_meta"].get("dcc.job")
            if job == "promoted" or (job and decides_the_rest):  # Later calls may depend on this one.
                items[-1]["note"] = "This call is still running, as a job. The calls after it did not run."
                break
        if request.stop_on_error and not items[-1]["ok"]:
            break
    return items


def _part(record: Record, index: int) -> Record:
    return record if record.request_id is None else replace(record, request_id=f"{record.request_id}#{index}")
