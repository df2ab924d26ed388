"""A policy that a program consults before it acts. It isolates nothing: code that does not ask is not stopped."""

from __future__ import annotations

import json
import os
import time
from collections import deque
from pathlib import Path
from typing import Any, Iterable, NamedTuple

from dcc_mcp_core.dispatcher import ToolValidator
from dcc_mcp_core.registry import Handler, Json, parse_json
from dcc_nodes.host.results import failed, plain

MAX_ENTRIES = 10_000
MAX_PARAMS_CHARS = 2000


class AuditEntry(NamedTuple):
    action: str
    outcome: str  # "success", "denied" or "error".
    outcome_detail: str | None
    params_json: str | None
    duration_ms: float
    actor: str | None
    timestamp_ms: int


class AuditLog:
    """The latest direct calls, in memory. Calls through a server are in the gateway's audit."""

    def __init__(self) -> None:
        self._entries: deque[AuditEntry] = deque(maxlen=MAX_ENTRIES)

    def note(
        self, action: str, outcome: str, detail: str | None, params: Any, ms: float = 0, actor: str | None = None
    ) -> None:
        text = params if params is None or isinstance(params, str) else json.dumps(params, default=repr)
        excerpt = text and text[:MAX_PARAMS_CHARS]
        self._entries.append(AuditEntry(action, outcome, detail, excerpt, ms, actor, int(time.time() * 1000)))

    def entries(self) -> list[AuditEntry]:
        return list(self._entries)

    def entries_for_action(self, action: str) -> list[AuditEntry]:
        return [entry for entry in self.entries() if entry.action == action]

    def successes(self) -> list[AuditEntry]:
        return [entry for entry in self.entries() if entry.outcome == "success"]

    def denials(self) -> list[AuditEntry]:
        return [entry for entry in self.entries() if entry.outcome == "denied"]

    def records(self) -> list[Json]:
        return [
            {**entry._asdict(), "success": entry.outcome == "success", "error": entry.outcome_detail}
            for entry in self.entries()
        ]

    def to_json(self) -> str:
        return json.dumps(self.records())

    def __len__(self) -> int:
        return len(self._entries)


class SandboxPolicy:
    """It allows everything until told otherwise. A denial outweighs an allowance, and an empty list allows nothing."""

    def __init__(self) -> None:
        self.allowed: set[str] | None = None
        self.denied: set[str] = set()
        self.paths: list[Path] | None = None
        self.max_actions: int | None = None

    def allow_actions(self, actions: Iterable[str]) -> None:
        self.allowed = {*(self.allowed or ()), *_each(actions)}

    def deny_actions(self, actions: Iterable[str]) -> None:
        self.denied.update(_each(actions))

    def allow_paths(self, paths: Iterable[str | os.PathLike[str]]) -> None:
        self.paths = [*(self.paths or ()), *(Path(path).resolve() for path in _each(paths))]

    def set_max_actions(self, count: int) -> None:
        self.max_actions = count


class SandboxContext:
    def __init__(self, policy: SandboxPolicy) -> None:
        self.policy = policy
        self.audit_log = AuditLog()
        self.action_count = 0
        self._actor: str | None = None

    def set_actor(self, actor: str) -> None:
        self._actor = actor

    def is_allowed(self, action: str) -> bool:
        return self._objection(action) is None

    def is_path_allowed(self, path: str | os.PathLike[str]) -> bool:
        """Links and `..` are followed first."""
        real = Path(path).resolve()
        return self.policy.paths is None or any(root == real or root in real.parents for root in self.policy.paths)

    def refusal(self, action: str, params: Any = None) -> str | None:
        """Return why the action may not run, and log that."""
        reason = self._objection(action)
        if reason is not None:
            self.audit_log.note(action, "denied", reason, params, actor=self._actor)
        return reason

    def execute_json(self, action: str, params_json: str) -> str:
        """Check, count and log an action that the caller then performs. Raise `RuntimeError` if it is refused."""
        return self.execute_with_handler(action, params_json, lambda _: None)

    def execute_with_handler(self, action: str, params_json: str, handler: Handler) -> str:
        reason = self.refusal(action, params_json)
        if reason is not None:
            raise RuntimeError(reason)
        began, error = time.monotonic(), None
        try:
            params = parse_json(params_json, "The arguments' text")
            self.action_count += 1
            output = handler(params)
            error = str(output.get("message")) if failed(output) else None
            return json.dumps(output, default=plain)
        except BaseException as failure:
            error = repr(failure)
            raise
        finally:
            outcome, elapsed_ms = "success" if error is None else "error", (time.monotonic() - began) * 1000
            self.audit_log.note(action, outcome, error, params_json, elapsed_ms, self._actor)

    def _objection(self, action: str) -> str | None:
        policy = self.policy
        if action in policy.denied or (policy.allowed is not None and action not in policy.allowed):
            return f"The policy does not allow {action}."
        if policy.max_actions is not None and self.action_count >= policy.max_actions:
            return f"The policy allows {policy.max_actions} actions, and they have been used."
        return None


class InputValidator:
    """With a context it judges an action's name. Without one it judges arguments, by the rules that it is given."""

    def __init__(self, context: SandboxContext | None = None) -> None:
        self._context = context
        self._rules: list[Json] = []

    def require_string(self, field: str, max_length: int | None = None, min_length: int | None = None) -> None:
        self._add(field, True, {"type": "string", "maxLength": max_length, "minLength": min_length})

    def require_number(self, field: str, min_value: float | None = None, max_value: float | None = None) -> None:
        self._add(field, True, {"type": "number", "minimum": min_value, "maximum": max_value})

    def forbid_substrings(self, field: str, substrings: Iterable[str]) -> None:
        for text in _each(substrings):
            pattern = "".join(f"\\{char}" if char in "^$\\.*+?()[]{}|" else char for char in text)
            self._add(field, False, {"not": {"type": "string", "pattern": pattern}})

    def validate(self, subject: str) -> tuple[bool, str | None]:
        if self._context is not None:
            reason = self._context.refusal(subject)
            return reason is None, reason
        valid, errors = ToolValidator({"type": "object", "allOf": [{}, *self._rules]}, "the input").validate(subject)
        return valid, None if valid else " ".join(errors)

    def _add(self, field: str, required: bool, rule: Json) -> None:
        if self._context is not None:
            raise TypeError("This validator judges actions by its context. For arguments, make an InputValidator().")
        rule = {key: value for key, value in rule.items() if value is not None}
        self._rules.append({"properties": {field: rule}, "required": [field] if required else []})


def _each(given: Any) -> Iterable[Any]:
    """One name is a list of one, and not a list of letters."""
    return [given] if isinstance(given, (str, os.PathLike)) else given
