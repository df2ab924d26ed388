"""Real daemons and hosts are killed, and a file that the tool writes says what ran."""

import random
import sqlite3
import time
from contextlib import closing

import msgspec
import psutil

from dcc_nodes.workflow.journal import Entry
from harness import is_gone, wait_for
from workflows.support import Ledger, decide, finish, foreach, gate, new_stack, resume, settled, start


def revived(stack):
    """Its host starts the next daemon."""
    wait_for(lambda: stack.request("GET", "/health")[0] == 200, "the next daemon")


def test_no_step_runs_twice_wherever_the_daemon_is_killed(request):
    kills, chance = 120 if request.config.getoption("--long") else 20, random.Random(9)
    with new_stack() as stack:
        stack.start_host()
        ledgers = [Ledger(stack) for _ in range(6)]  # Each kill finds each run at another point.
        items, runs = list(range(2 * kills)), []
        for ledger in ledgers:
            lanes = [ledger.step("job", "job {{item}}", "jot_async"), ledger.step("side", "side {{item}}", "jot_apart")]
            policy = {"retry": {"max_attempts": 2, "initial_delay_ms": 2}, "idempotency_key": "{{item}}"}
            steps = [
                ledger.step("edit", "edit {{item}}", seconds=0.001),
                {"id": "both", "kind": "parallel", "steps": lanes},
                ledger.step("flaky", "flaky {{steps.edit.output.context.line}}", policy=policy, fail_times=1),
            ]
            runs.append([gate(), foreach("each", "$.inputs.items", *steps)])
        runs = [start(stack, *steps, inputs={"items": items}) for steps in runs]
        for run in runs:
            stack.post(f"/v1/workflows/{run}/approve", {"step_id": "ask", "approved": True})

        def written():
            return sum(ledger.path.stat().st_size for ledger in ledgers if ledger.path.exists())

        for turn in range(kills):
            goal, deadline = written() + chance.randrange(1, 250), time.monotonic() + 30
            while written() < goal:
                assert time.monotonic() < deadline, "The runs have stopped, or ended before the last kill"
                time.sleep(0.0005)
            time.sleep(chance.uniform(0, 0.003))
            if turn % 10 == 9:
                psutil.Process(old := stack.endpoint()["pid"]).terminate()
                wait_for(lambda old=old: is_gone(old), "an orderly stop")
                stack.start_daemon()
            else:
                stack.kill_daemon()
            revived(stack)
        expected = sorted(f"{kind} {n}" for n in items for kind in ("edit", "job", "side", "flaky edit", "flaky edit"))
        for run, ledger in zip(runs, ledgers, strict=True):
            assert settled(stack, run)["error"] is None
            assert sorted(ledger.lines()) == expected


def test_an_unknown_outcome_stops_the_run_unless_the_tool_is_idempotent():
    with new_stack() as stack:
        ledger, retry = Ledger(stack), {"retry": {"max_attempts": 3, "initial_delay_ms": 1}}
        stack.start_host()
        risky = ledger.step("risky", policy=retry, die_once=True)
        state = finish(stack, ledger.step("a"), risky, ledger.step("safe", tool="jot_again", die_once=True))
        run = state["workflow_id"]
        assert (state["status"], state["error"]["step_id"]) == ("interrupted", "risky")
        assert "outcome is unknown" in state["error"]["message"]
        stack.start_host()
        assert resume(stack, run)["status"] == "interrupted" and ledger.lines() == ["a", "risky"]
        assert resume(stack, run, "risky")["status"] == "failed"
        stack.start_host()
        assert resume(stack, run)["status"] == "completed"
        assert ledger.lines() == ["a", "risky", "risky", "safe", "safe"]


def test_days_later_the_gateway_has_forgotten_its_ids_and_the_runs_have_not():
    with new_stack() as stack:
        host, ledger = stack.start_host(), Ledger(stack)
        waiting = finish(stack, ledger.step("a"), gate(), ledger.step("b", "b after {{steps.a.output.context.line}}"))
        doubtful = finish(stack, ledger.step("slow", policy={"timeout_secs": 0.05}, seconds=0.5))
        torn = finish(stack, ledger.step("torn"), gate())["workflow_id"]
        old = finish(stack, ledger.step("old"))["workflow_id"]
        time.sleep(0.6)  # For the host to drop the results that are on disk.
        paused = psutil.Process(host.process.pid)
        paused.suspend()
        stack.kill_daemon()
        with closing(sqlite3.connect(stack.home / "daemon" / "state.db")) as state, state:
            assert state.execute("UPDATE calls SET completed_at = completed_at - 3 * 86400").rowcount >= 4
            state.execute("UPDATE workflow_runs SET completed_at = 1 WHERE id = ?", [old])
            unended = msgspec.msgpack.encode(Entry(since=time.time() - 3 * 86400))  # Killed before it noted the end.
            state.execute("UPDATE workflow_entries SET entry = ? WHERE scope = ? AND name = 'torn'", [unended, torn])
        stack.start_daemon()
        paused.resume()
        assert decide(stack, waiting["workflow_id"], "ask")["status"] == "completed"
        assert "no longer has a record" in resume(stack, doubtful["workflow_id"])["error"]["message"]
        assert settled(stack, torn)["status"] == "interrupted"
        assert ledger.lines() == ["a", "slow", "torn", "old", "b after a"]
        wait_for(lambda: stack.request("GET", f"/v1/workflows/{old}")[0] == 404)


def test_a_run_stands_still_while_the_disk_is_full():
    with new_stack() as stack:
        stack.start_host()
        ledger, daemon = Ledger(stack), psutil.Process(stack.daemon.pid)
        run = start(stack, ledger.step("a", until=str(ledger.gate)), ledger.step("b"))
        ledger.wait_for("a")
        daemon.rlimit(psutil.RLIMIT_FSIZE, (1, psutil.RLIM_INFINITY))
        ledger.gate.touch()
        wait_for(lambda: not stack.request("GET", "/health")[1]["ok"], "a failed write")
        assert not stack.get(f"/v1/workflows/{run}?wait_secs=0.3")["terminal"] and ledger.lines() == ["a"]
        daemon.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
        assert settled(stack, run)["status"] == "completed" and ledger.lines() == ["a", "b"]


def test_a_pin_and_the_policy_of_the_day_hold_after_a_restart():
    with new_stack() as stack:
        host, other, ledger = stack.start_host(), stack.start_host(app="other"), Ledger(stack)
        away = ledger.step("away") | {"kind": "tool_remote", "dcc": "other"}
        call = {"tool_slug": "workflows_run", "arguments": {"spec": {"name": "n", "steps": [gate(), away]}}}
        pinned = stack.post(f"/mcp/{host.id}/v1/call", call, {"x-dcc-mcp-agent-id": "ada"})[1]["output"]["workflow_id"]
        code = {"id": "code", "tool": "execute_python", "args": {"code": f"open({str(ledger.path)!r}, 'w').write('x')"}}
        scripted, free = (start(stack, gate(), step, instance_id=host.id) for step in (code, away))
        busy, turns = Ledger(stack), [str(turn) for turn in range(200)]
        loop = foreach("each", "$.inputs.turns", busy.step("a", "{{item}}", seconds=0.01))
        looping = start(stack, loop, inputs={"turns": turns}, instance_id=other.id)
        old = stack.endpoint()["pid"]
        assert stack.cli("gateway", "daemon", "restart", DCC_MCP_DISABLE_EXECUTE_PYTHON="1").returncode == 0
        wait_for(lambda: is_gone(old), "the old daemon's end")
        assert settled(stack, looping)["status"] == "completed" and busy.lines() == turns

        assert decide(stack, pinned, "ask")["error"]["kind"] == "unknown-slug"
        assert decide(stack, scripted, "ask")["error"]["kind"] == "policy-denied"
        assert decide(stack, free, "ask")["status"] == "completed" and ledger.lines() == ["away"]
        chained = host.call("workflow__run_chain", steps=[{"action": "execute_python", "params": code["args"]}])
        assert "switched off" in chained["message"] and ledger.lines() == ["away"]
        refused = [
            (row["tool"], row["error_kind"], row["agent_id"])
            for row in stack.get("/v1/debug/calls?status=failure")["calls"]
            if row["via"] == "workflow"
        ]
        assert refused == [*[("probe__execute_python", "policy-denied", None)] * 2, ("jot", "unknown-slug", "ada")]
        steer = {"tool_slug": "workflows_resume", "arguments": {"workflow_id": free, "force_steps": ["away"]}}
        assert stack.post(f"/mcp/{host.id}/v1/call", steer)[0] == 404


def test_a_finished_step_is_on_disk_while_the_run_waits_for_something_else(studio, ledger):
    def done():
        with closing(sqlite3.connect(studio.home / "daemon" / "state.db")) as state:
            rows = state.execute("SELECT name, entry FROM workflow_entries WHERE scope = ?", [run]).fetchall()
        return {name for name, entry in rows if msgspec.msgpack.decode(entry, type=Entry).done}

    lanes = [ledger.step("quick"), gate()]
    steps = ledger.step("first"), {"id": "both", "kind": "parallel", "steps": lanes}, ledger.step("last")
    run = start(studio, *steps)
    wait_for(lambda: done() == {"first", "quick"}, "the finished steps")
    assert decide(studio, run, "ask")["status"] == "completed" and done() == {"first", "quick", "ask", "last"}
