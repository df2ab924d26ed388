"""Makes a package's zip, and its entry in a catalog."""

import json
import re
import shutil
import stat
import time
import zipfile
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml
from filelock import FileLock
from packaging.utils import canonicalize_name

from dcc_bus import files
from dcc_bus.errors import BusError
from dcc_bus.urls import masked
from dcc_skills import pack_archive, pack_install
from dcc_skills.fields import snake_case
from dcc_skills.marketplace import catalog, layout, state
from dcc_skills.model import Skill
from dcc_skills.packs import Pack

Json = dict[str, Any]

_CLUTTER = (
    ".git .gitignore .gitattributes .gitmodules .github .gitlab-ci.yml .hg* .svn .bzr .jj .p4* __pycache__ *.pyc .venv "
    ".tox .*_cache .idea .vscode .ds_store thumbs.db *~ *.swp .*.lock marketplace.json"
)
_SECRETS = (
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


def is_digest(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{64}", pack_archive.bare_digest(text)))


def is_commit(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-fA-F]{40}", text))


def write_zip(folder: Path, target: Path) -> LeftOut:
    """The same files give the same bytes: no times or owners, one order, and no compressor, whose versions differ."""
    if not folder.is_dir():
        raise BusError("not-found", f"There is no folder {folder}.")
    left_out, size = LeftOut([], []), 0
    try:
        with zipfile.ZipFile(target, "w") as archive:
            for count, (name, path) in enumerate(_files(folder, "", left_out), 1):
                status = path.stat()
                pack_archive.check_totals(count, size := size + status.st_size)
                entry = zipfile.ZipInfo(name)
                entry.create_system = 3
                entry.external_attr = (stat.S_IFREG | (0o755 if status.st_mode & stat.S_IXUSR else 0o644)) << 16
                with path.open("rb") as source, archive.open(entry, "w") as copy:
                    shutil.copyfileobj(source, copy)
    except ValueError as error:
        raise BusError("invalid-params", f"{folder} is refused: {error}.") from None
    return left_out


def pack(folder: Path, out: str | None) -> Json:
    """`out` is a .zip or a folder. By default the zip lies beside `folder`."""
    with TemporaryDirectory() as work:
        facts, _ = _build(folder, Path(work))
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


def publish(folder: Path, file: Path, install: Json, overrides: Json) -> Json:
    """Add a package's entry to a catalog, or bring it up to date. Keys that we do not write stay."""
    with TemporaryDirectory() as work:
        facts, skills = _build(folder, Path(work))
    install = _checked(install, facts["sha256"])
    name = pack_install.folder_name(overrides.get("name") or facts["name"])
    file = file.expanduser().resolve()
    with FileLock(file.with_name(f".{file.name}.lock")):
        content = catalog.content_of(file) if file.exists() else b'{"schemaVersion": "1", "skills": []}'
        catalog.parse(content, str(file))
        root = catalog.document(content, str(file))
        key, listing = catalog.entry_list(root)
        for node in listing.children.values():  # Or 1.10 would be written back as 1.1.
            if (version := node.children.get("version")) and isinstance(version.value, float):
                node.value["version"] = version.written
        old = next((each for each in listing.value if each and canonicalize_name(str(each.get("name"))) == name), None)
        if old is None:
            listing.value.append({})
        entry = old or listing.value[-1]
        _revise(entry, facts["name"], skills, overrides)
        field = next(
            (each for each in ("install", "source") if each in entry), "source" if key == "skills" else "install"
        )
        roots = {each: value for each, value in (entry.get(field) or {}).items() if snake_case(each) == "skill_roots"}
        entry[field] = install | ({} if "skillRoots" in install else roots)
        catalog.parse(json.dumps(root.value).encode(), str(file))
        backup = _rewrite(file, root.value, content)
    return {"catalog": str(file), "action": "updated" if old else "created", "entry": entry, "backup": backup}


def _revise(entry: Json, name: str, skills: list[Skill], overrides: Json) -> None:
    """What the skills say replaces what the entry said. Where they are silent, it stays."""
    names, versions = [skill.name for skill in skills], {skill.version for skill in skills}
    said = {
        "name": name,
        "description": skills[0].description if len(skills) == 1 else None,
        "version": versions.pop() if len(versions) == 1 else None,
        "dcc": sorted({skill.dcc for skill in skills} - {"python"}),
        "tags": sorted({tag for skill in skills for tag in skill.tags}),
    }
    entry |= {field: value for field, value in said.items() if value} | overrides
    entry.setdefault("description", f"The skills {', '.join(names)}.")
    entry.setdefault("dcc", ["any"])
    if not said["version"] and "version" not in overrides:
        raise BusError("invalid-params", "The skills of this bundle differ in version. Give --version.")
    if needs := sorted({need for skill in skills for need in skill.depends}.difference(names)):
        entry["requires"] = (entry.get("requires") or {}) | {"skills": needs}
    if len(skills) > 1:
        entry["package"] = {"format": "skill-bundle", **(entry.get("package") or {}), "skills": names}


def _rewrite(file: Path, document: Json, before: bytes) -> str | None:
    """YAML's comments cannot be written back, so such a file gets a backup. Return its path."""
    is_yaml, backup = file.suffix.lower() != ".json" and not (file.exists() and before.lstrip()[:1] == b"{"), None
    if is_yaml and b"#" in before:
        backup = str(shutil.copy(file, file.with_name(f"{file.name}.{time.time_ns() // 1_000_000}.bak")))
    mode = stat.S_IMODE(file.stat().st_mode) if file.exists() else None
    state.write(file, yaml.safe_dump(document, sort_keys=False, allow_unicode=True) if is_yaml else document)
    if mode is not None:
        file.chmod(mode)
    return backup


def _build(folder: Path, work: Path) -> tuple[Json, list[Skill]]:
    """Make `package.zip`, and check it as an install would."""
    left_out = write_zip(folder, work / "package.zip")
    name = folder.resolve().name
    with pack_archive.opened(work / "package.zip", str(folder)) as archive:
        for path, entry in archive.files.items():
            with archive.zip.open(entry) as file:
                if found := _TOKEN.search(text := file.read(_SCANNED_BYTES)):
                    line = text.count(b"\n", 0, found.start()) + 1
                    raise ValueError(f"{path}:{line} holds what looks like an access token")
        paths = layout.unpack(archive, work / "files", name)
    skills = pack_install.lint(Pack(name, "", "any", "", str(work / "files"), paths, [], {"install_type": "zip"}))
    facts = {
        "name": skills[0].name if len(skills) == 1 else name,
        "sha256": archive.sha256,
        "files": len(archive.files),
    }
    return facts | {"left_out": left_out.clutter, "secrets_left_out": left_out.secrets}, skills


def _checked(install: Json, sha256: str) -> Json:
    if "***@" in masked(install["url"]):
        raise BusError("invalid-params", "--install-url holds a password, which every reader of the catalog would get.")
    if install["type"] == "git" and not is_commit(install.get("ref", "")):
        raise BusError("invalid-params", "--install-ref must be a full commit id of 40 hexadecimal digits.")
    if install["type"] == "zip" or "sha256" in install:
        if not is_digest(given := install.get("sha256", sha256)):
            raise BusError("invalid-params", "--sha256 must be 64 hexadecimal digits.")
        return install | {"sha256": pack_archive.bare_digest(given)}
    return install


def _files(folder: Path, prefix: str, left_out: LeftOut) -> Iterator[tuple[str, Path]]:
    if prefix.count("/") > pack_archive.MAX_DEPTH:
        raise ValueError(f"{prefix[:80]!r} lies more than {pack_archive.MAX_DEPTH} folders deep")
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        name, lowered = prefix + path.name, path.name.lower()
        if name == "dist" or any(fnmatchcase(lowered, pattern) for pattern in _CLUTTER.split()):
            left_out.clutter.append(name)
        elif any(fnmatchcase(lowered, pattern) for pattern in _SECRETS.split()):
            left_out.secrets.append(name)
        elif path.is_symlink() or not (path.is_dir() or path.is_file()):
            raise ValueError(f"{name!r} is a link, or not a regular file")
        elif path.is_dir():
            yield from _files(path, f"{name}/", left_out)
        else:
            with path.open("rb") as file:
                is_key = _PRIVATE_KEY.search(file.read(_SCANNED_BYTES))
            if is_key:
                left_out.secrets.append(name)
            else:
                yield name, path
