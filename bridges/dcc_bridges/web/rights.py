"""The right that a named token needs for each route. A route that is not named here is the owner's alone."""

from __future__ import annotations

import functools
import re
from typing import Literal

from dcc_bus.errors import BusError
from dcc_nodes.gateway.access.grants import Grant, Right

Needed = Right | Literal["any"]

_TOOLS = (
    r"/mcp/?|/mcp/dcc/\{dcc\}|/mcp/\{instance_id\}",
    r"/docs|/v1/(openapi\.json|instances|instances/\{instance_id\}/(context|diagnostics)|workflows|feedback)",
    r"/v1/(call_batch|list_skills|reload_skills|artefacts/\{sha256\}|workflows/\{workflow_id\}(/resume)?)",
    r"/v1/dcc/\{dcc\}/instances/\{instance_id\}/(call|describe|stop)|/v1/operations/\{operation_id\}/stop",
    r"(/mcp/\{pinned_id\})?/v1/(search|describe|call|dcc/\{dcc\}/call|skills|load_skill|unload_skill|context|readyz)",
    r"(/mcp/\{pinned_id\})?/v1/(tools/\{tool_slug\}|prompts(/\{name\})?|resources(/\{uri\}(/events)?)?)",
    r"(/mcp/\{pinned_id\})?/v1/jobs/\{job_id\}(/events)?",
)
_ROUTES: dict[Needed, str] = {
    "any": r"/health|/v1/healthz|/v1/whoami",
    "tools": "|".join(_TOOLS),
    "approve": r"/v1/workflows/\{workflow_id\}/approve",
    "metrics": r"(/mcp/\{pinned_id\})?/metrics",
    "admin": r"/v1/debug/.+|/v1/schedules|/v1/update/check",
}


@functools.cache
def right_for(path: str, admin_path: str) -> Needed | None:
    """`path` is a route's pattern, never a request's own path."""
    if path.startswith(f"{admin_path}/api/"):
        return "admin"
    return next((right for right, pattern in _ROUTES.items() if re.fullmatch(pattern, path)), None)


def check(grant: Grant, right: Needed | None, verb: str) -> None:
    if right is None:
        raise BusError("forbidden", "Only the gateway's owner may use this route, on the gateway's own machine.")
    if right != "any":
        grant.require(right)
    if right == "admin" and grant.read_only and verb != "GET":
        raise BusError("forbidden", "The token is read-only, and this could change something.")
