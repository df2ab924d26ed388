"""`capture replay` and `capture diff`, against real hosts."""

import itertools
import json

import pytest
from typer.testing import CliRunner

from dcc_bridges.cli.traffic import app
from harness import BIN

OLD = "0a1b2c3d"
SCENE = """
import bpy
result = sorted(
    [each.name, each.type, [list(row) for row in each.matrix_basis], [kind.type for kind in each.modifiers],
     [slot.name for slot in each.material_slots], [list(point.co) for point in getattr(each.data, "vertices", ())]]
    for each in bpy.data.objects
)
"""
traces = itertools.count()


def capture(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exception is None or isinstance(done.exception, SystemExit), done.exception
    return done.exit_code, json.loads(done.stdout) if done.stdout else done.stderr


def exchange(url, request, response, status=200, session=None):
    """The four frames of a call, laid out as dcc-mcp-core records them."""
    correlation = {"request_id": "7", "trace_id": f"{next(traces):032x}"}
    legs = [
        ("client_to_gateway", url, None, request),
        ("gateway_to_adapter", "http://127.0.0.1:1/v1/call", None, {"tool_slug": "inner"}),
        ("adapter_to_gateway", "http://127.0.0.1:1/v1/call", 200, {}),
        ("gateway_to_client", url, status, response),
    ]
    for leg, address, code, data in legs:
        http = {"method": "POST", "url": address, "headers": {"x-request-id": "7"}, "status": code}
        body = {"encoding": "json", "data": data, "size_bytes": len(json.dumps(data)), "redacted_paths": []}
        facts = {"schema_version": 1, "session_id": session, "leg": leg, "http": http, "body": body}
        yield json.dumps(
            {"schema_version": 1, "name": "traffic.frame", "correlation": correlation, "attributes": facts}
        )


def mark(name, host=OLD, tool="probe__mark", success=True, **options):
    request = {"tool_slug": f"python.{host}.{tool}", "arguments": {"name": name}, "meta": None}
    return exchange("v1/call", request, {"slug": tool, "output": {"success": success}}, **options)


def save(folder, *exchanges, name="run.jsonl"):
    (folder / name).write_text("".join(f"{line}\n" for line in itertools.chain(*exchanges)))
    return folder / name


@pytest.fixture
def host(shared, in_home):
    in_home(shared)
    already = len(shared.host.call("probe__marks")["context"]["marks"])
    shared.host.marks = lambda: shared.host.call("probe__marks")["context"]["marks"][already:]
    return shared.host


def test_a_blender_build_gives_the_same_scene_on_a_fresh_blender(stack):
    file = stack.folder / "build.db"
    stack.start_daemon("--traffic-capture", f"sqlite:{file}")
    first, agent = stack.start_blender(), {"x-dcc-mcp-agent-session-id": "build"}

    def build(tool, request_id=None, meta=(), **arguments):
        status, body = first.post(tool, arguments, agent, request_id=request_id, **dict(meta))
        assert status == 200 and body["output"].get("success", True), body
        return body["output"]

    for _ in range(2):  # A retry, which must stay one sphere.
        build("create_sphere", "ball", name="Ball", location=[1, 2, 3])
    build("create_cone", name="Mistake")
    build("undo")
    build("create_cone", "oops", name="Another")
    first.post("undo", {"request_id": "oops"}, agent)  # In the replay that edit has another id.
    job = build("create_torus", meta={"dcc": {"async": True}}, name="Ring")
    build("jobs_get_status", job_id=job["job_id"], wait_secs=30)
    calls = [
        {"tool_slug": "create_cube", "arguments": {"name": "Crate"}},
        {"tool_slug": "set_transform", "arguments": {"name": "Crate", "scale": [2, 1, 0.5]}},
    ]
    rpc = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "call", "arguments": {"calls": calls}}}
    answer = stack.post("/mcp", rpc, agent | {"Accept": "application/json, text/event-stream"})[1]
    assert not answer["result"]["isError"], answer
    build("get_object_info", names=["Crate"])
    built = first.call("blender_scripting__execute_python", code=SCENE)["context"]["result"]
    assert {"Ball", "Ring", "Crate"} == {name for name, *_ in built} - {"Camera", "Cube", "Light"}

    fresh = stack.start_blender()
    stack.get("/v1/debug/traffic")
    options = ("--target", f"{stack.url}/mcp", "--session", "build")
    done = stack.run(BIN / "dcc-mcp-server", "capture", "replay", file, *options, "--rebind-instance-id", fresh.id)
    assert done.returncode == 0, done
    assert f"9 requests, with 8 edits, to blender.{fresh.id[:8]}" in done.stderr
    assert fresh.call("blender_scripting__execute_python", code=SCENE)["context"]["result"] == built
    assert first.call("blender_scripting__execute_python", code=SCENE)["context"]["result"] == built


def test_recorded_request_ids_swallow_no_replay_and_refused_calls_stay_refused(stack, in_home):
    file = stack.folder / "run.jsonl"
    stack.start_daemon("--traffic-capture", f"jsonl:{file}", "--disable-execute-python")
    host = stack.start_host()
    for _ in range(2):
        host.post("probe__mark", {"name": "a"}, {"X-Request-Id": "one"})
    host.post("probe__mark", {"name": "b"}, idempotency_key="two")
    assert host.post("probe__execute_python", {"code": "1"})[0] == 403
    stack.get("/v1/debug/traffic")
    kept = stack.folder / "kept.jsonl"
    kept.write_bytes(file.read_bytes())
    in_home(stack)
    for _ in range(2):
        code, report = capture("replay", kept)
        assert (code, report["edits"], report["skipped"]) == (0, 2, {"refused when recorded": 1})
    assert host.call("probe__marks")["context"]["marks"] == ["a", "b"] * 3
    code, report = capture("replay", kept, "--assert", "outputs-equal")
    assert (code, report["mismatch"]["path"]) == (1, "body.output.context.count")
    code, report = capture("replay", kept, "--assert", "outputs-equal", "--rebind-instance-id", stack.start_host().id)
    assert (code, report["compared"]) == (0, 3)


def test_a_replay_sends_only_what_started_and_only_to_the_chosen_host(stack, in_home):
    file = stack.folder / "run.jsonl"
    stack.start_daemon("--traffic-capture", f"jsonl:{file}", "--disable-execute-python")
    artist, fresh = stack.start_host(), stack.start_host()

    def marks(host):
        return host.call("probe__marks")["context"]["marks"]

    def chain(host):
        artist.call("workflow__run_chain", steps=[{"action": host.slug("probe__mark"), "params": {"name": "chained"}}])
        stack.get("/v1/debug/traffic")

    denied = {"tool_slug": artist.slug("probe__execute_python"), "arguments": {"code": "1"}}
    allowed = {"tool_slug": artist.slug("probe__mark"), "arguments": {"name": "batched"}}
    for stop in (False, True):
        stack.post("/v1/call_batch", {"calls": [denied, allowed], "stop_on_error": stop})
    chain(artist)
    (kept := stack.folder / "kept.jsonl").write_bytes(file.read_bytes())
    bystander = stack.start_host()
    chain(bystander)
    in_home(stack)
    code, message = capture("replay", file, "--rebind-instance-id", fresh.id)
    assert code == 2 and f"names the host {bystander.id[:8]}" in message
    code, report = capture("replay", kept, "--rebind-instance-id", fresh.id)
    assert (code, report["edits"], report["failed"], report["skipped"]) == (0, 2, 0, {"refused when recorded": 1})
    assert marks(artist) == marks(fresh) == ["batched", "chained"]

    spec = {"name": "w", "steps": [{"id": "a", "tool": fresh.slug("probe__marks")}]}
    assert stack.post("/v1/workflows", {"spec": spec})[0] == 200
    stack.get("/v1/debug/traffic")
    assert "about a workflow" in capture("replay", file)[1]


def test_a_recording_in_the_peers_layout_replays(host, tmp_path):
    def rpc(name, arguments, answer, is_error=False):
        request = {"method": "tools/call", "params": {"name": name, "arguments": arguments, "_meta": None}}
        result = {"content": [{"type": "text", "text": json.dumps(answer, indent=2)}], "isError": is_error}
        return exchange("/mcp", {"jsonrpc": "2.0", "id": 7, **request}, {"jsonrpc": "2.0", "id": 7, "result": result})

    slug, done = f"python.{OLD}.probe__mark", {"output": {"success": True}}
    file = save(
        tmp_path,
        rpc("search", {"query": "mark"}, {"total": 1, "hits": []}),
        rpc("load_skill", {"skill_name": "probe", "instance_id": OLD}, {"loaded": True}),
        mark("a"),
        mark("b"),
        rpc("call", {"tool_slug": slug, "arguments": {"name": "c"}, "response_format": "json"}, done),
        rpc("call", {"calls": [{"tool_slug": slug, "arguments": {"name": "d"}}]}, {"results": [{"result": done}]}),
        rpc("call", {"tool_slug": f"{slug}x"}, {"error": {"kind": "unknown-slug"}}, is_error=True),
        exchange("v1/call", {"tool_slug": f"python.{OLD}.probe__echo"}, {"error": {"kind": "backend-error"}}, 502),
    )
    code, report = capture("replay", file, "--rebind-instance-id", host.id, "--dry-run")
    assert (code, report["edits"], host.marks()) == (0, 4, [])
    code, report = capture("replay", file, "--rebind-instance-id", host.id)
    assert (code, report["sent"], report["compared"], host.marks()) == (0, 7, 7, list("abcd"))


@pytest.mark.parametrize(
    ("mode", "stopped_at", "marks"),
    [("outputs-equal", "line 1", "a"), ("outputs-compatible", "line 5", "ab"), ("outputs-ignored", None, "abc")],
)
def test_each_mode_stops_at_its_first_mismatch(host, tmp_path, mode, stopped_at, marks):
    file = save(tmp_path, mark("a"), mark("b", success=False), mark("c"))
    code, report = capture("replay", file, "--rebind-instance-id", host.id, "--assert", mode)
    assert (code, report.get("stopped_at"), host.marks()) == (bool(stopped_at), stopped_at, list(marks))


def test_nothing_is_sent_unless_all_of_it_can_be(host, tmp_path):
    rebind = ("--rebind-instance-id", host.id)
    unplaced = exchange("v1/call", {"tool_slug": "probe__mark", "arguments": {"name": "a"}}, {})
    for_maya = exchange("v1/call", {"tool_slug": f"maya.{OLD}.probe__mark"}, {})
    for lines, options, complaint in [
        (mark("b"), (), f"No one live host has the id '{OLD}'"),
        (unplaced, (), "does not say which host"),
        (mark("b", host="ffffffff"), rebind, "OLD=NEW"),
        (mark("b", host=host.id[:8]), (f"--rebind-instance-id={OLD}={host.id}",), "OLD=NEW"),
        (mark("b", tool="workflows_resume"), rebind, "line 5: it is about a workflow"),
        (mark("b", tool="probe__gone"), rebind, "line 5: There is no tool"),
        (for_maya, rebind, "line 5 is for maya"),
        ([next(mark("b"))[:-9]], rebind, "line 5: not a whole traffic frame"),
        (["", '{"name": "traffic.frame"}'], rebind, "line 6: not a whole traffic frame"),
        (["[" * 100_000], rebind, "line 5: not a whole traffic frame"),
        ([], (*rebind, "--session", "none"), "no client's frames of the session 'none'"),
        ([], (*rebind, "--format", "sqlite"), "not a database"),
    ]:
        first = mark("a", host=host.id[:8] if lines is unplaced else OLD)
        code, message = capture("replay", save(tmp_path, first, lines), *options)
        assert (code, host.marks()) == (2, []) and complaint in message
    pairs = [f"--rebind-instance-id={old}={host.id}" for old in (OLD, "ffffffff")]
    assert capture("replay", save(tmp_path, mark("a"), mark("b", host="ffffffff")), *pairs)[0] == 0
    assert host.marks() == ["a", "b"]


def test_diff_ignores_ids_and_names_what_changed(tmp_path):
    before = save(tmp_path, mark("a", session="x"), mark("noise"), mark("b", session="x"), name="before.jsonl")
    after = save(tmp_path, mark("a", "ffffffff"), mark("b", "ffffffff"))
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "saved").write_bytes(after.read_text().replace("\n", "\r\n\r\n").encode(encoding))
        assert capture("diff", before, tmp_path / "saved", "--before-session", "x")[0] == 0
    code, report = capture("diff", before, after)
    assert (code, report["before_frames"], report["after_frames"], report["different"]) == (1, 6, 4, 3)
    changed = {"path": "body.data.arguments.name", "before": '"noise"', "after": '"b"'}
    assert report["differences"][0] == {"before_at": "line 5", "after_at": "line 5", **changed}
    elsewhere = save(tmp_path, mark("a"), mark("b", "ffffffff"), name="two-hosts.jsonl")
    assert capture("diff", after, elsewhere)[1]["differences"][0]["path"] == "body.data.tool_slug"
