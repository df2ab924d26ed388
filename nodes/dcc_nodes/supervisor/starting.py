"""Starts a launch from the caller's own process, which alone has the user's environment."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from dcc_bus import enrolment
from dcc_bus import launch as daemon
from dcc_bus.client import Client
from dcc_bus.errors import BusError
from dcc_bus.home import home_dir
from dcc_nodes.supervisor import launches, watching
from dcc_nodes.supervisor.launches import Json, Launch, Recovery
from dcc_nodes.supervisor.plans import Blocked, Command

SPAWN_TIMEOUT_SECS = 60


def ask_gateway(method: str, **params: Any) -> Json:
    daemon.ensure_daemon()
    with Client() as client:
        return client.request(method, params)


def admit(command: Command, session: str | None = None, request_id: str | None = None) -> str:
    """Have the gateway apply its policy and audit. Return the operation's id: the first, for a repeated request id."""
    enrolment.refuse_if_joined(
        "a DCC would join it, unsupervised. Start the DCC yourself, or use another DCC_MCP_HOME."
    )
    facts = {"dcc_type": command.dcc_type, "project": command.project, "executable": command.argv[0]}
    meta = {"request_id": request_id, "agent_context": {"session_id": session}}
    return str(ask_gateway("admit_launch", **facts, meta=meta)["operation_id"])


def earlier(operation_id: str) -> Launch | None:
    with suppress(BusError):
        return launches.read(operation_id)
    return None


def start(
    operation_id: str,
    command: Command,
    owner: str,
    session: str | None,
    recovery: Recovery,
    request_id: str | None = None,
    variables: Mapping[str, str] = {},
) -> Launch:
    """Return once the process exists, which is long before it is ready."""
    dcc, project = command.dcc_type, command.project
    ours = {"START_OPERATION_ID": operation_id, "START_PROJECT": project, "START_DCC_TYPE": dcc, "HOME": home_dir()}
    environment = {**os.environ, **variables, **{f"DCC_MCP_{name}": str(value) for name, value in ours.items()}}
    what = dcc, project, command.cwd, command.version
    launches.create(Launch(operation_id, *what, owner, session or operation_id, time.time(), recovery, request_id))
    supervisor = watching.spawn(operation_id, watching.Order(command.argv, environment))
    deadline = time.monotonic() + SPAWN_TIMEOUT_SECS
    while True:
        is_over = supervisor.returncode is not None or time.monotonic() > deadline
        with launches.editing(operation_id) as launch:
            if launch.runs:
                return launch
            if is_over and launch.outcome is None:
                cause = " ".join(launches.log_tail(operation_id)[-1:])
                launch.outcome, launch.problem = "failed", f"its supervisor did not start. {cause}"
                watching.note_failure(launch, "launch_failed", launch.problem)
        if launch.outcome is not None:
            raise Blocked("launch_failed", f"{command.argv[0]} was not run: {launch.problem or launch.outcome}")
        time.sleep(0.01)
