"""Statistics over the audit. This is a child process, so that neither numpy nor its work weighs on the daemon.

It reads `[name, filters]` as a line of JSON, answers with a line, and exits when its input ends.
"""

from __future__ import annotations

import sqlite3
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

import msgspec
import numpy as np

from dcc_nodes.gateway.audit_blocks import Block, matching, newest
from dcc_nodes.gateway.audit_filters import Calendar, Filters, Page, Series

MAX_POINTS = 2000
STEP_SECS = {"minute": 60, "hour": 3600, "day": 86400}
_TOP_LISTS = {"top_tools": "tool", "top_instances": "instance_id", "top_agents": "agent_id", "top_errors": "error_kind"}
_MEASURES = ("at", "duration_ms", "input_tokens", "output_tokens")

Json = dict[str, Any]


class BadRange(Exception):
    pass


class _Rows:
    """Those of one block that count."""

    def __init__(self, block: Block, mask: bytes, filters: Filters) -> None:
        self._block = block
        statuses, codes = block.names("status")
        chosen, codes = np.frombuffer(mask, bool), np.asarray(codes)
        if "replayed" in statuses and filters.status is None:
            chosen = chosen & (codes != statuses.index("replayed"))
        self._chosen = np.flatnonzero(chosen)
        self.failed = np.array([status == "failure" for status in statuses]).take(codes.take(self._chosen))

    def numbers(self, column: str) -> Any:
        return np.asarray(self._block.numbers(column)).take(self._chosen)

    def names(self, column: str) -> tuple[list[str], Any]:
        names, codes = self._block.names(column)
        return names, np.asarray(codes).take(self._chosen)


def stats(connection: sqlite3.Connection, filters: Filters) -> Json:
    tops: dict[str, dict[str, int]] = {name: {} for name in _TOP_LISTS}
    durations, failures, sent, received = [np.zeros(0)], 0, 0, 0
    for rows in _rows(connection, filters):
        durations.append(rows.numbers("duration_ms"))
        failures += int(np.count_nonzero(rows.failed))
        sent += int(rows.numbers("input_tokens").sum(dtype=np.int64))
        received += int(rows.numbers("output_tokens").sum(dtype=np.int64))
        for top, column in zip(tops.values(), _TOP_LISTS.values(), strict=True):
            names, codes = rows.names(column)
            for name, count in zip(names, np.bincount(codes).tolist(), strict=False):
                if count and name:
                    top[name] = top.get(name, 0) + count
    every = np.concatenate(durations)
    total = len(every)
    extremes = {"min_ms": float(every.min()), "max_ms": float(every.max())} if total else {"min_ms": 0, "max_ms": 0}
    tokens = {"input_tokens": sent, "output_tokens": received, "total_tokens": sent + received}
    return {
        "range": filters.range,
        "total_calls": total,
        "successful_calls": total - failures,
        "failed_calls": failures,
        "success_rate": round(100 * (total - failures) / total, 2) if total else 0,
        "latency_ms": extremes | _latency(every, 50, 95, 99),
        "token_usage": tokens | {"estimator": "dcc-mcp-byte4-v1"},
        **{
            key: [{"name": n, "count": count} for n, count in Counter(top).most_common(10)] for key, top in tops.items()
        },
        "stats_coverage": {"configured_route_recorded": True, "excluded_routes": []},
    }


def timeseries(connection: sqlite3.Connection, filters: Series) -> Json:
    columns = _columns(connection, filters)
    since, until = _shown_period(filters, columns[0])
    suitable = "minute" if until - since <= 3 * 3600 else "hour" if until - since <= 8 * 86400 else "day"
    granularity = filters.granularity or suitable
    buckets = _buckets(columns, since, until, STEP_SECS[granularity], filters)
    return {"granularity": granularity, "points": [{"at": _stamp(at), **bucket} for at, bucket in buckets]}


def heatmap(connection: sqlite3.Connection, filters: Calendar) -> Json:
    columns, zone = _columns(connection, filters), timezone(timedelta(minutes=filters.utc_offset_minutes))
    buckets = _buckets(columns, *_shown_period(filters, columns[0]), STEP_SECS["day"], filters)
    return {"days": [{"date": datetime.fromtimestamp(at, zone).date(), **bucket} for at, bucket in buckets]}


def sessions(connection: sqlite3.Connection, filters: Page) -> Json:
    found: dict[str, list[Any]] = {}
    for rows in _rows(connection, filters):
        names, codes = rows.names("session_id")
        if len(found) < filters.limit:
            for code in dict.fromkeys(codes[::-1].tolist()):
                if names[code] and len(found) < filters.limit:
                    found.setdefault(names[code], [0, 0, 0, float("inf"), 0.0])
        listed = [(code, found[name]) for code, name in enumerate(names) if name in found]
        if not listed:
            continue
        tokens, at = rows.numbers("input_tokens") + rows.numbers("output_tokens"), rows.numbers("at")
        sums = [np.bincount(codes, each, len(names)).tolist() for each in (None, rows.failed, tokens)]
        first, last = np.full(len(names), np.inf), np.zeros(len(names))
        np.minimum.at(first, codes, at)
        np.maximum.at(last, codes, at)
        facts = list(zip(*sums, first.tolist(), last.tolist(), strict=True))
        for code, so_far in listed:
            a, b = so_far, facts[code]
            so_far[:] = a[0] + b[0], a[1] + b[1], a[2] + b[2], min(a[3], b[3]), max(a[4], b[4])
    shown = [
        {"session_id": name, "calls": calls, "failures": int(failures), "tokens": int(tokens)}
        | {"first_at": _stamp(first), "last_at": _stamp(last)}
        for name, (calls, failures, tokens, first, last) in found.items()
    ]
    return {"total": len(shown), "sessions": shown}


def _rows(connection: sqlite3.Connection, filters: Filters) -> Iterator[_Rows]:
    return (_Rows(block, mask, filters) for block, mask in matching(connection, filters))


def _columns(connection: sqlite3.Connection, filters: Filters) -> list[Any]:
    """Return `_MEASURES` and then whether each row failed, in the order of time."""
    parts = [[*map(rows.numbers, _MEASURES), rows.failed] for rows in _rows(connection, filters)]
    columns = [np.concatenate(each) for each in zip(*parts[::-1], strict=True)] or [np.zeros(0)] * 5
    if (columns[0][1:] >= columns[0][:-1]).all():
        return columns
    order = np.argsort(columns[0], kind="stable")  # The clock was set back.
    return [column.take(order) for column in columns]


def _shown_period(filters: Filters, times: Any) -> tuple[float, float]:
    since, until = filters.period()
    until = min(until - 0.001, max([time.time(), *times[-1:]]))
    until = max(until, 0)
    return (since if since > 0 else min([until, *times[:1]])), until


def _buckets(columns: list[Any], since: float, until: float, step: int, filters: Calendar) -> list[tuple[int, Json]]:
    shift = filters.utc_offset_minutes * 60
    starts = range(int((since + shift) // step) * step - shift, int(until) + 1, step)
    if len(starts) > MAX_POINTS:
        cure = "Choose a coarser `granularity`, a shorter `range` or a later `since`."
        raise BadRange(f"That would be {len(starts)} points, and the most is {MAX_POINTS}. {cure}")
    times, durations, sent, received, failed = columns
    edges = [*np.searchsorted(times, starts).tolist(), len(times)]

    def bucket(part: slice) -> Json:
        inward, outward = int(sent[part].sum(dtype=np.int64)), int(received[part].sum(dtype=np.int64))
        counts = {"calls": part.stop - part.start, "failures": int(np.count_nonzero(failed[part]))}
        tokens = {"input_tokens": inward, "output_tokens": outward, "tokens": inward + outward}
        return counts | _latency(durations[part], 50, 95) | tokens

    return [(at, bucket(slice(start, end))) for at, start, end in zip(starts, edges, edges[1:], strict=False)]


def _latency(durations: Any, *ranks: int) -> Json:
    """Percentiles by nearest rank. It reorders `durations`."""
    durations = durations if len(durations) else np.zeros(1)
    places = [(len(durations) * rank - 1) // 100 for rank in ranks]
    durations.partition(places)
    percentiles = {f"p{rank}_ms": float(durations[place]) for rank, place in zip(ranks, places, strict=True)}
    return {"mean_ms": round(float(durations.sum()) / len(durations), 3), **percentiles}


def _stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


_QUERIES: dict[str, tuple[Any, type[Filters]]] = {
    "stats": (stats, Filters),
    "timeseries": (timeseries, Series),
    "heatmap": (heatmap, Calendar),
    "sessions": (sessions, Page),
    "newest": (lambda connection, wanted: {"ids": newest(connection, wanted)}, Page),
}


def main(uri: str) -> None:
    for line in sys.stdin.buffer:
        name, given = msgspec.json.decode(line)
        query, shape = _QUERIES[name]
        try:
            with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as connection:
                connection.execute("BEGIN")
                answer = query(connection, msgspec.convert(given, shape))
        except BadRange as error:
            answer = {"error": ["bad-request", str(error)]}
        except (sqlite3.Error, msgspec.DecodeError) as error:
            answer = {"error": ["storage-failed", f"The audit cannot be read: {error}."]}
        sys.stdout.buffer.write(msgspec.json.encode(answer) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
