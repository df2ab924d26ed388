"""Keeps an event loop from sleeping while a script sends one request straight after another.

A core that has gone idle takes long to wake, and its caches are cold. That is about a third of a small call.
"""

from __future__ import annotations

import asyncio
from time import perf_counter

NEXT_REQUEST_SECS = (
    0.0004  # From an answer to a script's next request. An agent takes far longer, and so costs nothing.
)
ANSWER_SECS = 0.001  # From a request to a quick tool's answer.
MISS_COST = 8  # In requests that were answered in time.
MAX_DEBT = 500


class Wakeful:
    """Polling is in vain for a slow tool, and on a busy machine it delays the answer. So late answers pause it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._next_by = self._poll_until = 0.0
        self._is_polling = False
        self._answer_by: float | None = None
        self._debt = self._skips = 0

    def on_request(self) -> None:
        now = perf_counter()
        if self._skips:
            self._skips -= 1
        elif now < self._next_by:
            self._answer_by = self._poll_until = now + ANSWER_SECS
            if not self._is_polling:
                self._poll()

    def on_answer(self) -> None:
        now = perf_counter()
        self._next_by = now + NEXT_REQUEST_SECS
        if self._answer_by is None:
            return
        if now < self._answer_by:
            self._poll_until, self._debt = self._next_by, max(self._debt - 1, 0)
        else:
            self._skips, self._debt = self._debt, min(self._debt + MISS_COST, MAX_DEBT)
        self._answer_by = None

    def _poll(self) -> None:
        """A loop with a callback due looks at its sockets without waiting."""
        self._is_polling = perf_counter() < self._poll_until
        if self._is_polling:
            self._loop.call_soon(self._poll)
