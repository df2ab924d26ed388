"""Our host code with pyzmq and msgpack, in `hosts/<python>/<copy>/`. A copy never changes once it is made.

An open DCC goes on importing from the copy that it began on. So a refresh makes another, and switches one small file.
"""

import functools
import hashlib
import importlib.util
import json
import secrets
import shutil
import socket
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from dcc_bridges.setup import steps
from dcc_bridges.setup.inside import dcc_mcp_hook
from dcc_bridges.setup.inside.dcc_mcp_hook import CURRENT, USERS
from dcc_bridges.setup.places import by_system, hosts_dir
from dcc_bus.errors import BusError
from dcc_nodes import host

PACKAGES = (*host.PACKAGES, "dcc_mcp_maya")
WHEELS = ["pyzmq>=26.2", "msgpack>=1.0.5"]


def _files_in(folder: Path) -> dict[str, bytes]:
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    kept = (path for path in paths if {"__pycache__", USERS, ".DS_Store"}.isdisjoint(path.parts))
    return {path.as_posix(): (folder / path).read_bytes() for path in kept}


@functools.cache
def our_files() -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for package in PACKAGES:
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            raise BusError("not-found", f"The package {package} is missing. Install dcc-mcp-bus again.")
        files |= {f"{package}/{name}": content for name, content in _files_in(Path(spec.origin).parent).items()}
    return files


def _digest(files: dict[str, bytes]) -> str:
    listing = sorted((name, hashlib.sha256(content).hexdigest()) for name, content in files.items())
    return hashlib.sha256(json.dumps([WHEELS, listing]).encode()).hexdigest()


def _current(place: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((place / CURRENT).read_bytes())
        return {key: str(record[key]) for key in ("folder", "source", "contents")}
    return {}


def install(python: str, find_links: str | None = None) -> steps.Step | None:
    """None if the folder is whole, and holds the code that is running now."""
    place = hosts_dir() / python
    current, source = _current(place), _digest(our_files())
    if current.get("source") == source and current["contents"] == _digest(_files_in(place / current["folder"])):
        return None

    def apply(rollback: ExitStack) -> None:
        copy = place / f"copy-{secrets.token_hex(4)}"
        steps.make_folder(copy / USERS, rollback)
        rollback.callback(shutil.rmtree, copy, ignore_errors=True)
        _unpack_wheels(python, find_links, copy)
        for name, content in our_files().items():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes(content)
        record = {"folder": copy.name, "source": source, "contents": _digest(_files_in(copy))}
        steps.write(place / CURRENT, json.dumps(record, indent=2).encode(), rollback)

    origin = find_links or "your package index"
    summary = f"{'Refresh' if current else 'Make'} the private folder for Python {python}, with wheels from {origin}"
    return steps.Step(summary, place, apply)


def install_loader() -> steps.Step | None:
    source = Path(dcc_mcp_hook.__file__)
    return steps.edit("Write the module that the hooks call", hosts_dir() / source.name, lambda _: source.read_bytes())


def _unpack_wheels(python: str, find_links: str | None, copy: Path) -> None:
    import zipfile  # `doctor` only compares, and so need not wait for these.

    from dcc_skills.marketplace import pack_wheel

    version, _, machine = python.partition("-")
    options = ["--python-version", version, *(["--no-index", "--find-links", find_links] if find_links else [])]
    if machine != dcc_mcp_hook.python_tag().partition("-")[2]:
        options += ["--platform", by_system("manylinux2014_", "win_", "macosx_11_0_") + machine]
    with TemporaryDirectory() as downloads:
        for wheel in pack_wheel.fetch(WHEELS, Path(downloads), options):
            try:
                with zipfile.ZipFile(wheel) as archive:
                    archive.extractall(copy)
            except zipfile.BadZipFile as error:
                raise BusError("invalid-params", f"{wheel.name} is damaged: {error}.") from None


def uninstall() -> list[steps.Step | None]:
    """These steps take the folders out of use, and `sweep` deletes them."""
    files = {
        record: f"the private folder for Python {record.parent.name}" for record in hosts_dir().glob(f"*/{CURRENT}")
    }
    files[hosts_dir() / Path(dcc_mcp_hook.__file__).name] = "the module that the hooks call"
    return [steps.edit(f"Remove {what}", path, lambda _: None) for path, what in files.items()]


def sweep() -> list[Path]:
    """Delete the copies that are neither current nor in use. Return those that only an open DCC keeps."""
    held = []
    for copy in sorted(hosts_dir().glob("*/copy-*")):
        if copy.name == _current(copy.parent).get("folder"):
            continue
        if any(_may_be_alive(user.name) for user in copy.glob(f"{USERS}/*")):
            held.append(copy)
        else:
            shutil.rmtree(copy, ignore_errors=True)
            steps.remove_if_empty(copy.parent)
    shutil.rmtree(hosts_dir() / "__pycache__", ignore_errors=True)
    steps.remove_if_empty(hosts_dir())
    return held


def _may_be_alive(user: str) -> bool:
    import psutil

    pid, _, machine = user.partition("@")
    return pid.isdecimal() and (machine != socket.gethostname() or psutil.pid_exists(int(pid)))
