"""Every route of the OpenAPI document and every MCP method, aimed at a host that the caller must not see or change."""

import json
import re
from urllib.parse import quote

import pytest

from harness import Stack, wait_for
from mcp_edge.support import MODERN, Http, message
from remote.support import Guest, marks
from tunnel.support import Relay

SECRET = "unreleased"
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
OWNERS = re.compile(r"/v1/(debug/.+|schedules|update/check|instances/(register|heartbeat|deregister)|.+/approve)")


@pytest.fixture(scope="module")
def studio():
    with Stack() as stack:
        stack.start_daemon()
        stack.start_host(app="alpha")
        host = stack.target = stack.start_host("--scene", f"{SECRET}.ma", app="beta")
        stack.job = host.post("probe__echo", {"text": SECRET}, dcc={"async": True})[1]["output"]["job_id"]
        spec = {"name": SECRET, "steps": [{"id": "ask", "kind": "approve"}]}
        stack.run_id = stack.post("/v1/workflows", {"spec": spec})[1]["workflow_id"]
        wait_for(lambda: stack.get(f"/v1/jobs/{stack.job}")["completed_at"])
        yield stack


class Way:
    """Stands where a stack does for a client, and adds a guest's token."""

    def __init__(self, studio, kind):
        self.connect, self.prefix, self.sees_target = studio.connect, "", kind == "read-only"
        if kind == "tunnel":
            relay = Relay(studio)
            relay.start_agent(studio, "desk", dcc="alpha")
            self.connect, self.prefix = lambda **_: relay.connect(), "/tunnel/desk.alpha"
            self.headers = {"Authorization": f"Bearer {relay.client('desk.alpha')}"}
        else:
            scope = {"read_only": True} if self.sees_target else {"dcc_types": ["alpha"]}
            self.headers = Guest(studio, kind, **scope).headers

    def request(self, verb, path, body):
        connection = self.connect()
        connection.request(verb, self.prefix + path, body and json.dumps(body), self.headers)
        response = connection.getresponse()
        is_stream = response.headers.get_content_type() == "text/event-stream"
        text = (response.read1() if is_stream else response.read()).decode()
        connection.close()
        return response.status, text


@pytest.fixture(scope="module", params=["read-only", "one-dcc", "tunnel"])
def way(request, studio):
    return Way(studio, request.param)


def aimed(studio):
    """A value for each placeholder and parameter that names something."""
    host, edit = studio.target, {"tool_slug": studio.target.slug("probe__mark"), "arguments": {"name": "trespass"}}
    step = {"id": "a", "kind": "tool_remote", "dcc": "beta", "tool": "probe__mark", "args": edit["arguments"]}
    return edit | {
        **dict.fromkeys(("instance_id", "pinned_id"), host.id),
        "dcc": "beta",
        "backend_tool": "probe__mark",
        "calls": [edit],
        "query": "mark",
        "skill_name": "probe",
        "uri": f"scene://{host.id[:8]}/current",
        "job_id": studio.job,
        "workflow_id": studio.run_id,
        "spec": {"name": "trespass", "steps": [step]},
        "step_id": "ask",
        "approved": True,
        "force": True,
    }


def check_nothing_changed(studio):
    for run in studio.get("/v1/workflows")["runs"]:
        if run["workflow_id"] != studio.run_id:
            assert wait_for(
                lambda run=run: (it := studio.get(f"/v1/workflows/{run['workflow_id']}"))["terminal"] and it
            )
    assert "probe__mark" in json.dumps(studio.get(f"/v1/skills?instance_id={studio.target.id}"))
    assert marks(studio.target) == []
    assert studio.get(f"/v1/workflows/{studio.run_id}")["approvals"]
    assert SECRET in json.dumps(studio.get(f"/v1/jobs/{studio.job}"))


def test_every_rest_route(studio, way):
    values, shown = aimed(studio), {}
    for pattern, operations in studio.get("/v1/openapi.json")["paths"].items():
        path = re.sub(r"\{(\w+)\}", lambda name: quote(values.get(name[1], "0" * 64), safe=""), pattern)
        for verb, operation in operations.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            body = body and {name: values[name] for name in body["schema"]["properties"] if name in values}
            status, shown[verb, pattern] = way.request(verb.upper(), path, body)
            assert status == 403 if OWNERS.fullmatch(pattern) else status < 500, (verb, pattern, shown[verb, pattern])
            if "{job_id}" in pattern or "{workflow_id}" in pattern:
                assert status in (403, 404), (verb, pattern)
    assert json.loads(shown["get", "/v1/whoami"])["principal"] != "owner"
    assert bool([route for route, text in shown.items() if SECRET in text]) == way.sees_target
    check_nothing_changed(studio)


@pytest.mark.parametrize("version", [MODERN, "2025-11-25"])
def test_every_mcp_method(studio, way, version):
    values, shown = aimed(studio), []
    edit = {name: values[name] for name in ("tool_slug", "arguments")}
    calls = [
        ("call", edit),
        ("call", {"calls": [edit]}),
        ("probe__mark", edit["arguments"]),
        ("search", {"query": "mark"}),
        ("describe", {"tool_slug": edit["tool_slug"]}),
        *((name, {"skill_name": "probe", "instance_id": studio.target.id}) for name in ("load_skill", "unload_skill")),
    ]
    for tool, arguments in [
        *((f"jobs_{name}", {"job_id": id}) for name in ("get_status", "cancel") for id in (studio.job, studio.run_id)),
        *((f"workflows_{name}", {"workflow_id": studio.run_id}) for name in ("get_status", "cancel", "resume")),
        ("workflows_run", {"spec": values["spec"]}),
        ("jobs_cleanup", {"older_than_hours": 0}),
    ]:
        calls += [(tool, arguments), ("call", {"tool_slug": tool, "arguments": arguments})]
    lists = ("tools", "prompts", "resources", "resources/templates")
    uris = (values["uri"], "scene://current", f"dcc://beta/{studio.target.id}", "gateway://instances?verbose=true")
    asks = [
        *((f"{name}/list", {}) for name in lists),
        *(("tools/call", {"name": name, "arguments": arguments}) for name, arguments in calls),
        *((f"resources/{name}", {"uri": uri}) for name in ("read", "subscribe", "unsubscribe") for uri in uris),
        *((f"tasks/{name}", {"taskId": studio.job}) for name in ("get", "update", "cancel")),
        ("prompts/get", {"name": "probe"}),
        (
            "completion/complete",
            {"ref": {"type": "ref/resource", "uri": uris[0]}, "argument": {"name": "a", "value": ""}},
        ),
        ("server/discover", {}),
    ]
    for path in ("/mcp", "/mcp/dcc/beta", f"/mcp/{studio.target.id}"):
        client = Http(studio, version)
        client.stack, client.path = way, way.prefix + path
        for method, params in asks:
            answer = client.send(message(version, method, params, capabilities=TASKS), way.headers).getresponse()
            shown.append(answer.read().decode())
            assert answer.status != 401 and '"internal"' not in shown[-1]
    assert "inputSchema" in shown[0]
    assert not [text for text in shown if re.search(f"{SECRET}(?!.ma)", text)]  # The owner's job and run.
    assert bool([text for text in shown if SECRET in text]) == way.sees_target
    check_nothing_changed(studio)
