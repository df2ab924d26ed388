"""Jobs as the tasks extension shows them. A task's id is its job's, so it outlives the daemon too."""

from __future__ import annotations

from dcc_bridges.mcp import elicitation, results
from dcc_bridges.mcp.protocol import MISSING_CAPABILITY, Json, RpcError
from dcc_bridges.mcp.request import TASKS, Request
from dcc_bus.errors import BusError
from dcc_nodes import limits
from dcc_nodes.gateway.calls.questions import Question
from dcc_nodes.gateway.gateway import Gateway

POLL_INTERVAL_MS = 1000


def is_wanted(response: Json, request: Request) -> bool:
    """A client that knows tasks gets one in place of a job's handle."""
    return "dcc.job" in response.get("_meta", ()) and request.declares(TASKS)


async def as_task(gateway: Gateway, response: Json, request: Request) -> Json:
    job = await gateway.request(
        "job", {"job_id": response["output"]["job_id"], "include_result": False}, request.caller
    )
    return _task(job) | {"resultType": "task", "status": "working"}  # Even if it has ended: `tasks/get` has the result.


class Tasks:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def get(self, request: Request) -> Json:
        job = await self._ask("job", request)
        task = _task(job)
        if (question := self._question(request)) is not None:
            return task | {"status": "input_required", "inputRequests": elicitation.input_requests(question)}
        if task["status"] != "completed":
            return task
        if "failure" in job:
            result = results.refusal(BusError.from_dict(job["failure"]))
        elif job.get("result_expired"):
            result = results.refusal(BusError("result-expired", "The job ran, and its result is no longer kept.", True))
        else:
            result = await results.of_job(job, request)
        return task | {"result": result | {"resultType": "complete"}}

    async def update(self, request: Request) -> Json:
        await self._ask("job", request)
        answers = elicitation.answers_in(request)
        if (question := self._question(request)) is not None:
            elicitation.answer_from(answers, question)
        return {}

    async def cancel(self, request: Request) -> Json:
        await self._ask("cancel_job", request)
        return {}

    def _question(self, request: Request) -> Question | None:
        """Only the client that made a call is shown its question."""
        call = self._gateway.dispatcher.calls.get(request.text("taskId"))
        if call is None or call.caller is None or call.question is None or not call.question.is_open:
            return None
        is_own = (call.caller.principal, call.caller.agent_id) == (request.caller.principal, request.caller.agent_id)
        return call.question if is_own else None

    async def _ask(self, method: str, request: Request) -> Json:
        if not request.declares(TASKS):
            needed: Json = {"requiredCapabilities": {"extensions": {TASKS: {}}}}
            raise RpcError(MISSING_CAPABILITY, f"{request.method} is for clients that declare {TASKS}.", needed)
        return await self._gateway.request(method, {"job_id": request.text("taskId")}, request.caller)


def _task(job: Json) -> Json:
    """A task's `failed` is for faults of the protocol. A job that failed is `completed`, with an error result."""
    status = (
        "working"
        if job["status"] in results.UNFINISHED
        else "cancelled"
        if job["status"] == "cancelled"
        else "completed"
    )
    task = {
        "taskId": job["job_id"],
        "status": status,
        "createdAt": job["created_at"],
        "lastUpdatedAt": job["updated_at"],
        "ttlMs": limits.KEEP_OUTCOMES_SECS * 1000,
        "pollIntervalMs": POLL_INTERVAL_MS,
    }
    message = job["error"] or (job["progress"] or {}).get("message")
    return task | {"statusMessage": message} if message else task
