"""`feedback`: reports of what got in the way, and making a bug report of one."""

import shlex
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlencode

import typer

from dcc_bridges.cli.invocation import AsJson, DccType, Invocation, Json, Period, given
from dcc_bridges.cli.tables import show_table
from dcc_bridges.cli.terminal import outline, printable, say, styled, verdict
from dcc_bus.errors import BusError

Severity = Annotated[
    Literal["blocked", "blocker", "degraded", "workaround_found", "suggestion"] | None, typer.Option(help="Only this.")
]
FindingFile = Annotated[Path, typer.Argument(metavar="FINDING.json", help="A Finding v1.")]
Catalog = Annotated[
    Path | None, typer.Option(envvar="DCC_MCP_CATALOG_PATH", help="A catalog that gives each owner's repository.")
]

feedback = typer.Typer(name="feedback", add_completion=False)


@feedback.callback(invoke_without_command=True)
def report(
    ctx: typer.Context,
    tool_name: Annotated[str | None, typer.Option(help="The tool that got in the way.")] = None,
    intent: Annotated[str | None, typer.Option(help="What you wanted done.")] = None,
    blocker: Annotated[str | None, typer.Option(help="What stopped you.")] = None,
    attempt: Annotated[str | None, typer.Option(help="What you tried.")] = None,
    severity: Annotated[Literal["blocked", "workaround_found", "suggestion"], typer.Option()] = "blocked",
    dcc_type: Annotated[str | None, typer.Option("--dcc-type", "--dcc", help="The application.")] = None,
    instance_id: Annotated[str | None, typer.Option(help="The instance, which may have exited.")] = None,
    request_id: Annotated[str | None, typer.Option(help="The call.")] = None,
    job_id: Annotated[str | None, typer.Option(help="The job.")] = None,
) -> None:
    """Report a tool that got in the way. The report stays with the gateway.

    \b
    dcc-mcp-cli feedback --tool-name bake --intent "Bake a normal map" --blocker "It takes no UDIMs"
    dcc-mcp-cli feedback list --range 7d
    """
    run: Invocation = ctx.obj
    needed = {"tool_name": tool_name, "intent": intent, "blocker": blocker}
    body = given(**needed, attempt=attempt, dcc_type=dcc_type, instance_id=instance_id)
    body |= given(request_id=request_id, job_id=job_id)
    if ctx.invoked_subcommand:
        if body:
            raise typer.BadParameter(f"a new report's options do not go before `{ctx.invoked_subcommand}`", ctx)
        return
    if missing := [f"--{name.replace('_', '-')}" for name, text in needed.items() if not text]:
        raise typer.BadParameter(f"a report needs {', '.join(missing)}", ctx)
    receipt = run.ask("POST", "/v1/feedback", body | {"severity": severity})
    run.finish(receipt, lambda _: verdict(True, "Recorded", receipt["feedback_id"]))


@feedback.command("export", help="As `list`, for programs: up to 1,000 entries, and never as a table.")
@feedback.command("list")
def list_reports(
    ctx: typer.Context,
    within: Period = "all",
    dcc_type: DccType = None,
    severity: Severity = None,
    limit: Annotated[int | None, typer.Option(min=1, max=1000, help="How many. `list` shows 100.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the reports and the findings of failed starts, newest first."""
    run: Invocation = ctx.obj
    is_export = ctx.info_name == "export"
    if is_export and run.output == "human":
        run.output = "json"
    query = given(range=within, dcc_type=dcc_type, severity=severity, limit=limit or (1000 if is_export else 100))
    try:
        gateway = run.gateway
    except BusError as error:
        if error.kind != "not-ready" or not run.aim.is_local:
            raise
        from dcc_nodes.gateway.services.feedback import FeedbackQuery, listing

        # A daemon that cannot start is just what the findings may be about.
        warning = f"Only the findings of failed starts are listed. {error.message}"
        answer = listing(FeedbackQuery(**query), [], 0) | {"warning": warning}
    else:
        answer = gateway.request("GET", f"/v1/debug/feedback?{urlencode(query)}", timeout=60)
    run.finish(answer, _show_entries)


@feedback.command()
def route(ctx: typer.Context, path: FindingFile, catalog: Catalog = None, as_json: AsJson = False) -> None:
    """Say which repository owns a finding. It starts nothing and asks no server."""
    from dcc_bridges.feedback import routing
    from dcc_nodes.gateway.services.finding import read

    finding = read(path)[0]
    found = routing.route(finding, catalog)
    fingerprint = finding.fingerprint_in(found.repo)
    answer = {"repo": found.repo, "issues_url": found.issues_url, "rationale": found.rationale}
    ctx.obj.finish(
        answer | {"fingerprint": fingerprint, "fingerprint_matches": fingerprint == finding.fingerprint}, outline
    )


@feedback.command()
def bundle(
    ctx: typer.Context,
    path: FindingFile,
    install_report: Annotated[Path | None, typer.Option(help="The JSON that `install --execute` printed.")] = None,
    dcc_pid: Annotated[int | None, typer.Option(min=1, help="The process whose errors to add.")] = None,
    log_dir: Annotated[Path | None, typer.Option(help="Where its log is, unless start-instance ran it.")] = None,
    host_error_lines: Annotated[int, typer.Option(min=1, max=200, help="How many of its errors to add.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Gather evidence that is safe to publish with a reviewed finding. It starts no daemon."""
    from dcc_bridges.feedback.bundle import build
    from dcc_nodes.gateway.services.finding import read

    run: Invocation = ctx.obj
    run.no_auto_gateway = True
    run.finish(build(read(path)[0], lambda: run.gateway, install_report, dcc_pid, log_dir, host_error_lines), outline)


@feedback.command()
def file(
    ctx: typer.Context,
    path: FindingFile,
    catalog: Catalog = None,
    existing: Annotated[int | None, typer.Option(min=1, metavar="NUMBER", help="Comment on this issue.")] = None,
    create: Annotated[bool, typer.Option("--create", help="Open a new issue.")] = False,
    reviewed: Annotated[str | None, typer.Option(metavar="SHA256", help="From the plan's `next_step`.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Write to GitHub. Without it, only plan.")] = False,
    as_json: AsJson = False,
) -> None:
    """Look for a reviewed finding among its owner's open issues, and give the command that files it."""
    from dcc_bridges.feedback.filing import CREATE, Filing

    run: Invocation = ctx.obj
    decision = CREATE if create else existing
    if create and existing:
        raise typer.BadParameter("give --existing or --create, and not both", ctx)
    if not yes:
        run.finish(Filing(path, catalog).plan(decision), _show_filing)
    elif decision is None or reviewed is None:
        raise typer.BadParameter("--yes goes only in the command that a run without it gives", ctx)
    else:
        run.finish(Filing(path, catalog).write(decision, reviewed), _show_filing)


def _show_entries(answer: Json) -> None:
    def cells(entry: Json) -> tuple[str, ...]:
        about = entry.get("tool_name") or entry.get("tool_slug") or entry["phase"]
        what = " ".join((entry.get("blocker") or entry["observed"]).split())[:200]
        return entry["recorded_at"][:16].replace("T", " "), entry["severity"], entry.get("dcc_type", "-"), about, what

    if answer["entries"]:
        show_table(("When (UTC)", "Severity", "Application", "About", "Problem"), list(map(cells, answer["entries"])))
    say(styled(f"{answer['count']} of {answer['total']}. --json shows every field, and a finding's file.", dim=True))
    if "warning" in answer:
        say(printable(answer["warning"]), err=True)


def _show_filing(answer: Json) -> None:
    if "url" in answer:
        verdict(True, answer["status"].capitalize(), answer["url"])
        return
    say(f"{styled(answer['repo'], fg='cyan')}: {styled(answer['title'], bold=True)}\n\n{printable(answer['body'])}")
    for issue in answer["candidates"]:
        say(printable(f"Open: #{issue['number']} {issue['title']}"))
    steps = [answer["next_step"]] if "next_step" in answer else answer.get("options", [])
    if answer["status"] == "already_filed":
        say("This very report is there already.")
    else:
        say("Nothing was filed. " + ("To file it, run:" if steps else "Several issues have it. Close all but one."))
    for step in steps:
        say(styled(shlex.join(step["argv"]), fg="cyan"))
