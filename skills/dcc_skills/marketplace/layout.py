"""Finds the skills in a package's archive: one skill, a bundle of them, or an agent plug-in."""

import re
from pathlib import Path, PurePosixPath

from dcc_skills.marketplace.pack_archive import TOP, Archive, outermost

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def unpack(archive: Archive, folder: Path, name: str, skill_roots: tuple[str, ...] = ()) -> list[str]:
    """Unpack into `folder/name`, and return the skills' folders relative to `folder`."""
    archive.files = {path: entry for path, entry in archive.files.items() if path.parts[0] != "__MACOSX"}
    roots = [PurePosixPath(root.replace("\\", "/")) for root in skill_roots]
    roots = [root.parent if root.name.lower() == "skill.md" else root for root in roots]
    base = _wrapper(archive, roots)
    folders = {path.relative_to(base) for path in archive.skill_folders()}
    if not roots:
        folders = {path for path in folders if not any(part[0] == "." or part == "node_modules" for part in path.parts)}
        is_plugin = TOP not in folders and any(path.parts[0] == "skills" for path in folders)
        roots = [PurePosixPath("skills") if is_plugin else TOP]
    skills = []
    for root in roots:
        found = outermost({path for path in folders if path.is_relative_to(root)})
        if not found:
            raise ValueError(f"it has no SKILL.md in `{root}` of `skillRoots`" if skill_roots else "it has no SKILL.md")
        skills += found
    archive.unpack(folder / name, base)
    _require_whole(folder / name, skills)
    return [str(name / skill) for skill in dict.fromkeys(skills)]


def _require_whole(package: Path, skills: list[PurePosixPath]) -> None:
    """A commit, and a zip of one, holds only stand-ins for submodules and for files in Git LFS."""
    cure = "which is never fetched. Publish a checkout with `marketplace pack`"
    modules = package / ".gitmodules"
    listed = modules.read_text("utf-8", "replace") if modules.is_file() else ""
    for path in re.findall(r'^\s*path\s*=\s*"?([^"\n]*[^"\s])', listed, re.MULTILINE):
        if any(map(PurePosixPath(path).is_relative_to, skills)) and not any((package / path).glob("*")):
            raise ValueError(f"its `{path}` is a submodule, {cure}")
    for file in (file for skill in skills for file in (package / skill).rglob("*")):
        if file.is_file() and file.stat().st_size < 1024 and file.read_bytes().startswith(_LFS_POINTER):
            raise ValueError(f"its `{file.relative_to(package).as_posix()}` is in Git LFS, {cure}")


def _wrapper(archive: Archive, roots: list[PurePosixPath]) -> PurePosixPath:
    """The one folder that GitHub and file managers put around all that they zip."""
    tops = {path.parts[0] if len(path.parts) > 1 else "" for path in archive.files}
    if len(tops) != 1:
        return TOP
    top = PurePosixPath(tops.pop())
    is_meant = all(any(path.is_relative_to(top / root) for path in archive.files) for root in roots)
    return top if is_meant else TOP
