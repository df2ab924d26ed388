"""Walks one workflow. After a restart it walks it again from the top, and the journal answers for finished steps."""

from __future__ import annotations

import asyncio
import hashlib
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from dcc_bus.errors import UNKNOWN, BusError
from dcc_nodes import masking
from dcc_nodes.gateway.requests import Json, Selector
from dcc_nodes.gateway.workflows import ApproveRequest
from dcc_nodes.timestamps import timestamp
from dcc_nodes.workflow import expressions, files, hiding
from dcc_nodes.workflow.journal import Entry, Journal, RunRecord, patiently
from dcc_nodes.workflow.spec import Step, WorkflowSpec, walk
from dcc_nodes.workflow.tool_step import OUTCOME_UNKNOWN, ToolStep

if TYPE_CHECKING:
    from dcc_nodes.gateway.gateway import Gateway

log = logging.getLogger(__name__)

MAX_STEPS_TAKEN = 1_000_000
MAX_GATHERED_BYTES = 64 << 20  # Of a foreach whose output a later step reads.
MAX_PROMPT_CHARS = 4000


@dataclass
class Gate:
    """An approval that is being waited for."""

    prompt: str
    entry: Entry
    expires_at: float | None
    is_deciding: bool = False


class _Stopped(Exception):
    """Unwinds the steps around one that has failed. The run's record has the cause."""


class Run:
    def __init__(
        self,
        gateway: Gateway,
        journal: Journal,
        key_locks: MutableMapping[str, asyncio.Lock],
        record: RunRecord,
        spec: WorkflowSpec,
    ) -> None:
        self.gateway, self.journal, self.key_locks, self.record, self.spec = gateway, journal, key_locks, record, spec
        self.secrets = self._given_secrets = hiding.longest_first(*masking.secrets_in(record.inputs), *spec.secrets)
        self._has_read_screen = False
        record.spec_holds_secret = spec.holds_secret
        self._doubtful = hiding.doubtful(masking.secrets_in(record.inputs), record.inputs)
        self._returned_secrets: deque[str] = deque(maxlen=hiding.MAX_FOLLOWED)
        self._erased: list[str] = []  # The steps whose outputs lost a secret when the run last ended.
        self.gates: dict[str, Gate] = {}
        self.calling: set[ToolStep] = set()
        self.has_ended = self._is_ending = False
        self._error: Json | None = None  # Once there is one, nothing more starts.
        self._taken = 0
        self._unwritten: dict[str, Entry] = {}  # Steps that have just finished. They share the next step's write.
        self._change = asyncio.Event()
        record.steps = {step.id: {"status": "pending"} for step in walk(spec.steps)}

    async def walk(self) -> None:
        record = self.record
        with suppress(_Stopped):
            await self._sequence(self.spec.steps, {"inputs": record.inputs, "steps": {}}, "")
        await self._write({})
        if self._error is None:
            record.steps = {
                name: {"status": "skipped"} if state["status"] == "pending" else state
                for name, state in record.steps.items()
            }
        status = "cancelled" if record.status == "cancelled" else _status(self._error)
        ended = msgspec.structs.replace(record, status=status, error=self._error, completed_at=time.time())
        self._is_ending = True
        await patiently(lambda: self._save_ended(ended))
        if self._has_secrets:
            await self.journal.drop_old_copies()
        self.record, self.has_ended = ended, True
        self._changed()

    async def cancel(self) -> None:
        """It is stored first, so that no restart can undo it. A running tool is asked to stop, and is waited for."""
        if self._is_ending:
            return
        record, error = self.record, BusError("cancelled", "The run was cancelled.").to_dict()
        self._error = self._error or error
        record.status, record.error, record.completed_at = "cancelled", self._error, time.time()
        saving = self._save_ended(record)
        for each in list(self.calling):
            each.cancel()
        self._changed()
        await saving

    async def decide(self, request: ApproveRequest, by: str) -> None:
        place, approved, reason = request.step_id, request.approved, request.reason
        gate = self.gates.get(place)
        if gate is None or gate.is_deciding or self._error is not None:
            raise BusError("not-found", f"The step `{place:.200}` is not waiting for an approval.")
        if request.prompt not in (None, gate.prompt):
            raise BusError("invalid-params", f"The step `{place}` now asks something else. Nothing was decided.")
        refusal = None if approved else BusError("approval-refused", f"It was refused. {reason}".strip()).to_dict()
        output = {"approved": approved, "reason": reason, "by": by}
        decided = msgspec.structs.replace(gate.entry, done=approved, output=output, error=refusal)
        gate.is_deciding = True
        try:
            await self.journal.note(self.record.id, place, decided)
            gate.entry = decided
            del self.gates[place]
        finally:
            gate.is_deciding = False
            self._changed()

    async def until(self, condition: Callable[[], object], seconds: float | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._change.wait()

    async def pause(self, seconds: float) -> None:
        """Raise as soon as the run is stopping."""
        if seconds:
            await self.until(lambda: self._error, seconds)
        if self._error is not None:
            raise BusError("cancelled", "The run has stopped.")

    def note(self, place: str, entry: Entry) -> Awaitable[None]:
        return self._write({place: entry})

    def entry(self, place: str) -> Entry | None:
        return self._unwritten.get(place) or self.journal.entry(self.record.id, place)

    def forced_at(self, step: Step, place: str) -> int:
        return max(self.record.forced.get(step.id, 0), self.record.forced.get(place, 0))

    def selector(self, step: Step) -> Selector:
        bound = None if "." in step.tool else self.record.hosts.get(step.dcc or "")
        return Selector(instance_id=bound, dcc_type=step.dcc)

    def show(self, step: Step, status: str, **facts: Any) -> None:
        self.record.steps[step.id] = {"status": status, **facts}
        self._changed()

    def approvals(self) -> list[Json]:
        return [
            {"step_id": place, "prompt": gate.prompt, "expires_at": timestamp(gate.expires_at)}
            for place, gate in self.gates.items()
        ]

    def filled(self, template: Any, root: Json) -> Any:
        """A mask must not reach a tool in a secret's place."""
        value = expressions.render(template, root)
        if self._erased and repr(value).count(masking.MASK) > repr(template).count(masking.MASK):
            cure = f"Resume with the step that returns it in force_steps: {' or '.join(self._erased):.500}."
            raise BusError("invalid-params", f"It needs a secret that was erased when the run ended. {cure}")
        return value

    @property
    def secrets_in_outputs(self) -> tuple[str, ...]:
        return tuple(each for each in self.secrets if each not in self._doubtful)

    @property
    def _has_secrets(self) -> bool:
        return bool(self.secrets) or self.spec.holds_secret or self._has_read_screen

    def _save_ended(self, record: RunRecord) -> Awaitable[int]:
        self.gateway.dispatcher.save_outcomes()  # Or the last step's result would be written after the erasing.
        return self.journal.save(record, self.secrets_in_outputs if self._has_secrets else None)

    def _changed(self) -> None:
        self._change.set()
        self._change.clear()

    async def _write(self, entries: dict[str, Entry]) -> None:
        if entries := self._unwritten | entries:
            await patiently(lambda: self.journal.note_all(self.record.id, entries))
            for place in entries:
                self._unwritten.pop(place, None)

    async def _sequence(self, steps: list[Step], root: Json, turn: str) -> None:
        for step in steps:
            await self._step(step, root, turn)

    async def _step(self, step: Step, root: Json, turn: str) -> None:
        """`turn` counts the loops around it, as in `[3][0]`."""
        place = step.id + turn
        self._taken += 1
        if self._taken % 100 == 0:  # Finished steps never wait, and there may be very many.
            await asyncio.sleep(0)
        if self._error is not None:
            raise _Stopped
        self.show(step, "running")
        try:
            if self._taken > MAX_STEPS_TAKEN:
                raise BusError("too-large", f"A run takes at most {MAX_STEPS_TAKEN:,} steps.")
            if step.kind in ("foreach", "parallel", "branch"):
                result = {"output": await getattr(self, f"_{step.kind}")(step, root, turn), "file_refs": []}
            else:
                result = await self._recorded(step, root, place)
        except _Stopped:
            self.show(step, _status(self._error))
            raise
        except Exception as error:
            if not isinstance(error, BusError):
                log.exception("The step %s of %s failed", place, self.record.id)
            cause = error if isinstance(error, BusError) else BusError("internal", repr(error), UNKNOWN)
            message = masking.without(f"Step `{place}`: {cause.message}", self.secrets)
            facts = {"kind": cause.kind, "message": message, "started": cause.started, "step_id": place}
            self._error = self._error or facts | {"line": step.line, "attempts": cause.details.get("attempts")}
            self.show(step, _status(facts))
            raise _Stopped from None
        root["steps"][step.id] = result
        self.show(step, "completed")

    async def _recorded(self, step: Step, root: Json, place: str) -> Json:
        resumes = self.record.resumes
        entry = self.entry(place) or Entry(resumes)
        if entry.resumes < self.forced_at(step, place):
            entry = Entry(resumes, entry.serial + 1)
        elif entry.resumes < resumes and not entry.done:
            entry.resumes, entry.tries, entry.error = resumes, 0, None
            entry.since = None if step.kind == "approve" else entry.since
        if entry.since or entry.error or step.policy.idempotency_key:  # It may wait long before it writes.
            await self._write({})
        if not entry.done and step.kind == "approve":
            entry = await self._approval(step, root, place, entry)
        elif not entry.done:
            await ToolStep(self, step, place, entry, root).perform()
            self._unwritten[place] = entry
        if entry.erased:
            self._erased.append(place)
        self._has_read_screen |= entry.is_screen
        if found := (*hiding.returned(entry.output), *entry.secrets):
            self._returned_secrets += (each for each in reversed(found) if each not in self.secrets)
            self.secrets = hiding.longest_first(*self._given_secrets, *self._returned_secrets)
        if entry.file_refs is None and self.spec.reads(step, "file_refs"):
            await self._write({})
            host = self.gateway.registry.get(entry.instance_id)
            is_local = host is not None and host.process is not None
            folder = self.journal.folder(self.record.id)
            entry.file_refs = await asyncio.to_thread(files.hand_over, entry.output, folder, is_local)
            await self.note(place, entry)
        return {"output": entry.output, "file_refs": entry.file_refs or []}

    async def _approval(self, step: Step, root: Json, place: str, entry: Entry) -> Entry:
        if entry.error is not None:
            raise BusError.from_dict(entry.error)
        prompt = masking.without(str(expressions.render(step.prompt, root)), self.secrets)[:MAX_PROMPT_CHARS]
        if entry.since is None:
            entry.since = time.time()
            await self.note(place, entry)
        timeout = step.policy.timeout_secs
        self.gates[place] = gate = Gate(prompt, entry, timeout and entry.since + timeout)
        self.show(step, "waiting")
        # By the wall clock, which unlike the loop's goes on while the machine sleeps.
        while place in self.gates and not self._error and time.time() < (gate.expires_at or float("inf")):
            patience = gate.expires_at and min(gate.expires_at - time.time(), 1)
            await self.until(lambda: place not in self.gates or self._error, patience)
        await self.until(lambda: not gate.is_deciding, None)
        if self.gates.pop(place, None) is not None:
            await self.pause(0)
            raise BusError("timeout", f"Nobody approved it within {timeout:g} s.")
        if gate.entry.error is not None:
            raise BusError.from_dict(gate.entry.error)
        return gate.entry

    async def _foreach(self, step: Step, root: Json, turn: str) -> Json:
        found = expressions.query(step.path, root)
        items = found if isinstance(found, list) else [] if found is None else [found]
        if len(items) > expressions.MAX_ITEMS:
            raise BusError("too-large", f"A foreach takes at most {expressions.MAX_ITEMS:,} items.")
        await self._hold_to(items, step, step.id + turn)
        inner, results, iterations, size = [each.id for each in step.inside()], root["steps"], [], 0
        for index, item in enumerate(items):
            for name in inner:  # A step that this turn skips must not answer with the last turn's output.
                results.pop(name, None)
            self.show(step, "running", progress={"current": index, "total": len(items)})
            await self._sequence(step.steps, root | {"item": item, step.item_name: item}, f"{turn}[{index}]")
            if self.spec.reads(step, "output"):  # Only then are the outputs held in memory.
                iterations.append({name: results[name]["output"] for name in inner if name in results})
                size += len(msgspec.msgpack.encode(iterations[-1]))
                if size > MAX_GATHERED_BYTES:
                    raise BusError("too-large", f"Its outputs, which are read later, pass {size >> 20} MiB. Use files.")
        return {"iterations": iterations}

    async def _hold_to(self, items: list[Any], step: Step, place: str) -> None:
        """A forced step may give other items. By their numbers, some would be done twice and others never."""
        digest = hashlib.sha256(msgspec.msgpack.encode(items)).digest()
        entry = self.entry(place)
        if entry is None or entry.resumes < self.forced_at(step, place):
            if items:
                await self.note(place, Entry(self.record.resumes, items_digest=digest))
        elif entry.items_digest != digest:
            advice = f"Resume with `{step.id}` in force_steps to take every item afresh, or start a new run."
            raise BusError("invalid-params", f"Its items have changed since it began. {advice}")

    async def _parallel(self, step: Step, root: Json, turn: str) -> Json:
        """After one fails, the others start nothing new, but their running tools are left to finish."""

        async def lane(each: Step, own: Json) -> bool:
            has_finished = False
            with suppress(_Stopped):
                await self._step(each, own, turn)
                has_finished = True
            await self._write({})  # The other lanes may take long.
            return has_finished

        roots = [root | {"steps": dict(root["steps"])} for _ in step.steps]
        if not all(await asyncio.gather(*map(lane, step.steps, roots))):
            raise _Stopped
        for own in roots:
            root["steps"].update(own["steps"])
        return {each.id: root["steps"][each.id]["output"] for each in step.steps}

    async def _branch(self, step: Step, root: Json, turn: str) -> Json:
        found = expressions.query(step.path, root)
        await self._sequence(step.steps if found else step.otherwise, root, turn)
        return {"branch": "then" if found else "else"}


def _status(error: Json | None) -> str:
    if error is None:
        return "completed"
    return {OUTCOME_UNKNOWN: "interrupted", "cancelled": "cancelled"}.get(error["kind"], "failed")
