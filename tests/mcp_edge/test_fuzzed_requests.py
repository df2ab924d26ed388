"""Spoiled JSON-RPC gets an answer that blames the request, over both transports."""

import json
import random

import mutation
from dcc_bridges.mcp.protocol import encode_header
from harness import strict_json
from mcp_edge.support import ERAS, MODERN, TASKS, Stdio, hello, message

ECHO = {"tool_slug": "probe__echo", "arguments": {"text": "a"}}
META = {"progressToken": 1, "traceparent": "00-ab-cd-01", "io.modelcontextprotocol/logLevel": "info"}
REQUESTS = [
    ("initialize", hello(ERAS[0], {"elicitation": {"form": {}}})),
    ("tools/list", {"cursor": ""}),
    ("tools/call", {"name": "search", "arguments": {"query": "echo text", "limit": 3, "dcc_type": "python"}}),
    ("tools/call", {"name": "describe", "arguments": {"tool_slug": "probe__echo"}}),
    ("tools/call", {"name": "load_skill", "arguments": {"skill_name": "probe"}}),
    ("tools/call", {"name": "call", "arguments": ECHO | {"request_id": "a", "timeout_secs": 9}, "inputResponses": {}}),
    ("tools/call", {"name": "call", "arguments": {"calls": [ECHO], "response_format": "toon"}}),
    ("resources/read", {"uri": "gateway://instances?limit=2&offset=0"}),
    ("resources/subscribe", {"uri": "gateway://instances"}),
    ("prompts/get", {"name": "a", "arguments": {"a": "b"}, "requestState": "a"}),
    ("completion/complete", {"ref": {"type": "ref/prompt", "name": "a"}, "argument": {"name": "a", "value": ""}}),
    ("logging/setLevel", {"level": "info"}),
    ("tasks/update", {"taskId": "a-1", "inputResponses": {"a": {"action": "accept"}}}),
]


def spoiled(seed):
    chance = random.Random(seed)
    method, params = chance.choice(REQUESTS)
    if deep := chance.random() < 0.6:
        params = mutation.value(chance, params)
    body = message(chance.choice(ERAS), method, capabilities={"elicitation": {}} | TASKS, **META)
    body["params"] = body["params"] | params if isinstance(params, dict) else params
    body = body if deep else mutation.value(chance, body)
    return [body] if chance.random() < 0.05 else body


def check(reply):
    text = json.dumps(reply)
    assert "The gateway failed" not in text and "link-lost" not in text and "-32603" not in text, text[:600]


def over_http(stack, seed):
    body = spoiled(seed)
    headers = {}
    if MODERN in json.dumps(body) and isinstance(body, dict) and isinstance(params := body.get("params"), dict):
        name = params.get("name") or params.get("uri") or params.get("taskId")
        routing = {"MCP-Protocol-Version": MODERN, "Mcp-Method": body.get("method"), "Mcp-Name": name}
        headers = {key: encode_header(value) for key, value in routing.items() if isinstance(value, str)}
    status, reply = stack.post("/mcp", json.dumps(body).encode(), headers)
    assert status < 500, reply
    check(reply)


def over_stdio(relay, seed):
    """The relay answers in any order, and a notification not at all, so a sound request marks the way."""
    relay.write(spoiled(seed))
    relay.start("server/discover", id="sound")
    while not isinstance(reply := strict_json(relay._lines.get(timeout=30)), dict) or reply.get("id") != "sound":
        check(reply)


def test_over_http(shared):
    for seed in range(300):
        over_http(shared, seed)


def test_over_stdio(shared):
    relay = Stdio(shared, MODERN)
    for seed in range(300, 450):
        over_stdio(relay, seed)


def test_a_name_too_long_for_a_header_is_refused_as_that(shared):
    relay = Stdio(shared, MODERN)
    relay.start("resources/read", {"uri": "a" * 9000})
    error = relay.read()["error"]
    assert error["code"] == -32602 and "too long" in error["message"]
