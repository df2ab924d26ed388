"""Finds the installed packs, and lets their scripts import their helper modules. Runs inside the DCC.

A pack is an unpacked wheel or marketplace package in `marketplace/<dcc>/<name>/<folder>/`. Beside it, `pack.json`
names that folder, so replacing one small file switches the whole pack.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import json
import logging
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from dcc_bus.home import home_dir

RECORD = "pack.json"
# We supply these packages too. A pack adds its modules behind ours.
_SHARED_NAMES = ("dcc_mcp_maya",)

log = logging.getLogger(__name__)
_registered: dict[str, str] = {}  # The folder behind each package name.


class Pack(NamedTuple):
    name: str
    version: str
    dcc: str
    sha256: str
    path: str
    skills: list[str]  # Their folders, relative to `path` and joined by "/".
    packages: list[str]  # The top-level Python packages that hold them.
    origin: dict[str, Any]  # Where it came from, and the packs that it needs.


def marketplace_dir() -> Path:
    root = os.environ.get("DCC_MCP_MARKETPLACE_INSTALL_ROOT", "").strip()
    return Path(root).expanduser().absolute() if root else home_dir() / "marketplace"


def installed(dcc: str | None = None) -> list[Pack]:
    """The packs that this kind of host loads, in order of precedence, or without `dcc` all of them."""
    top = marketplace_dir()
    shelves = [top / name for name in dict.fromkeys((dcc.lower(), "any"))] if dcc else sorted(top.glob("[!.]*"))
    found = []
    for record in (record for shelf in shelves for record in sorted(shelf.glob(f"*/{RECORD}"))):
        try:
            found.append(read(record.parent))
        except FileNotFoundError:
            continue  # It is being removed.
        except (OSError, ValueError) as error:
            log.warning("The pack in %s is left out. Add it again, or remove it: %s", record.parent, error)
    return found


def read(place: Path) -> Pack:
    fields = json.loads((place / RECORD).read_bytes())
    try:
        path = str(place / fields["folder"])
        skills, packages = (list(map(str, fields[key])) for key in ("skills", "packages"))
        version, origin = fields["version"], dict(fields.get("origin", {}))
        return Pack(place.name, version, place.parent.name, fields["sha256"], path, skills, packages, origin)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{RECORD} is damaged ({error!r})") from None


def roots(dcc: str) -> list[str]:
    """The folders of the packs' skills. A package may hold others that its catalog did not choose."""
    return [str(Path(pack.path, skill)) for pack in installed(dcc) for skill in pack.skills]


def make_importable(dcc: str) -> None:
    """Bring `sys.modules` in line with the installed packs.

    An adapter's `__init__` imports its server, which cannot run here. So an empty package takes its place.
    """
    wanted = {name: os.path.join(pack.path, name) for pack in reversed(installed(dcc)) for name in pack.packages}
    for name, folder in list(_registered.items()):
        if wanted.get(name) != folder:
            _forget(name, _registered.pop(name))
    for name, folder in wanted.items():
        if folder not in getattr(sys.modules.get(name), "__path__", ()):
            _register(name, folder)


def _register(name: str, folder: str) -> None:
    importlib.invalidate_caches()
    if name in _SHARED_NAMES and (name in sys.modules or importlib.util.find_spec(name)):
        package = importlib.import_module(name)
    elif name not in sys.modules:
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        package = sys.modules[name] = importlib.util.module_from_spec(spec)
    else:
        if name not in _registered:
            log.warning("Another %s is already imported, so scripts get that one and not %s", name, folder)
        _registered[name] = folder
        return
    package.__path__.append(folder)
    _registered[name] = folder


def _forget(name: str, folder: str) -> None:
    package = sys.modules.get(name)
    if package is None or folder not in getattr(package, "__path__", ()):
        return
    package.__path__.remove(folder)
    for child in [child for child in list(sys.modules) if child.startswith(name + ".")]:
        file = getattr(sys.modules[child], "__file__", None) or ""
        if not package.__path__ or file.startswith(folder + os.sep):
            del sys.modules[child]
            vars(package).pop(child.partition(".")[2], None)
    if not package.__path__:
        del sys.modules[name]
