"""Tells a listening client of changes to its lists, and to the resources that it has subscribed to."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from dcc_bridges.encoding import to_json
from dcc_bridges.mcp.protocol import Json, notification
from dcc_bridges.mcp.request import Request
from dcc_nodes.gateway.gateway import Gateway
from dcc_nodes.gateway.hosts.registry import Registry

Listing = Callable[[Request], Awaitable[object]]

REST_PER_HOST_SECS = 0.004  # Between two makings of a list of every host's offers.


class _SharedDigest:
    """Of a list that is the same for many clients. While hosts pour in, it is made now and then, once for all."""

    def __init__(self) -> None:
        self._latest = -1, 0  # The registry's generation, and the digest.
        self._next: asyncio.Task[int] | None = None
        self._not_before = 0.0
        self._one_by_one = asyncio.Lock()

    async def get(self, registry: Registry, make: Callable[[], Awaitable[int]]) -> int:
        if self._latest[0] == registry.generation:
            return self._latest[1]
        self._next = self._next or asyncio.create_task(self._renew(registry, make))
        digest = await asyncio.shield(self._next)
        async with self._one_by_one:  # Or hundreds of clients are written to in one turn of the loop.
            await asyncio.sleep(0)
        return digest

    async def _renew(self, registry: Registry, make: Callable[[], Awaitable[int]]) -> int:
        await asyncio.sleep(self._not_before - time.monotonic())
        self._next, generation = None, registry.generation
        self._not_before = time.monotonic() + REST_PER_HOST_SECS * len(registry.hosts)
        self._latest = generation, await make()
        return self._latest[1]


_shared: WeakKeyDictionary[Registry, dict[object, _SharedDigest]] = WeakKeyDictionary()


async def watch(
    gateway: Gateway,
    request: Request,
    lists: dict[str, Listing],
    uris: Callable[[], Collection[str]],
    opening: Json | None = None,
    missed: Iterable[str] = (),
) -> None:
    """Go on until cancelled. `opening` is sent once no change can be missed, and lends its `_meta` to all the rest."""
    notify, stirred = request.notify, asyncio.Event()
    assert notify is not None
    meta = {"_meta": opening["params"]["_meta"]} if opening else {}
    pin, grant = (request.caller.instance_id or "").lower(), request.caller.grant
    doubtful: set[str] = set()
    updated = set(missed)
    stirred.set()

    def listener(topic: str, event: Json) -> None:
        # Loading a skill changes no list but that of the tools.
        if topic.startswith("instance.") and event["instance_id"].startswith(pin):
            doubtful.update(lists.keys() & {"tools"} if topic == "instance.skills" else lists)
        if wanted := uris():
            caller = request.caller
            if caller.dcc and event.get("dcc_type") == caller.dcc:
                caller = replace(caller, instance_id=event["instance_id"])
            if caller.instance_id or not caller.dcc:
                updated.update(gateway.resources.changed_by(topic, event, wanted, caller))
        if doubtful or updated:
            stirred.set()

    async def digest(name: str) -> int:
        async def make() -> int:
            return hash(to_json(await lists[name](request)))

        if request.is_pinned:
            return await make()
        view = name, grant.rights, grant.dcc_types, grant.read_only
        shared = _shared.setdefault(gateway.registry, {}).setdefault(view, _SharedDigest())
        return await shared.get(gateway.registry, make)

    gateway.registry.listeners.append(listener)
    try:
        known = {name: await digest(name) for name in lists}
        if opening is not None:
            notify(opening)
        while await stirred.wait():
            stirred.clear()
            while updated:
                notify(notification("notifications/resources/updated", {"uri": updated.pop(), **meta}))
            for name in [name for name in lists if name in doubtful]:
                doubtful.discard(name)
                if known[name] != (latest := await digest(name)):
                    known[name] = latest
                    notify(notification(f"notifications/{name}/list_changed", meta))
    finally:
        gateway.registry.listeners.remove(listener)
