"""Says what an editing call added, removed, renamed and changed in Blender.

The first three come from the lists of data-blocks. What changed comes from the dependency graph, which may have to be
evaluated to tell. That can take far longer than the edit, so a tool may `note` its changes and `vouch` for them.
"""

from __future__ import annotations

import operator
from itertools import chain, compress
from typing import Any, Iterable, List, Tuple

import bpy

from dcc_nodes.host import blender_watch, context

MAX_NAMES = 10  # Of one kind, under one heading.

Blocks = List[Tuple[str, Any]]  # Those of one kind, with their names.

_KINDS = [kind for kind in blender_watch.KINDS if kind not in ("brushes", "palettes", "paint_curves")]
_OBJECTS, _COLLECTIONS = _KINDS.index("objects"), _KINDS.index("collections")
_collections = operator.attrgetter(*_KINDS)
_items, _block = bpy.types.bpy_prop_collection.items, operator.itemgetter(1)


class Recording:
    latest: Recording | None = None  # Edits never overlap, though reads run while one is paused.

    def __init__(self) -> None:
        self.work = context.current.get()
        self.noted: list[Any] = []
        self.vouched = False
        # Blender keeps one Python object for a data-block, so `id` identifies one even after it has been freed.
        self._before = _listing()
        self._facts = _unreported(self._before)
        self._updated: list[Any] = []
        self._began = blender_watch.updates.count, bpy.context.view_layer
        Recording.latest, blender_watch.updates.reader = self, self._read_updates

    def finish(self) -> dict[str, Any]:
        listing, touched = _listing(), set(map(id, self.noted))
        if not self.vouched:
            if self._tags_are_readable(listing):
                self._read_updates(bpy.context.view_layer.depsgraph)
            else:
                bpy.context.view_layer.update()
                listing = _listing()  # An add-on's handler may have added or removed some.
        Recording.latest = blender_watch.updates.reader = None
        if not self.vouched:
            facts = _unreported(listing)
            touched.update(map(id, self._updated))
            touched.update(fact[0] for fact in (set(facts) ^ set(self._facts) if facts != self._facts else ()))
        changes: dict[str, dict[str, list[str]]] = {}
        is_in_use = map(any, zip(self._before, listing))
        for kind, before, after in compress(zip(_KINDS, self._before, listing), is_in_use):
            if before != after or (touched and not touched.isdisjoint(_ids(before))):
                for heading, names in _differences(before, after, touched).items():
                    if names:
                        changes.setdefault(heading, {})[kind] = bounded(names)
        return changes

    def _tags_are_readable(self, listing: list[Blocks]) -> bool:
        """Until it is evaluated, the graph lists what was edited, but it also still points to what has been freed."""
        is_alone = self.work is not None and self.work.method == "run"  # A step begins with an evaluation.
        if not is_alone or self._began != (blender_watch.updates.count, bpy.context.view_layer):
            return False
        if bpy.context.view_layer.depsgraph is None:
            return False
        return listing == self._before or all(
            before == after or set(_ids(before)).issubset(_ids(after)) for before, after in zip(self._before, listing)
        )

    def _read_updates(self, graph: Any) -> None:
        if self.vouched or context.current.get() is not self.work:
            return
        updates = graph.updates.values()
        for update in updates:
            block = update.id.original
            if isinstance(block, bpy.types.Scene):
                direct = len(updates) == 1  # It is listed beside nearly any change.
            elif isinstance(block, (bpy.types.Object, bpy.types.Mesh)):  # Bystanders are listed for their shading.
                direct = update.is_updated_transform or update.is_updated_geometry or not update.is_updated_shading
            else:
                direct = not isinstance(block, bpy.types.Collection)
            if direct:
                self._updated.append(block)


def note(*blocks: Any) -> None:
    """Say that the running tool changes these data-blocks."""
    recording = _current()
    if recording is not None:
        recording.noted += blocks


def vouch(refused: bool = False) -> None:
    """Say that the running tool changes nothing but what it notes, or with `refused` that it changed nothing."""
    recording = _current()
    if recording is not None:
        recording.vouched = True
        if refused:
            recording.noted = []


def bounded(names: Iterable[str]) -> list[str]:
    listed = list(names)
    return listed if len(listed) <= MAX_NAMES else [*listed[:MAX_NAMES], f"and {len(listed) - MAX_NAMES} more"]


def _differences(before: Blocks, after: Blocks, touched: set[int]) -> dict[str, list[str]]:
    if before == after:
        return {"changed": [name for name, block in after if id(block) in touched]}
    old, new = ({id(block): name for name, block in each} for each in (before, after))
    return {
        "added": [name for key, name in new.items() if key not in old],
        "removed": [name for key, name in old.items() if key not in new],
        "renamed": [f"{old[key]} -> {name}" for key, name in new.items() if old.get(key, name) != name],
        "changed": [name for key, name in new.items() if key in touched and old.get(key) == name],
    }


def _current() -> Recording | None:
    latest = Recording.latest
    return latest if latest is not None and latest.work is context.current.get() else None


def _ids(blocks: Blocks) -> Iterable[int]:
    return map(id, map(_block, blocks))


def _listing() -> list[Blocks]:
    return list(map(_items, _collections(bpy.data)))


def _unreported(listing: list[Blocks]) -> list[tuple[Any, ...]]:
    """Return facts on which the graph is silent or unclear. Each starts with the `id` of its data-block."""
    properties = blender_watch.stored_properties(list(map(_block, chain.from_iterable(listing))))
    facts: list[tuple[Any, ...]] = [(id(block), key, value) for block, key, value in properties]
    facts += [(id(obj), obj.hide_render, obj.hide_viewport) for _, obj in listing[_OBJECTS]]
    facts += [(id(each), each.hide_render, each.hide_viewport, len(each.objects)) for _, each in listing[_COLLECTIONS]]
    facts += [(id(obj), obj.matrix_basis.copy().freeze()) for _, obj in listing[_OBJECTS] if obj.hide_viewport]
    facts += [(id(text), text.as_string()) for text in bpy.data.texts.values()]
    facts += [(id(scene), scene.frame_current) for scene in bpy.data.scenes.values()]
    facts += [(id(image),) for image in blender_watch.painted()]
    return facts
