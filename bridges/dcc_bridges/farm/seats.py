"""A worker's warm DCC, and the calls that a batch makes to it."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dcc_bridges.farm.headless import OWNER, Headless
from dcc_bridges.farm.work import Json, Run
from dcc_bridges.web.client import GatewayClient
from dcc_bus.errors import UNKNOWN, BusError
from dcc_nodes.host.results import failed
from dcc_nodes.limits import MAX_TIMEOUT_SECS

IDLE_SECS = 60  # A command that was killed cannot tell a studio's workers that it is over.
ANSWER_SECS = 10  # For the gateway to say that a call has timed out.
_OF_EVERY_FILE = ("policy-denied", "unknown-slug", "ambiguous", "not-found")
_PASSING = ("throttled", "link-lost")

_seats: dict[tuple[str, str], Seat] = {}
_closed_runs: set[str] = set()
_changing = threading.Lock()


class Unfit(BusError):
    """No file can succeed, so the batch stops."""


class Seat:
    def __init__(self, run: Run) -> None:
        self.turn = threading.Lock()
        self.idle: threading.Timer | None = None
        self.unfit: Unfit | None = None
        self.tool_name = ""  # In full, once a DCC has said it.
        self._run = run
        self._dcc: Headless | None = None
        self._launching = threading.Lock()
        self._deadline = 0.0
        self._traits: Json = {}

    @property
    def is_closed(self) -> bool:
        return self._run.id in _closed_runs

    @property
    def instance_id(self) -> str:
        return self._dcc.instance_id if self._dcc else ""

    def is_repeatable(self) -> bool:
        """Whether the tool says that a second run on the same scene does no harm outside it."""
        self._warm_up()
        traits = self._traits
        return bool(traits.get("readOnlyHint") or traits.get("idempotentHint") or traits.get("openWorldHint") is False)

    def open(self, file: Path) -> None:
        """Start the file's time. A DCC that has died meanwhile, or that a tool has left a mark on, is replaced."""
        if self._run.fresh:
            self.stop()
        options = {"to_save": self._run.work.save, "ignore_drivers": self._run.ignore_drivers}
        while True:
            was_warm = self._dcc is not None
            self._warm_up()
            self._deadline = time.monotonic() + self._run.timeout_secs
            try:
                self._call("blender_batch__open_file", {"path": str(file), **options})
                return
            except BusError as error:
                if not (was_warm and (error.kind == "instance-offline" or error.details.get("code") == "not_clean")):
                    raise
                self.stop()

    def perform(self, arguments: Json) -> Any:
        work = self._run.work
        if not work.is_workflow:
            return self._call(work.source, arguments)
        with self._replacing_on_doubt():
            state = self._call("workflow__workflows_run", {**work.workflow, "inputs": arguments})
            path = f"/v1/workflows/{state['workflow_id']}"
            while not state["terminal"] or "outputs" not in state:
                if state["approvals"] or time.monotonic() > self._deadline:
                    self._ask("DELETE", path)
                    why = "asks for an approval" if state["approvals"] else "ran out of time"
                    raise BusError("cancelled" if state["approvals"] else "timeout", f"The workflow {why}.", UNKNOWN)
                state = self._ask("GET", f"{path}?wait_secs=1")
            if state["status"] != "completed":
                message = (state["error"] or {}).get("message", f"The workflow was {state['status']}.")
                raise BusError("workflow-failed", message, UNKNOWN, workflow_id=state["workflow_id"])
        return {key: state[key] for key in ("workflow_id", "outputs")}

    def write_draft(self, file: Path, draft: Path) -> int:
        """Return how many earlier versions this DCC's own save would keep."""
        output = self._call("blender_batch__write_draft", {"path": str(file), "draft": str(draft)})
        return int(output["context"]["versions"])

    def stop(self) -> None:
        with self._launching:
            dcc, self._dcc = self._dcc, None
            if dcc is not None:
                dcc.stop()

    def _warm_up(self) -> None:
        if self._dcc is not None:
            return
        try:
            with self._launching:
                if self.is_closed:
                    raise BusError("cancelled", "The batch has ended.")
                self._dcc = dcc = Headless(self._run)
            self._deadline = time.monotonic() + self._run.timeout_secs
            dcc.wait_until_ready(self._ask)
            work = self._run.work
            if not work.is_workflow:
                which = {"tool_slug": work.source, "instance_id": dcc.instance_id}
                described = self._ask("POST", "/v1/describe", which)
                self.tool_name = described["record"]["tool_slug"].rpartition(".")[2]
                self._traits = described["tool"].get("annotations", {})
            elif not work.spec:
                for found in self._call("workflow__workflows_lookup", work.workflow)["workflows"]:
                    work.check_code(found.get("inputs_in_code", ()))
        except BusError as error:
            self.stop()
            raise Unfit(error.kind, error.message, **error.details) from None

    def _call(self, tool: str, arguments: Json) -> Any:
        left = min(max(self._deadline - time.monotonic(), 0.001), MAX_TIMEOUT_SECS)
        meta = self._meta() | {"timeout_secs": left, "dcc.wait_for_terminal": True}
        call = {"tool_slug": tool, "arguments": arguments, "meta": meta}
        with self._replacing_on_doubt():
            output = self._pinned("POST", "/v1/call", call)["output"]
        if failed(output):
            message = str(output.get("message") or "The tool failed.")[:2000]
            raise BusError("tool-failed", message, True, tool=tool, code=str(output.get("error"))[:2000])
        return output

    @contextmanager
    def _replacing_on_doubt(self) -> Iterator[None]:
        """A DCC that has crashed, or may still be running something, gets no other file."""
        dcc = self._dcc
        try:
            yield
        except BusError as error:
            if error.kind in _OF_EVERY_FILE and not error.started:
                raise Unfit(error.kind, error.message, **error.details) from None
            if dcc and (error.started == UNKNOWN or error.kind in ("timeout", "instance-offline", "link-lost")):
                error.details["log_tail"] = dcc.log_tail()
                self.stop()
            if error.kind == "timeout":
                error.message = f"It took over {self._run.timeout_secs:g} s, so Blender was ended. Nothing was saved."
            elif error.kind == "instance-offline":
                error.message = "Blender crashed, or was ended. Nothing was saved."
            raise

    def _meta(self) -> Json:
        context = {"agent_id": OWNER, "session_id": self._run.session_id}
        return {"request_id": uuid.uuid4().hex, "agent_context": context}

    def _pinned(self, verb: str, path: str, body: Json | None = None) -> Json:
        """Under its DCC's own routes, from which no call and no step of a workflow reaches another."""
        if not (instance_id := self.instance_id):
            raise BusError("cancelled", "The batch has ended.")
        return self._ask(verb, f"/mcp/{instance_id}{path}", body)

    def _ask(self, verb: str, path: str, body: Json | None = None) -> Json:
        """Every request that changes something has an id, so it can be repeated across a daemon's restart."""
        while True:
            patience = max(self._deadline - time.monotonic(), 0) + ANSWER_SECS
            try:
                return GatewayClient.local().request(verb, path, body, patience)
            except BusError as error:
                will_pass = error.kind in _PASSING or error.details.get("previous_status") == "unreachable"
                if not will_pass or self.is_closed or time.monotonic() > self._deadline:
                    raise
                time.sleep(error.details.get("retry_after_secs", 0.2))


@contextmanager
def taken(run: Run, worker: str) -> Iterator[Seat]:
    """A worker with several threads still has one DCC for a run, and they take turns."""
    with _changing:
        seat = _seats.setdefault((run.id, worker), Seat(run))
    with seat.turn:
        if seat.idle is not None:
            seat.idle.cancel()
        try:
            if seat.unfit is not None:
                raise seat.unfit
            yield seat
        except Unfit as error:
            seat.unfit = error
            raise
        finally:
            seat.idle = threading.Timer(IDLE_SECS, _rest, [seat])
            seat.idle.daemon = True
            seat.idle.start()


def _rest(seat: Seat) -> None:
    with seat.turn, suppress(OSError):
        if seat.idle is threading.current_thread():
            seat.stop()


def close(run_id: str) -> None:
    """End a run's DCCs in this process, also under a call. Its tasks that have yet to begin start no other."""
    with _changing:
        _closed_runs.add(run_id)
        ending = [_seats.pop(key) for key in list(_seats) if key[0] == run_id]
    stoppers = [threading.Thread(target=seat.stop) for seat in ending]
    for each in stoppers:
        each.start()
    for each in stoppers:
        each.join()
