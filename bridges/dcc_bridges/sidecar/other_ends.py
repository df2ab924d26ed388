"""A bridge to another adapter's host end. That end cannot list its tools, so the skills on this machine name them."""

from __future__ import annotations

import asyncio
import logging
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult

from dcc_bridges.bridge import skills
from dcc_bridges.bridge.exchange import Exchange, Json
from dcc_bridges.bridge.links import SocketLink
from dcc_bridges.bridge.node import BridgeNode
from dcc_bridges.bridge.offer import Action, Offer, dcc_name
from dcc_bridges.bridge.process import own_process
from dcc_bridges.sidecar.host_rpc import CommandPort, JsonRpc
from dcc_bridges.sidecar.relay import WATCH_SECS
from dcc_bus.errors import BusError
from dcc_nodes.host.attach import host_facts
from dcc_skills.manifest import read_skill

if TYPE_CHECKING:
    from dcc_bridges.sidecar.start import Options

log = logging.getLogger(__name__)


class _Backend:
    def __init__(self, rpc: CommandPort | JsonRpc, skill_paths: list[str]) -> None:
        self._rpc = rpc
        self._skill_paths = skill_paths

    async def offer(self, dcc: str) -> Offer:
        offer = Offer(dcc)
        await asyncio.to_thread(skills.add_to, offer, self._skill_paths, self._actions_of)
        return offer

    async def cancel(self, exchange: Exchange) -> bool:
        return False

    def _actions_of(self, source: Json) -> dict[str, Action]:
        tools = read_skill(source).tools
        return {tool.name if tool.script else tool.short_name: partial(self._run, tool.name) for tool in tools}

    async def _run(self, action: str, arguments: Json, exchange: Exchange) -> Any:
        payload = {"action": action, "args": arguments, "request_id": str(uuid.uuid4())}
        return await self._rpc.dispatch(payload, exchange)


async def serve(address: SplitResult, options: Options, host_lives: Callable[[], bool]) -> None:
    rpc = CommandPort(address) if address.scheme == "commandport" else JsonRpc(address)
    deadline = time.monotonic() + options.connect_timeout_secs
    while host_lives():
        try:
            await rpc.reach()
            break
        except BusError:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.05)
    else:
        return  # Joining now would start a daemon for nobody.
    dcc = dcc_name(options.dcc)
    facts = host_facts(dcc, options.display_name, None) | own_process()
    facts.update(dcc=dcc, pid=options.watch_pid, adapter_version=options.adapter_version)
    if options.instance_id:  # Not as its name: the gateway would trust a new sidecar to know the last one's calls.
        facts["metadata"]["launcher_instance_id"] = options.instance_id
    backend = _Backend(rpc, options.skill_paths)
    open_link = partial(SocketLink, start_daemon=options.start_daemon)
    node = BridgeNode(str(uuid.uuid4()), backend, facts, options.call_timeout_secs, open_link)
    try:
        await node.refresh()
        log.info("Serving %s as instance %s", dcc, node.id)
        while host_lives():
            await asyncio.sleep(WATCH_SECS)
    finally:
        await node.close()
