"""Undo chunks, on the double with a Qt event loop."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness import wait_for

QUEUE = "[name for name, _ in state.undo.queue]"


def refused(host, **arguments):
    before = host.scene()
    output = host.call("undo", **arguments)
    assert (output["error"], host.scene()) == ("undo_refused", before), output
    return output["message"]


def in_the_event_loop(host, code):
    """Run code between two turns of the pump, where the artist's clicks are handled."""
    host.by_hand(f"main.errands.put(lambda: ({code}, setattr(main, 'ran', True))); main.ran = False")
    wait_for(lambda: host.by_hand("main.ran"))


def atomic(host, *scripts):
    calls = [{"tool_slug": host.slug("execute_python"), "arguments": {"code": code}} for code in scripts]
    return host.stack.post("/v1/call_batch", {"calls": calls, "atomic": True})[1]


@contextmanager
def slow_edit(host, gate):
    with ThreadPoolExecutor() as pool:
        edit = pool.submit(host.ok, "slow_edit", gate=str(gate))
        try:
            wait_for(lambda: "early" in host.roots())
            yield
        finally:
            gate.touch()
        edit.result()


def test_each_call_is_one_chunk_that_the_artist_or_the_agent_can_undo(window):
    for name in "abc":
        window.ok("create_cube", name=name, translate=[1, 0, 0], scale=[2, 2, 2])
    assert [name[:17] for name in window.by_hand(QUEUE)] == ["Agent_create_cube"] * 3
    window.by_hand("cmds.undo()")
    window.ok("undo")
    assert window.roots() == ["a"]
    window.by_hand("cmds.redo()")
    window.ok("undo", steps=2)
    assert window.roots() == []


def test_the_artists_later_work_is_never_taken_but_mayas_housekeeping_is(window):
    window.ok("create_cube", name="a")
    window.by_hand("cmds.polyCube(name='theirs')")
    assert "Later work" in refused(window)
    window.ok("create_cube", name="b")
    window.by_hand("import copy; state.push('selectionMaskResetAll', copy.deepcopy(state.scene))")
    assert "Later work" in refused(window, steps=2)
    window.ok("undo")
    assert window.roots() == ["a", "theirs"]


@pytest.mark.parametrize(
    "edit",
    [
        "cmds.undoInfo(stateWithoutFlush=False); cmds.setAttr('b.translate', 1, 2, 3); state.undo.on = True",
        "state.tell('dirty', state.below('|b')[0])",  # Points that were moved through OpenMaya.
        "state.tell('dag', '|b')",
        "state.tell('time', None)",
    ],
)
def test_an_edit_that_left_no_step_is_never_undone_and_ends_the_watching(window, edit):
    window.ok("create_cube", name="a")
    window.ok("create_cube", name="b")
    window.by_hand(edit)
    assert "without an undo step" in refused(window)
    wait_for(lambda: window.by_hand("not state.callbacks"), "the callbacks to go")
    window.ok("create_cube", name="c")
    assert "without an undo step" in refused(window, steps=2)
    window.ok("undo")
    assert "without an undo step" in refused(window)


@pytest.mark.parametrize("made_by_the_step", [False, True])
def test_in_a_huge_scene_undo_refuses_once_a_script_can_have_run(window, made_by_the_step):
    fill = "for n in range(20): cmds.polyCube(name=f'many{n}')"
    if not made_by_the_step:
        window.by_hand(fill)
    wait_for(lambda: window.by_hand("not state.callbacks"), "an earlier test's callbacks to go")
    limit = "__import__('sys').modules['dcc_nodes.host.maya_watch'].MAX_WATCHED_NODES"
    usual = window.by_hand(limit)
    window.by_hand(f"{limit} = 20")
    try:
        window.ok("create_cube", name="a")
        window.ok("execute_python", code=fill if made_by_the_step else "cmds.setAttr('many0.translate', 1, 2, 3)")
        in_the_event_loop(window, "state.tell('attribute', '|many0', 8)")
        assert "Ctrl+Z still works" in refused(window)
        assert atomic(window, "cmds.polyCube(name='b')", "1 / 0")["rollback"]["rolled_back"]
        assert "b" not in window.roots() and window.by_hand("not state.callbacks")
    finally:
        window.by_hand(f"{limit} = {usual}")
    window.ok("create_cube", name="c")
    in_the_event_loop(window, "None")
    window.ok("undo")


def test_looking_around_is_no_edit(window):
    window.ok("create_cube", name="a")
    window.by_hand("state.tell('attribute', '|persp', 8); state.tell('attribute', '|a', 4)")
    window.by_hand("state.tell('attribute', '|a', 4096 | 2048)")  # An array's element was read.
    window.ok("undo")
    assert window.by_hand("len(state.callbacks)") == 0


def test_a_view_that_a_step_set_is_not_taken_from_the_artist(window):
    window.ok("set_transform", names=["persp"], translate=[1, 2, 3])
    window.ok("undo")
    window.ok("set_transform", names=["persp"], translate=[4, 5, 6])
    window.by_hand("state.tell('attribute', '|persp', 8)")
    assert "without an undo step" in refused(window)
    wait_for(lambda: window.by_hand("not state.callbacks"), "the callbacks to go")
    window.ok("create_cube", name="a")
    window.by_hand("state.tell('attribute', '|persp', 8)")
    window.ok("undo")


def test_a_node_named_like_a_default_camera_is_watched(window):
    window.by_hand("state.add('transform', 'top', state.add('transform', 'table'))")
    window.ok("create_cube", name="a")
    window.by_hand("state.tell('attribute', '|table|top', 8)")
    assert "without an undo step" in refused(window)


def test_the_time_that_a_playblast_sets_is_no_edit(window):
    window.ok("create_cube", name="a")
    window.by_hand("main.playblast = cmds.playblast")
    window.by_hand("cmds.playblast = lambda **flags: (state.tell('time', None), main.playblast(**flags))")
    try:
        window.ok("playblast")
    finally:
        window.by_hand("cmds.playblast = main.playblast")
    window.ok("undo")


def test_an_edit_with_no_step_during_a_pause_is_never_undone(window, tmp_path):
    with slow_edit(window, tmp_path / "gate"):
        in_the_event_loop(window, "state.tell('attribute', '|early', 8)")
    assert "without an undo step" in refused(window)


def test_undoing_a_call_that_changed_nothing_takes_nothing(window):
    window.by_hand("cmds.polyCube(name='theirs')")
    window.refusal("delete_objects", names=["absent"])
    window.ok("undo")
    assert window.roots() == ["theirs"]


def test_an_atomic_batch_is_rolled_back_and_does_not_start_while_undo_is_off(window):
    assert atomic(window, "cmds.polyCube(name='a')", "cmds.polyCube(name='b'); 1 / 0")["rollback"]["rolled_back"]
    assert window.roots() == []
    window.by_hand("cmds.undoInfo(state=False)")
    assert atomic(window, "cmds.polyCube(name='a')")["error"]["kind"] == "undo-unsupported"
    window.ok("create_cube", name="c")
    assert "Undo is off" in refused(window)
    window.by_hand("cmds.undoInfo(state=True)")
    assert "not recorded in full. Undo is off" in refused(window)


def test_a_chunk_that_a_script_leaves_open_is_closed(window):
    window.call("execute_python", code="cmds.undoInfo(openChunk=True); cmds.polyCube(name='a'); 1 / 0")
    assert window.by_hand("state.undo.depth") == 0
    assert "left open" in refused(window)


def test_a_chunk_of_somebody_elses_stays_open(window):
    window.by_hand("cmds.undoInfo(openChunk=True, chunkName='preview')")
    window.ok("create_cube")
    assert atomic(window, "cmds.polyCube(name='a')")["error"]["kind"] == "undo-unsupported"
    assert window.by_hand("state.undo.depth") == 1
    window.by_hand("cmds.undoInfo(closeChunk=True)")
    assert "Something else has an undo chunk open" in refused(window)


def test_a_new_scene_is_not_said_to_be_undone(window):
    window.ok("new_scene")
    assert "began a new scene" in refused(window)
    window.ok("create_cube")
    window.ok("execute_python", code="cmds.file(newFile=True, force=True)")
    assert "emptied" in refused(window)


def test_if_the_printed_queue_is_wrong_nothing_stays_undone(window):
    window.ok("create_cube", name="a")
    window.by_hand("cmds.select('persp')")  # A step that changes no node.
    window.ok("create_cube", name="b")
    window.by_hand("main.display = cmds.display; cmds.display = lambda line: 'Agent' in line and main.display(line)")
    try:
        assert "not as Maya listed" in refused(window, steps=2)
    finally:
        window.by_hand("cmds.display = main.display")


def test_a_tool_that_pauses_is_undone_whole(window, tmp_path):
    with slow_edit(window, tmp_path / "gate"):
        in_the_event_loop(window, "setattr(main, 'depth', state.undo.depth)")
    assert window.by_hand("main.depth") == 0
    window.ok("undo")
    assert window.roots() == []


def test_what_the_artist_does_during_a_pause_is_a_step_of_their_own(window, tmp_path):
    with slow_edit(window, tmp_path / "gate"):
        in_the_event_loop(window, "cmds.polyCube(name='theirs')")
    assert [bool(name) for name in window.by_hand(QUEUE)] == [True, False, True]
    assert "Later work" in refused(window)


def test_no_tool_starts_while_a_file_is_being_read(window):
    hold = "from maya.OpenMaya import MFileIO as io; main.errands.put(lambda: setattr(io, 'reading', True))"
    release = "main.QtCore.QTimer.singleShot(300, lambda: setattr(io, 'reading', False))"
    window.by_hand(f"{hold}; main.errands.put(lambda: {release}); main.io = io")
    wait_for(lambda: window.by_hand("assert not main.io.reading; main.errands.empty()"))
