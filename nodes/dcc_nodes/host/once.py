"""The request ids that a host has started. A standby gateway may know none of them, and would send a repeat."""

from __future__ import annotations

import time
from collections import OrderedDict

from dcc_bus.errors import BusError

MAX_REMEMBERED = 10_000
REMEMBER_SECS = 23 * 3600  # Less than a gateway does, so that an id which it has let go is free here too.


class StartedRequests:
    """Each is known by a call's `once`, which is None if the call has no request id."""

    def __init__(self) -> None:
        self._started_at: OrderedDict[bytes | None, float] = OrderedDict()

    def add(self, once: bytes | None) -> None:
        """Raise `BusError` for a repeat."""
        if once is None:
            return
        if time.time() - self._started_at.get(once, 0) < REMEMBER_SECS:
            message = "This request has already started, and the gateway has lost its record. Do not repeat it."
            raise BusError("result-expired", message, started=True)
        self._started_at[once] = time.time()
        if len(self._started_at) > MAX_REMEMBERED:
            self._started_at.popitem(last=False)

    def discard(self, once: bytes | None) -> None:
        """For a call that turned out never to start."""
        self._started_at.pop(once, None)
