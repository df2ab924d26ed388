"""Plug-ins over the WebSocket: Godot, the JavaScript client on Node, and frames by hand. And one that listens."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web

import dcc_bridges.plugins
from bridges.support import HERE, SERVER, end_of, failure, progress_of, read, start_job, wait_for_tool
from harness import Host, free_port, wait_for

SHIPPED = Path(dcc_bridges.plugins.__file__).parent
has_node = shutil.which("node") and not subprocess.run(["node", "-e", "WebSocket"], capture_output=True).returncode
needs_node = pytest.mark.skipif(not has_node, reason="needs Node 22 or later")
needs_godot = pytest.mark.skipif(not shutil.which("godot3-server"), reason="needs godot3-server")

CHECK_SCENE = """extends SceneTree
func _init():
	var scene = load("res://levels/yard.tscn").instance()
	var crate = scene.get_node("Props/Crate")
	var colour = crate.material_override.albedo_color.to_html(false)
	print("FOUND ", to_json([scene.name, scene.get_child_count(), crate.translation.y, crate.mesh.size.z, colour]))
	scene.free()
	quit()
"""


def start_bridge(stack, *flags, port=None):
    port = port or free_port()
    process = stack.spawn(SERVER, "--ws-port", str(port), "--skill-paths", HERE / "skills", *flags)
    wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() or True, "the bridge")
    assert handshake(port, "?token=") == 401  # It answers only once it has written its key.
    return process, port


def joined(stack, dcc, headers=None):
    def ready():
        rows = stack.request("GET", "/v1/instances", None, headers)[1]["instances"]
        return next((row for row in rows if row["dcc_type"] == dcc and row["dispatch"]["ready"]), None)

    return Host(stack, None, wait_for(ready, f"the {dcc} plug-in"))


def start_sketch(stack, port):
    return stack.spawn("node", HERE / "sketch.js", SHIPPED / "javascript/dcc-mcp.js", str(port))


def start_godot(stack, port):
    project = shutil.copytree(SHIPPED / "godot", stack.folder / f"game{port}")
    (project / "project.godot").write_text("config_version=4\n")
    script = "res://addons/dcc_mcp/headless.gd"
    return stack.spawn("godot3-server", "--path", project, "-s", script, DCC_MCP_WS_PORT=str(port))


def key_file(stack, port):
    return stack.home / "daemon" / f"plugins-{port}.json"


def handshake(port, query="", **headers):
    """Return the status with which the bridge meets a WebSocket."""

    async def attempt():
        try:
            async with aiohttp.ClientSession() as http, http.ws_connect(url, headers=headers):
                return 101
        except aiohttp.WSServerHandshakeError as refusal:
            return refusal.status

    url = f"ws://127.0.0.1:{port}/{query}"
    return asyncio.run(attempt())


@pytest.fixture(scope="module")
def port(gateway):
    return start_bridge(gateway)[1]


@needs_godot
def test_an_agent_builds_and_saves_a_godot_scene(gateway, port):
    process, project = start_godot(gateway, port), gateway.folder / f"game{port}"
    host = joined(gateway, "godot")

    def refusal(tool, **arguments):
        output = host.call(tool, **arguments)
        assert output["success"] is False
        return output["message"]

    assert host.call("get_scene")["error"] == "no_active_document"
    host.call("new_scene", name="Yard")
    assert gateway.post("/v1/search", {"query": "add a camera"})[1]["hits"][0]["backend_tool"] == "add_node"
    host.call("add_node", type="Spatial", name="Props")
    looks = {
        "mesh": {"type": "CubeMesh", "size": [1, 2, 3]},
        "material_override": {"type": "SpatialMaterial", "albedo_color": [1, 0, 0]},
    }
    assert host.call("add_node", type="MeshInstance", name="Crate", parent="Props", properties=looks)["node"]
    assert host.call("set_properties", node="Props/Crate", properties={"translation": [0, 5, 0]})["node"]
    assert host.call("add_node", type="Camera", name="Caméra\x07")["node"] == "Caméra\x07"
    host.call("remove_node", node="Caméra\x07")

    assert "not a type of node" in refusal("add_node", type="File", name="A")
    assert "already has" in refusal("add_node", type="Spatial", name="Props")
    assert "no property" in refusal("set_properties", node="Props/Crate", properties={"translation": [9] * 3, "z": 1})
    assert "3 numbers" in refusal("set_properties", node="Props", properties={"scale": "big"})
    assert "no property script" in refusal("set_properties", node=".", properties={"script": {"type": "GDScript"}})
    assert "unsaved" in refusal("new_scene")
    assert "inside this project" in refusal("save_scene", path="res://../out.tscn")
    (project / "taken.tscn").write_text("the artist's")
    assert "exists" in refusal("save_scene", path="res://taken.tscn")
    assert (project / "taken.tscn").read_text() == "the artist's"
    host.call("save_scene", path="res://taken.tscn", overwrite=True)
    assert len(host.call("open_scene", path="res://taken.tscn")["nodes"]) == 3
    host.call("save_scene", path="res://levels/yard.tscn")
    wait_for(lambda: host.row()["scene"] == "res://levels/yard.tscn", "the scene to show")
    process.kill()

    (project / "check.gd").write_text(CHECK_SCENE)
    found = gateway.run("godot3-server", "--path", project, "-s", "res://check.gd").stdout.partition("FOUND ")[2]
    assert json.loads(found.partition("\n")[0]) == ["Yard", 1, 5, 3, "ff0000"]


@needs_node
def test_the_javascript_client_with_announced_tools_and_a_skill(gateway, port):
    start_sketch(gateway, port)
    host = joined(gateway, "sketch")
    assert (host.row()["version"], host.row()["adapter_version"]) == ("26.1", "0.3")
    assert host.call("layers_add", name="sky") == {"count": 1}
    assert failure(host.post("sketch_layers__add_layer", {})) == ("invalid-params", False)
    once = [host.post("sketch_layers__add_layer", {"name": "sea"}, request_id="sea")[1]["output"] for _ in range(2)]
    assert once == [{"count": 2}] * 2
    assert failure(host.post("flatten")) == ("backend-error", False)
    assert "before you draw" in read(host, "skill://sketch-layers/SKILL.md")["text"]
    assert host.call("close")["error"] == "no_active_document"
    assert host.call("open", path="a.psd") is None
    wait_for(lambda: host.row()["scene"] == "a.psd", "the scene to show")
    job = start_job(host, "blur")
    assert progress_of(gateway, job)["message"] == "blurring"
    gateway.request("DELETE", job)
    assert end_of(gateway, job)["status"] == "cancelled"
    assert failure(host.post("crash")) == ("backend-error", "unknown")
    wait_for(lambda: host.row() is None, "the host to leave")


@needs_node
def test_the_javascript_client_starts_no_edit_beside_one_that_has_timed_out(stack):
    stack.start_daemon()
    start_sketch(stack, start_bridge(stack, "--bridge-timeout-secs", "2")[1])
    host = joined(stack, "sketch")
    assert failure(host.post("bake")) == ("timeout", "unknown")
    assert host.call("layers_add", name="sky") == {"count": 2}


def test_a_web_page_cannot_pose_as_a_plugin(gateway, port):
    assert handshake(port) == 101
    for origin in ("https://page.example", "null", "file://", f"http://127.0.0.1:{port}"):
        assert handshake(port, Origin=origin) == 403
    assert handshake(port, Host="page.example") == 403
    assert handshake(port, Via="1.1 proxy") == 401
    assert [handshake(port, f"?token={token}", Origin="file://") for token in ("", "wrong")] == [401, 401]
    assert handshake(port, f"?token={gateway.endpoint()['token']}") == 401  # So no plug-in has a reason to hold it.
    token = json.loads(key_file(gateway, port).read_text())["token"]
    assert handshake(port, f"?token={token}", Origin="file://") == 101
    assert [handshake(port, Origin="file://", Authorization=f"Bearer {each}") for each in (token, "x")] == [101, 401]


def test_lint_takes_a_method_in_place_of_a_script(gateway, tmp_path):
    skill = shutil.copytree(HERE / "skills/sketch-layers", tmp_path / "sketch-layers")
    passed = gateway.cli("lint", skill)
    assert passed.returncode == 0, passed.stdout
    misplaced = gateway.start_host("--skill-paths", tmp_path, app="sketch")
    assert "only a bridge" in misplaced.post("flatten")[1]["error"]["message"]
    misplaced.process.terminate()
    wait_for(lambda: misplaced.row() is None, "the host to leave")
    (skill / "tools.yaml").write_text("tools: [{name: flatten}]")
    failed = gateway.cli("lint", skill)
    assert failed.returncode == 1 and "`method`" in failed.stdout


@needs_node
def test_a_gateway_that_requires_its_token_requires_it_of_plugins(stack):
    stack.start_daemon("--require-token")
    (process, port), token = start_bridge(stack), stack.endpoint()["token"]
    assert handshake(port) == 401
    start_sketch(stack, port)
    joined(stack, "sketch", {"Authorization": f"Bearer {token}"})
    process.terminate()
    assert process.wait(10) == 0 and not key_file(stack, port).exists()


@pytest.mark.parametrize(
    ("start", "dcc"),
    [pytest.param(start_sketch, "sketch", marks=needs_node), pytest.param(start_godot, "godot", marks=needs_godot)],
)
def test_whoever_takes_the_port_of_a_dead_bridge_gets_nothing_of_use(stack, start, dcc):
    bridge, port = start_bridge(stack)
    bridge.kill()
    bridge.wait()
    tokens, heard = [], []

    async def impostor(request):
        link, token = web.WebSocketResponse(), request.query["token"]
        await link.prepare(request)
        heard.append((await link.receive_json())["type"])
        acks = [[], [{"type": "hello_ack"}], [{"type": "hello_ack", "proof": token}]][len(tokens) % 3]
        with suppress(ConnectionError):
            for message in (*acks, {"type": "request", "id": 1, "method": "get_scene", "params": {}}):
                await link.send_json(message)
            if (frame := await link.receive()).type == aiohttp.WSMsgType.TEXT:
                heard.append(frame.data)
        tokens.append(token)
        return link

    async def main():
        runner = web.ServerRunner(web.Server(impostor), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        start(stack, port)
        await asyncio.to_thread(wait_for, lambda: len(tokens) >= 3, "three attempts", 60)
        await runner.cleanup()

    asyncio.run(main())
    assert set(heard) == {"hello"}
    start_bridge(stack, port=port)
    joined(stack, dcc)
    assert handshake(port, f"?token={tokens[0]}") == 401
    assert stack.request("GET", "/v1/instances", None, {"Authorization": f"Bearer {tokens[0]}"})[0] == 401


def test_an_unruly_plugin_costs_only_its_own_calls(gateway):
    _, port = start_bridge(gateway, "--bridge-timeout-secs", "2")

    async def play(http):
        async def call(tool):
            answer = asyncio.create_task(asyncio.to_thread(host.post, tool))
            while (request := await link.receive_json())["type"] != "request":
                pass
            assert (request["jsonrpc"], request["method"], request["params"]) == ("2.0", tool, {})
            return request["id"], answer

        for opening in ({"type": "event"}, {"type": "hello", "client": 7}):
            link = await http.ws_connect(f"ws://127.0.0.1:{port}")
            await link.send_json(opening)
            assert (await link.receive_json())["type"] == "parse_error"
            assert (await link.receive()).type == aiohttp.WSMsgType.CLOSE
        link = await http.ws_connect(f"ws://127.0.0.1:{port}")
        await link.send_json({"type": "hello", "client": "Raw App", "version": "1", "capabilities": {"tools": ["go"]}})
        session, host = (await link.receive_json())["session_id"], await asyncio.to_thread(joined, gateway, "raw-app")
        assert host.id == session
        for noise in ("{", "[]", '{"type": "dance"}', '{"type": "event", "event": "scene", "data": {"scene": 1}}'):
            await link.send_str(noise)
            assert (await link.receive_json())["type"] == "parse_error"

        late_id, answer = await call("go")
        assert failure(await answer) == ("timeout", "unknown")
        for _ in range(3000):
            await link.send_str("flood")
        await link.send_json({"type": "event", "event": "tools", "data": {"tools": ["go", "more"]}})
        await asyncio.to_thread(wait_for_tool, host, "more")
        request_id, answer = await call("more")
        for named, result in ((late_id, "late"), ([], "odd"), (float(request_id), "first"), (request_id, "second")):
            await link.send_json({"type": "response", "id": named, "result": result})
        assert (await answer)[1]["output"] == "first"

        _, answer = await call("go")
        await link.send_json({"type": "disconnect", "reason": "Quitting"})
        assert "Quitting" in (await answer)[1]["error"]["message"]

        link = await http.ws_connect(f"ws://127.0.0.1:{port}")
        await link.send_json({"type": "hello", "client": "big", "capabilities": {"tools": ["go"]}})
        host = await asyncio.to_thread(joined, gateway, "big")
        _, answer = await call("go")
        with suppress(ConnectionError):
            await link.send_str("x" * (65 << 20))
        assert "exceeds limit" in (await answer)[1]["error"]["message"]

    async def main():
        async with aiohttp.ClientSession() as http:
            await play(http)

    asyncio.run(main())


def test_a_plugin_that_listens_is_a_host_while_it_does(gateway):
    heard = []
    noise = {"babble": b"<html>", "flood": b" " * (65 << 20)}

    class Sculptor(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            method = request["method"]
            heard.append((method, self.headers["Authorization"]))
            if method != "drop":
                hello = {"client": "sketch", "capabilities": {"tools": ["drop", *noise]}}
                answer = {"id": request["id"], "result": hello if method == "hello" else request["params"]}
                self.send_response(200)
                self.end_headers()
                with suppress(ConnectionError):
                    self.wfile.write(noise.get(method) or json.dumps(answer).encode())

    port = free_port()
    flags = ["--url", f"http://127.0.0.1:{port}/rpc", "--skill-paths", HERE / "skills"]
    bridge = gateway.spawn(SERVER, "bridge", *flags, DCC_MCP_BRIDGE_TOKEN="its-own")
    with HTTPServer(("127.0.0.1", port), Sculptor) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        host = gateway.join(bridge)
        assert failure(host.post("drop")) == failure(host.post("babble")) == ("backend-error", "unknown")
        assert "over 64 MiB" in host.post("flood")[1]["error"]["message"]
        assert host.call("add_layer", name="clay") == {"name": "clay"}
        server.shutdown()
    assert [each for each in heard if each[0] != "hello"] == [
        (method, "Bearer its-own") for method in ("drop", "babble", "flood", "layers.add")
    ]
    wait_for(lambda: host.row() is None, "the host to leave")
    assert bridge.poll() is None


LISTENER = """import os, socket, sys, time
os.setuid(int(sys.argv[2]))
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print(flush=True)
time.sleep(3)  # As an application that is busy.
print(listener.accept()[0].recv(4))
"""


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="Only root can act as another user")
@pytest.mark.parametrize(("user", "gets"), [(0, "b'POST'"), (65534, "b''")])
def test_the_bridge_sends_nothing_to_a_listener_of_another_user(gateway, user, gets):
    port = free_port()
    command = [sys.executable, "-c", LISTENER, str(port), str(user)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as listener:
        listener.stdout.readline()
        bridge = gateway.spawn(SERVER, "bridge", "--url", f"http://127.0.0.1:{port}/", DCC_MCP_BRIDGE_TOKEN="its-own")
        assert listener.stdout.readline().strip() == gets
    bridge.kill()
