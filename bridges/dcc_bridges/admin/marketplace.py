"""The marketplace's admin routes. The public catalog is read only by a request that says `public`."""

import asyncio
from typing import Annotated

import msgspec

from dcc_bridges.admin.routes import Admin, not_found
from dcc_bridges.web.connection import HttpRequest
from dcc_bridges.web.edge import caller_of
from dcc_bus.errors import BusError
from dcc_bus.urls import masked
from dcc_nodes.gateway.requests import Json
from dcc_skills.marketplace import pack_install, sources, state
from dcc_skills.marketplace.installer import Installer, Updates, row
from dcc_skills.marketplace.sources import Market
from dcc_skills.model import Tool


class Query(msgspec.Struct):
    q: str = ""
    dcc: str | None = None
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100
    public: bool = False


class Change(msgspec.Struct):
    name: str = ""
    dcc: str | None = None
    source: str = ""  # For `install`, one that is listed.
    force: bool = False
    all: bool = False
    remove: bool = False
    public: bool = False


async def read(admin: Admin, request: HttpRequest) -> Json:
    return await asyncio.to_thread(_read, request.match_info["subject"], admin.query(request, Query))


async def change(admin: Admin, request: HttpRequest) -> Json:
    action, asked = request.match_info["action"], await admin.body(request, Change)
    if action not in ("install", "uninstall", "update", "sources"):
        raise not_found("marketplace action", action)
    name, caller = f"marketplace_{action}", caller_of(request, "admin")

    async def work() -> Json:
        gateway = admin.gateway
        tool = Tool(f"admin__{name}", name, "admin", "", risk="host_script_execution")
        gateway.policy.check_grant(caller.grant, "call", "any", tool)  # A package can reach every application.
        if action != "uninstall" and not (action == "sources" and asked.remove):
            gateway.policy.check_own_tool(tool, caller.grant)
            if any(host.hello.disabled_scripts for host in gateway.registry.hosts.values()):
                raise gateway.policy.denial("scripts-disabled", "call", "gateway", tool.skill, tool.name)
        answer = await asyncio.to_thread(_change, action, asked)
        if action != "sources":
            try:
                answer["reload"] = await gateway.request("reload_skills", {}, caller)
            except BusError as error:  # The change stands.
                answer["reload"] = {"success": False, "error": error.to_dict()}
        return {"success": True, **answer}

    given = {key: value for key, value in msgspec.structs.asdict(asked).items() if value}
    return await admin.change(request, name, given | ({"source": masked(asked.source)} if asked.source else {}), work)


def _read(subject: str, query: Query) -> Json:
    if subject == "installed":
        return {"packages": list(map(row, state.installed(query.dcc)))}
    if subject == "sources":
        return {"sources": [source.row() | {"public": source.url == sources.PUBLIC} for source in sources.known()]}
    market = Market(sources.known(query.public))
    if subject == "outdated":
        return Updates(market, dcc=query.dcc).report()
    if subject != "catalog":
        raise not_found("marketplace list", subject)
    try:
        found = market.search(query.q, query.dcc, query.limit)
    except BusError:  # No source could be read, which is that source's trouble and not the request's.
        found = {"total": 0, "hits": [], "problems": market.problems}
    return {"total": found["total"], "entries": found["hits"], "problems": found["problems"]}


def _change(action: str, asked: Change) -> Json:
    if action == "sources":
        return {"source": (sources.remove(asked.source) if asked.remove else sources.add(asked.source)[0]).row()}
    if not asked.name and not (action == "update" and asked.all):
        raise BusError("invalid-params", "`name` is missing.")
    if action == "uninstall":
        return dict(zip(("name", "dcc"), pack_install.remove(asked.name, asked.dcc, asked.force), strict=True))
    market = Market(sources.known(asked.public or asked.source == sources.PUBLIC))
    if action == "update":
        return Updates(market, [asked.name] if asked.name else (), asked.dcc).apply(asked.force)
    chosen = [source for source in market.sources if asked.source in ("", source.name, masked(source.url))]
    if asked.source and not chosen:
        raise not_found("listed source", masked(asked.source))
    return Installer(market, asked.force).install(Market(chosen).find(asked.name), asked.dcc)
