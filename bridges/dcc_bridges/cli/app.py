"""The commands of `dcc-mcp-cli`, the options they share, and how any failure is reported."""

import importlib
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from dcc_bridges.cli.building import build
from dcc_bridges.cli.invocation import Format, Invocation, Transport, keep_to_aim
from dcc_bus import __version__
from dcc_bus.errors import UNKNOWN, BusError

# Each is imported and built only when it is used.
COMMANDS = {
    "demo": "demo:demo",
    "setup": "setup:setup",
    "install": "setup:install",
    "dcc-types": "doctor:dcc_types",
    "doctor": "doctor:doctor",
    "list": "catalog:list_instances",
    "search": "catalog:search",
    "describe": "catalog:describe",
    "call": "call:call",
    "screenshot": "screenshot:screenshot",
    "workflow": "workflow:workflow",
    "batch": "batch:batch",
    "read-resource": "reading:read_resource",
    "prompt": "reading:prompt",
    "load-skill": "catalog:load_skill",
    "reload-skills": "catalog:reload_skills",
    "wait-ready": "status:wait_ready",
    "start-instance": "instances:start_instance",
    "stop-instance": "instances:stop_instance",
    "health": "status:health",
    "stats": "status:stats",
    "marketplace": "marketplace:marketplace",
    "feedback": "feedback:feedback",
    "update": "updates:update",
    "components": "updates:components",
    "smoke": "smoke:smoke",
    "selftest": "selftest:selftest",
    "lint": "lint:lint",
    "skill": "new_skill:skill",
    "gateway": "gateway:gateway",
    "node": "node:node",
}
FAILED, MISUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


class LazyCommands(TyperGroup):
    _words: tuple[str, ...] = ()  # What follows the command that is being run.

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        self._words = tuple(args[1:])
        return super().resolve_command(ctx, args)

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            self.commands = {name: self.get_command(ctx, name) for name in COMMANDS}  # For "Did you mean".
            return None
        module, _, name = COMMANDS[cmd_name].partition(":")
        found = getattr(importlib.import_module(f"dcc_bridges.cli.{module}"), name)
        if isinstance(found, typer.Typer):
            return self._with_global_options(build(found, self._words))
        holder = typer.Typer(add_completion=False)
        holder.command(cmd_name)(found)
        return self._with_global_options(typer.main.get_command(holder))

    def _with_global_options(self, command: Any) -> Any:
        own = {param.name for param in command.params}  # `start-instance` has a --version of its own.
        command.params = [*command.params, *(param for param in self.params if param.name not in own)]
        for child in getattr(command, "commands", {}).values():
            self._with_global_options(child)
        keep_to_aim(command)
        return command


def _remember(ctx: Any, param: Any, value: Any) -> None:
    """Every level parses the global options. A later flag wins, but a variable does not undo an earlier flag."""
    source = ctx.get_parameter_source(param.name)
    if value is not None and (ctx.parent is None or (source is not None and source.name == "COMMANDLINE")):
        if param.name == "version" and value:
            print(f"dcc-mcp-cli {__version__}")
            raise typer.Exit
        setattr(ctx.obj, param.name, value)


def _global(*names: str, **facts: Any) -> Any:
    return typer.Option(*names, expose_value=False, is_eager=True, rich_help_panel="Global options", **facts)


app = typer.Typer(cls=LazyCommands, add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})


@app.callback(no_args_is_help=True)
def _root(
    output: Annotated[Format | None, _global(help="By default human on a terminal, and json otherwise.")] = None,
    profile: Annotated[
        str | None, _global("--gateway", metavar="PROFILE", help="A gateway from `gateway list`, or local.")
    ] = None,
    base_url: Annotated[
        str | None,
        _global(envvar="DCC_MCP_BASE_URL", metavar="URL", help="Another gateway. Its token: DCC_MCP_GATEWAY_TOKEN."),
    ] = None,
    no_auto_gateway: Annotated[bool, _global("--no-auto-gateway", help="Never start the daemon.")] = False,
    require_gateway: Annotated[
        bool, _global("--require-gateway", help="Always holds: every call is audited by the gateway.")
    ] = False,
    agent_session_id: Annotated[
        str | None, _global(envvar="DCC_MCP_AGENT_SESSION_ID", metavar="ID", help="Groups calls for stats and undo.")
    ] = None,
    transport: Annotated[
        Transport, _global(envvar="DCC_MCP_CLI_TRANSPORT", help="How `call` reaches the gateway.")
    ] = "auto",
    version: Annotated[bool, _global("--version", help="Print the version.")] = False,
) -> None:
    """Find and run tools in live Blender, Maya and other applications.

    \b
    dcc-mcp-cli list
    dcc-mcp-cli search create a sphere
    dcc-mcp-cli call create_sphere --json '{"radius": 2}'
    """


def run(arguments: list[str]) -> int:
    """Return the exit status. Nothing ends in a traceback."""
    invocation = Invocation()
    try:
        status = _run(arguments, invocation)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        if isinstance(error, BrokenPipeError):
            return PIPE_CLOSED
        print(f"error: The result could not be written: {error}", file=sys.stderr)
        return FAILED
    return status


def _run(arguments: list[str], invocation: Invocation) -> int:
    command = typer.main.get_command(app)
    for param in command.params:  # Given to `typer.Option`, it would be inspected anew for each.
        param.callback = _remember
    try:
        with command.make_context("dcc-mcp-cli", arguments, obj=invocation) as ctx:
            command.invoke(ctx)
    except typer.Exit as ending:
        return ending.exit_code
    except typer.TyperException as misuse:
        if message := misuse.format_message():  # It is empty when help was shown in its place.
            path = getattr(getattr(misuse, "ctx", None), "command_path", "dcc-mcp-cli")
            invocation.report(BusError("usage", f"{message.rstrip('.')}. See `{path} --help`.".replace("?.", "?")))
        return MISUSED
    except (KeyboardInterrupt, typer.Abort):  # The second is Ctrl+C at a question.
        invocation.report(invocation.interruption)
        return INTERRUPTED
    except BusError as error:
        invocation.report(error)
    except BrokenPipeError:
        raise
    except OSError as error:
        invocation.report(BusError("io-error", str(error)))
    except Exception as error:
        invocation.report(BusError("internal", f"The command failed: {error!r}", UNKNOWN))
    else:
        return 0
    return FAILED
