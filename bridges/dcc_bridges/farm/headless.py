"""A headless Blender under the supervisor, which only its starter knows of."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dcc_bridges.farm.work import Json, Run
from dcc_bridges.setup.blender_libraries import start_failure
from dcc_bridges.web.client import GatewayClient
from dcc_bus.errors import BusError
from dcc_nodes.supervisor import launches, plans, processes, starting
from dcc_nodes.supervisor.launches import Recovery
from dcc_nodes.supervisor.plans import Command

DCC = "blender"
OWNER = "dcc-mcp-batch"
START_TIMEOUT_SECS = 180
STOP_TIMEOUT_SECS = 5
_HERE = Path(__file__).parent
_PACKAGES = ("dcc_bus", "dcc_skills", "dcc_capture", "dcc_nodes", "dcc_mcp_core", "zmq")


def command_for(run: Run) -> Command:
    """A project's own plan is a program that nobody has agreed to, so it is used only if it is named."""
    script, plan = str(_HERE / "blender_host.py"), Path(run.launch_plan or plans.installed_path(DCC))
    if run.launch_plan or os.path.lexists(plan):
        command = plans.resolve(DCC, Path(run.folder), given=plan, script=script)
        return command._replace(argv=[*command.argv, "--background", "--disable-autoexec"])
    if importlib.util.find_spec("bpy") is None:
        cures = "Run `dcc-mcp-cli setup`, give --launch-plan, or `dcc-mcp-cli components ensure blender --yes`"
        raise BusError("not-ready", f"There is no Blender to start. {cures} (on Python 3.11 or 3.13).")
    return Command(DCC, run.folder, [sys.executable, "-P", script], run.folder, None, "")


class Headless:
    def __init__(self, run: Run) -> None:
        """Return once the process exists."""
        self._command = command = command_for(run)
        self.instance_id = ""
        self._operation_id = starting.admit(command, run.session_id)
        # As its project, a folder of its own: `start-instance` then never takes it for the artist's.
        scratch = tempfile.mkdtemp(prefix="dcc-batch-")
        me = processes.identify(os.getpid())
        tether = [sys.executable, "-P", str(_HERE / "tether.py"), str(me.pid), me.birth, scratch]
        specs = filter(None, map(importlib.util.find_spec, _PACKAGES))
        variables = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), scratch) | {
            "DCC_MCP_RESERVED_FOR": f"batch {run.work.key}",
            "DCC_MCP_AUTOSTART": "0",
            "DCC_MCP_BATCH_IMPORTS": os.pathsep.join(str(Path(spec.origin or "").parent.parent) for spec in specs),
        }
        tethered = command._replace(argv=[*tether, *command.argv], project=scratch)
        starting.start(self._operation_id, tethered, OWNER, run.session_id, Recovery(), variables=variables)

    def wait_until_ready(self, ask: Callable[[str, str], Json]) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECS
        while time.monotonic() < deadline:
            launch = launches.read(self._operation_id)
            self.instance_id = launch.runs[-1].instance_id or ""
            if not launch.is_live:
                status, output = launch.runs[-1].exit_code or 0, "\n".join(self.log_tail())
                if not self._command.source:
                    raise start_failure(status, output)
                raise BusError("not-ready", f"Blender of {self._command.source} ended without joining.\n{output}")
            if self.instance_id and ask("GET", f"/v1/readyz?instance_id={self.instance_id}")["ready_instance_count"]:
                return
            time.sleep(0.03)
        raise BusError("timeout", f"Blender was not ready after {START_TIMEOUT_SECS} s.", log_tail=self.log_tail())

    def log_tail(self) -> list[str]:
        return launches.log_tail(self._operation_id)[-10:]

    def stop(self) -> None:
        """Through the gateway, for the audit; and whatever it says, since the process is ours."""
        if self.instance_id:
            with suppress(BusError, OSError):
                path = f"/v1/operations/{self._operation_id}/stop"
                GatewayClient.local(start=False).request("POST", path, {"force": True}, STOP_TIMEOUT_SECS)
        with suppress(BusError):
            with launches.editing(self._operation_id) as launch:
                launch.outcome = launch.outcome or "stopped"
            deadline = time.monotonic() + STOP_TIMEOUT_SECS
            while (left := launch.runs[-1].alive()) and time.monotonic() < deadline:
                processes.signal_end(left)  # Again and again: a tether that is starting may still ignore it.
                time.sleep(0.02)
            processes.signal_end([*launch.runs[-1].process.descendants(), *left], hard=True)
            shutil.rmtree(launch.project, ignore_errors=True)
