"""Measures what a sidecar adds to a REST call, and to the news of a host's death.

    DCC_TEST_PYTHON37=... python tests/bench/sidecar_cost.py

The hosts take turns, so that each meets the same load. The Python 3.7 must have pyzmq and msgpack, for the host that
needs no sidecar. Other adapters' ends are doubles. Exits 1 if a target is missed.
"""

import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench.pumps import caller
from bench.run import poster
from harness import Stack
from sidecar.support import OURS, bare_python, sidecar_of, start_bare_host, start_other_end

ROUNDS, CALLS = 20, 100
DIRECT = f"import sys; sys.path[:0] = {OURS!r}; import dcc_mcp_core; dcc_mcp_core.attach().serve_forever()"


def time_mesh(host):
    """Until the last byte. Parsing it here would take longer than all the rest."""
    arguments = {"code": "result = [[0.5, 1.5, 2.5]] * 100_000"}
    post, start = poster(host.stack.port), time.perf_counter()
    answer = post("/v1/call", {"tool_slug": host.slug("probe__execute_python"), "arguments": arguments})
    taken = time.perf_counter() - start
    assert answer.count(b"[0.5,1.5,2.5]") == 100_000, answer[:300]
    return taken * 1000


def measure(stack):
    """Yield each figure's name, value and limit."""
    stack.start_daemon()
    hosts = {"no sidecar": stack.start_script(DIRECT, bare_python()[0]), "our end": start_bare_host(stack)}
    hosts |= {scheme: start_other_end(stack, scheme)[0] for scheme in ("qtserver", "commandport", "ws")}
    calls = {name: caller(host, "probe__echo", text="a") for name, host in hosts.items()}
    times = {name: [] for name in hosts}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            times[name] += [call() for _ in range(CALLS)]
    direct = statistics.median(times.pop("no sidecar"))
    yield "no sidecar, median ms", direct, None
    for name, taken in times.items():
        yield f"{name}, median ms added", statistics.median(taken) - direct, 1
    mesh_hosts = {
        "no sidecar": hosts["no sidecar"],
        "our end with msgpack": stack.start_script(DIRECT, bare_python()[0], DCC_MCP_SIDECAR="1"),
        "our end": hosts["our end"],
    }
    meshes = [{name: time_mesh(host) for name, host in mesh_hosts.items()} for _ in range(ROUNDS)]
    for name in mesh_hosts:
        yield f"{name}, 100,000 points, median ms", statistics.median(each[name] for each in meshes), None
    idle = start_bare_host(stack)
    yield "our end's sidecar, resident MiB", sidecar_of(idle).memory_info().rss / (1 << 20), None
    start = time.perf_counter()
    error = idle.post("probe__execute_python", {"code": "import os; os._exit(1)"})[1]["error"]
    assert error["previous_status"] == "host-died", error
    yield "our end, until host-died, ms", (time.perf_counter() - start) * 1000, 1000


def main():
    missed = False
    with Stack() as stack:
        for name, value, limit in measure(stack):
            missed |= limit is not None and value >= limit
            print(f"{name:48} {value:8.2f}  {'' if limit is None else f'(limit {limit})'}", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
