"""The recipe in docs/standby.md: a standby takes over a dead gateway's address, with or without its disk."""

import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BIN, wait_for
from namespaces import SUBNET, Network
from remote.support import Authority, answer, marks, new_token

FLOATING = f"{SUBNET}.100"


@pytest.mark.parametrize("has_disk", [True, False])
def test_hosts_and_clients_follow_the_address(has_disk):
    with Network() as network, ThreadPoolExecutor() as pool:
        primary, standby, desk = (network.machine().stack() for _ in range(3))
        authority, ledger, release = Authority(primary.folder), desk.folder / "ledger", desk.folder / "release"
        flags = "--host", FLOATING, *authority.flags(FLOATING), "--bus-listen", f"{FLOATING}:9766"
        token = new_token(primary, "artist")
        primary.machine.shell(f"ip address add {FLOATING}/24 dev eth0")
        primary.start_daemon(*flags)
        answer(desk.cli("node", "enrol", answer(primary.cli("node", "invite", "desk"))["code"]))
        desk.spawn(BIN / "dcc-mcp-server", "serve")
        desk.env |= {"DCC_MCP_BASE_URL": f"https://{FLOATING}:19293", "DCC_MCP_GATEWAY_TOKEN": token}
        desk.env["DCC_MCP_GATEWAY_CA_FILE"] = str(authority.file)

        def joined(gateway):
            return wait_for(lambda: [row["instance_id"] for row in gateway.instances() if row["dispatch"]["ready"]])

        def call(tool, request_id, **arguments):
            return desk.cli("call", f"probe__{tool}", "--json", json.dumps(arguments), "--request-id", request_id)

        before = joined(primary)
        answer(call("mark", "done", name="done", ledger=str(ledger)))
        under_way = pool.submit(call, "hold", "under-way", until=str(release))
        wait_for((desk.folder / "release.started").exists, "the call to start")
        primary.machine.cut()
        primary.kill_daemon()

        left_behind = ("*.sock",) if has_disk else ("*.sock", "state.db*")
        shutil.copytree(primary.home, standby.home, ignore=shutil.ignore_patterns(*left_behind))
        standby.machine.shell(f"ip address add {FLOATING}/24 dev eth0")
        desk.machine.shell("ip neighbour flush all")  # In place of a cluster manager's gratuitous ARP.
        standby.start_daemon(*flags)
        assert answer(under_way.result(), 1)["error"]["started"] == "unknown"
        release.touch()
        assert joined(standby) == before

        repeats = call("mark", "done", name="done", ledger=str(ledger)), call("hold", "under-way", until=str(release))
        if has_disk:
            assert [answer(each)["output"]["success"] for each in repeats] == [True, True]
        else:
            refusals = [answer(each, 1)["error"] for each in repeats]
            assert [(each["kind"], each["started"]) for each in refusals] == [("result-expired", True)] * 2
        answer(call("mark", "another", name="done", ledger=str(ledger)))
        assert answer(call("marks", "look"))["output"]["context"]["marks"] == ["done", "held", "done"]


def test_a_host_does_not_remember_a_request_that_it_refused(stack):
    stack.start_daemon()
    switch = "signal.signal(signal.SIGUSR1, lambda *_: setattr(handle, 'paused', False))"
    start = "import signal, dcc_mcp_core; handle = dcc_mcp_core.attach()"
    host = stack.start_script(f"{start}; {switch}; handle.serve_forever()")
    host.call("probe__execute_python", code="import __main__; __main__.handle.paused = True")
    assert host.post("probe__mark", {"name": "a"}, request_id="a")[1]["error"]["started"] is False
    host.process.send_signal(signal.SIGUSR1)
    wait_for(lambda: host.post("probe__mark", {"name": "a"}, request_id="a")[0] == 200, "the repeat to run")
    assert marks(host) == ["a"]
