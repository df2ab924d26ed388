"""What a resume, a late approval or a greedy template must not get away with."""

from pathlib import Path

import pytest

from dcc_nodes.workflow import hiding
from harness import is_gone, wait_for
from workflows.support import Ledger, decide, finish, foreach, gate, new_stack, resume, settled, start

PAUSE = "import dcc_mcp_core; dcc_mcp_core.attach().paused = True"


def waiting(state):
    return [each["step_id"] for each in state["approvals"]]


def test_one_approval_lets_a_step_run_once(studio, ledger):
    loop = foreach("each", "$.inputs.n", gate("turn"), ledger.step("fix", "{{item}}"))
    run = finish(studio, gate(), ledger.step("publish"), loop, inputs={"n": ["x", "y"]})["workflow_id"]
    for place in ("ask", "turn[0]", "turn[1]"):
        decide(studio, run, place)
    assert waiting(resume(studio, run, "fix[1]")) == ["turn[1]"]
    assert decide(studio, run, "turn[1]")["status"] == "completed"
    assert waiting(resume(studio, run, "publish")) == ["ask"]
    assert ledger.lines() == ["publish", "x", "y", "y"]


def test_an_approval_holds_only_for_the_prompt_that_was_read(studio, ledger):
    state = finish(studio, ledger.step("a"), gate(prompt="Take {{steps.a.output.context.count}}?"), ledger.step("b"))
    run, read = state["workflow_id"], state["approvals"][0]["prompt"]
    studio.host.call("workflows_cancel", workflow_id=run)
    assert resume(studio, run, "a")["approvals"][0]["prompt"] == "Take 2?"
    status, body = studio.post(f"/v1/workflows/{run}/approve", {"step_id": "ask", "approved": True, "prompt": read})
    assert status == 400 and "something else" in body["error"]["message"]
    assert waiting(settled(studio, run)) == ["ask"] and ledger.lines() == ["a", "a"]


def test_a_loop_whose_items_have_changed_is_not_resumed_by_position(studio, ledger):
    loop = foreach("each", "$.steps.scan.output.context.count", ledger.step("fix", "fix {{item}}"))
    run = finish(studio, ledger.step("scan"), loop)["workflow_id"]
    assert "items have changed" in resume(studio, run, "scan")["error"]["message"]
    assert resume(studio, run, "each")["status"] == "completed"
    assert ledger.lines() == ["scan", "fix 1", "scan", "fix 2"]


def test_a_forced_loop_repeats_each_key_once(studio, ledger):
    loop = foreach("each", "$.inputs.n", ledger.step("a", "{{item}}", policy={"idempotency_key": "{{item}}"}))
    resume(studio, finish(studio, loop, inputs={"n": [*"xyx"]})["workflow_id"], "each")
    assert "".join(ledger.lines()) == "xyxy"


def test_neither_a_key_nor_an_approval_carries_over_to_another_host():
    with new_stack() as stack:
        first, ledger = stack.start_host(), Ledger(stack)
        stack.start_host(app="other")
        keyed = {"kind": "tool_remote", "idempotency_key": "k"}
        here, there = (ledger.step(dcc, policy=keyed | {"dcc": dcc}) for dcc in ("python", "other"))
        edit = ledger.step("edit", fail_times=1) | {"kind": "tool_remote", "dcc": "python"}
        run = finish(stack, here, there, gate(), edit)["workflow_id"]
        assert decide(stack, run, "ask")["status"] == "failed" and ledger.lines() == ["python", "other", "edit"]
        first.process.kill()
        first.process.wait()
        wait_for(lambda: is_gone(first.process.pid) and len(stack.instances()) == 1)
        stack.start_host()
        assert waiting(resume(stack, run)) == ["ask"]
        assert decide(stack, run, "ask")["status"] == "completed" and ledger.lines()[3:] == ["edit"]


@pytest.mark.parametrize("params", [{"give": ["{big}"] * 100}, {"give": "{big}" * 100}])
def test_templates_cannot_multiply_a_value_without_bound(studio, ledger, params):
    big = {"big": "x" * (1 << 20)}
    chained = studio.host.call("workflow__run_chain", steps=[{"action": "jot", "params": params}], context=big)
    assert "over 64 MiB" in chained["message"]
    state = finish(studio, ledger.step("a", give=["{{inputs.big}}"] * 100), inputs=big)
    assert state["error"]["kind"] == "too-large" and ledger.lines() == []


def is_on_disk(studio):
    return any(b"hunter2-" in file.read_bytes() for file in (studio.home / "daemon").glob("state.db*"))


def test_a_returned_secret_reaches_later_steps_and_nobody_else(studio, ledger):
    code = "result = {'token': 'hunter' + '2-given', 'token_count': 1, 'shot': 'sh010'}"
    login, token = {"id": "login", "tool": "execute_python", "args": {"code": code}}, "{{steps.login.output.token}}"
    state = finish(studio, login, ledger.step("a", token), gate(prompt=token), ledger.step("b", token))
    run = state["workflow_id"]
    assert state["outputs"]["login"] == {"token": "***", "token_count": 1, "shot": "sh010"}
    assert "hunter2" not in f"{state} {studio.get('/v1/debug/calls')}" and is_on_disk(studio)
    assert "hunter2" not in str(decide(studio, run, "ask", approved=False)) and not is_on_disk(studio)
    resume(studio, run)
    assert "force_steps: login" in decide(studio, run, "ask")["error"]["message"]
    resume(studio, run, "login")
    assert decide(studio, run, "ask")["status"] == "completed" and not is_on_disk(studio)
    assert ledger.lines() == ["hunter2-given"] * 2


def test_every_secret_of_a_long_list_is_hidden():
    users = [{"user": number, "password": f"hunter2-{number:04}"} for number in range(3 * hiding.MAX_FOLLOWED)]
    assert hiding.hidden(users, ()) == [each | {"password": "***"} for each in users]


def test_an_ended_run_leaves_no_secret_in_the_state_file_and_is_given_it_again(studio, ledger):
    step = ledger.step("a", file=f"{ledger.path}{{{{inputs.password}}}}")
    inputs = {"password": "hunter2-" * 2000, "shot": "010"}
    run = finish(studio, gate(), step, inputs=inputs)["workflow_id"]
    assert is_on_disk(studio)
    assert decide(studio, run, "ask", approved=False)["status"] == "failed" and not is_on_disk(studio)
    for given, complaint in [({}, "--inputs-file: password"), (inputs | {"shot": "020"}, "Only secrets")]:
        status, body = studio.post(f"/v1/workflows/{run}/resume", {"inputs": given})
        assert status == 400 and complaint in body["error"]["message"]
    assert studio.host.call("workflows_resume", workflow_id=run, inputs=inputs)["resumed"]
    assert studio.request("DELETE", f"/v1/workflows/{run}")[1]["cancelled"]
    wait_for(lambda: not is_on_disk(studio))
    (studio.folder / "secrets.yaml").write_text("password: hunter2-new")
    assert studio.cli("workflow", "resume", run, "--inputs-file", "secrets.yaml").returncode == 3
    assert waiting(settled(studio, run)) == ["ask"]
    assert decide(studio, run, "ask")["status"] == "completed" and not is_on_disk(studio)
    assert Path(f"{ledger.path}hunter2-new").read_text() == "a\n"


def test_the_job_tools_know_a_runs_root_job(studio, ledger):
    def job(tool, job_id, **more):
        return studio.host.call(tool, job_id=job_id, **more)["structuredContent"]

    spec = {"name": "n", "steps": [ledger.step("a", seconds=0.1)]}
    done = job("jobs_get_status", studio.host.call("workflows_run", spec=spec)["root_job_id"], wait_secs=20)
    assert done["status"] == "completed" and done["result"]["outputs"]["a"]["success"]
    run = start(studio, gate())
    assert waiting(job("jobs_get_status", run, wait_secs=20)) == ["ask"]
    step = {"id": "a", "tool": "jobs_cancel", "args": {"job_id": run}}
    assert finish(studio, step)["error"]["kind"] == "policy-denied"
    assert job("jobs_cancel", run)["status"] == "cancelled"
    assert studio.host.post("jobs_get_status", {"job_id": "wf-none"})[0] == 404


def test_the_artists_pause_holds_runs_and_chains_in_blender():
    with new_stack() as stack:
        blender, sphere = stack.start_blender(), {"id": "ball", "tool": "create_sphere"}
        run = finish(stack, gate(), sphere | {"kind": "tool_remote", "dcc": "blender"})["workflow_id"]
        blender.call("blender_scripting__execute_python", code=PAUSE)
        blender.wait_until("paused")
        assert decide(stack, run, "ask")["error"]["kind"] == "policy-denied"
        chained = blender.call("workflow__run_chain", steps=[{"action": "create_sphere"}])
        assert chained["context"]["results"][0]["output"]["error"] == "policy-denied"
