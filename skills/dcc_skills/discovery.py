"""Finds skill folders and packs up their manifests, unparsed, for the gateway. Runs inside the DCC."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import stat
import sys
import time
from collections import deque
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any, Iterable, NamedTuple

from dcc_bus import launch, wire
from dcc_bus.home import home_dir
from dcc_skills import packs

MAX_EARLIER_VERSIONS = 8  # Of each edited skill, which a host keeps for the next daemon.
MAX_FILE_BYTES = 1 << 20
MAX_SKILL_BYTES = 4 << 20
MAX_SCRIPT_BYTES = 256 << 10  # A larger script runs, but its signature is not read.
MAX_ENTRIES = 2000
MAX_DEPTH = 8
ADDED_PATHS = "skill-paths.txt"  # In the home folder. The admin page writes it.

_LIBRARY = Path(__file__).parent / "library"
_NOT_SKILL_CONTENT = ("__pycache__", "node_modules")
_COARSEST_CLOCK_SECS = 2  # Of a file system. Two saves this close together may bear one time.
_READ_BYTES = os.O_RDONLY | getattr(os, "O_BINARY", 0)

log = logging.getLogger(__name__)


class Folder(NamedTuple):
    """A skill on disk.

    `source` holds `folder` (the directory's name), `listing` (its files), `files` (the bytes of its manifests and
    Python scripts) and `refused` (the reason for each path that was left out). `digest` is a hash of `source`.
    """

    path: str
    digest: str
    source: dict[str, Any]
    stamps: dict[str, object]  # Of the files and folders that were read, by path.

    def is_current(self) -> bool:
        try:
            return all(_stamp(os.stat(path)) == stamp for path, stamp in self.stamps.items())
        except OSError:
            return False


def search_paths(dcc: str, explicit: Iterable[str] = (), include_bundled: bool = True) -> list[str]:
    """The roots in which a host looks for skills. Of two skills with one name, that in the earlier root wins."""
    dcc = dcc.lower()
    named = [*_scopes(dcc), *explicit, *_from_variables("DCC_MCP", dcc), *added_paths()]
    roots = [os.path.expanduser(path) for path in named]
    for root in roots:
        if not os.path.isdir(root):
            _warn_once(f"The skill path {root} is not a folder")

    defaults: list[Path] = []
    if not launch.is_set("DCC_MCP_DISABLE_DEFAULT_SKILL_PATHS"):
        home, data = home_dir(), _user_data_dir() / "dcc-mcp" / "skills"
        defaults += [home / dcc / "skills", *map(Path, packs.roots(dcc))]
        defaults += [packs.marketplace_dir() / dcc, packs.marketplace_dir() / "any", data / dcc, data]
    if include_bundled:
        defaults += [_LIBRARY / dcc, _LIBRARY / "any"]
    return list(dict.fromkeys(map(os.path.abspath, [*roots, *map(str, defaults)])))


def added_paths() -> list[str]:
    try:
        lines = (home_dir() / ADDED_PATHS).read_text("utf-8-sig").splitlines()
    except (OSError, ValueError):
        return []
    return [line.strip() for line in lines if line.strip()]


def scopes(dcc: str, paths: Iterable[str]) -> list[str]:
    """For each skill's folder, `team` or `user` if it was found through those variables, and else `repo`."""
    named = _scopes(dcc)
    return [named.get(path) or named.get(os.path.dirname(path), "repo") for path in paths]


def scan(roots: Iterable[str], known: Iterable[Folder] = ()) -> list[Folder]:
    """Every skill that is one of `roots` or lies directly in one, in their order.

    A `known` folder is read again only if the times or sizes of its files have changed.
    """
    earlier = {folder.path: folder for folder in known}
    found: dict[str, Folder] = {}
    for root in map(os.path.abspath, roots):
        try:
            candidates = _candidates(root)
        except (OSError, ValueError) as error:
            if not isinstance(error, FileNotFoundError):
                _warn_once(f"Cannot look for skills in {root}: {error}")
            continue
        for path, real_path in candidates:
            if real_path in found:
                continue
            folder = earlier.get(path)
            if folder is None or not folder.is_current():
                folder = _Packer(path, real_path).pack()
            if folder:
                found[real_path] = folder
    return list(found.values())


def digest_of(source: dict[str, Any]) -> str:
    return hashlib.sha256(wire.pack(source)).hexdigest()


def _candidates(root: str) -> list[tuple[str, str]]:
    """The folders that may be skills, each with its real path."""
    entries, real_root = _entries(root), _resolve(root)
    if _is_skill(entries):
        return [(root, real_root)]
    return [
        (entry.path, _resolve(entry.path) if _is_link(entry) else os.path.join(real_root, entry.name))
        for entry in entries
        if (os.path.isdir(entry.path) if _is_link(entry) else entry.is_dir())
    ]


class _Packer:
    """Collects the `source` of one folder."""

    def __init__(self, path: str, real_path: str) -> None:
        self.path = path
        self.real_path = real_path
        self.listing: list[str] = []
        self.files: dict[str, bytes] = {}
        self.refused: dict[str, str] = {}
        self.stamps: dict[str, object] = {}
        self.bytes_left = MAX_SKILL_BYTES

    def pack(self) -> Folder | None:
        try:
            entries = self._list(self.path)
        except OSError as error:
            self.stamps[self.path] = None
            self.refused["SKILL.md"] = f"its folder cannot be read: {error.strerror}"
        else:
            if not _is_skill(entries):
                return None
            self._walk(entries)
            self._read_scripts()
        if self.refused and not os.path.lexists(self.path):  # It was uninstalled while it was being read.
            return None
        source = {
            "folder": printable(os.path.basename(self.path)),
            "files": self.files,
            "listing": sorted(self.listing),
            "refused": self.refused,
        }
        return Folder(self.path, digest_of(source), source, self.stamps)

    def _walk(self, top: list[os.DirEntry[str]]) -> None:
        # Breadth first, so that a big folder of assets cannot crowd out the manifests.
        waiting = deque((entry.name, entry) for entry in sorted(top, key=lambda entry: not _is_manifest(entry.name)))
        for _ in range(MAX_ENTRIES):
            if not waiting:
                return
            name, entry = waiting.popleft()
            try:
                for child in self._visit(name, entry):
                    waiting.append((f"{name}/{child.name}", child))
            except OSError as error:
                self.stamps[entry.path] = None
                self.refused[printable(name)] = f"cannot be read: {error.strerror}"
            except ValueError as error:
                self.refused[printable(name)] = str(error)
        if waiting:
            reason = f"left out with all that follows it: a skill may hold {MAX_ENTRIES} files and folders"
            self.refused[printable(waiting[0][0])] = reason

    def _visit(self, name: str, entry: os.DirEntry[str]) -> list[os.DirEntry[str]]:
        """Takes in a file, or returns a folder's entries. A ValueError says why it is refused."""
        if name != printable(name):
            raise ValueError("has a name that is not valid in this system's encoding")
        if _is_link(entry):
            target = os.path.join(_resolve(entry.path), "")
            if not target.startswith(os.path.join(self.real_path, "")):
                raise ValueError("is a link that leaves the skill")
            if os.path.join(_resolve(os.path.dirname(entry.path)), "").startswith(target):
                raise ValueError("is a link to a folder that holds it")
        if entry.is_dir():
            if name.count("/") >= MAX_DEPTH:
                raise ValueError(f"lies more than {MAX_DEPTH} folders deep")
            return self._list(entry.path)
        if not entry.is_file():
            raise ValueError("is a broken link or not a regular file")
        if _is_manifest(name):
            self.files[name] = self._read(entry.path, MAX_FILE_BYTES)
        self.listing.append(name)
        return []

    def _read_scripts(self) -> None:
        """Those that a tool may run, and not every library that the skill carries along."""
        manifests = b"".join(self.files.values()).lower()
        for name in self.listing:
            folder, _, file = name.lower().rpartition("/")
            if file.endswith(".py") and (folder == "scripts" or file.encode() in manifests):
                with suppress(OSError, ValueError):  # The tool's call will say what is wrong, if anything is.
                    self.files[name] = self._read(self.path + os.sep + name, MAX_SCRIPT_BYTES)

    def _list(self, path: str) -> list[os.DirEntry[str]]:
        self._note(path, os.stat(path))
        return _entries(path)

    def _note(self, path: str, status: os.stat_result) -> None:
        settled = abs(time.time() - status.st_mtime) > _COARSEST_CLOCK_SECS
        self.stamps[path] = _stamp(status) if settled else None

    def _read(self, path: str, limit: int) -> bytes:
        descriptor = os.open(path, _READ_BYTES)  # A file object would cost half as much again.
        try:
            status = os.fstat(descriptor)
            self._note(path, status)
            size = status.st_size
            if size > limit:
                raise ValueError(f"is larger than {limit >> 20} MiB")
            if size > self.bytes_left:
                raise ValueError(f"takes the skill's YAML files past {MAX_SKILL_BYTES >> 20} MiB")
            self.bytes_left -= size
            content = os.read(descriptor, size)
            return content if len(content) == size else content + b"".join(iter(lambda: os.read(descriptor, size), b""))
        finally:
            os.close(descriptor)


def _stamp(status: os.stat_result) -> object:
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


@lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    """The paths are searched again every few seconds."""
    log.warning("%s", message)


def _entries(path: str) -> list[os.DirEntry[str]]:
    with os.scandir(path) as entries:
        kept = [entry for entry in entries if entry.name[0] != "." and entry.name not in _NOT_SKILL_CONTENT]
    return sorted(kept, key=attrgetter("name"))


def _is_skill(entries: list[os.DirEntry[str]]) -> bool:
    return any(entry.name.lower() == "skill.md" for entry in entries)


def _is_manifest(name: str) -> bool:
    name = name.lower()
    return name.endswith((".yaml", ".yml")) or name in ("skill.md", "metadata/depends.md")


def _is_link(entry: os.DirEntry[str]) -> bool:
    if sys.platform == "win32":  # A junction is not a symlink.
        return bool(entry.stat(follow_symlinks=False).st_file_attributes & stat.FILE_ATTRIBUTE_REPARSE_POINT)
    return entry.is_symlink()


def _resolve(path: str) -> str:
    # Before Python 3.8, os.path.realpath follows no links on Windows.
    try:
        return str(Path(path).resolve())
    except RuntimeError as error:
        raise ValueError("is a loop of links") from error


def printable(name: str) -> str:
    """Undecodable bytes of a file name arrive as lone surrogates, which no message can carry."""
    return name if name.isascii() else name.encode("utf-8", "backslashreplace").decode("utf-8")


def _scopes(dcc: str) -> dict[str, str]:
    """The roots that outrank all others, each with its scope."""
    roots: dict[str, str] = {}
    for scope in () if launch.is_set("DCC_MCP_DISABLE_ACCUMULATED_SKILLS") else ("team", "user"):
        for root in _from_variables(f"DCC_MCP_{scope.upper()}", dcc):
            roots.setdefault(os.path.abspath(os.path.expanduser(root)), scope)
    return roots


def _from_variables(prefix: str, dcc: str) -> list[str]:
    app = re.sub("[^A-Z0-9]", "_", dcc.upper())
    lists = [os.environ.get(f"{prefix}_{app}_SKILL_PATHS", ""), os.environ.get(f"{prefix}_SKILL_PATHS", "")]
    return [path.strip() for paths in lists for path in paths.split(os.pathsep) if path.strip()]


def _user_data_dir() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA") or os.path.expanduser("~/AppData/Roaming"))
    if sys.platform == "darwin":
        return Path(os.path.expanduser("~/Library/Application Support"))
    return Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"))
