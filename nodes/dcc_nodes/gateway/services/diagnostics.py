"""Serves the `dcc-diagnostics` skill, which has to work when its host does not."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from dcc_bus.errors import BusError
from dcc_nodes.gateway.access.grants import OWNER
from dcc_nodes.gateway.audit.filters import Filters
from dcc_nodes.gateway.calls.queue import Call
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.requests import Caller, Json
from dcc_nodes.gateway.services import windows
from dcc_nodes.host.results import skill_image, skill_success

if TYPE_CHECKING:
    from dcc_nodes.gateway.gateway import Gateway


class Service:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.windows = gateway.stand_ins.windows

    async def serve(self, tool: str, host: Instance, arguments: Json, call: Call) -> Json:
        gateway, grant = self._gateway, call.record.origin.grant or OWNER
        if tool == "screenshot":
            return await windows.as_result(self._screenshot(host, arguments, call.caller))
        if tool == "audit_log":
            found = await gateway.resources.own.audit(grant, host.id, **arguments)
            return skill_success(f"{found['total']} calls, the latest first.", **found)
        if tool == "tool_metrics":
            whose = None if "admin" in grant.rights else grant.principal
            stats = await gateway.audit.stats(Filters(instance_id=host.id, principal=whose, **arguments))
            return skill_success(f"{stats['total_calls']} calls, of which {stats['failed_calls']} failed.", **stats)
        if tool == "process_status":
            caller = Caller("gateway", None, grant.principal, grant=grant)
            facts = await gateway.request("diagnostics", {"instance_id": host.id}, caller)
            row = host.row(gateway.base_url)
            facts |= {name: row[name] for name in ("status", "busy", "pid", "scene", "queue", "readiness")}
            return skill_success(f"{host.target.display_id} is {row['status']}.", **facts)
        raise BusError("not-found", f"The diagnostics service has no tool {tool!r}.")

    async def _screenshot(self, host: Instance, arguments: Json, caller: Caller | None) -> Json:
        wanted = arguments | windows.picture_options(arguments)
        if wanted.get("full_screen"):
            windows.require_opt_in(host, "DCC_MCP_CAPTURE_ALLOW_FULL_SCREEN", "Capturing the whole screen")
        picture = await self.windows.picture(host, wanted, caller)
        if wanted["format"] == "raw":
            frame = {name: picture[name] for name in ("width", "height", "buffer", "data") if name in picture}
            carried: Json = {"frame": frame | {"pixel_format": "bgrx"}}
        else:
            carried = {"images": [skill_image(picture["data"], f"image/{wanted['format']}")]}
        what = "the whole screen" if wanted.get("full_screen") else host.dcc
        what = f"the viewport of {what}" if picture["capture_backend"] == "host_viewport" else what
        message = f"Captured {what} at {picture['width']}x{picture['height']}."
        if picture["capture_backend"] == "qt":
            message += " Qt drew it, so a 3D view may be blank."
        return skill_success(message, **carried, capture_provenance=windows.provenance(host, picture, time.time()))
