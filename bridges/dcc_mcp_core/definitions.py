"""Tools, resources and prompts as records, and the rules for their names."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from dcc_mcp_core._record import Record

TOOL_NAME_RE = "^[A-Za-z0-9_-]{1,64}$"


def validate_tool_name(name: str) -> None:
    """Raise `ValueError` for a name that some MCP clients refuse, and that the gateway would therefore alter."""
    if not re.fullmatch(TOOL_NAME_RE, name):
        raise ValueError(f"A tool's name is 1 to 64 ASCII letters, digits, '_' or '-', not {name!r}.")


def validate_action_id(name: str) -> None:
    """Raise `ValueError` unless it is like `scene.get_info`."""
    if not all(re.fullmatch("[a-z][a-z0-9_]*", part) for part in name.split(".")):
        raise ValueError(f"Each part of an action id, between its dots, is like `get_info2`. {name!r} is not.")


@dataclass
class ToolAnnotations(Record):
    title: str | None = None
    read_only_hint: bool | None = None
    destructive_hint: bool | None = None
    idempotent_hint: bool | None = None
    open_world_hint: bool | None = None
    deferred_hint: bool | None = None


@dataclass
class ToolDefinition(Record):
    """A tool as a client sees it. `ToolRegistry.register_batch` takes it."""

    name: str
    description: str
    input_schema: str | dict[str, Any]
    output_schema: str | dict[str, Any] | None = None
    annotations: ToolAnnotations | None = None


@dataclass
class ToolDeclaration(Record):
    """An entry of tools.yaml. `ToolRegistry.register_batch` takes it."""

    name: str
    description: str = ""
    input_schema: str | dict[str, Any] | None = None
    output_schema: str | dict[str, Any] | None = None
    read_only: bool = False
    destructive: bool = False
    idempotent: bool = False
    defer_loading: bool = False
    source_file: str | None = None
    group: str | None = None
    execution: str = "sync"
    timeout_hint_secs: int | None = None
    job_strategy: str | None = None
    thread_affinity: str | None = None
    enforce_thread_affinity: bool = False
    search_aliases: list[str] = field(default_factory=list)
    requires_in_process: bool = False


@dataclass
class ResourceDefinition(Record):
    uri: str
    name: str
    description: str
    mime_type: str = "text/plain"
    annotations: dict[str, Any] | None = None


@dataclass
class PromptArgument(Record):
    name: str
    description: str
    required: bool = False


@dataclass
class PromptDefinition(Record):
    name: str
    description: str
    arguments: list[PromptArgument] = field(default_factory=list)
