"""What a batch does to each file, and which files those are."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dcc_bus.errors import BusError
from dcc_nodes.workflow import expressions
from dcc_nodes.workflow.spec import CODE_ARGUMENTS, EVERY_INPUT, Step, WorkflowSpec, inputs_in_code, walk

MAX_FILES = 1_000_000

Json = dict[str, Any]

_PLACEHOLDER = re.compile(r"\{\{\s*file\.(\w*)\s*\}\}")


@dataclass(frozen=True)
class Work:
    """These alone decide whether two commands are the same batch."""

    source: str  # A tool, a skill's workflow as `skill/name`, or nothing if there is a `spec`.
    spec: str | None
    arguments: Json
    save: bool
    name: str

    @functools.cached_property
    def key(self) -> str:
        # A tool's short and full names are one tool, and a comment does not make a workflow another.
        what = WorkflowSpec(self.spec).hash if self.spec else self.source.rpartition("__")[2]
        text = json.dumps([what, self.arguments, self.save, self.name], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @property
    def is_workflow(self) -> bool:
        return self.spec is not None or "/" in self.source

    @property
    def workflow(self) -> Json:
        """As the `workflow` skill's tools name it."""
        skill, _, name = self.source.partition("/")
        return {"spec": self.spec} if self.spec else {"skill": skill, "name": name}

    def arguments_for(self, file: Path) -> Json:
        filled: Json = _fill(self.arguments, file)
        return filled

    def check(self, files: list[Path]) -> None:
        """Refuse, before anything starts, what would go wrong for the batch as a whole."""
        if "." in self.source and not self.is_workflow:
            raise BusError("bad-request", f"Give a tool's name, not {self.source!r}: a batch has DCCs of its own.")
        files = [file for file in files if not name_problem(file)]
        self.arguments_for(Path("any.blend"))
        if self.spec is not None:
            self.check_code(inputs_in_code(_checked_steps(self.spec), {}))
        elif not self.is_workflow:  # A skill's workflow is known only once a DCC is up.
            self.check_code(CODE_ARGUMENTS)
        for text in _texts(self.arguments):
            if re.search(r"\{\{\s*file\.(stem|name)", text) and os.path.isabs(text) and not text.startswith("//"):
                _check_distinct(text, files)

    def check_code(self, in_code: Iterable[str]) -> None:
        """Refuse a file's name in the arguments, or inputs, that become code."""
        names = set(in_code)
        for name, value in self.arguments.items():
            if names & {name, EVERY_INPUT} and any(map(_PLACEHOLDER.search, _texts(value))):
                message = f"A file's name in `{name}` would run as code. Read `bpy.data.filepath` there."
                raise BusError("bad-request", message)


@dataclass(frozen=True)
class Run:
    """One command's go at a batch. It travels to the workers."""

    id: str
    work: Work
    folder: str  # Where the command was given.
    state_dir: str
    launch_plan: str | None
    timeout_secs: float
    fresh: bool
    retry_unknown: bool
    ignore_drivers: bool
    session_id: str


def name_problem(file: Path) -> str | None:
    if re.search("[\ud800-\udfff]", str(file)):
        return "Its path is not UTF-8, so it cannot be sent to a DCC. Rename it."
    return None if file.stem.strip(".") else "Its stem would name another folder. Rename it."


def _fill(value: Any, file: Path) -> Any:
    def look_up(found: re.Match[str]) -> str:
        values = {"path": str(file), "folder": str(file.parent), "name": file.name, "stem": file.stem}
        if found[1] not in values:
            raise BusError("bad-request", f"{found[0]} has no value. A file has: {', '.join(values)}.")
        return values[found[1]]

    return expressions.substitute(value, _PLACEHOLDER, look_up)


def _texts(value: Any) -> list[str]:
    found: list[str] = []
    expressions.map_text(value, found.append)
    return found


def _checked_steps(text: str) -> list[Step]:
    spec = WorkflowSpec(text)
    spec.validate()
    for step in walk(spec.steps):
        if step.kind == "approve" or step.dcc not in (None, "blender"):
            raise BusError("bad-request", f"The step {step.id} needs a person or another DCC. A batch has neither.")
    return spec.steps


def _check_distinct(path: str, files: list[Path]) -> None:
    owners: dict[str, Path] = {}
    for file in files:
        filled = _fill(path, file)
        if (other := owners.setdefault(os.path.normcase(filled), file)) != file:
            raise BusError("bad-request", f"{other} and {file} would both use {filled}. Add {{{{file.folder}}}}.")


def distinct_files(names: Iterable[str]) -> list[Path]:
    """Follow links, and keep each file's first mention. One that is missing stays, and fails in its turn."""
    files: dict[object, Path] = {}
    for name in names:
        if "\0" in name:
            raise BusError("bad-request", f"{name[:100]!r} is no file's name. Give one name on each line.")
        file = Path(os.path.realpath(os.path.expanduser(name)))
        try:
            facts = file.stat()
            identity: object = (facts.st_dev, facts.st_ino) if facts.st_ino and stat.S_ISREG(facts.st_mode) else file
        except OSError:
            identity = file
        files.setdefault(identity, file)
        if len(files) > MAX_FILES:
            raise BusError("too-large", f"A batch has at most {MAX_FILES:,} files. Split the list.")
    return list(files.values())
