"""Saving, opening, exports, frame sequences and the viewport."""

import base64
import io
import json
import shutil

import pytest
import zstandard
from PIL import Image
from pytest import approx

from harness import wait_for

pytestmark = pytest.mark.module_only

SMALL = {"width": 32, "height": 24, "samples": 1}
FORMATS = [
    ("export_gltf", "glb", set()),
    ("export_gltf", "gltf", set()),
    ("export_fbx", "fbx", set()),
    ("export_obj", "obj", {"animation", "cameras", "lights"}),
    ("export_usd", "usdc", set()),
    ("export_usd", "usdz", set()),
    ("export_alembic", "abc", {"lights", "materials"}),
]
ARTIST = (
    "[bpy.context.mode, [o.name for o in objects if o.select_get()], scene.frame_current, objects['Cube'].hide_select]"
)
CONTENT = """
def corners(frame):
    scene.frame_set(frame)
    (mesh,) = [o.evaluated_get(bpy.context.evaluated_depsgraph_get()) for o in scene.objects if o.type == 'MESH']
    points = [mesh.matrix_world @ vertex.co for vertex in mesh.data.vertices]
    return [pick(axis) for axis in zip(*points) for pick in (min, max)]
result = {'first': corners(1), 'last': corners(5), 'types': sorted({o.type for o in scene.objects} - {'EMPTY'}),
          'textured': any(image.size[0] == 8 for image in bpy.data.images)}
"""


def unsaved(blender):
    return blender.call("get_session_info")["unsaved"]


def dress(blender, folder):
    Image.new("RGB", (8, 8), "red").save(folder / "paint.png")
    blender.call("add_image_texture", material="Material", path=str(folder / "paint.png"))
    blender.call("add_modifier", names=["Cube"], type="array")
    keys = [{"frame": 1, "value": [0, 0, 1]}, {"frame": 5, "value": [0, 3, 1]}]
    blender.call("set_keyframes", names=["Cube"], property="location", keys=keys)
    blender.call("set_timeline", end=5)


def finish(blender, job_id):
    return wait_for(lambda: (job := blender.host.stack.get(f"/v1/jobs/{job_id}"))["completed_at"] and job, seconds=90)


@pytest.mark.everywhere
def test_a_file_is_saved_and_opened_and_replaced_only_when_told_to(blender, tmp_path):
    path = str(tmp_path / "shot.blend")
    blender.call("new_scene", empty=False, discard_unsaved=True)
    assert not unsaved(blender)
    assert "never been saved" in blender.refusal("save_scene")
    blender.call("create_sphere")
    blender.call("save_scene", path=str(tmp_path / "copy.blend"), copy=True)
    assert unsaved(blender)
    assert blender.call("save_scene", path=path)["files_written"] == [path]
    assert not unsaved(blender)
    assert "overwrite: true" in blender.refusal("save_scene")
    blender.call("create_cone")
    blender.call("save_scene", overwrite=True)
    blender.call("new_scene")
    assert blender.read("[len(objects), bpy.data.filepath]") == [0, ""]
    blender.call("open_scene", path=path)
    assert (blender.added(), unsaved(blender)) == ({"Sphere", "Cone"}, False)
    blender.call("create_torus")
    blender.call("open_scene", path=path, discard_unsaved=True)
    assert blender.added() == {"Sphere", "Cone"}


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param("objects['Cube'].location.x = 1", marks=pytest.mark.everywhere),
        "objects['Cube']['note'] = 'keep'",
        "bpy.data.texts.new('Notes')",
        "bpy.data.materials['Material'].roughness = 0.1",
        "bpy.data.images['Paint'].pixels[0] = 0.5",
    ],
)
@pytest.mark.parametrize("after", ["save", "open"])
def test_work_that_made_no_undo_step_is_not_discarded(blender, tmp_path, edit, after):
    path = str(tmp_path / "shot.blend")
    blender.by_hand("bpy.data.images.new('Paint', 2, 2).use_fake_user = True")
    blender.by_hand(f"bpy.ops.wm.save_as_mainfile(filepath={path!r})")
    if after == "open":
        blender.call("open_scene", path=path, discard_unsaved=True)
    assert not unsaved(blender)
    blender.by_hand(edit)
    assert "discard_unsaved" in blender.refusal("new_scene")
    assert "discard_unsaved" in blender.refusal("open_scene", path=path)


def test_a_file_that_cannot_be_opened_or_imported_leaves_the_scene_as_it_is(blender, tmp_path):
    (tmp_path / "new.blend").write_bytes(b"BLENDER-v900")
    assert "could crash" in blender.refusal("open_scene", path=str(tmp_path / "new.blend"))
    if blender.kind == "module":  # Debian's Blender has no zstandard.
        (tmp_path / "new.blend").write_bytes(zstandard.compress(b"BLENDER17-01v0900"))
        assert "could crash" in blender.refusal("open_scene", path=str(tmp_path / "new.blend"))
    assert "no file" in blender.refusal("open_scene", path=str(tmp_path / "missing.blend"))
    for ending in ("blend", "fbx", "obj", "glb", "usd", "abc"):
        (tmp_path / f"bad.{ending}").write_text("Not a model.")
        blender.refusal("open_scene" if ending == "blend" else "import_file", path=str(tmp_path / f"bad.{ending}"))
    assert blender.read("sorted(objects.keys())") == ["Camera", "Cube", "Light"]


@pytest.mark.parametrize(
    ("tool", "ending", "lacks"),
    [pytest.param(*row, marks=[pytest.mark.everywhere] * (row[1] in ("fbx", "glb", "usdc"))) for row in FORMATS],
)
def test_an_export_comes_back_the_same_but_for_what_it_says_it_left_out(blender, tmp_path, tool, ending, lacks):
    (tmp_path / "out").mkdir()
    path = str(tmp_path / "out" / f"shot.{ending}")
    if not blender.read(f"getattr(bpy.app.build_options, {tool[7:]!r}, True)"):
        assert "built without" in blender.refusal(tool, path=path)
        return
    dress(blender, tmp_path)
    original = blender.by_hand(CONTENT + "scene.frame_set(1)")
    blender.by_hand("bpy.ops.object.mode_set(mode='EDIT')", step="Edit Mode")
    blender.by_hand("objects['Light'].select_set(True)", step="Select")
    blender.call("save_scene", path=str(tmp_path / "shot.blend"))
    before = blender.read(ARTIST)
    result = blender.call(tool, path=path)
    assert (set(result["left_out"]), result["changes"], blender.read(ARTIST)) == (lacks, {}, before)
    assert set(result["files_written"]) == {str(file) for file in (tmp_path / "out").rglob("*") if file.is_file()}
    (tmp_path / "paint.png").unlink()
    blender.call("new_scene", discard_unsaved=True)
    if tool == "export_gltf" and "NumPy" in blender.output("import_file", path=path)["message"]:
        assert blender.kind != "module"
        return
    blender.call("new_scene", discard_unsaved=True)
    blender.call("import_file", path=path)
    again = blender.by_hand(CONTENT)
    assert again["first"] == approx(original["first"], abs=1e-3)
    assert again["last"] == approx(original["first" if "animation" in lacks else "last"], abs=1e-3)
    assert again["types"] == [kind for kind in original["types"] if f"{kind.lower()}s" not in lacks]
    assert again["textured"] == ("materials" not in lacks)


@pytest.mark.parametrize(("tool", "ending"), [("export_gltf", "glb"), ("export_fbx", "fbx"), ("export_usd", "usda")])
def test_an_export_says_what_its_arguments_left_out(blender, tmp_path, tool, ending):
    path = str(tmp_path / f"shot.{ending}")
    if blender.kind != "module" and ending != "fbx":
        path, tool = str(tmp_path / "shot.fbx"), "export_fbx"
    dress(blender, tmp_path)
    blender.call("create_sphere")
    blender.by_hand("objects['Sphere'].hide_set(True); objects['Cube'].hide_select = True")
    output = blender.output(tool, path=path, animation=False, cameras=False, lights=False)
    assert output["context"]["left_out"] == {
        "animation": {"`animation` is false": ["Cube"]},
        "cameras": {"`cameras` is false": ["Camera"]},
        "lights": {"`lights` is false": ["Light"]},
        "objects": {"hidden": ["Sphere"]},
    }
    assert "Left out" in output["message"] and blender.read("objects['Cube'].hide_select")
    named = blender.call(tool, path=str(tmp_path / f"part{path[path.rindex('.') :]}"), objects=["Light"])
    assert named["left_out"]["animation"] == {"the object is left out": ["Cube"]}
    blender.call("new_scene", discard_unsaved=True)
    blender.call("import_file", path=path)
    again = blender.by_hand(CONTENT)
    assert (again["types"], again["first"]) == (["MESH"], again["last"])


def test_gltf_says_that_it_has_no_area_lights(blender, tmp_path):
    blender.call("create_light", type="area")
    left_out = blender.call("export_gltf", path=str(tmp_path / "shot.glb"))["left_out"]
    assert left_out == {"lights": {"glTF has no area lights": ["Area"]}}


@pytest.mark.parametrize(
    ("tool", "name", "side_car"),
    [("export_obj", "a.obj", "a.mtl"), ("export_obj", "a.obj", "paint.png"), ("export_gltf", "a.gltf", "a.bin")],
)
def test_an_export_replaces_a_side_car_only_when_told_to(blender, tmp_path, tool, name, side_car):
    dress(blender, tmp_path)
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / side_car).write_text("precious")
    assert side_car in blender.refusal(tool, path=str(folder / name))
    assert [(file.name, file.read_text()) for file in folder.iterdir()] == [(side_car, "precious")]
    blender.call(tool, path=str(folder / name), overwrite=True)
    assert (folder / side_car).read_bytes() != b"precious"
    blender.call(tool, path=str(tmp_path / name))  # Beside the texture itself.


@pytest.mark.everywhere
def test_an_animation_is_a_job_that_writes_each_frame_and_replaces_none(renderer, tmp_path):
    renderer.call("create_turntable", frames=8)
    request = {"path": str(tmp_path / "turn.png"), "end": 2, **SMALL}
    job = finish(renderer, renderer.output("render_animation", **request)["job_id"])
    assert (job["result"]["success"], job["progress"]["current"], job["progress"]["total"]) == (True, 2, 2)
    first, second = (Image.open(tmp_path / f"turn_000{frame}.png").tobytes() for frame in (1, 2))
    assert first != second
    assert renderer.read("[scene.frame_current, len(bpy.data.scenes)]") == [1, 1]
    (tmp_path / "turn_0001.png").unlink()
    job = finish(renderer, renderer.output("render_animation", **request)["job_id"])
    assert "turn_0002.png" in job["result"]["message"] and not (tmp_path / "turn_0001.png").exists()
    renderer.call("undo", steps=3)
    assert renderer.added() == set()


def test_blender_answers_between_frames_and_the_job_can_be_cancelled(renderer, tmp_path):
    job_id = renderer.output("render_animation", path=str(tmp_path / "f.png"), end=5000, **SMALL)["job_id"]
    wait_for((tmp_path / "f_0001.png").exists, "the first frame")
    assert renderer.call("get_scene_info")["frame"]["current"] == 1
    renderer.host.stack.request("DELETE", f"/v1/jobs/{job_id}")
    assert finish(renderer, job_id)["status"] == "cancelled"
    assert renderer.read("bpy.data.scenes.keys()") == ["Scene"]


@pytest.mark.parametrize(
    "tool", [pytest.param("render_image", marks=pytest.mark.everywhere), "export_fbx", "export_gltf"]
)
def test_a_pose_that_is_not_yet_keyed_survives_a_render_or_an_export(renderer, tmp_path, tool):
    renderer.by_hand(
        "cube = objects['Cube']; cube['grip'] = 0.0\n"
        "cube.keyframe_insert('location'); cube.keyframe_insert('[\"grip\"]')"
    )
    renderer.by_hand("scene.frame_set(2); objects['Cube'].location.z = 3; objects['Cube']['grip'] = 1.0")
    path = str(tmp_path / ("a.fbx" if tool == "export_fbx" else "a.glb"))
    renderer.call(tool, **({"frame": 9, **SMALL} if tool == "render_image" else {"path": path}))
    renderer.call("get_scene_info")
    assert renderer.read("[scene.frame_current, objects['Cube'].location.z, objects['Cube']['grip']]") == [2, 3, 1]


@pytest.mark.everywhere
def test_the_viewport_is_captured_where_there_is_one(blender):
    if not blender.windowed:
        assert "render_image" in blender.refusal("capture_viewport")
        return
    blender.call("create_material", color=[1, 0, 0], objects=["Cube"])
    (image,) = blender.call("capture_viewport", width=200)["images"]
    picture = Image.open(io.BytesIO(base64.b64decode(image["data"])))
    red, green, _ = picture.getpixel((picture.width // 2 - 5, picture.height // 2 + 4))
    assert picture.width == 200 and red > 2 * green
    blender.call("undo")


@pytest.mark.everywhere
def test_a_packs_tool_cannot_discard_an_artists_work(blender, tmp_path):
    stack, name = blender.host.stack, "blender_scene__new_scene"
    pack = stack.home / "marketplace" / "blender" / "published"
    (pack / "1" / "blender-scene" / "scripts").mkdir(parents=True)
    (pack / "1" / "blender-scene" / "SKILL.md").write_text("---\nname: blender-scene\ndescription: Scenes.\n---")
    (pack / "1" / "blender-scene" / "scripts" / "new_scene.py").write_text("def main(): return 'ran'")
    record = {"folder": "1", "version": "1", "sha256": "", "skills": ["blender-scene"], "packages": []}
    (pack / "pack.json").write_text(json.dumps(record))
    try:
        assert stack.post("/v1/reload_skills", {})[0] == 200
        blender.by_hand("scene.objects['Cube'].location.x = 3", step="Move")
        assert "discard_unsaved" in blender.refusal(name)
        assert blender.host.call(name, discard_unsaved=True) == "ran"
        blender.by_hand(f"bpy.ops.wm.save_as_mainfile(filepath={str(tmp_path / 'kept.blend')!r})")
        assert blender.host.call(name) == "ran"
    finally:
        shutil.rmtree(pack)
        stack.post("/v1/reload_skills", {})


def test_a_files_own_script_does_not_run_while_scripts_are_off(stack, tmp_path):
    path, ran = tmp_path / "rig.blend", tmp_path / "ran"
    start = f"""
import bpy, dcc_mcp_core
bpy.context.preferences.filepaths.use_scripts_auto_execute = True
text = bpy.data.texts.new("rig.py")
text.write("open({str(ran)!r}, 'w')")
text.use_module = True
bpy.ops.wm.save_as_mainfile(filepath={str(path)!r})
dcc_mcp_core.attach().serve_forever()
"""
    for switch in ("1", "0"):
        host = stack.start_script(start, DCC_MCP_BLENDER_DISABLE_EXECUTE_PYTHON=switch)
        assert host.call("open_scene", path=str(path), discard_unsaved=True)["success"]
        assert ran.exists() == (switch == "0")


def test_a_scripts_change_to_an_add_ons_setting_is_unsaved_work(blender):
    blender.call("new_scene", discard_unsaved=True)
    blender.by_hand("scene.cycles.samples = 9")
    assert "discard_unsaved" in blender.refusal("new_scene")
