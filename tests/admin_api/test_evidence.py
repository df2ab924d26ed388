"""Calls, traces, exports and reports, through a real daemon and host."""

import csv
import io
import json
import uuid
from contextlib import closing

import pytest
from PIL import Image

from harness import wait_for

API = "/admin/api"
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def fetch(stack, path, verb="GET", body=None, headers=None):
    with closing(stack.connect()) as connection:
        connection.request(
            verb, path, body and json.dumps(body), {"Content-Type": "application/json", **(headers or {})}
        )
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return response.headers, response.read()


def run(stack, code, **meta):
    """Return the evidence of a script's call."""
    _, answer = stack.host.post("probe__execute_python", {"code": code}, **meta)
    return stack.get(f"{API}/calls/{answer['request_id']}")


@pytest.fixture
def scripted(shared, tmp_path):
    """Make a script a tool, and return the evidence of its call."""

    def call(name, source):
        (tmp_path / name / "scripts").mkdir(parents=True)
        (tmp_path / name / "SKILL.md").write_text(f"---\nname: {name}\ndescription: For a test.\n---\n")
        (tmp_path / name / "scripts" / "it.py").write_text(source)
        shared.post(f"{API}/skill-paths", {"path": str(tmp_path)})
        return shared.get(f"{API}/calls/{shared.host.post(f'{name}__it')[1]['request_id']}")

    return call


def in_session():
    session = uuid.uuid4().hex
    return session, {"agent_context": {"session_id": session}}


@pytest.mark.parametrize(
    "route",
    [
        "health",
        "instances",
        "workers",
        "deregistered",
        "activity",
        "calls",
        "traces",
        "traffic",
        "tasks",
        "jobs",
        "workflows",
        "logs",
        "stats",
        "governance",
        "analytics/overview",
        "analytics/timeseries",
        "analytics/heatmap",
        "sessions",
        "skills",
        "tools",
        "skill-paths",
        "feedback",
    ],
)
def test_both_prefixes_answer_alike(shared, route):
    assert shared.get(f"{API}/{route}").keys() == shared.get(f"/v1/debug/{route}").keys()


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("calls?limit=0", "limit"),
        ("calls?cursor=x", "cursor"),
        (f"calls?cursor={1 << 70}", "cursor"),
        ("calls?colour=red", "colour"),
        ("calls?tool=a&tool=b", "tool"),
        ("traces?status=fine", "status"),
        ("stats?range=2y", "range"),
        ("stats?since=yesterday", "since"),
        ("calls?until=0.5", "until"),
        ("stats?until=2027-01-04T09:00:00", "until"),
        ("stats?since=2027-01-04T09:00:00Z&until=2027-01-03T09:00:00Z", "since"),
        ("analytics/timeseries?range=30d&granularity=minute", "granularity"),
        ("analytics/heatmap?utc_offset_minutes=9000", "utc_offset_minutes"),
        ("analytics/heatmap?since=1999-01-01T00:00:00Z", "since"),
        ("analytics/export?format=xlsx", "format"),
        ("logs?level=loud", "level"),
        ("jobs?status=done", "status"),
        ("skill-detail", "name"),
        ("issue-report/x?mode=all", "mode"),
    ],
)
def test_a_bad_parameter_is_named(shared, query, named):
    status, body = shared.request("GET", f"{API}/{query}")
    assert status == 400 and named in body["error"]["message"]


@pytest.mark.parametrize("route", ["calls/x", "traces/x", "calls/x/pictures/y", "bundles/x", "sessions/x"])
def test_an_unknown_id_is_not_found(shared, route):
    assert shared.request("GET", f"{API}/{route}")[0] == 404


def test_spans_tell_waiting_from_running(shared, tmp_path):
    release = tmp_path / "go"
    code = f"import os, time\nwhile not os.path.exists({str(release)!r}): time.sleep(0.01)\ntime.sleep(0.1)"
    first, second = (
        shared.host.post("probe__execute_python", {"code": each}, dcc={"async": True})[1]["output"]["job_id"]
        for each in (code, "pass")
    )
    wait_for(lambda: shared.get(f"{API}/jobs/{first}")["status"] == "running")
    flying = {each["call_id"]: each["status"] for each in shared.get(f"{API}/activity")["in_flight"]}
    assert flying == {first: "running", second: "pending"}
    release.touch()
    wait_for(lambda: shared.get(f"{API}/jobs/{second}")["status"] == "completed")
    for job, long in ((first, "host"), (second, "queue")):
        trace = shared.get(f"{API}/traces/{job}")
        spans = {span["name"]: span["duration_ms"] for span in trace["spans"]}
        assert list(spans) == ["gateway", "queue", "bus", "host"] and spans[long] >= 100
        assert sum(spans.values()) == pytest.approx(trace["total_ms"], abs=0.01)


def test_a_callers_trace_is_continued_over_rest_and_mcp(shared):
    parent, call = f"00-{TRACE}-{PARENT}-01", {"tool_slug": shared.host.slug("probe__echo"), "arguments": {"text": "a"}}
    headers, _ = fetch(shared, "/v1/call", "POST", call, {"traceparent": parent})
    assert headers["x-dcc-mcp-trace-id"] == TRACE and TRACE in headers["traceparent"] != parent
    params = {"name": "call", "arguments": call, "_meta": {"traceparent": parent}}
    fetch(shared, "/mcp", "POST", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    trace = shared.get(f"/v1/debug/traces/{TRACE}")
    assert (trace["via"], trace["parent_span_id"], [each["via"] for each in trace["related"]]) == (
        "mcp",
        PARENT,
        ["rest"],
    )

    headers, body = fetch(shared, "/v1/call", "POST", call, {"traceparent": f"00-{'0' * 32}-{PARENT}-01"})
    own = shared.get(f"{API}/traces/{headers['x-dcc-mcp-trace-id']}")
    assert own["call_id"] == json.loads(body)["request_id"] and own["parent_span_id"] is None


def test_a_repeated_request_id_leads_to_the_call_that_ran(shared):
    first, again = (run(shared, "result = 7", request_id="twice") for _ in range(2))
    assert again["call_id"] == first["call_id"] and again["status"] == "success"


def test_results_are_kept_masked_and_bounded(shared):
    assert "héllo" in json.dumps(run(shared, "result = 'héllo'")["steps"][0]["result"], ensure_ascii=False)
    leaky = run(shared, "result = {'pass' + 'word': 'hun' + 'ter2', 'n': 41 + 1}; print('tok' + 'en=' + 'ab' + 'cd9')")
    assert leaky["steps"][0]["stdout"] == "token=***\n"
    assert "42" in json.dumps(leaky["steps"][0]["result"]) and "hunter2" not in json.dumps(leaky)
    assert run(shared, "password = 'hunter2'; result = password")["steps"][0]["result"] is None
    mesh = run(shared, "result = [[n, n, n] for n in range(100_000)]")
    assert len(json.dumps(mesh)) < 5000 and "100000 in all" in json.dumps(mesh) and mesh["output_tokens"] > 100_000


@pytest.mark.parametrize(
    "code",
    [
        "#" * 9000 + "\npassword = 'hunter2'\nresult = password",
        "#" * 20_000 + "\npassword = 'hunter2'\nprint(password)\nresult = password",
        "#" * 9000 + "\npassword = 'hunter2'\nraise ValueError(password)",
        "result = {'SG_SCRIPT_' + 'KEY': 'hun' + 'ter2'}",
        "print('https:/' + '/chat.invalid/send?ke' + 'y=hun' + 'ter2')",
        "print('https:/' + '/store.invalid/a.exr?X-Amz-Sig' + 'nature=hun' + 'ter2')",
        "print('ey' + 'JhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.hun' + 'ter2abcdefgh')",
        "result = [{'pass' + 'word': 'hun' + 'ter2'}, 'x' * 9000]",
        "raise ValueError('tok' + 'en=hun' + 'ter2')",
    ],
    ids=lambda code: code[-30:],
)
def test_no_secret_is_kept(shared, code):
    assert "hunter2" not in json.dumps(run(shared, code))


def test_a_batch_is_one_trace_of_several_steps(shared):
    calls = [{"tool_slug": shared.host.slug("probe__echo"), "arguments": {"text": text}} for text in ("one", "two")]
    name = shared.post("/v1/call_batch", {"calls": calls, "atomic": True})[1]["request_id"]
    steps = shared.get(f"{API}/calls/{name}")["steps"]
    assert [step["arguments"]["text"] in json.dumps(step["result"]) for step in steps] == [True, True]
    assert [each["call_id"] for each in shared.get(f"{API}/traces?limit=2")["traces"]] == [name]


def test_pictures_are_served_by_reference_and_a_page_is_no_picture(shared, scripted, tmp_path):
    Image.new("RGB", (64, 64), "red").save(tmp_path / "a.png")
    (step,) = scripted(
        "take",
        "from dcc_nodes.host.results import skill_image, skill_success\n"
        f"def main():\n    data = [open({str(tmp_path / 'a.png')!r}, 'rb').read(), b'<html>']\n"
        "    return skill_success('Taken.', images=[skill_image(each, 'text/html') for each in data])\n",
    )["steps"]
    (picture,) = step["pictures"]
    headers, data = fetch(shared, f"{API}/{picture['path']}")
    assert (headers["Content-Type"], data) == ("image/png", (tmp_path / "a.png").read_bytes())
    assert all("data" not in each for each in step["result"]["context"]["images"])


def test_sessions_and_charts_count_the_same_calls(shared):
    session, meta = in_session()
    for code in ("pass", "pass", "1 / 0"):
        run(shared, code, **meta)
    listed = shared.get(f"{API}/sessions?limit=1")["sessions"][0]
    assert (listed["session_id"], listed["calls"], listed["failures"]) == (session, 3, 1)
    assert shared.get(f"{API}/sessions/{session}")["stats"]["token_usage"]["total_tokens"] == listed["tokens"] > 0
    points = shared.get(f"{API}/analytics/timeseries?range=1h&session_id={session}")["points"]
    assert len(points) == 61 and sum(point["tokens"] for point in points) == listed["tokens"]
    assert sum(day["failures"] for day in shared.get(f"{API}/analytics/heatmap?session_id={session}")["days"]) == 1


def test_exported_cells_stay_text(shared):
    session, _ = in_session()
    agents = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", 'a,"b"\n=c', "雪"]
    for agent in agents:
        run(shared, "pass", agent_context={"session_id": session, "agent_id": agent})
    _, data = fetch(shared, f"{API}/analytics/export?session_id={session}")
    rows = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))
    assert [row["agent_id"] for row in reversed(rows)] == [f"'{agent}" for agent in agents[:6]] + agents[6:]
    _, data = fetch(shared, f"{API}/analytics/export?session_id={session}&format=jsonl")
    assert [json.loads(line)["agent_id"] for line in data.splitlines()] == agents[::-1]


def test_an_issue_report_holds_nothing_of_the_studios(shared):
    planted = ["/mnt/nightjar/sh010_v3.blend", "C:\\Users\\mira", "zq81LkPw", "import_hero_rig", "nightjar", "probe"]
    code = f"import_hero_rig = {planted!r}\nprint(import_hero_rig)\nraise ValueError(import_hero_rig)"
    meta = {"request_id": "nightjar-1", "agent_context": {"agent_id": "nightjar", "session_id": "nightjar"}}
    run(shared, code, **meta)
    shared.post("/v1/call", {"tool_slug": "nightjar", "arguments": {"nightjar": 1}, "meta": {"request_id": "lost"}})
    for name in ("nightjar-1", "lost"):
        report = json.dumps(shared.get(f"/v1/debug/issue-reports/{name}"))
        assert not [each for each in (*planted, "mira", shared.host.id[:8], str(shared.folder)) if each in report]
    report = shared.get(f"{API}/issue-report/nightjar-1")
    assert report["github_issue"]["title"] == "A custom tool failed with tool-error"
    assert report["summary"]["exception"] == "ValueError" and "ValueError" in report["github_issue"]["body"]
    raw = shared.get(f"{API}/issue-report/nightjar-1?mode=raw")
    assert raw["privacy_mode"] == "raw" and "sh010_v3" in json.dumps(raw["debug_bundle"]["trace"])
    assert raw["debug_bundle"]["instance"]["instance_id"] == shared.host.id

    shipped = shared.host.post("dcc_diagnostics__process_status")[1]["request_id"]
    assert shared.get(f"{API}/issue-report/{shipped}")["summary"]["tool"] == "dcc_diagnostics__process_status"


def test_answers_to_questions_are_audited(scripted):
    call = scripted(
        "ask", "from dcc_nodes.host.questions import confirm\ndef main():\n    yield confirm('Overwrite?')\n"
    )
    assert call["answers"] == [{"question": "Overwrite?", "action": "cancel", "fields": []}]


def test_the_event_stream_names_what_changed(shared):
    with closing(shared.connect(20)) as connection:
        connection.request("GET", f"{API}/events")
        events = (json.loads(line[5:])["topics"] for line in connection.getresponse() if line.startswith(b"data:"))
        assert {"calls", "instances", "jobs"} <= set(next(events))
        job = shared.host.post("probe__echo", {"text": "a"}, dcc={"async": True})[1]["output"]["job_id"]
        seen = set()
        while not {"calls", "jobs"} <= seen:
            seen.update(next(events))
    assert "workflows" not in seen and shared.get(f"{API}/tasks?status=completed")["tasks"][0]["job_id"] == job


def test_a_job_is_cancelled_and_that_is_audited(shared):
    code = "import time\nfrom dcc_mcp_core import check_cancelled\nwhile True: check_cancelled(); time.sleep(0.01)"
    job = shared.host.post("probe__execute_python", {"code": code}, dcc={"async": True})[1]["output"]["job_id"]
    assert shared.request("DELETE", f"{API}/jobs/{job}")[0] == 200
    wait_for(lambda: [each["job_id"] for each in shared.get(f"{API}/jobs?status=cancelled")["tasks"]] == [job])
    assert shared.get(f"{API}/calls?via=admin")["calls"][0]["arguments"] == {"job_id": job}


def test_skills_and_logs_are_shown(shared):
    skill = shared.get(f"{API}/skill-detail?name=probe")
    echo = next(tool for tool in skill["tools"] if tool["name"] == "probe__echo")
    assert echo["input_schema"]["required"] == ["text"] and skill["tool_count"] == len(skill["tools"])
    assert echo["slug"] in [tool["slug"] for tool in shared.get(f"{API}/tools")["tools"]]
    assert shared.url in shared.get(f"{API}/logs?q=serving+http")["logs"][0]["message"]
    assert shared.get(f"{API}/logs?q=serving&level=error")["logs"] == []
