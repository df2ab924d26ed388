"""Reads YAML into plain JSON values that remember their lines.

The values are built from libyaml's events. PyYAML's own loader recurses in C, so deep nesting would end the process,
and it follows YAML 1.1, in which `no` is false, `1e-3` is text and `2024-01-02` is not JSON.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from dcc_skills.model import Problem, SkillError

MAX_NESTING = 64
MAX_VALUES = 100_000  # Per file, with aliases expanded.

_NO_CHILDREN: dict[Any, Node] = {}  # Of every scalar. It is never changed.
_CHARACTERS_PER_VALUE = 64  # A long text counts as several values, or aliases could repeat it without bound.
_WORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_NUMBER_STARTS = frozenset("+-.0123456789")
# A leading zero, as in the frame `0010`, marks text.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,19}|0x[0-9a-fA-F]{1,16}|0o[0-7]{1,21})")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_KNOWN_TAGS = {None, "!", *_TYPED_TAGS, *(f"tag:yaml.org,2002:{name}" for name in ("str", "map", "seq"))}


@dataclass(slots=True)
class Node:
    """A value and where it was written."""

    value: Any
    file: str
    line: int | None = None
    written: str | None = None  # A scalar's own text: the version `1.10` is not `1.1`.
    children: dict[Any, Node] = field(default_factory=dict)  # By key, or by index in a list.
    fault: Problem | None = None  # A mistake inside this list item, which spoils no other item.

    def problem(self, message: str) -> Problem:
        return Problem(self.file, self.line, message)

    def error(self, message: str) -> SkillError:
        return SkillError(self.problem(message))


def from_yaml(text: str, file: str, first_line: int = 1, max_values: int = MAX_VALUES) -> Node:
    import yaml  # A catalog in JSON does without.

    try:
        return _Builder(text, file, first_line, max_values).build()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + first_line if error.problem_mark else None
        context = f" {error.context} from line {error.context_mark.line + first_line}" if error.context_mark else ""
        # The quoted text shows up a tab or a no-break space, which an editor hides.
        found = text[error.problem_mark.index :].partition("\n")[0][:30] if error.problem_mark else ""
        place = f", at {found!r}" if found else ""
        raise SkillError(Problem(file, line, f"invalid YAML: {error.problem}{context}{place}")) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + first_line
        raise SkillError(Problem(file, line, f"invalid YAML: {error.reason}")) from None


def from_data(data: Any, file: str) -> Node:
    """The same view of values that were never YAML. They have no lines, so equal texts share a node."""
    text = cache(lambda value: Node(value, file, None, value, _NO_CHILDREN))

    def node_of(value: Any, depth: int) -> Node:
        if not isinstance(value, (dict, list, tuple)):
            if value is None or isinstance(value, (str, int)) or (isinstance(value, float) and math.isfinite(value)):
                return Node(value, file, None, None if value is None else str(value), _NO_CHILDREN)
            raise SkillError(Problem(file, None, f"{value!r:.60} is not a JSON value"))
        if depth >= MAX_NESTING:
            raise SkillError(Problem(file, None, f"nested more than {MAX_NESTING} levels deep"))
        is_mapping, values, children = isinstance(value, dict), {}, {}
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            key = str(key) if is_mapping else key
            child = children[key] = text(item) if type(item) is str else node_of(item, depth + 1)
            values[key] = child.value
        return Node(values if is_mapping else [*values.values()], file, None, None, children)

    return node_of(data, 0)


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` for JSON. Of a repeated key, a person may read one value while we use the other."""
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key `{key:.60}` stands twice in one object")
    return found


class _Builder:
    """`depth` counts the lists and mappings around a value. `item` is the outermost list item among them."""

    def __init__(self, text: str, file: str, first_line: int, max_values: int) -> None:
        import yaml

        self.events, self.scalar_event = yaml.events, yaml.events.ScalarEvent
        self.next_event: Callable[[], Any] = yaml.CBaseLoader(text).get_event
        self.file = file
        self.max_values = max_values
        self.first_line = first_line
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # With its count of values and its height.
        self.values = 0
        self.deepest = 0  # Within the innermost open list or mapping.
        self.texts: dict[str, str] = {}  # Schemas repeat their words, and the gateway keeps them all.

    def build(self) -> Node:
        starts = (event for event in iter(self.next_event, None) if isinstance(event, self.events.NodeEvent))
        documents = [node for event in starts if (node := self._node(event, 0, None)).value is not None]
        if len(documents) > 1:
            raise documents[1].error("a second YAML document starts here; remove the `---` before it")
        return documents[0] if documents else Node(None, self.file, self.first_line)

    def _node(self, event: Any, depth: int, item: Node | None, is_listed: bool = False) -> Node:
        line, kind, before = event.start_mark.line + self.first_line, type(event), self.values
        if kind is self.scalar_event:
            written = self.texts.setdefault(event.value, event.value)
            node = Node(written, self.file, line, written, _NO_CHILDREN)
            if (written in _WORDS or written[0] in _NUMBER_STARTS) and (event.implicit[0] or event.tag in _TYPED_TAGS):
                node.value = _scalar(written)
            size, height = 1 + len(written) // _CHARACTERS_PER_VALUE, 0
        elif kind is self.events.AliasEvent:
            original, size, height = self.anchors.get(event.anchor) or (Node(None, self.file), 1, 0)
            node = Node(original.value, self.file, line, original.written, original.children)
        else:
            node = Node({} if kind is self.events.MappingStartEvent else [], self.file, line, None, {})
            size, height = 1, 1
        self.values = before + size
        if self.values > self.max_values:
            raise node.error(f"holds more than {self.max_values} values once its aliases are expanded")
        if depth + height > self.deepest:
            self.deepest = depth + height
            if self.deepest > MAX_NESTING:
                raise node.error(f"nested more than {MAX_NESTING} levels deep")
        if kind is self.events.AliasEvent:
            if event.anchor not in self.anchors:
                _spoil(item, node, f"the alias `*{event.anchor}` names no anchor that ends before it")
            return node
        if event.tag not in _KNOWN_TAGS:
            _spoil(item, node, f"the YAML tag `{event.tag}` is not supported")
        if height:
            outside, self.deepest = self.deepest, depth + 1
            fill = self._pairs if kind is self.events.MappingStartEvent else self._items
            fill(node, depth + 1, item or (node if is_listed else None))
            height, self.deepest = self.deepest - depth, max(self.deepest, outside)
        if event.anchor:
            self.anchors[event.anchor] = node, self.values - before, height
        return node

    def _items(self, parent: Node, depth: int, item: Node | None) -> None:
        while type(event := self.next_event()) is not self.events.SequenceEndEvent:
            node = parent.children[len(parent.value)] = self._node(event, depth, item, True)
            parent.value.append(node.value)

    def _pairs(self, parent: Node, depth: int, item: Node | None) -> None:
        children, merged, next_event = parent.children, [], self.next_event
        while type(key := next_event()) is not self.events.MappingEndEvent:
            if type(key) is not self.scalar_event or key.anchor or key.tag:
                name = self._node(key, depth, item).written
            else:  # Nearly half of all values, so it gets no node.
                name = self.texts.setdefault(key.value, key.value)
                self.values += 1 + len(name) // _CHARACTERS_PER_VALUE
            node = self._node(next_event(), depth, item)
            node.line = key.start_mark.line + self.first_line
            if name is None:
                _spoil(item, node, "a key must be text; put quotes around a value that starts with `{` or `[`")
            elif name == "<<":
                bases = list(node.children.values()) if isinstance(node.value, list) else [node]
                if all(isinstance(base.value, dict) for base in bases):
                    merged += bases
                else:
                    _spoil(item, node, "`<<` merges only mappings")
            elif name in children:
                _spoil(item, node, f"the key `{name}` repeats that of line {children[name].line}")
            else:
                children[name], parent.value[name] = node, node.value
        for base in merged:
            for name, child in base.children.items():
                parent.value[name] = children.setdefault(name, child).value


def _spoil(item: Node | None, node: Node, message: str) -> None:
    """Blames the list item, such as a tool, or else the whole file."""
    if item is None:
        raise node.error(message)
    item.fault = item.fault or node.problem(message)


def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text) and -(1 << 63) <= int(text, 0) < 1 << 64:  # What msgpack can carry.
        return int(text, 0)
    if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    return text
