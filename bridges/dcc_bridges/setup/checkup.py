"""Looks for what would keep a DCC or a client from connecting. It starts no service and changes nothing."""

import os
import socket
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dcc_bridges.setup import clients, dccs, hooks, plans, private_folder, steps
from dcc_bridges.setup.dccs import Installation
from dcc_bridges.setup.places import hosts_dir
from dcc_bridges.updates import staged
from dcc_bridges.web.client import GatewayClient
from dcc_bus import __version__, launch
from dcc_bus.errors import BusError
from dcc_bus.home import home_dir, read_record

SETUP = "Run `dcc-mcp-cli setup`."
RESTART = "Run `dcc-mcp-cli gateway daemon restart`."
_PEER_PLUG_INS = ("addons/dcc_mcp_blender*", "../extensions/*/dcc_mcp_blender*", "dcc_mcp_maya*.mod")
_PEER_RECORD = "dcc_mcp_core-*-info"
_IMPORT_PROBE = """
import glob, os
imports = answer["imports"] = {{}}
imports["peer"] = [found for folder in sys.path for found in glob.glob(os.path.join(folder, {peer!a}))]
try:
    imports["folder"] = str(runpy.run_path({loader!a})["private_folder"]())
    sys.path.insert(0, imports["folder"])
    import zmq, msgpack, dcc_nodes.host.attach, dcc_mcp_core
    imports["version"] = dcc_mcp_core.__version__
except Exception as error:
    imports["error"] = repr(error)
"""


class Finding(NamedTuple):
    level: Literal["ok", "note", "problem"]
    subject: str
    message: str
    cure: str = ""


def examine(named: list[tuple[str, Path]], port: int, more: Iterable[Finding] = ()) -> dict[str, Any]:
    """`named` holds DCCs to probe besides those that were set up. Each is started once, and no other is."""
    findings = [*_environment(), *_workflow_files()]
    try:
        hosts = plans.installed()
    except BusError as error:
        hosts = []
        findings.append(Finding("problem", "DCCs", error.message, SETUP))
    set_up = [(host.dcc, Path(host.program)) for host in hosts]
    with ThreadPoolExecutor(4) as pool:  # The other checks are made while the DCCs start.
        running = [pool.submit(_probe, *target, target in set_up) for target in dict.fromkeys(set_up + named)]
        daemon = _daemon_status()
        findings += _daemon(daemon, port, bool(hosts))
        findings += [*_updates(), *(_open_hosts() if daemon.get("healthy") else ())]
        files = {host: list(_files(host)) for host in hosts}
        others = list(_not_set_up(set_up))
        others += [_client(name, client) for name, client in clients.known().items() if client.is_installed()]
    probes = [each.result() for each in running]
    findings += [finding for row, _ in probes for finding in _imports(row)]
    for host in filter(None, (host for _, host in probes)):
        changed = f"{host.program} has another version or settings folder now."
        findings += files.get(host, [Finding("problem", dccs.facts(host.dcc).title, changed, SETUP)])
    findings += [*others, *more]
    return {
        "status": "degraded" if any(finding.level == "problem" for finding in findings) else "ok",
        "version": __version__,
        "home": str(home_dir()),
        "daemon": daemon,
        "adapter_imports": [row for row, _ in probes],
        "findings": [finding._asdict() for finding in dict.fromkeys(findings)],
    }


def _probe(dcc: str, program: Path, is_set_up: bool) -> tuple[dict[str, Any], Installation | None]:
    """Import the host code in a DCC's own Python, as its hook would. One that was set up also tells what it is now."""
    row: dict[str, Any] = {"dcc_type": dcc, "program": str(program)}
    code = _IMPORT_PROBE.format(loader=str(hosts_dir() / "dcc_mcp_hook.py"), peer=_PEER_RECORD)
    try:
        answer = dccs.ask(dcc, program, dccs.facts(dcc).question + code if is_set_up else code)
        host = dccs.installation(dcc, program, answer) if is_set_up else None
    except BusError as error:
        reason = "probe_failed" if program.exists() else "no_interpreter"
        return row | {"status": "unavailable", "reason": reason, "error": error.message}, None
    row |= {"python": answer["python"], **answer.get("imports", {})}
    if "version" in row:
        return row | {"status": "ok" if row["version"] == __version__ else "version_mismatch"}, host
    return row | {"status": "unimportable" if "folder" in row else "missing"}, host


def _environment() -> Iterator[Finding]:
    for record in (found for folder in sys.path for found in Path(folder).glob(_PEER_RECORD)):
        version = record.stem.split("-")[1]
        message = f"dcc-mcp-core {version} is installed here too, and both provide the package dcc_mcp_core."
        yield Finding("problem", "This Python", message, "Uninstall both, then install only dcc-mcp-bus.")
    try:
        yield Finding("ok", "Server", f"{clients.server_path()}, version {__version__}.")
    except BusError as error:
        yield Finding("problem", "Server", error.message, "Install dcc-mcp-bus again.")


def _workflow_files() -> Iterator[Finding]:
    folder, size = home_dir() / "daemon" / "workflow-files", 0
    for file in folder.glob("*/*/*"):
        with suppress(OSError):
            size += file.stat().st_size
    if size:
        message = f"The files that steps handed over take {size / 2**20:,.0f} MiB, in {folder}."
        yield Finding("note", "Workflows", message, "Delete the folders of ended runs that no scene links to.")


def _daemon_status() -> dict[str, Any]:
    if not launch.running_endpoint():
        return {"running": False}
    from dcc_bridges.daemon import control

    return control.status()


def _daemon(status: dict[str, Any], port: int, has_hosts: bool) -> Iterator[Finding]:
    if not status["running"]:
        try:
            socket.create_server(("127.0.0.1", port)).close()
            yield Finding("ok", "Daemon", "It is not running. A DCC or a client starts it when needed.")
        except OSError as error:
            cure = (
                "Stop the program that has it, such as dcc-mcp-core's gateway, or set DCC_MCP_GATEWAY_PORT for setup."
            )
            yield Finding("problem", "Daemon", f"It cannot have port {port}: {os.strerror(error.errno or 0)}.", cure)
    elif not status["healthy"]:
        yield Finding("problem", "Daemon", f"It is not healthy. {status['error'].get('message')}", RESTART)
    elif status["version"] != __version__:
        yield Finding("problem", "Daemon", f"It is version {status['version']}, and this is {__version__}.", RESTART)
    else:
        yield Finding("ok", "Daemon", f"It serves {status['url']}.")
    python = read_record(launch.LAUNCH).get("python", "")
    if has_hosts and not os.path.exists(python):
        yield Finding("problem", "Daemon", f"A DCC cannot start it: {python or 'its Python'} is missing.", SETUP)


def _updates() -> Iterator[Finding]:
    installed, releases = staged.read()
    if staged.running_folder():
        yield Finding("ok", "Updates", f"{__version__} is in use in place of the installed {installed}.")
    for release in releases:
        if reason := staged.failure(release):
            cure = "`dcc-mcp-cli update apply --yes` fetches and tries it again."
            yield Finding("note", "Updates", f"{release['version']} is set aside: {reason}.", cure)


def _open_hosts() -> Iterator[Finding]:
    try:
        rows = GatewayClient.local(start=False).request("GET", "/v1/instances")["instances"]
    except BusError:  # It has just exited, for being idle.
        return
    for row in rows:
        if row.get("core_version") and launch.is_newer_than(row["core_version"]):
            message = f"{row['display_id']} is open with the older host code {row['core_version']}."
            yield Finding("note", dccs.facts(row["dcc_type"]).title, message, f"{SETUP} Restart it when it suits you.")


def _imports(row: dict[str, Any]) -> Iterator[Finding]:
    dcc, program = row["dcc_type"], row["program"]
    subject, install = (
        dccs.facts(dcc).title,
        f'Run `dcc-mcp-cli install --dcc-type {dcc} --dcc-path "{program}" --execute`.',
    )
    if row.get("reason") == "no_interpreter":
        cure = "If it was uninstalled, `dcc-mcp-cli setup --remove` and then `setup` clear its hook away."
        yield Finding("note", subject, f"{program} is gone.", cure)
    elif row["status"] == "unavailable":
        yield Finding("note", subject, row["error"], f"Name its Python with --adapter-python {dcc}=PATH.")
    elif row["status"] == "ok":
        yield Finding("ok", subject, f"Its Python {row['python']} imports the host code.")
    elif row["status"] == "version_mismatch":
        yield Finding("problem", subject, f"Its host code is {row['version']}, and this is {__version__}.", SETUP)
    elif row["status"] == "missing":
        yield Finding("problem", subject, f"There is no private folder for its Python {row['python']}.", install)
    else:
        yield Finding("problem", subject, f"Its Python cannot import the host code: {row['error']}", SETUP)
    for found in row.get("peer", ()):
        message = f"dcc-mcp-core is installed in its Python, at {found}. Whichever loads first keeps the other out."
        yield Finding("problem", subject, message, "Uninstall dcc-mcp-core and its adapter from that Python.")


def _not_set_up(set_up: list[tuple[str, Path]]) -> Iterator[Finding]:
    for dcc, known in dccs.DCCS.items():
        for program in dccs.find_programs(dcc):
            if (dcc, program) not in set_up:
                yield Finding("note", known.title, f"{program} is not set up.", SETUP)


def _files(host: Installation) -> Iterator[Finding]:
    subject = dccs.facts(host.dcc).title
    try:
        pending = [private_folder.install(host.python), private_folder.install_loader(), *hooks.install(host)]
    except BusError as error:
        pending = []
        yield Finding("problem", subject, error.message, f"Mend that. {SETUP}")
    for step in filter(None, pending):
        if step.path.suffix == ".off":
            yield Finding("note", subject, f"The add-on is disabled in {host}.", "Enable DCC MCP in its preferences.")
        else:
            state = "is outdated or was changed" if step.path.exists() else "is missing"
            yield Finding("problem", subject, f"{step.path} {state}.", SETUP)
    for pattern in _PEER_PLUG_INS if host.folder else ():
        for found in Path(host.folder).glob(pattern):
            message = f"dcc-mcp-core's plug-in is installed too, at {found}."
            yield Finding("problem", subject, message, "Remove it: the two cannot run together.")


def _client(name: str, client: clients.Client) -> Finding:
    cure = f"Run `dcc-mcp-cli setup --client {name}`."
    try:
        entry = client.entry_in(steps.read(client.file))
    except (BusError, OSError, ValueError) as error:
        return Finding("problem", client.title, f"{client.file} cannot be read: {error}.", f"Mend it. {cure}")
    if entry is None and name in plans.connected_clients():
        cure = f"Quit {client.title}. {cure} If you took it out yourself, add `--remove`."
        return Finding("problem", client.title, f"{client.file} no longer lists {clients.ENTRY}.", cure)
    if entry is None:
        return Finding("note", client.title, f"{client.file} does not list {clients.ENTRY}.", cure)
    if not clients.is_ours(entry):
        return Finding("note", client.title, f"Its {clients.ENTRY} is another server.", f"Rename that. {cure}")
    command, home = entry["command"], entry.get("env", {}).get("DCC_MCP_HOME") or "~/.dcc-mcp"
    if not (os.path.isabs(command) and os.path.isfile(command)):
        return Finding("problem", client.title, f"It runs {command}, which is not the full path of a file.", cure)
    if Path(str(home)).expanduser() != home_dir():
        return Finding("problem", client.title, f"It uses {home}, and will not see the DCCs of {home_dir()}.", cure)
    if not os.path.samefile(command, clients.server_path()):
        return Finding("note", client.title, f"It runs another installation, {command}.", cure)
    return Finding("ok", client.title, f"{client.file} lists {clients.ENTRY}.")
