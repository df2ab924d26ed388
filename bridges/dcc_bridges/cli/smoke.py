"""The `smoke` command: does an MCP client get a whole, valid list of tools?"""

import hashlib
from collections.abc import Callable
from typing import Annotated
from urllib.parse import urlsplit

import typer

from dcc_bridges.cli.invocation import Invocation, Json, given, seconds_option
from dcc_bridges.cli.mcp_client import Exchange, McpClient
from dcc_bridges.cli.results import as_object
from dcc_bridges.cli.terminal import verdict
from dcc_bus.errors import BusError


def smoke(
    ctx: typer.Context,
    url: Annotated[str | None, typer.Option(help="Check only this MCP endpoint, and start no daemon.")] = None,
    timeout_secs: Annotated[float, seconds_option("For each request.")] = 5,
    max_pages: Annotated[int, typer.Option(min=1, max=128, help="Fail if the tool list has more pages.")] = 16,
) -> None:
    """Check the gateway as an MCP client would: initialize, then list every tool.

    \b
    dcc-mcp-cli smoke --url http://127.0.0.1:9765/mcp
    """
    run: Invocation = ctx.obj
    origin, path = _split(url) if url else (run.aim.url, "/mcp")
    gateway = run.connect(origin, may_start=not url)
    checks: list[Json] = []

    def passes(name: str, check: Callable[[Json], None]) -> bool:
        checks.append(record := {"name": name, "ok": True})
        try:
            check(record)
        except BusError as error:
            record |= {"ok": False, "error": error.to_dict()}
        return bool(record["ok"])

    def check_health(record: Json) -> None:
        record["response"] = health = gateway.request("GET", "/v1/healthz", timeout=timeout_secs)
        if health.get("ok") is not True:
            raise BusError.from_dict(health.get("error") or {"message": "The gateway is not healthy."})

    if not url:
        passes("health", check_health)
    with McpClient(gateway, path, timeout_secs) as client:
        if passes("mcp_initialize", lambda record: record.update(result=client.initialize())):
            passes("mcp_tools_list", lambda record: _list_tools(client, max_pages, record))
    ok = all(check["ok"] for check in checks)
    run.finish({"ok": ok, "mcp_url": gateway.url + path, "checks": checks}, _show, ok)


def _split(url: str) -> tuple[str, str]:
    try:
        address = urlsplit(url)
    except ValueError as error:
        raise BusError("bad-request", f"{url!r} is not an address: {error}.") from None
    origin = address._replace(path="", query="", fragment="").geturl() if address.netloc else url
    return origin, (address.path or "/mcp") + (f"?{address.query}" if address.query else "")


def _list_tools(client: McpClient, max_pages: int, record: Json) -> None:
    record |= {"complete": False, "tool_count": 0, "pages": []}
    cursors: list[str | None] = [None]
    for _ in range(max_pages):
        exchange = client.send("tools/list", given(cursor=cursors[-1]))
        record.setdefault("response", exchange.response)
        record["pages"].append(_evidence(exchange))
        page = exchange.result()
        tools, cursor = page.get("tools"), page.get("nextCursor")
        if not isinstance(tools, list) or not all(map(_is_descriptor, tools)):
            raise BusError("mcp-error", "Each of `tools` needs a name, and an inputSchema of type object.")
        record["tool_count"] += len(tools)
        if cursor is None:
            record["complete"] = True
            return
        if not isinstance(cursor, str) or cursor in cursors:
            raise BusError("mcp-error", f"The cursor {cursor!r} is repeated, or is not a string.")
        cursors.append(cursor)
    raise BusError("mcp-error", f"The list goes on after {max_pages} pages. Raise --max-pages.")


def _is_descriptor(value: object) -> bool:
    name, schema = as_object(value).get("name"), as_object(as_object(value).get("inputSchema"))
    return isinstance(name, str) and bool(name) and schema.get("type") == "object"


def _evidence(exchange: Exchange) -> Json:
    page = {"request": exchange.request, "response": exchange.response, "http_status": exchange.status}
    page["body_sha256"] = hashlib.sha256(exchange.body).hexdigest()
    try:
        return page | {"body": exchange.body.decode()}
    except UnicodeError:
        return page | {"body_bytes": list(exchange.body)}


def _show(report: Json) -> None:
    for check in report["checks"]:
        found = f"{check['tool_count']} tools" if "tool_count" in check else ""
        note = found or check.get("result", {}).get("protocolVersion", "")
        verdict(check["ok"], check["name"], note if check["ok"] else check["error"]["message"], err=not check["ok"])
