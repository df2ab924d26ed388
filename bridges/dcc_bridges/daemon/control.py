"""Starting, stopping and inspecting the detached daemon, for an operator."""

from __future__ import annotations

import math
import sys
import time
from contextlib import suppress
from typing import Any

from dcc_bridges.daemon import logs, settings
from dcc_bridges.web.client import GatewayClient
from dcc_bus import __version__, launch
from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir, read_record, write_private
from dcc_bus.urls import masked

STOP_TIMEOUT_SECS = 10
EXPLAIN_AFTER_SECS = 5


def status() -> dict[str, Any]:
    endpoint = launch.running_endpoint()
    report: dict[str, Any] = {"running": bool(endpoint), "healthy": False, "cli_version": __version__}
    if endpoint:
        url = endpoint["url"]
        report |= {"pid": endpoint["pid"], "version": endpoint["version"], "url": url, "mcp_url": f"{url}/mcp"}
        try:
            health = GatewayClient(url, endpoint["token"]).request("GET", "/v1/healthz")
        except BusError as error:
            health = {"ok": False, "error": error.to_dict()}
        report |= {"healthy": health["ok"], **({} if health["ok"] else {"error": health["error"]})}
    recorded = read_record(launch.LAUNCH).get("settings", {})
    defaults = settings.Settings()
    changed = {name: value for name, value in recorded.items() if value != getattr(defaults, name, value)}
    if "update_manifest_url" in changed:  # People paste this report, and `doctor`'s, into bug reports.
        changed["update_manifest_url"] = masked(changed["update_manifest_url"])
    logging = settings.Settings(**{name: changed[name] for name in ("log_dir", "log_file_prefix") if name in changed})
    log = next((path for path, pid, _ in logs.files(logging) if pid == endpoint.get("pid")), logs.folder(logging))
    return report | {"settings": changed, "state_dir": str(daemon_dir()), "log": str(log)}


def start(chosen: dict[str, Any], replace: bool = False) -> dict[str, Any]:
    """Start a daemon with these settings. One that runs with others hands over to it, losing no call."""
    before = launch.running_endpoint()
    wanted = vars(settings.resolve(chosen))
    if before and not status()["healthy"]:
        stop()
        before = {}
    if (
        before
        and not replace
        and not launch.is_newer_than(before["version"])
        and wanted == read_record(launch.LAUNCH).get("settings")
    ):
        return status() | {"started": False}
    process = launch.spawn_daemon(wanted | {"replace": True})
    explain_at = time.monotonic() + EXPLAIN_AFTER_SECS if before else math.inf
    while launch.running_endpoint().get("epoch", before.get("epoch")) == before.get("epoch") or not _runs(wanted):
        if process.poll() is not None:
            if _runs(wanted) and not before:
                break  # Another start, with the same settings, won.
            raise launch.start_failure()
        if time.monotonic() > explain_at:
            explain_at = math.inf
            print("Waiting for the calls under way to end. `dcc-mcp-cli list` shows them.", file=sys.stderr)
        time.sleep(0.01)
    return status() | {"started": True}


def _runs(wanted: dict[str, Any]) -> bool:
    return bool(launch.running_endpoint()) and read_record(launch.LAUNCH).get("settings") == wanted


def stop() -> dict[str, Any]:
    """Stop the daemon. Hosts wait for the next one, and do not start it themselves."""
    endpoint = launch.running_endpoint()
    if not endpoint:
        return {"running": False, "stopped": False}
    deadline = time.monotonic() + STOP_TIMEOUT_SECS
    try:
        GatewayClient(endpoint["url"], endpoint["token"]).request("POST", "/v1/daemon/stop", {})
    except BusError:
        deadline = 0
    while launch.is_running() and read_record(launch.ENDPOINT).get("epoch", endpoint["epoch"]) == endpoint["epoch"]:
        if time.monotonic() > deadline:  # It is hung. It still holds the lock, so the pid is still its own.
            import psutil

            write_private(launch.STOPPED, "")
            with suppress(psutil.NoSuchProcess):
                psutil.Process(endpoint["pid"]).kill()
            deadline = float("inf")
        time.sleep(0.01)
    return {"running": False, "stopped": True, "pid": endpoint["pid"]}
