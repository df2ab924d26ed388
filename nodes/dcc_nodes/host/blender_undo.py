"""Blender's undo history.

A Blender undo step is a snapshot, so going back to one loses whatever changed since, by anyone's hand. Two checks
keep that to the agent's own work. The history must show the agent's steps unbroken, from the step that they began
on to the present one. And `Watch` must have seen no change outside them, since scripts edit without adding a step.
"""

from __future__ import annotations

import ctypes
import os
import re
import sys
import tempfile
from contextlib import nullcontext
from typing import Any, Callable, NamedTuple

import bpy

from dcc_nodes.host.application import Undo, UndoRefused, refuse_later_work
from dcc_nodes.host.blender_keep import Paint, keep_a_copy
from dcc_nodes.host.blender_watch import Watch, listen, unobserved

_LONGEST_HISTORY = 256  # The most that Blender's preferences allow.
_WHOLE_FILE = ("Global Undo", "GLOBAL_UNDO")  # Other kinds of step hold only what their mode edits.
_STEP_COUNT = re.compile(r"Undo (\d+) Steps")
_STEP = re.compile(r"^\[(.)..(.)\] +\d+ .*?type='(.*?)', name='(.*)'", re.MULTILINE)
_PRESENT_STEP = re.compile(r"\n\[\*..[^S]\] .*?name='(.*)'")
_C_RUNTIME = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


class BlenderUndo(Undo):
    def __init__(self) -> None:
        self._watch, self._paint = Watch(), Paint()
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (one file for every reading)
        self._began_on: dict[str, str | None] = {}  # For each step pushed here; None if it holds others' work too.
        self._open: dict[str, dict[str, int]] = {}  # With each scene's frame as the step began.
        self._moved: dict[str, dict[tuple[str, int], int]] = {}  # For a step's scene and last frame, its first.
        self._undisturbed: set[str] = set()  # The steps since whose start only tools have run.
        self._checkpoints = 0
        self._pushed_last: str | None = None  # Until the next undo or redo.

    def check(self) -> None:
        preferences = bpy.context.preferences.edit
        if not preferences.use_global_undo or not preferences.undo_steps:
            raise UndoRefused("Global Undo is off in Blender's preferences (System), or Undo Steps is 0.")
        if any(bpy.app.is_job_running(job) for job in ("RENDER", "OBJECT_BAKE")):
            raise UndoRefused("Blender is rendering or baking, and an undo would stop that. Try again afterwards.")

    def begin(self, label: str) -> None:
        # Headless, no artist adds steps. Should a script have, `revert` finds the order wrong and refuses.
        base = self._pushed_last if bpy.app.background else None
        if base is None:
            present = _PRESENT_STEP.search(self._history())
            base = present[1] if present else None
        if base not in self._began_on or self._watch.saw_change():
            self._checkpoints += 1
            base = f"Before the agent's edit ({self._checkpoints})"
            self._began_on[base] = None
            _push(base)
        self._began_on[label] = base
        self._pushed_last = None
        self._open[label] = _frames()
        self._paint.begin(label)
        self._undisturbed.add(label)
        if len(self._open) > 1:
            self._disown_open_steps()

    def commit(self, label: str) -> None:
        before = self._open.pop(label, {})
        self._moved[label] = {(name, frame): before.get(name, frame) for name, frame in _frames().items()}
        _push(label)
        self._paint.commit(label)
        self._pushed_last = label
        self._watch.reset()
        listen(bpy.app.handlers.undo_post, self._after_undo)
        listen(bpy.app.handlers.redo_post, self._after_undo)
        while len(self._began_on) > 2 * _LONGEST_HISTORY:
            oldest = next(iter(self._began_on))
            del self._began_on[oldest]
            self._moved.pop(oldest, None)
            self._undisturbed.discard(oldest)

    def pause(self) -> None:
        """Note that the artist has Blender until `resume`, perhaps in the middle of a step."""
        self._undisturbed.clear()
        if self._open:
            self._watch.reset()

    def resume(self) -> None:
        if self._open and self._watch.saw_change():
            self._disown_open_steps()

    def revert(self, labels: list[str]) -> str | None:
        if not labels:
            return None
        self.check()
        base = self._step_before(labels)
        if self._watch.saw_change():
            raise UndoRefused(
                f"The scene has changed since {labels[-1]!r} without an undo step (by a script, a timer or an "
                "operation still under way), and that change would be lost. Make a new edit instead."
            )
        self._paint.refuse_to_lose(labels)
        copy = None if labels[0] in self._undisturbed else keep_a_copy()
        # Playing or setting the frame makes no step, so a frame stays unless it is where these steps put it.
        frames = _frames()
        for label in reversed(labels):
            frames = {name: self._moved[label].get((name, frame), frame) for name, frame in frames.items()}
        with in_a_window():
            bpy.ops.ed.undo_history(item=base.position)
        for scene in bpy.data.scenes:
            if frames.get(scene.name, scene.frame_current) != scene.frame_current:
                scene.frame_set(frames[scene.name])
        self._pushed_last = None
        self._watch.reset()
        return copy

    def still_applied(self, labels: list[str]) -> list[str]:
        names = {step.name for step in self._applied()}
        return [label for label in labels if label in names]

    def _step_before(self, labels: list[str]) -> _Step:
        """Return the step to go back to, if these steps and no others lie after it."""
        steps = self._applied()
        places = {step.name: place for place, step in enumerate(steps)}
        for label in labels:
            if label not in places:
                raise UndoRefused(
                    f"{label!r} is not in Blender's undo history: it was undone already, a file was opened since, "
                    "or it is older than the Undo Steps preference allows."
                )
        first = places[labels[0]]
        refuse_later_work([step.name for step in steps[first:] if step.name not in labels])
        if first == 0 or (self._began_on.get(labels[0]) or steps[0].name) not in places:
            raise UndoRefused(
                f"Blender no longer has the scene as it was before {labels[0]!r}: a file was opened, "
                "or the Undo Steps preference does not reach that far."
            )
        for before, step in zip(steps[first - 1 :], steps[first:]):
            if self._began_on.get(step.name) != before.name:
                raise UndoRefused(
                    f"Other edits or undo steps were made while {step.name!r} ran, and cannot be told apart from it. "
                    "Make a new edit instead."
                )
            if not (before.whole_file and step.whole_file):
                raise UndoRefused(f"In the mode that Blender was in, it recorded only a part of {step.name!r}.")
        return steps[first - 1]

    def _disown_open_steps(self) -> None:
        self._began_on.update(dict.fromkeys(self._open))

    def _after_undo(self, *_: object) -> None:
        """Let the agent go on undoing after the artist has gone back to one of its steps by hand."""
        self._pushed_last = None
        applied = self._applied()
        if applied and applied[-1].name in self._began_on and not self._open:
            self._watch.reset()

    def _applied(self) -> list[_Step]:
        """Return the history as the Edit menu shows it, up to the present step; nothing if it is unreadable."""
        return _parse_history(self._history())

    def _history(self) -> str:
        # Headless there is no history until the first push, and asking older Blenders for it crashes them.
        if bpy.app.background and not bpy.ops.ed.undo_history.poll():
            return ""
        return self._printed_by(bpy.context.window_manager.print_undo_steps)

    def _printed_by(self, function: Callable[[], None]) -> str:
        """Return what `function` writes to the C stdout, which is the only place where Blender lists its steps."""
        self._output.seek(0)
        self._output.truncate()
        _C_RUNTIME.fflush(None)
        stdout = os.dup(1)
        try:
            os.dup2(self._output.fileno(), 1)
            function()
            _C_RUNTIME.fflush(None)
        finally:
            os.dup2(stdout, 1)
            os.close(stdout)
        self._output.seek(0)
        return self._output.read().decode(errors="replace")


class _Step(NamedTuple):
    position: int  # Hidden steps count.
    name: str
    whole_file: bool


def _parse_history(text: str) -> list[_Step]:
    count, rows = _STEP_COUNT.search(text), _STEP.findall(text)
    if not count or int(count[1]) != len(rows):
        return []
    steps = []
    after_hidden_snapshot = False
    for position, (active, hidden, kind, name) in enumerate(rows):
        if hidden != "S":
            steps.append(_Step(position, name, kind in _WHOLE_FILE or after_hidden_snapshot))
        if active == "*":
            return steps
        after_hidden_snapshot = hidden == "S" and kind in _WHOLE_FILE
    return []


def _frames() -> dict[str, int]:
    return {scene.name: scene.frame_current for scene in bpy.data.scenes}


def _push(name: str) -> None:
    in_a_mode = bpy.context.mode != "OBJECT"
    with in_a_window(), unobserved() if in_a_mode else nullcontext():
        if in_a_mode:
            # An Edit Mode step holds only the edited mesh, unless a data-block has come or gone since the last
            # snapshot: then Blender puts a hidden snapshot of the whole file before it.
            bpy.data.texts.remove(bpy.data.texts.new("undo"))
        bpy.ops.ed.undo_push(message=name)


def in_a_window() -> Any:
    """Return a context for operators, which need a window. Opening a file leaves Blender's context without one."""
    if bpy.context.screen:
        return nullcontext()
    window = bpy.context.window_manager.windows[0]
    return bpy.context.temp_override(window=window, screen=window.screen)
