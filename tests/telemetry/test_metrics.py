import http.client
import shutil
import subprocess
from pathlib import Path

import pytest

from dcc_bridges.telemetry.metrics import MAX_TOOLS
from harness import free_port, wait_for
from telemetry.support import exposition, metric, samples


def test_calls_before_the_first_scrape_are_counted_and_a_replay_is_not(shared):
    for _ in range(3):
        shared.host.call("probe__echo", text="a")
    shared.host.post("probe__echo", {"text": 1, "extra": 2})
    for _ in range(2):
        shared.host.post("probe__mark", {"name": "once"}, {"X-Request-Id": "once"})
    shared.host.post("made_up_by_a_caller")
    assert metric(shared, "tool_calls_total", tool="probe__echo", status="success") == 3
    assert metric(shared, "tool_calls_total", tool="probe__echo", status="error") == 1
    assert metric(shared, "tool_calls_total", tool="probe__mark") == 1
    assert metric(shared, "tool_duration_seconds_bucket", tool="probe__echo", le="+Inf") == 4
    assert metric(shared, "tool_errors_total", kind="unknown-slug") == 1
    assert "made_up" not in exposition(shared.connect())


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_queues_jobs_and_overruns_are_live_and_promtool_accepts_them(shared):
    gate = shared.folder / "gate"
    before = metric(shared, "pump_overrun_cycles_total")
    shared.host.post("probe__hold", {"until": str(gate)}, dcc={"async": True})
    wait_for(Path(f"{gate}.started").exists)
    for _ in range(2):
        shared.host.post("probe__mark", {"name": "later"}, dcc={"async": True})
    assert metric(shared, "queue_depth", instance_short=shared.host.id[:8]) == 2
    assert (metric(shared, "calls_in_flight"), metric(shared, "jobs_in_flight")) == (1, 3)
    shared.host.post("probe__execute_python", {"code": "import time; time.sleep(0.03)"}, dcc={"async": True})
    gate.touch()
    wait_for(lambda: metric(shared, "jobs_finished_total", status="completed") == 4)
    wait_for(lambda: metric(shared, "pump_overrun_cycles_total") > before, "a heartbeat with the overrun")
    assert metric(shared, "job_duration_seconds_sum", tool="probe__execute_python") >= 0.03
    assert metric(shared, "queue_depth") == metric(shared, "jobs_in_flight") == 0
    text = exposition(shared.connect())
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")


def test_a_hosts_own_port_serves_them_and_tool_labels_are_bounded(shared):
    port, folder = free_port(), shared.folder / "skills" / "many"
    (folder / "scripts").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: many\ndescription: Many tools.\n---\n")
    names = [f"t{number}" for number in range(MAX_TOOLS + 5)]
    for name in names:
        (folder / "scripts" / f"{name}.py").write_text("def main():\n    return 1\n")
    code = (
        "import threading, dcc_mcp_core as core\n"
        f"server = core.create_skill_server('python', core.McpHttpConfig(port={port}))\n"
        "handle = server.start(); threading.Event().wait()"
    )
    host = shared.start_script(code, DCC_MCP_SKILL_PATHS=str(folder.parent))
    before = metric(shared, "tool_calls_total")
    for name in names:
        host.call(f"many__{name}")
    assert len({sample.labels["tool"] for sample in samples(shared, "tool_calls_total")}) == MAX_TOOLS + 1
    assert metric(shared, "tool_calls_total") == before + len(names)
    assert 'tool="(other)"' in wait_for(lambda: exposition(http.client.HTTPConnection("127.0.0.1", port)))
