"""`call --wait`: follows a job to its end. It only ever asks for status, and never sends the call again."""

import sys
import time
from collections.abc import Callable

from dcc_bridges.cli.invocation import Invocation, Json, given
from dcc_bridges.cli.results import as_object, core_job_id, is_batch, job_command, succeeded
from dcc_bridges.cli.terminal import printable, say
from dcc_bus.errors import UNKNOWN, BusError

POLL_SECS = 1.0
STALLED_SECS = 30
BAR_CELLS = 20
LIVE = ("pending", "running")
TERMINAL = ("completed", "failed", "cancelled", "interrupted")

_GATEWAY_LOST = ("link-lost", "not-ready")
_HOST_BUSY = ("host-busy", "throttled", "timeout")
_OWNER_EXITED = (
    "The application that owned the job has exited, and nothing was sent again. If the work ran in a process of its "
    "own, ask that worker's status tool about this job id."
)


class ProgressBar:
    """One line on stderr for each 5% step, and one whenever nothing has moved for a while."""

    def __init__(self, job_id: str, now: float) -> None:
        self._job_id = job_id
        self._filled: int | None = None
        self._began = self._shown_at = now

    def line(self, status: Json, now: float) -> str | None:
        progress = as_object(status.get("progress"))
        current, total = progress.get("current"), progress.get("total")
        filled, text = None, str(status["status"])
        if isinstance(current, int | float) and isinstance(total, int | float) and total > 0:
            percent = int(min(max(100 * current / total, 0), 100))
            filled = percent * BAR_CELLS // 100
            text = f"[{'#' * filled:-<{BAR_CELLS}}] {percent:3}% {current:g}/{total:g} {progress.get('message') or ''}"
        if filled == self._filled:
            if now - self._shown_at < STALLED_SECS:
                return None
            text = f"{text.rstrip()} (job {self._job_id}, {now - self._began:.0f} s so far)"
        self._filled, self._shown_at = filled, now
        return " ".join(printable(text).splitlines()).rstrip()


class Waiter:
    def __init__(self, run: Invocation, meta: Json, began: float, timeout: float) -> None:
        self._run = run
        self._meta = given(agent_context=meta.get("agent_context"))
        self._began, self._timeout = began, timeout
        self._reconnects = 0
        self._lost = False
        self._advice = ""  # How to go on with the job that is being followed.

    def follow(self, response: Json) -> Json:
        """Return the response with the job's result as its `output`, and with `wait` to say how that went."""
        if is_batch(response):
            for item in response["results"]:
                if "result" in item:
                    item["result"] = self.follow(item["result"])
                    item["ok"] = succeeded(item["result"])
            return response | {"success": response["success"] and all(item["ok"] for item in response["results"])}
        response = response | {"wait": {"terminal": True}}
        try:
            if job_id := core_job_id(response):
                self._follow_core_job(response, job_id)
            if succeeded(response) and (job_id := _adapter_job_id(response)):
                self._follow_adapter_job(response, job_id)
        except BusError as error:
            exited = error.kind == "instance-offline" and error.details.get("previous_status") != "unreachable"
            has_ended = response["wait"]["terminal"]
            if not has_ended:  # This is a poll's error, and what it says of starting is not the job's.
                error.started, error.message = UNKNOWN, "" if exited else f"{error.message} {self._advice}"
            if exited:
                error.message = f"{error.message} {_OWNER_EXITED}".strip()
            response |= {"success": False, "error": error.to_dict()}
            if exited or not has_ended:
                response["tracking_status"] = "owner_exited" if exited else error.kind.replace("-", "_")
        response["wait"]["elapsed_secs"] = round(time.monotonic() - self._began, 2)
        if self._reconnects and not self._lost:
            response["wait_recovery"] = {"reconnects": self._reconnects, "resubmitted": False}
        return response

    def _follow_core_job(self, response: Json, job_id: str) -> None:
        def poll() -> Json:
            arguments = {"job_id": job_id, "wait_secs": min(POLL_SECS, self._remaining())}
            answer = self._call({"tool_slug": "jobs_get_status", "arguments": arguments})
            return as_object(as_object(answer.get("output")).get("structuredContent"))

        commands = job_command("jobs_get_status", job_id), job_command("jobs_cancel", job_id)
        self._begin(response, job_id, "core", "The job goes on. Ask: {}  Cancel: {}".format(*commands))
        status = self._until_ended(response, poll)
        response["output"] = status.pop("result", None)
        response |= {key: status.pop(key) for key in ("stdout", "adapter_job_id", "adapter_job") if key in status}
        response["job"] = status
        if "failure" in status:
            raise BusError.from_dict(status["failure"])
        if status.get("result_expired"):
            raise BusError("result-expired", "The job has ended, and its result is no longer kept.", True)

    def _follow_adapter_job(self, response: Json, job_id: str) -> None:
        def poll() -> Json:
            answer = self._call({"tool_slug": slug, "arguments": {"job_id": job_id}})
            response["output"] = output = answer.get("output")
            return as_object(as_object(output).get("context"))

        self._begin(response, job_id, "adapter", "The job goes on in the application.")
        slug = self._safe_poll_tool(response, job_id)
        advice = f"The job goes on. Ask: {job_command(slug, job_id)}  Only a tool of its own skill can cancel it."
        self._begin(response, job_id, "adapter", advice)
        self._until_ended(response, poll)

    def _begin(self, response: Json, job_id: str, owner: str, advice: str) -> None:
        response["wait"] = {"terminal": False, "job_id": job_id, "owner": owner}
        self._advice = advice
        self._run.interruption = BusError("interrupted", f"Stopped waiting. {advice}", True, job_id=job_id)

    def _safe_poll_tool(self, response: Json, job_id: str) -> str:
        """The gateway names a status tool only if it is safe to repeat."""
        contract = as_object(as_object(response.get("adapter_job")).get("poll"))
        slug = _on_same_host(response, contract["tool"]) if "tool" in contract else None
        if slug is None or contract.get("arguments") != {"job_id": job_id}:
            raise BusError("poll-contract-missing", f"The tool started job {job_id}, and names no safe way to poll it.")
        return slug

    def _until_ended(self, response: Json, poll: Callable[[], Json]) -> Json:
        wait = response["wait"]
        bar, in_place, drawn = ProgressBar(wait["job_id"], time.monotonic()), sys.stderr.isatty(), False
        try:
            while True:
                asked_at = time.monotonic()
                status = self._patiently(poll)
                if status.get("status") not in LIVE + TERMINAL:
                    said = as_object(response["output"]).get("message") or status.get("status")
                    raise BusError("invalid-status", f"The status tool gave no job status ({said}).")
                answered_for = status.get("job_id", status.get("adapter_job_id"))
                if answered_for != wait["job_id"]:
                    raise BusError("job-id-mismatch", f"The status tool answered for job {answered_for!r}.")
                wait |= {"status": status["status"], "terminal": status["status"] in TERMINAL}
                if line := bar.line(status, time.monotonic()):
                    # On a terminal each line takes the place of the last.
                    print(f"\r{line[:79]:79}" if in_place else line, end="" if in_place else "\n", file=sys.stderr)
                    sys.stderr.flush()
                    drawn = in_place
                if wait["terminal"]:
                    response["success"] = status["status"] == "completed"
                    return status
                self._rest(asked_at)
        finally:
            if drawn:
                print(file=sys.stderr)

    def _patiently(self, request: Callable[[], Json]) -> Json:
        """Repeat a question that changes nothing until it is answered."""
        while True:
            asked_at = time.monotonic()
            try:
                if self._lost:
                    self._run.reconnect()
                answer = request()
            except BusError as error:
                if error.kind in _GATEWAY_LOST:
                    if not self._lost:
                        self._reconnects += 1
                        say("control_plane_reconnecting: the gateway is away. The job keeps its id.", err=True)
                    self._lost = True
                elif error.kind not in _HOST_BUSY and error.details.get("previous_status") != "unreachable":
                    raise
                self._rest(asked_at)
            else:
                self._lost = False
                return answer

    def _call(self, body: Json) -> Json:
        patience = max(self._remaining(), POLL_SECS)
        meta = self._meta | {"timeout_secs": patience}
        return self._run.ask("POST", "/v1/call", body | {"meta": meta}, timeout=patience + 2 * POLL_SECS)

    def _remaining(self) -> float:
        return max(self._began + self._timeout - time.monotonic(), 0)

    def _rest(self, asked_at: float) -> None:
        time.sleep(min(max(asked_at + POLL_SECS - time.monotonic(), 0), self._remaining()))
        if not self._remaining():
            raise BusError("wait-timeout", f"The job had not ended after {self._timeout:g} s.")


def _on_same_host(response: Json, tool: str) -> str | None:
    host = response.get("job") or as_object(response.get("_meta")).get("dcc")
    if host:
        return f"{host['dcc_type']}.{host['instance_id'][:8]}.{tool}"
    return next((slug for slug in response.get("next_tools", ()) if slug.endswith(f".{tool}")), None)  # Over MCP.


def _adapter_job_id(response: Json) -> str | None:
    """A job that the tool started counts even where the gateway found no way to follow it."""
    context = as_object(as_object(response.get("output")).get("context"))
    unfinished = context.get("job_id") if context.get("status", "completed") not in TERMINAL else None
    job_id = as_object(response.get("adapter_job")).get("job_id") or context.get("adapter_job_id") or unfinished
    return str(job_id) if job_id else None
