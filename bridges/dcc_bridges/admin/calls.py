"""One call's evidence, traces, and undo."""

from __future__ import annotations

from aiohttp import web

from dcc_bridges.admin.routes import Admin, not_found
from dcc_bridges.web.connection import HttpRequest
from dcc_bridges.web.edge import caller_of
from dcc_bus.errors import BusError
from dcc_nodes import limits, masking
from dcc_nodes.gateway.audit import rows
from dcc_nodes.gateway.audit.filters import Page
from dcc_nodes.gateway.calls.own_tools import UNDO
from dcc_nodes.gateway.calls.queue import Call
from dcc_nodes.gateway.record import Record
from dcc_nodes.gateway.requests import NO_META, CallRequest, Json

_INERT = {"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox", "Cache-Control": "private"}


async def detail(admin: Admin, request: HttpRequest) -> Json:
    name, audit = request.match_info["id"], admin.gateway.audit
    call = await audit.read(lambda connection: rows.call(connection, name))
    if call is None:
        raise not_found("call, request or trace with the id", name)
    host = admin.gateway.registry.get(call["instance_id"])
    left_a_step = call["edit"] and any(step["started"] != "no" for step in call["steps"]) and not call["undone"]
    undoable = bool(left_a_step and host and host.hello.undo and not admin.gateway.policy.read_only)
    return call | {"undoable": undoable and await audit.read(lambda reader: rows.is_latest_step(reader, call))}


async def trace(admin: Admin, request: HttpRequest) -> Json:
    call = await detail(admin, request)
    return call | {"related": await admin.gateway.audit.read(lambda connection: rows.related(connection, call))}


async def traces(admin: Admin, request: HttpRequest) -> Json:
    found, cursor = await admin.gateway.audit.page(admin.query(request, Page), rows.traces)
    return {"total": len(found), "traces": found, "next_cursor": cursor}


async def picture(admin: Admin, request: HttpRequest) -> web.StreamResponse:
    query = """SELECT mime_type, data FROM audit_pictures JOIN audit ON audit.id = row
        WHERE audit_pictures.id = :number AND call_id = :id"""
    named = dict(request.match_info)
    found = await admin.gateway.audit.read(lambda connection: connection.execute(query, named).fetchone())
    if found is None:
        raise not_found("picture kept with the number", named["number"])
    return web.Response(body=found[1], content_type=found[0], headers=_INERT)


async def undo(admin: Admin, request: HttpRequest) -> Json:
    """It takes the one call path. The host checks that the step is that call's, as only it knows the artist's undos."""
    made, calls, caller = await detail(admin, request), admin.gateway.calls, caller_of(request, "admin")
    if not made["edit"]:
        raise BusError("undo-unsupported", f"The call {made['call_id']} left no undo step.")
    asked = CallRequest(tool_slug=UNDO.name, instance_id=made["instance_id"], arguments={})
    caller.link = "admin"  # It names the step, so it needs no id.

    async def prepare(record: Record) -> tuple[Call, float]:
        host, plan = await calls.plan(asked, record, caller)
        record.method, record.lane = plan.method, plan.lane
        plan.step.arguments = masking.excerpt({"call_id": made["call_id"]})
        params = plan.params | {"call": made["call_id"], "caller": ""}  # A host that ignores `call` then finds no step.
        return Call(record, host, params), limits.CALL_TIMEOUT_SECS

    record = calls.new_record(NO_META, caller, [asked])
    record, result = await calls.carry(record, [asked], NO_META, caller, prepare, made["call_id"])
    assert result is not None
    if not record.tool_failed:
        admin.gateway.store.write("UPDATE audit SET undone = 1 WHERE call_id = ?", (made["call_id"],))
    return record.response(result)
