"""The `batch` command."""

import importlib.util
import os
import sys
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from dcc_bridges.cli.call import json_object, json_option
from dcc_bridges.cli.invocation import Invocation, Json, refuse_misuse, seconds_option
from dcc_bridges.cli.signals import ignore_signals, interrupt_once
from dcc_bridges.cli.terminal import complain, say, verdict
from dcc_bus.errors import BusError
from dcc_bus.home import home_dir

MAX_WORKERS = 1024
MAX_LIST_BYTES = 256 << 20
PLAIN_PROGRESS_SECS = 5
STATUSES = ("done", "skipped", "failed", "unknown", "unfinished")


def batch(
    ctx: typer.Context,
    source: Annotated[str, typer.Argument(metavar="TOOL_OR_WORKFLOW", help="A tool, a YAML file, or skill/workflow.")],
    names: Annotated[list[str] | None, typer.Argument(metavar="FILE...", help="Scene files.")] = None,
    dcc_type: Annotated[str, typer.Option("--dcc-type", "--dcc", metavar="DCC", help="The application.")] = "blender",
    files_from: Annotated[str | None, typer.Option(metavar="PATH", help="More files, one a line; - is stdin.")] = None,
    json_text: Annotated[
        str | None, typer.Option("--json", metavar="OBJECT", help="Arguments or inputs, with {{file.stem}} and such.")
    ] = None,
    json_file: Annotated[str | None, typer.Option(metavar="PATH", help="The same from a file; - is stdin.")] = None,
    save: Annotated[bool, typer.Option("--save", help="Keep the changes to each file that succeeds.")] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, max=MAX_WORKERS, help="Files at a time. By default 1, or all of --scheduler.")
    ] = None,
    timeout_secs: Annotated[float, seconds_option("The time for one file: opening, the tool and saving.")] = 600,
    name: Annotated[str, typer.Option(help="Makes it another batch, so that finished files run again.")] = "",
    retry_unknown: Annotated[bool, typer.Option("--retry-unknown", help="Run tools that were cut short.")] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start a new DCC for each file.")] = False,
    ignore_drivers: Annotated[
        bool, typer.Option("--ignore-drivers", help="Work on files whose Python drivers cannot run.")
    ] = False,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to use.")] = None,
    launch_plan: Annotated[Path | None, typer.Option(help="How workers start the DCC.")] = None,
    state_dir: Annotated[Path | None, typer.Option(help="Where a batch without --save keeps its progress.")] = None,
) -> None:
    """Run a tool or workflow on many scene files, in headless DCCs. The same command again resumes it.

    \b
    dcc-mcp-cli batch export_gltf --workers 4 --json '{"path": "/out/{{file.stem}}.glb"}' shots/*.blend
    dcc-mcp-cli batch set_timeline --save --json '{"fps": 25}' --files-from list.txt
    """
    from dcc_bridges.farm.receipts import FOLDER
    from dcc_bridges.farm.work import Run, Work, distinct_files
    from dcc_nodes.workflow.reading import read_text

    invocation: Invocation = ctx.obj
    refuse_misuse(
        ctx,
        (dcc_type.lower() != "blender", "a batch runs only in blender"),
        (json_file == files_from == "-", "only one of --json-file and --files-from can be stdin"),
        (not names and files_from is None, "give scene files, or --files-from"),
    )
    if importlib.util.find_spec("distributed") is None:
        raise BusError("not-ready", "A batch needs the `farm` extra: dcc-mcp-cli components ensure farm --yes")
    arguments = json_object(*json_option(ctx, json_text, json_file))
    is_file = source.lower().endswith((".yaml", ".yml", ".json"))
    spec = read_text(Path(source).expanduser()) if is_file else None
    work = Work("" if is_file else source, spec, arguments, save, name)
    files = distinct_files([*(names or ()), *(_listed(files_from) if files_from else ())])
    if not files:
        raise BusError("bad-request", f"--files-from {files_from} names no file.")
    work.check(files)
    state = (state_dir or (Path(FOLDER) if scheduler else home_dir() / "batches")).expanduser().absolute()
    if not save:
        state.mkdir(parents=True, exist_ok=True)
    run_id, plan = uuid.uuid4().hex, str(launch_plan.expanduser().absolute()) if launch_plan else None
    session = invocation.agent_session_id or f"batch-{work.key}"
    run = Run(run_id, work, os.getcwd(), str(state), plan, timeout_secs, fresh, retry_unknown, ignore_drivers, session)

    from dcc_bridges.farm import cluster

    rows: dict[str, Json] = {str(file): {"file": str(file), "status": "unfinished"} for file in files}
    began, stop = time.monotonic(), None
    try:
        interrupt_once()
        with cluster.rows(run, files, workers, scheduler) as results:
            try:
                with _progress(len(files)) as advance:
                    for row in results:
                        rows[row["file"]] = row
                        advance(row)
            finally:
                ignore_signals()
    except KeyboardInterrupt:
        stop = BusError("interrupted", "Interrupted. The same command goes on from here.")
    except BusError as error:
        stop = error
    counts = Counter(row["status"] for row in rows.values())
    report = {
        "success": counts["done"] + counts["skipped"] == len(files),
        "batch": work.key,
        "session_id": session,
        "seconds": round(time.monotonic() - began, 1),
        "counts": {status: counts[status] for status in STATUSES},
        **({"error": stop.to_dict()} if stop else {}),
        "files": list(rows.values()),
    }
    is_interrupted = stop is not None and stop.kind == "interrupted"
    invocation.finish(report, _show, is_interrupted or bool(report["success"]))
    if is_interrupted:
        raise typer.Exit(130)


def _listed(path: str) -> list[str]:
    with open(sys.stdin.fileno() if path == "-" else os.path.expanduser(path), "rb") as file:
        content = file.read(MAX_LIST_BYTES + 1)
    if len(content) > MAX_LIST_BYTES:
        raise BusError("too-large", f"--files-from {path} has over {MAX_LIST_BYTES >> 20} MiB.")
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))  # As PowerShell writes it.
    text = content.decode("utf-16", "replace") if is_wide else content.decode("utf-8-sig", "surrogateescape")
    lines = text.split("\0") if "\0" in text else text.replace("\r\n", "\n").split("\n")
    return [line for line in lines if line.strip()]


@contextmanager
def _progress(total: int) -> Iterator[Callable[[Json], None]]:
    """A bar on a terminal. A log gets a line now and then."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.description}"),
    )
    count, problems, said_at = 0, 0, time.monotonic()
    with bars.Progress(*columns, console=console, disable=not console.is_terminal, redirect_stdout=False) as bar:
        line = bar.add_task("", total=total)

        def advance(row: Json) -> None:
            nonlocal count, problems, said_at
            count, problems = count + 1, problems + ("error" in row)
            note = f"{problems} not done" if problems else ""
            bar.update(line, completed=count, description=note)
            if bar.disable and (count == total or time.monotonic() - said_at > PLAIN_PROGRESS_SECS):
                said_at = time.monotonic()
                say(f"{count}/{total} {note}".rstrip(), err=True)

        yield advance


def _show(report: Json) -> None:
    for row in report["files"]:
        if row["status"] != "unfinished":
            said = row.get("error") or row["output"]
            message = said.get("message", "") if isinstance(said, dict) else ""
            verdict("error" not in row, row["file"], f"{row['status']}  {message}".rstrip())
    counts = report["counts"]
    say(", ".join(f"{count} {status}" for status, count in counts.items() if count) + f" in {report['seconds']} s.")
    if counts["skipped"]:
        say("Skipped files were done by this batch before. With another --name they run again.")
    if "error" in report:
        complain(report["error"])
