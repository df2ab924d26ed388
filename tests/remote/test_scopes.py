"""What a named token may do, on every way in."""

import asyncio
import http.client
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from dcc_bridges.web import rights
from harness import Stack, wait_for
from mcp_edge.support import Http, call_of, cancel_of, message, payload
from remote.support import Guest, answer, marks, refusal, settled

ASYNC = {"dcc": {"async": True}}
GATE = {"id": "ask", "kind": "approve"}


@pytest.fixture(scope="module")
def studio():
    with Stack() as stack:
        stack.start_daemon()
        stack.mine, stack.other = stack.start_host(app="alpha"), stack.start_host("--scene", "secret.ma", app="beta")
        stack.alpha = Guest(stack, "alpha-only", dcc_types=["Alpha"])
        stack.reader = Guest(stack, "reader", read_only=True)
        yield stack


def mark(name, **step):
    return {
        "id": name,
        "kind": "tool_remote" if step else "tool",
        "tool": "probe__mark",
        "args": {"name": name},
        **step,
    }


def start_run(guest, *steps):
    return guest.ok("POST", "/v1/workflows", {"spec": {"name": "test", "steps": steps}})["workflow_id"]


def resource(uri):
    return f"/v1/resources/{quote(uri, safe='')}"


def test_a_token_for_one_application_is_shown_nothing_of_another(studio):
    other, everything = studio.other, Guest(studio, "everything", "tools", "admin")
    other.post("probe__count_up", {"steps": 1}, **ASYNC)
    other.call("probe__mark", name="seen")
    uris = ["gateway://instances", "gateway://catalog", "gateway://diagnostics/audit", "resources://gateway/events"]
    reads = ["/v1/instances", "/v1/context", "/v1/readyz", "/v1/skills", "/v1/resources", *map(resource, uris)]
    asks = [("GET", path, None) for path in reads] + [
        ("POST", "/v1/search", {"query": "echo"}),
        ("POST", "/v1/list_skills", {"limit": 1000}),
        ("POST", "/v1/describe", {"tool_slug": "probe__echo", "instance_id": "ffffffffff"}),
        ("POST", "/v1/reload_skills", {}),
        ("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "resources/list"}),
    ]
    for ask in asks:
        assert other.id[:8] in json.dumps(everything.request(*ask)), ask  # So the next line could fail.
        assert other.id[:8] not in (shown := json.dumps(studio.alpha.request(*ask))) and "secret.ma" not in shown, ask
    assert studio.alpha.request("GET", resource("gateway://diagnostics/metrics"))[0] == 403


def test_no_spelling_reaches_another_application(studio):
    alpha, other, given = studio.alpha, studio.other, {"arguments": {"name": "intruder"}}
    slug, place = other.slug("probe__mark"), f"/v1/dcc/beta/instances/{other.id}"
    for ask in [
        ("POST", "/v1/call", {"tool_slug": slug, **given}),
        ("POST", "/v1/call", {"tool_slug": "beta.probe__mark", **given}),
        ("POST", "/v1/call", {"tool_slug": "probe__mark", "instance_id": other.id, **given}),
        ("POST", "/v1/call_batch", {"calls": [{"tool_slug": slug, **given}], "atomic": True}),
        ("POST", f"{place}/call", {"backend_tool": "probe__mark", **given}),
        ("POST", f"{place}/stop", {"force": True}),
        ("POST", f"/mcp/{other.id}/v1/call", {"tool_slug": "probe__mark", **given}),
        ("POST", "/v1/load_skill", {"skill_name": "probe", "dcc_type": "beta"}),
        ("GET", f"/v1/tools/{slug}", None),
        ("GET", f"/v1/instances/{other.id}/diagnostics", None),
        ("GET", f"/mcp/{other.id}/v1/prompts", None),
        ("GET", resource(f"scene://{other.id[:8]}/current"), None),
        ("GET", f"/mcp/{other.id}{resource('scene://current')}/events", None),
    ]:
        assert alpha.request(*ask)[0] == 404, ask
    assert not alpha.ok("POST", "/v1/call_batch", {"calls": [{"tool_slug": slug, **given}]})["success"]
    for path in (f"/mcp/{other.id}", "/mcp/dcc/beta"):
        reply = alpha.mcp("tools/call", path, name="probe__mark", **given)
        assert "error" in reply or reply["result"]["isError"]
    assert alpha.mcp("tools/call", name="call", arguments={"tool_slug": slug, **given})["result"]["isError"]
    assert settled(studio, start_run(alpha, mark("intruder", dcc="beta")))["status"] == "failed"
    assert "intruder" not in marks(other)
    assert alpha.call("probe__mark", name="welcome")[0] == 200 and "welcome" in marks(studio.mine)
    assert studio.get("/v1/debug/calls?tool=mark")["calls"][0]["principal"] == "token:alpha-only"


def test_a_read_only_token_changes_nothing(studio):
    reader, host = studio.reader, studio.mine
    edit = {"tool_slug": host.slug("probe__mark"), "arguments": {"name": "by-reader"}}
    assert reader.call(host.slug("probe__echo"), text="a")[0] == 200
    for path, body in [
        ("/v1/call", edit),
        ("/v1/call", edit | {"meta": ASYNC}),
        ("/v1/call", {"tool_slug": host.slug("undo")}),
        ("/v1/call", {"tool_slug": "jobs_cleanup"}),
        ("/v1/call_batch", {"calls": [edit], "atomic": True}),
        ("/v1/unload_skill", {"skill_name": "probe", "instance_id": host.id}),
        ("/v1/workflows", {"spec": {"name": "test", "steps": [mark("by-reader", dcc="alpha")]}}),
        (f"/v1/dcc/alpha/instances/{host.id}/stop", {"force": True}),
    ]:
        status, refused = reader.request("POST", path, body)
        assert status == 403 and "read-only" in refused["error"]["message"], (path, refused)
    assert reader.mcp("tools/call", name="call", arguments=edit)["result"]["isError"]
    assert "by-reader" not in marks(host)


def test_jobs_runs_and_request_ids_are_private(studio):
    alpha, host = studio.alpha, studio.mine
    job = host.post("probe__echo", {"text": "the owner's"}, **ASYNC)[1]["output"]["job_id"]
    run = studio.post("/v1/workflows", {"spec": {"name": "test", "steps": [GATE]}})[1]["workflow_id"]
    wait_for(lambda: studio.get(f"/v1/jobs/{job}")["completed_at"])
    for path in (f"/v1/jobs/{job}", f"/v1/workflows/{run}"):
        assert [alpha.request(verb, path)[0] for verb in ("GET", "DELETE")] == [404, 404]
    assert alpha.request("GET", f"/v1/jobs/{job}/events")[0] == alpha.call("jobs_get_status", job_id=job)[0] == 404
    assert run not in json.dumps(alpha.ok("GET", "/v1/workflows"))
    assert "the owner's" not in json.dumps(alpha.ok("GET", resource(f"audit://{host.id[:8]}/recent")))
    own = alpha.call("probe__echo", ASYNC, text="its own")[1]["output"]["job_id"]
    assert "its own" in json.dumps(alpha.call("jobs_get_status", job_id=own, wait_secs=20))
    assert alpha.call("jobs_cleanup", older_than_hours=0)[1]["output"]["structuredContent"]["removed"] == 1
    assert "the owner's" in json.dumps(studio.get(f"/v1/jobs/{job}"))
    host.post("probe__echo", {"text": "first"}, request_id="same")
    assert alpha.call("probe__echo", {"request_id": "same"}, text="second")[1]["output"]["context"]["text"] == "second"


def test_an_approval_needs_its_right_and_a_scope_as_wide_as_the_run(studio):
    run = start_run(studio.alpha, GATE, mark("approved"))
    settled(studio, run)
    decision = "POST", f"/v1/workflows/{run}/approve", {"step_id": "ask", "approved": True}
    assert studio.alpha.request(*decision)[0] == 403
    by_admin = Guest(studio, "operator", "admin").request("POST", f"/admin/api/workflows/{run}/approve", decision[2])
    assert by_admin[0] == 403 and "--allow approve" in by_admin[1]["error"]["message"]
    assert Guest(studio, "beta-lead", "approve", dcc_types=["beta"]).request(*decision)[0] == 404
    Guest(studio, "alpha-lead", "approve", dcc_types=["alpha"]).ok(*decision)
    assert settled(studio, run)["outputs"]["ask"]["by"] == "token:alpha-lead by rest"
    assert "approved" in marks(studio.mine)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("may_approve", [True, False])
def test_only_a_guest_that_may_approve_is_asked_through_mcp(studio, mode, may_approve):
    name, asked = f"{mode}-{may_approve}".lower(), []
    guest = Guest(studio, name, *(("tools", "approve") if may_approve else ()), dcc_types=["alpha"])

    async def user(context, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={"approve": True})

    async def run():
        link = streamable_http_client(
            f"{studio.url}/mcp", http_client=httpx2.AsyncClient(headers=guest.headers, timeout=60)
        )
        async with asyncio.timeout(60), Client(link, mode=mode, cache=None, elicitation_callback=user) as client:
            given = {"spec": {"name": "test", "steps": [GATE, mark(name)]}, "wait_secs": 20}
            return payload(await client.call_tool("call", {"tool_slug": "workflows_run", "arguments": given}))

    state = settled(studio, asyncio.run(run())["output"]["workflow_id"])
    assert (bool(asked), name in marks(studio.mine), not state["approvals"]) == (may_approve,) * 3
    assert not may_approve or state["outputs"]["ask"]["by"] == f"token:{name} by elicitation"


def test_a_sessions_id_gives_another_token_no_hold_on_it(studio):
    owner, release = Http(studio, "2025-11-25"), studio.folder / "session"
    held = owner.send(
        message(owner.version, "tools/call", call_of(studio.mine.slug("probe__hold"), until=str(release)))
    )
    wait_for(release.with_suffix(".started").exists, "the call to start")
    assert owner.send(cancel_of(1), studio.reader.headers).getresponse().status == 202
    assert owner.send(None, studio.reader.headers, "DELETE").getresponse().status == 204
    release.touch()
    assert b"Released" in held.getresponse().read()
    assert owner.send(message(owner.version, "ping")).getresponse().status == 200


def test_each_right_opens_its_own_routes_and_no_right_opens_the_rest(studio):
    admin, auditor = Guest(studio, "admin", "admin"), Guest(studio, "auditor", "admin", read_only=True)
    scraper, mighty = Guest(studio, "scraper", "metrics"), Guest(studio, "all", "tools", "approve", "metrics", "admin")
    for path, allowed in [
        ("/v1/debug/calls", {admin, auditor}),
        ("/admin/api/calls", {admin, auditor}),
        ("/v1/%64ebug/calls", {admin, auditor}),
        ("/v1/instances", {studio.reader}),
        ("/v1/whoami", {admin, auditor, scraper, studio.reader}),
    ]:
        statuses = {guest: guest.request("GET", path)[0] for guest in (admin, auditor, scraper, studio.reader)}
        assert statuses == {guest: 200 if guest in allowed else 403 for guest in statuses}, path
    assert auditor.request("POST", "/admin/api/skill-paths", {"path": str(studio.folder)})[0] == 403
    for path in ("/v1/daemon/stop", "/v1/instances/register", "/v1/instances/deregister", "/v1/tokens/reload"):
        assert mighty.request("POST", path, {})[0] == 403, path
    assert studio.endpoint()["token"] not in json.dumps(admin.ok("GET", "/admin/api/clients"))
    assert rights.right_for("/v1/added-later", "/admin") is None


def test_revoking_ends_streams_queued_calls_jobs_and_runs(studio):
    guest, host, release = Guest(studio, "leaver"), studio.mine, studio.folder / "release"
    run = start_run(guest, GATE, mark("late-step", dcc="alpha"))
    streams = [guest.stream("/mcp"), guest.stream(f"/mcp/{host.id}{resource('scene://current')}/events")]
    host.post("probe__hold", {"until": str(release)}, **ASYNC)
    job = guest.call(host.slug("probe__mark"), ASYNC, name="late-job")[1]["output"]["job_id"]
    with ThreadPoolExecutor() as pool:
        queued = pool.submit(guest.call, host.slug("probe__mark"), name="late-call")
        wait_for(lambda: host.row()["queue"]["waiting"] == 2, "the queue")
        answer(studio.cli("gateway", "token", "revoke", "leaver"))
        release.touch()
        status, refused = queued.result()
    assert (status, refused["error"]["started"]) == (401, False)
    for stream in streams:
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            stream.read()
    assert studio.get(f"/v1/jobs/{job}")["failure"]["kind"] == "unauthorized"
    assert settled(studio, run)["status"] == "cancelled"
    assert "revoked" in guest.mcp("tools/list")["error"]["message"]
    assert studio.post(f"/v1/workflows/{run}/resume", {})[0] == 401
    assert not [name for name in marks(host) if name.startswith("late")]


def test_expiry_ends_a_stream_unaided(studio):
    guest = Guest(studio, "brief", lifetime_secs=3)
    stream = guest.stream("/mcp")
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        stream.read()
    assert "expired" in guest.request("GET", "/health")[1]["error"]["message"]


def test_the_token_commands_store_no_secret_and_refuse_mistakes(studio):
    made = answer(studio.cli("gateway", "token", "create", "CI", "--dcc-type", "Maya,blender", "--expires-in", "2h"))
    file = studio.home / "daemon" / "tokens.json"
    assert made["token"] not in file.read_text() and file.stat().st_mode & 0o077 == 0
    _, shown = studio.request("GET", "/v1/whoami", headers={"Authorization": f"Bearer {made['token']}"})
    assert (shown["principal"], shown["dcc_types"]) == ("token:ci", ["blender", "maya"])
    listed = answer(studio.cli("gateway", "token", "list"))["tokens"][-1]
    assert listed == {key: made[key] for key in made if key not in ("token", "success")} and listed["expires_at"]
    assert "has been used" in refusal(studio.cli("gateway", "token", "create", "ci"))
    assert "every application" in refusal(
        studio.cli("gateway", "token", "create", "x", "--allow=admin", "--dcc-type=a")
    )


def test_a_run_keeps_its_scope_through_a_restart_and_the_owners_resume(studio):
    run = start_run(studio.alpha, GATE, mark("smuggled", dcc="beta"))
    settled(studio, run)
    answer(studio.cli("gateway", "daemon", "restart"))
    assert studio.post(f"/v1/workflows/{run}/approve", {"step_id": "ask", "approved": True})[0] == 200
    assert settled(studio, run)["status"] == "failed"
    assert studio.post(f"/v1/workflows/{run}/resume", {})[0] == 200
    assert settled(studio, run)["status"] == "failed" and "smuggled" not in marks(studio.other)


def test_a_token_that_was_revoked_while_no_daemon_ran_has_its_work_ended_by_the_next(stack):
    stack.start_daemon()
    host, guest = stack.start_host(), Guest(stack, "leaver")
    run = start_run(guest, GATE)
    job = guest.call(host.slug("probe__count_apart"), ASYNC, steps=10**6)[1]["output"]["job_id"]
    wait_for(lambda: stack.get(f"/v1/jobs/{job}")["progress"], "the job to start")
    host.process.send_signal(signal.SIGSTOP)  # Or it would start the next daemon.
    stack.kill_daemon()
    answer(stack.cli("gateway", "token", "revoke", "leaver"))
    stack.start_daemon()
    host.process.send_signal(signal.SIGCONT)
    assert wait_for(lambda: stack.get(f"/v1/jobs/{job}").get("failure"), "the job's end")["kind"] == "unauthorized"
    assert settled(stack, run)["status"] == "cancelled"
