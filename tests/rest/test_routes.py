"""The routes beside search and call, on a daemon with two hosts."""

import json
import os
import signal
from urllib.parse import quote, urlsplit

import pytest
import toon_format

from harness import SKILLS, Stack, wait_for
from rest.support import SHELF, events, fetch

REPORT = {"tool_name": "look", "intent": "See a prop", "blocker": "No picture", "severity": "blocked"}


@pytest.fixture(scope="module")
def two():
    with Stack(DCC_MCP_SKILL_PATHS=f"{SKILLS}{os.pathsep}{SHELF}") as stack:
        stack.start_daemon()
        stack.host, stack.other = (stack.start_host("--scene", scene) for scene in ("a.ma", "b.ma"))
        stack.pin = urlsplit(stack.host.row()["mcp_url"]).path
        yield stack


def refusal(answer):
    return answer[0], answer[1]["error"]["kind"]


def test_context_and_listings_follow_what_is_loaded(two):
    host = two.host

    def listed():
        return {tool["action"] for tool in two.get(f"{two.pin}/v1/skills")["skills"] if tool["skill"] == "prop-shelf"}

    two.post(f"{two.pin}/v1/unload_skill", {"skill_name": "prop-shelf"})
    before = two.get(f"/v1/instances/{host.id[:6]}/context")
    assert (before["scene"], before["dcc"], listed()) == ("a.ma", "python", set())
    assert "prop_shelf__look" not in str(two.post(f"{two.pin}/v1/search", {"query": "look at a prop"}))

    loaded = two.post(f"{two.pin}/v1/load_skill", {"skill_name": "prop-shelf"})[1]
    assert set(loaded["actions"]) == listed() == {"prop_shelf__look", "prop_shelf__pack"}
    hit = two.post(f"{two.pin}/v1/search", {"query": "look at a prop"})[1]["hits"][0]
    assert (hit["slug"], hit["skill"]) == (host.slug("prop_shelf__look"), "prop-shelf")
    after = two.get(f"{two.pin}/v1/context")
    assert [after[key] - before[key] for key in ("loaded_skill_count", "action_count")] == [1, 2]

    whole = two.get("/v1/context")
    assert (whole["dcc"], whole["live_instance_count"]) == ("gateway", 2)
    assert whole["action_count"] == two.get("/v1/skills")["total"] < two.get("/v1/skills?loaded_only=false")["total"]
    skills = two.post("/v1/list_skills", {"instance_id": host.id, "limit": 1000})[1]["skills"]
    place = [skill["name"] for skill in skills].index("prop-shelf")
    asked = {"instance_id": host.id, "offset": place, "limit": 1, "fields": ["tool_count"]}
    page = two.post("/v1/list_skills", asked)[1]
    assert (page["skills"], page["total"]) == ([{"name": "prop-shelf", "tool_count": 2}], len(skills))


def test_parameters_are_read_as_the_document_describes_them(two):
    assert len(two.post("/v1/search", {"limit": 2.0})[1]["hits"]) == 2
    assert refusal(two.post("/v1/search", {"limit": 2.5})) == (400, "bad-request")
    assert refusal(two.request("GET", "/v1/debug/stats?range=1h&range=7d")) == (400, "bad-request")


def test_listings_leave_out_what_policy_hides(stack):
    stack.start_daemon("--allowed-tool-slugs", "probe__echo")
    stack.start_host()
    assert [tool["action"] for tool in stack.get("/v1/skills?loaded_only=false")["skills"]] == ["probe__echo"]
    assert sum(skill["tool_count"] for skill in stack.post("/v1/list_skills", {})[1]["skills"]) == 1


def test_an_instances_routes_reach_that_host_alone(two):
    host, other, call = two.host, two.other, f"{two.pin}/v1/call"
    for slug in ("look", "python.prop-shelf.prop_shelf__look", host.slug("prop_shelf__look")):
        status, body = two.post(call, {"tool_slug": slug})
        assert (status, body["_meta"]["dcc"]["instance_id"]) == (200, host.id)
    assert two.post(f"{two.pin}/v1/dcc/python/call", {"backend_tool": "look"})[0] == 200
    mark = {"tool_slug": "mark", "arguments": {"name": "stray"}}
    for path, body in (
        (call, mark | {"tool_slug": other.slug("probe__mark")}),
        (call, mark | {"instance_id": other.id}),
        (f"{two.pin}/v1/dcc/maya/call", {"backend_tool": "mark", "arguments": {"name": "stray"}}),
    ):
        status, error = two.post(path, body)
        assert (status, error["kind"], error["started"]) == (404, "unknown-slug", False)
    assert [two.post(f"/mcp/{bad}/v1/call", mark | {"instance_id": host.id})[0] for bad in ("a", "a" * 201)] == [
        400,
        400,
    ]
    assert "stray" not in str([host.call("marks"), other.call("marks")])

    described = two.get(f"{two.pin}/v1/tools/python.probe.probe__echo")
    assert (described["entry"]["action"], described["input_schema"]["required"]) == ("probe__echo", ["text"])
    assert "input_schema" not in two.post(f"{two.pin}/v1/describe", {"tool_slug": "echo", "include_schema": False})[1]
    by_place = two.get(f"/v1/dcc/python/instances/{other.id}/describe?backend_tool=probe__echo")
    assert by_place["record"]["instance_id"] == other.id


def test_a_job_is_202_and_only_its_own_instance_knows_it(two):
    status, body = two.post(f"{two.pin}/v1/call", {"tool_slug": "count_async", "arguments": {"steps": 2}})
    job = f"/v1/jobs/{body['output']['job_id']}"
    assert status == 202
    with events(two, f"{two.pin}{job}/events") as stream:
        assert list(stream)[-1]["type"] == "done"
    for verb, path in (("GET", job), ("DELETE", job), ("GET", f"{job}/events")):
        assert refusal(two.request(verb, f"/mcp/{two.other.id}{path}")) == (404, "not-found")


def test_resources_and_prompts(two):
    def read(base, uri):
        return json.loads(two.get(f"{base}/v1/resources/{quote(uri, safe='')}")["contents"][0]["text"])

    scene = f"scene://{two.other.id[:8]}/current"
    assert scene in [each["uri"] for each in two.get("/v1/resources")["resources"]]
    assert (read("", scene)["scene"], read(two.pin, "scene://current")["scene"]) == ("b.ma", "a.ma")
    assert "a/b 100%" in str(read(two.pin, "props://by-name/a%2Fb%20100%25"))
    assert refusal(two.request("GET", "/v1/resources/scene%3A%2F%2Fcurrent")) == (409, "ambiguous")
    assert refusal(two.request("GET", f"{two.pin}/v1/resources/{quote(scene, safe='')}")) == (404, "not-found")

    arguments = quote(json.dumps({"place": "café & bar"}))
    names = [each["name"] for each in two.get("/v1/prompts")["prompts"]]
    for path in (f"/v1/prompts/{names[0]}", f"{two.pin}/v1/prompts/dress"):
        assert two.get(f"{path}?args={arguments}")["messages"][0]["content"]["text"] == "Dress the café & bar."
        for bad in ("%7B", "%5B1%5D"):
            assert refusal(two.request("GET", f"{path}?args={bad}")) == (400, "bad-request")


def test_readiness_and_a_resources_events_follow_a_host_to_its_end(stack):
    host = stack.start_host()
    pin = f"/mcp/{host.id}"
    assert all(stack.get(f"{pin}/v1/readyz").values())
    assert stack.request("GET", f"{pin}/v1/resources/none%3A%2F%2Fa/events")[0] == 404
    with events(stack, f"{pin}/v1/resources/scene%3A%2F%2Fcurrent/events") as stream:
        assert next(stream) == {"type": "updated", "uri": "scene://current"}
        host.call("mark", name="a")
        assert next(stream)["type"] == "updated"
        host.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: stack.request("GET", f"{pin}/v1/readyz")[0] == 503, "the silence to show")
        silent = stack.request("GET", f"{pin}/v1/readyz")[1]
        assert (silent["process"], silent["dcc"]) == (True, False)
        host.process.kill()
        assert list(stream)[-1] == {"type": "removed", "uri": "scene://current"}
    assert refusal(stack.request("GET", f"{pin}/v1/readyz")) == (410, "instance-offline")


def test_an_artefact_downloads_whole_and_never_as_a_page(two):
    def path_of(text, mime):
        return "/v1/artefacts/" + two.host.call("pack", text=text, mime=mime)["uri"].rpartition("/")[2]

    text = "<p>球</p>" * 200_000
    path = path_of(text, "text/html")
    status, headers, content = fetch(two, "GET", path)
    assert (status, headers["Content-Type"], content.decode()) == (200, "text/html", text)
    assert (headers["Content-Disposition"], headers["Content-Security-Policy"]) == ("attachment", "sandbox")
    assert fetch(two, "GET", path, headers={"Range": "bytes=0-2"})[::2] == (206, b"<p>")
    assert fetch(two, "GET", path_of("b", "text/plain\r\nA: b"))[1]["Content-Type"] == "application/octet-stream"
    assert refusal(two.request("GET", f"/v1/artefacts/{'0' * 64}")) == (404, "not-found")
    assert refusal(two.request("GET", "/v1/artefacts/abc")) == (400, "bad-request")


def test_feedback_is_checked_masked_and_kept_across_a_restart(stack):
    stack.start_daemon()
    for bad in ({}, REPORT | {"severity": "grave"}, REPORT | {"intent": ""}, REPORT | {"blocker": "x" * 4001}):
        assert refusal(stack.post("/v1/feedback", bad)) == (400, "invalid-feedback")
    status, receipt = stack.post("/v1/feedback", REPORT | {"attempt": "password=hunter2", "dcc_type": "Maya"})
    assert status == 201
    told = stack.get(f"/v1/resources/{quote(receipt['event_resource_uri'], safe='')}")["contents"][0]["text"]
    assert receipt["feedback_id"] in told and "hunter2" not in told
    stack.post("/v1/feedback", REPORT | {"severity": "suggestion"})
    stack.kill_daemon()
    stack.start_daemon()
    latest = stack.get("/v1/debug/feedback?limit=1")
    assert (latest["total"], [entry["severity"] for entry in latest["entries"]]) == (2, ["suggestion"])
    (entry,) = stack.get("/v1/debug/feedback?dcc_type=maya")["entries"]
    assert entry["feedback_id"] == receipt["feedback_id"] and "hunter2" not in entry["attempt"]


@pytest.mark.parametrize(
    ("asked", "accept", "is_toon"),
    [
        ({}, "*/*", False),
        ({}, "application/toon", True),
        ({"compact": True}, "application/json", True),
        ({"response_format": "toon"}, "application/json", True),
        ({"response_format": "json", "compact": True}, "application/toon", False),
    ],
)
def test_toon_is_the_same_answer_and_says_what_it_saved(two, asked, accept, is_toon):
    as_json = fetch(two, "POST", "/v1/list_skills", {})[2]
    _, headers, content = fetch(two, "POST", "/v1/list_skills", asked, {"Accept": accept})
    assert headers.get_content_type() == ("application/toon" if is_toon else "application/json")
    assert (toon_format.decode if is_toon else json.loads)(content.decode()) == json.loads(as_json)
    if is_toon:
        sizes = [int(headers[f"x-dcc-mcp-{name}"]) for name in ("original-bytes", "returned-bytes", "saved-tokens")]
        assert sizes == [len(as_json), len(content), pytest.approx((len(as_json) - len(content)) / 4, abs=1)]
        assert headers["x-dcc-mcp-response-format"] == "toon" and float(headers["x-dcc-mcp-savings-pct"]) > 0
