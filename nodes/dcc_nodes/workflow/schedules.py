"""Starts runs by the clock and by webhook."""

from __future__ import annotations

import asyncio
import hmac
import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from dcc_bus.errors import BusError
from dcc_nodes import masking
from dcc_nodes.gateway.requests import Caller, Json
from dcc_nodes.gateway.workflows import RunRequest
from dcc_nodes.timestamps import timestamp
from dcc_nodes.workflow import expressions
from dcc_nodes.workflow.journal import DELIVERIES, FIRES, Entry
from dcc_nodes.workflow.schedule_file import Schedule, is_schedule_file, read_file, read_schedules
from dcc_nodes.workflow.tool_step import digest

if TYPE_CHECKING:
    from dcc_nodes.workflow.service import Service

log = logging.getLogger(__name__)

TICK_SECS = 0.25
GRACE_SECS = 60  # A fire that is later than this is skipped.

_AT_CAPACITY = "max_concurrent_exceeded"


class Scheduler:
    def __init__(self, service: Service, folder: Path | None, clock: Callable[[], float] = time.time) -> None:
        self.schedules: dict[str, Schedule] = {}
        self._service, self._folder, self._clock = service, folder, clock
        self._journal = service.runs.journal
        self._problems: list[str] = []
        self._stamps: object = None
        self._next: dict[str, float | None] = {}  # Each cron's next fire, before jitter.
        self._last: dict[str, Json] = {}
        self._one_at_a_time = asyncio.Lock()
        self._read_files()
        self._ticking = asyncio.create_task(self._keep_ticking())

    async def close(self) -> None:
        self._ticking.cancel()
        await asyncio.wait([self._ticking])

    async def listing(self) -> Json:
        self._read_files()
        rows = [
            {
                "id": each.id,
                "workflow": each.workflow,
                "enabled": each.enabled,
                "next_fire": timestamp(each.cron.after(self._clock()) if each.cron and each.enabled else None),
                "webhook": each.path and {"path": each.path, "open": each.enabled and bool(each.secret())},
                "running": self._running(each),
                "last": self._last.get(each.id),
            }
            for each in self.schedules.values()
        ]
        return {"folder": str(self._folder), "schedules": rows, "problems": self._problems}

    def webhook(self, path: str) -> Schedule | None:
        return next((each for each in self.schedules.values() if each.path == path and each.enabled), None)

    async def deliver(self, schedule: Schedule, body: bytes, signature: str) -> tuple[int, Json]:
        """Return a webhook's status and answer. Nothing of the body is read before its signature holds."""
        secret = schedule.secret()
        if not secret:
            return 500, {"error": "webhook_secret_missing"}
        expected = f"sha256={hmac.digest(secret, body, 'sha256').hex()}"
        if not hmac.compare_digest(expected.encode(), signature.strip().lower().encode(errors="replace")):
            return 401, {"error": "invalid_signature"}
        try:
            payload = msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf").strip() or b"{}")
        except (msgspec.MsgspecError, RecursionError, ValueError):
            return 400, {"error": "invalid_json"}
        # Only the body is signed, so only the body can tell a new delivery from a replayed one.
        delivery, facts = digest(schedule.id, body), {"schedule_id": schedule.id, "workflow": schedule.workflow}
        try:
            async with self._one_at_a_time:
                if self._journal.entry(DELIVERIES, delivery) is not None:
                    return 200, {"status": "duplicate", **facts}
                started = await self._fire(schedule, delivery, payload=payload)
                await self._journal.note(DELIVERIES, delivery, Entry(done=True))
        except BusError as error:
            if error.kind == _AT_CAPACITY:
                return 429, {"error": _AT_CAPACITY}
            return 500, {"error": "sink_failed"}  # The sender is not the owner, who finds the cause in the listing.
        return 202, {"status": "enqueued", **facts, **started}

    async def tick(self) -> None:
        self._read_files()
        for schedule in list(self.schedules.values()):
            if schedule.cron is not None and schedule.enabled:
                with suppress(BusError):  # `_fire` or the store has logged it.
                    await self._fire_if_due(schedule, schedule.cron.after)

    async def _keep_ticking(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECS)
            try:
                await self.tick()
            except Exception:
                log.exception("A schedule failed")

    async def _fire_if_due(self, schedule: Schedule, after: Callable[[float], float | None]) -> None:
        now, name = self._clock(), schedule.id
        if name not in self._next:
            seen = self._journal.entry(FIRES, name)
            if seen is None:
                await self._journal.note(FIRES, name, Entry(since=now))
            self._next[name] = after(seen.since if seen and seen.since else now)
        due, earliest = self._next[name], now - GRACE_SECS - schedule.jitter_secs
        if due is not None and due < earliest:
            log.warning("The schedule %s missed its fires from %s on. They are skipped.", name, timestamp(due))
            self._last[name] = {"at": timestamp(due), "error": "Missed: the daemon was down, or the machine asleep."}
            due = self._next[name] = after(earliest)
        # The same jitter after a restart, or a fire could fall between the old draw and the new.
        if (
            due is not None
            and due <= now
            and now >= due + random.Random(f"{name}{due}").uniform(0, schedule.jitter_secs)
        ):
            self._next[name] = after(handled := max(due, now - schedule.jitter_secs))
            try:
                async with self._one_at_a_time:
                    await self._fire(schedule, digest(name, due))
            finally:
                await self._journal.note(FIRES, name, Entry(since=handled))

    async def _fire(self, schedule: Schedule, run_id: str, **trigger: Any) -> Json:
        last = self._last[schedule.id] = {"at": timestamp(self._clock())}
        try:
            if 0 < schedule.max_concurrent <= self._running(schedule):
                raise BusError(_AT_CAPACITY, f"Skipped: max_concurrent is {schedule.max_concurrent}.")
            trigger |= {"schedule_id": schedule.id, "workflow": schedule.workflow}
            request = RunRequest(inputs=expressions.render(schedule.inputs, {"trigger": trigger}), dcc=schedule.dcc)
            if (file := schedule.workflow_file()) is not None:
                request.spec, request.file = read_file(file), file.name
            else:
                request.skill, _, request.name = schedule.workflow.rpartition("/")
            caller = Caller("schedule", schedule.id, agent_id=f"schedule:{schedule.id}")
            started = await self._service.run_workflow(request, caller, run_id, schedule.id)
        except BusError as error:
            given = masking.secrets_in([schedule.inputs, trigger])
            last["error"] = masking.mask_text(masking.without(error.message, given))
            log.warning("The schedule %s started nothing: %s", schedule.id, last["error"])
            raise
        last["workflow_id"] = started["workflow_id"]
        return {"workflow_id": started["workflow_id"], "inputs": msgspec.json.decode(masking.excerpt(request.inputs))}

    def _running(self, schedule: Schedule) -> int:
        return sum(run.record.schedule_id == schedule.id for run in self._service.runs.active.values())

    def _read_files(self) -> None:
        try:
            paths = (
                sorted(each for each in self._folder.iterdir() if is_schedule_file(each.name)) if self._folder else []
            )
        except OSError:
            paths = []
        stamps = [(path, _stamp(path)) for path in paths]
        if stamps != self._stamps:
            self._stamps = stamps
            self.schedules, self._problems = read_schedules(paths)
            self._next = {}
            for problem in self._problems:
                log.warning("A schedule has a problem: %s", problem)


def _stamp(path: Path) -> object:
    with suppress(OSError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size
    return None
