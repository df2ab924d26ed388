"""What another machine can make a gateway hold."""

import asyncio
import socket
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import zmq

from dcc_bus import home
from dcc_bus.errors import BusError
from dcc_bus.server import BrokerServer
from harness import BIN, Host, Stack, free_port, wait_for
from network.support import RawNode, keys_of, output_of

SMALL_DAEMON = """
from dcc_bridges.cli.main import server
from dcc_bridges.daemon import flooding
flooding.CEILING_BYTES, flooding.CHECK_EVERY_SECS = 150 << 20, 0.02
server()
"""


@pytest.fixture(scope="module")
def gateway():
    with Stack() as gateway:
        gateway.bus_port = free_port()
        gateway.spawn(sys.executable, "-c", SMALL_DAEMON, "gateway", "--bus-listen", f"127.0.0.1:{gateway.bus_port}")
        wait_for(gateway.endpoint, "the daemon")
        yield gateway


def test_a_stranger_cannot_begin_a_large_frame(gateway):
    greeting = b"\xff" + bytes(8) + b"\x7f\x03\x01" + b"CURVE".ljust(52, b"\0")
    with socket.create_connection(("127.0.0.1", gateway.bus_port), 5) as stranger:  # Less than a handshake may take.
        stranger.sendall(greeting + b"\x06" + (1 << 20).to_bytes(8))
        with stranger.makefile("rb") as answer:
            assert len(answer.read()) <= len(greeting)


def test_a_flood_costs_the_links_and_hosts_come_back(gateway, stack):
    output_of(stack.cli("node", "enrol", output_of(gateway.cli("node", "invite", "desk"))["code"]))
    process = stack.spawn(BIN / "dcc-mcp-server", "serve", "--app", "python")
    [row] = wait_for(lambda: [row for row in gateway.instances() if row["dispatch"]["ready"]], "the host")
    with RawNode(SimpleNamespace(inside=nullcontext), keys_of(stack)) as node:
        dropped = node.join().socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        node.socket.send_multipart([zmq.Frame(bytes(64 << 10))] * 50_000, copy=False)  # 3 GiB in one message.
        assert dropped.poll(60_000)
        node.socket.disable_monitor()
    [log] = (gateway.home / "daemon" / "logs").iterdir()
    assert "drops the links of enrolled machines" in log.read_text()
    host = Host(gateway, process, row)
    wait_for(lambda: host.post("probe__echo", {"text": "a"})[0] == 200, "the host's return")


def test_a_port_that_is_still_taken_is_tried_again_without_a_fault(tmp_path, caplog):
    async def reopen():
        bus = BrokerServer(print)
        with socket.create_server(("127.0.0.1", 0)) as holder:
            address = f"127.0.0.1:{holder.getsockname()[1]}"
            with pytest.raises(BusError, match="Cannot listen"):
                bus.bind_enrolled(address)
            bus.close_enrolled()
            await asyncio.sleep(0)
        bus.bind_enrolled(address)
        await asyncio.sleep(0)
        bus.close()

    with home.using(tmp_path):
        asyncio.run(reopen())
    assert caplog.text == ""
