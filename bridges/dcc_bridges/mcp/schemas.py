"""Names and schemas that the strictest clients accept. The gateway still enforces each tool's own schema."""

from __future__ import annotations

from typing import Any

from dcc_bridges.encoding import to_json
from dcc_bridges.mcp.protocol import Json
from dcc_skills import tool_entry

MAX_NAME_CHARS = 48  # Cursor allows 59 for the server's name and the tool's together.
MAX_DEPTH = 8
MAX_RULES = 2000  # References can multiply a small schema.

TEXT: Json = {"type": "string"}
FLAG: Json = {"type": "boolean"}
NUMBER: Json = {"type": "integer"}
NAMES: Json = {"type": "array", "items": TEXT}

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_LIMITS = {
    "string": ("minLength", "maxLength", "pattern"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "array": ("minItems", "maxItems"),
}
_TOLD = ("exclusiveMinimum", "exclusiveMaximum", "multipleOf", "format", "uniqueItems")


def tool(
    name: str, description: str, /, *required: str, read_only: bool = False, harmless: bool = False, **properties: Json
) -> Json:
    """Define one of the edge's own tools."""
    schema = {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})
    hints = {"readOnlyHint": True} if read_only else {"destructiveHint": False} if harmless else None
    return {"name": name, "description": description, "inputSchema": schema} | ({"annotations": hints} if hints else {})


def legal_name(name: str) -> str:
    return tool_entry.legal_name(name, MAX_NAME_CHARS)


def portable(schema: Json | None) -> Json:
    """Return an object schema with no references or choices, in which everything has one type.

    What cannot be said that way is said in a description.
    """
    return _Rewriter(schema or {}).rewrite(schema or {}, 0, "object")


class _Rewriter:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._left = MAX_RULES
        self._within: list[Any] = []

    def rewrite(self, rule: Any, depth: int, kind: str | None = None) -> Json:
        if any(rule is outer for outer in self._within):  # A schema that holds itself is spelled out once.
            depth = MAX_DEPTH
        self._within.append(rule)
        written = self._write(rule, depth, kind)
        self._within.pop()
        return written

    def _write(self, rule: Any, depth: int, kind: str | None) -> Json:
        rule, notes = self._flatten(rule, depth), []
        kinds = _kinds(rule)
        if kind is None:
            kind = "number" if kinds[:1] == ["integer"] and "number" in kinds else next(iter(kinds), "string")
            if len(kinds) != 1:
                notes.append(f"May be {' or '.join(kinds) or 'any JSON value'}.")
        written: Json = {"type": kind} | {key: rule[key] for key in _LIMITS.get(kind, ()) if key in rule}
        if rule.get("default") is not None and _TYPES.get(type(rule["default"])) in (
            kind,
            kind == "number" and "integer",
        ):
            written["default"] = rule["default"]
        if values := [value for value in rule.get("enum", ()) if value is not None]:
            if kind == "string" and all(isinstance(value, str) and value for value in values):
                written["enum"] = values
            else:  # Gemini takes only text in `enum`.
                notes.append(f"One of {to_json(values).decode()}.")
        notes += [f"{key}: {rule[key]}." for key in _TOLD if key in rule]
        if kind == "array":
            items = rule.get("prefixItems") or rule.get("items", {})
            items = {"anyOf": items} if isinstance(items, list) else items
            written["items"] = self.rewrite(items, depth + 1) if depth < MAX_DEPTH else dict(TEXT)
        elif kind == "object":
            fields = rule.get("properties", {}) if depth < MAX_DEPTH else {}
            written["properties"] = {
                name: self.rewrite(each, depth + 1) for name, each in fields.items() if each is not False
            }
            if required := [name for name in rule.get("required", ()) if name in written["properties"]]:
                written["required"] = required
            if len(alternatives := rule.get("_alternatives", ())) > 1:
                notes.append(f"Give {', or '.join(' and '.join(names) for names in alternatives)}.")
        if description := " ".join(filter(None, [rule.get("description"), *notes])):
            written["description"] = description
        return written

    def _flatten(self, rule: Any, depth: int) -> Json:
        """Fold references and `allOf` into a rule, and widen it to cover each choice of `anyOf` and `oneOf`."""
        self._left -= 1
        if not isinstance(rule, dict) or self._left < 0 or depth > 2 * MAX_DEPTH:
            return {}
        flat = {key: value for key, value in rule.items() if key not in ("$ref", "allOf", "anyOf", "oneOf")}
        if "const" in flat:
            flat["enum"] = [flat.pop("const")]
        if not isinstance(flat.get("required", []), list):
            del flat["required"]
        parts = [
            self._flatten(part, depth + 1) for part in (self._target(rule.get("$ref")), *rule.get("allOf", ())) if part
        ]
        for keyword in ("anyOf", "oneOf"):
            choices = [self._flatten(choice, depth + 1) for choice in rule.get(keyword, ())]
            if choices := [choice for choice in choices if choice.get("type") != "null"]:
                parts.append(_either(choices))
        for part in parts:
            fields, own = part.get("properties", {}), flat.get("properties", {})
            shared = {name: {"allOf": [own[name], fields[name]]} for name in own if name in fields}
            required = list(dict.fromkeys([*flat.get("required", ()), *part.get("required", ())]))
            flat = part | flat | {"required": required}
            if fields:
                flat["properties"] = own | fields | shared
        return flat

    def _target(self, reference: Any) -> Any:
        if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
            return None
        target: Any = self._root
        for step in reference.split("/")[1:]:
            target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        return target


def _either(choices: list[Json]) -> Json:
    if len(choices) == 1:
        return choices[0]
    first = choices[0]
    either = {key: value for key, value in first.items() if all(choice.get(key) == value for choice in choices)}
    either["type"] = list(dict.fromkeys(kind for choice in choices for kind in _kinds(choice)))
    if all("enum" in choice for choice in choices):
        either["enum"] = [value for choice in choices for value in choice["enum"]]
    if items := [choice["items"] for choice in choices if "items" in choice]:
        either["items"] = {"anyOf": items}
    fields: dict[str, list[Any]] = {}
    for choice in choices:
        for name, rule in choice.get("properties", {}).items():
            fields.setdefault(name, []).append(rule)
    if fields:
        either["properties"] = {name: {"anyOf": rules} for name, rules in fields.items()}
    needs = [choice.get("required", []) for choice in choices]
    either["required"] = [name for name in needs[0] if all(name in names for names in needs)]
    if all(needs):
        either["_alternatives"] = list(dict.fromkeys(map(tuple, needs)))
    return either


def _kinds(rule: Json) -> list[str]:
    """The types that a rule states, or else implies."""
    stated = rule.get("type") or []
    kinds = [kind for kind in ([stated] if isinstance(stated, str) else stated) if kind in _TYPES.values()]
    if kinds:
        return kinds
    if "properties" in rule:
        return ["object"]
    if "items" in rule or "prefixItems" in rule:
        return ["array"]
    if "minimum" in rule or "maximum" in rule:
        return ["number"]
    samples = rule.get("enum") or [rule.get("default")]
    return list(dict.fromkeys(_TYPES[type(value)] for value in samples if type(value) in _TYPES))
