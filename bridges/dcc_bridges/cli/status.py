"""The commands that tell how the gateway and its hosts are doing."""

import time
from typing import Annotated, Literal
from urllib.parse import urlencode

import typer

from dcc_bridges.cli.invocation import DccType, InstanceId, Invocation, Json, Period, given, seconds_option
from dcc_bridges.cli.tables import show_table
from dcc_bridges.cli.terminal import complain, printable, say, styled, verdict
from dcc_bus.errors import BusError

READINESS = ("process", "dcc", "skill_catalog", "dispatcher", "host_execution_bridge", "main_thread_executor")
DEFAULT_READINESS = ",".join(READINESS[:4])
POLL_SECS = 0.1

Require = Annotated[str, typer.Option(metavar="BITS", help=f"Some of {', '.join(READINESS)}, separated by commas.")]


def health(ctx: typer.Context) -> None:
    """Check that the gateway answers and can keep its records.

    \b
    dcc-mcp-cli health --no-auto-gateway
    """
    run: Invocation = ctx.obj
    answer = run.gateway.request("GET", "/v1/healthz") | {"url": run.gateway.url}
    run.finish(answer, _show_health, answer.get("ok") is True)


def wait_ready(
    ctx: typer.Context,
    dcc_type: DccType = None,
    instance_id: InstanceId = None,
    require: Require = DEFAULT_READINESS,
    timeout_secs: Annotated[float, seconds_option("Give up after this long.")] = 30,
) -> None:
    """Wait until an application can take calls.

    \b
    dcc-mcp-cli wait-ready --dcc-type maya --timeout-secs 120
    """
    run: Invocation = ctx.obj
    required = readiness_bits(ctx, require)
    began = time.monotonic()
    while True:
        rows, lost = _hosts_now(run, dcc_type, instance_id)
        missing = {row["instance_id"]: [bit for bit in required if not row["readiness"].get(bit)] for row in rows}
        elapsed = time.monotonic() - began
        if ready := next((row for row in rows if not missing[row["instance_id"]]), None):
            answer = {"ready": True, "required": required, "elapsed_secs": round(elapsed, 2), "instance": ready}
            return run.finish(answer, _show_ready)
        if elapsed >= timeout_secs:
            lacks = "; ".join(f"{host[:8]} lacks {', '.join(bits)}" for host, bits in missing.items())
            cause = lost.message if lost else f"{lacks or 'No such application is connected'}."
            raise BusError("timeout", f"Nothing was ready in {timeout_secs:g} s. {cause}", missing=missing)
        time.sleep(POLL_SECS)


def readiness_bits(ctx: typer.Context, require: str) -> list[str]:
    required = require.replace(",", " ").replace("-", "_").lower().split()
    if not required or not set(required) <= set(READINESS):
        raise typer.BadParameter(f"{require!r} is not a list of: {', '.join(READINESS)}", ctx, param_hint="--require")
    return required


def _hosts_now(run: Invocation, dcc_type: str | None, instance_id: str | None) -> tuple[list[Json], BusError | None]:
    """A gateway or a host that is not there yet is what the caller is waiting for."""
    query = urlencode(given(dcc_type=dcc_type, instance_id=instance_id))
    try:
        return run.connect(run.aim.url).request("GET", f"/v1/readyz?{query}")["instances"], None
    except BusError as error:
        awaited = error.kind == "link-lost" or error.details.get("previous_status") == "never-registered"
        if awaited or (error.kind == "not-ready" and run.no_auto_gateway):
            return [], error
        raise


def stats(
    ctx: typer.Context,
    period: Period = "all",
    dcc_type: DccType = None,
    instance_id: InstanceId = None,
    skill: Annotated[str | None, typer.Option(help="Only this skill's tools.")] = None,
    tool: Annotated[str | None, typer.Option(help="Only this tool.")] = None,
    status: Annotated[Literal["success", "failure"] | None, typer.Option(help="Only calls that ended so.")] = None,
    session_id: Annotated[str | None, typer.Option(help="Only calls with this --agent-session-id.")] = None,
) -> None:
    """Count the calls that were made, and time them.

    \b
    dcc-mcp-cli stats --range 24h --status failure
    """
    run: Invocation = ctx.obj
    filters = given(
        dcc_type=dcc_type, instance_id=instance_id, skill=skill, tool=tool, status=status, session_id=session_id
    )
    run.finish(run.ask("GET", f"/v1/debug/stats?{urlencode(filters | {'range': period})}"), _show_stats)


def _show_health(answer: Json) -> None:
    if answer.get("ok") is not True:
        complain(answer.get("error") or {"message": f"{answer['url']} is not a healthy gateway."})
        return
    facts = f"version {answer.get('version')}, pid {answer.get('pid')}, up {answer.get('uptime_secs')} s"
    verdict(True, f"The gateway at {answer['url']} is healthy", facts + ", read-only" * bool(answer.get("read_only")))


def _show_ready(answer: Json) -> None:
    row = answer["instance"]
    verdict(True, f"{row['dcc_type']} {row['instance_id'][:8]} is ready", f"after {answer['elapsed_secs']:.1f} s")


def _show_stats(answer: Json) -> None:
    total, latency = answer["total_calls"], answer["latency_ms"]
    say(f"{styled(f'Calls: {total}', bold=True)}  {styled('range: ' + answer['range'], dim=True)}")
    if not total:
        return
    say(
        printable(
            f"{answer['successful_calls']} succeeded ({answer['success_rate']:g}%), {answer['failed_calls']} failed"
        )
    )
    say(f"Median {latency['p50_ms']:.1f} ms, p95 {latency['p95_ms']:.1f} ms, longest {latency['max_ms']:.1f} ms")
    for heading in ("tool", "error", "agent"):
        if top := answer.get(f"top_{heading}s"):
            say("")
            show_table((heading, "Calls"), [(entry["name"], entry["count"]) for entry in top])
