import asyncio
import hmac
import json
import os
import re
import socket
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from dcc_nodes.gateway.access.policy import Policy
from dcc_nodes.gateway.gateway import Gateway
from dcc_nodes.gateway.store import Store
from dcc_nodes.workflow.schedule_file import read_schedules
from dcc_nodes.workflow.schedules import Scheduler
from harness import ROOT, Stack, is_gone, wait_for
from workflows.support import Ledger, finish, gate, new_stack, settled

BERLIN = ZoneInfo("Europe/Berlin")
EMPTY = "{name: empty, steps: [{id: a, kind: branch, on: $.inputs.none}]}"
WAITING = "{name: waiting, steps: [{id: a, kind: approve}]}"


def write(folder, *schedules, **workflows):
    folder.mkdir(exist_ok=True)
    for name, text in workflows.items():
        (folder / f"{name}.workflow.yaml").write_text(text)
    (folder / "a.schedules.yaml").write_text(json.dumps({"schedules": schedules}))


def cron(expression, workflow="empty", **fields):
    trigger = {"kind": "cron", "expression": expression, "timezone": "Europe/Berlin", **fields.pop("trigger", {})}
    return {"id": "s", "workflow": workflow, "trigger": trigger, **fields}


def fires(folder, schedule, *lives, step=60, lasts=None):
    """Tick by a clock of ours through each daemon's life, from a time in Berlin for some minutes."""
    write(folder, schedule, empty=EMPTY, waiting=WAITING)
    seen, runs = [], set()

    async def live(start, minutes):
        store, now = Store(folder / "state.db"), datetime.fromisoformat(start).replace(tzinfo=BERLIN).timestamp()
        gateway = Gateway("test", "http://127.0.0.1:0", store, Policy(), lambda _: None)
        service, clock = gateway.stand_ins.service("workflow"), [now]
        scheduler = Scheduler(service, folder, lambda: clock[0])
        await scheduler.close()
        for clock[0] in range(int(now), int(now + minutes * 60) + 1, step):
            await scheduler.tick()
            for run in list(service.runs.active.values()):
                await run.until(lambda run=run: run.has_ended or run.gates, 5)
            for new in {each.id for each in service.runs.journal.latest(100)} - runs:
                runs.add(new)
                seen.append(datetime.fromtimestamp(clock[0], BERLIN).strftime("%d %H:%M:%S %Z").replace(":00 ", " "))
        if lasts is not None:
            lasts.append((await scheduler.listing())["schedules"][0]["last"])
        await gateway.close()
        store.close()

    for life in lives:
        asyncio.run(live(*life))
    return seen


@pytest.mark.parametrize("seconds", ["", "0 "])
@pytest.mark.parametrize(
    ("expression", "day", "expected"),
    [
        ("30 2 * * *", "2027-03-28", ["28 03:00 CEST"]),
        ("30 2 * * *", "2027-10-31", ["31 02:30 CEST"]),
        ("0 4 * * SUN", "2027-03-28", ["28 04:00 CEST"]),
        ("30 * * * *", "2027-03-28", ["28 01:30 CET", "28 03:30 CEST", "28 04:30 CEST"]),
        ("30 * * * *", "2027-10-31", ["31 01:30 CEST", "31 02:30 CEST", "31 02:30 CET"]),
    ],
)
def test_across_a_clock_change(tmp_path, seconds, expression, day, expected):
    assert fires(tmp_path, cron(seconds + expression), (f"{day} 01:00", 180)) == expected


def test_a_fire_missed_while_down_runs_only_if_it_is_under_a_minute_late(tmp_path):
    lives = [("01 08:59", 0), ("01 09:00:30", 0), ("01 09:00:40", 0), ("04 09:02", 0), ("05 08:59", 2), ("05 08:59", 2)]
    lives = [(f"2027-06-{start}", minutes) for start, minutes in lives]  # In the last, the clock has been set back.
    assert fires(tmp_path, cron("0 9 * * *"), *lives) == ["01 09:00:30 CEST", "05 09:00 CEST"]


def test_a_missed_fire_is_listed(tmp_path):
    lasts = []
    assert fires(tmp_path, cron("0 9 * * *"), ("2027-06-01 08:59", 0), ("2027-06-01 09:05", 0), lasts=lasts) == []
    assert lasts[0] is None and lasts[1]["at"].startswith("2027-06-01T07:00:00") and "Missed" in lasts[1]["error"]


@pytest.mark.parametrize(("fields", "count"), [({}, 1), ({"max_concurrent": 0}, 4), ({"enabled": False}, 0)])
def test_max_concurrent_counts_the_runs_of_earlier_daemons(tmp_path, fields, count):
    lives = ("2027-06-01 09:00", 2), ("2027-06-01 09:03", 1)
    assert len(fires(tmp_path, cron("* * * * *", "waiting", **fields), *lives)) == count


def test_jitter_delays_a_fire_and_never_doubles_it(tmp_path):
    [fire] = fires(tmp_path, cron("@daily", trigger={"jitter_secs": 600}), ("2027-06-01 23:59", 12), step=5)
    assert "02 00:00:01" < fire <= "02 00:10:01"


@pytest.mark.parametrize(
    ("schedule", "said"),
    [
        (cron("0 0 9 * * 2"), "name the weekdays"),
        (cron("* * * *"), "has five fields"),
        (cron("61 * * * *"), "bad minute"),
        (cron("0 0 31 2 *"), "bad day-of-month"),
        (cron("@daily", trigger={"timezone": "../Mars"}), "is no time zone"),
        (cron("@daily", enable=False), "did you mean `enabled`"),
        (cron("@daily", inputs={"a": "{{trigger.payload.a}}"}), "its templates read"),
        ({"id": "s", "workflow": "w", "trigger": {"kind": "webhook", "path": "/v1/call"}}, "`path` is /webhooks/"),
        (cron("@daily", id="good"), "same id"),
    ],
)
def test_a_mistake_costs_only_its_schedule(tmp_path, schedule, said):
    (file := tmp_path / "schedules.yaml").write_text(
        f"schedules:\n- {json.dumps(cron('0 9 * * 1-5', id='good'))}\n- {json.dumps(schedule)}"
    )
    schedules, [problem] = read_schedules([file])
    assert list(schedules) == ["good"] and problem.startswith("schedules.yaml:3: schedule `") and said in problem


def test_a_pipe_in_place_of_a_file_is_never_opened(tmp_path):
    os.mkfifo(pipe := tmp_path / "b.schedules.yaml")
    trigger = {"kind": "webhook", "path": "/webhooks/a", "secret_file": pipe.name}
    write(tmp_path, {"id": "s", "workflow": "w", "trigger": trigger})
    schedules, problems = read_schedules([tmp_path / "a.schedules.yaml", pipe])
    assert schedules["s"].secret() == b"" and problems == ["b.schedules.yaml: is not a regular file"]


def test_the_documented_example_is_valid(tmp_path):
    [example] = re.findall(r"```yaml\n(schedules:.*?)```", (ROOT / "docs/schedules.md").read_text(), re.DOTALL)
    (file := tmp_path / "schedules.yaml").write_text(example)
    schedules, problems = read_schedules([file])
    assert (len(schedules), problems) == (2, [])


def test_a_webhook_admits_only_a_signed_body_once_and_only_to_its_schedule():
    def hook(name, workflow="ledger/greet", **trigger):
        inputs = {"file": str(ledger.path), "who": "{{trigger.payload.who.0}}"}
        trigger |= {"kind": "webhook", "path": f"/webhooks/{name}"}
        return {"id": name, "workflow": workflow, "inputs": inputs, "trigger": trigger}

    def post(name, body, key=b"sesame", **headers):
        signature = "sha256=" + hmac.new(key, body, "sha256").hexdigest()
        return stack.post(f"/webhooks/{name}", body, {"X-Hub-Signature-256": signature, **headers})

    def status_lines(request):
        with socket.create_connection(("127.0.0.1", stack.port), 10) as connection:
            connection.sendall(request)
            return re.findall(rb"HTTP/1.1 (\d+)", b"".join(iter(lambda: connection.recv(9999), b"")))

    with new_stack(DCC_MCP_HOOK="sesame") as stack:
        stack.start_host()
        ledger, body = Ledger(stack), b'{"who": ["Ada"]}'
        (stack.folder / "key").write_text("sesame\r\n")
        hooks = hook("a", secret_env="DCC_MCP_HOOK"), hook("bare"), hook("unset", secret_env="DCC_MCP_NONE")
        write(stack.home / "schedules", *hooks, hook("one", "waiting", secret_file="../../key"), waiting=WAITING)
        wait_for(lambda: post("a", body, b"wrong") == (401, {"error": "invalid_signature"}))
        assert stack.post("/webhooks/a", body)[0] == 401  # Being the owner is no signature.
        assert post("bare", body, b"") == post("unset", body, b"") == (500, {"error": "webhook_secret_missing"})
        assert post("a", b"{") == (400, {"error": "invalid_json"})
        assert post("a", b"{}") == (500, {"error": "sink_failed"})
        assert "`who` is missing" in stack.get("/v1/schedules")["schedules"][0]["last"]["error"]
        assert post("../v1/call", body)[0] == stack.request("GET", "/webhooks/a")[0] == 404
        assert ledger.lines() == []

        status, answer = post("a", body, **{"Host": "hooks.example", "X-Forwarded-For": "192.0.2.1"})
        assert (status, answer["status"], answer["inputs"]["who"]) == (202, "enqueued", "Ada")
        assert settled(stack, answer["workflow_id"])["status"] == "completed"
        status, waiting = post("one", body)
        assert status == 202
        assert post("one", body + b" ") == (429, {"error": "max_concurrent_exceeded"})
        stack.kill_daemon()
        assert wait_for(lambda: post("a", body))[1]["status"] == "duplicate" and ledger.lines() == ["hello Ada"]
        assert stack.request("DELETE", f"/v1/workflows/{waiting['workflow_id']}")[1]["cancelled"]
        assert post("one", body + b" ")[0] == 202  # A sender retries with the same body.

        head = b"POST /webhooks/one HTTP/1.1\r\nHost: localhost\r\nX-Hub-Signature-256: sha256=%s\r\n"
        head %= hmac.new(b"sesame", body, "sha256").hexdigest().encode()
        then = b"GET /v1/instances HTTP/1.1\r\nHost: localhost\r\nVia: proxy\r\nConnection: close\r\n\r\n"
        assert status_lines(head + b"Content-Length: %d\r\n\r\n" % len(body) + body + then) == [b"200", b"401"]
        large = head + b"Transfer-Encoding: chunked\r\n\r\n100001\r\n" + b" " * 0x100001 + b"\r\n0\r\n\r\n"
        assert status_lines(large) == [b"413"]


def test_a_daemon_stays_for_a_schedule_or_a_run_and_then_goes():
    with Stack(DCC_MCP_GATEWAY_IDLE_TIMEOUT_SECS="0.4") as stack:
        stack.home.mkdir()
        write(folder := stack.home / "schedules", cron("* * * * * *"), empty=EMPTY)
        assert stack.cli("workflow", "schedules").returncode == 0
        daemon = stack.endpoint()["pid"]
        time.sleep(1.5)
        assert stack.get("/v1/workflows")["runs"][-1]["schedule_id"] == "s"
        run = finish(stack, gate())["workflow_id"]
        write(folder, cron("* * * * * *", enabled=False))
        time.sleep(1.2)
        assert stack.request("DELETE", f"/v1/workflows/{run}")[1]["cancelled"]
        wait_for(lambda: is_gone(daemon), "the idle exit")


def test_a_daemon_without_workflows_imports_none_of_this(stack):
    stack.start_daemon(PYTHONPROFILEIMPORTTIME="1")
    assert stack.post("/webhooks/a", {})[0] == 404
    imported = stack.folder / "output.log"
    assert not re.search(r"dcc_nodes\.workflow|jsonpath|cronsim", imported.read_text())
    stack.get("/v1/workflows")
    assert "cronsim" in imported.read_text()
