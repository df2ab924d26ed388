"""A headless Blender with a daemon of its own, both of which leave nothing behind."""

import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dcc_bridges import skill_host
from dcc_bridges.cli.signals import ignore_signals, interrupt_once
from dcc_bridges.setup.blender_libraries import start_failure
from dcc_bridges.web.client import GatewayClient
from dcc_bus.errors import BusError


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
    """Give a client for the daemon, once Blender is ready."""
    interrupt_once()
    with ExitStack() as cleanup:
        try:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dcc-demo-"))
            _isolate(folder)
            log = Path(folder, "output.log")
            log_file = cleanup.enter_context(log.open("ab"))
            try:
                host = cleanup.enter_context(skill_host.running([], "blender", log_file, folder))
            except BusError as error:
                output = log.read_text(encoding="utf-8", errors="replace")
                if error.details.get("process") == "blender host":
                    raise start_failure(error.details["status"], output) from None
                raise BusError(error.kind, f"{error.message}\n{output.strip()[-2000:]}") from None
            yield host.gateway
        finally:
            ignore_signals()


def _isolate(folder: str) -> None:
    """Blender neither reads the user's preferences nor leaves files behind."""
    for name in [name for name in os.environ if name.startswith("BLENDER_USER_")]:
        del os.environ[name]
    os.environ.update(dict.fromkeys(("TMPDIR", "TEMP", "TMP", "XDG_CACHE_HOME", "BLENDER_USER_RESOURCES"), folder))
