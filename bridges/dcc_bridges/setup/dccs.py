"""Where each DCC is installed, which Python it has, and where it looks for a user's start-up files."""

import glob
import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dcc_bridges.setup.inside import dcc_mcp_hook
from dcc_bridges.setup.places import by_system, documents, local_app_data, named_by, settings_dir
from dcc_bus.errors import BusError

PROBE_TIMEOUT_SECS = 60
OLDEST_PYTHON = (3, 7)


@dataclass(frozen=True)
class Dcc:
    """Each triple is for Linux, Windows and macOS. Its patterns are separated by `|`."""

    title: str
    roots: tuple[str, str, str] = ("", "", "")  # On Windows and macOS, relative ones lie in the programs' folder.
    programs: tuple[str, str, str] = ("bin/python3", "python.exe", "bin/python3")  # In a root: what runs its Python.
    version_in_path: str = ""
    user_folder: Callable[[str], Path] | None = None  # For a version. None: `question` tells, or there is no hook.
    commands: tuple[str, ...] = ()  # The program's names on PATH.
    flags: tuple[str, ...] = ()  # What comes before a script's path.
    question: str = ""  # Python that adds to `answer` what only the application knows.


@dataclass(frozen=True)
class Installation:
    dcc: str
    version: str
    program: str
    python: str  # Such as 3.11-x86_64.
    folder: str  # Where its hook goes.

    def __str__(self) -> str:
        return f"{facts(self.dcc).title} {self.version}".strip()


def _windows_home() -> Path:
    return named_by("HOME", documents())  # Maya and Houdini prefer this variable even there.


def _maya_folder(_version: str) -> Path:
    parent = by_system(Path.home(), _windows_home(), Path.home() / "Library/Preferences/Autodesk")
    return named_by("MAYA_APP_DIR", parent / "maya") / "modules"


def _houdini_folder(version: str) -> Path:
    chosen = os.environ.get("HOUDINI_USER_PREF_DIR", "")
    if "__HVER__" in chosen:  # Houdini ignores a value without it.
        return Path(chosen.replace("__HVER__", version))
    name = f"houdini{version}"
    return by_system(Path.home() / name, _windows_home() / name, Path.home() / "Library/Preferences/houdini" / version)


def _max_folder(version: str) -> Path:
    top = local_app_data() / f"Autodesk/3dsMax/{version} - 64bit"
    languages = sorted(top.glob("[A-Z][A-Z][A-Z]/3dsMax.ini"), key=lambda file: file.stat().st_mtime)
    return (languages[-1].parent if languages else top / "ENU") / "scripts"


def _freecad_folder(version: str) -> Path:
    """From 1.1 each version has its own, but goes on with an older one until the user agrees to a copy."""
    top = named_by("FREECAD_USER_HOME", settings_dir(("XDG_DATA_HOME", ".local/share")) / "FreeCAD")
    top = named_by("FREECAD_USER_DATA", top)
    if numbers(version) < (1, 1):
        return top / "Mod"
    usable = [folder for folder in top.glob("v[0-9]*-[0-9]*") if numbers(folder.name) <= numbers(version)]
    otherwise = top if top.exists() else top / f"v{version.replace('.', '-')}"
    return max(usable, key=lambda folder: numbers(folder.name), default=otherwise) / "Mod"


DCCS = {
    "blender": Dcc(
        "Blender",
        (
            "/opt/[bB]lender*|~/[bB]lender*|~/.local/share/Steam/steamapps/common/Blender",
            "Blender Foundation/Blender*|../Program Files (x86)/Steam/steamapps/common/Blender",
            "Blender*.app|~/Applications/Blender*.app",
        ),
        ("blender", "blender.exe", "Contents/MacOS/Blender"),
        commands=("blender",),
        flags=("--background", "-noaudio", "--factory-startup", "--python"),
        question="import bpy; answer.update(version='%d.%d' % bpy.app.version[:2], "
        "folder=bpy.utils.user_resource('SCRIPTS'))",
    ),
    "maya": Dcc(
        "Maya",
        ("/usr/autodesk/maya20*|$MAYA_LOCATION", "Autodesk/Maya20*|$MAYA_LOCATION", "Autodesk/maya20*"),
        ("bin/mayapy", "bin/mayapy.exe", "Maya.app/Contents/bin/mayapy"),
        r"maya ?(20\d\d)",
        _maya_folder,
    ),
    "houdini": Dcc(  # Its plain Python, since hython would take a licence.
        "Houdini",
        ("/opt/hfs*|$HFS", "Side Effects Software/Houdini *|$HFS", "Houdini/Houdini*"),
        ("python/bin/python3", "python3*/python.exe", "Frameworks/Python.framework/Versions/Current/bin/python3"),
        r"(?:hfs|houdini) ?(\d+\.\d+)",
        _houdini_folder,
    ),
    "nuke": Dcc(
        "Nuke",
        ("/usr/local/Nuke*|/opt/Nuke*|~/Nuke*", "Nuke*", "Nuke*"),
        ("python3|python", "python.exe", "Nuke[0-9]*.app/Contents/MacOS/python3|Nuke[0-9]*.app/Contents/MacOS/python"),
        r"nuke(\d+\.\d+)",
        lambda _: named_by("HOME", Path.home()) / ".nuke",
    ),
    "3dsmax": Dcc(
        "3ds Max", ("", "Autodesk/3ds Max 20*", ""), ("Python*/python.exe",) * 3, r"3ds ?max (20\d\d)", _max_folder
    ),
    "unreal": Dcc(
        "Unreal Engine",
        ("/opt/[uU]nreal*|~/*Unreal*", "Epic Games/UE_5*", "/Users/Shared/Epic Games/UE_5*"),
        (
            "Engine/Binaries/ThirdParty/Python3/Linux/bin/python3",
            "Engine/Binaries/ThirdParty/Python3/Win64/python.exe",
            "Engine/Binaries/ThirdParty/Python3/Mac/bin/python3",
        ),
        r"(?:ue|engine)[_-](\d+\.\d+)",
        lambda _: documents() / "UnrealEngine/Python",
    ),
    "freecad": Dcc(
        "FreeCAD",
        ("/opt/[fF]ree[cC][aA][dD]*", "FreeCAD*|$LOCALAPPDATA/Programs/FreeCAD*", "FreeCAD*.app"),
        ("bin/[fF]ree[cC][aA][dD][cC]md", "bin/FreeCADCmd.exe", "Contents/Resources/bin/[fF]ree[cC][aA][dD][cC]md"),
        user_folder=_freecad_folder,
        commands=("freecadcmd", "FreeCADCmd"),
        question="import FreeCAD; answer.update(version='.'.join(FreeCAD.Version()[:2]))",
    ),
}
_NEED_A_VERSION = ("houdini", "3dsmax")
_ALIASES = {"max": "3dsmax", "unrealengine": "unreal", "ue": "unreal"}


def numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


def canonical(name: str) -> str:
    bare = re.sub("[ _-]", "", name.lower())
    bare = _ALIASES.get(bare, bare)
    if bare not in DCCS and not re.fullmatch("[a-z0-9_-]{1,32}", name.lower()):
        raise BusError("invalid-params", f"{name!r} is not the name of a DCC, such as {', '.join(DCCS)}.")
    return bare if bare in DCCS else name.lower()


def facts(dcc: str) -> Dcc:
    return DCCS.get(dcc) or Dcc(dcc)


def program_in(dcc: str, path: Path) -> Path | None:
    """The program of the installation at `path`, which is its folder or a file in it."""
    patterns = by_system(*facts(dcc).programs).split("|")
    for root in [path] if path.is_dir() else path.parents:
        found = [file for pattern in patterns for file in root.glob(pattern) if file.is_file()]
        if found:
            return max(found, key=lambda file: (len(str(file)), file))  # python311 is later than python39.
    return None


def find_programs(dcc: str) -> list[Path]:
    top = by_system(Path("/"), named_by("PROGRAMFILES", Path("C:/Program Files")), Path("/Applications"))
    patterns = filter(None, by_system(*facts(dcc).roots).split("|"))
    expanded = (os.path.expanduser(os.path.expandvars(pattern)) for pattern in patterns)
    roots = [top / root for pattern in expanded for root in sorted(glob.glob(pattern, root_dir=top))]
    found = [program_in(dcc, root) for root in roots if root.is_dir()]
    on_path = next(filter(None, map(shutil.which, facts(dcc).commands)), None)
    programs = [program.absolute() for program in (*found, on_path and Path(on_path)) if program]
    return list({program.resolve(): program for program in programs}.values())


def inspect(dcc: str, program: Path) -> Installation:
    return installation(dcc, program, ask(dcc, program, facts(dcc).question))


def installation(dcc: str, program: Path, answer: dict[str, Any]) -> Installation:
    """From the program's answer to its DCC's `question`."""
    known = facts(dcc)
    if numbers(answer["python"]) < OLDEST_PYTHON:
        raise BusError("not-ready", f"{program} has Python {answer['python']}, and 3.7 is the oldest that works.")
    in_path = re.findall(known.version_in_path or "$^", f"{program.resolve()} {program}", re.IGNORECASE)
    version = answer.get("version") or (in_path[-1] if in_path else "")
    if dcc in _NEED_A_VERSION and not version:
        raise BusError("invalid-params", f"The path {program} does not tell which version of {known.title} it is.")
    if dcc == "blender" and numbers(version) < (3, 4):
        raise BusError("not-ready", f"{program} is Blender {version}, and 3.4 is the oldest that works.")
    folder = known.user_folder(version) if known.user_folder else answer.get("folder", "")
    return Installation(dcc, version, str(program), answer["python"], str(folder))


_PROBE = """
import json, runpy, sys
answer = {{"python": "%d.%d" % sys.version_info[:2]}}
if sys.version_info >= (3, 7):
    answer["python"] = runpy.run_path({hook!a})["python_tag"]()
    exec({code!a})
with open({reply!a}, "w") as file:
    json.dump(answer, file)
"""


def ask(dcc: str, program: Path, code: str, flags: tuple[str, ...] | None = None) -> dict[str, Any]:
    """Run code in a DCC's own Python, with no window, and return what it put in `answer`."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        script, reply, log = (Path(scratch, name) for name in ("dcc_mcp_probe.py", "reply.json", "log"))
        script.write_text(_PROBE.format(hook=dcc_mcp_hook.__file__, code=code, reply=str(reply)))
        # Our own Python's variables and folder would mislead another, and FreeCAD writes settings whenever it runs.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        environment |= dict.fromkeys(("FREECAD_USER_HOME", "FREECAD_USER_DATA", "XDG_CACHE_HOME"), scratch)
        environment |= {"PYTHONDONTWRITEBYTECODE": "1"} | ({"PATH": os.defpath} if os.name == "posix" else {})
        command = [str(program), *(facts(dcc).flags if flags is None else flags), str(script)]
        try:
            with log.open("wb") as output:
                streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
                subprocess.run(command, env=environment, cwd=scratch, timeout=PROBE_TIMEOUT_SECS, **streams)
            if reply.exists():
                return dict(json.loads(reply.read_bytes()))
            cause = " ".join(log.read_text(errors="replace").strip().splitlines()[-3:])[-400:] or "it gave no answer"
        except subprocess.TimeoutExpired:
            cause = f"it gave no answer in {PROBE_TIMEOUT_SECS} s"
        except OSError as error:
            cause = error.strerror or str(error)
    raise BusError("not-ready", f"The Python of {facts(dcc).title} could not be run with {program}: {cause}.")
