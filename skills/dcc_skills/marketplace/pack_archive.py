"""Checks and unpacks a zip. Every wheel, folder and commit is installed by way of one."""

import hashlib
import os
import re
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from shutil import copyfileobj

from dcc_bus.errors import BusError

MAX_BYTES = 512 << 20  # Of the archive, and of its files together.
MAX_FILES = 20_000
MAX_DEPTH = 32
TOP = PurePosixPath()

# Windows drops a final dot or space, reads `\` and `:` as parts of a path, and takes some names for devices.
_UNSAFE = re.compile(r"(?i)^$|[. ]$|[\\:\x00-\x1f]|^(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\.|$)")


class Archive:
    """A zip whose every entry has been checked."""

    def __init__(self, archive: zipfile.ZipFile, sha256: str) -> None:
        self.sha256 = sha256
        self.zip = archive
        entries = archive.infolist()
        check_totals(len(entries), sum(entry.file_size for entry in entries))
        for entry in entries:
            _check(entry)
        entries = [entry for entry in entries if not entry.is_dir()]
        self.files = {PurePosixPath(entry.filename): entry for entry in entries}
        _refuse_collisions(entry.filename for entry in entries)

    def skill_folders(self) -> set[PurePosixPath]:
        return {path.parent for path in self.files if path.name.lower() == "skill.md"}

    def unpack(self, folder: Path, inside: PurePosixPath = TOP) -> None:
        """`inside` is a folder that holds every file, and is left out of their paths."""
        targets = {os.path.join(folder, *path.parts[len(inside.parts) :]): entry for path, entry in self.files.items()}
        for parent in set(map(os.path.dirname, targets)):
            os.makedirs(parent, exist_ok=True)
        for target, entry in targets.items():
            # zipfile stops at an entry's declared size, and then fails its checksum.
            with self.zip.open(entry) as source, open(target, "xb") as copy:
                copyfileobj(source, copy)
            if entry.external_attr >> 16 & stat.S_IXUSR:
                mode = os.stat(target).st_mode
                os.chmod(target, mode | (mode & 0o444) >> 2)


@contextmanager
def opened(path: Path, label: str, sha256: str | None = None) -> Iterator[Archive]:
    """A flaw in the archive is a `BusError`, even while unpacking. The hash is checked before anything is parsed."""
    if not path.is_file():
        raise BusError("not-found", f"There is no file {path}.")
    with path.open("rb") as file:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
            found = hashlib.file_digest(file, "sha256").hexdigest()
            if sha256 is not None and bare_digest(sha256) != found:
                raise ValueError(f"its SHA-256 is {found}, not {sha256}")
            with zipfile.ZipFile(file) as archive:
                yield Archive(archive, found)
        except (ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
            raise BusError("invalid-params", f"{label} is refused: {error}.") from None


def bare_digest(sha256: str) -> str:
    return sha256.strip().lower().removeprefix("sha256:")


def is_digest(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{64}", bare_digest(text)))


def outermost(folders: set[PurePosixPath]) -> list[PurePosixPath]:
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))


def is_safe_name(name: str) -> bool:
    return not _UNSAFE.search(name)


def check_totals(files: int, size: int) -> None:
    if files > MAX_FILES:
        raise ValueError(f"it holds more than {MAX_FILES} files")
    if size > MAX_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_BYTES >> 20} MiB")


def _check(entry: zipfile.ZipInfo) -> None:
    name = entry.filename
    parts = name.removesuffix("/").split("/")
    if not all(map(is_safe_name, parts)):
        raise ValueError(f"the path {name!r} could leave the package's folder")
    if len(parts) > MAX_DEPTH:
        raise ValueError(f"{name[:80]!r} lies more than {MAX_DEPTH} folders deep")
    if stat.S_ISLNK(entry.external_attr >> 16):
        raise ValueError(f"{name!r} is a link")
    # zipfile bounds its memory for these two methods only.
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name!r} is encrypted, or compressed with another method than deflate")


def _refuse_collisions(names: Iterable[str]) -> None:
    """Windows and macOS take names that differ in case, or in how an accent is encoded, for one."""
    seen: dict[str, str] = {}
    for name in names:
        for path in (*(name[: slash.end()] for slash in re.finditer("/", name)), name):
            key = unicodedata.normalize("NFC", path.removesuffix("/")).casefold()
            if key in seen and (seen[key] != path or path == name):
                raise ValueError(f"it holds both {seen[key]!r} and {path!r}, which are one name on some disks")
            seen[key] = path
