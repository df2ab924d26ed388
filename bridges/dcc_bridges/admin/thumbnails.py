"""A look at a host's window. No tool runs for it, so it neither waits in the host's queue nor enters the audit."""

from __future__ import annotations

import asyncio

from dcc_bridges.admin.routes import Admin, not_found
from dcc_bridges.web.connection import HttpRequest
from dcc_bridges.web.edge import caller_of
from dcc_bus.errors import BusError
from dcc_nodes.gateway.gateway import Gateway
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.requests import Json, Selector

FRESH_SECS = 10

_recent: dict[str, asyncio.Task[Json]] = {}  # However many pages ask, a window is read once in `FRESH_SECS`.


async def thumbnail(admin: Admin, request: HttpRequest) -> Json:
    """Answer with `jpeg`, or with the `reason` why there is none."""
    gateway, wanted = admin.gateway, request.match_info["instance_id"]
    hosts = gateway.registry.select(Selector(instance_id=wanted), caller_of(request, "admin"))
    if len(hosts) != 1:
        raise not_found("single host with the id", wanted)
    host = hosts[0]
    if reason := _obstacle(gateway, host):
        return {"reason": reason}
    if host.id not in _recent:
        _recent[host.id] = task = asyncio.create_task(_grab(gateway, host))
        task.add_done_callback(lambda _: task.get_loop().call_later(FRESH_SECS, _recent.pop, host.id))
    return await asyncio.shield(_recent[host.id])


def _obstacle(gateway: Gateway, host: Instance) -> str | None:
    if not host.hello.window:
        return "It runs without a window."
    if host.state.paused:
        return "The artist has paused agents, and pictures with them."
    tool = host.toolset.tools.get("dcc_diagnostics__screenshot") if host.toolset else None
    if tool is None or gateway.policy.hides_tool(host, tool):
        return "Screenshots are not allowed here."
    return None


async def _grab(gateway: Gateway, host: Instance) -> Json:
    try:
        picture = await gateway.stand_ins.windows.grab(host, {"format": "jpeg", "quality": 60})
    except BusError as error:
        return {"reason": error.message}
    return {"jpeg": picture["data"]}
