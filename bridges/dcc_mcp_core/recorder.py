"""Timings that a program takes of its own actions. Calls through a server are in the gateway's statistics."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from typing import Any

MAX_SAMPLES = 1000


class ToolMetrics:
    """The counts and the mean cover every call, and the percentiles the latest `MAX_SAMPLES`."""

    def __init__(self, action_name: str) -> None:
        self.action_name = action_name
        self.invocation_count = self.success_count = self.failure_count = 0
        self.avg_duration_ms = 0.0
        self._samples: deque[float] = deque(maxlen=MAX_SAMPLES)
        self._lock = threading.Lock()

    def add(self, success: bool, ms: float) -> None:
        with self._lock:
            self.invocation_count += 1
            self.success_count += bool(success)
            self.failure_count += not success
            self.avg_duration_ms += (ms - self.avg_duration_ms) / self.invocation_count
            self._samples.append(ms)

    def success_rate(self) -> float:
        """From 0 to 1."""
        return self.success_count / max(self.invocation_count, 1)

    @property
    def p95_duration_ms(self) -> float:
        return self._percentile(95)

    @property
    def p99_duration_ms(self) -> float:
        return self._percentile(99)

    def _percentile(self, percent: int) -> float:
        with self._lock:
            samples = sorted(self._samples) or [0.0]
        return samples[math.ceil(len(samples) * percent / 100) - 1]


class Recording:
    """End it with `finish`, or use it in a `with` block, where an exception is a failure. It counts once."""

    def __init__(self, recorder: ToolRecorder, action_name: str) -> None:
        self._recorder, self._action_name = recorder, action_name
        self._began: float | None = time.perf_counter()

    def finish(self, success: bool) -> None:
        began, self._began = self._began, None
        if began is not None:
            self._recorder.record(self._action_name, success, (time.perf_counter() - began) * 1000)

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, failure: Any, *_: object) -> None:
        self.finish(failure is None)


class ToolRecorder:
    def __init__(self, scope: str) -> None:
        self.scope = scope
        self._metrics: dict[str, ToolMetrics] = {}

    def start(self, action_name: str, dcc_name: str | None = None) -> Recording:
        """An action's calls are counted together, whatever their application."""
        return Recording(self, action_name)

    def record(self, action_name: str, success: bool, ms: float) -> None:
        self._metrics.setdefault(action_name, ToolMetrics(action_name)).add(success, ms)

    def metrics(self, action_name: str) -> ToolMetrics | None:
        return self._metrics.get(action_name)

    def all_metrics(self) -> list[ToolMetrics]:
        return list(self._metrics.values())

    def reset(self) -> None:
        self._metrics.clear()
