"""The versions that wait in `updates/` of DCC_MCP_HOME, and starting from one. Every launch with one imports this.

The installed version reads what any later one has written here, and calls its entry points. So the record's fields,
the marks and the entry points' names never change. A version's files never change either, and a launch takes no lock.
"""

import atexit
import importlib
import json
import os
import site
import sys
import zlib
from contextlib import suppress
from pathlib import Path

from dcc_bus import __version__
from dcc_bus.home import home_dir

RECORD = "staged.json"  # `base`: the installed version. `releases`: those to try, newest first.
SITE = "site"
VERIFIED, FAILED, USERS = "verified", "failed", "users"  # Marks, beside a version's `site`.
DAEMON = "dcc_bridges.daemon"

Release = dict[str, str]  # `folder`, `version`, the wheel's `sha256`, and `contents`, the digest of its site.


def running_folder() -> Path | None:
    """The staged version that this code is part of. None for the installed one."""
    packages = Path(__file__).parents[2]
    return packages.parent if packages.name == SITE and packages.parent.name.startswith("release-") else None


def place() -> Path:
    """Several installations may share a home, and each has its own updates."""
    if folder := running_folder():
        return folder.parent
    installation = os.fsencode(f"{os.path.realpath(sys.prefix)} {sys.platform} {sys.version_info[:2]}")
    return home_dir() / "updates" / f"{zlib.crc32(installation):08x}"


def read() -> tuple[str, list[Release]]:
    """Return the installed version and its updates. Installing another version by hand sets them all aside."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((place() / RECORD).read_bytes())
        if running_folder() or record["base"] == __version__:
            fields = ("folder", "version", "sha256", "contents")
            return str(record["base"]), [{name: str(each[name]) for name in fields} for each in record["releases"]]
    return __version__, []


def failure(release: Release) -> str | None:
    folder = place() / release["folder"]
    try:
        return (folder / FAILED).read_text("utf-8")
    except OSError:
        return None if (folder / SITE).is_dir() else "its files are gone"


def usable() -> list[Release]:
    return [release for release in read()[1] if failure(release) is None]


def digest(folder: Path) -> str:
    import hashlib

    whole = hashlib.sha256()
    for name in sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()):
        if "__pycache__" not in name and not name.endswith(".DS_Store"):
            with (folder / name).open("rb") as file:
                whole.update(os.fsencode(name) + b"\0" + hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def start(module: str, function: str, *needed: str) -> int | None:
    """Run an entry point of the newest good version, and return its status. None: the caller is to run by itself.

    `needed` are modules that the entry point will import.
    """
    if running_folder():
        return None
    release = next(filter(_is_intact, usable()), None)
    if release is None:
        return None
    folder = place() / release["folder"]
    is_daemon = module.startswith(DAEMON) or (function == "server" and sys.argv[1:2] == ["gateway"])
    _enter(folder, for_children=is_daemon)
    try:
        entry = getattr(importlib.import_module(module), function)
        for name in needed:
            importlib.import_module(name)
    except (Exception, SystemExit) as error:
        return _start_again(release, folder, error)
    try:
        return int(entry() or 0)
    except Exception as error:  # A refusal, such as of a port that is taken, is a SystemExit and no fault of its own.
        if is_daemon and not _has_served():
            return _start_again(release, folder, error)
        raise


def _is_intact(release: Release) -> bool:
    """Its first launch checks every file. Later ones would pay for that in every command."""
    folder = place() / release["folder"]
    if (folder / VERIFIED).exists():
        return True
    with suppress(OSError):
        if digest(folder / SITE) == release["contents"]:
            (folder / VERIFIED).touch()
            print(f"dcc-mcp-bus {release['version']} is now in use.", file=sys.stderr)
            return True
        _reject(release, folder, "its files changed after they were staged")
    return False


def _enter(folder: Path, for_children: bool) -> None:
    with suppress(OSError):  # While this mark's process lives, no later update deletes the folder.
        mark = folder / USERS / str(os.getpid())
        mark.touch()
        atexit.register(mark.unlink, missing_ok=True)
    packages = str(folder / SITE)
    for name in [name for name in sys.modules if name.partition(".")[0] in ("dcc_bridges", "dcc_bus")]:
        del sys.modules[name]
    sys.path.insert(0, packages)
    site.addsitedir(packages)  # For a dependency's .pth file.
    if for_children:  # A command's children may be DCCs, which these packages would break.
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [packages, os.environ.get("PYTHONPATH")]))


def _has_served() -> bool:
    with suppress(OSError, ValueError, KeyError):
        return bool(json.loads((home_dir() / "daemon" / "endpoint.json").read_bytes())["pid"] == os.getpid())
    return False


def _reject(release: Release, folder: Path, reason: str) -> None:
    (folder / FAILED).write_text(reason, "utf-8", "backslashreplace")
    print(f"dcc-mcp-bus {release['version']} is set aside: {reason}. The version before it runs.", file=sys.stderr)


def _start_again(release: Release, folder: Path, error: BaseException) -> int:
    """This process holds half of the failed version, so a new one takes its place."""
    _reject(release, folder, f"it failed to start with {error!r}")
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(path for path in paths if path != str(folder / SITE))
    command = [sys.executable, *sys.orig_argv[1:]]
    if os.name != "nt":
        os.execv(sys.executable, command)
    import subprocess

    process = subprocess.Popen(command)
    return 0 if DAEMON in command else process.wait()  # A daemon's lock is freed only by its exit.
