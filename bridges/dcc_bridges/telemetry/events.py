"""What may leave the daemon. Messages, arguments and scene names are not among the fields."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Iterator
from pathlib import Path

from dcc_nodes.gateway.audit.trail import Finished, Verdict
from dcc_nodes.gateway.record import Record, Step
from dcc_nodes.gateway.requests import Json

NAMES = (
    *("tool.completed", "tool.failed", "instance.joined", "instance.unreachable", "instance.left", "instance.died"),
    *("workflow.completed", "workflow.failed", "workflow.cancelled", "daemon.error"),
)
FIELDS = (
    *("dcc_type", "instance_id", "skill", "tool", "tool_slug", "request_id", "trace_id", "agent_id", "duration_ms"),
    *("error_kind", "reason", "workflow", "workflow_id", "logger", "place"),
)
UNKNOWN_TOOL = "(unknown)"

Event = tuple[str, Json]


def tool_of(record: Record, step: Step, verdict: Verdict) -> str:
    """A name that was never resolved is whatever the caller typed."""
    was_queued = record.queued_at is not None and not step.refusal
    return step.tool if step.skill or step.validated or was_queued or verdict[1] is None else UNKNOWN_TOOL


def of_call(call: Finished, wanted: set[str]) -> Iterator[Event]:
    record, target = call.record, call.record.target
    for step, verdict in zip(record.steps, call.verdicts, strict=True):
        name = "tool.failed" if verdict[1] else "tool.completed"
        if name in wanted and verdict[0] != "replayed":
            tool = tool_of(record, step, verdict)
            data = {
                "dcc_type": target.dcc_type,
                "instance_id": target.instance_id,
                "skill": step.skill,
                "tool": tool,
                "tool_slug": f"{target.dcc_type}.{target.instance_short}.{tool}" if target.instance_id else tool,
                "request_id": record.request_id or record.id,
                "trace_id": record.trace_id,
                "agent_id": record.origin.agent_id,
                "duration_ms": round((call.at - record.created_at) * 1e3 / len(record.steps), 3),
                "error_kind": verdict[1],
            }
            yield name, {field: value for field, value in data.items() if value not in (None, "")}


def of_topic(topic: str, data: Json) -> Iterator[Event]:
    if topic.startswith("instance."):
        facts: Json = {field: data[field] for field in ("dcc_type", "instance_id", "reason") if field in data}
        yield topic, facts
        if data.get("reason") == "host-died":
            yield "instance.died", facts
    elif topic == "workflow.updated" and data["terminal"]:
        outcome = data["status"] if data["status"] in ("completed", "cancelled") else "failed"
        yield f"workflow.{outcome}", {"workflow": data["name"], "workflow_id": data["workflow_id"]}


def of_log(record: logging.LogRecord) -> Event:
    """An exception's text, like a log line's, may quote a caller's values. Its type and frames do not."""
    data: Json = {"logger": record.name, "place": f"{record.module}.{record.funcName}"}
    kind, _, trace = record.exc_info or (None, None, None)
    if kind is not None:
        data["error_kind"] = kind.__name__
        data["frames"] = [
            {"filename": "/".join(Path(code.co_filename).parts[-2:]), "function": code.co_name, "lineno": line}
            for frame, line in traceback.walk_tb(trace)
            for code in [frame.f_code]
        ][-50:]
    return "daemon.error", data
