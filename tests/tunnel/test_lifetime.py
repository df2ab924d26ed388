"""Back-pressure, expiry, eviction, draining and reconnection."""

import http.client
import re
import signal
import socket
import sys

import psutil
import pytest

from dcc_bridges.tunnel.guests import GuestList
from dcc_bridges.tunnel.link import Request
from dcc_bus.errors import BusError
from dcc_nodes.gateway.access.grants import Grant
from dcc_nodes.gateway.access.tunnel_guests import TunnelGuests
from harness import wait_for
from tunnel.support import RELAY, Relay, answer

DESK = "desk.python"
EVENTS = {"Accept": "text/event-stream"}


@pytest.fixture(scope="module")
def relay(shared):
    relay = Relay(shared)
    relay.agent = relay.start_agent(shared, "desk")
    return relay


def hold(relay, tunnel, gate):
    connection = relay.begin(tunnel, "probe__hold", until=str(gate))
    wait_for(gate.with_suffix(".started").exists, "the tool to start")
    return connection


def test_large_bodies_cross_whole(relay):
    text = "".join(map(str, range(400_000)))
    status, body = relay.call(DESK, "probe__echo", text=text)
    assert status == 200 and body["output"]["context"]["text"] == text


def test_a_stalled_client_stalls_nobody_and_fills_no_memory(shared, relay):
    size = 64 << 20
    store = f"from dcc_mcp_core import artefact_put_bytes; print(artefact_put_bytes(b'x' * {size}).digest)"
    digest = shared.run(sys.executable, "-c", store).stdout.strip().split(":")[-1]
    ends = [psutil.Process(each.pid) for each in (relay.process, relay.agent)]
    before = [end.memory_info().rss for end in ends]
    stalled = relay.send("GET", f"/tunnel/{DESK}/v1/artefacts/{digest}", relay.client(DESK)).getresponse()
    assert (stalled.status, stalled.headers["Content-Security-Policy"]) == (200, "sandbox")
    for number in range(200):
        assert relay.call(DESK, "probe__echo", text=str(number))[1]["output"]["context"]["text"] == str(number)
    assert relay.tunnels()[DESK]["sessions"] == 1
    assert all(end.memory_info().rss - was < size // 4 for end, was in zip(ends, before, strict=True))
    assert stalled.read() == b"x" * size


def test_one_client_cannot_take_every_stream(relay):
    token = relay.client(DESK, name="greedy")
    streams = [relay.send("GET", f"/tunnel/{DESK}/mcp", token, headers=EVENTS) for _ in range(64)]
    wait_for(lambda: relay.tunnels()[DESK]["sessions"] == 64, "the streams")
    assert relay.call(DESK, "probe__echo", token, text="a")[0] == 429
    assert relay.call(DESK, "probe__echo", text="a")[0] == 200
    for stream in streams:
        stream.close()
    wait_for(lambda: relay.tunnels()[DESK]["sessions"] == 0, "the streams to end")
    wait_for(lambda: len(psutil.Process(relay.agent.pid).net_connections()) < 20, "the agent to close its own")


def test_connections_without_a_token_make_room_for_clients(relay):
    known = relay.send("GET", f"/tunnel/{DESK}/mcp", relay.client(DESK), headers=EVENTS).getresponse()
    silent = [socket.create_connection(("127.0.0.1", relay.ports["frontend"]), 8)]
    assert relay.call(DESK, "probe__echo", text="a")[0] == 200
    silent += [socket.create_connection(silent[0].getpeername()) for _ in range(256)]
    assert silent[0].recv(1) == b""
    assert relay.call(DESK, "probe__echo", text="a")[0] == 200 and relay.tunnels()[DESK]["sessions"] == 1
    for connection in (known, *silent):
        connection.close()


def test_a_request_id_makes_a_repeat_safe_across_a_restart_of_the_daemon(shared, relay):
    def mark():
        body = {"tool_slug": "probe__mark", "arguments": {"name": "once"}}
        return relay.request("POST", f"/tunnel/{DESK}/v1/call", relay.client(DESK), body, {"X-Request-Id": "a1"})[0]

    assert mark() == 200
    assert shared.cli("gateway", "daemon", "restart").returncode == 0
    wait_for(lambda: mark() == 200, "the next daemon")
    assert shared.host.call("probe__marks")["context"]["marks"] == ["once"]


def test_expiry_ends_a_stream_and_an_agent(shared, relay):
    agent = relay.start_agent(shared, "brief")  # A busy machine could take a short token's whole life to start it.
    agent.send_signal(signal.SIGSTOP)
    relay.issuer.revocations.add("agent", "brief")
    agent.args[agent.args.index("--token-file") + 1].write_text(relay.token("agent", "brief", 4))
    agent.send_signal(signal.SIGCONT)
    stream = relay.send("GET", f"/tunnel/{DESK}/mcp", relay.client(DESK, seconds=4), headers=EVENTS).getresponse()
    assert stream.status == 200
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        stream.read()
    assert agent.wait(30) == 1 and "brief.python" not in relay.tunnels()
    assert "its agent is refused (The token has expired" in (shared.folder / "output.log").read_text()


def test_one_name_is_revoked_while_the_others_go_on(shared, relay):
    def revoke(role, name):
        assert shared.run(RELAY, "revoke", role, name, "--jwt-secret-file", relay.secret).returncode == 0

    def status(token):
        return relay.request("GET", f"/tunnel/{DESK}/v1/whoami", token)[0]

    agent, leaked, other = relay.start_agent(shared, "lost"), relay.client(DESK, name="Kit"), relay.client(DESK)
    stream = relay.send("GET", f"/tunnel/{DESK}/mcp", leaked, headers=EVENTS).getresponse()
    assert stream.status == 200
    revoke("client", "kit")
    revoke("agent", "lost")
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        stream.read()
    assert agent.wait(30) == 1
    assert [status(token) for token in (leaked, other, relay.client(DESK, name="Kit"))] == [401, 200, 200]

    file = relay.issuer.revocations.path
    listed = file.read_text()
    file.write_text(f"{listed}\nclient rin")
    wait_for(lambda: status(other) == 503, "the relay to shut everyone out")
    file.write_text("\ufeff" + listed.upper().replace("\n", "\r\n\r\n"), encoding="utf-8")
    wait_for(lambda: status(other) == 200, "the agent's return")
    assert status(leaked) == 401


def start_job(stack, relay, tunnel, token):
    body = {"tool_slug": "probe__count_apart", "arguments": {"steps": 10**6}, "meta": {"dcc.async": True}}
    job = "/v1/jobs/" + relay.request("POST", f"/tunnel/{tunnel}/v1/call", token, body)[1]["output"]["job_id"]
    wait_for(lambda: stack.get(job)["progress"], "the job to start")
    return job


def has_ended_unauthorized(stack, job):
    return wait_for(lambda: stack.get(job).get("failure"), "the job's end")["kind"] == "unauthorized"


def test_a_clients_work_ends_with_its_revocation_and_nobody_elses_does(stack):
    stack.start_daemon(), stack.start_host()
    relay = Relay(stack)
    agent = relay.start_agent(stack, "desk")
    jobs = {name: start_job(stack, relay, DESK, relay.client(DESK, name=name)) for name in ("Kit", "ana", "rin")}
    spec = {"name": "test", "steps": [{"id": "ask", "kind": "approve"}]}
    call = {"tool_slug": "workflows_run", "arguments": {"spec": spec}}
    assert relay.request("POST", f"/tunnel/{DESK}/v1/call", relay.client(DESK, name="Kit"), call)[0] == 200

    relay.issuer.revocations.add("client", "kit")
    assert has_ended_unauthorized(stack, jobs["Kit"])
    wait_for(lambda: [run["status"] for run in stack.get("/v1/workflows")["runs"]] == ["cancelled"], "the run")

    agent.kill()
    relay.issuer.revocations.add("client", "ana")
    relay.process.kill(), relay.process.wait()
    relay.start()
    agent = relay.start_agent(stack, "desk")
    assert has_ended_unauthorized(stack, jobs["ana"])

    assert stack.get(jobs["rin"])["status"] == "running"

    relay.issuer.revocations.add("agent", "desk")
    assert agent.wait(30) == 1 and has_ended_unauthorized(stack, jobs["rin"])


def test_work_outlasts_expired_tokens_and_restarts_and_can_still_be_revoked(stack):
    stack.start_daemon(), stack.start_host()
    relay = Relay(stack)
    agent, brief = relay.start_agent(stack, "desk"), relay.client(DESK, seconds=5)
    job = start_job(stack, relay, DESK, brief)
    wait_for(lambda: relay.request("GET", "/tunnels", brief)[0] == 401, "the client's token to expire")

    agent.args[agent.args.index("--token-file") + 1].write_text(relay.token("agent", "desk", -1))
    relay.process.kill(), relay.process.wait()
    relay.start("--base-url", "https://moved.example")
    assert agent.wait(30) == 1
    assert stack.cli("gateway", "daemon", "restart").returncode == 0
    relay.start_agent(stack, "desk")
    done = wait_for(lambda: stack.get(job)["progress"], "the job")
    wait_for(lambda: stack.get(job)["progress"] != done, "the job to go on")
    assert stack.get(job)["status"] == "running"

    relay.issuer.revocations.add("client", "rin")
    assert has_ended_unauthorized(stack, job)


def test_a_workstation_with_a_wrong_clock_or_an_unreadable_list_ends_no_work(stack, monkeypatch):
    monkeypatch.setenv("DCC_MCP_HOME", str(stack.home))
    agents, daemons = GuestList(DESK, "python"), TunnelGuests()
    grant, file = Grant("tunnel:rin", dcc_types=("python",)), stack.home / "daemon/tunnel-guests.json"
    request = Request("GET", "/mcp", {}, "rin", False, 1, 600)  # The relay found it valid.
    assert agents.admit(request) and daemons.holds(grant) and not daemons.departed()

    kept = file.rename(file.with_suffix(".kept"))
    file.symlink_to(file)
    assert not daemons.departed() and daemons.holds(grant)
    kept.replace(file)
    assert not daemons.departed()

    file.unlink()
    assert len(daemons.departed()) == 1 and not daemons.holds(grant)
    assert agents.admit(request) and daemons.holds(grant)


def test_a_full_list_forgets_only_a_client_whose_token_has_expired(stack, monkeypatch):
    monkeypatch.setenv("DCC_MCP_HOME", str(stack.home))
    monkeypatch.setattr("dcc_bridges.tunnel.guests.MAX_GUESTS", 2)
    guests = GuestList(DESK, "python")
    for name, expires_at in {"rin": 1 << 40, "old": 1, "ana": 1 << 40}.items():
        guests.admit(Request("GET", "/mcp", {}, name, False, 1, expires_at))
    with pytest.raises(BusError, match="at most 2"):
        guests.admit(Request("GET", "/mcp", {}, "kit", False, 1, 1 << 40))
    assert set(guests.frame().issued_at) == {"rin", "ana"}


def test_a_full_relay_and_a_taken_name_wait_for_an_eviction(shared):
    relay = Relay(shared, "--max-tunnels", "1", "--stale-timeout-secs", "2")
    first, log = relay.start_agent(shared, "one", "--capabilities", "first"), shared.folder / "output.log"
    for name, refusal in [("one", "Another agent holds"), ("two", "The relay is full")]:
        waiting = shared.spawn(*relay.agent_command(shared, relay.token("agent", name)))
        wait_for(lambda refusal=refusal: refusal in log.read_text(), refusal)
        assert [row["capabilities"] for row in relay.tunnels().values()] == [["first"]]
        if name == "one":
            waiting.kill()
    first.send_signal(signal.SIGSTOP)
    wait_for(lambda: list(relay.tunnels()) == ["two.python"], "the eviction")
    status, body = relay.call("one.python", "probe__echo", text="a")
    assert (status, body["error"]["started"], body["error"]["retryable"]) == (503, False, True)
    first.kill()
    waiting.kill()


def test_retries_double_up_to_the_cap(stack, relay):
    with socket.socket() as closed:  # Bound here and not listening, so it refuses.
        closed.bind(("127.0.0.1", 0))
        flags = ["--relay-url", f"ws://127.0.0.1:{closed.getsockname()[1]}", "--reconnect-policy", "exponential"]
        flags += ["--reconnect-initial-secs", "0.05", "--reconnect-max-secs", "0.2"]
        stack.spawn(*relay.agent_command(stack, "any", port=closed.getsockname()[1]), *flags)
        log = stack.folder / "output.log"
        wait_for(lambda: log.read_text().count("again in") > 4, "five tries")
    for found, longest in zip(re.findall(r"again in (\S+) s", log.read_text()), (0.05, 0.1, 0.2, 0.2), strict=False):
        assert 0.79 * longest <= float(found) <= longest


def test_both_ends_drain_and_the_url_outlives_a_restart(relay, tmp_path):
    url = relay.tunnels()[DESK]["public_url"]
    listening = relay.send("GET", f"/tunnel/{DESK}/mcp", relay.client(DESK), headers=EVENTS)
    running = hold(relay, DESK, tmp_path / "one")
    relay.process.terminate()
    wait_for(lambda: relay.request("GET", "/healthz", port="admin")[0] == 503, "the drain")
    with pytest.raises(ConnectionRefusedError):
        relay.call(DESK, "probe__echo", text="a")
    (tmp_path / "one").touch()
    assert answer(running)[0] == 200 and relay.process.wait(20) == 0
    listening.close()

    relay.start()
    assert wait_for(relay.tunnels, "the agent")[DESK]["public_url"] == url
    running = hold(relay, DESK, tmp_path / "two")
    relay.agent.terminate()
    wait_for(lambda: relay.request("GET", f"/tunnel/{DESK}/health", relay.client(DESK))[0] == 503, "the drain")
    (tmp_path / "two").touch()
    assert answer(running)[0] == 200 and relay.agent.wait(20) == 0
