"""Secrets that reach a run by other ways than its inputs."""

import json

import pytest

from stack.test_secrets import SECRET, files_with, restart
from workflows.support import Ledger, decide, finish, gate, new_stack, resume, settled, start

SPEC = """
name: login
inputs: {inputs}
steps:
  - {{id: a, tool: jot, args: {{file: {file}, line: a, give: {give}}}}}
  - {{id: b, tool: jot, args: {{file: {file}, line: b, fail_times: 2, give: {give}}}}}
"""


@pytest.mark.parametrize(
    ("inputs", "give"),
    [
        ("{}", f"{{password: {SECRET}}}"),
        ("{}", f"\"login(user='a', password='{SECRET}')\""),
        ("{}", f"'https://farm:{SECRET}@farm.example/'"),
        (f"{{}}  # password: {SECRET}", "1"),
        (f"{{password: {{default: {SECRET}}}}}", "'{{inputs.password}}'"),
    ],
    ids=["named", "in code", "in a URL", "in a comment", "as a default"],
)
def test_a_secret_in_the_spec_goes_when_the_run_ends(studio, ledger, inputs, give):
    spec = SPEC.format(inputs=inputs, give=give, file=json.dumps(str(ledger.path)))
    _, body = studio.host.post("workflows_run", {"spec": spec, "wait_secs": 30}, request_id=ledger.path.name)
    assert body["output"]["status"] == "failed" and ledger.lines() == ["a", "b"]
    assert files_with(studio, SECRET) == []


def test_such_a_run_resumes_from_memory_or_with_the_same_spec():
    with new_stack() as stack:
        stack.start_host()
        ledger = Ledger(stack)
        spec = SPEC.format(inputs="{}", give=f"{{password: {SECRET}}}", file=json.dumps(str(ledger.path)))
        run = stack.post("/v1/workflows", {"spec": spec})[1]["workflow_id"]
        assert settled(stack, run)["status"] == resume(stack, run)["status"] == "failed"
        restart(stack)
        for given, complaint in [({}, "--spec"), ({"spec": spec.replace("line: b", "line: c")}, "differs")]:
            status, body = stack.post(f"/v1/workflows/{run}/resume", given)
            assert status == 400 and complaint in body["error"]["message"]
        (stack.folder / "login.yaml").write_text(spec)
        assert stack.cli("workflow", "resume", run, "--spec", "login.yaml").returncode == 0
        assert ledger.lines() == [*"abbb"] and files_with(stack, SECRET) == ["login.yaml"]


def test_a_spec_that_only_names_secrets_is_kept():
    with new_stack() as stack:
        stack.start_host()
        step = Ledger(stack).step("a", give={"token": "{{inputs.n}}", "code": "password='{{inputs.n}}'"})
        step["args"]["give"] |= {"max_tokens": 500, "cookie": "gobo.png", "more": "tokens = name.split('_')"}
        run = finish(stack, step, gate(), inputs={"n": 1})["workflow_id"]
        decide(stack, run, "ask", approved=False)
        restart(stack)
        assert resume(stack, run)["approvals"]


def test_a_repeat_finds_a_run_with_secret_inputs_after_a_restart():
    with new_stack() as stack:
        stack.start_host()
        given = {"inputs": {"password": SECRET}, "meta": {"request_id": "once"}}
        run = start(stack, gate(), **given)
        restart(stack)
        assert start(stack, gate(), **given) == run


def test_a_global_key_keeps_a_harmless_output_whole():
    with new_stack() as stack:
        stack.start_host()
        ledger, keyed = Ledger(stack), {"idempotency_key": "k", "idempotency_scope": "global"}
        steps = (
            ledger.step("count", give={"tokens": "{{inputs.n}}"}, policy=keyed),
            ledger.step("use", "{{steps.count.output.context.given.tokens}} used"),
        )
        finish(stack, *steps, inputs={"n": 123456})
        restart(stack)
        finish(stack, *steps, inputs={"n": 1})
        assert ledger.lines() == ["count", "123456 used", "123456 used"]


def test_a_global_key_shares_a_secret_only_through_memory():
    with new_stack() as stack:
        stack.start_host()
        ledger, keyed = Ledger(stack), {"idempotency_key": "k", "idempotency_scope": "global"}
        login = ledger.step("login", give="{{inputs.password}}", policy=keyed)
        use = ledger.step("use", "{{steps.login.output.context.given}}")
        for password in (SECRET, "another"):
            state = finish(stack, login, use, inputs={"password": password})
            assert state["status"] == "completed" and SECRET not in str(state)
            assert files_with(stack, SECRET) == [ledger.path.name]
        restart(stack)
        assert "force_steps: login" in finish(stack, login, use, inputs={"password": "third"})["error"]["message"]
        assert ledger.lines() == ["login", SECRET, SECRET]


def test_a_short_password_is_hidden_in_outputs_and_a_count_of_tokens_is_not(studio, ledger):
    step = ledger.step("login", give=["as {{inputs.password}}", "{{inputs.max_tokens}}"])
    state = finish(studio, step, inputs={"password": "q7!Zx", "max_tokens": 500})
    assert state["outputs"]["login"]["context"]["given"] == ["as ***", 500]
    assert files_with(studio, "q7!Zx") == []


def test_a_short_word_or_number_under_a_secrets_name_spoils_no_output(studio, ledger):
    given = ["nonessential node", "shot_0001.exr", 1]
    inputs = {"authorization": "none", "use_password": "no", "ask_password": 1}
    state = finish(studio, ledger.step("list", give=given), inputs=inputs)
    assert state["outputs"]["list"]["context"]["given"] == given
