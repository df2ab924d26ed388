"""The ways in: the `workflow` skill's tools, and the gateway's methods behind REST and the command line."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dcc_bus.errors import BusError
from dcc_nodes import masking
from dcc_nodes.gateway import workflows
from dcc_nodes.gateway.calls.questions import Asked, Question
from dcc_nodes.gateway.calls.queue import Call
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.record import Record
from dcc_nodes.gateway.requests import Caller, Json, Selector, parse
from dcc_nodes.workflow.chain import run_chain
from dcc_nodes.workflow.library import Library
from dcc_nodes.workflow.run import Run
from dcc_nodes.workflow.runs import SETTLE_SECS, Runs
from dcc_nodes.workflow.schedules import Scheduler
from dcc_nodes.workflow.spec import WorkflowSpec
from dcc_nodes.workflow.tool_step import digest
from dcc_skills.model import Tool

if TYPE_CHECKING:
    from dcc_nodes.gateway.gateway import Gateway

MAX_LISTED_RUNS = 50
QUESTION_SECS = 240

_APPROVAL = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Approve"}, "reason": {"type": "string", "title": "Reason"}},
    "required": ["approve"],
}


class Service:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._library = Library(gateway)
        self.runs = Runs(gateway)
        self.scheduler = Scheduler(self, gateway.workflows.schedules_folder)
        gateway.workflows.service = self

    @property
    def is_needed(self) -> bool:
        return bool(self.runs.active) or any(each.enabled for each in self.scheduler.schedules.values())

    async def close(self) -> None:
        await self.scheduler.close()
        await self.runs.close()

    async def serve(self, tool: str, host: Instance, arguments: Json, call: Call) -> Json:
        """The call path has checked policy and the schema, and will audit it. No tool approves anything."""
        record, caller = call.record, call.caller
        assert caller is not None
        _refuse_steps(caller)
        if tool == "run_chain":
            origin = record.origin
            inner = replace(caller, via="workflow", request_id=None, job_after_secs=None, stated_target=None)
            inner.agent_id, inner.session_id = origin.agent_id, origin.session_id
            return await run_chain(self._gateway.calls, host, arguments, inner, record.steps[0])
        if tool == "workflows_lookup":
            return await self._library.lookup([host], **arguments)
        given = dict(arguments)
        wait_secs, outputs, extra = given.pop("wait_secs", 0), given.pop("include_outputs", True), {}
        if tool == "workflows_cancel":
            return await self.runs.cancel(given["workflow_id"], caller)
        if tool == "workflows_run":
            given["workflow_id"] = await self._start(parse(given, workflows.RunRequest), record, caller, host)
        elif tool == "workflows_resume":
            extra = await self._resume(parse(given, workflows.ResumeRequest), caller, host)
        await self._follow(given["workflow_id"], wait_secs, call, caller)
        return self.runs.status(given["workflow_id"], caller, outputs) | extra

    async def as_job(self, tool: str, given: Json, caller: Caller) -> Json:
        """Answer `jobs_get_status` or `jobs_cancel` for a run's `root_job_id`."""
        _refuse_steps(caller)
        run_id, wants_result = given["job_id"], tool == "jobs_get_status" and given.get("include_result", True)
        if tool == "jobs_cancel":
            await self.runs.cancel(run_id, caller)
        state = await self.workflow(workflows.StatusRequest(run_id, given.get("wait_secs", 0), wants_result), caller)
        (current, total), error = state["progress"].values(), state["error"]
        job = {key: state[key] for key in ("status", "parent_job_id", "created_at", "completed_at", "approvals")}
        job |= {"job_id": run_id, "tool": "workflow__workflows_run", "error": error and error["message"]}
        job["progress"] = {"current": current, "total": total, "message": state["current_step_id"]}
        return job | ({"failure": error} if error else {"result": state} if wants_result and state["terminal"] else {})

    async def run_workflow(
        self, request: workflows.RunRequest, caller: Caller, run_id: str | None = None, schedule_id: str | None = None
    ) -> Json:
        async def start(record: Record) -> Json:
            home = await self._home(request, caller)
            return self.runs.status(await self._start(request, record, caller, home, run_id, schedule_id), caller)

        return await self._gateway.calls.perform(_tool("run"), request, caller, start, check_policy=True)

    async def resume_workflow(self, request: workflows.ResumeRequest, caller: Caller) -> Json:
        async def resume(_: Record) -> Json:
            resumed = await self._resume(request, caller, await self._home(request, caller))
            return self.runs.status(request.workflow_id, caller) | resumed

        return await self._gateway.calls.perform(_tool("resume"), request, caller, resume, check_policy=True)

    async def cancel_workflow(self, request: workflows.CancelRequest, caller: Caller) -> Json:
        """Stopping a run is allowed wherever it can be seen, whatever the policy has become since it began."""
        return await self._gateway.calls.perform(
            _tool("cancel"), request, caller, lambda _: self.runs.cancel(request.workflow_id, caller)
        )

    async def approve_workflow(self, request: workflows.ApproveRequest, caller: Caller) -> Json:
        async def decide(record: Record) -> Json:
            caller.grant.require("approve")
            _, run = self.runs.find(request.workflow_id, caller)
            if run is None:
                raise BusError("not-found", "The run has ended, and waits for no approval.")
            await run.until(lambda: request.step_id in run.gates, SETTLE_SECS)
            await run.decide(request, f"{caller.principal} by {caller.via}")
            return self.runs.status(request.workflow_id, caller)

        name = "workflow_approval" if request.approved else "workflow_refusal"
        return await self._gateway.calls.perform(Tool(name, name, "workflow", ""), request, caller, decide)

    async def workflow(self, request: workflows.StatusRequest, caller: Caller) -> Json:
        _, run = self.runs.find(request.workflow_id, caller)
        if run is not None:
            await run.until(lambda: run.has_ended or run.gates, request.wait_secs)
        return self.runs.status(request.workflow_id, caller, request.include_outputs)

    async def list_workflows(self, request: workflows.ListRequest, caller: Caller) -> Json:
        stored = (each for each in self.runs.journal.latest(MAX_LISTED_RUNS) if each.is_open_to(caller))
        runs = [self.runs.summary(self.runs.find(each.id, caller)[0]) for each in stored]
        return {"total": len(runs), "runs": runs}

    async def list_schedules(self, request: workflows.ListRequest, caller: Caller) -> Json:
        return await self.scheduler.listing()

    async def _home(self, request: Selector, caller: Caller) -> Instance | None:
        """The host of the steps that name no application. If nothing names it, the first such step finds it."""
        if not (request.instance_id or request.dcc_type or request.dcc or caller.instance_id):
            return None
        hosts = await self._gateway.registry.settled(request, caller)
        if len(hosts) != 1:
            kind = "ambiguous" if hosts else "not-found"
            message = f"{len(hosts)} open hosts fit, so nothing ran. Open one, or give its instance_id."
            raise BusError(kind, message, candidates=[host.candidate() for host in hosts])
        return hosts[0]

    async def _start(
        self,
        request: workflows.RunRequest,
        record: Record,
        caller: Caller,
        home: Instance | None,
        run_id: str | None = None,
        schedule_id: str | None = None,
    ) -> str:
        # A spec may hold a secret where masking would not know it. The audit gets each step as it runs.
        shown = {"workflow": request.name or request.file, "inputs": request.inputs}
        record.steps[0].arguments = masking.excerpt(shown)
        if (request.spec is None) == (request.name is None):
            raise BusError("invalid-params", "Give either `spec`, or the `name` of a skill's workflow.")
        hosts = await self._gateway.registry.settled(Selector(), caller, patience=SETTLE_SECS)
        if request.spec is not None:
            spec = await asyncio.to_thread(WorkflowSpec, request.spec, request.file)
        else:
            spec = await self._library.find([home] if home else hosts, request.skill or "", request.name or "")
        if record.request_id is not None:  # A repeat finds the same run, even if the daemon died before it answered.
            run_id = digest(record.key, record.fingerprint)
        parent = request.parent_job_id or record.parent_job_id
        run_id = await self.runs.start(spec, request.inputs, record.origin, caller, home, run_id, parent, schedule_id)
        record.steps[0].arguments = masking.excerpt(shown | {"workflow": spec.name, "workflow_id": run_id})
        return run_id

    async def _resume(self, request: workflows.ResumeRequest, caller: Caller, home: Instance | None) -> Json:
        record, _ = self.runs.find(request.workflow_id, caller)
        differs = request.expected_spec_hash not in (None, record.spec_hash)
        if differs and request.strict:
            raise BusError("invalid-params", f"The run's spec has the hash {record.spec_hash}, not the one expected.")
        resumed = await self.runs.resume(request, caller, home)
        return {"resumed": resumed} | ({"warning": "It runs the spec that it began with."} if differs else {})

    async def _follow(self, run_id: str, seconds: float, call: Call, caller: Caller) -> None:
        """Wait for the run's end, with progress. An approval is put to the caller's user, or else ends the wait."""
        _, run = self.runs.find(run_id, caller)
        clock = asyncio.get_running_loop().time
        deadline = clock() + seconds
        while run is not None and not run.has_ended:
            may_approve = caller.on_question and "approve" in caller.grant.rights
            if run.gates and not (may_approve and await self._ask_user(run, call, caller)):
                return
            if clock() >= deadline:
                return
            summary = self.runs.summary(run.record)
            current, total = summary["progress"].values()
            progress = {"current": current, "total": total, "message": summary["current_step_id"]}
            if progress != call.record.progress:
                call.record.progress = progress
                self._gateway.dispatcher.notify(call)
            await run.until(lambda: run.has_ended or run.gates, min(deadline - clock(), 0.25))

    async def _ask_user(self, run: Run, call: Call, caller: Caller) -> bool:
        """Return whether the approval has been settled, here or elsewhere. A dismissed question settles nothing."""
        place, gate = next(iter(run.gates.items()))
        answer: Json = {}
        message = f"The workflow {run.record.name} waits for your approval at its step {place}:\n{gate.prompt}"
        asked = Asked(call.question.asked.id + 1 if call.question else 1, message, _APPROVAL, QUESTION_SECS)
        call.question = question = Question(call, asked, answer.update)
        question.put()
        self._gateway.dispatcher.notify(call)
        while question.is_open and run.gates.get(place) is gate:
            await asyncio.wait([question.closed], timeout=0.25)
        question.dismiss("It has been settled elsewhere.")
        if run.gates.get(place) is gate and answer.get("action") in ("accept", "decline"):
            content = answer["content"]
            approved, reason = content.get("approve") is True, content.get("reason", "")[:2000]
            request = workflows.ApproveRequest(run.record.id, place, approved, reason, gate.prompt)
            await self.approve_workflow(request, replace(caller, via="elicitation", request_id=None))
        return run.gates.get(place) is not gate


def _tool(verb: str) -> Tool:
    return Tool(f"workflow__workflows_{verb}", f"workflows_{verb}", "workflow", "")


def _refuse_steps(caller: Caller) -> None:
    if caller.via == "workflow":
        raise BusError("policy-denied", "A workflow's step cannot start, read or steer workflows.")
