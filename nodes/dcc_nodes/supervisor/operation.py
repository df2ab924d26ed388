"""`start-instance`: find the host of a project or launch one, wait for it, and say what stands in the way."""

from __future__ import annotations

import os
import shlex
import signal
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from dcc_bus import launch as daemon
from dcc_bus.client import Client
from dcc_bus.errors import BusError
from dcc_bus.home import home_dir
from dcc_nodes import masking
from dcc_nodes.supervisor import launches, plans, starting, watching
from dcc_nodes.supervisor.launches import Json, Launch, Recovery
from dcc_nodes.supervisor.plans import Blocked, Command

POLL_SECS = 0.1
HOOK_FAILED = "DCC MCP did not start"  # What the start-up hooks print.
HOST_PROGRESS = ("compiling", "importing", "domain_reload", "play_mode")
HOST_BLOCKS = {
    "restart_required": "The application must be restarted",
    "project_lock": "Another process has locked the project",
    "modal_dialog": "A dialog is waiting for an answer",
}
RETRYABLE = ("timeout", "cancelled", "project_lock", "modal_dialog")


@dataclass
class Request:
    dcc_type: str
    project: str
    launch_plan: Path | None = None
    registry_dir: Path | None = None
    version: str | None = None
    instance_id: str | None = None
    required: list[str] | None = None  # The readiness to wait for. None: do not wait.
    timeout_secs: float = 300
    dry_run: bool = False
    authorized: bool = False
    owner: str = ""
    session: str | None = None
    recovery: Recovery = field(default_factory=Recovery)
    request_id: str | None = None


@dataclass
class Claim:
    """What has the project: a launch, a host on the bus, or both."""

    launch: Launch | None = None
    row: Json | None = None

    def brief(self) -> Json:
        row, launch = self.row or {}, self.launch
        pid = row.get("pid") or (launch.runs[-1].process.pid if launch and launch.runs else None)
        return {"instance_id": row.get("instance_id"), "pid": pid, "operation_id": launch and launch.operation_id}


class Operation:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._dcc = plans.dcc_name(request.dcc_type)
        self._id = str(uuid.uuid4())  # Unless it launches, this id owns nothing.
        self._project = request.project
        self._command: Command | None = None
        self._claim = Claim()
        self._stage = "resolve"
        self._launched = self._reused = self._owned = self._interrupted = False
        self._diagnostics: Json = {}
        self._client = Client(start_daemon=False)

    def run(self) -> Json:
        """Return the report. Only a refusal by the gateway, or a fault of the disk, is raised."""
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._interrupt)
        try:
            return self._report("none", self._carry_out())
        except Blocked as block:
            if self._launched and self._claim.launch and block.kind in ("adapter_bootstrap", "timeout"):
                watching.note_failure(self._claim.launch, block.kind, block.message)  # The supervisor notes the rest.
            return self._report(block.kind, block.message)
        except KeyboardInterrupt:
            return self._report("cancelled", "Interrupted. An application that was launched goes on.")
        finally:
            self._client.close()

    def _interrupt(self, *_: object) -> None:
        """Python drops an exception that lands in a finaliser, and each look at a launch runs that of a file lock."""
        self._interrupted = True
        raise KeyboardInterrupt

    def _carry_out(self) -> str:
        request, deadline = self._request, time.monotonic() + self._request.timeout_secs
        root = plans.project_root(request.project)
        self._project = str(root)
        self._command = command = plans.resolve(
            request.dcc_type, root, request.version, request.launch_plan, request.registry_dir
        )
        if request.dry_run:
            found = (home_dir() / "daemon").exists() and self._converge()
            return f"This is only the plan. It would {'reuse a running' if found else 'launch'} {self._dcc}."
        with FileLock(launches.root() / "start.lock"):  # Of two requests at once, the second finds the first's launch.
            if not self._converge():
                self._launch(command)
        self._stage = "registration"
        while not self._interrupted:
            lacking = self._look()
            if request.required is None:
                return f"{'Launched' if self._launched else 'Found'} {self._dcc}. It may not be ready yet."
            if not lacking:
                self._stage = "terminal"
                return f"{self._dcc} is ready."
            self._stage = "readiness" if self._claim.row else "registration"
            if time.monotonic() > deadline:
                cause = f"It lacks {', '.join(lacking)}" if self._claim.row else "It has not joined the bus"
                raise Blocked("timeout", f"{self._dcc} was not ready in {request.timeout_secs:g} s. {cause}.")
            time.sleep(POLL_SECS)
        raise KeyboardInterrupt

    def _rows(self) -> list[Json]:
        if not daemon.running_endpoint():
            return []
        return list(self._client.request("instances", {"dcc_type": self._dcc})["instances"])

    def _converge(self) -> bool:
        request, rows = self._request, {row["instance_id"]: row for row in self._rows()}
        live = [each for each in launches.every() if each.dcc_type == self._dcc and each.is_live]
        everything = [Claim(each, rows.pop(_instance_of(each), None)) for each in live]
        everything += [Claim(None, row) for row in rows.values()]
        claims, others = [], []
        for claim in everything:
            project = _project_of(claim)
            if project and os.path.normcase(project) == os.path.normcase(self._project):
                claims.append(claim)
            elif project:
                others.append(claim.brief() | {"project": project})
        self._diagnostics["other_project_instances"] = others
        self._diagnostics["candidates"] = [claim.brief() for claim in claims]
        if request.instance_id:
            prefix = request.instance_id.lower()
            claims = [claim for claim in claims if claim.row and claim.row["instance_id"].startswith(prefix)]
            if not claims:
                raise Blocked("ambiguous_reuse", f"No {self._dcc} with this project has the id {prefix!r}.")
        if len(claims) > 1:
            raise Blocked("ambiguous_reuse", f"{len(claims)} instances have this project. Give --instance-id.")
        if not claims:
            return False
        self._claim = claim = claims[0]
        running = claim.launch.version if claim.launch else (claim.row or {}).get("version")
        if request.version and not f"{running}.".startswith(f"{request.version}."):
            raise Blocked("version_mismatch", f"The project is open in version {running}, not {request.version}.")
        if claim.launch is not None and _is_repeat(request, claim.launch):
            self._id, self._owned = claim.launch.operation_id, True
        else:
            self._reused = not request.dry_run
        return True

    def _launch(self, command: Command) -> None:
        request, self._stage = self._request, "authorization"
        if not request.authorized:
            raise Blocked("authorization_required", f"Nothing was launched. Running {command.argv[0]} needs --yes.")
        self._id = starting.admit(command, request.session, request.request_id)
        self._stage, self._owned = "launch", True
        self._claim = Claim(starting.earlier(self._id))
        if self._claim.launch is None:
            terms = request.owner, request.session, request.recovery, request.request_id
            self._claim = Claim(starting.start(self._id, command, *terms))
            self._launched = True

    def _look(self) -> list[str]:
        """Bring the claim up to date, and return the readiness that it lacks."""
        claim = self._claim
        if claim.launch is not None:
            claim.launch = launches.read(claim.launch.operation_id)
        wanted = _instance_of(claim.launch) if claim.launch else claim.brief()["instance_id"]
        rows = []
        with suppress(BusError):  # The daemon may be restarting.
            rows = self._rows()
        found = next((row for row in rows if row["instance_id"] == wanted), None)
        if claim.launch is not None:
            claim.row = found
            _check_process(claim.launch, has_joined=found is not None)
        if found is not None:
            claim.row = found
            check_metadata(found["metadata"])
        return [bit for bit in self._request.required or () if not (found and found["readiness"].get(bit))]

    def _report(self, state: str, message: str) -> Json:
        command, launch, row = self._command, self._claim.launch, self._claim.row or {}
        metadata = row.get("metadata", {})
        return {
            "schema_version": 1,
            "success": state == "none",
            "message": message,
            "operation_id": self._id,
            "converged_on_operation_id": launch.operation_id if launch and self._reused else None,
            "dcc_type": self._dcc,
            "project": self._project,
            "launch_plan": command and command.source,
            "executable": command and command.argv[0],
            "command_line": command and masking.mask_text(shlex.join(command.argv), plans.MAX_PLAN_BYTES),
            "version": command and command.version,
            "dry_run": self._request.dry_run,
            "launched": self._launched,
            "reused": self._reused,
            "owned": self._owned,
            "owner": launch and launch.owner,
            "session": launch and launch.session,
            "ready": self._stage == "terminal",
            "pid": self._claim.brief()["pid"],
            "window_handle": metadata.get("window_handle"),
            "instance_id": row.get("instance_id"),
            "mcp_url": row.get("mcp_url"),
            "readyz_url": f"{row['mcp_url']}/v1/readyz" if row else None,
            "dispatch_state": row["dispatch"]["status"] if row else None,
            "host_progress": {name: metadata[name] for name in HOST_PROGRESS if name in metadata},
            "stage": self._stage,
            "timeout_stage": self._stage if state == "timeout" else None,
            "blocking_state": state,
            "retryable": state in RETRYABLE,
            "diagnostics": self._diagnostics | (launch.diagnostics() if launch else {}),
        }


def _is_repeat(request: Request, launch: Launch) -> bool:
    session = request.session or launch.operation_id
    return request.request_id is not None and (request.request_id, session) == (launch.request_id, launch.session)


def _instance_of(launch: Launch) -> str:
    return (launch.runs[-1].instance_id if launch.runs else None) or ""


def _project_of(claim: Claim) -> str | None:
    if claim.launch is not None:
        return claim.launch.project
    metadata = (claim.row or {})["metadata"]
    named = metadata.get("dcc_mcp_project") or metadata.get("project", "")
    return os.path.realpath(named) if os.path.isabs(named) else None


def _check_process(launch: Launch, has_joined: bool) -> None:
    state, run = launch.state, launch.runs[-1] if launch.runs else None
    if state == "stopped":
        raise Blocked("cancelled", f"{launch.dcc_type} has been stopped.")
    if run is not None and not has_joined:
        if state == "exited" and run.host is None:
            raise Blocked("adapter_bootstrap", f"{launch.dcc_type} exited without joining the bus.")
        if any(HOOK_FAILED in line for line in launches.log_tail(launch.operation_id, run.log_offset)):
            raise Blocked("adapter_bootstrap", f"{launch.dcc_type} runs, but its start-up hook failed.")
    if state not in ("running", "starting"):
        code = run and run.exit_code
        cause = launch.problem or ("nobody saw how" if code is None else f"its exit code was {code}")
        raise Blocked("launch_failed", f"{launch.dcc_type} has ended: {cause}.")


def check_metadata(metadata: dict[str, str]) -> None:
    for name, meaning in HOST_BLOCKS.items():
        if metadata.get(name, "").strip().lower() not in ("", *daemon.NO):
            raise Blocked(name, f"{meaning} ({metadata[name]}).")
    if metadata.get("license_state", "").strip().lower() not in ("", "valid", "ok", "active"):
        raise Blocked("license", f"The application's licence is {metadata['license_state']}.")
