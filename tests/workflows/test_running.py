import json
import os
import pty
import subprocess
import time
from pathlib import Path

import pytest
from mcp import types

from harness import BIN, wait_for
from mcp_edge.support import ERAS, Http, payload, with_sdk
from workflows.support import Ledger, decide, finish, foreach, gate, new_stack, resume, settled, start

QUICK = {"max_attempts": 3, "initial_delay_ms": 1}


def test_every_kind_of_step(studio, ledger):
    branch = {"id": "odd", "kind": "branch", "on": "$.row.odd", "then": [ledger.step("yes", "odd {{row.n}}")]}
    cells = foreach("cells", "$.row.cells", ledger.step("cell", "{{row.n}}.{{item}}", "jot_async"))
    remote = ledger.step("far", give="{{steps.rows.output.iterations}}") | {"kind": "tool_remote", "dcc": "python"}
    rows = [{"n": 1, "odd": True, "cells": ["a", "b"]}, {"n": 2, "odd": 0, "cells": "c"}, {"n": 4, "cells": None}]
    state = finish(
        studio,
        ledger.step("scan", give="{{inputs.rows}}"),
        foreach("rows", "$.steps.scan.output.context.given", branch, cells, **{"as": "row"}),
        {"id": "never", "kind": "branch", "on": "$.inputs.absent", "then": [ledger.step("unseen")], "else": [remote]},
        inputs={"rows": rows},
    )
    assert (state["status"], ledger.lines()) == ("completed", ["scan", "odd 1", "1.a", "1.b", "2.c", "far"])
    first, second, _ = state["outputs"]["far"]["context"]["given"]
    assert "yes" in first and "yes" not in second and len(first["cells"]["iterations"]) == 2
    assert state["steps"]["unseen"] == {"status": "skipped"}
    assert state["progress"] == {"completed_steps": 9, "total_steps": 9}


def test_parallel_steps_overlap_and_a_failure_lets_running_tools_finish(studio, ledger):
    slow = foreach("turns", "$.inputs.n", ledger.step("slow", "slow {{item}}", "jot_apart", until=str(ledger.gate)))
    lanes = [slow, ledger.step("bad", tool="jot_apart", seconds=0.05, fail_times=1)]
    run = start(studio, {"id": "both", "kind": "parallel", "steps": lanes}, ledger.step("last"), inputs={"n": [1, 2]})
    wait_for(lambda: studio.get(f"/v1/workflows/{run}")["steps"]["bad"]["status"] == "failed")
    ledger.gate.touch()
    assert settled(studio, run)["error"]["step_id"] == "bad" and sorted(ledger.lines()) == ["bad", "slow 1"]
    assert resume(studio, run)["status"] == "completed"
    assert sorted(ledger.lines()) == ["bad", "bad", "last", "slow 1", "slow 2"]


@pytest.mark.parametrize(
    ("fail_times", "message", "retry_on", "runs", "status"),
    [
        (2, "No.", None, 3, "completed"),
        (3, "No.", None, 3, "failed"),
        (1, "No.", ["transient"], 1, "failed"),
        (1, "A transient fault.", ["transient"], 2, "completed"),
    ],
)
def test_retries(studio, ledger, fail_times, message, retry_on, runs, status):
    policy = {"retry": QUICK | {"retry_on": retry_on}}
    state = finish(studio, ledger.step("a", policy=policy, fail_times=fail_times, message=message))
    assert (state["status"], len(ledger.lines())) == (status, runs)


def test_a_tool_that_stops_at_its_timeout_is_retried_and_one_that_goes_on_is_not(studio, ledger):
    policy = {"timeout_secs": 0.1, "retry": QUICK | {"max_attempts": 2}}
    state = finish(studio, ledger.step("stops", policy=policy, until=str(ledger.gate)))
    assert (state["error"]["kind"], ledger.lines()) == ("timeout", ["stops"] * 2)
    state = finish(studio, ledger.step("deaf", policy=policy, seconds=0.8))
    assert (state["status"], state["error"]["kind"]) == ("interrupted", "outcome-unknown")
    assert resume(studio, state["workflow_id"])["status"] == "completed"  # Its result has come meanwhile.
    assert ledger.lines().count("deaf") == 1


def test_idempotency_keys(studio, ledger):
    def keyed(**policy):
        step = ledger.step("a", "{{item}}", policy={"idempotency_key": f"{ledger.path}{{{{item}}}}", **policy})
        return foreach("each", "$.inputs.names", step)

    for _ in range(2):
        finish(studio, keyed(), inputs={"names": ["x", "y", "x"]})
    runs = [start(studio, keyed(idempotency_scope="global"), inputs={"names": ["g"]}) for _ in range(3)]
    assert {settled(studio, run)["status"] for run in runs} == {"completed"}
    for _ in range(2):
        finish(studio, keyed(idempotency_scope="global", idempotency_ttl_secs=0.01), inputs={"names": ["t"]})
        time.sleep(0.02)
    assert "".join(ledger.lines()) == "xyxygtt"


def test_an_artefact_is_handed_over_under_its_name(studio, ledger):
    state = finish(
        studio, ledger.step("make", pack="../a b.obj"), ledger.step("use", give="{{steps.make.file_refs[0].path}}")
    )
    path = Path(state["outputs"]["use"]["context"]["given"])
    assert (path.name, path.read_bytes()) == ("a b.obj", b"v 0 0 0") and path.is_relative_to(studio.home)


def test_nothing_runs_if_any_step_or_input_is_wrong(studio, ledger):
    for step, inputs, said in [
        ({"id": "b", "tool": "ecko"}, {}, "step `b`: There is no tool 'ecko'. Did you mean"),
        ({"id": "b", "tool": "echo", "args": {"txt": "a"}}, {}, "step `b`: Invalid arguments"),
        (ledger.step("b", "{{inputs.n}}"), {}, '"n" is a required property'),
        (ledger.step("b", "{{inputs.n}}"), {"n": "many"}, 'is not of type "integer"'),
        (ledger.step("b"), {"m": 1}, "'m' was unexpected"),
    ]:
        spec = {"name": "n", "inputs": {"n": {"type": "integer"}}, "steps": [ledger.step("a"), step]}
        status, body = studio.host.post("workflows_run", {"spec": spec, "inputs": inputs})
        assert status == 400 and said in body["error"]["message"]
    assert ledger.lines() == []


def test_the_tools_look_up_run_cancel_and_resume(studio, ledger):
    host = studio.host
    [found] = host.call("workflows_lookup", query="greeting")["workflows"]
    assert (found["skill"], found["name"], found["path"]) == ("ledger", "greet", "workflows/greet.workflow.yaml")
    given = {"skill": "ledger", "name": "greet", "inputs": {"file": str(ledger.path)}, "wait_secs": 20}
    first, again = (host.post("workflows_run", given, request_id=ledger.path.name)[1]["output"] for _ in range(2))
    assert first["status"] == "completed" and again["workflow_id"] == first["workflow_id"]

    steps = [ledger.step("a"), ledger.step("b", tool="jot_async", until=str(ledger.gate)), ledger.step("c")]
    run = {"workflow_id": host.call("workflows_run", spec={"name": "n", "steps": steps})["workflow_id"]}
    ledger.wait_for("b")
    assert host.call("workflows_get_status", **run)["current_step_id"] == "b"  # Though the host is busy.
    assert host.call("workflows_cancel", **run)["cancelled"]
    ledger.gate.touch()
    assert host.post("workflows_resume", run | {"expected_spec_hash": "0", "strict": True})[0] == 400
    state = host.call("workflows_resume", **run, wait_secs=20)
    assert (state["resumed"], state["status"]) == (True, "completed")
    assert ledger.lines() == ["hello world", "a", "b", "b", "c"]


def test_run_chain_passes_context_on(studio, ledger):
    def jot(line, **more):
        return {"action": "jot", "params": {"file": "{file}", "line": line, **more}}

    steps = [jot("a"), jot("{line}b"), jot("x", fail_times=9) | {"stop_on_failure": False}, {"action": "no"}, jot("z")]
    output = studio.host.call("workflow__run_chain", steps=steps, context={"file": str(ledger.path)})
    assert ledger.lines() == ["a", "ab", "x"]
    assert (output["success"], output["context"]["aborted_at"], output["context"]["failed_count"]) == (False, 3, 2)


def test_secret_inputs_stay_out_of_the_audit(studio, ledger):
    secret = 'hun"ter2-' + "x" * 1500
    state = finish(
        studio,
        {"id": "a", "tool": "echo", "args": {"text": "log in with {{inputs.login}}"}},
        {"id": "b", "tool": "echo", "args": {"text": "{{steps.a.output.context.text}}"}},
        gate(prompt="Use {{inputs.login.password}}?"),
        {"id": "c", "tool": "place", "args": {"count": "{{inputs.login.password}}"}},
        inputs={"login": {"password": secret}},
    )
    assert state["approvals"][0]["prompt"] == "Use ***?" and "ter2" not in str(state)
    assert state["outputs"]["b"]["context"]["text"] == 'log in with {"password":"***"}'
    assert decide(studio, state["workflow_id"], "ask")["status"] == "failed"
    audit = json.dumps(studio.get("/v1/debug/calls?limit=8"))
    assert "log in with" in audit and "workflows_run" in audit and "ter2" not in audit


def test_approvals_are_refused_expire_and_are_asked_again(studio, ledger):
    run = start(studio, ledger.step("a"), gate(), ledger.step("b"))
    settled(studio, run)
    assert decide(studio, run, "ask", approved=False)["error"]["kind"] == "approval-refused"
    assert resume(studio, run)["approvals"] and decide(studio, run, "ask")["status"] == "completed"
    assert resume(studio, run, "a", "b")["approvals"] and ledger.lines() == ["a", "b", "a"]
    assert studio.request("DELETE", f"/v1/workflows/{run}")[1]["cancelled"]
    run = start(studio, gate(timeout_secs=0.05), ledger.step("c"))
    assert wait_for(lambda: settled(studio, run)["error"])["kind"] == "timeout"


def test_no_tool_approves(studio, ledger):
    run = start(studio, gate(), ledger.step("b"))
    settled(studio, run)
    given = {"workflow_id": run, "step_id": "ask", "approved": True}
    for name in ("workflows_approve", "approve_workflow", "workflow_approval", "workflows_resume"):
        assert Http(studio).call(name, **given)["isError"]
    studio.host.call("workflows_cancel", workflow_id=run)
    assert studio.host.call("workflows_resume", workflow_id=run, force_steps=["ask"], wait_secs=5)["approvals"]
    assert payload(Http(studio).call("workflows_get_status", workflow_id=run))["output"]["approvals"]
    nested = finish(studio, {"id": "a", "tool": "workflows_run", "args": {"name": "greet"}})
    assert nested["error"]["kind"] == "policy-denied" and ledger.lines() == []


@pytest.mark.parametrize("version", ERAS)
def test_a_clients_user_approves(studio, ledger, version):
    answers = [("cancel", None), ("accept", {"approve": True}), ("decline", None)]

    async def user(context, params):
        assert "Really?" in params.message
        action, content = answers.pop(0)
        return types.ElicitResult(action=action, content=content)

    async def scenario(client):
        async def call(tool, **arguments):
            result = await client.call_tool("call", {"tool_slug": tool, "arguments": arguments | {"wait_secs": 20}})
            return payload(result)["output"]

        steps = [gate(prompt="Really?"), ledger.step("a"), gate("again", prompt="Really?"), ledger.step("b")]
        state = await call("workflows_run", spec={"name": "n", "steps": steps})
        assert state["approvals"] and ledger.lines() == []
        return await call("workflows_get_status", workflow_id=state["workflow_id"])

    state = with_sdk(studio, "http", version, scenario, elicitation_callback=user)
    assert (state["error"]["kind"], ledger.lines()) == ("approval-refused", ["a"])


def test_the_command_line(studio, ledger):
    file = studio.folder / "a.workflow.yaml"
    steps = [ledger.step("a", give="{{inputs.n}}"), gate(prompt="Sure?"), gate("twice"), ledger.step("b")]
    file.write_text(json.dumps({"name": "n", "inputs": {"n": {"type": "integer"}}, "steps": steps}))
    done = studio.cli("workflow", "run", file, "-i", "n=3", input="yes\n")
    run = json.loads(done.stdout)["workflow_id"]
    assert done.returncode == 3 and "waiting     ask" in done.stderr
    assert "from a person" in studio.cli("workflow", "approve", run, input="yes\n").stdout
    assert studio.cli("workflow", "approve", run, "--yes").returncode == 0

    person, terminal = pty.openpty()
    os.write(person, b"yes\n")
    command = [BIN / "dcc-mcp-cli", "workflow", "status", run, "--wait"]
    done = subprocess.run(command, env=studio.env, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE, timeout=60)
    assert b"Approve?" in os.read(person, 9999) and done.returncode == 0
    os.close(person), os.close(terminal)
    assert json.loads(done.stdout)["outputs"]["a"]["context"]["given"] == 3 and ledger.lines() == ["a", "b"]


def test_the_tools_keep_out_of_a_hosts_own_way(studio):
    hits = studio.post("/v1/search", {"query": "run python"})[1]["hits"]
    assert "execute_python" in hits[0]["tool_slug"]
    assert "workflows_run" in studio.post("/v1/search", {"query": "start a workflow"})[1]["hits"][0]["tool_slug"]

    async def names(client):
        return [tool.name for tool in (await client.list_tools()).tools if "workflow" in tool.name]

    assert with_sdk(studio, "http", ERAS[-1], names, pin=studio.host.id) == ["__skill__workflow"]


def test_a_rate_limit_slows_a_run():
    with new_stack("--rate-limit-per-minute", "60") as stack:
        stack.start_host()
        ledger = Ledger(stack)
        state = finish(stack, foreach("all", "$.inputs.n", ledger.step("a", "{{item}}")), inputs={"n": [*range(60)]})
        assert state["status"] == "completed" and len(ledger.lines()) == 60
        assert "throttled" in {row["error_kind"] for row in stack.get("/v1/debug/calls")["calls"]}
