import json
import sys

import pytest

from dcc_bridges.telemetry.outbox import MAX_QUEUED
from harness import Stack, wait_for
from telemetry.support import API, Receiver, logged, metric, put, row, try_out


def refusal(stack, body, verb="PUT", path=API):
    status, answer = stack.request(verb, path, body)
    assert status == 400, answer
    return answer["error"]["message"]


def test_a_masked_value_keeps_its_secret_but_never_follows_another_url(studio, receiver):
    shown = put(studio, "webhook", url=f"{receiver.url}/T0/hush", headers={"X-Key": "hush"}, secret="hush")["config"]
    assert (shown["url"], shown["headers"], shown["secret"]) == (f"{receiver.url}/***", {"X-Key": "***"}, "***")
    put(studio, "webhook", **shown | {"events": ["instance.died"]})
    assert try_out(studio, "webhook")["ok"]
    assert (receiver.requests[0].path, receiver.requests[0].headers["X-Key"]) == ("/T0/hush", "hush")
    with Receiver() as other:
        for route in (("PUT", API), ("POST", f"{API}/test")):
            for change, field in (
                ({"url": other.url}, "`headers`"),
                ({"url": f"{receiver.url}/T1"}, "`headers`"),
                ({"url": other.url, "headers": {}}, "`secret`"),
                ({"url": f"{other.url}/***"}, "`url`"),
            ):
                assert field in refusal(studio, {"kind": "webhook", "config": shown | change}, *route)
        assert "`url`" in refusal(studio, {"kind": "webhook", "name": "copy", "config": shown})
        assert not other.requests


@pytest.mark.parametrize(
    ("kind", "config", "named"),
    [
        ("slack", {}, "`kind`"),
        ("webhook", {"url": "ftp://127.0.0.1/hush"}, "`url`"),
        ("webhook", {"url": "http://127.0.0.1:hush/"}, "`url`"),
        ("sentry", {}, "DSN"),
        ("webhook", {"events": ["tool.exploded"]}, "`events`"),
        ("webhook", {"events": []}, "`events`"),
        ("webhook", {"events": "tool.failed"}, "events"),
        ("webhook", {"headers": {"X-Key": "hush\r\nOther: 1"}}, "`headers`"),
        ("otlp", {"template": "a"}, "`template`"),
        ("wecom", {"template": "$arguments"}, "`template`"),
    ],
)
def test_a_mistake_names_its_field(studio, receiver, kind, config, named):
    message = refusal(studio, {"kind": kind, "config": {"url": receiver.url} | config})
    assert named in message and "hush" not in message


def test_secrets_are_in_no_reply_log_or_audit_and_their_file_is_private(stack, receiver):
    stack.start_daemon("--log-level", "debug")
    receiver.statuses = [400] * 4
    replies = []
    for kind in ("otlp", "sentry", "webhook", "wecom"):
        headers = {"headers": {"X-Key": "Bearer hush-header"}} if kind in ("otlp", "webhook") else {}
        replies += [put(stack, kind, url=receiver.address(kind, f"hush-{kind}"), **headers), try_out(stack, kind)]
    replies += [stack.get(path) for path in (API, "/v1/debug/integrations", "/admin/api/calls")]
    assert "Failed to export" in logged(stack) and "urllib3" in logged(stack)  # The libraries did log the requests.
    assert "hush" not in json.dumps(replies) + logged(stack) + stack.cli("gateway", "daemon", "status").stdout
    holders = [path for path in stack.home.rglob("*") if path.is_file() and b"hush" in path.read_bytes()]
    assert [(path.name, path.stat().st_mode & 0o777) for path in holders] == [("integrations.json", 0o600)]


def test_variables_reach_a_daemon_started_on_demand_and_are_recorded(stack, receiver):
    def restart(**variables):
        if stack.daemons():
            stack.kill_daemon()
        stack.run(sys.executable, "-c", "from dcc_bus import launch; launch.ensure_daemon()", **variables)

    standard = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_EXPORTER_OTLP_HEADERS": "X-Key=a%20b"}
    restart(DCC_MCP_WEBHOOK_URL=receiver.url, DCC_MCP_WEBHOOK_SECRET="hush", DCC_MCP_SENTRY_DSN="hush", **standard)
    assert try_out(stack, "otlp")["ok"] and receiver.requests[-1].headers["X-Key"] == "a b"
    with Receiver() as other:
        assert try_out(stack, "otlp", url=other.url)["ok"] and "X-Key" not in other.requests[0].headers
    assert row(stack, "sentry")["status"] == "unavailable" and "DCC_MCP_SENTRY_DSN" in row(stack, "sentry")["message"]
    restart(DCC_MCP_WECOM_URL=receiver.url)
    assert (row(stack, "otlp")["status"], row(stack, "webhook")["config"]["secret"]) == ("off", "***")
    restart(DCC_MCP_WEBHOOK_URL=f"{receiver.url}/new", DCC_MCP_WECOM_URL="off")
    assert (row(stack, "wecom")["status"], row(stack, "webhook")["config"]["secret"]) == ("off", "")


def test_a_missing_extra_is_explained_and_the_daemon_serves(stack, receiver):
    code = (
        "import sys; sys.modules.update(sentry_sdk=None, opentelemetry=None, prometheus_client=None)\n"
        "from dcc_bridges.daemon import start; start.run({'gateway_persist': True})"
    )
    variables = {"DCC_MCP_SENTRY_DSN": receiver.address("sentry", "key"), "DCC_MCP_OTLP_URL": receiver.url}
    stack.spawn(sys.executable, "-c", code, **variables)
    for kind in ("sentry", "otlp"):
        found = wait_for(lambda kind=kind: row(stack, kind))
        assert found["status"] == "unavailable" and f"components ensure {kind} --yes" in found["message"]
        assert try_out(stack, kind) == {"ok": False, "message": found["message"]}


def test_a_damaged_file_is_left_alone(stack, receiver):
    path = stack.home / "daemon" / "integrations.json"
    path.parent.mkdir(parents=True)
    path.write_text('{"wecom": ')
    stack.start_daemon(DCC_MCP_WEBHOOK_URL=receiver.url)
    assert "integrations.json" in row(stack, "wecom")["message"]
    assert stack.request("PUT", API, {"kind": "wecom", "config": {"url": receiver.url}})[0] == 507
    assert path.read_text() == '{"wecom": '


def test_receivers_that_never_answer_hold_up_no_call_and_no_stop(receiver):
    receiver.open.clear()
    with Stack() as stack:
        # With no limit on a delivery, a call or a stop that waited for one would wait for ever.
        code = (
            "from dcc_bridges.telemetry import outbox; outbox.TIMEOUT_SECS = 9999\n"
            "from dcc_bridges.daemon import start; start.run({'gateway_persist': True})"
        )
        daemon = stack.spawn(sys.executable, "-c", code)
        wait_for(stack.endpoint)
        host, calls = stack.start_host(), 0
        for kind in ("otlp", "sentry", "webhook", "wecom"):
            put(stack, kind, url=receiver.address(kind, "key"), **({} if kind == "otlp" else {"events": ["tool.*"]}))
        receiver.first(4)
        batch = {"calls": [{"tool_slug": host.slug("probe__echo"), "arguments": {"text": "a"}}] * 25}
        while calls <= MAX_QUEUED:
            assert stack.post("/v1/call_batch", batch)[1]["success"]
            calls += 25
        dropped = metric(stack, "telemetry_items_total", integration="webhook", outcome="dropped")
        assert dropped >= calls - MAX_QUEUED and row(stack, "webhook")["delivery"]["queued"] == MAX_QUEUED
        daemon.terminate()
        assert daemon.wait(30) == 0
