"""`dcc-mcp-tunnel-relay` and `dcc-mcp-tunnel-agent`."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from dcc_bridges.tunnel import tokens
from dcc_bridges.web import credentials
from dcc_bus import __version__
from dcc_bus.errors import BusError

_SECRET = typer.Option(envvar="DCC_MCP_TUNNEL_RELAY_JWT_SECRET_FILE", help="Holds the HS256 secret: 32 bytes or more.")
_HOST = typer.Option(envvar="DCC_MCP_TUNNEL_RELAY_PUBLIC_HOST", help="The relay's public name, and the tokens' issuer.")
_DRAIN = "How long a stop waits for open requests."


def _option(help: str, **limits: Any) -> Any:
    return typer.Option(help=help, **limits)


def relay(
    jwt_secret_file: Annotated[Path, _SECRET],
    public_host: Annotated[str, _HOST] = "localhost",
    base_url: Annotated[str | None, _option("Begins each tunnel's URL. Default: ws[s]://HOST:AGENT_PORT.")] = None,
    agent_bind: Annotated[str, _option("For agents, and for clients that use the base URL.")] = "0.0.0.0:9870",
    frontend_bind: Annotated[str, _option("For clients alone.")] = "0.0.0.0:9871",
    ws_frontend_bind: Annotated[str | None, _option("For clients that carry HTTP inside a WebSocket.")] = None,
    admin_bind: Annotated[str | None, _option("For GET /healthz and GET /tunnels.")] = None,
    stale_timeout_secs: Annotated[float, _option("A tunnel that is silent for this long is evicted.", min=0.1)] = 30,
    max_tunnels: Annotated[int, _option("0 is no limit.", min=0)] = 0,
    tls_cert: Annotated[Path | None, _option("A PEM certificate chain, for every port.")] = None,
    tls_key: Annotated[Path | None, _option("Its key, if that is in another file.")] = None,
    behind_tls_proxy: Annotated[bool, _option("State that a proxy in front ends TLS.")] = False,
    drain_secs: Annotated[float, _option(_DRAIN, min=0)] = 30,
) -> None:
    """Join remote clients to the tunnel agents of workstations. Its commands `mint` and `revoke` are for tokens."""
    from dcc_bridges.bridge import process
    from dcc_bridges.tunnel import rules
    from dcc_bridges.tunnel.relay import Options, Relay
    from dcc_bus.urls import is_loopback

    issuer, tls = tokens.Issuer(jwt_secret_file, public_host), None
    given = {"agent": agent_bind, "frontend": frontend_bind, "ws-frontend": ws_frontend_bind, "admin": admin_bind}
    binds = {name: rules.address(text, f"--{name}-bind") for name, text in given.items() if text is not None}
    if issuer.revocations.problem:
        raise BusError("bad-request", issuer.revocations.problem)
    if base_url:
        tokens.checked(r"(ws|http)s?://\S+", base_url, "a base URL")
    if tls_cert:
        tls = credentials.server_tls(tls_cert, tls_key)
    elif not behind_tls_proxy and not all(is_loopback(host) for host, _ in binds.values()):
        advice = "Give --tls-cert and --tls-key, or --behind-tls-proxy if a proxy ends TLS."
        raise BusError("bad-request", f"Tokens would cross the network in clear. {advice}")
    process.run(
        Relay(issuer, Options(public_host, base_url, binds, tls, stale_timeout_secs, max_tunnels, drain_secs)).run()
    )


def mint(
    role: Annotated[tokens.Role, typer.Argument(help="Whose token it is.")],
    name: Annotated[str, typer.Argument(help="An agent's begins its tunnel's id. A client's is shown in the audit.")],
    jwt_secret_file: Annotated[Path, _SECRET],
    public_host: Annotated[str, _HOST] = "localhost",
    dcc: Annotated[list[str] | None, _option("A DCC that an agent may offer; any if none. May be repeated.")] = None,
    tunnel: Annotated[list[str] | None, _option("A tunnel that a client may use: AGENT.DCC. May be repeated.")] = None,
    read_only: Annotated[bool, _option("The client may call only tools that change nothing.")] = False,
    expires_in: Annotated[str, _option("Such as 90s, 30m, 12h or 7d.")] = "1d",
) -> None:
    """Print a token."""
    if (role == "client") != bool(tunnel) or (dcc and role != "agent") or (read_only and role != "client"):
        raise BusError("bad-request", "A client needs --tunnel and may have --read-only. Only an agent has --dcc.")
    claims = tokens.Claims(
        tokens.checked(tokens.NAME, name, "a name"),
        int(time.time()) + credentials.lifetime_secs(expires_in),
        tuple(tokens.checked(tokens.DCC, each.lower(), "a DCC type") for each in dcc or ()),
        tuple(tokens.checked(rf"{tokens.NAME}\.{tokens.DCC}", each, "a tunnel's id") for each in tunnel or ()),
        read_only,
    )
    print(tokens.Issuer(jwt_secret_file, public_host).mint(role, claims))


def revoke(
    role: Annotated[tokens.Role, typer.Argument(help="Whose tokens they are.")],
    name: Annotated[str, typer.Argument(help="The name that they were minted for.")],
    jwt_secret_file: Annotated[Path, _SECRET],
) -> None:
    """End every token that has been minted for a name so far, and the connections that use one."""
    revocations = tokens.Issuer(jwt_secret_file, "").revocations  # A mistaken path must not seem to have worked.
    revocations.add(role, tokens.checked(tokens.NAME, name, "a name"))
    print(f"Added the {role} {name} to {revocations.path}. Copy it to any other relay that has this secret.")


def agent(
    relay_url: Annotated[str, _option("Such as wss://relay.example.com:9870.")],
    token_file: Annotated[Path, _option("Holds an agent's token. It is read again for each connection.")],
    dcc: Annotated[str, _option("The only application that clients reach.")],
    local_target: Annotated[str, _option("HOST:PORT of your daemon, or of an instance's fixed port.")],
    heartbeat_secs: Annotated[float, _option("Cut to a third of the relay's stale timeout.", min=0.01)] = 10,
    reconnect_policy: Annotated[Literal["constant", "exponential"], _option("How retries are spaced.")] = "exponential",
    reconnect_initial_secs: Annotated[float, _option("Exponential: the first delay.", min=0.01)] = 2,
    reconnect_max_secs: Annotated[float, _option("Exponential: the longest delay.", min=0.01)] = 60,
    reconnect_constant_secs: Annotated[float, _option("Constant: the delay.", min=0.01)] = 5,
    capabilities: Annotated[str, _option("Comma-separated tags, shown in the relay's /tunnels.")] = "",
    ca_file: Annotated[Path | None, _option("Trust this PEM authority, and not the system's.", exists=True)] = None,
    read_only: Annotated[bool, _option("Clients may call only tools that change nothing.")] = False,
    drain_secs: Annotated[float, _option(_DRAIN, min=0)] = 30,
) -> None:
    """Offer one application of this workstation through a relay."""
    from dcc_bridges.bridge import process
    from dcc_bridges.tunnel.agent import Agent, Options

    def delay_secs(failures: int) -> float:
        doubled = min(reconnect_initial_secs * (1 << min(failures, 32)), reconnect_max_secs)
        return doubled if reconnect_policy == "exponential" else reconnect_constant_secs

    options = Options(
        relay_url=relay_url,
        token_file=token_file,
        dcc=tokens.checked(tokens.DCC, dcc.lower(), "a DCC type"),
        local_target=local_target,
        heartbeat_secs=heartbeat_secs,
        delay_secs=delay_secs,
        capabilities=tokens.checked(r"[ -~]{0,1000}", capabilities, "a list of tags"),
        ca_file=ca_file,
        read_only=read_only,
        drain_secs=drain_secs,
    )
    process.run(Agent(options).run())


def relay_main() -> None:
    if command := {"mint": mint, "revoke": revoke}.get("".join(sys.argv[1:2])):
        _run(command, f"dcc-mcp-tunnel-relay {sys.argv[1]}", sys.argv[2:])
    else:
        _run(relay, "dcc-mcp-tunnel-relay", sys.argv[1:], "DCC_MCP_TUNNEL_RELAY")


def agent_main() -> None:
    _run(agent, "dcc-mcp-tunnel-agent", sys.argv[1:], "DCC_MCP_TUNNEL_AGENT")


def _run(command: Any, name: str, arguments: list[str], variables: str | None = None) -> None:
    if arguments == ["--version"]:
        print(f"{name} {__version__}")
        return
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(command)
    try:
        app(arguments, prog_name=name, auto_envvar_prefix=variables)
    except (BusError, OSError, ValueError) as error:
        sys.exit(str(error))
