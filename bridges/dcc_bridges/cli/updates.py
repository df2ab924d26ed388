"""`update` and `components`: a newer dcc-mcp-bus, and its optional parts."""

import sys
from typing import Annotated, Literal
from urllib.parse import urlencode

import typer

from dcc_bridges.cli.invocation import Invocation, Json
from dcc_bridges.cli.terminal import printable, say, verdict
from dcc_bus import __version__
from dcc_bus.errors import BusError

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do it. Without this, nothing is changed.")]

update = typer.Typer(
    name="update",
    help="Check the operator's manifest for a newer version, and stage it for the next launch.",
    no_args_is_help=True,
    add_completion=False,
)
components = typer.Typer(
    name="components", help="Report and install the optional parts.", no_args_is_help=True, add_completion=False
)


@update.command()
def check(
    ctx: typer.Context,
    binary: Annotated[
        Literal["dcc-mcp-cli", "dcc-mcp-server"] | None, typer.Option(help="Whose entry of the manifest to read.")
    ] = None,
    current_version: Annotated[str, typer.Option(help="Compare with this version.")] = __version__,
) -> None:
    """Compare this version with the manifest's. It changes nothing."""
    from dcc_bridges.updates import manifest

    run, name = ctx.ensure_object(Invocation), binary or _binary(ctx)
    if run.aim.url:
        answer = run.ask("GET", f"/v1/update/check?{urlencode({'binary': name, 'current_version': current_version})}")
    else:
        answer = manifest.compare(manifest.fetch(_address(), name), name, current_version)
    run.finish(answer, lambda _: say(printable(f"{answer['message']}\n{answer['release_notes'] or ''}".strip())))


@update.command()
def apply(ctx: typer.Context, yes: Yes = False) -> None:
    """Download, verify and try the manifest's version. It is used from the next launch; no DCC is restarted."""
    from dcc_bridges.updates import manifest, staging

    run = ctx.ensure_object(Invocation)
    offer = manifest.fetch(_address(), _binary(ctx))  # Never a remote gateway's: it must not choose what runs here.
    if offer is None:
        raise BusError("not-found", manifest.NOT_SET)
    answer = manifest.compare(offer, _binary(ctx), __version__)
    if answer["update_available"] and not yes:
        answer["message"] = f"{offer.version} is available. Nothing was changed: add --yes."
    elif answer["update_available"]:
        staging.stage(offer, lambda step: print(f"{step}...", file=sys.stderr))
        answer["version_status"] = "staged"
        answer["message"] = (
            f"{staging.next_version()} is used from the next launch. "
            "Then run `dcc-mcp-cli setup`, so that DCCs get it when they are next opened."
        )
    _conclude(run, yes or not answer["update_available"], answer, answer["message"])


@update.command()
def rollback(ctx: typer.Context, yes: Yes = False) -> None:
    """Go back to the version before the last update, from the next launch."""
    from dcc_bridges.updates import staging

    run = ctx.ensure_object(Invocation)
    if not yes:
        raise BusError("not-confirmed", "Nothing was changed: add --yes.")
    staging.roll_back()
    version = staging.next_version()
    message = f"{version} is used from the next launch. `dcc-mcp-cli gateway daemon restart` moves the daemon to it."
    _conclude(run, True, {"version_status": "rolled_back", "next_version": version}, message)


@components.command()
def status(ctx: typer.Context, name: Annotated[str | None, typer.Argument(help="Only this part.")] = None) -> None:
    """Say which optional parts are installed."""
    from dcc_bridges.cli.tables import show_table
    from dcc_bridges.updates import components as parts

    rows = [parts.status(each) for each in ([name.lower()] if name else parts.names())]
    cells = [(row["component"], row["status"], row["message"]) for row in rows]
    ctx.obj.finish(rows[0] if name else {"components": rows}, lambda _: show_table(("Part", "Status", ""), cells))


@components.command()
def ensure(
    ctx: typer.Context,
    name: Annotated[str, typer.Argument(help="As `components status` lists it.")],
    version: Annotated[str | None, typer.Option(hidden=True)] = None,  # Installers pass it for dcc-cua.
    yes: Yes = False,
) -> None:
    """Have pip add an optional part to this installation."""
    from dcc_bridges.updates import components as parts

    answer = parts.status(name.lower())
    if version and answer["status"] != "replaced":
        raise typer.BadParameter("dcc-mcp-bus sets the versions of its parts", ctx, param_hint="--version")
    changed = yes and answer["status"] == "missing"
    if changed:
        answer = parts.install(name.lower())
    _conclude(ctx.obj, answer["status"] in ("installed", "replaced"), answer | {"changed": changed}, answer["message"])


def _binary(ctx: typer.Context) -> str:
    return "dcc-mcp-cli" if ctx.find_root().info_name == "dcc-mcp-cli" else "dcc-mcp-server"


def _address() -> str:
    from dcc_bridges.daemon import settings

    return settings.resolve(None).update_manifest_url


def _conclude(run: Invocation, ok: bool, answer: Json, message: str) -> None:
    run.finish({"success": ok, **answer, "message": message}, lambda _: verdict(ok, message), ok)
