"""Hears of changes to Maya's nodes, whether or not they were made by a command that Maya records."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any, Callable

from maya.api import OpenMaya

_VIEW = re.compile(r"(?:persp|top|front|side)(?:Shape)?")  # Looking around is no edit.


class Watch:
    """Its callbacks only take notes. They are added and removed outside any of Maya's messages."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._callbacks: list[int] = []
        self._new_nodes: list[Any] = []

    def start(self) -> None:
        """While it runs, take in the nodes that were made since the last time."""
        if not self._callbacks:
            keep = self._callbacks.append
            keep(OpenMaya.MDGMessage.addNodeAddedCallback(self._on_new_node))
            keep(OpenMaya.MDGMessage.addNodeRemovedCallback(self._on_change))
            # Maya reports nothing else while it plays or scrubs, so anything may have happened.
            keep(OpenMaya.MDGMessage.addTimeChangeCallback(self._on_change))
            keep(OpenMaya.MDagMessage.addAllDagChangesCallback(self._on_change))
            keep(OpenMaya.MNodeMessage.addNameChangedCallback(OpenMaya.MObject.kNullObj, self._on_change))
            nodes = OpenMaya.MItDependencyNodes()
            while not nodes.isDone():
                self._add(nodes.thisNode())
                nodes.next()
        handles, self._new_nodes = self._new_nodes, []
        for handle in handles:
            if handle.isValid():
                self._add(handle.object())

    def stop(self) -> None:
        callbacks, self._callbacks, self._new_nodes = self._callbacks, [], []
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
        if not message & OpenMaya.MNodeMessage.kAttributeEval:
            self._on_change()

    def _on_change(self, *_: object) -> None:
        if not (OpenMaya.MGlobal.isUndoing() or OpenMaya.MGlobal.isRedoing()):
            self._changed()
