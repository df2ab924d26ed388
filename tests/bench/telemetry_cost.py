"""What telemetry costs the daemon: `python tests/bench/telemetry_cost.py`.

For each set-up, a new daemon and a plain Python host serve 4000 REST calls on one connection, after 500 to warm up.
Every call is an event or a trace. It prints the calls' latency, and the daemon's CPU time and resident memory. The
receiver is a process of its own on loopback; a silent one accepts connections and never answers.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from harness import ROOT, Stack, wait_for
from telemetry.support import Receiver, exposition, metric, put

CALLS = 4000
RECEIVER = """
import pathlib, sys, threading
from telemetry.support import Receiver
receiver = Receiver()
pathlib.Path(sys.argv[1]).write_text(receiver.url)
threading.Event().wait()"""


def measure(label, configure):
    with Stack() as stack:
        daemon, host = psutil.Process(stack.start_daemon().pid), stack.start_host()
        configure(stack)
        connection, took = stack.connect(), []
        body = json.dumps({"tool_slug": host.slug("probe__echo"), "arguments": {"text": "a"}})
        for number in range(-500, CALLS):
            if number == 0:
                time.sleep(1.5)  # The libraries are imported at the first delivery.
                took, cpu = [], sum(daemon.cpu_times()[:2])
            began = time.perf_counter()
            connection.request("POST", "/v1/call", body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            assert response.read() and response.status == 200
            took.append((time.perf_counter() - began) * 1e3)
        cpu = (sum(daemon.cpu_times()[:2]) - cpu) / CALLS * 1e6
        latency = f"p50 {statistics.median(took):.2f} ms, p99 {statistics.quantiles(took, n=100)[-1]:.2f} ms"
        lost = metric(stack, "telemetry_items_total", outcome="dropped")
        print(f"{label:22} {latency}, {cpu:.0f} us of CPU a call, {daemon.memory_info().rss / 2**20:.1f} MiB", end="")
        print(f", {lost:.0f} dropped")


def traced(stack):
    address = stack.folder / "address"
    stack.spawn(sys.executable, "-c", RECEIVER, address, PYTHONPATH=str(ROOT / "tests"))
    put(stack, "otlp", url=wait_for(address.read_text))


def main():
    with Receiver() as silent:
        silent.open.clear()
        measure("nothing configured", lambda stack: None)
        measure("scraped", lambda stack: exposition(stack.connect()))
        measure("webhook, silent", lambda stack: put(stack, "webhook", url=silent.url, events=["tool.*"]))
        measure("OTLP, silent", lambda stack: put(stack, "otlp", url=silent.url))
        measure("OTLP, answering", traced)


if __name__ == "__main__":
    main()
