"""The routes that change something, and the operator's settings."""

import json

import psutil
import pytest

from harness import wait_for

API = "/admin/api"


def test_an_added_skill_path_reaches_running_and_later_hosts(stack, tmp_path):
    (skill := tmp_path / "extra" / "scripts").mkdir(parents=True)
    (skill.parent / "SKILL.md").write_text("---\nname: extra\ndescription: Added.\n---\n")
    (skill / "answer.py").write_text("def main():\n    return 42\n")
    host = stack.start_host()
    assert host.post("extra__answer")[0] == 404
    for bad in ("relative", str(tmp_path / "absent"), f"{tmp_path}\n/", "/\0"):
        status, body = stack.post(f"{API}/skill-paths", {"path": bad})
        assert status == 400 and "path" in body["error"]["message"]
    _, added = stack.post(f"{API}/skill-paths", {"path": f"{tmp_path}/"})
    assert (added["path"], added["source"], added["skill_count"]) == (str(tmp_path), "admin", 1)
    later = stack.start_host()
    assert [each.post("extra__answer")[0] for each in (host, later)] == [200, 200]
    assert stack.request("DELETE", f"{API}/skill-paths/{added['id']}")[0] == 200
    assert host.post("extra__answer")[0] == 404
    audited = stack.get(f"{API}/calls?skill=admin&status=success")["calls"]
    assert [row["tool"] for row in audited] == ["admin__remove_skill_path", "admin__add_skill_path"]

    later.process.kill()
    (gone,) = wait_for(lambda: stack.get(f"{API}/deregistered")["instances"])
    assert (gone["instance_id"], gone["reason"]) == (later.id, "host-died")


def test_a_read_only_gateway_at_another_path_changes_nothing(stack, tmp_path):
    stack.start_daemon("--read-only", "--admin-path", "studio/ops/")
    assert stack.request("GET", f"{API}/health")[0] == 404
    assert stack.post("/studio/ops/api/skill-paths", {"path": str(tmp_path)})[0] == 403
    assert stack.get("/studio/ops/api/skill-paths")["paths"] == []
    governance = stack.get("/studio/ops/api/governance")
    assert governance["policy"]["read_only"] and governance["refusals"]["calls"][0]["tool"] == "admin__add_skill_path"
    assert "--admin-path" in stack.cli("gateway", "daemon", "restart", "--admin-path", "/v1").stdout


def test_no_admin_leaves_only_reading_and_statistics_start_no_process(stack, tmp_path):
    daemon = psutil.Process(stack.start_daemon("--no-admin").pid)
    assert [stack.request("GET", path)[0] for path in ("/admin", f"{API}/calls")] == [404, 404]
    assert stack.post("/v1/debug/skill-paths", {"path": str(tmp_path)})[0] == 405
    assert stack.get("/v1/debug/stats")["total_calls"] == 0
    assert daemon.children() == []


@pytest.mark.parametrize("name", ["audit.jsonl", "traces.jsonl"])
def test_audit_files_hold_the_latest_rows(stack, tmp_path, name):
    (tmp_path / name).write_text('{"arguments": {"text": "earlier"}}\n{"cut off')
    stack.start_daemon(DCC_MCP_GATEWAY_AUDIT_DIR=str(tmp_path), DCC_MCP_GATEWAY_AUDIT_MAX_ROWS="10")

    def texts_after(*texts):
        for text in texts:
            stack.post("/v1/call", {"tool_slug": "nothing", "arguments": {"text": text, "password": "hunter2"}})
        wait_for(lambda: f'"{texts[-1]}"' in (tmp_path / name).read_text())
        return [json.loads(line)["arguments"]["text"] for line in (tmp_path / name).read_text().splitlines()]

    assert texts_after("a", "b") == ["earlier", "a", "b"]
    latest = texts_after(*"cdefghijklmnopqrstuvwxyz")
    assert 9 <= len(latest) <= 10 and "qrstuvwxyz".endswith("".join(latest))
    assert "hunter2" not in (tmp_path / name).read_text()


def test_undo_takes_back_only_the_call_that_is_named(stack):
    blender = stack.start_blender()

    def add(name, agent):
        code = f"import bpy; bpy.context.collection.objects.link(bpy.data.objects.new({name!r}, None))"
        return blender.post("blender_scripting__execute_python", {"code": code}, agent_context={"agent_id": agent})[1]

    def undo(answer):
        return stack.post(f"{API}/calls/{answer['request_id']}/undo", {})[1]["output"]["success"]

    def offered(*answers):
        return [stack.get(f"{API}/calls/{each['request_id']}")["undoable"] for each in answers]

    kept, first, second, third = add("Kept", "a"), add("First", "a"), add("Second", "b"), add("Third", "b")
    assert offered(kept, first, second, third) == [False, False, False, True]
    assert blender.post("undo", agent_context={"agent_id": "b"})[1]["output"]["success"]
    assert offered(kept, first, second, third) == [False, False, True, False]
    shown = stack.get(f"{API}/calls/{first['request_id']}")
    assert shown["steps"][0]["changes"]["added"] == {"objects": ["First"]}
    assert [undo(first), undo(second), undo(first), undo(first)] == [False, True, True, False]
    assert offered(kept, first) == [True, False]
    failing = {"tool_slug": blender.slug("blender_scripting__execute_python"), "arguments": {"code": "1 / 0"}}
    for calls in ([failing], [{"tool_slug": blender.slug("create_cube"), "arguments": {}}, failing, failing]):
        _, batch = stack.post("/v1/call_batch", {"calls": calls, "atomic": True})
        assert batch["rollback"]["rolled_back"] and offered(kept, batch) == [True, False]
    listing = blender.post("blender_scene__get_scene_info")[1]
    assert [name in json.dumps(listing) for name in ("Kept", "First", "Second")] == [True, False, False]
    assert stack.post(f"{API}/calls/{listing['request_id']}/undo", {})[0] == 409
