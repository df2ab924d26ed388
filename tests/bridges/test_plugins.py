"""Plug-ins over the WebSocket: Godot, the JavaScript client on Node, and frames by hand. And one that listens."""

import asyncio
import json
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import aiohttp
import pytest

import dcc_bridges.plugins
from bridges.support import HERE, SERVER, end_of, failure, progress_of, read, start_job, wait_for_tool
from harness import Host, free_port, wait_for

SHIPPED = Path(dcc_bridges.plugins.__file__).parent
has_node = shutil.which("node") and not subprocess.run(["node", "-e", "WebSocket"], capture_output=True).returncode
needs_node = pytest.mark.skipif(not has_node, reason="needs Node 22 or later")

CHECK_SCENE = """extends SceneTree
func _init():
	var scene = load("res://levels/yard.tscn").instance()
	var crate = scene.get_node("Props/Crate")
	var colour = crate.material_override.albedo_color.to_html(false)
	print("FOUND ", to_json([scene.name, scene.get_child_count(), crate.translation.y, crate.mesh.size.z, colour]))
	scene.free()
	quit()
"""


def start_bridge(stack, *flags):
    port = free_port()
    process = stack.spawn(SERVER, "--ws-port", str(port), "--skill-paths", HERE / "skills", *flags)
    wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() or True, "the bridge")
    return process, port


def joined(stack, dcc, headers=None):
    def ready():
        rows = stack.request("GET", "/v1/instances", None, headers)[1]["instances"]
        return next((row for row in rows if row["dcc_type"] == dcc and row["dispatch"]["ready"]), None)

    return Host(stack, None, wait_for(ready, f"the {dcc} plug-in"))


def start_sketch(stack, port, *token):
    return stack.spawn("node", HERE / "sketch.js", SHIPPED / "javascript/dcc-mcp.js", f"ws://127.0.0.1:{port}", *token)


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


@pytest.mark.skipif(not shutil.which("godot3-server"), reason="needs godot3-server")
def test_an_agent_builds_and_saves_a_godot_scene(gateway, port, tmp_path):
    project = shutil.copytree(SHIPPED / "godot", tmp_path / "game")
    (project / "project.godot").write_text("config_version=4\n")
    godot = ["godot3-server", "--path", project, "-s"]
    process = gateway.spawn(*godot, "res://addons/dcc_mcp/headless.gd", DCC_MCP_WS_PORT=str(port))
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
    found = gateway.run(*godot, "res://check.gd").stdout.partition("FOUND ")[2].partition("\n")[0]
    assert json.loads(found) == ["Yard", 1, 5, 3, "ff0000"]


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


def test_a_web_page_cannot_pose_as_a_plugin(gateway, port):
    assert handshake(port) == 101
    for origin in ("https://page.example", "null", "file://", f"http://127.0.0.1:{port}"):
        assert handshake(port, Origin=origin) == 403
    assert handshake(port, Host="page.example") == 403
    assert handshake(port, Via="1.1 proxy") == 401
    assert [handshake(port, f"?token={token}", Origin="file://") for token in ("", "wrong")] == [401, 401]
    token = gateway.endpoint()["token"]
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
    start_sketch(stack, port, token)
    joined(stack, "sketch", {"Authorization": f"Bearer {token}"})
    process.terminate()
    assert process.wait(10) == 0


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
