"""Many requests at once, on real processes."""

import json
import signal
import socket

import pytest

from dcc_nodes import limits
from harness import wait_for

CROWD = 40


def reads_held(host, tool, arguments):
    """Send a crowd of reads to a frozen host, and return how many of them left the gateway."""
    connections = [host.stack.connect() for _ in range(CROWD)]
    host.process.send_signal(signal.SIGSTOP)
    try:
        for connection in connections:
            connection.request("POST", "/v1/call", json.dumps({"tool_slug": host.slug(tool), "arguments": arguments}))
        wait_for(lambda: sum(host.row()["queue"].values()) == CROWD, "the crowd to be queued")
        held = host.row()["queue"]["held"]
    finally:
        host.process.send_signal(signal.SIGCONT)
    assert [connection.getresponse().status for connection in connections] == [200] * CROWD
    return held


def test_a_host_holds_more_reads_only_of_a_tool_that_was_just_quick(shared):
    host = shared.host

    def after_an_echo(tool, **arguments):
        host.call("echo", text="quick")
        return reads_held(host, tool, arguments)

    # On a busy machine even an echo is not always quick.
    wait_for(lambda: after_an_echo("echo", text="x") == limits.MAX_HELD_QUICK_READS, "more reads to be held")
    assert after_an_echo("marks") == limits.MAX_HELD_READS
    host.call("echo", text="quick")
    host.call("mark", name="slow", seconds=0.01)
    assert reads_held(host, "echo", {"text": "x"}) == limits.MAX_HELD_READS


def test_a_client_that_sends_requests_and_reads_no_answer_is_held_back(shared):
    call = {"tool_slug": shared.host.slug("execute_python"), "arguments": {"code": "result = 'x' * 500_000"}}
    body, count = json.dumps(call).encode(), 100
    request = b"POST /v1/call HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\nX-Dcc-Mcp-Agent-Id: deaf\r\n%s\r\n%s"
    with socket.create_connection(("127.0.0.1", shared.port), timeout=30) as client:
        client.sendall(request % (len(body), b"", body) * count)
        with pytest.raises(TimeoutError):
            wait_for(lambda: shared.get("/v1/debug/calls?agent_id=deaf&limit=200")["total"] == count, seconds=3)
        client.sendall(request % (len(body), b"Connection: close\r\n", body))
        assert client.makefile("rb").read().count(b"HTTP/1.1 200 OK\r\n") == count + 1
    assert shared.get("/v1/debug/calls?agent_id=deaf&limit=200")["total"] == count + 1
