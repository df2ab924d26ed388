"""How a shipped tool turns down a request."""

from __future__ import annotations

import functools
from typing import Any, Callable

from dcc_mcp_core.skill import skill_entry, skill_error


class Refusal(Exception):
    """A tool cannot do what was asked, and has left the scene as it was."""

    def __init__(self, message: str, error: str, **context: Any) -> None:
        super().__init__(message)
        self.envelope = skill_error(message, error, **context)


def tool(main: Callable[..., Any]) -> Callable[..., Any]:
    """Like `skill_entry`, and a `Refusal` becomes an error without a traceback. An `int` parameter gets an int."""

    @skill_entry
    @functools.wraps(main)
    def entry(**arguments: Any) -> Any:
        for name, value in arguments.items():
            if isinstance(value, float) and main.__annotations__.get(name) in (int, "int", "int | None"):
                arguments[name] = int(value)  # To JSON Schema, 8.0 is an integer.
        try:
            return main(**arguments)
        except Refusal as refusal:
            return refusal.envelope

    return entry
