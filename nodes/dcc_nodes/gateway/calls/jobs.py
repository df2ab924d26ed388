"""Jobs: calls whose callers hold an id and come back for the result."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable

import msgspec

from dcc_bus.errors import UNKNOWN, BusError
from dcc_nodes.gateway.calls.dispatch import Dispatcher, stored_result
from dcc_nodes.gateway.calls.queue import Call
from dcc_nodes.gateway.record import Record
from dcc_nodes.gateway.requests import Caller, Json
from dcc_nodes.gateway.store import Store
from dcc_nodes.gateway.workflows import RUN_PREFIX
from dcc_nodes.timestamps import timestamp

_FORGET = """UPDATE calls SET is_job = 0, result = NULL, result_bytes = 0 WHERE is_job AND completed_at <= ?1
    AND instr(json_extract(CAST(record AS TEXT), '$.target.instance_id'), ?2) = 1
    AND (?3 IS NULL OR json_extract(CAST(record AS TEXT), '$.target.dcc_type') = ?3)
    AND (?4 IS NULL OR json_extract(CAST(record AS TEXT), '$.origin.principal') = ?4)"""


def job_handle(record: Record) -> Json:
    """The answer to a call that goes on as a job."""
    poll = {"owner": "core", "tool": "jobs_get_status", "arguments": {"job_id": record.id}}
    handle = {
        "job_id": record.id,
        "status": record.status,
        "core_job_id": record.id,
        "job_id_owner": "core",
        "parent_job_id": record.parent_job_id,
        "core_poll": poll,
    }
    response = record.response({"output": handle})
    response["_meta"] = {"dcc": response["_meta"]["dcc"], "dcc.job": record.job}
    return response


class Jobs:
    serve_run: Callable[[str, Json, Caller], Awaitable[Json]]  # The gateway sets it.

    def __init__(self, dispatcher: Dispatcher, store: Store) -> None:
        self._dispatcher = dispatcher
        self._store = store

    async def serve(self, tool: str, given: Json, caller: Caller) -> Json:
        """Run one of the `jobs_*` tools. They answer in the shape of an MCP result, which their clients expect."""
        if tool == "jobs_cleanup":
            answer = await self.clean_up(given.get("older_than_hours", 24), caller)
        elif given["job_id"].startswith(RUN_PREFIX):
            answer = await self.serve_run(tool, given, caller)
        elif tool == "jobs_cancel":
            answer = await self.cancel(given["job_id"], caller)
        else:
            answer = await self.status(
                given["job_id"], given.get("include_result", True), given.get("wait_secs", 0), caller
            )
        text = msgspec.json.encode({key: value for key, value in answer.items() if key != "result"}).decode()
        return {"content": [{"type": "text", "text": text}], "structuredContent": answer, "isError": False}

    async def status(
        self, job_id: str, include_result: bool = True, wait_secs: float = 0, caller: Caller | None = None
    ) -> Json:
        record, call = self._find(job_id, caller)
        if call is not None and wait_secs:
            await self._dispatcher.sleep_on(call, wait_secs)
        if call is not None and call.done:
            await self.confirm_end(record)
        if caller is not None:
            caller.is_private |= record.is_private
        status = job_status(record)
        if record.completed_at is None or record.error is not None:
            return status
        result = call.result if call is not None else None
        if result is None:
            body = await self._store.result(job_id)
            if body is None:
                return status | {"result_expired": True}
            result = stored_result(body)
        if record.method == "batch":
            status["batch"], result = True, {"output": record.batch_response(result)}
        output = result.get("output")
        if record.tool_failed:
            status["error"] = str(output.get("message") or "A call of the batch failed.")  # type: ignore[union-attr]
        if include_result:
            status |= {"result": output} | ({"stdout": result["stdout"]} if "stdout" in result else {})
        step = record.steps[-1]
        hints = step.on_failure if record.tool_failed else step.on_success
        place = f"{record.target.dcc_type}.{record.target.instance_short}."
        return status | record.adapter_job(output) | ({"next_tools": [place + name for name in hints]} if hints else {})

    async def confirm_end(self, record: Record) -> None:
        """Once a job's end is reported, no restart may change it. The next daemon would run one stored as pending."""
        self._dispatcher.save_outcomes()
        await asyncio.wait([self._store.barrier()])
        is_stored = record.id not in self._dispatcher.calls
        if not is_stored and record.error and record.error["kind"] != "storage-failed":
            cause = self._store.failure.message if self._store.failure else "Ask again."
            message = f"The end of the job {record.id} is not stored yet, so a restart could still run it. {cause}"
            raise BusError("storage-failed", message, UNKNOWN)

    async def cancel(self, job_id: str, caller: Caller | None = None) -> Json:
        record, call = self._find(job_id, caller)
        if caller is not None and caller.grant.read_only and record.origin.principal != caller.principal:
            raise BusError("forbidden", "The token is read-only, and may cancel only its own jobs.")
        if call is not None:
            self._dispatcher.cancel(call, BusError("cancelled", "The job was cancelled."))
            await asyncio.wait([self._store.barrier()])
        return await self.status(job_id, include_result=False, wait_secs=0.25)

    async def clean_up(self, older_than_hours: float, caller: Caller) -> Json:
        """A job's row stays until retention takes it, so that its request id still cannot run twice."""
        if caller.grant.read_only:
            raise BusError("forbidden", "The token is read-only, and this would remove results.")
        whose = None if "admin" in caller.grant.rights else caller.principal
        values = time.time() - older_than_hours * 3600, (caller.instance_id or "").lower(), caller.dcc, whose
        removed = await self._store.write(_FORGET, values)
        return {"removed": removed, "older_than_hours": older_than_hours}

    def watch(self, job_id: str) -> AsyncGenerator[Json, None]:
        """Yield a job's status now and after each change, ending with its result. A slow reader skips to the latest."""
        record, call = self._find(job_id)

        async def statuses() -> AsyncGenerator[Json, None]:
            changed = asyncio.Event()
            watchers = call.watchers if call is not None else []
            watchers.append(watcher := lambda _: changed.set())
            try:
                while record.completed_at is None:
                    changed.clear()
                    yield job_status(record)
                    await changed.wait()
            finally:
                watchers.remove(watcher)
            yield await self.status(job_id)

        return statuses()

    def _find(self, job_id: str, caller: Caller | None = None) -> tuple[Record, Call | None]:
        call = self._dispatcher.calls.get(job_id)
        record = call.record if call is not None and call.record.job else self._store.job(job_id)
        if record is None or (caller is not None and not _may_reach(caller, record)):
            raise BusError("not-found", f"There is no job {job_id!r}. Jobs are kept for a day after they end.")
        return record, call


def _may_reach(caller: Caller, record: Record) -> bool:
    target, grant = record.target, caller.grant
    if not (grant.sees_work_of(record.origin.principal) and grant.reaches(target.dcc_type)):
        return False
    return target.instance_id.startswith((caller.instance_id or "").lower()) and caller.dcc in (None, target.dcc_type)


def job_status(record: Record) -> Json:
    status = {
        "job_id": record.id,
        "status": record.status,
        "tool": record.steps[0].tool,
        "instance_id": record.target.instance_id,
        "dcc_type": record.target.dcc_type,
        "parent_job_id": record.parent_job_id,
        "created_at": timestamp(record.created_at),
        "started_at": timestamp(record.started_at),
        "completed_at": timestamp(record.completed_at),
        "updated_at": timestamp(record.completed_at or record.started_at or record.created_at),
        "progress": record.progress,
        "error": record.error and record.error["message"],
    }
    return status | {"failure": record.error} if record.error else status
