"""All that is known of a call, for its owner; and the little of that which is safe to publish."""

from __future__ import annotations

import asyncio
import builtins
import functools
import platform
import re
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

import dcc_skills
from dcc_bridges.admin import calls, logs
from dcc_bridges.admin.routes import Admin
from dcc_bridges.web.connection import HttpRequest
from dcc_bridges.web.edge import status_of
from dcc_bus import __version__
from dcc_bus.errors import BusError
from dcc_nodes.gateway.audit.filters import Page
from dcc_nodes.gateway.calls.own_tools import OWN_SKILL
from dcc_nodes.gateway.requests import Json
from dcc_nodes.timestamps import timestamp

LOGS_AROUND_SECS = 30
PREVIOUS_CALLS = 20
WITHHELD = "(withheld)"

_LIBRARY = Path(dcc_skills.__file__).parent / "library"
_DCC_TYPES = {"python", "godot", "unity", "photoshop", "zbrush", "cinema4d"}  # Beside those that have skills here.
_VIAS = {"mcp", "rest", "bus", "admin", "workflow", "schedule"}
_AUDIT_KINDS = {"tool-error", "skipped", "rolled-back", "internal"}  # The other kinds of error have an HTTP status.
_VERSION = re.compile(r"\d{1,4}(?:\.\d{1,4}){0,2}(?![\d.])", re.ASCII)


class _Mode(Struct, forbid_unknown_fields=True):
    mode: Literal["public-safe", "raw"] = "public-safe"


async def bundle(admin: Admin, request: HttpRequest) -> Json:
    gateway, call = admin.gateway, await calls.trace(admin, request)
    host, ended = gateway.registry.get(call["instance_id"]), datetime.fromisoformat(call["at"]).timestamp()
    earlier = Page(instance_id=call["instance_id"] or None, cursor=call["id"], limit=PREVIOUS_CALLS)
    around = timestamp(ended - call["total_ms"] / 1e3 - LOGS_AROUND_SECS), timestamp(ended + LOGS_AROUND_SECS)
    return {
        "trace": call,
        "instance": host and host.row(gateway.base_url),
        "previous_calls": (await gateway.audit.calls(earlier))["calls"],
        "logs": await asyncio.to_thread(logs.entries, logs.Wanted(), *map(str, around)),
        "versions": _versions(),
    }


async def issue_report(admin: Admin, request: HttpRequest) -> Json:
    mode, call = admin.query(request, _Mode).mode, await calls.detail(admin, request)
    host = admin.gateway.registry.get(call["instance_id"])
    summary = await asyncio.to_thread(_summary, call, host.hello.version if host else None)
    outcome = f"failed with {summary['error_kind']}" if summary["error_kind"] else "gave a wrong result"
    tool = "A custom tool" if summary["tool"] == WITHHELD else summary["tool"]
    facts = [f"| {name} | {_in_words(value)} |" for name, value in summary.items() if value not in (None, {}, [])]
    note = "Arguments, results, messages, paths and the studio's own names are left out."
    body = ["## What I expected", "", "", "## What happened", "", "| Fact | Value |", "|---|---|", *facts, "", note]
    report = {
        "schema_version": "dcc-mcp.issue-report.v1",
        "privacy_mode": mode,
        "summary": summary,
        "github_issue": {"title": f"{tool} {outcome}", "body": "\n".join(body)},
    }
    return report | {"debug_bundle": await bundle(admin, request)} if mode == "raw" else report


def _summary(call: Json, dcc_version: str | None) -> Json:
    """Nothing is scrubbed, since no pattern knows a project's name. Each value is a number, or a word that we ship."""
    step = next((each for each in call["steps"] if each["error_kind"] not in (None, "rolled-back")), call["steps"][0])
    kind, version = step["error_kind"], _VERSION.match(dcc_version or "")
    is_known_kind = kind is None or kind in _AUDIT_KINDS or status_of(BusError(kind, "")) != 500
    raised = step["result"].get("error") if isinstance(step["result"], dict) else None
    exception = getattr(builtins, raised, None) if isinstance(raised, str) else None
    given = step["arguments"].values() if isinstance(step["arguments"], dict) else ()
    return {
        "tool": _if_among(step["tool"], _shipped_tools(step["skill"])),
        "dcc_type": _if_among(step["dcc_type"], {*_DCC_TYPES, *(folder.name for folder in _LIBRARY.iterdir())}),
        "dcc_version": version and version[0],
        "via": _if_among(step["via"], _VIAS),
        "status": step["status"],
        "error_kind": kind if is_known_kind else WITHHELD,
        "exception": raised if isinstance(exception, type) and issubclass(exception, BaseException) else None,
        "started": step["started"],
        "steps": len(call["steps"]),
        "argument_types": [type(value).__name__ for value in given][:20],
        "spans_ms": {span["name"]: span["duration_ms"] for span in call["spans"]},
        **_versions(),
    }


def _if_among(name: str, public: set[str]) -> str | None:
    return name if name in public else WITHHELD if name else None


@functools.lru_cache(64)
def _shipped_tools(skill: str) -> set[str]:
    """A studio's skill may bear the name of one of ours, so the tool's name is looked up too."""
    names = {tool.name for tool in OWN_SKILL.tools}
    for manifest in _LIBRARY.glob("*/*/tools.yaml"):
        if manifest.parent.name == skill:
            declared = re.findall(r"^  - name: (\w+)", manifest.read_text("utf-8"), re.MULTILINE)
            names.update(f"{skill.replace('-', '_')}__{name}" for name in declared)
    return names


def _versions() -> Json:
    return {"gateway_version": __version__, "python_version": platform.python_version(), "system": platform.system()}


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {each}" for name, each in value.items())
    return ", ".join(value) if isinstance(value, list) else str(value)
