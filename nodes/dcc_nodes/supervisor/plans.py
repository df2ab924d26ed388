"""Launch plans: the only source of a command line."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path, PureWindowsPath
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from dcc_bus import files
from dcc_bus.errors import BusError
from dcc_bus.home import home_dir

MAX_PLAN_BYTES = 1 << 20

Word = Annotated[str, Meta(pattern=r"^[^\x00]*\Z")]


class Blocked(BusError):
    """Why a launch cannot go on. Its kind is a `blocking_state`."""


class _Plan(Struct):
    dcc_type: str
    executable: Word
    argv: Annotated[list[Word], Meta(min_length=1)]
    schema_version: Annotated[int, Meta(le=1)] = 1
    version: Word | None = None
    project_markers: list[Word] = []
    cwd: Word | None = None
    script_argv: list[Word] = []


class Command(NamedTuple):
    """A plan, filled in for one project."""

    dcc_type: str
    project: str
    argv: list[str]
    cwd: str
    version: str | None
    source: str


def dcc_name(text: str) -> str:
    """The name that its host has on the bus."""
    name = text.lower().replace(" ", "")
    if not re.fullmatch(r"[a-z0-9_-]{1,32}", name):
        raise BusError("invalid-params", f"{text!r} is not the name of a DCC, such as blender.")
    return name


def installed_path(dcc_type: str, registry_dir: Path | None = None) -> Path:
    folder = registry_dir or Path(os.environ.get("DCC_MCP_REGISTRY_DIR") or home_dir())
    return folder.expanduser().absolute() / "launch-plans" / f"{re.sub('[ -]', '_', dcc_type.lower())}.json"


def project_root(project: str | os.PathLike[str]) -> Path:
    root = os.path.realpath(os.path.expanduser(project))
    if not os.path.isdir(root):
        raise Blocked("project_not_found", f"The project {root} is not a folder.")
    return Path(root)


def resolve(
    dcc_type: str,
    project: Path,
    version: str | None = None,
    given: Path | None = None,
    registry_dir: Path | None = None,
    script: str | None = None,
) -> Command:
    dcc = dcc_name(dcc_type)
    places = [project / ".dcc-mcp" / "launch-plan.json", installed_path(dcc_type, registry_dir)]
    places = [given.expanduser().absolute()] if given else places
    source = next(filter(os.path.lexists, places), None)
    if source is None:
        raise Blocked("launch_plan_missing", f"There is no launch plan at {' or '.join(map(str, places))}.")
    plan = _read(source)
    values = {"executable": plan.executable, "project": str(project), "dcc_type": dcc, "version": plan.version or ""}
    values |= {"script": script} if script else {}

    def fill(word: str) -> str:  # In one pass, so that a project's name is never read as a placeholder.
        return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), word)

    argv = list(map(fill, [*plan.argv, *(plan.script_argv if script else ())]))
    cwd = project / fill(plan.cwd or "")
    outside = [name for name in plan.project_markers if (path := PureWindowsPath(name)).anchor or ".." in path.parts]
    absent = [name for name in plan.project_markers if not os.path.exists(project / name)]
    for is_wrong, state, fault in (
        (plan.dcc_type.lower().replace(" ", "") != dcc, "invalid_launch_plan", f"is for {plan.dcc_type}, not {dcc}"),
        (
            not (os.path.isabs(plan.executable) and os.path.isfile(plan.executable)),
            "missing_executable",
            f"names {plan.executable}, which is not the absolute path of a file",
        ),
        (argv[0] != plan.executable, "invalid_launch_plan", "has an `argv` that does not begin with its executable"),
        (script and not plan.script_argv, "invalid_launch_plan", "has no `script_argv`, so it cannot run a script"),
        (version not in (None, plan.version), "version_mismatch", f"is for version {plan.version}, not {version}"),
        (outside, "invalid_launch_plan", f"has markers outside the project: {', '.join(outside)}"),
        (absent, "project_marker_missing", f"needs {', '.join(absent)} in {project}"),
        (not os.path.isdir(cwd), "invalid_launch_plan", f"starts in {cwd}, which is not a folder"),
    ):
        if is_wrong:
            raise Blocked(state, f"The launch plan {source} {fault}.")
    return Command(dcc, str(project), argv, str(cwd), plan.version, str(source))


def _read(path: Path) -> _Plan:
    try:
        return msgspec.convert(json.loads(files.read(path, MAX_PLAN_BYTES)), _Plan)  # `json` reads a BOM, and UTF-16.
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise Blocked("invalid_launch_plan", f"The launch plan {path} cannot be read: {error}.") from None
