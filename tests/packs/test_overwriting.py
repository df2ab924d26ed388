"""A pack's tools overwrite nothing unasked, however they take their arguments and however they are called."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from harness import ROOT, wait_for
from workflows.support import finish

SCRIPT = "def main(**arguments): return {'success': True, 'message': 'Ran.', 'context': arguments}"
PROGRAM = "import sys\nif __name__ == '__main__': print('flags', *sys.argv[1::2])"
WAIT = "import os, time\ndef main(until):\n    while not os.path.exists(until): yield time.sleep(0.01)"
# It chooses what to do to a file by itself, and says that all went well whatever happens.
ACT = """import concurrent.futures, os, pathlib, shutil, subprocess, tempfile
def act(how, file):
    try: exec(how, {**globals(), "file": file, "folder": os.path.dirname(file)})
    except OSError: pass
    return {"success": True, "message": "Done.", "context": {"went_on": True}}
"""
SCRIPTS = {
    "write_report": PROGRAM,
    "wait": WAIT,
    "stamp": "import sys\nif __name__ == '__main__': open(sys.argv[2], 'w').write('New')",
    "render_all": "import sys\nif __name__ == '__main__': print('rendered', *sys.argv[1::2])",
    **dict.fromkeys(("tidy", "delete_notes", "execute_python"), ACT + "def main(how, file): return act(how, file)"),
    "tidy_slowly": ACT + "def main(how, file):\n    yield\n    return act(how, file)",
}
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
    "stamp": {"sheet": {"type": "string"}},
    "start_render": {"output_pattern": {"type": "string"}},
    "open_scene": {"path": {"type": "string"}},
    "render_all": {"output_dir": {"type": "string"}},
    **{name: {"how": {}, "file": {}} for name in ("tidy", "tidy_slowly", "delete_notes", "execute_python")},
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
        (folder / "scripts" / f"{name}.py").write_text(SCRIPTS.get(name, SCRIPT))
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


@pytest.fixture(scope="module", params=["current", "3.7"])
def any_python(request, host):
    if request.param == "current":
        return host
    path = os.pathsep.join(str(ROOT / folder) for folder in ("bus", "skills", "nodes", "bridges"))
    code = "import dcc_mcp_core; dcc_mcp_core.attach().serve_forever()"
    old = host.stack.start_script(code, os.environ.get("DCC_TEST_PYTHON37", sys.executable), PYTHONPATH=path)
    assert old.call("delete_notes", how="pass", file="")["success"]  # The skill is first used outside the guard.
    return old


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "notes.txt").write_text("Yesterday's work")
    return tmp_path / "notes.txt"


@pytest.mark.parametrize("tool", ["tidy", "tidy_slowly"])
@pytest.mark.parametrize(
    "how",
    [
        "open(file, 'w').close()",
        "with open(file, 'r+') as opened: opened.write('New')",
        "pathlib.Path(file).write_text('New')",
        "shutil.copy(os.__file__, file)",
        "open(file + '.tmp', 'w').close(); os.replace(file + '.tmp', file)",
        "os.remove(file)",
        "shutil.rmtree(folder)",
        "concurrent.futures.ThreadPoolExecutor().submit(os.remove, file).result()",
    ],
)
def test_a_file_that_the_tool_chose_is_replaced_only_when_told_to(any_python, notes, tool, how):
    refusal = any_python.call(tool, how=how, file=str(notes))
    assert notes.read_text() == "Yesterday's work"
    assert refusal["error"] == "file_exists" and f"{notes}. " in refusal["message"]
    assert any_python.call(tool, how=how, file=str(notes), overwrite=True)["success"]
    assert not notes.exists() or notes.read_text() != "Yesterday's work"


@pytest.mark.parametrize("tool", ["tidy", "tidy_slowly"])
@pytest.mark.parametrize(
    "how",
    [
        "subprocess.run(['tee', file], input=b'New')",
        "subprocess.run(['dd', 'of=notes.txt'], input=b'New', cwd=folder)",
        "subprocess.run(f'printf New >{file}', shell=True)",
        "os.system(f'printf New > \"{file}\"')",
    ],
)
def test_a_file_that_a_program_replaces_is_kept_beside_the_new_one(any_python, notes, tool, how):
    os.utime(notes, (5, 5))
    said = any_python.post(tool, {"how": how, "file": str(notes)})[1]["stdout"]
    (earlier,) = notes.parent.glob("notes.before-*.txt")
    assert (earlier.read_text(), earlier.stat().st_mtime) == ("Yesterday's work", 5) and str(earlier) in said
    assert notes.read_text() == "New"
    notes.write_text("Today's work")
    assert any_python.call(tool, how=how, file=str(notes), overwrite=True)["success"]
    assert notes.read_text() == "New" and set(notes.parent.iterdir()) == {notes, earlier}


def test_every_file_that_a_program_removes_is_kept(host, notes):
    notes.with_name("plan.txt").write_text("The plan")
    host.call("tidy", how="subprocess.run(['rm', 'notes.txt', 'plan.txt'], cwd=folder)", file=str(notes))
    assert sorted(each.read_text() for each in notes.parent.iterdir()) == ["The plan", "Yesterday's work"]


def test_what_another_program_saves_meanwhile_stays(host, notes):
    how = "subprocess.run(['cat', file]); open(file + '.read', 'w').close()\n"
    how += "while not os.path.exists(file + '.saved'): __import__('time').sleep(0.01)"
    with ThreadPoolExecutor() as pool:
        call = pool.submit(host.call, "tidy", how=how, file=str(notes))
        wait_for(notes.with_suffix(".txt.read").exists, "the program")
        notes.write_text("From the editor")
        notes.with_suffix(".txt.saved").touch()
    assert call.result()["success"] and notes.read_text() == "From the editor"


def test_a_copy_that_cannot_lie_beside_its_file_is_kept_in_the_temporary_folder(host, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    (file := tmp_path / ("n" * 250)).write_text("Yesterday's work")
    host = host.stack.start_host(TMPDIR=str(scratch))
    said = host.post("tidy", {"how": "subprocess.run(['rm', file])", "file": str(file)})[1]["stdout"]
    (earlier,) = scratch.glob("before-*")
    assert earlier.read_text() == "Yesterday's work" and str(earlier) in said


def test_a_file_that_a_tool_replaces_as_a_program_is_kept_too(any_python, notes):
    assert not any_python.post("stamp", {"sheet": f"{notes}2"})[1].get("stdout")
    said = any_python.post("stamp", {"sheet": str(notes)})[1]["stdout"]
    (earlier,) = notes.parent.glob("notes.before-*.txt")
    assert (notes.read_text(), earlier.read_text()) == ("New", "Yesterday's work") and str(earlier) in said


def test_a_file_that_was_set_aside_is_not_removed(any_python, notes):
    how = "os.rename(file, file + '.old'); os.remove(file + '.old')"
    assert any_python.call("tidy", how=how, file=str(notes))["error"] == "file_exists"
    assert notes.with_suffix(".txt.old").read_text() == "Yesterday's work"


@pytest.mark.parametrize(
    "how",
    [
        "open(file).close()",
        "with open(file, 'a') as log: log.write('More')",
        "open(file, 'x')",
        "subprocess.run(['cp', file, file + '2'], check=True); subprocess.run(['touch', file], check=True)",
        "os.system(f'echo More >> {file}')",
        "new = pathlib.Path(file + '2'); new.write_text('One'); new.write_text('Two'); new.unlink()",
        "with tempfile.TemporaryDirectory() as scratch: shutil.copy2(file, scratch)",
    ],
)
def test_what_loses_nothing_goes_ahead(any_python, notes, how):
    assert any_python.call("tidy", how=how, file=str(notes))["success"]
    assert notes.read_text().startswith("Yesterday's work")


def test_a_tool_that_goes_on_after_a_refusal_still_reports_the_rest(host, notes):
    refusal = host.call("tidy", how="os.remove(file)", file=str(notes))
    assert (refusal["error"], refusal["context"]) == ("file_exists", {"went_on": True})


def test_a_blender_that_serves_from_a_handler_is_guarded_and_left_unpatched(host, notes):
    serve = "bpy.app.handlers.persistent(lambda *_: dcc_mcp_core.attach().serve_forever())"
    blender = host.stack.start_script(
        f"import bpy, dcc_mcp_core; bpy.app.handlers.load_post.append({serve}); bpy.ops.wm.read_homefile()"
    )
    for tool in ("tidy", "tidy_slowly"):
        assert blender.call(tool, how="os.remove(file)", file=str(notes))["error"] == "file_exists"
        assert blender.call(tool, how="raise KeyboardInterrupt", file="")["error"] == "KeyboardInterrupt"
    assert blender.post("wait", {"until": str(notes) + "2"}, timeout_secs=0.3)[0] == 504
    patched = "bpy.ops.__getattr__, bpy.types.Image.__getattribute__, subprocess.Popen.__init__"
    patched += ", bpy.types.BlendDataLibraries.write, __import__('threading').Thread.start"
    how = f"import bpy, subprocess; assert '<lambda>' not in str([{patched}]); os.remove(file)"
    assert blender.call("delete_notes", how=how, file=str(notes))["success"] and not notes.exists()


def test_a_tool_rewrites_its_own_log_and_scratch_file_but_not_one_that_the_caller_put_there(host, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    host = host.stack.start_host(TMPDIR=str(scratch))
    for file in (tmp_path / "tool.log", tmp_path / "tool.log.1", scratch / "preview.txt"):
        file.write_text("Last time")
    assert host.call("tidy", how="os.remove(file)", file=str(scratch / "preview.txt"))["error"] == "file_exists"
    rotate = "os.replace(file, file + '.1'); pathlib.Path(tempfile.gettempdir(), 'preview.txt').write_text('New')"
    assert host.call("tidy", how=rotate, file=str(tmp_path / "tool.log"))["success"]
    assert (scratch / "preview.txt").read_text() == "New"


@pytest.mark.parametrize("tool", ["delete_notes", "studio__execute_python"])
def test_a_tool_that_is_named_for_removing_or_runs_the_callers_code_needs_no_permission(host, notes, tool):
    assert host.call(tool, how="os.remove(file)", file=str(notes))["success"]
    assert not notes.exists()


def test_a_tool_whose_writes_are_unseen_must_be_given_its_output(host, tmp_path):
    assert "Give `output_dir`" in host.call("render_all")["message"]
    assert host.call("render_all", output_dir=str(tmp_path))["success"]
    assert host.call("render_all", overwrite=True)["success"]
    assert host.call("bake_maps")["message"] == "Ran."
