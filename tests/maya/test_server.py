"""The plug-in, `start_server` and their variables, on the double."""

import http.client
import json
import os
import signal
import socket
from contextlib import closing

from harness import wait_for


def listed(port, path="/mcp"):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("POST", path, body, {"Content-Type": "application/json", "Accept": "application/json"})
        return {tool["name"] for tool in json.load(connection.getresponse())["result"]["tools"]}


def mayapy(stack, code, **env):
    done = stack.run(stack.mayapy, "-c", code, **stack.inside, **env)
    return done.stdout.strip() or done.stderr


def test_two_mayas_work_on_one_setting_and_unloading_leaves_the_bus(stack):
    first = stack.start_window()
    wait_for(lambda: listed(stack.maya_port))
    tools = listed(stack.maya_port)
    assert {"execute_python", "execute_mel", "get_scene_info", "get_selection", "get_session_info"} < tools
    assert {"__skill__maya-primitives", "__group__extended"} < tools and not {"create_cube", "new_scene"} & tools

    process = stack.spawn(
        stack.mayapy,
        "-c",
        "import maya.cmds, dcc_mcp_maya; handle = dcc_mcp_maya.start_server(); handle.serve_forever()",
        **stack.inside,
        DCC_MCP_MINIMAL="0",
        DCC_MCP_MAYA_DISABLE_EXECUTE_MEL="yes",
        DCC_MCP_MAYA_SERVER_NAME="second",
    )
    wait_for(lambda: "is taken" in (stack.folder / "output.log").read_text())
    second = stack.join(process)
    assert second.by_hand("main.handle.mcp_url()") == f"{stack.url}/mcp/{second.id}"
    assert [host.row()["display_name"] for host in (first, second)] == ["maya-mcp", "second"]
    tools = listed(stack.port, f"/mcp/{second.id}")
    assert {"create_cube", "new_scene", "execute_python"} < tools and "execute_mel" not in tools
    assert stack.post("/v1/call", {"tool_slug": "create_cube"})[1]["error"]["kind"] == "ambiguous"
    second.ok("create_cube", name="only")
    assert (first.roots(), second.roots()) == ([], ["only"])
    second.ok("undo")  # This mayapy began with undo off.

    reload = "cmds.unloadPlugin(name), cmds.loadPlugin(name)"
    first.by_hand(f"name = 'dcc_mcp_maya_plugin'; main.errands.put(lambda: ({reload}))")
    wait_for(lambda: first.row() is None)
    again = stack.join(first.process)
    assert again.id != first.id and wait_for(lambda: "execute_mel" in listed(stack.maya_port))
    again.by_hand("main.errands.put(lambda: cmds.unloadPlugin('dcc_mcp_maya_plugin'))")
    wait_for(lambda: [row["instance_id"] for row in stack.instances()] == [second.id])
    assert first.process.poll() is None


def test_what_does_not_start_says_why(shared):
    assert "maya.standalone.initialize()" in mayapy(shared, "import dcc_mcp_maya; dcc_mcp_maya.start_server()")
    assert "serve_forever" in mayapy(shared, "from maya import cmds; cmds.loadPlugin('dcc_mcp_maya_plugin')")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code = f"import maya.cmds, dcc_mcp_maya; dcc_mcp_maya.start_server(port={taken.getsockname()[1]})"
        assert "Cannot listen on port" in mayapy(shared, code)
    code = "import dcc_mcp_maya; print(dcc_mcp_maya.MayaMcpServer().config.port)"
    assert mayapy(shared, code, DCC_MCP_MAYA_PORT="") == "8765"


def test_a_server_cancels_counts_overruns_and_logs_a_crash(shared):
    host = shared.start_mayapy(
        "import maya.cmds, dcc_mcp_maya, resource\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "server = dcc_mcp_maya.MayaMcpServer(0, metrics_enabled=True, job_storage_path='x', job_recovery='requeue')\n"
        "server.register_builtin_actions(minimal=False)\n"
        "server.start().serve_forever()"
    )
    job = "/v1/jobs/" + host.post("until_cancelled", dcc={"async": True})[1]["output"]["job_id"]
    wait_for(lambda: shared.get(job).get("progress"))
    shared.request("DELETE", job)
    stats = host.by_hand("main.server.pump.stats")
    assert shared.get(job)["status"] == "cancelled"
    assert stats["overrun_cycles"] >= 1 and stats["longest_job_ms"] >= 20
    os.kill(host.process.pid, signal.SIGSEGV)
    host.process.wait()
    assert "serve_forever" in (shared.home / "maya-crashes.log").read_text()


def test_without_the_bundled_skills_maya_keeps_its_own(shared):
    host = shared.start_mayapy(
        "import maya.cmds, dcc_mcp_maya; dcc_mcp_maya.start_server(0, include_bundled=False).serve_forever()"
    )
    host.ok("create_cube")
    assert host.post("dcc_diagnostics__audit_log")[0] == 404


def test_attach_detects_maya_and_follows_its_scene(shared, tmp_path):
    host = shared.start_mayapy("import maya.cmds, dcc_mcp_core; dcc_mcp_core.attach().serve_forever()")
    assert [host.row()[key] for key in ("dcc_type", "version", "scene", "undo")] == ["maya", "2022", None, True]
    unsaved = "main.dcc_mcp_core.attach()._application.has_unsaved_work()"
    host.ok("create_cube")
    assert host.by_hand(unsaved) is True
    host.ok("save_scene", path=str(tmp_path / "a.ma"))
    assert host.by_hand(unsaved) is False
    wait_for(lambda: host.row()["scene"] == str(tmp_path / "a.ma"))


def test_the_result_builders_take_the_adapters_arguments():
    import dcc_mcp_maya as maya

    assert maya.maya_success("a", "next", n=1) == {
        "success": True,
        "message": "a",
        "error": None,
        "prompt": "next",
        "context": {"n": 1},
    }
    assert maya.maya_warning("a", "w")["context"] == {"warning": "w"}
    assert maya.maya_error("a", "e", possible_solutions=["s"])["context"] == {"possible_solutions": ["s"]}
    failure = maya.maya_from_exception(KeyError("k"), "a")
    assert (failure["success"], failure["message"], failure["error"]) == (False, "a", "KeyError")


def test_without_pyzmq_the_plug_in_joins_through_a_sidecar(stack):
    (stack.folder / "zmq.py").write_text("raise OSError('built for another Python')")
    maya = stack.start_window(prelude=f"import sys; sys.path.insert(0, {str(stack.folder)!r})\n")
    maya.ok("create_sphere", name="ball")
    assert maya.roots() == ["ball"]
