"""Undo in an application that records changes in named steps, and can list the names."""

from __future__ import annotations

import logging
from collections import Counter
from typing import Any, Sequence

from dcc_bus.errors import BusError
from dcc_nodes.host.application import Undo, UndoRefused, refuse_later_work
from dcc_nodes.host.history import MAX_STEPS

log = logging.getLogger(__name__)

MAX_WATCHED_NODES = 10_000  # Each takes a callback, since neither Maya nor Houdini has one for all.

_OUT_OF_ORDER = "is not where it should be in the undo history, so what lies above it is unknown"
_UNWATCHED = (
    "is in a scene with too many nodes to watch, so what a script may have changed since could be lost. "
    "The artist's Ctrl+Z still works, and so does an atomic batch's rollback"
)


class Step:
    def __init__(self) -> None:
        # Its names in the history, each with its place there: none if it changed nothing, several if it paused.
        self.parts: dict[str, int] = {}
        self.flaw: str | None = None  # Why it cannot be reverted.
        self.before = self.after = object()  # The `fingerprint` as it began, and as it last closed.
        self.is_interrupted = False  # Whether that changed while it paused.
        self.is_disturbed = False  # Whether anything but a tool can have run since its first change.


class ListedUndo(Undo):
    """A subclass gives `open_step`, `close_step`, `names` and `undo_last`, and `check` if undo can be switched off."""

    def __init__(self) -> None:
        self._steps: dict[str, Step] = {}
        self._unfinished: list[str] = []
        self._recording: tuple[Step, str, Any] | None = None  # With its name, and the `glance` before it.
        self.is_ours = False  # Whether a change that is made now belongs to a step, or to undoing one.
        self.is_too_large = False  # Whether `watch` or `fingerprint` last found too many nodes to follow.
        self._other_edits = 0
        self._watched_since: int | None = None  # That count as the last step closed, while `watch` is in force.

    def open_step(self, name: str) -> None:
        """Start recording, or raise `BusError` to keep the tool from running."""
        raise NotImplementedError

    def close_step(self) -> None:
        raise NotImplementedError

    def documents(self) -> Sequence[Any]:
        """Return whatever has a history of its own. Most applications have one for everything."""
        return [None]

    def names(self, document: Any) -> list[str]:
        """Return the names of the steps that can be undone, the artist's too, oldest first."""
        raise NotImplementedError

    def undo_last(self, document: Any) -> None:
        raise NotImplementedError

    def undo_several(self, document: Any, count: int) -> None:
        for _ in range(count):
            self.undo_last(document)

    def watch(self) -> None:
        """Have `note_edit` called for each change from now on. It is called again after each later step."""

    def unwatch(self) -> None:
        pass

    def note_edit(self, *_: object, **__: object) -> None:
        self._other_edits += not self.is_ours

    def fingerprint(self) -> object:
        """Return what any edit outside these steps changes, even one that leaves nothing in the history."""
        return self._other_edits

    def keep_a_copy(self) -> str | None:
        """Save the scene and return the path, if `fingerprint` misses changes that an undo could take along."""
        return None

    def rest(self, always: bool = False) -> None:
        """Stop watching after the first edit by anyone else, since no step can then be undone. For heartbeats."""
        if self._watched_since is not None and (always or self._watched_since != self._other_edits):
            self._watched_since = None
            self._other_edits += 1  # Anything may happen from now on.
            try:
                self.unwatch()
            except Exception:
                log.exception("Cannot stop watching for edits")

    def name_for(self, label: str) -> str:
        return label

    def glance(self) -> Any:
        """Return what `review` needs to know of the history as a step opens."""
        return self._listed()

    def review(self, step: Step, name: str, before: Any) -> None:
        """Note what a step that has just closed did to the history."""
        after = self._listed()
        added = after - before
        # A full history drops its oldest steps, but only to make room.
        if before - after and (not added or (len(before) > 1 and not before & after)):
            step.flaw = "opened or closed a file, or went back in the undo history"
        if added.pop(name, None):
            step.parts[name] = self._place_of(name)
            if not any(self.names(document)[-1:] == [name] for document in self.documents()):
                step.flaw = _OUT_OF_ORDER
        if added:
            step.flaw = f"made undo steps of its own, such as {next(iter(added))!r}"

    def begin(self, label: str) -> None:
        self._close()
        step = Step()
        self._record(step, label)
        self._steps[label] = step
        self._unfinished.append(label)
        if len(self._unfinished) > 1:
            for each in self._unfinished:
                self._steps[each].flaw = "ran at the same time as another call, and their edits cannot be told apart"
        for old in list(self._steps)[:-MAX_STEPS]:
            if old not in self._unfinished:
                del self._steps[old]

    def commit(self, label: str) -> None:
        self._unfinished.remove(label)
        self._close()
        self.resume()

    def pause(self) -> None:
        try:
            self._close()  # Or the application's step would swallow what the artist does next.
        finally:
            for step in self._steps.values():
                if step.parts:
                    step.is_disturbed = True
                    if self.is_too_large:
                        step.flaw = step.flaw or _UNWATCHED

    def resume(self) -> None:
        if self._unfinished and self._recording is None:
            label = self._unfinished[-1]
            step = self._steps[label]
            try:
                self._record(step, f"{label} ({len(step.parts) + 1})" if step.parts else label)
            except BusError:
                step.flaw = "went on while the artist had a step open, and their edits cannot be told apart"

    def still_applied(self, labels: list[str]) -> list[str]:
        # A step that left no trace counts too. Otherwise rolling it back would take the step before it.
        listed = self._listed()
        steps = ((label, self._steps[label]) for label in labels if label in self._steps)
        return [label for label, step in steps if not step.parts or listed.keys() & step.parts]

    def revert(self, labels: list[str]) -> str | None:
        self.check()
        if self._unfinished:
            raise UndoRefused(f"{self._unfinished[-1]!r} is still running.")
        listed = self._listed()
        for label in labels:
            step = self._steps[label]
            if step.flaw is not None:
                raise UndoRefused(f"{label!r} {step.flaw}.")
            if any(part not in listed for part in step.parts):
                raise UndoRefused(f"Only a part of {label!r} is still in the undo history.")
            if any(self._place_of(part) > place for part, place in step.parts.items()):
                raise UndoRefused(f"{label!r} {_OUT_OF_ORDER}.")  # Steps beneath it can only go.
        parts = {part for label in labels for part in self._steps[label].parts}
        counts = [(document, _count_on_top(self.names(document), parts)) for document in self.documents()]
        self._refuse_unrecorded_edits([label for label in labels if self._steps[label].parts])
        self.is_ours = True
        try:
            copy = self.keep_a_copy() if any(self._steps[label].is_disturbed for label in labels) else None
            if copy and self._listed() != listed:
                raise UndoRefused("A script that runs when the scene is saved has changed the undo history.")
            for document, count in counts:
                self.undo_several(document, count)
        finally:
            self._hand_back(watches=False)
        if parts.intersection(self._listed()):
            raise RuntimeError("The application did not undo every step that it was asked to. Look at the scene.")
        for label in labels:
            if not self._steps[label].parts:  # One that has parts may be redone by hand.
                del self._steps[label]
        if not any(part in listed and part not in parts for step in self._steps.values() for part in step.parts):
            self.rest(always=True)
        return copy

    def spoil(self, document: Any, flaw: str) -> None:
        """Refuse from now on to revert the steps that are in this document's history."""
        names = set(self.names(document))
        for step in self._steps.values():
            if names.intersection(step.parts):
                step.flaw = flaw

    def spoil_open_step(self, flaw: str) -> None:
        if self._recording is not None:
            self._recording[0].flaw = flaw

    def _record(self, step: Step, label: str) -> None:
        name = self.name_for(label)
        found = self._read_fingerprint()
        self.open_step(name)
        self._recording, self.is_ours = (step, name, self.glance()), True
        if not step.parts:
            step.before = found
        elif found != step.after:
            step.is_interrupted = True

    def _close(self) -> None:
        if self._recording is not None:
            (step, name, before), self._recording = self._recording, None
            try:
                self.close_step()
                self.review(step, name, before)
            finally:
                step.after = self._hand_back(watches=bool(step.parts))
            try:
                self.check()
            except UndoRefused as refusal:
                step.flaw = f"was not recorded in full. {str(refusal).rstrip('.')}"

    def _hand_back(self, watches: bool) -> object:
        """End a stretch of our own changes, and return the fingerprint that it left."""
        try:
            if watches or self._watched_since == self._other_edits:
                self._watched_since = self._other_edits
                self.watch()
            return self._read_fingerprint()
        except Exception:
            log.exception("Cannot watch for edits, so no step so far can be undone")
            self.rest(always=True)
            return object()
        finally:
            self.is_ours = False

    def _read_fingerprint(self) -> object:
        try:
            return self.fingerprint()
        except Exception:
            log.exception("Cannot tell whether the scene has changed")
            return object()  # It equals no other.

    def _refuse_unrecorded_edits(self, labels: list[str]) -> None:
        found = self._read_fingerprint()
        for label in reversed(labels):
            step = self._steps[label]
            if step.is_interrupted or found != step.after:
                raise UndoRefused(
                    f"The scene may have changed since {label!r} began, without an undo step (by a script, for "
                    "example), and that change could be lost. Make a new edit instead, or ask the artist to undo."
                )
            found = step.before

    def _place_of(self, name: str) -> int:
        return max(names.index(name) for names in map(self.names, self.documents()) if name in names)

    def _listed(self) -> Counter[str]:
        return Counter(name for document in self.documents() for name in self.names(document))


def _count_on_top(names: list[str], parts: set[str]) -> int:
    """Return how many steps to undo, if no other step lies above the first of `parts`."""
    first = next((place for place, name in enumerate(names) if name in parts), len(names))
    refuse_later_work([name for name in names[first:] if name not in parts])
    return len(names) - first
