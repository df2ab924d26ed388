import pytest

from harness import wait_for

pytestmark = pytest.mark.module_only

SPHERE = "blender_primitives__create_sphere"
MOVE = "blender_objects__set_transform"


def batch(blender, *calls):
    calls = [{"tool_slug": blender.host.slug(tool), "arguments": arguments} for tool, arguments in calls]
    return blender.host.stack.post("/v1/call_batch", {"calls": calls, "atomic": True})[1]


def test_an_atomic_batch_is_one_step(blender):
    batch(blender, (SPHERE, {"name": "A"}), (SPHERE, {"name": "B"}))
    assert blender.added() == {"A", "B"}
    blender.call("undo")
    assert blender.added() == set()


@pytest.mark.everywhere
def test_an_atomic_batch_that_fails_is_rolled_back_and_earlier_work_stays(blender):
    blender.call(SPHERE, name="Earlier")
    reply = batch(
        blender,
        (SPHERE, {"name": "A"}),
        (MOVE, {"name": "Cube", "location": [1, 1, 1]}),
        (MOVE, {"name": "Missing", "location": [1, 1, 1]}),
    )
    assert reply["rollback"]["rolled_back"], reply
    assert blender.added() == {"Earlier"}
    assert blender.read("objects['Cube'].location") == [0, 0, 0]


def test_a_batch_with_a_refused_call_is_still_one_step(blender):
    calls = [{"tool_slug": SPHERE, "arguments": given} for given in ({"name": "A"}, {"radius": "big"}, {"name": "B"})]
    reply = blender.host.stack.post("/v1/call_batch", {"calls": calls})[1]
    assert [item["ok"] for item in reply["results"]] == [True, False, True]
    assert reply["results"][1]["error"]["error"]["kind"] == "invalid-params"
    blender.call("undo")
    assert blender.added() == set()
    reply = blender.host.stack.post("/v1/call_batch", {"calls": calls, "stop_on_error": True})[1]
    assert ([item["ok"] for item in reply["results"]], blender.added()) == ([True, False], {"A"})
    audited = blender.host.stack.get("/v1/debug/calls?limit=3")["calls"]
    assert "invalid-params" in [row["error_kind"] for row in audited]


def test_an_atomic_batch_does_not_start_while_undo_is_off(blender):
    blender.by_hand("bpy.context.preferences.edit.use_global_undo = False")
    try:
        assert batch(blender, (SPHERE, {}))["error"]["kind"] == "undo-unsupported"
    finally:
        blender.by_hand("bpy.context.preferences.edit.use_global_undo = True")
    assert blender.added() == set()


def test_a_rollback_names_the_files_that_stay_changed(blender, tmp_path):
    for name in ("removed", "renamed", "untouched"):
        (tmp_path / name).touch()
    code = f"""import os
place = lambda name: os.path.join({str(tmp_path)!r}, name)
os.remove(place("removed")); os.rename(place("renamed"), place("moved"))
open(place("scratch"), "w").close(); os.remove(place("scratch")); open(place("untouched")).close()
os.system(f"cp {{place('untouched')}} {{place('copied')}}")
1 / 0"""
    kept = batch(blender, ("execute_python", {"code": code}))["rollback"]["files_kept"]
    assert sorted(kept) == [str(tmp_path / name) for name in ("copied", "moved", "removed", "renamed")]


def test_a_cancelled_atomic_batch_is_rolled_back_and_says_so(blender):
    stack = blender.host.stack
    calls = [{"tool_slug": "studio__slow_edit"}, {"tool_slug": SPHERE}]
    reply = stack.post("/v1/call_batch", {"calls": calls, "atomic": True, "meta": {"dcc.async": True}})[1]
    path = f"/v1/jobs/{reply['output']['job_id']}"
    wait_for(lambda: "Early" in blender.added(), "the edit's start")
    stack.request("DELETE", path)
    job = wait_for(lambda: (job := stack.get(path))["completed_at"] and job)
    assert (job["status"], job["result"]["rollback"]["rolled_back"], blender.added()) == ("cancelled", True, set())
