"""The resources that describe the gateway itself."""

from __future__ import annotations

import dataclasses
import time
from collections import deque
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import parse_qsl, unquote

from msgspec import Meta, Struct

from dcc_nodes.gateway import requests
from dcc_nodes.gateway.access.grants import Grant
from dcc_nodes.gateway.audit.filters import Filters, Page
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.offers.listing import only
from dcc_nodes.gateway.requests import Caller, Json, ResourceRequest
from dcc_nodes.timestamps import timestamp
from dcc_skills.model import Resource, Tool

if TYPE_CHECKING:
    from dcc_nodes.gateway.gateway import Gateway

MAX_EVENTS = 200
RECENT_CALLS = 50

JSON = "application/json"
EVENTS = "resources://gateway/events"
_INSTANCES = "gateway://instances"
_GUIDE = "gateway://docs/agent-workflows"
_LISTED = [
    Resource(_INSTANCES, "instances", "The open applications.", JSON),
    Resource(
        _INSTANCES + "{?dcc_type,query,status,limit,offset,verbose,include_stale}",
        "instances-filtered",
        "The open applications that fit a filter.",
        JSON,
    ),
    Resource(_INSTANCES + "/{instance_id}", "instance", "All that is known of one open application.", JSON),
    Resource(_INSTANCES + "/{instance_id}/diagnostics", "instance-diagnostics", "Its load, log and crashes.", JSON),
    Resource("gateway://catalog", "catalog", "The skills on offer.", JSON),
    Resource("gateway://catalog/{skill_name}", "catalog-entry", "One skill, with its tools.", JSON),
    Resource(_GUIDE, "agent-workflows", "How to find, run and undo tools.", "text/markdown"),
    Resource("gateway://governance", "governance", "The policy in force.", JSON),
    Resource("gateway://diagnostics/process", "process", "The daemon's health.", JSON),
    Resource("gateway://diagnostics/audit", "audit", "The latest calls.", JSON),
    Resource("gateway://diagnostics/metrics", "metrics", "Counts and times of the last day's calls.", JSON),
    Resource("gateway://diagnostics/search", "search", "How many skills and tools can be found.", JSON),
    Resource(EVENTS, "events", f"The last {MAX_EVENTS} changes to hosts, scenes and jobs.", JSON),
]
_BRIEF = ("instance_id", "instance_short", "dcc_type", "version", "display_name", "status", "scene", "mcp_url")
_SEARCHED = ("instance_id", "dcc_type", "display_name", "scene")
_GUIDE_TEXT = """\
# Working through the gateway

1. `search` for what you want to do. The first hit has its schema; `describe` gives that of any other.
2. `call` the hit's `tool_slug`. Its skill loads by itself. With `calls`, several edits are one undo step, and
   `atomic` takes them all back if one fails.
3. If several hosts offer the tool, give the `instance_id` that the user means. Ask if you are not sure.

A long call returns a `job_id`. Follow its `next_step`, and do not send the call again.

An error says whether the tool `started`. Unless that is false, check the scene before repeating an edit. An edit with
a `meta.idempotency_key` can always be repeated: the repeat returns the first result.

The tool `undo` takes back your last edit, given its result's `request_id`. It refuses if the artist has worked since.
"""


class _InstanceQuery(Struct, forbid_unknown_fields=True):
    dcc_type: str = ""
    query: str = ""
    status: str = ""
    limit: Annotated[int, Meta(ge=1)] = 100
    offset: Annotated[int, Meta(ge=0)] = 0
    verbose: bool = False
    include_stale: bool = True
    include_dead: bool = False  # Has no effect: a host that has died is forgotten.


class OwnResources:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._offers = gateway.offers
        self._events: deque[Json] = deque(maxlen=MAX_EVENTS)
        gateway.registry.listeners.append(self._note)

    def listing(self, hosts: list[Instance]) -> list[Resource]:
        return _LISTED + [
            Resource(f"dcc://{host.dcc}/{host.id}", host.target.display_id, f"An open {host.dcc}.", JSON)
            for host in hosts
        ]

    async def read(self, request: ResourceRequest, caller: Caller) -> tuple[str, Any] | None:
        """Return the type and value, or None if the URI is none of these."""
        if request.uri == _GUIDE:
            return "text/markdown", _GUIDE_TEXT
        value = await self._value(request, caller) if request.uri.startswith(("gateway:", "dcc:", EVENTS)) else None
        return None if value is None else (JSON, value)

    def shows(self, event: Json, grant: Grant) -> bool:
        dcc = event.get("dcc_type")
        about_host = dcc and grant.reaches(dcc) and not event.keys() & {"job_id", "workflow_id", "feedback_id"}
        return bool(about_host or "admin" in grant.rights) and (not dcc or self._gateway.policy.allows_dcc(dcc))

    def is_about(self, uri: str, instance_id: str) -> bool:
        """Whether the resource shows this host's row."""
        path = uri.partition("?")[0]
        names_one = path.startswith((f"{_INSTANCES}/", "dcc://"))
        return instance_id.startswith(path.rpartition("/")[2].lower()) if names_one else path == _INSTANCES

    async def audit(self, grant: Grant, instance_id: str | None = None, **filters: Any) -> Json:
        gateway = self._gateway
        wanted = requests.parse({"instance_id": instance_id, "limit": RECENT_CALLS, **filters}, Page, False)
        wanted.principal = None if "admin" in grant.rights else grant.principal
        rows = (await gateway.audit.calls(wanted))["calls"]
        rows = [row for row in rows if row["error_kind"] != "policy-denied" and not self._hides(row)]
        return {"total": len(rows), "calls": rows}

    def _hides(self, row: Json) -> bool:
        """A call from before the policy changed may name what it now hides."""
        tool = Tool(row["tool"], row["tool"], row["skill"], "")
        return bool(row["dcc_type"] and self._gateway.policy.hides(row["dcc_type"], row["instance_id"][:8], tool, ()))

    async def _value(self, request: ResourceRequest, caller: Caller) -> Json | None:
        gateway, uri = self._gateway, request.uri
        path, _, query = uri.partition("?")
        hosts = [host for host in gateway.registry.select(request, caller) if gateway.policy.allows_dcc(host.dcc)]
        base_url = caller.base_url or gateway.base_url
        match [unquote(part) for part in path.replace("://", "/", 1).split("/")]:
            case ["gateway", "instances"]:
                wanted = requests.parse(dict(parse_qsl(query)), _InstanceQuery, strict=False)
                return self._instances(hosts, wanted, base_url)
            case ["gateway", "instances" as dcc, prefix] | ["dcc", dcc, prefix] if prefix:
                found = [
                    (host,) for host in hosts if host.id.startswith(prefix.lower()) and dcc in ("instances", host.dcc)
                ]
                return only(found, "resource", uri, uri=uri)[0].row(base_url)
            case ["gateway", "instances", prefix, "diagnostics"]:
                return await gateway.request("diagnostics", {"instance_id": prefix}, caller)
            case ["gateway", "catalog"]:
                skills = [entry | {"tools": len(entry["tools"])} for entry in self._catalog(hosts).values()]
                return {"total": len(skills), "skills": skills}
            case ["gateway", "catalog", name]:
                return self._catalog(hosts).get(name)
            case ["gateway", "governance"]:
                names = [field.name for field in dataclasses.fields(gateway.policy) if field.name[0] != "_"]
                return {"policy": {name: getattr(gateway.policy, name) for name in names}}
            case ["gateway", "diagnostics", "process"]:
                return await gateway.request("health", {}, caller)
            case ["gateway", "diagnostics", "audit"]:
                return await self.audit(caller.grant)
            case ["gateway", "diagnostics", "metrics"]:
                caller.grant.require("admin")
                return await gateway.audit.stats(Filters(range="24h"))
            case ["gateway", "diagnostics", "search"]:
                entries = self._catalog(hosts).values()
                tools = sum(len(entry["tools"]) for entry in entries)
                return {"index_generation": gateway.registry.generation, "skills": len(entries), "tools": tools}
            case ["resources", "gateway", "events"]:
                shown = (event for event in self._events if self.shows(event, caller.grant))
                events = [event | {"at": timestamp(event["at"])} for event in shown]
                return {"total": len(events), "events": events}
        return None

    def _instances(self, hosts: list[Instance], wanted: _InstanceQuery, base_url: str) -> Json:
        rows = [
            row if wanted.verbose else {key: row[key] for key in _BRIEF}
            for row in (host.row(base_url) for host in hosts)
            if wanted.dcc_type.lower() in ("", row["dcc_type"])
            and wanted.status.lower() in ("", row["status"])
            and (wanted.include_stale or not row["stale"])
            and any(
                wanted.query.lower() in (text or "").lower()
                for text in (*map(row.get, _SEARCHED), *row["metadata"].values())
            )
        ]
        end = wanted.offset + wanted.limit
        page = {"limit": wanted.limit, "offset": wanted.offset, "instances": rows[wanted.offset : end]}
        return {"list_ok": True, "total": len(rows), "capped": end < len(rows), **page}

    def _catalog(self, hosts: list[Instance]) -> dict[str, Json]:
        entries: dict[str, Json] = {}
        for host in hosts:
            for skill in self._offers.skills(host):
                if skill.name not in entries:
                    about = {"name": skill.name, "description": skill.description, "version": skill.version}
                    entries[skill.name] = about | {"tools": self._offers.tools(host, skill), "instance_ids": []}
                entries[skill.name]["instance_ids"].append(host.short)
        return entries

    def _note(self, topic: str, data: Json) -> None:
        """A run of progress reports, or of edits, takes one place. Otherwise it would push out all the rest."""
        event, events = {"topic": topic, "at": time.time(), **data}, self._events
        if events and topic in ("job.updated", "scene.changed"):
            same = all(events[-1].get(key) == event.get(key) for key in ("topic", "instance_id", "job_id", "status"))
            if same:
                events.pop()
        events.append(event)
