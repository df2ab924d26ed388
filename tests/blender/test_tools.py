import base64
import io
from pathlib import Path

import pytest
import yaml
from PIL import Image
from pytest import approx

import dcc_skills

INFO = "blender_scene__get_scene_info"
SPHERE = "blender_primitives__create_sphere"
MOVE = "blender_objects__set_transform"
DELETE = "blender_objects__delete_objects"
MATERIAL = "blender_materials__create_material"
ASSIGN = "blender_materials__assign_material"
LIGHT = "blender_lighting__create_light"
CAMERA = "blender_camera__create_camera"
RENDER = "blender_render__render_image"
RENDER_TO_FILE = "blender_render__render_to_file"
PYTHON = "blender_scripting__execute_python"
SMALL = {"width": 48, "height": 32, "samples": 2}


def facing(blender, name):
    return blender.by_hand(
        f"bpy.context.view_layer.update(); result = -objects[{name!r}].matrix_world.col[2].xyz.normalized()"
    )


def test_every_shipped_tool_has_a_strict_and_documented_schema():
    files = (Path(dcc_skills.__file__).parent / "library" / "blender").glob("*/tools.yaml")
    tools = [tool for file in files for tool in yaml.safe_load(file.read_text())["tools"]]
    assert tools
    for tool in tools:
        assert tool["affinity"] == "main" and tool["search_aliases"] and "read_only_hint" in tool["annotations"]
        assert tool["input_schema"]["additionalProperties"] is False
        for parameter in tool["input_schema"]["properties"].values():
            assert parameter["description"]
            assert parameter["type"] != "array" or parameter["items"]


def test_the_scene_is_listed_in_pages_and_can_be_filtered(blender):
    first = blender.call(INFO, limit=2)
    second = blender.call(INFO, limit=2, offset=first["next_offset"])
    assert [obj["name"] for obj in first["objects"] + second["objects"]] == ["Camera", "Cube", "Light"]
    assert (first["total"], first["camera"], second["next_offset"]) == (3, "Camera", None)
    (cube,) = blender.call(INFO, type="mesh")["objects"]
    assert (cube["dimensions"], cube["materials"], cube["selected"]) == ([2, 2, 2], ["Material"], True)
    assert [obj["name"] for obj in blender.call(INFO, name_contains="LIG")["objects"]] == ["Light"]


def test_a_sphere_needs_no_arguments_and_its_message_has_its_real_name(blender):
    assert blender.output(SPHERE)["message"] == "Created sphere 'Sphere'."
    assert blender.output(SPHERE)["message"] == "Created sphere 'Sphere.001'."


@pytest.mark.parametrize(
    ("shape", "arguments", "dimensions", "faces"),
    [
        ("sphere", {"radius": 2, "segments": 8.0, "rings": 4}, [4, 4, 4], 32),
        ("cube", {"size": 3, "scale": [1, 2, 3]}, [3, 6, 9], 6),
        ("cylinder", {"radius": 0.5, "height": 3}, [1, 1, 3], 34),
        ("cone", {"segments": 4}, [2, 2, 2], 5),
        ("plane", {"size": 10}, [10, 10, 0], 1),
        ("torus", {"radius": 2, "tube_radius": 0.5}, [5, 5, 1], 576),
    ],
)
def test_a_primitive_has_the_size_and_place_asked_for(blender, shape, arguments, dimensions, faces):
    placement = {"name": "Größe", "location": [1, 2, 3], "rotation": [0, 0, 90]}
    blender.call(f"blender_primitives__create_{shape}", **placement, **arguments)
    (made,) = blender.call(INFO, name_contains="Größe")["objects"]
    assert made.items() >= placement.items()
    assert made["dimensions"] == approx(dimensions, abs=1e-3)
    polygons = "objects['Größe'].data.polygons"
    assert blender.read(f"len({polygons})") == faces
    assert blender.read(f"max({polygons}, key=lambda face: face.center.z).normal.z") > 0  # Not inside out.
    assert blender.read("any(loop.uv.length for loop in objects['Größe'].data.uv_layers[0].data)")


def test_tools_leave_the_artists_mode_selection_and_mesh_alone(blender):
    blender.by_hand("bpy.ops.object.mode_set(mode='EDIT')", step="Toggle Edit Mode")
    for tool in (SPHERE, LIGHT, CAMERA):
        blender.call(tool)
    blender.call(MATERIAL, objects=["Cube", "Sphere"])
    blender.call(DELETE, names=["Light"])
    assert "Edit Mode" in blender.refusal(DELETE, names=["Cube"])
    info = blender.call(INFO)
    assert (info["mode"], info["active_object"]) == ("edit_mesh", "Cube")
    assert [obj["name"] for obj in info["objects"] if obj.get("selected")] == ["Cube"]
    assert blender.read("objects['Cube'].data.total_vert_sel") == 8


@pytest.mark.parametrize("mode", ["XYZ", "ZXY", "QUATERNION", "AXIS_ANGLE"])
def test_a_transform_sets_only_what_is_given_in_any_rotation_mode(blender, mode):
    blender.by_hand(f"objects['Cube'].rotation_mode = {mode!r}; objects['Cube'].location = 1, 2, 3")
    moved = blender.call(MOVE, name="Cube", rotation=[10, 20, 30], scale=[2, 2, 2])
    assert moved["rotation"] == approx([10, 20, 30], abs=0.01)
    assert (moved["location"], moved["scale"]) == ([1, 2, 3], [2, 2, 2])
    assert blender.read("objects['Cube'].rotation_mode") == mode


def test_a_child_is_aimed_at_a_point_in_the_world(blender):
    blender.call(MOVE, name="Cube", location=[0, 0, 1], rotation=[0, 0, 90])
    blender.by_hand("objects['Camera'].parent = objects['Cube']")
    blender.call(MOVE, name="Camera", location=[5, 0, 0], look_at=[0, 0, 1])
    assert facing(blender, "Camera") == approx([0, -1, 0], abs=1e-4)


def test_wrong_input_is_refused_with_its_cause_and_changes_nothing(blender):
    assert "Close names: 'Cube'" in blender.refusal(DELETE, names=["Light", "cueb"])
    assert "at least one" in blender.refusal(MOVE, name="Cube")
    assert "only one" in blender.refusal(MOVE, name="Cube", rotation=[0, 0, 0], look_at=[1, 1, 1])
    assert "no direction" in blender.refusal(CAMERA, location=[0, 0, 0])
    assert "cannot have a material" in blender.refusal(MATERIAL, name="Red", objects=["Cube", "Light"])
    assert "'Material'" in blender.refusal(ASSIGN, material="materal", objects=["Cube"])
    assert blender.host.post(SPHERE, {"radius": -1})[0] == 400
    assert blender.read("[len(objects), len(bpy.data.cameras), 'Red' in bpy.data.materials]") == [3, 1, False]


def test_deleting_a_parent_leaves_its_children_where_they_are(blender):
    blender.call(SPHERE, location=[1, 0, 0])
    blender.by_hand("objects['Sphere'].parent = objects['Cube']; objects['Cube'].location.z = 5")
    assert blender.call(DELETE, names=["Cube", "Light", "Cube"])["deleted"] == ["Cube", "Light"]
    assert blender.read("[sorted(objects.keys()), objects['Sphere'].location]") == [["Camera", "Sphere"], [1, 0, 5]]


def test_a_material_reaches_only_the_named_objects_even_if_they_share_a_mesh(blender):
    blender.call(SPHERE)
    blender.by_hand("twin = objects['Cube'].copy(); twin.name = 'Twin'; scene.collection.objects.link(twin)")
    blender.call(MATERIAL, name="Gold", color=[1, 0.5, 0], metallic=1, roughness=0.25, objects=["Cube"])
    blender.call(ASSIGN, material="Gold", objects=["Sphere"])
    looks = {obj["name"]: obj["materials"] for obj in blender.call(INFO, type="mesh")["objects"]}
    assert looks == {"Cube": ["Gold"], "Sphere": ["Gold"], "Twin": ["Material"]}
    inputs = "bpy.data.materials['Gold'].node_tree.nodes['Principled BSDF'].inputs"
    values = blender.read(f"[{inputs}[name].default_value for name in ('Base Color', 'Metallic', 'Roughness')]")
    assert values == [[1, 0.5, 0, 1], 1, 0.25]


@pytest.mark.parametrize(("kind", "power"), [("point", 1000), ("sun", 3), ("spot", 1000), ("area", 1000)])
def test_a_light_shines_at_its_target(blender, kind, power):
    blender.call(LIGHT, type=kind, name="Key", location=[0, 3, 5], look_at=[0, 0, 1])
    assert blender.read("[objects['Key'].data.type, objects['Key'].data.energy]") == [kind.upper(), power]
    assert facing(blender, "Key") == approx([0, -0.6, -0.8], abs=1e-4)


def test_a_new_camera_faces_its_target_and_is_active_unless_told_otherwise(blender):
    blender.call(CAMERA, name="Hero", location=[0, -8, 1], look_at=[0, 0, 1], focal_length=85)
    assert blender.call(CAMERA, name="Top", location=[0, 0, 9], make_active=False)["rotation"] == [0, 0, 0]
    assert blender.read("[scene.camera.name, scene.camera.data.lens]") == ["Hero", 85]
    assert facing(blender, "Hero") == approx([0, 1, 0], abs=1e-4)


def test_a_render_shows_the_scene_and_disturbs_neither_settings_nor_undo(renderer):
    settings = (
        "[bpy.data.scenes.keys(), scene.render.engine, scene.render.resolution_x, scene.render.filepath,"
        " scene.cycles.samples, scene.render.image_settings.file_format]"
    )
    renderer.by_hand("scene.render.image_settings.file_format = 'OPEN_EXR'")
    before = renderer.read(settings)
    renderer.call(MATERIAL, name="Red", color=[1, 0, 0], emission_strength=1, objects=["Cube"])
    (image,) = renderer.call(RENDER, width=64, samples=2)["images"]
    picture = Image.open(io.BytesIO(base64.b64decode(image["data"])))
    assert (image["mime_type"], picture.format, picture.size) == ("image/png", "PNG", (64, 36))
    red, green, *_ = picture.getpixel((32, 18))
    assert red > 2 * green
    assert renderer.read(settings) == before
    renderer.call("undo")
    assert renderer.read("objects['Cube'].active_material.name") == "Material"


def test_a_render_does_not_run_the_compositors_file_outputs(renderer, tmp_path):
    if renderer.read("bpy.app.version[0]") < 5:
        tree = "scene.node_tree"
        renderer.by_hand(f"""scene.use_nodes = True; tree = {tree}
node = tree.nodes.new('CompositorNodeOutputFile'); node.base_path = {str(tmp_path)!r}
tree.links.new(tree.nodes['Render Layers'].outputs[0], node.inputs[0])""")
    else:
        tree = "scene.compositing_node_group"
        renderer.by_hand(f"""tree = {tree} = bpy.data.node_groups.new('Compositor', 'CompositorNodeTree')
node = tree.nodes.new('CompositorNodeOutputFile'); node.directory = {str(tmp_path)!r}
node.file_output_items.new('RGBA', 'Image')
tree.links.new(tree.nodes.new('CompositorNodeRLayers').outputs[0], node.inputs[0])""")
    renderer.call(RENDER, **SMALL)
    assert not list(tmp_path.iterdir())
    assert not renderer.read(f"{tree}.nodes['File Output'].mute")
    assert renderer.read(f"{tree}.nodes['Render Layers'].scene == scene")


def test_a_render_without_a_camera_says_what_to_do(blender):
    assert "not a camera" in blender.refusal(RENDER, camera="Cube")
    blender.by_hand("scene.camera = None")
    assert "Pass one of 'Camera'" in blender.refusal(RENDER)
    blender.call(DELETE, names=["Camera"])
    assert "create_camera" in blender.refusal(RENDER)


def test_a_render_replaces_a_file_only_when_told_to(renderer, tmp_path):
    file = tmp_path / "shot ##.png"
    file.write_text("precious")
    assert "overwrite: true" in renderer.refusal(RENDER_TO_FILE, path=str(file), **SMALL)
    assert "absolute" in renderer.refusal(RENDER_TO_FILE, path="shot.png")
    assert "does not exist" in renderer.refusal(RENDER_TO_FILE, path=str(tmp_path / "missing" / "shot.png"))
    assert file.read_text() == "precious"
    assert renderer.call(RENDER_TO_FILE, path=str(file), overwrite=True, **SMALL)["files_written"] == [str(file)]
    assert Image.open(file).size == (48, 32)
    assert list(tmp_path.iterdir()) == [file]


def test_a_script_returns_its_result_or_else_its_last_expression(blender):
    assert blender.script("def double(x):\r\n    return 2 * x\r\ndouble(21)") == 42
    assert blender.script("result = {'at': bpy.data.objects['Cube'].location}\n'ignored'") == {"at": [0, 0, 0]}
    assert blender.script("[bpy.data.objects['Cube']]") == ["bpy.data.objects['Cube']"]
    assert blender.script("x = 1") is None


def test_a_scripts_printed_text_and_errors_reach_the_caller(blender):
    assert "hello from Blender" in str(blender.host.post(PYTHON, {"code": "print('hello from Blender')"})[1])
    assert "division by zero" in blender.refusal(PYTHON, code="1 / 0")
    assert blender.output(PYTHON, code="bpy.ops.mesh.primitive_cone_add()\n(yield)")["error"] == "SyntaxError"
    assert blender.added() == set()
