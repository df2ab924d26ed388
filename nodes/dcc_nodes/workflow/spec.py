"""A workflow's YAML, read and checked whole."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum

import jsonschema_rs
import msgspec

from dcc_nodes.gateway.calls import arguments
from dcc_nodes.gateway.requests import Json
from dcc_nodes.limits import MAX_TIMEOUT_SECS
from dcc_nodes.workflow import expressions, hiding
from dcc_nodes.workflow.reading import SpecError, blaming, document, number, only_keys, required, texts
from dcc_skills.document import Node
from dcc_skills.fields import Fields, items_of, noting
from dcc_skills.model import Problem, Tool

MAX_STEPS = 1000
MAX_WAIT_SECS = 10 * 365 * 86400
EVERY_STEP = EVERY_INPUT = "*"
CODE_ARGUMENTS = ("code", "script", "expression")

_ID = re.compile(r"[\w-]{1,64}")
_CALL_KEYS = ("tool", "args", "timeout_secs", "retry", "idempotency_key", "idempotency_scope", "idempotency_ttl_secs")
_KEYS = {
    "tool": _CALL_KEYS,
    "tool_remote": ("dcc", *_CALL_KEYS),
    "foreach": ("items", "as", "steps"),
    "parallel": ("steps", "on_any_fail"),
    "branch": ("on", "then", "else"),
    "approve": ("prompt", "timeout_secs"),
}
_EXAMPLES = ("default", "const", "enum", "examples")  # Where an input's schema has values.
_FAILURES = ("timeout", "transient", "error")


class BackoffKind(StrEnum):
    FIXED = "fixed"
    LINEAR = "linear"
    EXPONENTIAL = "exponential"


@dataclass(frozen=True)
class RetryPolicy:
    max_attempts: int
    backoff: BackoffKind
    initial_delay_ms: int
    max_delay_ms: int
    jitter: float
    retry_on: tuple[str, ...]

    def next_delay_ms(self, attempt: int) -> int:
        """The wait before an attempt, without jitter. The first attempt is 1."""
        if attempt < 2:
            return 0
        factor = {"fixed": 1, "linear": attempt - 1, "exponential": 1 << min(attempt - 2, 40)}[self.backoff]
        return min(self.initial_delay_ms * factor, self.max_delay_ms)


@dataclass(frozen=True)
class StepPolicy:
    timeout_secs: float | None = None
    retry: RetryPolicy | None = None
    idempotency_key: str | None = None
    idempotency_scope: str = "workflow"
    idempotency_ttl_secs: float = 0


@dataclass
class Step:
    id: str
    kind: str
    line: int | None
    policy: StepPolicy = StepPolicy()
    tool: str = ""
    dcc: str | None = None
    args: Json = field(default_factory=dict)
    path: str = ""  # A foreach's `items`, or a branch's `on`.
    item_name: str = "item"
    steps: list[Step] = field(default_factory=list)  # Also a branch's `then`.
    otherwise: list[Step] = field(default_factory=list)
    prompt: str = ""

    def inside(self) -> Iterator[Step]:
        return walk([*self.steps, *self.otherwise])


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from step.inside()


def inputs_in_code(
    steps: Iterable[Step], items: dict[str, set[str]], outputs: dict[str, set[str]] | None = None
) -> Iterator[str]:
    """The inputs that templates put into code, also as a loop's items or in the output of a step that got them."""
    outputs = {} if outputs is None else outputs

    def inputs_of(names: list[str]) -> set[str]:
        root, name, *_ = *(names or ["inputs"]), EVERY_INPUT
        if root == "steps":
            return outputs[name] if name in outputs else set().union(*outputs.values())
        return items.get(root, {name} if root == "inputs" else {root})

    def inputs_in(value: object) -> set[str]:
        texts: list[str] = []
        expressions.map_text(value, texts.append)
        return {each for text in texts for names in expressions.references(text) for each in inputs_of(names)}

    for step in steps:
        yield from inputs_in([step.args.get(name) for name in CODE_ARGUMENTS])
        looped = {}
        if step.kind == "foreach":
            sources = {each for names in expressions.path_references(step.path) for each in inputs_of(names)}
            looped = dict.fromkeys(("item", step.item_name), sources)
        yield from inputs_in_code([*step.steps, *step.otherwise], items | looped, outputs)
        outputs[step.id] = inputs_in(step.args).union(*(outputs[each.id] for each in step.inside()))


class WorkflowSpec:
    """Raises `ValueError` only for YAML that cannot be read. `validate` reports all other mistakes together."""

    def __init__(self, source: str | Json, file: str = "workflow") -> None:
        root = document(source, file)
        self.source, self.file = source, file
        self.hash = hashlib.sha256(msgspec.json.encode(root.value, order="sorted")).hexdigest()
        self.name = self.description = ""
        self.inputs: dict[str, Json] = {}
        self.steps: list[Step] = []
        self.problems: list[Problem] = []
        self._needed_inputs: set[str] = set()
        self._used_inputs: set[str] = set()
        self._read_steps: set[tuple[str, str]] = set()  # Each with `output`, `file_refs`, or nothing for both.
        self._lines: dict[str, int | None] = {}
        with noting(self.problems):
            self._read(root)
        rest = {key: value for key, value in root.value.items() if key != "inputs"} if self.steps else {}
        examples = {name: [rule.get(key) for key in _EXAMPLES] for name, rule in self.inputs.items()}
        self.holds_secret, self.secrets = hiding.written_in([rest, examples], source if isinstance(source, str) else "")

    @classmethod
    def from_yaml_str(cls, text: str) -> WorkflowSpec:
        return cls(text)

    def validate(self) -> None:
        if self.problems:
            raise SpecError(self.problems)

    def reads(self, step: Step, part: str) -> bool:
        """Whether a later step may look at this one's `output` or `file_refs`."""
        return not self._read_steps.isdisjoint([(step.id, part), (step.id, ""), (EVERY_STEP, "")])

    def checked_inputs(self, given: Json) -> Json:
        defaults = {name: rule["default"] for name, rule in self.inputs.items() if "default" in rule}
        schema = {
            "type": "object",
            "properties": {name: {} for name in sorted(self._used_inputs)} | self.inputs,
            "required": sorted(self._needed_inputs - defaults.keys()),
            "additionalProperties": not self.inputs,
        }
        return defaults | arguments.validate(Tool(f"the workflow {self.name}", "", "", "", schema), given)

    def _read(self, root: Node) -> None:
        fields = Fields(root, "a workflow")
        if fields.get("tasks") and not fields.get("steps"):
            raise root.error("a file with `tasks` only describes a procedure; one that runs has `steps`")
        with noting(self.problems):
            self.name, self.description = required(fields, "name", root)[:200], fields.text("description")
        with noting(self.problems):
            only_keys(fields, ("name", "inputs", "steps", "version"), "a workflow")
        with noting(self.problems):
            self._read_inputs(fields.mapping("inputs"))
        self.steps = self._sequence(_listed(fields, "steps", root), set(), frozenset(), True)
        for step in walk(self.steps):  # The output of a foreach or a parallel holds those of its steps.
            if step.kind != "branch" and self.reads(step, "output"):
                self._read_steps.update((each.id, "output") for each in step.inside())

    def _read_inputs(self, node: Node | None) -> None:
        if node and node.value.get("type") == "object" and isinstance(node.value.get("properties"), dict):
            self._needed_inputs.update(Fields(node, "`inputs`").names("required"))  # One schema for them all.
            node = node.children["properties"]
        for name, child in node.children.items() if node else ():
            with noting(self.problems, f"input `{name:.60}`: "), blaming(child):
                rule = self.inputs.setdefault(name, {})
                fields = Fields(child, "its schema, such as {type: string},")
                rule.update(child.value or {})
                if not isinstance(rule.get("required", []), list):
                    del rule["required"]
                    self._needed_inputs.update([name] if fields.flag("required") else ())
                validator = jsonschema_rs.validator_for(rule, offline=True)
                if rule.get("default") is not None:
                    validator.validate(rule["default"])

    def _sequence(self, nodes: list[Node], earlier: set[str], names: frozenset[str], certain: bool) -> list[Step]:
        """`earlier` has the steps that may have run by now, and grows. `certain` is false inside a branch."""
        steps = []
        for node in nodes:
            label = node.children["id"].written if "id" in node.children else None
            with noting(self.problems, f"step `{label:.64}`: " if label else ""):
                steps.append(self._step(node, earlier, names, certain))
            earlier.add(label or "")
        return steps

    def _step(self, node: Node, earlier: set[str], names: frozenset[str], certain: bool) -> Step:
        fields = Fields(node, "a step")
        step = Step(_name(fields, "id", node), fields.choice(tuple(_KEYS), "kind") or "tool", node.line)
        if step.id in self._lines:
            raise node.error(f"the step at line {self._lines[step.id] or '?'} has this id too")
        if len(self._lines) >= MAX_STEPS:
            raise node.error(f"a workflow has at most {MAX_STEPS} steps")
        self._lines[step.id] = node.line
        if not fields.get("kind") and (fields.get("dcc") or not fields.get("tool")):
            raise node.error(f"`kind` is missing: it is one of {', '.join(_KEYS)}")
        subject = f"step `{step.id}`: "
        with noting(self.problems, subject):
            only_keys(fields, ("id", "kind", *_KEYS[step.kind]), f"a step of kind {step.kind}")
        with noting(self.problems, subject):
            step.policy = _policy(fields, MAX_WAIT_SECS if step.kind == "approve" else MAX_TIMEOUT_SECS)
        for key in ("args", "prompt", "idempotency_key"):
            for text in texts(fields.get(key)):
                with noting(self.problems, subject), blaming(text):
                    for reference in expressions.references(text.value):
                        self._refer(reference, earlier, names, certain)
        if step.kind in ("foreach", "branch"):
            key = "items" if step.kind == "foreach" else "on"
            with noting(self.problems, subject), blaming(fields.get(key) or node):
                step.path = required(fields, key, node)
                for reference in expressions.path_references(step.path):
                    if reference and reference[0] not in ("inputs", "steps", *names):
                        raise ValueError(f"`$.{reference[0]}` is none of {', '.join(('inputs', 'steps', *names))}")
                    self._refer(reference or ["steps"], earlier, names, False)

        if step.kind == "foreach":
            step.item_name = _name(fields, "as", node) if fields.get("as") else "item"
            if step.item_name in ("inputs", "steps"):
                raise fields.nodes["as"].error(f"`as: {step.item_name}` would hide the workflow's own")
            inner_names = names | {"item", step.item_name}
            step.steps = self._sequence(_listed(fields, "steps", node), earlier, inner_names, certain)
        elif step.kind == "parallel":
            fields.choice(("abort",), "on_any_fail")
            before = frozenset(earlier)
            for lane in _listed(fields, "steps", node):  # None of them can see another.
                step.steps += self._sequence([lane], seen := set(before), names, certain)
                earlier |= seen
        elif step.kind == "branch":
            seen = set(earlier)
            step.steps = self._sequence(items_of(fields.get("then"), "then"), earlier, names, False)
            step.otherwise = self._sequence(items_of(fields.get("else"), "else"), seen, names, False)
            earlier |= seen
        elif step.kind == "approve":
            step.prompt = fields.text("prompt") or "Go on?"
        else:
            step.tool = required(fields, "tool", node)
            step.dcc = required(fields, "dcc", node).lower() if step.kind == "tool_remote" else None
            step.args = given.value if (given := fields.get("args")) else {}
            if not isinstance(step.args, dict):
                raise fields.nodes["args"].error("`args` must be a mapping of names to values")
            if not re.fullmatch(r"[\w.-]{1,200}", step.tool + (step.dcc or "")):
                raise node.error("`tool` and `dcc` are plain names, without templates")
        return step

    def _refer(self, reference: list[str], earlier: set[str], names: frozenset[str], certain: bool) -> None:
        root = reference[0]
        if root in names:
            return
        if root not in ("inputs", "steps"):
            if root not in self.inputs and root not in earlier:
                raise ValueError(f"`{root}` is no input, earlier step or foreach item")
            reference = ["inputs" if root in self.inputs else "steps", *reference]
        root, name, part = [*reference, "", ""][:3]
        if root == "inputs":
            if name and self.inputs and name not in self.inputs:
                raise ValueError(f"there is no input `{name}`; there are {', '.join(self.inputs):.200}")
            self._used_inputs.update([name] if name else ())
            self._needed_inputs.update([name] if name and certain else ())
        elif name and name not in earlier:
            raise ValueError(f"no step `{name}` ends before this one")
        elif part not in ("output", "file_refs", ""):
            raise ValueError(f"a step has `output` and `file_refs`, not `{part}`")
        else:
            self._read_steps.add((name or EVERY_STEP, part))


def _name(fields: Fields, key: str, owner: Node) -> str:
    if not _ID.fullmatch(required(fields, key, owner)):
        raise fields.nodes[key].error(f"`{key}` is up to 64 letters, digits, `_` and `-`")
    return fields.text(key)


def _listed(fields: Fields, key: str, owner: Node) -> list[Node]:
    if items := items_of(fields.get(key), key):
        return items
    raise owner.error(f"`{key}` needs at least one step")


def _policy(fields: Fields, longest: float) -> StepPolicy:
    return StepPolicy(
        number(fields, "timeout_secs", 0, 0.001, longest) or None,
        _retry(fields.nodes["retry"]) if fields.get("retry") else None,
        fields.text("idempotency_key") or None,
        fields.choice(("workflow", "global"), "idempotency_scope") or "workflow",
        number(fields, "idempotency_ttl_secs", 0, 0, MAX_WAIT_SECS),
    )


def _retry(node: Node) -> RetryPolicy:
    fields = Fields(node, "`retry`")
    only_keys(fields, tuple(RetryPolicy.__dataclass_fields__), "`retry`")
    required(fields, "max_attempts", node)
    longest = number(fields, "max_delay_ms", 10_000, 0, MAX_TIMEOUT_SECS * 1000, whole=True)
    kinds = tuple(map(str.lower, fields.names("retry_on"))) if fields.get("retry_on") else _FAILURES
    if not set(kinds) <= set(_FAILURES):
        raise fields.nodes["retry_on"].error(f"`retry_on` lists some of {', '.join(_FAILURES)}")
    return RetryPolicy(
        number(fields, "max_attempts", 1, 1, 1000, whole=True),
        fields.choice(tuple(BackoffKind), "backoff") or BackoffKind.EXPONENTIAL,
        number(fields, "initial_delay_ms", min(500, longest), 0, longest, whole=True),
        longest,
        min(max(number(fields, "jitter", 0, -math.inf, math.inf), 0), 1),
        kinds,
    )
