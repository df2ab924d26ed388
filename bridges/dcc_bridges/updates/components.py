"""Our optional parts: the extras that the package's own metadata lists."""

import importlib
import importlib.metadata
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from packaging.requirements import Requirement

from dcc_bridges.updates import pip
from dcc_bridges.updates.manifest import PACKAGE
from dcc_bus.errors import BusError

CUA = "dcc-cua"


def names() -> list[str]:
    return [name for name in importlib.metadata.metadata(PACKAGE).get_all("Provides-Extra", []) if name != "dev"]


def status(name: str) -> dict[str, Any]:
    if name == CUA:
        message = "The capture node replaces dcc-cua, and is part of dcc-mcp-bus. There is nothing to install."
        return {"component": name, "status": "replaced", "packages": [], "message": message}
    if name not in names():
        raise BusError("not-found", f"There is no component {name[:100]!r}. They are {', '.join(names())}.")
    packages = [_standing(requirement) for requirement in _added_by(name)]
    if not packages:
        state, message = "unsupported", f"{name} has no packages for this Python and system."
    elif all(package["satisfied"] for package in packages):
        state, message = "installed", f"{name} is installed."
    else:
        state, message = "missing", f"`dcc-mcp-cli components ensure {name} --yes` installs it."
    return {"component": name, "status": state, "packages": packages, "message": message}


def install(name: str) -> dict[str, Any]:
    """Add it to the installation itself, where every staged update finds it too."""
    pip.check_allowed()
    with TemporaryDirectory() as scratch:
        constraints = Path(scratch, "constraints.txt")  # No component may move what we ourselves need out of range.
        constraints.write_text("".join(f"{each.name}{each.specifier}\n" for each in _requirements("")))
        pip.install(f"install {name}", f"--constraint={constraints}", *map(_text, _added_by(name)))
    importlib.invalidate_caches()
    answer = status(name)
    if Path(sys.prefix, "uv-receipt.toml").exists():
        answer["message"] += f" uv drops it when it reinstalls or upgrades this tool, unless you give it `.[{name}]`."
    return answer


def _requirements(extra: str) -> list[Requirement]:
    every = map(Requirement, importlib.metadata.requires(PACKAGE) or ())
    return [each for each in every if each.marker is None or each.marker.evaluate({"extra": extra})]


def _added_by(extra: str) -> list[Requirement]:
    always = _requirements("")
    return [each for each in _requirements(extra) if each not in always]


def _text(requirement: Requirement) -> str:
    return str(requirement).partition(";")[0].strip()


def _standing(requirement: Requirement) -> dict[str, Any]:
    try:
        found = importlib.metadata.distribution(requirement.name)
    except importlib.metadata.PackageNotFoundError:
        return {"requirement": _text(requirement), "version": None, "satisfied": False}
    its_extras = [
        each
        for each in map(Requirement, found.requires or ())
        if each.marker and any(each.marker.evaluate({"extra": extra}) for extra in requirement.extras)
    ]
    satisfied = requirement.specifier.contains(found.version, prereleases=True)
    satisfied = satisfied and all(_standing(each)["satisfied"] for each in its_extras)
    return {"requirement": _text(requirement), "version": found.version, "satisfied": satisfied}
