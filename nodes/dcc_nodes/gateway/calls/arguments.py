"""Checks a call's arguments against its tool's schema."""

from __future__ import annotations

import gc
import itertools
import weakref
from typing import Any

import jsonschema_rs
import msgspec

from dcc_bus.errors import BusError
from dcc_nodes import limits
from dcc_nodes.gateway.requests import CallRequest, Json
from dcc_skills.model import Tool

MAX_REPORTED_ERRORS = 5
DETAILED_BELOW_BYTES = 1 << 20  # Listing every fault of a huge value would take far more memory than the value.

validators: weakref.WeakKeyDictionary[Tool, Any] = weakref.WeakKeyDictionary()


def read(request: CallRequest) -> Json:
    """Return the arguments as a mapping. Some clients send them as JSON text."""
    given: Any = request.params if request.arguments is None else request.arguments
    if isinstance(given, str):
        try:
            given = msgspec.json.decode(given.strip() or "{}", type=dict)
        except (msgspec.MsgspecError, RecursionError) as error:
            raise BusError("invalid-params", f"`arguments` must be a JSON object: {error}") from None
    arguments: Json = given or {}
    check_nesting(arguments)
    return arguments


def check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(limits.MAX_NESTING + 1):
        level = gc.get_referents(*level)  # A level's children at C speed, which matters for a mesh.
        if not level:
            return
    raise BusError("invalid-params", f"Arguments may nest at most {limits.MAX_NESTING} levels deep.")


def pack(arguments: Any, canonical: bool = False) -> bytes:
    try:
        return msgspec.msgpack.encode(arguments, order="sorted" if canonical else None)
    except (OverflowError, TypeError, ValueError) as error:
        raise BusError("invalid-params", f"The arguments cannot be sent: {error}.") from None


def validate(tool: Tool, arguments: Json) -> Json:
    """Return the arguments that the tool gets: those given, or with stringified values decoded."""
    schema = tool.input_schema
    if schema is None:
        return arguments
    validator = validators.get(tool)
    try:
        if validator is None:
            validator = validators[tool] = jsonschema_rs.validator_for(schema, offline=True)
        if validator.is_valid(arguments):
            return arguments
        decoded: Json = _decode_text(arguments, schema)
        check_nesting(decoded)
        if validator.is_valid(decoded):
            return decoded
        faults = _faults(validator, decoded)
    except ValueError as error:
        faults = [("", f"they are not JSON values ({error})")]
    valid = {name: _type_name(rule) for name, rule in (tool.typed_schema or schema).get("properties", {}).items()}
    required = schema.get("required", ())
    listing = ", ".join(f"{name} ({kind}{', required' * (name in required)})" for name, kind in valid.items())
    problems = "; ".join(f"{field}: {message}" if field else message for field, message in faults)
    raise BusError(
        "invalid-params",
        f"Invalid arguments for {tool.name}: {problems}. It takes {listing or 'no named arguments'}.",
        fields=[field for field, _ in faults if field],
        valid_fields=list(valid),
    )


def _faults(validator: Any, arguments: Json) -> list[tuple[str, str]]:
    errors = []
    if len(pack(arguments)) < DETAILED_BELOW_BYTES:
        errors = list(itertools.islice(validator.iter_errors(arguments), MAX_REPORTED_ERRORS))
    else:
        try:
            validator.validate(arguments)
        except jsonschema_rs.ValidationError as error:
            errors = [error]
    return [(".".join(map(str, error.instance_path))[:200], _shorten(error.message)) for error in errors]


def _shorten(message: str) -> str:
    return message if len(message) <= 400 else f"{message[:100]} ... {message[-280:]}"


def _types(rule: Any) -> list[str]:
    if not isinstance(rule, dict):
        return []
    if "type" in rule:
        return [rule["type"]] if isinstance(rule["type"], str) else rule["type"]
    choices = [_types(choice) for choice in rule.get("anyOf") or rule.get("oneOf") or ()]
    return [kind for choice in choices for kind in choice] if all(choices) else []


def _type_name(rule: Any) -> str:
    return " or ".join(_types(rule)) or "any"


def _decode_text(value: Any, rule: Any) -> Any:
    """Read "3" as 3 and "[1,2]" as a list, only where the schema rules a string out."""
    if not isinstance(rule, dict):
        return value
    if isinstance(value, str):
        if "string" in (_types(rule) or ["string"]):
            return value
        try:
            value = msgspec.json.decode(value)
        except (msgspec.MsgspecError, RecursionError):
            return value
    if isinstance(value, dict):
        properties = rule.get("properties", {})
        return {name: _decode_text(item, properties.get(name)) for name, item in value.items()}
    if isinstance(value, list) and len(value) <= 1000 and "prefixItems" not in rule:
        return [_decode_text(item, rule.get("items")) for item in value]
    return value
