"""What each integration really sends, from a real daemon to a receiver on loopback."""

import base64
import hmac
import json
import ssl
import sys

import pytest
import trustme
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from sentry_sdk.envelope import Envelope

from dcc_bridges.telemetry import destinations, wecom
from dcc_bridges.telemetry.destinations import Config
from dcc_bridges.telemetry.outbox import Undelivered
from harness import free_port, wait_for
from telemetry.support import API, Receiver, put, row, try_out

KINDS = ("otlp", "sentry", "webhook", "wecom")
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
FAILING = {"code": "raise ValueError('unreleased-film')"}


def spans(receiver):
    exports = [ExportTraceServiceRequest.FromString(request.body) for request in receiver.requests]
    return [span for export in exports for span in export.resource_spans[0].scope_spans[0].spans]


def test_all_are_off_until_configured(studio):
    assert [(each["name"], each["status"]) for each in studio.get(API)["integrations"]] == [(k, "off") for k in KINDS]


def test_a_trace_continues_the_callers_with_a_span_for_each_stage(studio, receiver):
    put(studio, "otlp", url=receiver.url, headers={"X-Key": "collector-key"})
    studio.host.post("probe__echo", {"text": "a"}, {"traceparent": f"00-{'1' * 32}-{PARENT}-00"})  # Not sampled.
    code = {"code": "import time; time.sleep(0.05)  # unreleased-film"}
    studio.host.post("probe__execute_python", code, {"traceparent": f"00-{TRACE}-{PARENT}-01"})
    studio.host.post("probe__execute_python", FAILING, {"traceparent": "nonsense"})
    wait_for(lambda: any(span.status.code == span.status.STATUS_CODE_ERROR for span in spans(receiver)))
    root, *stages = [span for span in spans(receiver) if span.trace_id.hex() == TRACE]
    assert (root.name, root.parent_span_id.hex()) == ("call probe__execute_python", PARENT)
    assert [(span.name, span.parent_span_id) for span in stages] == [
        (n, root.span_id) for n in ("queue", "bus", "host")
    ]
    assert stages[-1].end_time_unix_nano - stages[-1].start_time_unix_nano >= 49e6
    assert root.start_time_unix_nano <= stages[0].start_time_unix_nano <= root.end_time_unix_nano
    assert "1" * 32 not in {span.trace_id.hex() for span in spans(receiver)}
    assert (receiver.requests[0].path, receiver.requests[0].headers["X-Key"]) == ("/v1/traces", "collector-key")
    assert b"unreleased-film" not in receiver.everything()


def test_sentry_hears_of_a_host_that_dies(studio, receiver):
    put(studio, "sentry", url=receiver.address("sentry", "publickey"), environment="lighting")
    host = studio.start_host("--scene", "unreleased-film.blend")
    host.process.kill()
    (request,) = receiver.first()
    event = Envelope.deserialize(request.body).get_event()
    assert request.path == "/api/7/envelope/" and "sentry_key=publickey" in request.headers["X-Sentry-Auth"]
    assert (event["message"], event["environment"]) == ("instance.died python", "lighting")
    assert event["tags"]["instance_id"] == host.id and b"unreleased-film" not in request.body


def test_sentry_gets_the_frames_of_a_daemons_error_and_not_its_text(stack, receiver):
    code = """
from dcc_bridges.daemon import start
from dcc_nodes.gateway.skills.finder import Finder
async def broken(self, request, caller):
    raise KeyError(request.query)
Finder.search = broken
start.run({"gateway_persist": True})"""
    stack.spawn(sys.executable, "-c", code, DCC_MCP_SENTRY_DSN=receiver.address("sentry", "publickey"))
    assert wait_for(lambda: stack.post("/v1/search", {"query": "unreleased-film"}))[0] == 500
    (request,) = receiver.first()
    (error,) = Envelope.deserialize(request.body).get_event()["exception"]["values"]
    assert (error["type"], error["stacktrace"]["frames"][-1]["function"]) == ("KeyError", "broken")
    assert b"unreleased-film" not in request.body


def test_a_webhook_is_signed_filtered_and_retried_under_one_id(studio, receiver):
    receiver.statuses = [503]
    put(studio, "webhook", url=receiver.url.replace("//", "//ann:p%40ss@") + "/in", secret="signing")
    with Receiver() as second:
        put(studio, "webhook", "pipeline", url=second.url, events=["workflow.*"])
        studio.host.call("probe__echo", text="a")
        studio.host.post("probe__execute_python", FAILING, {"X-Request-Id": "r-1"})
        steps = [{"id": "a", "tool": studio.host.slug("probe__echo"), "args": {"text": "a"}}]
        studio.post("/v1/workflows", {"spec": {"name": "nightly", "steps": steps}})
        second.first()
        assert [(e["event"], e["data"]["workflow"]) for e in second.events()] == [("workflow.completed", "nightly")]
    refused, taken = receiver.first(2)
    event = json.loads(taken.body)
    assert refused.body == taken.body and b"unreleased-film" not in taken.body
    assert (event["event"], event["data"]["request_id"]) == ("tool.failed", "r-1")
    assert taken.headers["X-Hub-Signature-256"] == "sha256=" + hmac.new(b"signing", taken.body, "sha256").hexdigest()
    assert taken.headers["Authorization"] == "Basic " + base64.b64encode(b"ann:p@ss").decode()
    wait_for(lambda: row(studio, "webhook")["delivery"]["sent"] == 1)


def test_wecom_fills_its_template_and_text_stays_text(studio, receiver):
    put(studio, "wecom", url=receiver.url, template='$event-on "$dcc-type" $tool-slug $$5\n${agent-id} $url')
    studio.host.post("probe__execute_python", FAILING, {"x-dcc-mcp-agent-id": '<@all> $url "}'})
    receiver.first()
    slug = studio.host.slug("probe__execute_python")
    content = f'tool.failed-on "python" {slug} $5\n＜@all> $url "}} {studio.url}/admin'
    assert receiver.events() == [{"msgtype": "text", "text": {"content": content}}]
    receiver.answer = b'{"errcode": 93000, "errmsg": "invalid webhook url"}'
    assert try_out(studio, "wecom") == {"ok": False, "message": "WeCom refused it with errcode 93000."}


def test_wecom_keeps_to_the_robots_limits(receiver):
    send = wecom.connect(Config(url=receiver.url, template="镜" * 1000))
    for _ in range(wecom.MAX_PER_MINUTE):
        send([{"data": {}}])
    with pytest.raises(Undelivered, match="20 messages a minute"):
        send([{"data": {}}])
    assert receiver.events()[0]["text"]["content"] == "镜" * 682


def test_a_wecom_message_is_never_empty_and_by_default_names_its_workflow():
    event = {"event": "workflow.failed", "data": {"workflow": "nightly"}}
    assert wecom.render("$tool $skill", event) == "workflow.failed"
    assert wecom.render(destinations.KINDS["wecom"].defaults["template"], event).split() == [
        "workflow.failed",
        "nightly",
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_test_reports_what_really_happened_and_saves_nothing(studio, receiver, kind):
    url = receiver.address(kind, "some-key")
    assert try_out(studio, kind, url=url)["ok"] and len(receiver.requests) == 1
    receiver.statuses = [403]
    answer = try_out(studio, kind, url=url)
    assert not answer["ok"] and "403" in answer["message"]
    assert not try_out(studio, kind, url=url.replace(str(receiver.server_port), str(free_port())))["ok"]
    assert row(studio, kind)["status"] == "off"


@pytest.mark.parametrize("kind", KINDS)
def test_a_redirect_is_not_followed(studio, receiver, kind):
    with Receiver() as elsewhere:
        receiver.statuses, receiver.headers = [307], {"Location": elsewhere.url}
        answer = try_out(studio, kind, url=receiver.address(kind, "some-key"))
        assert not answer["ok"] and "307" in answer["message"] and not elsewhere.requests


def test_the_operators_proxy_and_authority_hold_for_later_daemons_and_https_needs_trust(studio, stack, receiver):
    authority, tls, bundle = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), str(stack.folder / "ca.pem")
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(bundle)
    for name in [name for name in stack.env if name.upper().endswith(("_PROXY", "_CA_BUNDLE"))]:
        del stack.env[name]
    stack.cli("gateway", "daemon", "start", SSL_CERT_FILE=bundle, HTTP_PROXY=receiver.url, NO_PROXY="localhost")
    stack.kill_daemon()
    stack.cli("list")  # Starts the next one on demand, without those variables.
    with Receiver() as behind:
        assert [try_out(stack, kind, url=behind.address(kind, "some-key"))["ok"] for kind in KINDS] == [True] * 4
        assert [each.path.startswith(behind.url) for each in receiver.requests] == [True] * 4 and not behind.requests
    with Receiver(tls) as secure:
        urls = {kind: secure.address(kind, "some-key").replace("127.0.0.1", "localhost") for kind in KINDS}
        assert not any(try_out(studio, kind, url=url)["ok"] for kind, url in urls.items()) and not secure.requests
        assert [try_out(stack, kind, url=url)["ok"] for kind, url in urls.items()] == [True] * 4
