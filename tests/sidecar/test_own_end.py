"""Hosts that have neither pyzmq nor msgpack, behind a real sidecar and daemon."""

import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from dcc_bridges.sidecar.start import parse_address
from dcc_bus.errors import BusError
from harness import Stack, display, is_gone, wait_for
from hosts.support import Driver, new_stack, spawn_freecad
from sidecar.support import ATTACH, bare_python, failure, sidecar_command, sidecar_of, start_bare_host, start_double

HANDLE = "import dcc_mcp_core; handle = dcc_mcp_core.attach()\n"


@pytest.fixture(scope="module")
def running():
    with Stack() as stack:
        stack.start_daemon()
        yield stack


@pytest.fixture(scope="module")
def host(running):
    return start_bare_host(running)


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as pool:
        yield pool


def script(host, code):
    return host.call("probe__execute_python", code=code)


def marks(host):
    return host.call("probe__marks")["context"]["marks"]


def hold(pool, host, gate):
    held = pool.submit(host.post, "probe__hold", {"until": str(gate)})
    wait_for(gate.with_suffix(".started").exists, "the tool to start")
    return held


def test_python_37_serves_on_its_standard_library(host):
    facts = "import sys; result = [sys.version_info[:2], [name for name in ('zmq', 'msgpack') if name in sys.modules]]"
    assert script(host, facts) == [[3, 7], []]
    text = "é😀\n\0" * 1_000_000  # More than the sockets hold.
    assert script(host, f"result = len({text!r})") == len(text)
    assert host.call("probe__count_apart", steps=2)["context"] == {"on_main_thread": False}


def test_a_job_reports_progress_and_stops_when_cancelled(host):
    job = "/v1/jobs/" + host.post("probe__count_async", {"steps": 5000})[1]["output"]["job_id"]
    wait_for(lambda: (host.stack.get(job)["progress"] or {}).get("current", 0) > 1, "progress")
    host.stack.request("DELETE", job)
    wait_for(lambda: host.stack.get(job)["status"] == "cancelled", "the job to stop")


def test_a_blocked_host_is_busy_and_a_call_that_expires_behind_it_never_runs(host, pool, tmp_path):
    held = hold(pool, host, tmp_path / "gate")
    assert failure(host.post("probe__mark", {"name": "late"}, timeout_secs=0.2)) == ("timeout", False)
    host.wait_until("busy")
    (tmp_path / "gate").touch()
    assert held.result()[0] == 200
    assert "late" not in marks(host)


def test_an_edit_runs_once_and_is_answered_though_its_sidecar_is_killed(host, pool, tmp_path):
    for number in range(2):  # A third sidecar's first hello must still overtake the second's.
        before, gate, sidecar = marks(host).count("held"), tmp_path / f"gate{number}", sidecar_of(host)
        held = hold(pool, host, gate)
        sidecar.kill()
        gate.touch()
        assert held.result()[1]["output"]["message"] == "Released"
        assert marks(host).count("held") == before + 1
        assert sidecar_of(host).pid != sidecar.pid


def test_an_edit_runs_once_across_a_daemon_that_is_killed(host, pool, tmp_path):
    before, gate, sidecar = marks(host).count("held"), tmp_path / "gate", sidecar_of(host)
    request = "probe__hold", {"until": str(gate)}, {"X-Request-Id": "once"}
    pool.submit(host.post, *request)
    wait_for(gate.with_suffix(".started").exists, "the tool to start")
    host.stack.kill_daemon()
    wait_for(lambda: host.stack.get("/v1/instances"), "the sidecar to start another daemon")
    gate.touch()
    host.wait_until("available")
    assert host.post(*request)[1]["output"]["message"] == "Released"
    assert marks(host).count("held") == before + 1
    assert sidecar_of(host).pid == sidecar.pid
    assert "DCC_MCP_SIDECAR_SECRET" not in host.stack.daemons()[0].environ()


def test_a_call_acknowledged_just_before_a_daemon_dies_does_not_block_the_next_daemon(host, pool, tmp_path):
    """A blocked host reads the old daemon's acknowledgement and the new one's question together."""
    first, second = tmp_path / "first", tmp_path / "second"
    kept = hold(pool, host, first)
    sidecar_of(host).kill()  # The host now keeps that call's reply until it is acknowledged.
    first.touch()
    kept.result()
    hold(pool, host, second)
    time.sleep(0.6)  # Acknowledgements leave four times a second.
    host.stack.kill_daemon()
    wait_for(lambda: host.stack.get("/v1/instances"), "the sidecar to start another daemon")
    time.sleep(0.3)
    second.touch()
    host.wait_until("available")
    assert script(host, "result = 'free'") == "free"


def test_noise_on_its_connection_costs_only_a_sidecar(host):
    sidecar = sidecar_of(host)
    noise = "handle._node.link.channel.socket.send(b'Warning: noise'); result = 'answered'"
    assert script(host, HANDLE + noise) == "answered"
    assert is_gone(sidecar.pid)


def test_a_dead_sidecar_sends_its_host_no_signal(host):
    code = f"""import os, signal, time
signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # As in an application that embeds Python.
os.kill({sidecar_of(host).pid}, signal.SIGKILL)
while handle._node.link.send("heartbeat"): time.sleep(0.01)
result = 'alive'"""
    assert script(host, HANDLE + code) == "alive"


def test_a_sidecar_that_stops_reading_is_replaced(host):
    sidecar = sidecar_of(host)
    code = f"""import os, signal, dcc_nodes.host.sidecar_link as link
link.STALL_SECS = 1
os.kill({sidecar.pid}, signal.SIGSTOP)
result = 'a' * 20_000_000"""
    assert host.post("probe__execute_python", {"code": code})[0] == 200
    assert is_gone(sidecar.pid)


def test_only_its_own_sidecar_is_admitted(host):
    port, secret = script(host, HANDLE + "door = handle._node.link.door; result = door.port, door.secret")
    sidecar = sidecar_of(host)
    assert secret not in " ".join(sidecar.cmdline())
    with ExitStack() as cleanup:
        silent, wrong = (cleanup.enter_context(socket.create_connection(("127.0.0.1", port), 10)) for _ in range(2))
        wrong.sendall(b"0" * len(secret))
        sidecar.kill()  # The door is attended only while there is no sidecar.
        for stranger in (wrong, silent):
            with suppress(ConnectionResetError):
                assert stranger.recv(1) == b""
    host.wait_until("available")
    assert script(host, "result = 1") == 1


@pytest.mark.parametrize("prelude", ["pass", "os.fork() or (time.sleep(3), os._exit(0))"])
def test_a_host_that_dies_in_mid_call_is_reported_and_its_sidecar_exits(running, prelude):
    host = start_bare_host(running)
    sidecar = sidecar_of(host)
    code = f"import os, time; {prelude}; os.kill({host.process.pid}, {int(signal.SIGKILL)})"
    error = host.post("probe__execute_python", {"code": code})[1]["error"]
    assert (error["previous_status"], error["started"]) == ("host-died", True)
    wait_for(lambda: is_gone(sidecar.pid), "the sidecar's end", 2)


def test_the_switch_uses_a_sidecar_though_pyzmq_loads_and_shutting_down_ends_it(running):
    code = "import dcc_mcp_core; dcc_mcp_core.attach('maya').serve_forever()"
    host = running.start_script(code, DCC_MCP_MAYA_SIDECAR="1")
    sidecar = sidecar_of(host)
    assert script(host, HANDLE + "import sys; handle.shutdown(); result = 'zmq' in sys.modules") is False
    assert host.process.wait(10) == 0
    assert is_gone(sidecar.pid)
    assert host.post("probe__marks")[1]["error"]["previous_status"] == "exited"


def test_a_host_says_why_it_has_no_sidecar(stack):
    said = stack.run(*bare_python(), "-c", f"{ATTACH}print(handle.problem)").stdout
    assert "The sidecar did not start. No daemon has run here yet" in said


def test_a_command_port_only_lets_the_sidecar_in(running):
    process, port = start_double(running, "command_port_double.py", python=bare_python())
    command = sidecar_command(f"commandport://127.0.0.1:{port}", process.pid, "--display-name", "Anim 'é'")
    first = running.spawn(*command)
    host = running.join(process)
    assert host.row()["display_name"] == "Anim 'é'"
    assert script(host, f"result = len({'a' * 5000!r})") == 5000  # The port would not have taken it.
    assert script(host, "import dcc_capture.controls as needed_for_ui_control; result = 1") == 1
    assert "already attached" in running.run(*command).stderr
    first.kill()
    host.wait_until("unreachable")
    second = running.spawn(*command, DCC_MCP_DISABLE_EXECUTE_PYTHON="1")
    host.wait_until("available")
    assert failure(host.post("probe__execute_python", {"code": "result = 1"})) == ("policy-denied", False)
    process.kill()
    assert second.wait(10) == 0


def test_a_command_port_for_mel_is_named_as_the_cause(running):
    process, port = start_double(running, "command_port_double.py", "mel")
    flags = "--connect-timeout-secs", "0.3"
    done = running.run(*sidecar_command(f"commandport://localhost:{port}", process.pid, *flags))
    assert done.returncode == 1
    assert "sourceType='python'" in done.stderr and "Syntax error" in done.stderr


@pytest.mark.parametrize("uri", ["stub://localhost:1", "qtserver://127.0.0.1", "ws://127.0.0.1:x", "ws://host.invalid"])
def test_an_unusable_address_is_refused(uri):
    with pytest.raises(BusError, match="on this machine" if "invalid" in uri else "SCHEME://HOST:PORT"):
        parse_address(uri)


def test_freecad_in_a_window_edits_undoes_and_takes_its_sidecar_with_it():
    if not all(map(shutil.which, ["freecad", "Xvfb"])):
        pytest.skip("FreeCAD or Xvfb is not installed")
    with display() as screen, new_stack() as stack:
        stack.start_daemon()
        cad = Driver(stack.join(spawn_freecad(stack, ATTACH, screen)))
        assert "No module named 'zmq'" in cad.refusal(cad.script_tool, code="import zmq")
        cad.call("create_primitive", shape="box")
        cad.call("create_primitive", shape="cone")
        cad.call("undo")
        assert cad.atomic("doc.addObject('Part::Torus')", "1 / 0")["rollback"]["rolled_back"]
        sidecar_of(cad.host).kill()
        assert [each["name"] for each in cad.call("get_document_info")["objects"]] == ["Box"]
        sidecar = sidecar_of(cad.host)
        cad.by_hand("App.closeDocument(App.ActiveDocument.Name)")
        cad.by_hand("from PySide import QtCore; QtCore.QTimer.singleShot(50, Gui.getMainWindow().close)")
        assert cad.host.process.wait(30) == 0
        assert is_gone(sidecar.pid)
