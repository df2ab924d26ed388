"""`dcc-mcp-server serve`: a plain Python host."""

from __future__ import annotations

import logging
import os
import signal
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dcc_bridges.cli.bridging import warn_if_taken
from dcc_bridges.daemon import pid_file as pid_files
from dcc_bridges.daemon import settings
from dcc_bus import enrolment, launch
from dcc_bus.home import read_record

if TYPE_CHECKING:
    from dcc_nodes.host.handle import Handle

_IF_STARTED = "For the daemon, if it has to be started."


def serve(
    app_name: Annotated[
        str, typer.Option("--app", envvar="DCC_MCP_APP", help="The application's name, which selects its skills.")
    ] = "python",
    skill_paths: Annotated[list[Path] | None, typer.Option(help="A folder of skills. May be repeated.")] = None,
    server_name: Annotated[str | None, typer.Option(envvar="DCC_MCP_SERVER_NAME", help="A name to show.")] = None,
    app_version: Annotated[str | None, typer.Option(envvar="DCC_MCP_APP_VERSION", help="A version to show.")] = None,
    scene: Annotated[str | None, typer.Option(envvar="DCC_MCP_SCENE", help="The open scene to show.")] = None,
    job_recovery: Annotated[
        str | None, typer.Option(help="requeue: if this host dies, its successor gets its idempotent jobs.")
    ] = None,
    mcp_port: Annotated[
        int, typer.Option(min=0, max=65535, envvar="DCC_MCP_MCP_PORT", help="A port that serves this host alone.")
    ] = 0,
    gateway_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help=f"{_IF_STARTED} 0 stays off it, and serves through a private one."),
    ] = None,
    no_admin: Annotated[bool | None, typer.Option("--no-admin/--admin", help=_IF_STARTED)] = None,
    admin_path: Annotated[str | None, typer.Option(help=_IF_STARTED)] = None,
    no_auto_gateway: Annotated[
        bool, typer.Option("--no-auto-gateway", "--no-ensure-gateway", help="Wait for a daemon; never start one.")
    ] = False,
    pid_file: Annotated[Path | None, typer.Option(help="Holds this process's id while it runs.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite a pid file that names a running process.")] = False,
    shutdown_timeout_secs: Annotated[
        float,
        typer.Option(
            min=0.1, max=86400, envvar="DCC_MCP_SHUTDOWN_TIMEOUT_SECS", help="How long a stop waits for a running tool."
        ),
    ] = 10,
    host: Annotated[str, typer.Option(hidden=True)] = "127.0.0.1",
    no_bridge: Annotated[bool, typer.Option("--no-bridge", hidden=True)] = False,  # It always holds.
) -> None:
    """Offer skills from plain Python: the same node that runs inside a DCC. `auto`, or no command, is the same."""
    from dcc_nodes.host import findings
    from dcc_nodes.host.application import Application
    from dcc_nodes.host.attach import SWITCH_VARIABLES, attach

    if host not in ("127.0.0.1", "localhost"):
        cure = "A host opens no port to the network. Use `dcc-mcp-server gateway --host`, with TLS and tokens."
        raise typer.BadParameter(cure, param_hint="--host")
    wishes = settings.export({"port": gateway_port, "no_admin": no_admin, "admin_path": admin_path})
    with ExitStack() as cleanup:
        if pid_file:
            pid_files.check(pid_file := pid_file.absolute(), force)
            pid_files.write(pid_file)
            cleanup.callback(pid_files.remove, pid_file)
        if gateway_port == 0:
            from dcc_bridges.daemon.private import PrivateDaemon

            os.environ["DCC_MCP_HOME"] = str(cleanup.enter_context(closing(PrivateDaemon())).home)
        elif not no_auto_gateway and not enrolment.joined():
            with findings.reporting("Run `dcc-mcp-server serve`.", app_name, app_version):
                launch.ensure_daemon(self_enforced=SWITCH_VARIABLES)
        warn_if_taken(mcp_port)
        application = Application(app_name or "python", app_version, scene)
        application.has_main_thread_api = True  # No tool may start on another thread before this one serves.
        try:
            handle = attach(
                application,
                skill_paths=skill_paths or (),
                display_name=server_name,
                job_recovery=job_recovery,
                start_daemon=not no_auto_gateway,
                port=mcp_port,
            )
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None
        _stop_on_signals(handle, shutdown_timeout_secs, pid_file)
        _announce(handle, mcp_port, wishes)
        handle.serve_forever()


def _announce(handle: Handle, mcp_port: int, wishes: dict[str, Any]) -> None:
    logging.info("Serving %s as instance %s", handle.dcc, handle.instance_id)
    if enrolment.joined():
        if mcp_port or wishes:
            logging.warning(
                "This machine joins another's daemon, so flags for ports and the admin page have no effect."
            )
    elif not launch.is_running():
        logging.warning("No daemon runs, so nothing reaches this host yet. Run `dcc-mcp-cli gateway daemon start`.")
    elif url := launch.running_endpoint().get("url"):
        logging.info(
            "It is at %s", f"http://127.0.0.1:{mcp_port}/mcp" if mcp_port else f"{url}/mcp/{handle.instance_id}"
        )
        running = read_record(launch.LAUNCH).get("settings", {})
        for name, wish in wishes.items():
            if running.get(name) != wish:
                cure = "`dcc-mcp-cli gateway daemon restart` changes that"
                logging.warning("The daemon already runs with %s=%s, not %s. %s.", name, running.get(name), wish, cure)


def _stop_on_signals(handle: Handle, timeout_secs: float, pid_file: Path | None) -> None:
    def give_up() -> None:
        logging.error("A tool has not stopped after %g s. Exiting without it.", timeout_secs)
        if pid_file:
            pid_files.remove(pid_file)
        os._exit(1)

    def stop(*_: object) -> None:
        handle.shutdown()
        deadline = threading.Timer(timeout_secs, give_up)
        deadline.daemon = True
        deadline.start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
