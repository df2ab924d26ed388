"""Finding the daemon and starting it. Hosts do this too, so it needs only the standard library."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import IO, Any

from dcc_bus import __version__
from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir, home_dir, read_record, write_private

ENDPOINT = "endpoint.json"  # How to reach the running daemon.
LAUNCH = "launch.json"  # The interpreter and settings of the last daemon, from which the next one starts.
STOPPED = "stopped"  # Present after a deliberate stop, which hosts do not undo.
START_LOG = "start.log"
START_TIMEOUT_SECS = 20
NO = ("0", "false", "no", "off")

# A DCC sets variables, such as PYTHONHOME and LD_LIBRARY_PATH, that break any other Python.
INHERITED = re.compile(
    r"DCC_MCP_.*|LC_.*|XDG_.*|LANG|TZ|HOME|USER|LOGNAME|PATH|TMPDIR|TEMP|TMP"
    r"|SYSTEMROOT|USERPROFILE|USERNAME|APPDATA|LOCALAPPDATA|OTEL_EXPORTER_OTLP_.*|OTEL_SERVICE_NAME"
    r"|SYSTEMDRIVE|WINDIR|PROGRAMDATA|PROGRAMFILES|COMSPEC|PATHEXT|PROCESSOR_ARCHITECTURE"
)
# The way to other machines. A DCC's are not used: it may lack the proxy, or name certificates of its own.
_NETWORK = r"(?i:(HTTPS?|NO)_PROXY)|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE"

if sys.platform == "win32":
    import ctypes
    import msvcrt

    def start_detached(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
        """Also out of its starter's job object, whose members may be ended with it, as those of an SSH login are."""
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        try:
            return subprocess.Popen(command, creationflags=flags | subprocess.CREATE_BREAKAWAY_FROM_JOB, **options)
        except PermissionError:  # The job lets nobody out, and that is its owner's to decide.
            return subprocess.Popen(command, creationflags=flags, **options)

    def _lock(descriptor: int, shared: bool) -> None:
        """`msvcrt.locking` cannot share, so two who only look would each take the other for a daemon."""
        handle, overlapped = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor)), ctypes.create_string_buffer(32)
        flags = 1 if shared else 1 | 2  # LOCKFILE_FAIL_IMMEDIATELY, and LOCKFILE_EXCLUSIVE_LOCK.
        if not ctypes.windll.kernel32.LockFileEx(handle, flags, 0, 1, 0, overlapped):
            raise ctypes.WinError()

else:
    import fcntl

    def start_detached(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
        """No signal meant for its starter reaches it."""
        return subprocess.Popen(command, start_new_session=True, **options)

    def _lock(descriptor: int, shared: bool) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)


def is_set(variable: str) -> bool:
    """For a restriction: anything but a clear no turns it on."""
    return os.environ.get(variable, "").strip().lower() not in ("", *NO)


def take_lock(shared: bool = False) -> int | None:
    """Return a descriptor that holds the daemon's lock, or None if it is taken. It is freed if its holder dies."""
    descriptor = os.open(daemon_dir() / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        _lock(descriptor, shared)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor


def is_running() -> bool:
    if not (home_dir() / "daemon" / "lock").exists():  # Asking writes nothing.
        return False
    descriptor = take_lock(shared=True)
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None


def running_endpoint() -> dict[str, Any]:
    """Return the live daemon's endpoint, or nothing: after a crash, anyone might be listening on the old port."""
    return read_record(ENDPOINT) if is_running() else {}


def is_newer_than(version: str) -> bool:
    return _order(__version__) > _order(version)


def _order(version: str) -> tuple[Any, ...]:
    """The place of a version in PEP 440's normal form, such as 1.2rc1 before 1.2. A DCC has no `packaging`."""
    found = re.search(r"(\d+(?:\.\d+)*)(?:(a|b|rc)(\d+))?(?:\.post(\d+))?(?:\.dev(\d+))?", version[:100])
    if found is None:
        return ()
    release, phase, pre, post, dev = found.groups()
    numbers = [int(part) for part in re.sub(r"(\.0+)+$", "", release).split(".")]
    phase = phase or ("" if dev and not post else "z")  # A development release precedes even the alphas.
    return numbers, phase, int(pre or 0), int(post or -1), float(dev or "inf")


def can_run_daemon() -> bool:
    """Whether `sys.executable` is a Python with the full installation. In a DCC it is often the DCC itself."""
    import sysconfig

    script = Path(sysconfig.get_path("scripts"), "dcc-mcp-server" + (".exe" if sys.platform == "win32" else ""))
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    installed = script.exists() or Path(sys.argv[0] if sys.argv else "").stem in ("dcc-mcp-cli", "dcc-mcp-server")
    return sys.version_info >= (3, 11) and is_python and installed


def should_replace(endpoint: dict[str, Any]) -> bool:
    return is_newer_than(endpoint["version"]) and can_run_daemon()


def _network() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if re.fullmatch(_NETWORK, name)}


def record_launch(settings: dict[str, Any]) -> None:
    record = {"python": sys.executable, "pythonpath": os.environ.get("PYTHONPATH", ""), "version": __version__}
    write_private(LAUNCH, json.dumps({**record, "network": _network(), "settings": settings}, indent=2))


def spawn(
    module: str,
    arguments: list[str],
    cwd: Path,
    output: IO[bytes],
    variables: dict[str, str],
    here: bool = False,
    stdin: int = subprocess.DEVNULL,
) -> subprocess.Popen[bytes]:
    """Start a module of the full installation, detached. `here` prefers this interpreter to the recorded one."""
    record = read_record(LAUNCH)
    recorded = os.path.exists(record.get("python", ""))
    network = _network() if here or not recorded else record.get("network", {})
    if can_run_daemon() and (here or not recorded or is_newer_than(record["version"])):
        record = {"python": sys.executable, "pythonpath": os.environ.get("PYTHONPATH", "")}
    elif not recorded:
        raise BusError("not-ready", "No daemon has run here yet. Run `dcc-mcp-cli setup` once.")
    pythonpath = record["pythonpath"]
    if module == "dcc_bridges.daemon":  # It starts in the installed code, which chooses among the staged updates anew.
        staged = str(daemon_dir().parent / "updates") + os.sep
        pythonpath = os.pathsep.join(each for each in pythonpath.split(os.pathsep) if not each.startswith(staged))
        variables = {**network, **variables}
    environment = {name: value for name, value in os.environ.items() if INHERITED.fullmatch(name)}
    environment.update(variables, DCC_MCP_HOME=str(daemon_dir().parent), PYTHONPATH=pythonpath, PYTHONUTF8="1")
    command = [record["python"], "-P", "-m", module, *arguments]
    return start_detached(command, env=environment, cwd=cwd, stdin=stdin, stdout=output, stderr=output)


def spawn_daemon(settings: dict[str, Any] | None = None, port: int | None = None) -> subprocess.Popen[bytes]:
    """Start a daemon without waiting for it. If several start at once, the lock keeps one.

    `settings` are an operator's choices. Without them the start is on demand, and cannot loosen the recorded policy.
    """
    if settings is None and not is_running():
        from dcc_bus import enrolment

        cure = "To call tools, name it with --gateway. For a local one too, run `dcc-mcp-cli gateway daemon start`."
        enrolment.refuse_if_joined(f"no daemon starts here by itself. {cure}")
    arguments = [] if settings is None else [json.dumps(settings)]
    variables = {} if port is None else {"DCC_MCP_GATEWAY_PORT": str(port)}
    with open(daemon_dir() / START_LOG, "wb") as output:
        return spawn("dcc_bridges.daemon", arguments, daemon_dir(), output, variables, here=settings is not None)


def start_failure() -> BusError:
    output = (daemon_dir() / START_LOG).read_text(encoding="utf-8", errors="replace").strip()
    return BusError("not-ready", f"The daemon did not start. {output[-2000:]}")


def check_guards(endpoint: dict[str, Any], self_enforced: tuple[str, ...] = ()) -> None:
    """Refuse a daemon that lacks a restriction which this environment asks for, rather than ignore the request."""
    for name in endpoint.get("guards_off", ()):
        if name not in self_enforced and is_set(name):
            cure = "Run `dcc-mcp-cli gateway daemon restart` with it set, or unset it here."
            raise BusError("policy-denied", f"{name} is set, but the running daemon started without it. {cure}")


def daemon_url(self_enforced: tuple[str, ...], enrolled: dict[str, Any]) -> str:
    """Return the HTTP address of a host's daemon, first starting it if need be."""
    if enrolled:
        where = enrolled["addresses"][0]
        raise BusError("not-found", f"This host is on the bus at {where}. Ask that gateway's operator for its URL.")
    return str(ensure_daemon(self_enforced)["url"])


def ensure_daemon(self_enforced: tuple[str, ...] = (), port: int | None = None) -> dict[str, Any]:
    """Return the daemon's endpoint, first starting one if none runs (on `port`) or the one that runs is older."""
    deadline = time.monotonic() + START_TIMEOUT_SECS
    process = None
    while True:
        endpoint = running_endpoint()
        if endpoint:
            if process is None and should_replace(endpoint):
                spawn_daemon()  # The old one serves until the new one has taken over.
            check_guards(endpoint, self_enforced)
            return endpoint
        if process is not None and process.poll():
            raise start_failure()
        if (process is None or process.poll() is not None) and not is_running():
            process = spawn_daemon(None, port)
        if time.monotonic() > deadline:
            raise BusError("not-ready", f"The daemon did not start in {START_TIMEOUT_SECS} s. See {daemon_dir()}.")
        time.sleep(0.01)
