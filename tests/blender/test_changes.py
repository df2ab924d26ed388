"""What results say of an edit, and how the gateway hears of the artist's."""

import json
import time

import pytest

from harness import wait_for

PYTHON = "blender_scripting__execute_python"
SCRIPTS = [
    ("1 + 1", {}),
    ("objects['Cube'].location.x = 1", {"changed": {"objects": ["Cube"]}}),
    ("objects['Cube']['tag'] = 1", {"changed": {"objects": ["Cube"]}}),
    ("objects['Cube'].name = 'Box'", {"renamed": {"objects": ["Cube -> Box"]}}),
    ("bpy.data.materials['Material'].roughness = 0.1", {"changed": {"materials": ["Material"]}}),
    ("bpy.context.scene.frame_end = 9", {"changed": {"scenes": ["Scene"]}}),
    ("bpy.context.scene.collection.objects.link(objects.new('New', None))", {"added": {"objects": ["New"]}}),
    (
        "objects.remove(objects['New']); objects.new('New', None)",
        {"added": {"objects": ["New"]}, "removed": {"objects": ["New"]}},
    ),
    ("objects['Light'].hide_render = True", {"changed": {"objects": ["Light"]}}),
]


def test_a_scripts_result_says_what_it_did(blender):
    for code, changes in SCRIPTS:
        assert blender.call(PYTHON, code=f"objects = bpy.data.objects; {code}")["changes"] == changes, code


@pytest.mark.parametrize(
    ("code", "changed"),
    [
        ("bpy.data.texts['Notes'].write('a')", {"texts": ["Notes"]}),
        ("bpy.data.images['Paint'].pixels[0] = 1", {"images": ["Paint"]}),
        ("bpy.context.scene.frame_set(7)", {"scenes": ["Scene"]}),
        ("bpy.data.objects['Cube'].location.x = 1", {"objects": ["Cube"]}),
    ],
)
def test_a_scripts_result_has_edits_that_the_dependency_graph_passes_over(blender, code, changed):
    blender.by_hand("bpy.data.texts.new('Notes'); bpy.data.images.new('Paint', 4, 4)")
    blender.by_hand("objects['Cube'].hide_viewport = True", step="By hand")
    assert blender.call(PYTHON, code=code)["changes"] == {"changed": changed}


def test_a_scripts_add_is_told_without_waiting_for_the_scene_to_be_evaluated(blender):
    """An evaluation is what would bring the child along, and into the list."""
    blender.by_hand("objects['Light'].parent = objects['Cube']")
    code = "o = bpy.data.objects; bpy.context.scene.collection.objects.link(o.new('New', None)); o['Cube'].scale.x = 2"
    changes = blender.call(PYTHON, code=code)["changes"]
    assert changes == {"added": {"objects": ["New"]}, "changed": {"objects": ["Cube"]}}


def test_the_artists_earlier_edit_is_not_counted_and_a_read_has_no_changes(blender):
    blender.by_hand("objects['Cube'].location.x = 1")
    assert blender.call(PYTHON, code="1")["changes"] == {}
    assert "changes" not in blender.call("get_scene_info")


def test_a_script_that_fails_half_way_says_what_it_did_and_a_long_list_is_cut(blender):
    output = blender.output(PYTHON, code="[bpy.data.materials.new(f'M{n:03}') for n in range(200)]; 1 / 0")
    assert output["context"]["changes"] == {"added": {"materials": [f"M{n:03}" for n in range(10)] + ["and 190 more"]}}


def test_each_call_of_a_batch_has_its_own_changes(blender):
    calls = [
        {"tool_slug": "create_sphere"},
        {"tool_slug": "set_transform", "arguments": {"name": "Sphere", "location": [0, 0, 1]}},
        {"tool_slug": "delete_objects", "arguments": {"names": ["Light"]}},
    ]
    results = blender.host.stack.post("/v1/call_batch", {"calls": calls})[1]["results"]
    assert [each["result"]["output"]["context"]["changes"] for each in results] == [
        {"added": {"objects": ["Sphere"], "meshes": ["Sphere"]}},
        {"changed": {"objects": ["Sphere"]}},
        {"removed": {"objects": ["Light"]}},
    ]


@pytest.mark.parametrize("running_blender", ["window"], indirect=True)  # Only there does an artist work.
def test_subscribers_hear_of_the_artists_own_edit(blender):
    def heard():
        uri = "/v1/resources/resources%3A%2F%2Fgateway%2Fevents"
        events = json.loads(blender.host.stack.get(uri)["contents"][0]["text"])["events"]
        return max((event["at"] for event in events if event["topic"] == "scene.changed"), default=None)

    def has_settled():
        last = heard()
        time.sleep(1.5)  # Longer than a heartbeat.
        return heard() == last

    wait_for(has_settled, "the news of the new file to pass")
    for edit in ("objects['Cube'].location.x = 1", "scene.frame_set(5)", "objects['Light'].select_set(True)"):
        before = heard()
        blender.by_hand(edit)
        wait_for(lambda before=before: heard() != before, f"the news of {edit}")


def test_the_scene_resource_shows_the_objects_the_selection_and_the_frame(blender):
    blender.call("create_sphere")
    blender.by_hand("scene.frame_set(5); objects['Light'].select_set(True)")
    scene = json.loads(blender.host.stack.get("/v1/resources/scene%3A%2F%2Fcurrent")["contents"][0]["text"])
    assert [obj["name"] for obj in scene["objects"]] == ["Camera", "Cube", "Light", "Sphere"]
    assert (scene["selected"], scene["frame"]["current"]) == (["Cube", "Light"], 5)
    assert scene["last_edit"]["tool"] == "blender_primitives__create_sphere"
