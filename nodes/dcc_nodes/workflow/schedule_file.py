"""A `*.schedules.yaml`, read. A mistake costs only the schedule that it is in."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from dcc_nodes.gateway.requests import Json
from dcc_nodes.workflow import expressions
from dcc_nodes.workflow.cron import Cron, zone_named
from dcc_nodes.workflow.reading import SpecError, blaming, document, number, only_keys, read_text, required, texts
from dcc_skills.document import Node
from dcc_skills.fields import Fields, items_of, noting
from dcc_skills.model import Problem

_TRIGGER_KEYS = {"cron": ("expression", "timezone", "jitter_secs"), "webhook": ("path", "secret_env", "secret_file")}


@dataclass
class Schedule:
    id: str
    workflow: str
    folder: Path
    inputs: Json
    dcc: str | None
    enabled: bool
    max_concurrent: int
    cron: Cron | None = None
    jitter_secs: float = 0
    path: str | None = None
    secret_env: str = ""
    secret_file: str = ""

    def secret(self) -> bytes:
        """Read each time, so that it can be changed. An empty one closes the webhook."""
        try:
            text = read_file(self.folder / os.path.expanduser(self.secret_file)) if self.secret_file else ""
        except SpecError:
            return b""
        return (text or os.environ.get(self.secret_env, "")).strip().encode(errors="surrogateescape")

    def workflow_file(self) -> Path | None:
        """None: it is a skill's, as `name` or `skill/name`."""
        if self.workflow.lower().endswith((".yaml", ".yml")):
            return self.folder / os.path.expanduser(self.workflow)
        beside = self.folder / f"{self.workflow}.workflow.yaml"
        return beside if os.path.isfile(beside) else None


def read_file(path: Path) -> str:
    """Opening a pipe would hold the whole daemon until something wrote to it."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise SpecError([Problem(path.name, None, "is not a regular file")])
    return read_text(path)


def is_schedule_file(name: str) -> bool:
    return re.fullmatch(r"([^.].*\.)?schedules\.ya?ml", name, re.IGNORECASE) is not None


def read_schedules(paths: list[Path]) -> tuple[dict[str, Schedule], list[str]]:
    schedules: dict[str, Schedule] = {}
    problems: list[Problem] = []
    unreadable = []
    for path in paths:
        try:
            root = document(read_file(path), path.name)
        except SpecError as error:
            unreadable.append(error.message)
            continue
        with noting(problems):
            fields = Fields(root, "a file of schedules")
            only_keys(fields, ("schedules",), "a file of schedules")
            for node in items_of(fields.get("schedules"), "schedules"):
                label = node.children["id"].written if "id" in node.children else None
                with noting(problems, f"schedule `{label:.64}`: " if label else ""):
                    schedule = _schedule(node, path.parent)
                    for other in schedules.values():
                        if other.id == schedule.id or (schedule.path and other.path == schedule.path):
                            raise node.error(f"the earlier schedule `{other.id}` has the same id or path")
                    schedules[schedule.id] = schedule
    return schedules, [*unreadable, *map(str, problems)]


def _schedule(node: Node, folder: Path) -> Schedule:
    fields = Fields(node, "a schedule")
    only_keys(fields, ("id", "workflow", "inputs", "trigger", "enabled", "max_concurrent", "dcc"), "a schedule")
    inputs = fields.mapping("inputs")
    schedule = Schedule(
        required(fields, "id", node),
        required(fields, "workflow", node),
        folder,
        inputs.value if inputs else {},
        fields.text("dcc").lower() or None,
        fields.flag("enabled") is not False,
        number(fields, "max_concurrent", 1, 0, 1000, whole=True),
    )
    if len(schedule.id) > 100:
        raise node.error("`id` has at most 100 characters")
    place, trigger = fields.get("trigger") or node, Fields(fields.get("trigger"), "`trigger`")
    kind = trigger.choice(tuple(_TRIGGER_KEYS), "kind")
    if kind is None:
        raise place.error("it needs a `trigger` whose `kind` is cron or webhook")
    only_keys(trigger, ("kind", *_TRIGGER_KEYS[kind]), f"a {kind} trigger")
    known = ("schedule_id", "workflow", "payload")[: 2 if kind == "cron" else 3]
    for text in texts(inputs):
        with blaming(text):
            if any(
                each[:2] not in [["trigger", name] for name in known] for each in expressions.references(text.value)
            ):
                raise ValueError(f"its templates read {', '.join(f'trigger.{name}' for name in known)}")
    if kind == "cron":
        with blaming(trigger.get("timezone") or place):
            zone = zone_named(trigger.text("timezone") or "UTC")
        with blaming(trigger.get("expression") or place):
            schedule.cron = Cron(required(trigger, "expression", place), zone)
        schedule.jitter_secs = number(trigger, "jitter_secs", 0, 0, 86400)
    else:
        schedule.path = required(trigger, "path", place)
        if not re.fullmatch(r"/webhooks(/[\w-][\w.-]{0,99}){1,8}", schedule.path, re.ASCII):
            raise trigger.nodes["path"].error("`path` is /webhooks/ and a plain name, such as /webhooks/upload")
        schedule.secret_env, schedule.secret_file = trigger.text("secret_env"), trigger.text("secret_file")
    return schedule
