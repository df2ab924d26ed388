"""Times a stdio MCP server behind `translate` and behind its rivals, and prints a Markdown table.

    python tests/bench/translate.py [--peer VENV] [--proxy VENV] [--rounds N]

The venvs hold dcc-mcp-core and mcp-proxy. The server is a few lines of Python, so the time is nearly all the bridge's.
"The floor" is the least that Python can do: aiohttp on uvloop, passing each body to the server with no check at all.
"A plain Python host" answers the same call itself, so the gap to it is what a bridge and its far side add. Its tool and
the plug-in's are read-only, since edits are sent one at a time however many clients wait. CPU time is that of the
daemon and the bridge or host, and depends less on a busy machine. Every reply is checked, and each figure is the best
round's median. The plug-in needs Node, and the load test needs wrk.
"""

import argparse
import http.client
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench.run import OFFLINE_PEER, mcp, timed
from harness import BIN, ROOT, Stack, free_port, wait_for

SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    params, result = request.get("params") or {}, {}
    if request["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": params["arguments"]["word"]}]}
    elif request["method"] == "tools/list":
        schema = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
        result = {"tools": [{"name": "echo", "description": "Repeat a word.", "inputSchema": schema}]}
    elif request["method"] == "initialize":
        about = {"name": "echo", "version": "1"}
        result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
    if "id" in request:
        sys.stdout.write(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}) + "\\n")
        sys.stdout.flush()
"""
FLOOR = """
import asyncio, itertools, sys
import orjson, uvloop
from aiohttp import web
async def main(port, *server):
    child = await asyncio.create_subprocess_exec(*server, stdin=-1, stdout=-1)
    ids, waiting = itertools.count(), {}
    async def relay(request):
        message = orjson.loads(await request.read())
        if "id" not in message:
            return web.Response(status=202)
        answer = waiting[number := next(ids)] = asyncio.Future()
        child.stdin.write(orjson.dumps(message | {"id": number}) + b"\\n")
        return web.Response(body=orjson.dumps(await answer | {"id": message["id"]}), content_type="application/json")
    await asyncio.get_running_loop().create_server(web.Server(relay, access_log=None), "127.0.0.1", int(port))
    async for line in child.stdout:
        message = orjson.loads(line)
        waiting.pop(message["id"]).set_result(message)
uvloop.run(main(*sys.argv[1:]))
"""
PLUGIN = """
const run = ({ word }) => ({ content: [{ type: "text", text: word }] });
const input_schema = { properties: { word: { type: "string" } }, required: ["word"] };
const echo = { input_schema, run, read_only: true };
require(process.argv[1]).connect({ port: process.argv[2], client: "echo", tools: { echo } });
"""
SKILL = {
    "SKILL.md": "---\nname: words\ndescription: Words.\nmetadata: {dcc-mcp: {tools: tools.yaml}}\n---\n",
    "tools.yaml": "tools:\n- name: echo\n  read_only: true\n"
    "  input_schema: {properties: {word: {type: string}}, required: [word]}",
    "scripts/echo.py": "def main(word):\n    return {'content': [{'type': 'text', 'text': word}]}\n",
}
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
CALL, LARGE = "Call, ms", "Call with 20 KB each way, ms"


def echo(number, padding=0):
    return mcp("echo", {"word": f"w{number}" + "." * padding}) | {"id": number + 2}


def time_calls(send):
    return {
        CALL: timed(lambda n: send(echo(n)), "w{}", 1000),
        LARGE: timed(lambda n: send(echo(n, 20_000)), "w{}", 200),
    }


def cpu_secs(processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def time_http(stack, *processes, path="/mcp"):
    processes = [psutil.Process(each.pid) for each in processes]
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    connection = http.client.HTTPConnection("127.0.0.1", stack.port, timeout=30)

    def post(message):
        try:
            connection.request("POST", path, json.dumps(message).encode(), headers)
            response = connection.getresponse()
        except OSError:
            connection.close()
            raise
        headers.update({name: value for name in ["Mcp-Session-Id"] if (value := response.getheader(name))})
        return response.read()

    wait_for(lambda: b"serverInfo" in post({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}))
    post({"jsonrpc": "2.0", "method": "notifications/initialized"})
    wait_for(lambda: b"w0" in post(echo(0)))
    figures, began = time_calls(post), cpu_secs(processes)
    timed(lambda n: post(echo(n)), "w{}", 2000)
    figures["CPU, ms a call"] = (cpu_secs(processes) - began) / 2
    before, _, after = json.dumps(echo(0) | {"id": "ID"}).partition('"ID"')
    body = f"[==[{before}]==] .. id .. [==[{after}]==]"
    script = stack.folder / "wrk.lua"
    script.write_text(f"""
        id = 1e6
        {" ".join(f'wrk.headers["{name}"] = "{value}"' for name, value in headers.items())}
        request = function() id = id + 1; return wrk.format("POST", nil, nil, {body}) end
        response = function(status, headers, body) assert(body:find("w0"), body) end
    """)
    began = cpu_secs(processes)
    report = subprocess.check_output(
        ["wrk", "-t1", "-c32", "-d2s", "-s", script, f"http://127.0.0.1:{stack.port}{path}"]
    )
    figures["32 clients, ms a call"] = 1000 / float(re.search(rb"Requests/sec: +([\d.]+)", report)[1])
    figures["32 clients, CPU ms a call"] = (
        1000 * (cpu_secs(processes) - began) / int(re.search(rb"(\d+) requests in", report)[1])
    )
    return figures | {"Memory, MB": sum(each.memory_info().rss for each in processes) / 1e6}


def time_alone(stack, server):
    with subprocess.Popen(server, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:

        def send(request):
            child.stdin.write(json.dumps(request).encode() + b"\n")
            child.stdin.flush()
            return child.stdout.readline()

        return time_calls(send)


def time_floor(stack, server):
    return time_http(stack, stack.spawn(sys.executable, "-c", FLOOR, str(stack.port), *server))


def time_ours(stack, server):
    daemon = stack.start_daemon()
    host = stack.join(stack.spawn(BIN / "dcc-mcp-server", "translate", "--stdio", shlex.join(server)))
    return time_http(stack, daemon, host.process, path=f"/mcp/{host.id}")


def time_direct(stack, server):
    """With dcc-mcp-core's flags. It still validates and audits, in a gateway of its own."""
    flags = ["--stdio", shlex.join(server), "--port", str(stack.port), "--no-register"]
    return time_http(stack, stack.spawn(BIN / "dcc-mcp-server", "translate", *flags, TMPDIR=str(stack.folder)))


def time_plain_host(stack, server):
    for name, text in SKILL.items():
        (path := stack.folder / "words" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    daemon, host = stack.start_daemon(), stack.start_host(DCC_MCP_SKILL_PATHS=str(stack.folder / "words"))
    return time_http(stack, daemon, host.process, path=f"/mcp/{host.id}")


def time_plugin(stack, server):
    daemon, port = stack.start_daemon(), free_port()
    bridge = stack.spawn(BIN / "dcc-mcp-server", "bridge", "--ws-port", str(port))
    client = ROOT / "bridges/dcc_bridges/plugins/javascript/dcc-mcp.js"
    stack.spawn("node", "-e", PLUGIN, client, str(port))
    return time_http(stack, daemon, bridge, path=f"/mcp/{stack.join(bridge).id}")


def time_peer(stack, server, venv):
    """On its own port, with no audit, policy or validation. Its gateway finds none of a translated server's tools."""
    stack.env |= OFFLINE_PEER | {"DCC_MCP_REGISTRY_DIR": str(stack.folder / "registry")}
    flags = ["--stdio", shlex.join(server), "--port", str(stack.port), "--no-register", "--gateway-port", "0"]
    bridge = stack.spawn(venv / "bin" / "dcc-mcp-server", "translate", *flags)
    return time_http(stack, bridge)


def time_proxy(stack, server, venv):
    bridge = stack.spawn(venv / "bin" / "mcp-proxy", "--port", str(stack.port), "--log-level", "WARNING", *server)
    return time_http(stack, bridge)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--proxy", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    contenders = {
        "The server alone": [time_alone],
        "The floor: a bare aiohttp relay": [time_floor],
        "A plain Python host, no bridge": [time_plain_host],
        "A plug-in on Node": [time_plugin],
        "Ours, through the gateway": [time_ours],
        "Ours, direct": [time_direct],
    }
    if options.peer:
        contenders["dcc-mcp-core, direct"] = [time_peer, options.peer.absolute()]
    if options.proxy:
        contenders["mcp-proxy"] = [time_proxy, options.proxy.absolute()]
    best = {name: {} for name in contenders}
    for _, (name, (measure, *more)) in itertools.product(range(options.rounds), contenders.items()):
        with Stack() as stack:
            (stack.folder / "echo.py").write_text(SERVER)
            try:
                figures = measure(stack, [sys.executable, str(stack.folder / "echo.py")], *more)
            finally:
                for child in psutil.Process().children(recursive=True):
                    with suppress(psutil.Error):
                        child.kill()
        best[name] = {label: min(value, best[name].get(label, value)) for label, value in figures.items()}
    labels = list(best["Ours, through the gateway"])
    print(f"| | {' | '.join(labels)} |\n|---|{'--:|' * len(labels)}")
    for name, row in best.items():
        print(f"| {name} | {' | '.join(f'{row[label]:.2f}' if label in row else '' for label in labels)} |")


if __name__ == "__main__":
    main()
