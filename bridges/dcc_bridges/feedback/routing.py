"""Which GitHub repository owns a finding. It reads local files only, and never guesses."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from dcc_bus.errors import BusError
from dcc_nodes.gateway.services.finding import Finding
from dcc_skills import discovery
from dcc_skills.manifest import read_skill
from dcc_skills.marketplace import catalog
from dcc_skills.model import SkillError

_REPOSITORY = re.compile(
    r"(?:https://github\.com/|git@github\.com:)([a-z0-9][a-z0-9-]{0,38}/(?!\.+(?:/|\Z))[\w.-]{1,100}?)"
    r"(?:\.git|/issues|/tree/\S+)?/?",
    re.IGNORECASE | re.ASCII,
)


class Route(NamedTuple):
    repo: str
    rationale: str
    catalog_sha256: str | None

    @property
    def issues_url(self) -> str:
        return f"https://github.com/{self.repo}/issues"


class _Claim(NamedTuple):
    rationale: str
    source: str
    addresses: dict[str, Any]  # By the field that gives each.


def route(finding: Finding, catalog_path: Path | None) -> Route:
    """A skill owns what went wrong in the `skill` phase, and the adapter owns the rest."""
    content = catalog.content_of(catalog_path) if catalog_path else None
    entries = [] if content is None else catalog.parse(content, str(catalog_path))
    if finding.phase == "skill":
        name, found, _ = (finding.tool_slug or "").rpartition(".")[2].partition("__")
        if not found:
            raise BusError("route-unknown", "In the phase `skill`, `tool_slug` must end in <skill>__<tool>.")
        owner, cure = f"the skill {name}", "Give its SKILL.md `links.repo`, or name a --catalog that lists it."
        listed = [entry for entry in entries if _plain(name) in map(_plain, (entry.name, *entry.skills))]
        claims = [*_from_catalog("catalog_skill", listed), *_from_skills(name, finding.dcc_type)]
    else:
        owner, cure = finding.adapter, "Name a --catalog with an entry of that `name`, whose `url` is its repository."
        listed = [entry for entry in entries if entry.name.lower() == finding.adapter.lower()]
        claims = [*_from_catalog("catalog_adapter", listed)]
    named = {
        _repository(address, f"`{field}` of {claim.source}"): claim
        for claim in claims
        for field, address in claim.addresses.items()
        if address
    }
    if not named:
        raise BusError("route-unknown", f"Nothing says which repository owns {owner}. {cure}")
    if len(named) > 1:
        told = ", ".join(f"{repo} ({claim.source})" for repo, claim in named.items())
        raise BusError("ambiguous", f"Several repositories claim {owner}: {told}. Mend the one that is wrong.")
    [(repo, claim)] = named.items()
    return Route(repo, claim.rationale, None if content is None else hashlib.sha256(content).hexdigest())


def _plain(skill: str) -> str:
    return skill.lower().replace("-", "_")


def _from_catalog(rationale: str, entries: list[catalog.Entry]) -> Iterator[_Claim]:
    for entry in entries:
        addresses = {"url": entry.url, "issues_url": entry.written.get("issues_url")}
        yield _Claim(rationale, f"the catalog's {entry.name}", addresses)


def _from_skills(name: str, dcc: str) -> Iterator[_Claim]:
    for folder in discovery.scan(discovery.search_paths(re.sub(r"[^a-z0-9_-]", "", dcc.lower()))):
        with suppress(SkillError):
            skill = read_skill(folder.source)
            if _plain(skill.name) == _plain(name) and isinstance(links := skill.metadata.get("links"), dict):
                addresses = {f"links.{key}": links.get(key) for key in ("repo", "repository", "issues")}
                yield _Claim("skill_metadata", folder.path, addresses)


def _repository(address: object, field: str) -> str:
    found = _REPOSITORY.fullmatch(str(address).strip())
    if found is None:
        raise BusError("route-unknown", f"{field} is not of the form https://github.com/<owner>/<repository>.")
    return found[1].lower()
