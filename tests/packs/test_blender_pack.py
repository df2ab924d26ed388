"""The published Blender pack, fetched by our own command and run in real Blender."""

import re
from pathlib import Path

import pytest

SHA256 = "5dd6f5add8fe345ca5af81687d2db423f2783b124b9d41f885fe093ea37e2967"
NAMES = """
import bpy, pathlib
D, S, TMP = bpy.data, bpy.context.scene, pathlib.Path(TMP)
O, M, cube = D.objects, D.materials, D.objects.get("Cube")
near = lambda values, *wanted: all(abs(a - b) < 1e-3 for a, b in zip(values, wanted, strict=True))
keys = lambda owner: sorted({key.co.x for c in owner.animation_data.action.fcurves for key in c.keyframe_points})
shader = lambda name: M[name].node_tree.nodes["Principled BSDF"]
bpy.context.view_layer.update()
"""
# Before an edit, what the check looks at may not exist.
CHECK = """
try:
    result = bool({})
except (AttributeError, LookupError, FileNotFoundError) as error:
    result = repr(error)
"""


def read_table():
    text = re.sub(r"(?m)^#.*", "", Path(__file__).with_name("blender_calls.txt").read_text())
    _, *parts = re.split(r"(?m)^\[(.+)\]$", text)
    return {skill: lines.strip().splitlines() for skill, lines in zip(parts[::2], parts[1::2], strict=True)}


TABLE = read_table()


@pytest.fixture(scope="module")
def blender(shared):
    """The pack is added while Blender runs."""
    host = shared.start_blender()
    host.pack = shared.market("add-pack", "dcc-mcp-blender==0.2.26", "--dcc", "blender", "--sha256", SHA256)
    return host


def run(blender, code, **names):
    output = blender.call("referee__evaluate", code=NAMES + code, names={"TMP": "", **names})
    assert output["success"], output
    return output["context"]["result"]


def test_the_table_covers_100_tools_of_25_skills():
    tools = {(skill, line.partition("(")[0]) for skill, lines in TABLE.items() for line in lines if line[0] != "!"}
    assert len(tools) >= 100 and len({skill for skill, _ in tools}) >= 25


def test_every_skill_loads(blender):
    assert (len(blender.pack["skills"]), blender.stack.load_all(blender.pack)) == (40, 343)


def test_every_script_imports_without_the_adapters_server(blender):
    errors = blender.call("referee__import_scripts", pack=blender.pack["path"])["context"]["errors"]
    assert len(errors) == 343
    assert {script: error for script, error in errors.items() if error} == {}
    assert not run(blender, "import sys; result = 'dcc_mcp_blender.server' in sys.modules")


@pytest.mark.parametrize("skill", TABLE)
def test_tools_have_their_effect(blender, skill, tmp_path):
    def holds(check, answer=None):
        return run(blender, CHECK.format(check), TMP=str(tmp_path), r=answer)

    def call(tool, arguments):
        output = blender.call(f"blender_{skill.replace('-', '_')}__{tool}", **arguments)
        assert output["success"], output
        return output["context"]

    run(blender, "bpy.ops.wm.read_homefile()")
    for line in TABLE[skill]:
        print(line)
        if line[0] == "!":
            run(blender, line[2:], TMP=str(tmp_path))
            continue
        tool, arguments, kind, check = re.fullmatch(r"(\w+)(\(.*\)) (->|=>|\?\?) (.+)", line).groups()
        arguments = eval("dict" + arguments, {"TMP": tmp_path})
        if kind == "??":
            blender.call("referee__mark")
            answer = call(tool, arguments)
            assert blender.call("undo")["success"], "The question changed the scene"
            assert holds(check, answer) is True, answer
            continue
        assert holds(check) is not True, "The check holds without the call"
        if kind == "->":
            call(tool, arguments)
            undone = blender.call("undo")
            assert undone["success"], undone
            assert holds(check) is not True, "The undo left the edit in place"
        call(tool, arguments)
        assert holds(check) is True


@pytest.mark.parametrize(("tool", "name"), [("export_obj", "taken.obj"), ("save_blend", "taken.blend")])
def test_a_file_is_replaced_only_when_told_to(blender, tmp_path, tool, name):
    run(blender, "bpy.ops.wm.read_homefile()")
    file, tool = tmp_path / name, f"blender_geometry__{tool}"
    file.write_bytes(b"Yesterday's work")
    assert blender.call(tool, path=str(file))["error"] == "file_exists"
    assert file.read_bytes() == b"Yesterday's work"
    assert blender.call(tool, path=str(file), overwrite=True)["success"]
    assert file.read_bytes() != b"Yesterday's work"


def test_the_open_file_and_its_folder_are_guarded_too(blender, tmp_path):
    run(blender, "bpy.ops.wm.read_homefile()")
    assert blender.call("blender_scene__save_scene", filepath=str(tmp_path / "shot.blend"))["success"]
    assert blender.call("blender_scene__save_scene")["error"] == "file_exists"
    assert blender.call("blender_scene__save_scene", filepath="//shot.blend")["error"] == "file_exists"
    run(blender, "cube.location.x = 3")
    assert blender.call("blender_scene__new_scene")["error"] == "unsaved_work"
    assert blender.call("blender_scene__save_scene", overwrite=True)["success"]
    assert blender.call("blender_scene__new_scene")["success"]


def test_a_short_name_runs_what_it_ran_without_the_pack(blender):
    status, answer = blender.stack.post("/v1/call", {"tool_slug": "create_sphere", "arguments": {"radius": 2}})
    assert status == 200 and answer["slug"].endswith("blender_primitives__create_sphere"), answer
