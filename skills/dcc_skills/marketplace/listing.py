"""The entries of some catalogs, ready to search. It is kept on disk for as long as their bytes stay the same."""

import hashlib
import pickle
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import dcc_skills
from dcc_bus import files
from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir
from dcc_skills.marketplace import catalog
from dcc_skills.model import Skill
from dcc_skills.search import Index, skill_document

Catalogs = tuple[tuple[str, bytes], ...]  # Each one's masked address and its content.

_CODE = ("*.py", "marketplace/*.py", "search/*.*")  # An index that other code made is not used.


class Listing(NamedTuple):
    rows: list[dict[str, Any]]
    ranking: Index
    flaws: list[str]  # One for each catalog that is left out.

    def search(self, query: str, dcc: str | None, limit: int) -> dict[str, Any]:
        among = None
        if dcc:
            hosts = {catalog.dcc_name(dcc), "any"}
            among = [at for at, row in enumerate(self.rows) if not row["dcc"] or not hosts.isdisjoint(row["dcc"])]
        total, matches = self.ranking.search(query, among=among, limit=limit)
        return {"total": total, "hits": [self.rows[match.position] for match in matches]}


@lru_cache(maxsize=1)  # For the admin page's next search.
def of(catalogs: Catalogs) -> Listing:
    paths = sorted(path for part in _CODE for path in Path(dcc_skills.__file__).parent.glob(part))
    code = [(status.st_mtime_ns, status.st_size) for status in map(Path.stat, paths)]
    hashes = [(origin, hashlib.sha256(content).digest()) for origin, content in catalogs]
    key = hashlib.sha256(repr((code, hashes)).encode()).digest()
    # A pickle is code, so it lies where only the user can write. One that is damaged is made again.
    with suppress(Exception), _file().open("rb") as file:
        if file.read(len(key)) == key:
            return Listing(*pickle.load(file))
    made = _build(catalogs)
    with suppress(OSError), files.replacing(_file()) as draft:
        files.create(draft, key + pickle.dumps(made), 0o600)
    return made


def _build(catalogs: Catalogs) -> Listing:
    rows: dict[str, dict[str, Any]] = {}
    documents, flaws = [], []
    for origin, content in catalogs:
        try:
            entries = catalog.parse(content, origin)
        except BusError as error:
            flaws.append(error.message)
            continue
        for entry in entries:
            if (name := catalog.canonical_name(entry.name)) not in rows:
                fields = {key: getattr(entry, key) for key in ("name", "version", "description", "category")}
                rows[name] = fields | {"dcc": list(entry.dcc), "tags": list(entry.tags), "source": origin}
                tags = (*entry.tags, entry.category, *entry.skills)
                skill = Skill(entry.name, entry.description, dcc=" ".join(entry.dcc), tags=tags)
                documents.append(skill_document(skill))
    return Listing(list(rows.values()), Index(documents), flaws)


def _file() -> Path:
    return daemon_dir() / "marketplace.index"
