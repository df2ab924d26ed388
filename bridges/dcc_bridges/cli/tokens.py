"""`gateway token ...`: the named tokens that this machine's daemon accepts."""

from typing import Annotated, Any, cast

import typer

from dcc_bridges.cli.invocation import Json, date
from dcc_bridges.cli.tables import show_table
from dcc_bridges.cli.terminal import say, verdict
from dcc_bridges.web.client import GatewayClient
from dcc_bridges.web.credentials import lifetime_secs
from dcc_bus import launch
from dcc_bus.errors import BusError

app = typer.Typer(help="Make, list and revoke the tokens that this machine's daemon accepts.", no_args_is_help=True)


@app.command()
def create(
    ctx: typer.Context,
    name: Annotated[str, typer.Argument(help="What the audit calls it. A name is used once.")],
    allow: Annotated[
        list[str] | None, typer.Option(metavar="RIGHT", help="tools (the default), approve, metrics or admin.")
    ] = None,
    dcc_type: Annotated[list[str] | None, typer.Option(metavar="DCC", help="Only this application.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Only tools that change nothing.")] = False,
    expires_in: Annotated[str, typer.Option(help="Such as 30m, 12h or 90d, or never.")] = "90d",
) -> None:
    """Make a token, and show it this once. --allow and --dcc-type may be repeated.

    \b
    dcc-mcp-cli gateway token create review-bot --dcc-type maya --read-only --expires-in 30d
    """
    from dcc_nodes.gateway.access import tokens

    seconds = None if expires_in.strip().lower() == "never" else lifetime_secs(expires_in)
    secret = tokens.create(name, cast(Any, _split(allow or ["tools"])), _split(dcc_type or []), read_only, seconds)
    row = next(row for row in _rows() if row["name"] == name.lower())

    def show(_: Json) -> None:
        say(f"The token {row['name']} is shown only now. It expires: {row['expires_at'] or 'never'}.", err=True)
        say(secret)

    ctx.obj.finish({"success": True, **row, "token": secret}, show)


@app.command("list")
def list_tokens(ctx: typer.Context) -> None:
    """List every token that has been made, and what it allows."""
    ctx.obj.finish({"tokens": _rows()}, _show)


@app.command()
def revoke(ctx: typer.Context, name: str) -> None:
    """End a token now, with its open streams, its calls, its jobs and its workflow runs."""
    from dcc_nodes.gateway.access import tokens

    tokens.revoke(name)
    if launch.running_endpoint():
        try:
            GatewayClient.local(start=False).request("POST", "/v1/tokens/reload", {})
        except BusError as error:
            message = f"The token is revoked, but the daemon has not confirmed the end of its work. {error.message}"
            raise BusError(error.kind, message, True) from None
    ctx.obj.finish({"success": True, "revoked": name.lower()}, lambda _: verdict(True, f"Revoked {name}"))


def _split(given: list[str]) -> list[str]:
    return [word.strip().lower() for each in given for word in each.split(",")]


def _rows() -> list[Json]:
    from dcc_nodes.gateway.access import tokens

    return [
        {
            "name": entry.grant.principal.removeprefix(tokens.PREFIX),
            "status": entry.status,
            "rights": entry.grant.rights,
            "dcc_types": entry.grant.dcc_types,
            "read_only": entry.grant.read_only,
            "created_at": date(entry.created_at),
            "expires_at": date(entry.grant.expires_at),
        }
        for entry in tokens.read()
    ]


def _show(answer: Json) -> None:
    cells = [
        (
            row["name"],
            row["status"],
            ", ".join(row["rights"]) + " (read-only)" * row["read_only"],
            ", ".join(row["dcc_types"]) or "all",
            row["expires_at"] or "never",
        )
        for row in answer["tokens"]
    ]
    show_table(("Name", "Status", "Allows", "Applications", "Expires"), cells)
