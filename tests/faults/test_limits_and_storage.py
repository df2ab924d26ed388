"""Sizes above real use pass, those beyond are refused cheaply, and the state file stays bounded and unharmed."""

import asyncio
import json
import os
import resource
import sqlite3
import time
from contextlib import closing, suppress

import psutil
import pytest

from dcc_bus.client import Client
from dcc_nodes import limits
from dcc_nodes.gateway.audit.trail import Audit
from dcc_nodes.gateway.record import Origin, Record, Step
from dcc_nodes.gateway.store import Store
from harness import BIN, wait_for


def test_a_100_mb_mesh_goes_in_and_comes_back(shared, in_home):
    point = [0.123456789012, 1234.56789012, -98.7654321098]
    count = 100_000_000 // len(json.dumps(point, separators=(",", ":")))
    points = b",".join([json.dumps(point, separators=(",", ":")).encode()] * count)
    status, body = shared.post("/v1/call", b'{"tool_slug": "place", "arguments": {"points": [%s]}}' % points)
    returned = body["output"]["context"]["points"]
    assert (status, len(returned), returned[-1]) == (200, count, point)
    in_home(shared)
    with Client() as client:
        mesh = os.urandom(100 << 20)
        assert client.call("mark", {"name": mesh})["output"]["context"]["name"] == mesh


def test_refusals_fit_in_little_memory(stack):
    daemon = stack.start_daemon()
    host = stack.start_host()
    host.call("echo", text="warm")
    cap = psutil.Process(daemon.pid).memory_info().vms + (400 << 20)
    resource.prlimit(daemon.pid, resource.RLIMIT_AS, (cap, cap))

    declared = stack.connect()
    declared.request("POST", "/v1/call", b"{", {"Content-Length": str(10 << 30)})
    assert declared.getresponse().status == 413

    endless = stack.connect()
    with suppress(ConnectionError):
        endless.request("POST", "/v1/call", (b" " * (1 << 20) for _ in range(600)))
    assert endless.getresponse().status == 413

    swelling = b'{"tool_slug": "mark", "arguments": {"name": [' + b"[]," * 20_000_000 + b"[]]}}"
    assert stack.post("/v1/call", swelling)[0] == 413

    def nested(depth):
        return b'{"tool_slug": "mark", "arguments": {"name": %s}}' % (b"[" * depth + b"]" * depth)

    assert stack.post("/v1/call", nested(limits.MAX_NESTING - 1))[0] == 200
    assert "at most 64 levels" in stack.post("/v1/call", nested(limits.MAX_NESTING + 1))[1]["error"]["message"]
    assert stack.post("/v1/call", nested(1_000_000))[0] == 400
    assert host.call("echo", text="a")["success"]


def test_a_result_too_large_for_a_frame_is_a_tool_error(shared):
    output = shared.host.call("execute_python", code="result = bytes(513 << 20)")
    assert "over the limit of 512" in output["message"]


def test_a_cancel_that_cannot_be_stored_is_not_reported_as_final(stack, probe):
    daemon = stack.start_daemon()
    host = stack.start_host()
    with probe.holding(host):
        path = f"/v1/jobs/{probe.start_job(host, 'mark', name='a')}"
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        error = stack.request("DELETE", path)[1]["error"]
    assert (error["kind"], error["started"]) == ("storage-failed", "unknown")
    assert host.post("echo", {"text": "a"}, request_id="a-read")[0] == 200
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert wait_for(lambda: stack.request("GET", path)[1].get("status")) == "cancelled"


def test_a_disk_that_takes_no_more_stops_edits_clearly_and_loses_nothing(stack, probe):
    daemon = stack.start_daemon()
    host = stack.start_host()
    first = host.post("mark", {"name": "a"}, request_id="first")
    with probe.holding(host, request_id="held") as running:
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    assert running.result()[0] == 200
    status, body = host.post("mark", {"name": "b"}, request_id="second")
    assert (status, body["error"]["started"]) == (507, False)
    assert "state.db" in body["error"]["message"]
    assert host.post("mark", {"name": "c"})[0] == 507
    assert stack.get("/v1/healthz")["error"]["kind"] == "storage-failed"
    assert probe.marks(host) == ["a", "held"]

    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_for(lambda: stack.get("/v1/healthz")["ok"])
    assert host.post("mark", {"name": "b"}, request_id="second")[0] == 200
    assert stack.get("/v1/debug/stats?tool=hold")["successful_calls"] == 1
    stack.kill_daemon()
    host.wait_until("available")
    assert host.post("mark", {"name": "a"}, request_id="first") == first
    assert host.post("hold", {"until": str(probe.folder / "release-0")}, request_id="held") == running.result()
    assert probe.marks(host) == ["a", "held", "b"]


def overwrite_a_page(path):
    with path.open("r+b") as file:
        file.seek(4096 * 2)
        file.write(b"\xff" * 4096)


def from_a_later_release(path):
    with closing(sqlite3.connect(path)) as state:
        state.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("harm", "named"),
    [
        (lambda path: path.write_bytes(b"not a database" * 100), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:6000]), "is damaged"),
        (overwrite_a_page, "is damaged"),
        (from_a_later_release, "has format 99"),
    ],
)
def test_a_state_file_that_cannot_be_trusted_is_named_and_left_alone(stack, harm, named):
    path = stack.home / "daemon" / "state.db"
    path.parent.mkdir(parents=True)
    Store(path).close()
    harm(path)
    before = path.read_bytes()
    process = stack.run(BIN / "dcc-mcp-server", "serve")
    assert process.returncode == 1
    assert f"{path} {named}" in process.stderr
    assert path.read_bytes() == before


def test_retention_bounds_the_state_file_and_spares_unfinished_calls(tmp_path, monkeypatch):
    for name, value in {"MAX_OUTCOMES": 50, "MAX_OUTCOME_BYTES": 100_000, "MAX_AUDIT_ROWS": 70}.items():
        monkeypatch.setattr(limits, name, value)

    def record(name, completed_at):
        return Record(name, Origin("rest", "owner"), 0, [Step("tool")], request_id=name, completed_at=completed_at)

    async def fill():
        store = Store(tmp_path / "state.db")
        audit = Audit(store)
        store.save(record("unfinished", None))
        store.save(record("old", time.time() - limits.KEEP_OUTCOMES_SECS - 1))
        await store.prune()
        assert store.by_id("old") is None
        for number in range(1000):
            store.save_all([(finished := record(str(number), time.time()), bytes(10_000))])
            audit.note(finished, {})
            if number % 50 == 49:
                audit.flush()
                await store.prune()
        assert [store.by_id(name) is not None for name in ("unfinished", "949", "950")] == [True, False, True]
        assert [await store.result(name) is not None for name in ("989", "990")] == [False, True]
        assert await store.read(lambda state: state.execute("SELECT count(*) FROM audit").fetchone()) == (70,)
        store.close()

    asyncio.run(fill())
    assert (tmp_path / "state.db").stat().st_size < 1_500_000  # A tenth of what was written.
