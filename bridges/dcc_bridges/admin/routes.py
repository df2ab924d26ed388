"""Every admin route. Each is served under both prefixes, and its module is imported when it is first asked for."""

from __future__ import annotations

import asyncio
import functools
import importlib
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from dcc_bridges.daemon.settings import Settings
from dcc_bridges.telemetry.integrations import Integrations
from dcc_bridges.web.connection import HttpRequest
from dcc_bridges.web.edge import Edge, Route, caller_of, json_response
from dcc_bridges.web.rest import query_of
from dcc_bus.errors import BusError
from dcc_nodes.gateway import requests
from dcc_nodes.gateway.gateway import Gateway
from dcc_nodes.gateway.requests import Json, Parsed
from dcc_skills.model import Tool

MIRROR = "/v1/debug/"

# A handler is `async def name(admin, request)` in a module of this package, and returns JSON or a response.
HANDLERS = {
    "GET calls/{id}": "calls:detail",
    "GET calls/{id}/pictures/{number}": "calls:picture",
    "POST calls/{id}/undo": "calls:undo",
    "GET traces": "calls:traces",
    "GET traces/{id}": "calls:trace",
    "GET analytics/timeseries": "analytics:timeseries",
    "GET analytics/heatmap": "analytics:heatmap",
    "GET analytics/export": "analytics:export",
    "GET sessions": "analytics:sessions",
    "GET sessions/{session_id}": "analytics:session",
    "GET health": "running:health",
    "GET deregistered": "running:deregistered",
    "GET activity": "running:activity",
    "GET tasks": "running:jobs",
    "GET jobs": "running:jobs",
    "DELETE jobs/{job_id}": "running:cancel_job",
    "GET events": "running:events",
    "GET governance": "running:governance",
    "GET reliability": "summaries:reliability",
    "GET search-telemetry": "summaries:searches",
    "GET artifacts": "summaries:stored_artefacts",
    "GET logs": "logs:listing",
    "GET skills": "skills:listing",
    "GET skill-detail": "skills:detail",
    "GET tools": "skills:tools",
    "GET skill-paths": "skills:paths",
    "POST skill-paths": "skills:add_path",
    "DELETE skill-paths/{id}": "skills:remove_path",
    "GET debug-bundle/{id}": "reports:bundle",
    "GET bundles/{id}": "reports:bundle",
    "GET issue-report/{id}": "reports:issue_report",
    "GET issue-reports/{id}": "reports:issue_report",
    "GET clients": "clients:clients",
    "GET instances/{instance_id}/thumbnail": "thumbnails:thumbnail",
    "POST instances/{instance_id}/update": "updates:check",
    "GET integrations": "integrations:listing",
    "PUT integrations": "integrations:save",
    "POST integrations/test": "integrations:send_test",
    "GET marketplace/{subject}": "marketplace:read",
    "POST marketplace/{action}": "marketplace:change",
}
# These are REST's own handlers, as are those that it has under `MIRROR`.
ALIASES = {
    "GET analytics/overview": "/v1/debug/stats",
    "GET instances": "/v1/instances",
    "GET workers": "/v1/instances",
    "GET jobs/{job_id}": "/v1/jobs/{job_id}",
    "GET workflows": "/v1/workflows",
    "GET workflows/{workflow_id}": "/v1/workflows/{workflow_id}",
    "DELETE workflows/{workflow_id}": "/v1/workflows/{workflow_id}",
    "POST workflows/{workflow_id}/approve": "/v1/workflows/{workflow_id}/approve",
}


@dataclass
class Admin:
    gateway: Gateway
    edge: Edge
    settings: Settings
    integrations: Integrations = field(init=False)

    def routes(self, rest: list[Route]) -> list[Route]:
        """Return the routes to serve beside those given."""
        existing = {(verb, path): handler for verb, path, handler in rest}
        own = {name: existing[name.split()[0], path] for name, path in ALIASES.items()}
        own |= {name: functools.partial(self._serve, place) for name, place in HANDLERS.items()}
        mirrors = [(name.split()[0], MIRROR + name.split()[1], handler) for name, handler in own.items()]
        if self.settings.no_admin:
            return [route for route in mirrors if route[0] == "GET"]
        return mirrors + [
            (verb, f"{self.settings.admin_path}/api/{path.removeprefix(MIRROR)}", handler)
            for verb, path, handler in (*rest, *mirrors)
            if path.startswith(MIRROR)
        ]

    def query(self, request: HttpRequest, shape: type[Parsed]) -> Parsed:
        return requests.parse(query_of(request), shape, strict=False)

    async def body(self, request: HttpRequest, shape: type[Parsed]) -> Parsed:
        return requests.parse(await self.edge.read_json(request, {}), shape)

    async def change(self, request: HttpRequest, name: str, given: Json, work: Callable[[], Awaitable[Json]]) -> Json:
        """Do `work` if policy allows an edit, and audit it as `admin__<name>` with `given`, masked, as arguments."""
        tool, caller = Tool(f"admin__{name}", name, "admin", ""), caller_of(request, "admin")
        return await self.gateway.calls.perform(tool, given, caller, lambda _: work(), check_policy=True)

    async def _serve(self, place: str, request: HttpRequest) -> web.StreamResponse:
        module, _, name = f"{__package__}.{place}".partition(":")
        handler: Any = getattr(sys.modules.get(module), name, None)
        if handler is None:
            handler = getattr(await asyncio.to_thread(importlib.import_module, module), name)
        answer = await handler(self, request)
        return answer if isinstance(answer, web.StreamResponse) else json_response(answer)


def not_found(what: str, name: str) -> BusError:
    return BusError("not-found", f"There is no {what} {name[:200]!r}.")
