"""Reliability, searches and artefacts, through a real daemon and host."""

import asyncio
from types import SimpleNamespace

from dcc_bus import artefacts
from dcc_nodes.gateway.audit import searches
from dcc_nodes.gateway.requests import Caller, SearchRequest
from harness import wait_for

API = "/admin/api"


def test_a_search_is_tied_to_the_hit_that_its_own_client_called_afterwards(shared):
    def search(agent, query, **fields):
        return shared.post("/v1/search", {"query": query, **fields}, {"x-dcc-mcp-agent-id": agent})[1]

    def echo(agent):
        assert shared.host.post("probe__echo", {"text": "a"}, {"x-dcc-mcp-agent-id": agent})[0] == 200

    echo("ann")
    followed, others, empty = search("ann", "echo"), search("bob", "echo", kind="all"), search("ann", "zzqqxx")
    echo("ann")
    too_late = search("ann", "echo password=hunter2")
    answer = shared.get(f"{API}/search-telemetry")
    assert [(each["search_id"], each["selected_rank"]) for each in answer["recent"]] == [
        (too_late["search_id"], None),
        (empty["search_id"], None),
        (others["search_id"], None),
        (followed["search_id"], 1),
    ]
    assert all("probe__echo" in answer["recent"][place]["hits"] for place in (0, 2, 3))
    assert answer["recent"][0]["query_preview"].startswith("echo") and "hunter2" not in str(answer)
    stats = answer["stats"]
    assert (stats["total_searches"], stats["zero_result_rate"], stats["top1_hit_rate"]) == (4, 0.25, 0.25)
    assert shared.get(f"{API}/search-telemetry?limit=1")["total"] == 1


def test_old_searches_and_their_clients_are_forgotten(monkeypatch):
    async def find(*_):
        return {"total": 0, "hits": []}

    async def ask():
        for number in range(100):
            await kept.search(SearchRequest(), Caller("rest", None, session_id=f"s{number // 2}"))

    monkeypatch.setattr(searches, "MAX_SEARCHES", 5)
    kept = searches.Searches(SimpleNamespace(listeners=[]), "e", find)
    asyncio.run(ask())
    assert len(kept.latest) == 5 and [client[2] for client in kept._followed] == ["s47", "s48", "s49"]


def test_artefacts_are_listed_newest_first_without_the_expired(shared, in_home):
    in_home(shared)
    for name, seconds in (("old", 60), ("new", 60), ("expired", -1)):
        artefacts.put_bytes(f'"{name}"'.encode(), "application/json", name, seconds)
    assert [each["display_name"] for each in shared.get(f"{API}/artifacts")["artifacts"]] == ["new", "old"]
    (newest,) = shared.get(f"{API}/artifacts?limit=1")["artifacts"]
    assert shared.get(newest["url"]) == "new"


def test_reliability_names_what_failed_and_counts_crashes(shared):
    shared.host.post("probe__echo", {"text": "a"})
    shared.host.post("probe__execute_python", {"code": "1 / 0"})
    shared.start_host().process.kill()
    wait_for(lambda: shared.get(f"{API}/deregistered")["total"])
    answer = shared.get(f"{API}/reliability")
    assert (answer["status"], answer["stability"]["crashes_24h"]) == ("ok", 1)
    assert 0 < answer["stability"]["success_rate"] < 100
    assert answer["failures"]["top_tools"] == [{"name": "probe__execute_python", "count": 1}]
