"""Crashes, restarts and adoption, and the Python names for them."""

import shlex
import sys

from harness import is_gone, wait_for
from remote.support import Guest
from supervisor.support import EDITOR, SEGFAULT

READ_KEY = "import os; result = os.environ['STUDIO_KEY']"


def test_a_host_outlives_its_supervisor_and_daemon_and_recovery_is_bounded(studio):
    _, host = studio.launch("--max-restarts", 1, STUDIO_KEY="kept")
    [supervisor] = studio.supervisors()
    studio.kill_daemon()
    supervisor.kill()
    wait_for(lambda: host.row() and studio.diagnostics(host.id)["supervised"], "the adoption")
    assert studio.supervisors() != [supervisor] and host.row()["metadata"]["dcc_mcp_owner"] == "dcc-mcp-cli"
    host.post("probe__execute_python", {"code": SEGFAULT})

    second = studio.successor(host)
    assert second.call("probe__execute_python", code=READ_KEY) == "kept"
    second.process.kill()
    wait_for(lambda: not studio.supervisors(), "the supervisor's exit")
    seen = studio.diagnostics(second.id)
    assert (seen["state"], seen["restarts"], seen["process"], studio.launched()) == ("crashed", 1, None, [])
    assert [(each["exit_code"], len(each["calls"])) for each in seen["crashes"]] == [(None, 1), (-9, 0)]


def test_a_token_learns_no_artefacts_address_from_the_calls_that_others_had_in_a_crash(studio):
    _, host = studio.launch()
    guest, admin = Guest(studio, "guest", dcc_types=["editor"]), Guest(studio, "admin", "tools", "admin")
    address = "artefact://sha256/" + "5e" * 32
    host.post("probe__execute_python", {"code": f"plate = {address!r}; {SEGFAULT}"})
    second = studio.successor(host)
    for ask in (
        ("GET", f"/v1/instances/{second.id}/diagnostics"),
        ("GET", f"/v1/resources/gateway%3A%2F%2Finstances%2F{second.id}%2Fdiagnostics"),
        ("POST", "/v1/call", {"tool_slug": second.slug("process_status")}),
    ):
        assert address in str(admin.ok(*ask)), ask
        assert "last words" in (shown := str(guest.ok(*ask))) and address not in shown, ask


def test_an_adopted_host_that_is_told_to_end_stays_closed(studio):
    report, host = studio.launch()
    [supervisor] = studio.supervisors()
    supervisor.kill()
    wait_for(lambda: is_gone(supervisor.pid) and studio.diagnostics(host.id)["supervised"], "the adoption")
    host.process.terminate()
    wait_for(lambda: studio.record(report)["outcome"] or len(studio.record(report)["runs"]) > 1, "the verdict")
    seen = studio.diagnostics(host.id)
    assert (seen["state"], seen["restarts"], seen["crashes"]) == ("lost", 0, [])


def test_a_wrapper_that_hides_the_exit_status_does_not_hide_a_crash(studio):
    wrapper = ["{executable}", "-c", f"{shlex.join([sys.executable, '-c', EDITOR])}; echo done"]
    studio.install_plan(executable="/bin/sh", argv=wrapper)
    _, host = studio.launch()
    host.post("probe__execute_python", {"code": SEGFAULT})
    [crash] = studio.diagnostics(studio.successor(host).id)["crashes"]
    assert [call["tool"] for call in crash["calls"]] == ["probe__execute_python"]


def test_a_host_that_is_closed_stays_closed_and_nothing_keeps_the_daemon(studio):
    report, host = studio.launch(DCC_MCP_GATEWAY_IDLE_TIMEOUT_SECS="1")
    daemon = studio.endpoint()["pid"]
    host.process.terminate()
    wait_for(lambda: not studio.supervisors() and is_gone(daemon))
    assert (studio.record(report)["outcome"], studio.launched()) == ("exited", [])


def test_a_stop_ends_a_recovery_and_the_log_is_bounded_and_masked(studio):
    report, host = studio.launch("--cooldown-secs", 600)
    flood = r"import os; os.write(1, b'noise\n' * 3_000_000 + b'password=hunter2\n')"
    host.call("probe__execute_python", code=flood)
    log = studio.launches / report["operation_id"] / "output.log"
    wait_for(lambda: log.stat().st_size < 1 << 20, "the log to be cut")
    assert wait_for(lambda: studio.diagnostics(host.id)["log_tail"][-1:] == ["password=***"])
    host.process.kill()
    wait_for(lambda: studio.record(report)["runs"][0]["crashed"])
    assert studio.stop(report)[1]["stopped"] is False
    wait_for(lambda: not studio.supervisors())
    assert not studio.launched()


PROGRAM = """
import os, signal, sys, time
from dcc_mcp_core import PyCrashRecoveryPolicy, PyDccLauncher, PyProcessMonitor, PyProcessWatcher

process = PyDccLauncher("editor").launch("startup.py", sys.argv[1], {"STUDIO_KEY": "given"})
monitor, first = PyProcessMonitor(), process.pid
monitor.track(first)
PyProcessWatcher(PyCrashRecoveryPolicy(max_restarts=1, cooldown_sec=0)).watch(process)
while not process.instance_id:
    time.sleep(0.02)
os.kill(first, signal.SIGKILL)
while process.pid == first or not process.instance_id:
    time.sleep(0.02)
print(monitor.stats(first), monitor.stats(process)["pid"] == process.pid, *process.diagnostics()["log_tail"])
process.stop()
print(monitor.stats(process))
PyCrashRecoveryPolicy(max_restarts=1000)
"""


def test_the_python_names(studio):
    studio.install_plan(argv=["{executable}", "-u"], script_argv=["{script}"])
    (studio.folder / "startup.py").write_text(f"import os; print(os.environ['STUDIO_KEY']){EDITOR}")
    done = studio.run(sys.executable, "-c", PROGRAM, studio.project)
    assert done.stdout == "None True given\nNone\n", done.stderr
    assert "The recovery policy is out of bounds" in done.stderr
