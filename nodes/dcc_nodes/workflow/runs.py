"""Starts, finds, resumes and reports on runs."""

from __future__ import annotations

import asyncio
import re
import secrets
import time
import weakref
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING

from dcc_bus.errors import BusError
from dcc_nodes import masking
from dcc_nodes.gateway.access.grants import Grant
from dcc_nodes.gateway.calls import arguments
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.record import Origin
from dcc_nodes.gateway.requests import Caller, Json
from dcc_nodes.gateway.workflows import RUN_PREFIX, ResumeRequest
from dcc_nodes.timestamps import timestamp
from dcc_nodes.workflow import expressions
from dcc_nodes.workflow.journal import Journal, RunRecord, masked_inputs
from dcc_nodes.workflow.reading import SpecError
from dcc_nodes.workflow.run import Run
from dcc_nodes.workflow.spec import Step, WorkflowSpec, walk
from dcc_skills.model import Problem

if TYPE_CHECKING:
    from dcc_nodes.gateway.gateway import Gateway

MAX_ACTIVE_RUNS = 256
MAX_INPUT_BYTES = 16 << 20
SETTLE_SECS = 1  # For a tool to stop, or for a restored run to get back to where it was.


class Runs:
    def __init__(self, gateway: Gateway) -> None:
        self.active: dict[str, Run] = {}
        self.journal = Journal(gateway.store)
        self._gateway = gateway
        self._tasks: set[asyncio.Task[None]] = set()
        self._key_locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._one_at_a_time = asyncio.Lock()
        for record in self.journal.unfinished():
            self._launch(record, WorkflowSpec(record.source, record.file))

    async def close(self) -> None:
        """The runs stay unfinished on disk, for the next daemon."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def start(
        self,
        spec: WorkflowSpec,
        inputs: Json,
        origin: Origin,
        caller: Caller,
        home: Instance | None,
        run_id: str | None = None,
        parent_job_id: str | None = None,
        schedule_id: str | None = None,
    ) -> str:
        """Return the run's id once it is on disk. A `run_id` that exists already starts nothing."""
        spec.validate()
        record = RunRecord(
            id=RUN_PREFIX + (run_id or secrets.token_hex(10))[:20],
            name=spec.name,
            source=spec.source,
            file=spec.file,
            spec_hash=spec.hash,
            inputs=_checked(spec, inputs),
            origin=origin,
            pinned_instance=home.id if home and caller.instance_id else caller.instance_id,
            pinned_dcc=caller.dcc,
            hosts={"": home.id} if home else {},
            created_at=time.time(),
            schedule_id=schedule_id,
            parent_job_id=parent_job_id,
        )
        if problems := [each for step in walk(spec.steps) if (each := self._check_tool(step, record, spec))]:
            raise SpecError(problems)
        await asyncio.shield(self._admit(record, spec))
        return record.id

    async def cancel(self, run_id: str, caller: Caller) -> Json:
        record, run = self.find(run_id, caller)
        if run is not None and record.completed_at is None:
            await run.cancel()
            await run.until(lambda: run.has_ended, SETTLE_SECS)
        status = self.status(run_id, caller)
        return status | {"cancelled": status["status"] == "cancelled"}

    def cancel_all_of(self, has_ended: Callable[[Grant], bool]) -> None:
        async def cancel(run: Run) -> None:
            with suppress(BusError):  # The store has logged it, and each further step would be refused.
                await run.cancel()

        for run in self.active.values():
            if has_ended(run.record.grant) and run.record.completed_at is None:
                self._spawn(cancel(run))

    async def resume(self, request: ResumeRequest, caller: Caller, home: Instance | None) -> bool:
        run_id, force, inputs = request.workflow_id, request.force_steps, request.inputs

        async def once() -> bool:
            async with self._one_at_a_time:
                record, run = self.find(run_id, caller)
                if run is not None and (force or record.completed_at is not None):
                    raise BusError("host-busy", "The run is still going, or its last tool is. Wait for it to stop.")
                if run is not None or (record.status == "completed" and not force):
                    return False
                self._gateway.policy.check_valid(record.grant)
                spec = _same_spec(record, self.journal.source(record), request.spec)
                record.source = spec.source
                again = _to_do_again(spec, force)
                if inputs or record.secrets_erased:
                    record.inputs = _with_secrets(record, spec, inputs)
                hosts = {dcc: each for dcc, each in record.hosts.items() if self._gateway.registry.get(each)}
                # What was approved for one scene or account is not for another.
                if (hosts != record.hosts or record.secrets_erased) and record.error:
                    reached = [name for name, state in record.steps.items() if state["status"] != "pending"]
                    for place in [record.error["step_id"]] if "step_id" in record.error else reached[-1:]:
                        again += _approval_of(spec, place)
                record.resumes += 1
                record.forced |= dict.fromkeys(again, record.resumes)
                record.hosts = ({"": home.id} if home else {}) | hosts
                record.status, record.error, record.completed_at = "running", None, None
                record.secrets_erased = False
                await self._store_and_launch(record, spec)
                return True

        return await asyncio.shield(once())

    def find(self, run_id: str, caller: Caller) -> tuple[RunRecord, Run | None]:
        run = self.active.get(run_id)
        record = run.record if run is not None else self.journal.run(run_id)
        if record is None or not record.is_open_to(caller):
            raise BusError("not-found", f"There is no run {run_id[:200]!r}. Runs are kept for a week after they end.")
        return record, run

    def status(self, run_id: str, caller: Caller, include_outputs: bool = False) -> Json:
        record, run = self.find(run_id, caller)
        status = self.summary(record) | {"steps": dict(record.steps), "approvals": run.approvals() if run else []}
        if include_outputs:  # A step inside a loop has no entry under its bare id.
            entries = {name: run.entry(name) if run else self.journal.entry(record.id, name) for name in record.steps}
            done = {name: entry for name, entry in entries.items() if entry and entry.done}
            status["outputs"] = {
                name: entry.shown(run.secrets_in_outputs if run else ()) for name, entry in done.items()
            }
            status["file_refs"] = {name: each.file_refs for name, each in entries.items() if each and each.file_refs}
        return status

    @staticmethod
    def summary(record: RunRecord) -> Json:
        states = {name: state["status"] for name, state in record.steps.items()}
        under_way = [name for name, state in states.items() if state in ("running", "waiting")]
        done = sum(state in ("completed", "skipped") for state in states.values())
        return {
            "workflow_id": record.id,
            "root_job_id": record.id,
            "parent_job_id": record.parent_job_id,
            "schedule_id": record.schedule_id,
            "name": record.name,
            "spec_hash": record.spec_hash,
            "status": record.status,
            "terminal": record.completed_at is not None,
            "current_step_id": under_way[-1] if under_way else None,
            "progress": {"completed_steps": done, "total_steps": len(states)},
            "created_at": timestamp(record.created_at),
            "completed_at": timestamp(record.completed_at),
            "error": record.error,
        }

    async def _admit(self, record: RunRecord, spec: WorkflowSpec) -> None:
        async with self._one_at_a_time:
            if self.journal.run(record.id) is None:
                await self._store_and_launch(record, spec)

    async def _store_and_launch(self, record: RunRecord, spec: WorkflowSpec) -> None:
        if len(self.active) >= MAX_ACTIVE_RUNS:
            raise BusError("throttled", f"{MAX_ACTIVE_RUNS} runs are unfinished. Approve or cancel some.")
        await self.journal.save(record)
        self._launch(record, spec)

    def _launch(self, record: RunRecord, spec: WorkflowSpec) -> None:
        async def carry() -> None:
            self._gateway.registry.publish("workflow.updated", self.summary(record))
            await run.walk()
            del self.active[record.id]
            self._gateway.registry.publish("workflow.updated", self.summary(run.record))
            with suppress(BusError):  # The store has logged it.
                async with self._one_at_a_time:
                    await self.journal.prune()

        self.active[record.id] = run = Run(self._gateway, self.journal, self._key_locks, record, spec)
        self._spawn(carry())

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _check_tool(self, step: Step, record: RunRecord, spec: WorkflowSpec) -> Problem | None:
        """Against the hosts that are open now. A step for one that is not is checked when its turn comes."""
        if not step.tool or "." in step.tool:
            return None
        hosts = [host for host in self._gateway.registry.reached_by(record.caller()) if step.dcc in (None, host.dcc)]
        hosts = [host for host in hosts if step.dcc or record.hosts.get("", host.id) == host.id]
        if not hosts or not all(host.toolset for host in hosts):
            return None
        found = [(host, tool) for host in hosts if host.toolset for tool in host.toolset.named(step.tool)]
        try:
            if not found:
                raise self._gateway.registry.unknown_tool(step.tool, step.tool, hosts)
            shown = [tool for host, tool in found if not self._gateway.policy.hides_tool(host, tool)]
            if len(hosts) == 1 and len(shown) > 1:
                raise BusError("ambiguous", f"Give the tool's full name: {' or '.join(each.name for each in shown)}.")
            if len(shown) == 1 and not expressions.has_templates(step.args):
                arguments.validate(shown[0], step.args)
        except BusError as error:
            return Problem(spec.file, step.line, f"step `{step.id}`: {error.message}")
        return None


def _checked(spec: WorkflowSpec, inputs: Json) -> Json:
    arguments.check_nesting(inputs)
    if len(arguments.pack(inputs)) > MAX_INPUT_BYTES:
        raise BusError("too-large", f"A run's inputs have at most {MAX_INPUT_BYTES >> 20} MiB. Pass a file's path.")
    return spec.checked_inputs(inputs)


def _same_spec(record: RunRecord, kept: str | Json | None, given: str | Json | None) -> WorkflowSpec:
    source = given or kept
    if source is None:
        cure = "Give it again, as `spec` or with --spec."
        raise BusError("invalid-params", f"Its spec holds a secret, and so was erased when it ended. {cure}")
    spec = WorkflowSpec(source, record.file)
    if given and spec.hash != record.spec_hash:
        raise BusError("invalid-params", "That spec differs from the one that it began with. Run it anew.")
    return spec


def _with_secrets(record: RunRecord, spec: WorkflowSpec, given: Json) -> Json:
    erased = [name for name, value in record.inputs.items() if record.secrets_erased and masking.MASK in repr(value)]
    if lacking := [name for name in erased if name not in given]:
        cure = f"Give these again, as `inputs` or with --inputs-file: {', '.join(lacking):.500}."
        raise BusError("invalid-params", f"Its secret inputs were erased when it ended. {cure}")
    inputs = _checked(spec, record.inputs | given)
    if masked_inputs(inputs) != masked_inputs(record.inputs):
        raise BusError("invalid-params", "Only secrets may differ from the inputs that it began with. Run it anew.")
    return inputs


def _to_do_again(spec: WorkflowSpec, force: list[str]) -> list[str]:
    """With the steps inside those named, the approval that let them run once, and those given for their results."""
    steps = {step.id: step for step in walk(spec.steps)}
    names, order = list(force), list(steps)
    for place in force:
        name, bracket, _ = place.partition("[")
        if name not in steps or (bracket and any(steps[name].inside())):
            raise BusError("invalid-params", f"The run has no step {place[:200]!r}. It has: {', '.join(steps):.500}.")
        names += [each.id for each in steps[name].inside()] + _approval_of(spec, place)
        names += [later for later in order[order.index(name) + 1 :] if steps[later].kind == "approve"]
    return names


def _approval_of(spec: WorkflowSpec, place: str) -> list[str]:
    """The last approval on the way to a step, if there is one. In the step's own loops, only that turn's."""
    name, turns = place.partition("[")[0], re.findall(r"\[\d+\]", place)
    steps, found = list(walk(spec.steps)), []
    holders = [(each, inside) for each in steps if (inside := {inner.id for inner in each.inside()})]
    for step in reversed(steps[: [each.id for each in steps].index(name) + 1]):
        if step.kind == "approve":
            around = [(each, inside) for each, inside in holders if step.id in inside]
            loops = [inside for each, inside in around if each.kind == "foreach"]
            shares_turn = len(loops) <= len(turns) and all(name in inside for inside in loops)
            found.append(step.id + ("".join(turns[: len(loops)]) if shares_turn else ""))
            if len(around) == len(loops):  # One in a branch or a lane may not have been on the way.
                break
    return found
