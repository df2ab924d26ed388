"""Times every feature through every interface that has it, at two sizes, and prints a Markdown table.

    python tests/bench/wide.py [--peer VENV] [--peer-cli PROGRAM] [--only REGEX] [--seed N]

The host is headless Blender. At size 1 it has 30 made-up skills of 10 tools, and a batch is 2 edits, a mesh 5,000
points, a workflow 5 steps, a package 20 files, a catalog 500 entries, and the list of hosts 1 long. Size 10 has ten
times each. The words are drawn anew for each run, unless a seed is given. Each reply is checked, and each figure is the
median of at least 3 runs, or of all that fit in a quarter of a second. The first run is left out, unless it took over
a second: then it is the only one.

VENV holds dcc-mcp-core, dcc-mcp-blender and bpy; both products then have that adapter's skills too. PROGRAM is
dcc-mcp-core's command line, which is run only where loopback is the sole network:

    unshare -n sh -c 'ip link set lo up; python tests/bench/wide.py --peer VENV --peer-cli PROGRAM'

A cell is ours at both sizes in ms, then dcc-mcp-core's. What it did not answer rightly is listed on stderr.
"""

import argparse
import hashlib
import http.client
import io
import itertools
import json
import os
import random
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import psutil
import yaml

sys.path.pop(0)  # This folder has a `marketplace` too.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench.run import HERE, OFFLINE_PEER, mcp, poster, timed
from dcc_bus.client import Client
from harness import BIN, ROOT, Stack, wait_for
from marketplace.shop import write

SIZES = (1, 10)
INTERFACES = ("REST", "MCP", "stdio", "Bus", "CLI")
SECS_A_CELL = 0.25
IMPORTS = "import gc; gc.disable(); import typer, json, http.client; gc.freeze()"  # As the commands do it.


class Feature(NamedTuple):
    """The ways to ask for one thing. In each, `<n>` becomes a number that is new each time."""

    name: str
    expected: str
    params: dict | None = None
    rest: str = ""  # A verb and a path. A POST sends `params`.
    bus: str = ""  # The method that takes `params`.
    mcp: str | dict = ""  # The tool that takes `params`, or a whole request.
    cli: tuple = ()
    pinned: bool = False  # At the host's own address.
    before: Callable[[], object] = tuple  # Run before each request, and not timed.


class Inputs:
    """Made-up skills, a package and a catalog, from the words that the shipped tools are described in."""

    def __init__(self, folder, size, seed):
        text = " ".join(path.read_text("utf-8") for path in sorted(ROOT.glob("skills/*/library/**/tools.yaml")))
        self.words = re.findall("[a-z]{3,}", " ".join(re.findall("description: (.*)", text)))
        self.folder, self.size, self.random = folder, size, random.Random(seed)
        self.skills, self.package, self.shop = folder / "skills", folder / "kit", folder / "shop"
        for number in range(30 * size):
            write(self.skills / f"made-{number}", self.skill(f"made-{number}", 10))
        write(self.skills / "later", self.skill("later", 1, execution="async", timeout_hint_secs=60))
        self.job_tool = f"later__{next((self.skills / 'later' / 'scripts').iterdir()).stem}"
        write(self.package, self.skill("kit", 20 * size))

    def phrase(self, length, between=" "):
        return between.join(self.random.sample(self.words, length))

    def skill(self, name, count, **more):
        tools = [self.tool(f"{self.phrase(2, '_')}_{number}") | more for number in range(count)]
        own = {"dcc": "blender", "version": "1.0.0", "tools": "tools.yaml", "prompts": "prompts.yaml"}
        header = {"name": name, "description": self.phrase(20), "metadata": {"dcc-mcp": own}}
        prompt = {"name": f"ask-{name}", "description": self.phrase(8), "template": "Light it for {{mood}}."}
        script = "def main(**given):\n" + "".join(f"    # {self.phrase(10)}\n" for _ in range(20))
        return {
            "SKILL.md": f"---\n{yaml.safe_dump(header)}---\n# {name}\n\n{self.phrase(200)}\n",
            "tools.yaml": yaml.dump({"tools": tools}, Dumper=yaml.CSafeDumper),
            "prompts.yaml": yaml.safe_dump({"prompts": [prompt | {"arguments": [{"name": "mood"}]}]}),
            **{tool["source_file"]: script + "    return {'success': True, 'message': 'Done'}\n" for tool in tools},
        }

    def tool(self, name):
        fields = {self.phrase(2, "_"): {"type": "string", "description": self.phrase(8)} for _ in range(4)}
        facts = {"name": name, "description": self.phrase(15), "source_file": f"scripts/{name}.py", "affinity": "main"}
        return facts | {"input_schema": {"type": "object", "properties": fields}}

    def write_catalog(self, archive):
        source = {"type": "zip", "url": archive.as_uri(), "sha256": hashlib.sha256(archive.read_bytes()).hexdigest()}
        shared = {"version": "1.0.0", "dcc": ["blender"], "source": source, "minCoreVersion": "0.1.0"}
        shared |= {"maintainer": "Rigging", "category": "Skills", "policy": {"installation": "available"}}
        names = ["kit", *(f"{self.phrase(2, '-')}-{number}" for number in range(500 * self.size))]
        entries = [
            shared | {"name": name, "description": self.phrase(25), "tags": sorted(set(self.phrase(4).split()))}
            for name in names
        ]
        write(self.shop, {"marketplace.json": json.dumps({"name": "shop", "schemaVersion": "1", "skills": entries})})


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}


def live_features(inputs, row, post):
    """In an order in which each finds what it needs."""
    size, short, host = inputs.size, row["instance_id"][:8], {"instance_id": row["instance_id"]}
    on_host = ("--instance-id", row["instance_id"])

    def call(tool, **arguments):
        return {"tool_slug": f"blender.{short}.timing__{tool}", "arguments": arguments}

    def calling(name, expected, params):
        file = write(inputs.folder, {"arguments.json": json.dumps(params["arguments"])}) / "arguments.json"
        command = ("call", params["tool_slug"], "--json-file", str(file))
        return Feature(name, expected, params, "POST /v1/call", "call", "call", command)

    def simple(name, expected, method, params, *command, tool=""):
        return Feature(name, expected, params, f"POST /v1/{method}", method, tool, command)

    query = f"{inputs.phrase(2)} light <n>"
    yield simple("Search", "slug", "search", {"query": query, "limit": 10}, "search", "-q", query, tool="search")
    yield simple("Search skills", "made-", "search", {"query": "made <n>", "kind": "skill"}, tool="search")
    slug = call("weigh")["tool_slug"]
    yield simple("Describe", "vertices", "describe", {"tool_slug": slug}, "describe", slug, tool="describe")
    yield Feature("List skills", "total", {}, "POST /v1/list_skills")
    skill = {"skill_name": "made-1", **host}
    load = simple("Load a skill", "made", "load_skill", skill, "load-skill", "made-1", *on_host, tool="load_skill")
    yield load._replace(before=lambda: post("/v1/unload_skill", skill))
    unload = simple("Unload a skill", "unloaded", "unload_skill", skill)
    yield unload._replace(before=lambda: post("/v1/load_skill", skill))
    for number in range(3 * size):
        post("/v1/load_skill", {"skill_name": f"made-{number}", **host})
    yield Feature("List the gateway's tools", "load_skill", mcp=rpc("tools/list"))
    yield Feature("List a host's tools", "weigh", rest="GET /v1/skills", mcp=rpc("tools/list"), pinned=True)
    yield calling("Call", "hello", call("repeat", word="hello"))
    mesh = [[inputs.random.random(), 0.25, 1.5] for _ in range(5000 * size)]
    yield calling("Call with a mesh", f"got {len(mesh)}", call("weigh", vertices=mesh))
    yield calling("Call for a mesh", f"made {len(mesh)}", call("grid", size=len(mesh)))
    batch = {"calls": [call("nudge", x=x) for x in range(2 * size)]}
    yield simple("Batch", "at 1", "call_batch", batch, "call", "--batch", "--json", json.dumps(batch), tool="call")
    post("/v1/load_skill", {"skill_name": "later", **host})
    job = {"tool_slug": f"blender.{short}.{inputs.job_tool}", "arguments": {}}
    yield calling("Start a job", "job_id", job)
    yield Feature("Job, start to result", "Done", cli=("call", job["tool_slug"], "--wait"))
    if job_id := re.search(rb'job_id\\?": ?\\?"([^"\\]+)', post("/v1/call", job)):
        asked = {"job_id": job_id[1].decode()}
        yield calling("Job status", "completed", {"tool_slug": f"blender.{short}.jobs_get_status", "arguments": asked})
    yield Feature("List resources", "uri", {}, "GET /v1/resources", "resources", rpc("resources/list"))
    uri = {"uri": "gateway://instances"}
    route, request = f"GET /v1/resources/{quote(uri['uri'], safe='')}", rpc("resources/read", **uri)
    yield Feature("Read a resource", short, uri, route, "read_resource", request, ("read-resource", uri["uri"]))
    yield Feature("List prompts", "made", {}, "GET /v1/prompts", "prompts", rpc("prompts/list"))
    listed = json.loads(post("/mcp", rpc("prompts/list"))).get("result", {}).get("prompts", [])
    for name in [each["name"] for each in listed if "made" in each["name"]][:1]:
        prompt = {"name": name, "arguments": {"mood": "dusk"}}
        route = f"GET /v1/prompts/{name}?args={quote(json.dumps(prompt['arguments']))}"
        request, command = rpc("prompts/get", **prompt), ("prompt", name, "mood=dusk")
        yield Feature("Get a prompt", "for dusk", prompt, route, "prompt", request, command)
    steps = [{"id": f"s{x}", "tool": "timing__nudge", "args": {"x": x}} for x in range(5 * size)]
    flow = {"spec": {"name": "nudges", "steps": steps}}
    file = write(inputs.folder, {"flow.yaml": json.dumps(flow["spec"])}) / "flow.yaml"
    request = mcp("call", {"tool_slug": f"blender.{short}.workflows_run", "arguments": flow | {"wait_secs": 20}})
    yield Feature(
        "Workflow", "at 4", flow, "POST /v1/workflows", "run_workflow", request, ("workflow", "run", str(file))
    )
    stats = Feature("Stats", "total_calls", {}, "GET /v1/debug/stats", "stats", cli=("stats",))
    yield stats._replace(before=lambda: post("/v1/call", call("repeat", word="counted")))
    yield Feature("Latest calls", "request_id", {"limit": 50}, "GET /v1/debug/calls?limit=50", "audit")
    report = {"tool_name": "bake", "intent": "Bake <n>", "blocker": inputs.phrase(10 * size), "severity": "blocked"}
    flags = [word for name, value in report.items() for word in (f"--{name.replace('_', '-')}", value)]
    yield Feature("Feedback", "feedback_id", report, "POST /v1/feedback", cli=("feedback", *flags))
    yield Feature("List feedback", "Bake", rest="GET /v1/debug/feedback", cli=("feedback", "list"))
    yield Feature("Health", "ok", {}, "GET /v1/healthz", "health", cli=("health",))
    yield Feature("Readiness", short, {}, "GET /v1/readyz", "ready", cli=("wait-ready", *on_host))
    yield Feature("Context", short, rest="GET /v1/context")
    yield Feature("OpenAPI", "/v1/call", rest="GET /v1/openapi.json")
    yield simple("Reload skills", short, "reload_skills", {}, "reload-skills")
    yield Feature("Smoke check", "tools", cli=("smoke",))
    yield Feature("Doctor", "gateway", cli=("doctor",))


def offline_features(inputs):
    archive, source = inputs.folder / "kit.zip", ("--source", str(inputs.shop / "marketplace.json"))
    yield Feature("Version", "dcc-mcp-cli", cli=("--version",))
    yield Feature("Lint", "errors", cli=("lint", str(inputs.skills)))
    packed = str(inputs.folder / "kit-<n>.zip")
    yield Feature("Marketplace pack", "sha256", cli=("marketplace", "pack", str(inputs.package), "--out", packed))
    for made in list(inputs.folder.glob("kit-*.zip"))[:1]:
        inputs.write_catalog(made.rename(archive))
        query = ("-q", f"{inputs.phrase(2)} light", "--limit", "10")
        search = Feature("Marketplace search", "description", cli=("marketplace", "search", *query, *source))
        yield search._replace(name="Marketplace search, new catalog", before=lambda: inputs.write_catalog(archive))
        yield search
        install = ("marketplace", "install", "kit", "--dcc", "blender", "--force", "--reload", *source)
        yield Feature("Marketplace install", "1.0.0", cli=install)


class Product:
    """A running stack, and a way to put a feature's request through each interface."""

    def __init__(self, stack, cli, ends):
        self.stack, self.cli, self.ends, self.row, self.bus, self.stdio = stack, cli, ends, None, None, {}

    def start(self):
        self.stack.start_daemon()
        self.row = self.stack.start_blender().row()
        os.environ["DCC_MCP_HOME"] = str(self.stack.home)
        self.bus = self.ends.enter_context(Client())
        for pinned, flags in ((False, ()), (True, ("--instance-id", self.row["instance_id"]))):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": self.stack.env}
            self.stdio[pinned] = subprocess.Popen([BIN / "dcc-mcp-server", "stdio", *flags], **pipes)

    def add_host(self):
        self.stack.spawn(BIN / "dcc-mcp-server", "serve", "--app", "python", DCC_MCP_SKILL_PATHS="")

    def ways(self, feature):
        request = mcp(feature.mcp, feature.params) if isinstance(feature.mcp, str) else feature.mcp
        address = urlsplit(self.row["mcp_url"] if feature.pinned else f"{self.stack.url}/mcp")
        if feature.rest:
            verb, path = feature.rest.split()
            base = address.path if address.path != "/mcp" else ""
            yield "REST", over_http(address.port, verb, base + path, feature.params if verb == "POST" else None)
        if feature.mcp:
            yield "MCP", over_http(address.port, "POST", address.path, request)
        if feature.mcp and self.stdio:
            yield "stdio", over_pipes(self.stdio[feature.pinned], request)
        if feature.bus and self.bus:
            varies = "<n>" in (text := json.dumps(feature.params))
            yield "Bus", lambda n: self.ask(feature.bus, json.loads(fill(text, n)) if varies else feature.params)
        if feature.cli and self.cli:
            yield "CLI", lambda n: self.command(*(fill(word, n) for word in feature.cli))

    def ask(self, method, params):
        answer = self.bus.request(method, params)
        if method == "run_workflow":
            return self.bus.request("workflow", {"workflow_id": answer["workflow_id"], "wait_secs": 20})
        return answer

    def command(self, *words):
        done = self.stack.run(self.cli, *(() if words == ("--version",) else ("--output", "json")), *words)
        assert done.returncode == 0 or words[0] == "doctor", (done.stdout + done.stderr)[-300:]
        return done.stdout


class Peer(Product):
    def __init__(self, stack, cli, ends, venv):
        super().__init__(stack, cli, ends)
        self.commands = venv / "bin"
        stack.env |= OFFLINE_PEER | {"PATH": f"{self.commands}{os.pathsep}{os.defpath}"}
        stack.env |= {"DCC_MCP_REGISTRY_DIR": str(stack.folder / "registry")}
        if cli:  # Where its commands look for the gateway. The namespace leaves the port free.
            stack.port, stack.url = 9765, "http://127.0.0.1:9765"
            stack.env["DCC_MCP_GATEWAY_PORT"] = "9765"

    def start(self):
        stack, code = self.stack, "import bpy; from dcc_mcp_blender.blender_bootstrap import main; main()"
        with socket.socket() as probe:  # The last stack's closed connections hold the port for a minute.
            wait_for(lambda: probe.bind(("127.0.0.1", stack.port)) is None, "the port", 70)
        stack.spawn(self.commands / "dcc-mcp-server", "gateway", "--port", str(stack.port), "--gateway-persist")
        wait_for(lambda: stack.get("/v1/healthz"))
        stack.spawn(self.commands / "python", "-c", code)
        (self.row,) = wait_for(stack.instances, seconds=90)

    def add_host(self):
        flags = ("--app", "python", "--no-bridge")
        self.stack.spawn(self.commands / "dcc-mcp-server", "serve", *flags, DCC_MCP_SKILL_PATHS="")


def fill(text, number):
    return text.replace("<n>", str(number))


def over_http(port, verb, path, body):
    connection, text = http.client.HTTPConnection("127.0.0.1", port, timeout=60), json.dumps(body)
    is_list = bool(body) and body.get("method", "").endswith("/list")
    accept = "application/json, text/event-stream" if body and "jsonrpc" in body else "application/json"

    def exchange(verb, path, payload=None):
        connection.request(verb, path, payload, {"Content-Type": "application/json", "Accept": accept})
        response = connection.getresponse()
        reply = response.read()
        assert response.status < 300 and b'"isError":true' not in reply[-100:], (response.status, reply[:300])
        return reply

    def send(number):
        replies = [exchange(verb, path, None if body is None else fill(text, number).encode())]
        if path == "/v1/workflows":
            return exchange("GET", f"{path}/{json.loads(replies[0])['workflow_id']}?wait_secs=20")
        while is_list and (cursor := re.search(rb'"nextCursor":"([^"]+)', replies[-1])):
            replies.append(exchange(verb, path, json.dumps(body | {"params": {"cursor": cursor[1].decode()}}).encode()))
        return b"".join(replies)

    return send


def over_pipes(process, request):
    text = json.dumps(request) + "\n"

    def send(number):
        process.stdin.write(fill(text, number).encode())
        process.stdin.flush()
        return process.stdout.readline()

    return send


def median(action, feature):
    def run():
        feature.before()
        return timed(action, feature.expected, 1)

    if (first := run()) > 1000:
        return first
    times, until = [], time.monotonic() + SECS_A_CELL
    while len(times) < 3 or (time.monotonic() < until and len(times) < 200):
        times.append(run())
    return statistics.median(times)


def all_features(product, inputs):
    post = poster(product.stack.port)
    load = {"skill_name": "timing", "instance_id": product.row["instance_id"]}
    wait_for(lambda: b"registered_tools" in post("/v1/load_skill", load))
    wait_for(lambda: b"made" in post("/v1/search", {"query": "made", "kind": "skill"}))
    yield from live_features(inputs, product.row, lambda *request: poster(product.stack.port)(*request))
    yield from offline_features(inputs)
    for _ in range(inputs.size - 1):
        product.add_host()
    wait_for(lambda: len(product.stack.instances()) == inputs.size, "the hosts", 60)
    time.sleep(1)
    request = rpc("resources/read", uri="gateway://instances")
    yield Feature("List instances", load["instance_id"][:8], {}, "GET /v1/instances", "instances", request, ("list",))


def measure(product, inputs, only):
    product.start()
    for feature in all_features(product, inputs):
        for interface, action in product.ways(feature):
            if re.search(only, f"{feature.name} {interface}"):
                try:
                    yield feature.name, interface, median(action, feature)
                except Exception as error:
                    who = "dcc-mcp-core" if isinstance(product, Peer) else "OURS"
                    print(f"{who}, {feature.name}, {interface}: {str(error)[:200]!r}", file=sys.__stderr__)


def time_floors():
    """What no change to the product would save, and a call that has to start the daemon."""
    with redirect_stderr(io.StringIO()), Stack() as stack:
        call = ("call", "probe__echo", "--json", '{"text": "hello"}')
        stack.start_host()
        commands = {
            "A bare Python": (sys.executable, "-c", "pass"),
            "Importing typer and http.client": (sys.executable, "-c", IMPORTS),
            "A CLI call": (BIN / "dcc-mcp-cli", *call),
        }
        times = {label: [] for label in commands}
        for _, (label, command) in itertools.product(range(15), commands.items()):
            times[label].append(timed(lambda _, words=command: stack.run(*words), "returncode=0", 1))
        figures = {label: statistics.median(each) for label, each in times.items()}
        send, began = over_http(stack.port, "GET", "/v1/healthz", None), time.process_time()
        timed(send, "ok", 1000)
        figures["This client's own CPU for an HTTP request"] = time.process_time() - began
        cold = []
        for _ in range(3):
            stack.cli("gateway", "daemon", "stop")
            cold.append(timed(lambda _: stack.cli(*call).stdout, "hello", 1))
    return figures | {"A CLI call that starts the daemon, while a host waits": statistics.median(cold)}


def shown(ms):
    return f"{ms:.{2 if ms < 1 else 1 if ms < 10 else 0}f}"


def cell(figures, name, interface):
    def both(product):
        found = (figures.get((name, interface, product, size)) for size in SIZES)
        return ", ".join("-" if ms is None else shown(ms) for ms in found)

    return " / ".join(text for text in map(both, ("ours", "peer")) if text != "-, -")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--peer-cli", type=Path)
    parser.add_argument("--only", default="", help="Rows whose feature and interface match, as in 'Search CLI'.")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    if options.peer_cli and [name for _, name in socket.if_nameindex()] != ["lo"]:
        parser.error("--peer-cli needs a network namespace that has only loopback.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    adapter = list(options.peer.glob("lib/*/*/dcc_mcp_blender/skills")) if options.peer else []
    figures = {}
    for size in SIZES:
        for name in ("ours", "peer") if options.peer else ("ours",):
            with redirect_stderr(io.StringIO()), Stack() as stack, ExitStack() as ends:  # A stack prints its logs.
                inputs = Inputs(stack.folder / "inputs", size, options.seed)
                paths = [HERE / "skills", inputs.skills, *(adapter if name == "ours" else ())]
                stack.env["DCC_MCP_SKILL_PATHS"] = os.pathsep.join(map(str, paths))
                if name == "ours":
                    product = Product(stack, BIN / "dcc-mcp-cli", ends)
                else:
                    product = Peer(stack, options.peer_cli, ends, options.peer.absolute())
                try:
                    for feature, interface, ms in measure(product, inputs, options.only):
                        figures[feature, interface, name, size] = ms
                finally:
                    for child in psutil.Process().children(recursive=True):
                        with suppress(psutil.Error):
                            child.kill()
    print(f"| Feature | {' | '.join(INTERFACES)} |\n|---|{'--:|' * len(INTERFACES)}")
    for name in dict.fromkeys(key[0] for key in figures):
        print(f"| {name} | {' | '.join(cell(figures, name, interface) for interface in INTERFACES)} |")
    print(f"\n| Seed {options.seed} | ms |\n|---|--:|")
    for label, ms in time_floors().items():
        print(f"| {label} | {shown(ms)} |")


if __name__ == "__main__":
    main()
