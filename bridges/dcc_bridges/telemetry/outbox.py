"""A bounded queue with a thread of its own, so that no receiver can hold up a call or the daemon's stop."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from dcc_nodes.gateway.requests import Json
from dcc_nodes.timestamps import timestamp

log = logging.getLogger(__name__)

MAX_QUEUED = 2048
TIMEOUT_SECS = 5
RETRY_AFTER_SECS = (1, 4)
NO_FIGURES = {"sent": 0, "failed": 0, "dropped": 0, "queued": 0, "last_sent_at": None}

Send = Callable[[list[Any]], None]


class Undelivered(Exception):
    """Its text is ours alone: a receiver's or a library's might repeat a secret."""

    def __init__(self, message: str, retry: bool = False) -> None:
        super().__init__(message)
        self.retry = retry

    @classmethod
    def of_status(cls, status: int) -> Undelivered:
        return cls(f"The receiver answered with status {status}.", retry=status == 429 or status >= 500)

    @classmethod
    def of_error(cls, error: BaseException) -> Undelivered:
        while cause := error.__cause__ or error.__context__:
            error = cause
        reason = getattr(error, "strerror", None) or type(error).__name__
        return cls(f"The delivery failed: {reason}.", retry=isinstance(error, OSError))


class Outbox:
    def __init__(self, name: str, connect: Callable[[], Send], batch: int = 1, retries: bool = True) -> None:
        """`connect` runs on the thread, since it imports a library."""
        self.sent = self.failed = self.dropped = 0
        self.error: str | None = None
        self._name, self._connect, self._batch = name, connect, batch
        self._pauses = RETRY_AFTER_SECS if retries else ()
        self._send: Send | None = None
        self._sent_at: float | None = None
        self._queue: deque[Any] = deque()
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name=f"dcc-mcp {name}", daemon=True)
        self._thread.start()

    def put(self, items: list[Any]) -> None:
        """Any thread may call this."""
        with self._changed:
            room = MAX_QUEUED - len(self._queue)
            self._queue += items[:room]
            self.dropped += max(len(items) - room, 0)
            self._changed.notify()

    def close(self, discard: bool = False) -> None:
        with self._changed:
            self._closed = True
            if discard:
                self._queue.clear()
            self._changed.notify()

    @property
    def is_finished(self) -> bool:
        return not self._thread.is_alive()

    def figures(self) -> Json:
        counts = {"sent": self.sent, "failed": self.failed, "dropped": self.dropped, "queued": len(self._queue)}
        return counts | {"last_sent_at": timestamp(self._sent_at)}

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._closed)
                items = [self._queue.popleft() for _ in range(min(len(self._queue), self._batch))]
            if not items:
                return
            if self._deliver(items):
                self.sent, self._sent_at = self.sent + len(items), time.time()
            else:
                self.failed += len(items)

    def _deliver(self, items: list[Any]) -> bool:
        pauses = iter(self._pauses)
        while True:
            try:
                self._send = self._send or self._connect()
                self._send(items)
            except Exception as error:
                failure = error if isinstance(error, Undelivered) else Undelivered.of_error(error)
            else:
                self.error = None
                return True
            if self.error != str(failure):
                log.warning("Cannot send to %s. %s", self._name, failure)
            self.error = str(failure)
            pause = next(pauses, None)
            with self._changed:
                if not failure.retry or pause is None or self._changed.wait_for(lambda: self._closed, pause):
                    return False
