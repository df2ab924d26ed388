"""A client, a relay and a workstation with Blender, each in a network namespace of its own."""

import asyncio
import importlib.util
import ssl

import httpx2
import pytest
import trustme
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from harness import wait_for
from mcp_edge.support import payload
from namespaces import Network
from tunnel.support import AGENT, RELAY, Relay, answer

DESK = "desk.blender"

pytestmark = pytest.mark.skipif(importlib.util.find_spec("bpy") is None, reason="The `blender` extra is not installed")


@pytest.fixture(scope="module")
def relay():
    with Network() as network:
        server, laptop, desk = network.machine(), network.machine(), network.machine(delay_ms=5)
        public, workstation, authority, trust = server.stack(), desk.stack(), trustme.CA(), ssl.create_default_context()
        authority.configure_trust(trust)
        authority.cert_pem.write_to_path(ca := workstation.folder / "ca.pem")
        authority.issue_cert(server.address).private_key_and_cert_chain_pem.write_to_path(pem := public.folder / "pem")
        workstation.start_daemon()
        blender = workstation.start_blender()
        relay = Relay(public, "--tls-cert", pem, "--stale-timeout-secs", "3", host=server.address, tls=trust)
        relay.start_agent(workstation, "desk", "--ca-file", ca, dcc="blender")
        relay.laptop, relay.desk, relay.blender = laptop, desk, blender
        yield relay


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_drives_blender_with_progress(relay, tmp_path, mode):
    url, headers = f"{relay.tunnels()[DESK]['public_url']}/mcp", {"Authorization": f"Bearer {relay.client(DESK)}"}

    async def scenario():
        async def call(slug, progress=None, **arguments):
            result = await client.call_tool("call", {"tool_slug": slug, "arguments": arguments}, None, progress)
            assert not result.is_error, result
            return payload(result)["output"]

        async def release(*_):
            (tmp_path / "gate").touch()

        async def count(current, *_):
            counted.append(current)

        async with (
            asyncio.timeout(90),
            httpx2.AsyncClient(headers=headers, verify=relay.tls, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode, cache=None) as client,
        ):
            hits = payload(await client.call_tool("search", {"query": "make a sphere"}))["hits"]
            await call(hits[0]["tool_slug"], name=f"Ball_{mode}")
            await call("probe__hold", release, until=str(tmp_path / "gate"))  # Ends only if progress comes first.
            await call("probe__count_up", count, steps=3, seconds=0.2)

    counted = []
    with relay.laptop.inside():
        asyncio.run(scenario())
    assert counted[0] == 1 and counted == sorted(set(counted))
    assert f"Ball_{mode}" in str(relay.blender.call("get_scene_info"))


def test_a_partition_is_reported_truthfully_and_heals_with_nothing_run_twice(relay, tmp_path):
    earlier = len(relay.blender.call("probe__marks")["context"]["marks"])
    running = relay.begin(DESK, "probe__hold", until=str(tmp_path / "gate"))
    wait_for((tmp_path / "gate.started").exists, "the tool to start")
    before = relay.tunnels()[DESK]["public_url"]
    with relay.desk.partitioned():
        unsent = relay.begin(DESK, "probe__mark", name="into the gap")
        for status, body in map(answer, (running, unsent)):
            assert (status, body["error"]["started"], body["error"]["retryable"]) == (502, "unknown", False)
        status, body = relay.call(DESK, "probe__mark", name="while evicted")
        assert (status, body["error"]["started"]) == (503, False)
        (tmp_path / "gate").touch()
    assert wait_for(relay.tunnels, "the agent")[DESK]["public_url"] == before

    relay.desk.lose(3)
    for number in range(10):
        assert relay.call(DESK, "probe__mark", name=str(number))[0] == 200
    relay.desk.heal()
    marks = relay.blender.call("probe__marks")["context"]["marks"]
    assert marks[earlier:] == ["held", *map(str, range(10))]


def test_no_token_crosses_in_clear_or_to_an_untrusted_relay(relay):
    workstation, public = relay.blender.stack, relay.stack
    command = relay.agent_command(workstation, relay.token("agent", "other"))
    done = workstation.run(*command)
    assert done.returncode == 1 and "not trusted" in done.stderr
    given = dict(zip(command[1:9:2], map(str, command[2:9:2]), strict=True))
    given["--relay-url"] = relay.url.replace("wss", "ws")
    variables = {f"DCC_MCP_TUNNEL_AGENT_{flag[2:].upper().replace('-', '_')}": value for flag, value in given.items()}
    done = workstation.run(AGENT, **variables)
    assert done.returncode == 1 and "must be wss://" in done.stderr

    done = public.run(RELAY, "--jwt-secret-file", relay.secret)
    assert done.returncode == 1 and "in clear" in done.stderr
    proxied = public.spawn(RELAY, "--jwt-secret-file", relay.secret, DCC_MCP_TUNNEL_RELAY_BEHIND_TLS_PROXY="1")
    wait_for(lambda: "agent on port 9870, frontend on port 9871" in (public.folder / "output.log").read_text())
    proxied.terminate()
    assert proxied.wait(20) == 0
