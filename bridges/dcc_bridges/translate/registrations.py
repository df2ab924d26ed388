"""MCP servers that announce themselves over HTTP. Each gets a bridge on the bus for as long as it sends heartbeats."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any
from weakref import WeakValueDictionary

from msgspec import Meta, Struct

from dcc_bridges import loop
from dcc_bus.errors import BusError
from dcc_nodes.gateway.gateway import Gateway, Method
from dcc_nodes.gateway.hosts.instance import Instance, Text
from dcc_nodes.gateway.requests import Caller, Json, Name
from dcc_nodes.timestamps import timestamp

if TYPE_CHECKING:
    from dcc_bridges.bridge.node import BridgeNode
    from dcc_bridges.translate.http import HttpTransport
    from dcc_bus.server import BrokerServer

MAX_SERVERS = 64
JOIN_SECS = 10
URL_KEY = "registered_mcp_url"  # In an instance's metadata.

InstanceId = Annotated[str, Meta(pattern="^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$", max_length=36)]


class DeregisterRequest(Struct, kw_only=True):
    instance_id: InstanceId


class HeartbeatRequest(DeregisterRequest, kw_only=True):
    capabilities_fingerprint: Name | None = None
    scene: Text | None = None


class RegisterRequest(HeartbeatRequest, kw_only=True):
    dcc_type: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,32}$(?!\n)")]
    mcp_url: Text
    adapter_version: Name | None = None
    ttl_secs: Annotated[int, Meta(ge=1, le=86400)] = 30


@dataclass
class _Registration:
    node: BridgeNode
    transport: HttpTransport
    request: RegisterRequest
    expiry: asyncio.Task[None] | None = None

    def is_served_by(self, host: Instance | None) -> bool:
        if host is None or host.toolset is None or not self.node.joined:
            return False
        return host.hello.tools == self.node.offer.tools and (host.cataloguing is None or host.cataloguing.done())

    async def close(self) -> None:
        await self.node.close()
        await self.transport.close()


class Registrations:
    def __init__(self, gateway: Gateway, bus: BrokerServer) -> None:
        self._bus = bus
        self._registry = gateway.registry
        self._own_port = int(gateway.base_url.rpartition(":")[2])
        self._known: dict[str, _Registration] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.methods: dict[str, tuple[type[Any], Method]] = {
            "register": (RegisterRequest, self._register),
            "heartbeat": (HeartbeatRequest, self._heartbeat),
            "deregister": (DeregisterRequest, self._deregister),
        }

    async def close(self) -> None:
        await asyncio.gather(*map(self._end, list(self._known)))

    async def _register(self, request: RegisterRequest, caller: Caller) -> Json:
        from dcc_bridges.bridge.http import HttpServer, loopback_url  # Most daemons never bridge a server.
        from dcc_bridges.bridge.links import InsideLink
        from dcc_bridges.bridge.node import BridgeNode
        from dcc_bridges.translate.client import McpClient
        from dcc_bridges.translate.http import HttpTransport

        instance_id, dcc, url = request.instance_id.lower(), request.dcc_type.lower(), loopback_url(request.mcp_url)
        if url.port == self._own_port:
            raise BusError("bad-request", f"Port {url.port} is this gateway's own. Give the server's `mcp_url`.")
        facts = {"dcc": dcc, "scene": request.scene, "adapter_version": request.adapter_version}
        async with self._turn(instance_id):
            self._check_room(instance_id, dcc)
            known = self._known.get(instance_id)
            if known is not None and known.transport.server.url != url:
                await self._end(instance_id)
                known = None
            if known is not None:
                known.request = request
                known.node.facts |= facts
                await known.node.refresh()
            else:
                metadata = {"metadata": {URL_KEY: str(url.with_query(None))}}
                client = McpClient(transport := HttpTransport(HttpServer(url)))
                node = BridgeNode(instance_id, client, facts | metadata, open_link=partial(InsideLink, bus=self._bus))
                known = self._known[instance_id] = _Registration(node, transport, request)
                client.on_change = node.refresh_soon
                try:
                    await client.agree()
                    node.facts |= client.facts()
                    await node.refresh()
                except BaseException:
                    await self._end(instance_id)
                    raise
            self._renew(instance_id)
            await self._until(instance_id, known.is_served_by)
            if host := self._registry.get(instance_id):  # Only a hello carries it, and a link has just one.
                host.hello.adapter_version = request.adapter_version
        return _receipt(instance_id, request) | {"registered_at": timestamp(time.time())}

    async def _heartbeat(self, request: HeartbeatRequest, caller: Caller) -> Json:
        instance_id = request.instance_id.lower()
        async with self._turn(instance_id):
            known = self._renew(instance_id)
            if request.scene is not None:
                known.node.facts["scene"] = request.scene
            if request.capabilities_fingerprint not in (None, known.request.capabilities_fingerprint):
                await known.node.refresh()
                known.request.capabilities_fingerprint = request.capabilities_fingerprint
        return _receipt(instance_id, known.request)

    async def _deregister(self, request: DeregisterRequest, caller: Caller) -> Json:
        instance_id = request.instance_id.lower()
        async with self._turn(instance_id):
            known = self._renew(instance_id)
            await self._end(instance_id)
        return _receipt(instance_id, known.request)

    def _turn(self, instance_id: str) -> asyncio.Lock:
        """One change at a time for each instance, so that a slow server holds up no other."""
        return self._locks.setdefault(instance_id[:8], asyncio.Lock())

    def _check_room(self, instance_id: str, dcc: str) -> None:
        """A hello would take the link from a host with the same name."""
        host = self._registry.hosts.get(instance_id[:8])
        if host is not None:
            is_ours = instance_id in self._known or (URL_KEY in host.hello.metadata and not host.linked)
            if not is_ours or (host.id, host.dcc) != (instance_id, dcc):
                raise BusError("instance-conflict", f"The host {host.target.display_id} has this id. Use a new UUID.")
        if instance_id not in self._known and len(self._known) >= MAX_SERVERS:
            raise BusError("throttled", f"At most {MAX_SERVERS} servers can be registered. Deregister one.")

    def _renew(self, instance_id: str) -> _Registration:
        known = self._known.get(instance_id)
        if known is None:
            raise BusError("not-found", f"No server is registered as {instance_id}. Register it.")

        async def lapse() -> None:
            await asyncio.sleep(known.request.ttl_secs)
            async with self._turn(instance_id):
                await self._end(instance_id)

        if known.expiry is not None:
            known.expiry.cancel()
        known.expiry = asyncio.create_task(lapse())
        return known

    async def _end(self, instance_id: str) -> None:
        known = self._known.pop(instance_id, None)
        if known is not None:
            if known.expiry is not None and known.expiry is not asyncio.current_task():
                known.expiry.cancel()
            await asyncio.shield(known.close())  # Even if the caller leaves.
            await self._until(instance_id, lambda host: host is None or not host.linked)

    async def _until(self, instance_id: str, condition: Callable[[Instance | None], bool]) -> None:
        if not await loop.until(lambda: condition(self._registry.get(instance_id)), JOIN_SECS):
            raise BusError("not-ready", f"The bridge for {instance_id} did not reach the bus. See the log.")


def _receipt(instance_id: str, request: RegisterRequest) -> Json:
    receipt = {"ok": True, "success": True, "instance_id": instance_id, "instance_short": instance_id[:8]}
    ttl = request.ttl_secs
    return receipt | {"ttl_secs": ttl, "heartbeat_interval_secs": ttl // 3 or ttl / 3}
