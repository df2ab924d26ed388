"""A real daemon and host for an author's tests or the demo, apart from those that the user works with."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from dcc_bridges.web.client import GatewayClient
from dcc_bus.errors import BusError

START_TIMEOUT_SECS = 180  # Blender's first import reads most of a gigabyte.

# Comes first in both processes, so that they end and clear up even if this one is killed.
_FOLLOW = """\
import os, psutil, shutil, threading
def follow(parent=psutil.Process({pid})):
    parent.wait()
    shutil.rmtree({folder!a}, ignore_errors=True)
    os._exit(1)
threading.Thread(target=follow, daemon=True).start()
"""
_DAEMON = "from dcc_bridges.cli.server import main; main()"
_HOST = """\
import sys
from dcc_nodes.host.attach import attach
if sys.argv[1] == "blender":
    import bpy
attach(sys.argv[1], skill_paths=sys.argv[2:], start_daemon=False).serve_forever()
"""


class SkillHost:
    def __init__(self, gateway: GatewayClient) -> None:
        self.gateway = gateway

    def call(self, tool: str, /, **arguments: Any) -> Any:
        """Return the tool's output, waiting for it if it is a job. Raise `BusError` if the call is refused."""
        request = {"tool_slug": tool, "arguments": arguments, "meta": {"wait_for_terminal": True}}
        return self.gateway.request("POST", "/v1/call", request, timeout=None)["output"]

    def load(self, skill: str) -> dict[str, Any]:
        return self.gateway.request("POST", "/v1/load_skill", {"skill_name": skill}, timeout=None)


@contextmanager
def running(
    paths: Iterable[str | os.PathLike[str]], app: str, output: IO[bytes] | None = None, scratch: str | None = None
) -> Iterator[SkillHost]:
    """Raise `BusError` if a path is no folder, or a skill cannot be read whole.

    Without `output` the processes print where this one does, so pytest shows that with a failure.
    `scratch` is a temporary folder of the caller's to work in. It is removed if this process is killed.
    """
    roots = [os.path.abspath(path) for path in paths]
    for root in roots:
        if not os.path.isdir(root):
            raise BusError("not-found", f"The skill path {root} is not a folder.")
    with ExitStack() as cleanup:
        folder = scratch or cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="dcc-", ignore_cleanup_errors=True)
        )
        home, follow = Path(folder), _FOLLOW.format(pid=os.getpid(), folder=folder)
        env = {name: value for name, value in os.environ.items() if not name.startswith("DCC_MCP_")}
        env |= {"DCC_MCP_HOME": str(home), "DCC_MCP_GATEWAY_PORT": "0", "DCC_MCP_DISABLE_DEFAULT_SKILL_PATHS": "1"}

        def start(what: str, code: str, arguments: list[str], probe: Callable[[], Any]) -> Any:
            command = [sys.executable, "-P", "-c", follow + code, *arguments]
            process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
            cleanup.callback(_end, process)
            return _wait_for(what, process, probe)

        endpoint = start(
            "daemon",
            _DAEMON,
            ["gateway", "--gateway-persist"],
            lambda: json.loads((home / "daemon" / "endpoint.json").read_bytes()),
        )
        gateway = GatewayClient(endpoint["url"], endpoint["token"])

        def ready() -> list[dict[str, Any]]:
            return [row for row in gateway.request("GET", "/v1/instances")["instances"] if row["dispatch"]["ready"]]

        [row] = start(f"{app} host", _HOST, [app, *roots], ready)
        if row["skill_problems"]:
            raise BusError("bad-request", "A skill cannot be read:\n" + "\n".join(row["skill_problems"]))
        yield SkillHost(gateway)


def _wait_for(what: str, process: subprocess.Popen[bytes], probe: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + START_TIMEOUT_SECS
    while process.poll() is None:
        with suppress(FileNotFoundError):
            if found := probe():
                return found
        if time.monotonic() > deadline:
            raise BusError("timeout", f"The {what} was not ready after {START_TIMEOUT_SECS} s.")
        time.sleep(0.02)
    message = f"The {what} exited with status {process.returncode}. Its output says why."
    raise BusError("not-ready", message, process=what, status=process.returncode)


def _end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(5)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
