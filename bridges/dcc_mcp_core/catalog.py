"""Finding and reading skills without a server, by the search paths and the reader that hosts and the gateway use."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Iterable, NamedTuple

from dcc_bus.errors import BusError
from dcc_mcp_core._install import full_install
from dcc_mcp_core.registry import Json, ToolRegistry
from dcc_nodes.host.attach import absolute
from dcc_skills import discovery


def get_bundled_skills_dir() -> str:
    """The shipped skills that suit every application. Those for one application lie beside it."""
    return str(Path(discovery.__file__).with_name("library") / "any")


def get_bundled_skill_paths(include_bundled: bool = True) -> list[str]:
    return [get_bundled_skills_dir()] if include_bundled else []


class SkillSummary(NamedTuple):
    name: str
    description: str
    dcc: str
    tool_count: int
    loaded: bool


class SkillMetadata:
    """A `dcc_skills.model.Skill`, with the folder that it came from."""

    def __init__(self, skill: Any, skill_path: str) -> None:
        vars(self).update(vars(skill))
        self.skill, self.skill_path = skill, skill_path

    def __repr__(self) -> str:
        return f"SkillMetadata({self.skill.name!r}, {self.skill_path!r})"


class SkillScanner:
    def __init__(self) -> None:
        self.discovered_skills: list[str] = []

    def scan(
        self, extra_paths: Iterable[str] | None = None, dcc_name: str | None = None, force_refresh: bool = False
    ) -> list[str]:
        """Return the skills' folders. It always looks at the disk."""
        self.discovered_skills = [folder.path for folder in discovery.scan(_roots(extra_paths, dcc_name))]
        return self.discovered_skills


def scan_and_load(
    extra_paths: Iterable[str] | None = None, dcc_name: str | None = None
) -> tuple[list[SkillMetadata], list[str]]:
    """Return the skills, each after those it depends on, and the folders that cannot be read.

    A missing dependency, or a cycle, raises `ValueError`.
    """
    search = Found(discovery.scan(_roots(extra_paths, dcc_name)), dcc_name)
    return search.in_order(search.skills), search.skipped


def scan_and_load_lenient(
    extra_paths: Iterable[str] | None = None, dcc_name: str | None = None
) -> tuple[list[SkillMetadata], list[str]]:
    """As `scan_and_load`, but a skill whose dependencies cannot be met is skipped."""
    search, usable = Found(discovery.scan(_roots(extra_paths, dcc_name)), dcc_name), []
    for name, found in search.skills.items():
        try:
            search.in_order([name])
        except ValueError:
            search.skipped.append(found.skill_path)
        else:
            usable.append(name)
    return search.in_order(usable), search.skipped


def _roots(extra_paths: Iterable[str] | None, dcc_name: str | None) -> list[str]:
    return discovery.search_paths(dcc_name or "python", absolute(extra_paths or ()))


class Found:
    """What a host of this application would offer from these folders. With no application, that of any."""

    def __init__(self, folders: list[discovery.Folder], dcc: str | None) -> None:
        with full_install("Reading skills in this process"):
            from dcc_nodes.gateway.skills.catalog import Toolset
            from dcc_skills.manifest import read_skill
            from dcc_skills.model import SkillError
        self.skipped: list[str] = []
        read = {}
        for folder in folders:
            try:
                read[folder.path] = read_skill(folder.source)
            except SkillError:
                self.skipped.append(folder.path)
        entries = [(path, skill if dcc else replace(skill, dcc="any", products=())) for path, skill in read.items()]
        self._toolset = Toolset((dcc or "").lower(), entries)
        self.skills = {name: SkillMetadata(read[path], path) for name, path in self._toolset.digests.items() if path}

    def in_order(self, names: Iterable[str]) -> list[SkillMetadata]:
        toolset = self._toolset
        try:
            needed = [each.name for name in names for each in toolset.with_dependencies(toolset.skills[name])]
        except BusError as error:
            raise ValueError(error.message) from None
        return [self.skills[name] for name in dict.fromkeys(needed) if name in self.skills]


class SkillCatalog:
    """Given a registry, it loads skills into that, and a server of the registry serves them."""

    def __init__(self, registry: ToolRegistry | SkillScanner | None = None) -> None:
        self.registry = registry if isinstance(registry, ToolRegistry) else ToolRegistry()
        self._answers_yes_or_no = not isinstance(registry, ToolRegistry)
        self._roots: list[str] = []
        self._found = Found([], None)

    def discover(self, extra_paths: Iterable[str] | None = None, dcc_name: str | None = None) -> int:
        """Return how many skills are new."""
        return self.read(_roots(extra_paths, dcc_name), dcc_name)

    def read(self, roots: list[str], dcc_name: str | None) -> int:
        """As `discover`, in these folders alone."""
        self._roots = list(dict.fromkeys([*roots, *self._roots]))
        before, self._found = self._found, Found(discovery.scan(self._roots), dcc_name)
        return len(self._found.skills.keys() - before.skills.keys())

    def load_skill(self, skill_name: str) -> list[str] | bool:
        """Return its tools' names, or raise `ValueError`. Made from a scanner, the catalog returns True or False."""
        try:
            if skill_name not in self._found.skills:
                raise ValueError(f"No skill {skill_name!r} has been discovered.")
            needed = self._found.in_order([skill_name])
        except ValueError:
            if self._answers_yes_or_no:
                return False
            raise
        for found in needed:
            skill = found.skill
            self.registry.skill_folders[skill.name] = found.skill_path
            for tool in skill.tools:
                about = {"tags": tool.tags, "dcc": skill.dcc, "version": skill.version, "skill_name": skill.name}
                self.registry.register(tool.name, tool.description, input_schema=tool.input_schema, **about)
        return self._answers_yes_or_no or [tool.name for tool in needed[-1].skill.tools]

    def unload_skill(self, skill_name: str) -> int:
        """Return how many tools were removed."""
        tools = [tool for tool in self.registry.list_actions() if tool.get("skill_name") == skill_name]
        for tool in tools:
            self.registry.unregister(tool["name"], tool["dcc"])
        self.registry.skill_folders.pop(skill_name, None)
        return len(tools)

    def is_loaded(self, skill_name: str) -> bool:
        return skill_name in self.registry.skill_folders

    def loaded_count(self) -> int:
        return len(self.registry.skill_folders)

    def get_skill(self, skill_name: str) -> SkillMetadata | None:
        return self._found.skills.get(skill_name)

    def get_skill_info(self, skill_name: str) -> Json | None:
        found = self.get_skill(skill_name)
        if found is None:
            return None
        return {**asdict(found.skill), "skill_path": found.skill_path}

    def list_skills(self, status: str | None = None) -> list[SkillSummary]:
        skills = (found.skill for found in self._found.skills.values())
        return with_status(map(self._summary, skills), status)

    def search_skills(self, query: str | None = None, *, limit: int = 25) -> list[SkillSummary]:
        from dcc_skills.search import Index, skill_document

        skills = [found.skill for found in self._found.skills.values()]
        _, matches = Index(list(map(skill_document, skills))).search(query or "", limit=limit)
        return [self._summary(skills[match.position]) for match in matches]

    def _summary(self, skill: Any) -> SkillSummary:
        return SkillSummary(skill.name, skill.description, skill.dcc, len(skill.tools), self.is_loaded(skill.name))


def with_status(skills: Iterable[SkillSummary], status: str | None) -> list[SkillSummary]:
    if status not in (None, "all", "loaded", "unloaded"):
        raise ValueError(f"A status is 'all', 'loaded' or 'unloaded', not {status!r}.")
    return sorted(skill for skill in skills if status != ("unloaded" if skill.loaded else "loaded"))
