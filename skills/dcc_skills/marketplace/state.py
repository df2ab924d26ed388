"""The state files that dcc-mcp-core shares with us, and the one list of what is installed."""

import json
from pathlib import Path
from typing import Any

from dcc_bus import files
from dcc_bus.errors import BusError
from dcc_skills import packs
from dcc_skills.marketplace import catalog
from dcc_skills.packs import Pack

_ORIGIN = ("source_name", "source_url", "install_type", "install_url", "install_ref", "resolved_commit")


def installed(dcc: str | None = None) -> list[Pack]:
    """With `dcc`, those that it loads."""
    dcc = dcc and catalog.dcc_name(dcc)
    found = {(pack.name, pack.dcc): pack for pack in packs.installed(dcc)}
    for pack in foreign():
        if not dcc or pack.dcc in (dcc, "any"):
            found.setdefault((pack.name, pack.dcc), pack)
    return list(found.values())


def foreign() -> list[Pack]:
    """What dcc-mcp-core installed. A row's `path` is never trusted: its folder is looked for in ours.

    It puts a bundle's skills beside the other packages, and lists them in a folder under `.packages`.
    """
    rows, found = read(_file(), "packages", ("name", "dcc"))["packages"], []
    taken = {(row["dcc"], row["name"]) for row in rows}
    for row in rows:
        dcc, name = row["dcc"], row["name"]
        if not _is_one_name(dcc) or not _is_one_name(name):
            continue
        folder, skills = packs.marketplace_dir() / dcc / name, [f"../{name}"]
        if (listed := folder.parent / ".packages" / name / "installed-skills.json").is_file():
            names = filter(_is_one_name, map(str, read(listed, "skills", ())["skills"]))
            folder = listed.parent
            skills = [f"../../{each}" for each in names if each == name or (dcc, each) not in taken]
        if folder.is_dir():
            origin = {key: str(row.get(key) or "") for key in _ORIGIN} | {"installed_at_ms": row.get("installed_at_ms")}
            version = str(row.get("version") or "")
            found.append(Pack(catalog.canonical_name(name), version, dcc, "", str(folder), skills, [], origin))
    return found


def forget(pack: Pack, drafts: Path) -> None:
    content = read(_file(), "packages", ("name", "dcc"))
    kept = [row for row in content["packages"] if (row["name"], row["dcc"]) != (Path(pack.path).name, pack.dcc)]
    write(_file(), content | {"packages": kept}, drafts)


def read(path: Path, key: str, required: tuple[str, ...]) -> dict[str, Any]:
    """A file that holds a list of objects under `key`."""
    content = catalog.document(catalog.content_of(path), str(path)).value if path.exists() else None
    content = {} if content is None else content
    if not isinstance(content, dict) or not isinstance(content.setdefault(key, []), list):
        raise BusError("invalid-params", f"{path}: `{key}` must be a list.")
    for index, row in enumerate(content[key]):
        for field in required:
            if not isinstance(row, dict) or not isinstance(row.get(field), str):
                raise BusError("invalid-params", f"{path}: {key}[{index}]: `{field}` must be text.")
    return content


def write(path: Path, content: object, drafts: Path | None = None, mode: int = 0o666) -> None:
    """Replace a file in one step. Anything but text is written as JSON."""
    text = content if isinstance(content, str) else json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(path, drafts) as draft:
        files.create(draft, text.encode("utf-8", "backslashreplace"), mode, sync=True)


def _file() -> Path:
    return packs.marketplace_dir() / "installed.json"


def _is_one_name(name: str) -> bool:
    return name[:1] not in ("", ".") and not any(mark in name for mark in "/\\:\0")
