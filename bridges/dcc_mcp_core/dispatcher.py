"""Calling a registry's tools directly, in this process and on this thread. No gateway sees such a call."""

from __future__ import annotations

import functools
import json
from dataclasses import replace
from typing import Any

from dcc_bus.errors import BusError
from dcc_mcp_core._install import full_install
from dcc_mcp_core.events import EventBus
from dcc_mcp_core.registry import Handler, Json, ToolRegistry, parse_json


class ToolValidator:
    """The gateway's own check of a call's arguments."""

    def __init__(self, schema: Json | None = None, name: str = "the tool") -> None:
        with full_install("Checking arguments in this process"):
            from dcc_nodes.gateway.calls import arguments
        self._arguments = arguments
        self._tool = _tool_with(json.dumps(schema), name)

    @classmethod
    def from_schema_json(cls, schema_json: str) -> ToolValidator:
        return cls(parse_json(schema_json, "The schema"))

    @classmethod
    def from_action_registry(
        cls, registry: ToolRegistry, action_name: str, dcc_name: str | None = None
    ) -> ToolValidator:
        tool = registry.get_action(action_name, dcc_name)
        if tool is None:
            raise KeyError(f"There is no tool {action_name!r}.")
        return cls(tool["input_schema"], action_name)

    def checked(self, params: Any) -> Any:
        """Return what a handler would get, where "3" has become 3 if the schema says so. Raise `ValueError`."""
        try:
            self._arguments.check_nesting(params)
            return self._arguments.validate(self._tool, params)
        except BusError as error:
            raise ValueError(error.message) from None

    def validate(self, params_json: str | Json) -> tuple[bool, list[str]]:
        """Say whether the arguments are valid just as they are, since the caller goes on with them."""
        try:
            params = parse_json(params_json, "The arguments' text")
            checked = self.checked(params)
        except ValueError as error:
            return False, [str(error)]
        if checked is params:
            return True, []
        names = [name for name in params if params[name] != checked[name]] if isinstance(params, dict) else ["$"]
        return False, [f"{name} has text where the schema asks for another type." for name in names]


@functools.lru_cache(maxsize=256)
def _tool_with(schema_json: str, name: str) -> Any:
    from dcc_skills.manifest import declared_skill

    skill = declared_skill("", "", [{"name": "tool", "input_schema": json.loads(schema_json)}])
    if skill.problems:
        raise ValueError(f"The schema of {name} cannot be used: {skill.problems[0].message}")
    return replace(skill.tools[0], name=name)


class ToolDispatcher:
    """Handlers are kept in the registry, so a server of that registry runs them too."""

    def __init__(self, registry: ToolRegistry) -> None:
        self.registry = registry

    def register_handler(self, action_name: str, handler: Handler) -> None:
        """The handler takes one dictionary of arguments."""
        if not callable(handler):
            raise TypeError(f"The handler of {action_name} must be callable, not a {type(handler).__name__}.")
        self.registry.handlers[action_name] = handler

    def remove_handler(self, action_name: str) -> bool:
        return self.registry.handlers.pop(action_name, None) is not None

    def has_handler(self, action_name: str) -> bool:
        return action_name in self.registry.handlers

    def handler_names(self) -> list[str]:
        return sorted(self.registry.handlers)

    def handler_count(self) -> int:
        return len(self.registry.handlers)

    def event_bus(self) -> EventBus:
        return self.registry.events

    def set_event_bus(self, event_bus: EventBus) -> None:
        self.registry.events = event_bus

    def dispatch(self, action_name: str, params_json: str | Json | None = None) -> Json:
        """Raise `KeyError` for no handler, `ValueError` for bad arguments, `RuntimeError` if the handler raises."""
        if not self.has_handler(action_name):
            raise KeyError(f"The tool {action_name!r} has no handler.")
        tool = self.registry.get_action(action_name) or {}
        if not tool.get("enabled", True):
            raise PermissionError(f"The tool {action_name} is disabled.")
        params, schema = parse_json(params_json, "The arguments' text"), tool.get("input_schema")
        params = {} if params is None else params
        if schema:
            params = ToolValidator(schema, action_name).checked(params)
        steps = self.registry.run(action_name, params)
        try:
            while True:
                next(steps)
        except StopIteration as end:
            return {"action": action_name, "output": end.value, "validation_skipped": not schema}
        except Exception as error:
            raise RuntimeError(f"The handler of {action_name} failed: {type(error).__name__}: {error}") from error
