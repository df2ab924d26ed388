"""Whose undo steps and idempotency keys are whose."""

import importlib.util

import pytest

from mcp_edge.support import ERAS, MODERN, Http, Stdio, call_of, marks, payload

LEGACY = ERAS[0]


def test_a_key_belongs_to_a_clients_name_across_reconnects_and_restarts(stack):
    stack.start_daemon()
    host, call = stack.start_host(), call_of("probe__mark", name="a")
    first = Http(stack, LEGACY, name="编辑器")
    first.ask("tools/call", call, idempotency_key="step-1")
    stack.kill_daemon()
    host.wait_until("available")
    for same in (first, Http(stack, LEGACY, name="编辑器"), Http(stack, MODERN, name="编辑器")):
        same.ask("tools/call", call, idempotency_key="step-1")
    assert marks(host) == ["a"]
    for version in ERAS:
        Http(stack, version, name=f"another {version}").ask("tools/call", call, idempotency_key="step-1")
    assert marks(host) == ["a"] * 3


@pytest.mark.skipif(importlib.util.find_spec("bpy") is None, reason="The `blender` extra is not installed")
def test_a_client_undoes_only_its_own_edits_even_beside_its_twin_and_after_a_restart(stack):
    def undoes(client, **arguments):
        return payload(client.ask("tools/call", call_of("undo", **arguments)))["output"]["success"]

    stack.start_daemon()
    host, relays = stack.start_blender(), [Stdio(stack, MODERN), Stdio(stack, MODERN)]
    named = [Http(stack, LEGACY), Http(stack, LEGACY)]
    for client in named:
        client.headers["x-dcc-mcp-agent-id"] = "layout"
    pairs = [relays, [Http(stack, LEGACY), Http(stack, LEGACY)]]
    first = payload(Http(stack, name="a").ask("tools/call", call_of("create_sphere")))["request_id"]
    for maker, _ in [*pairs, named]:
        assert not maker.ask("tools/call", call_of("create_sphere"))["isError"]
    stack.kill_daemon()
    host.wait_until("available")
    assert undoes(named[1])
    for maker, other in reversed(pairs):
        assert not undoes(other) and undoes(maker)
    assert [undoes(Http(stack, name=name), request_id=first) for name in "ba"] == [False, True]
