"""The published Blender pack, fetched by our own command and run in real Blender."""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import ATTACH, wait_for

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


SHOT = """
S.render.engine, S.cycles.samples, S.cycles.use_denoising = "CYCLES", 1, False
S.render.resolution_x = S.render.resolution_y = 8
S.render.filepath = "//out"
bpy.ops.wm.save_as_mainfile(filepath=str(TMP / "shot.blend"))
"""
FILE_OUTPUT = """
S.use_nodes = True
node = S.node_tree.nodes.new("CompositorNodeOutputFile")
node.base_path = str(TMP / "comp")
S.node_tree.links.new(S.node_tree.nodes["Render Layers"].outputs[0], node.inputs[0])
"""
TEXTURE = """
made = D.images.new("made", 4, 4); made.filepath_raw = str(TMP / "wood.png"); made.save(); D.images.remove(made)
tree = M["Material"].node_tree
node = tree.nodes.new("ShaderNodeTexImage")
node.image = D.images.load(str(TMP / "wood.png"))
tree.links.new(node.outputs[0], shader("Material").inputs[0])
"""
PACKED = TEXTURE + "node.image.pack()"
PARTICLES = "cube.modifiers.new('Dust', 'PARTICLE_SYSTEM').particle_system.point_cache.use_disk_cache = True\n"
BAKED = PARTICLES + "cube.particle_systems[0].point_cache.frame_end = S.frame_end = 3; bpy.ops.ptcache.bake_all()"
UNPACK, BATCH = "material_library__unpack_image", "interchange__batch_export"
# Each has the scene, the tool, its arguments with TMP for the folder, and the file that it chooses.
CHOSEN = [
    ("", "render__render_scene", {}, "out.png"),
    ("S.render.filepath = '//out.jpg'", "render__render_scene", {}, "out.png"),
    ("S.render.filepath = '//'", "render__render_scene", {}, ".png"),
    (FILE_OUTPUT, "render__render_scene", {"write_still": False}, "comp/Image0001.png"),
    (PACKED, UNPACK, {"image_name": "wood.png", "method": "WRITE_ORIGINAL"}, "wood.png"),
    (PACKED, UNPACK, {"image_name": "wood.png", "method": "WRITE_LOCAL"}, "textures/wood.png"),
    *(("", BATCH, {"items": [{"path": f"TMP/a.{x}", "format": x}]}, f"a.{x}") for x in ("obj", "fbx", "usd")),
    ("", BATCH, {"items": [{"path": "TMP/a.obj", "format": "obj"}]}, "a.mtl"),
    (TEXTURE, "geometry__export_obj", {"path": "TMP/e/a.obj", "options": {"path_mode": "COPY"}}, "e/wood.png"),
    (
        TEXTURE,
        "interchange__export_gltf",
        {"path": "TMP/e/a.gltf", "options": {"export_format": "GLTF_SEPARATE"}},
        "e/wood.png",
    ),
    (
        TEXTURE,
        "interchange__export_usd",
        {"path": "TMP/a.usda", "options": {"overwrite_textures": True}},
        "textures/wood.png",
    ),
    ("", "pipeline__publish_comfyui_asset", {"export_root": "TMP", "asset_name": "a"}, "a.glb"),
    (BAKED, "physics__bake_particle_system", {"object_name": "Cube"}, "blendcache_shot/43756265_000000_00.bphys"),
]


@pytest.mark.parametrize(("scene", "tool", "arguments", "name"), CHOSEN, ids=[f"{c[1]}-{c[3]}" for c in CHOSEN])
def test_a_file_that_a_tool_chooses_is_replaced_only_when_told_to(blender, tmp_path, scene, tool, arguments, name):
    run(blender, "bpy.ops.wm.read_homefile()")
    run(blender, SHOT + scene, TMP=str(tmp_path))
    file, arguments = tmp_path / name, json.loads(json.dumps(arguments).replace("TMP", tmp_path.as_posix()))
    file.parent.mkdir(exist_ok=True)
    if not file.exists():
        file.write_bytes(b"Yesterday's work")
    os.utime(file, (5, 5))
    refusal = blender.call(f"blender_{tool}", **arguments)
    assert file.stat().st_mtime == 5
    assert refusal["error"] == "file_exists" and "`overwrite: true`" in refusal["message"]
    allowed = blender.call(f"blender_{tool}", **arguments, overwrite=True)
    assert allowed["success"] and file.stat().st_mtime != 5, allowed


def test_a_render_beside_earlier_ones_goes_ahead(blender, tmp_path):
    run(blender, "bpy.ops.wm.read_homefile()")
    run(blender, SHOT + FILE_OUTPUT, TMP=str(tmp_path))
    for frame in (1, 2):
        run(blender, f"S.frame_set({frame}); S.render.filepath = '//out{'_b' * (2 - frame)}'")
        assert blender.call("blender_render__render_scene")["success"]
    assert {file.name for file in tmp_path.rglob("*.png")} == {"out.png", "out_b.png", "Image0001.png", "Image0002.png"}
    assert run(blender, "result = type(bpy.ops.wm).__name__, '__getattribute__' in vars(bpy.types.Image)") == [
        "module",
        False,
    ]


@pytest.mark.parametrize(
    "write",
    ["file.write_text('2')", "Pool().submit(file.write_text, '2').result()"],
)
def test_the_artists_handlers_write_as_ever_during_a_tool(blender, tmp_path, write):
    run(blender, "bpy.ops.wm.read_homefile()")
    (tmp_path / "hours.txt").write_text("1")
    scene = SHOT + "from concurrent.futures import ThreadPoolExecutor as Pool\n"
    handler = f"lambda *_, file=TMP / 'hours.txt', Pool=Pool: {write}"
    run(blender, scene + f"bpy.app.handlers.render_post.append({handler})", TMP=str(tmp_path))
    assert blender.call("blender_render__render_scene")["success"]
    assert (tmp_path / "hours.txt").read_text() == "2"


def test_a_batch_of_files_is_guarded_too_and_keeps_its_blender(blender, tmp_path):
    run(blender, "bpy.ops.wm.read_homefile()")
    files = [str(tmp_path / f"{name}.blend") for name in "abc"]
    run(blender, f"for file in {files!r}: bpy.ops.wm.save_as_mainfile(filepath=file)")
    (tmp_path / "b.obj").write_text("Yesterday's work")
    arguments = json.dumps({"items": [{"path": "{{file.folder}}/{{file.stem}}.obj", "format": "obj"}]})
    report = blender.stack.answer("batch", f"blender_{BATCH}", "--json", arguments, "--workers", "1", *files, status=1)
    assert [row["status"] for row in report["files"]] == ["done", "failed", "done"]
    assert (tmp_path / "b.obj").read_text() == "Yesterday's work"
    assert len(list(blender.stack.home.glob("daemon/launches/*/record.json"))) == 1


def test_a_new_scene_keeps_the_preferences_and_add_ons(blender):
    preferences = "bpy.context.preferences"
    run(blender, f"{preferences}.edit.undo_steps = 77; bpy.ops.preferences.addon_enable(module='node_wrangler')")
    assert blender.call("blender_scene__new_scene", discard_unsaved=True)["success"]
    kept = run(blender, f"result = {preferences}.edit.undo_steps, 'node_wrangler' in {preferences}.addons, len(O)")
    assert kept == [77, True, 0]


@pytest.mark.skipif(not shutil.which("blender"), reason="blender is not installed")
def test_a_render_job_neither_saves_nor_composites_over_files_unasked(blender, tmp_path):
    command = shutil.which("blender"), "--factory-startup", "-b", "--python-expr", ATTACH + "; handle.serve_forever()"
    program = blender.stack.join(blender.stack.spawn(*command, PATH=os.defpath))
    try:
        run(program, FILE_OUTPUT + SHOT, TMP=str(tmp_path))
        (tmp_path / "comp").mkdir()
        (tmp_path / "comp" / "Image0001.png").write_bytes(b"Yesterday's work")
        job = {"output_pattern": str(tmp_path / "new" / "a_####"), "start_frame": 1, "end_frame": 1}
        for more, file in (({}, "shot.blend"), ({"save_before_render": False}, "Image0001.png")):
            assert f"{file}. " in program.call("blender_render__start_render_job", **job, **more)["message"]
        assert program.call("blender_scene__new_scene", discard_unsaved=True)["success"]
        saved = tmp_path / "shot.blend"
        job |= {"source_filepath": str(saved), "expected_sha256": hashlib.sha256(saved.read_bytes()).hexdigest()}
        assert "Image0001.png. " in program.call("start_saved_scene_job", **job, output_format="PNG")["message"]
        (tmp_path / "comp" / "Image0001.png").unlink()
        job["output_pattern"] = str(tmp_path / "other" / "a_####")
        assert program.call("start_saved_scene_job", **job, output_format="PNG")["success"]
        wait_for((tmp_path / "other" / "a_0001.png").exists, "the frame", 60)
    finally:
        program.process.terminate()


UNDER_GUARD = """
from dcc_nodes.host import blender_guard, file_guard
guard = file_guard.FileGuard()
with contextlib.suppress(PermissionError), blender_guard.guarding(False), file_guard.guarding(guard):
    {}
result = guard.refused
"""


@pytest.mark.parametrize(
    ("write", "name"),
    [
        ("S.frame_end = 2; bpy.ops.render.render(animation=True)", "out0002.png"),
        ("S.render.use_multiview = True; bpy.ops.render.render(write_still=True)", "out_R.png"),
        ("image = D.images.new('a', 4, 4); image.filepath_raw = '//a.png'; image.save()", "a.png"),
        ("D.images.new('a', 4, 4).save_render(str(TMP / 'a.png'))", "a.png"),
        ("bpy.ops.wm.save_mainfile()", "shot.blend"),
        ("D.libraries.write(str(TMP / 'new.blend'), {cube}); D.libraries.write('//a.blend', {cube})", "a.blend"),
        ("bpy.ops.wm.alembic_export(filepath=str(TMP / 'a.abc'))", "a.abc"),
        ("bpy.ops.wm.obj_export(filepath='//a.obj', export_animation=True, start_frame=1, end_frame=2)", "a0002.obj"),
        ("bpy.ops.fluid.bake_all()", None),
    ],
)
def test_writes_that_other_packs_may_make_are_stopped_too(blender, tmp_path, write, name):
    run(blender, "bpy.ops.wm.read_homefile()")
    run(blender, SHOT, TMP=str(tmp_path))
    file = tmp_path / (name or "other")
    file.write_bytes(b"Yesterday's work")
    refused = run(blender, "import contextlib" + UNDER_GUARD.format(write), TMP=str(tmp_path))
    assert refused == (str(file) if name else "whatever fluid.bake_all writes")
    assert file.read_bytes() == b"Yesterday's work"
    assert (tmp_path / "new.blend").exists() == ("new.blend" in write)
