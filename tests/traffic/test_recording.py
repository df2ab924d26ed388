"""Recording, on a real daemon."""

import json
import sqlite3
import sys
import threading
from contextlib import closing

import pytest

from dcc_bus.client import Client
from dcc_bus.errors import BusError
from dcc_capture.traffic import config, frames, recorder, sinks
from dcc_capture.traffic.replay import Replay
from harness import BIN, Stack

CONFIG = """
sinks:
  - {kind: jsonl, path: all.jsonl}
  - {kind: sqlite, path: "day-${TIMESTAMP}.db"}
  - {kind: JSONL, path: small.jsonl, max_bytes: "2000"}
  - {kind: admin_live, ring_buffer: 4}
filters:
  include: [{leg: "*gateway*", http.url: "*call*"}, {http.url: v1/search}]
  exclude: [{body.data.query: "private*"}]
redact: [{body.data.arguments.label: "(hidden)"}]
"""


@pytest.fixture(scope="module")
def recording():
    with Stack() as stack:
        (stack.folder / "traffic.yaml").write_text(CONFIG)
        stack.start_daemon(DCC_MCP_TRAFFIC_CONFIG=str(stack.folder / "traffic.yaml"))
        stack.host = stack.start_host()
        yield stack


def written(stack):
    stack.get("/v1/debug/traffic")
    return [json.loads(line)["attributes"] for line in (stack.folder / "all.jsonl").read_text().splitlines()]


def test_every_edge_is_recorded_once_in_every_sink(recording, in_home):
    host, already = recording.host, len(written(recording))

    def echo(text):
        return {"tool_slug": host.slug("probe__echo"), "arguments": {"text": text}}

    recording.post("/v1/call", echo("rest"))
    recording.post(f"/mcp/{host.id}/v1/call", echo("pinned"))
    recording.post(
        f"/v1/dcc/python/instances/{host.id}/call", {"backend_tool": "probe__echo", "params": {"text": "placed"}}
    )
    rpc = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "call", "arguments": echo("mcp")}}
    recording.post("/mcp", rpc, {"Accept": "application/json, text/event-stream"})
    recording.cli("call", host.slug("probe__echo"), "--json", '{"text": "cli"}')
    in_home(recording)
    with Client() as client:
        client.call(**echo("bus"))
    new = written(recording)[already:]
    asked = [(each["via"], each["body"]["data"]["arguments"]["text"]) for each in new[::2]]
    assert asked == [
        *[("rest", text) for text in ("rest", "pinned", "placed")],
        ("mcp",) * 2,
        ("rest", "cli"),
        ("bus",) * 2,
    ]
    assert [(each["leg"], each["http"]["status"]) for each in new[1::2]] == [("gateway_to_client", 200)] * 6

    lines = (recording.folder / "all.jsonl").read_text().splitlines()
    (database,) = recording.folder.glob("day-2*.db")
    with closing(sqlite3.connect(database)) as rows:
        assert [text for (text,) in rows.execute("SELECT envelope_json FROM traffic_frames")] == lines
    live = recording.get("/v1/debug/traffic?limit=3")
    assert (live["total"], live["frames"]) == (4, [json.loads(line) for line in lines[:-4:-1]])
    with closing(recording.connect()) as connection:
        connection.request("GET", "/v1/debug/traffic/export")
        assert connection.getresponse().read().decode().splitlines() == lines[-4:]

    small = recording.folder / "small.jsonl"
    assert list(live["stopped_files"]) == [str(small)] and small.stat().st_size <= 2000
    assert small.read_text().splitlines() == lines[: len(list(frames.read(small)))]
    if sys.platform != "win32":
        assert {path.stat().st_mode & 0o777 for path in (small, *recording.folder.glob("day-*"))} == {0o600}


def test_filters_keep_frames_out(recording):
    already = len(written(recording))
    recording.post("/v1/describe", {"tool_slug": "probe__echo"})
    for query in ("private words", "echo"):
        recording.post("/v1/search", {"query": query})
    asked = [each["body"]["data"] for each in written(recording)[already:] if each["direction"] == "inbound"]
    assert [each["query"] for each in asked] == ["echo"]


def test_no_secret_is_written_and_no_mask_is_replayed(recording, in_home):
    host, token = recording.host, recording.endpoint()["token"]
    headers = {"Authorization": f"Bearer {token}", "x-dcc-mcp-agent-session-id": "secrets"}
    host.post("probe__echo", {"text": f"use {token}"}, headers | {"X-Request-Id": token})
    host.post("probe__mark", {"name": "x", "deep": [[[[[{"api_key": "hush1"}]]]]]}, headers)
    host.post("probe__execute_python", {"code": f"{'pass;' * 5000}password = 'hush2'; result = password"}, headers)
    host.post("probe__place", '{"label": "hush3"}', headers)
    batch = {"calls": [{"tool_slug": host.slug("probe__place"), "params": {"label": "hush4"}}]}
    recording.post("/v1/call_batch", batch, headers)
    host.post("ui_control__act", {"action": "set_text", "control_id": "a", "text": "hush5"}, headers)
    host.post("probe__mark", {"name": "big", "padding": "x" * recorder.MAX_BODY_BYTES}, headers)
    in_home(recording)
    with Client() as client:
        client.call(host.slug("probe__mark"), {"name": "raw", "blob": b"\0"}, agent_context={"session_id": "secrets"})
    host.post("probe__mark", {"name": "plain"}, headers)
    written(recording)
    for path in (*recording.folder.glob("*.jsonl"), *recording.folder.glob("day-*")):
        assert token.encode() not in path.read_bytes() and b"hush" not in path.read_bytes()

    def read():
        return frames.read(recording.folder / "all.jsonl", session="secrets")

    with pytest.raises(BusError, match=r"line \d+: body.data.calls.0.arguments.label was masked"):
        Replay(read())
    partial = Replay(read(), skip_incomplete=True)
    assert [step.params["arguments"] for step in partial.steps] == [{"name": "plain"}]
    assert len(partial.incomplete) == 8


@pytest.mark.skipif(sys.platform != "linux", reason="Needs /dev/full.")
def test_a_full_disk_fails_no_call_and_a_stop_ends_the_recording(stack):
    stack.start_daemon("--traffic-capture", "jsonl:/dev/full")
    for _ in range(2):
        assert stack.post("/v1/search", {"query": "echo"})[0] == 200
        assert "No space left" in stack.get("/v1/debug/traffic")["stopped_files"]["/dev/full"]
    stack.post("/v1/daemon/stop", {})
    stack.daemon.wait()
    stack.start_daemon(PYTHONPROFILEIMPORTTIME="1")
    assert stack.get("/v1/debug/traffic")["enabled"] is False
    imported = (stack.folder / "output.log").read_text().partition("import time:")[2]
    assert "daemon.service" in imported and "dcc_capture.traffic" not in imported


@pytest.mark.parametrize("forced", [False, True])
def test_the_production_profile_blocks_recording_unless_forced(stack, forced):
    file = stack.folder / "run.jsonl"
    switches = {"DCC_MCP_PROD_PROFILE": "1", "DCC_MCP_FORCE_TRAFFIC_CAPTURE": str(int(forced))}
    stack.start_daemon(DCC_MCP_TRAFFIC_CAPTURE=f"jsonl:{file}", **switches)
    assert stack.get("/v1/debug/traffic")["enabled"] is file.exists() is forced


def test_a_stalled_disk_drops_frames_and_the_file_says_so(tmp_path, monkeypatch):
    stalled, freed, write = threading.Event(), threading.Event(), sinks.JsonlFile.write
    monkeypatch.setattr(sinks.JsonlFile, "write", lambda *given: (stalled.set(), freed.wait(), write(*given)))
    writer = recorder.Recorder(config.load("", f"jsonl:{tmp_path}/run.jsonl"), {}, lambda text, _: (text, []))
    call = recorder.Call(1, "v1/search", "rest", None, {})
    writer.note(call, None, b"{}")
    stalled.wait()
    for _ in range(40):
        writer.note(call, None, json.dumps({"query": "x" * (1 << 20)}).encode())
    freed.set()
    writer.window()
    writer.note(call, None, b"{}")
    writer.close()
    with pytest.raises(BusError, match="line 34: the recorder lost 8 frames"):
        Replay(frames.read(tmp_path / "run.jsonl"))


@pytest.mark.parametrize("kind", ["jsonl", "sqlite"])
def test_a_recording_is_appended_to_and_another_file_is_left_alone(tmp_path, kind):
    def record(file):
        writer = recorder.Recorder(config.load("", f"{kind}:{file}"), {}, lambda text, _: (text, []))
        writer.note(recorder.Call(1, "v1/search", "rest", None, {}), None, b"{}")
        writer.close()
        return writer.failures

    assert record(tmp_path / "run") == record(tmp_path / "run") == {}
    assert len(list(frames.read(tmp_path / "run"))) == 2
    (tmp_path / "shot.gltf").write_text('{"asset": {"version": "2.0"}}')
    with closing(sqlite3.connect(tmp_path / "assets.db")) as database:
        database.execute("CREATE TABLE assets (name)")
    for file in (tmp_path / "shot.gltf", tmp_path / "assets.db"):
        before = file.read_bytes(), file.stat().st_mode
        assert "not a" in record(file)[str(file)] and (file.read_bytes(), file.stat().st_mode) == before


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("sinks: [{kind: csv, path: a}]", r"'csv'.*sinks\[0\].kind"),
        ("sinks: [{kind: admin_live}]\nredacts: []", "unknown field `redacts`"),
        ("sinks: [{kind: admin_live}]\nredact: [{arguments.token: x}]", "must start with"),
        ("sinks: [{kind: admin_live}]\nredact: [{body.data.a: x}]\nredact: []", ":3"),
        ("sinks:\n  - {kind: jsonl, path: a, path: b}", ":2"),
        ("sinks: [{kind: jsonl, path: .}]", "not a file"),
        ("enabled: true", "no `sinks`"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(tmp_path, text, complaint):
    (tmp_path / "traffic.yaml").write_text(text)
    with pytest.raises(BusError, match=complaint):
        config.load(str(tmp_path / "traffic.yaml"), "")


def test_an_operator_hears_of_a_bad_setting_before_any_daemon_starts(stack):
    done = stack.run(BIN / "dcc-mcp-server", "gateway", "--daemon", "--traffic-capture", "run.jsonl")
    assert done.returncode == 1 and "jsonl:<path>" in done.stderr and not stack.daemons()


def test_what_a_renamed_ui_control_skill_reads_is_not_recorded(recording, tmp_path):
    (skill := tmp_path / "windows").mkdir()
    (skill / "SKILL.md").write_text(
        "---\nname: windows\ndescription: A copy.\nmetadata: {dcc-mcp: {tools: t.yaml}}\n---\n"
    )
    (skill / "t.yaml").write_text("tools: [{name: snapshot, description: Look., served_by: ui_control}]")
    assert recording.post("/admin/api/skill-paths", {"path": str(tmp_path)})[0] == 200
    status, _ = recording.host.post("windows__snapshot")
    answer, request, *_ = (frame["attributes"]["body"] for frame in recording.get("/v1/debug/traffic")["frames"])
    assert status == 200 and "data" not in answer and "UI control" in request["omission_reason"]
