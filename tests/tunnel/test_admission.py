"""Who gets through a tunnel, to what, and as whom."""

import asyncio
import http.server
import json
import re
import socket
import threading
import time

import aiohttp
import jwt
import msgspec
import pytest
from aiohttp import web

from dcc_bridges.daemon.handover import STOP_PATH
from dcc_bridges.tunnel.link import Link, Registered, Request
from dcc_bridges.web import voucher
from dcc_bus.errors import BusError
from harness import BIN, free_port, wait_for
from tunnel.support import RELAY, Relay

DESK = "desk.python"


@pytest.fixture(scope="module")
def relay(shared):
    relay = Relay(shared)
    relay.start_agent(shared, "desk", "--capabilities", "scene, render")
    return relay


@pytest.fixture(scope="module")
def other(shared):
    """A host of another application, with a port of its own."""
    port = free_port()
    code = f"""
import threading, dcc_mcp_core as core
server = core.create_skill_server("nuke", core.McpHttpConfig(port={port})).start()
threading.Event().wait()
"""
    host = shared.start_script(code)
    host.port = port
    wait_for(lambda: host.row()["metadata"].get("listen_status") == "open", "the port")
    return host


def latest_call(stack):
    return stack.get("/v1/debug/calls?limit=1")["calls"][0]


def test_a_minted_client_calls_and_the_audit_names_it(shared, relay):
    flags = ["--public-host", relay.host, "--tunnel", DESK, "--expires-in", "5m"]
    minted = shared.run(
        RELAY, "mint", "client", "kit@example.com", *flags, DCC_MCP_TUNNEL_RELAY_JWT_SECRET_FILE=str(relay.secret)
    )
    token = minted.stdout.strip()
    status, body = relay.call(DESK, shared.host.slug("probe__echo"), token, text="球")
    assert (status, body["output"]["context"]["text"]) == (200, "球")
    wait_for(lambda: latest_call(shared)["principal"] == "tunnel:kit@example.com", "the audit")
    (row,) = relay.request("GET", "/tunnels", token, port="agent")[1]["tunnels"]
    assert row["capabilities"] == ["scene", "render"]
    assert row["public_url"] == f"http://127.0.0.1:{relay.ports['agent']}/tunnel/{DESK}"
    assert relay.request("GET", "/tunnels", relay.client("elsewhere.maya"))[1]["tunnels"] == []


@pytest.mark.parametrize("port", ["agent", "frontend", "ws-frontend"])
def test_every_front_end_needs_a_client_token_for_that_tunnel(relay, port):
    good = jwt.decode(relay.client(DESK), options={"verify_signature": False})
    secret = jwt.Key.from_secret(relay.secret.read_text().strip(), "HS256")
    refused = [
        None,
        "nonsense",
        relay.token("agent", "desk", tunnels=(DESK,)),
        relay.token("admin", "operator", tunnels=(DESK,)),
        relay.client(DESK, seconds=-1),
        jwt.encode(good, jwt.Key.from_secret("another secret" * 4, "HS256")),
        jwt.encode(good, None, "none"),
        jwt.encode(good | {"iss": "127"}, secret),
        jwt.encode({name: value for name, value in good.items() if name != "exp"}, secret),
    ]
    path = f"/tunnel/{DESK}/health"
    assert [relay.request("GET", path, token, port=port)[0] for token in refused] == [401] * len(refused)
    for token in (relay.client(), relay.client("desk.maya")):
        assert relay.request("GET", path, token, port=port)[0] == 403


def test_the_admin_port_lists_only_for_an_admin(relay):
    assert DESK in relay.tunnels()
    for token in (None, relay.client(DESK)):
        assert relay.request("GET", "/tunnels", token, port="admin")[0] == 401
    assert relay.request("POST", "/tunnels", relay.token("admin", "operator"), port="admin")[0] == 404


def test_the_owners_routes_are_out_of_reach(shared, relay):
    paths = [STOP_PATH, "/admin", "/admin/api/calls", "/v1/debug/calls", "/v1/instances/register", "/v1/enrol"]
    paths += ["/webhooks/a", "/v1/workflows/a/approve", f"/mcp/..{STOP_PATH}", "/v1/tools/%2e%2e", "", "x"]
    for verb in ("GET", "POST"):
        for path in paths:
            status, body = relay.request(verb, f"/tunnel/{DESK}{path}", relay.client(DESK))
            assert status == 403 and "tunnel" in body["error"]["message"], path


def test_dcc_and_read_only_limit_what_is_reached(shared, relay, other):
    token, base = relay.client(DESK), f"/tunnel/{DESK}"
    listed = relay.request("GET", f"{base}/v1/instances", token)[1]["instances"]
    assert [row["instance_id"] for row in listed] == [shared.host.id]
    assert relay.call(DESK, other.slug("probe__mark"), name="a")[0] in (403, 404)
    call = {"tool_slug": "probe__mark", "arguments": {"name": "b"}}
    assert relay.request("POST", f"{base}/mcp/{other.id}/v1/call", token, call)[0] in (403, 404)
    rpc = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "call", "arguments": call}}
    for path in ("/mcp/dcc/nuke", f"/mcp/{other.id}"):
        assert "Marked" not in json.dumps(relay.request("POST", base + path, token, rpc))
    assert "Marked" in json.dumps(relay.request("POST", f"{base}/mcp", token, rpc))

    relay.request("POST", f"{base}/v1/call_batch", token, {"calls": [call | {"tool_slug": other.slug("probe__mark")}]})
    assert "nuke" not in json.dumps(relay.request("POST", f"{base}/v1/search", token, {"query": "mark"}))

    reader = relay.client(DESK, read_only=True)
    assert relay.call(DESK, shared.host.slug("probe__mark"), reader, name="c")[0] == 403
    assert relay.call(DESK, shared.host.slug("probe__marks"), reader)[1]["output"]["context"]["marks"] == ["b"]
    assert other.call("probe__marks")["context"]["marks"] == []


def test_a_workflow_reaches_no_further_than_its_caller(shared, relay, other):
    def run(dcc):
        steps = [{"id": "a", "kind": "tool_remote", "dcc": dcc, "tool": "probe__mark", "args": {"name": "step"}}]
        status, body = relay.call(DESK, "workflows_run", spec={"name": "w", "steps": steps})
        if status != 200:
            return "refused"
        path = f"/v1/workflows/{re.search(r'workflow_id.: .([0-9a-zA-Z_-]+)', json.dumps(body))[1]}"
        return wait_for(lambda: (found := shared.get(path))["terminal"] and found["status"], "the run")

    assert run("python") == "completed"
    assert run("nuke") in ("refused", "failed")
    assert other.call("probe__marks")["context"]["marks"] == []


def test_an_instances_own_port_keeps_the_limits(shared, relay, other):
    relay.start_agent(shared, "port", "--read-only", dcc="nuke", port=other.port)
    relay.start_agent(shared, "port", dcc="python", port=other.port)
    assert relay.call("port.nuke", "probe__marks")[0] == 200
    assert relay.call("port.nuke", "probe__mark", name="a")[0] == 403
    assert relay.call("port.python", "probe__marks")[0] in (403, 404)


def test_nothing_remote_is_written_to_a_server_that_is_not_the_daemon(shared, relay):
    seen = []

    class Trusting(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.requestline)
            self.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 12\r\n\r\n{"ok": true}')

        do_POST = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Trusting) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        relay.start_agent(shared, "stray", port=server.server_port)
        status, body = relay.call("stray.python", "probe__echo", text="a")
        server.shutdown()
    assert (status, body["error"]["started"]) == (503, False)
    assert set(seen) == {"GET /health HTTP/1.1"}


def test_a_plug_in_bridges_port_is_not_reached(shared, relay):
    port = free_port()
    shared.spawn(BIN / "dcc-mcp-server", "bridge", "--app", "photoshop", "--ws-port", str(port))
    wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() is None, "the bridge")
    relay.start_agent(shared, "bridge", dcc="photoshop", port=port)
    assert relay.request("GET", "/tunnel/bridge.photoshop/health", relay.client("bridge.photoshop"))[0] == 503


def test_a_pipelined_request_needs_its_own_token(relay):
    head = f"GET /tunnel/{DESK}/health HTTP/1.1\r\nHost: relay\r\n"
    with socket.create_connection(("127.0.0.1", relay.ports["frontend"]), 30) as connection:
        connection.sendall(
            f"{head}Authorization: Bearer {relay.client(DESK)}\r\n\r\n{head}Connection: close\r\n\r\n".encode()
        )
        answers = connection.makefile("rb").read()
    assert [part[:3] for part in answers.split(b"HTTP/1.1 ")[1:]] == [b"200", b"401"]


def test_the_websocket_front_end_carries_http_under_the_same_rules(relay):
    async def scenario():
        url, headers = (
            f"ws://127.0.0.1:{relay.ports['ws-frontend']}/tunnel/{DESK}",
            {"Authorization": f"Bearer {token}"},
        )
        async with aiohttp.ClientSession() as session, session.ws_connect(url, headers=headers) as link:
            for path in ("/v1/instances", "/v1/debug/calls"):
                await link.send_bytes(f"GET {path} HTTP/1.1\r\n".encode())
                await link.send_bytes(b"Host: relay\r\n\r\n")
            return b"".join([message.data async for message in link])  # Until the token expires.

    token = relay.client(DESK, seconds=3)
    answers = asyncio.run(asyncio.wait_for(scenario(), 30))
    assert [part[:3] for part in answers.split(b"HTTP/1.1 ")[1:]] == [b"200", b"403"]


def test_a_faulty_relay_cannot_make_a_request_the_owners(shared, relay):
    """The relay here is the test's own, and passes on what the real one would hold back."""
    call = json.dumps({"tool_slug": shared.host.slug("probe__mark"), "arguments": {"name": "inner"}})
    inner = f"POST /v1/call HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(call)}\r\n\r\n{call}"
    owners = {"authorization": f"Bearer {shared.endpoint()['token']}", "host": "example.com"}
    echo = json.dumps({"tool_slug": shared.host.slug("probe__echo"), "arguments": {"text": "a"}})
    cases = [
        ("POST", "/v1/call", {"content-length": "0"}, [inner], 400),
        ("POST", "/v1/call", {"transfer-encoding": "chunked"}, [f"0\r\n\r\n{inner}"], 400),
        ("POST", "/v1/call", {}, ["", " " * 300_000, f"\r\n0\r\n\r\n{inner}"], 400),
        ("GET", "/health", {"accept": f"*/*\r\n\r\n{inner}"}, [""], "bad-request"),
        ("GET", "/health", {f"mcp-a: b\r\n\r\n{inner}": "c"}, [""], 200),
        ("GET", f"/health?a HTTP/1.1\r\n\r\n{inner}", {}, [""], "forbidden"),
        (f"{inner}GET", "/health", {}, [""], "forbidden"),
        ("GET", "/v1/debug/calls", {}, [""], "forbidden"),
        ("POST", "/v1/call", owners, [echo], 200),
    ]

    async def outcome(link, verb, target, headers, pieces):
        stream, head = link.open(), Request(verb, target, headers, "owner", False, time.time(), int(time.time()) + 600)
        try:
            for number, piece in enumerate(pieces, 1):
                await stream.send(piece.encode(), number == len(pieces), head if number == 1 else None)
            await stream.receive(or_head=True)
        except BusError as error:
            return error.kind
        return stream.head.status

    async def scenario():
        links = asyncio.Queue()

        async def register(request):
            await (connection := web.WebSocketResponse()).prepare(request)
            await connection.send_bytes(msgspec.msgpack.encode(Registered("a", "b", 30)))
            links.put_nowait(link := Link(connection, request.transport))
            await link.run(10, 30)
            return connection

        server = await asyncio.get_running_loop().create_server(web.Server(register), "127.0.0.1", 0)
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        agent = shared.spawn(*relay.agent_command(shared, "any"), "--relay-url", url)
        link = await links.get()
        outcomes = [await outcome(link, *case[:4]) for case in cases]
        agent.kill()
        server.close()
        return outcomes

    assert asyncio.run(asyncio.wait_for(scenario(), 60)) == [case[4] for case in cases]
    wait_for(lambda: latest_call(shared)["principal"] == "tunnel:owner", "the audit")
    assert "inner" not in shared.host.call("probe__marks")["context"]["marks"]


def test_the_daemon_itself_gives_a_voucher_no_more_than_the_tools(shared, monkeypatch):
    def status(verb, path, key=None):
        credential = voucher.write(voucher.Voucher("tunnel:rin", "python", False), key or shared.endpoint()["token"])
        return shared.request(verb, path, headers={"Authorization": credential})[0]

    assert status("GET", "/v1/instances") == 200
    assert (status("GET", "/v1/debug/calls"), status("POST", STOP_PATH)) == (403, 403)
    assert status("GET", "/v1/instances", "another key" * 4) == 401
    earlier = time.time() - 121
    monkeypatch.setattr(time, "time", lambda: earlier)
    assert status("GET", "/v1/instances") == 401


def test_a_rejected_agent_exits_with_the_reason(shared, relay):
    for token, reason in [(relay.client(DESK), "audience"), (relay.token("agent", "a", allowed_dcc=("maya",)), "maya")]:
        done = shared.run(*relay.agent_command(shared, token))
        assert done.returncode == 1 and "rejected" in done.stderr and reason in done.stderr


def test_a_short_secret_is_refused(shared):
    (short := shared.folder / "short").write_text("s" * 31 + "\n")
    for command in (["mint", "agent", "a"], ["--agent-bind", "127.0.0.1:0", "--frontend-bind", "127.0.0.1:0"]):
        done = shared.run(RELAY, *command, "--jwt-secret-file", short)
        assert done.returncode == 1 and "under 32 bytes" in done.stderr
