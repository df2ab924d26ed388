"""One gateway with 500 hosts and 200 MCP clients: idle CPU, memory, call times at 500 a second, and a restart.

    python tests/bench/scale.py [--hosts 500] [--clients 200] [--rate 500] [--seconds 10]

Each host is the real node with a CURVE link and an enrolled key of its own, over loopback, and announces the shipped
Blender skills. They share one process, which 500 real ones could not do on a small machine. Each client is a 2025 MCP
session with its notification stream open. Calls go to every host in turn, on a fixed schedule, and each is timed from
when it was due, so a slow answer delays no later one unnoticed. Every answer is checked. The daemon starts with 1,024
descriptors allowed, as from a shell, and has one core to itself: the hosts and clients keep to the others. During a
second round the calls are edits, and a host joins and leaves each second. Before either round, each host runs its tool
once untimed, to import the script. The restart is a kill, timed until every host can be called again.
"""

import argparse
import asyncio
import functools
import gc
import json
import os
import resource
import statistics
import sys
import time
import uuid
from pathlib import Path

import psutil
import uvloop

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from dcc_bus import enrolment, home, wire
from dcc_bus.link import Link
from harness import BIN, SKILLS, Stack, free_port, wait_for

DAEMON_CORE, *OTHER_CORES = sorted(os.sched_getaffinity(0))


def allow_descriptors(count):
    resource.setrlimit(resource.RLIMIT_NOFILE, (count, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


def enrol(count, address):
    """Give what `node enrol` would have stored on each machine."""
    for number in range(count):
        code = enrolment.read_code(enrolment.invite(f"desk-{number}", [address], [], 60))
        public_key, secret_key = enrolment.key_pair()
        enrolment.redeem(enrolment.find(code["public_key"]), public_key)
        yield code | {"public_key": public_key, "secret_key": secret_key}


async def serve_hosts(enrolments):
    from dcc_nodes.host.application import Application
    from dcc_nodes.host.methods import Methods
    from dcc_nodes.host.node import HEARTBEAT_SECS, HostNode
    from dcc_nodes.host.skill_folders import SkillFolders
    from dcc_skills import discovery

    loop, application = asyncio.get_running_loop(), Application("blender")
    folders = SkillFolders("blender", lambda: discovery.search_paths("blender", [str(SKILLS)], True))
    folders.rescan()

    async def serve(node):
        woken, watched, link = asyncio.Event(), [], node.link
        while True:
            for descriptor in watched:
                loop.remove_reader(descriptor)
            while node.turn() or (watched := link.idle_descriptors()) is None:
                pass
            for descriptor in watched:
                loop.add_reader(descriptor, woken.set)
            beat_in = min(node._heartbeat_at - time.monotonic() + 0.002, HEARTBEAT_SECS)
            timer = loop.call_later(beat_in if link.joined else link.retry_in(), woken.set)
            await woken.wait()
            woken.clear()
            timer.cancel()

    async with asyncio.timeout(300), asyncio.TaskGroup() as group:
        for each in enrolments:
            open_link = functools.partial(Link, enrolled=each.copy)
            group.create_task(serve(HostNode(application, Methods(application, folders), {}, open_link)))
            await asyncio.sleep(1 / len(enrolments))  # Real heartbeats are spread over the second.


class McpClient:
    headers = "Host: 127.0.0.1\r\nAccept: application/json, text/event-stream\r\nContent-Type: application/json\r\n"

    async def open(self, port):
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", port)
        self.turn = asyncio.Lock()
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        fields, _ = await self.post("initialize", hello)
        self.headers += f"MCP-Protocol-Version: 2025-11-25\r\nMcp-Session-Id: {fields['mcp-session-id']}\r\n"
        self.stream = await asyncio.open_connection("127.0.0.1", port)
        self.stream[1].write(f"GET /mcp HTTP/1.1\r\n{self.headers}\r\n".encode())
        assert b" 200 " in await self.stream[0].readline()
        return self

    async def post(self, method, params):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        async with self.turn:
            self.writer.write(f"POST /mcp HTTP/1.1\r\n{self.headers}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().splitlines()[1:-1]
            fields = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
            return fields, await self.reader.readexactly(int(fields["content-length"]))


async def load(clients, rate, seconds, slugs, argument="text"):
    async def call(number, due):
        arguments = {"tool_slug": slugs[number % len(slugs)], "arguments": {argument: f"<{number}>"}}
        _, body = await clients[number % len(clients)].post("tools/call", {"name": "call", "arguments": arguments})
        assert f"<{number}>".encode() in body and b'"isError":true' not in body, body
        return (time.perf_counter() - due) * 1000

    began, calls = time.perf_counter(), []
    for number in range(int(rate * seconds)):
        due = began + number / rate
        await asyncio.sleep(due - time.perf_counter())
        calls.append(asyncio.create_task(call(number, min(due, time.perf_counter()))))
    return await asyncio.wait_for(asyncio.gather(*calls), 60)


async def come_and_go(enrolled):
    while True:
        link = Link(str(uuid.uuid4()), lambda: {"role": "host", "dcc": "visitor"}, enrolled=enrolled.copy)
        try:
            for _ in range(25):
                link.receive()
                await asyncio.sleep(0.02)
        finally:
            await asyncio.to_thread(link.close)
        await asyncio.sleep(0.5)


async def measure(stack, options, address):
    def start_daemon():
        allow_descriptors(1024)
        os.sched_setaffinity(0, [DAEMON_CORE])
        stack.spawn(BIN / "dcc-mcp-server", "gateway", "--bus-listen", address)
        os.sched_setaffinity(0, OTHER_CORES or [DAEMON_CORE])
        allow_descriptors(16_384)
        return psutil.Process(stack.processes[-1].pid)

    def all_ready():
        time.sleep(0.25)
        rows = stack.get("/v1/readyz")["instances"]
        return sum(row["status"] == "available" for row in rows) == options.hosts

    def cpu(process=None):
        return sum((process or daemon).cpu_times()[:2])

    async def connect():
        await asyncio.to_thread(wait_for, lambda: stack.get("/v1/healthz"), "the daemon")
        return await asyncio.gather(*(McpClient().open(stack.port) for _ in range(options.clients)))

    def peak():
        status = Path(f"/proc/{daemon.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    daemon = start_daemon()
    clients = await connect()
    began, before = time.monotonic(), cpu()
    stack.spawn(sys.executable, __file__, "--serve", stack.folder / "enrolments", DCC_MCP_HOT_RELOAD="0")
    wait_for(all_ready, "the hosts", 90)
    print(f"First join: {time.monotonic() - began:.1f} s, of which the daemon's CPU {cpu() - before:.1f} s")
    slugs = [f"blender.{row['instance_short']}.probe__echo" for row in stack.instances()]
    await load(clients, options.rate, len(slugs) / options.rate, slugs)
    await asyncio.sleep(3)

    before = cpu()
    await asyncio.sleep(options.seconds)
    print(f"Idle: {100 * (cpu() - before) / options.seconds:.1f}% of a core")

    async def report(title, *what):
        processes = daemon, psutil.Process(), psutil.Process(stack.processes[-1].pid)
        before = [cpu(each) for each in processes]
        psutil.cpu_percent()
        times = await load(clients, options.rate, options.seconds, *what)
        median, p99 = statistics.median(times), statistics.quantiles(times, n=100)[-1]
        print(f"{len(times)} {title}: median {median:.2f} ms, p99 {p99:.2f} ms, longest {max(times):.1f} ms")
        costs = [1000 * (cpu(each) - was) / len(times) for each, was in zip(processes, before, strict=True)]
        print("  CPU for each, in ms: daemon {:.2f}, clients {:.2f}, hosts {:.2f}".format(*costs))
        print(f"  all cores {psutil.cpu_percent():.0f}% busy; the daemon's peak memory {peak():.0f} MB")

    await report("reads", slugs)
    edits = [slug.replace("__echo", "__mark") for slug in slugs]
    await load(clients, options.rate, len(edits) / options.rate, edits, "name")
    visits = asyncio.create_task(come_and_go(wire.unpack((stack.folder / "enrolments").read_bytes())["all"][0]))
    await report("edits, while hosts come and go", edits, "name")
    visits.cancel()

    stack.kill_daemon()
    began, daemon = time.monotonic(), start_daemon()
    clients = await connect()
    wait_for(all_ready, "the hosts' return", 90)
    print(f"Restart: all back in {time.monotonic() - began:.1f} s, with {cpu():.1f} s of CPU and {peak():.0f} MB")
    await load(clients, options.rate, len(slugs) / options.rate, slugs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"hosts": 500, "clients": 200, "rate": 500, "seconds": 10}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    gc.disable()  # The pauses of this script's own processes would count as the gateway's.
    if options.serve:
        return uvloop.run(serve_hosts(wire.unpack(options.serve.read_bytes())["all"]))
    with Stack() as stack:
        address = f"127.0.0.1:{free_port()}"
        stack.home.mkdir()
        with home.using(stack.home):
            (stack.folder / "enrolments").write_bytes(wire.pack({"all": list(enrol(options.hosts, address))}))
        print(f"{options.hosts} hosts, {options.clients} clients; load average {psutil.getloadavg()[0]:.1f}")
        return uvloop.run(measure(stack, options, address))


if __name__ == "__main__":
    main()
