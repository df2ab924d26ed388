import json
import os
import socket
import sys

import pytest

from dcc_bus.errors import BusError
from dcc_nodes.gateway.services import finding
from dcc_nodes.host import findings
from harness import ROOT, wait_for


def left(desk):
    return [finding.read(path)[0] for path in desk.home.glob("daemon/findings/*.json")]


def test_reports_and_findings_are_listed_together_after_their_host_has_exited(desk):
    host = desk.start_host()
    host.process.kill()
    wait_for(lambda: not desk.instances(), "the host's end")
    words = ("--tool-name", "probe__echo", "--intent", "Echo", "--blocker", "It died", "--instance-id", host.id)
    receipt = desk.answer("feedback", *words, "--dcc-type", "python")
    sent = desk.fields(repro={"argv": ["login", "--password", "hunter2"]}, severity="degraded")
    assert desk.post("/v1/feedback", sent)[0] == 201
    status, refusal = desk.post("/v1/feedback", sent | {"phase": "late"})
    assert (status, refusal["error"]["kind"]) == (400, "invalid-feedback") and "phase" in refusal["error"]["message"]
    findings.failed_start("nuke", "15.1", "Open it.", ValueError("token=hunter2"))
    (desk.home / "daemon/findings/cut.json").write_text("{")

    listed = desk.answer("feedback", "export", "--json")
    assert [entry["dcc_type"] for entry in listed["entries"]] == ["nuke", "maya", "python"] and listed["skipped"] == 1
    assert listed["entries"][2]["feedback_id"] == receipt["feedback_id"] and "hunter2" not in json.dumps(listed)
    blocking = desk.answer("feedback", "list", "--severity", "blocked", "--range", "1h", "--limit", "1")
    assert (blocking["total"], blocking["count"]) == (2, 1)
    assert desk.get("/admin/api/feedback?dcc=Maya")["entries"][0]["fingerprint"] == sent["fingerprint"]
    assert "It died" in desk.cli("feedback", "list", "--output", "human").stdout
    assert "--blocker" in desk.answer("feedback", *words[:4], status=2)["error"]["message"]


def test_python_37_leaves_a_finding_when_there_is_no_daemon_to_join(desk):
    python = os.environ.get("DCC_TEST_PYTHON37") or pytest.skip("DCC_TEST_PYTHON37 names no Python 3.7")
    path = os.pathsep.join(str(ROOT / name) for name in ("bus", "skills", "capture", "nodes", "bridges"))
    assert desk.run(python, "-c", "import dcc_mcp_core; dcc_mcp_core.attach('paint')", PYTHONPATH=path).returncode == 0
    [found] = left(desk)
    assert (found.dcc_type, found.phase, found.redaction_status.mode) == ("paint", "startup", "needs-review")
    assert "No daemon has run here yet" in found.observed and found.fingerprint == found.fingerprint_in("")


def test_a_server_that_cannot_start_leaves_one_finding_which_is_listed_without_a_daemon(desk):
    with socket.create_server(("127.0.0.1", desk.port)):
        done = desk.run(sys.executable, "-c", "from dcc_mcp_core import DccServerBase; DccServerBase('paint').start()")
        assert done.returncode == 1
        listed = desk.answer("feedback", "list")
    [entry] = listed["entries"]
    assert "Cannot listen" in entry["observed"] and "warning" in listed and os.path.isfile(entry["path"])


def test_attach_raises_its_own_error_whether_or_not_a_finding_can_be_written(desk):
    code = "import dcc_mcp_core; dcc_mcp_core.attach('paint', job_recovery='maybe')"
    assert "ValueError: job_recovery" in desk.run(sys.executable, "-c", code).stderr
    assert [each.evidence.error_kind for each in left(desk)] == ["ValueError"]
    unwritable = desk.run(sys.executable, "-c", code, DCC_MCP_HOME=str(desk.catalog))
    assert unwritable.stderr.splitlines()[-1].startswith("ValueError: job_recovery")


def test_a_launch_that_never_joins_leaves_a_finding_and_its_errors_go_in_a_bundle(desk):
    plan = desk.folder / "plan.json"
    for code, kind in (("pass", "adapter_bootstrap"), ("raise KeyError('Project Nightjar')", "launch_failed")):
        plan.write_text(
            json.dumps({"dcc_type": "paint", "executable": sys.executable, "argv": ["{executable}", "-c", code]})
        )
        options = ("--dcc-type", "paint", "--project", desk.folder, "--launch-plan", plan, "--wait-ready", "--yes")
        report = desk.answer("start-instance", *options, status=1)
        assert kind in [each.evidence.error_kind for each in left(desk)]
    bundle = desk.answer("feedback", "bundle", desk.finding(), "--dcc-pid", str(report["pid"]))
    assert bundle["components"]["host_errors"]["data"] == {"lines": ["KeyError"]}


def test_a_crash_loop_cannot_fill_the_disk(desk, monkeypatch):
    monkeypatch.setattr(findings, "MAX_FILES", 3)
    for attempt in range(6):
        findings.failed_start("paint", None, "Open it.", OSError(f"{attempt} \udcff" + "x" * 10_000))
    assert len(left(desk)) == 3


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"schema_version": 2}, "schema_version"),
        ({"intent": None}, "intent"),
        ({"severity": "blocked"}, "severity"),
        ({"fingerprint": "abc"}, "fingerprint"),
        ({"repro": {"argv": ["a"], "steps": ["b"]}}, "repro"),
        ({"repro": {"steps": ["a"] * 65}}, "repro.steps"),
        ({"repro": {"steps": ["a" * 4097]}}, r"repro.steps\[0\]"),
        ({"tool_slug": None, "evidence": {}}, "error_kind"),
        ({"redaction_status": {"mode": "public-safe"}}, "redaction_markers_detected"),
        ({"observed": "\ud800"}, "surrogate"),
    ],
)
def test_a_malformed_finding_is_refused_by_its_field(desk, changes, named):
    with pytest.raises(BusError, match=named):
        finding.read(desk.finding(**changes))


def test_a_finding_reads_as_editors_save_it_but_not_with_a_repeated_key(desk):
    path, text = desk.finding(), json.dumps(desk.fields(), indent=2).replace("\n", "\r\n")
    clean = finding.read(path)[0]
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_bytes(text.encode(encoding))
        assert finding.read(path)[0] == clean
    path.write_text(text.replace("{", '{"intent": "Reviewed",', 1))
    with pytest.raises(BusError, match="`intent` stands twice"):
        finding.read(path)
