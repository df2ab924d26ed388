"""Reads a skill from its SKILL.md and the files which that names. A mistake costs only the part it is in."""

from __future__ import annotations

import mimetypes
import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain
from typing import Any, TypeVar
from urllib.parse import quote

from dcc_skills.document import Node, from_data, from_yaml
from dcc_skills.fields import Fields, items_of, noting, snake_case
from dcc_skills.model import URI_VARIABLE, Group, Problem, Prompt, Requirement, Resource, Skill, SkillError, Tool
from dcc_skills.source import Source, is_yaml
from dcc_skills.tool_entry import name_of, read_tool, with_called_names

Value = TypeVar("Value")

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^---.*\n?", re.MULTILINE)
_PASSED_ON = (
    *("license", "compatibility", "layer", "stage", "recipes", "introspection", "skill_reference_docs", "workflows"),
    *("branding", "links", "example_prompts", "intent", "recall_context", "preconditions", "side_effects"),
    *("produces", "requires"),
)
_DOCUMENT_KEYS = {
    "recipes": "Recipes",
    "introspection": "How to inspect the application",
    "skill_reference_docs": "Reference",
}
_REQUIREMENT_KINDS = {"bin": "binary", "python_extra": "python_package"}


def read_skill(source: dict[str, Any]) -> Skill:
    """Reads the `source` of a discovered folder. Raises SkillError if nothing of it can be used."""
    return Reader(Source(source)).read()


def declared_skill(name: str, description: str, entries: list[dict[str, Any]]) -> Skill:
    """A skill whose tools a node serves in code. `entries` have the keys of tools.yaml."""
    if not (isinstance(name, str) and isinstance(description, str) and isinstance(entries, list | tuple)):
        raise SkillError(Problem("tools", None, "declared tools need a skill name, a description and a list"))
    problems: list[Problem] = []
    nodes = []
    for number, entry in enumerate(entries, 1):
        with noting(problems, f"tool {number}: "):
            nodes.append(from_data(entry, "tools"))
    skill = Skill(name, description)
    tools = _tools(nodes, skill, None, problems)
    return replace(skill, tools=tools, groups=_with_implied_groups([], tools), problems=tuple(problems))


class Reader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.problems = [Problem(path, None, reason) for path, reason in source.refused.items()]
        front_matter, self.instructions = self._split()
        self.top = Fields(front_matter, "the front matter")
        self.keys = self._our_keys()
        self.tool_entries: list[Node] = []

    def read(self) -> Skill:
        keys = self.keys
        dccs = tuple(map(str.lower, self._optional(keys.names, "dcc") or ["python"]))
        products = tuple(map(str.lower, self._optional(keys.names, "products") or ()))
        # A mistyped "no" must not read as permission.
        implicit = "allow_implicit_invocation"
        skill = Skill(
            name=self.top.text("name") or self.source.folder,
            description=self._optional(self.top.text, "description") or "",
            instructions=self.instructions,
            file=self.source.find("SKILL.md"),
            dcc=dccs[0] if len(dccs) == 1 else "any",
            products=products or (dccs if len(dccs) > 1 else ()),
            version=self._optional(keys.text, "version") or "1.0.0",
            tags=self._optional(keys.names, "tags") or (),
            search_hint=", ".join(self._optional(self._phrases, "search_hint") or ()),
            aliases=self._optional(keys.names, "search_aliases", "aliases") or (),
            depends=self._depends(),
            implicit_invocation=keys.get(implicit) is None or bool(self._optional(keys.flag, implicit)),
            requirements=self._each(_requirement, self._requirement_entries()),
            metadata=self._metadata(),
        )
        fault = None
        try:
            self.tool_entries = self._section("tools") if keys.get("tools") else self._script_entries()
        except SkillError as error:
            fault = error
        tools = _tools(self.tool_entries, skill, self.source, self.problems)
        self.problems += self.source.script_problems
        prompts = self._each(partial(_prompt, tools), self._optional(self._section, "prompts") or ())
        resources = self._each(partial(self._resource, tools), self._optional(self._resource_entries) or ())
        if fault is not None:
            if not (prompts or resources):
                raise fault
            self.problems.append(fault.problem)
        resources += self._documents(skill.name)
        groups = _with_implied_groups(self._each(_group, self._optional(self.group_entries) or ()), tools)
        problems = tuple(dict.fromkeys(self.problems))
        return replace(skill, tools=tools, groups=groups, prompts=prompts, resources=resources, problems=problems)

    def _optional(self, read: Callable[..., Value], *arguments: Any) -> Value | None:
        with noting(self.problems):
            return read(*arguments)
        return None

    def _each(self, read: Callable[[Node], Value], entries: Iterable[Node]) -> tuple[Value, ...]:
        return tuple(value for entry in entries if (value := self._optional(read, entry)) is not None)

    def _split(self) -> tuple[Node, str]:
        path = self.source.find("SKILL.md")
        if path is None:
            refusals = (problem for problem in self.problems if problem.file.lower() == "skill.md")
            raise SkillError(next(refusals, Problem("SKILL.md", None, "is missing")))
        text = self.source.text(path)
        opening = _OPENING.match(text)
        if not opening:
            raise SkillError(Problem(path, 1, "must start with YAML front matter between two `---` lines"))
        first_line = opening[0].count("\n") + 1
        closing = _CLOSING.search(text, opening.end())
        if not closing:
            raise SkillError(Problem(path, first_line - 1, "the front matter has no closing `---` line"))
        return from_yaml(text[opening.end() : closing.start()], path, first_line), text[closing.end() :].strip()

    def _our_keys(self) -> Fields:
        """Nested keys outrank dotted ones, which outrank those at the top level."""
        metadata = Fields(self.top.get("metadata"), "`metadata`")
        keys = Fields(metadata.get("dcc_mcp"), "`metadata.dcc-mcp`")
        prefix = snake_case("dcc-mcp.")
        dotted = {key.removeprefix(prefix): node for key, node in metadata.nodes.items() if key.startswith(prefix)}
        keys.nodes = self.top.nodes | dotted | keys.nodes
        return keys

    def _phrases(self, key: str) -> tuple[str, ...]:
        node = self.keys.get(key)
        return self.keys.names(key) if node and isinstance(node.value, list) else (self.keys.text(key),)

    def _section(self, key: str, *synonyms: str) -> list[Node]:
        """A list that stands inline, or in a file of its own, bare or under `key`."""
        node = self.source.follow(self.keys.first((key, *synonyms)))
        if node and isinstance(node.value, dict):
            if not {key, "workflows"} & set(map(snake_case, node.value)):
                raise node.error(f"has no `{key}` list")
            node = Fields(node, key).get(key)
        return items_of(node, key)

    def _beside(self, section: str, key: str) -> list[Node]:
        """A second list in the file of `section`."""
        node = self.source.follow(self.keys.get(section))
        return items_of(Fields(node, section).get(key), key) if node and isinstance(node.value, dict) else []

    def group_entries(self) -> list[Node]:
        return self._section("groups") if self.keys.get("groups") else self._beside("tools", "groups")

    def _script_entries(self) -> list[Node]:
        """A skill that declares no tools offers its scripts, bar private helpers."""
        return [
            from_data({"name": posixpath.splitext(posixpath.basename(path))[0], "source_file": path}, path)
            for key, path in sorted(self.source.scripts.items())
            if not key.startswith("_")
        ]

    def _depends(self) -> tuple[str, ...]:
        names = list(self._optional(self.keys.names, "depends") or ())
        if path := self.source.find("metadata/depends.md"):
            lines = (self._optional(self.source.text, path) or "").splitlines()
            names += [line.partition("#")[0].strip().lstrip("-*").strip() for line in lines]
        return tuple(dict.fromkeys(filter(None, names)))

    def _resource_entries(self) -> list[Node]:
        node = self.keys.get("resources")
        items = [node] if node and isinstance(node.value, str) else items_of(node, "resources")
        entries = [item for item in items if isinstance(item.value, dict)]
        matches = self._each(self._resource_files, [item for item in items if not isinstance(item.value, dict)])
        for path in dict.fromkeys(chain.from_iterable(matches)):
            with noting(self.problems):
                root = self.source.document(path)
                listed = root.children.get("resources", root)
                entries += [listed] if isinstance(listed.value, dict) else items_of(listed, "resources")
        return entries

    def _resource_files(self, reference: Node) -> list[str]:
        """`reference` names a YAML file, a pattern, or a folder of `*.resource.yaml` files."""
        if "://" in (reference.written or ""):
            return []  # Only a mention of a resource that is served elsewhere.
        named = self.source.relative(reference).lower()
        patterns = (named, posixpath.normpath(f"{named}/*.resource.y*ml"))
        paths = [
            path
            for path in filter(is_yaml, self.source.listing)
            if any(fnmatchcase(path.lower(), pattern) for pattern in patterns)
        ]
        if not paths:
            raise reference.error(f"`{reference.value}` names no YAML file of resources")
        return paths

    def _resource(self, tools: tuple[Tool, ...], entry: Node) -> Resource:
        fields = Fields(entry, "a resource")
        origin = Fields(fields.get("source"), "`source`")
        origin.choice(("file", "tool"), "type")
        uri, reference, tool = fields.text("uri"), origin.get("path"), _backing_tool(origin, tools)
        if "://" not in uri or bool(reference) == bool(tool):
            raise entry.error("a resource needs a `uri` with `://`, and a `source` with a `path` or a `tool`")
        if re.search("[{}]", URI_VARIABLE.sub("", uri) if tool else uri) or "}{" in uri:
            raise entry.error("braces in a `uri` hold the name of an argument of its `tool`, with text between any two")
        path = self.source.locate(reference, posixpath.dirname(entry.file)) if reference else None
        usual = (mimetypes.guess_type(path)[0] or "application/octet-stream") if path else "application/json"
        name, mime_type = fields.text("name") or uri, fields.text("mime_type") or usual
        return Resource(uri, name, fields.text("description"), mime_type, path, tool)

    def _documents(self, skill: str) -> tuple[Resource, ...]:
        """The documents that the front matter names, and the Markdown in `references`, as resources."""
        kinds: dict[str, str] = {}
        for key, kind in _DOCUMENT_KEYS.items():
            node = self.keys.get(key)
            for paths in self._each(self._matching, node.children.values() or [node] if node else ()):
                kinds = dict.fromkeys(paths, kind) | kinds
        for path in self.source.listing:
            if fnmatchcase(path.lower(), "references/*.md"):
                kinds.setdefault(path, "Reference")
        return tuple(
            Resource(
                f"skill://{quote(skill, safe='')}/{quote(path)}",
                f"{skill}/{path}",
                f"{kind}, of the skill {skill}.",
                "text/markdown" if path.lower().endswith(".md") else mimetypes.guess_type(path)[0] or "text/plain",
                path,
            )
            for path, kind in sorted(kinds.items())
        )

    def _matching(self, reference: Node) -> list[str]:
        """The files that a path, a pattern or a folder stands for."""
        if reference.value == []:
            return []
        named = self.source.relative(reference).lower().replace("**/", "")
        paths = [
            path for path in self.source.listing if any(fnmatchcase(path.lower(), named + end) for end in ("", "/*"))
        ]
        return paths if paths or "*" in named else [self.source.locate(reference)]

    def _requirement_entries(self) -> list[Node]:
        entries = self._optional(self._section, "runtimes", "runtime_deps", "optional_runtimes") or []
        with noting(self.problems):
            entries += items_of(Fields(self.keys.mapping("external_deps"), "`external-deps`").get("tools"), "tools")
        return entries

    def _metadata(self) -> dict[str, Any]:
        dependencies = self._optional(self.keys.mapping, "external_deps")
        runtimes = self._optional(self._section, "runtimes", "runtime_deps", "optional_runtimes")
        workflow_prompts = self._optional(self._beside, "prompts", "workflows")
        tools = self._optional(self.top.names, "allowed_tools")
        read = {
            "external_deps": dependencies and dependencies.value,
            "runtimes": [node.value for node in runtimes or ()],
            "workflow_prompts": [node.value for node in workflow_prompts or ()],
            # Spaces separate them too, except in `Bash(git add:*)`.
            "allowed_tools": [name for names in tools or () for name in re.findall(r"(?:[^\s(]|\([^()]*\))+", names)],
        }
        return self.keys.values(*_PASSED_ON) | {key: value for key, value in read.items() if value}


def _tools(entries: list[Node], skill: Skill, source: Source | None, problems: list[Problem]) -> tuple[Tool, ...]:
    tools: dict[str, Tool] = {}
    for entry in entries:
        name = name_of(entry)
        with noting(problems, f"tool `{name:.100}`: " if name else ""):
            tool = read_tool(entry, skill, source)
            if tool.name in tools:
                raise entry.error(f"an earlier tool is also called `{tool.name}`")
            tools[tool.name] = tool
    return with_called_names(tools.values())


def _requirement(entry: Node) -> Requirement:
    fields = Fields(entry, "a runtime or an external dependency")
    kind, name = snake_case(fields.text("type")), fields.text("module", "binary", "env", "value", "package", "name")
    if not name:
        raise entry.error("a runtime needs a `name`, and an external dependency a `value`")
    guidance = fields.text("guidance", "description")
    return Requirement(_REQUIREMENT_KINDS.get(kind, kind), name, bool(fields.flag("optional")), guidance)


def _group(entry: Node) -> Group:
    fields = Fields(entry, "a group")
    if not fields.text("name"):
        raise entry.error("a group needs a `name`")
    return Group(fields.text("name"), fields.text("description"), bool(fields.flag("default_active")))


def _with_implied_groups(declared: Iterable[Group], tools: Iterable[Tool]) -> tuple[Group, ...]:
    """A tool whose group was never declared could otherwise not be activated."""
    groups: dict[str, Group] = {}
    for group in [*declared, *(Group(tool.group) for tool in tools if tool.group)]:
        groups.setdefault(group.name, group)
    return tuple(groups.values())


def _backing_tool(fields: Fields, tools: tuple[Tool, ...]) -> str | None:
    """Clients read resources and prompts without asking their user, so no edit may stand behind one."""
    name = fields.text("tool")
    tool = next((tool for tool in tools if name in (tool.short_name, tool.name)), None)
    if name and (tool is None or not tool.read_only):
        raise fields.nodes["tool"].error(f"`{name:.100}` is not a read-only tool of this skill")
    return tool.name if tool else None


def _prompt(tools: tuple[Tool, ...], entry: Node) -> Prompt:
    fields = Fields(entry, "a prompt")
    tool = _backing_tool(fields, tools)
    if not fields.text("name") or bool(fields.text("template")) == bool(tool):
        raise entry.error("a prompt needs a `name`, and a `template` or a `tool`")
    arguments = tuple(map(_prompt_argument, items_of(fields.get("arguments"), "arguments")))
    return Prompt(fields.text("name"), fields.text("description"), arguments, fields.text("template"), tool)


def _prompt_argument(entry: Node) -> dict[str, Any]:
    fields = Fields(entry, "a prompt's argument")
    if not fields.text("name"):
        raise entry.error("a prompt's argument needs a `name`")
    required = bool(fields.flag("required"))
    argument = {"name": fields.text("name"), "description": fields.text("description"), "required": required}
    return argument | {"choices": fields.names("choices")} if fields.get("choices") else argument
