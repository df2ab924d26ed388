"""Exact statistics over the audit's blocks. These run on a thread, and give the GIL up at least once for each block."""

from __future__ import annotations

import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone

from dcc_bus.errors import BusError
from dcc_nodes.gateway.audit.blocks import Block, matching
from dcc_nodes.gateway.audit.filters import Calendar, Filters, Page, Series
from dcc_nodes.gateway.audit.planes import Part, Planes, Rows, below, smallest, total
from dcc_nodes.gateway.requests import Json
from dcc_nodes.timestamps import timestamp

MAX_POINTS = 2000
STEP_SECS = {"minute": 60, "hour": 3600, "day": 86400}
_TOP_LISTS = {"top_tools": "tool", "top_instances": "instance_id", "top_agents": "agent_id", "top_errors": "error_kind"}

_Measures = tuple[Rows, Planes, Planes, Planes]  # A block's failures, tokens in, tokens out and durations.


class _Tally:
    def __init__(self) -> None:
        self.calls = self.failures = self.sent = self.received = 0
        self._durations: list[Part] = []

    def add(self, rows: Rows, measures: _Measures) -> None:
        failed, sent, received, durations = measures
        self.calls += rows.bit_count()
        self.failures += (rows & failed).bit_count()
        self.sent += total(rows, sent)
        self.received += total(rows, received)
        self._durations.append((rows, durations))

    def latency(self, **percents: int) -> Json:
        """Percentiles are by nearest rank."""
        mean = round(sum(total(*part) for part in self._durations) / (self.calls or 1)) / 1e3
        ranks = {name: max(self.calls * percent - 1, 0) // 100 for name, percent in percents.items()}
        return {"mean_ms": mean} | {name: smallest(self._durations, rank) / 1e3 for name, rank in ranks.items()}

    def bucket(self) -> Json:
        time.sleep(0)  # The event loop's turn for the GIL, since there may be thousands.
        tokens = {"input_tokens": self.sent, "output_tokens": self.received, "tokens": self.sent + self.received}
        return {"calls": self.calls, "failures": self.failures} | self.latency(p50_ms=50, p95_ms=95) | tokens


def stats(connection: sqlite3.Connection, filters: Filters) -> Json:
    tally, tops = _Tally(), {name: Counter[str]() for name in _TOP_LISTS}
    for block, rows in _counted(connection, filters):
        tally.add(rows, _measures(block, rows))
        for name, column in _TOP_LISTS.items():
            tops[name].update(block.counts(rows, column))
    calls, succeeded = tally.calls, tally.calls - tally.failures
    tokens = {"input_tokens": tally.sent, "output_tokens": tally.received, "total_tokens": tally.sent + tally.received}
    return {
        "range": filters.range,
        "total_calls": calls,
        "successful_calls": succeeded,
        "failed_calls": tally.failures,
        "success_rate": round(100 * succeeded / calls, 2) if calls else 0,
        "latency_ms": tally.latency(min_ms=0, max_ms=100, p50_ms=50, p95_ms=95, p99_ms=99),
        "token_usage": tokens | {"estimator": "dcc-mcp-byte4-v1"},
        **{
            key: [{"name": name, "count": count} for name, count in top.most_common(11) if name and count][:10]
            for key, top in tops.items()
        },
        "stats_coverage": {"configured_route_recorded": True, "excluded_routes": []},
    }


def timeseries(connection: sqlite3.Connection, filters: Series) -> Json:
    since, until = _shown_period(connection, filters)
    suitable = "minute" if until - since <= 3 * 3600 else "hour" if until - since <= 8 * 86400 else "day"
    granularity = filters.granularity or suitable
    buckets = _buckets(connection, filters, since, until, STEP_SECS[granularity])
    return {"granularity": granularity, "points": [{"at": timestamp(at), **bucket} for at, bucket in buckets]}


def heatmap(connection: sqlite3.Connection, filters: Calendar) -> Json:
    zone = timezone(timedelta(minutes=filters.utc_offset_minutes))
    buckets = _buckets(connection, filters, *_shown_period(connection, filters), STEP_SECS["day"])
    return {"days": [{"date": str(datetime.fromtimestamp(at, zone).date()), **bucket} for at, bucket in buckets]}


def sessions(connection: sqlite3.Connection, filters: Page) -> Json:
    found: dict[str, Json] = {}
    for block, rows in _counted(connection, filters):
        groups = block.by_name(rows, "session_id", bool if len(found) < filters.limit else found.__contains__)
        failed, sent, received, _ = _measures(block, rows) if groups else (0, (), (), ())
        for name, its in sorted(groups.items(), key=lambda group: -group[1].bit_length()):
            if its and (name in found or len(found) < filters.limit):
                last = block.first_id + its.bit_length() - 1
                entry = found.setdefault(name, {"calls": 0, "failures": 0, "tokens": 0, "last_at": last})
                entry["calls"] += its.bit_count()
                entry["failures"] += (its & failed).bit_count()
                entry["tokens"] += total(its, sent) + total(its, received)
                entry["first_at"] = block.first_id + (its & -its).bit_length() - 1
    query = "SELECT json_quote(at) FROM audit WHERE id = ?"  # Rounded as in a listed row, which also comes as JSON.
    for entry in found.values():
        for end in ("first_at", "last_at"):  # They are rows' ids so far.
            entry[end] = timestamp(float(connection.execute(query, (entry[end],)).fetchone()[0]))
    return {"total": len(found), "sessions": [{"session_id": name, **entry} for name, entry in found.items()]}


def _counted(
    connection: sqlite3.Connection, filters: Filters, newest_first: bool = True
) -> Iterator[tuple[Block, Rows]]:
    for block, rows in matching(connection, filters, newest_first=newest_first):
        if rows := rows if filters.status else rows ^ block.passing(rows, "status", "replayed".__eq__):
            yield block, rows


def _measures(block: Block, rows: Rows) -> _Measures:
    failed = block.passing(rows, "status", "failure".__eq__)
    return failed, block.planes("sent"), block.planes("received"), block.planes("duration")


def _shown_period(connection: sqlite3.Connection, filters: Filters) -> tuple[float, float]:
    since, until = filters.period()
    until = max(min(until - 0.001, time.time()), 0)
    if since > 0:
        return since, until
    for block, rows in _counted(connection, filters, newest_first=False):
        return smallest([(rows, block.planes("at"))]) / 1e6, until
    return until, until


def _buckets(
    connection: sqlite3.Connection, filters: Calendar, since: float, until: float, step: int
) -> list[tuple[int, Json]]:
    def starts() -> range:
        """A clock that was set back can leave rows outside the period."""
        every = range(min([start_of(int(since)), *tallies]), max([int(until), *tallies]) + 1, step)
        if len(every) > MAX_POINTS:
            cure = "Choose a coarser `granularity`, a shorter `range` or a later `since`."
            raise BusError("bad-request", f"That would be {len(every)} points, and the most is {MAX_POINTS}. {cure}")
        return every

    def start_of(at: int) -> int:
        return at - (at + filters.utc_offset_minutes * 60) % step

    tallies: dict[int, _Tally] = defaultdict(_Tally)
    starts()
    for block, rows in _counted(connection, filters):
        times, measures = block.planes("at"), _measures(block, rows)
        start = start_of(smallest([(rows, times)]) // 10**6)
        while rows:
            if inside := below(rows, times, (start + step) * 10**6):
                tallies[start].add(inside, measures)
                rows, start = rows ^ inside, start + step
            else:
                start = start_of(smallest([(rows, times)]) // 10**6)
    return [(start, tallies[start].bucket()) for start in starts()]
