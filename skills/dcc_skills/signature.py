"""Derives a tool's description and schema from its script's `main`, or from the function that `main` forwards to."""

from __future__ import annotations

import ast
import json
import re
from typing import Any, NamedTuple

from dcc_skills.script import Function, Script, last_name

Json = dict[str, Any]

_MAX_FORWARDS = 8
_MAX_TYPE_DEPTH = 8
_MAX_DEFAULT_CHARS = 500
_TYPES = {
    name: kind
    for kind, names in {
        "string": "str path",
        "integer": "int",
        "number": "float",
        "boolean": "bool",
        "array": "list tuple sequence set frozenset iterable",
        "object": "dict mapping",
    }.items()
    for name in names.split()
}
_NOT_TEXT = ["boolean", "number", "array", "object", "null"]
_NAMES_FOR_ALL_ARGUMENTS = ("params", "parameters", "args", "arguments", "kwargs", "payload", "request", "options")
_SECTION = re.compile(r"\n\s*\n|^(?:Args|Arguments|Parameters|Returns|Raises):?$|^:\w", re.MULTILINE)


class Signature(NamedTuple):
    description: str = ""
    shown: Json | None = None  # With the types that the author wrote.
    enforced: Json | None = None  # Refuses only a call that could not start, and text in place of another type.


def derive(script: Script) -> Signature:
    function, certain = script.function("main"), True
    overview = ast.get_docstring(script.tree) or ""
    for depth in range(_MAX_FORWARDS):
        if function is None:
            break
        # Any other decorator may supply arguments.
        certain &= all(last_name(each) == "skill_entry" for each in function.decorator_list)
        target = _forwards_to(function)
        if target is None:
            docstring = ast.get_docstring(function) or ""
            description = _summary(docstring) or _summary(overview)
            return Signature(description, *_schemas(function, docstring or overview, certain, depth == 0))
        function = script.function(target.id) if isinstance(target, ast.Name) else None
    return Signature(_summary(overview))


def _forwards_to(function: Function) -> ast.expr | None:
    """The `f` of a function that is no more than `def main(**kwargs): return f(**kwargs)`."""
    body = function.body[1:] if ast.get_docstring(function) is not None else function.body
    match function.args, body:
        case (
            ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kwarg=ast.arg(arg=taken)),
            [ast.Return(ast.Call(target, [], [ast.keyword(None, ast.Name(given))]))],
        ) if taken == given:
            return target
    return None


def _schemas(function: Function, docstring: str, certain: bool, is_main: bool) -> tuple[Json | None, Json | None]:
    signature = function.args
    positional = signature.posonlyargs + signature.args
    defaults = [None] * (len(positional) - len(signature.defaults)) + signature.defaults + signature.kw_defaults
    parameters = [
        (parameter, default)
        for parameter, default in zip(positional + signature.kwonlyargs, defaults, strict=True)
        if parameter not in signature.posonlyargs and not parameter.arg.startswith("_")
    ]
    closed = {}
    if is_main and len(positional) == 1:  # It gets all the arguments as one mapping if they do not fit.
        kind, name = _rule(positional[0].annotation).get("type"), positional[0].arg
        if kind == "object" or (kind is None and (name in _NAMES_FOR_ALL_ARGUMENTS or _is_looked_into(name, function))):
            return None, None
        if certain and signature.kwarg is None:  # Or a misspelt name would have it take that mapping for its value.
            closed = {"additionalProperties": False, "patternProperties": {"^_": {}}}
    if not parameters:
        return None, None
    notes = _notes(docstring)
    untyped: Json = {
        each.arg: {"description": notes[each.arg]} if notes.get(each.arg) else {} for each, _ in parameters
    }
    typed = {each.arg: _property(each.annotation, default) | untyped[each.arg] for each, default in parameters}
    for each, _ in parameters:
        kinds = [choice.get("type", "string") for choice in typed[each.arg].get("anyOf", [typed[each.arg]])]
        # Python would take "false" for true, and "Cube" for four names.
        if "string" not in kinds and (each.annotation or kinds == ["boolean"]):
            untyped[each.arg] = untyped[each.arg] | {"type": _NOT_TEXT}
    names = [each.arg for each, default in parameters if default is None]
    required = {"required": names} if names else {}
    return (
        {"type": "object", "properties": typed, **required},
        {"type": "object", "properties": untyped, **(required if certain else {}), **closed},
    )


def _is_looked_into(name: str, function: Function) -> bool:
    """Whether the function uses this parameter as a mapping."""
    for node in ast.walk(function):
        match node:
            case (
                ast.Subscript(ast.Name(used), ast.Constant(str()))
                | ast.Attribute(ast.Name(used), "get" | "items" | "keys" | "values" | "setdefault")
                | ast.keyword(None, ast.Name(used))
            ) if used == name:
                return True
    return False


def _property(annotation: ast.expr | None, default: ast.expr | None) -> Json:
    value = _literal(default)
    if value is None:
        return _rule(annotation)
    # Without an annotation, `size=1` does not say that 1.5 is wrong.
    kind = "number" if type(value) is int else _TYPES[type(value).__name__]
    return (_rule(annotation) if annotation else {"type": kind}) | {"default": value}


def _literal(node: ast.expr | None) -> Any:
    """A constant as JSON, or None."""
    try:
        text = json.dumps(node and ast.literal_eval(node), allow_nan=False, ensure_ascii=False).encode()
        # Messages carry integers of 64 bits.
        return json.loads(text) if len(text) <= _MAX_DEFAULT_CHARS and not re.search(rb"\d{19}", text) else None
    except (ValueError, TypeError, RecursionError, OverflowError):
        return None


def _rule(annotation: ast.expr | None, depth: int = 0) -> Json:
    """The schema of a type, or an empty one if it is not known. `None` is left out: an agent omits the argument."""
    if annotation is None or depth > _MAX_TYPE_DEPTH:
        return {}
    match annotation:
        case ast.Constant(str(text)):
            try:
                return _rule(ast.parse(text[:500], mode="eval").body, depth + 1)
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                return {}
        case ast.BinOp(left, ast.BitOr(), right):
            return _union([left, right], depth)
        case ast.Subscript(base, inside):
            return _generic(last_name(base).lower(), inside.elts if isinstance(inside, ast.Tuple) else [inside], depth)
    kind = _TYPES.get(last_name(annotation).lower())
    return {"type": kind} if kind else {}


def _generic(name: str, members: list[ast.expr], depth: int) -> Json:
    if name in ("optional", "union"):
        return _union(members, depth)
    if name == "annotated":
        return _union(members[:1], depth)
    if name == "literal":
        values = [value for value in map(_literal, members) if value is not None]
        kinds = {_TYPES[type(value).__name__] for value in values}
        return {"type": kinds.pop(), "enum": values} if len(kinds) == 1 else {}
    if _TYPES.get(name) == "array" and (items := _union(members, depth)):
        return {"type": "array", "items": items}
    return {"type": _TYPES[name]} if name in _TYPES else {}


def _union(members: list[ast.expr], depth: int) -> Json:
    members = [each for each in members if not (isinstance(each, ast.Constant) and each.value in (None, ...))]
    rules = [_rule(member, depth + 1) for member in members]
    choices = list({repr(choice): choice for rule in rules for choice in rule.get("anyOf", [rule])}.values())
    if not choices or not all(choices):
        return {}
    return choices[0] if len(choices) == 1 else {"anyOf": choices}


def _text(words: str) -> str:
    """On one line, and without the lone surrogates that an escape in a docstring can make."""
    return " ".join(words.split()).encode(errors="replace").decode()


def _summary(docstring: str) -> str:
    return _text(_SECTION.split(docstring, maxsplit=1)[0])


def _notes(docstring: str) -> dict[str, str]:
    """What a docstring says of each parameter, in the style of Google, Sphinx or NumPy."""
    notes: dict[str, list[str]] = {}
    note: list[str] = []
    note_indent = 0
    for line in docstring.splitlines():
        text = line.lstrip()
        indent = len(line) - len(text)
        if note and text and indent > note_indent:
            note.append(text)
            continue
        found = re.match(r":param (?:[^:]* )?(\w+):(.*)|(\w+)(?: : .*|(?: \([^:]*\))?:(.*))", text)
        note, note_indent = [], indent
        if found and (found[2] or found[4] or " : " in text or indent):  # Not a heading such as `Args:`.
            note = [found[2] or found[4] or ""]
            notes.setdefault(found[1] or found[3], note)
    return {name: _text(" ".join(lines)) for name, lines in notes.items()}
