"""Reads a marketplace catalog or an adapter catalog, in JSON or YAML. Unknown keys are ignored."""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from dcc_bus.errors import BusError
from dcc_skills.document import Node, from_data, from_yaml, unique_keys
from dcc_skills.fields import Fields
from dcc_skills.model import SkillError

MAX_BYTES = 32 << 20
MAX_ENTRIES = 50_000
MAX_VALUES = 2_000_000
LIST_KEYS = ("entries", "items", "skills")
REQUIREMENTS = ("env", "bins", "python", "skills")

_SEPARATORS = re.compile("[-_.]+")


class Install(NamedTuple):
    """Where an entry's files are. Whether they are pinned well enough is judged when it is installed."""

    type: str
    url: str = ""
    ref: str = ""
    sha256: str = ""
    skill_roots: tuple[str, ...] = ()


class Entry(NamedTuple):
    name: str
    description: str
    version: str
    url: str
    dcc: tuple[str, ...]  # In lower case, with the `targets` of kind `dcc`.
    tags: tuple[str, ...]
    category: str
    install: Install | None
    requires: dict[str, tuple[str, ...]]
    min_core_version: str
    skills: tuple[str, ...]  # Of `package`.
    installation: str  # Of `policy`.
    written: dict[str, Any]  # The whole entry, as the catalog has it.


def read(path: str | Path) -> list[Entry]:
    return parse(content_of(Path(path)), str(path))


def content_of(path: Path) -> bytes:
    if not path.is_file():
        raise BusError("not-found", f"There is no catalog file {path}.")
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def parse(content: bytes, origin: str) -> list[Entry]:
    """Any flaw is a BusError that names `origin` and the field."""
    root = document(content, origin)
    with naming():
        key, listing = entry_list(root)
    entries = []
    for index, node in listing.children.items():
        try:
            entries += [] if node.value is None else [_entry(node)]
        except SkillError:
            with naming(f"{key}[{index}]"):
                raise
    return entries


def document(content: bytes, origin: str) -> Node:
    try:
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
        text = content.decode(json.detect_encoding(content))
        if text.lstrip().startswith("<"):
            raise ValueError("it is a web page or XML, not JSON or YAML")
        is_json = text.lstrip().startswith(("{", "[")) or (origin.lower().endswith(".json") and text.strip())
        with naming():
            if not is_json:
                return from_yaml(text, origin, max_values=MAX_VALUES)
            return from_data(json.loads(text, object_pairs_hook=unique_keys, parse_float=_Decimal), origin)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BusError("invalid-params", f"{origin}:{line}: this is not UTF-8. Save the file as UTF-8.") from None
    except json.JSONDecodeError as error:
        found = error.doc[error.pos :].partition("\n")[0][:30]
        cause = f"invalid JSON: {error.msg}, at {found!r}. JSON has no comments, and no comma after a last item"
        raise BusError("invalid-params", f"{origin}:{error.lineno}: {cause}.") from None
    except (ValueError, RecursionError) as error:
        raise BusError("invalid-params", f"{origin} cannot be read: {error}.") from None


def entry_list(root: Node) -> tuple[str, Node]:
    fields = Fields(root, "a catalog")
    keys = [key for key in LIST_KEYS if key in fields.nodes]
    if len(keys) != 1:
        raise root.error("a catalog has its list under exactly one of `entries`, `items` and `skills`")
    listing = fields.nodes[keys[0]]
    if not isinstance(listing.value, list) or len(listing.value) > MAX_ENTRIES:
        raise listing.error(f"`{keys[0]}` must be a list of at most {MAX_ENTRIES} entries")
    return keys[0], listing


@contextmanager
def naming(field: str = "") -> Iterator[None]:
    try:
        yield
    except SkillError as error:
        problem = error.problem
        place = f"{problem.file}:{problem.line}" if problem.line else problem.file
        raise BusError("invalid-params", ": ".join(filter(None, (place, field, problem.message))) + ".") from None


@lru_cache(maxsize=256)
def dcc_name(text: str) -> str:
    name = re.sub(r"^3ds[ _-]?max$", "3dsmax", _keyword(text))
    return "any" if name == "all" else name


def canonical_name(name: str) -> str:
    """As PEP 503 has it. Importing `packaging.utils` for this would be a twentieth of a search."""
    return _SEPARATORS.sub("-", name).lower()


def is_commit(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-fA-F]{40}", text))


@lru_cache(maxsize=256)
def _keyword(text: str) -> str:
    """Full-width letters and a final period are slips of typing."""
    return unicodedata.normalize("NFKC", text).strip().lower().removesuffix(".")


class _Decimal(float):
    """The version 1.10 is not 1.1."""

    def __init__(self, written: str) -> None:
        self._written = written

    def __str__(self) -> str:
        return self._written


def _entry(node: Node) -> Entry:
    fields = Fields(node, "an entry")
    name, description = fields.text("name"), fields.text("description")
    if not (name and description):
        raise node.error(f"`{'description' if name else 'name'}` is missing")
    hosts = [*fields.names("dcc")]
    if targets := _mappings(fields, "targets", "an item of `targets`"):
        hosts += [target.text("id") for target in targets if target.text("kind").lower() == "dcc"]
        hosts = hosts or [target.text("id") for target in targets]  # What is for Word alone is not for every DCC.
    requires, package = Fields(fields.get("requires"), "`requires`"), Fields(fields.get("package"), "`package`")
    return Entry(
        name=name,
        description=description,
        version=fields.text("version"),
        url=fields.text("url"),
        dcc=tuple(dict.fromkeys(map(dcc_name, filter(None, hosts)))),
        tags=fields.names("tags"),
        category=fields.text("category"),
        install=_install(fields, package),
        requires={kind: requires.names(kind) for kind in REQUIREMENTS},
        min_core_version=fields.text("min_core_version"),
        skills=package.names("skills"),
        installation=Fields(fields.get("policy"), "`policy`").text("installation").lower() or "available",
        written=node.value,
    )


def _install(entry: Fields, package: Fields) -> Install | None:
    key = "install" if entry.get("install") else "source"
    if not (node := entry.get(key)):
        return None
    fields = Fields(node, f"`{key}`")
    if not fields.text("type"):
        raise node.error(f"`{key}.type` is missing")
    components = _mappings(package, "components", "a component")
    roots = fields.names("skill_roots") or [part.text("root") for part in components if part.text("kind") == "skill"]
    kind, url, ref, sha256 = map(fields.text, ("type", "url", "ref", "sha256"))
    return Install(_keyword(kind), url, ref, sha256, tuple(filter(None, roots)))


def _mappings(fields: Fields, key: str, what: str) -> list[Fields]:
    node = fields.get(key)
    if node and not isinstance(node.value, list):
        raise node.error(f"`{key}` must be a list")
    return [Fields(item, what) for item in node.children.values()] if node else []
