"""The scene, and an undo queue of snapshots of it."""

import copy
import functools
import json
import os
import threading
from pathlib import Path
from types import SimpleNamespace

session = SimpleNamespace(
    batch=not os.environ.get("MAYA_DOUBLE_WINDOW"), path="", modified=False, prompt=True, frame=1.0, plugins={}
)
undo = SimpleNamespace(on=not session.batch, queue=[], redo=[], depth=0, chunk="", before=None)
scene = {}
callbacks = []  # Each with its event, and its node or None for all.

COLOR = [0.5, 0.5, 0.5]
ATTRIBUTES = {
    "transform": {"translate": [0, 0, 0], "rotate": [0, 0, 0], "scale": [1, 1, 1], "visibility": True},
    "lambert": {"color": COLOR, "outColor": COLOR},
    "standardSurface": {"baseColor": COLOR, "metalness": 0.0, "outColor": COLOR},
    "resolution": {"width": 960, "height": 540, "pixelAspect": 1.0, "deviceAspectRatio": 1.777},
    "renderGlobals": {"startFrame": 1.0, "endFrame": 10.0, "currentRenderer": "mayaSoftware"},
    "camera": {"renderable": True},
}


def reset():
    scene.clear()
    scene.update(nodes={}, selection=[], range=[1.0, 120.0], keys={}, locked=[], shaders={}, members={})
    add("camera", "perspShape", add("transform", "persp"))
    scene["shaders"][add("shadingEngine", "initialShadingGroup")] = add("lambert", "lambert1")
    add("resolution", "defaultResolution")
    add("renderGlobals", "defaultRenderGlobals")
    session.path, session.modified, session.own = "", False, set(scene["nodes"])
    undo.queue, undo.redo, undo.before = [], [], None


def add(kind, name, parent="", **attributes):
    """Return the new node's full path."""
    prefix = f"{parent}|" if parent or kind == "transform" else ""
    path, number = prefix + name.lstrip(":"), 0
    while path in scene["nodes"]:
        number += 1
        path = f"{prefix}{name.rstrip('0123456789')}{number}"
    scene["nodes"][path] = {"type": kind, **copy.deepcopy(ATTRIBUTES.get(kind, {})), **attributes}
    tell("added", path, path)
    return path


def tell(event, node, *arguments):
    for wanted, of, function in callbacks:
        if wanted == event and of in (node, None):
            function(*arguments, None)


def matching(name):
    name = name.lstrip(":")
    return [path for path in scene["nodes"] if path == name or (name[0] != "|" and path.endswith(f"|{name}"))]


def one(name):
    found = matching(name)
    if len(found) != 1:
        raise ValueError(f"{len(found)} objects match name: {name}")
    return found[0]


def below(path):
    return [each for each in scene["nodes"] if each.startswith(f"{path}|")]


def export(path, selected):
    roots = scene["selection"] if selected else [each for each in scene["nodes"] if each.count("|") == 1]
    Path(path).write_text(json.dumps([root for root in roots if root not in session.own]))


def bring_in(path):
    for root in json.loads(Path(path).read_text()):
        add("transform", root[1:])
    session.modified = True


def push(name, before):
    undo.queue, undo.redo = [*undo.queue, (name, before)][-50:], []


def command(function):
    @functools.wraps(function)
    def run(*arguments, **flags):
        assert threading.current_thread() is threading.main_thread(), "Maya would have crashed"
        return function(*arguments, **flags)

    return run


def undoable(function):
    @command
    @functools.wraps(function)
    def run(*arguments, **flags):
        before = copy.deepcopy(scene)
        result = function(*arguments, **flags)
        if not flags.get("query"):
            for path, node in before["nodes"].items():
                if scene["nodes"].get(path) != node:
                    tell("attribute", path, 8)
            session.modified = session.modified or function.__name__ != "select"
            if undo.on and not undo.depth:
                push("", before)  # A Python command's entry has no name.
            elif undo.on and undo.before is None:
                undo.before = before
        return result

    return run


reset()
