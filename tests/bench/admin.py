"""The admin API over a million audit rows: python tests/bench/admin.py [rows]

The rows go in through the audit's own flush, spread over 29 days. Each draws its tool (of 200), host (40), agent (20)
and outcome on its own, and its session from 300 that drift with time, so that no filter is helped by clustering.
It prints the cost of writing a row, the daemon's start, each query's median, worst and mean CPU time of 5 over
HTTP, the latency of calls with and without a client that runs those queries without pause, and the daemon's memory.
Last, in a second daemon whose loop has a timer due every millisecond, it runs each query once and prints the most CPU
time between two ticks: of the loop's thread (its longest turn), and of the whole process (a bound on any wait for the
GIL, since it also counts SQLite's work, which does not hold it).
"""

import asyncio
import io
import random
import statistics
import sys
import threading
import time
from contextlib import redirect_stderr
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from dcc_bus.errors import BusError
from dcc_nodes.gateway.audit.trail import Audit
from dcc_nodes.gateway.record import Origin, Record, Step, Target
from dcc_nodes.gateway.store import Store
from harness import Stack, wait_for

ROUTES = ("calls", "traces", "stats", "analytics/timeseries", "analytics/heatmap", "sessions")
FILTERS = (
    "",
    "range=7d",
    "status=success",
    "tool=tool7&status=failure&agent_id=agent3",
    "session_id=session150",
    "q=tool1",
    "q=absent",
    "dcc_type=maya&instance_id=0000&via=mcp&principal=owner&q=skill",
)
OTHERS = (
    "health",
    "activity",
    "governance",
    "jobs",
    "logs",
    "skills",
    "calls/0123456789-500000",
    "bundles/request700000",
)
TICKING = """
import asyncio, os, time
from dcc_bridges.admin.routes import Admin
from dcc_bridges.cli.main import server

def tick(before, worst):
    now = time.thread_time(), time.process_time()
    longest = [max(most, end - start) for most, start, end in zip(worst, before or now, now)]
    if longest != worst:
        with open(os.path.expanduser("~/turns"), "w") as file:
            file.write(f"Longest turn: {longest[0] * 1e3:.1f} ms on the loop, {longest[1] * 1e3:.1f} ms in the process")
    asyncio.get_running_loop().call_later(0.001, tick, now, longest)

def query(*arguments, plain=Admin.query):  # The first query starts the timer.
    Admin.query = plain
    tick(None, [0, 0])
    return plain(*arguments)

Admin.query = query
server()
"""


async def fill(path, rows):
    chance, now, audit = random.Random(1), time.time(), Audit(store := Store(path))
    steps = [Step(f"skill{n % 20}__tool{n}", f"skill{n % 20}", '{"name":"Cube.001","at":[1,2,3]}') for n in range(200)]
    targets = [Target(("maya", "blender")[n % 2], f"{n:08x}-1c9b-48ac-a0a7-e64969cc7c5b") for n in range(40)]
    on_loop = off_loop = 0.0
    for first in range(0, rows, 1000):
        records = []
        for number in range(first, first + 1000):
            at, session = now - 29 * 86400 * (1 - number / rows), number // 200 + chance.randrange(300)
            origin = Origin("mcp", "owner", f"agent{chance.randrange(20)}", f"session{session}")
            began, step = at - chance.expovariate(50), chance.choice(steps)
            record = Record(f"0123456789-{number}", origin, began, [step], chance.choice(targets), completed_at=at)
            record.request_id = None if number % 10 else f"request{number}"
            record.queued_at, record.sent_at, record.host_secs = began, began, 0.0002
            if chance.random() < 0.05:
                record.fail(BusError(chance.choice(("timeout", "invalid-params")), "It did not work."))
            records.append(record)
        whole, loop = time.process_time(), time.thread_time()
        for record in records:
            audit.note(record, None, 200, 30)
        await audit.flush()
        on_loop += (loop := time.thread_time() - loop)
        off_loop += time.process_time() - whole - loop
    await audit.close()
    store.close()
    print(f"A row costs {on_loop / rows * 1e6:.1f} us on the event loop and {off_loop / rows * 1e6:.1f} us off it.")
    print(f"The state file has {path.stat().st_size >> 20} MiB.")


def timed(action, *arguments, **named):
    began = time.perf_counter()
    action(*arguments, **named)
    return (time.perf_counter() - began) * 1e3


def cpu_ms(daemon):
    return sum(daemon.cpu_times()[:2]) * 1e3


def call_latency(host, what):
    times = sorted(timed(host.call, "probe__echo", text="a") for _ in range(3000))
    print(f"Calls {what}: median {times[1500]:.2f} ms, p99 {times[2970]:.2f} ms, worst {times[-1]:.1f} ms")


def main(rows):
    with redirect_stderr(io.StringIO()), Stack() as stack:  # A stack prints its logs as it ends.
        (stack.home / "daemon").mkdir(0o700, parents=True)
        asyncio.run(fill(stack.home / "daemon" / "state.db", rows))
        with Stack() as empty:
            print(f"Start: {timed(stack.start_daemon):.0f} ms, and {timed(empty.start_daemon):.0f} ms with no rows")
        host, daemon = stack.start_host(), psutil.Process(stack.daemon.pid)
        call_latency(host, "alone")
        before = daemon.memory_info().rss
        print(f"The first statistics: {timed(stack.get, '/admin/api/stats'):.0f} ms")
        paths = [*(f"{route}?{filters}" for route in ROUTES for filters in FILTERS), *OTHERS]
        for path in paths:
            used = cpu_ms(daemon)
            times = [timed(stack.get, f"/admin/api/{path}") for _ in range(5)]
            print(f"{statistics.median(times):6.1f} {max(times):6.1f} {(cpu_ms(daemon) - used) / 5:4.0f} ms  {path}")

        def browse():
            while not done.is_set():
                stack.get(f"/admin/api/{random.choice(paths)}")

        done = threading.Event()
        (browser := threading.Thread(target=browse)).start()
        call_latency(host, "beside the queries")
        done.set()
        browser.join()
        time.sleep(1.5)
        after = daemon.memory_info().rss
        print(f"Daemon: {before / 1e6:.1f} MB before the queries, {after / 1e6:.1f} after.")
        host.process.kill()  # It would start a daemon of its own.
        stack.kill_daemon()
        stack.daemon = stack.spawn(sys.executable, "-c", TICKING, "gateway", "--gateway-persist")
        wait_for(lambda: stack.endpoint()["pid"] == stack.daemon.pid, "the second daemon")
        for path in paths:
            stack.get(f"/admin/api/{path}")
        print((stack.folder / "turns").read_text())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
