"""Templates and JSONPath. Both only look values up: neither evaluates code."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import jsonpath
import msgspec

from dcc_bus.errors import BusError
from dcc_nodes.gateway.calls import arguments

MAX_PATH_CHARS = 300
MAX_ITEMS = 100_000
MAX_RENDERED_BYTES = 64 << 20

_NAME = r"[\w-]+"
# Braces around anything else, as in a script's `{{'a': 1}}`, are plain text.
_TEMPLATE = re.compile(rf"\{{\{{\s*({_NAME}(?:\.{_NAME}|\[\d{{1,9}}\])*)\s*\}}\}}")
_MISTAKE = re.compile(r"\{\{\s*(?:inputs|steps|item|trigger)\b[^{}]{0,60}\}{0,2}")
_PATH_START = re.compile(rf"""\$(?:\.|\[['"])({_NAME})(?:['"]\])?(?:(?:\.|\[['"])({_NAME}))?""")

_JSONPATH = jsonpath.JSONPathEnvironment()
for _function in ("match", "search"):  # A regular expression could hold the daemon for hours.
    del _JSONPATH.function_extensions[_function]


def map_text(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: map_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def references(text: str) -> Iterator[list[str]]:
    """Yield the names along each template in a text. Raise ValueError for what was meant as one, and is not."""
    if mistake := _MISTAKE.search(_TEMPLATE.sub("", text)):
        raise ValueError(f"`{mistake[0]}` is no template: write a plain path, such as {{{{inputs.names[0]}}}}")
    return (re.findall(_NAME, path) for path in _TEMPLATE.findall(text))


def has_templates(value: Any) -> bool:
    return bool(map_text(value, lambda text: _TEMPLATE.sub("", text)) != value)


def render(value: Any, root: dict[str, Any]) -> Any:
    return substitute(value, _TEMPLATE, lambda found: _look_up(found[1], root))


def substitute(value: Any, pattern: re.Pattern[str], look_up: Callable[[re.Match[str]], Any]) -> Any:
    """A match that is a whole string keeps its type. It counts all the same, since each use is sent."""
    room = MAX_RENDERED_BYTES

    def counted(found: re.Match[str]) -> Any:
        nonlocal room
        value = look_up(found)
        room -= len(arguments.pack(value))
        if room < 0:
            raise BusError("too-large", f"Its templates make over {MAX_RENDERED_BYTES >> 20} MiB. Pass a file.")
        return value

    def as_text(found: re.Match[str]) -> str:
        value = counted(found)
        return value if isinstance(value, str) else msgspec.json.encode(value).decode()

    def fill(text: str) -> Any:
        whole = pattern.fullmatch(text)
        return counted(whole) if whole else pattern.sub(as_text, text)

    return map_text(value, fill)


def _look_up(path: str, root: dict[str, Any]) -> Any:
    names = re.findall(_NAME, path)
    # An input or a step may go by its bare name.
    value: Any = next((each for each in (root, root.get("inputs", {}), root.get("steps", {})) if names[0] in each), {})
    for name in names:
        if isinstance(value, dict) and name in value:
            value = value[name]
        elif isinstance(value, list) and name.isdecimal() and len(name) < 10 and int(name) < len(value):
            value = value[int(name)]
        else:
            has = f" There are: {', '.join(map(str, value))[:200]}." if isinstance(value, dict) and value else ""
            raise BusError("invalid-params", f"{{{{{path}}}}} has no value: `{name}` is missing.{has}")
    return value


def path_references(path: str) -> list[list[str]]:
    """Return the first names after each `$`, or none for a wildcard. Raise ValueError if it is no JSONPath."""
    _compiled(path)
    starts = (_PATH_START.match(path, sign.start()) for sign in re.finditer(r"\$", path))
    return [list(filter(None, start.groups())) if start else [] for start in starts]


def query(path: str, root: dict[str, Any]) -> Any:
    """A path to one place gives its value, or None. A wildcard or a filter gives the list of its matches."""
    compiled = _compiled(path)
    try:
        found = [match.obj for match in itertools.islice(compiled.finditer(root), MAX_ITEMS + 1)]
    except (jsonpath.JSONPathError, TypeError, AttributeError) as error:  # Such as `1 in @.name`, for a text.
        raise BusError("invalid-params", f"`{path}` cannot be followed: {error.args[0]}.") from None
    return next(iter(found), None) if compiled.singular_query() else found


@functools.lru_cache(maxsize=256)
def _compiled(path: str) -> jsonpath.JSONPath:
    if not path.startswith("$"):
        raise ValueError(f"`{path:.60}` is no JSONPath, such as $.steps.scan.output.context.names")
    if len(path) > MAX_PATH_CHARS or path.count("..") + path.count("?") > 2 or path.count(",") > 8 or "=~" in path:
        limits = f"{MAX_PATH_CHARS} characters, two of `..` and `?`, eight commas, and no regular expression"
        raise ValueError(f"a JSONPath has at most {limits}")
    try:
        compiled = _JSONPATH.compile(path)
    except (jsonpath.JSONPathError, RecursionError, OverflowError, ValueError, re.error) as error:
        raise ValueError(f"`{path}` is no JSONPath: {error.args[0]}") from None
    if not isinstance(compiled, jsonpath.JSONPath):
        raise ValueError(f"`{path}` joins several paths; give one")
    return compiled
