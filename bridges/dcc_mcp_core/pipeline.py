"""Hooks round direct calls. Calls that arrive through a server have the gateway's limits and audit instead."""

from __future__ import annotations

import logging
import time
from collections import defaultdict, deque
from typing import Any, Callable

from dcc_mcp_core.dispatcher import ToolDispatcher
from dcc_mcp_core.registry import Json
from dcc_mcp_core.sandbox import AuditLog
from dcc_nodes.host.results import failed

log = logging.getLogger(__name__)


class ToolPipeline(ToolDispatcher):
    def __init__(self, dispatcher: ToolDispatcher) -> None:
        super().__init__(dispatcher.registry)
        self._dispatcher = dispatcher
        self._names: list[str] = []
        self._before: list[Callable[[str, Any], object]] = []
        self._after: list[Callable[[str, Any, str | None, float], object]] = []  # With the error, and milliseconds.

    def add_callable(
        self, before_fn: Callable[[str], object] | None = None, after_fn: Callable[[str, bool], object] | None = None
    ) -> None:
        """`before_fn` stops the call by raising. `after_fn` is told whether the call succeeded."""
        self._names.append("python_callable")
        self._before.append(lambda action, _: before_fn and before_fn(action))
        self._after.append(lambda action, _, error, __: after_fn and after_fn(action, error is None))

    def add_logging(self, log_params: bool = False) -> None:
        self._names.append("logging")
        self._before.append(lambda action, params: log.info("Calling %s %s", action, params if log_params else ""))
        self._after.append(lambda action, _, error, ms: log.info("%s took %.1f ms: %s", action, ms, error or "done"))

    def add_timing(self) -> Timing:
        timing = Timing()
        self._names.append("timing")
        self._after.append(lambda action, _, __, ms: timing.elapsed.update({action: ms}))
        return timing

    def add_audit(self, record_params: bool = True) -> AuditLog:
        audit = AuditLog()

        def note(action: str, params: Any, error: str | None, ms: float) -> None:
            audit.note(action, "success" if error is None else "error", error, params if record_params else None, ms)

        self._names.append("audit")
        self._after.append(note)
        return audit

    def add_rate_limit(self, max_calls: int, window_ms: float) -> None:
        """For each tool. A call beyond it raises `RuntimeError`."""
        started: dict[str, deque[float]] = defaultdict(deque)

        def spend(action: str, _: Any) -> None:
            times, now = started[action], time.monotonic()
            while times and now - times[0] >= window_ms / 1000:
                times.popleft()
            if len(times) >= max_calls:
                raise RuntimeError(f"The rate limit of {action} is {max_calls} calls in {window_ms} ms.")
            times.append(now)

        self._names.append("rate_limit")
        self._before.append(spend)

    def middleware_names(self) -> list[str]:
        return list(self._names)

    def middleware_count(self) -> int:
        return len(self._names)

    def dispatch(self, action_name: str, params_json: str | Json | None = None) -> Json:
        began, error = time.monotonic(), None
        try:
            for before in self._before:
                before(action_name, params_json)
            result = self._dispatcher.dispatch(action_name, params_json)
            error = str(result["output"].get("message")) if failed(result["output"]) else None
            return result
        except BaseException as failure:
            error = str(failure) or repr(failure)
            raise
        finally:
            elapsed_ms = (time.monotonic() - began) * 1000
            for after in reversed(self._after):
                try:
                    after(action_name, params_json, error, elapsed_ms)
                except Exception:  # The tool has run, and its caller must learn how.
                    log.exception("A hook failed after %s", action_name)


class Timing:
    def __init__(self) -> None:
        self.elapsed: dict[str, float] = {}

    def last_elapsed_ms(self, action: str) -> float | None:
        return self.elapsed.get(action)
