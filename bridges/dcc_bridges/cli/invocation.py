"""One run of a command: its global options, its gateway, and its output."""

import functools
import os
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import typer

from dcc_bridges import json_text
from dcc_bridges.cli import terminal
from dcc_bridges.cli.launcher import launcher
from dcc_bridges.web.client import GatewayClient
from dcc_bridges.web.profiles import Aim
from dcc_bus import launch
from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir

Json = dict[str, Any]
Format = Literal["json", "ndjson", "toon", "human"]
Transport = Literal["auto", "rest", "mcp"]

MAX_SECONDS = 7 * 24 * 3600

# Any other command acts on this machine, and so refuses to run while another gateway is aimed at.
_USE_ANY_GATEWAY = {
    *("list", "search", "describe", "call", "screenshot", "workflow", "read-resource", "prompt", "load-skill"),
    *("reload-skills", "wait-ready", "stop-instance", "health", "stats", "smoke", "selftest", "feedback"),
    *("update check", "gateway register", "gateway list", "gateway set", "gateway remove"),
}
_HARMLESS_HERE = {"demo", "doctor", "dcc-types", "lint", "skill"}


def _choose_json(ctx: typer.Context, value: bool) -> None:
    if value:
        ctx.obj.output = "json"


AsJson = Annotated[
    bool, typer.Option("--json", callback=_choose_json, expose_value=False, help="The same as --output json.")
]
Period = Annotated[Literal["1h", "24h", "7d", "all"], typer.Option("--range", help="How far back.")]
DccType = Annotated[str | None, typer.Option("--dcc-type", "--dcc", metavar="DCC", help="Only this application.")]
InstanceId = Annotated[str | None, typer.Option(metavar="ID", help="Only this instance: its id, or the start of it.")]


def seconds_option(help: str) -> Any:
    def check(value: float | None) -> float | None:
        if value is not None and not 0 < value <= MAX_SECONDS:  # NaN fails it too.
            raise typer.BadParameter(f"give more than 0 and at most {MAX_SECONDS} seconds")
        return value

    return typer.Option(metavar="SECONDS", callback=check, help=help)


def given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def date(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def refuse_misuse(ctx: typer.Context, *rules: tuple[bool, str]) -> None:
    """Each rule is whether the options are misused in some way, and the advice for that."""
    for is_misused, advice in rules:
        if is_misused:
            raise typer.BadParameter(advice, ctx)


def keep_to_aim(command: Any) -> None:
    """Have a command check, once all its options are read, that it can act where it is aimed."""
    invoke = command.invoke

    def checked(ctx: Any) -> Any:
        ctx.obj.check_aim(ctx.command_path.split()[1:])
        return invoke(ctx)

    if not getattr(command, "commands", None):
        command.invoke = checked


class Invocation:
    def __init__(self) -> None:
        self.output: Format = "human" if sys.stdout.isatty() else "json"
        self.transport: Transport = "auto"
        self.profile: str | None = None
        self.base_url: str | None = None
        self.agent_session_id: str | None = None
        self.no_auto_gateway = False
        self.interruption = BusError("interrupted", "Interrupted.")  # What to say if Ctrl+C comes now.
        self._gateway: GatewayClient | None = None

    @functools.cached_property
    def aim(self) -> Aim:
        is_flag = self.base_url != os.environ.get("DCC_MCP_BASE_URL")  # The parser has read the variable too.
        return Aim(self.profile, self.base_url if is_flag else None)

    @property
    def gateway(self) -> GatewayClient:
        return self._gateway or self.connect(self.aim.url)

    def connect(self, url: str | None, may_start: bool = True) -> GatewayClient:
        """None is this machine's daemon. A profile's token is used only with that profile's own address."""
        aim = Aim("local") if url is None else self.aim if url == self.aim.url else Aim(base_url=url)
        self._gateway = aim.client(may_start and not self.no_auto_gateway)
        self._gateway.headers["x-dcc-mcp-caller"] = launcher() or ""
        return self._gateway

    def reconnect(self) -> None:
        """Like a host, this starts a daemon that died, and not one that was stopped."""
        self.connect(self.aim.url, may_start=not (daemon_dir() / launch.STOPPED).exists())

    def check_aim(self, words: list[str]) -> None:
        if {words[0], " ".join(words[:2])} & _USE_ANY_GATEWAY or self.aim.url is None:
            return
        fact = f"`{' '.join(words)}` works on this machine only"
        if words[0] in _HARMLESS_HERE:
            terminal.say(f"{fact}, whichever gateway is chosen.", err=True)
        elif not self.aim.is_local:
            cure = "Run it there, or add `--gateway local`."
            raise BusError("usage", f"{fact}, not on {self.aim.name or self.aim.url}. {cure}")

    def ask(self, verb: str, path: str, body: Json | None = None, timeout: float = 60) -> Json:
        gateway = self.gateway
        return gateway.while_alive(lambda: gateway.request(verb, path, body, timeout))

    def finish(self, payload: Json, view: Callable[[Json], None], ok: bool = True) -> None:
        """Print the command's one result, and set the exit status."""
        if self.output == "human":
            view(payload)
        else:
            self._write(payload)
        if not ok:
            raise typer.Exit(1)

    def report(self, error: BusError) -> None:
        if self.output == "human":
            terminal.complain(error.to_dict())
        else:
            self._write({"success": False, "error": error.to_dict()})

    def _write(self, payload: Json) -> None:
        if self.output == "toon":
            import toon_format

            text = toon_format.encode(payload)
            content = (terminal.printable(text) if sys.stdout.isatty() else text).encode(errors="backslashreplace")
        else:
            content = json_text.dumps(payload, indent=2 if self.output == "json" else None)
        sys.stdout.buffer.write(content + b"\n")
