"""A real stack for tests: a daemon and hosts as processes, with a scratch home and a port of their own.

def test_something(stack):                 # A new stack. `shared` is one per module, with a host: shared.host.
    stack.start_daemon("--read-only")      # Optional: a host or a command starts one on demand.
    host = stack.start_host()              # Plain Python with tests/skills. Also start_blender(), start_script(code).
    host.call("probe__echo", text="a")     # The tool's output; raises unless the status is 200.
    status, body = stack.post("/v1/call", {"tool_slug": host.slug("probe__echo"), "arguments": {}})
    stack.cli("list")                      # A CompletedProcess.
"""

import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
SKILLS = ROOT / "tests" / "skills"
BIN = Path(sys.executable).parent
# Blender and FreeCAD have a Python of their own, which can import from this environment if the versions agree.
# Not through the .pth file: Blender reads one as ASCII, and a clone's path may have an accent.
_PACKAGES = [str(ROOT / folder) for folder in ("bus", "skills", "capture", "nodes", "bridges")]
_PACKAGES.append(sysconfig.get_path("purelib"))
ATTACH = f"import sys; sys.path += {_PACKAGES!a}; import dcc_mcp_core; handle = dcc_mcp_core.attach()"


@contextmanager
def display(size="1024x768", *flags):
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", f"{size}x24", "-nolisten", "tcp", "-noreset", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield ":" + server.stdout.readline().strip()
        finally:
            server.terminate()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(probe, what="the condition", seconds=30):
    """Return the probe's first true value."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError, http.client.HTTPException):
            if found := probe():
                return found
        time.sleep(0.02)
    raise TimeoutError(f"Waited {seconds} s for {what}")


def strict_json(text):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def is_gone(pid, wholly=False):
    """A process is a zombie once its first thread has ended, but its sockets stay open until the last has."""
    try:
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_ZOMBIE and not (wholly and process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return True


class Host:
    def __init__(self, stack, process, row):
        self.stack, self.process = stack, process
        self.id = row["instance_id"]
        self.prefix = f"{row['dcc_type']}.{self.id[:8]}."

    def slug(self, tool):
        return self.prefix + tool

    def post(self, tool, arguments=None, headers=None, **meta):
        """Return the status and body of a call."""
        return self.stack.post(
            "/v1/call", {"tool_slug": self.slug(tool), "arguments": arguments, "meta": meta}, headers
        )

    def call(self, tool, /, **arguments):
        status, body = self.post(tool, arguments)
        assert status == 200, body
        return body["output"]

    def row(self):
        return next((row for row in self.stack.instances() if row["instance_id"] == self.id), None)

    def wait_until(self, status):
        return wait_for(lambda: (row := self.row()) and row["status"] == status and row, f"the status {status}")


class Caller:
    """Calls a host's tools that answer with an envelope."""

    def __init__(self, host):
        self.host, self.stack = host, host.stack

    def output(self, tool, /, **arguments):
        status, body = self.host.post(tool, arguments)
        assert "output" in body, (status, body)
        return body["output"]

    def call(self, tool, /, **arguments):
        """Return the context of a call that must succeed."""
        output = self.output(tool, **arguments)
        assert output["success"], output
        return output["context"]

    def refusal(self, tool, /, **arguments):
        """Return the message of a call that must fail."""
        output = self.output(tool, **arguments)
        assert not output["success"], output
        return output["message"]


class Stack:
    def __init__(self, **env):
        self.folder = Path(tempfile.mkdtemp(prefix="dcc"))  # Short, for the sake of the socket's path.
        self.home = self.folder / ".dcc-mcp"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.processes = []
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("DCC_MCP_")}
        self.env |= {"HOME": str(self.folder), "DCC_MCP_HOME": str(self.home), "DCC_MCP_GATEWAY_PORT": str(self.port)}
        self.env |= {"DCC_MCP_SKILL_PATHS": str(SKILLS), "DCC_MCP_MARKETPLACE_NO_DEFAULT_SOURCES": "1", **env}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()
        for daemon in self.daemons():
            with suppress(psutil.Error):
                daemon.kill()
        for log in (self.folder / "output.log", *sorted((self.home / "daemon" / "logs").glob("*.log"))):
            if log.exists():  # Shown if the test failed.
                print(f"--- {log.name}\n{log.read_text(errors='replace')[-4000:]}", file=sys.stderr)
        shutil.rmtree(self.folder, ignore_errors=True)

    def daemons(self):
        """The detached daemons that this stack's processes started, which work in its own folder."""
        return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(self.home / "daemon")]

    def spawn(self, *command, **env):
        with (self.folder / "output.log").open("ab") as log:
            process = subprocess.Popen(command, env=self.env | env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.processes.append(process)
        return process

    def run(self, *command, input=None, timeout=60, **env):
        options = {"capture_output": True, "text": True, "cwd": self.folder}
        return subprocess.run(command, env=self.env | env, input=input, timeout=timeout, **options)

    def cli(self, *arguments, **options):
        return self.run(BIN / "dcc-mcp-cli", *arguments, **options)

    def answer(self, *arguments, status=0, **options):
        """Run a command, check its exit status, and return the JSON that it printed."""
        done = self.cli(*arguments, **options)
        assert done.returncode == status and "Traceback" not in done.stderr, done
        return strict_json(done.stdout)

    def start_daemon(self, *flags, **env):
        self.daemon = self.spawn(BIN / "dcc-mcp-server", "gateway", "--gateway-persist", *flags, **env)
        wait_for(lambda: self.endpoint()["pid"] == self.daemon.pid, "the daemon")
        return self.daemon

    def endpoint(self):
        return json.loads((self.home / "daemon" / "endpoint.json").read_text())

    def kill_daemon(self):
        pid = self.endpoint()["pid"]
        psutil.Process(pid).kill()
        wait_for(lambda: is_gone(pid, wholly=True), "the daemon's end")

    def start_host(self, *flags, app="python", **env):
        return self.join(self.spawn(BIN / "dcc-mcp-server", "serve", "--app", app, *flags, **env))

    def start_script(self, code, python=sys.executable, **env):
        return self.join(self.spawn(python, "-c", code, **env))

    def start_blender(self, **env):
        return self.start_script("import bpy, dcc_mcp_core; dcc_mcp_core.attach().serve_forever()", **env)

    def join(self, process):
        """Wait until the process is a host whose tools can be called."""

        def ready():
            assert process.poll() is None, "The host exited"
            rows = self.instances()
            return next((row for row in rows if row["pid"] == process.pid and row["dispatch"]["ready"]), None)

        return Host(self, process, wait_for(ready, "the host", 60))

    def connect(self, timeout=60):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)

    def request(self, verb, path, body=None, headers=None):
        """Return the status and the JSON body. A body of bytes is sent as it is."""
        connection = self.connect()
        try:
            payload = body if body is None or isinstance(body, bytes) else json.dumps(body)
            usual = {"Content-Type": "application/json"}
            if path.startswith("/v1/call"):
                usual["x-dcc-mcp-caller"] = "tests"  # One caller, for `undo`.
            connection.request(verb, path, payload, usual | (headers or {}))
            response = connection.getresponse()
            return response.status, strict_json(response.read() or b"null")
        finally:
            connection.close()

    def post(self, path, body, headers=None):
        return self.request("POST", path, body, headers)

    def get(self, path):
        status, body = self.request("GET", path)
        assert status == 200, body
        return body

    def instances(self):
        return self.get("/v1/instances")["instances"]
