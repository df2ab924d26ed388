"""`gateway register`, `list`, `set` and `remove`: other gateways by name."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from dcc_bridges.cli.invocation import Invocation, Json
from dcc_bridges.cli.tables import show_table
from dcc_bridges.cli.terminal import say, verdict
from dcc_bridges.web import profiles
from dcc_bridges.web.credentials import token_in

DISCOVER_SECS = 2

app = typer.Typer()


@app.command()
def register(
    ctx: typer.Context,
    url: Annotated[str, typer.Argument(help="Such as https://gateway.example:19293.")],
    name: Annotated[str, typer.Option(help="For --gateway and `gateway set`.")],
    token_file: Annotated[
        Path | None, typer.Option(help="Holds its token; - is standard input. By default, DCC_MCP_GATEWAY_TOKEN.")
    ] = None,
    ca_file: Annotated[Path | None, typer.Option(help="Trust this PEM authority alone, not the system's.")] = None,
) -> None:
    """Remember another gateway under a name. Nothing is sent to it yet.

    \b
    dcc-mcp-cli gateway register https://gateway.example:19293 --name studio --token-file - --ca-file ca.pem
    """
    token = os.environ.get("DCC_MCP_GATEWAY_TOKEN", "").strip() if token_file is None else _read_token(token_file)
    url = profiles.register(name, url, token or None, str(ca_file.expanduser()) if ca_file else None)
    answer = {"success": True, "name": name, "url": url, "has_token": bool(token)}
    ctx.obj.finish(answer, lambda _: verdict(True, f"{name} is {url}", "with a token" if token else "without a token"))


@app.command("list")
def list_profiles(
    ctx: typer.Context,
    discover_mdns: Annotated[
        bool, typer.Option(envvar="DCC_MCP_DISCOVER_MDNS", help="Also list the gateways that announce themselves.")
    ] = False,
) -> None:
    """List the profiles, and say which one commands use."""
    run: Invocation = ctx.obj
    known = profiles.read()
    rows = [
        {"name": name, "url": entry["url"], "has_token": bool(entry.get("token")), "ca_file": entry.get("ca_file")}
        for name, entry in known["profiles"].items()
    ]
    answer = {"active": known["active"], "in_use": run.aim.name or run.aim.url or profiles.LOCAL, "profiles": rows}
    if discover_mdns:
        from dcc_bridges.daemon import mdns

        answer["discovered"] = mdns.discover(DISCOVER_SECS)
    run.finish(answer, _show)


@app.command("set")
def set_profile(ctx: typer.Context, name: Annotated[str, typer.Argument(help="A profile, or local.")]) -> None:
    """Choose the gateway that commands use from now on."""
    profiles.activate(name)
    ctx.obj.finish({"success": True, "active": name}, lambda _: verdict(True, f"Commands now use {name}"))


@app.command()
def remove(ctx: typer.Context, name: str) -> None:
    """Forget a profile and its token. The token stays valid until its gateway revokes it."""
    profiles.remove(name)
    ctx.obj.finish({"success": True, "removed": name}, lambda _: verdict(True, f"Removed {name}"))


def _read_token(path: Path) -> str:
    if str(path) == "-" and sys.stdin.isatty():
        return str(typer.prompt("Token", hide_input=True, err=True)).strip()
    return token_in(sys.stdin.buffer.read(1 << 16) if str(path) == "-" else path.expanduser().read_bytes(), path)


def _show(answer: Json) -> None:
    local: Json = {"name": profiles.LOCAL, "url": "this machine", "has_token": True, "ca_file": None}
    rows = [local, *answer["profiles"]]
    cells = [
        ("*" * (row["name"] == answer["in_use"]), row["name"], row["url"], "yes" * row["has_token"], row["ca_file"])
        for row in rows
    ]
    show_table(("", "Name", "Address", "Token", "Authority"), cells)
    if "discovered" in answer:
        say("Announced on this network, unverified:")
        cells = [
            ("", row["name"], row["url"], ", ".join(row["addresses"]), row["version"]) for row in answer["discovered"]
        ]
        show_table(("", "Name", "Address", "At", "Version"), cells)
