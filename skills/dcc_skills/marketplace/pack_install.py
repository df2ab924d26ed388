"""Installs and removes packs and packages.

A host sees all of the old version or all of the new one, whenever this is stopped: a version is made in a staging
folder, moved into place, and then named by its record. Folders are moved back there to be deleted.
"""

import base64
import csv
import hashlib
import json
import os
import re
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from dcc_bus.errors import BusError
from dcc_skills import packs
from dcc_skills.marketplace import pack_archive, pack_wheel, state
from dcc_skills.marketplace.catalog import canonical_name, dcc_name
from dcc_skills.model import Skill
from dcc_skills.packs import RECORD, Pack

LOCK_WAIT_SECS = 900
SUMS = ".installed-files.json"  # In a version's folder: the hash of each file as it was installed.

_VERSION_FOLDER = re.compile("pack-[0-9a-f]{8}")
_OUR_PACKAGES = ("dcc_bus", "dcc_skills", "dcc_nodes", "dcc_bridges", "dcc_capture", "dcc_mcp_core")
_LITTER = {"__pycache__", ".DS_Store", "Thumbs.db", "desktop.ini"}


def add(source: str, dcc: str, sha256: str | None = None, index_url: str | None = None, force: bool = False) -> Pack:
    """Install a wheel, in place of any other version of it."""
    shelf = shelf_name(dcc)
    with changing():
        path = pack_wheel.obtain(source, scratch(), index_url)
        with pack_archive.opened(path, path.name, sha256) as wheel:
            staged = pack_wheel.unpack(wheel, scratch(), shelf)
        lint(staged)
        return commit(staged, force)


def remove(name: str, dcc: str | None = None, force: bool = False) -> tuple[str, str]:
    """Return the name of what was removed, and its DCC."""
    name, shelf = canonical_name(name), dcc and shelf_name(dcc)
    with changing():
        # By folder, so that one with a damaged record can be removed.
        places = {record.parent for record in packs.marketplace_dir().glob(f"[!.]*/*/{RECORD}")}
        known = sorted({(place.name, place.parent.name) for place in places} | {_key(each) for each in state.foreign()})
        shelves = [where for what, where in known if what == name and shelf in (None, where)]
        if not shelves:
            listed = ", ".join(f"{what} ({where})" for what, where in known) or "none"
            raise BusError("not-found", f"There is no {name}{f' for {dcc}' if dcc else ''}. Installed: {listed}.")
        if len(shelves) > 1:
            raise BusError("ambiguous", f"{name} is installed for {' and '.join(shelves)}. Choose one with --dcc.")
        place = packs.marketplace_dir() / shelves[0] / name
        if not force:
            _refuse_edits(place)
            _refuse_if_needed(name, shelves[0])
        _discard_foreign(place)
        (place / RECORD).unlink(missing_ok=True)
        _sweep(place)
    return name, shelves[0]


@contextmanager
def changing() -> Iterator[None]:
    """Hold the one lock of the marketplace's folder. Whatever is in staging then is a dead process's."""
    lock = FileLock(packs.marketplace_dir() / ".lock", timeout=LOCK_WAIT_SECS)
    try:
        lock.acquire()
    except Timeout:
        raise BusError("timeout", f"Another install has held {lock.lock_file} for {LOCK_WAIT_SECS} s.") from None
    try:
        yield
    finally:
        shutil.rmtree(_staging(), ignore_errors=True)
        lock.release()


def scratch() -> Path:
    """A new folder, which lasts while `changing`."""
    folder = _staging() / os.urandom(4).hex()
    folder.mkdir(parents=True)
    return folder


def lint(staged: Pack) -> list[Skill]:
    """A wheel was not made for a marketplace's rules, so its skills need only load."""
    from dcc_skills.lint import check_package

    return check_package(staged.name, staged.path, staged.skills, strict=staged.origin["install_type"] != "pip")


def check(staged: Pack, force: bool) -> Path:
    """Return where it would go, unless something there is in the way."""
    place = packs.marketplace_dir() / staged.dcc / folder_name(staged.name)
    is_recorded = (place / RECORD).exists() or any(place in _folders(each) for each in _foreign(place))
    if place.is_symlink() or (place.exists() and not is_recorded and not all(map(_is_ours, place.iterdir()))):
        raise BusError("invalid-params", f"{place} holds files that are not a pack. Move them away first.")
    owners = dict.fromkeys(sys.stdlib_module_names, "Python") | dict.fromkeys(_OUR_PACKAGES, "dcc-mcp-bus")
    for other in packs.installed(staged.dcc):
        if other.name != staged.name:
            owners |= dict.fromkeys(other.packages, f"the pack {other.name}")
    for package in staged.packages:
        if package in owners:
            raise BusError("invalid-params", f"{staged.name} holds the package {package}, as does {owners[package]}.")
    if not force:
        _refuse_edits(place)
    return place


def commit(staged: Pack, force: bool) -> Pack:
    """Put a staged version in place of any other. The one before stays until the next change, for a running call."""
    place = check(staged, force)
    before, folder = _current(place), f"pack-{os.urandom(4).hex()}"
    _note_sums(Path(staged.path))
    record = {key: getattr(staged, key) for key in ("version", "sha256", "skills", "packages")}
    origin = staged.origin | {"installed_at_ms": time.time_ns() // 1_000_000}
    place.mkdir(parents=True, exist_ok=True)
    Path(staged.path).rename(place / folder)
    state.write(place / RECORD, {"folder": folder, **record, "origin": origin}, scratch())
    if force and before and (place / before).is_dir():  # Its edits have been given up.
        _note_sums(place / before)
    _discard_foreign(place)
    _sweep(place, keep=(before, folder))
    return packs.read(place)


def shelf_name(dcc: str) -> str:
    name = dcc_name(dcc)
    if not re.fullmatch("[a-z0-9][a-z0-9_-]{0,63}", name) or not pack_archive.is_safe_name(name):
        raise BusError("invalid-params", f"{dcc!r} is not the name of a DCC, such as blender, maya or any.")
    return name


def folder_name(name: str) -> str:
    folder = canonical_name(name)
    if not re.fullmatch("[a-z0-9][a-z0-9-]{0,99}", folder) or not pack_archive.is_safe_name(folder):
        raise BusError("invalid-params", f"The `name` {name!r} cannot name a folder. Use letters, digits and hyphens.")
    return folder


def _key(pack: Pack) -> tuple[str, str]:
    return pack.name, pack.dcc


def _staging() -> Path:
    return packs.marketplace_dir() / ".staging"


def _current(place: Path) -> str:
    try:
        return Path(packs.read(place).path).name
    except (OSError, ValueError):
        return ""


def _is_ours(entry: Path) -> bool:
    return bool(_VERSION_FOLDER.fullmatch(entry.name))


def _sums(folder: Path) -> dict[str, str]:
    sums = {}
    for path in map(str, folder.rglob("*")):
        if _is_litter(name := path[len(str(folder)) + 1 :].replace(os.sep, "/")):
            continue
        if stat.S_ISREG(mode := os.lstat(path).st_mode):
            with open(path, "rb", buffering=0) as file:
                sums[name] = hashlib.file_digest(file, "sha256").hexdigest()
        elif not stat.S_ISDIR(mode):
            sums[name] = "special"
    return sums


def _note_sums(folder: Path) -> None:
    (folder / SUMS).write_text(json.dumps(_sums(folder)), "utf-8")


def _edits(folder: Path) -> list[str]:
    """A wheel whose sums we have not noted has its own, of all files but the one that holds them."""
    now = _sums(folder)
    if (folder / SUMS).exists():
        was = json.loads((folder / SUMS).read_bytes())
    else:
        [record] = folder.glob("*.dist-info/RECORD")
        was = {}
        for name, digest, _ in filter(None, csv.reader(record.read_text("utf-8").splitlines())):
            if not _is_litter(name):
                was[name] = base64.urlsafe_b64decode(digest.partition("=")[2] + "==").hex() or now.get(name)
    return sorted(name for name in was.keys() | now.keys() if was.get(name) != now.get(name))


def _is_litter(name: str) -> bool:
    return name == SUMS or not _LITTER.isdisjoint(name.split("/"))


def _refuse_edits(place: Path) -> None:
    """Of the version before too: an editor may have saved into it since."""
    edits, unknown, current = [], [each.path for each in _foreign(place)], _current(place)
    for folder in filter(_is_ours, place.glob("*")):
        try:
            edits += [str(folder / name) for name in _edits(folder)]
        except (FileNotFoundError, ValueError, csv.Error):
            unknown += [str(folder)] if folder.name == current else []
    if edits:
        lines = [f"{place.name} has local edits. Copy them away, or give --force to lose them:", *edits[:10]]
        raise BusError("local-edits", "\n".join(lines), files=edits[:100])
    if unknown:
        cause = f"Nothing records the files of {unknown[0]} as they were installed, so it may hold local edits."
        raise BusError("local-edits", f"{cause} Give --force to lose any.")


def _refuse_if_needed(name: str, shelf: str) -> None:
    for other in packs.installed():
        if [name, shelf] in other.origin.get("dependencies", ()):
            raise BusError("in-use", f"{other.name} needs {name}. Uninstall that first, or give --force.")


def _discard(path: Path) -> None:
    path.rename(scratch() / "old")


def _foreign(place: Path) -> list[Pack]:
    """What dcc-mcp-core installed under this name."""
    return [each for each in state.foreign() if _key(each) == (place.name, place.parent.name)]


def _folders(pack: Pack) -> list[Path]:
    """Its own comes last: while that is there, what a kill left of the others can be found."""
    return list(dict.fromkeys(Path(os.path.normpath(Path(pack.path, inner))) for inner in (*pack.skills, ".")))


def _discard_foreign(place: Path) -> None:
    for each in _foreign(place):
        for folder in filter(os.path.lexists, _folders(each)):
            if not (folder / RECORD).exists():
                _discard(folder)
                continue
            # A package of ours lies there too. Without its SKILL.md, the rest is no skill.
            for entry in sorted(folder.iterdir(), key=lambda entry: entry.name.lower() != "skill.md"):
                if entry.name != RECORD and not _is_ours(entry):
                    _discard(entry)
        state.forget(each, scratch())


def _sweep(place: Path, keep: tuple[str, ...] = ()) -> None:
    """What cannot be moved now, such as a file that is open on Windows, is tried again next time."""
    with suppress(OSError):
        for entry in place.iterdir():
            if _is_ours(entry) and entry.name not in keep:
                _discard(entry)
        place.rmdir()  # Only if it is empty.
