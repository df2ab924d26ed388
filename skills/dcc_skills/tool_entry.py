"""Reads one entry of a `tools` list."""

from __future__ import annotations

import hashlib
import posixpath
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Literal

import jsonschema_rs
import msgspec

from dcc_skills.document import Node
from dcc_skills.fields import Fields, items_of
from dcc_skills.model import Skill, Tool
from dcc_skills.signature import Signature, derive
from dcc_skills.source import Source, script_key

MAX_SCHEMA_BYTES = 128 << 10

_MAX_NAME = 64
_ILLEGAL_IN_NAME = re.compile("[^A-Za-z0-9_-]")

_EXECUTIONS: tuple[Literal["sync", "async"], ...] = ("sync", "async")
_AFFINITIES: tuple[Literal["main", "any"], ...] = ("main", "any")
_RISKS = ("low", "medium", "high", "host_script_execution")
_JOB_STRATEGIES = ("monolithic", "chunked", "isolated")
_BARE_FLAGS = {"read_only": "readOnlyHint", "destructive": "destructiveHint", "idempotent": "idempotentHint"}
_HINTS = {f"{flag}_hint": hint for flag, hint in _BARE_FLAGS.items()} | {
    "open_world_hint": "openWorldHint",
    "deferred_hint": "deferredHint",
}


def read_tool(entry: Node, skill: Skill, source: Source | None) -> Tool:
    """Without a `source`, the tool is one that a node serves in code."""
    name = name_of(entry)
    fields = Fields(None if isinstance(entry.value, str) else entry, "a tool")
    if not name:
        raise entry.error("a tool needs a `name`")
    if deferred := fields.get("deferred"):
        raise deferred.error("`deferred` is not a key of a tool; use `execution: async`")
    next_tools = Fields(fields.get("next_tools"), "`next-tools`")
    validators = source.validators if source else {}
    schema, description = _input_schema(fields, validators), fields.text("description")
    served_by = fields.text("served_by") if source else ""
    method = fields.text("method") if source and not source.scripts else ""
    script = _script(name, entry, fields, source) if source and not (served_by or method) else None
    in_process, program, derived = True, None, Signature()
    if source and script:
        in_process = _runs_in_process(script, source, bool(fields.flag("requires_in_process")))
        parsed = source.python(script)
        program = parsed.program if parsed and in_process else None
        if parsed and not (schema and description):
            derived = derive(parsed)
            derived = Signature(derived.description) if schema or parsed.program else derived
    affinity = fields.choice(_AFFINITIES, "affinity", "thread_affinity") or "main"
    return Tool(
        name=legal_name(name if source is None or "__" in name else f"{skill.name}__{name}".replace("-", "_")),
        short_name=name,
        skill=skill.name,
        description=description or derived.description or f"[{skill.name}] {skill.description}".strip(),
        input_schema=schema or derived.enforced,
        typed_schema=derived.shown,
        output_schema=_schema(fields, "output_schema", validators),
        script=script,
        in_process=in_process,
        served_by=served_by or None,
        method=method or None,
        program=program,
        execution=fields.choice(_EXECUTIONS, "execution") or "sync",
        affinity="main" if program else affinity,  # A process has only one `sys.argv` to lend.
        timeout_hint_secs=fields.seconds("timeout_hint_secs"),
        annotations=_annotations(fields),
        group=fields.text("group") or None,
        tags=tuple(dict.fromkeys(skill.tags + fields.names("tags"))),
        aliases=fields.names("search_aliases", "aliases"),
        on_success=next_tools.names("on_success"),
        on_failure=next_tools.names("on_failure"),
        examples=tuple(map(_example, items_of(fields.get("call_examples"), "call_examples"))),
        risk=fields.choice(_RISKS, "risk"),
        role=fields.text("tool_role", "role") or None,
        metadata=_metadata(fields),
    )


def name_of(entry: Node) -> str:
    """A tool's name as written, or nothing. Never fails, so that a problem can name its tool."""
    named = entry if isinstance(entry.value, str) else entry.children.get("name")
    return named.written.strip() if named and named.written and named.value is not None else ""


def with_called_names(tools: Collection[Tool]) -> tuple[Tool, ...]:
    """Authors name a next tool as `sibling` or `other-skill__tool`; an agent needs the name that it can call."""
    siblings = {tool.short_name: tool.name for tool in tools} | {tool.name: tool.name for tool in tools}

    def called(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(siblings.get(name) or legal_name(name.replace("-", "_")) for name in names)

    return tuple(
        replace(tool, on_success=called(tool.on_success), on_failure=called(tool.on_failure))
        if tool.on_success or tool.on_failure
        else tool
        for tool in tools
    )


def legal_name(name: str, longest: int = _MAX_NAME) -> str:
    """A name that every MCP client accepts. The hash keeps `a.b` apart from `a:b`, whatever else is loaded."""
    legal = _ILLEGAL_IN_NAME.sub("_", name)
    if legal == name and 0 < len(name) <= longest:
        return name
    suffix = "_" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return legal[: longest - len(suffix)] + suffix


def _script(name: str, entry: Node, fields: Fields, source: Source) -> str:
    if fields.text("source_file"):
        return source.locate(fields.nodes["source_file"])
    stem = script_key(name.rpartition("__")[2])
    if stem in source.scripts:
        return source.scripts[stem]
    # The only script may serve every tool, but never stands in for one that was refused.
    if len(source.scripts) == 1 and not any(path.lower().startswith("scripts/") for path in source.refused):
        return next(iter(source.scripts.values()))
    advice = "" if source.scripts else ", or a plug-in's `method`"
    raise entry.error(f"has no script; add `scripts/{stem}.py` or a `source_file`{advice}")


def _runs_in_process(path: str, source: Source, required: bool) -> bool:
    if not path.lower().endswith(".py"):
        return path.lower().endswith((".mel", ".ms"))
    script = source.python(path)
    if required or script is None or not script.program:
        return True
    reached = [path]
    for each in reached:  # The host's API may be imported by a helper.
        if script := source.python(each):
            if script.uses_host:
                return True
            helpers = (source.find(posixpath.join(posixpath.dirname(path), f"{name}.py")) for name in script.imports)
            reached += [helper for helper in helpers if helper and helper not in reached]
    return False


def _input_schema(fields: Fields, validators: dict[bytes, Any]) -> dict[str, Any] | None:
    schema = _schema(fields, "input_schema", validators)
    if not schema:
        return None
    types = schema.get("type", "object")
    if "object" not in (types if isinstance(types, list) else [types]):
        raise fields.nodes["input_schema"].error("`input_schema` must have `type: object`, as arguments have names")
    return schema | {"type": "object"}


def _schema(fields: Fields, key: str, validators: dict[bytes, Any]) -> dict[str, Any] | None:
    node = fields.mapping(key)
    if node is None:
        return None
    schema: dict[str, Any] = node.value
    try:
        if len(text := msgspec.json.encode(schema)) > MAX_SCHEMA_BYTES:
            raise node.error(f"`{key}` is larger than {MAX_SCHEMA_BYTES >> 10} KiB as JSON")
        if text not in validators:
            validators[text] = jsonschema_rs.validator_for(schema, offline=True)
    except jsonschema_rs.ValidationError as error:
        for step in error.instance_path:
            node = node.children.get(step) or node.children.get(str(step)) or node
        place = ".".join(map(str, [key, *error.instance_path]))
        raise node.error(f"`{place}` is not valid JSON Schema: {error.message:.300}") from None
    except (jsonschema_rs.ReferencingError, ValueError) as error:
        raise node.error(f"`{key}` is not valid JSON Schema: {error!s:.300}") from None
    return schema


def _annotations(fields: Fields) -> dict[str, Any]:
    annotations: dict[str, Any] = {hint: True for flag, hint in _BARE_FLAGS.items() if fields.flag(flag)}
    explicit = Fields(fields.get("annotations"), "`annotations`") if fields.get("annotations") else fields
    if title := explicit.text("title"):
        annotations["title"] = title
    return annotations | {hint: flag for key, hint in _HINTS.items() if (flag := explicit.flag(key)) is not None}


def _example(node: Node) -> dict[str, Any]:
    return {"arguments": {}} | Fields(node, "a call example").values("arguments", "note")


def _metadata(fields: Fields) -> dict[str, Any]:
    checked = {
        "enforce_thread_affinity": fields.flag("enforce_thread_affinity"),
        "requires_in_process": fields.flag("requires_in_process"),
        "defer_loading": fields.flag("defer_loading"),
        "job_strategy": fields.choice(_JOB_STRATEGIES, "job_strategy"),
        "required_capabilities": list(fields.names("required_capabilities")) or None,
    }
    unread = fields.values("intent", "side_effects", "produces", "requires")
    return unread | {key: value for key, value in checked.items() if value is not None}
