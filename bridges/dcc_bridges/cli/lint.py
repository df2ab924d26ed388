"""`lint`: checks skills without a daemon, and without running their scripts."""

import asyncio
import os
from pathlib import Path
from typing import Annotated

import typer

from dcc_bridges.cli import terminal
from dcc_bridges.cli.invocation import Json
from dcc_bus.errors import BusError


def lint(
    ctx: typer.Context,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(exists=True, metavar="[PATH]...", help="Skills, or folders of them. By default this folder."),
    ] = None,
    max_depth: Annotated[int, typer.Option(min=1, max=16, help="How many folders down to look for skills.")] = 2,
    warnings_as_errors: Annotated[bool, typer.Option("--warnings-as-errors", help="Fail on a warning too.")] = False,
) -> None:
    """Check skills as the loader reads them, and call each tool with a mock in place of its script."""
    from dcc_bridges.cli.rehearsal import rehearse  # The whole gateway, which `--help` should not wait for.
    from dcc_skills.lint import Review, check_next_tools, find_skills

    folders = {}
    for path in paths or [Path()]:
        found = find_skills(str(path if path.is_dir() else path.parent), max_depth)
        if not found:
            raise BusError("not-found", f"There is no SKILL.md in {path}, or up to {max_depth} folders below it.")
        folders.update({folder.path: folder for folder in found})
    reviews = [Review(folder) for folder in folders.values()]
    check_next_tools(reviews)
    called = asyncio.run(rehearse(reviews))
    findings = [
        {
            "severity": severity,
            "file": os.path.normpath(os.path.join(review.folder.path, problem.file)),
            "line": problem.line or 1,
            "message": problem.message,
        }
        for review in reviews
        for severity, problem in sorted(review.findings, key=lambda each: (each.problem.file, each.problem.line or 1))
    ]
    errors = sum(finding["severity"] == "error" for finding in findings)
    ok = not (findings if warnings_as_errors else errors)
    counts = {"skills": len(reviews), "tools_called": called, "errors": errors, "warnings": len(findings) - errors}
    ctx.obj.finish({"success": ok, **counts, "findings": findings}, _show, ok)


def _show(report: Json) -> None:
    for finding in report["findings"]:
        place = finding["file"].removeprefix(os.path.join(os.getcwd(), ""))
        severity = terminal.styled(finding["severity"], fg="red" if finding["severity"] == "error" else "yellow")
        terminal.say(
            f"{terminal.printable(place)}:{finding['line']}: {severity}: {terminal.printable(finding['message'])}"
        )
    checked = f"skills: {report['skills']}, tools called: {report['tools_called']}"
    terminal.verdict(report["success"], f"errors: {report['errors']}, warnings: {report['warnings']}", checked)
