"""`start-instance` and `stop-instance`."""

import shlex
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from dcc_bridges.cli.invocation import DccType, InstanceId, Invocation, Json, given, seconds_option
from dcc_bridges.cli.status import DEFAULT_READINESS, Require, readiness_bits
from dcc_bridges.cli.terminal import outline, say, styled, verdict
from dcc_bus import launch
from dcc_bus.errors import BusError
from dcc_nodes import limits

RequestId = Annotated[
    str | None, typer.Option(metavar="ID", help="A repeat with this id gets the first result, and does nothing.")
]


def start_instance(
    ctx: typer.Context,
    dcc_type: Annotated[str, typer.Option("--dcc-type", "--dcc", metavar="DCC", help="The application.")],
    project: Annotated[str, typer.Option(metavar="FOLDER", help="The project that it is for.")],
    launch_plan: Annotated[Path | None, typer.Option(help="Not the project's plan, or the installed one.")] = None,
    registry_dir: Annotated[
        Path | None, typer.Option(envvar="DCC_MCP_REGISTRY_DIR", help="Where launch-plans/ is.")
    ] = None,
    version: Annotated[str | None, typer.Option(help="The version that the plan must have.")] = None,
    instance_id: InstanceId = None,
    wait_ready: Annotated[bool, typer.Option("--wait-ready", help="Wait until it can take calls.")] = False,
    require: Require = DEFAULT_READINESS,
    timeout_secs: Annotated[float, seconds_option("When --wait-ready gives up. The application goes on.")] = 300,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Allow the launch.")] = False,
    owner: Annotated[str, typer.Option(help="For stop-instance --expected-owner.")] = "dcc-mcp-cli",
    max_restarts: Annotated[int, typer.Option(min=0, max=limits.MAX_RESTARTS, help="After crashes, in all.")] = 3,
    cooldown_secs: Annotated[float, typer.Option(metavar="SECONDS", help="The pause before a restart.")] = 2,
    request_id: RequestId = None,
) -> None:
    """Launch the application for a project from its launch plan, unless it runs already.

    \b
    dcc-mcp-cli start-instance --dcc-type blender --project ~/shots/sh010 --wait-ready --yes
    """
    from dcc_nodes.supervisor import launches, operation

    run: Invocation = ctx.obj
    required = readiness_bits(ctx, require)
    if run.aim.url and not run.connect(run.aim.url, may_start=False).is_local:
        raise typer.BadParameter("an application can be launched only on this machine", ctx, param_hint="--base-url")
    if yes and not dry_run and run.no_auto_gateway and not launch.running_endpoint():
        raise BusError("not-ready", "The daemon is not running. Run `dcc-mcp-cli gateway daemon start`.")
    request = operation.Request(
        dcc_type=dcc_type,
        project=project,
        launch_plan=launch_plan,
        registry_dir=registry_dir,
        version=version,
        instance_id=instance_id,
        required=required if wait_ready else None,
        timeout_secs=timeout_secs,
        dry_run=dry_run,
        authorized=yes,
        owner=owner,
        session=run.agent_session_id,
        recovery=launches.recovery(max_restarts, cooldown_secs, once_joined=True),
        request_id=request_id,
    )
    report = operation.Operation(request).run()
    options = {"dcc-type": dcc_type, "project": report["project"], "launch-plan": launch_plan}
    options |= {"registry-dir": registry_dir, "version": version, "instance-id": instance_id, "owner": owner}
    options |= {"require": require, "timeout-secs": f"{timeout_secs:g}", "max-restarts": max_restarts}
    options |= {"cooldown-secs": f"{cooldown_secs:g}", "agent-session-id": run.agent_session_id}
    defaults = {param.name: param.default for param in ctx.command.params}
    chosen = {
        name: value
        for name, value in options.items()
        if value is not None and ctx.params.get(key := name.replace("-", "_"), value) != defaults.get(key)
    }
    run.finish(report | {"next_action": _next_action(report, chosen)}, _show_start, report["success"])


def _next_action(report: Json, chosen: Json) -> Json:
    """Each command asks nothing. None of them forces a stop."""

    def again(*flags: str, **changes: object) -> list[str]:
        options = chosen | {name.replace("_", "-"): value for name, value in changes.items()}
        words = [word for name, value in given(**options).items() for word in (f"--{name}", str(value))]
        return ["start-instance", *words, *flags]

    dcc, state = report["dcc_type"], report["blocking_state"]
    launched_by = report["converged_on_operation_id"] or (report["owned"] and report["operation_id"])
    wait, check = again("--wait-ready"), again("--dry-run")
    install = ["install", "--dcc-type", dcc]
    joined = [each["instance_id"] for each in report["diagnostics"].get("candidates", ()) if each["instance_id"]]
    actions = {
        "authorization_required": ("Read the command line, then allow it.", again("--wait-ready", "--yes")),
        "project_not_found": ("Create the project's folder, or correct its path.", check),
        "project_marker_missing": ("Check that this is the project's top folder.", check),
        "launch_plan_missing": ("Install the DCC's plan, or write one.", install),
        "missing_executable": ("Install again, or correct the plan's executable.", install),
        "invalid_launch_plan": ("Correct the plan.", check),
        "version_mismatch": ("Accept the version that is there, or give a plan.", again("--dry-run", version=None)),
        "ambiguous_reuse": ("Choose among the candidates.", again(instance_id=joined[0]) if joined else ["list"]),
        "launch_failed": ("Read the log's tail, and cure the cause.", check),
        "adapter_bootstrap": ("Find what keeps it from joining.", ["doctor"]),
        "restart_required": (
            "Close the application, then start it again.",
            ["stop-instance", "--operation-id", launched_by] if launched_by else wait,
        ),
        "project_lock": ("Close whatever holds the project.", wait),
        "license": ("Give the application a licence.", wait),
        "modal_dialog": ("Answer the dialog.", wait),
        "timeout": ("Wait longer.", wait),
        "cancelled": ("Look again.", wait),
        "none": ("Find a tool.", ["search", "scene", "--instance-id", report["instance_id"]]),
    }
    if state == "none" and not report["ready"]:
        actions[state] = ("Launch it.", again("--wait-ready", "--yes")) if report["dry_run"] else ("Wait for it.", wait)
    summary, command = actions[state]
    return {"summary": summary, "command": ["dcc-mcp-cli", *command]}


def stop_instance(
    ctx: typer.Context,
    dcc_type: DccType = None,
    instance_id: InstanceId = None,
    operation_id: Annotated[str | None, typer.Option(metavar="ID", help="The start-instance that launched it.")] = None,
    expected_owner: Annotated[str | None, typer.Option(help="The --owner that it was launched with.")] = None,
    expected_session: Annotated[str | None, typer.Option(help="Its --agent-session-id, or operation id.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Even if it is busy, or unsaved work is lost.")] = False,
    timeout_secs: Annotated[float, seconds_option("How long it has to say whether it has unsaved work.")] = 10,
    request_id: RequestId = None,
) -> None:
    """Stop an application that start-instance launched, unless it has unsaved work.

    \b
    dcc-mcp-cli stop-instance --operation-id 6f1f2c0e-5f2b-4a5e-9a63-2f0f6a1d7c11
    """
    run: Invocation = ctx.obj
    guards = given(operation_id=operation_id, expected_owner=expected_owner, expected_session=expected_session)
    meta = given(request_id=request_id, timeout_secs=timeout_secs)
    body = guards | {"force": force, "meta": meta | {"agent_context": given(session_id=run.agent_session_id)}}
    if dcc_type and instance_id:
        path = f"/v1/dcc/{quote(dcc_type, safe='')}/instances/{quote(instance_id, safe='')}/stop"
    elif operation_id:
        path = f"/v1/operations/{quote(operation_id, safe='')}/stop"
        body |= given(dcc_type=dcc_type, instance_id=instance_id)
    else:
        raise typer.BadParameter("give --operation-id, or both --dcc-type and --instance-id", ctx)
    run.finish(run.ask("POST", path, body, timeout_secs + 60), _show_stop)


def _show_start(report: Json) -> None:
    verdict(report["success"], report["message"], "" if report["success"] else report["blocking_state"])
    facts = {name: report[name] for name in ("launch_plan", "command_line", "pid", "instance_id")}
    facts["operation_id"] = report["operation_id"] if report["owned"] else None
    facts["log_tail"] = None if report["success"] else "\n".join(report["diagnostics"].get("log_tail", ())[-10:])
    if known := {name: value for name, value in facts.items() if value}:
        outline(known)
    action = report["next_action"]
    say(f"{action['summary']} {styled(shlex.join(action['command']), fg='cyan')}")


def _show_stop(answer: Json) -> None:
    verdict(True, f"{answer['dcc_type']} {'was stopped' if answer['stopped'] else 'had ended already'}")
