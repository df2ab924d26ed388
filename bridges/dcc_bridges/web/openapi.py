"""The OpenAPI document, made from the route table and the Structs that check each request."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from dcc_bridges.web.routes import JSON, SECTIONS, Route
from dcc_bridges.web.shapes import Format
from dcc_bus import __version__
from dcc_nodes import limits
from dcc_nodes.gateway.hosts.registry import MIN_ID_PREFIX
from dcc_nodes.gateway.requests import Json, Selector

_SCHEMAS = "#/components/schemas/"
_ABOUT = (
    "Find and run the tools of the open applications. Your own programs on this machine need no token. "
    "A tool that ran and failed is still status 200, with output.success false."
)
_TEXT = {"type": "string"}
_INSTANCE = _TEXT | {
    "minLength": MIN_ID_PREFIX,
    "maxLength": limits.MAX_ID_CHARS,
    "description": "A host's id, or the start of it.",
}
_FORMAT = msgspec.json.schema(Format)["$defs"]["Format"]["properties"]
_FAULT = {
    "kind": _TEXT,
    "message": _TEXT,
    "started": {"enum": [True, False, "unknown"], "description": "Whether a tool ran."},
    "retryable": {"type": "boolean"},
}
_ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {"error": {"type": "object", "required": list(_FAULT), "properties": _FAULT}},
}


def document(methods: Mapping[str, tuple[type[Any], object]]) -> Json:
    routes = [(section, route) for section, routes in SECTIONS.items() for route in routes]
    shapes = list(dict.fromkeys(methods[route.method][0] for _, route in routes))
    _, schemas = msgspec.json.schema_components(shapes, ref_template=_SCHEMAS + "{name}")
    paths: dict[str, Json] = {}
    for section, route in routes:
        shape = methods[route.method][0]
        schema = copy.deepcopy(schemas[shape.__name__])
        if issubclass(shape, Selector):
            fields = schema["properties"]
            fields |= {name: fields.pop(name) for name in Selector.__struct_fields__}  # After the route's own.
            fields["instance_id"] = {"anyOf": [_INSTANCE, {"type": "null"}]}
        paths.setdefault(route.path, {})[route.verb.lower()] = {"tags": [section], **_operation(route, schema)}
    nested = set(re.findall(f"{_SCHEMAS}(\\w+)", str(schemas)))
    return {
        "openapi": "3.1.0",
        "info": {"title": "dcc-mcp-bus REST API", "version": __version__, "description": _ABOUT},
        "tags": [{"name": section} for section in SECTIONS],
        "security": [{}, {"token": []}],
        "paths": paths,
        "components": {
            "schemas": {name: schemas[name] for name in sorted(nested)} | {"Error": _ERROR},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schema: Json) -> Json:
    fields = schema["properties"] = schema["properties"] | (_FORMAT if route.media_type == JSON else {})
    parameters = [
        _parameter(name, "path", _INSTANCE if name == "pinned_id" else fields.pop(name), required=True)
        for name in re.findall(r"\{(\w+)\}", route.path)
    ]
    required = schema["required"] = [name for name in schema["required"] if name in fields]
    operation: Json = {
        "operationId": "_".join(re.findall(r"[a-z0-9]+", f"{route.verb.lower()} {route.path}")),
        "summary": route.summary,
        "parameters": parameters,
        "responses": _responses(route),
    }
    if route.verb == "POST":
        del schema["title"]
        operation["requestBody"] = {"required": bool(required), "content": {JSON: {"schema": schema}}}
    elif route.media_type == JSON:
        parameters += [_parameter(name, "query", field, name in required) for name, field in fields.items()]
    return operation


def _parameter(name: str, place: str, field: Json, required: bool) -> Json:
    schema = field["anyOf"][0] if place == "path" and "anyOf" in field else field  # A path has no null.
    parameter = {"name": name, "in": place, "required": required}
    if "contentSchema" in schema:
        inner = schema["contentSchema"] | {"description": schema["description"]}
        return parameter | {"content": {schema["contentMediaType"]: {"schema": inner}}}
    return parameter | {"schema": schema}


def _responses(route: Route) -> Json:
    content: Json = {route.media_type: {}}
    if route.media_type == JSON:
        keys = route.answer.split()
        answer: Json = {"type": "object", "properties": {key.rstrip("?"): {} for key in keys}}
        answer["required"] = [key for key in keys if not key.endswith("?")]
        content = {JSON: {"schema": answer}, "application/toon": {}}
    error = {JSON: {"schema": {"$ref": f"{_SCHEMAS}Error"}}}
    return {
        **{
            str(status): {"description": meaning, "content": content}
            for status, meaning in zip(route.statuses, ("Done.", "It goes on as a job."), strict=False)
        },
        "4XX": {"description": "Refused.", "content": error},
        "5XX": {"description": "The host or the daemon could not do it.", "content": error},
    }
