"""Checks that memory, descriptors and threads stay flat over many calls and host joins. Exits 1 if one grows.

    python tests/bench/soak.py [--calls 1000000] [--joins 1000]

In each of ten rounds, 32 clients of wrk call one headless Blender: mostly MCP reads, and in each hundred also REST
reads, edits with new request ids, a job, a search, refusals, a new session and a new connection. Then hosts join,
answer one call and leave; every tenth is killed. Processes are measured at rest after each round. The first three
rounds fill the caches, and growth is counted from there. The host's memory of request ids fills more slowly: it takes
the whole default run to reach its limit of 10,000. The defaults take about six minutes.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from harness import SKILLS, Stack, wait_for  # noqa: E402

ROUNDS, WARM_ROUNDS = 10, 3
ALLOWED = {"MB": 5, "descriptors": 0, "threads": 4}  # asyncio's pool adds threads on demand, up to a limit.
HOSTS_PER_PROCESS = 10
VISITOR = """
import sys, dcc_mcp_core
while True:
    handle = dcc_mcp_core.attach("python", skill_paths=sys.argv[1:])
    print(handle.instance_id, flush=True)
    sys.stdin.readline()
    handle.shutdown()
"""
WRK_SCRIPT = """
local requests, sent = {%s}, 0
function request()
  sent = sent + 1
  local path, body, expected, closes = unpack(requests[sent %% #requests + 1])
  local headers = {["Content-Type"] = "application/json", Accept = "application/json", Connection = closes}
  return wrk.format("POST", path, headers, (body:gsub("NEW", "%s-" .. sent)))
end
function response(status, _, body)
  for _, each in ipairs(requests) do
    if body:find(each[3], 1, true) then return end
  end
  print("WRONG " .. body)
end
"""


def mixed_requests(host):
    """Each with its path, what its answer holds, and whether it ends its connection."""

    def rpc(method, **params):
        return {"jsonrpc": "2.0", "id": "NEW", "method": method, "params": params}

    read = {"tool_slug": host.slug("timing__repeat"), "arguments": {"word": "soaked NEW"}}
    edit = {"tool_slug": host.slug("timing__nudge"), "arguments": {"x": 7}}
    client = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "NEW", "version": "1"}}
    return [
        *[("/mcp", rpc("tools/call", name="call", arguments=read), "soaked")] * 90,
        *[("/v1/call", read | {"meta": {"agent_context": {"agent_id": "NEW"}}}, "soaked")] * 3,
        ("/v1/call", read, "soaked", "close"),
        ("/v1/call", edit | {"meta": {"request_id": "NEW", "agent_context": {"agent_id": "NEW"}}}, '"at 7"'),
        ("/v1/call", read | {"meta": {"dcc": {"async": True}}}, '"job_id"'),
        ("/v1/call", read | {"arguments": {"NEW": 1}}, '"invalid-params"'),
        ("/v1/call", {"tool_slug": host.slug("NEW")}, '"unknown-slug"'),
        ("/v1/search", {"query": "move the cube NEW", "limit": 3}, '"hits"'),
        ("/mcp", rpc("initialize", **client), '"serverInfo"'),
    ]


def audited_calls(stack):
    return sum(map(float, re.findall(r"^dcc_mcp_tool_calls_total\S* (\S+)", scrape(stack), re.MULTILINE)))


def scrape(stack):
    connection = stack.connect()
    connection.request("GET", "/metrics")
    return connection.getresponse().read().decode()


def call_until(stack, host, total):
    rows = [(path, json.dumps(body), *rest) for path, body, *rest in mixed_requests(host)]
    table = ",".join("{[==[" + "]==], [==[".join(row) + "]==]}" for row in rows)
    script = stack.folder / "soak.lua"
    while audited_calls(stack) < total:
        script.write_text(WRK_SCRIPT % (table, time.time_ns()))
        report = subprocess.check_output(["wrk", "-t1", "-c32", "-d2s", "-s", script, stack.url], text=True)
        assert "WRONG" not in report, report[:1000]


def visit(stack, count):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", VISITOR, SKILLS], env=stack.env, **pipes) as process:
        try:
            for number in range(count):
                if number:
                    print(file=process.stdin, flush=True)
                slug = f"python.{process.stdout.readline()[:8]}.probe__echo"
                call = {"tool_slug": slug, "arguments": {"text": "visiting"}}
                wait_for(lambda call=call: stack.post("/v1/call", call)[0] == 200, "a visitor")
        finally:
            process.kill()


def at_rest(stack, **processes):
    wait_for(lambda: len(stack.instances()) == 1, "the visitors to leave")
    time.sleep(2.5)  # The daemon gives memory back once it is idle.
    figures = {}
    for name, pid in processes.items():
        process = psutil.Process(pid)
        memory = process.memory_info()  # Without mapped files: their eviction would hide growth.
        figures[name, "MB"] = round((memory.rss - memory.shared) / 1e6, 1)
        figures[name, "descriptors"], figures[name, "threads"] = process.num_fds(), process.num_threads()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--joins", type=int, default=1000)
    options = parser.parse_args()
    rounds, joins = [], 0
    with Stack(DCC_MCP_SKILL_PATHS=str(HERE / "skills")) as stack:
        daemon, host = stack.start_daemon(), stack.start_blender()
        for number in range(1, ROUNDS + 1):
            call_until(stack, host, options.calls * number // ROUNDS)
            while count := min(options.joins * number // ROUNDS - joins, HOSTS_PER_PROCESS):
                visit(stack, count)
                joins += count
            rounds.append(at_rest(stack, daemon=daemon.pid, host=host.process.pid))
            shown = ", ".join(f"{name} {value} {unit}" for (name, unit), value in rounds[-1].items())
            print(f"{audited_calls(stack):9,.0f} calls, {joins:5,} joins: {shown}", flush=True)
    growth = {key: round(value - rounds[WARM_ROUNDS - 1][key], 1) for key, value in rounds[-1].items()}
    grown = [f"{name} by {value} {unit}" for (name, unit), value in growth.items() if value > ALLOWED[unit]]
    print(f"Grew: {', '.join(grown)}" if grown else "Flat")
    return bool(grown)


if __name__ == "__main__":
    sys.exit(main())
