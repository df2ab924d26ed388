"""The two ways to a host's windows: from outside through its capture node, and from inside through the host itself."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir
from dcc_capture.process import CaptureNode
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.requests import Caller, Json
from dcc_nodes.host.methods import paused_error
from dcc_nodes.host.pump import UI_BUDGET_SECS
from dcc_nodes.host.results import skill_error
from dcc_nodes.timestamps import timestamp

if TYPE_CHECKING:
    from dcc_nodes.gateway.gateway import Gateway

HOST_ANSWER_SECS = 5
GRAB_ATTEMPTS = 3
WATCH_ATTEMPTS = 30  # An application is busy for a while after it starts.
DRAWING_SECS = 2  # A host that takes longer to answer is taken to be frozen.
VIEWPORT_TOOLS = {"capture_viewport": {}, "capture_view": {"view": "current"}}


class Windows:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._nodes: dict[str, CaptureNode] = {}
        self._watching: set[asyncio.Task[None]] = set()
        gateway.registry.listeners.append(self._forget)

    async def outside(self, host: Instance, request: Json) -> Json:
        if host.process is None and request["op"] != "convert":
            raise BusError("window_unreadable", "It runs on another machine than the gateway.")
        if host.left:
            raise BusError("instance-offline", f"The host {host.target.display_id} has gone.")
        if host.id not in self._nodes:
            self._nodes[host.id] = CaptureNode(host.hello.pid or 0, host.dcc, host.hello.desktop, _stop_file(host.id))
        return await self._nodes[host.id].ask(request)

    def watch(self, host: Instance) -> None:
        """Have its node see it draw now. On X11, one that first met it frozen could not tell whose pixels it shows."""
        if not all(self._gateway.policy.hides_skill(host.dcc, skill) for skill in ("dcc-diagnostics", "ui-control")):
            self._watching.add(task := asyncio.create_task(self._watch(host)))
            task.add_done_callback(self._watching.discard)

    async def _watch(self, host: Instance) -> None:
        for _ in range(WATCH_ATTEMPTS):
            try:
                await self._once_drawn(host, {"op": "watch"})
                return
            except BusError as error:
                if error.kind != "may_show_others":
                    return
            await asyncio.sleep(DRAWING_SECS)

    async def release(self, host: Instance) -> None:
        """Take the notice away, whoever shows it. It also goes by itself, so a failure does not matter."""
        request = {"op": "release"}
        near = [self.outside(host, request)] if host.id in self._nodes else []
        await asyncio.gather(*near, self.inside(host, request, DRAWING_SECS), return_exceptions=True)

    async def inside(self, host: Instance, request: Json, patience: float = HOST_ANSWER_SECS) -> Json | None:
        """Return None unless the host is built on Qt. Any answer shows that its event loop turns, and is not paused."""
        try:
            answer = await self._gateway.dispatcher.ask(host, "ui", request, patience, out_of_turn=True)
        except BusError as error:
            if error.kind == "timeout":
                message = f"The application did not answer within {patience:g} s."
                raise BusError("host-busy", message, request["op"] == "act" and error.started) from None
            if error.kind != "not-found":
                raise
            return None
        return answer

    async def grab(self, host: Instance, wanted: Json) -> Json:
        """Read its windows from outside. The most that the host itself does for this is to answer a ping."""
        if host.state.paused:
            raise paused_error()
        return await self._once_drawn(host, wanted | {"op": "grab"})

    async def picture(self, host: Instance, wanted: Json, caller: Caller | None) -> Json:
        """Grab its windows, or else have it draw them. Without a `caller`, none of its tools is run for that."""
        try:
            return await self.grab(host, wanted)
        except BusError as error:
            if error.kind != "window_unreadable" or wanted.get("full_screen"):
                raise
            reason = error.message
        try:
            return await self.drawn_by_host(host, wanted, caller) | {"fallback_reason": reason}
        except BusError as error:
            if error.kind == "policy-denied":
                raise
            raise BusError(
                "window_unreadable", f"{reason} Nor could it draw a picture itself: {error.message}"
            ) from None

    async def drawn_by_host(self, host: Instance, wanted: Json, caller: Caller | None) -> Json:
        backend, data = await self._draw(host, caller)
        return await self.outside(host, wanted | {"op": "convert", "data": data}) | {"capture_backend": backend}

    async def _once_drawn(self, host: Instance, request: Json) -> Json:
        repaints = None
        for _ in range(GRAB_ATTEMPTS - 1):
            try:
                return await self.outside(host, request | {"repaints": repaints})
            except BusError as error:
                if error.kind != "may_show_others" or repaints is False:
                    raise
            repaints = await self._repaints(host)
        return await self.outside(host, request | {"repaints": repaints})

    async def _repaints(self, host: Instance) -> bool:
        """Between two answers that are a turn apart, the host's event loop has drawn whatever was due."""
        if not host.is_responsive(time.monotonic()):
            return False
        try:
            await self.inside(host, {"op": "ping"}, DRAWING_SECS)
            await asyncio.sleep(2 * UI_BUDGET_SECS)
            await self.inside(host, {"op": "ping"}, DRAWING_SECS)
        except BusError as error:
            if error.kind != "host-busy":
                raise
            return False
        return True

    async def _draw(self, host: Instance, caller: Caller | None) -> tuple[str, bytes]:
        if drawn := await self.inside(host, {"op": "draw"}, DRAWING_SECS):
            return "qt", drawn["picture"]
        gateway = self._gateway
        for name, arguments in VIEWPORT_TOOLS.items():
            for tool in host.toolset.named(name) if host.toolset and caller else ():
                if caller and tool.read_only and not gateway.policy.hides_tool(host, tool):
                    quiet = replace(caller, on_progress=None)
                    match await gateway.offers.run(host, tool.name, arguments, quiet):
                        case {"context": {"images": [{"data": bytes(data)}, *_]}}:
                            return "host_viewport", data
        raise BusError("window_unreadable", "It offers no picture of its viewport.")

    def _forget(self, topic: str, event: Json) -> None:
        if topic == "instance.left":
            if node := self._nodes.pop(event["instance_id"], None):
                node.stop()
            with suppress(OSError):
                _stop_file(event["instance_id"]).unlink()


def _stop_file(instance_id: str) -> Path:
    return daemon_dir() / f"ui-stopped.{instance_id}"


def require_opt_in(host: Instance, variable: str, what: str) -> None:
    if host.hello.desktop.get(variable, "").strip().lower() not in ("1", "true", "yes", "on"):
        advice = f"An operator allows it by starting the application with {variable}=true."
        raise BusError("policy-denied", f"{what} is switched off. {advice}", policy={"reason": "opt-in"})


def picture_options(arguments: Json) -> Json:
    return {"format": arguments.get("format", "jpeg"), "quality": int(arguments.get("quality", 80))}


def provenance(host: Instance, picture: Json, at: float) -> Json:
    facts = {name: value for name, value in picture.items() if name not in ("data", "buffer", "width", "height")}
    return {
        "backend": "dcc-mcp-bus",
        "instance_id": host.id,
        "process_id": host.hello.pid,
        "captured_at": timestamp(at),
        "output_width": picture["width"],
        "output_height": picture["height"],
        "scale": round(picture["width"] / picture["source_width"], 6),
        **facts,
    }


async def as_result(work: Awaitable[Json]) -> Json:
    """What the windows refuse is a tool's failure, with its reason as `error`. The bus's own kinds have no `_`."""
    try:
        return await work
    except BusError as error:
        if "_" not in error.kind:
            raise
        return skill_error(error.message, error.kind)
