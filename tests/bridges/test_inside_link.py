"""A bridge's node on the broker's own loop, with this test in the gateway's place."""

import asyncio

from dcc_bridges.bridge import links
from dcc_bridges.bridge.node import BridgeNode
from dcc_bridges.bridge.offer import Offer
from dcc_bus import wire
from dcc_bus.errors import BusError
from dcc_bus.server import BrokerServer


class Counter:
    runs = 0

    async def offer(self, dcc):
        offer = Offer(dcc)
        offer.add_tool({"name": "count"}, self.count)
        return offer

    async def count(self, arguments, exchange):
        exchange.leave()
        self.runs += 1
        return self.runs


def test_it_runs_nothing_before_its_welcome_and_comes_back_with_its_results(monkeypatch):
    monkeypatch.setattr(links, "FAILED_RETRY_SECS", 0)
    call = {"method": "run", "params": {"folder": "", "tool": "count", "arguments": {}}, "keep": True}

    async def talk():
        heard = asyncio.Queue()
        bus = BrokerServer(heard.put_nowait)
        node = BridgeNode("a", Counter(), {"dcc": "paint"}, open_link=lambda node: links.InsideLink(node, bus))

        def say(kind, call_id="", **body):
            bus.send(wire.Message(kind, "a", call_id, wire.pack(body)))

        async def hear(kind):
            while (message := await heard.get()).kind != kind:
                pass
            return message.id, wire.unpack(message.body)

        try:
            await node.refresh()
            await hear(wire.HELLO)
            say(wire.CALL, "early", **call)
            say(wire.HELLO)
            say(wire.CALL, "kept", **call)
            assert await hear(wire.REPLY) == ("kept", {"result": {"output": 1}})
            say(wire.GOODBYE, error=BusError("link-lost", "Go away.").to_dict())
            _, hello = await hear(wire.HELLO)
            assert (hello["attempt"], [each["id"] for each in hello["calls"]]) == (2, ["kept"])
            say(wire.HELLO)
            assert await hear(wire.REPLY) == ("kept", {"result": {"output": 1}})
            await node.close()
            assert await hear(wire.GOODBYE) == ("", {"exited": True})
        finally:
            bus.close()

    asyncio.run(asyncio.wait_for(talk(), 30))
