"""What a skill and its tools are, once read. Hosts with the same files share these objects, so none is changed."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

URI_VARIABLE = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Problem:
    """Something wrong in a skill's files."""

    file: str  # Relative to the skill's folder.
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}" if self.line else f"{self.file}: {self.message}"


class SkillError(Exception):
    """A skill, or the part of it being read, cannot be used."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem


@dataclass(frozen=True, eq=False)
class Tool:
    """Something that an agent can call."""

    name: str  # As called: `<skill>__<tool>`.
    short_name: str  # As its author wrote it.
    skill: str
    description: str
    input_schema: dict[str, Any] | None = None  # None: any object passes.
    typed_schema: dict[str, Any] | None = None  # From a signature, with more types than `input_schema` enforces.
    output_schema: dict[str, Any] | None = None
    script: str | None = None  # Relative to the skill's folder. None: the node serves it in code.
    in_process: bool = True  # False: its script is a program, which runs as a subprocess.
    program: Literal["main", "file"] | None = None  # What starts a program that has to run in the host.
    served_by: str | None = None  # The gateway's service that answers in the host's place.
    method: str | None = None  # What a bridge calls in a plug-in, in place of a script.
    guard: dict[str, Any] | None = None  # What the host checks before a pack's tool may overwrite anything.
    execution: Literal["sync", "async"] = "sync"
    affinity: Literal["main", "any"] = "main"
    timeout_hint_secs: float | None = None
    annotations: dict[str, Any] = field(default_factory=dict)  # In MCP's spelling: `readOnlyHint`.
    group: str | None = None
    tags: tuple[str, ...] = ()  # With those of its skill.
    aliases: tuple[str, ...] = ()
    on_success: tuple[str, ...] = ()
    on_failure: tuple[str, ...] = ()
    examples: tuple[dict[str, Any], ...] = ()
    risk: str | None = None
    role: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)  # Passed on, with snake_case keys, such as `intent`.

    @property
    def shown_schema(self) -> dict[str, Any] | None:
        return self.typed_schema or self.input_schema

    @cached_property
    def read_only(self) -> bool:
        return self.annotations.get("readOnlyHint") is True

    @cached_property
    def idempotent(self) -> bool:
        return self.read_only or self.annotations.get("idempotentHint") is True


@dataclass(frozen=True)
class Group:
    """Tools of a skill that are listed together, or not at all."""

    name: str
    description: str = ""
    default_active: bool = False


@dataclass(frozen=True)
class Prompt:
    """An MCP prompt."""

    name: str
    description: str
    arguments: tuple[dict[str, Any], ...]  # Each has `name`, `description` and `required`, and may have `choices`.
    template: str
    tool: str | None = None  # A read-only tool that makes the messages, in place of a template.


@dataclass(frozen=True)
class Resource:
    """An MCP resource."""

    uri: str  # With `{variables}` it is a template, and they are its tool's arguments.
    name: str
    description: str
    mime_type: str
    path: str | None = None  # Relative to the skill's folder.
    tool: str | None = None  # A read-only tool that makes the content, in place of a file.


@dataclass(frozen=True)
class Requirement:
    """Something that a skill's scripts expect to find where they run."""

    kind: str  # `python_package`, `binary` or `env_var`. A host cannot look for any other kind.
    name: str
    optional: bool = False
    guidance: str = ""


@dataclass(frozen=True, eq=False)
class Skill:
    """What a folder with a SKILL.md offers, or a node in code."""

    name: str
    description: str
    tools: tuple[Tool, ...] = ()
    instructions: str = ""  # The Markdown after the front matter.
    file: str | None = None  # How its SKILL.md is spelt. None: a node declared it in code.
    dcc: str = "python"
    version: str = "1.0.0"
    tags: tuple[str, ...] = ()
    search_hint: str = ""
    aliases: tuple[str, ...] = ()
    groups: tuple[Group, ...] = ()
    depends: tuple[str, ...] = ()
    products: tuple[str, ...] = ()
    implicit_invocation: bool = True
    prompts: tuple[Prompt, ...] = ()
    resources: tuple[Resource, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict)  # Passed on, with snake_case keys, such as `layer`.
    problems: tuple[Problem, ...] = ()  # What was left out while the rest loaded.

    def runs_in(self, dcc: str) -> bool:
        return self.dcc in (dcc, "python", "any") and (not self.products or dcc in self.products)
