"""The shipped tools, through a gateway, on the double."""

import base64
import json
from urllib.parse import quote

import pytest


def resource(host, uri):
    return host.stack.request("GET", f"/mcp/{host.id}/v1/resources/{quote(uri, safe='')}")


@pytest.mark.parametrize(
    ("kind", "arguments", "size", "triangles"),
    [
        ("sphere", {"radius": 2, "segments": 8.0, "rings": 4}, [4, 4, 4], 48),
        ("cube", {"width": 1, "height": 2, "depth": 3}, [1, 2, 3], 12),
        ("cylinder", {"radius": 1, "height": 5, "segments": 6}, [2, 5, 2], 20),
        ("plane", {"width": 4, "depth": 6, "divisions": 2}, [4, 0, 6], 8),
    ],
)
def test_a_primitive_has_its_size_and_place_and_a_free_name(maya, kind, arguments, size, triangles):
    made = maya.ok(f"create_{kind}", name="thing", translate=[1, 2, 3], **arguments)
    assert (made["name"], made["world_position"]) == ("|thing", [1, 2, 3])
    assert maya.scene()["nodes"]["|thing|thingShape"]["size"] == size
    assert maya.ok("get_scene_render_stats")["triangles"] == triangles
    assert maya.ok(f"create_{kind}", name="thing")["name"] == "|thing1"


def test_objects_are_moved_renamed_listed_selected_and_deleted(maya):
    for name in ("table", "chair1", "chair2"):
        maya.ok("create_cube", name=name)
    maya.ok("set_transform", names=["chair1", "chair2"], rotate=[0, 90, 0])
    assert maya.ok("rename_object", name="chair2", new_name="Chair9")["name"] == "|Chair9"
    assert [each["rotate"][1] for each in maya.ok("get_transform", names=["table", "Chair9"])["objects"]] == [0, 90]
    first = maya.ok("list_objects", pattern="chair*", limit=1)
    assert first == {"objects": [{"name": "|Chair9", "type": "mesh"}], "total": 2, "next_offset": 1}
    maya.ok("set_selection", names=["table.f[0:3]"])
    maya.ok("set_selection", names=["chair1"], add=True)
    assert maya.ok("get_selection")["selection"] == ["|table.f[0:3]", "|chair1"]
    assert maya.ok("delete_objects", names=["table"])["removed"] == ["|table", "|table|tableShape"]
    assert maya.ok("set_selection", names=[])["selection"] == []
    info = maya.ok("get_scene_info")
    assert [each["name"] for each in info["top_level"]] == ["|persp", "|chair1", "|Chair9"]
    session = maya.ok("get_session_info")
    assert [session[key] for key in ("maya_version", "fps", "object_count", "scene")] == ["2022", 24, 3, None]


def test_a_request_that_cannot_be_met_in_full_changes_nothing(maya):
    maya.ok("create_cube", name="a")
    maya.ok("create_cube", name="b")
    maya.by_hand("cmds.setAttr('|b.scaleY', lock=True)\nfor p in 'ab': cmds.createNode('transform', 'leg', p)")
    assert maya.refusal("delete_objects", names=["a", "c"]) == "object_not_found"
    assert maya.refusal("delete_objects", names=["a", "lambert1"]) == "object_is_locked"
    assert maya.refusal("delete_objects", names=["leg"]) == "ambiguous_name"
    for name in ("*", "-all", "a.f[0]", ""):
        assert maya.refusal("delete_objects", names=[name]) == "invalid_name"
    assert maya.refusal("set_transform", names=["a", "b"], scale=[2, 2, 2]) == "attribute_locked"
    assert maya.refusal("set_transform", names=["aShape"], scale=[2, 2, 2]) == "wrong_type"
    assert maya.refusal("set_transform", names=["a"]) == "nothing_to_set"
    assert maya.refusal("list_objects", type="meshes") == "unknown_type"
    assert maya.refusal("create_material", name="m", assign_to=["persp"]) == "wrong_type"
    assert maya.refusal("create_material", name="m", type="aiStandardSurface") == "plugin_missing"
    assert maya.refusal("assign_material", material="a", names=["b"]) == "wrong_type"
    assert maya.refusal("set_material_attribute", material="lambert1", attribute="color", value=1) == "wrong_type"
    assert maya.refusal("set_keyframe", names=["a"], attributes=["rotateY", "size"]) == "attribute_not_found"
    assert maya.refusal("set_timeline", start=5, end=1) == "invalid_range"
    assert maya.refusal("set_render_settings", width=100, renderer="arnold") == "renderer_not_found"
    assert maya.refusal("set_render_settings", start=20) == "invalid_range"
    assert maya.refusal("playblast") == "no_viewport"


def test_materials(maya):
    maya.ok("create_cube", name="box")
    maya.ok("create_material", name="gold", color=[1, 0.8, 0], assign_to=["box"])
    assert maya.ok("set_material_attribute", material="gold", attribute="metalness", value=1)["before"] == 0
    maya.ok("set_material_attribute", material="lambert1", attribute="color", color=[0, 0, 1])
    maya.ok("assign_material", material="lambert1", names=["box.f[1]"])
    nodes = maya.scene()["nodes"]
    assert (nodes["gold"]["baseColor"], nodes["gold"]["metalness"]) == ([1, 0.8, 0], 1)
    assert nodes["lambert1"]["color"] == [0, 0, 1]
    assigned = {each["name"]: each["assigned_to"] for each in maya.ok("list_materials")["materials"]}
    assert assigned == {"gold": ["|box"], "lambert1": ["|box.f[1]"]}


def test_animation_and_render_settings(maya):
    maya.ok("create_cube", name="box")
    maya.ok("set_timeline", start=0, end=24)
    maya.ok("set_current_time", frame=0)
    assert maya.ok("set_keyframe", names=["box"])["keys"] == 9
    maya.ok("set_keyframe", names=["box"], attributes=["rotateY"], frame=24, value=360)
    keys = maya.ok("get_keyframes", name="box", attribute="rotateY")["keys"]
    assert [(key["plug"], key["frame"], key["value"]) for key in keys] == [
        ("|box.rotateY", 0, 0),
        ("|box.rotateY", 24, 360),
    ]
    assert maya.ok("get_current_time") == {"frame": 0, "start": 0, "end": 24, "fps": 24}
    maya.ok("set_render_settings", width=1080, end=24, renderer="mayaHardware2")
    settings = maya.ok("get_render_settings")
    assert [settings[key] for key in ("width", "height", "end", "renderer")] == [1080, 540, 24, "mayaHardware2"]
    assert maya.scene()["nodes"]["defaultResolution"]["deviceAspectRatio"] == 2


def test_a_playblast_is_a_picture_and_does_not_stand_in_the_way_of_undo(window):
    window.ok("create_cube")
    assert base64.b64decode(window.ok("playblast")["images"][0]["data"]).startswith(b"\x89PNG")
    window.ok("undo")
    assert window.roots() == []


def test_no_work_is_discarded_and_no_scene_replaced_without_an_argument(maya, tmp_path):
    path = tmp_path / "ショット.ma"
    maya.ok("create_cube", name="kept")
    assert maya.refusal("new_scene") == "unsaved_changes"
    assert maya.refusal("save_scene") == "path_required"
    for bad in ("shot.ma", tmp_path / "shot.MA", tmp_path / "no" / "shot.ma", tmp_path / "$HOME.ma"):
        assert maya.refusal("save_scene", path=str(bad)) == "invalid_path"
    maya.ok("save_scene", path=str(path))
    saved = path.read_bytes()
    maya.ok("create_cube", name="lost")
    assert (maya.refusal("save_scene"), path.read_bytes()) == ("file_exists", saved)
    assert maya.refusal("open_scene", path=str(path)) == "unsaved_changes"
    assert maya.refusal("open_scene", path=str(tmp_path / "b.mb"), discard_unsaved=True) == "file_not_found"
    assert maya.ok("open_scene", path=str(path), discard_unsaved=True)["scene"] == str(path)
    assert maya.roots() == ["kept"]
    (tmp_path / "broken.mb").symlink_to(tmp_path / "no" / "where")
    assert not maya.call("save_scene", path=str(tmp_path / "broken.mb"), overwrite=True)["success"]
    assert maya.ok("save_scene", overwrite=True)["path"] == str(path)
    maya.ok("new_scene")
    assert (maya.roots(), maya.by_hand("state.session.prompt")) == ([], True)


@pytest.mark.parametrize("kind", ["fbx", "obj"])
def test_an_export_is_imported_again(maya, tmp_path, kind):
    path, options = str(tmp_path / f'a "b"; 球.{kind}'), maya.by_hand("mel.options")
    maya.ok("create_cube", name="one")
    maya.ok("create_cube", name="two")
    maya.ok(f"export_{kind}", path=path)
    assert maya.refusal(f"export_{kind}", path=path) == "file_exists"
    maya.ok(f"export_{kind}", path=path, selected_only=True, overwrite=True)
    assert maya.ok("import_file", path=path)["added"] == ["|two1"]
    assert "imported a file" in maya.call("undo")["message"]
    assert maya.by_hand("mel.options") == options
    maya.ok("set_selection", names=[])
    assert maya.refusal(f"export_{kind}", path=path, selected_only=True, overwrite=True) == "nothing_selected"


def test_the_material_file_beside_an_obj_is_not_replaced_either(maya, tmp_path):
    (tmp_path / "a.mtl").write_text("theirs")
    assert maya.refusal("export_obj", path=str(tmp_path / "a.obj")) == "file_exists"
    assert "leaves out animation" in maya.call("export_obj", path=str(tmp_path / "a.obj"), materials=False)["message"]
    assert (tmp_path / "a.mtl").read_text() == "theirs"


def test_scripts_give_their_value_and_what_they_print(maya):
    assert maya.ok("execute_python", code="cmds.polyCube(name='c')[0]")["result"] == "c"
    body = maya.post("execute_mel", {"code": 'print "球\\n"; 1 + 2;'})[1]
    assert (body["output"]["context"]["result"], body["stdout"]) == (3, "球\n")
    assert "Cannot find procedure" in maya.call("execute_mel", code="polyCub;")["message"]
    assert maya.by_hand("import maya.api.OpenMaya as om; len(om.listeners)") == 0


def test_resources(maya):
    def text(uri):
        return resource(maya, uri)[1]["contents"][0]["text"]

    assert "Synopsis: polyCube" in text("maya-cmds://help/polyCube")
    assert json.loads(text("maya-cmds://flags/polyCube"))["flags"] == [
        {"name": "edit", "short": "e", "takes": ""},
        {"name": "axis", "short": "ax", "takes": "Length Length Length"},
    ]
    assert json.loads(text("maya-api://signatures/MTime"))["members"]["asUnits"] == "asUnits(unit) -> float"
    assert json.loads(text("maya-project://current"))["file_rules"]["images"] == "pictures"
    status, body = resource(maya, "maya-cmds://help/polyCub")
    assert (status, "polyCube" in body["error"]["message"]) == (404, True)
    assert resource(maya, "maya-api://signatures/MNothing")[0] == 404


def test_a_later_maya_resumes_the_working_set(shared, maya, tmp_path):
    def loaded(host):
        return {each["tool"] for each in host.ok("dcc_capability_manifest", loaded_only=True)["capabilities"]}

    file = tmp_path / ".dcc-mcp" / "project.json"
    assert maya.refusal("project_save") == "path_required"
    maya.ok("create_cube")
    maya.ok("save_scene", path=str(tmp_path / "shot.mb"))
    assert maya.ok("project_status")["exists"] is False
    first = maya.ok("project_save", metadata={"note": "灯"})["state"]
    assert (maya.refusal("project_save"), maya.ok("project_load")["state"]) == ("file_exists", first)
    second = maya.ok("project_save", metadata={"more": 1}, overwrite=True)["state"]
    assert (second["session_id"], second["metadata"]) == (first["session_id"], {"note": "灯", "more": 1})
    assert maya.ok("project_status")["scene_is_open"]

    file.write_text(json.dumps(second | {"active_skills": [*second["active_skills"], "gone"]}), "utf-8-sig")
    later = shared.start_mayapy(DCC_MCP_MAYA_PORT="0")
    everything = {each["tool"] for each in later.ok("dcc_capability_manifest")["capabilities"]}
    assert "maya_primitives__create_cube" in everything - loaded(later)
    assert list(later.ok("project_resume", project_dir=str(tmp_path))["not_loaded"]) == ["gone"]
    assert "maya_primitives__create_cube" in loaded(later)

    for damage in ("{", "[]", '{"active_skills": "x"}'):
        file.write_text(damage)
        assert (maya.refusal("project_save", overwrite=True), file.read_text()) == ("invalid_project", damage)


def ran_script_nodes(host):
    return host.by_hand("vars(state.session).pop('ran_script_nodes')")


def test_a_files_script_nodes_run_only_when_asked_and_its_range_is_kept(maya, tmp_path):
    path, empty = str(tmp_path / "rig.ma"), tmp_path / "prop.ma"
    empty.write_text("[]")
    maya.by_hand("cmds.playbackOptions(minTime=-5, maxTime=48.5); cmds.createNode('script', name='onOpen')")
    maya.ok("save_scene", path=path)
    assert "did not run: onOpen." in maya.ok("open_scene", path=path)["warning"]
    assert (ran_script_nodes(maya), maya.scene()["range"]) == (False, [-5, 48.5])
    assert "warning" not in maya.ok("open_scene", path=path, run_script_nodes=True)  # Nor is anything unsaved.
    assert ran_script_nodes(maya) is True
    for wanted in ({}, {"run_script_nodes": True}):
        assert "warning" not in maya.ok("import_file", path=str(empty), **wanted)
        assert ran_script_nodes(maya) is bool(wanted)


def test_the_artist_and_a_script_switch_can_each_forbid_script_nodes(maya, tmp_path):
    path = str(tmp_path / "rig.ma")
    maya.ok("save_scene", path=path)
    guarded = maya.stack.start_mayapy(DCC_MCP_MAYA_DISABLE_EXECUTE_MEL="1", DCC_MCP_MAYA_PORT="0")
    maya.by_hand("cmds.optionVar(intValue=('fileExecuteSN', 0))")
    try:
        for host in (maya, guarded):
            for tool in ("open_scene", "import_file"):
                assert host.refusal(tool, path=path, run_script_nodes=True) == "scripts_disabled"
    finally:
        maya.by_hand("cmds.optionVar(remove='fileExecuteSN')")
        guarded.process.terminate()


@pytest.mark.parametrize("write", ["cmds.file(path, exportAll=True, options='')", "cmds.file(save=True)"])
def test_a_packs_file_command_is_stopped_before_it_replaces_a_file(maya, tmp_path, write):
    path = str(tmp_path / "rig.ma")
    maya.ok("save_scene", path=path)
    code = f"""
import contextlib
from dcc_nodes.host import file_guard, maya_guard
path, guard = {path!r}, file_guard.FileGuard()
with contextlib.suppress(PermissionError), maya_guard.guarding(False), file_guard.guarding(guard):
    {write}
result = guard.refused
"""
    assert maya.ok("execute_python", code=code)["result"] == path
