"""A gateway on one machine and its users on another, in network namespaces."""

import asyncio
import http.client
import os
import socket
from types import SimpleNamespace

import pytest
from mcp import Client, StdioServerParameters

from dcc_bus import artefacts, home
from harness import BIN, wait_for
from namespaces import Network
from remote.support import Authority, answer, marks, new_token, refusal

PORT = 19293


@pytest.fixture(scope="module")
def lan():
    with Network() as network:
        server, desk = network.machine().stack(), network.machine().stack()
        authority, address = Authority(server.folder), server.machine.address
        token, tls = new_token(server, "artist"), authority.flags(address, "gateway.example")
        server.start_daemon("--host", "0.0.0.0", *tls, "--public-hosts", "gateway.example", "--advertise-mdns")
        url = f"https://{address}:{PORT}"
        register = "gateway", "register", url, "--name", "studio", "--ca-file", authority.file, "--token-file", "-"
        answer(desk.cli(*register, input=f"\ufeff{token}\r\n"))
        host = server.start_host()
        yield SimpleNamespace(**locals())
        assert not (desk.home / "daemon" / "launch.json").exists(), "A command fell back on its own machine"


def get(*where, **headers):
    return fetch(*where, **headers)[0]


def fetch(lan, path, machine=None, **headers):
    machine = machine or lan.desk.machine
    address = "127.0.0.1" if machine is lan.server.machine else lan.address
    connection = http.client.HTTPSConnection(address, PORT, timeout=30)
    with machine.inside():
        plain = socket.create_connection((address, PORT), 30)
    with lan.authority.context.wrap_socket(plain, server_hostname=lan.address) as connection.sock:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


def test_commands_follow_a_profile_over_tls(lan):
    desk = lan.desk
    rows = answer(desk.cli("list", "--gateway", "studio"))["instances"]
    assert [row["mcp_url"] for row in rows] == [f"{lan.url}/mcp/{lan.host.id}"]
    answer(desk.cli("gateway", "set", "studio"))
    answer(desk.cli("call", "probe__mark", "--json", '{"name": "by rest"}'))
    answer(desk.cli("call", "probe__mark", "--json", '{"name": "by mcp"}', "--transport", "mcp"))
    answer(desk.cli("smoke"))
    assert marks(lan.host)[-2:] == ["by rest", "by mcp"]
    assert {row["principal"] for row in lan.server.get("/v1/debug/calls?tool=mark")["calls"]} == {"token:artist"}
    listed = desk.cli("gateway", "list")
    assert answer(listed)["active"] == "studio" and lan.token not in listed.stdout
    assert (desk.home / "daemon" / "profiles.json").stat().st_mode & 0o077 == 0
    for command in (["gateway", "daemon", "start"], ["start-instance", "--dcc-type", "blender", "--project", "."]):
        assert "this machine only, not on studio" in refusal(desk.cli(*command))
    assert answer(desk.cli("gateway", "token", "list", "--gateway", "local")) == {"tokens": []}
    assert "in use" in refusal(desk.cli("gateway", "remove", "studio"))


def test_the_official_client_works_through_stdio_with_progress(lan):
    command, *arguments = lan.desk.machine.command(BIN / "dcc-mcp-server", "stdio", "--gateway", "studio")
    counted = []

    async def on_progress(current, total, message):
        counted.append(current)

    async def scenario():
        async with Client(StdioServerParameters(command=command, args=arguments, env=lan.desk.env)) as client:
            for _ in range(2):  # The second reuses the connection.
                reply = await client.call_tool("call", {"tool_slug": "probe__count_up"}, None, on_progress)
                assert "Counted to 5" in reply.content[0].text

    asyncio.run(scenario())
    assert counted.count(1) == 2


def test_a_token_goes_only_to_its_own_address_over_a_trusted_link(lan):
    desk, given = lan.desk, {"DCC_MCP_GATEWAY_TOKEN": lan.token}
    trusting = {"DCC_MCP_GATEWAY_CA_FILE": str(lan.authority.file), "DCC_MCP_GATEWAY_PROFILE": "studio"}
    assert "needs a named token" in refusal(desk.cli("health", "--base-url", lan.url, **trusting))
    assert answer(desk.cli("health", "--base-url", lan.url, **trusting, **given))["ok"]
    assert "not trusted" in refusal(desk.cli("health", "--base-url", lan.url, **given))
    in_clear = lan.url.replace("https", "http")
    assert "never sent in clear" in refusal(desk.cli("health", "--base-url", in_clear, **given))
    assert "never sent in clear" in refusal(desk.cli("gateway", "register", in_clear, "--name", "bad", **given))
    assert "no profile" in refusal(desk.cli("list", "--gateway", ""))
    assert "Give one" in refusal(desk.cli("list", "--gateway", "studio", "--base-url", lan.url))


def test_the_remote_port_knows_no_owner_and_checks_host_and_origin(lan):
    token, owners = ({"Authorization": f"Bearer {each}"} for each in (lan.token, lan.server.endpoint()["token"]))
    assert get(lan, "/health") == get(lan, "/health", **owners) == get(lan, "/health", lan.server.machine) == 401
    assert get(lan, "/health", **token, Host="Gateway.Example", Origin="https://gateway.example") == 200
    assert get(lan, "/health", **token, Host="rebound.example") == 403
    assert get(lan, "/health", **token, Origin="https://elsewhere.example") == 403
    with lan.desk.machine.inside(), pytest.raises(ConnectionRefusedError):
        socket.create_connection((lan.address, lan.server.port), 30)


def test_an_artefact_needs_a_token_for_tools_and_the_pages_shell_none(lan):
    with home.using(lan.server.home):
        path = f"/v1/artefacts/{artefacts.put_bytes(data := os.urandom(3 << 20)).uri[-64:]}"
    assert fetch(lan, path, Authorization=f"Bearer {lan.token}") == (200, data)
    scraper = f"Bearer {new_token(lan.server, 'scraper', 'metrics')}"
    assert (get(lan, path), get(lan, path, Authorization=scraper)) == (401, 403)
    assert (get(lan, "/metrics"), get(lan, "/metrics", Authorization=scraper)) == (401, 200)
    assert (get(lan, "/admin/"), get(lan, "/admin/api/calls")) == (200, 401)
    assert get(lan, "/admin/", Host="rebound.example") == 403


def test_mdns_finds_the_gateway_and_registers_nothing(lan):
    listing = wait_for(lambda: (it := answer(lan.desk.cli("gateway", "list", "--discover-mdns")))["discovered"] and it)
    assert [(row["url"], row["addresses"]) for row in listing["discovered"]] == [
        (f"https://gateway.example:{PORT}", [lan.address])
    ]
    assert [row["name"] for row in listing["profiles"]] == ["studio"]


def test_a_restart_keeps_the_remote_port_and_a_bad_one_disturbs_nothing(lan):
    server, before = lan.server, lan.server.endpoint()["pid"]
    assert "in clear" in refusal(server.cli("gateway", "daemon", "restart", "--tls-cert", ""))
    assert "PEM certificate" in refusal(server.cli("gateway", "daemon", "restart", "--tls-key", lan.authority.file))
    assert "Cannot listen" in refusal(server.cli("gateway", "daemon", "restart", "--host", lan.desk.machine.address))
    assert server.endpoint()["pid"] == before
    assert answer(server.cli("gateway", "daemon", "restart"))["remote_url"] == f"https://gateway.example:{PORT}"
    assert get(lan, "/health", Authorization=f"Bearer {lan.token}") == 200


def test_a_profile_never_stands_for_this_machines_daemon(stack):
    answer(stack.cli("gateway", "register", f"{stack.url}/mcp", "--name", "forwarded"))
    assert "this machine's daemon" in refusal(stack.cli("list", DCC_MCP_GATEWAY_PROFILE="forwarded"))
    answer(stack.cli("gateway", "remove", "forwarded"))
    assert "no profile" in refusal(stack.cli("list", "--gateway", "forwarded")) and not stack.daemons()


def test_behind_a_proxy_nothing_counts_as_the_owner(stack):
    assert "token create" in refusal(stack.cli("gateway", "daemon", "start", "--behind-tls-proxy"))
    token = new_token(stack, "artist")
    stack.start_daemon("--behind-tls-proxy", "--remote-port", "0", "--public-hosts", "gateway.example")
    assert stack.request("GET", "/health")[0] == 401
    assert answer(stack.cli("health"))["ok"]
    stack.spawn(BIN / "dcc-mcp-server", "serve")
    (host,) = wait_for(lambda: answer(stack.cli("list"))["instances"], "the host")
    stack.port = stack.endpoint()["remote"]["port"]
    forwarded = {"Host": "gateway.example", "Origin": "https://gateway.example", "X-Forwarded-For": "10.77.0.2"}
    assert stack.request("GET", "/health")[0] == stack.request("GET", "/health", None, forwarded)[0] == 401
    forwarded["Authorization"] = f"Bearer {token}"
    for path in ("/v1/instances", "/v1/context", "/v1/resources/gateway:%2F%2Finstances"):
        status, shown = stack.request("GET", path, None, forwarded)
        assert status == 200 and f"https://gateway.example:443/mcp/{host['instance_id']}" in str(shown), path
