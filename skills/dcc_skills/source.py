"""A skill's files as a node announced them. Nothing here touches a disk: the node may be on another machine."""

from __future__ import annotations

import codecs
import posixpath
from typing import Any

import msgspec

from dcc_skills.discovery import MAX_ENTRIES, MAX_FILE_BYTES, MAX_SCRIPT_BYTES, MAX_SKILL_BYTES
from dcc_skills.document import Node, from_yaml
from dcc_skills.fields import text_of
from dcc_skills.model import Problem, SkillError
from dcc_skills.script import Script

SCRIPT_SUFFIXES = (".py", ".mel", ".ms", ".bat", ".cmd", ".sh", ".bash", ".ps1", ".vbs", ".js", ".jsx", ".ts")


class _Announced(msgspec.Struct):
    folder: str
    files: dict[str, bytes]
    listing: list[str]
    refused: dict[str, str] = {}
    broken: dict[str, tuple[int | None, str]] = {}  # Scripts whose last good version the node has sent instead.


class Source:
    def __init__(self, source: dict[str, Any]) -> None:
        try:
            announced = msgspec.convert(source, _Announced, builtin_types=[bytes])
        except (msgspec.ValidationError, UnicodeError) as error:
            raise _malformed(str(error)) from None
        self.folder, self.refused, self._files = announced.folder, announced.refused, announced.files
        self.listing = dict.fromkeys(sorted({*announced.listing, *announced.files}))
        sizes = [len(content) for content in self._files.values()]
        if max(sizes, default=0) > MAX_FILE_BYTES or sum(sizes) > MAX_SKILL_BYTES or len(self.listing) > MAX_ENTRIES:
            raise _malformed("it holds too many files, or too large a one")
        self._by_lower_case = {path.lower(): path for path in reversed(self.listing)}
        self._documents: dict[str, Node] = {}
        self._parsed: dict[str, Script | None] = {}
        self.validators: dict[bytes, Any] = {}  # Of the schemas that have been checked, by their JSON.
        self.script_problems = [Problem(path, *fault) for path, fault in announced.broken.items()]
        self.scripts: dict[str, str] = {}  # By `script_key`. Of two with one stem, Python wins.
        for path in sorted(self.listing, key=lambda path: not path.lower().endswith(".py")):
            folder, _, name = path.rpartition("/")
            if folder.lower() == "scripts" and name.lower().endswith(SCRIPT_SUFFIXES) and name != "__init__.py":
                self.scripts.setdefault(script_key(posixpath.splitext(name)[0]), path)

    def find(self, path: str) -> str | None:
        """A file's true name. Skills written on Windows or macOS work there with any case, so they must here."""
        return path if path in self.listing else self._by_lower_case.get(path.lower())

    def relative(self, reference: Node, base: str = "") -> str:
        """The path that a manifest names, from the skill's folder."""
        written = text_of(reference, "a path")
        path = posixpath.normpath(posixpath.join(base, written.replace("\\", "/")))
        if path.split("/")[0] in ("", "..") or written[1:2] == ":":
            raise reference.error(f"`{written}` leaves the skill; give a relative path inside its folder")
        return path

    def locate(self, reference: Node, base: str = "") -> str:
        """The file that a manifest names, which must exist."""
        path = self.relative(reference, base)
        if found := self.find(path):
            return found
        for name, reason in self.refused.items():
            if f"{path}/".lower().startswith(f"{name}/".lower()):
                raise reference.error(f"`{name}` {reason}")
        raise reference.error(f"`{path}` is not a file of the skill")

    def text(self, path: str) -> str:
        if path not in self._files:
            raise _malformed(f"it lacks the content of {path}")
        try:
            text = self._files[path].removeprefix(codecs.BOM_UTF8).decode()
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise SkillError(Problem(path, line, "is not UTF-8 text; save it as UTF-8")) from None
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    def document(self, path: str) -> Node:
        if path not in self._documents:
            self._documents[path] = from_yaml(self.text(path), path)
        return self._documents[path]

    def python(self, path: str) -> Script | None:
        """A parsed script, if it was sent. One that fails here may still suit the host's own version of Python."""
        if path not in self._parsed:
            self._parsed[path] = None
            if path.lower().endswith(".py") and path in self._files and len(self._files[path]) <= MAX_SCRIPT_BYTES:
                try:
                    self._parsed[path] = Script(self._files[path])
                except SyntaxError as error:
                    self.script_problems.append(Problem(path, error.lineno, f"invalid Python: {error.msg}"))
        return self._parsed[path]

    def follow(self, node: Node | None) -> Node | None:
        """The YAML file that `node` names, or `node` itself if it holds its content inline."""
        if node is None or not isinstance(node.value, str):
            return node
        path = self.locate(node)
        if not is_yaml(path):
            raise node.error(f"`{path}` must be a .yaml or .yml file")
        document = self.document(path)
        if document.value is None:
            raise document.error("is empty")
        return document


def script_key(stem: str) -> str:
    return stem.lower().replace("-", "_")


def is_yaml(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml"))


def _malformed(cause: str) -> SkillError:
    return SkillError(Problem("SKILL.md", None, f"the node sent a malformed skill: {cause}"))
