"""Tools that are registered in code. A server announces them as it would the entries of a tools.yaml."""

from __future__ import annotations

import json
import logging
from types import GeneratorType
from typing import Any, Callable, Dict, Generator, Iterable, Mapping

from dcc_mcp_core._record import Record
from dcc_mcp_core.events import EventBus
from dcc_nodes.host.results import failed
from dcc_nodes.host.scripts import awaited

log = logging.getLogger(__name__)

Json = Dict[str, Any]
Handler = Callable[[Json], Any]


class ToolRegistry:
    def __init__(self) -> None:
        self.events = EventBus()
        self.handlers: dict[str, Handler] = {}
        self.watchers: list[Callable[[], None]] = []  # Told of each change to the tools.
        self.skill_folders: dict[str, str] = {}  # Of the skills that a catalog has loaded into it, by name.
        self._tools: dict[tuple[str, str], Json] = {}  # By name and application.

    def register(
        self,
        name: str,
        description: str = "",
        category: str = "",
        tags: Iterable[str] = (),
        dcc: str = "python",
        version: str = "1.0.0",
        input_schema: str | Mapping[str, Any] | None = None,
        output_schema: str | Mapping[str, Any] | None = None,
        **keys: Any,
    ) -> None:
        """Add a tool, or replace it. `keys` are `enabled` and those of tools.yaml, such as `execution`."""
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"A tool needs a name, not {name!r}.")
        tool: Json = {"name": name, "description": description, "category": category, "dcc": dcc, "version": version}
        tool.update(enabled=True, tags=[tags] if isinstance(tags, str) else list(tags or ()))
        schemas = {"input_schema": input_schema, "output_schema": output_schema}
        given = {key: parse_json(value, f"The {key} of {name}") for key, value in schemas.items()}
        keys = {key: _plain(value) for key, value in keys.items()}
        try:  # A copy, and proof that it can be announced.
            self._tools[name, dcc] = json.loads(json.dumps({**tool, **given, **keys}, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise ValueError(f"The tool {name} is not described in JSON values: {error}") from None
        self._changed()

    def register_batch(self, actions: Iterable[Mapping[str, Any] | Record]) -> None:
        for action in actions:
            self.register(**_plain(action))

    def unregister(self, name: str, dcc_name: str | None = None) -> bool:
        found = [key for key in self._tools if key[0] == name and dcc_name in (None, key[1])]
        for key in found:
            del self._tools[key]
        self._changed()
        return bool(found)

    def set_action_enabled(self, name: str, enabled: bool) -> bool:
        found = [tool for tool in self.list_actions() if tool["name"] == name]
        self.register_batch({**tool, "enabled": enabled} for tool in found)
        return bool(found)

    def get_action(self, name: str, dcc_name: str | None = None) -> Json | None:
        return next((tool for tool in reversed(self.list_actions(dcc_name)) if tool["name"] == name), None)

    def list_actions(self, dcc_name: str | None = None) -> list[Json]:
        return [tool for tool in self._tools.copy().values() if dcc_name in (None, tool["dcc"])]

    def search_actions(
        self, category: str | None = None, tags: Iterable[str] = (), dcc_name: str | None = None
    ) -> list[Json]:
        wanted = set(tags or ())
        tools = self.list_actions(dcc_name)
        return [tool for tool in tools if category in (None, tool["category"]) and wanted.issubset(tool["tags"])]

    def __len__(self) -> int:
        return len(self._tools)

    def __bool__(self) -> bool:
        return True

    def entries(self, dcc: str) -> list[Json]:
        """What a server of this application announces. Of namesakes, the one for that application wins."""
        tools = {tool["name"]: tool for tool in [*self.list_actions(), *self.list_actions(dcc)]}
        return [
            {**tool, "tags": [*tool["tags"], *filter(None, [tool["category"]])]}
            for tool in tools.values()
            if tool["enabled"] and tool.get("skill_name") not in self.skill_folders
        ]

    def run(self, name: str, arguments: Any) -> Generator[Any, Any, Any]:
        """Call a handler between its two events. It yields where the handler does."""
        handler, success = self.handlers.get(name), False
        if handler is None:
            raise LookupError(f"The tool {name} has no handler. Give it one with register_handler.")
        self.events.publish("action.before_execute", action_name=name)
        try:
            output = awaited(handler(arguments))
            if isinstance(output, GeneratorType):
                output = yield from output
            success = not failed(output)
            return output
        finally:
            log.debug("%s %s", name, "succeeded" if success else "failed")
            self.events.publish("action.after_execute", action_name=name, success=success)

    def _changed(self) -> None:
        for watcher in list(self.watchers):
            watcher()


def _plain(value: Any) -> Any:
    return value.to_dict() if isinstance(value, Record) else value


def parse_json(value: Any, what: str) -> Any:
    """Take JSON text, or what it would give."""
    try:
        return json.loads(value.lstrip("\ufeff").strip() or "null") if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{what} is not valid JSON: {error}") from None
