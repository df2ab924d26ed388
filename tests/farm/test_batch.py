"""The command on its local cluster, with real Blenders."""

import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

from dcc_bridges.farm.work import Work
from dcc_bus.errors import BusError
from farm.support import PATIENCE, hold, runs, script, statuses
from harness import wait_for

pytestmark = pytest.mark.timeout(4 * PATIENCE)

WORKFLOW = """
name: ball
inputs: {out: {type: string}}
steps:
  - {id: add, kind: tool_remote, dcc: blender, tool: create_sphere}
  - {id: export, tool: export_obj, args: {path: "{{inputs.out}}"}}
"""
PRINTING = """
name: printing
inputs: {words: {type: array}, title: {type: string}}
steps:
  - id: each
    kind: foreach
    items: $.inputs.words
    steps: [{id: say, tool: execute_python, args: {code: "print('{{item}}')"}}]
"""


def kinds(report):
    return [row.get("error", {}).get("kind") for row in report["files"]]


def test_saves_each_file_once_and_as_it_was(farm):
    rich, linked, locked, latin = farm.scenes("rich", "linked", "locked", "caf\udce9", kind="rich")
    plain, later = farm.scenes("it's {{file.name}} é", "later")
    later.write_bytes(re.sub(rb"^(BLENDER[^v]*v\d+)\d", rb"\g<1>9", later.read_bytes()))  # 4.5 becomes 4.9.
    rich.chmod(0o640)
    locked.chmod(0o444)
    os.link(linked, linked.with_name("twin.blend"))
    link = plain.with_name("link.blend")
    link.symlink_to(rich)
    command = "create_sphere", "--dcc-type", "blender", "--workers", "2", "--save"

    twin = linked.with_name("twin.blend")
    report = farm.batch(*command, link, plain, rich, plain, linked, twin, locked, latin, later, status=1)
    assert [row["file"] for row in report["files"]] == list(map(str, (rich, plain, linked, locked, latin, later)))
    assert kinds(report) == [None, None, "hard-linked", "read-only", "bad-request", "tool-failed"]
    assert report["files"][-1]["error"]["code"] == "file_too_new"
    assert link.is_symlink() and rich.stat().st_mode & 0o777 == 0o640
    assert plain.read_bytes().startswith(b"BLENDER") and not rich.read_bytes().startswith(b"BLENDER")
    assert not list(farm.folder.glob("**/*.ran")) + list(farm.folder.glob("**/*.drafts"))
    (backup,) = rich.parent.glob("*.blend1")
    assert (backup.name, backup.stat().st_mode & 0o777) == ("rich.blend1", 0o640)
    assert backup.read_bytes() == (farm.folder / "rich.blend").read_bytes()

    assert statuses(farm.batch("blender_primitives__create_sphere", "--save", rich, plain)) == ["skipped"] * 2
    saved, other = farm.read(rich, plain)
    assert (saved["edits"], saved["images"], other["edits"]) == (1, ["//textures/wood.png"], 1)
    assert "The artist's own" in saved["workspaces"]
    assert not farm.leftovers(supervisors=False)
    wait_for(lambda: not farm.leftovers())  # A supervisor exits at its next look.


def test_a_save_keeps_as_many_versions_as_blender_would(farm):
    none, three, blocked = farm.scenes("0", "3", "1")
    for number in "123":
        Path(f"{three}{number}").write_text(number)
    Path(f"{blocked}1").mkdir()
    before, more = three.read_bytes(), "bpy.context.preferences.filepaths.save_version = int(file.stem)"
    assert kinds(farm.batch(*script(more), "--save", none, three, blocked, status=1)) == [None, None, "io-error"]
    assert [each.read_bytes() for each in sorted(three.parent.glob("[03].blend?"))] == [before, b"1", b"2"]
    assert blocked.read_bytes() == before


def test_other_arguments_make_another_batch():
    variants = ({}, True, ""), ({"radius": 3}, True, ""), ({}, False, ""), ({}, True, "again")
    assert len({Work("create_sphere", None, *each).key for each in variants}) == 4


def test_a_bad_file_fails_alone_and_leaves_no_mark(farm):
    names = "first", "raises", "saves", "swaps", "junk", "marks", "clean", "crashes", "hangs", "last"
    more = """
assert not bpy.context.preferences.filepaths.use_scripts_auto_execute and len(bpy.data.objects) == 4
if file.stem == "raises": raise ValueError("No good.")
if file.stem == "saves": bpy.ops.wm.save_mainfile()
if file.stem == "swaps": bpy.ops.wm.read_homefile(use_empty=True)
if file.stem == "marks": bpy.context.preferences.filepaths.use_scripts_auto_execute = True
if file.stem == "crashes": os.abort()
if file.stem == "hangs": time.sleep(600)
"""
    for seconds in ("2", "12", "60"):  # On a loaded machine, good files outlast a short time too.
        files = farm.scenes(*names, kind="rich")
        files[4].write_text("No scene.")
        before = [file.read_bytes() for file in files]
        report = farm.batch(*script(more), "--save", "--timeout-secs", seconds, *files, "absent.blend", status=1)
        if kinds(report).count("timeout") == 1 and "error" not in report:
            break
    rows = dict(zip(names, report["files"], strict=False))
    assert kinds(report) == [None, *["tool-failed"] * 4, None, None, "instance-offline", "timeout", None, "not-found"]
    assert "only --save" in json.dumps(rows["saves"])
    for file, content, row in zip(files, before, report["files"], strict=False):
        assert (file.read_bytes() == content) == (row["status"] == "failed")
    pids = [rows[name]["output"]["context"]["result"] for name in ("first", "marks", "clean")]
    assert pids[0] == pids[1] != pids[2]
    assert not list(farm.folder.glob("**/*.ran"))
    assert not farm.leftovers(supervisors=False)
    wait_for(lambda: not farm.leftovers())  # A supervisor exits at its next look.


def test_a_script_that_writes_its_own_file_is_not_run_again(farm):
    files = farm.scenes("writes", "raises")
    more = """
bpy.ops.wm.save_as_mainfile(filepath=f"{file}.new.blend", copy=True)
os.replace(f"{file}.new.blend", file)
assert file.stem != "raises"
"""
    for _ in range(2):
        report = farm.batch(*script(more), *files, status=1)
        assert (statuses(report), kinds(report)) == (["unknown"] * 2, ["file-changed"] * 2)
        assert list(map(runs, files)) == [1, 1]


def test_the_artist_and_the_batch_never_meet(farm):
    artist = farm.start_blender()
    (file,) = farm.scenes("busy")
    flag, batch = hold(file), farm.begin(*script(), "--save", file)
    wait_for(lambda: runs(file), seconds=PATIENCE)
    assert [row["instance_id"] for row in farm.instances()] == [artist.id]
    assert farm.cli("call", "create_cube", "--dcc-type", "blender").returncode == 0

    assert not [each for each in psutil.Process(batch.pid).net_connections() if each.status == "LISTEN"]

    shutil.copy(farm.folder / "rich.blend", file)  # The artist saves meanwhile.
    flag.unlink()
    assert kinds(farm.end(batch, 1)) == ["file-changed"]
    again = farm.batch(*script(), "--save", "--retry-unknown", file, status=1)
    assert (statuses(again), runs(file)) == (["unknown"], 1)
    assert file.read_bytes() == (farm.folder / "rich.blend").read_bytes()

    good, bad = farm.scenes("good", "bad")
    bad.with_suffix(".obj").touch()
    (farm.folder / "ball.yaml").write_text(WORKFLOW)
    report = farm.batch("ball.yaml", "--json", '{"out": "{{file.folder}}/{{file.stem}}.obj"}', good, bad, status=1)
    assert kinds(report) == [None, "workflow-failed"]
    assert "o Sphere" in good.with_suffix(".obj").read_text()
    assert good.read_bytes() == (farm.folder / "plain.blend").read_bytes()

    bad.with_suffix(".obj").unlink()
    resumed = farm.cli("workflow", "resume", report["files"][1]["error"]["workflow_id"])
    assert resumed.returncode == 1 and "has exited" in resumed.stdout, resumed.stdout
    assert not bad.with_suffix(".obj").exists()
    assert artist.call("blender_scripting__execute_python", code="len(bpy.data.objects)")["context"]["result"] == 4
    assert "export_obj" in farm.cli("stats", "--session-id", report["session_id"]).stdout
    artist.process.kill()


def test_a_batch_goes_on_after_an_interrupt_a_kill_and_the_daemons_death(farm):
    files = farm.scenes("first", "interrupted", "killed", "orphaned")

    def begin_until(file, *options):
        flag, batch = hold(file), farm.begin(*script(), "--save", *options, *files)
        wait_for(lambda: runs(file), seconds=PATIENCE)
        return flag, batch

    flag, batch = begin_until(files[1])
    batch.send_signal(signal.SIGINT)
    assert statuses(farm.end(batch, 130)) == ["done", *["unfinished"] * 3]
    wait_for(lambda: not farm.leftovers())
    flag.unlink()

    flag, batch = begin_until(files[2], "--retry-unknown")
    batch.kill()
    wait_for(lambda: not farm.leftovers())
    flag.unlink()

    flag, batch = begin_until(files[3])
    farm.kill_daemon()
    wait_for(lambda: farm.get("/health"), seconds=PATIENCE)
    flag.unlink()
    assert statuses(farm.end(batch, 1)) == ["skipped", "skipped", "unknown", "done"]
    assert (list(map(runs, files)), farm.edits(*files)) == ([1, 2, 1, 1], [1, 1, 0, 1])


def test_batches_at_once_apply_each_edit_once(farm):
    files = farm.scenes(*"abcd")
    batches = [farm.begin(tool, "--save", *files) for tool in ("create_cube", "create_cube", "create_cone")]
    first, second, other = (farm.end(each)["counts"]["done"] for each in batches)
    assert (first + second, other) == (4, 4)
    assert farm.edits(*files) == [2] * 4


def test_a_name_never_becomes_code_in_a_workflow(farm):
    Work("", PRINTING, {"words": ["a"], "title": "{{file.stem}}"}, False, "").check([])
    with pytest.raises(BusError, match="would run as code"):
        Work("", PRINTING, {"words": ["{{file.stem}}"]}, False, "").check([])

    (skill := farm.folder / "skills" / "printer").mkdir(parents=True)
    (skill / "printing.yaml").write_text(PRINTING)
    metadata = "metadata: {dcc-mcp: {dcc: blender, workflows: printing.yaml}}"
    (skill / "SKILL.md").write_text(f"---\nname: printer\ndescription: Prints.\n{metadata}\n---\n")
    command = "printer/printing", "--json", '{"words": ["{{file.stem}}"]}', *farm.scenes("a")
    report = farm.batch(*command, status=1, DCC_MCP_SKILL_PATHS=str(skill.parent))
    assert statuses(report) == ["unfinished"] and "would run as code" in report["error"]["message"]


@pytest.mark.skipif(not shutil.which("blender"), reason="blender is not installed")
def test_a_plan_for_a_window_runs_headless(farm, monkeypatch):
    monkeypatch.setitem(farm.env, "PATH", os.defpath)  # Debian's Blender takes the first Python on it for its own.
    plan = {"dcc_type": "blender", "executable": shutil.which("blender"), "argv": ["{executable}"]}
    (farm.folder / "plan.json").write_text(json.dumps(plan | {"script_argv": ["--python", "{script}"]}))
    old = farm.folder / "old.blend"
    save = f"import bpy; bpy.ops.wm.save_as_mainfile(filepath={str(old)!r})"
    farm.run(plan["executable"], "--background", "--python-expr", save)
    before, more = old.read_bytes(), "result = bpy.app.background and bpy.app.binary_path"
    report = farm.batch(*script(more), "--launch-plan", "plan.json", "--save", old)
    assert Path(report["files"][0]["output"]["context"]["result"]).samefile(plan["executable"])
    assert b"OBEdit" in old.read_bytes() and b"OBEdit" not in before
    wait_for(lambda: not farm.leftovers())


def test_policy_stops_a_long_list_at_its_first_file(stack, farm):
    stack.start_daemon("--disable-execute-python")
    (file,) = farm.scenes("a")
    listing = "\ufeff" + "\r\n\r\n".join([str(file), *(f"{number}.blend" for number in range(9999))])
    ended = stack.cli("batch", *script(), "--files-from", "-", input=listing, timeout=PATIENCE)
    report = json.loads(ended.stdout)
    assert (ended.returncode, report["error"]["kind"], report["counts"]["unfinished"]) == (1, "policy-denied", 10_000)
    assert not runs(file)


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("execute_python", {"code": "print('{{file.stem}}')"}, "would run as code"),
        ("export_obj", {"path": "/o/{{file.stem}}.obj"}, "would both use"),
        ("export_obj", {"path": "{{file.size}}"}, "has no value"),
        ("blender.1234abcd.create_cube", {}, "DCCs of its own"),
    ],
)
def test_work_that_would_go_wrong_is_refused(tool, arguments, words):
    with pytest.raises(BusError, match=words):
        Work(tool, None, arguments, False, "").check([Path("/x/a.blend"), Path("/y/a.blend")])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["other.yaml", "a.blend"], "another DCC"),
        (["create_cube"], "give scene files"),
    ],
)
def test_mistakes_are_refused_before_anything_starts(stack, arguments, words):
    (stack.folder / "other.yaml").write_text(WORKFLOW.replace("dcc: blender", "dcc: freecad"))
    ended = stack.cli("batch", *arguments)
    assert ended.returncode and words in json.loads(ended.stdout)["error"]["message"]
    assert not stack.daemons()


@pytest.mark.parametrize(("module", "extra"), [("distributed", "farm"), ("bpy", "blender")])
def test_a_missing_extra_names_its_command(stack, module, extra):
    (stack.folder / "a.blend").touch()
    code = f"import sys; sys.modules[{module!r}] = None; from dcc_bridges.cli.main import main; sys.exit(main())"
    ended = stack.run(sys.executable, "-c", code, "batch", "create_cube", "a.blend")
    assert ended.returncode == 1
    assert f"components ensure {extra} --yes" in json.loads(ended.stdout)["error"]["message"]


HANDED_ON = """
name: handed-on
inputs: {out: {type: string}, title: {type: string}}
steps:
  - {id: both, kind: parallel, steps: [{id: export, tool: export_obj, args: {path: "{{inputs.out}}"}}]}
  - {id: name, tool: create_empty, args: {name: "{{inputs.title}}"}}
  - {id: say, tool: execute_python, args: {code: "print('{{steps.%s.context.files_written[0]}}')"}}
"""


@pytest.mark.parametrize("output", ["export.output", "both.output.export"])
def test_a_files_name_does_not_reach_code_through_a_steps_output(output):
    def check(**inputs):
        Work("", HANDED_ON % output, inputs, False, "").check([Path("/a.blend")])

    check(out="/a.obj", title="{{file.stem}}")
    with pytest.raises(BusError, match="`out` would run as code"):
        check(out="{{file.path}}.obj", title="a")
