"""A pack's tools overwrite nothing unasked, however they take their arguments and however they are called."""

import pytest
import yaml

SCRIPT = "def main(**arguments): return {'success': True, 'message': 'Ran.', 'context': arguments}"
PROGRAM = "import sys\nif __name__ == '__main__': print('flags', *sys.argv[1::2])"
CLOSED = {"type": "object", "additionalProperties": False}
ARGUMENTS = {
    "export_mesh": {"path": {"type": "string"}},
    "bake_maps": {"output_dir": {"type": "string"}},
    "import_mesh": {"path": {"type": "string"}},
    "set_output": {"output_path": {"type": "string"}},
    "save_pose": {"path": {"type": "string"}, "overwrite": {"type": "boolean", "default": True}},
    "write_report": {"path": {"type": "string"}},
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
        (folder / "scripts" / f"{name}.py").write_text(PROGRAM if name == "write_report" else SCRIPT)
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


def test_a_tools_own_permission_is_false_unless_given(host, taken):
    assert host.call("save_pose", path=taken)["context"]["overwrite"] is False
    assert host.call("save_pose", path=taken, overwrite=True)["context"]["overwrite"] is True


def test_tools_that_read_or_only_store_a_path_are_left_alone(host, taken):
    assert host.call("import_mesh", path=taken)["success"]
    assert host.call("set_output", output_path=taken)["success"]


def test_a_batch_is_guarded(host, taken):
    slug = host.slug("studio__export_mesh")
    calls = [{"tool_slug": slug, "arguments": {"path": taken, "overwrite": allowed}} for allowed in (True, False)]
    _, answer = host.stack.post("/v1/call_batch", {"calls": calls})
    assert [each["result"]["output"].get("error") for each in answer["results"]] == [None, "file_exists"]
