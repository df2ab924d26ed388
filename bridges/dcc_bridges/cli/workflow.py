"""`workflow ...`: run, follow and approve workflows."""

import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from dcc_bridges.cli.invocation import DccType, InstanceId, Invocation, Json, given
from dcc_bridges.cli.terminal import has_person, outline, printable, say, styled, verdict
from dcc_bus.errors import BusError

RECONNECT_SECS = 30
WAITING = 3  # The exit status of a run that was followed as far as an approval.

workflow = typer.Typer(
    name="workflow", help="Run workflows, and approve their steps.", no_args_is_help=True, add_completion=False
)
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id.")]
Wait = Annotated[bool, typer.Option(help="Follow the run until it ends, or waits for somebody else's approval.")]


@workflow.command()
def run(
    ctx: typer.Context,
    source: Annotated[str, typer.Argument(metavar="FILE|NAME", help="A YAML file, or a skill's [skill/]name.")],
    inputs: Annotated[
        list[str] | None, typer.Option("--input", "-i", metavar="NAME=VALUE", help="Typed by the input's schema.")
    ] = None,
    inputs_file: Annotated[Path | None, typer.Option(help="Inputs as JSON or YAML. Use it for secrets.")] = None,
    dcc_type: DccType = None,
    instance_id: InstanceId = None,
    request_id: Annotated[str | None, typer.Option(metavar="ID", help="A repeat with it finds the same run.")] = None,
    wait: Wait = True,
) -> None:
    """Start a workflow. It goes on if this command ends.

    \b
    dcc-mcp-cli workflow run turntable.workflow.yaml -i folder=/shots/010
    """
    from dcc_nodes.workflow.reading import read_text

    invocation: Invocation = ctx.obj
    values = _inputs(ctx, inputs_file, inputs or [])
    path, (skill, _, name) = Path(source).expanduser(), source.rpartition("/")
    is_file = path.suffix.lower() in (".yaml", ".yml", ".json") or path.is_file()
    body = {"spec": read_text(path), "file": path.name[:200]} if is_file else given(skill=skill or None, name=name)
    context = given(session_id=invocation.agent_session_id)
    body |= given(inputs=values, dcc_type=dcc_type, instance_id=instance_id)
    body |= given(meta={"request_id": request_id or uuid.uuid4().hex, "agent_context": context})
    _finish(invocation, _across_restarts(invocation, "POST", "/v1/workflows", body), wait)


@workflow.command()
def status(
    ctx: typer.Context,
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN]", help="By default, list the latest runs.")] = None,
    wait: Wait = False,
) -> None:
    """Show how far a run has got."""
    if run_id is None:
        ctx.obj.finish(ctx.obj.ask("GET", "/v1/workflows"), _show_runs)
    else:
        _finish(ctx.obj, ctx.obj.ask("GET", _path(run_id)), wait)


@workflow.command()
def approve(
    ctx: typer.Context,
    run_id: RunId,
    step: Annotated[str | None, typer.Option(metavar="ID", help="Needed if several steps are waiting.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Approve without being asked. For people, not agents.")] = False,
    refuse: Annotated[bool, typer.Option("--refuse", help="Refuse it, which fails the run.")] = False,
    reason: Annotated[str, typer.Option(help="Kept with the decision.")] = "",
    wait: Wait = False,
) -> None:
    """Decide on a step that waits for a person."""
    invocation: Invocation = ctx.obj
    if yes and refuse:
        raise typer.BadParameter("give either --yes or --refuse", ctx)
    if not (yes or refuse or has_person()):
        raise BusError("bad-request", "An approval comes from a person: run this on a terminal, or give --yes.")
    waiting = invocation.ask("GET", f"{_path(run_id)}?wait_secs=1&include_outputs=false")["approvals"]
    chosen = [each for each in waiting if step in (None, each["step_id"])]
    if len(chosen) != 1:
        names = ", ".join(each["step_id"] for each in waiting)
        raise BusError("not-found", f"Give --step, one of: {names}." if names else "No step is waiting for approval.")
    approved = yes or (not refuse and _confirm(chosen[0]))
    if approved is None:
        raise BusError("cancelled", "Nothing was decided. The run still waits.")
    _finish(invocation, _decide(invocation, run_id, chosen[0], approved, reason), wait)


@workflow.command()
def cancel(ctx: typer.Context, run_id: RunId) -> None:
    """Stop a run. Its running tool is asked to stop, and what has been done stays."""
    ctx.obj.finish(ctx.obj.ask("DELETE", _path(run_id)), _show)


@workflow.command()
def resume(
    ctx: typer.Context,
    run_id: RunId,
    force_step: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Run it again, though it finished or may have.")
    ] = None,
    inputs_file: Annotated[Path | None, typer.Option(help="Its secret inputs, which were erased as it ended.")] = None,
    spec: Annotated[Path | None, typer.Option(help="Its YAML file again, if a secret is written in it.")] = None,
    dcc_type: DccType = None,
    instance_id: InstanceId = None,
    wait: Wait = True,
) -> None:
    """Go on with a run that has stopped, from its first unfinished step."""
    from dcc_nodes.workflow.reading import read_text

    body = given(force_steps=force_step, spec=spec and read_text(spec), dcc_type=dcc_type, instance_id=instance_id)
    body["inputs"] = _inputs(ctx, inputs_file, [])
    _finish(ctx.obj, ctx.obj.ask("POST", f"{_path(run_id)}/resume", body), wait)


@workflow.command()
def check(ctx: typer.Context, file: Path) -> None:
    """Check a workflow or a *.schedules.yaml, with no daemon."""
    from dcc_nodes.workflow.reading import read_text
    from dcc_nodes.workflow.schedule_file import is_schedule_file, read_schedules
    from dcc_nodes.workflow.spec import WorkflowSpec, walk

    if is_schedule_file(file.name):
        schedules, problems = read_schedules([file])
        if problems:
            raise BusError("invalid-params", "\n".join(problems), problems=problems)
        found: Json = {"schedules": list(schedules)}
    else:
        spec = WorkflowSpec(read_text(file), file.name)
        spec.validate()
        found = {"name": spec.name, "spec_hash": spec.hash, "steps": [step.id for step in walk(spec.steps)]}
    ctx.obj.finish({"success": True, **found}, outline)


@workflow.command()
def schedules(ctx: typer.Context) -> None:
    """List the schedules, with their next and last fires and their mistakes."""
    listing = ctx.obj.ask("GET", "/v1/schedules")
    ctx.obj.finish(listing, outline, not listing["problems"])


def _inputs(ctx: typer.Context, file: Path | None, pairs: list[str]) -> Json:
    from dcc_nodes.workflow.reading import document, read_text

    values = document(read_text(file), file.name).value if file else {}
    if not isinstance(values, dict) or not all("=" in each for each in pairs):
        raise typer.BadParameter("give --input as NAME=VALUE, and --inputs-file as a mapping of names to values", ctx)
    return values | dict(each.split("=", 1) for each in pairs)


def _path(run_id: str) -> str:
    return f"/v1/workflows/{quote(run_id, safe='')}"


def _across_restarts(invocation: Invocation, verb: str, path: str, body: Json | None = None) -> Json:
    """For requests that are safe to repeat. A daemon that has died is started again, and carries the run on."""
    deadline = time.monotonic() + RECONNECT_SECS
    while True:
        try:
            return invocation.ask(verb, path, body)
        except BusError as error:
            if error.kind != "link-lost" or time.monotonic() > deadline:
                raise
        time.sleep(0.2)
        invocation.reconnect()


def _finish(invocation: Invocation, state: Json, wait: bool) -> None:
    run_id, shown = state["workflow_id"], dict[str, Any]()
    invocation.interruption = BusError("interrupted", f"The run {run_id} goes on.", True, workflow_id=run_id)
    while wait and not state["terminal"]:
        for name, step in state["steps"].items():
            if step != shown.get(name) and step["status"] != "pending":
                say(_line(name, step), err=True)
        shown = state["steps"]
        for approval in state["approvals"][:1]:
            approved = _confirm(approval) if has_person() else None
            if approved is None:
                invocation.finish(state, _show)
                raise typer.Exit(WAITING)
            with suppress(BusError):  # It may have been settled elsewhere meanwhile. If not, it is asked again.
                _decide(invocation, run_id, approval, approved, "")
        state = _across_restarts(invocation, "GET", f"{_path(run_id)}?wait_secs=0.25&include_outputs=false")
    if state["terminal"] and "outputs" not in state:
        state |= invocation.ask("GET", _path(run_id))
    invocation.finish(state, _show, state["status"] in ("completed", "running"))


def _confirm(approval: Json) -> bool | None:
    say(f"{styled(approval['step_id'], bold=True)}: {printable(approval['prompt'])}", err=True)
    say("Approve? Type yes or no; anything else leaves it waiting.", err=True)
    return {"y": True, "yes": True, "n": False, "no": False}.get(sys.stdin.readline().strip().lower())


def _decide(invocation: Invocation, run_id: str, approval: Json, approved: bool, reason: str) -> Json:
    body = {"step_id": approval["step_id"], "prompt": approval["prompt"], "approved": approved, "reason": reason}
    return invocation.ask("POST", f"{_path(run_id)}/approve", body)


def _line(name: str, step: Json) -> str:
    progress = step.get("progress") or {}
    amount = (
        f" {progress['current']}/{progress.get('total') or '?'} {progress.get('message') or ''}" if progress else ""
    )
    return printable(f"  {step['status']:<11} {name}{amount}".rstrip())


def _show(state: Json) -> None:
    verdict(not state["error"], f"{state['name']}: {state['status']}", state["workflow_id"])
    for name, step in state["steps"].items():
        say(_line(name, step))
    for approval in state["approvals"]:
        say(printable(f"{approval['step_id']} asks: {approval['prompt']}"))
        say(f"  dcc-mcp-cli workflow approve {state['workflow_id']}")
    if state["error"]:
        say(printable(state["error"]["message"]))


def _show_runs(listing: Json) -> None:
    for each in listing["runs"]:
        say(printable(f"{each['workflow_id']}  {each['created_at'][:19]}  {each['status']:<11} {each['name']}"))
    if not listing["runs"]:
        say("No runs.")
