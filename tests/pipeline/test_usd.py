"""USD is imported only in subprocesses here: other tests load Blender's build of it into this one."""

import json
import subprocess
import sys
import zipfile

import pytest

SHOT = """#usda 1.0
(defaultPrim = "Shot"; metersPerUnit = 0.3048; upAxis = "Z")
def Xform "Shot" (references = @./prop.usda@</Prop>) {
    matrix4d xformOp:transform = ((0, 2, 0, 0), (-2, 0, 0, 0), (0, 0, 2, 0), (1, 2, 3, 1))
    uniform token[] xformOpOrder = ["xformOp:transform"]
}
"""


def ask_usd(file, expression):
    code = "import json, sys; from pxr import Usd, UsdGeom; stage = Usd.Stage.Open(sys.argv[1]); "
    return json.loads(subprocess.check_output([sys.executable, "-c", f"{code}print(json.dumps({expression}))", file]))


@pytest.fixture
def shot(folder):
    (folder / "prop.usda").write_text('#usda 1.0\ndef Xform "Prop" {\n def Sphere "Ball" {}\n}\n')
    (folder / "-shot.usda").write_text(SHOT)
    return folder / "-shot.usda"


def test_inspect_and_validate(host, shot):
    facts = host.ok("inspect_usd_stage", input_path=shot, limit=1)
    assert (facts["counts"], facts["units"], facts["next_offset"]) == ({"Xform": 1, "Sphere": 1}, "ft", 1)
    assert host.ok("stage_to_scene_info_json", input_path=shot)["scene_info"]["objects"][0] == {
        "name": "/Shot",
        "type": "xform",
        "location": [1, 2, 3],
        "rotation": [0, 0, 90],
        "scale": [2, 2, 2],
    }
    assert host.ok("validate_usd_stage", input_path=shot)["valid"]

    shot.with_name("prop.usda").unlink()
    verdict = host.ok("validate_usd_stage", input_path=shot)
    assert not verdict["valid"] and "prop.usda" in verdict["errors"][0]["message"]
    assert "prop.usda" in host.refusal("convert_usd_stage", input_path=shot, output_path=shot.with_suffix(".usdz"))
    shot.write_text("#usda 1.0\ndef {")
    assert host.refusal("inspect_usd_stage", input_path=shot).startswith("invalid_input")


@pytest.mark.parametrize(("name", "flatten"), [("a.usdc", False), ("a.usda", True), ("a.usdz", False)])
def test_convert_into_another_folder_keeps_references_units_and_axis(host, shot, tmp_path, name, flatten):
    result = tmp_path / name
    host.ok("convert_usd_stage", input_path=shot, output_path=result, flatten=flatten)
    if name == "a.usdc":
        assert result.read_bytes().startswith(b"PXR-USDC")
    else:
        shot.with_name("prop.usda").unlink()
        assert zipfile.is_zipfile(result) != flatten
    found = "[[p.GetName() for p in stage.Traverse()], *map(stage.GetMetadata, ('metersPerUnit', 'upAxis'))]"
    assert ask_usd(result, found) == [["Shot", "Ball"], 0.3048, "Z"]


def test_scene_info_to_a_stage_and_back(host, folder):
    still = {"location": [0, 0, 0], "rotation": [0, 0, 0], "scale": [1, 1, 1]}
    objects = [
        {"name": "1 灯", "type": "empty", "location": [1, 2, 3], "rotation": [0, 0, 90], "scale": [2, 2, 2]},
        {**still, "name": "a.b", "parent": "1 灯", "location": [1, 0, 0], "materials": ["oak"]},
        {**still, "name": "a b", "parent": "1 灯", "hidden": True, "rotation_order": "ZXY", "pivot": [1, 0, 0]},
    ]
    info = {"scene": "s", "units": "cm", "up_axis": "Y", "fps": 25, "frame_range": [1001, 1100], "objects": objects}
    file = folder / "-%d.usda"
    host.ok("scene_info_json_to_stage", scene_info=info, output_path=file)

    assert host.ok("stage_to_scene_info_json", input_path=file)["scene_info"] == info
    child = "UsdGeom.XformCache().GetLocalToWorldTransform(list(stage.Traverse())[2]).ExtractTranslation()"
    assert ask_usd(file, f"[*{child}, UsdGeom.GetStageMetersPerUnit(stage)]") == pytest.approx([1, 4, 3, 0.01])
    objects[0]["parent"] = "a.b"
    assert "own ancestor" in host.refusal("scene_info_json_to_stage", scene_info=info, output_path=file, overwrite=True)


def test_a_package_and_a_resolvers_paths_come_through_unchanged(host, shot, tmp_path):
    host.ok("convert_usd_stage", input_path=shot, output_path=tmp_path / "a.usdz")
    host.ok("convert_usd_stage", input_path=tmp_path / "a.usdz", output_path=tmp_path / "b.usdz")
    assert zipfile.ZipFile(tmp_path / "b.usdz").namelist() == zipfile.ZipFile(tmp_path / "a.usdz").namelist()
    shot.write_text('#usda 1.0\ndef "A" {\n asset[] maps = [@show:oak.<UDIM>.exr@, @ash.<UDIM>.exr@]\n}\n')
    host.ok("convert_usd_stage", input_path=shot, output_path=tmp_path / "a.usda")
    text = (tmp_path / "a.usda").read_text()
    assert "@show:oak.<UDIM>.exr@" in text and "/ash.<UDIM>.exr@" in text


def test_a_layout_used_twice_and_a_child_in_world_space(host, tmp_path):
    info = {"units": "cm", "up_axis": "Y", "objects": [{"name": "Crate"}]}
    host.ok("scene_info_json_to_stage", scene_info=info, output_path=tmp_path / "set.usda")
    (shot := tmp_path / "shot.usda").write_text("""#usda 1.0
def Xform "A" (references = @./set.usda@) {}
def Xform "B" (references = @./set.usda@) {
    over "Crate" {
        uniform token[] xformOpOrder = ["!resetXformStack!"]
    }
}
""")
    objects = host.ok("stage_to_scene_info_json", input_path=shot)["scene_info"]["objects"]
    parents = {each["name"]: each.get("parent") for each in objects}
    assert parents == {"/A": None, "/A/Crate": "/A", "/B": None, "/B/Crate": None}


def test_a_sheared_prim_comes_with_its_whole_matrix(host, shot):
    (plain, *_) = host.ok("stage_to_scene_info_json", input_path=shot)["scene_info"]["objects"]
    shot.write_text(SHOT.replace("(-2, 0, 0, 0)", "(-2, 1, 0, 0)"))
    info = host.ok("stage_to_scene_info_json", input_path=shot)["scene_info"]
    rows = [[0, 2, 0, 0], [-2, 1, 0, 0], [0, 0, 2, 0], [1, 2, 3, 1]]
    assert "matrix" not in plain and info["objects"][0]["matrix"] == rows
    host.ok("scene_info_json_to_stage", scene_info=info, output_path=shot.with_name("back.usda"))
    found = "[list(row) for row in UsdGeom.Xformable(stage.GetDefaultPrim().GetChildren()[0]).GetLocalTransformation()]"
    assert ask_usd(shot.with_name("back.usda"), found) == rows


@pytest.mark.parametrize("tool", ["inspect_usd_stage", "stage_to_scene_info_json", "validate_usd_stage"])
def test_what_only_a_studios_resolver_could_find_is_named(host, shot, tool):
    whole = host.ok(tool, input_path=shot)
    assert whole["resolver"] == "default" and "warning" not in whole
    shot.write_text(SHOT.replace("./prop.usda", "studio:/props/ball"))
    partial = host.ok(tool, input_path=shot)
    assert "resolver" in partial["warning"] and "studio:/props/ball" in partial["composition_errors"][0]


def test_the_hosts_search_path_is_used(bus, adopt, shot, tmp_path):
    (tmp_path / "library").mkdir()
    shot.with_name("prop.usda").rename(tmp_path / "library/prop.usda")
    shot.write_text(SHOT.replace("./", ""))
    host = adopt(bus.start_host(PXR_AR_DEFAULT_SEARCH_PATH=str(tmp_path / "library")))
    assert host.ok("inspect_usd_stage", input_path=shot)["counts"] == {"Xform": 1, "Sphere": 1}
    host.process.terminate()
