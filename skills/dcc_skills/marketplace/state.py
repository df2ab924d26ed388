"""The state files that dcc-mcp-core shares with us, and the one list of what is installed."""

import json
import os
import secrets
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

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
    """What dcc-mcp-core installed. A row's `path` is never trusted: its folder is looked for in ours."""
    found = []
    for row in read(_file(), "packages", ("name", "dcc"))["packages"]:
        folder = packs.marketplace_dir() / row["dcc"] / row["name"]
        if all(map(_is_one_name, (row["dcc"], row["name"]))) and folder.is_dir():
            origin = {key: str(row.get(key) or "") for key in _ORIGIN} | {"installed_at_ms": row.get("installed_at_ms")}
            name, version = canonicalize_name(row["name"]), str(row.get("version") or "")
            found.append(Pack(name, version, row["dcc"], "", str(folder), [], [], origin))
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
    draft = (drafts or path.parent) / f".{path.name}.{secrets.token_hex(4)}"
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(text.encode("utf-8", "backslashreplace"))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _file() -> Path:
    return packs.marketplace_dir() / "installed.json"


def _is_one_name(name: str) -> bool:
    return name[:1] not in ("", ".") and not any(mark in name for mark in "/\\:\0")
