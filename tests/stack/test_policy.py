"""Policy is enforced in the one call path, and audited, whichever way a call comes."""

import json
import sqlite3

import pytest

from dcc_bus.client import Client
from dcc_bus.errors import BusError
from dcc_nodes.gateway.access.policy import Policy
from dcc_skills.model import Tool
from harness import wait_for


def found(stack, query):
    return [hit["backend_tool"] for hit in stack.post("/v1/search", {"query": query})[1]["hits"]]


def reason(answer):
    assert answer[0] == 403
    return answer[1]["error"]["policy"]["reason"]


@pytest.mark.parametrize(
    ("daemon", "host"),
    [
        ({"DCC_MCP_DISABLE_ARBITRARY_SCRIPT": "1"}, {}),
        ({}, {"DCC_MCP_PYTHON_DISABLE_EXECUTE_PYTHON": "yes"}),
    ],
)
def test_with_scripts_off_every_way_in_refuses_code_and_audits_it(stack, in_home, daemon, host):
    stack.start_daemon(**daemon)
    stack.start_host(**host)
    in_home(stack)
    proof = stack.folder / "ran"
    call = {"tool_slug": "execute_python", "arguments": {"code": f"open({str(proof)!r}, 'w')"}}
    assert reason(stack.post("/v1/call", call)) == "scripts-disabled"
    assert reason(stack.post("/v1/call_batch", {"calls": [call], "atomic": True})) == "scripts-disabled"
    assert not stack.post("/v1/call_batch", {"calls": [call]})[1]["success"]
    mcp = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "call", "arguments": call}}
    assert stack.post("/mcp", mcp)[1]["result"]["isError"]
    assert stack.cli("call", "execute_python", "--json", json.dumps(call["arguments"])).returncode != 0
    with Client() as client, pytest.raises(BusError, match="switched off"):
        client.call(**call)
    assert not proof.exists()
    assert "probe__execute_python" not in found(stack, "execute python")
    rows = stack.get("/v1/debug/calls?tool=execute_python")["calls"]
    assert [row["via"] for row in reversed(rows)] == ["rest", "rest", "rest", "mcp", "rest", "bus"]
    assert {(row["error_kind"], row["started"]) for row in rows} == {("policy-denied", "no")}


def test_read_only_allows_reading_alone(stack):
    stack.start_daemon(DCC_MCP_GATEWAY_READ_ONLY="true")
    host = stack.start_host()
    assert host.call("echo", text="a")["success"]
    refused = [host.post("mark", {"name": "a"}), host.post("undo"), host.post("jobs_cleanup")]
    refused += [stack.post(f"/v1/{action}", {"skill_name": "probe"}) for action in ("load_skill", "unload_skill")]
    assert {reason(answer) for answer in refused} == {"read-only"}
    assert stack.get("/v1/debug/stats?status=failure")["total_calls"] == 5


@pytest.mark.parametrize(
    ("flag", "value", "echo", "marks"),
    [
        ("--allowed-dcc-types", "maya, Blender", "dcc-allowlist", "dcc-allowlist"),
        ("--allowed-skill-names", "other", "skill-allowlist", "skill-allowlist"),
        ("--allowed-skill-families", "PRO", None, None),
        ("--allowed-tool-slugs", "python.probe__echo", None, "tool-allowlist"),
        ("--allowed-tool-slug-prefixes", "probe__m", "tool-allowlist", None),
    ],
)
def test_allow_lists_refuse_and_hide_the_rest(stack, flag, value, echo, marks):
    stack.start_daemon(flag, value)
    host = stack.start_host()
    for tool, arguments, expected in (("probe__echo", {"text": "a"}, echo), ("probe__marks", {}, marks)):
        for answer in (host.post(tool, arguments), stack.post("/v1/describe", {"tool_slug": tool})):
            assert (None if answer[0] == 200 else reason(answer)) == expected
        assert (tool in found(stack, tool)) == (expected is None)
    assert host.post("jobs_cleanup")[0] == (200 if flag == "--allowed-dcc-types" else 403)


def test_an_agent_is_shown_nothing_of_an_application_that_is_not_allowed(stack):
    stack.start_host()
    stack.start_host(app="maya").call("echo", text="confidential")
    stack.cli("gateway", "daemon", "restart", "--allowed-dcc-types", "python")
    wait_for(lambda: [row["status"] for row in stack.instances()] == ["available"] * 2)
    assert stack.post("/v1/call", {"tool_slug": "marks"})[1]["_meta"]["dcc"]["dcc_type"] == "python"
    for method, params in [
        ("resources/read", {"uri": "gateway://diagnostics/audit"}),
        ("tools/call", {"name": "search", "arguments": {"kind": "instance"}}),
    ]:
        shown = str(stack.post("/mcp", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})[1]["result"])
        assert "python" in shown and "maya" not in shown


@pytest.mark.parametrize(
    ("name", "runs_code"),
    [("execute_blender_code", True), ("run_python_code", True), ("run_maya_mel", True), ("run_cleanup_script", False)],
)
def test_a_tool_that_runs_code_is_known_by_its_name(name, runs_code):
    policy = Policy(disabled_scripts=("arbitrary_script",))
    assert bool(policy.hides("maya", "", Tool(name, name, "any", ""), ())) == runs_code


def test_calls_beyond_the_rate_limit_are_throttled(stack):
    stack.start_daemon("--rate-limit-per-minute", "3")
    host = stack.start_host()
    answers = [host.post("echo", {"text": "a"}, agent_context={"agent_id": str(n)}) for n in range(4)]
    assert [status for status, _ in answers] == [200, 200, 200, 429]
    assert 0 < answers[-1][1]["error"]["retry_after_secs"] <= 20
    assert stack.post("/v1/call_batch", {"calls": [{"tool_slug": "marks"}] * 4, "atomic": True})[0] == 400


def test_a_restriction_that_the_running_daemon_lacks_is_not_ignored(stack, in_home, monkeypatch):
    host = stack.start_host()
    mark = "call", "mark", "--json", '{"name": "a"}'
    refused = stack.cli(*mark, DCC_MCP_GATEWAY_READ_ONLY="1")
    assert "DCC_MCP_GATEWAY_READ_ONLY is set, but the running daemon started without it" in refused.stdout
    in_home(stack)
    monkeypatch.setenv("DCC_MCP_DISABLE_ARBITRARY_SCRIPT", "1")
    with Client() as client, pytest.raises(BusError, match="started without it"):
        client.call("execute_python", {"code": "1"})
    assert host.call("marks")["context"]["marks"] == []
    assert stack.cli(*mark, DCC_MCP_GATEWAY_READ_ONLY="off").returncode == 0


def test_a_host_applies_a_script_switch_that_the_running_daemon_lacks(stack):
    other, guarded = stack.start_host(), stack.start_host(DCC_MCP_DISABLE_ARBITRARY_SCRIPT="1")
    assert reason(guarded.post("execute_python", {"code": "result = 1"})) == "scripts-disabled"
    assert other.call("execute_python", code="result = 1") == 1


def test_stats_filter_the_audit(stack):
    host = stack.start_host()
    for session in ("one", "one", "two"):
        host.post("echo", {"text": "a"}, agent_context={"session_id": session})
    host.post("execute_python", {"code": "1 / 0"}, {"x-dcc-mcp-agent-session-id": "one"})

    def counted(query):
        stats = stack.get(f"/v1/debug/stats?{query}")
        return stats["successful_calls"], stats["failed_calls"]

    assert (
        counted("range=1h") == counted(f"instance_id={host.id[:8]}") == counted("dcc_type=python&skill=probe") == (3, 1)
    )
    assert counted("session_id=one") == (2, 1)
    assert counted("tool=echo") == counted(f"tool={host.slug('probe__echo')}") == counted("status=success") == (3, 0)
    assert counted("tool=%27%20OR%201--") == (0, 0)
    assert stack.get("/v1/debug/stats")["top_tools"][0] == {"name": "probe__echo", "count": 3}
    assert stack.request("GET", "/v1/debug/stats?range=2y")[0] == 400


def test_stored_arguments_are_bounded_and_hold_no_secret(stack):
    host = stack.start_host()
    secret = "hunter2hunter2"
    host.post(
        "mark", {"name": "a", "api_key": secret, "mesh": list(range(100_000))}, request_id="1", dcc={"async": True}
    )
    host.post("place", {"count": f"password={secret}", "token": secret})
    host.post("execute_python", {"code": f"password = {secret!r}; int(password)"})
    host.post("nothing", {"password": secret})
    rows = stack.get("/v1/debug/calls")["calls"]
    assert rows[0]["arguments"] == {"password": "***"}
    with sqlite3.connect(stack.home / "daemon" / "state.db") as state:
        everything = repr([state.execute(f"SELECT * FROM {table}").fetchall() for table in ("calls", "audit")])
    assert "api_key" in everything
    assert secret not in everything
    assert len(everything) < 10_000
