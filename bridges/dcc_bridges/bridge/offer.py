"""What a bridge announces, and what it does for each thing that it has announced."""

from __future__ import annotations

import logging
import re
from collections.abc import Awaitable, Callable, Container
from typing import Any

from dcc_bridges.bridge.exchange import Exchange, Json
from dcc_bus import wire
from dcc_bus.errors import BusError
from dcc_nodes.gateway.calls.own_tools import OWN_SKILL
from dcc_skills.discovery import digest_of
from dcc_skills.document import from_data
from dcc_skills.model import SkillError

log = logging.getLogger(__name__)

MAX_TOOLS = 1000
MAX_TOOLS_BYTES = 16 << 20

Action = Callable[[Json, Exchange], Awaitable[Any]]  # Given the arguments, it returns the output.

_TAKEN_NAMES = {tool.name for tool in OWN_SKILL.tools}


class Offer:
    def __init__(self, dcc: str) -> None:
        self.dcc = dcc
        self.tools: list[Json] = []
        self.skills: list[Json] = []
        self.sources: dict[str, Json] = {}  # By digest.
        self.actions: dict[tuple[str, str], Action] = {}  # By skill folder, if any, and name.
        self.files: dict[tuple[str, str], Action] = {}  # By skill folder and path. Each returns bytes.
        self._bytes = 0

    def add_tool(self, entry: Json, action: Action) -> None:
        """`entry` has the keys of tools.yaml. The gateway judges them, and reports a mistake as a skill's problem."""
        name = entry["name"].strip()
        name = f"{self.dcc}__{name}" if name in _TAKEN_NAMES else name
        try:
            packed = wire.pack(from_data(entry | {"name": name}, "tools").value, str)
        except SkillError as error:
            log.warning("The tool %.100r is left out: %s", name, error)
            return
        self._bytes += len(packed)
        if len(self.tools) >= MAX_TOOLS or self._bytes > MAX_TOOLS_BYTES:
            limit = f"{MAX_TOOLS} tools, described in {MAX_TOOLS_BYTES >> 20} MiB"
            raise BusError("backend-error", f"A bridge offers at most {limit}.")
        self.tools.append(wire.unpack(packed))
        self.actions.setdefault(("", name), action)

    def add_skill(self, folder: str, source: Json, actions: dict[str, Action], files: dict[str, Action]) -> None:
        """`source` is as in docs/protocol.md, and `actions` are by the name under which each tool is called."""
        digest = digest_of(source)
        self.skills.append({"path": folder, "digest": digest})
        self.sources[digest] = source
        self.actions |= {(folder, name): action for name, action in actions.items()}
        self.files |= {(folder, path): action for path, action in files.items()}

    def announcement(self) -> Json:
        return {"tools": self.tools, "skills": self.skills}


def free_name(wanted: str, taken: Container[str]) -> str:
    """A tool name that the gateway leaves as it is."""
    name = stem = re.sub("[^A-Za-z0-9_-]", "_", wanted)[:58]
    number = 1
    while name in taken:
        name = f"{stem}_{(number := number + 1)}"
    return name


def dcc_name(text: str) -> str:
    return re.sub("[^a-z0-9_-]+", "-", text.strip().lower())[:32] or "external"
