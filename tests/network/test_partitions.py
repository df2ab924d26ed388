"""A slow, lossy link that is cut, and a gateway that is lost."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

from harness import wait_for
from network.support import PORT, Studio


def test_a_partition_gives_truthful_errors_heals_and_runs_nothing_twice(network, tmp_path):
    studio = Studio(network)
    desk = studio.desk("far", delay_ms=15, jitter_ms=5)
    host, release = studio.serve(desk), tmp_path / "release"
    idle = studio.serve(desk)
    desk.machine.lose(3)

    def mark(name, target=host):
        return target.post("probe__mark", {"name": name}, idempotency_key=name)

    def hold():
        return host.post("probe__hold", {"until": str(release)}, idempotency_key="held")

    assert [mark(str(number))[0] for number in range(10)] == [200] * 10
    with ThreadPoolExecutor() as pool:
        running = pool.submit(hold)
        wait_for(lambda: (host.row()["busy"] or {}).get("tool"), "the gateway to hear of the start")
        desk.machine.cut()
        began = time.monotonic()
        lost, queued = pool.submit(mark, "lost", idle), pool.submit(mark, "queued")
        release.touch()  # The tool ends, and its reply has no way back.
        answers = [each.result() for each in (running, lost, queued)]
    assert time.monotonic() - began < 40, "The calls' own timeout is 300 s"
    assert [(status, body["error"]["kind"]) for status, body in answers] == [(503, "instance-offline")] * 3
    started = [body["error"]["started"] for _, body in answers]
    assert started in ([True, "unknown", False], [True, False, False])  # The second if it was already silent.

    desk.machine.lose(3)
    host.wait_until("available")
    idle.wait_until("available")
    assert idle.call("probe__marks")["context"]["marks"] == []
    assert hold()[1]["output"]["message"] == "Released"
    assert [mark("lost", idle)[0], mark("queued")[0], mark("queued")[0]] == [200] * 3
    assert host.call("probe__marks")["context"]["marks"] == [*map(str, range(10)), "held", "queued"]
    assert idle.call("probe__marks")["context"]["marks"] == ["lost"]


def test_hosts_follow_a_failover_to_a_standby(network):
    studio, spare = Studio(network), network.machine()
    standby, address = spare.stack(), f"{spare.address}:{PORT}"
    host = studio.serve(studio.desk("desk", "--address", studio.address, "--address", address))
    assert host.post("probe__mark", {"name": "once"}, idempotency_key="once")[0] == 200
    studio.gateway.kill_daemon()
    shutil.copytree(studio.gateway.home, standby.home, ignore=shutil.ignore_patterns("*.sock", "launch.json"))
    studio.machine.cut()
    standby.start_daemon("--bus-listen", address)
    host.stack = standby
    host.wait_until("available")
    assert host.post("probe__mark", {"name": "once"}, idempotency_key="once")[0] == 200
    assert host.call("probe__marks")["context"]["marks"] == ["once"]
