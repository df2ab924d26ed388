"""Writes a package's entry into a catalog."""

import json
import shutil
import stat
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from filelock import FileLock

from dcc_bus.errors import BusError
from dcc_bus.urls import masked
from dcc_skills.fields import snake_case
from dcc_skills.marketplace import catalog, pack_archive, pack_install, state, zipping
from dcc_skills.marketplace.catalog import canonical_name
from dcc_skills.model import Skill

Json = dict[str, Any]


def publish(folder: Path, file: Path, install: Json, overrides: Json) -> Json:
    """Add a package's entry to a catalog, or bring it up to date. Keys that we do not write stay."""
    with TemporaryDirectory() as work:
        facts, skills = zipping.build(folder, Path(work))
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
        old = next((each for each in listing.value if each and canonical_name(str(each.get("name"))) == name), None)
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


def _checked(install: Json, sha256: str) -> Json:
    if "***@" in masked(install["url"]):
        raise BusError("invalid-params", "--install-url holds a password, which every reader of the catalog would get.")
    if install["type"] == "git" and not catalog.is_commit(install.get("ref", "")):
        raise BusError("invalid-params", "--install-ref must be a full commit id of 40 hexadecimal digits.")
    if install["type"] == "zip" or "sha256" in install:
        if not pack_archive.is_digest(given := install.get("sha256", sha256)):
            raise BusError("invalid-params", "--sha256 must be 64 hexadecimal digits.")
        return install | {"sha256": pack_archive.bare_digest(given)}
    return install
