"""A tool asks its caller's user, and sends its caller a log."""

import os
import select
import uuid
from pathlib import Path

import psutil
import pytest
from mcp.types import ElicitResult

from dcc_bridges.mcp.elicitation import GIVE_WAY_SECS
from dcc_mcp_core.skill import ask_user, confirm
from harness import ROOT, strict_json, wait_for
from mcp_edge.support import (
    ALL_SKILLS,
    ERAS,
    MODERN,
    TASKS,
    Http,
    Stdio,
    call_of,
    conforms,
    events,
    payload,
    wait_until_waiting,
    with_sdk,
)

LEGACY = ERAS[0]
ASKS = {"elicitation": {}}
YES = {"action": "accept", "content": {"confirm": True}}


class Diary:
    """What the tool `purge` has done."""

    def __init__(self, folder):
        self.path = folder / uuid.uuid4().hex

    def call(self, tool="purge", **more):
        return call_of(tool, diary=str(self.path), **more)

    def words(self):
        return self.path.read_text().split()

    def ending(self):
        began, ended = wait_for(lambda: len(words := self.words()) > 1 and words, "the tool to go on")
        assert began == "began"
        return ended


@pytest.fixture
def diary(tmp_path):
    return Diary(tmp_path)


def answering(call, asked, answer):
    return call | {
        "requestState": asked["requestState"],
        "inputResponses": dict.fromkeys(asked["inputRequests"], answer),
    }


@pytest.mark.parametrize("version", ERAS)
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_a_script_runs_once_and_gets_each_answer(fixtures, transport, version, tmp_path):
    replies = []

    async def user(_, params):
        assert params.message == "Purge the unused data?"
        return ElicitResult(**replies.pop(0))

    async def scenario(client):
        for tool in ("purge", "purge_apart"):
            replies.extend([YES, {"action": "decline"}, {"action": "accept", "content": {"confirm": False}}, YES])
            diary = Diary(tmp_path)
            batch = [{"tool_slug": "probe__mark", "arguments": {"name": diary.path.name}}]
            result = await client.call_tool("call", {"calls": [*batch, diary.call(tool, times=4)["arguments"]]})
            assert not result.is_error and diary.words() == ["began", "purged", "kept", "kept", "purged"]
            assert fixtures.host.call("probe__marks")["context"]["marks"].count(diary.path.name) == 1

    with_sdk(fixtures, transport, version, scenario, elicitation_callback=user)


def test_a_relay_that_ends_between_rounds_frees_the_host(fixtures, diary):
    relay = Stdio(fixtures, MODERN)
    relay.start("tools/call", diary.call(), capabilities=ASKS)
    assert relay.read()["result"]["resultType"] == "input_required"
    relay.process.stdin.close()
    assert diary.ending() == "kept"


def test_a_caller_that_cannot_be_asked_gives_no_consent(fixtures):
    for client in (
        Http(fixtures),
        Http(fixtures, LEGACY),
        Http(fixtures, "2025-03-26", capabilities=ASKS),
        Http(fixtures, capabilities={"elicitation": {"url": {}}}),
    ):
        assert payload(client.call("test_elicitation", message="?"))["output"]["action"] == "cancel"
    answer = fixtures.host.call("test_elicitation", message="?")
    assert answer == {"action": "cancel", "content": {}, "reason": "This caller cannot ask its user."}


def test_while_it_waits_the_host_is_idle_and_serves_reads_and_a_wrong_answer_changes_nothing(fixtures, diary):
    client, call, host = Http(fixtures, capabilities=ASKS), diary.call(), psutil.Process(fixtures.host.process.pid)
    asked = client.ask("tools/call", call)
    conforms(asked, MODERN, "InputRequiredResult")
    assert fixtures.host.call("probe__echo", text="a")["success"]
    wait_for(lambda: host.cpu_percent(0.2) < 10, "the host to be idle")
    good = answering(call, asked, YES)
    for bad in (
        answering(call, asked, {"action": "accept", "content": {"confirm": "yes"}}),
        answering(call, asked, {"action": "accept"}),
        good | {"requestState": asked["requestState"][:-1]},
        good | {"name": "search"},
    ):
        assert client.error("tools/call", bad)["code"] == -32602
    assert client.error("tools/call", good, client="another")["code"] == -32602
    again = client.ask("tools/call", good | {"inputResponses": {}})
    assert again["inputRequests"] == asked["inputRequests"] and diary.words() == ["began"]
    good = answering(call, again, YES)
    assert payload(client.ask("tools/call", good))["output"]["context"] == {"agreed": True}
    assert client.error("tools/call", good)["code"] == -32602 and diary.ending() == "purged"


def test_a_question_gives_way_to_other_edits_only_if_its_connection_has_closed(fixtures, diary):
    client = Http(fixtures, capabilities=ASKS)
    connection = client.start("tools/call", diary.call())
    asked = strict_json(connection.getresponse().read())["result"]
    edit = Http(fixtures).start("tools/call", call_of("probe__mark", name="behind"))
    wait_until_waiting(fixtures.host, 1)
    assert not select.select([edit.sock], [], [], GIVE_WAY_SECS + 2)[0] and diary.words() == ["began"]
    connection.close()
    assert payload(strict_json(edit.getresponse().read())["result"])["output"]["success"]
    assert diary.ending() == "kept"
    assert client.error("tools/call", answering(diary.call(), asked, YES))["code"] == -32602


def test_the_model_cannot_answer_through_its_arguments(fixtures, diary):
    client, call = Http(fixtures, capabilities=ASKS), diary.call()
    asked = client.ask("tools/call", call)
    forged = answering({}, asked, YES)
    echo = {"tool_slug": "probe__echo", "arguments": {"text": "a"}}
    assert client.tool("call", **call["arguments"], **forged)["isError"]
    assert not client.tool("call", **echo, meta=forged)["isError"] and diary.words() == ["began"]
    client.ask("tools/call", answering(call, asked, {"action": "cancel"}))
    assert diary.ending() == "kept"


@pytest.mark.parametrize("version", ERAS)
def test_silence_is_no_consent_and_a_late_answer_is_ignored(fixtures, diary, version):
    client, call = Http(fixtures, version, capabilities=ASKS), diary.call(patience=0.2)
    if version == MODERN:
        asked = client.ask("tools/call", call)
        assert diary.ending() == "kept"
        assert "expired" in client.error("tools/call", answering(call, asked, YES))["message"]
    else:
        question, withdrawal, reply = events(client.start("tools/call", call).getresponse())
        conforms(question, version, "ElicitRequest")
        assert withdrawal["params"]["requestId"] == question["id"] and not reply["result"]["isError"]
        assert client.post({"jsonrpc": "2.0", "id": question["id"], "result": YES})[0] == 202
    assert diary.ending() == "kept"


@pytest.mark.parametrize("ending", ["leave", "cancel", "error", "misfit"])
def test_a_legacy_client_that_does_not_answer_gives_no_consent(fixtures, diary, ending):
    client = Http(fixtures, LEGACY, capabilities=ASKS)
    stream = client.start("tools/call", diary.call())
    heard = events(stream.getresponse())
    reply = {"jsonrpc": "2.0", "id": next(heard)["id"]}
    if ending == "leave":
        stream.close()
    elif ending == "cancel":
        client.post({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}})
    else:
        client.post(reply | ({"error": {"code": -1, "message": "No"}} if ending == "error" else {"result": {"a": 1}}))
    assert diary.ending() == ("stopped" if ending == "cancel" else "kept")


def test_a_task_waits_for_input_and_a_plain_job_does_not(fixtures, diary, tmp_path):
    client = Http(fixtures, capabilities=ASKS | TASKS)
    task = {"taskId": client.ask("tools/call", diary.call("purge_later"))["taskId"]}
    asked = wait_for(lambda: client.ask("tasks/get", task).get("inputRequests"), "the question")
    assert client.ask("tasks/get", task)["status"] == "input_required"
    answer = task | {"inputResponses": dict.fromkeys(asked, YES)}
    client.ask("tasks/update", answer, client="another")
    assert client.ask("tasks/get", task)["status"] == "input_required"
    client.ask("tasks/update", answer)
    wait_for(lambda: client.ask("tasks/get", task)["status"] == "completed", "the task's end")
    assert diary.ending() == "purged"
    for version in ERAS:
        Http(fixtures, version, capabilities=ASKS).ask("tools/call", (plain := Diary(tmp_path)).call("purge_later"))
        assert plain.ending() == "kept"


@pytest.mark.skipif("DCC_TEST_PYTHON37" not in os.environ, reason="DCC_TEST_PYTHON37 names no Python 3.7")
def test_on_python_37_an_answer_arrives_and_a_lost_daemon_is_no_consent(stack, diary, tmp_path):
    stack.start_daemon()
    packages = os.pathsep.join(str(ROOT / name) for name in ("bus", "skills", "nodes", "bridges"))
    code, python = "import dcc_mcp_core; dcc_mcp_core.attach().serve_forever()", Path(os.environ["DCC_TEST_PYTHON37"])
    stack.start_script(code, python, PYTHONPATH=packages, DCC_MCP_SKILL_PATHS=ALL_SKILLS)
    client, call = Http(stack, capabilities=ASKS), (first := Diary(tmp_path)).call()
    client.ask("tools/call", answering(call, client.ask("tools/call", call), YES))
    assert first.ending() == "purged"
    assert client.ask("tools/call", diary.call())["resultType"] == "input_required"
    stack.kill_daemon()
    assert diary.ending() == "kept"


def test_a_scripts_mistakes_are_errors():
    with pytest.raises(TypeError, match="yield"):
        bool(confirm("Forgot to yield?"))
    with pytest.raises(ValueError, match="each with a `type`"):
        ask_user("Nested?", {"properties": {"a": {"type": "object"}}})
    with pytest.raises(ValueError, match="timeout_secs"):
        confirm("For ever?", timeout_secs=float("nan"))


@pytest.mark.parametrize("version", ERAS)
def test_a_log_goes_only_to_a_client_that_asked_for_its_level(fixtures, version):
    client, call, meta = Http(fixtures, version), call_of("test_logging_tool"), {}
    assert not client.ask("tools/call", call)["isError"]  # As plain JSON.
    if version == MODERN:
        meta = {"io.modelcontextprotocol/logLevel": "info"}
    else:
        client.ask("logging/setLevel", {"level": "info"})
    *logged, reply = events(client.start("tools/call", call, **meta).getresponse())
    assert [each["params"]["level"] for each in logged] == ["info", "error"] and "result" in reply
    conforms(logged[0], version, "LoggingMessageNotification")
