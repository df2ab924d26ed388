"""Links that are slow, lossy or cut, and a gateway that is lost."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_for
from network.support import PORT, Studio

TEXT = "".join(f"{number:07}" for number in range(500_000))  # 14 s at 2 Mbit/s, and a silent link is dropped in 12.


@pytest.fixture(scope="module")
def crossings(studio):
    """A large call and a large result on a narrow link. They travel while the first test waits for its timeouts."""
    desk = studio.desk("narrow")
    reader, writer = studio.serve(desk), studio.serve(desk)
    desk.machine.throttle(2000)
    code = "result = ''.join(f'{number:07}' for number in range(500_000))"
    with ThreadPoolExecutor() as pool:
        yield (
            pool.submit(reader.call, "probe__execute_python", code=f"result = len('{TEXT}')"),
            pool.submit(writer.call, "probe__execute_python", code=code),
        )


def test_a_partition_gives_truthful_errors_heals_and_runs_nothing_twice(studio, crossings, tmp_path):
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


def test_a_call_or_a_result_may_take_longer_to_cross_than_a_dead_link_to_be_dropped(crossings):
    call, result = (each.result() for each in crossings)
    assert call == len(TEXT)
    assert result == TEXT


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
