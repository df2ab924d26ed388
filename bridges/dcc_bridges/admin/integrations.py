"""The `integrations` routes. The audit gets only a change's name, since the rest is secret."""

from __future__ import annotations

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from dcc_bridges.admin.routes import Admin
from dcc_bridges.telemetry import destinations, events
from dcc_bridges.telemetry.integrations import kind_of
from dcc_bridges.web.connection import HttpRequest
from dcc_nodes.gateway.requests import Json


class _Change(Struct, forbid_unknown_fields=True):
    kind: str
    name: Annotated[str, Meta(pattern=r"^[\w -]{0,40}\Z")] | None = None
    config: Json | UnsetType | None = UNSET


async def listing(admin: Admin, request: HttpRequest) -> Json:
    rows = admin.integrations.rows()
    return {"integrations": rows, "events": events.NAMES, "template_fields": destinations.TEMPLATE_FIELDS}


async def save(admin: Admin, request: HttpRequest) -> Json:
    name, given = await _read(admin, request)
    if given is UNSET:
        raise destinations.refusal("config", "is missing. Give null to remove the integration.")

    async def put() -> Json:
        admin.integrations.put(name, given)
        return admin.integrations.row(name)

    return await admin.change(request, "save_integration", {"name": name, "removed": given is None}, put)


async def send_test(admin: Admin, request: HttpRequest) -> Json:
    name, given = await _read(admin, request)

    async def test() -> Json:
        return await admin.integrations.test(name, None if given is UNSET else given)

    with admin.edge.reopenable():  # A stop does not wait for a slow receiver.
        return await admin.change(request, "test_integration", {"name": name}, test)


async def _read(admin: Admin, request: HttpRequest) -> tuple[str, Json | UnsetType | None]:
    change = await admin.body(request, _Change)
    if change.kind not in destinations.KINDS:
        raise destinations.refusal("kind", f"is one of {', '.join(destinations.KINDS)}.")
    name = change.name or change.kind
    if kind_of(name) != change.kind:
        raise destinations.refusal("name", "is only for further webhooks, and cannot be that of a kind.")
    return name, change.config
