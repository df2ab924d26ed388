"""At most once, on real processes."""

import json
import signal

import pytest

from dcc_nodes import limits
from harness import wait_for


@pytest.fixture
def host(shared):
    shared.post("/v1/unload_skill", {"skill_name": "probe"})  # Forgets the marks.
    return shared.host


def test_a_repeated_id_returns_the_first_result_however_it_is_spelled(host, probe):
    first = host.post("mark", {"name": "a", "seconds": 0}, {"X-Request-Id": "same"})
    assert first[1]["request_id"] == "same"
    assert host.post("mark", {"seconds": 0, "name": "a"}, request_id="same") == first
    assert host.post("mark", {"name": "a", "seconds": 0}, idempotency_key="same") == first
    assert probe.marks(host) == ["a"]


def test_repeats_join_a_call_that_is_still_running(host, probe):
    answers = [probe.pool.submit(host.post, "mark", {"name": "a", "seconds": 0.3}, request_id="join") for _ in range(8)]
    assert {answer.result()[1]["output"]["context"]["count"] for answer in answers} == {1}
    assert probe.marks(host) == ["a"]


def test_the_same_id_with_other_arguments_is_refused(host, probe):
    host.post("mark", {"name": "a"}, request_id="reused")
    status, body = host.post("mark", {"name": "b"}, request_id="reused")
    assert (status, body["error"]["kind"], body["error"]["started"]) == (409, "request-id-conflict", False)
    assert probe.marks(host) == ["a"]


def test_ids_belong_to_their_caller(host, probe):
    for agent in ("one", "two", "one"):
        host.post("mark", {"name": agent}, request_id="1", agent_context={"session_id": agent})
    assert probe.marks(host) == ["one", "two"]


def test_a_repeated_batch_runs_none_of_its_calls_again(host, probe):
    calls = [{"tool_slug": tool, "arguments": {"name": "a"}} for tool in ("mark", "nothing", "mark")]
    for _ in range(2):
        batch = host.stack.post("/v1/call_batch", {"calls": calls}, {"X-Request-Id": "batch"})[1]
        assert [item["ok"] for item in batch["results"]] == [True, False, True]
    assert host.stack.post("/v1/call_batch", {"calls": calls[:1]}, {"X-Request-Id": "batch"})[0] == 409
    assert probe.marks(host) == ["a", "a"]


def test_a_waiting_call_that_expires_or_is_abandoned_or_cancelled_never_runs(host, probe):
    with probe.holding(host):
        status, body = host.post("mark", {"name": "expired"}, timeout_secs=0.1, request_id="again")
        assert (status, body["error"]["started"]) == (504, False)
        connection = probe.send_only(host, "abandoned")
        job_id = probe.start_job(host, "mark", name="cancelled")
        probe.wait_for_queue(host, 2)
        connection.close()
        job = host.stack.request("DELETE", f"/v1/jobs/{job_id}")[1]
        assert (job["status"], job["failure"]["started"]) == ("cancelled", False)
        probe.wait_for_queue(host, 0)
    assert probe.marks(host) == ["held"]
    assert host.post("mark", {"name": "expired"}, request_id="again")[0] == 200, "An id that never ran is free"


def test_a_call_that_expires_in_the_socket_of_a_frozen_host_never_runs(host, probe):
    host.process.send_signal(signal.SIGSTOP)
    try:
        status, body = host.post("mark", {"name": "late"}, timeout_secs=0.2)
    finally:
        host.process.send_signal(signal.SIGCONT)
    assert (status, body["error"]["started"]) == (504, "unknown")
    assert probe.marks(host) == []


def test_the_result_of_a_call_that_timed_out_can_be_fetched_by_its_id(host, probe):
    arguments = {"name": "slow", "seconds": 0.8}
    assert host.post("mark", arguments, request_id="slow", timeout_secs=0.1)[1]["error"]["started"] is True
    assert host.post("mark", arguments, request_id="slow")[1]["output"]["message"] == "Marked slow"
    assert probe.marks(host) == ["slow"]


def test_clients_take_turns(host, probe):
    with probe.holding(host):
        for name in ("a1", "a2", "a3", "b1"):
            last = probe.start_job(host, "mark", {"agent_context": {"agent_id": name[0]}}, name=name)
    probe.job_when(host.stack, last, "completed")
    assert wait_for(lambda: len(marks := probe.marks(host)) == 5 and marks) == ["held", "a1", "b1", "a2", "a3"]


def test_a_full_queue_refuses_at_once(host, probe):
    with probe.holding(host):
        for number in range(limits.MAX_WAITING_CALLS):
            last = probe.start_job(host, "mark", name=number)
        status, body = host.post("mark", {"name": "extra"})
    assert (status, body["error"]["kind"], body["error"]["retryable"]) == (503, "host-busy", True)
    probe.job_when(host.stack, last, "completed")
    assert "extra" not in wait_for(lambda: len(marks := probe.marks(host)) > limits.MAX_WAITING_CALLS and marks)


def test_a_job_reports_progress_and_then_its_result(host):
    handle = host.call("count_async", steps=3, seconds=0.1)
    assert handle["status"] in ("pending", "running")
    connection = host.stack.connect()
    connection.request("GET", f"/v1/jobs/{handle['job_id']}/events")
    events = [json.loads(line[5:]) for line in connection.getresponse() if line.startswith(b"data:")]
    assert {"progress": 2, "total": 3, "message": "Step 2"}.items() <= next(
        e for e in events if e["progress"] == 2
    ).items()
    assert (events[-1]["type"], events[-1]["result"]["message"]) == ("done", "Counted to 3")
    status = host.call(handle["core_poll"]["tool"], **handle["core_poll"]["arguments"])["structuredContent"]
    assert (status["status"], status["result"]) == ("completed", events[-1]["result"])
    assert status["created_at"] <= status["started_at"] <= status["completed_at"]


def test_a_job_whose_tool_fails_has_failed(host, probe):
    job = probe.job_when(host.stack, probe.start_job(host, "execute_python", code="1 / 0"), "failed")
    assert "division by zero" in job["error"]


@pytest.mark.parametrize("tool", ["count_up", "count_apart", "count_in_steps"])
def test_a_running_job_stops_when_it_is_cancelled(host, probe, tool):
    job_id = probe.start_job(host, tool, steps=10**6)
    wait_for(lambda: host.stack.get(f"/v1/jobs/{job_id}")["progress"])
    host.call("jobs_cancel", job_id=job_id)
    assert probe.job_when(host.stack, job_id, "cancelled")["failure"]["started"] is True
    assert probe.marks(host) == (["tidied"] if tool == "count_in_steps" else [])


def test_a_job_stops_at_its_timeout(host, probe):
    job_id = probe.start_job(host, "count_up", {"timeout_secs": 0.2}, steps=10**6)
    assert probe.job_when(host.stack, job_id, "failed")["failure"]["kind"] == "timeout"


def test_reads_are_served_between_the_steps_of_a_long_edit_and_other_edits_wait(host, probe):
    long_job = probe.start_job(host, "count_in_steps", steps=10**6)
    edit = probe.start_job(host, "mark", name="after")
    assert probe.marks(host) == []
    assert host.row()["status"] == "available"
    host.call("jobs_cancel", job_id=long_job)
    probe.job_when(host.stack, edit, "completed")
    assert probe.marks(host) == ["tidied", "after"]


def test_cleaning_up_forgets_a_job_but_not_its_request_id(host, probe):
    job_id = probe.start_job(host, "mark", {"request_id": "tidy"}, name="a")
    probe.job_when(host.stack, job_id, "completed")
    assert host.call("jobs_cleanup")["structuredContent"]["removed"] == 0
    assert host.call("jobs_cleanup", older_than_hours=0)["structuredContent"]["removed"] >= 1
    assert host.stack.request("GET", f"/v1/jobs/{job_id}")[0] == 404
    host.post("mark", {"name": "a"}, request_id="tidy")
    assert probe.marks(host) == ["a"]


def test_a_batch_of_jobs_stops_at_the_first_that_fails(stack, probe):
    host = stack.start_host()
    calls = [
        {"tool_slug": "execute_python", "arguments": {"code": "1 / 0"}},
        {"tool_slug": "mark", "arguments": {"name": "a"}},
    ]
    reply = stack.post("/v1/call_batch", {"calls": calls, "stop_on_error": True, "meta": {"dcc.async": True}})[1]
    assert ([item["ok"] for item in reply["results"]], probe.marks(host)) == ([False], [])
