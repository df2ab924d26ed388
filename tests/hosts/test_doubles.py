"""Houdini, Nuke, 3ds Max and Unreal cannot run here. Stateful doubles stand in, behind a real gateway and real Qt."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, wait_for
from hosts.support import HERE, Driver, new_stack

PATH = os.pathsep.join(map(str, [HERE / "doubles", *(ROOT / each for each in ("bus", "skills", "nodes", "bridges"))]))
MODULES = {"houdini": "hou", "nuke": "nuke", "3dsmax": "pymxs", "unreal": "unreal"}
IN_QT = "from PySide6 import QtCore, QtWidgets; app = QtWidgets.QApplication([]); handle = attach(); app.exec()"
LOOPS = {"qt": IN_QT, "tick": "handle = attach(); unreal.tick_until_unwanted()", "none": "attach().serve_forever()"}


def python37():
    return os.environ.get("DCC_TEST_PYTHON37") or pytest.skip("DCC_TEST_PYTHON37 names no Python 3.7")


@pytest.fixture(scope="module")
def start():
    with new_stack() as stack:
        stack.start_daemon()

        def start(dcc, loop, python=sys.executable, first="pass"):
            code = f"import stage, {MODULES[dcc]}; from dcc_mcp_core import attach; {first}; {LOOPS[loop]}"
            settings = {"PYTHONPATH": PATH, "QT_QPA_PLATFORM": "offscreen", "DOUBLE_WINDOW": str(int(loop != "none"))}
            host = stack.start_script(code, python, **settings)
            assert host.row()["dcc_type"] == dcc
            return Driver(host)

        yield start


@pytest.fixture(scope="module", params=["houdini", "nuke", "3dsmax", "hython on 3.7"])
def running(request, start):
    return start(request.param, "qt") if request.param in MODULES else start("houdini", "none", python37())


@pytest.fixture
def dcc(running):
    running.by_hand("stage.names.clear(); stage.steps.clear(); stage.recording = True")
    return running


def add(dcc, *names):
    dcc.script(f"import stage\nfor name in {names}: stage.add(name)")


def in_the_event_loop(dcc, code="None"):
    """Run code between two turns of the pump, where a script's timer would."""
    dcc.by_hand(f"stage.ran = False; QtCore.QTimer.singleShot(0, lambda: ({code}, setattr(stage, 'ran', True)))")
    wait_for(lambda: dcc.by_hand("stage.ran"), "the event loop")


def test_the_scene_follows_the_application(dcc):
    assert dcc.host.row()["scene"] is None
    dcc.by_hand("stage.path = '/shots/one.ext'")
    assert wait_for(lambda: dcc.host.row()["scene"], "a heartbeat") == "/shots/one.ext"


def test_a_call_is_one_step_and_the_artists_later_step_stays(dcc):
    add(dcc, "a", "b")
    dcc.by_hand("stage.add('theirs')")
    add(dcc, "c", "d")
    labels = dcc.by_hand("stage.newest_first()")
    ours = "Agent: execute_python"
    assert [label.partition(" #")[0] for label in labels] == [ours, "Add theirs", ours]
    assert "'Add theirs'" in dcc.refusal("undo", steps=2)
    dcc.call("undo")
    assert "'Add theirs'" in dcc.refusal("undo")
    assert dcc.by_hand("stage.names") == ["a", "b", "theirs"]


def test_rolling_back_a_batch_that_changed_nothing_spares_the_step_before(dcc):
    add(dcc, "a")
    for first in ("pass", "import stage; stage.add('b')"):
        assert dcc.atomic(first, "1 / 0")["rollback"]["rolled_back"]
        assert dcc.by_hand("stage.names") == ["a"]


@pytest.mark.parametrize("then", ["pass", "stage.add('c')"])
def test_a_batch_that_opened_a_file_is_not_called_rolled_back(dcc, then):
    add(dcc, "a")
    add(dcc, "b")
    rollback = dcc.atomic(f"import stage; stage.names.clear(); stage.steps.clear(); {then}", "1 / 0")["rollback"]
    assert (rollback["rolled_back"], "opened or closed a file" in rollback["reason"]) == (False, True)


def test_with_undo_off_edits_run_but_are_never_called_undone(dcc):
    dcc.by_hand("stage.recording = False")
    assert dcc.atomic("import stage; stage.add('a')")["error"]["kind"] == "undo-unsupported"
    add(dcc, "b")
    dcc.by_hand("stage.recording = True")
    assert "not recorded" in dcc.refusal("undo")
    assert dcc.by_hand("stage.names") == ["b"]


def test_a_scripts_edit_that_left_no_step_is_never_undone(dcc):
    add(dcc, "a")
    add(dcc, "b")
    dcc.by_hand("stage.set_unrecorded('b', object())")
    assert "without an undo step" in dcc.refusal("undo")
    add(dcc, "c")
    assert "without an undo step" in dcc.refusal("undo", steps=2)
    dcc.call("undo")
    assert "without an undo step" in dcc.refusal("undo")
    assert dcc.by_hand("stage.names") == ["a", "b"]


def test_own_steps_go_one_by_one_and_then_nothing_listens(dcc):
    for name in "abc":
        add(dcc, name)
    dcc.call("undo", steps=2)
    dcc.call("undo")
    assert dcc.by_hand("[stage.names, len(stage.listeners)]") == [[], 0]


def test_an_edit_does_not_go_through_a_large_scene_that_houdini_already_watches(start):
    dcc = start("houdini", "qt", first="stage.names += map(str, range(2000))")
    add(dcc, "a")
    dcc.by_hand("stage.looked_at.clear()")
    add(dcc, "b")
    assert dcc.by_hand("len(stage.looked_at)") < 10
    dcc.by_hand("stage.set_unrecorded('b', 1)")
    assert "without an undo step" in dcc.refusal("undo")


@pytest.mark.parametrize(("name", "count"), [("houdini", 10_001), ("nuke", 1001)])
@pytest.mark.parametrize("made_by_the_step", [False, True])
def test_in_a_huge_scene_undo_refuses_once_a_script_can_have_run(start, name, count, made_by_the_step):
    dcc = start(name, "qt", first=f"stage.names += map(str, range({0 if made_by_the_step else count}))")
    add(dcc, "a")
    dcc.script(f"import stage\nfor n in range({count if made_by_the_step else 1}): stage.add(f'new{{n}}')")
    in_the_event_loop(dcc, "stage.set_unrecorded(stage.names[1], 'theirs')")
    assert "Ctrl+Z still works" in dcc.refusal("undo")
    assert dcc.atomic("import stage; stage.add('b')", "1 / 0")["rollback"]["rolled_back"]
    assert dcc.by_hand("['new0' in stage.names, 'b' in stage.names, len(stage.listeners)]") == [True, False, 0]
    dcc.by_hand("stage.names.clear()")
    add(dcc, "c")
    in_the_event_loop(dcc)
    dcc.call("undo")


def test_in_a_huge_scene_where_only_tools_run_undo_works(start):
    dcc = start("houdini", "none", first="stage.names += map(str, range(10_001))")
    add(dcc, "a")
    assert "copy_before" not in dcc.call("undo")
    assert dcc.by_hand("stage.names[-1]") == "10000"


@pytest.mark.parametrize("name", ["houdini", "3dsmax"])
def test_a_change_that_no_node_reports_is_kept_in_a_copy(start, name):
    dcc = start(name, "qt")
    add(dcc, "a")
    add(dcc, "b")
    in_the_event_loop(dcc, "stage.settings.update(fog='theirs')")
    copy = Path(dcc.call("undo")["copy_before"])
    assert json.loads(copy.read_text()) == {"names": ["a", "b"], "settings": {"fog": "theirs"}}
    assert dcc.by_hand("[stage.names, stage.path, stage.saved]") == [["a"], None, []]

    dcc.by_hand("stage.working, stage.write = stage.write, lambda file: False")
    assert "could not be kept" in dcc.refusal("undo")
    assert dcc.atomic("import stage; stage.add('c')", "1 / 0")["rollback"]["rolled_back"]
    dcc.by_hand("stage.write = stage.working; stage.on_save.append(lambda: stage.add('stamp'))")
    assert "when the scene is saved" in dcc.refusal("undo")
    assert dcc.by_hand("stage.names") == ["a", "stamp"]

    dcc.by_hand("app.quit()")
    assert (dcc.host.process.wait(30), copy.parent.exists()) == (0, False)


@pytest.mark.parametrize(
    ("name", "edits", "no_edits"),
    [
        (
            "houdini",
            ["tell('a', event='ParmTupleAnimated')", "tell('a', event='StickyNoteChanged')", "tell('a', look='Color')"],
            ["tell('a', event='InputDataChanged')", "tell('a', look='Pick')", "tell('a', look='ErrorState')"],
        ),
        (
            "nuke",
            ["set_unrecorded('a', 7, 'frame')", "set_unrecorded('a', 7, 'asset_id')", "set_unrecorded('root', 7)"],
            ["set_unrecorded('root', 7, 'frame')", "set_unrecorded('a', True, 'selected')"],
        ),
    ],
)
def test_edits_of_every_kind_are_told_from_looking_around(start, name, edits, no_edits):
    dcc = start(name, "qt", first="stage.names.append('a')")
    for number, change in enumerate(edits + no_edits):
        add(dcc, f"new{number}")
        dcc.by_hand(f"stage.{change}")
        assert dcc.host.call("undo")["success"] == (change in no_edits), change


def test_houdini_indie_keeps_its_copy_of_a_scene_that_is_named_hip(start):
    dcc = start("houdini", "qt", first="import hou; hou.licensed_suffix = '.hiplc'")
    add(dcc, "a")
    in_the_event_loop(dcc)
    copy = Path(dcc.call("undo")["copy_before"])
    assert (copy.suffix, json.loads(copy.read_text())["names"]) == (".hiplc", ["a"])


@pytest.mark.parametrize(("moved", "is_undone"), [("a", False), ("b", True), ("new", True)])
def test_a_script_that_moves_a_nuke_node_blocks_undo_if_a_step_moved_it_too(start, moved, is_undone):
    dcc = start("nuke", "qt", first="stage.names += 'ab'")
    dcc.script("import stage; stage.add('new'); stage.set_unrecorded('a', 10, 'xpos')")
    dcc.by_hand(f"stage.set_unrecorded('{moved}', 20, 'xpos')")
    assert dcc.host.call("undo")["success"] == is_undone


def test_nuke_steps_that_moved_one_node_go_one_by_one(start):
    dcc = start("nuke", "qt", first="stage.names.append('a')")
    for place in (10, 20):
        dcc.script(f"import stage; stage.add('n{place}'); stage.set_unrecorded('a', {place}, 'xpos')")
    dcc.by_hand("stage.undo(); stage.set_unrecorded('a', 10, 'xpos')")  # The artist's Ctrl+Z.
    dcc.call("undo")
    assert dcc.by_hand("stage.names") == ["a"]


def test_houdini_is_left_alone_once_the_artist_works(start):
    dcc = start("houdini", "qt")
    add(dcc, "a")
    assert dcc.by_hand("len(stage.listeners)") == 2
    dcc.by_hand("stage.add('theirs')")
    wait_for(lambda: dcc.by_hand("not stage.listeners"), "the callbacks to go")


@pytest.mark.parametrize(
    ("name", "broken"),
    [
        ("houdini", "hou.node.addEventCallback"),
        ("nuke", "nuke.allNodes"),
        ("3dsmax", "pymxs.runtime.NodeEventCallback"),
    ],
)
def test_where_edits_cannot_be_noticed_tools_run_and_undo_refuses(start, name, broken):
    dcc = start(name, "qt", first=f"{broken} = None")
    add(dcc, "a")
    assert "may have changed" in dcc.refusal("undo")
    assert dcc.by_hand("stage.names") == ["a"]


def test_a_history_listed_in_the_other_order_costs_the_artist_nothing(start):
    dcc = start("3dsmax", "qt", first="pymxs.runtime.theHold.GetUndoNames = lambda: stage.newest_first()[::-1]")
    add(dcc, "a")
    dcc.by_hand("stage.add('theirs')")
    assert "not where it should be" in dcc.refusal("undo")
    add(dcc, "b")
    assert "not where it should be" in dcc.refusal("undo")
    assert dcc.by_hand("stage.names") == ["a", "theirs", "b"]


@pytest.mark.parametrize(
    ("name", "loop", "first"), [("unreal", "tick", "pass"), ("3dsmax", "qt", "del pymxs.runtime.theHold.GetUndoNames")]
)
def test_where_steps_cannot_be_listed_they_are_named_but_only_the_artist_undoes(start, name, loop, first):
    dcc = start(name, loop, first=first)
    add(dcc, "a", "b")
    assert "cannot show whose steps" in dcc.refusal("undo")
    assert dcc.atomic("pass")["error"]["kind"] == "undo-unsupported"
    [label] = dcc.by_hand("stage.newest_first()")
    assert label.startswith("Agent: execute_python")


def test_unreal_names_its_level_and_takes_its_callback_away(start):
    dcc = start("unreal", "tick", first="stage.path = '/Game/Maps/Town'")
    assert (dcc.host.row()["scene"], dcc.host.row()["version"]) == ("/Game/Maps/Town", "5.6.0")
    dcc.by_hand("handle.shutdown()")
    assert dcc.host.process.wait(30) == 0
    wait_for(lambda: dcc.host.row() is None, "its row to go")


def test_an_unreal_without_a_level_editor_still_names_its_level():
    code = "import stage, unreal; stage.path = '/Game/Town'"
    assert detected(code, then="print(app.state()['scene'])", DOUBLE_WINDOW="0") == ["/Game/Town"]


def test_a_hython_that_records_nothing_claims_no_undo(start):
    dcc = start("houdini", "none", first="stage.recording = False; hou.undos.areEnabled = lambda: True")
    add(dcc, "a")
    assert "may record none" in dcc.refusal("undo")


def detected(code, python=sys.executable, then="print(app.name, app.version)", **env):
    code = f"import sys; {code}; from dcc_nodes.host.detect import detect; app = detect(); {then}"
    settings = os.environ | {"PYTHONPATH": PATH} | env
    return subprocess.run([python, "-c", code], env=settings, check=True, capture_output=True, text=True).stdout.split()


@pytest.mark.parametrize(
    ("name", "version"), [("houdini", "21.0.512"), ("nuke", "16.0v1"), ("3dsmax", "2025"), ("unreal", "5.6.0")]
)
def test_each_is_detected_on_python_37(name, version):
    assert detected(f"import {MODULES[name]}", python37()) == [name, version]


@pytest.mark.parametrize("stand_in", ["mock.MagicMock()", "types.ModuleType('namesake')", "None"])
def test_mocks_namesakes_and_modules_that_are_merely_installed_are_no_application(stand_in):
    modules = ["bpy", "FreeCAD", *MODULES.values()]
    fill = f"sys.modules.update(dict.fromkeys({modules}, {stand_in}) if {stand_in} else ())"
    assert detected(f"import types; from unittest import mock; {fill}")[0] == "python"


@pytest.mark.parametrize(
    ("module", "window", "first", "answers"),
    [
        *((module, "1", "pass", "False True False") for module in MODULES.values()),
        *((module, "0", "pass", "None None None") for module in ("hou", "nuke", "pymxs")),
        ("nuke", "1", "nuke.env['studio'] = True", "None None None"),
        ("unreal", "0", "unreal.dirty_assets.append('rock')", "True True True"),
    ],
)
def test_each_tells_of_unsaved_work_or_that_it_cannot(module, window, first, answers):
    ask = "print(app.has_unsaved_work())"
    then = f"{ask}; stage.add('a'); {ask}; stage.saved = ['a']; {ask}"
    assert detected(f"import stage, {module}; {first}", python37(), then, DOUBLE_WINDOW=window) == answers.split()
