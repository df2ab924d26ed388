"""Typed access to the keys of a manifest, however they are spelt."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import repeat
from typing import Any, TypeVar

from dcc_skills.document import Node, from_yaml
from dcc_skills.model import Problem, SkillError

Choice = TypeVar("Choice", bound=str)

MAX_ITEMS = 1000  # Of tools, groups, prompts and the like.

_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class Fields:
    """A mapping in which `input_schema`, `input-schema` and `inputSchema` are one key, and an empty value is absent.

    Each reader takes a key with its synonyms. A value of the wrong type raises SkillError.
    """

    def __init__(self, node: Node | None, what: str) -> None:
        self.nodes: dict[str, Node] = {}
        if node is None or node.value is None:
            return
        if node.fault:
            raise SkillError(node.fault)
        if not isinstance(node.value, dict):
            raise node.error(f"{what} must be a mapping of keys to values, not {_shown(node)}")
        self.nodes = {snake_case(key): child for key, child in node.children.items() if child.value is not None}

    def get(self, key: str) -> Node | None:
        return self.nodes.get(key)

    def first(self, keys: tuple[str, ...]) -> Node | None:
        for key in keys:
            if key in self.nodes:
                return self.nodes[key]
        return None

    def text(self, key: str, *synonyms: str) -> str:
        node = self.nodes.get(key) or (self.first(synonyms) if synonyms else None)
        if node is None:
            return ""
        return node.written.strip() if node.written else text_of(node, f"`{key}`")

    def flag(self, key: str) -> bool | None:
        node = self.nodes.get(key)
        if node is None:
            return None
        flag = _FLAGS.get((node.written or "").strip().lower())
        if flag is None:
            raise node.error(f"`{key}` must be true or false, not {_shown(node)}")
        return flag

    def choice(self, options: tuple[Choice, ...], *keys: str) -> Choice | None:
        node = self.first(keys)
        if node is None:
            return None
        for option in options:
            if option == snake_case(node.written or ""):
                return option
        raise node.error(f"`{keys[0]}` must be one of {', '.join(options)}, not {_shown(node)}")

    def seconds(self, key: str) -> float | None:
        node = self.nodes.get(key)
        if node is None:
            return None
        value = node.value
        if isinstance(value, str) and re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", value):
            value = float(value)
        if type(value) not in (int, float) or value < 0:
            raise node.error(f"`{key}` must be a number of seconds, not {_shown(node)}")
        return float(value) or None

    def names(self, *keys: str) -> tuple[str, ...]:
        """A list, or text with commas."""
        node = self.first(keys)
        if node is None:
            return ()
        if isinstance(node.value, list):
            names = list(map(text_of, node.children.values(), repeat(f"an item of `{keys[0]}`")))
        else:
            names = [name.strip() for name in self.text(*keys).split(",")]
        return tuple(dict.fromkeys(filter(None, names)))

    def mapping(self, key: str) -> Node | None:
        """A mapping, or one written as JSON text."""
        node = self.nodes.get(key)
        if node and isinstance(node.value, str):
            node = from_yaml(node.value, node.file, node.line or 1)
        if node and not isinstance(node.value, dict):
            raise node.error(f"`{key}` must be a mapping of keys to values, not {_shown(node)}")
        return node

    def values(self, *keys: str) -> dict[str, Any]:
        return {key: self.nodes[key].value for key in keys if key in self.nodes}


def text_of(node: Node, what: str) -> str:
    if node.value is None:
        return ""
    if node.written is None:
        raise node.error(f"{what} must be text, not {_shown(node)}")
    return node.written.strip()


def items_of(node: Node | None, what: str) -> list[Node]:
    if node is None or node.value is None:
        return []
    if not isinstance(node.value, list):
        raise node.error(f"`{what}` must be a list, not {_shown(node)}")
    if len(node.value) > MAX_ITEMS:
        raise node.error(f"`{what}` has more than {MAX_ITEMS} items")
    return [item for item in node.children.values() if item.value is not None]


@contextmanager
def noting(problems: list[Problem], subject: str = "") -> Iterator[None]:
    """Turns a SkillError into a problem, so that the rest of the skill still loads."""
    try:
        yield
    except SkillError as error:
        problem = error.problem
        problems.append(Problem(problem.file, problem.line, subject + problem.message))


@lru_cache(maxsize=1024)
def snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", key.strip()).lower()


def _shown(node: Node) -> str:
    if node.written is not None:
        return f"`{node.written:.60}`"
    return "a list" if isinstance(node.value, list) else "a mapping"
