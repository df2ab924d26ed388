"""Every REST route. The daemon serves this table, and the OpenAPI document describes it."""

from __future__ import annotations

from typing import NamedTuple

JSON = "application/json"
EVENTS = "text/event-stream"
FILE = "*/*"

PINNED = "/mcp/{pinned_id}"  # An instance's `mcp_url`. What is under it reaches that host alone.


class Route(NamedTuple):
    """A path's placeholders, a GET's query and a POST's body together are the method's parameters."""

    verb: str
    path: str
    method: str  # The gateway's, or one of `Shapes`.
    summary: str
    answer: str = ""  # Its main keys. One with `?` may be absent.
    statuses: tuple[int, ...] = (200,)  # The second is for an answer that is a job.
    media_type: str = JSON


_CALLED = "slug output stdout? validation_skipped request_id _meta"
_LOADED = "skill_name instance_id registered_tools new_tool_slugs tools"
_CONTEXT = "dcc display_name version scene documents loaded_skill_count action_count"
_DESCRIBED = "entry description annotations input_schema?"
_RECEIPT = "ok success instance_id instance_short heartbeat_interval_secs"
_JOB = "job_id status tool created_at progress error result?"
_STOPPED = "success stopped forced stop_scope operation_id instance_id request_id"
_RUN = "workflow_id name status terminal progress steps approvals error"
_BY_PLACE = "/v1/dcc/{dcc}/instances/{instance_id}"

_SKILLS = (
    Route("GET", "/v1/skills", "list_tools", "List the tools of the loaded skills", "total skills"),
    Route("POST", "/v1/unload_skill", "unload_skill", "Unload skills", "skill_name removed"),
)
_OFFERS = (
    Route("GET", "/v1/resources", "resources", "List resources and their templates", "total resources templates"),
    Route("GET", "/v1/resources/{uri}", "read_resource", "Read a resource by its percent-encoded URI", "contents"),
    Route("GET", "/v1/prompts", "prompts", "List prompts", "total prompts"),
    Route("GET", "/v1/prompts/{name}", "prompt_by_query", "Fill in a prompt", "description messages"),
)
_JOBS = (
    Route("GET", "/v1/jobs/{job_id}", "job", "Get a job's status, and its result once it has ended", _JOB),
    Route("DELETE", "/v1/jobs/{job_id}", "cancel_job", "Cancel a job", _JOB),
    Route("GET", "/v1/jobs/{job_id}/events", "job", "Follow a job: progress, then done or error", media_type=EVENTS),
)
_PINNED = (
    Route("GET", "/v1/readyz", "pinned_ready", "Say whether the host takes calls; 503 if not", "process dcc"),
    Route("GET", "/v1/context", "instance_context", "Say what the host has open", _CONTEXT),
    Route("POST", "/v1/search", "pinned_search", "Find tools, by default among the loaded", "total hits?"),
    Route("POST", "/v1/describe", "pinned_describe", "Describe a tool", _DESCRIBED),
    Route("GET", "/v1/tools/{tool_slug}", "pinned_describe", "Describe a tool", _DESCRIBED),
    Route("POST", "/v1/call", "pinned_call", "Run a tool", _CALLED, (200, 202)),
    Route("POST", "/v1/dcc/{dcc}/call", "pinned_named", "Run a tool if the host is this DCC", _CALLED, (200, 202)),
    Route("POST", "/v1/load_skill", "pinned_load", "Load skills", f"{_LOADED} actions"),
    *_SKILLS,
    *_OFFERS,
    Route("GET", "/v1/resources/{uri}/events", "read_resource", "Follow a resource's changes", media_type=EVENTS),
    *_JOBS,
)

SECTIONS = {
    "Tools": (
        Route("POST", "/v1/search", "search", "Find tools or skills by what they do", "total hits? skills? search_id?"),
        Route("POST", "/v1/describe", "describe", "Describe a tool, or a skill", "record? tool? instructions?"),
        Route("GET", "/v1/tools/{tool_slug}", "describe", "Describe a tool", "record tool"),
        Route("POST", "/v1/call", "call", "Run a tool", _CALLED),
        Route("POST", "/v1/call_batch", "call_batch", "Run several tools in order", "request_id success? results?"),
        Route("POST", f"{_BY_PLACE}/call", "backend_call", "Run a tool on one host", _CALLED),
        Route("GET", f"{_BY_PLACE}/describe", "backend_describe", "Describe a tool of one host", "record tool"),
    ),
    "Skills": (
        Route("POST", "/v1/list_skills", "list_skills", "List each host's skills", "skills total truncated"),
        Route("POST", "/v1/load_skill", "load_skill", "Load skills, or switch a group of tools", _LOADED),
        *_SKILLS,
        Route("POST", "/v1/reload_skills", "reload_skills", "Read the skill folders again", "success instances"),
    ),
    "Jobs": _JOBS,
    "Workflows": (
        Route("POST", "/v1/workflows", "run_workflow", "Start a workflow", _RUN),
        Route("GET", "/v1/workflows", "list_workflows", "List the latest runs", "total runs"),
        Route("GET", "/v1/workflows/{workflow_id}", "workflow", "Get a run's status and outputs", _RUN),
        Route("DELETE", "/v1/workflows/{workflow_id}", "cancel_workflow", "Cancel a run", f"{_RUN} cancelled"),
        Route("POST", "/v1/workflows/{workflow_id}/resume", "resume_workflow", "Resume a run", f"{_RUN} resumed"),
        Route("POST", "/v1/workflows/{workflow_id}/approve", "approve_workflow", "Give a person's decision", _RUN),
        Route("GET", "/v1/schedules", "list_schedules", "List the schedules", "folder schedules problems"),
    ),
    "Resources, prompts and artefacts": (
        *_OFFERS,
        Route("GET", "/v1/artefacts/{sha256}", "artefact", "Download an artefact", media_type=FILE),
    ),
    "Instances": (
        Route("GET", "/v1/instances", "instances", "List the hosts", "total by_source instances"),
        Route("GET", "/v1/context", "context", "Say what is open on every host", f"{_CONTEXT} instances"),
        Route("GET", "/v1/instances/{instance_id}/context", "instance_context", "Say what a host has open", _CONTEXT),
        Route("GET", "/v1/instances/{instance_id}/diagnostics", "diagnostics", "Show load, log and crashes", "process"),
        Route("POST", f"{_BY_PLACE}/stop", "stop_instance", "Stop a host that start-instance launched", _STOPPED),
        Route("POST", "/v1/operations/{operation_id}/stop", "stop_instance", "Stop what an operation began", _STOPPED),
        Route("POST", "/v1/instances/register", "register", "Make an MCP server on this machine a host", _RECEIPT),
        Route("POST", "/v1/instances/heartbeat", "heartbeat", "Renew a server's registration", _RECEIPT),
        Route("POST", "/v1/instances/deregister", "deregister", "End a server's registration", _RECEIPT),
    ),
    "Health and records": (
        Route("GET", "/v1/readyz", "ready", "Say which hosts take calls", "ok checks live_instance_count instances"),
        Route("GET", "/v1/healthz", "health", "Say whether the daemon is well", "ok service version"),
        Route("GET", "/health", "health", "Say whether the daemon is well", "ok service version"),
        Route("GET", "/v1/whoami", "whoami", "Show the scope of your token", "principal rights dcc_types read_only"),
        Route("GET", "/v1/debug/stats", "stats", "Count and time the calls", "total_calls success_rate latency_ms"),
        Route("GET", "/v1/debug/calls", "audit", "List the latest calls", "total calls"),
        Route("GET", "/v1/debug/traffic", "traffic", "List the latest recorded frames", "enabled total frames"),
        Route("GET", "/v1/update/check", "check_update", "Compare with the update manifest", "version_status message"),
        Route("POST", "/v1/feedback", "checked_feedback", "Report a tool that got in the way", "feedback_id", (201,)),
        Route("GET", "/v1/debug/feedback", "list_feedback", "List the latest reports", "total count skipped entries"),
    ),
    "One instance": tuple(route._replace(path=PINNED + route.path) for route in _PINNED),
}
