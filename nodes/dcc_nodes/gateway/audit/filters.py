"""Which audit rows a reader wants."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, ValidationError, convert

from dcc_nodes import limits

RANGE_SECS = {"1h": 3600, "24h": 86400, "7d": 7 * 86400, "30d": 30 * 86400}

Range = Literal["1h", "24h", "7d", "30d", "all"]
Limit = Annotated[int, Meta(ge=1, le=1000)]
Text = Annotated[str, Meta(min_length=1, max_length=limits.MAX_ID_CHARS)]
Moment = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]  # As a datetime, any number would pass.
Test = Callable[[str], bool]

_EXACT = ("status", "agent_id", "session_id", "via", "principal", "error_kind")
NAMES = ("tool", "skill", "dcc_type", "instance_id", *_EXACT)


class Filters(Struct, forbid_unknown_fields=True):
    range: Range = "all"
    since: Moment | None = None
    until: Moment | None = None
    dcc_type: Text | None = None
    skill: Text | None = None
    tool: Text | None = None
    status: Literal["success", "failure", "replayed"] | None = None
    instance_id: Text | None = None
    agent_id: Text | None = None
    session_id: Text | None = None
    via: Text | None = None
    principal: Text | None = None
    error_kind: Text | None = None
    q: Text | None = None

    def __post_init__(self) -> None:
        if self._moment("since", -math.inf) >= self._moment("until", math.inf):
            raise ValueError("`since` must be before `until`")

    def narrows(self) -> bool:
        return bool(self.conditions() or self.range != "all" or self.since or self.until)

    def period(self) -> tuple[float, float]:
        since = max(time.time() - RANGE_SECS.get(self.range, math.inf), self._moment("since", -math.inf))
        return since, self._moment("until", math.inf)

    def _moment(self, name: str, absent: float) -> float:
        text = getattr(self, name)
        try:  # A query string turns the zone's unescaped + into a space.
            moment = None if text is None else convert(text.replace(" ", "+"), Annotated[datetime, Meta(tz=True)])
        except ValidationError:
            raise ValueError(f"`{name}` must be a time with a zone, such as 2027-01-04T09:00:00Z") from None
        return absent if moment is None else float(moment.timestamp())

    def conditions(self) -> list[tuple[tuple[str, ...], Test]]:
        """A row must meet each: its value in one of those columns must pass the test."""
        tool, text = (self.tool or "").rpartition(".")[2], (self.q or "").casefold()
        tests: dict[str, Test] = {
            "dcc_type": (self.dcc_type or "").lower().__eq__,
            "skill": lambda name: _spelling(name) == _spelling(self.skill or ""),
            "tool": lambda name: name == tool or name.endswith(f"__{tool}"),
            "instance_id": lambda name: name.startswith((self.instance_id or "").lower()),
            **{name: (getattr(self, name) or "").__eq__ for name in _EXACT},
        }
        found: list[tuple[tuple[str, ...], Test]] = [((name,), tests[name]) for name in NAMES if getattr(self, name)]
        if text:
            found.append((NAMES, lambda name: text in name.casefold()))
        return [(names, functools.lru_cache(8192)(test)) for names, test in found]  # Most names are in many blocks.


class Page(Filters):
    limit: Limit = 100
    cursor: Annotated[int, Meta(ge=1, le=1 << 62)] | None = None


class Calendar(Filters):
    utc_offset_minutes: Annotated[int, Meta(ge=-14 * 60, le=14 * 60)] = 0


class Series(Calendar):
    granularity: Literal["minute", "hour", "day"] | None = None


def _spelling(skill: str) -> str:
    return skill.lower().replace("_", "-")
