"""Prometheus metrics. The counts are plain numbers, so that the library need not be in memory until a scrape."""

from __future__ import annotations

import asyncio
import itertools
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from aiohttp import web

from dcc_bridges.telemetry.events import tool_of
from dcc_bridges.web.connection import HttpRequest
from dcc_bridges.web.edge import Route
from dcc_bus import __version__
from dcc_nodes.gateway.audit.trail import Finished
from dcc_nodes.gateway.gateway import Gateway
from dcc_nodes.gateway.requests import Json

if TYPE_CHECKING:
    from prometheus_client.core import Metric

MAX_TOOLS = 200
MAX_ERROR_KINDS = 50
OTHER = "(other)"
BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600)

Labels = tuple[str, ...]


class _Histogram:
    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKETS) + 1)
        self.total = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(BUCKETS, seconds)] += 1
        self.total += max(seconds, 0)  # The clock may have been set back.


class _Bounded(dict[str, str]):
    """Maps the first names to themselves, and all later ones to one label."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def __missing__(self, name: str) -> str:
        return self.setdefault(name, name) if len(self) < self._limit else OTHER


class Metrics:
    def __init__(self, gateway: Gateway, deliveries: Callable[[], dict[str, Json]]) -> None:
        self._gateway, self._deliveries = gateway, deliveries
        self._tools, self._kinds = _Bounded(MAX_TOOLS), _Bounded(MAX_ERROR_KINDS)
        self._calls: Counter[Labels] = Counter()
        self._errors: Counter[Labels] = Counter()
        self._jobs: Counter[Labels] = Counter()
        self._durations: defaultdict[Labels, _Histogram] = defaultdict(_Histogram)
        self._job_durations: defaultdict[Labels, _Histogram] = defaultdict(_Histogram)
        self._job_waits: defaultdict[Labels, _Histogram] = defaultdict(_Histogram)
        self._queue_waits = _Histogram()
        gateway.audit.listeners.append(self._count)

    def _count(self, calls: list[Finished]) -> None:
        for call in calls:
            record = call.record
            if not call.verdicts or call.verdicts[0][0] == "replayed":
                continue
            seconds = call.at - record.created_at
            for step, verdict in zip(record.steps, call.verdicts, strict=True):
                tool = self._tools[tool_of(record, step, verdict)]
                self._calls[tool, "error" if verdict[1] else "success"] += 1
                self._durations[tool,].observe(seconds / len(call.verdicts))
                if verdict[1]:
                    self._errors[self._kinds[verdict[1]],] += 1
            if record.queued_at is None:
                continue
            self._queue_waits.observe((record.sent_at or call.at) - record.queued_at)
            if record.job:
                tool = self._tools[tool_of(record, record.steps[0], call.verdicts[0])]
                self._jobs[tool, record.status] += 1
                self._job_durations[tool,].observe(seconds)
                self._job_waits[tool,].observe((record.started_at or call.at) - record.created_at)

    def routes(self) -> list[Route]:
        """The second is what a host's own port serves as `/metrics`."""
        return [("GET", "/metrics", self._scrape), ("GET", "/mcp/{pinned_id}/metrics", self._scrape)]

    async def _scrape(self, _: HttpRequest) -> web.StreamResponse:
        """The figures are copied on the event loop, and made into text off it."""
        self._gateway.audit.flush()
        tables = [(*facts, {labels: _copy(value) for labels, value in rows.items()}) for *facts, rows in self._tables()]

        def render() -> bytes:
            from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

            class Snapshot:
                def collect(self) -> Iterator[Metric]:
                    return itertools.starmap(_family, tables)

            registry = CollectorRegistry()
            registry.register(Snapshot())
            ProcessCollector(registry=registry)
            return generate_latest(registry)

        text = await asyncio.to_thread(render)
        return web.Response(body=text, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    def _tables(self) -> list[tuple[str, str, str, Any]]:
        hosts = {(host.dcc, host.short): host for host in self._gateway.registry.hosts.values()}
        jobs = [call.record for call in self._gateway.dispatcher.calls.values() if call.record.job and not call.done]
        in_flight = Counter((self._tools[tool_of(job, job.steps[0], ("", "", "", ""))],) for job in jobs)
        instances = Counter((host.dcc, host.status) for host in hosts.values())
        waiting = {labels: host.queue.waiting for labels, host in hosts.items()}
        held = {labels: len(host.queue.held) for labels, host in hosts.items()}
        overruns = {labels: host.state.overrun_cycles for labels, host in hosts.items()}
        outcomes = ("sent", "failed", "dropped")
        sent = {(name, each): figures[each] for name, figures in self._deliveries().items() for each in outcomes}
        return [
            ("build_info", "version", "The daemon's version.", {(__version__,): 1}),
            ("tool_calls_total", "tool status", "Calls that have ended.", self._calls),
            ("tool_errors_total", "kind", "Calls that failed or were refused.", self._errors),
            ("tool_duration_seconds", "tool", "From a call's arrival to its end.", self._durations),
            ("queue_wait_seconds", "", "How long calls waited in the gateway.", {(): self._queue_waits}),
            ("queue_depth", "dcc_type instance_short", "Calls that wait in the gateway.", waiting),
            ("calls_in_flight", "dcc_type instance_short", "Calls that a host holds.", held),
            ("pump_overrun_cycles_total", "dcc_type instance_short", "Holds of the main thread over 16 ms.", overruns),
            ("instances", "dcc_type status", "Hosts that the gateway knows.", instances),
            ("jobs_in_flight", "tool", "Jobs that wait or run.", in_flight),
            ("jobs_finished_total", "tool status", "Jobs that have ended.", self._jobs),
            ("job_wait_seconds", "tool", "From a job's arrival to its start.", self._job_waits),
            ("job_duration_seconds", "tool", "From a job's arrival to its end.", self._job_durations),
            ("telemetry_items_total", "integration outcome", "Events and traces for integrations.", sent),
        ]


def _copy(value: Any) -> Any:
    return (list(value.counts), value.total) if isinstance(value, _Histogram) else value


def _family(name: str, labels: str, help: str, rows: Mapping[Labels, Any]) -> Metric:
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

    if name.endswith("_seconds"):
        histogram = HistogramMetricFamily(f"dcc_mcp_{name}", help, labels=labels.split())
        bounds = [*(str(float(bound)) for bound in BUCKETS), "+Inf"]
        for values, (counts, total) in rows.items():
            histogram.add_metric(values, list(zip(bounds, itertools.accumulate(counts), strict=True)), total)
        return histogram
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"dcc_mcp_{name}", help, labels=labels.split())
    for values, number in rows.items():
        family.add_metric(values, number)
    return family
