"""`marketplace ...`: catalogs of skills, and the packages and packs on this machine.

What installs and publishes is imported by the commands that need it, so that a search starts quickly.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from dcc_bridges.cli.catalog import show_reloaded
from dcc_bridges.cli.invocation import DccType, Invocation, Json, given
from dcc_bridges.cli.tables import show_table
from dcc_bridges.cli.terminal import complain, outline, printable, say, verdict, warn
from dcc_bus import launch
from dcc_bus.errors import BusError
from dcc_skills.marketplace import catalog, sources
from dcc_skills.marketplace.sources import Market
from dcc_skills.marketplace.transfer import Progress

marketplace = typer.Typer(
    name="marketplace", help="Find, install and publish skills.", no_args_is_help=True, add_completion=False
)
Name = Annotated[str, typer.Argument(metavar="NAME", help="The package's exact name.")]
Source = Annotated[str, typer.Argument(metavar="SOURCE", help="A catalog: a file, a URL, or a GitHub owner/repo.")]
Sources = Annotated[list[str] | None, typer.Option("--source", metavar="SOURCE", help="Read only this catalog.")]
Target = Annotated[str | None, typer.Option("--dcc", "--dcc-type", help="The application that loads it, or `any`.")]
Folder = Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A skill, or a folder of skills.")]
Force = Annotated[bool, typer.Option("--force", help="Go ahead even if local edits are lost.")]
Reload = Annotated[bool, typer.Option(help="Have running applications read their skills again.")]


@marketplace.command()
def add(ctx: typer.Context, source: Source) -> None:
    """Read a catalog, and keep it as a source."""
    added, count = sources.add(source)
    answer = {"success": True, "source": added.row(), "entries": count}
    ctx.obj.finish(answer, lambda _: verdict(True, f"Added {added.row()['url']}", f"entries: {count}"))


@marketplace.command()
def remove(ctx: typer.Context, source: Source) -> None:
    """Forget a source. What was installed from it stays."""
    removed = sources.remove(source).row()
    ctx.obj.finish({"success": True, "source": removed}, lambda _: verdict(True, f"Removed {removed['url']}"))


@marketplace.command("list")
def list_sources(ctx: typer.Context) -> None:
    """List the sources, in order of precedence. None is read."""
    rows = [source.row() for source in sources.known()]
    columns = {"url": "Source", "origin": "From"}
    ctx.obj.finish({"sources": rows}, lambda _: _table(rows, columns, "There is no source. See `marketplace add`."))


@marketplace.command()
def search(
    ctx: typer.Context,
    words: Annotated[list[str] | None, typer.Argument(metavar="[WORD]...", help="What you look for.")] = None,
    query: Annotated[str, typer.Option("--query", "-q", help="The same, as one text.")] = "",
    dcc: DccType = None,
    source: Sources = None,
    limit: Annotated[int, typer.Option(min=1, help="The most packages to list.")] = 25,
) -> None:
    """Find packages in the catalogs.

    \b
    dcc-mcp-cli marketplace search rigging --dcc maya
    """
    found = Market(sources.chosen(source)).search(" ".join([query, *(words or ())]), dcc, limit)

    def show(_: Json) -> None:
        columns = {"name": "Package", "version": "Version", "dcc": "For", "description": "Description"}
        _table(found["hits"], columns, "No package matches.")
        warn(*found["problems"])

    ctx.obj.finish(found, show)


@marketplace.command()
def inspect(ctx: typer.Context, name: Name, source: Sources = None) -> None:
    """Show a package's entry as its catalog has it."""
    ctx.obj.finish(Market(sources.chosen(source)).find(name).details(), lambda answer: outline(answer, ""))


@marketplace.command()
def install(
    ctx: typer.Context,
    name: Name,
    dcc: Target = None,
    source: Sources = None,
    force: Force = False,
    reload: Reload = True,
) -> None:
    """Install a package and those that it needs. Their code will run in the application.

    \b
    dcc-mcp-cli marketplace install rig-tools --dcc maya
    """
    from dcc_skills.marketplace.installer import Installer

    market = Market(sources.chosen(source))
    with _progress() as progress:
        done = Installer(market, force, progress).install(market.find(name), dcc)
    _finish_install(ctx.obj, done, reload)


@marketplace.command()
def add_repo(
    ctx: typer.Context,
    repo: Annotated[str, typer.Argument(metavar="REPO", help="A git URL, a folder, or a GitHub owner/repo.")],
    commit: Annotated[str | None, typer.Option(metavar="ID", help="A full commit id. An install needs it.")] = None,
    dcc: Target = None,
    only_list: Annotated[bool, typer.Option("--list", help="Only list its skills and its commit.")] = False,
    force: Force = False,
    reload: Reload = True,
) -> None:
    """Install the skills of one commit of a git repository, without a catalog."""
    from dcc_skills.marketplace.installer import Installer

    with _progress() as progress:
        done = Installer(Market([]), force, progress).install_repository(repo, commit, dcc, only_list)
    if only_list:
        ctx.obj.finish(done, lambda answer: outline(answer, ""))
    else:
        _finish_install(ctx.obj, done, reload)


@marketplace.command()
def add_pack(
    ctx: typer.Context,
    source: Annotated[str, typer.Argument(metavar="REQUIREMENT|WHEEL", help="A package in your index, or a file.")],
    dcc: Annotated[str, typer.Option("--dcc", "--dcc-type", help="The application that it is for, or `any`.")],
    sha256: Annotated[str | None, typer.Option(metavar="HEX", help="Refuse a wheel with another hash.")] = None,
    index_url: Annotated[str | None, typer.Option(metavar="URL", help="By default, the one that pip uses.")] = None,
    force: Force = False,
    reload: Reload = True,
) -> None:
    """Install the skills in a wheel, without its dependencies. Their code will run in the application.

    \b
    dcc-mcp-cli marketplace add-pack dcc-mcp-blender==0.2.26 --dcc blender
    """
    from dcc_skills.marketplace import pack_install
    from dcc_skills.marketplace.installer import row

    _finish_install(ctx.obj, row(pack_install.add(source, dcc, sha256, index_url, force)), reload)


@marketplace.command()
def list_installed(ctx: typer.Context, dcc: DccType = None) -> None:
    """List the packages and packs. With --dcc, those that this application loads."""
    from dcc_skills.marketplace import state
    from dcc_skills.marketplace.installer import row

    rows = list(map(row, state.installed(dcc)))

    def show(_: Json) -> None:
        columns = {"name": "Package", "version": "Version", "dcc": "For", "count": "Skills", "pin": "Commit or SHA-256"}
        shown = [each | {"count": len(each["skills"]) or "", "pin": _pin(each)[:12]} for each in rows]
        _table(shown, columns, "Nothing is installed. See `dcc-mcp-cli marketplace search`.")

    ctx.obj.finish({"count": len(rows), "packages": rows}, show)


@marketplace.command()
def uninstall(ctx: typer.Context, name: Name, dcc: DccType = None, force: Force = False, reload: Reload = True) -> None:
    """Remove a package or a pack. The shipped skills that it replaced come back.

    \b
    dcc-mcp-cli marketplace uninstall dcc-mcp-blender
    """
    from dcc_skills.marketplace import pack_install

    name, dcc = pack_install.remove(name, dcc, force)
    answer = {"success": True, "name": name, "dcc": dcc, "reload": _reload([dcc] if reload else [], ctx.obj)}

    def show(_: Json) -> None:
        verdict(True, f"Removed {name} for {dcc}")
        _show_reload(answer)

    ctx.obj.finish(answer, show)


@marketplace.command()
def outdated(
    ctx: typer.Context,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all.")] = None,
    dcc: DccType = None,
    source: Sources = None,
) -> None:
    """List the packages of which their catalog has a newer version."""
    from dcc_skills.marketplace.installer import Updates

    report = Updates(Market(sources.chosen(source)), names or (), dcc).report()

    def show(_: Json) -> None:
        columns = {"name": "Package", "dcc": "For", "installed_version": "Installed", "latest_version": "Latest"}
        _table(report["packages"], columns, "No update was found.")
        _show_skipped(report)

    ctx.obj.finish(report, show, not report["problems"])


@marketplace.command()
def update(
    ctx: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The package's exact name.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every outdated package.")] = False,
    dcc: DccType = None,
    source: Sources = None,
    force: Force = False,
    reload: Reload = True,
) -> None:
    """Install the newer version from the catalog that a package came from."""
    from dcc_skills.marketplace.installer import Updates

    if every == bool(name):
        raise typer.BadParameter("give either a package's name or --all", ctx)
    with _progress() as progress:
        answer = Updates(Market(sources.chosen(source)), [name] if name else (), dcc).apply(force, progress)
    changed = [each["dcc"] for done in answer["updated"] for each in (done, *done["also_installed"])]
    answer["reload"] = _reload(changed if reload else [], ctx.obj)

    def show(_: Json) -> None:
        for done in answer["updated"]:
            _show_installed(done)
        for failure in answer["failed"]:
            complain(failure["error"])
        if not answer["updated"] and not answer["failed"]:
            say("No update was found.")
        _show_skipped(answer)
        _show_reload(answer)

    ctx.obj.finish(answer, show, answer["success"])


@marketplace.command()
def pack(
    ctx: typer.Context,
    path: Folder,
    out: Annotated[str | None, typer.Option(metavar="ZIP|FOLDER", help="By default, beside the package.")] = None,
) -> None:
    """Lint a package and zip it, without secrets and version control. The same files give the same SHA-256."""
    from dcc_skills.marketplace import zipping

    made = zipping.pack(path, out)

    def show(_: Json) -> None:
        verdict(True, made["path"], f"files: {made['files']}")
        say(f"sha256:{made['sha256']}")
        warn(*[f"{name} may hold a secret, and is left out." for name in made["secrets_left_out"]])

    ctx.obj.finish({"success": True, **made}, show)


@marketplace.command()
def publish(
    ctx: typer.Context,
    path: Folder,
    file: Annotated[Path, typer.Option("--catalog", dir_okay=False, help="The catalog to change or make.")],
    install_url: Annotated[str, typer.Option(metavar="URL", help="Where users will get the package.")],
    install_type: Annotated[Literal["zip", "git", "path"], typer.Option(help="What is at that URL.")] = "zip",
    install_ref: Annotated[str | None, typer.Option(metavar="ID", help="For git: a full commit id.")] = None,
    sha256: Annotated[str | None, typer.Option(metavar="HEX", help="By default, that of `pack`'s zip.")] = None,
    skill_root: Annotated[list[str] | None, typer.Option(metavar="FOLDER", help="Only these skills.")] = None,
    name: Annotated[str | None, typer.Option(help="The entry's name.")] = None,
    description: Annotated[str | None, typer.Option(help="What it is for.")] = None,
    version: Annotated[str | None, typer.Option(help="Its version.")] = None,
    maintainer: Annotated[str | None, typer.Option(help="Who looks after it.")] = None,
    dcc: Annotated[list[str] | None, typer.Option("--dcc", help="An application it is for. May be repeated.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="A word to find it by. May be repeated.")] = None,
) -> None:
    """Write a package's entry into a catalog file. Options override what its SKILL.md says. Nothing is uploaded."""
    from dcc_skills.marketplace import publishing

    how = given(type=install_type, url=install_url, ref=install_ref, sha256=sha256, skillRoots=skill_root or None)
    overrides = given(name=name, description=description, version=version, maintainer=maintainer, tags=tag or None)
    done = publishing.publish(path, file, how, overrides | given(dcc=list(map(catalog.dcc_name, dcc or ())) or None))
    summary = f"{done['action'].title()} the entry {done['entry']['name']} in {done['catalog']}"
    note = f"Its comments are now only in {done['backup']}" if done["backup"] else ""
    ctx.obj.finish({"success": True, **done}, lambda _: verdict(True, summary, note))


@contextmanager
def _progress() -> Iterator[Progress]:
    """On standard error: a bar on a terminal, and elsewhere a line for each download."""
    if not sys.stderr.isatty():
        told = set[str]()

        def tell(what: str, done: int, total: int | None) -> None:
            if what not in told:
                told.add(what)
                say(f"Downloading {printable(what)}" + (f" ({total} bytes)" if total else ""), err=True)

        yield tell
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.DownloadColumn()
    display = bars.Progress(*columns, console=Console(stderr=True), transient=True)
    tasks: dict[str, bars.TaskID] = {}

    def report(what: str, done: int, total: int | None) -> None:
        if what not in tasks:
            tasks[what] = display.add_task(printable(what[-50:]), total=total)
            display.start()
        display.update(tasks[what], completed=done)

    try:
        yield report
    finally:
        if display.live.is_started:
            display.stop()


def _reload(shelves: list[str], run: Invocation) -> Json | None:
    """The change stands even if a host does not answer. Packages are local, so only the local daemon is told."""
    if not shelves or not launch.is_running():
        return None
    is_for_one = len(set(shelves)) == 1 and shelves[0] != "any"
    try:
        run.connect(None, may_start=False)
        return run.ask("POST", "/v1/reload_skills", {"dcc_type": shelves[0]} if is_for_one else {})
    except BusError as error:
        return {"success": False, "instances": [], "error": error.to_dict()}


def _finish_install(run: Invocation, done: Json, reload: bool) -> None:
    changed = [each["dcc"] for each in (done, *done.get("also_installed", ()))]
    answer = {"success": True, **done, "reload": _reload(changed if reload else [], run)}

    def show(_: Json) -> None:
        _show_installed(done)
        _show_reload(answer)

    run.finish(answer, show)


def _show_installed(done: Json) -> None:
    for each in (*done.get("also_installed", ()), done):
        verb = "Already installed:" if each.get("status") == "unchanged" else "Installed"
        note = f"skills: {len(each['skills'])}, {'SHA-256' if each['sha256'] else 'commit'}: {_pin(each)}"
        verdict(True, f"{verb} {each['name']} {each['version']} for {each['dcc']}", note)
    warn(*done.get("warnings", []))


def _show_reload(answer: Json) -> None:
    if reloaded := answer["reload"]:
        show_reloaded(reloaded)
        if "error" in reloaded:
            complain({"message": f"{reloaded['error']['message']} Run `dcc-mcp-cli reload-skills` later."})


def _show_skipped(answer: Json) -> None:
    warn(*[f"{each['name']} was not checked. {each['reason']}" for each in answer["skipped"]])


def _pin(package: Json) -> str:
    return str(package["sha256"] or package.get("resolved_commit", ""))


def _table(rows: list[Json], columns: dict[str, str], otherwise: str) -> None:
    def cell(value: object) -> object:
        return ", ".join(value) if isinstance(value, list) else value

    if rows:
        show_table(list(columns.values()), [[cell(each[key]) for key in columns] for each in rows])
    else:
        say(otherwise)
