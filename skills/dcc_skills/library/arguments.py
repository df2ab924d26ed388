"""Arguments that mean the same in every application's tools."""

from __future__ import annotations

from typing import Any, Callable, Sequence

from dcc_skills.library.refusal import Refusal


def given(**values: Any) -> dict[str, Any]:
    """Return the optional arguments that were given, or refuse if there are none."""
    chosen = {name: value for name, value in values.items() if value is not None}
    if not chosen:
        raise Refusal(f"Give at least one of: {', '.join(values)}.", "nothing_to_set")
    return chosen


def page(key: str, items: Sequence[Any], offset: int, limit: int, show: Callable[[Any], Any]) -> dict[str, Any]:
    end = offset + limit
    listed = [show(items[index]) for index in range(offset, min(end, len(items)))]
    return {key: listed, "total": len(items), "next_offset": end if end < len(items) else None}
