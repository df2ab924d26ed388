"""For an operator: what fails, what agents search for, and which artefacts are stored."""

from __future__ import annotations

import asyncio
import itertools
from collections import Counter
from contextlib import suppress

from dcc_bridges.admin import running
from dcc_bridges.admin.routes import Admin
from dcc_bridges.web.connection import HttpRequest
from dcc_bus import artefacts
from dcc_bus.errors import BusError
from dcc_nodes import masking
from dcc_nodes.gateway.audit.filters import Filters
from dcc_nodes.gateway.audit.searches import Search
from dcc_nodes.gateway.requests import Json
from dcc_nodes.timestamps import timestamp

MAX_PREVIEW_CHARS = 200


async def reliability(admin: Admin, request: HttpRequest) -> Json:
    """Over the last day, which is as long as a host that has left is remembered."""
    health, audit = await running.health(admin, request), admin.gateway.audit
    calls, failures = await audit.stats(Filters("24h")), await audit.stats(Filters("24h", status="failure"))
    departures = Counter(host["reason"] for host in (await running.deregistered(admin, request))["instances"])
    return {
        "status": "ok" if health["ok"] else "degraded",
        **{name: health[name] for name in ("version", "uptime_secs", "instances")},
        "rss_bytes": health["memory_bytes"],
        "stability": {
            "crashes_24h": departures["host-died"],
            "departures_24h": dict(departures),
            "calls_24h": calls["total_calls"],
            "success_rate": calls["success_rate"],
            "p50_latency_ms": calls["latency_ms"]["p50_ms"],
            "p95_latency_ms": calls["latency_ms"]["p95_ms"],
        },
        "failures": {name: failures[name] for name in ("top_errors", "top_tools", "top_instances")},
    }


async def searches(admin: Admin, request: HttpRequest) -> Json:
    limit, latest = admin.query(request, running.Latest).limit, admin.gateway.searches.latest
    admin.gateway.audit.flush()  # It tells the searches of the calls that followed them.
    ranks = [search.called_rank for search in latest if search.called_rank]
    empty = sum(not search.total for search in latest)

    def rate(count: int) -> float:
        return round(count / (len(latest) or 1), 4)

    stats = {
        "total_searches": len(latest),
        "zero_result_count": empty,
        "zero_result_rate": rate(empty),
        "selected_count": len(ranks),
        "call_after_search_rate": rate(len(ranks)),
        **{f"top{depth}_hit_rate": rate(sum(rank <= depth for rank in ranks)) for depth in (1, 3, 5)},
    }
    chosen = list(itertools.islice(reversed(latest), limit))
    recent = await asyncio.to_thread(lambda: list(map(_shown, chosen)))  # Masking takes its time.
    return {"stats": stats, "total": len(recent), "recent": recent}


async def stored_artefacts(admin: Admin, request: HttpRequest) -> Json:
    return await asyncio.to_thread(_newest_artefacts, admin.query(request, running.Latest).limit)


def _shown(search: Search) -> Json:
    principal, agent_id, session_id = search.client
    return {
        "search_id": search.id,
        "at": timestamp(search.at),
        "via": search.via,
        "principal": principal,
        "agent_id": agent_id,
        "session_id": session_id,
        "kind": search.kind,
        "query_preview": masking.mask_text(search.query, MAX_PREVIEW_CHARS),
        "total": search.total,
        "zero_results": not search.total,
        "hits": search.hits,
        "selected_rank": search.called_rank,
    }


def _newest_artefacts(limit: int) -> Json:
    """Another process may remove any of them meanwhile."""
    stored, listed = [], []
    for file in artefacts.folder().glob("*.bin"):
        with suppress(FileNotFoundError):
            stored.append((file.stat().st_mtime, file.stem))
    for _, name in sorted(stored, reverse=True):
        with suppress(BusError):  # It has expired.
            listed.append(artefacts.find(f"artefact://sha256/{name}").to_dict() | {"url": f"/v1/artefacts/{name}"})
        if len(listed) == limit:
            break
    return {"total": len(listed), "artifacts": listed}
