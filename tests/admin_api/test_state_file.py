"""The migration from format 1, and filters and statistics against a plain count of the same rows."""

import asyncio
import random
import sqlite3
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from dcc_bus.errors import BusError
from dcc_nodes import limits
from dcc_nodes.gateway.audit import blocks
from dcc_nodes.gateway.audit.filters import Calendar, Filters, Page, Series
from dcc_nodes.gateway.audit.trail import Audit
from dcc_nodes.gateway.record import Origin, Record, Step, Target
from dcc_nodes.gateway.store import Store

TABLES = ("calls", "instances", "feedback", "workflow_runs", "workflow_entries")


def write_format_1(path, audit_rows):
    now = time.time()
    with closing(sqlite3.connect(path)) as state, state:
        state.executescript("PRAGMA journal_mode = WAL;" + Path(__file__).with_name("format_1.sql").read_text())
        who = "rest", "owner", "agent", None, "maya", "abcd", "skill", "skill__tool"
        rows = [
            (now, f"e-{n}", f"r{n}", *who, f'{{"n":{n}}}', "success", None, "", "yes", 2.5) for n in range(audit_rows)
        ]
        state.executemany(f"INSERT INTO audit VALUES ({', '.join('?' * 17)})", rows)
        record = b'{"id":"e-1","origin":{"via":"rest","principal":"owner"},"created_at":1,"steps":[{"tool":"t"}]}'
        state.execute("INSERT INTO calls VALUES ('e-1', 'key', 1, ?, 1, ?, x'80')", (now, record))
        state.execute("INSERT INTO instances VALUES ('abcd', ?, x'80')", (now,))
        state.execute("INSERT INTO feedback VALUES (?, '{}')", (now,))
        state.execute("INSERT INTO workflow_runs VALUES ('wf-1', ?, x'80')", (now,))
        state.execute("INSERT INTO workflow_entries VALUES ('wf-1', 'step', NULL, x'80')")
        return ", ".join(column[1] for column in state.execute("PRAGMA table_info(audit)"))


def contents(path, audit_columns):
    queries = ["PRAGMA user_version", f"SELECT {audit_columns} FROM audit", *(f"SELECT * FROM {t}" for t in TABLES)]
    with closing(sqlite3.connect(path)) as state:
        return [state.execute(query).fetchall() for query in queries]


def with_audit(path, use):
    async def run():
        audit = Audit(store := Store(path))
        try:
            return await use(store, audit)
        finally:
            await audit.close()
            store.close()

    return asyncio.run(run())


def test_format_1_opens_whole_and_a_failed_migration_changes_nothing(tmp_path, monkeypatch):
    columns = write_format_1(path := tmp_path / "state.db", 5000)
    before = contents(path, columns)
    with monkeypatch.context() as patch:
        patch.setattr(blocks, "SEAL", "INSERT INTO absent VALUES (?, ?, ?, ?, ?)")  # The last step.
        with pytest.raises(BusError):
            Store(path)
    assert contents(path, columns) == before

    async def use(store, audit):
        assert store.job("e-1").steps[0].tool == "t"
        assert (await audit.stats(Filters(dcc_type="maya")))["total_calls"] == 5000
        assert (await audit.calls(Page(tool="tool", limit=1)))["calls"][0]["arguments"] == {"n": 4999}

    with_audit(path, use)
    assert contents(path, columns) == [[(2,)], *before[1:]]


def fill(audit, count):
    """Over twenty days, with more sessions than one byte can count, and a clock that is now and then set back."""
    chance, now, rows = random.Random(1), time.time(), []
    for number in range(count):
        at = now - 20 * 86400 * (1 - number / count) - chance.choice([0, 0, 0, 9000])
        skill, dcc = f"skill-{chance.randrange(3)}", chance.choice(["maya", "blender"])
        origin = Origin("rest", "owner", chance.choice([None, "Ann", "bob"]), f"s{chance.randrange(400)}")
        step = Step(f"{skill}__tool{chance.randrange(9)}", skill)
        record = Record(f"e-{number}", origin, at - chance.randrange(500) / 1e3, [step], Target(dcc), completed_at=at)
        if chance.random() < 0.1:
            record.fail(BusError("timeout", "Too slow."))
        audit.note(record, None, chance.randrange(10**7), chance.randrange(900))
        rows.append(record)
    return rows


def test_filters_agree_with_a_plain_count_after_pruning(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_AUDIT_ROWS", 9000)
    since, until = (datetime.now(UTC) - timedelta(days=days) for days in (9, 2))
    cases = [
        ({}, lambda r: True),
        ({"session_id": "s399"}, lambda r: r.origin.session_id == "s399"),
        ({"tool": "tool3", "dcc_type": "MAYA"}, lambda r: r.steps[0].tool[-1] == "3" and r.target.dcc_type == "maya"),
        ({"skill": "Skill_1", "status": "failure"}, lambda r: r.steps[0].skill == "skill-1" and r.error),
        ({"q": "s1"}, lambda r: r.origin.session_id.startswith("s1")),
        ({"q": "aNN"}, lambda r: r.origin.agent_id == "Ann"),
        (
            {"since": since.isoformat(), "until": until.isoformat()},
            lambda r: since.timestamp() <= r.completed_at < until.timestamp(),
        ),
    ]

    async def use(store, audit):
        kept = fill(audit, 14_000)[-9000:]
        await audit.close()
        await store.prune()
        while store.select("SELECT count(*) FROM audit") != [(9000,)]:
            await store.barrier()
        assert store.select("SELECT number FROM audit_blocks") == [(1,), (2,)]
        for given, wanted in cases:
            expected, listed, page = list(filter(wanted, kept)), [], {"next_cursor": None}
            while not listed or page["next_cursor"]:
                page = await audit.calls(Page(**given, limit=700, cursor=page["next_cursor"]))
                listed += page["calls"]
            assert [row["call_id"] for row in listed] == [record.id for record in reversed(expected)]
            stats, durations = await audit.stats(Filters(**given)), sorted(row["duration_ms"] for row in listed)
            assert (stats["total_calls"], stats["failed_calls"]) == (
                len(expected),
                sum(bool(r.error) for r in expected),
            )
            assert stats["latency_ms"] == {
                **{f"p{rank}_ms": durations[-(-rank * len(durations) // 100) - 1] for rank in (50, 95, 99)},
                "min_ms": durations[0],
                "max_ms": durations[-1],
                "mean_ms": pytest.approx(sum(durations) / len(durations), abs=0.001),
            }
            for tokens in ("input_tokens", "output_tokens"):
                assert stats["token_usage"][tokens] == sum(row[tokens] for row in listed) > 0
            tools = Counter(row["tool"] for row in listed)
            assert [tools[top["name"]] for top in stats["top_tools"]] == [count for _, count in tools.most_common(10)]
            assert all(top["count"] == tools[top["name"]] for top in stats["top_tools"])
            points = (await audit.stats(Series(**given, granularity="hour"), "timeseries"))["points"]
            hours = Counter(row["at"][:13] for row in listed)
            assert {point["at"][:13]: point["calls"] for point in points if point["calls"]} == hours
            days = (await audit.stats(Calendar(**given, utc_offset_minutes=330), "heatmap"))["days"]
            dates = Counter(str(datetime.fromtimestamp(r.completed_at + 330 * 60, UTC).date()) for r in expected)
            assert {day["date"]: day["calls"] for day in days if day["calls"]} == dates
            for session in (await audit.stats(Page(**given, limit=5), "sessions"))["sessions"]:
                times = [row["at"] for row in listed if row["session_id"] == session["session_id"]]
                assert (session["calls"], session["last_at"], session["first_at"]) == (len(times), times[0], times[-1])

    with_audit(tmp_path / "state.db", use)


def test_statistics_asked_for_as_calls_arrive_agree_with_a_fresh_count(tmp_path, monkeypatch):
    async def use(store, audit):
        total, cases = 0, (Filters(), Filters(session_id="s399"), Filters(status="failure", range="7d"))
        for count in (1, 0, 2, 300, 3700, 200, 5):  # Names and bits are added, and the block fills.
            total += len(fill(audit, count))
            grown = [await audit.stats(each) for each in cases]
            assert grown[0]["total_calls"] == total
            with monkeypatch.context() as patch:
                patch.setattr(blocks, "_last_open", ((0, None), blocks._NOTHING))
                assert [await audit.stats(each) for each in cases] == grown

    for name in ("first.db", "second.db"):
        with_audit(tmp_path / name, use)


def test_the_audit_is_bounded_in_bytes_and_can_empty_and_fill_again(tmp_path, monkeypatch):
    async def prune_to(store, rows):
        await store.prune()
        while store.select("SELECT count(*) FROM audit") != [(rows,)]:
            await store.barrier()

    async def use(store, audit):
        fill(audit, 9000)
        await audit.close()
        monkeypatch.setattr(limits, "MAX_AUDIT_BYTES", 2 << 20)  # One full block.
        await prune_to(store, 9001 - blocks.ROWS)
        monkeypatch.setattr(limits, "KEEP_AUDIT_SECS", 0)
        await prune_to(store, 0)
        fill(audit, 5000)
        assert (await audit.stats(Filters(via="rest")))["total_calls"] == 5000

    with_audit(tmp_path / "state.db", use)
