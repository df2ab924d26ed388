"""Which of the application's undo steps are an agent's, and whose."""

from __future__ import annotations

import itertools
import uuid
from collections import deque
from typing import Any, NamedTuple

from dcc_bus.errors import BusError
from dcc_nodes.host.application import Undo, UndoRefused
from dcc_nodes.host.results import skill_error, skill_success

MAX_STEPS = 256  # No application here keeps a deeper history by default.


class Step(NamedTuple):
    label: str
    caller: str
    call_id: str


class History:
    def __init__(self, undo: Undo | None, application: str) -> None:
        self._undo = undo
        self._application = application
        self._steps: deque[Step] = deque(maxlen=MAX_STEPS)
        self._ended: Step | None = None
        self._numbers = itertools.count(1)
        self._mark = uuid.uuid4().hex[:3]  # An earlier node in this process may have left steps behind.

    def require_undo(self) -> None:
        try:
            if self._undo is not None:
                self._undo.check()
        except UndoRefused as refusal:
            raise BusError("undo-unsupported", f"Nothing ran, since it could not be rolled back. {refusal}") from None

    def begin(self, name: str, caller: str, call_id: str) -> Step | None:
        """Open a step, and return what `end` needs."""
        if self._undo is None:
            return None
        self.settle()
        label = f"Agent: {name[:32]} #{self._mark}-{next(self._numbers)}"
        self._undo.begin(label)
        return Step(label, caller, call_id)

    def end(self, step: Step | None) -> None:
        if step is not None:
            self._ended = step

    def settle(self) -> None:
        """Record the step that has ended. In a large scene this takes long, so the reply is sent first."""
        if self._ended is not None and self._undo is not None:
            step, self._ended = self._ended, None
            self._undo.commit(step.label)
            self._steps.append(step)

    def undo(self, count: int, caller: str, call_id: str | None = None) -> dict[str, Any]:
        """Revert the caller's last steps, or the step of one call whoever made it. Return a result envelope."""
        if self._undo is None:
            return skill_error(f"This {self._application} host has no undo. Nothing was changed.", "undo_unsupported")
        self.settle()
        try:
            applied = set(self._undo.still_applied([step.label for step in self._steps]))
            steps = [step for step in self._steps if step.label in applied]
            if call_id is not None:
                if all(step.call_id != call_id for step in steps):
                    raise UndoRefused("That call's step has been undone, or is no longer in the history.")
                if steps[-1].call_id != call_id:
                    raise UndoRefused(f"A later step, {steps[-1].label!r}, has to be undone first.")
                caller = steps[-1].caller
            own = sum(step.caller == caller for step in steps)
            if own < count:
                hint = "For an edit from an earlier connection or another shell, give `undo` its `request_id`."
                raise UndoRefused(f"Only {own} of your steps can be undone, not {count}. {hint}")
            for label, owner, _ in steps[-count:]:
                if owner != caller:
                    raise UndoRefused(f"Another agent's later step, {label!r}, would be undone too.")
            labels = [step.label for step in steps[-count:]]
            copy = self._undo.revert(labels)
        except UndoRefused as refusal:
            return skill_error(
                f"Nothing was undone. {refusal}", "undo_refused", prompt="Correct the scene with new edits."
            )
        kept: dict[str, Any] = {"copy_before": copy} if copy else {}
        return skill_success(f"Undid {', '.join(reversed(labels))}.", undone=labels[::-1], **kept)

    def undo_own(self, call_id: str, agent: str) -> dict[str, Any]:
        """Revert the step of one call, if this agent made it, over whichever connection."""
        self.settle()
        if any(step.call_id == call_id and f"{step.caller}\x1f".startswith(f"{agent}\x1f") for step in self._steps):
            return self.undo(1, agent, call_id)
        return skill_error("Nothing was undone. No edit of yours on this host has that request id.", "undo_refused")

    def roll_back(self, caller: str) -> str | None:
        """Revert the step that has just ended. Return why not, if that is impossible."""
        result = self.undo(1, caller)
        return None if result["success"] else str(result["message"])
