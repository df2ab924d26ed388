"""Launch plans, and each way in which `start-instance` ends."""

import json
import signal
import subprocess
import sys

import pytest
from filelock import FileLock

from dcc_nodes.supervisor import launches, operation, plans
from harness import BIN, strict_json, wait_for
from supervisor.support import EDITOR


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        ({"schema_version": 2}, "invalid_launch_plan"),
        ({"dcc_type": "maya"}, "invalid_launch_plan"),
        ({"argv": []}, "invalid_launch_plan"),
        ({"argv": "{executable} -c pass"}, "invalid_launch_plan"),
        ({"argv": ["/bin/sh", "{executable}"]}, "invalid_launch_plan"),
        ({"argv": ["{executable}", "a\0b"]}, "invalid_launch_plan"),
        ({"cwd": "nowhere"}, "invalid_launch_plan"),
        ({"project_markers": ["../shot"]}, "invalid_launch_plan"),
        ({"project_markers": ["Assets"]}, "project_marker_missing"),
        ({"executable": "python"}, "missing_executable"),
        ({"executable": "/no/such/program"}, "missing_executable"),
        ({"version": "2.0"}, "version_mismatch"),
    ],
)
def test_a_faulty_plan_is_named(studio, fields, state):
    path = studio.install_plan(**{"version": "1.0"} | fields)
    with pytest.raises(plans.Blocked, match=str(path)) as raised:
        plans.resolve("editor", studio.project, "1.0", registry_dir=studio.home)
    assert raised.value.kind == state


def test_the_most_specific_plan_wins_and_a_projects_name_stays_text(studio):
    project = studio.folder / "a {version}; $(b)"
    project.mkdir()
    argv = ["{executable}", "{project}", "{dcc_type}-{version}", "{other}"]
    own = studio.install_plan(path=project / ".dcc-mcp/launch-plan.json", argv=argv, version="7", dcc_type="Editor")
    own.write_text(own.read_text(), encoding="utf-8-sig")
    found = plans.resolve("EDITOR", project, registry_dir=studio.home)
    assert (found.argv, found.cwd) == ([sys.executable, str(project), "editor-7", "{other}"], str(project))
    given = studio.install_plan(path=studio.folder / "given.json")
    assert plans.resolve("editor", project, given=given).source == str(given)


def test_nothing_is_launched_or_started_without_yes(studio):
    studio.install_plan(argv=["{executable}", "-c", EDITOR, "--token", "hunter2"], version="3")
    dry = studio.start("--dry-run", "--wait-ready", "--yes", "--version", "3")
    assert (dry["success"], dry["ready"], dry["launched"], dry["command_line"][-3:]) == (True, False, False, "***")
    asked = studio.start("--owner", "ci")
    assert (asked["blocking_state"], asked["retryable"]) == ("authorization_required", False)
    assert studio.start(dcc="maya")["blocking_state"] == "launch_plan_missing"
    assert studio.start("--project", "nowhere")["blocking_state"] == "project_not_found"
    advice = studio.answer("dcc-types", "--dcc-type", "editor", "--project", studio.project)["next_action"]
    assert advice[1] == "start-instance"
    assert not (studio.home / "daemon/endpoint.json").exists() and not studio.launched()

    report = studio.answer(*asked["next_action"]["command"][1:], STUDIO_KEY="hunter3", METADATA='{"compiling": "2/3"}')
    assert (report["stage"], report["launched"], report["owned"], report["owner"]) == ("terminal", True, True, "ci")
    assert report["host_progress"] == {"compiling": "2/3"}
    [row] = studio.instances()
    assert row["metadata"]["dcc_mcp_operation_id"] == report["operation_id"]
    assert studio.get(report["readyz_url"].removeprefix(studio.url))["dcc"] is True
    audited = studio.get("/v1/debug/calls?tool=start_instance")["calls"]
    assert [(call["status"], call["arguments"]["project"]) for call in audited] == [("success", str(studio.project))]
    written = [path for path in (studio.home / "daemon").rglob("*") if path.is_file()]
    assert not [path for path in written if b"hunter" in path.read_bytes()]
    code = "import os; result = [os.environ[n] for n in ('STUDIO_KEY', 'DCC_MCP_START_OPERATION_ID')] + [os.getcwd()]"
    _, body = studio.post("/v1/call", {"tool_slug": "execute_python", "arguments": {"code": code}})
    assert body["output"] == ["hunter3", report["operation_id"], str(studio.project)]


def test_requests_converge_on_one_instance_and_never_guess(studio):
    command = [BIN / "dcc-mcp-cli", "start-instance", "--dcc", "editor", "--project", studio.project, "-y"]
    both = [subprocess.Popen(command, env=studio.env, stdout=subprocess.PIPE) for _ in range(2)]
    second, first = sorted((strict_json(each.communicate()[0]) for each in both), key=lambda it: it["launched"])
    assert (first["launched"], first["stage"], first["ready"]) == (True, "registration", False)
    assert (second["reused"], second["owned"], second["pid"]) == (True, False, first["pid"])
    assert second["converged_on_operation_id"] == first["operation_id"]
    assert studio.stop(second) == (404, "not-found")

    elsewhere = studio.start_host(app="editor", DCC_MCP_PROJECT=str(studio.folder))
    artists = studio.start_host(app="editor", DCC_MCP_PROJECT=str(studio.project))
    blocked = studio.start("--yes")
    assert (blocked["blocking_state"], blocked["retryable"]) == ("ambiguous_reuse", False)
    assert [each["instance_id"] for each in blocked["diagnostics"]["other_project_instances"]] == [elsewhere.id]
    chosen = studio.start("--instance-id", artists.id[:8], "--wait-ready")
    assert (chosen["ready"], chosen["instance_id"], chosen["owned"]) == (True, artists.id, False)
    assert len(studio.launched()) == 1


@pytest.mark.parametrize("how", ["stopped", "interrupted"])
def test_a_wait_that_is_cut_short_is_cancelled_and_only_a_stop_ends_the_application(studio, how):
    studio.install_plan(code="import time; time.sleep(600)")
    command = [BIN / "dcc-mcp-cli", "start-instance", "--dcc", "editor", "--project", studio.project, "-y"]
    with subprocess.Popen(
        [*command, "--wait-ready"],
        env=studio.env,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),  # A background job ignores it.
    ) as waiting:
        [application] = wait_for(studio.launched, "the application")
        with FileLock(studio.launches / "start.lock"):  # The command holds it until it begins to wait.
            [record] = studio.launches.glob("*/record.json")
        if how == "stopped":
            assert studio.stop({"operation_id": record.parent.name}, force=True)[0] == 200
        else:
            waiting.send_signal(signal.SIGINT)
        report = strict_json(waiting.communicate()[0])
    assert (waiting.returncode, report.get("blocking_state"), report.get("retryable")) == (1, "cancelled", True), report
    assert studio.launched() == ([] if how == "stopped" else [application])


def test_a_host_that_does_not_come_up_is_explained(studio):
    for code, state in (("raise SystemExit('no display')", "launch_failed"), ("pass", "adapter_bootstrap")):
        studio.install_plan(code=code)
        report = studio.start("--yes", "--wait-ready", "--request-id", state)
        assert (report["blocking_state"], report["diagnostics"]["restarts"]) == (state, 0)
        assert report["diagnostics"]["log_tail"] == ["no display"] * (state == "launch_failed")
    repeat = studio.start("--yes", "--request-id", state)
    assert (repeat["launched"], repeat["operation_id"]) == (False, report["operation_id"])

    studio.install_plan(executable=str(studio.install_plan(path=studio.folder / "not-a-program")))
    assert "Permission denied" in studio.start("--yes")["message"]

    studio.install_plan(code="import time; time.sleep(60)")
    late = studio.start("--yes", "--wait-ready", "--timeout-secs", 0.2)
    assert (late["blocking_state"], late["timeout_stage"], late["retryable"]) == ("timeout", "registration", True)
    assert studio.stop(late) == (409, "no-answer")
    assert studio.stop(late, force=True)[1]["stopped"]
    wait_for(lambda: not studio.launched() and not studio.supervisors())


def test_a_host_says_what_blocks_it_and_a_repeat_still_owns_it(studio):
    flags, metadata = ("--yes", "--wait-ready", "--request-id", "r1"), {"restart_required": "new plug-in"}
    report = studio.start(*flags, METADATA=json.dumps(metadata))
    assert (report["blocking_state"], report["ready"]) == ("restart_required", False)
    repeat = studio.start(*flags)
    assert (repeat["operation_id"], repeat["owned"], repeat["launched"]) == (report["operation_id"], True, False)
    assert studio.answer(*repeat["next_action"]["command"][1:])["stopped"]


@pytest.mark.parametrize(
    ("key", "state"), [("project_lock", "project_lock"), ("modal_dialog", "modal_dialog"), ("license_state", "license")]
)
def test_the_other_metadata_that_blocks(key, state):
    fine = {"project_lock": "false", "modal_dialog": "", "license_state": "Active"}
    operation.check_metadata(fine)
    with pytest.raises(plans.Blocked, match="its words") as raised:
        operation.check_metadata(fine | {key: "its words"})
    assert raised.value.kind == state


def test_an_end_that_is_recorded_after_the_record_was_read_is_not_lost(studio, in_home):
    in_home(studio)
    studio.install_plan(code="pass")
    stale = launches.read(studio.start("--yes", "--wait-ready")["operation_id"])
    wait_for(lambda: not launches.is_watched(stale.operation_id), "the supervisor's exit")
    stale.outcome = None
    assert stale.state == "exited"
