"""Checks a skill. What the loader would leave out is an error, and the rules here add what it would let pass."""

from __future__ import annotations

import ast
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from dcc_bus.errors import BusError
from dcc_skills import discovery
from dcc_skills.document import Node
from dcc_skills.fields import Fields, snake_case
from dcc_skills.manifest import Reader
from dcc_skills.model import Problem, Skill, SkillError, Tool
from dcc_skills.script import Script, last_name
from dcc_skills.source import SCRIPT_SUFFIXES, Source
from dcc_skills.tool_entry import name_of

Severity = Literal["error", "warning"]

MAX_NAME = 64
SKILL_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")

_MAX_LENGTHS = {"name": MAX_NAME, "description": 1024, "compatibility": 500}
_STANDARD_KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed_tools")
_MOVED_KEYS = ("dcc", "version", "tags", "tools", "groups", "depends", "search_hint", "layer", "products", "prompts")
_TOOL_NAME = re.compile(r"[a-z][a-z0-9_]*")
_SEMANTIC_VERSION = re.compile(r"\d+\.\d+\.\d+(-[\w.-]+)?(\+[\w.-]+)?")
_CODE_ARGUMENTS = ("code", "script", "source_code", "python_code", "mel_code")


class Finding(NamedTuple):
    severity: Severity
    problem: Problem


def find_skills(path: str, depth: int) -> list[discovery.Folder]:
    """The skill that is `path`, or those up to `depth` folders below it."""
    found, roots = [], [os.path.abspath(path)]
    for _ in range(depth):
        found += discovery.scan(roots)
        taken = {folder.path for folder in found}
        below = (entry for root in roots if root not in taken for entry in _folders_in(root))
        roots = [entry for entry in below if entry not in taken]
    return found


def _folders_in(root: str) -> list[str]:
    _, names, _ = next(os.walk(root), (root, [], []))
    return [os.path.join(root, name) for name in sorted(names) if name[0] != "." and name != "node_modules"]


class Review:
    """One skill, with all that can be found wrong with it alone."""

    def __init__(self, folder: discovery.Folder) -> None:
        self.folder = folder
        self.findings: dict[Finding, None] = {}  # In order, and each once.
        self.skill: Skill | None = None
        try:
            self._reader = Reader(Source(folder.source))
            self.skill = self._reader.read()
        except SkillError as error:
            self.findings[Finding("error", error.problem)] = None
            return
        self.findings |= {Finding("error", problem): None for problem in self.skill.problems}
        self._keys, self._file = self._reader.keys, self.skill.file or "SKILL.md"
        self.validators = self._reader.source.validators
        self._entries = {name_of(entry): entry for entry in reversed(self._reader.tool_entries)}
        self._front_matter(self.skill)
        self._dependencies(self.skill)
        self._groups(self.skill)
        for tool in self.skill.tools:
            if tool.script:
                self._script(tool)
            if self._keys.get("tools"):
                self._declaration(tool, self._entries[tool.short_name])
        has_scripts = any(tool.script for tool in self.skill.tools)
        if has_scripts and not any(path.lower().startswith("scripts/") for path in self._reader.source.listing):
            self.note("warning", self.key("tools"), "the skill has tools but no `scripts` folder")
        del self._reader  # It holds every script's syntax tree, and a run keeps all its reviews.

    def note(self, severity: Severity, place: Node, message: str) -> None:
        self.findings[Finding(severity, Problem(place.file, place.line or 1, message))] = None

    def key(self, name: str) -> Node:
        """Where a key of the front matter stands, or else the top of the file."""
        return self._keys.get(name) or Node(None, self._file)

    def place(self, tool: Tool, key: str = "name") -> Node:
        entry = self._entries[tool.short_name]
        return _fields(entry).get(key) or entry

    def _front_matter(self, skill: Skill) -> None:
        top = self._reader.top
        for key, node in top.nodes.items():
            if key not in _STANDARD_KEYS:
                message = f"`{key}` is not a standard key of the front matter; move it under `metadata.dcc-mcp`"
                self.note("warning" if key in _MOVED_KEYS else "error", node, message)
        for key, node in _fields(top.get("metadata")).nodes.items():
            if key.startswith(snake_case("dcc-mcp.")):
                self.note("warning", node, f"nest `{key.partition('.')[2]}` under `metadata.dcc-mcp`, without a dot")
        for key, limit in _MAX_LENGTHS.items():
            text = (top.nodes[key].written or "").strip() if key in top.nodes else ""
            if len(text) > limit:
                self.note("error", top.nodes[key], f"`{key}` has {len(text)} characters, and may have {limit}")
            elif not text and key != "compatibility":
                self.note("error", self.key(key), f"the front matter needs a `{key}`")
        if not SKILL_NAME.fullmatch(skill.name):
            self.note("error", self.key("name"), "`name` must be lower-case letters and digits, with single hyphens")
        if skill.name != self._reader.source.folder:
            self.note("warning", self.key("name"), f"`name` differs from the folder's, `{self._reader.source.folder}`")
        if not _SEMANTIC_VERSION.fullmatch(skill.version):
            self.note("warning", self.key("version"), f"`version` is `{skill.version:.60}`, and not of the form 1.2.3")

    def _dependencies(self, skill: Skill) -> None:
        node, path = self._keys.get("depends"), self._reader.source.find("metadata/depends.md")
        for blank in _blanks(node):
            self.note("error", blank, "`depends` has a blank entry")
        if skill.depends and not (node and path):
            message = "list dependencies both in `depends` and in `metadata/depends.md`: some tools read only one"
            self.note("warning", node or Node(None, path or ""), message)

    def _declaration(self, tool: Tool, entry: Node) -> None:
        fields, name = _fields(entry), tool.short_name
        if not _TOOL_NAME.fullmatch(name):
            self.note("warning", entry, f"the tool name `{name:.100}` is not snake_case")
        if not fields.get("description") and tool.description.startswith(f"[{tool.skill}]"):
            self.note("warning", entry, f"tool `{name:.100}` has no `description`, and its script no docstring")
        for names in _fields(fields.get("next_tools")).nodes.values():
            for blank in _blanks(names):
                self.note("warning", blank, "`next-tools` has a blank entry")
        rules = (tool.shown_schema or {}).get("properties", {})
        for argument in _CODE_ARGUMENTS if rules.keys().isdisjoint(("file_path", "script_path")) else ():
            rule = rules.get(argument)
            if (
                isinstance(rule, dict)
                and rule.get("type") == "string"
                and rule.keys().isdisjoint(("maxLength", "enum"))
            ):
                message = f"`{argument}` takes code of any length; give it a `maxLength`, or offer a `file_path` too"
                self.note("warning", self.place(tool, "input_schema"), message)

    def _groups(self, skill: Skill) -> None:
        try:
            seen = set(map(name_of, self._reader.group_entries()))
        except SkillError:
            return  # The loader has said why.
        for tool in skill.tools:
            if tool.group and tool.group not in seen:
                seen.add(tool.group)
                message = f"the group `{tool.group}` is not in a `groups` list, here or in a file that SKILL.md names"
                self.note("error", self.place(tool, "group"), message)

    def _script(self, tool: Tool) -> None:
        path = tool.script or ""
        if not path.lower().endswith(SCRIPT_SUFFIXES):
            suffix = posixpath.splitext(path)[1]
            self.note("warning", self.place(tool, "source_file"), f"`{suffix}` is not a supported type of script")
        script = self._reader.source.python(path)
        if script is None:
            return
        if not script.has_main:
            runs = script.acts_when_run
            message = "has no `main` function" + (", so it can only run as a program" if runs else "")
            self.note("warning" if runs else "error", Node(None, path), message)
        for line in _adds_own_folder_to_path(script):
            message = "changes `sys.path` to reach its helpers; `import _helper` works without that"
            self.note("error", Node(None, path, line), message)


def check_next_tools(reviews: list[Review]) -> None:
    """A tool of a skill that is not at hand cannot be checked."""
    skills = [review.skill for review in reviews if review.skill]
    tools = {name for skill in skills for tool in skill.tools for name in (tool.name, tool.short_name)}
    prefixes = {skill.name.replace("-", "_") for skill in skills}
    for review in reviews:
        for tool in review.skill.tools if review.skill else ():
            for name in tool.on_success + tool.on_failure:
                prefix, separator, _ = name.rpartition("__")
                if name not in tools and (not separator or prefix in prefixes):
                    review.note("warning", review.place(tool, "next_tools"), f"the next tool `{name}` does not exist")


def check_package(name: str, root: str, folders: list[str], strict: bool = True) -> list[Skill]:
    """Refuse a package that has an error. Unless `strict`, its skills need only load."""
    skills, errors = [], []
    for path in folders:
        for review in map(Review, discovery.scan([os.path.join(root, path)])):
            skills += [review.skill] if review.skill else []
            if strict or not review.skill:
                errors += [f"{path}/{problem}" for severity, problem in review.findings if severity == "error"]
    counts = Counter(skill.name for skill in skills)
    errors += [f"two skills are named {each}" for each, count in counts.items() if count > 1]
    if errors:
        raise BusError("invalid-params", "\n".join([f"{name} fails lint:", *errors[:20]]))
    return skills


def _fields(node: Node | None) -> Fields:
    return Fields(node if node and isinstance(node.value, dict) and not node.fault else None, "")


def _blanks(names: Node | None) -> list[Node]:
    items = names.children.values() if names else ()
    return [item for item in items if item.written is not None and (item.value is None or not item.written.strip())]


def _adds_own_folder_to_path(script: Script) -> Iterator[int]:
    if b"__file__" not in script.content or "sys" not in script.imports:
        return
    nodes = list(ast.walk(script.tree))
    values = {last_name(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(ast.Attribute(ast.Name("sys"), "path"), "insert" | "append"), [*_, folder]):
                parts = list(ast.walk(folder))
                for name in {part.id for part in parts if isinstance(part, ast.Name)} & values.keys():
                    parts += ast.walk(values[name])
                names = list(map(last_name, parts))
                goes_elsewhere = any(isinstance(part, ast.Constant) for part in parts)
                if "__file__" in names and names.count("dirname") + names.count("parent") == 1 and not goes_elsewhere:
                    yield node.lineno
