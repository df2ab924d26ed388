"""`dcc-mcp-server`, started as launchers for dcc-mcp-core start it."""

import http.client
import json
import os
import re
import subprocess
import threading
import urllib.request

import pytest

from harness import BIN, free_port, is_gone, wait_for

SERVER = BIN / "dcc-mcp-server"


def output(stack, pattern):
    return wait_for(lambda: re.search(pattern, (stack.folder / "output.log").read_text()), pattern)


def echo(url):
    body = json.dumps({"tool_slug": "probe__echo", "arguments": {"text": "here"}}).encode()
    with urllib.request.urlopen(f"{url}/v1/call", body, timeout=30) as response:
        return json.load(response)["output"]["success"]


def test_auto_has_a_port_and_a_pid_file_and_names_what_has_no_effect(shared, tmp_path):
    port, pid_file = free_port(), tmp_path / "host.pid"
    flags = ["--app", "old", "--mcp-port", str(port), "--pid-file", pid_file, "--host", "localhost", "--no-bridge"]
    replaced = ["--ws-port", "1", "--registry-dir", tmp_path, "--heartbeat-secs=0", "--legacy-gateway-election"]
    host = shared.join(shared.spawn(SERVER, "auto", *replaced, *flags, "--no-admin", DCC_MCP_STALE_TIMEOUT="5"))
    assert wait_for(lambda: echo(f"http://127.0.0.1:{port}"))
    for name in ("--ws-port", "--registry-dir", "--heartbeat-secs", "--legacy-gateway-election", "_STALE_TIMEOUT"):
        output(shared, f"{name} has no effect")
    output(shared, "already runs with no_admin=False")

    second = shared.run(SERVER, "--pid-file", pid_file)
    assert second.returncode == 1 and "--force" in second.stderr
    assert int(pid_file.read_text()) == host.process.pid
    forced = shared.start_host("--pid-file", pid_file, "--force")
    host.process.terminate()
    assert host.process.wait(30) == 0 and int(pid_file.read_text()) == forced.process.pid
    forced.process.terminate()
    assert forced.process.wait(30) == 0 and not pid_file.exists()


def test_no_command_serves_and_a_stop_does_not_wait_for_ever(shared, tmp_path):
    host = shared.join(shared.spawn(SERVER, DCC_MCP_APP="stuck", DCC_MCP_SHUTDOWN_TIMEOUT_SECS="0.2"))
    call = threading.Thread(target=host.post, args=("probe__hold", {"until": str(tmp_path / "never")}))
    call.start()
    wait_for((tmp_path / "never.started").exists)
    host.process.terminate()
    assert host.process.wait(30) == 1
    output(shared, "has not stopped after 0.2 s")
    call.join()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--host", "192.0.2.1"], "TLS"),
        (["--pid-file", "notes.txt", "--force"], "other than a process id"),
        (["gateway", "--restart", "--pidfile", "absent/daemon.pid"], "cannot be written"),
    ],
)
def test_a_refusal_changes_nothing(shared, words, message):
    (notes := shared.folder / "notes.txt").write_text("Mine.")
    done = shared.run(SERVER, *words)
    assert done.returncode and message in done.stderr
    assert notes.read_text() == "Mine." and shared.endpoint()["pid"] == shared.daemon.pid
    assert shared.host.call("probe__echo", text="a")["success"]


def test_gateway_port_0_stays_off_the_users_daemon_and_takes_the_admin_flags(stack):
    process = stack.spawn(SERVER, "serve", "--gateway-port", "0", "--no-admin")
    found = output(stack, r"It is at (http://127.0.0.1:(\d+)/mcp/\S+)")
    assert wait_for(lambda: echo(found[1]))
    connection = http.client.HTTPConnection("127.0.0.1", int(found[2]))
    connection.request("GET", "/admin/api/health")
    assert connection.getresponse().status == 404
    connection.close()
    assert not (stack.home / "daemon" / "endpoint.json").exists()
    process.terminate()
    assert process.wait(30) == 0


def test_a_pidfile_detaches_follows_a_restart_and_goes_with_the_daemon(stack):
    pid_file = stack.folder / "daemon.pid"
    pid_file.write_text(str(os.getpid()))  # Left by a crash, and the number has been given out again.
    first = json.loads(stack.run(SERVER, "gateway", "--pidfile", pid_file.name, "--registry-dir", "x").stdout)["pid"]
    assert int(pid_file.read_text()) == first
    second = json.loads(stack.run(SERVER, "gateway", "--restart", DCC_MCP_DAEMON="yes").stdout)["pid"]
    wait_for(lambda: is_gone(first))
    assert int(pid_file.read_text()) == second != first
    assert stack.cli("gateway", "daemon", "stop").returncode == 0
    wait_for(lambda: is_gone(second))
    assert not pid_file.exists()
    assert stack.cli("health").returncode == 0 and not pid_file.exists()


def test_a_recorded_pidfile_whose_folder_has_gone_keeps_nobody_out(stack):
    (folder := stack.folder / "run").mkdir()
    stack.start_daemon("--daemon=false", "--pidfile", folder / "daemon.pid")
    stack.kill_daemon()
    (folder / "daemon.pid").unlink()
    folder.rmdir()
    health = stack.cli("health")
    assert health.returncode == 0, health.stdout


@pytest.mark.parametrize("command", ["serve", "gateway"])
def test_the_opposite_of_no_admin_is_admin(command):
    shown = subprocess.run([SERVER, command, "--help"], capture_output=True, text=True, check=True).stdout
    assert re.search(r"--no-admin +--admin ", shown) and "--no-no-" not in shown
