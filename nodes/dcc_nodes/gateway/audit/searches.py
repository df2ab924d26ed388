"""The latest searches, and the hit that each caller went on to call. They are kept in memory alone."""

from __future__ import annotations

import itertools
import time
from collections import deque
from collections.abc import Awaitable, Callable

from msgspec import Struct

from dcc_nodes.gateway.audit.trail import Audit, Finished
from dcc_nodes.gateway.requests import Caller, Json, SearchRequest

MAX_SEARCHES = 1000
MAX_FOLLOWED = 8  # Of one client's searches, which wait for a call.
MAX_KEPT_HITS = 10
MAX_QUERY_CHARS = 500

Client = tuple[str, str | None, str | None]  # Its principal, agent and session.
Searching = Callable[[SearchRequest, Caller], Awaitable[Json]]


class Search(Struct, gc=False, eq=False):
    id: str
    at: float
    via: str
    client: Client
    query: str  # Not masked yet.
    kind: str
    total: int
    hits: list[str]  # Tools' names.
    first_rank: int
    called_rank: int | None = None  # Of the first hit that was called.


class Searches:
    def __init__(self, audit: Audit, epoch: str, find: Searching) -> None:
        self.latest: deque[Search] = deque()
        self._find = find
        self._ids = (f"{epoch}-s{number}" for number in itertools.count(1))
        self._followed: dict[Client, deque[Search]] = {}
        audit.listeners.append(self._on_calls)

    async def search(self, request: SearchRequest, caller: Caller) -> Json:
        found = await self._find(request, caller)
        tools = found.get("tools", found)
        search = Search(
            next(self._ids),
            time.time(),
            caller.via,
            (caller.principal, caller.agent_id, caller.session_id),
            request.query[:MAX_QUERY_CHARS],
            request.kind,
            found["total"] + (tools["total"] if "tools" in found else 0),
            [hit["backend_tool"] for hit in tools.get("hits", ())[:MAX_KEPT_HITS]],
            request.offset + 1,
        )
        self.latest.append(search)
        self._followed.setdefault(search.client, deque(maxlen=MAX_FOLLOWED)).appendleft(search)
        if len(self.latest) > MAX_SEARCHES:
            oldest = self.latest.popleft()
            if self._followed[oldest.client][0] is oldest:
                del self._followed[oldest.client]
        return found | {"search_id": search.id}

    def _on_calls(self, calls: list[Finished]) -> None:
        for call in calls if self._followed else ():
            origin = call.record.origin
            if searches := self._followed.get((origin.principal, origin.agent_id, origin.session_id)):
                for step in call.record.steps:
                    _note_call(searches, step.tool, call.record.created_at)


def _note_call(newest_first: deque[Search], tool: str, at: float) -> None:
    """It follows the latest of the earlier searches that found its tool."""
    for search in newest_first:
        if tool in search.hits and search.at <= at:
            search.called_rank = search.called_rank or search.first_rank + search.hits.index(tool)
            return
