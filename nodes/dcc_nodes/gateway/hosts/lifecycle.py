"""The gateway's part in supervision: it admits launches, ties hosts to them, and decides whether one may be stopped.

It never runs a DCC's command line. A daemon imports this only once something has been launched or asked.
"""

from __future__ import annotations

import asyncio
import logging
import time
import uuid
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dcc_bus.errors import UNKNOWN, BusError
from dcc_nodes.gateway.calls.dispatch import GATEWAY_ORIGIN
from dcc_nodes.gateway.calls.own_tools import OWN_SKILL
from dcc_nodes.gateway.calls.queue import Call
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.record import Record, Step, Target
from dcc_nodes.gateway.requests import Caller, Json, LaunchRequest, Selector, StopRequest
from dcc_nodes.supervisor import launches, processes, watching
from dcc_nodes.supervisor.launches import Launch
from dcc_nodes.supervisor.processes import Identity
from dcc_skills.manifest import declared_skill

if TYPE_CHECKING:
    from dcc_nodes.gateway.gateway import Gateway

log = logging.getLogger(__name__)

ANSWER_SECS = 10
GRACE_SECS, FORCED_GRACE_SECS = 5, 1  # From being told to exit to being killed.
ADOPT_EVERY_SECS = 1
MAX_ADOPTIONS = 10  # For one host in one daemon's life, in case supervisors cannot start.

# Policy and audit know them by these names. Neither can be found or called as a tool.
START, STOP = declared_skill(
    OWN_SKILL.name, "", [{"name": name, "description": name} for name in ("start_instance", "stop_instance")]
).tools
_FORCE = "Force the stop to end it anyway, losing whatever is unsaved."


class Lifecycle:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._in_order = asyncio.Lock()  # A host's joining is recorded before its leaving.
        self._tasks: set[asyncio.Task[None]] = set()
        self._minded: set[str] = set()

    def follow(self, instance_id: str, left: str | None) -> None:
        """Hear that a host has joined, or why it has left. Its calls have not been ended yet."""
        host = self._gateway.registry.get(instance_id)
        if left is not None:
            held = [call for call in self._gateway.dispatcher.calls.values() if call.host.id == instance_id]
            calls = [_summary(call) for call in _callers(held) if call.sent_at is not None and not call.done]
            self._later(self._record_leaving(instance_id, left, calls))
        elif host is not None and host.process is not None:
            self._later(self._mind(host, host.process))

    async def admit_launch(self, request: LaunchRequest, caller: Caller) -> Json:
        async def admit(record: Record) -> Json:
            record.target = Target(request.dcc_type)
            self._gateway.policy.check_edit(request.dcc_type, "", START, caller.grant)
            return {"operation_id": str(uuid.uuid4())}

        return await self._gateway.calls.perform(START, request, caller, admit)

    async def stop_instance(self, request: StopRequest, caller: Caller) -> Json:
        return await self._gateway.calls.perform(STOP, request, caller, lambda it: self._stop(request, caller, it))

    async def diagnostics(self, request: Selector, caller: Caller) -> Json:
        """A launched host has them after its death too, for the sake of its crash report."""
        try:
            host = self._one_host(request, caller)
            instance_id, identity = host.id, host.process
        except BusError as error:
            host, instance_id, identity = None, error.details.get("instance_id", ""), None
            if not (instance_id.startswith(caller.instance_id or "") and await self._launch_of(instance_id)):
                raise
        launch = await self._launch_of(instance_id)
        dcc = host.dcc if host else launch.dcc_type if launch else ""
        if not self._gateway.policy.allows_dcc(dcc) or caller.dcc not in (None, dcc) or not caller.grant.reaches(dcc):
            raise self._gateway.policy.denial("dcc-allowlist", "describe", dcc, instance_id)
        facts = {"instance_id": instance_id, "dcc_type": dcc}
        if launch is None:
            return facts | {"supervised": False, "process": await asyncio.to_thread(processes.usage, identity)}
        found = await asyncio.to_thread(launch.diagnostics)
        for crash in found["crashes"]:  # As in the audit. An argument may be the address of a private artefact.
            crash["calls"] = [call for call in crash["calls"] if caller.grant.sees_work_of(call.get("principal", ""))]
        return facts | found

    async def _stop(self, request: StopRequest, caller: Caller, record: Record) -> Json:
        gateway = self._gateway
        host: Instance | None
        if request.instance_id or not request.operation_id:
            host = self._one_host(request, caller)
            record.target, launch = host.target, await self._launch_of(host.id)
        else:
            launch = await asyncio.to_thread(launches.read, request.operation_id)
            host = gateway.registry.get((launch.runs[-1].instance_id or "") if launch.runs else "")
            record.target = host.target if host else Target(launch.dcc_type)
        gateway.policy.check_edit(record.target.dcc_type, record.target.instance_short, STOP, caller.grant)
        if launch is None:
            raise _refusal("not-owned", "start-instance did not launch this application, so only its user closes it.")
        _check_guards(request, launch)
        if host is not None and not request.force:
            await self._require_nothing_to_lose(host, (request.meta and request.meta.timeout_secs) or ANSWER_SECS)
        # Nothing is awaited from the host's answer to here, so no call can slip in between.
        ending = _order_stop(launch.operation_id, host.id if host else None, request.force)
        if host is not None and not host.left:
            gateway.membership.goodbye(host, exited=True)
        if not await asyncio.to_thread(
            processes.wait_for_end, ending, FORCED_GRACE_SECS if request.force else GRACE_SECS
        ):
            raise BusError("backend-error", f"The process {ending[0].pid} could not be ended.", UNKNOWN)
        return {
            "success": True,
            "stopped": bool(ending),
            "forced": request.force,
            "stop_scope": "owned_operation" if request.operation_id else "owner_session",
            "operation_id": launch.operation_id,
            "dcc_type": launch.dcc_type,
            "instance_id": host and host.id,
        }

    async def _require_nothing_to_lose(self, host: Instance, timeout: float) -> None:
        """Ask the host itself, now. Raise unless it is idle and has nothing unsaved."""
        dispatcher, method, others = self._gateway.dispatcher, "unsaved_work", list(host.queue)
        record = Record(dispatcher.new_id(), GATEWAY_ORIGIN, time.time(), [Step(method)], host.target, method)
        call = Call(record, host, {})
        call.watchers.append(lambda _: others.extend(host.queue))  # Told of the answer before the next call is sent.
        if not _callers(others):
            with suppress(BusError):
                dispatcher.submit(call, timeout)
                await dispatcher.wait(call, Caller("gateway", None), timeout)
        if busy := _callers([*others, *host.queue]):
            raise _refusal("busy", f"It has a call of {busy[0].record.steps[0].tool}. Wait for that. {_FORCE}")
        answer = call.result or {}
        if call.result is None and (record.error or {}).get("kind") != "not-found":
            raise _refusal("no-answer", f"It did not say whether it has unsaved work. {_FORCE}")
        if answer.get("paused"):
            raise _refusal("paused", f"The artist has paused agents in it. {_FORCE}")
        if editors := answer.get("editors"):
            advice = "The artist can save, clear or close that."
            raise _refusal("unsaved-work", f"It may have unsaved text in {str(editors)[:300]}. {advice} {_FORCE}")
        if answer.get("unsaved") is True:
            raise _refusal("unsaved-work", f"It may have unsaved work. Save that first. {_FORCE}")
        if answer.get("unsaved") is not False:
            raise _refusal("cannot-tell", f"It cannot tell whether it has unsaved work. {_FORCE}")

    def _one_host(self, selector: Selector, caller: Caller) -> Instance:
        if not selector.instance_id:
            raise BusError("bad-request", "Name the instance by its id.")
        return self._gateway.registry.one(selector, caller)

    async def _launch_of(self, instance_id: str) -> Launch | None:
        async with self._in_order:
            return await asyncio.to_thread(_launch_of, instance_id)

    async def _mind(self, host: Instance, identity: Identity) -> None:
        """Tie a host to its launch, if it has one, and see that it has a supervisor for as long as it lives."""
        async with self._in_order:
            launch = await asyncio.to_thread(_tie, host.id, host.dcc, identity)
        if launch is None:
            return
        host.hello.metadata |= launch.metadata()
        if host.id in self._minded:
            return
        self._minded.add(host.id)
        adoptions = 0
        try:
            while not host.left and adoptions < MAX_ADOPTIONS:
                if not await asyncio.to_thread(launches.is_watched, launch.operation_id):
                    adoptions += 1
                    await asyncio.to_thread(watching.spawn, launch.operation_id)
                await asyncio.sleep(ADOPT_EVERY_SECS)
        finally:
            self._minded.remove(host.id)

    async def _record_leaving(self, instance_id: str, reason: str, calls: list[Json]) -> None:
        async with self._in_order:
            await asyncio.to_thread(_record_leaving, instance_id, reason, calls)

    def _later(self, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            if not task.cancelled() and task.exception():
                log.warning("Cannot keep a launch's record: %s", task.exception())

        task = asyncio.get_running_loop().create_task(work)
        self._tasks.add(task)
        task.add_done_callback(ended)


def _callers(calls: list[Call]) -> list[Call]:
    return [call for call in calls if call.record.origin is not GATEWAY_ORIGIN]


def _summary(call: Call) -> Json:
    record = call.record
    return {
        "tool": ", ".join(step.tool for step in record.steps),
        "arguments": ", ".join(step.arguments for step in record.steps),
        "request_id": record.request_id or record.id,
        "principal": record.origin.principal,
        "agent_id": record.origin.agent_id,
        "started": call.started,
    }


def _refusal(reason: str, message: str) -> BusError:
    kind = "forbidden" if reason in ("not-owned", "guard") else "instance-conflict"
    return BusError(kind, f"Nothing was stopped. {message}", reason=reason)


def _check_guards(request: StopRequest, launch: Launch) -> None:
    if not (request.operation_id or (request.expected_owner and request.expected_session)):
        raise _refusal("guard", "Give the id of the operation that launched it, or its expected owner and session.")
    for name, expected, actual in (
        ("operation", request.operation_id, launch.operation_id),
        ("owner", request.expected_owner, launch.owner),
        ("session", request.expected_session, launch.session),
        ("application", request.dcc_type and request.dcc_type.lower(), launch.dcc_type),
    ):
        if expected not in (None, actual):
            raise _refusal("guard", f"Its {name} is not {expected!r}.")


def _launch_of(instance_id: str) -> Launch | None:
    return next((each for each in launches.every() if any(run.instance_id == instance_id for run in each.runs)), None)


def _tie(instance_id: str, dcc: str, identity: Identity) -> Launch | None:
    """Only a run's first host is its own: the artist may open another application from within it."""
    for candidate in reversed(launches.every()):
        if candidate.dcc_type == dcc and candidate.runs and candidate.runs[-1].ended_at is None:
            with launches.editing(candidate.operation_id) as launch:
                run = launch.runs[-1]
                if run.host == identity or (run.host is None and run.process.began(identity)):
                    run.host, run.instance_id, run.left = identity, instance_id, None
                    return launch
    return None


def _record_leaving(instance_id: str, reason: str, calls: list[Json]) -> None:
    if found := _launch_of(instance_id):
        with launches.editing(found.operation_id) as launch:
            for run in launch.runs:
                if run.instance_id == instance_id:
                    run.left, run.calls = reason, calls


def _order_stop(operation_id: str, cleared: str | None, force: bool) -> list[Identity]:
    """End a launch, if its process is gone or is the host that was `cleared`. Return what was told to exit."""
    with launches.editing(operation_id) as launch:
        run = launch.runs[-1] if launch.runs else None
        ending = run.alive() if run else []
        if run and ending and not force and (cleared is None or run.instance_id != cleared):
            raise _refusal("no-answer", f"It is not on the bus, so it cannot be asked about unsaved work. {_FORCE}")
        if run and run.host is None:  # Which of them is the application is not known yet.
            ending += run.process.descendants()
        launch.outcome = launch.outcome or "stopped"
    processes.signal_end(ending)
    return ending
