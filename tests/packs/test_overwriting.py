"""A pack's tools overwrite nothing unasked, however they take their arguments and however they are called."""

import pytest
import yaml

from harness import wait_for
from workflows.support import finish

SCRIPT = "def main(**arguments): return {'success': True, 'message': 'Ran.', 'context': arguments}"
PROGRAM = "import sys\nif __name__ == '__main__': print('flags', *sys.argv[1::2])"
WAIT = "import os, time\ndef main(until):\n    while not os.path.exists(until): yield time.sleep(0.01)"
CLOSED = {"type": "object", "additionalProperties": False}
ARGUMENTS = {
    "export_mesh": {"path": {"type": "string"}},
    "bake_maps": {"output_dir": {"type": "string"}},
    "import_mesh": {"path": {"type": "string"}},
    "set_output": {"output_path": {"type": "string"}},
    "save_pose": {"path": {"type": "string"}, "overwrite": {"type": "boolean", "default": True}},
    "save_clip": {"path": {"type": "string"}, "overwrite": {"type": "boolean"}},
    "open_file": {"force": {"type": "boolean", "default": True}},
    "wait": {"until": {"type": "string"}},
    "write_report": {"path": {"type": "string"}},
    "start_render": {"output_pattern": {"type": "string"}},
    "open_scene": {"path": {"type": "string"}},
}


@pytest.fixture(scope="module")
def host(shared):
    folder = shared.home / "marketplace" / "any" / "studio" / "1" / "studio"
    (folder / "scripts").mkdir(parents=True)
    header = "name: studio\ndescription: Writes files.\nmetadata: {dcc-mcp: {tools: tools.yaml}}"
    (folder / "SKILL.md").write_text(f"---\n{header}\n---")
    tools = [
        {"name": name, "description": name, "input_schema": {**CLOSED, "properties": known}}
        for name, known in ARGUMENTS.items()
    ]
    (folder / "tools.yaml").write_text(yaml.safe_dump({"tools": tools}))
    for name in ARGUMENTS:
        (folder / "scripts" / f"{name}.py").write_text({"write_report": PROGRAM, "wait": WAIT}.get(name, SCRIPT))
    record = '{"folder": "1", "version": "1", "sha256": "", "skills": ["studio"], "packages": []}'
    (folder.parent.parent / "pack.json").write_text(record)
    return shared.start_host()


@pytest.fixture
def taken(tmp_path):
    (tmp_path / "chair.obj").touch()
    return str(tmp_path / "chair.obj")


def test_the_permission_is_described_checked_and_kept_from_the_script(host, taken):
    _, described = host.stack.post("/v1/describe", {"tool_slug": host.slug("studio__export_mesh")})
    assert described["tool"]["inputSchema"]["properties"]["overwrite"]["default"] is False
    for path in (taken, taken.removesuffix(".obj")):
        assert taken in host.call("export_mesh", path=path, overwrite=False)["message"]
    assert host.call("export_mesh", path=taken, overwrite=True)["context"] == {"path": taken}
    assert host.call("export_mesh", path=taken + "2")["success"]


def test_a_program_is_guarded_and_gets_no_new_flag(host, taken):
    assert host.call("write_report", path=taken)["error"] == "file_exists"
    assert host.call("write_report", path=taken, overwrite=True)["message"] == "flags --path"


def test_a_folder_is_refused_once_it_holds_anything(host, tmp_path):
    assert host.call("bake_maps", output_dir=str(tmp_path))["success"]
    (tmp_path / "ao.png").touch()
    assert host.call("bake_maps", output_dir=str(tmp_path))["error"] == "file_exists"


@pytest.mark.parametrize(
    ("tool", "argument", "name", "beside"),
    [
        ("export_mesh", "path", "chair.obj", "chair.mtl"),
        ("start_render", "output_pattern", "a_####", "a_0012.png"),
        ("start_render", "output_pattern", "a_##.exr", "a_12.exr"),
    ],
)
def test_files_whose_names_follow_from_the_path_are_guarded(host, tmp_path, tool, argument, name, beside):
    (tmp_path / "a_notes.txt").touch()
    assert host.call(tool, **{argument: str(tmp_path / name)})["success"]
    (tmp_path / beside).touch()
    assert beside in host.call(tool, **{argument: str(tmp_path / name)})["message"]


def test_a_host_that_cannot_tell_of_unsaved_work_keeps_its_scene(host, taken):
    assert host.call("open_scene", path=taken)["error"] == "unsaved_work"
    assert host.call("open_scene", path=taken, discard_unsaved=True)["success"]


def test_a_tools_own_permission_is_false_unless_given(host, taken):
    assert host.call("save_pose", path=taken)["context"]["overwrite"] is False
    assert host.call("save_pose", path=taken, overwrite=True)["context"]["overwrite"] is True
    assert host.call("save_clip", path=taken)["context"]["overwrite"] is False
    assert host.call("open_file")["context"] == {"force": False}


def test_tools_that_read_or_only_store_a_path_are_left_alone(host, taken):
    assert host.call("import_mesh", path=taken)["success"]
    assert host.call("set_output", output_path=taken)["success"]


def test_a_batch_is_guarded(host, taken):
    slug = host.slug("studio__export_mesh")
    calls = [{"tool_slug": slug, "arguments": {"path": taken, "overwrite": allowed}} for allowed in (True, False)]
    _, answer = host.stack.post("/v1/call_batch", {"calls": calls})
    assert [each["result"]["output"].get("error") for each in answer["results"]] == [None, "file_exists"]


def test_a_workflow_is_guarded(host, taken):
    allowed = {"id": "allowed", "tool": "export_mesh", "args": {"path": taken, "overwrite": True}}
    state = finish(host.stack, allowed, {"id": "unasked", "tool": "export_mesh", "args": {"path": taken}})
    assert [step["status"] for step in state["steps"].values()] == ["completed", "failed"]
    assert f"could replace {taken}" in state["error"]["message"]


def test_a_job_that_the_next_daemon_plans_again_is_guarded(host, taken, tmp_path):
    def start(tool, **arguments):
        return "/v1/jobs/" + host.post(tool, arguments, dcc={"async": True})[1]["output"]["job_id"]

    stack, release = host.stack, tmp_path / "release"
    start("wait", until=str(release))
    jobs = start("export_mesh", path=taken), start("export_mesh", path=taken, overwrite=True)
    assert [stack.get(job)["status"] for job in jobs] == ["pending"] * 2
    stack.kill_daemon()
    release.touch()
    unasked, allowed = (wait_for(lambda job=job: stack.get(job).get("result")) for job in jobs)
    assert (unasked["error"], allowed["context"]) == ("file_exists", {"path": taken})
