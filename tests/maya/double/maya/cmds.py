"""Each command takes only the flags that are modelled, and a test holds those to the published stubs."""

import base64
import copy
import json
import os
import runpy
from pathlib import Path

from maya import _state
from maya._state import ATTRIBUTES, add, below, command, matching, one, scene, session, undoable
from maya._state import undo as _undo
from maya.api.OpenMaya import display

_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
_KINDS = {"surfaceShape": ("mesh",), "materials": ("lambert", "standardSurface")}


def _listed(names):
    return [names] if isinstance(names, str) else list(names)


def _short(path):
    name = path.rpartition("|")[2]
    return name if len(matching(name)) == 1 else path


def _place(plug):
    """Return the node, the attribute and, for such as translateX, the index in it."""
    name, _, attribute = plug.partition(".")
    node = scene["nodes"][one(name)]
    if attribute in node:
        return node, attribute, None
    if attribute[:-1] in node and attribute[-1] in "XYZ":
        return node, attribute[:-1], "XYZ".index(attribute[-1])
    raise ValueError(f"No object matches name: {plug}")


@command
def about(version=False, apiVersion=False, batch=False):
    year = 2022 if session.batch else 2025
    return str(year) if version else year * 10000 if apiVersion else session.batch


@command
def undoInfo(
    query=False,
    state=None,
    stateWithoutFlush=None,
    openChunk=False,
    closeChunk=False,
    chunkName="",
    undoName=False,
    printQueue=False,
):
    if query and printQueue:
        for place, (name, _) in enumerate(_undo.queue):
            display(f"{place}: {name} ")
    elif query and undoName:
        return _undo.queue[-1][0] if _undo.queue else ""
    elif query:
        return _undo.chunk if chunkName else _undo.on
    elif openChunk:
        _undo.depth, _undo.chunk = _undo.depth + 1, _undo.chunk or chunkName
    elif closeChunk and _undo.depth:
        _undo.depth -= 1
        if not _undo.depth:
            if _undo.before is not None:
                _state.push(_undo.chunk, _undo.before)
            _undo.chunk, _undo.before = "", None
    elif state is not None:
        _undo.on, _undo.queue = state, _undo.queue if state else []
    elif stateWithoutFlush is not None:
        _undo.on = stateWithoutFlush
    return None


def _step(source, target):
    if source:
        name, snapshot = source.pop()
        target.append((name, copy.deepcopy(scene)))
        scene.update(snapshot)


@command
def undo():
    _step(_undo.queue, _undo.redo)


@command
def redo():
    _step(_undo.redo, _undo.queue)


def _range_node():
    line = "playbackOptions -min {0:g} -max {1:g} -ast {0:g} -aet {1:g} ".format(*scene["range"])
    return {"sceneConfigurationScriptNode": {"type": "script", "before": line}}


@command
def optionVar(query=None, exists=None, intValue=None, remove=None):
    options = vars(session).setdefault("options", {})
    options.update([intValue] if intValue else [])
    options.pop(remove, None)
    return exists in options if exists else options.get(query, 0)


@command
def file(
    path=None,
    *,
    query=False,
    sceneName=False,
    modified=None,
    reference=False,
    prompt=None,
    newFile=False,
    open=False,
    i=False,
    rename=None,
    save=False,
    exportAll=False,
    exportSelected=False,
    type=None,
    options=None,
    force=False,
    executeScriptNodes=True,
):
    if open or i:
        session.ran_script_nodes = executeScriptNodes
    if query:
        return session.path if sceneName else session.modified if modified else [] if reference else session.prompt
    plugin = {"OBJexport": "objExport", "Alembic": "AbcImport"}.get(type)
    if plugin and plugin not in session.plugins:
        raise RuntimeError(f"Invalid file type specified: {type}")
    if prompt is not None:
        session.prompt = prompt
    elif modified is not None:
        session.modified = modified
    elif newFile or open:
        assert force or not session.modified
        _state.reset()
        if open:
            scene.update(json.loads(Path(path).read_text()))
            session.path = path
            if not executeScriptNodes:  # The range is kept in one.
                scene["range"] = [1.0, 120.0]
    elif i:
        _state.bring_in(path)
    elif rename:
        session.path = rename
    elif save:
        assert type == {".ma": "mayaAscii", ".mb": "mayaBinary"}[Path(session.path).suffix]
        try:
            Path(session.path).write_text(json.dumps({**scene, "nodes": {**scene["nodes"], **_range_node()}}))
        except OSError as error:
            raise RuntimeError(f"Could not save file: {error}") from None
        session.modified = False
    else:
        assert exportAll != exportSelected
        _state.export(path, exportSelected)
        if "materials=1" in options:
            Path(path).with_suffix(".mtl").write_text("")
    return path


@command
def ls(
    names=None,
    *,
    long=False,
    type=None,
    selection=False,
    assemblies=False,
    dagObjects=False,
    noIntermediate=False,
    materials=False,
    lights=False,
    cameras=False,
    readOnly=False,
    lockedNodes=False,
    undeletable=False,
):
    if selection:
        return list(scene["selection"])
    paths = [path for name in _listed(names) for path in matching(name)] if names else list(scene["nodes"])
    paths += [child for path in paths for child in below(path)] if dagObjects else []
    kind = "materials" if materials else "light" if lights else "camera" if cameras else type
    return [
        path if long else _short(path)
        for path in paths
        if (not kind or scene["nodes"][path]["type"] in _KINDS.get(kind, (kind,)))
        and (not assemblies or path.count("|") == 1)
        and (not (readOnly or lockedNodes) or path in scene["locked"])
        and (not undeletable or path in session.own)
    ]


@command
def objExists(name):
    return bool(matching(name))


@command
def nodeType(name):
    return scene["nodes"][one(name)]["type"]


@command
def allNodeTypes():
    return [*ATTRIBUTES, "mesh", "network"]


@command
def listRelatives(names, shapes=False, allDescendents=False, noIntermediate=False, fullPath=False):
    found = [child for name in _listed(names) for child in below(one(name))]
    return [path for path in found if allDescendents or nodeType(path) != "transform"] or None


@undoable
def createNode(kind, name, parent="", skipSelect=False):
    path = add(kind, name, parent and one(parent))
    scene["selection"] = scene["selection"] if skipSelect else [path]
    return _short(path)


def _mesh(name, triangles, **shape):
    path = add("transform", name)
    add("mesh", f"{path[1:]}Shape", path, triangles=triangles, **shape)
    scene["selection"] = [path]
    return [_short(path), "history1"]


@undoable
def polySphere(name, radius=1, subdivisionsAxis=20, subdivisionsHeight=20):
    return _mesh(name, 2 * subdivisionsAxis * (subdivisionsHeight - 1), size=[radius * 2] * 3)


@undoable
def polyCube(name, width=1, height=1, depth=1):
    return _mesh(name, 12, size=[width, height, depth])


@undoable
def polyCylinder(name, radius, height, subdivisionsAxis):
    return _mesh(name, 4 * subdivisionsAxis - 4, size=[radius * 2, height, radius * 2])


@undoable
def polyPlane(name, width, height, subdivisionsWidth, subdivisionsHeight):
    return _mesh(name, 2 * subdivisionsWidth * subdivisionsHeight, size=[width, 0, height])


@command
def polyEvaluate(name, triangle):
    return scene["nodes"][one(name)]["triangles"]


@undoable
def delete(names):
    for path in {each for name in _listed(names) for each in (one(name), *below(one(name)))}:
        del scene["nodes"][path]
    scene["selection"] = [each for each in scene["selection"] if each.partition(".")[0] in scene["nodes"]]


@undoable
def rename(name, new):
    old = one(name)
    path = add(nodeType(old), new, old.rpartition("|")[0])
    for each in (old, *below(old)):
        scene["nodes"][path + each[len(old) :]] = scene["nodes"].pop(each)
    return _short(path)


@undoable
def select(names=(), add=False, replace=False, clear=False, noExpand=False):
    scene["selection"] = [*(scene["selection"] if add else ()), *_listed(names)]


@command
def attributeQuery(attribute, node, exists):
    return attribute in scene["nodes"][one(node)] or attribute.rstrip("XYZ") in scene["nodes"][one(node)]


@command
def getAttr(plug, settable=False, type=False):
    node, attribute, index = _place(plug)
    value = node[attribute] if index is None else node[attribute][index]
    if settable:
        return plug not in scene["locked"]
    if type:
        return "float3" if isinstance(value, list) else "float"
    return [tuple(value)] if isinstance(value, list) else value


@undoable
def setAttr(plug, *values, type=None, lock=False):
    node, attribute, _ = _place(plug)
    if lock:
        scene["locked"].append(plug)
        return
    assert len(values) == (3 if isinstance(node[attribute], list) else 1)
    assert (type == "string") == isinstance(node[attribute], str)
    node[attribute] = list(values) if len(values) == 3 else values[0]


@command
def xform(name, query, worldSpace, translation):
    path = one(name)
    chain = [each for each in scene["nodes"] if each == path or path.startswith(f"{each}|")]
    return [sum(scene["nodes"][each]["translate"][axis] for each in chain) for axis in range(3)]


@undoable
def shadingNode(kind, asShader, name, skipSelect):
    return add(kind, name)


@undoable
def sets(
    names=None, query=False, edit=False, forceElement=None, name=None, renderable=0, noSurfaceShader=0, empty=False
):
    if query:
        return [member for member, group in scene["members"].items() if group == names] or None
    if edit:
        scene["members"].update(dict.fromkeys(names, one(forceElement)))
        return None
    return add("shadingEngine", name)


@undoable
def connectAttr(source, target):
    _place(source)
    scene["shaders"][one(target.partition(".")[0])] = source.partition(".")[0]


@command
def listConnections(name, type=None, source=True, plugs=False, skipConversionNodes=False):
    if plugs:
        return [name.partition(".")[0].replace("~", ".")]
    return [group for group, shader in scene["shaders"].items() if shader == name] or None


@undoable
def setKeyframe(plugs, time, value=None):
    leaves = [plug + axis for plug in plugs for axis in ("XYZ" if getAttr(plug, type=True) == "float3" else [""])]
    for leaf in leaves:
        curve = scene["keys"].setdefault(leaf.replace(".", "~"), {})
        curve[str(float(time))] = getAttr(leaf) if value is None else value
    return len(leaves)


@command
def keyframe(target, query, name=False, timeChange=False, valueChange=False):
    if name:
        prefix = target.replace(".", "~") if "." in target else f"{target}~"
        return [curve for curve in scene["keys"] if curve.startswith(prefix)] or None
    keys = sorted((float(time), value) for time, value in scene["keys"][target].items())
    return [key[valueChange] for key in keys]


@command
def currentTime(frame=None, query=False, edit=False):
    session.frame = session.frame if query else float(frame)
    return session.frame


@undoable
def playbackOptions(query=False, minTime=None, maxTime=None, animationStartTime=None, animationEndTime=None):
    if not query:
        scene["range"] = [float(minTime), float(maxTime)]
    return scene["range"][not minTime]


@command
def currentUnit(query, linear=False, angle=False):
    return "cm" if linear else "deg"


@command
def upAxis(query, axis):
    return "y"


@command
def workspace(query, rootDirectory=False, fileRule=False):
    return "/projects/default/" if rootDirectory else ["scene", "scenes", "images", "pictures"]


@command
def renderer(query, namesOfAvailableRenderers):
    return ["mayaSoftware", "mayaHardware2"]


@undoable
def playblast(frame, completeFilename, format, compression, widthHeight, percent, offScreen, viewer, showOrnaments):
    Path(completeFilename).write_bytes(base64.b64decode(_PNG))


@command
def help(name):
    if name != "polyCube":
        raise RuntimeError(f"Command {name} not found")
    return "\nSynopsis: polyCube [flags]\nFlags:\n   -e -edit\n  -ax -axis      Length Length Length\n"


@command
def pluginInfo(name, query, loaded):
    return name in session.plugins


@command
def loadPlugin(name, quiet=False):
    if name in ("fbxmaya", "objExport", "AbcImport"):
        session.plugins[name] = {}
        return
    path = Path(os.environ.get("MAYA_PLUG_IN_PATH", ""), f"{name}.py")
    if not path.exists():
        raise RuntimeError(f'Plug-in, "{name}", was not found on MAYA_PLUG_IN_PATH.')
    plugin = session.plugins[name] = runpy.run_path(str(path))
    plugin["initializePlugin"](object())


@command
def unloadPlugin(name):
    session.plugins.pop(name)["uninitializePlugin"](object())
