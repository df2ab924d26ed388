"""`dcc-mcp-server`: the processes that keep running."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from dcc_bridges.cli import bridging, traffic
from dcc_bridges.cli.building import build
from dcc_bridges.cli.daemon_options import spell_out_booleans, with_daemon_options, with_log_options
from dcc_bridges.cli.replaced import without_replaced
from dcc_bridges.cli.serve import serve
from dcc_bus.errors import BusError

app = typer.Typer(
    help="Run the gateway daemon, a plain Python host, a bridge, or the stdio entry for MCP clients.",
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
)


@app.command()
@with_daemon_options
def gateway(
    chosen: dict[str, Any],
    daemon: Annotated[
        bool | None,
        typer.Option(envvar="DCC_MCP_DAEMON", help="Detach, and return once it serves. --pidfile implies it."),
    ] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Take over from a running daemon.")] = False,
) -> None:
    """Run the daemon: the bus, the gateway, MCP and REST. Settings that are not given stay as they last were."""
    if daemon is None:
        daemon = bool(chosen.get("pidfile", os.environ.get("DCC_MCP_PIDFILE", "").strip()))
    if daemon:
        from dcc_bridges.daemon import control

        print(json.dumps(control.start(chosen, restart)))
    else:
        from dcc_bridges.daemon import start

        start.run(chosen, restart, foreground=True)


app.command()(with_log_options(serve))


@app.command()
@with_log_options
def sidecar(
    dcc: Annotated[str, typer.Option(help="The application's name, which selects its skills.")],
    host_rpc: Annotated[
        str, typer.Option(help="Where the host listens: qtserver://, commandport://, ws:// or wss://.")
    ],
    watch_pid: Annotated[int, typer.Option(min=1, help="The host's process. The sidecar exits with it.")],
    display_name: Annotated[str | None, typer.Option(help="A name to show.")] = None,
    adapter_version: Annotated[str | None, typer.Option(help="The version to show for another adapter's end.")] = None,
    instance_id: Annotated[str | None, typer.Option(help="Shown as its metadata `launcher_instance_id`.")] = None,
    skill_paths: Annotated[list[Path] | None, typer.Option(help="A folder of skills. May be repeated.")] = None,
    connect_timeout_secs: Annotated[float, typer.Option(min=0.1, help="How long to wait for the host's port.")] = 10,
    bridge_timeout_secs: Annotated[
        float,
        typer.Option(min=0, envvar="DCC_MCP_BRIDGE_TIMEOUT_SECS", help="For another adapter's answer. 0 is no limit."),
    ] = 600,
    gateway_port: Annotated[int | None, typer.Option(help="The port, if the daemon has to be started.")] = None,
    no_ensure_gateway: Annotated[
        bool, typer.Option("--no-ensure-gateway", help="Wait for a daemon; never start one.")
    ] = False,
) -> None:
    """Join the bus for a host that cannot load pyzmq, and exit with that host."""
    from dcc_bridges.sidecar import start
    from dcc_nodes.host.attach import absolute

    if gateway_port is not None:
        os.environ["DCC_MCP_GATEWAY_PORT"] = str(gateway_port)
    start.run(
        start.Options(
            dcc=dcc,
            host_rpc=host_rpc,
            watch_pid=watch_pid,
            display_name=display_name,
            adapter_version=adapter_version,
            instance_id=instance_id,
            skill_paths=absolute(skill_paths or ()),
            connect_timeout_secs=connect_timeout_secs,
            call_timeout_secs=bridge_timeout_secs,
            start_daemon=not no_ensure_gateway,
        )
    )


@app.command()
@with_log_options
def stdio(
    instance_id: Annotated[str | None, typer.Option(help="Reach only this host, and list its tools directly.")] = None,
    gateway: Annotated[
        str | None, typer.Option(metavar="PROFILE", help="Relay to this profile's gateway, or local.")
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Or to this one. Its token: DCC_MCP_GATEWAY_TOKEN.")
    ] = None,
) -> None:
    """Speak MCP on standard input and output, for clients that only launch programs. Starts the daemon if need be."""
    from dcc_bridges.mcp import stdio

    stdio.run(instance_id, gateway, base_url)


app.command()(with_log_options(bridging.translate))
app.command()(with_log_options(bridging.bridge))
app.add_typer(traffic.app, name="capture")


def with_command(arguments: list[str]) -> list[str]:
    """`auto`, and no command, are `serve`. A port for plug-ins makes that `bridge`."""
    command, *rest = arguments or ["serve"]
    if command.startswith("-") and command not in ("-h", "--help"):
        command, rest = "serve", arguments
    if command in ("auto", "serve"):
        wants_bridge = any(each.startswith("--ws-port") for each in rest) and "--no-bridge" not in rest
        command = "bridge" if wants_bridge else "serve"
    return [command, *without_replaced(command, rest)]


def main() -> None:
    arguments = spell_out_booleans(with_command(sys.argv[1:]))
    if arguments[0] in ("-h", "--help", "update"):  # The processes that stay would pay for it in memory.
        from dcc_bridges.cli.updates import update

        app.add_typer(update)
    try:
        build(app, tuple(arguments))(arguments)
    except (BusError, OSError) as error:
        sys.exit(str(error))
