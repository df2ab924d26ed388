"""What the daemon is doing now, and the stream that says when that has changed."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from typing import Literal

import msgspec
import psutil
from aiohttp import web
from msgspec import Struct

from dcc_bridges.admin.routes import Admin
from dcc_bridges.web.connection import HttpRequest
from dcc_bridges.web.edge import caller_of, event_stream
from dcc_nodes import limits
from dcc_nodes.gateway import requests
from dcc_nodes.gateway.audit.filters import Limit, Page, Range
from dcc_nodes.gateway.calls.dispatch import GATEWAY_ORIGIN
from dcc_nodes.gateway.calls.jobs import job_status
from dcc_nodes.gateway.hosts.instance import Remembered
from dcc_nodes.gateway.requests import Json
from dcc_nodes.timestamps import timestamp

EVENTS_APART_SECS = 1
SEARCHED_JOBS = 1000
_TOPICS = {
    "instance": ("instances", "skills"),
    "scene": ("instances", "scene"),
    "job": ("jobs",),
    "workflow": ("workflows",),
    "feedback": ("feedback",),
    "call": ("calls",),
}


class Latest(Struct, forbid_unknown_fields=True):
    limit: Limit = 100


class _Jobs(Latest):
    status: Literal["pending", "running", "completed", "failed", "cancelled", "interrupted"] | None = None


class _Period(Struct, forbid_unknown_fields=True):
    range: Range = "all"


async def health(admin: Admin, request: HttpRequest) -> Json:
    gateway, caller = admin.gateway, caller_of(request, "admin")
    ready, store = await gateway.request("ready", {}, caller), gateway.store
    size = sum(os.path.getsize(file) for file in (store.path, f"{store.path}-wal") if os.path.exists(file))
    state = {"path": str(store.path), "size_bytes": size, "audit_rows": gateway.audit.row_count()}
    return await gateway.request("health", {}, caller) | {
        "url": gateway.base_url,
        "instances": {"total": ready["live_instance_count"], "ready": ready["ready_instance_count"]},
        "calls_in_flight": len(_in_flight(admin)),
        "memory_bytes": psutil.Process().memory_info().rss,
        "state": state | {"max_audit_rows": limits.MAX_AUDIT_ROWS},
    }


async def deregistered(admin: Admin, request: HttpRequest) -> Json:
    query = "SELECT record FROM instances WHERE left_at IS NOT NULL ORDER BY left_at DESC"
    stored = await admin.gateway.audit.read(lambda connection: connection.execute(query).fetchall())
    hosts = [
        {"instance_id": host.id, "dcc_type": host.hello.dcc, "scene": host.hello.scene}
        | {"name": host.hello.display_name, "reason": host.left[0], "left_at": timestamp(host.left[1])}
        for host in (msgspec.msgpack.decode(record, type=Remembered) for (record,) in stored)
        if host.left
    ]
    return {"total": len(hosts), "instances": hosts}


async def activity(admin: Admin, request: HttpRequest) -> Json:
    limit = admin.query(request, Latest).limit
    latest = await admin.gateway.audit.calls(Page(limit=limit))
    return {"in_flight": _in_flight(admin)[:limit], "calls": latest["calls"]}


async def jobs(admin: Admin, request: HttpRequest) -> Json:
    wanted, gateway = admin.query(request, _Jobs), admin.gateway
    live = {call.record.id: call.record for call in reversed(gateway.dispatcher.calls.values()) if call.record.job}
    depth = SEARCHED_JOBS if wanted.status else wanted.limit
    ended = await gateway.store.read(lambda connection: gateway.store.ended_jobs(connection, depth))
    records = [*live.values(), *(record for record in ended if record.id not in live)]
    chosen = [record for record in records if wanted.status in (None, record.status)][: wanted.limit]
    return {"total": len(chosen), "tasks": [job_status(each) | {"agent_id": each.origin.agent_id} for each in chosen]}


async def cancel_job(admin: Admin, request: HttpRequest) -> Json:
    named, caller = dict(request.match_info), caller_of(request, "admin")
    return await admin.change(request, "cancel_job", named, lambda: admin.gateway.request("cancel_job", named, caller))


async def governance(admin: Admin, request: HttpRequest) -> Json:
    audit, refused = admin.gateway.audit, {"range": admin.query(request, _Period).range, "error_kind": "policy-denied"}
    calls = await audit.calls(requests.parse(refused, Page))
    policy = {name: value for name, value in vars(admin.gateway.policy).items() if not name.startswith("_")}
    return {"policy": policy | {"require_token": admin.settings.require_token}, "refusals": calls}


async def events(admin: Admin, request: HttpRequest) -> web.StreamResponse:
    """Only topics are sent, so a slow or idle reader costs the same whatever the load."""
    gateway, stirred = admin.gateway, asyncio.Event()
    changed = {topic for topics in _TOPICS.values() for topic in topics}

    def on_event(topic: str, _: object = None) -> None:
        changed.update(_TOPICS.get(topic.partition(".")[0], ()))
        stirred.set()

    def on_calls(_: object) -> None:
        on_event("call")

    gateway.registry.listeners.append(on_event)
    gateway.audit.listeners.append(on_calls)
    response, states = web.StreamResponse(), _states(admin)
    try:
        with admin.edge.reopenable():
            async with event_stream(request, response) as send:
                while True:
                    if states != (states := _states(admin)):  # No event says that a host has become busy.
                        changed.add("instances")
                    if changed:
                        topics = sorted(changed)
                        changed.clear()
                        stirred.clear()
                        await send({"topics": topics}, "changed")
                        await asyncio.sleep(EVENTS_APART_SECS)
                    else:
                        stirred.clear()
                        with suppress(TimeoutError):
                            await asyncio.wait_for(stirred.wait(), EVENTS_APART_SECS)
    finally:
        gateway.registry.listeners.remove(on_event)
        gateway.audit.listeners.remove(on_calls)


def _states(admin: Admin) -> list[object]:
    return [(host.status, host.queue.waiting, len(host.queue.held)) for host in admin.gateway.registry.hosts.values()]


def _in_flight(admin: Admin) -> list[Json]:
    return [
        {"call_id": record.id, "tool": record.steps[0].tool, "status": record.status, "is_job": bool(record.job)}
        | {"instance_id": record.target.instance_id, "dcc_type": record.target.dcc_type}
        | {"agent_id": record.origin.agent_id, "created_at": timestamp(record.created_at), "progress": record.progress}
        for record in (call.record for call in admin.gateway.dispatcher.calls.values())
        if record.completed_at is None and record.origin is not GATEWAY_ORIGIN
    ]
