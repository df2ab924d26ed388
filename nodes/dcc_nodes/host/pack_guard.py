"""Keeps a pack's tool from replacing a file, or unsaved work, without the permission that its `guard` names."""

from __future__ import annotations

import glob
import importlib
import os
import re
import threading
from contextlib import ExitStack, contextmanager
from types import GeneratorType
from typing import TYPE_CHECKING, Any, Callable, Generator, Iterator

from dcc_nodes.host import file_guard
from dcc_nodes.host.results import Envelope, skill_error

if TYPE_CHECKING:
    from dcc_nodes.host.application import Application
    from dcc_nodes.host.methods import Runner

# By the application's class. Each has `guarding(replaces_scene)`, for what it does outside Python.
_APPLICATION_GUARDS = {"Blender": "dcc_nodes.host.blender_guard", "Maya": "dcc_nodes.host.maya_guard"}
_ALL_WRITES_SEEN = ("Application", "Blender")


def runner(application: Application, call: dict[str, Any], unguarded: Callable[[dict[str, Any]], Runner]) -> Runner:
    """Return what runs a guarded call, or gives its refusal. `unguarded` returns what runs any other."""
    guard = call["guard"]
    permission = guard["permission"]

    def passed_on(arguments: dict[str, Any]) -> dict[str, Any]:
        if guard["check"] is None:  # The argument is the tool's own, and so is the check.
            return {permission: False, **arguments}
        return {key: value for key, value in arguments.items() if key != permission}

    run = unguarded({**call, "guard": None, "arguments": passed_on(call["arguments"])})
    is_unseen = "subprocess" in call or type(application).__name__ not in _ALL_WRITES_SEEN

    def check_and_run(arguments: dict[str, Any]) -> Any:  # Only now: a batch's earlier calls may have changed things.
        refusal, is_allowed = None, arguments.get(permission) is True
        if guard["check"] == "scene" and not is_allowed:
            refusal = _scene_refusal(application)
        elif guard["check"] and not is_allowed:
            refusal = _file_refusal(application, guard, arguments, is_unseen)
        if refusal:
            return refusal
        replaces_scene = permission != "overwrite"
        files = None if replaces_scene or is_allowed else file_guard.FileGuard(arguments)
        watched = _Watched(application, replaces_scene, files)
        output = watched.step(run, passed_on(arguments))
        return watched.steps(output) if isinstance(output, GeneratorType) else output

    return check_and_run


class _Watched:
    """A running tool. It is watched step by step, because others have the application in between."""

    def __init__(self, application: Application, replaces_scene: bool, files: file_guard.FileGuard | None) -> None:
        self._module = _APPLICATION_GUARDS.get(type(application).__name__)
        self._replaces_scene = replaces_scene
        self._files = files

    @contextmanager
    def _scope(self) -> Iterator[None]:
        with ExitStack() as scope:
            if self._module and threading.current_thread() is threading.main_thread():
                scope.enter_context(importlib.import_module(self._module).guarding(self._replaces_scene))
            if self._files is not None:
                scope.callback(self._files.end_step)
            scope.enter_context(file_guard.guarding(self._files))
            yield

    def _refusal(self, output: Any = None) -> Envelope | None:
        """A tool may catch the exception and go on, so what it says of its work is kept."""
        if self._files is None or self._files.refused is None:
            return None
        advice = "Whatever else the tool did stays. Choose a new path, or pass `overwrite: true`."
        refusal = skill_error(f"Did not replace {self._files.refused}. {advice}", "file_exists")
        if isinstance(output, dict) and isinstance(output.get("context"), dict):
            refusal["context"] = output["context"]
        return refusal

    def step(self, function: Callable[[Any], Any], argument: Any) -> Any:
        try:
            with self._scope():
                output = function(argument)
        except (Exception, SystemExit):
            if self._refusal() is None:
                raise
            output = None
        return self._refusal(output) or output

    def steps(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        resume: Callable[[Any], Any] = steps.send
        given: Any = None
        try:
            while True:
                yielded = self.step(resume, given)
                if self._refusal():
                    return yielded
                try:
                    resume, given = steps.send, (yield yielded)
                except Exception as cancel:
                    resume, given = steps.throw, cancel
        except StopIteration as end:
            return end.value
        finally:
            with self._scope():
                steps.close()


def _scene_refusal(application: Application) -> Envelope | None:
    if application.has_unsaved_work() is False:
        return None
    message = "The open file may have unsaved work, which would be lost. Save it, or pass `discard_unsaved: true`."
    return skill_error(message, "unsaved_work")


def _file_refusal(
    application: Application, guard: dict[str, Any], arguments: dict[str, Any], is_unseen: bool
) -> Envelope | None:
    paths = [path for path in map(arguments.get, guard["paths"]) if path and isinstance(path, str)]
    at_risk = [found for path in paths for found in _taken(application.expand_path(path))]
    if not paths and guard["check"] == "save":
        at_risk = ["the file that it was opened from"]
    elif not paths and guard["paths"] and is_unseen:
        message = f"This could replace files in a place of its own. Give `{guard['paths'][0]}`, or `overwrite: true`."
        return skill_error(message, "file_exists")
    if not at_risk:
        return None
    return skill_error(f"This could replace {at_risk[0]}. Choose a new path, or pass `overwrite: true`.", "file_exists")


def _taken(path: str) -> list[str]:
    """A tool may add a suffix, number frames or write an OBJ's materials, and chooses the names in a folder."""
    if os.path.isdir(path):
        return [f"the files in {path}"] if os.listdir(path) else []
    if os.path.lexists(path):
        return [path]
    name = glob.escape(path)
    frames = re.sub(r"#+(?=[^/\\]*$)", "[0-9]*", name)
    patterns = {name + ".*", frames, frames + ".*", re.sub(r"(?i)\.obj$", ".mtl", name)}
    return sorted(found for pattern in patterns for found in glob.glob(pattern))
