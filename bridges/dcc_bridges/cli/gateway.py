"""`gateway ...`: the operator's control of this machine's daemon, put together with its tokens and the profiles."""

import os
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from dcc_bridges.cli import profiles, tokens
from dcc_bridges.cli.daemon_options import spell_out_booleans, with_daemon_options
from dcc_bridges.cli.invocation import Invocation, Json, given
from dcc_bridges.cli.terminal import complain, outline, verdict
from dcc_bridges.daemon import control
from dcc_bus import launch
from dcc_bus.errors import BusError

Port = Annotated[int | None, typer.Option(help="Fail unless the daemon has this port.")]


class _TakesBooleanValues(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            args = spell_out_booleans(args)
        except SystemExit as refusal:
            raise typer.BadParameter(str(refusal), ctx) from None
        return super().parse_args(ctx, args)


gateway = typer.Typer(
    name="gateway",
    cls=_TakesBooleanValues,
    help="Control this machine's daemon and its tokens, or choose another gateway.",
    no_args_is_help=True,
    add_completion=False,
)
daemon = typer.Typer(help="Start, stop and inspect this machine's daemon.", no_args_is_help=True)
gateway.add_typer(daemon, name="daemon")
gateway.add_typer(tokens.app, name="token")
gateway.add_typer(profiles.app)


@gateway.command(hidden=True)
@daemon.command()
@with_daemon_options
def start(ctx: typer.Context, chosen: dict[str, Any]) -> None:
    """Start the daemon, to run until it is stopped. Settings that are not given stay as they last were.

    \b
    dcc-mcp-cli gateway daemon start --read-only
    """
    _finish(ctx.obj, control.start(_staying(chosen)))


@daemon.command()
@with_daemon_options
def restart(ctx: typer.Context, chosen: dict[str, Any]) -> None:
    """Replace the daemon once the calls under way have ended. One that hangs is ended at once.

    \b
    dcc-mcp-cli gateway daemon restart --no-read-only
    """
    _finish(ctx.obj, control.start(_staying(chosen), replace=True))


@gateway.command(hidden=True)
@with_daemon_options
def ensure(ctx: typer.Context, chosen: dict[str, Any]) -> None:
    """Start the daemon as any other command would, or with the settings that are given."""
    if chosen:
        return _finish(ctx.obj, control.start(chosen))
    was_running = launch.is_running()
    launch.ensure_daemon()
    return _finish(ctx.obj, control.status() | {"started": not was_running})


@gateway.command(hidden=True)
@daemon.command()
def stop(ctx: typer.Context, port: Port = None) -> None:
    """Stop the daemon. Applications stay open, and join the next one."""
    run: Invocation = ctx.obj
    _check_port(port)
    report = control.stop()
    run.finish(report, lambda _: verdict(True, "Stopped the daemon" if report["stopped"] else "No daemon was running"))


@gateway.command(hidden=True)
@daemon.command()
def status(ctx: typer.Context, port: Port = None) -> None:
    """Show the daemon's address, settings and log. Fails unless it runs and is healthy."""
    _check_port(port)
    _finish(ctx.obj, control.status())


def _staying(chosen: dict[str, Any]) -> dict[str, Any]:
    from_environment = os.environ.get("DCC_MCP_GATEWAY_IDLE_TIMEOUT_SECS", "").strip()
    return chosen if from_environment else {"gateway_idle_timeout_secs": 0} | chosen


def _check_port(port: int | None) -> None:
    url = launch.running_endpoint().get("url")
    if port and url and not url.endswith(f":{port}"):
        raise BusError("not-found", f"The daemon is at {url}, not on port {port}. DCC_MCP_HOME selects another one.")


def _finish(run: Invocation, report: Json) -> None:
    remote = launch.running_endpoint().get("remote", {})
    if "error" in remote:
        report |= {"healthy": False, "error": remote["error"]}
    run.finish(report | given(remote_url=remote.get("url")), _show, report["healthy"])


def _show(report: Json) -> None:
    if report["healthy"]:
        action = "Started the daemon" if report.get("started") else "The daemon is running"
        verdict(True, f"{action} at {report['url']}", f"version {report['version']}, pid {report['pid']}")
    else:
        complain(report.get("error") or {"message": "No daemon is running. Run `dcc-mcp-cli gateway daemon start`."})
    outline({name: report[name] for name in ("mcp_url", "remote_url", "log", "settings") if report.get(name)})
