"""A headless Blender with a daemon of its own, both of which leave nothing behind."""

import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dcc_bridges.daemon import control
from dcc_bridges.setup.blender_libraries import start_failure
from dcc_bridges.web.client import GatewayClient
from dcc_bus import launch
from dcc_bus.errors import BusError

HOST_CODE = "import bpy, dcc_mcp_core; dcc_mcp_core.attach().serve_forever()"
START_TIMEOUT_SECS = 180  # The first import reads most of a gigabyte.


_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def require_bpy() -> None:
    if importlib.util.find_spec("bpy") is None:
        raise BusError(
            "not-ready",
            "The demo needs Blender as a Python module (bpy), which the `blender` extra installs. bpy 4.5 needs "
            "Python 3.11 and bpy 5.1 needs 3.13; there is none for 3.12. "
            f"This is Python {sys.version_info.major}.{sys.version_info.minor}. On one of those, run:\n"
            "  dcc-mcp-cli components ensure blender --yes\n"
            "Or, in a clone of the project:\n"
            "  uv run --python 3.11 --extra blender dcc-mcp-cli demo",
        )


@contextmanager
def scratch_blender() -> Iterator[GatewayClient]:
    """Give a client for the daemon, once Blender is ready. This process's environment then points at them."""
    interrupt_once()
    with ExitStack() as cleanup:
        try:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dcc-demo-")))
            _isolate(folder)
            cleanup.callback(control.stop)  # Blender starts another daemon if the first one dies.
            daemon = launch.spawn_daemon({})
            cleanup.callback(_end, daemon)
            log = folder / "blender.log"
            with log.open("wb") as output:
                blender = subprocess.Popen(
                    [sys.executable, "-c", HOST_CODE],
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                )
            cleanup.callback(_end, blender)
            yield _when_ready(daemon, blender, log)
        finally:
            ignore_signals()


def interrupt_once() -> None:
    """Take the first request to end for a Ctrl+C."""
    for number in _ENDING_SIGNALS:
        signal.signal(number, _interrupt)


def _interrupt(*_: object) -> None:
    ignore_signals()  # A second Ctrl+C must not cut the clean-up short.
    raise KeyboardInterrupt


def ignore_signals() -> None:
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _isolate(folder: Path) -> None:
    for name in [name for name in os.environ if name.startswith(("DCC_MCP_", "BLENDER_USER_"))]:
        del os.environ[name]
    os.environ.update(DCC_MCP_HOME=str(folder), DCC_MCP_GATEWAY_PORT="0")
    scratch = ("TMPDIR", "TEMP", "TMP", "XDG_CACHE_HOME", "BLENDER_USER_RESOURCES")
    os.environ.update(dict.fromkeys(scratch, str(folder)))


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()


def _when_ready(daemon: "subprocess.Popen[bytes]", blender: "subprocess.Popen[bytes]", log: Path) -> GatewayClient:
    deadline = time.monotonic() + START_TIMEOUT_SECS
    while time.monotonic() < deadline:
        if blender.poll() is not None:
            raise start_failure(blender.returncode, log.read_text(encoding="utf-8", errors="replace"))
        if launch.running_endpoint():
            gateway = GatewayClient.local(start=False)
            if gateway.request("GET", "/v1/readyz")["ready_instance_count"]:
                return gateway
        elif daemon.poll():
            raise launch.start_failure()
        time.sleep(0.05)
    raise BusError("timeout", f"Blender was not ready after {START_TIMEOUT_SECS} s.")
