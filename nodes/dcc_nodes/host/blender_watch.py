"""Notices that the open Blender file has changed, by anyone's hand: for undo, for unsaved work, and for subscribers."""

from __future__ import annotations

import atexit
import operator
from contextlib import contextmanager
from itertools import chain, compress
from typing import Any, Callable, Iterator

import bpy

from dcc_nodes.host.scripts import stamp

_LEFT_OUT = ("screens", "window_managers", "workspaces", "all_ids")  # Outside undo; and the last repeats the rest.
KINDS = [
    each.identifier
    for each in bpy.types.BlendData.bl_rna.properties
    if each.type == "COLLECTION" and each.identifier not in _LEFT_OUT
]
# A Geometry Nodes modifier's inputs. Later Blenders have them as ordinary properties.
_INPUTS_ARE_PROPERTIES = "properties" not in bpy.types.NodesModifier.bl_rna.properties
_SETTINGS_ARE_APART = bpy.app.version >= (5, 0)
_STRIPS = "strips_all" if bpy.app.version >= (4, 4) else "sequences_all"
# Each edit goes through the whole file several times, so the loops over it are left to C.
_collections, _values = operator.attrgetter(*KINDS), bpy.types.bpy_prop_collection.values
_keys, _settings = bpy.types.bpy_struct.keys, operator.methodcaller("bl_system_properties_get")
_listening: list[tuple[list[Any], Callable[..., None]]] = []


def listen(handlers: list[Any], function: Callable[..., None]) -> bool:
    """Return whether the handler had to be added."""
    if function in handlers:
        return False
    handlers.append(function)
    if not any(known is handlers and each == function for known, each in _listening):
        _listening.append((handlers, function))
    return True


@atexit.register
def _stop() -> None:
    """A handler that is left in place keeps the `bpy` module alive, and then Python hangs as it exits."""
    for handlers, function in _listening:
        if function in handlers:
            handlers.remove(function)
    _listening.clear()


class _Updates:
    count = 0
    muted = False
    reader: Callable[[Any], None] | None = None  # It is given the dependency graph after each update.


updates = _Updates()


def start() -> None:
    handlers = bpy.app.handlers
    if listen(handlers.depsgraph_update_post, _on_update):
        updates.count += 1  # Anything may have happened while it was away.
    listen(handlers.load_post, _on_load)
    listen(handlers.save_pre, _before_save)
    listen(handlers.save_post, _on_save)


@contextmanager
def unobserved() -> Iterator[None]:
    """Surround changes that are put back, which would otherwise pass for someone's edit."""
    bpy.context.view_layer.update()
    with _muted():
        yield


@contextmanager
def _muted() -> Iterator[None]:
    muted, updates.muted = updates.muted, True
    try:
        yield
    finally:
        bpy.context.view_layer.update()
        updates.muted = muted


class Watch:
    """Tells whether the file has changed since `reset`."""

    def __init__(self) -> None:
        self._count: int | None = None
        self._unreported: list[Any] = []

    def reset(self, evaluate: bool = True) -> None:
        start()
        if evaluate:
            bpy.context.view_layer.update()
        self._count, self._unreported = updates.count, _read_unreported()

    def saw_change(self) -> bool:
        start()
        bpy.context.view_layer.update()
        return self._count != updates.count or self._unreported != _read_unreported()


class _Saved:
    """The file as it was last saved or opened. `bpy.data.is_dirty` follows only undo steps, and headless not those."""

    watch: Watch | None = None
    on_disk: tuple[int, ...] = ()  # The open file's stamp as a save began.


_saved = _Saved()


def mark_saved(evaluate: bool = True) -> None:
    _saved.watch = Watch()
    _saved.watch.reset(evaluate)


def has_unsaved_work() -> bool:
    """True also where that cannot be known: headless, before the first save or load that was seen."""
    if painted():
        return True  # Saving the file does not save painted pixels.
    if _saved.watch is None:
        bpy.context.view_layer.update()
        return bool(bpy.app.background or bpy.data.is_dirty or updates.count > 1)
    return _saved.watch.saw_change()


def _on_update(_: object, graph: Any) -> None:
    if not updates.muted:
        updates.count += 1
        if updates.reader is not None:
            updates.reader(graph)


def _on_load(*_: object) -> None:
    updates.count += 1
    mark_saved(evaluate=False)  # Other handlers may still have to set up what drivers need.


def _before_save(*_: object) -> None:
    _saved.on_disk = stamp(bpy.data.filepath)
    if bpy.context.view_layer:
        bpy.context.view_layer.update()  # An edit that is reported only after the save would seem to follow it.


def _on_save(*_: object) -> None:
    if bpy.context.view_layer and bpy.context.mode.startswith("EDIT"):
        with _muted():  # Saving writes back what is being edited, which would pass for a new edit.
            pass
    if stamp(bpy.data.filepath) != _saved.on_disk:  # Otherwise it was a copy.
        mark_saved(evaluate=False)


for _handler in (_on_update, _on_load, _before_save, _on_save):
    bpy.app.handlers.persistent(_handler)


def data_blocks() -> list[Any]:
    return list(chain.from_iterable(map(_values, _collections(bpy.data))))


def _read_unreported() -> list[Any]:
    """Return the data whose changes the dependency graph does not report: stored properties, texts and paint."""
    data, blocks = bpy.data, data_blocks()
    scenes, groups, armatures = data.scenes.values(), data.node_groups.values(), data.armatures.values()
    for scene in scenes:
        blocks += scene.view_layers.values() + scene.timeline_markers.values()
        if scene.sequence_editor:
            blocks += getattr(scene.sequence_editor, _STRIPS).values()
    owners = data.materials.values() + data.worlds.values() + data.lights.values() + scenes
    for tree in filter(None, groups + [getattr(owner, "node_tree", None) for owner in owners]):
        blocks += [tree, *tree.nodes.values()]
    if armatures:
        blocks += [bone for armature in armatures for bone in armature.bones]
        blocks += [bone for rig in data.objects if rig.pose for bone in rig.pose.bones]
    if groups and _INPUTS_ARE_PROPERTIES:
        blocks += [modifier for obj in data.objects for modifier in obj.modifiers if modifier.type == "NODES"]
    properties = [(block.name, key, value) for block, key, value in stored_properties(blocks)]
    texts = [text.as_string() for text in data.texts.values()]
    return [len(blocks), properties, texts, [image.name for image in painted()]]


def painted() -> list[Any]:
    """Return the images whose pixels are only in memory. An undo keeps those, unless it takes the image away."""
    return [image for image in bpy.data.images.values() if image.is_dirty and image.type in ("IMAGE", "UV_TEST")]


def stored_properties(blocks: list[Any]) -> list[tuple[Any, str, str]]:
    """Return the custom properties of these blocks, and add-ons' settings in them, such as those of Cycles."""
    stores = [(block, block) for block in compress(blocks, map(_keys, blocks))]
    if _SETTINGS_ARE_APART:
        stores += filter(operator.itemgetter(1), zip(blocks, map(_settings, blocks)))
    found = []
    for block, store in stores:
        for key in store.keys():  # noqa: SIM118 (a data-block is not iterable)
            value = _plain(store[key])
            text = repr(value)
            if ("{}" in text or "[]" in text) and (store is not block or is_add_on_setting(block, key)):
                text = repr(_without_empty_groups(value))
                if text in ("{}", "[]"):
                    continue
            found.append((block, key, text))
    return found


def is_add_on_setting(block: Any, key: str) -> bool:
    """Before Blender 5, these are stored among the custom properties."""
    return bool(getattr(block.bl_rna.properties.get(key), "is_runtime", False))


def _without_empty_groups(value: Any) -> Any:
    """Merely reading a group or a list of an add-on's settings stores an empty one."""
    if isinstance(value, dict):
        members = {key: _without_empty_groups(member) for key, member in value.items()}
        return {key: member for key, member in members.items() if member not in ({}, [])}
    return list(map(_without_empty_groups, value)) if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    if isinstance(value, (str, int, float)):
        return value
    for convert in ("to_dict", "to_list"):
        if hasattr(value, convert):
            return getattr(value, convert)()
    return list(map(_plain, value)) if isinstance(value, list) else value
