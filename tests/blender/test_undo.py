import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import wait_for

pytestmark = pytest.mark.module_only

SPHERE = "blender_primitives__create_sphere"
MOVE = "blender_objects__set_transform"
STEP_NAMES = "from dcc_nodes.host.blender_undo import BlenderUndo; result = [s.name for s in BlenderUndo()._applied()]"
NODE = "bpy.data.materials['Material'].node_tree.nodes[0]"
UNRECORDED_EDITS = {
    "transform": ("objects['Cube'].location.x = 5", "objects['Cube'].location.x == 5"),
    "custom property": ("objects['Cube']['rig'] = {'ik': [1, 2]}", "'rig' in objects['Cube']"),
    "node property": (f"{NODE}['note'] = 1", f"'note' in {NODE}"),
    "add-on setting": ("scene.cycles.samples = 9", "scene.cycles.samples == 9"),
    "unused material": ("bpy.data.materials.new('Spare')", "'Spare' in bpy.data.materials"),
}


@contextmanager
def during_a_slow_edit(blender):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(blender.call, "studio__slow_edit")
        try:
            wait_for(lambda: "Early" in blender.added(), "the edit's start")
            yield
        finally:
            blender.by_hand("bpy.app.driver_namespace['go'] = True")
        call.result()


@pytest.mark.everywhere
def test_one_call_makes_three_edits_and_one_undo_reverts_all_three(blender):
    blender.script(
        "bpy.ops.mesh.primitive_cone_add()\n"
        "bpy.data.objects['Cube'].location.z = 3\n"
        "bpy.data.objects.remove(bpy.data.objects['Light'])"
    )
    state = "[sorted(objects.keys()), objects['Cube'].location.z]"
    assert blender.read(state) == [["Camera", "Cone", "Cube"], 3]
    blender.call("undo")
    assert blender.read(state) == [["Camera", "Cube", "Light"], 0]


@pytest.mark.everywhere
def test_each_edit_adds_one_named_step_and_a_read_adds_none(blender):
    blender.call(SPHERE)
    before = blender.by_hand(STEP_NAMES)
    blender.script("bpy.ops.mesh.primitive_cone_add(); bpy.ops.object.shade_smooth()")
    blender.call("blender_scene__get_scene_info")
    blender.call(MOVE, name="Cube", location=[1, 2, 3])
    new = blender.by_hand(STEP_NAMES)[len(before) :]
    assert [name.split(" #")[0] for name in new] == ["Agent: execute_python", "Agent: set_transform"]


def test_several_steps_are_undone_together_and_then_one_by_one(blender):
    for name in "ABCD":
        blender.call(SPHERE, name=name)
    blender.call("undo", steps=2)
    assert blender.added() == {"A", "B"}
    blender.call(SPHERE, name="E")
    for left in ({"A", "B"}, {"A"}, set()):
        blender.call("undo")
        assert blender.added() == left
    assert "Only 0" in blender.refusal("undo")


def test_a_script_that_fails_half_way_is_a_step_of_its_own(blender):
    blender.call(SPHERE)
    blender.refusal("blender_scripting__execute_python", code="bpy.ops.mesh.primitive_cone_add(); 1 / 0")
    blender.call("undo")
    assert blender.added() == {"Sphere"}


@pytest.mark.everywhere
def test_undo_refuses_to_take_the_artists_later_step(blender):
    blender.call(SPHERE)
    blender.by_hand("objects['Cube']['approved'] = 1", step="Add Property")
    assert "'Add Property'" in blender.refusal("undo")
    assert blender.added() == {"Sphere"}
    assert blender.read("objects['Cube']['approved']") == 1


@pytest.mark.everywhere
def test_undo_refuses_to_take_the_artists_later_step_in_edit_mode(blender):
    blender.by_hand("bpy.ops.object.mode_set(mode='EDIT')", step="Toggle Edit Mode")
    blender.call(SPHERE)
    blender.by_hand("bpy.ops.mesh.subdivide()", step="Subdivide")
    assert "'Subdivide'" in blender.refusal("undo")
    assert blender.read("objects['Cube'].data.total_vert_sel") == 26


def test_undo_refuses_to_reach_across_the_artists_step(blender):
    blender.call(SPHERE, name="A")
    blender.by_hand("objects['Cube'].location.x = 5", step="Move")
    blender.call(SPHERE, name="B")
    assert "'Move'" in blender.refusal("undo", steps=2)
    assert blender.added() == {"A", "B"}
    blender.call("undo")
    assert blender.added() == {"A"}
    assert blender.read("objects['Cube'].location.x") == 5


@pytest.mark.everywhere
@pytest.mark.parametrize("kind", UNRECORDED_EDITS)
def test_undo_refuses_to_lose_a_later_edit_that_made_no_step(blender, kind):
    edit, is_there = UNRECORDED_EDITS[kind]
    blender.call(SPHERE)
    blender.by_hand(edit)
    assert "without an undo step" in blender.refusal("undo")
    assert blender.read(is_there)


def test_undo_refuses_to_lose_what_a_script_wrote_to_a_text(blender):
    blender.script("bpy.data.texts.new('Notes')")
    blender.by_hand("bpy.data.texts['Notes'].write('Keep this.')")
    assert "without an undo step" in blender.refusal("undo")


def test_undo_refuses_to_lose_what_a_script_painted_on_the_agents_image(blender):
    blender.script("bpy.data.images.new('Mask', 2, 2)")
    blender.by_hand("bpy.data.images['Mask'].pixels[0] = 1")
    assert "without an undo step" in blender.refusal("undo")


@pytest.mark.everywhere
def test_undo_refuses_to_lose_more_paint_on_an_image_that_the_step_made_and_painted(blender):
    paint = "bpy.data.images.new('Mask', 2, 2).pixels[0] = 1"
    blender.script(paint)
    blender.call("undo")
    assert not blender.read("'Mask' in bpy.data.images")
    blender.script(paint)
    blender.call(SPHERE)
    blender.by_hand("bpy.data.images['Mask'].pixels[1] = 1")
    assert "painted again" in blender.refusal("undo", steps=2)
    blender.call("undo")
    assert "painted again" in blender.refusal("undo")
    assert blender.read("bpy.data.images['Mask'].pixels[:2]") == [1, 1]


@pytest.mark.everywhere
def test_undo_refuses_to_lose_a_scripts_note_on_a_marker(blender):
    blender.script("bpy.context.scene.timeline_markers.new('Cut')")
    blender.by_hand("scene.timeline_markers['Cut']['note'] = 1")
    assert "without an undo step" in blender.refusal("undo")


def undo_after_a_script(blender, code="pass"):
    """In a window it is a timer. Headless, the host is told that its program has had a turn, as `pump()` tells it."""
    if blender.windowed:
        script = f"import bpy; {code}; bpy.app.driver_namespace['ran'] = True"
        blender.by_hand(f"bpy.app.timers.register(lambda: exec({script!r}, {{}}))")
        wait_for(lambda: blender.read("bpy.app.driver_namespace.pop('ran', False)"), "the timer")
    else:
        undos = "[each for each in __import__('gc').get_objects() if type(each).__name__ == 'BlenderUndo']"
        blender.by_hand(f"for undo in {undos}: undo.pause()\n{code}")
    return blender.call("undo")["copy_before"]


def copies(blender):
    return set(Path(blender.read("bpy.app.tempdir")).glob("before-undo*"))


@pytest.mark.everywhere
def test_no_copy_is_written_if_only_tools_have_run_since_the_step(blender):
    before = copies(blender)
    calls = [{"tool_slug": SPHERE}, {"tool_slug": "execute_python", "arguments": {"code": "1 / 0"}}]
    assert blender.stack.post("/v1/call_batch", {"calls": calls, "atomic": True})[1]["rollback"]["rolled_back"]
    if not blender.windowed:
        blender.call(SPHERE)
        assert "copy_before" not in blender.call("undo")
    assert copies(blender) <= before


@pytest.mark.everywhere
def test_a_change_that_nothing_reports_is_in_the_copy_that_undo_keeps(blender):
    blender.script("bpy.data.objects['Cube']['reach'] = 1")
    copy = undo_after_a_script(blender, "bpy.data.objects['Cube'].id_properties_ui('reach').update(max=7)")
    assert Path(copy) in copies(blender)
    assert sys.platform == "win32" or Path(copy).parent.stat().st_mode & 0o077 == 0
    blender.call(SPHERE, name="Later")
    assert blender.added() == {"Later"}
    blender.by_hand(f"bpy.ops.wm.open_mainfile(filepath={copy!r})")
    assert blender.read("bpy.data.scenes['Scene'].objects['Cube'].id_properties_ui('reach').as_dict()['max']") == 7


@pytest.mark.everywhere
def test_the_copy_leaves_linked_data_as_it_was_and_opens(blender, tmp_path):
    blender.by_hand(
        f"""asset = bpy.data.collections.new('Asset'); asset.use_fake_user = True
asset.objects.link(objects['Cube']); objects['Cube'].shape_key_add()
bpy.ops.wm.save_as_mainfile(filepath={str(tmp_path / "asset.blend")!r}, copy=True)"""
    )
    blender.by_hand("bpy.ops.wm.read_homefile()")
    link = f"""with bpy.data.libraries.load({str(tmp_path / "asset.blend")!r}, link=True) as (_, wanted):
    wanted.collections = ['Asset']
wanted.collections[0].override_hierarchy_create(scene, bpy.context.view_layer)"""
    blender.by_hand(link, "Link")
    linked = "[(each.users, each.is_library_indirect) for each in (*objects, *bpy.data.shape_keys) if each.library]"
    before = blender.read(linked)
    blender.call(SPHERE)
    copy = undo_after_a_script(blender)
    assert blender.read(linked) == before != []
    blender.by_hand(f"bpy.ops.wm.open_mainfile(filepath={copy!r})")
    assert blender.read("sum(bool(each.override_library) for each in bpy.data.objects)") == 1


@pytest.mark.everywhere
def test_undo_refuses_if_it_cannot_keep_a_copy(blender):
    folder = Path(blender.read("bpy.app.tempdir"))
    shutil.rmtree(folder)
    folder.touch()
    try:
        blender.call(SPHERE)
        with pytest.raises(AssertionError, match="could not be kept"):
            undo_after_a_script(blender)
    finally:
        folder.unlink()
    assert blender.added() == {"Sphere"}
    assert os.path.exists(undo_after_a_script(blender))


def test_old_copies_make_room(blender):
    code = """from dcc_nodes.host import blender_keep as keep
from unittest.mock import patch
with patch.object(keep.copies, 'MAX_TOTAL_BYTES', 1.5 * __import__('os').path.getsize(keep.keep_a_copy())):
    result = [keep.keep_a_copy() for _ in range(3)]"""
    assert list(map(os.path.exists, blender.by_hand(code))) == [False, True, True]


@pytest.mark.everywhere
def test_undo_refuses_to_lose_a_scripts_note_on_a_video_strip(blender):
    strips = "strips = getattr(scene.sequence_editor_create(), 'strips' if bpy.app.version > (4, 4) else 'sequences')"
    blender.by_hand(f"{strips}; strips.new_meta('Cut', 1, 1)", "Add Strip")
    blender.call(SPHERE)
    blender.by_hand(f"{strips}; strips['Cut']['note'] = 1")
    assert "without an undo step" in blender.refusal("undo")


@pytest.mark.everywhere
def test_reading_an_add_ons_settings_is_no_edit(blender):
    blender.call(SPHERE)
    blender.read("[each.cycles.bl_rna.name for each in (scene, scene.world, *objects, *bpy.data.materials)]")
    blender.call("undo")
    assert blender.added() == set()


def test_undo_refuses_to_lose_a_scripts_input_to_geometry_nodes(blender):
    modifier = "bpy.data.objects['Cube'].modifiers['GeometryNodes']"
    blender.script(f"""bpy.ops.node.new_geometry_nodes_modifier(); group = {modifier}.node_group
if hasattr(group, 'interface'):
    group.interface.new_socket('Size', socket_type='NodeSocketFloat')
else:
    group.inputs.new('NodeSocketFloat', 'Size')""")
    blender.by_hand(f"""modifier = {modifier}
if hasattr(modifier, 'properties'):
    modifier.properties.inputs.Socket_2.value = 3
else:
    modifier[list(modifier.keys())[0]] = 3.0""")
    assert "without an undo step" in blender.refusal("undo")


@pytest.mark.everywhere
def test_undo_takes_back_the_agents_change_of_frame_and_nobody_elses(blender):
    blender.call(SPHERE, name="A")
    blender.by_hand("scene.frame_set(5)")
    blender.call("set_current_frame", frame=9)
    blender.call("undo")
    assert blender.read("scene.frame_current") == 5
    blender.by_hand("scene.frame_set(7)")
    blender.call("undo")
    assert (blender.added(), blender.read("scene.frame_current")) == (set(), 7)


@pytest.mark.parametrize("kind", UNRECORDED_EDITS)
def test_an_earlier_edit_that_made_no_step_survives_undo(blender, kind):
    edit, is_there = UNRECORDED_EDITS[kind]
    blender.call(SPHERE, name="A")
    blender.by_hand(edit)
    blender.call(SPHERE, name="B")
    blender.call("undo")
    blender.refusal("undo")
    assert blender.added() == {"A"}
    assert blender.read(is_there)


@pytest.mark.everywhere
@pytest.mark.parametrize("mode", ["EDIT", "SCULPT", "TEXTURE_PAINT"])
def test_edits_are_undone_while_the_artist_is_in_another_mode(blender, mode):
    blender.by_hand("bpy.ops.object.mode_set(mode='EDIT'); bpy.ops.mesh.subdivide()", step="Subdivide")
    blender.by_hand(f"bpy.ops.object.mode_set(mode={mode!r})", step="Mode")
    blender.call(SPHERE)
    blender.call(MOVE, name="Light", location=[9, 9, 9])
    blender.call("undo")
    assert blender.read("objects['Light'].location.x") != 9
    assert blender.added() == {"Sphere"}
    blender.call("undo")
    assert blender.added() == set()
    assert blender.read("objects['Cube'].mode") == mode
    assert blender.by_hand("objects['Cube'].update_from_editmode(); result = len(objects['Cube'].data.vertices)") == 26


@pytest.mark.everywhere
def test_a_step_that_the_artist_undid_is_not_undone_again(blender):
    blender.call(SPHERE, name="A")
    blender.call(SPHERE, name="B")
    blender.by_hand("bpy.ops.ed.undo()")
    assert "Only 1" in blender.refusal("undo", steps=2)
    assert blender.added() == {"A"}
    blender.call("undo")
    assert blender.added() == set()


@pytest.mark.parametrize(
    ("setting", "value", "reason"), [("undo_steps", 3, "Undo Steps"), ("use_global_undo", False, "Global Undo")]
)
def test_undo_refuses_what_the_preferences_rule_out(blender, setting, value, reason):
    preference = f"bpy.context.preferences.edit.{setting}"
    usual = blender.read(preference)
    for name in "ABCD":
        blender.call(SPHERE, name=name)
    blender.by_hand(f"{preference} = {value}")
    try:
        blender.call(SPHERE, name="E")
        assert reason in blender.refusal("undo", steps=4)
    finally:
        blender.by_hand(f"{preference} = {usual}")
    assert blender.added() == set("ABCDE")


@pytest.mark.everywhere
def test_a_tool_that_opens_a_file_cannot_be_undone_but_the_next_one_can(blender, tmp_path):
    path = str(tmp_path / "shot.blend")
    blender.call(SPHERE, name="Saved")
    blender.by_hand(f"bpy.ops.wm.save_as_mainfile(filepath={path!r})")
    blender.script(f"bpy.ops.wm.open_mainfile(filepath={path!r})")
    blender.call(SPHERE, name="New")
    blender.call("undo")
    assert blender.added() == {"Saved"}
    assert "a file was opened" in blender.refusal("undo")
    wait_for(lambda: blender.host.row()["scene"] == path, "the file's name in the heartbeat")


@pytest.mark.everywhere
def test_a_saved_file_has_no_trace_of_undo(blender, tmp_path):
    path = str(tmp_path / "shot.blend")
    blender.by_hand("bpy.ops.object.mode_set(mode='EDIT')", step="Toggle Edit Mode")
    blender.call(MOVE, name="Light", location=[1, 1, 1])
    blender.by_hand(f"bpy.ops.wm.save_as_mainfile(filepath={path!r}, compress=False)")
    saved = (tmp_path / "shot.blend").read_bytes()
    assert b"OBLight" in saved
    assert b"Agent:" not in saved
    assert b"TXundo" not in saved


def test_a_tool_that_yields_is_one_step(blender):
    with during_a_slow_edit(blender):
        pass
    assert blender.added() == {"Early", "Late"}
    blender.call("undo")
    assert blender.added() == set()


@pytest.mark.everywhere
def test_undo_refuses_a_call_during_which_the_artist_made_a_step(blender):
    with during_a_slow_edit(blender):
        blender.by_hand("objects['Cube'].location.x = 5", step="Move")
    assert "while 'Agent: slow_edit" in blender.refusal("undo")
    assert blender.added() == {"Early", "Late"}


@pytest.mark.everywhere
@pytest.mark.parametrize("running_blender", ["window"], indirect=True)  # Timers run only there.
def test_undo_refuses_a_call_during_which_a_timer_edited(blender):
    edit = "setattr(objects['Cube'].location, 'x', 5)"
    with during_a_slow_edit(blender):
        blender.by_hand(f"bpy.app.timers.register(lambda: {edit})")
        wait_for(lambda: blender.read("objects['Cube'].location.x") == 5, "the other edit")
    assert "while 'Agent: slow_edit" in blender.refusal("undo")
    assert blender.read("objects['Cube'].location.x") == 5


def test_steps_that_overlap_are_not_undone(blender):
    code = (
        "from dcc_nodes.host.blender_undo import BlenderUndo; undo = BlenderUndo()\n"
        "undo.begin('a'); undo.begin('b'); undo.commit('a'); undo.commit('b'); undo.revert(['a', 'b'])"
    )
    assert "while 'a' ran" in blender.refusal("studio__by_hand", code=code)


def test_undo_keeps_a_scripts_later_change_to_a_bones_property(blender):
    blender.script("bpy.ops.object.armature_add()")
    blender.by_hand("objects['Armature'].pose.bones[0]['stretch'] = 2")
    assert "without an undo step" in blender.refusal("undo")


def test_python_exits_cleanly_after_an_undo_step(stack):
    code = "from dcc_nodes.host.blender import *; undo = Blender().undo; undo.begin('a'); undo.commit('a')"
    assert stack.run(sys.executable, "-c", code, timeout=30).returncode == 0
