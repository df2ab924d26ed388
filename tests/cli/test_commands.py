import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
import toon_format
from hypothesis import given, settings
from hypothesis import strategies as st

from dcc_bridges.cli.app import COMMANDS
from dcc_bridges.cli.terminal import printable
from dcc_bus import __version__
from harness import BIN


def on_a_terminal(stack, *arguments):
    screen, terminal = pty.openpty()
    process = stack.begin(*arguments, stdout=terminal, stderr=terminal, TERM="xterm")
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as reader:
        while chunk := reader.read(4096):
            shown += chunk
    return process.wait(), shown.decode()


def test_list_search_and_describe_lead_to_a_tool(shared):
    assert [row["instance_id"] for row in shared.answer("list")["instances"]] == [shared.host.id]
    assert shared.answer("list", "--dcc-type", "maya")["instances"] == []
    hits = shared.answer("search", "return", "the", "given", "text", "--limit", "2")["hits"]
    assert len(hits) == 2 and hits[0]["tool_slug"] == shared.host.slug("probe__echo")
    assert shared.answer("search", "-q", "echo", "--exclude-tag", "test")["hits"] == []
    assert shared.answer("describe", hits[0]["tool_slug"])["tool"]["inputSchema"]["required"] == ["text"]


def test_skills_are_loaded_and_read_again(shared):
    assert "probe__echo" in shared.answer("load-skill", "probe", "--dcc-type", "python")["registered_tools"]
    assert shared.error("load-skill", "prbe")["candidates"] == ["probe"]
    assert shared.answer("reload-skills")["instances"][0]["ok"]
    assert shared.error("reload-skills", "--dcc-type", "maya")["kind"] == "not-found"


def test_global_options_go_before_or_after_the_command(shared):
    whole = shared.answer("describe", "echo")
    assert toon_format.decode(shared.cli("--output", "toon", "describe", "echo").stdout) == whole
    lines = shared.cli("describe", "echo", "--output", "ndjson", "--require-gateway").stdout.splitlines()
    assert [json.loads(line) for line in lines] == [whole]
    assert shared.cli("gateway", "daemon", "status", "--output", "ndjson").stdout.count("\n") == 1
    assert shared.answer("--base-url", shared.url, "health", DCC_MCP_BASE_URL="not an address")["ok"]
    assert shared.cli("--version").stdout == f"dcc-mcp-cli {__version__}\n"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("list", "available"),
        ("search begin errand --kind all", r"Begin an errand. [bold]\x1b[2J"),
        ("describe errands__begin", r"\x1b[2J"),
        ("describe place", "number[3]"),
        ("describe errands --skill", r"\x1b[2J"),
        ("load-skill probe", "Loaded probe"),
        ('call echo --json {"text":"\\u001b[2J\\u009b\\r"}', r"\x1b[2J\x9b\r"),
        ("call count_async --wait", "100% 5/5"),
        ("wait-ready", "is ready"),
        ("stats", "Calls: "),
        ("smoke", "4 tools"),
        ("gateway status", "The daemon is running"),
    ],
)
def test_a_terminal_gets_words_and_no_control_characters_from_tools(shared, command, expected):
    status, shown = on_a_terminal(shared, *command.split())
    assert status == 0 and expected in shown, shown
    assert "\x1b[2J" not in shown and not shown.startswith("{")


@given(st.text())
@settings(derandomize=True, database=None)
def test_printable_text_has_no_controls_but_tab_and_newline(text):
    assert not [each for each in printable(text) if each not in "\t\n" and (each < " " or "\x7f" <= each <= "\x9f")]


def test_a_person_gets_errors_on_stderr_and_a_program_on_stdout(shared):
    done = shared.cli("--output", "human", "describe", "ecko")
    assert (done.returncode, done.stdout) == (1, "") and "Did you mean" in done.stderr
    assert shared.error("describe", "ecko")["kind"] == "unknown-slug"
    assert "Did you mean 'list'?" in shared.error("lst", status=2)["message"]


def test_text_survives_an_ascii_locale(shared):
    arguments = "call", "echo", "--json", '{"text": "球体🎬"}'
    assert shared.answer(*arguments, PYTHONIOENCODING="ascii")["output"]["context"]["text"] == "球体🎬"
    assert shared.cli(*arguments, "--output", "human", PYTHONIOENCODING="ascii").returncode == 0


def test_a_closed_pipe_ends_the_command_quietly(shared):
    reader, writer = os.pipe()
    os.close(reader)
    for output in ("json", "human"):
        process = shared.begin("list", "--output", output, stdout=writer)
        assert process.communicate()[1] == "" and process.returncode != 0
    os.close(writer)


def test_stats_filter_by_session_tool_and_status(shared):
    shared.answer("--agent-session-id", "shot-7", "call", "echo", "--json", '{"text": "a"}')
    shared.error("call", "place", "--json", '{"count": "many"}', DCC_MCP_AGENT_SESSION_ID="shot-7")
    session = "stats", "--range", "1h", "--session-id", "shot-7"
    assert shared.answer(*session, "--dcc-type", "python", "--skill", "probe")["total_calls"] == 2
    assert shared.answer(*session, "--status", "failure")["top_tools"] == [{"name": "probe__place", "count": 1}]
    assert shared.answer(*session, "--tool", "echo", "--instance-id", shared.host.id[:8])["total_calls"] == 1


def test_wait_ready_waits_for_a_host_and_gives_up_without_one(stack):
    assert stack.error("wait-ready", "--timeout-secs", "0.2")["kind"] == "timeout"
    assert "skill_catalog" in stack.error("wait-ready", "--require", "coffee", status=2)["message"]
    waiting = stack.begin("wait-ready", "--dcc-type", "python", "--require", "skill_catalog,host_execution_bridge")
    host = stack.start_host()
    assert json.loads(waiting.communicate()[0])["instance"]["instance_id"] == host.id


def test_ctrl_d_at_a_question_is_an_interruption(shared):
    leader, follower = pty.openpty()
    os.write(leader, b"\x04")
    command = [BIN / "dcc-mcp-cli", "selftest"]
    done = subprocess.run(command, env=shared.env, stdin=follower, stdout=subprocess.PIPE, stderr=follower, timeout=60)
    os.close(leader)
    os.close(follower)
    assert (done.returncode, json.loads(done.stdout)["error"]["kind"]) == (130, "interrupted")


def test_the_help_lists_every_command_and_shows_examples(shared):
    overview = shared.cli("--help").stdout
    assert all(name in overview for name in COMMANDS)
    assert "dcc-mcp-cli call create_sphere --json" in shared.cli("call", "-h").stdout


@pytest.mark.parametrize("output", ["json", "human"])
def test_a_call_imports_nothing_heavy(shared, output):
    command = [sys.executable, "-X", "importtime", BIN / "dcc-mcp-cli", "call", "marks", "--output", output]
    log = subprocess.run(command, env=shared.env, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "typer" in imported and not imported & {"zmq", "aiohttp", "msgspec", "rich", "psutil", "asyncio", "pydantic"}
