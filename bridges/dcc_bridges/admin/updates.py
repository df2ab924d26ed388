"""Checking for an update over HTTP. No route installs one: that is for a command in the installation itself."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct

from dcc_bridges.web.edge import caller_of
from dcc_bus import __version__
from dcc_bus.errors import BusError
from dcc_nodes.gateway.requests import Caller, Json

if TYPE_CHECKING:
    from dcc_bridges.admin.routes import Admin
    from dcc_bridges.web.connection import HttpRequest

_VERSION = r"^[0-9]+(\.[0-9]+)*((a|b|rc)[0-9]+)?(\.post[0-9]+)?(\.dev[0-9]+)?(\+[a-z0-9]+(\.[a-z0-9]+)*)?$"


class UpdateQuery(Struct):
    binary: Literal["dcc-mcp-cli", "dcc-mcp-server", "dcc-mcp-bus"] = "dcc-mcp-server"
    current_version: Annotated[str, Meta(pattern=_VERSION, max_length=100)] | None = None


async def check_update(address: str, query: UpdateQuery, caller: Caller) -> Json:
    def compare() -> Json:
        from dcc_bridges.updates import manifest

        current = query.current_version or __version__
        return manifest.compare(manifest.fetch(address, query.binary), query.binary, current)

    return await asyncio.to_thread(compare)


async def check(admin: Admin, request: HttpRequest) -> Json:
    caller = caller_of(request, "admin")
    rows = (await admin.gateway.request("instances", dict(request.match_info), caller))["instances"]
    if len(rows) != 1:
        raise BusError("ambiguous", f"{len(rows)} instances have an id that begins so. Give the whole id.")
    [row] = rows
    query = UpdateQuery(current_version=row["core_version"])
    answer = await check_update(admin.settings.update_manifest_url, query, caller)
    if row["host_code_outdated"]:
        answer["message"] = (
            f"Its host code is {row['core_version']}, and the daemon is {__version__}. "
            "Run `dcc-mcp-cli setup`, and restart the application when it suits you."
        )
    return answer | {name: row[name] for name in ("instance_id", "host_code_outdated")}
