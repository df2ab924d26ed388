"""Makes a package's zip, without clutter or secrets."""

import os
import re
import shutil
import stat
import zipfile
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

from dcc_bus import files
from dcc_bus.errors import BusError
from dcc_skills.lint import check_package
from dcc_skills.marketplace import layout, pack_archive
from dcc_skills.model import Skill

Json = dict[str, Any]


def _any_of(names: str) -> re.Pattern[str]:
    """`*` stands for any text."""
    return re.compile("|".join(map(re.escape, names.split())).replace(r"\*", ".*"), re.DOTALL)


_CLUTTER = _any_of(
    ".git .gitignore .gitattributes .gitmodules .github .gitlab-ci.yml .hg* .svn .bzr .jj .p4* __pycache__ *.pyc .venv "
    ".tox .*_cache .idea .vscode .ds_store thumbs.db *~ *.swp .*.lock marketplace.json"
)
_SECRETS = _any_of(
    ".env .env.* *.env .envrc *.key *.p12 *.pfx *.ppk *.kdbx *.keystore id_rsa* id_ed25519* id_ecdsa* .netrc _netrc "
    ".pypirc .npmrc .git-credentials .ssh .aws .gnupg credentials credentials.json credentials.y*ml credentials.toml "
    "secrets secrets.json secrets.y*ml secrets.toml secrets.txt token.json token.txt"
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(\s|\\n)+[\w+/]{8}")
_TOKEN = re.compile(
    rb"\b(gh[pousr]_\w{36}|github_pat_\w{40}|glpat-[\w-]{20}|AKIA[A-Z0-9]{16}\b|xox[bp]-\d{8}|sk-[\w-]{40})"
)
_SCANNED_BYTES = 1 << 20


class LeftOut(NamedTuple):
    clutter: list[str]
    secrets: list[str]


def write_zip(folder: Path, target: Path) -> LeftOut:
    """The same files give the same bytes: no times or owners, one order, and no compressor, whose versions differ."""
    if not folder.is_dir():
        raise BusError("not-found", f"There is no folder {folder}.")
    left_out, size = LeftOut([], []), 0
    try:
        with zipfile.ZipFile(target, "w") as archive:
            for count, (name, path) in enumerate(_files(folder, "", left_out), 1):
                status = os.stat(path)
                pack_archive.check_totals(count, size := size + status.st_size)
                entry = zipfile.ZipInfo(name)
                entry.create_system = 3
                entry.external_attr = (stat.S_IFREG | (0o755 if status.st_mode & stat.S_IXUSR else 0o644)) << 16
                with open(path, "rb") as source, archive.open(entry, "w") as copy:
                    shutil.copyfileobj(source, copy)
    except ValueError as error:
        raise BusError("invalid-params", f"{folder} is refused: {error}.") from None
    return left_out


def pack(folder: Path, out: str | None) -> Json:
    """`out` is a .zip or a folder. By default the zip lies beside `folder`."""
    with TemporaryDirectory() as work:
        facts, _ = build(folder, Path(work))
        target = Path(out).expanduser() if out else folder.resolve().parent
        if target.suffix.lower() != ".zip":
            target /= f"{facts['name']}.zip"
        above = target.resolve().parents
        if folder.resolve() in above and folder.resolve() / "dist" not in above:
            raise BusError("invalid-params", f"{target} would be part of the next pack. Use dist/, or another place.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(target) as draft:
            shutil.copyfile(Path(work, "package.zip"), draft)
    return facts | {"path": str(target.absolute())}


def build(folder: Path, work: Path) -> tuple[Json, list[Skill]]:
    """Make `package.zip`, and check it as an install would."""
    left_out = write_zip(folder, work / "package.zip")
    name = folder.resolve().name
    with pack_archive.opened(work / "package.zip", str(folder)) as archive:
        for path, entry in archive.files.items():
            with archive.zip.open(entry) as file:
                if found := _TOKEN.search(text := _scanned(file)):
                    line = text.count(b"\n", 0, found.start()) + 1
                    raise ValueError(f"{path}:{line} holds what looks like an access token")
        paths = layout.unpack(archive, work / "files", name)
    skills = check_package(name, str(work / "files"), paths)
    facts = {
        "name": skills[0].name if len(skills) == 1 else name,
        "sha256": archive.sha256,
        "files": len(archive.files),
    }
    return facts | {"left_out": left_out.clutter, "secrets_left_out": left_out.secrets}, skills


def _scanned(file: IO[bytes]) -> bytes:
    """All of a text. Deep in a binary, such as a library, what looks like a secret is seldom the publisher's."""
    start = file.read(_SCANNED_BYTES)
    return start if len(start) < _SCANNED_BYTES or b"\0" in start else start + file.read(pack_archive.MAX_BYTES)


def _files(folder: os.PathLike[str], prefix: str, left_out: LeftOut) -> Iterator[tuple[str, os.PathLike[str]]]:
    if prefix.count("/") > pack_archive.MAX_DEPTH:
        raise ValueError(f"{prefix[:80]!r} lies more than {pack_archive.MAX_DEPTH} folders deep")
    for path in sorted(os.scandir(folder), key=lambda path: path.name):
        name, lowered = prefix + path.name, path.name.lower()
        if name == "dist" or _CLUTTER.fullmatch(lowered):
            left_out.clutter.append(name)
        elif _SECRETS.fullmatch(lowered):
            left_out.secrets.append(name)
        elif path.is_symlink() or not (path.is_dir() or path.is_file()):
            raise ValueError(f"{name!r} is a link, or not a regular file")
        elif path.is_dir():
            yield from _files(path, f"{name}/", left_out)
        else:
            with open(path, "rb") as file:
                is_key = _PRIVATE_KEY.search(_scanned(file))
            if is_key:
                left_out.secrets.append(name)
            else:
                yield name, path
