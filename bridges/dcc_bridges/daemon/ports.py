"""The fixed ports that hosts ask for. The daemon listens on them, so that no HTTP runs inside a DCC."""

from __future__ import annotations

import asyncio
import logging
import socket

from dcc_bridges.daemon import listening
from dcc_bridges.web.edge import Edge
from dcc_bus.errors import BusError
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.hosts.registry import Registry
from dcc_nodes.gateway.requests import Json

log = logging.getLogger(__name__)

RETRY_SECS = 1
LAST_ANSWERS_SECS = 0.2


class InstancePorts:
    """A host asks with `listen_port` in its metadata, and finds `listen_status` there: `open`, or why not."""

    def __init__(self, registry: Registry, edge: Edge) -> None:
        self._registry = registry
        self._edge = edge
        self._tasks: dict[str, asyncio.Task[None]] = {}  # Each by its host's id.
        self._statuses: dict[str, str] = {}
        registry.listeners.append(self._on_event)
        for host in registry.hosts.values():  # The last daemon's. Requests wait for them to come back.
            self._open(host)

    async def close(self) -> None:
        self._registry.listeners.remove(self._on_event)
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _on_event(self, topic: str, event: Json) -> None:
        if topic == "instance.joined":
            if host := self._registry.get(event["instance_id"]):
                self._open(host)
        elif topic == "instance.left" and event["instance_id"] in self._tasks:
            self._tasks[event["instance_id"]].cancel()

    def _open(self, host: Instance) -> None:
        port = host.hello.metadata.get("listen_port")
        if port is None:
            return
        if host.id in self._tasks:  # It has said hello again, with fresh metadata.
            self._report(host, self._statuses.get(host.id, ""))
        elif port.isdecimal() and len(port) <= 5 and 0 < int(port) <= 65535:
            task = self._tasks[host.id] = asyncio.create_task(self._serve(host, int(port)))
            task.add_done_callback(lambda _: (self._tasks.pop(host.id), self._statuses.pop(host.id, None)))
        else:
            host.hello.metadata["listen_status"] = f"A port is a number from 1 to 65535, not {port[:20]!r}."

    async def _serve(self, host: Instance, port: int) -> None:
        listener, server = await self._listen(host, port), self._edge.pinned_server(host.id)
        accepting = await asyncio.get_running_loop().create_server(
            lambda: self._edge.new_connection(server), sock=listener, backlog=listening.BACKLOG
        )
        try:
            self._report(host, "open")
            await asyncio.Future()
        finally:
            accepting.close()
            server.pre_shutdown()
            await server.shutdown(LAST_ANSWERS_SECS)

    async def _listen(self, host: Instance, port: int) -> socket.socket:
        while True:
            try:
                return listening.listen("127.0.0.1", port)
            except BusError as error:
                self._report(host, error.message)
            await asyncio.sleep(RETRY_SECS)

    def _report(self, host: Instance, status: str) -> None:
        if status != self._statuses.get(host.id, ""):
            log.info("The port of %s: %s", host.target.display_id, status)
        self._statuses[host.id] = host.hello.metadata["listen_status"] = status
