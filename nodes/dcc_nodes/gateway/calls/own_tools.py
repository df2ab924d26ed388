"""The tools that every instance offers without a skill."""

from typing import Any

from dcc_skills.manifest import declared_skill


def _takes(*required: str, **properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


_JOB_ID = {"type": "string", "description": "From the call that started the job."}

OWN_SKILL = declared_skill(
    "dcc-bus",
    "Undo, the jobs that long calls become, and the rest of results that were too long.",
    [
        {
            "name": "undo",
            "description": (
                "Undo your own last edits. Refuses if that would take back later work by the artist. "
                "Each editing call or batch is one step, even if it failed; a batch that was rolled back is none."
            ),
            "search_aliases": ["revert", "roll back", "take back", "mistake"],
            "input_schema": _takes(
                steps={"type": "integer", "minimum": 1, "maximum": 256, "default": 1},
                request_id={"type": "string", "description": "From the result of the one edit to undo."},
            ),
            "annotations": {"read_only_hint": False},
        },
        {
            "name": "jobs_get_status",
            "description": "Get a background job's status and progress, and its result once it has ended.",
            "input_schema": _takes(
                "job_id",
                job_id=_JOB_ID,
                wait_secs={
                    "type": "number",
                    "minimum": 0,
                    "maximum": 45,
                    "default": 0,
                    "description": "Wait up to this long for the job to end.",
                },
                include_result={"type": "boolean", "default": True},
                include_logs={"type": "boolean", "description": "Has no effect: printed text comes with the result."},
            ),
            "annotations": {"read_only_hint": True, "idempotent_hint": True},
        },
        {
            "name": "jobs_cancel",
            "description": "Cancel a background job. One that is running stops at its next check.",
            "input_schema": _takes("job_id", job_id=_JOB_ID),
            "annotations": {"read_only_hint": False, "idempotent_hint": True},
        },
        {
            "name": "artefact_read",
            "description": "Page through an artefact, such as the rest of a result that was too long.",
            "input_schema": _takes(
                "uri",
                uri={"type": "string", "description": "artefact://sha256/..."},
                path={"type": "string", "description": "A JSON pointer, such as /output/context/points."},
                offset={"type": "integer", "minimum": 0, "maximum": 1 << 40, "default": 0},
                limit={"type": "integer", "minimum": 1, "description": "By default, as many items as fit."},
            ),
            "annotations": {"read_only_hint": True, "idempotent_hint": True},
        },
        {
            "name": "jobs_cleanup",
            "description": "Forget background jobs that ended some time ago, with their results.",
            "input_schema": _takes(older_than_hours={"type": "number", "minimum": 0, "default": 24}),
            "annotations": {"read_only_hint": False, "destructive_hint": True, "idempotent_hint": True},
        },
    ],
)

UNDO = OWN_SKILL.tools[0]
GATEWAY_TOOLS = {tool.name: tool for tool in OWN_SKILL.tools[1:]}  # These touch no host, and outlive it.
