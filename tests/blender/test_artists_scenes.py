"""The tools in scenes as artists have them: rigs, keys, instances, excluded collections, libraries and other scenes."""

import pytest
from PIL import Image
from pytest import approx

from harness import wait_for

pytestmark = pytest.mark.module_only

HELPERS = """
from mathutils import Vector
data, cube, light, layer = bpy.data, objects.get('Cube'), objects.get('Light'), bpy.context.view_layer
def add(name, held=None, into=None, **values):
    obj = objects.new(name, held)
    (into or scene.collection).objects.link(obj)
    for key, value in values.items():
        setattr(obj, key, value)
    return obj
def group(name):
    scene.collection.children.link(data.collections.new(name))
    return data.collections[name]
def slide(obj):
    obj.keyframe_insert('location', frame=1); obj.location.x += 4; obj.keyframe_insert('location', frame=9)
    scene.frame_set(1)
def rig():
    bpy.ops.object.armature_add(location=(0, 5, 0))
    bone = objects['Armature'].pose.bones[0]
    bone.name, bone.rotation_quaternion = 'Arm.L', (1, 1, 0, 0)
    return objects['Armature']
"""


def given(blender, code):
    blender.by_hand(HELPERS + code, step="By hand")


def placed(blender, name, frame=1):
    """Return an object's matrix in the world, row after row, so that the location is at [3:12:4]."""
    return blender.by_hand(
        f"scene.frame_set({frame}); result = [value for row in objects[{name!r}].matrix_world for value in row]"
    )


CHILDREN = {
    "keyed": "cube.parent = add('Old', location=(0, 2, 0)); slide(cube)",
    "sheared": "cube.parent = add('Old', scale=(3, 1, 1)); cube.rotation_euler.z = 0.7",
    "constrained": "cube.parent = add('Old'); c = cube.constraints.new('COPY_LOCATION')\n"
    "c.target, c.use_offset = objects['Camera'], True",
    "on a bone": "cube.parent = rig(); cube.parent_type, cube.parent_bone = 'BONE', 'Arm.L'",
    "with deltas": "cube.parent = add('Old', location=(0, 2, 0)); cube.delta_location.z = 1",
}


@pytest.mark.parametrize("kind", CHILDREN)
def test_a_child_stays_where_it_is_under_a_new_parent(blender, kind):
    given(blender, CHILDREN[kind])
    before = placed(blender, "Cube", 9)
    blender.call("set_parent", names=["Cube"], parent="Light")
    assert placed(blender, "Cube", 9) == approx(before, abs=1e-4)


@pytest.mark.parametrize("kind", ["constrained", "on a bone", "with deltas"])
def test_a_child_stays_where_it_is_without_its_parent(blender, kind):
    given(blender, CHILDREN[kind])
    before = placed(blender, "Cube")
    blender.call("set_parent", names=["Cube"])
    assert placed(blender, "Cube") == approx(before, abs=1e-4)


def test_a_parent_stays_if_its_childs_keys_depend_on_it(blender):
    given(blender, CHILDREN["keyed"])
    assert "'Cube'" in blender.refusal("delete_objects", names=["Old"])
    assert "keys" in blender.refusal("set_parent", names=["Cube"])
    blender.call("delete_objects", names=["Old", "Cube"])


def test_objects_in_an_excluded_collection_have_their_true_place(blender, tmp_path):
    given(
        blender,
        "off = group('Off'); layer.layer_collection.children['Off'].exclude = True\n"
        "add('Kid', cube.data, off, location=(1, 0, 0), parent=add('Old', None, off, location=(0, 0, 5)))",
    )
    (kid,) = blender.call("get_object_info", names=["Kid"])["objects"]
    assert (kid["world_location"], kid["bounds"]["max"]) == ([1, 0, 5], [2, 1, 6])
    blender.call("delete_objects", names=["Old"])
    assert blender.read("objects['Kid'].location") == [1, 0, 5]


@pytest.mark.everywhere
def test_a_prop_in_a_characters_hand_moves_along_the_worlds_axes(blender):
    given(blender, CHILDREN["on a bone"] + "; bpy.ops.object.mode_set(mode='POSE')")
    x, y, z = placed(blender, "Cube")[3:12:4]
    blender.call("offset_objects", names=["Cube"], move=[0, 0, 2])
    assert placed(blender, "Cube")[3:12:4] == approx([x, y, z + 2], abs=1e-4)
    assert blender.read("bpy.context.mode") == "POSE"


def test_a_path_with_two_slashes_starts_at_the_blend_file(blender, tmp_path):
    assert "never been saved" in blender.refusal("add_image_texture", material="Material", path="//木.png")
    blender.call("save_scene", path=str(tmp_path / "shot.blend"))
    Image.new("RGB", (8, 8)).save(tmp_path / "木.png")
    blender.call("add_image_texture", material="Material", path="//木.png")
    assert blender.read("bpy.data.images['木.png'].filepath") == "//木.png"
    assert blender.call("export_gltf", path="//shot.glb")["files_written"] == [str(tmp_path / "shot.glb")]


def test_a_name_that_a_linked_object_has_too_means_the_local_one(blender, tmp_path):
    path = str(tmp_path / "library.blend")
    given(
        blender,
        f"data.libraries.write({path!r}, {{cube}})\n"
        f"with data.libraries.load({path!r}, link=True) as (_, wanted): wanted.objects = ['Cube']\n"
        "group('Set').objects.link(wanted.objects[0])",
    )
    blender.call("set_transform", name="Cube", location=[1, 0, 0])
    blender.call("set_properties", names=["Cube"], custom={"tag": 1})
    assert blender.read("[objects['Cube', None].location.x, objects['Cube', None]['tag']]") == [1, 1]


def test_deleting_or_joining_leaves_other_scenes_their_objects(blender):
    given(
        blender,
        "other = data.scenes.new('Other'); other.collection.objects.link(light)\n"
        "other.collection.objects.link(add('Part', cube.data)); add('Kid', None, other.collection, parent=light)",
    )
    assert blender.call("delete_objects", names=["Light"])["kept_in_other_scenes"] == ["Light"]
    blender.call("join_objects", names=["Cube", "Part"])
    assert blender.read("[sorted(each.objects.keys()) for each in bpy.data.scenes]") == [
        ["Kid", "Light", "Part"],
        ["Camera", "Cube"],
    ]
    assert blender.read("objects['Kid'].parent.name") == "Light"


def test_an_edit_keeps_shared_data_shared_among_the_named_objects_and_reaches_no_other(blender):
    given(blender, "add('B', cube.data); add('C', cube.data); add('Lamp', light.data)")
    blender.call("set_shading", names=["B", "C"])
    blender.call("transform_uvs", names=["B", "C"], offset=[1, 0])
    blender.call("set_light", names=["Lamp"], power=5)
    assert blender.read("[objects[name].data.users for name in ('Cube', 'B')]") == [1, 2]
    assert blender.read("[objects[name].data.uv_layers[0].data[0].uv.x for name in ('Cube', 'B')]") == [0.625, 1.625]
    assert blender.read("[objects[name].data.energy for name in ('Light', 'Lamp')]") == [1000, 5]


@pytest.mark.everywhere
def test_keys_reach_only_the_named_objects_even_if_they_share_an_action(blender):
    given(blender, "slide(cube)\nfor _ in 'ab': scene.collection.objects.link(cube.copy())")
    blender.call("set_keyframes", names=["Cube.001"], property="location", keys=[{"frame": 9, "value": [7, 0, 0]}])
    assert blender.call("delete_keyframes", names=["Cube.002"], frames=[9])["deleted"] == 3
    assert [placed(blender, name, 9)[3] for name in ("Cube", "Cube.001", "Cube.002")] == [4, 7, 0]


def test_keys_on_bones_shape_keys_and_angles_come_back_as_they_were_given(blender):
    given(blender, "rig(); cube.shape_key_add(); cube.shape_key_add(name='Smile'); light.data.type = 'SPOT'")
    for name, path, value in [
        ("Light", "data.spot_size", 30),
        ("Cube", 'data.shape_keys.key_blocks["Smile"].value', 0.5),
    ]:
        blender.call("set_keyframes", names=[name], property=path, keys=[{"frame": 1, "value": value}])
        (key,) = blender.call("get_keyframes", names=[name], property=path)["keys"]
        assert key["value"] == value
        assert blender.call("delete_keyframes", names=[name], property=path)["deleted"] == 1
    for ending in ("rotation", "rotation_euler"):  # The bone turns by a quaternion.
        path = f'pose.bones["Arm.L"].{ending}'
        blender.call("set_keyframes", names=["Armature"], property=path, keys=[{"frame": 3, "value": [0, 0, 180]}])
        found = blender.call("get_keyframes", names=["Armature"], property='pose.bones["Arm.L"].rotation')
        assert [key["value"] for key in found["keys"]] == [0, 0, 0, 1]
        blender.call("delete_keyframes", names=["Armature"])


def test_an_edit_that_keys_or_a_driver_will_take_back_says_so(blender):
    given(blender, "slide(cube); light.data.driver_add('energy').driver.expression = '5'")
    assert "'Cube' location" in blender.call("set_transform", name="Cube", location=[0, 0, 3])["warning"]
    assert "'Light' energy" in blender.call("set_light", names=["Light"], power=9)["warning"]
    assert "warning" not in blender.call("set_transform", name="Cube", scale=[2, 2, 2])


def test_a_copy_follows_its_own_rig_and_its_keys_move_with_it(blender):
    given(blender, "cube.parent = cube.modifiers.new('Skin', 'ARMATURE').object = rig(); slide(cube.parent)")
    blender.call("duplicate_objects", names=["Armature", "Cube"], offset=[0, 3, 0])
    assert blender.read("objects['Cube.001'].modifiers[0].object.name") == "Armature.001"
    assert [placed(blender, name, 9)[3:12:4] for name in ("Cube", "Cube.001")] == [[4, 5, 0], [4, 8, 0]]


INSTANCE = """
tree = data.collections.new('Tree'); add('Trunk', cube.data, tree, location=(0, 0, 1)); objects.remove(cube)
add('Oak', instance_type='COLLECTION', instance_collection=tree, location=(20, 0, 0), parent=add('Wood'))
"""


@pytest.mark.everywhere
@pytest.mark.parametrize("subject", [{}, {"objects": ["Wood"]}])
def test_instances_and_groups_have_the_size_of_what_they_show(blender, subject):
    given(blender, INSTANCE)
    assert blender.call("get_object_info", names=["Oak"])["objects"][0]["bounds"]["max"] == [21, 1, 2]
    blender.call("create_turntable", **subject)
    assert blender.read("objects['Turntable'].location") == [20, 0, 1]


def test_a_collection_stays_if_instances_show_it_or_it_hides_its_objects(blender):
    given(
        blender,
        INSTANCE + "scene.collection.children.link(tree)\n"
        "add('Cutter', None, group('Off')); layer.layer_collection.children['Off'].exclude = True",
    )
    assert "'Oak'" in blender.refusal("delete_collections", names=["Tree"])
    assert "hidden" in blender.refusal("delete_collections", names=["Off"])
    assert [each["name"] for each in blender.call("list_collections")["collections"] if each.get("hidden")] == ["Off"]


def test_an_export_never_replaces_the_scenes_own_texture(blender, tmp_path):
    Image.new("RGB", (8, 8), "red").save(tmp_path / "paint.png")
    original = (tmp_path / "paint.png").read_bytes()
    blender.call("add_image_texture", material="Material", path=str(tmp_path / "paint.png"))
    blender.by_hand("bpy.data.images['paint.png'].pixels[0] = 0")
    assert "a texture of the scene" in blender.refusal("export_gltf", path=str(tmp_path / "a.gltf"), overwrite=True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [original]


@pytest.mark.everywhere
@pytest.mark.parametrize(("mode", "setup"), [("POSE", "rig()"), ("EDIT", "pass")])
def test_a_file_that_was_saved_in_another_mode_has_no_unsaved_work(blender, tmp_path, mode, setup):
    given(blender, f"{setup}; bpy.ops.object.mode_set(mode={mode!r})")
    blender.call("save_scene", path=str(tmp_path / "shot.blend"))
    assert not blender.call("get_session_info")["unsaved"]
    assert blender.call("blender_scripting__execute_python", code="1")["changes"] == {}
    blender.by_hand("bpy.ops.wm.save_mainfile()")
    blender.call("undo")
    blender.call("save_scene", overwrite=True)
    blender.by_hand("objects['Light'].location.x = 1")
    assert "discard_unsaved" in blender.refusal("new_scene")


@pytest.mark.everywhere
def test_keys_in_an_nla_strip_count_as_keys(blender):
    given(
        blender,
        CHILDREN["keyed"] + "; keys = cube.animation_data\n"
        "keys.nla_tracks.new().strips.new('Walk', 1, keys.action); keys.action = None",
    )
    assert "'Cube' location" in blender.call("set_transform", name="Cube", location=[0, 0, 3])["warning"]
    assert "keys" in blender.refusal("delete_objects", names=["Old"])


def test_a_parent_stays_if_its_child_would_lose_its_shear(blender):
    given(blender, CHILDREN["sheared"])
    assert "shear" in blender.refusal("set_parent", names=["Cube"])
    assert "shear" in blender.refusal("delete_objects", names=["Old"])
    blender.call("set_transform", name="Cube", rotation=[0, 0, 90])
    blender.call("delete_objects", names=["Old"])


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("set_camera", {"camera": "Twin", "orthographic_width": 3}),
        ("frame_objects", {"camera": "Twin"}),
        ("set_keyframes", {"names": ["Twin"], "property": "data.ortho_scale", "keys": [{"frame": 1, "value": 3}]}),
        ("set_properties", {"names": ["Twin"], "values": {"data.ortho_scale": 3}}),
    ],
)
def test_a_change_of_one_camera_reaches_no_other_that_shares_its_data(blender, tool, arguments):
    given(blender, "lens = data.cameras[0]; lens.type, lens.ortho_scale = 'ORTHO', 50; add('Twin', lens)")
    blender.refusal("set_camera", camera="Twin", focus_on="Nothing")
    blender.refusal("set_properties", names=["Twin"], values={"data.nothing": 1})
    assert blender.read("len(bpy.data.cameras)") == 1
    blender.call(tool, **arguments)
    assert blender.read("[objects[name].data.ortho_scale == 50 for name in ('Camera', 'Twin')]") == [True, False]


def test_deleting_one_lights_keys_leaves_those_of_another_that_shares_its_data(blender):
    given(blender, "light.data.keyframe_insert('energy', frame=1); add('Lamp', light.data)")
    blender.call("delete_keyframes", names=["Lamp"])
    assert [len(blender.call("get_keyframes", names=[name])["keys"]) for name in ("Light", "Lamp")] == [1, 0]


NODES = """
tree = cube.modifiers.new('Nodes', 'NODES').node_group = data.node_groups.new('Nodes', 'GeometryNodeTree')
for side in ('input', 'output'):
    if hasattr(tree, 'interface'):
        tree.interface.new_socket('Geometry', in_out=side.upper(), socket_type='NodeSocketGeometry')
    else:
        getattr(tree, side + 's').new('NodeSocketGeometry', 'Geometry')
def chain(*kinds):
    nodes = [tree.nodes.new(kind) for kind in ('NodeGroupInput', *kinds, 'NodeGroupOutput')]
    if 'Simulation' in kinds[0]:
        nodes[1].pair_with_output(nodes[-2])
    for before, after in zip(nodes, nodes[1:]):
        ends = [next(s for s in each if s.type == 'GEOMETRY') for each in (before.outputs, after.inputs)]
        tree.links.new(*ends)
    return nodes[2]
"""


@pytest.mark.everywhere
def test_what_geometry_nodes_instance_is_measured(blender):
    moved = "chain('GeometryNodeGeometryToInstance', 'GeometryNodeTranslateInstances')"
    given(blender, f"{NODES}{moved}.inputs['Translation'].default_value = (20, 0, 0)")
    bounds = blender.call("get_object_info", names=["Cube"])["objects"][0]["bounds"]
    assert (bounds["min"], bounds["max"]) == ([19, -1, -1], [21, 1, 1])
    blender.call("create_turntable")
    assert blender.read("objects['Turntable'].location") == [20, 0, 0]


FALLING = {
    "rigid body": "bpy.ops.rigidbody.object_add()",
    "cloth": "cube.modifiers.new('Cloth', 'CLOTH')",
    "soft body": "cube.modifiers.new('Soft', 'SOFT_BODY').settings.use_goal = False",
    "particles": "bits = cube.modifiers.new('Bits', 'PARTICLE_SYSTEM').particle_system.settings\n"
    "bits.render_type, bits.instance_object, bits.frame_end = 'OBJECT', add('Bit', cube.data), 3",
    "hair": "hair = cube.modifiers.new('Hair', 'PARTICLE_SYSTEM').particle_system\n"
    "hair.settings.type, hair.settings.count, hair.settings.radius_scale = 'HAIR', 30, 0.2\n"
    "hair.settings.hair_length = 1; bpy.context.view_layer.update(); hair.use_hair_dynamics = True",
    "nodes": NODES + "chain('GeometryNodeSimulationInput', 'GeometryNodeSetPosition', 'GeometryNodeSimulationOutput')"
    ".inputs['Offset'].default_value = (0, 0, -0.1)",
}


@pytest.mark.parametrize("kind", FALLING)
def test_a_simulation_that_is_not_baked_renders_as_it_plays(renderer, tmp_path, kind):
    if kind == "nodes" and renderer.read("bpy.app.version < (3, 6)"):
        pytest.skip("This Blender has no simulation nodes")
    small = {"width": 48, "height": 48, "samples": 1}

    def afresh():
        renderer.by_hand("bpy.ops.wm.read_homefile()")
        given(renderer, f"scene.render.engine, scene.render.film_transparent = 'CYCLES', True\n{FALLING[kind]}")

    def outline(name):
        return Image.open(tmp_path / name).getchannel("A").getbbox()

    afresh()
    renderer.call("render_to_file", path=str(tmp_path / "still.png"), frame=15, **small)
    afresh()
    renderer.by_hand("scene.frame_set(20)")  # A jump leaves a wrong frame in the cache.
    renderer.call("render_to_file", path=str(tmp_path / "jumped.png"), frame=15, **small)
    afresh()
    renderer.by_hand("scene.frame_set(10)")
    job = renderer.output("render_animation", path=str(tmp_path / "shot.png"), end=15, step=7, **small)["job_id"]
    wait_for(lambda: renderer.stack.get(f"/v1/jobs/{job}")["completed_at"], seconds=90)
    assert renderer.read("scene.frame_current") == 10
    afresh()
    renderer.by_hand(
        "for frame in range(1, 16): scene.frame_set(frame)\n"
        "scene.cycles.samples, scene.cycles.use_denoising = 1, False\n"
        "scene.render.resolution_x = scene.render.resolution_y = 48\n"
        f"scene.render.filepath = {str(tmp_path / 'own')!r}\n"
        "bpy.ops.render.render(write_still=True)"
    )
    assert outline("still.png") == outline("shot_0015.png") == outline("own.png") != outline("shot_0001.png")
    assert outline("jumped.png") == outline("own.png")


@pytest.mark.parametrize(
    "setup",
    [
        FALLING["cloth"] + "\nfor frame in range(1, 61): scene.frame_set(frame)",
        FALLING["cloth"] + ".show_render = False",
        FALLING["particles"] + "; bits.physics_type = 'NO'",
    ],
    ids=["played", "switched off", "scattered"],
)
def test_a_render_plays_nothing_that_it_does_not_need(renderer, tmp_path, setup):
    given(renderer, setup)
    renderer.by_hand(
        "seen = bpy.app.driver_namespace['seen'] = set()\n"
        "bpy.app.handlers.frame_change_pre.append(lambda scene, _, seen=seen: seen.add(scene.frame_current))"
    )
    renderer.call("render_to_file", path=str(tmp_path / "still.png"), frame=50, width=8, height=8, samples=1)
    assert renderer.read("sorted(bpy.app.driver_namespace['seen'] - {1, 60})") == [50]


@pytest.mark.everywhere
def test_rigid_bodies_still_play_after_their_second_frame_was_rendered(renderer, tmp_path):
    shot = {"path": str(tmp_path / "a.png"), "end": 4, "width": 48, "height": 48, "samples": 1, "overwrite": True}
    setup = "; scene.render.engine, scene.render.film_transparent, scene.gravity.z = 'CYCLES', True, -500"
    for current in (40, 1) * 2:  # Freed memory does not end Blender every time.
        renderer.by_hand("bpy.ops.wm.read_homefile()")
        given(renderer, f"{FALLING['rigid body']}{setup}; scene.frame_set(1); scene.frame_set({current})")
        job = renderer.output("render_animation", **shot)["job_id"]
        wait_for(lambda job=job: renderer.stack.get(f"/v1/jobs/{job}")["completed_at"], seconds=90)
        tops = [Image.open(tmp_path / f"a_000{frame}.png").getchannel("A").getbbox()[1] for frame in (1, 2, 3)]
        assert tops[0] < tops[1] < tops[2] and renderer.read("scene.frame_current") == current
