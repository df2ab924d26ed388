"""What the tunnel adds to a call on loopback: python tests/bench/tunnel.py

One client calls `probe__echo` on a plain Python host over kept-alive connections, in turn directly, through a relay
and its agent, and through a second pair with TLS on both legs. The turns are interleaved, so that a change in the
machine's load falls on all alike. The CPU time is that of the relay and the agent together.
"""

import http.client
import json
import ssl
import statistics
import sys
import time
from pathlib import Path

import psutil
import trustme

sys.path.remove(str(Path(__file__).resolve().parent))  # Or `tunnel` would be this file.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from harness import Stack
from tunnel.support import Relay

ROUNDS, CALLS = 20, 100


def main():
    with Stack() as stack:
        stack.start_daemon()
        body = json.dumps({"tool_slug": stack.start_host().slug("probe__echo"), "arguments": {"text": "a"}}).encode()
        authority, trust = trustme.CA(), ssl.create_default_context()
        authority.configure_trust(trust)
        authority.cert_pem.write_to_path(ca := stack.folder / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := stack.folder / "pem")
        direct = http.client.HTTPConnection("127.0.0.1", stack.port)
        ways = {"direct": (direct, "", stack.endpoint()["token"], [])}
        for name, relay in {"tunnel": Relay(stack), "tunnel, TLS": Relay(stack, "--tls-cert", pem, tls=trust)}.items():
            ends = relay.process, relay.start_agent(stack, "desk", "--ca-file", ca)
            processes = [psutil.Process(end.pid) for end in ends]
            ways[name] = relay.connect(), "/tunnel/desk.python", relay.client("desk.python"), processes

        times, cpu = {name: [] for name in ways}, dict.fromkeys(ways, 0.0)
        for _ in range(ROUNDS):
            for name, (connection, prefix, token, processes) in ways.items():
                headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
                cpu[name] -= sum(sum(each.cpu_times()[:2]) for each in processes)
                for _ in range(CALLS):
                    began = time.perf_counter()
                    connection.request("POST", f"{prefix}/v1/call", body, headers)
                    response = connection.getresponse()
                    content = response.read()
                    times[name].append((time.perf_counter() - began) * 1000)
                    assert response.status == 200, content
                cpu[name] += sum(sum(each.cpu_times()[:2]) for each in processes)
        for name, taken in times.items():
            median, p99 = statistics.median(taken), statistics.quantiles(taken, n=100)[-1]
            added, used = median - statistics.median(times["direct"]), cpu[name] * 1000 / len(taken)
            print(f"{name:12} ms: best {min(taken):.3f}  p50 {median:.3f}  p99 {p99:.3f}", end="  ")
            print(f"p50 added {added:.3f}  CPU a call {used:.3f}")


if __name__ == "__main__":
    main()
