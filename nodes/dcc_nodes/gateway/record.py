"""What is known of one call. The state file stores these as JSON, so a new field needs a default."""

from __future__ import annotations

import re
from typing import Any, Literal

from msgspec import Struct, structs

from dcc_bus.errors import UNKNOWN, BusError
from dcc_nodes import credentials, masking
from dcc_nodes.gateway.access.grants import Grant
from dcc_nodes.gateway.requests import Json
from dcc_nodes.host.results import failed

Lane = Literal["read", "edit", "worker"]
NOT_KEPT = "Not kept, because it may quote a secret."

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(?:-.*)?")


class Origin(Struct, frozen=True, gc=False):
    via: str
    principal: str
    agent_id: str | None = None
    session_id: str | None = None
    link: str | None = None
    grant: Grant | None = None  # None for the owner. Stored, so that a job or a run keeps its token's scope.

    @property
    def identity(self) -> str:
        """The scope of undo steps."""
        return self.agent if self.link is None else f"{self.agent}\x1f{self.link}"

    @property
    def is_distinct(self) -> bool:
        """Whether no other caller has this identity by accident. An empty link marks an id that is a product's name."""
        return bool(self.link or self.session_id or (self.agent_id and self.link is None))

    @property
    def agent(self) -> str:
        """The scope of request ids. It has no link in it, because a repeat often follows a reconnect."""
        return f"{self.principal}\x1f{self.agent_id or ''}\x1f{self.session_id or ''}"


class Target(Struct, frozen=True, gc=False):
    dcc_type: str = ""
    instance_id: str = ""
    instance_short: str = ""
    display_id: str = ""


NO_TARGET = Target()


class Step(Struct, gc=False):
    """One tool of a call. A batch has several."""

    tool: str
    skill: str = ""
    arguments: str = "{}"  # Masked and bounded.
    intact: bool = False  # Whether that left them as they were.
    validated: bool = False
    on_success: tuple[str, ...] = ()
    on_failure: tuple[str, ...] = ()
    poll_tool: str | None = None  # Reports on a job that the tool starts by itself.
    refusal: Json | None = None  # The error that kept it out of its batch.
    is_ui_control: bool = False  # What it types, and what it reads off the screen, is not kept.
    secrecy: Literal["clean", "secret", "unsearched"] = "clean"  # What `search` made of all its arguments.

    @property
    def may_repeat_secret(self) -> bool:
        """A result or a message may quote any argument, with nothing to mark it as the secret that it was."""
        return self.secrecy != "clean" or masking.MASK in self.arguments

    def search(self, arguments: Any, known: tuple[str, ...] = ()) -> tuple[str, ...]:
        """`known` are secrets that no name gives away. They are in the arguments if it is marked already."""
        found = credentials.found_in(arguments) + (known if self.secrecy == "secret" else ())
        self.secrecy = "secret" if found else "clean"
        return found


def storable_message(text: str, steps: list[Step]) -> str:
    if any(step.may_repeat_secret for step in steps):
        return NOT_KEPT
    return masking.mask_text(text, 500)


class Record(Struct):
    id: str
    origin: Origin
    created_at: float
    steps: list[Step]
    target: Target = NO_TARGET
    method: str = "run"
    lane: Lane = "read"
    request_id: str | None = None
    fingerprint: str | None = None  # Of the request, so that its id cannot be used for another.
    job: Literal["asked", "promoted"] | None = None
    parent_job_id: str | None = None
    expires_at: float | None = None
    started_at: float | None = None
    completed_at: float | None = None
    progress: Json | None = None
    error: Json | None = None
    tool_failed: bool = False
    idempotent: bool = False
    stop_on_error: bool = False
    cancel_asked: bool = False
    ran_before: bool = False  # On a host that died, before it was queued again.
    trace: tuple[str, str, str] | None = None  # The caller's trace id, span id and flags.
    queued_at: float | None = None
    sent_at: float | None = None
    host_secs: float | None = None  # By the host's own clock.
    answers: list[Json] | None = None  # What its user said to its questions.

    @property
    def trace_id(self) -> str:
        return self.trace[0] if self.trace else own_trace_id(self.id)

    @property
    def span_id(self) -> str:
        epoch, _, number = self.id.partition("-")
        return f"{epoch}{number[-6:]:0>6}"

    def spans(self, ended_at: float) -> list[tuple[str, float, float]]:
        return spans_of(self.created_at, self.queued_at, self.sent_at, self.host_secs, ended_at)

    @property
    def key(self) -> str:
        """Meaningful only with a request id."""
        return f"{self.origin.agent}\x1f{self.request_id}"

    @property
    def never_started(self) -> bool:
        return self.error is not None and self.error["started"] is False

    @property
    def status(self) -> str:
        if self.completed_at is None:
            return "pending" if self.started_at is None else "running"
        if self.error is not None:
            return {"cancelled": "cancelled", "instance-offline": "interrupted"}.get(self.error["kind"], "failed")
        if self.tool_failed:
            return "cancelled" if self.cancel_asked and self.method == "batch" else "failed"
        return "completed"

    @property
    def is_private(self) -> bool:
        return any(step.is_ui_control or step.secrecy == "secret" for step in self.steps)

    def fail(self, error: BusError) -> None:
        self.error = error.to_dict() | ({"started": error.started or UNKNOWN} if self.ran_before else {})

    def storable(self) -> Record:
        """Return itself, or a copy without the messages that may quote a secret."""

        def masked(said: Json | None) -> Json | None:
            if not said or not (text := said.get("message")):
                return said
            return said | {"message": NOT_KEPT} if self.is_private or credentials.shown_by(text) else said

        if self.error is None and self.progress is None and self.method != "batch":
            return self
        steps = [structs.replace(step, refusal=masked(step.refusal)) for step in self.steps]
        safe = structs.replace(self, error=masked(self.error), progress=masked(self.progress), steps=steps)
        return self if safe == self else safe

    def failure(self) -> BusError:
        assert self.error is not None
        return BusError.from_dict({**self.error, "request_id": self.request_id or self.id})

    def step_results(self, result: Json) -> list[Json]:
        """What the host returned for each step that was reached. A refused step has an empty result."""
        if self.method != "batch":
            return [result]
        ran = iter(result["results"])
        results: list[Json] = []
        for step in self.steps:
            outcome = {} if step.refusal else next(ran, None)
            if outcome is None:
                break
            results.append(outcome)
            if self.stop_on_error and (step.refusal or failed(outcome.get("output"))):
                break
        return results

    def batch_failed(self, result: Json) -> bool:
        results = self.step_results(result)
        return (
            len(results) < len(self.steps)
            or any(step.refusal for step in self.steps)
            or any(failed(each.get("output")) for each in results)
        )

    def batch_response(self, result: Json) -> Json:
        items = [
            batch_item(index, self.steps[index].tool, self.response(outcome, index), self.steps[index].refusal)
            for index, outcome in enumerate(self.step_results(result))
        ]
        return self.batch_of(items) | ({"rollback": result["rollback"]} if result.get("rollback") else {})

    def batch_of(self, items: list[Json]) -> Json:
        return {
            "success": len(items) == len(self.steps) and all(item["ok"] for item in items),
            "stop_on_error": self.stop_on_error,
            "results": items,
            "request_id": self.request_id or self.id,
        }

    def response(self, result: Json, position: int = 0) -> Json:
        """Dress what the host returned for one step as the answer to a call."""
        step, output = self.steps[position], result.get("output")
        meta: Json = {"dcc": structs.asdict(self.target)}
        if step.on_failure or step.on_success:
            outcome, hints = ("on_failure", step.on_failure) if failed(output) else ("on_success", step.on_success)
            if hints:
                meta["dcc.next_tools"] = {outcome: list(hints)}
        response = {
            "slug": step.tool,
            "output": output,
            "validation_skipped": not step.validated,
            "request_id": self.request_id or self.id,
            "_meta": meta,
        }
        if "stdout" in result:
            response["stdout"] = result["stdout"]
        return response | self.adapter_job(output, position) if step.poll_tool else response

    def adapter_job(self, output: Any, position: int = 0) -> Json:
        """Say how to follow a job that the tool started and owns, if its output names one."""
        poll_tool = self.steps[position].poll_tool
        context = output.get("context") if isinstance(output, dict) else None
        job_id = (context.get("adapter_job_id") or context.get("job_id")) if isinstance(context, dict) else None
        if not poll_tool or not isinstance(job_id, str) or failed(output):
            return {}
        poll = {"tool": poll_tool, "arguments": {"job_id": job_id}}
        return {"adapter_job_id": job_id, "adapter_job": {"job_id": job_id, "owner": "adapter", "poll": poll}}


def spans_of(
    created_at: float, queued_at: float | None, sent_at: float | None, host_secs: float | None, ended_at: float
) -> list[tuple[str, float, float]]:
    """Each stage that a call reached, with its start and end. Both ways over the bus count before the host."""
    host_at = None if host_secs is None else ended_at - host_secs
    starts: dict[str, float] = {"gateway": min(created_at, ended_at)}
    for name, at in (("queue", queued_at), ("bus", sent_at), ("host", host_at)):
        if at is not None:
            starts[name] = min(max(at, *starts.values()), ended_at)  # The clock may have been set meanwhile.
    return list(zip(starts, starts.values(), [*list(starts.values())[1:], ended_at], strict=True))


def parse_trace(traceparent: object) -> tuple[str, str, str] | None:
    """W3C Trace Context has a receiver ignore a header that is malformed."""
    found = _TRACEPARENT.fullmatch(traceparent.strip()) if isinstance(traceparent, str) else None
    return None if found is None else (found[1], found[2], found[3])


def own_trace_id(call_id: str) -> str:
    """It spells out the call's id, so it costs a call nothing and needs no index."""
    epoch, _, number = call_id.partition("-")
    return f"{epoch}{number:0>22}"


def batch_item(index: int, slug: str, response: Json, error: Json | None = None) -> Json:
    outcome = (
        {"ok": False, "error": {"error": error}}
        if error
        else {"ok": not failed(response["output"]), "result": response}
    )
    return {"index": index, "tool_slug": slug, **outcome}
