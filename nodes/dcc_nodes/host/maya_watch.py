"""Hears of changes to Maya's nodes, whether or not they were made by a command that Maya records."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from itertools import islice
from typing import Any, Callable, Iterator

from maya.api import OpenMaya

from dcc_nodes.host.listed_undo import MAX_WATCHED_NODES

# Looking around through these is no edit, unless a step has set one: undoing that would take the artist's view.
_VIEWS = [path for name in ("persp", "top", "front", "side") for path in (f"|{name}", f"|{name}|{name}Shape")]


class Watch:
    """Its callbacks only take notes. They are added and removed outside any of Maya's messages."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._callbacks: list[int] = []
        self._new_nodes: deque[Any] = deque(maxlen=MAX_WATCHED_NODES + 1)
        self._step_callbacks: list[int] = []
        self._a_step_set_a_view = False

    def open_step(self) -> None:
        """`start` comes only after the first step, too late to hear what that does to the views."""
        listen = OpenMaya.MNodeMessage.addAttributeChangedCallback
        self._step_callbacks.extend(listen(node, self._on_view_in_step) for node in _views())

    def close_step(self) -> None:
        _remove(self._step_callbacks)

    def start(self) -> bool:
        """While it runs, take in the nodes that were made since the last time. Return False if there are too many."""
        if len(self._new_nodes) > MAX_WATCHED_NODES:
            self._drop_nodes()
        if not self._callbacks:
            nodes = list(islice(_all_nodes(), MAX_WATCHED_NODES + 1))
            if len(nodes) > MAX_WATCHED_NODES:
                return False
            self._new_nodes.extend(map(OpenMaya.MObjectHandle, nodes))
            keep = self._callbacks.append
            keep(OpenMaya.MDGMessage.addNodeAddedCallback(self._on_new_node))
            keep(OpenMaya.MDGMessage.addNodeRemovedCallback(self._on_change))
            # Maya reports nothing else while it plays or scrubs, so anything may have happened.
            keep(OpenMaya.MDGMessage.addTimeChangeCallback(self._on_change))
            keep(OpenMaya.MDagMessage.addAllDagChangesCallback(self._on_change))
            keep(OpenMaya.MNodeMessage.addNameChangedCallback(OpenMaya.MObject.kNullObj, self._on_change))
        views = _views() if self._new_nodes else []
        while self._new_nodes:
            handle = self._new_nodes.pop()
            if handle.isValid():
                self._add(handle.object(), views)
        return True

    def stop(self) -> None:
        self._drop_nodes()
        self._a_step_set_a_view = False

    def _drop_nodes(self) -> None:
        self._new_nodes.clear()
        _remove(self._callbacks)

    def _add(self, node: Any, views: list[Any]) -> None:
        if node in views:
            self._callbacks.append(OpenMaya.MNodeMessage.addAttributeChangedCallback(node, self._on_view))
            return
        self._callbacks.append(OpenMaya.MNodeMessage.addAttributeChangedCallback(node, self._on_attribute))
        if node.hasFn(OpenMaya.MFn.kShape) or node.hasFn(OpenMaya.MFn.kAnimCurve):
            # Points and keys can be edited in place, with no attribute being set.
            self._callbacks.append(OpenMaya.MNodeMessage.addNodeDirtyCallback(node, self._on_change))

    def _on_new_node(self, node: Any, *_: object) -> None:
        self._new_nodes.append(OpenMaya.MObjectHandle(node))
        self._on_change()

    def _on_attribute(self, message: int, *_: object) -> None:
        if _is_edit(message):
            self._on_change()

    def _on_view(self, message: int, *_: object) -> None:
        if self._a_step_set_a_view:
            self._on_attribute(message)

    def _on_view_in_step(self, message: int, *_: object) -> None:
        self._a_step_set_a_view |= _is_edit(message)

    def _on_change(self, *_: object) -> None:
        if not (OpenMaya.MGlobal.isUndoing() or OpenMaya.MGlobal.isRedoing()):
            self._changed()


def _is_edit(message: int) -> bool:
    """Merely reading an element of an array can add it."""
    return not message & (OpenMaya.MNodeMessage.kAttributeEval | OpenMaya.MNodeMessage.kAttributeArrayAdded)


def _remove(callbacks: list[int]) -> None:
    while callbacks:
        with suppress(RuntimeError):  # It went with its node.
            OpenMaya.MMessage.removeCallback(callbacks.pop())


def _views() -> list[Any]:
    found = []
    for path in _VIEWS:
        with suppress(RuntimeError):  # One that was renamed is watched like any other node.
            found.append(OpenMaya.MSelectionList().add(path).getDependNode(0))
    return found


def _all_nodes() -> Iterator[Any]:
    nodes = OpenMaya.MItDependencyNodes()
    while not nodes.isDone():
        yield nodes.thisNode()
        nodes.next()
