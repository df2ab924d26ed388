"""Tools that answer under a host's slug without waiting for that host: those that tools.yaml marks `served_by`.

They take the one call path, so policy, validation, request ids, jobs, timeouts and the audit are as for any tool. Only
the last step differs: the call goes to a coroutine here, in a module that is imported when it is first needed.
"""

from __future__ import annotations

import asyncio
import functools
import importlib
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import msgspec

from dcc_bus import wire
from dcc_bus.errors import UNKNOWN, BusError
from dcc_bus.wire import Message
from dcc_nodes.gateway.calls.queue import Call
from dcc_nodes.gateway.hosts.instance import Instance, Remembered
from dcc_nodes.gateway.requests import Json

if TYPE_CHECKING:
    from dcc_nodes.gateway.gateway import Gateway
    from dcc_nodes.gateway.services.windows import Windows

log = logging.getLogger(__name__)

MAX_SERVED_CALLS = 256

# Each module has a class `Service`, made once from the gateway, with a coroutine `serve(tool, host, arguments, call)`.
SERVICES = {
    "workflow": "dcc_nodes.workflow.service",
    "diagnostics": "dcc_nodes.gateway.services.diagnostics",
    "ui_control": "dcc_nodes.gateway.services.ui_control",
    "skill_files": "dcc_nodes.gateway.services.skill_files",
}


class StandIns:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._services: dict[str, Any] = {}
        self._running: dict[str, asyncio.Task[Any]] = {}
        gateway.registry.listeners.append(self._watch_window)

    @functools.cached_property
    def windows(self) -> Windows:
        from dcc_nodes.gateway.services.windows import Windows

        return Windows(self._gateway)

    def _watch_window(self, topic: str, event: Json) -> None:
        host = self._gateway.registry.get(event["instance_id"]) if topic == "instance.joined" else None
        if host is not None and host.hello.window and host.hello.desktop.get("DISPLAY"):
            self.windows.watch(host)

    def service(self, name: str) -> Any:
        if name not in SERVICES:
            raise BusError("not-found", f"The tool is `served_by: {name}`, which is none of {', '.join(SERVICES)}.")
        if name not in self._services:
            self._services[name] = importlib.import_module(SERVICES[name]).Service(self._gateway)
        return self._services[name]

    def take(self, call: Call) -> None:
        """Give the call a queue of its own, so that nothing which holds up its host holds it up."""
        host, params = call.host, call.params
        assert params is not None
        if len(self._running) >= MAX_SERVED_CALLS:
            raise BusError("throttled", f"The gateway is already serving {MAX_SERVED_CALLS} calls itself.")
        serve = self.service(params["served_by"]).serve

        def deliver(message: Message) -> None:
            if message.kind == wire.CALL:
                self._start(call, lambda: serve(params["name"], host, params["arguments"], call))
            elif message.kind == wire.CANCEL and (call.interrupted or call.record.lane == "read"):
                self._running[message.id].cancel()

        call.host = _StandIn(Remembered(host.id, host.hello))
        call.host.deliver = deliver
        call.record.started_at = time.time()  # Or the next daemon, asking the host, would hear that it never began.

    def _start(self, call: Call, serve: Callable[[], Awaitable[Json]]) -> None:
        async def run() -> Json:
            return {"output": await serve()}

        def ended(task: asyncio.Task[Json]) -> None:
            del self._running[call.record.id]
            dispatcher = self._gateway.dispatcher
            if task.cancelled():
                stop = call.stop or BusError("cancelled", "The daemon is stopping.")
                dispatcher.finish(call, error=BusError(stop.kind, stop.message, UNKNOWN))
            elif isinstance(error := task.exception(), BusError):
                dispatcher.finish(call, error=error)
            elif error is not None:
                log.error("Serving %s failed", call.record.steps[0].tool, exc_info=error)
                dispatcher.finish(call, error=BusError("internal", f"The gateway failed: {error!r}", UNKNOWN))
            else:
                is_stored = call.record.job or call.record.request_id is not None
                body = msgspec.msgpack.encode({"result": task.result()}) if is_stored else None
                dispatcher.finish(call, task.result(), body=body)

        self._running[call.record.id] = task = asyncio.get_running_loop().create_task(run())
        task.add_done_callback(ended)


class _StandIn(Instance):
    def is_responsive(self, now: float) -> bool:
        return True
