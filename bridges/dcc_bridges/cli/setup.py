"""`setup` and `install`: show a plan, ask, and carry it out."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from dcc_bridges.cli.invocation import AsJson, Invocation, Json
from dcc_bridges.cli.terminal import complain, has_person, printable, say, styled, verdict
from dcc_bridges.setup import clients, dccs, plans
from dcc_bridges.setup.clients import Client
from dcc_bridges.setup.dccs import Installation
from dcc_bridges.setup.places import hosts_dir
from dcc_bridges.setup.steps import Plan
from dcc_bus import __version__, launch
from dcc_bus.errors import BusError

ADAPTER = "dcc-mcp-bus"
_DISABLED_PROMPT = "DCC_MCP_INSTALL_DISABLED is set. Ask whoever looks after this machine to deploy {adapter}."

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
FindLinks = Annotated[
    str | None, typer.Option(metavar="FOLDER|URL", help="Take the pyzmq and msgpack wheels from here, and no index.")
]


def setup(
    ctx: typer.Context,
    yes: Yes = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    client: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="This client alone: claude-desktop, claude-code, cursor, vscode, codex or gemini."
        ),
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Undo what setup and install did.")] = False,
    find_links: FindLinks = None,
) -> None:
    """Connect the DCCs and the AI clients on this machine. Run it again after an upgrade of either.

    \b
    dcc-mcp-cli setup
    dcc-mcp-cli setup --client cursor --yes
    """
    known, plan = clients.known(), Plan()
    names = [name.lower().replace(" ", "-").replace("vs-code", "vscode").removesuffix("-cli") for name in client or ()]
    if unknown := set(names) - set(known):
        raise typer.BadParameter(f"{min(unknown)!r} is not one of {', '.join(known)}", ctx, param_hint="--client")
    chosen = {name: known[name] for name in names or known if names or known[name].is_installed()}
    hosts: list[Installation] = []
    if not client and remove:
        plans.remove_hosts(plan, hosts := plans.installed())
    elif not client:
        hosts = plans.find(plan, plans.installed())
        plans.add_hosts(plan, hosts, find_links)
    plans.add_clients(plan, chosen.values(), remove)

    answer: Json = {"clients": list(chosen)}
    if remove:
        advice = "Close any DCC or client that is open, to end its connection."
    else:
        answer["install_policy"] = _policy("all", {"name": ADAPTER, "version": __version__})
        advice = "Open your DCC and your client, or restart those that are open."
        if not hosts and not client:
            advice = "No DCC was found. Name one with `dcc-mcp-cli install --dcc-type DCC --dcc-path FOLDER`."
    _conclude(ctx.obj, plan, hosts, answer, advice, wanted=not dry_run, yes=yes, chosen=chosen, remove=remove)


def install(
    ctx: typer.Context,
    dcc_type: Annotated[str, typer.Option("--dcc-type", "--dcc", metavar="DCC", help="As dcc-types lists it.")],
    python: Annotated[
        Path | None,
        typer.Option(envvar="DCC_MCP_INSTALL_PYTHON", exists=True, dir_okay=False, help="The DCC's own Python."),
    ] = None,
    dcc_path: Annotated[Path | None, typer.Option(exists=True, help="Its folder, if not in the usual place.")] = None,
    execute: Annotated[bool, typer.Option("--execute", help="Ask, and carry the plan out.")] = False,
    yes: Yes = False,
    find_links: FindLinks = None,
    catalog: Annotated[Path | None, typer.Option(help="Also install the skills of this catalog's adapter.")] = None,
    version: Annotated[str | None, typer.Option(help="Refuse unless the adapter has this version.")] = None,
    as_json: AsJson = False,
) -> None:
    """Plan the connection of one DCC, or with --python of any other application that has a Python.

    \b
    dcc-mcp-cli install --dcc-type blender --dcc-path ~/apps/blender-4.5 --execute
    """
    dcc, plan = dccs.canonical(dcc_type), Plan()
    adapter, pack_step = {"name": ADAPTER, "version": __version__}, None
    reading: list[Json] = []
    if catalog:
        from dcc_bridges.setup import adapter_catalog

        offer = adapter_catalog.choose(catalog, dcc)
        adapter, pack_step = adapter_catalog.described(offer), adapter_catalog.step(offer, dcc)
        reading = adapter_catalog.instructions(offer)
    if version not in (None, adapter["version"]):
        raise BusError("invalid-params", f"--version can only be {adapter['version']}, that of {adapter['name']}.")
    policy = _policy(dcc, adapter)
    try:
        hosts = _named_hosts(plan, dcc, python, dcc_path)
    except BusError as error:
        if policy["auto_install_enabled"] or error.kind != "not-found":
            raise
        hosts = []  # A studio that deploys by itself keeps its DCCs elsewhere, and its prompt must still be said.
    plans.add_hosts(plan, hosts, find_links)
    plan.add(None if plan.refused else pack_step)
    advice = f"Open {dccs.facts(dcc).title}, or restart it."
    if dcc not in dccs.DCCS:
        code = f"import sys; sys.path.append({str(hosts_dir())!r}); import dcc_mcp_hook; dcc_mcp_hook.attach({dcc!r})"
        advice = f"Have it run this when it starts: {code}"
    answer = {
        "dcc_type": dcc,
        "adapter": adapter,
        "install_policy": policy,
        "next_steps": [*reading, *_next_steps(dcc, advice)],
    }
    _conclude(ctx.obj, plan, hosts, answer, advice, wanted=execute, yes=yes, chosen={})


def _next_steps(dcc: str, how_to_start: str) -> list[Json]:
    """Each `command` runs as it is given, so a step that needs a choice is only described."""

    def command(*words: str, name: str = "") -> Json:
        return {"name": name or words[0], "command": ["dcc-mcp-cli", *words]}

    choose = (
        "If a package would help, read `dcc-mcp-cli marketplace inspect NAME` and ask the user. "
        f"Then run `dcc-mcp-cli marketplace install NAME --dcc {dcc}`."
    )
    return [
        {"name": "start-host", "description": how_to_start},
        command("doctor"),
        command("wait-ready", "--dcc-type", dcc),
        command("list"),
        command("search", "scene", "--dcc-type", dcc),
        command("marketplace", "search", "--dcc", dcc, name="search-skills"),
        {"name": "install-skills", "description": choose},
        command("reload-skills", "--dcc-type", dcc),
    ]


def _named_hosts(plan: Plan, dcc: str, python: Path | None, dcc_path: Path | None) -> list[Installation]:
    known = dccs.facts(dcc)
    if python and not known.question:
        return [dccs.inspect(dcc, python.absolute())]
    if path := dcc_path or python:  # Blender and FreeCAD are asked themselves, so their Python only shows the way.
        is_program = path.is_file() and path.name.lower().startswith(known.commands) and "launcher" not in path.name
        program = path.absolute() if is_program else dccs.program_in(dcc, path.absolute())
        if program is None:
            cure = f"Give --dcc-path the program {known.commands[0]}." if known.commands else "Give --python."
            raise BusError("not-found", f"{path} is not part of an installation of {known.title}. {cure}")
        return [dccs.inspect(dcc, program)]
    hosts = plans.find(plan, plans.installed(), dcc)
    if hosts or plan.refused:
        return hosts
    if dcc in dccs.DCCS:
        raise BusError("not-found", f"{known.title} is not in its usual place. Give --dcc-path or --python.")
    raise BusError("not-found", f"{dcc} is not one of {', '.join(dccs.DCCS)}. For another DCC, give --python.")


def _policy(dcc: str, adapter: Json) -> Json:
    if not launch.is_set("DCC_MCP_INSTALL_DISABLED"):
        return {"auto_install_enabled": True}
    prompt = os.environ.get("DCC_MCP_INSTALL_DISABLED_PROMPT") or _DISABLED_PROMPT
    for name, value in {"adapter": adapter["name"], "dcc_type": dcc, "version": adapter["version"]}.items():
        prompt = prompt.replace(f"{{{name}}}", str(value))
    return {"auto_install_enabled": False, "prompt": prompt}


def _conclude(
    run: Invocation,
    plan: Plan,
    hosts: list[Installation],
    answer: Json,
    advice: str,
    wanted: bool,
    yes: bool,
    chosen: dict[str, Client],
    remove: bool = False,
) -> None:
    can_ask = has_person()
    disabled = answer.get("install_policy", {}).get("prompt")
    if run.output == "human" or (wanted and can_ask and not yes):
        _show_plan(plan, hosts, err=run.output != "human")
        for name in _open_clients(plan, chosen):
            say(f"Quit {chosen[name].title} wholly first: while it is open, it may undo this.", run.output != "human")
    held: list[Path] = []
    if not wanted:
        status, message = "planned", disabled or "This is only the plan. Nothing was changed."
    elif disabled:
        status, message = "disabled", disabled
    elif plan.steps and not yes and not can_ask:
        status, message = "not-confirmed", "Nothing was changed: there is no terminal to ask on. Add --yes."
    elif plan.steps and not yes and not typer.confirm("Go ahead?", err=True):
        status, message = "not-confirmed", "Nothing was changed."
    else:
        held = plans.execute(plan)
        plans.note_clients(chosen, remove)
        status, message = ("done", "Done.") if plan.steps else ("unchanged", "There is nothing to change.")
        message += "" if plan.refused and not plan.steps else f" {advice}"
        answer["open_clients"] = _open_clients(plan, chosen)
        for name in answer["open_clients"]:
            again = f"dcc-mcp-cli setup --client {name}{' --remove' * remove}"
            message += f" Quit {chosen[name].title} wholly now. If it has undone the change, run `{again}`."
    ok = status not in ("disabled", "not-confirmed") and not plan.refused
    if plan.refused:
        message += f" Left out: {len(plan.refused)}."

    def show(_: Json) -> None:
        verdict(ok, message)
        for copy in held:
            say(styled(f"An open DCC still uses {copy}. A later run deletes it.", dim=True))

    result = {"success": ok, "status": status, "message": message, **answer, "hosts": list(map(asdict, hosts))}
    result["steps"] = [{"summary": step.summary, "path": str(step.path)} for step in plan.steps]
    run.finish(result | {"refused": plan.refused, "still_in_use": list(map(str, held))}, show, ok)


def _open_clients(plan: Plan, chosen: dict[str, Client]) -> list[str]:
    """They are set up all the same, since setup may be running inside one."""
    changed = {step.path for step in plan.steps}
    return [name for name, client in chosen.items() if client.file in changed and client.may_overwrite()]


def _show_plan(plan: Plan, hosts: list[Installation], err: bool) -> None:
    for host in hosts:
        say(f"{styled(host, bold=True)}  {styled(host.program, dim=True)}", err)
    last = ""
    for step in plan.steps:
        if step.summary != last:
            say(f"- {printable(last := step.summary)}", err)
        say(f"    {styled(step.path, dim=True)}", err)
    for reason in plan.refused:
        complain({"message": reason})
