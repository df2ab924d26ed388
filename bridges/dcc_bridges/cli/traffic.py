"""`dcc-mcp-server capture`: replaying and comparing recorded traffic."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from dcc_bus.errors import UNKNOWN, BusError

app = typer.Typer(help="Replay or compare recorded traffic.", no_args_is_help=True)

Json = dict[str, Any]
Format = Annotated[Literal["auto", "jsonl", "sqlite"], typer.Option(help="auto tells by the file's first bytes.")]
Session = Annotated[str | None, typer.Option(help="Only the frames with this session_id.")]


@app.command()
def replay(
    file: Path,
    target: Annotated[
        str | None, typer.Option(help="A gateway; by default the active one. Its token: DCC_MCP_GATEWAY_TOKEN.")
    ] = None,
    session: Session = None,
    mode: Annotated[
        Literal["outputs-compatible", "outputs-equal", "outputs-ignored"],
        typer.Option("--assert", help="How answers must match the recorded ones."),
    ] = "outputs-compatible",
    rebind_instance_id: Annotated[
        list[str] | None, typer.Option(help="The live host to use. For several recorded hosts, repeat as OLD=NEW.")
    ] = None,
    skip_incomplete: Annotated[
        bool, typer.Option("--skip-incomplete", help="Go on without the requests that were masked, cut or lost.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and count, and run nothing.")] = False,
    format: Format = "auto",
) -> None:
    """Send a recording's requests again. Exits with 1 at the first mismatch, or 2 if nothing could be sent."""
    from dcc_bridges.web.profiles import Aim
    from dcc_capture.traffic import frames
    from dcc_capture.traffic.replay import Replay

    def work() -> Json:
        plan = Replay(frames.read(file, format, session), skip_incomplete)
        gateway = Aim(base_url=target and target.rstrip("/").removesuffix("/mcp")).client(start=False)

        def post(method: str, body: Json) -> tuple[int, Json]:
            status, _, content = gateway.while_alive(
                lambda: gateway.exchange("POST", f"/v1/{method}", body, timeout=None), method.startswith("call")
            )
            try:
                return status, dict(json.loads(content))
            except (ValueError, TypeError):
                raise BusError("link-lost", f"The answer, with status {status}, is not a gateway's.", UNKNOWN) from None

        plan.aim(gateway.request("GET", "/v1/instances")["instances"], rebind_instance_id or [], post)
        hosts = sorted({f"{row['dcc_type']}.{row['instance_id'][:8]}" for row in plan.hosts.values()})
        counts = f"{len(plan.steps)} requests, with {plan.edits} edits,"
        print(
            f"{'Would send' if dry_run else 'Sending'} {counts} to {', '.join(hosts) or gateway.url}.", file=sys.stderr
        )
        report = {"requests": len(plan.steps), "edits": plan.edits, "hosts": hosts}
        report |= {"skipped": plan.skipped, "incomplete": plan.incomplete}
        return report | ({"ok": True, "sent": 0} if dry_run else plan.send(post, mode))

    _report(work, "ok")


@app.command()
def diff(
    before: Path, after: Path, before_session: Session = None, after_session: Session = None, format: Format = "auto"
) -> None:
    """Compare two recordings frame by frame. Exits with 1 if they differ, or 2 if one cannot be read."""
    from dcc_capture.traffic.diff import diff
    from dcc_capture.traffic.frames import read

    _report(lambda: diff(read(before, format, before_session), read(after, format, after_session)), "equal")


def _report(work: Callable[[], Json], verdict: str) -> None:
    try:
        report = work()
    except BusError as error:
        print(error.message, file=sys.stderr)
        raise typer.Exit(2) from None
    print(json.dumps(report, indent=2))
    raise typer.Exit(0 if report[verdict] else 1)
