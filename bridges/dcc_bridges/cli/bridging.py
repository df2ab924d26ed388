"""The commands of `dcc-mcp-server` that bring other programs onto the bus."""

from __future__ import annotations

import math
import os
import socket
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from dcc_bridges.daemon.settings import to_boolean

TOKEN_VARIABLE = "DCC_MCP_BRIDGE_TOKEN"  # Not a flag, which every user of the machine could read.
WS_PORT = 9001

Timeout = Annotated[
    float, typer.Option(min=0, envvar="DCC_MCP_BRIDGE_TIMEOUT_SECS", help="How long a call waits. 0 is no limit.")
]
GatewayPort = Annotated[int | None, typer.Option(min=0, max=65535, help="The port, if the daemon has to be started.")]


def warn_if_taken(port: int) -> None:
    try:
        if port:
            socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:  # It may be the daemon's still, for a host that has only just ended.
        typer.echo(f"Port {port} is not served until it is free: {os.strerror(error.errno or 0)}.", err=True)


def translate(
    stdio: Annotated[str | None, typer.Option(help="The command that starts the server. No shell reads it.")] = None,
    url: Annotated[str | None, typer.Option(help="The URL of an HTTP server on this machine.")] = None,
    app_type: Annotated[str, typer.Option(help="The application's name in tool slugs.")] = "external",
    server_name: Annotated[str | None, typer.Option(envvar="DCC_MCP_SERVER_NAME", help="A name to show.")] = None,
    restart_on_exit: Annotated[str, typer.Option(metavar="BOOL", help="Restart the command when it exits.")] = "true",
    max_restarts: Annotated[int, typer.Option(min=0, help="0 is no limit.")] = 10,
    bridge_timeout_secs: Timeout = 600,
    port: Annotated[int, typer.Option(min=0, max=65535, help="A port that serves this server alone, at /mcp.")] = 0,
    no_register: Annotated[
        bool, typer.Option("--no-register", help="Stay off the user's gateway, and serve through a private one.")
    ] = False,
    gateway_port: GatewayPort = None,
) -> None:
    """Make an MCP server a host, with its tools, resources and prompts."""
    from dcc_bridges.bridge import links, process
    from dcc_bridges.bridge.offer import dcc_name
    from dcc_bridges.translate import command, service
    from dcc_bus import enrolment, launch

    if (stdio is None) == (url is None):
        raise typer.BadParameter("Give either --stdio or --url.")
    try:
        restarts = (max_restarts or math.inf) if to_boolean(restart_on_exit) else 0
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--restart-on-exit") from None
    words = [] if stdio is None else command.split(stdio)
    facts: dict[str, Any] = {"dcc": dcc_name(app_type), "metadata": {"listen_port": str(port)} if port else {}}
    facts |= {"display_name": server_name[:200]} if server_name else {}
    warn_if_taken(port)

    def find_gateway() -> None:
        if not enrolment.joined():
            typer.echo(f"The gateway is at {launch.ensure_daemon(port=gateway_port)['url']}/mcp", err=True)

    async def serve(open_link: links.OpenLink) -> None:
        options = service.Options(facts, bridge_timeout_secs, open_link)
        if url is None:
            await service.serve_stdio(words, restarts, options)
        else:
            await service.serve_url(url, os.environ.get(TOKEN_VARIABLE), options)

    if no_register:
        from dcc_bridges.daemon import private

        async def serve_privately() -> None:
            async with private.on_this_loop() as bus:
                find_gateway()
                await serve(partial(links.InsideLink, bus=bus))

        process.run(serve_privately())
    else:
        find_gateway()
        process.run(serve(links.SocketLink))


def bridge(
    ws_port: Annotated[
        int, typer.Option(min=0, max=65535, envvar="DCC_MCP_WS_PORT", help="The port that plug-ins dial.")
    ] = WS_PORT,
    url: Annotated[str | None, typer.Option(help="Instead, the URL at which one plug-in listens.")] = None,
    app: Annotated[
        str | None, typer.Option(envvar="DCC_MCP_APP", help="The application's name. By default, the plug-in's.")
    ] = None,
    skill_paths: Annotated[list[Path] | None, typer.Option(help="A folder of skills. May be repeated.")] = None,
    bridge_timeout_secs: Timeout = 30,
    gateway_port: GatewayPort = None,
) -> None:
    """Make hosts of the plug-ins of applications that have no Python, over a WebSocket or HTTP."""
    from dcc_bridges.bridge import process
    from dcc_bridges.plugins import http, plugin, websocket
    from dcc_bus import enrolment, launch

    if not enrolment.joined():
        launch.ensure_daemon(port=gateway_port)
    options = plugin.Options(app, list(map(str, skill_paths or ())), bridge_timeout_secs)
    if url is None:
        process.run(websocket.serve(ws_port, options))
    else:
        process.run(http.serve(url, os.environ.get(TOKEN_VARIABLE), options))
