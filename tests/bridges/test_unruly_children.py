"""A child that misbehaves costs one call, little memory and no stray process."""

import json
import shlex
import socket
import sys
import urllib.request

import psutil
import pytest

from bridges.support import SERVER, UNRULY, end_of, failure, read, start_job, text, translate
from harness import free_port, is_gone, wait_for

ECHO = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "echo", "arguments": {"word": "a"}}}
WITH_THREADS = """
from dcc_bridges.translate import child
from dcc_bridges.cli.server import main
child.PIPES_NEED_THREADS = True
main()
"""


def family(host):
    return [each.pid for each in psutil.Process(host.process.pid).children(recursive=True)]


def wait_until_gone(pids):
    wait_for(lambda: all(map(is_gone, pids)), "every process to end", 10)


@pytest.mark.parametrize("entry", [[SERVER], [sys.executable, "-c", WITH_THREADS]], ids=["pipes", "as on Windows"])
def test_bad_output_costs_at_most_its_own_call(gateway, tmp_path, entry):
    calls = tmp_path / "calls"
    host = gateway.join(gateway.spawn(*entry, "translate", "--stdio", UNRULY, CALLS=str(calls)))
    assert "Beware." in read(host, "skill://external-server/SKILL.md")["text"]
    waiting = start_job(host, "never")
    for tool in ("noisy", "twice", "floats", "echo"):
        assert text(host.call(tool, word=tool)) == tool
    assert text(host.call("ask")) == "-32601"
    sloppy = host.call("sloppy")
    assert (text(sloppy), sloppy["structuredContent"]) == ("? caf\N{REPLACEMENT CHARACTER}", {"area": None})
    assert failure(host.post("garble")) == ("backend-error", "unknown")
    chatter = end_of(gateway, start_job(host, "chatter"))
    assert (chatter["status"], chatter["progress"]["current"]) == ("completed", 19_999)
    assert calls.read_text().count("tools/list") < 200
    assert "over 64 MiB" in host.post("huge")[1]["error"]["message"]
    assert text(host.call("echo", word="x" * (1 << 20))) == "x" * (1 << 20)
    if sys.platform == "linux":
        with open(f"/proc/{host.process.pid}/status") as status:
            assert next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) < 250_000
    assert gateway.get(waiting)["status"] == "running"
    pids = family(host)
    host.process.terminate()
    assert host.process.wait(10) == 0
    wait_until_gone(pids)


def test_a_restart_resends_nothing_and_the_last_one_ends_the_bridge(gateway, tmp_path):
    calls = tmp_path / "calls"
    host = translate(gateway, "--stdio", UNRULY, "--max-restarts", "1", CALLS=str(calls))
    grandchild = int(text(host.call("adopt")))
    answer = host.post("die")
    assert failure(answer) == ("backend-error", "unknown") and "status 3" in answer[1]["error"]["message"]
    wait_until_gone([grandchild])
    assert text(host.call("echo", word="back")) == "back"
    assert calls.read_text().split().count("die") == 1
    assert failure(host.post("die")) == ("backend-error", "unknown")
    assert host.process.wait(10) == 1
    wait_for(lambda: host.row() is None, "the host to leave")


def test_silence_times_out_and_a_killed_translator_leaves_nothing(gateway, tmp_path):
    calls = tmp_path / "calls"
    host = translate(gateway, "--stdio", UNRULY, CALLS=str(calls), DCC_MCP_BRIDGE_TIMEOUT_SECS="1")
    assert failure(host.post("never")) == ("timeout", "unknown")
    wait_for(lambda: "notifications/cancelled" in calls.read_text(), "the child to be told")
    grandchild, pids = int(text(host.call("adopt"))), family(host)
    assert grandchild in pids
    host.process.kill()
    wait_until_gone(pids)
    wait_for(lambda: host.row() is None, "the host to leave")


def test_a_call_outlives_the_daemon_and_runs_once(stack, tmp_path):
    calls = tmp_path / "calls"
    stack.start_daemon()
    host = translate(stack, "--stdio", UNRULY, "--restart-on-exit", "false", CALLS=str(calls))
    job = start_job(host, "never")
    wait_for(lambda: stack.get(job)["status"] == "running", "the job to start")
    stack.kill_daemon()
    wait_for(lambda: host.post("echo")[0] == 200, "the host, under a daemon that it has started")
    assert stack.get(job)["status"] == "running"
    host.post("die")
    assert end_of(stack, job)["status"] == "failed"
    assert calls.read_text().split().count("never") == 1
    assert host.process.wait(10) == 1


def test_a_gateway_that_has_lost_its_state_cannot_have_a_request_run_again(stack, tmp_path):
    calls = tmp_path / "calls"
    stack.start_daemon()
    host = translate(stack, "--stdio", UNRULY, CALLS=str(calls))
    assert host.post("echo", request_id="once")[0] == 200
    (bridge := psutil.Process(host.process.pid)).suspend()  # Or it would start a daemon on the old state.
    stack.kill_daemon()
    for path in (stack.home / "daemon").glob("state.db*"):
        path.unlink()
    stack.start_daemon()
    bridge.resume()
    stack.join(host.process)
    assert failure(host.post("echo", request_id="once")) == ("result-expired", True)
    assert host.post("echo", request_id="another")[0] == 200
    assert calls.read_text().split().count("echo") == 2


def test_a_private_bridge_serves_its_port_and_stays_off_the_gateway(gateway):
    port = free_port()
    process = gateway.spawn(SERVER, "translate", "--stdio", UNRULY, "--no-register", "--port", str(port))
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/mcp", json.dumps(ECHO).encode(), headers)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert text(wait_for(lambda: json.load(opener.open(request)), "the port")["result"]) == "a"
    assert process.pid not in [row["pid"] for row in gateway.instances()]
    process.terminate()
    assert process.wait(10) == 0


def test_a_port_that_is_taken_is_named_and_then_guarded_like_the_gateway(stack):
    stack.start_daemon("--read-only")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        host = translate(stack, "--stdio", UNRULY, "--port", str(port))
        assert f"Port {port} is not served" in (stack.folder / "output.log").read_text()
    wait_for(lambda: host.row()["metadata"]["listen_status"] == "open", "the port")
    stack.port = port
    assert stack.post("/mcp", ECHO, {"Origin": "https://page.example"})[0] == 403
    assert stack.post("/mcp", ECHO, {"Via": "1.1 proxy"})[0] == 401
    assert "policy-denied" in text(stack.post("/mcp", ECHO, {"Accept": "application/json"})[1]["result"])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--stdio", "./absent-server --x"], "Cannot start './absent-server'"),
        (["--stdio", shlex.join([sys.executable, "-c", "exit(4)"])], "status 4"),
        (["--stdio", f"{UNRULY} --unlicensed"], "No licence"),
        ([], "either --stdio or --url"),
    ],
)
def test_a_server_that_cannot_start_is_named(gateway, flags, cause):
    ended = gateway.run(SERVER, "translate", *flags)
    assert ended.returncode and cause in ended.stderr and "Traceback" not in ended.stderr
