"""Hears of changes to Maya's nodes, whether or not they were made by a command that Maya records."""

from __future__ import annotations

import re
from collections import deque
from contextlib import suppress
from itertools import islice
from typing import Any, Callable, Iterator

from maya.api import OpenMaya

from dcc_nodes.host.listed_undo import MAX_WATCHED_NODES

_VIEW = re.compile(r"(?:persp|top|front|side)(?:Shape)?")  # Looking around is no edit.


class Watch:
    """Its callbacks only take notes. They are added and removed outside any of Maya's messages."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._callbacks: list[int] = []
        self._new_nodes: deque[Any] = deque(maxlen=MAX_WATCHED_NODES + 1)

    def start(self) -> bool:
        """While it runs, take in the nodes that were made since the last time. Return False if there are too many."""
        if len(self._new_nodes) > MAX_WATCHED_NODES:
            self.stop()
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
        while self._new_nodes:
            handle = self._new_nodes.pop()
            if handle.isValid():
                self._add(handle.object())
        return True

    def stop(self) -> None:
        callbacks, self._callbacks = self._callbacks, []
        self._new_nodes.clear()
        for callback in callbacks:
            with suppress(RuntimeError):  # It went with its node.
                OpenMaya.MMessage.removeCallback(callback)

    def _add(self, node: Any) -> None:
        if not _VIEW.fullmatch(OpenMaya.MFnDependencyNode(node).name()):
            self._callbacks.append(OpenMaya.MNodeMessage.addAttributeChangedCallback(node, self._on_attribute))
            if node.hasFn(OpenMaya.MFn.kShape) or node.hasFn(OpenMaya.MFn.kAnimCurve):
                # Points and keys can be edited in place, with no attribute being set.
                self._callbacks.append(OpenMaya.MNodeMessage.addNodeDirtyCallback(node, self._on_change))

    def _on_new_node(self, node: Any, *_: object) -> None:
        self._new_nodes.append(OpenMaya.MObjectHandle(node))
        self._on_change()

    def _on_attribute(self, message: int, *_: object) -> None:
        # Merely reading an element of an array can add it.
        if not message & (OpenMaya.MNodeMessage.kAttributeEval | OpenMaya.MNodeMessage.kAttributeArrayAdded):
            self._on_change()

    def _on_change(self, *_: object) -> None:
        if not (OpenMaya.MGlobal.isUndoing() or OpenMaya.MGlobal.isRedoing()):
            self._changed()


def _all_nodes() -> Iterator[Any]:
    nodes = OpenMaya.MItDependencyNodes()
    while not nodes.isDone():
        yield nodes.thisNode()
        nodes.next()
