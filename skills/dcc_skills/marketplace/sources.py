"""Which catalogs there are, and what they offer together."""

import io
import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urljoin

from dcc_bus import launch
from dcc_bus.errors import BusError
from dcc_bus.home import home_dir
from dcc_bus.urls import masked
from dcc_skills.marketplace import catalog
from dcc_skills.marketplace.catalog import Entry, canonical_name
from dcc_skills.marketplace.transfer import download, is_remote, is_web, local_path, require_privacy

_ON_GITHUB = "https://raw.githubusercontent.com/{}/main/marketplace.json"
PUBLIC = _ON_GITHUB.format("dcc-mcp/marketplace")


class Source(NamedTuple):
    name: str
    url: str  # An address, which may hold a password, or an absolute path.
    origin: str  # explicit, environment, configured or built-in.

    def row(self) -> dict[str, Any]:
        return {"name": masked(self.name), "url": masked(self.url), "origin": self.origin}

    def read(self) -> tuple[str, bytes]:
        """Its address as it may be shown, and its content."""
        if not is_web(self.url):
            return self.url, catalog.content_of(Path(self.url))
        require_privacy(self.url, "change the hashes")
        content = io.BytesIO()
        download(self.url, content, catalog.MAX_BYTES)
        return masked(self.url), content.getvalue()

    def resolve(self, url: str) -> str:
        """An entry's `url` as an address or an absolute path. A web server's catalog reaches no file of the user's."""
        if is_remote(url):
            return url
        if not is_web(self.url):
            return str(Path(self.url).parent / local_path(url))
        if re.match(r"[\w+.-]+:|[-\\~]", url) or not is_web(joined := urljoin(self.url, url)):
            raise BusError("invalid-params", f"A remote catalog cannot install from the `url` {masked(url)!r}.")
        return joined


class Offer(NamedTuple):
    entry: Entry
    source: Source

    def details(self) -> dict[str, Any]:
        return {"entry": _without_secrets(self.entry.written), "source": self.source.row()}


def named(text: str, origin: str = "explicit") -> Source:
    """A file, a folder with a marketplace.json, an address, or a GitHub `owner/repo`."""
    text = text.strip()
    if not text:
        raise BusError("invalid-params", "The `source` is empty.")
    if is_web(text):
        return Source(masked(text), text, origin)
    if is_github_name(text):
        return Source(text, _ON_GITHUB.format(text), origin)
    path = Path(os.path.abspath(local_path(text)))
    path = path / "marketplace.json" if path.is_dir() else path
    return Source(str(path), str(path), origin)


def is_github_name(text: str) -> bool:
    """A mistyped path must not turn into a request to GitHub."""
    looks_local = text.lower().endswith((".json", ".yml", ".yaml")) or os.path.exists(text.partition("/")[0])
    return bool(re.fullmatch(r"\w[\w-]*/\w[\w.-]*", text)) and not looks_local


def known(public: bool = True) -> list[Source]:
    """In order of precedence. The public one is last, so that nobody can publish over a studio's name."""
    listed = os.environ.get("DCC_MCP_MARKETPLACE_SOURCES", "").split(",")
    found = [named(text, "environment") for text in listed if text.strip()]
    for row in _saved()["sources"]:
        source = named(row["url"], "configured")
        found.append(source._replace(name=str(row.get("name") or source.name)))
    if not launch.is_set("DCC_MCP_MARKETPLACE_NO_DEFAULT_SOURCES"):
        found.append(Source("dcc-mcp/marketplace", PUBLIC, "built-in"))
    unique: dict[str, Source] = {}
    for source in sorted(found, key=lambda source: source.url == PUBLIC):
        unique.setdefault(source.url, source)
    return [source for source in unique.values() if public or source.url != PUBLIC]


def chosen(explicit: Iterable[str] | None) -> list[Source]:
    return list(map(named, explicit or ())) or known()


def add(text: str) -> tuple[Source, int]:
    """Return the source and the number of its entries. One that cannot be read is not added."""
    source = named(text, "configured")
    count = len(entries(source))
    _save(source.url, [{"name": source.name, "url": source.url}])
    return source, count


def remove(text: str) -> Source:
    saved = [named(row["url"], "configured")._replace(name=row.get("name")) for row in _saved()["sources"]]
    for source in saved:
        if text in (source.name, masked(source.url)) or named(text).url == source.url:
            _save(source.url, [])
            return source._replace(name=str(source.name or source.url))
    raise BusError("not-found", f"{masked(text)} is not in {_file()}.")


def entries(source: Source) -> tuple[Entry, ...]:
    return _parsed(*source.read())


class Market:
    """The offers of some sources. Of two with one name, the earlier wins. Each source is read when it is needed."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        self.problems: list[str] = []  # Of the sources that `search` had to leave out.
        self._read: dict[Source, dict[str, Offer]] = {}

    def offers(self, source: Source) -> dict[str, Offer]:
        if source not in self._read:
            found: dict[str, Offer] = {}
            for entry in entries(source):
                found.setdefault(canonical_name(entry.name), Offer(entry, source))
            self._read[source] = found
        return self._read[source]

    def find(self, name: str, or_skill: bool = False) -> Offer:
        """A source that cannot be read is an error here: a later one might offer something else by that name."""
        for offers in map(self.offers, self.sources):
            if offer := offers.get(canonical_name(name)):
                return offer
            for offer in offers.values() if or_skill else ():
                if name in offer.entry.skills:
                    return offer
        read = ", ".join(masked(source.url) for source in self.sources) or "none; see `marketplace add`"
        raise BusError("not-found", f"No catalog offers {name}. Sources: {read}.")

    def search(self, query: str, dcc: str | None = None, limit: int = 25) -> dict[str, Any]:
        from dcc_skills.marketplace import listing

        catalogs, errors = [], []
        for source in self.sources:
            try:
                catalogs.append(source.read())
            except BusError as error:
                errors.append(error)
        listed = listing.of(tuple(catalogs))
        self.problems = [error.message for error in errors] + listed.flaws
        if self.problems and len(self.problems) == len(self.sources):
            raise BusError(errors[0].kind if errors else "invalid-params", "\n".join(self.problems))
        return listed.search(query, dcc, limit) | {"problems": self.problems}


@lru_cache(maxsize=8)  # The admin page looks for updates each minute.
def _parsed(origin: str, content: bytes) -> tuple[Entry, ...]:
    return tuple(catalog.parse(content, origin))


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_secrets, value))
    return masked(value) if isinstance(value, str) else value


def _file() -> Path:
    path = os.environ.get("DCC_MCP_MARKETPLACE_SOURCES_FILE", "").strip()
    return Path(path).expanduser() if path else home_dir() / "marketplace" / "sources.json"


def _saved() -> dict[str, Any]:
    from dcc_skills.marketplace import state  # A search of a named source does without.

    return state.read(_file(), "sources", ("url",))


def _save(url: str, rows: list[dict[str, str]]) -> None:
    """Put `rows` where the source `url` stands, or else last. The file is private: an address may hold a password."""
    from dcc_skills.marketplace import pack_install, state  # A search is spared its imports.

    with pack_install.changing():
        content = _saved()
        urls = [named(row["url"]).url for row in content["sources"]]
        at = urls.index(url) if url in urls else len(urls)
        content["sources"][at : at + 1] = rows
        state.write(_file().resolve(), content, mode=0o600)
