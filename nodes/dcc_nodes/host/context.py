"""What a running tool can reach of its own call: cancellation, progress, its log and printed text."""

from __future__ import annotations

import math
import sys
import threading
import time
from contextvars import ContextVar
from typing import Any, Callable, Generator

from dcc_nodes.host.questions import Answer, Question

MAX_PRINTED_CHARS = 16_000
PROGRESS_INTERVAL_SECS = 0.01
MAX_LOG_MESSAGES = 1000
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

Steps = Generator[None, None, Any]  # Work that may pause, to give the application a turn.


class CancelledError(Exception):
    """The caller no longer wants this call."""


class Work:
    """One call, from its arrival at the host until its reply."""

    steps: Steps
    result: Any = None
    question: Question | None = None  # While it is set, the work must not go on until it has an `answer`.
    answer: Answer
    answered: threading.Event  # What a worker's thread waits on.
    logged = 0
    began = 0.0  # By `time.perf_counter`.
    refused = False  # It ended without having started.
    paused = False  # It has yielded, and goes on in steps.
    cancelled = False
    stopped_early = False  # The tool has been told of the cancel.
    progress_at = 0.0
    _printed_chars = 0

    def __init__(
        self, call_id: str, call: dict[str, Any], report: Callable[[Work, dict[str, Any] | None], None]
    ) -> None:
        self.id = call_id
        self.method: str = call["method"]
        self.params: dict[str, Any] = call.get("params") or {}
        self.keep: bool = call.get("keep", False)
        self.once: bytes | None = call.get("once")  # Stands for its request id.
        self.deadline: float = call.get("deadline", math.inf)
        self.report = report  # Sends a `progress` body, if given one, and reads pending cancels.
        self._printed: list[str] = []

    def raise_if_cancelled(self) -> None:
        self.report(self, None)
        if self.cancelled:
            self.stopped_early = True
            raise CancelledError("The call was cancelled.")

    def print(self, text: str) -> None:
        if self._printed_chars < MAX_PRINTED_CHARS:
            self._printed.append(text[: MAX_PRINTED_CHARS - self._printed_chars])
        self._printed_chars += len(text)

    def take_printed(self) -> str:
        if not self._printed_chars:
            return ""
        text, left_out = "".join(self._printed), self._printed_chars - MAX_PRINTED_CHARS
        self._printed, self._printed_chars = [], 0
        return f"{text}\n[{left_out} more characters were printed]" if left_out > 0 else text


current: ContextVar[Work | None] = ContextVar("work", default=None)


def check_cancelled() -> None:
    """Raise `CancelledError` if the current call has been cancelled. Outside a call it does nothing."""
    work = current.get()
    if work is not None:
        work.raise_if_cancelled()


def report_progress(done: float, total: float | None = None, message: str | None = None) -> None:
    """Tell the caller how far the current call has come. Call it as often as you like: it thins reports out."""
    work, now = current.get(), time.monotonic()
    if work is not None and (now - work.progress_at >= PROGRESS_INTERVAL_SECS or done == total):
        work.progress_at = now
        text = None if message is None else str(message)[:1000]
        amount = {"current": _number(done), "total": None if total is None else _number(total), "message": text}
        work.report(work, {"progress": amount})


def report_log(message: str, level: str = "info") -> None:
    """Send a message at once to a caller that has asked for this level."""
    if level not in LOG_LEVELS:
        raise ValueError(f"A log level is one of: {', '.join(LOG_LEVELS)}.")
    work = current.get()
    if work is not None and work.logged < MAX_LOG_MESSAGES:
        work.logged += 1
        work.report(work, {"log": {"level": level, "message": str(message)[:1000]}})


def _number(value: float) -> float:
    return value if type(value) is int else float(value)


class _Redirect:
    """Stands in for a standard stream. What tools print goes to their callers, and all else goes where it went."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        work = current.get()
        if work is not None:
            work.print(text + "")  # Refuses bytes, as the real stream would.
        elif self.stream is not None:
            self.stream.write(text)
        return len(text)

    def writelines(self, lines: list[str]) -> None:
        self.write("".join(lines))

    def flush(self) -> None:
        if self.stream is not None and current.get() is None:
            self.stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


class _PrintCapture:
    """Redirects the standard streams for as long as any thread is inside a tool."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        # Never freed: `print` on another thread borrows the stream without holding a reference.
        self._stdout, self._stderr = _Redirect(None), _Redirect(None)

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1 and sys.stdout is not self._stdout:
                self._stdout.stream, self._stderr.stream = sys.stdout, sys.stderr
                sys.stdout, sys.stderr = self._stdout, self._stderr

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                sys.stdout, sys.stderr = self._stdout.stream, self._stderr.stream


capture_prints = _PrintCapture()
