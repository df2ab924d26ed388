"""`doctor` and `dcc-types`: what this machine has, read without starting the daemon."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from dcc_bridges.cli.invocation import DccType, Invocation, Json
from dcc_bridges.cli.tables import show_table
from dcc_bridges.cli.terminal import printable, say, styled, verdict
from dcc_bridges.setup import checkup, dccs, plans
from dcc_bus import launch
from dcc_bus.errors import BusError


def doctor(
    ctx: typer.Context,
    adapter_python: Annotated[
        list[str] | None, typer.Option(metavar="DCC=PYTHON", help="Probe this Python too. May be repeated.")
    ] = None,
    gateway_port: Annotated[int | None, typer.Option(min=0, max=65535, help="The port that should be free.")] = None,
    adapter_catalog: Annotated[Path | None, typer.Option(help="Compare the installed packs with this catalog.")] = None,
    registry_dir: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Find what keeps a DCC or a client from connecting, and tell the cure. Changes and downloads nothing.

    \b
    dcc-mcp-cli doctor --adapter-python maya=/usr/autodesk/maya2026/bin/mayapy
    """
    run: Invocation = ctx.obj
    named = []
    for pair in adapter_python or ():
        dcc, _, python = pair.partition("=")
        if not python:
            raise typer.BadParameter(f"{pair!r} is not of the form DCC=PYTHON", ctx, param_hint="--adapter-python")
        named.append((dccs.canonical(dcc), Path(python).expanduser().absolute()))
    if not named and os.path.isabs(python := os.environ.get("DCC_MCP_PYTHON_EXECUTABLE", "")):
        named.append(("python", Path(python)))
    more: list[checkup.Finding] = []
    if adapter_catalog:
        from dcc_bridges.setup.adapter_catalog import findings

        more += findings(adapter_catalog)
    if registry_dir:
        more.append(checkup.Finding("note", "--registry-dir", "It has no effect.", "DCC_MCP_HOME selects the stack."))
    report = checkup.examine(named, plans.chosen_port() if gateway_port is None else gateway_port, more)
    report["profile"] = run.aim.name or run.aim.url or "local"
    run.finish(report, _show_findings, report["status"] == "ok")


def dcc_types(
    ctx: typer.Context,
    dcc_type: DccType = None,
    project: Annotated[str | None, typer.Option(metavar="FOLDER", help="Advise start-instance for it.")] = None,
    catalog: Annotated[Path | None, typer.Option(help="Also list the DCCs of this adapter catalog.")] = None,
) -> None:
    """List the DCCs that setup knows, and how far each has come on this machine.

    \b
    dcc-mcp-cli dcc-types --dcc-type unreal
    """
    run: Invocation = ctx.obj
    live: list[Json] | None = []
    if launch.running_endpoint():
        try:
            live = run.connect(None, may_start=False).request("GET", "/v1/instances")["instances"]
        except BusError:
            live = None
    adapters: Json = {}
    if catalog:
        from dcc_bridges.setup import adapter_catalog

        adapters = {dcc: adapter_catalog.described(offer) for dcc, offer in adapter_catalog.adapters(catalog).items()}
    names = [dccs.canonical(dcc_type)] if dcc_type else dict.fromkeys([*dccs.DCCS, *adapters])
    rows = [_standing(dcc, live, project) | ({"adapter": adapters.get(dcc)} if catalog else {}) for dcc in names]
    answer = (rows[0] if dcc_type else {"dcc_types": rows}) | {"custom_types_supported": True}
    run.finish(answer, lambda _: _show_standing(rows))


def _standing(dcc: str, live: list[Json] | None, project: str | None) -> Json:
    mine = [row for row in live or () if row["dcc_type"] == dcc]
    is_set_up = any(host.dcc == dcc for host in plans.installed())
    action = ["search", "scene"] if mine else ["wait-ready"] if is_set_up or dcc not in dccs.DCCS else ["install"]
    if project and not mine:
        from dcc_nodes.supervisor.plans import project_root, resolve

        with suppress(BusError):
            root = resolve(dcc, project_root(project)).project
            action = ["start-instance", "--project", root, "--wait-ready"]
    return {
        "dcc_type": dcc,
        "name": dccs.facts(dcc).title,
        "in_catalog": dcc in dccs.DCCS,
        "found": list(map(str, dccs.find_programs(dcc))),
        "set_up": is_set_up,
        "live_instances": None if live is None else len(mine),
        "ready_instances": None if live is None else sum(row["dispatch"]["ready"] for row in mine),
        "next_action": ["dcc-mcp-cli", *action, "--dcc-type", dcc],
    }


def _show_standing(rows: list[Json]) -> None:
    cells = [
        (row["dcc_type"], row["name"], "yes" if row["set_up"] else "no", row["live_instances"], ", ".join(row["found"]))
        for row in rows
    ]
    show_table(("Type", "Name", "Set up", "Connected", "Found at"), cells)


def _show_findings(report: Json) -> None:
    for finding in report["findings"]:
        line = f"{finding['subject']}: {finding['message']}"
        if finding["level"] == "note":
            say(f"{styled('!', fg='yellow', bold=True)} {printable(line)}")
        else:
            verdict(finding["level"] == "ok", line)
        if finding["cure"]:
            say(f"    {styled(finding['cure'], fg='cyan')}")
