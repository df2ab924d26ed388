"""Reads YAML into plain JSON values that remember their lines.

The values are built from libyaml's events. PyYAML's own loader recurses in C, so deep nesting would end the process,
and it follows YAML 1.1, in which `no` is false, `1e-3` is text and `2024-01-02` is not JSON.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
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
        return _Builder(file, first_line, max_values).build(text)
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


def from_data(value: Any, file: str, depth: int = 0) -> Node:
    """The same view of values that were never YAML."""
    if isinstance(value, (str, int)) or (isinstance(value, float) and math.isfinite(value)):
        return Node(value, file, None, str(value), _NO_CHILDREN)
    node = Node(value, file)
    if isinstance(value, (dict, list, tuple)):
        if depth >= MAX_NESTING:
            raise node.error(f"nested more than {MAX_NESTING} levels deep")
        if isinstance(value, dict):
            node.value = {}
            for key, item in value.items():
                child = node.children[str(key)] = from_data(item, file, depth + 1)
                node.value[str(key)] = child.value
        else:
            node.value = []
            for index, item in enumerate(value):
                child = node.children[index] = from_data(item, file, depth + 1)
                node.value.append(child.value)
    elif value is not None:
        raise node.error(f"{value!r:.60} is not a JSON value")
    return node


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` for JSON. Of a repeated key, a person may read one value while we use the other."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key `{key:.60}` stands twice in one object")
        found[key] = value
    return found


class _Open:
    """A list or mapping whose end has not been read yet."""

    def __init__(self, node: Node, anchor: str | None, values_before: int) -> None:
        self.node = node
        self.anchor = anchor
        self.values_before = values_before
        self.height = 1
        self.key: Node | None = None
        self.merged: list[Node] = []


class _Builder:
    def __init__(self, file: str, first_line: int, max_values: int) -> None:
        self.file = file
        self.max_values = max_values
        self.first_line = first_line
        self.documents = Node([], file)
        self.stack = [_Open(self.documents, None, 0)]
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # With its count of values and its height.
        self.values = 0
        self.texts: dict[str, str] = {}  # Schemas repeat their words, and the gateway keeps them all.

    def build(self, text: str) -> Node:
        import yaml

        event: Any
        for event in iter(yaml.CBaseLoader(text).get_event, None):
            if isinstance(event, yaml.ScalarEvent):
                written = self.texts.setdefault(event.value, event.value)
                value = _scalar(written) if event.implicit[0] or event.tag in _TYPED_TAGS else written
                size = 1 + len(written) // _CHARACTERS_PER_VALUE
                self._finish(self._start(event, value, written, _NO_CHILDREN, size, 0), event.anchor, size, 0)
            elif isinstance(event, yaml.CollectionStartEvent):
                node = self._start(event, {} if isinstance(event, yaml.MappingStartEvent) else [], None, {}, 1, 1)
                self.stack.append(_Open(node, event.anchor, self.values - 1))
            elif isinstance(event, yaml.CollectionEndEvent):
                done = self.stack.pop()
                for base in done.merged:
                    for key, child in base.children.items():
                        done.node.value.setdefault(key, child.value)
                        done.node.children.setdefault(key, child)
                self._finish(done.node, done.anchor, self.values - done.values_before, done.height)
            elif isinstance(event, yaml.AliasEvent):
                self._repeat(event)
        documents = [node for node in self.documents.children.values() if node.value is not None]
        if len(documents) > 1:
            raise documents[1].error("a second YAML document starts here; remove the `---` before it")
        return documents[0] if documents else Node(None, self.file, self.first_line)

    def _start(
        self, event: Any, value: Any, written: str | None, children: dict[Any, Node], size: int, height: int
    ) -> Node:
        node = Node(value, self.file, event.start_mark.line + self.first_line, written, children)
        self.values += size
        if self.values > self.max_values:
            raise node.error(f"holds more than {self.max_values} values once its aliases are expanded")
        if height and len(self.stack) + height > MAX_NESTING + 1:
            raise node.error(f"nested more than {MAX_NESTING} levels deep")
        if getattr(event, "tag", None) not in _KNOWN_TAGS:
            self._spoil(node, f"the YAML tag `{event.tag}` is not supported")
        return node

    def _repeat(self, event: Any) -> None:
        if event.anchor not in self.anchors:
            node = self._start(event, None, None, _NO_CHILDREN, 1, 0)
            self._spoil(node, f"the alias `*{event.anchor}` names no anchor that ends before it")
            self._finish(node, None, 1, 0)
            return
        original, size, height = self.anchors[event.anchor]
        node = self._start(event, original.value, original.written, original.children, size, height)
        self._finish(node, None, size, height)

    def _finish(self, node: Node, anchor: str | None, size: int, height: int) -> None:
        if anchor:
            self.anchors[anchor] = node, size, height
        parent = self.stack[-1]
        if height >= parent.height:
            parent.height = height + 1
        if isinstance(parent.node.value, list):
            parent.node.children[len(parent.node.value)] = node
            parent.node.value.append(node.value)
        elif parent.key is None:
            parent.key = node
        else:
            self._pair(parent, parent.key, node)
            parent.key = None

    def _pair(self, parent: _Open, key: Node, node: Node) -> None:
        name = key.written
        if name is None:
            self._spoil(key, "a key must be text; put quotes around a value that starts with `{` or `[`")
        elif name == "<<":
            bases = list(node.children.values()) if isinstance(node.value, list) else [node]
            if all(isinstance(base.value, dict) for base in bases):
                parent.merged += bases
            else:
                self._spoil(key, "`<<` merges only mappings")
        elif name in parent.node.children:
            self._spoil(key, f"the key `{name}` repeats that of line {parent.node.children[name].line}")
        else:
            node.line = key.line
            parent.node.children[name] = node
            parent.node.value[name] = node.value

    def _spoil(self, node: Node, message: str) -> None:
        """Blames the outermost open list item, such as a tool, or else the whole file."""
        for outer, inner in zip(self.stack[1:], self.stack[2:], strict=False):
            if isinstance(outer.node.value, list):
                inner.node.fault = inner.node.fault or node.problem(message)
                return
        raise node.error(message)


def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "+-.0123456789":
        if _INTEGER.fullmatch(text) and -(1 << 63) <= int(text, 0) < 1 << 64:  # What msgpack can carry.
            return int(text, 0)
        if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
            return float(text)
    return text
