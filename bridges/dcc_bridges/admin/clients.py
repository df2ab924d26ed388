"""The entry that `setup` would give each MCP client, for those who would rather paste it."""

from __future__ import annotations

import asyncio
from urllib.parse import urlsplit

from dcc_bridges.admin.routes import Admin
from dcc_bridges.setup.clients import known
from dcc_bridges.web.connection import HttpRequest
from dcc_nodes.gateway.requests import Json


async def clients(admin: Admin, request: HttpRequest) -> Json:
    port = urlsplit(admin.gateway.base_url).port or 0

    def rows() -> list[Json]:
        return [
            {"name": name, "title": client.title, "file": str(client.file), "snippet": client.snippet(port)}
            for name, client in known().items()
        ]

    return {"clients": await asyncio.to_thread(rows)}
