"""What every start-up hook calls. It lies in `hosts/` of DCC_MCP_HOME, beside the private folders."""

# mypy: disable-error-code="import-not-found, import-untyped"

from __future__ import annotations

import contextlib
import importlib
import json
import os
import socket
import sys
import traceback
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, Callable

CURRENT = "current.json"  # Names the copy that a DCC should use from now on.
USERS = ".users"  # In a copy: a file for each process that runs from it, so that setup leaves it there.
HOSTS = Path(__file__).absolute().parent

handle: Any = None
_active: Path | None = None


def python_tag() -> str:
    """The name of this Python's private folder. A DCC under emulation differs from its machine."""
    if sys.platform == "win32":
        machine = "arm64" if "ARM64" in sys.version else "amd64"
    else:
        machine = os.uname().machine
    return "{}.{}-{}".format(*sys.version_info[:2], machine)


def private_folder() -> Path:
    place = HOSTS / python_tag()
    try:
        return place / str(json.loads((place / CURRENT).read_bytes())["folder"])
    except (OSError, ValueError, KeyError, TypeError):
        raise RuntimeError(f"Nothing is installed for Python {place.name}. Run `dcc-mcp-cli setup`.") from None


class _Finder:
    """Offers some of a folder's packages. On `sys.path` it would offer them all, at one rank."""

    def __init__(self, folder: Path, *prefixes: str) -> None:
        self._folder, self._prefixes = str(folder), prefixes

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_offered = path is None and name.startswith(self._prefixes)
        return PathFinder.find_spec(name, [self._folder]) if is_offered else None


def activate(batch: bool = False) -> None:
    """Make `dcc_mcp_core` importable. A process stays with the copy that it began on.

    A `batch` session keeps any `dcc_mcp_core` of its own, and leaves no mark: a farm may run thousands.
    """
    global _active
    if _active is not None:
        return
    loaded = sys.modules.get("dcc_mcp_core")
    if loaded is not None and not hasattr(loaded, "attach"):
        raise RuntimeError("dcc-mcp-core is already loaded here. Remove it and its plug-in: they cannot run together.")
    folder = private_folder()
    if not batch:
        with contextlib.suppress(OSError):  # A studio may keep the folder read-only.
            (folder / USERS / f"{os.getpid()}@{socket.gethostname()}").touch()
    if Path("~/.dcc-mcp").expanduser() != HOSTS.parent and not os.environ.get("DCC_MCP_HOME"):
        os.environ["DCC_MCP_HOME"] = str(HOSTS.parent)
    sys.meta_path.insert(len(sys.meta_path) if batch else 0, _Finder(folder, "dcc_"))
    # A process holds one copy of each, so the application's comes first.
    sys.meta_path.append(_Finder(folder, "zmq", "msgpack"))
    _active = folder


def attach(*arguments: Any, **options: Any) -> Any:
    """`dcc_mcp_core.attach` from the private folder. Leaving the bus and joining again does not end a pause."""
    global handle
    activate()
    paused = handle is not None and handle.paused
    handle = importlib.import_module("dcc_mcp_core").attach(*arguments, **options)
    handle.paused = handle.paused or paused
    return handle


def is_wanted() -> bool:
    return os.environ.get("DCC_MCP_AUTOSTART", "").strip().lower() not in ("0", "false", "no", "off")


def start(dcc: str) -> None:
    """Join once the application's window is up. A batch session never joins."""
    if is_wanted():
        _guarded(_STARTS[dcc])


def _guarded(action: Callable[[], object] = attach) -> None:
    try:
        action()
    except Exception:
        print(f"DCC MCP did not start. `dcc-mcp-cli doctor` may know why.\n{traceback.format_exc()}")


def _maya() -> None:
    from maya import cmds, utils

    batch = bool(cmds.about(batch=True))
    activate(batch)  # At once, since the artist may have Maya load the plug-in by itself, in renders too.
    if not batch:
        utils.executeDeferred(_guarded, lambda: cmds.loadPlugin("dcc_mcp_maya_plugin.py", quiet=True))


def _houdini() -> None:
    import hou

    if hou.isUIAvailable():
        attach()


def _nuke() -> None:
    import nuke

    if nuke.GUI:
        attach()


def _max() -> None:
    from pymxs import runtime

    if not runtime.IsNetServer() and not runtime.maxOps.isInNonInteractiveMode():
        attach()


def _unreal() -> None:
    import unreal

    flags = {word.partition("=")[0] for word in unreal.SystemLibrary.get_command_line().lower().split()}
    if flags & {"-run", "-game", "-server", "-unattended", "-renderoffscreen", "-nullrhi", "-executepythonscript"}:
        return

    def first_tick(_seconds: float) -> None:
        unreal.unregister_slate_post_tick_callback(ticket)
        _guarded()

    ticket = unreal.register_slate_post_tick_callback(first_tick)


def _freecad() -> None:
    import FreeCADGui
    from PySide import QtCore  # FreeCAD's own name for the binding that it has.

    # The splash screen runs timers too, while workbenches are still loading.
    if FreeCADGui.getMainWindow().property("eventLoop"):
        attach()
    else:
        QtCore.QTimer.singleShot(100, lambda: _guarded(_freecad))


_STARTS = {"maya": _maya, "houdini": _houdini, "nuke": _nuke, "3dsmax": _max, "unreal": _unreal, "freecad": _freecad}
