import asyncio
import gc
import http.client
import json
import os
import signal
import socket
import sys
import tempfile
import threading
from pathlib import Path

import psutil
import pytest
from mcp import Client as McpClient

import dcc_mcp_core as core
from dcc_bus import artefacts
from dcc_bus.errors import BusError
from dcc_nodes.host.application import Application, Undo
from harness import ROOT, free_port, wait_for

RADIUS = {"type": "object", "required": ["radius"], "properties": {"radius": {"type": "number"}}}


def server_of(config=None, **handlers):
    server = core.McpHttpServer(core.ToolRegistry(), config or core.McpHttpConfig(gateway_port=0))
    for name, handler in handlers.items():
        server.register_handler(name, handler)
    return server


def ask(port, path, body=None, headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers or {})
        response = connection.getresponse()
        return response.status, json.loads(response.read())
    finally:
        connection.close()


def output(port, tool, **arguments):
    status, body = ask(port, "/v1/call", {"tool_slug": tool, "arguments": arguments})
    assert status == 200, body
    return body["output"]


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_a_tool_in_code_is_validated_audited_and_run_at_most_once():
    made, events = [], []
    server = server_of()
    server.registry.register("make", input_schema=json.dumps(RADIUS))
    server.registry.register("bake", execution="async")
    server.registry.register("unhandled")
    server.register_handler("make", lambda params: made.append(params) or core.success_result("Made", n=len(made)))
    server.register_handler("bake", lambda params: "baked")
    server.event_bus().subscribe("action.after_*", lambda action_name, success: events.append((action_name, success)))
    with server.start() as handle, handle.client() as bus:
        for _ in range(2):
            assert bus.call("make", {"radius": 2}, request_id="once")["output"]["context"] == {"n": 1}
        with pytest.raises(BusError, match="radius"):
            bus.call("make", {})
        assert (made, events) == ([{"radius": 2}], [("make", True)])
        rows = handle.request("audit", tool="make")["calls"]
        assert [row["status"] for row in rows] == ["failure", "replayed", "success"]

        job = {"job_id": bus.call("bake")["output"]["job_id"]}
        wait_for(lambda: bus.request("job", job)["status"] == "completed")
        assert "register_handler" in bus.call("unhandled")["output"]["message"]


def test_tools_come_and_go_after_the_start_and_a_bad_one_harms_no_other(caplog):
    server = server_of(first=lambda _: 1)
    server.registry.register("bad", input_schema={"type": "nonsense"})
    with server.start() as handle:
        assert "`bad`" in caplog.text
        server.register_handler("late", lambda _: 2)
        server.registry.unregister("first")
        wait_for(lambda: ask(handle.port, "/v1/tools/late")[0] == 200)
        assert output(handle.port, "late") == 2
        assert ask(handle.port, "/v1/call", {"tool_slug": "first"})[0] == 404


def test_policy_covers_tools_in_code(monkeypatch):
    monkeypatch.setenv("DCC_MCP_GATEWAY_READ_ONLY", "1")
    server = server_of(edit=lambda _: pytest.fail("It ran"), look=lambda _: "seen")
    server.registry.register("look", read_only=True)
    with server.start() as handle:
        assert ask(handle.port, "/v1/call", {"tool_slug": "edit"})[0] == 403
        assert output(handle.port, "look") == "seen"


def test_a_private_stack_leaves_nothing_and_changes_nothing(users_home):
    def state():
        threads, files = set(threading.enumerate()), os.listdir(tempfile.gettempdir())
        handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
        return threads, files, psutil.Process().num_fds(), handlers, gc.get_threshold(), gc.get_freeze_count()

    gc.collect()
    before, port, children = state(), free_port(), set(psutil.Process().children())
    server = server_of(core.McpHttpConfig(port, gateway_port=0))
    server.register_handler("store", lambda _: core.artefact_put_bytes(b"hi", "text/plain").uri, "any")
    with server.start() as handle:
        assert handle.is_gateway and state()[3:] == before[3:] and set(psutil.Process().children()) <= children
        assert handle.request("read_resource", uri=output(port, "store"))["contents"][0]["text"] == "hi"
    # What an earlier test left may end meanwhile.
    wait_for(lambda: state()[0] <= before[0] and state()[2] <= before[2], "libzmq to close its last descriptor", 20)
    assert (state()[1], state()[3:]) == (before[1], before[3:])
    assert is_closed(port) and not users_home.exists()


def test_two_private_stacks_do_not_see_each_other():
    with server_of(name=lambda _: "a").start() as one, server_of(name=lambda _: "b").start() as other:
        assert (output(one.port, "name"), output(other.port, "name")) == ("a", "b")


def test_a_fixed_port_serves_its_own_instance_under_the_usual_admission(stack, in_home):
    in_home(stack)
    one, other = (server_of(core.McpHttpConfig(free_port()), name=lambda _, n=n: n) for n in "ab")

    async def by_sdk(url):
        async with McpClient(url) as client:
            return [tool.name for tool in (await client.list_tools()).tools], await client.call_tool("name", {})

    with one.start() as first, other.start() as second:
        assert first.mcp_url() == f"http://127.0.0.1:{first.port}/mcp"
        assert (output(first.port, "name"), output(second.port, "name")) == ("a", "b")
        names, result = asyncio.run(by_sdk(second.mcp_url()))
        assert "name" in names and "b" in result.content[0].text and not result.is_error
        assert ask(first.port, "/v1/call", {"tool_slug": f"python.{second.instance_id[:8]}.name"})[0] == 404
        assert ask(first.port, "/v1/skills?loaded_only=false")[0] == ask(first.port, "/health")[0] == 200
        assert ask(first.port, "/v1/daemon/stop", {"now": True})[0] == ask(first.port, "/v1/instances")[0] == 404
        assert ask(first.port, "/v1/context", headers={"Origin": "http://example.test"})[0] == 403
        assert ask(first.port, "/v1/context", headers={"Authorization": "Bearer wrong"})[0] == 401
        first.shutdown()
        assert is_closed(first.port) and output(second.port, "name") == "b"
        with one.start() as again:
            assert output(again.port, "name") == "a"


def test_a_fixed_port_outlives_the_daemon_but_not_its_host(stack):
    port = free_port()
    start = f"c.create_skill_server('python', c.McpHttpConfig({port})).start()"
    host = stack.start_script(f"import dcc_mcp_core as c, time; {start}; time.sleep(99)")
    assert stack.cli("gateway", "daemon", "restart").returncode == 0
    assert wait_for(lambda: output(port, "echo", text="a"))
    stack.kill_daemon()
    assert wait_for(lambda: output(port, "echo", text="a"))
    host.process.kill()
    wait_for(lambda: is_closed(port))


def test_a_taken_port_is_an_error_from_start():
    threads = set(threading.enumerate())
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        server = server_of(core.McpHttpConfig(port, gateway_port=0))
        with pytest.raises(OSError, match=f"Cannot listen on port {port}.*in use"):
            server.start()
    assert not server.is_running and set(threading.enumerate()) == threads


def test_a_script_that_just_ends_exits_and_cleans_up(stack, tmp_path):
    code = "import dcc_mcp_core as c; c.create_skill_server('maya', c.McpHttpConfig(gateway_port=0)).start()"
    done = stack.run(sys.executable, "-W", "error::ResourceWarning", "-c", code, timeout=30, TMPDIR=str(tmp_path))
    assert (done.returncode, done.stderr, list(tmp_path.iterdir()), stack.home.exists()) == (0, "", [], False)


class Steps(Undo):
    def __init__(self):
        self.labels = []

    def begin(self, label):
        pass

    def commit(self, label):
        self.labels.append(label)


class Windowed(Application):
    """An application whose event loop gets no turn while a script runs."""

    has_main_thread_api = True

    def schedule(self, pump):
        return True


class Adapter(core.DccServerBase):
    def create_application(self):
        self.application = Windowed("maya")
        self.application.undo = Steps()
        return self.application


def test_an_adapter_starts_on_a_main_thread_that_it_must_share(write_skill, monkeypatch):
    own = write_skill("props", "own", answer="the adapter's")
    write_skill("rigs", "own")
    monkeypatch.setenv("DCC_MCP_MAYA_SKILL_PATHS", write_skill("props", answer="the user's"))
    monkeypatch.setenv("DCC_MCP_MAYA_PORT", str(port := free_port()))
    server, quits = Adapter(core.DccServerOptions.from_env("maya", own, gateway_port=0)), []
    server.register_builtin_actions(include_bundled=False)
    server.register_handler("where", lambda _: threading.current_thread().name)
    server.register_quit_hook(lambda: quits.append(1))
    server.load_skill("rigs")
    assert [(skill.name, skill.loaded) for skill in server.list_skills()] == [("props", False), ("rigs", True)]

    with server.start() as handle:
        assert server.mcp_url == f"http://127.0.0.1:{port}/mcp" and server.start() is handle
        assert server.is_skill_loaded("rigs") and not server.is_skill_loaded("props")
        assert "dcc-mcp-cli" not in [skill.name for skill in server.list_skills()]
        assert handle.request("call", tool_slug="props__make")["output"] == "the user's"
        assert handle.request("call", tool_slug="where")["output"] == "MainThread"
        assert server.unload_skill("rigs") == 1
        assert len(server.application.undo.labels) == 2 and "where" in server.application.undo.labels[1]
        server.stop()
    assert (quits, server.is_running, server.mcp_url) == ([1], False, None)


def test_a_server_serves_what_a_catalog_loaded_into_its_registry(write_skill):
    server = server_of()
    catalog = core.SkillCatalog(server.registry)
    catalog.discover([write_skill("props")])
    catalog.load_skill("props")
    with server.start() as handle:
        assert (handle.dcc, output(handle.port, "props__make")) == ("maya", "made")


ON_37 = """if True:
    import sys, time
    import dcc_mcp_core as c
    assert sys.version_info[:2] == (3, 7)
    names = [getattr(c, name) for name in c.__all__]
    seen, refusals = [], []
    private = c.create_skill_server("python", c.McpHttpConfig(gateway_port=0))
    for use in (c.scan_and_load, c.SkillCatalog, c.ToolValidator, private.start):
        try:
            use()
        except ImportError as error:
            refusals.append(str(error))

    def spin(params):
        while True:
            c.check_cancelled()
            time.sleep(0.01)

    server = c.create_skill_server("python", c.McpHttpConfig(port=PORT))
    server.registry.register("spin", execution="async")
    server.registry.register("tell", input_schema={"type": "object", "required": ["to"]})
    server.register_handler("spin", spin)
    server.register_handler("tell", lambda params: c.success_result("Told", seen=list(seen), refusals=refusals))
    server.event_bus().subscribe("action.after_execute", lambda **event: seen.append(event))
    server.start()
    server.load_skill("probe")
    time.sleep(99)
"""


def test_python_37_serves_tools_results_events_and_cancels(stack):
    python = os.environ.get("DCC_TEST_PYTHON37") or pytest.skip("Set DCC_TEST_PYTHON37, as .ci/run does")
    path, port = os.pathsep.join(str(ROOT / folder) for folder in ("bus", "skills", "nodes", "bridges")), free_port()
    stack.start_daemon()
    stack.start_script(ON_37.replace("PORT", str(port)), python, PYTHONPATH=path, DCC_MCP_DISABLE_EXECUTE_PYTHON="1")
    assert wait_for(lambda: output(port, "echo", text="a"))
    assert ask(port, "/v1/call", {"tool_slug": "tell"})[0] == 400
    job = ask(port, "/v1/call", {"tool_slug": "spin"})[1]["output"]["job_id"]
    wait_for(lambda: stack.get(f"/v1/jobs/{job}")["status"] == "running")
    stack.request("DELETE", f"/v1/jobs/{job}")
    wait_for(lambda: stack.get(f"/v1/jobs/{job}")["status"] == "cancelled")
    told = output(port, "tell", to="me")["context"]
    assert told["seen"] == [{"action_name": "spin", "success": False}]
    assert ["needs the full install" in each for each in told["refusals"]] == [True] * 4


def test_in_real_blender_a_tool_in_code_is_one_undo_step(stack):
    port = free_port()
    code = f"""if True:
        import bpy, dcc_mcp_core as c
        server = c.create_skill_server("blender", c.McpHttpConfig(port={port}))
        server.register_handler("add", lambda _: list(bpy.ops.mesh.primitive_monkey_add()))
        server.register_handler("names", lambda _: bpy.data.objects.keys())
        server.registry.register("names", read_only=True)
        server.start().serve_forever()"""
    stack.start_script(code)
    added = ask(port, "/v1/call", {"tool_slug": "add"})[1]
    assert "Suzanne" in output(port, "names")
    assert (undone := output(port, "undo", request_id=added["request_id"]))["success"], undone
    assert "Suzanne" not in output(port, "names")


def test_the_daemon_removes_expired_artefacts(stack, in_home):
    in_home(stack)
    kept, expired = artefacts.put_bytes(b"kept"), core.artefact_put_bytes(b"old", ttl_secs=0)
    assert Path(expired.path).exists()
    stack.start_daemon()
    wait_for(lambda: not expired.path.exists(), "the sweep")
    assert core.artefact_get_bytes(kept.uri) == b"kept"


def test_a_handler_may_be_async_and_is_refused_what_would_wait_for_itself():
    async def later(params):
        return params["n"]

    server = server_of(later=later)
    for affinity in ("main", "any"):
        server.register_handler(affinity, lambda _: server.handle.request("reload_skills")["success"], affinity)

    with server.start() as handle:
        assert handle.request("call", tool_slug="later", arguments={"n": 3})["output"] == 3
        assert "the very tool that asks" in handle.request("call", tool_slug="main")["output"]["message"]
        assert handle.request("call", tool_slug="any")["output"] is True
