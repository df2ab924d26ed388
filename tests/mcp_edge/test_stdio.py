"""`dcc-mcp-server stdio`, by its raw pipes."""

import socket
import uuid

import pytest

from harness import BIN, is_gone, strict_json, wait_for
from mcp_edge.support import ERAS, MODERN, Stdio, call_of, cancel_of, marks, payload, wait_until_waiting

LEGACY = ERAS[0]


def test_it_starts_the_daemon_ignores_proxies_and_prints_only_json_rpc(stack):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        proxy = f"http://127.0.0.1:{mute.getsockname()[1]}"
        lines = ['\ufeff{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}\r', "", "not JSON", ""]
        settings = {
            "DCC_MCP_LOG_LEVEL": "debug",
            "HTTP_PROXY": proxy,
            "http_proxy": proxy,
            "NO_PROXY": "",
            "no_proxy": "",
        }
        relay = Stdio(stack, LEGACY, **settings)
        relay.write("\n".join(lines).encode())
        replies = {reply["id"]: reply for reply in (relay.read(), relay.read())}
    assert len(replies[1]["result"]["tools"]) == 4 and replies[None]["error"]["code"] == -32700


def test_clients_that_open_together_with_no_daemon_share_one_and_reach_a_host(stack):
    assert not (stack.home / "daemon" / "endpoint.json").exists()
    relays = [Stdio(stack, version) for version in ERAS]
    for relay in relays:
        relay.start("tools/list")
    assert all(len(relay.read()["result"]["tools"]) == 4 for relay in relays)
    host = stack.start_host()
    for relay in relays:
        relay.greet()
        found = payload(relay.ask("tools/call", {"name": "search", "arguments": {"kind": "instance"}}))
        assert [row["instance_id"] for row in found["instances"]] == [host.id[:8]]


def test_a_question_piped_in_is_answered_before_it_exits(shared):
    done = shared.run(BIN / "dcc-mcp-server", "stdio", input='{"jsonrpc": "2.0", "id": 1, "method": "ping"}')
    assert (done.returncode, strict_json(done.stdout)) == (0, {"jsonrpc": "2.0", "id": 1, "result": {}})


def test_a_port_that_another_program_holds_gives_an_error_that_names_it(stack):
    with socket.create_server(("127.0.0.1", stack.port)):
        relay = Stdio(stack, LEGACY)
        relay.start("tools/list")
        assert str(stack.port) in relay.read()["error"]["message"]
    assert relay.greet()["serverInfo"]


@pytest.mark.parametrize("version", ERAS)
def test_a_cancel_withdraws_one_waiting_call_and_nothing_answers_it(shared, gate, version):
    relay, name = Stdio(shared, version), uuid.uuid4().hex
    relay.greet()
    relay.start("tools/call", gate.call, id=1)
    gate.wait_until_held()
    relay.start("tools/call", call_of("probe__mark", name=name), id=2)
    wait_until_waiting(shared.host, 1)
    assert relay.ask("tools/list")["tools"]
    relay.write(cancel_of(2))
    wait_until_waiting(shared.host, 0)
    gate.open()
    assert relay.read()["id"] == 1
    assert name not in payload(relay.ask("tools/call", call_of("probe__marks")))["output"]["context"]["marks"]


@pytest.mark.parametrize("ending", ["closed", "killed"])
def test_its_waiting_calls_never_run_once_it_has_ended(shared, gate, ending):
    relay, name = Stdio(shared, LEGACY), uuid.uuid4().hex
    relay.start("tools/call", gate.call, id=1)
    gate.wait_until_held()
    relay.start("tools/call", call_of("probe__mark", name=name), id=2)
    wait_until_waiting(shared.host, 1)
    (relay.process.stdin.close if ending == "closed" else relay.process.kill)()
    relay.process.wait(10)
    wait_until_waiting(shared.host, 0)
    gate.open()
    assert name not in marks(shared.host)


@pytest.mark.parametrize("version", ERAS)
def test_after_the_daemon_is_killed_the_next_call_works_and_nothing_is_replayed(stack, gate, version):
    stack.start_daemon()
    host, relay = stack.start_host(), Stdio(stack, version)
    relay.greet()
    relay.start("tools/call", gate.call)
    gate.wait_until_held()
    relay.ask("tools/list")  # This leaves a connection that the kill makes stale.
    stack.kill_daemon()
    lost = relay.read()["result"]
    assert lost["isError"] and payload(lost)["error"]["started"] == "unknown"
    gate.open()
    answer = relay.ask("tools/call", call_of("probe__mark", name="next"))
    assert not answer["isError"], answer
    assert marks(host) == ["held", "next"]


def test_a_daemon_that_idled_out_is_started_again(stack):
    relay = Stdio(stack, LEGACY, DCC_MCP_GATEWAY_IDLE_TIMEOUT_SECS="1")
    relay.greet()
    pid = stack.endpoint()["pid"]
    wait_for(lambda: is_gone(pid), "the idle exit")
    assert relay.ask("tools/list")["tools"] and stack.endpoint()["pid"] != pid


@pytest.mark.parametrize("version", ERAS)
def test_list_changes_arrive_across_a_restart(stack, version):
    stack.start_daemon()
    host = stack.start_host()
    relay = Stdio(stack, version, "--instance-id", host.id[:8])
    relay.greet()
    if version == MODERN:
        relay.start("subscriptions/listen", {"notifications": {"toolsListChanged": True}}, id=5)
        assert relay.read()["params"]["notifications"] == {"toolsListChanged": True}
    assert not relay.ask("tools/call", {"name": "list_skills"})["isError"]
    stack.kill_daemon()
    for name in ["tools"] if version == MODERN else ["tools", "resources", "prompts"]:
        assert relay.read()["method"] == f"notifications/{name}/list_changed"
    host.wait_until("available")
    host.process.kill()
    changed = relay.read()
    assert changed["method"] == "notifications/tools/list_changed"
    assert list(changed["params"].get("_meta", {}).values()) == ([5] if version == MODERN else [])
