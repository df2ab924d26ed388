"""Print what an undo step, its reversal and a result's `changes` cost in headless Blender. Run it with `python`."""

import gc
import itertools
import statistics
import time
from types import SimpleNamespace

import bpy

from dcc_nodes.host import blender_changes, context
from dcc_nodes.host.blender import Blender
from dcc_nodes.host.node import TOOL_GC_THRESHOLD

gc.set_threshold(TOOL_GC_THRESHOLD)  # As during a call.
context.current.set(SimpleNamespace(method="run"))
blender = Blender()
undo = blender.undo
labels = (f"Agent: measure #{number}" for number in itertools.count())


def milliseconds(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return (time.perf_counter() - start) * 1000


def move():
    bpy.data.objects["Cube"].location.x += 1


def tag():
    bpy.context.scene["tag"] = next(labels)


def add():
    bpy.context.scene.collection.objects.link(bpy.data.objects.new("Copy", bpy.data.meshes["Cube"].copy()))


def measure(edit):
    label = next(labels)
    begin = milliseconds(undo.begin, label)
    edit()
    return label, begin, milliseconds(undo.commit, label)


def changes(edit, vouched):
    """Return the time that comes before the reply. A shipped tool vouches for its changes, and a script does not."""
    label = next(labels)
    undo.begin(label)
    start = time.perf_counter()
    finish = blender.record_changes()
    listing = (time.perf_counter() - start) * 1000
    edit()
    if vouched:
        blender_changes.vouch()
    listing += milliseconds(finish)
    undo.commit(label)
    return listing


def bare_push(edit):
    edit()
    return milliseconds(bpy.ops.ed.undo_push, message="Bare")


for count in (3, 10_000):
    for _ in range(count - len(bpy.data.objects)):
        add()
    print(f"{count} objects: the first step takes {sum(measure(move)[1:]):.1f} ms. Medians, in ms:")
    for edit in (tag, move, add):
        bare = [bare_push(edit) for _ in range(9)]
        steps, begins, commits = zip(*(measure(edit) for _ in range(9)), strict=True)
        reverts = [milliseconds(undo.revert, [label]) for label in reversed(steps[-3:])]
        figures = {"begin": begins, "commit": commits, "revert": reverts, "Blender's push alone": bare}
        figures["a tool's changes"] = [changes(edit, vouched=True) for _ in range(9)]
        figures["a script's changes"] = [changes(edit, vouched=False) for _ in range(9)]
        print(f"  {edit.__name__}:", ", ".join(f"{name} {statistics.median(ms):.2f}" for name, ms in figures.items()))
