"""The short cuts that let one gateway hold hundreds of hosts change no answer."""

import asyncio
import uuid

from dcc_bus import enrolment, home, router, wire
from dcc_bus.link import Link
from dcc_bus.server import BrokerServer
from dcc_bus.wire import Message
from harness import free_port, wait_for


def test_an_awaited_reply_is_never_left_for_the_next_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("DCC_MCP_HOME", str(tmp_path))
    monkeypatch.setattr(router, "QUIET_SECS", 0)
    monkeypatch.setattr(router, "NAP_SECS", 3600)
    address = f"127.0.0.1:{free_port()}"
    with home.using(tmp_path):
        keys = enrolment.read_code(enrolment.invite("desk", [address], [], 60))

    async def run():
        heard = asyncio.Queue()
        server, link = BrokerServer(heard.put_nowait), Link(str(uuid.uuid4()), dict, enrolled=keys.copy)
        server.bind_enrolled(address, lambda: True)
        try:
            while not link.joined:
                link.receive()
                if not heard.empty():
                    server.send(Message(wire.HELLO, heard.get_nowait().peer, "", wire.EMPTY))
                await asyncio.sleep(0.01)
            for call_id in "abc":
                link.send(wire.REPLY, call_id)
                assert (await heard.get()).id == call_id
                await asyncio.sleep(0.02)
        finally:
            link.close()
            server.close()

    asyncio.run(asyncio.wait_for(run(), 30))


def test_hosts_with_the_same_skills_are_listed_each_by_its_own_policy(stack):
    allowed, hidden = stack.start_host(), stack.start_host()

    def listing():
        uris = [each["uri"] for each in stack.get("/v1/resources")["resources"]]
        return [f"skill://{host.id[:8]}/probe/SKILL.md" in uris for host in (allowed, hidden)]

    assert listing() == [True, True]
    done = stack.cli("gateway", "daemon", "restart", "--allowed-tool-slugs", allowed.slug("probe__echo"))
    assert done.returncode == 0, done
    wait_for(lambda: [row["status"] for row in stack.instances()] == ["available"] * 2, "the hosts' return")
    assert listing() == [True, False]
