"""`node ...`: which other machines' hosts may join this gateway, and which gateway this machine's hosts join."""

import json
import logging
import time
import uuid
from typing import Annotated

import typer

from dcc_bridges.cli.invocation import Json, date, seconds_option
from dcc_bridges.cli.terminal import outline, verdict
from dcc_bus import enrolment, launch, wire
from dcc_bus.errors import UNKNOWN, BusError
from dcc_bus.home import daemon_dir, read_record, write_private

ANSWER_SECS = 20

node = typer.Typer(
    name="node", help="Let the hosts of other machines join a gateway.", no_args_is_help=True, add_completion=False
)


@node.command()
def invite(
    ctx: typer.Context,
    name: Annotated[str, typer.Argument(help="What to call the other machine.")],
    addresses: Annotated[
        list[str] | None,
        typer.Option("--address", metavar="HOST:PORT", help="Where it finds this gateway. Repeat it for a standby."),
    ] = None,
    dcc_types: Annotated[
        list[str] | None, typer.Option("--dcc-type", metavar="DCC", help="Admit only this application. Repeatable.")
    ] = None,
    expires_secs: Annotated[float, seconds_option("How long the code can be used.")] = 3600,
) -> None:
    """On the gateway's machine: make a code that enrols one other machine. Keep it secret until it is used.

    \b
    dcc-mcp-cli gateway daemon start --bus-listen 192.0.2.7:9766
    dcc-mcp-cli node invite desk-12
    """
    listening = read_record(launch.LAUNCH).get("settings", {}).get("bus_listen", "")
    if not addresses and listening.rpartition(":")[0] in ("", "0.0.0.0", "[::]"):
        cure = "give the address at which the other machine reaches this daemon's --bus-listen"
        raise typer.BadParameter(cure, ctx, param_hint="--address")
    code = enrolment.invite(name, addresses or [listening], [each.lower() for each in dcc_types or ()], expires_secs)
    command = f"dcc-mcp-cli node enrol {code}"
    ctx.obj.finish(
        {"name": name, "code": code, "command": command, "expires_at": date(time.time() + expires_secs)},
        lambda _: print(f"Run this once on {name}, within {expires_secs / 60:g} minutes:\n\n{command}"),
    )


@node.command("list")
def list_nodes(ctx: typer.Context) -> None:
    """List the machines that may join this gateway, and the gateway that this machine has joined."""
    rows = [
        {
            "name": each.name,
            "status": "invited" if each.expires_at else "enrolled",
            "dcc_types": each.dcc_types,
            "since": date(each.since),
            "key": each.key,
        }
        for each in enrolment.nodes()
    ]
    own = {name: value for name, value in enrolment.joined().items() if name != "secret_key"}
    ctx.obj.finish({"total": len(rows), "nodes": rows, "this_machine": own or None}, outline)


@node.command()
def revoke(ctx: typer.Context, name: str) -> None:
    """On the gateway's machine: withdraw a machine's key or invitation. Its hosts are dropped within a second."""
    enrolment.revoke(name)
    ctx.obj.finish({"name": name, "revoked": True}, lambda _: verdict(True, f"Revoked {name}"))


@node.command("enroll", hidden=True)
@node.command()
def enrol(ctx: typer.Context, code: Annotated[str, typer.Argument(help="From `node invite`; - reads stdin.")]) -> None:
    """On the other machine: have its hosts join the gateway that made the code. Its secret key stays here."""
    invitation = enrolment.read_code(typer.get_text_stream("stdin").read(1 << 16) if code == "-" else code)
    public_key, secret_key = enrolment.key_pair()
    facts = {"name": _redeem(invitation, public_key), "addresses": invitation["addresses"], "public_key": public_key}
    write_private(enrolment.JOINED, json.dumps(invitation | facts | {"secret_key": secret_key}, indent=2))
    advice = f"Applications that start from now on join {facts['addresses'][0]}"
    ctx.obj.finish(facts, lambda _: verdict(True, f"Enrolled as {facts['name']}", advice))


@node.command()
def leave(ctx: typer.Context) -> None:
    """On the other machine: forget its key, so that applications that start from now on join its own daemon."""
    path = daemon_dir() / enrolment.JOINED
    was_enrolled = path.exists()
    path.unlink(missing_ok=True)
    said = "Left the gateway" if was_enrolled else "This machine was not enrolled"
    ctx.obj.finish({"left": was_enrolled}, lambda _: verdict(True, said))


def _redeem(invitation: Json, public_key: str) -> str:
    """Return the name that the operator gave this machine."""
    from dcc_bus.link import Link, log

    log.addHandler(logging.NullHandler())  # The command reports the problem itself.
    hello = {"role": "invited", "public_key": public_key}
    link = Link(f"invited-{uuid.uuid4().hex}", lambda: hello, enrolled=lambda: invitation)
    deadline, failures = time.monotonic() + ANSWER_SECS, []
    try:
        while time.monotonic() < deadline:
            for kind, _, _, body in link.receive():
                if kind == wire.HELLO:
                    return str(wire.unpack(body)["name"])
            if link.problem is not None and link.problem not in failures:
                failures.append(link.problem)
                if link.problem.kind != "not-ready" or len(failures) == len(invitation["addresses"]):
                    raise link.problem
            link.wait(0.1)
    finally:
        link.close()
    cure = "If the operator's `node list` shows this machine as enrolled, have it revoked and invited again."
    raise BusError("timeout", f"The gateway did not answer in {ANSWER_SECS} s. {cure}", UNKNOWN)
