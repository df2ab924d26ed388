"""Hosts and daemons that die, freeze, restart and are replaced."""

import json
import os
import signal
import socket
import sqlite3
import sys
import threading
import time
from contextlib import closing

import msgpack
import psutil
import pytest

from dcc_bus.client import Client
from dcc_nodes.gateway.hosts.instance import Hello, Instance, Remembered
from dcc_nodes.supervisor.processes import identify
from harness import BIN, is_gone, wait_for

ATTACH = "import dcc_mcp_core; dcc_mcp_core.attach().serve_forever()"


def test_a_killed_host_fails_its_callers_and_leaves_and_nothing_crosses_over(stack, probe):
    host, other = stack.start_host(), stack.start_host()
    with probe.holding(host) as running:
        waiting = probe.pool.submit(host.post, "mark", {"name": "a"})
        job_id = probe.start_job(host, "mark", name="b")
        probe.wait_for_queue(host, 2)
        host.process.kill()
        outcomes = [running.result(1), waiting.result(1), host.post("mark", {"name": "c"})]
    seen = [(status, body["error"]["previous_status"], body["error"]["started"]) for status, body in outcomes]
    assert seen == [(410, "host-died", True), (410, "host-died", False), (410, "host-died", False)]
    assert [row["instance_id"] for row in stack.instances()] == [other.id]
    assert host.call("jobs_get_status", job_id=job_id)["structuredContent"]["status"] == "interrupted"
    assert probe.marks(other) == []
    probe.job_when(stack, probe.start_job(other, "mark", name="d"), "completed")


def test_a_host_that_dies_while_its_child_holds_its_socket_is_still_noticed(stack):
    host = stack.start_host()
    code = "import os, time\nif os.fork():\n    os._exit(1)\ntime.sleep(5)\nos._exit(0)"
    status, body = host.post("execute_python", {"code": code}, timeout_secs=4)
    assert (status, body["error"]["previous_status"]) == (410, "host-died")


def test_a_host_that_holds_the_gil_is_busy_not_lost_and_harms_no_other(stack, probe):
    host, other = stack.start_host(), stack.start_host()
    longer_than_a_link_lasts = "import ctypes; ctypes.PyDLL(None).sleep(14); result = 'woke'"
    answer = probe.pool.submit(host.call, "execute_python", code=longer_than_a_link_lasts)
    assert host.wait_until("busy")["busy"]["tool"] == "probe__execute_python"
    assert other.call("echo", text="a")["success"]
    assert stack.post("/v1/search", {"query": "echo", "instance_id": host.id})[1]["hits"]
    assert wait_for(lambda: host.row()["busy"]["seconds"] > 12.5 and host.row())["status"] == "busy"
    assert answer.result() == "woke"
    host.wait_until("available")


def test_a_host_in_a_dialog_is_busy_and_its_calls_wait_in_the_gateway(stack, probe):
    dialog = stack.folder / "dialog"
    host = stack.start_script(f"""if True:
        import os, time, dcc_mcp_core
        from dcc_nodes.host.application import Application
        class Windowed(Application):
            has_main_thread_api = True
        handle = dcc_mcp_core.attach(Windowed())
        while True:
            time.sleep(0.01 if os.path.exists({str(dialog)!r}) else handle.pump())
    """)
    dialog.touch()
    assert host.wait_until("busy")["busy"]["tool"] is None
    assert host.post("mark", {"name": "expired"}, timeout_secs=0.1)[1]["error"]["started"] is False
    patient = probe.pool.submit(host.call, "mark", name="patient")
    probe.wait_for_queue(host, 1)
    dialog.unlink()
    assert patient.result()["context"]["count"] == 1


def test_the_artists_pause_refuses_tools_and_holds_the_steps_of_one_that_runs(stack, probe):
    switch = "signal.signal(signal.SIGUSR1, lambda *_: setattr(handle, 'paused', not handle.paused))"
    host = stack.start_script(
        f"import signal, dcc_mcp_core as d; handle = d.attach(); {switch}; handle.serve_forever()"
    )
    path = f"/v1/jobs/{probe.start_job(host, 'count_in_steps', steps=10**6)}"
    wait_for(lambda: stack.get(path)["progress"])
    host.process.send_signal(signal.SIGUSR1)
    host.wait_until("paused")
    held = stack.get(path)["progress"]
    error = host.post("marks")[1]["error"]
    assert ("artist has paused" in error["message"], error["started"]) == (True, False)
    time.sleep(0.2)
    assert stack.get(path)["progress"] == held
    host.process.send_signal(signal.SIGUSR1)
    wait_for(lambda: stack.get(path)["progress"] != held)


def test_a_paused_host_gives_outcome_unknown_and_then_the_truth(stack, probe):
    host = stack.start_host()
    with probe.holding(host, request_id="paused") as running:
        wait_for(lambda: host.row()["busy"])
        host.process.send_signal(signal.SIGSTOP)
        waiting = probe.pool.submit(host.post, "mark", {"name": "a"})
        seen = [(status, body["error"]["started"]) for status, body in (running.result(), waiting.result())]
    assert seen == [(503, True), (503, False)]
    assert host.row()["status"] == "unreachable"
    host.process.send_signal(signal.SIGCONT)
    until = str(probe.folder / "release-0")
    assert wait_for(lambda: host.post("hold", {"until": until}, request_id="paused")[0] == 200)
    assert probe.marks(host) == ["held"]


@pytest.mark.parametrize("transport", ["auto", "tcp"])
def test_after_the_daemon_is_killed_hosts_return_and_results_are_delivered(stack, probe, transport):
    stack.start_daemon("--bus-transport", transport)
    host = stack.start_host()
    first = host.post("mark", {"name": "a"}, request_id="before")
    with probe.holding(host, request_id="during"):
        jobs = [probe.start_job(host, "mark", name="b"), probe.start_job(host, "mark", name="c", password="secret")]
        lost = probe.send_only(host, "lost", request_id="waiting")
        probe.wait_for_queue(host, 3)
        stack.kill_daemon()
    host.wait_until("available")
    lost.close()
    assert host.post("mark", {"name": "a"}, request_id="before") == first
    during = host.post("hold", {"until": str(probe.folder / "release-0")}, request_id="during")
    assert during[1]["output"]["message"] == "Released"
    probe.job_when(stack, jobs[0], "completed")
    assert probe.job_when(stack, jobs[1], "interrupted")["failure"]["started"] is False, "Its secret was never stored"
    assert probe.marks(host) == ["a", "held", "b"]


def test_a_host_that_has_not_come_back_yet_still_makes_a_target_ambiguous(stack, probe):
    blocked, free = stack.start_host(), stack.start_host()
    with probe.holding(blocked):
        stack.kill_daemon()
        free.wait_until("available")
        assert stack.post("/v1/call", {"tool_slug": "mark", "arguments": {"name": "a"}})[0] == 409
    blocked.wait_until("available")
    audited = wait_for(lambda: stack.get("/v1/debug/calls?tool=hold")["calls"])
    assert [row["status"] for row in audited] == ["success"]


def test_a_restart_on_demand_never_loosens_policy(stack, in_home, monkeypatch):
    stack.start_daemon("--read-only")
    host = stack.start_host("--no-auto-gateway")
    in_home(stack)
    monkeypatch.setenv("DCC_MCP_GATEWAY_READ_ONLY", "0")
    monkeypatch.setenv("PYTHONHOME", "/a/dcc/python")
    with Client() as client:
        client.instances()
        stack.kill_daemon()
        assert wait_for(lambda: client.next_event(0.05) or stack.get("/v1/healthz"))["read_only"]
        assert client.call(host.slug("echo"), {"text": "a"})["output"]["success"]
    assert host.post("mark", {"name": "a"})[0] == 403
    assert stack.run(BIN / "dcc-mcp-server", "gateway", "--daemon", "--read-only=false").returncode == 0
    assert host.post("mark", {"name": "a"})[0] == 200


@pytest.mark.parametrize("transport", ["auto", "tcp"])
def test_a_newer_daemon_takes_over_without_losing_a_call(stack, probe, in_home, transport):
    older = "import dcc_bus; dcc_bus.__version__ = '0.0.1'; from dcc_bridges.cli.server import main; main()"
    old = stack.spawn(sys.executable, "-c", older, "gateway", "--gateway-persist", "--bus-transport", transport)
    host = stack.start_script(
        f"import dcc_bus; dcc_bus.__version__ = '0.0.1'; {ATTACH}".replace("()", "(start_daemon=False)", 1)
    )
    in_home(stack)
    replaced = threading.Event()

    def edit_until_replaced(name, mark):
        names = []
        while not replaced.is_set():
            names.append(f"{name}{len(names)}")
            assert mark(names[-1])["success"]
            time.sleep(0.002)
        return names

    def over_one_connection(name, connection=stack.connect()):  # noqa: B008
        connection.request("POST", "/v1/call", json.dumps({"tool_slug": "mark", "arguments": {"name": name}}))
        return json.load(connection.getresponse())["output"]

    def over_the_bus():
        with Client(start_daemon=False) as client:
            return edit_until_replaced("bus", lambda name: client.call("mark", {"name": name})["output"])

    job_id = probe.start_job(host, "count_apart", steps=10**6)
    slow = probe.pool.submit(host.call, "count_apart", steps=75)
    clients = [
        probe.pool.submit(edit_until_replaced, "fresh", lambda name: host.call("mark", name=name)),
        probe.pool.submit(edit_until_replaced, "kept", over_one_connection),
        probe.pool.submit(over_the_bus),
    ]
    stack.run(sys.executable, "-c", "from dcc_bus.launch import ensure_daemon; ensure_daemon()")
    assert old.wait(30) == 0
    assert wait_for(lambda: stack.get("/v1/healthz"))["version"] != "0.0.1"
    count = len(probe.marks(host))
    wait_for(lambda: len(probe.marks(host)) > count + 30)
    replaced.set()
    assert sorted(name for client in clients for name in client.result()) == sorted(probe.marks(host))
    assert slow.result()["message"] == "Counted to 75"
    assert stack.get(f"/v1/jobs/{job_id}")["status"] == "running"


def test_idempotent_jobs_go_to_the_dead_hosts_successor_if_that_was_chosen(stack, probe):
    flags = "--job-recovery", "requeue", "--scene", "shot.ma"
    host, beside = stack.start_host(*flags), stack.start_host(*flags)
    repeatable, other = probe.start_job(host, "count_up", steps=50), probe.start_job(host, "mark", name="a")
    probe.job_when(stack, repeatable, "running")
    host.process.kill()
    probe.job_when(stack, other, "interrupted")
    stack.start_host("--job-recovery", "requeue", "--scene", "another.ma")
    assert stack.get(f"/v1/jobs/{repeatable}")["status"] == "pending"
    successor = stack.start_host(*flags)
    assert probe.job_when(stack, repeatable, "completed")["instance_id"] == successor.id != beside.id


def test_a_job_waits_for_a_successor_across_restarts_and_never_goes_to_a_neighbour(stack, probe):
    flags = "--job-recovery", "requeue", "--scene", "shot.ma", "--no-auto-gateway"
    stack.start_daemon()
    host, beside = stack.start_host(*flags), stack.start_host(*flags)
    job_id = probe.start_job(host, "count_up", steps=50)
    probe.job_when(stack, job_id, "running")
    stack.kill_daemon()
    host.process.kill()
    host.process.wait()
    for _ in range(2):
        assert stack.cli("gateway", "daemon", "restart").returncode == 0
        beside.wait_until("available")
        assert stack.get(f"/v1/jobs/{job_id}")["status"] == "pending"
        assert host.post("marks")[1]["error"]["previous_status"] == "host-died"
    successor = stack.start_host(*flags)
    assert probe.job_when(stack, job_id, "completed")["instance_id"] == successor.id


@pytest.mark.parametrize("tool", ["count_up", "count_in_steps"])
def test_a_long_job_does_not_hide_its_hosts_tools_from_a_new_daemon(stack, probe, tool):
    host = stack.start_host()
    job_id = probe.start_job(host, tool, steps=10**6)
    probe.job_when(stack, job_id, "running")
    stack.kill_daemon()
    assert wait_for(lambda: (row := host.row()) and row["dispatch"]["ready"] and row["busy"])["tool"].endswith(tool)
    if tool == "count_in_steps":
        assert host.call("echo", text="between two steps")["success"]
    stack.request("DELETE", f"/v1/jobs/{job_id}")
    probe.job_when(stack, job_id, "cancelled")


@pytest.mark.parametrize("loss", ["caller", "daemon"])
def test_a_call_that_nobody_waits_for_still_times_out(stack, probe, loss):
    host = stack.start_host()
    connection = stack.connect()
    body = {"tool_slug": "count_in_steps", "arguments": {"steps": 10**6}, "meta": {"timeout_secs": 4}}
    connection.request("POST", "/v1/call", json.dumps(body))
    host.wait_until("busy")
    connection.close() if loss == "caller" else stack.kill_daemon()
    wait_for(lambda: host.row()["dispatch"]["ready"])
    assert host.post("mark", {"name": "after"}, timeout_secs=20)[0] == 200


def test_a_restart_applies_its_policy_while_it_waits_for_a_long_call(stack, probe):
    host, other = stack.start_host(), stack.start_host()

    def offers_scripts():
        return "execute_python" in str(stack.post("/v1/search", {"query": "execute python"})[1]["hits"])

    with probe.holding(host) as running:
        assert offers_scripts()
        flags = "--read-only", "--disable-arbitrary-script"
        restart = probe.pool.submit(stack.cli, "gateway", "daemon", "restart", *flags)
        wait_for(lambda: stack.get("/v1/healthz")["read_only"])
        assert not offers_scripts()
        assert other.post("mark", {"name": "a"})[0] == 403
    assert (running.result()[0], restart.result().returncode) == (200, 0)


def test_many_starts_at_once_make_one_daemon(stack):
    processes = [stack.spawn(sys.executable, "-c", ATTACH) for _ in range(4)]
    hosts = [stack.join(process) for process in processes]
    assert wait_for(lambda: len(stack.daemons()) == 1)
    assert len({host.id for host in hosts}) == 4


def test_an_idle_daemon_exits_but_not_while_it_has_a_host(stack):
    host = stack.start_host(DCC_MCP_GATEWAY_IDLE_TIMEOUT_SECS="1")
    pid = stack.endpoint()["pid"]
    with pytest.raises(psutil.TimeoutExpired):
        psutil.Process(pid).wait(2)
    host.process.terminate()
    assert host.process.wait(10) == 0
    wait_for(lambda: is_gone(pid), "the idle exit")


def test_hosts_respect_a_deliberate_stop_and_join_the_next_daemon(stack):
    daemon = stack.start_daemon()
    host = stack.start_host()
    daemon.terminate()
    assert daemon.wait(10) == 0
    with pytest.raises(TimeoutError):
        wait_for(stack.daemons, seconds=1.5)
    stack.start_daemon()
    host.wait_until("available")


def test_a_port_that_another_program_holds_is_named_with_the_cure(stack):
    with socket.create_server(("127.0.0.1", stack.port)):
        process = stack.run(BIN / "dcc-mcp-server", "serve", timeout=30)
    assert process.returncode == 1
    assert f"port {stack.port}" in process.stderr
    assert "DCC_MCP_GATEWAY_PORT" in process.stderr


def test_a_bad_setting_is_refused_before_the_running_daemon_is_touched(stack):
    daemon = stack.start_daemon()
    process = stack.run(BIN / "dcc-mcp-server", "gateway", "--restart", DCC_MCP_GATEWAY_READ_ONLY="maybe")
    assert (process.returncode, daemon.poll()) == (1, None)
    assert "'maybe' is not a valid value for --read-only (DCC_MCP_GATEWAY_READ_ONLY)" in process.stderr


def test_setting_the_clock_does_not_make_an_unlinked_host_dead(monkeypatch):
    host = Instance(Remembered("a" * 8, Hello(dcc="python", pid=os.getpid()), identify(os.getpid())))
    before, booted = psutil.Process().create_time(), psutil.boot_time()
    monkeypatch.setattr("psutil._pslinux.boot_time", lambda: booted + 3600)
    assert psutil.Process().create_time() > before + 3000 and not host.has_died()


def test_a_host_that_was_stored_without_its_process_is_still_known_to_have_died(stack):
    host = stack.start_host()
    assert stack.cli("gateway", "daemon", "stop").returncode == 0
    host.process.kill()
    host.process.wait()
    with closing(sqlite3.connect(stack.home / "daemon" / "state.db")) as state, state:
        stored = msgpack.unpackb(state.execute("SELECT record FROM instances").fetchone()[0])
        del stored["process"]
        state.execute("UPDATE instances SET record = ?", (msgpack.packb(stored | {"process_started": 1.5}),))
    stack.start_daemon()
    assert stack.instances() == []
    assert stack.get("/admin/api/deregistered")["instances"][0]["reason"] == "host-died"
