"""Puts a new version beside the installed one, which is never written to. One rename makes it the next to start."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from filelock import FileLock, Timeout
from packaging.utils import canonicalize_name
from packaging.version import Version

from dcc_bridges.updates import components, manifest, pip, staged
from dcc_bridges.updates.manifest import PACKAGE, Offer
from dcc_bridges.updates.staged import Release
from dcc_bus import files, launch
from dcc_bus.errors import BusError
from dcc_skills.marketplace import pack_archive

MAX_WHEEL_BYTES = 128 << 20
LOCK_TIMEOUT_SECS = 900
TRIAL_TIMEOUT_SECS = 120

# `can_run_daemon` knows a full installation by its command's name, wherever pip has put the command.
_TRIAL = (
    "import runpy, site, sys; site.addsitedir(sys.argv.pop()); sys.argv[0] = 'dcc-mcp-cli'; "
    "runpy.run_module('dcc_bridges.updates.trial', run_name='__main__')"
)


def next_version() -> str:
    return next((release["version"] for release in staged.usable()), staged.read()[0])


def stage(offer: Offer, tell: Callable[[str], None]) -> None:
    """Do nothing if that version, or a later one, is the next to start already."""
    pip.check_allowed()
    with _locked() as place:
        if Version(offer.version) <= Version(next_version()):
            return
        folder = place / f"release-{secrets.token_hex(4)}"
        (folder / staged.USERS).mkdir(parents=True)
        with TemporaryDirectory(dir=folder) as scratch:
            wheel = Path(scratch, f"dcc_mcp_bus-{Version(offer.version)}-py3-none-any.whl")
            tell(f"Downloading {offer.version}")
            with wheel.open("wb") as file:
                manifest.copy(offer.url, file, MAX_WHEEL_BYTES)
            with pack_archive.opened(wheel, f"The wheel of {offer.version}", offer.sha256):  # Checks it, and each path.
                tell("Installing it beside this version")
            _install(wheel, offer, folder / staged.SITE)
        contents = staged.digest(folder / staged.SITE)
        tell("Trying it")
        _try(folder / staged.SITE, offer.version)
        release = {"folder": folder.name, "version": offer.version, "sha256": offer.sha256, "contents": contents}
        _write([release, *staged.usable()[:1]])


def roll_back() -> None:
    with _locked():
        releases = staged.usable()
        if not releases:
            raise BusError("not-found", "No update is in use or staged. pip changes the installed version.")
        _write(releases[1:])


@contextmanager
def _locked() -> Iterator[Path]:
    place = staged.place()
    place.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(place / "lock").acquire(LOCK_TIMEOUT_SECS)
    except Timeout:
        raise BusError("timeout", f"Another update has been under way for {LOCK_TIMEOUT_SECS} s.") from None
    with lock:
        try:
            yield place
        finally:
            _sweep(place)


def _install(wheel: Path, offer: Offer, site: Path) -> None:
    """pip works out what the installation lacks for this wheel. Only that goes beside it, each with its digest."""
    version, listing = offer.version, wheel.with_name("listing.txt")
    extras = [name for name in components.names() if components.status(name)["status"] == "installed"]
    wanted = f"{wheel}[{','.join(extras)}]" if extras else str(wheel)
    listing.write_text("\n".join(offer.dependencies))
    report = json.loads(pip.install(f"resolve {version}", "--dry-run", "--report=-", f"--constraint={listing}", wanted))
    needed = {canonicalize_name(each["metadata"]["name"]): each["metadata"]["version"] for each in report["install"]}
    if Version(needed.pop(canonicalize_name(PACKAGE), "0")) != Version(version):
        raise BusError("invalid-manifest", f"The wheel at the manifest's `url` is not {PACKAGE} {version}.")
    listed = {canonicalize_name(pin.partition("==")[0]): digests for pin, digests in offer.dependencies.items()}
    if unlisted := [f"{name}=={pinned}" for name, pinned in needed.items() if name not in listed]:
        cure = "The manifest's `dependencies` must give each with its wheels' SHA-256."
        raise BusError("invalid-manifest", f"{version} needs {', '.join(unlisted)} here. {cure}")
    digests = {f"{name}=={pinned}": listed[name] for name, pinned in needed.items()} | {wheel.as_uri(): [offer.sha256]}
    lines = [name + "".join(f" --hash=sha256:{each.lower()}" for each in digests[name]) for name in digests]
    listing.write_text("\n".join(lines))
    pip.install(f"install {version}", "--no-deps", "--no-user", f"--target={site}", f"--requirement={listing}")


def _try(site: Path, version: str) -> None:
    with TemporaryDirectory(prefix="dcc-", ignore_cleanup_errors=True) as home:
        kept = (name for name in os.environ if launch.INHERITED.fullmatch(name) and not name.startswith("DCC_MCP_"))
        environment = {name: os.environ[name] for name in kept}
        environment |= {"DCC_MCP_HOME": home, "DCC_MCP_GATEWAY_PORT": "0", "PYTHONUTF8": "1"}
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
        command = [sys.executable, "-P", "-c", _TRIAL, str(site)]
        try:
            done = subprocess.run(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=TRIAL_TIMEOUT_SECS,
            )
        except subprocess.TimeoutExpired:
            problem = f"It did not start in {TRIAL_TIMEOUT_SECS} s."
        else:
            said = "".join(done.stdout.split()[-1:])
            if done.returncode == 0 and said and Version(said) == Version(version):
                return
            problem = done.stderr.strip()[-600:] or f"It exited with {done.returncode}, as version {said or 'unknown'}."
    raise BusError("update-failed", f"{version} fails to start here, so nothing was changed.\n{problem}")


def _write(releases: list[Release]) -> None:
    record = json.dumps({"base": staged.read()[0], "releases": releases}, indent=2)
    with files.replacing(staged.place() / staged.RECORD) as draft:
        files.create(draft, record.encode(), sync=True)


def _sweep(place: Path) -> None:
    """Delete what is neither recorded nor running, such as the remains of an update that was killed."""
    recorded = {release["folder"] for release in staged.read()[1]}
    for folder in place.glob("release-*"):
        users = (mark.name for mark in folder.glob(f"{staged.USERS}/*"))
        if folder.name not in recorded and not any(pid.isdecimal() and psutil.pid_exists(int(pid)) for pid in users):
            shutil.rmtree(folder, ignore_errors=True)
