"""What setting up and removing consist of, and the list of the DCCs that were set up."""

import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from sys import executable

from dcc_bridges.daemon import settings
from dcc_bridges.setup import dccs, hooks, launch_plan, private_folder, steps
from dcc_bridges.setup.clients import Client
from dcc_bridges.setup.dccs import Installation
from dcc_bridges.setup.places import hosts_dir
from dcc_bridges.setup.steps import Plan, Step
from dcc_bus import __version__, launch
from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir, home_dir, read_record


def _receipt() -> Path:
    return hosts_dir() / "installed.json"


def _listed(content: bytes | None) -> list[Installation]:
    try:
        return [Installation(**row) for row in json.loads(content or b"[]")]
    except (ValueError, TypeError):
        raise BusError("io-error", f"{_receipt()} is damaged. Delete it, and run `dcc-mcp-cli setup`.") from None


def installed() -> list[Installation]:
    return _listed(steps.read(_receipt()))


def chosen_port() -> int:
    return settings.resolve(None).port


@contextmanager
def _or_refused(plan: Plan) -> Iterator[None]:
    try:
        yield
    except BusError as error:
        plan.refused.append(error.message)


def find(plan: Plan, earlier: list[Installation], only: str | None = None) -> list[Installation]:
    """The DCCs in their usual places, and those that were set up from elsewhere, as they are now."""
    usual = [(dcc, program) for dcc in dccs.DCCS for program in dccs.find_programs(dcc)]
    every = dict.fromkeys(usual + [(host.dcc, Path(host.program)) for host in earlier])
    candidates = [(dcc, program) for dcc, program in every if only in (None, dcc) and program.exists()]
    found = []
    with ThreadPoolExecutor(4) as pool:
        for asked in [pool.submit(dccs.inspect, *candidate) for candidate in candidates]:
            with _or_refused(plan):
                found.append(asked.result())
    return found


def add_hosts(plan: Plan, hosts: list[Installation], find_links: str | None) -> None:
    """A hook comes after all that it needs, in case its DCC opens meanwhile."""
    hook_steps, accepted = [], []
    for host in hosts:
        with _or_refused(plan):
            hook_steps += list(hooks.install(host))
            accepted.append(host)
    if not accepted:
        return

    def list_them(content: bytes | None) -> bytes:
        return json.dumps([asdict(host) for host in dict.fromkeys(_listed(content) + accepted)], indent=2).encode()

    for python in dict.fromkeys(host.python for host in accepted):
        plan.add(private_folder.install(python, find_links))
    plan.add(private_folder.install_loader(), _record_daemon())
    plan.add(steps.edit("List the DCCs that are set up", _receipt(), list_them))
    with _or_refused(plan):
        plan.add(launch_plan.step(accepted))
    plan.add(*hook_steps)


def _record_daemon() -> Step | None:
    """The recorded policy stays. So does the port of a daemon that runs."""
    path, record = home_dir() / "daemon" / launch.LAUNCH, read_record(launch.LAUNCH)
    port = {} if launch.running_endpoint() else {"port": chosen_port()}
    before = {"port": settings.Settings.port} | record.get("settings", {})
    if (record.get("python"), record.get("version"), before) == (executable, __version__, before | port):
        return None

    def apply(rollback: ExitStack) -> None:
        daemon_dir()  # It is to be private, so `steps` must not make it.
        kept = read_record(launch.LAUNCH).get("settings", {})
        steps.write(path, steps.read(path), rollback)  # So that a rollback restores it.
        launch.record_launch(kept | port)

    return Step(f"Have DCCs start the daemon with {executable}", path, apply)


def add_clients(plan: Plan, clients: Iterable[Client], remove: bool = False) -> None:
    for client in clients:
        with _or_refused(plan):
            plan.add(client.disconnect() if remove else client.connect(chosen_port()))


def _clients_receipt() -> Path:
    return home_dir() / "clients.txt"


def connected_clients() -> set[str]:
    """Those that had our entry when they were last set up. A client can drop it later."""
    return set((steps.read(_clients_receipt()) or b"").decode(errors="replace").split())


def note_clients(clients: dict[str, Client], remove: bool) -> None:
    before, connected = connected_clients(), {name for name, client in clients.items() if client.is_connected()}
    after = (before - set(clients) if remove else before) | connected
    if after != before:
        with ExitStack() as rollback:
            steps.write(_clients_receipt(), "\n".join(sorted(after)).encode() or None, rollback)
            rollback.pop_all()


def remove_hosts(plan: Plan, hosts: list[Installation]) -> None:
    """A hook that cannot be removed keeps its place in the list, for the next attempt."""
    left = list(hosts)
    for host in hosts:
        with _or_refused(plan):
            plan.add(*hooks.uninstall(host))
            left.remove(host)
    with _or_refused(plan):
        plan.add(launch_plan.step(hosts, remove=True))
    plan.add(*private_folder.uninstall())
    listing = json.dumps(list(map(asdict, left)), indent=2).encode() if left else None
    plan.add(steps.edit("Forget the DCCs that were set up", _receipt(), lambda _: listing))


def execute(plan: Plan) -> list[Path]:
    """Return the outdated copies of the private folder that an open DCC still uses."""
    from filelock import FileLock

    if not plan.steps and not hosts_dir().exists():
        return []
    with FileLock(home_dir() / "setup.lock"):
        before = installed()
        plan.execute()
        for host in set(before) - set(installed()):
            hooks.sweep(host)
        return private_folder.sweep()
