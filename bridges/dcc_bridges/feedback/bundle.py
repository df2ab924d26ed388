"""`dcc-mcp.feedback-bundle.v1`. Beside the finding, it holds only numbers, versions and words from our own lists."""

import builtins
import os
import platform
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dcc_bridges.feedback import public
from dcc_bridges.feedback.public import Json
from dcc_bridges.setup import checkup, clients, dccs, plans, private_folder
from dcc_bridges.web.client import GatewayClient
from dcc_bus import __version__
from dcc_bus.errors import BusError
from dcc_nodes.gateway.services.finding import Finding, read_json
from dcc_nodes.supervisor import launches

MAX_REPORT_BYTES = 256 << 10
MAX_LOG_BYTES = 256 << 10

_ENDED = ("done", "unchanged", "disabled", "not-confirmed", "ok", "failed", "partial", "requires_restart")
_EXCEPTIONS = {name for name, it in vars(builtins).items() if isinstance(it, type) and issubclass(it, BaseException)}
_SIGNS = ("BusError", "ZMQError", "Segmentation fault", "Fatal Python error", "Cannot join the bus", "did not start")
_ERROR = re.compile(rf"\b(?:{'|'.join([*sorted(_EXCEPTIONS), *_SIGNS])})\b")
_FRAME = re.compile(r'[\\/](dcc_[a-z_]+(?:[\\/][a-z_]+){1,3})\.py", line (\d{1,4})\b')
_CALL_FACTS = ("tool", "via", "status", "error_kind", "exception", "started", "steps", "argument_types", "spans_ms")


def build(
    finding: Finding,
    gateway: Callable[[], GatewayClient],
    install_report: Path | None,
    dcc_pid: int | None,
    log_dir: Path | None,
    error_lines: int,
) -> Json:
    shown = public.view(finding)
    components = {
        "install_report": _install_report(finding, install_report),
        "host_errors": _host_errors(dcc_pid, log_dir, error_lines),
        "issue_report": _issue_report(finding.evidence.request_id, gateway),
        "doctor": _doctor(),
        "version_matrix": _included(
            **{
                name: shown[name] for name in ("dcc_type", "host_version", "adapter", "adapter_version", "core_version")
            },
            cli_version=__version__,
            python=platform.python_version(),
            os=platform.system().lower(),
            machine=platform.machine(),
        ),
    }
    return {
        "schema_version": "dcc-mcp.feedback-bundle.v1",
        "privacy_mode": "public-safe",
        "complete": all(each["status"] != "unavailable" for each in components.values()),
        "finding": shown,
        "components": components,
    }


def _included(**data: Any) -> Json:
    return {"status": "included", "data": data}


def _unavailable(reason: str) -> Json:
    return {"status": "unavailable", "reason": reason}


def _one_of(words: Collection[Any], value: Any) -> Any:
    return next((word for word in words if word == value), "other")


def _version(value: Any) -> str | None:
    found = re.match(r"\d{1,4}(?:\.\d{1,4}){1,2}", str(value), re.ASCII)
    return found and found[0]


def _install_report(finding: Finding, path: Path | None) -> Json:
    if path is None:
        return _unavailable("No --install-report was given.")

    def refusal(reason: str) -> BusError:
        return BusError("invalid-feedback", f"{path} cannot go with this finding: {reason}.")

    if path.is_symlink():
        raise refusal("it is a link")
    report, _ = read_json(path, MAX_REPORT_BYTES)
    if not isinstance(report, dict) or report.get("status") not in _ENDED:
        raise refusal(f"its `status` is not that of an install which has ended ({', '.join(_ENDED)})")
    ours = report["adapter"].get("version") if isinstance(report.get("adapter"), dict) else None
    for field, otherwise in {"dcc_type": None, "adapter_version": ours, "core_version": ours}.items():
        if str(report.get(field, otherwise)).lower() != getattr(finding, field).lower():
            raise refusal(f"its `{field}` is not the finding's, {getattr(finding, field)}")
    counts = {name: len(report[name]) for name in ("steps", "hosts", "refused") if isinstance(report.get(name), list)}
    return _included(status=report["status"], **counts)


def _host_errors(pid: int | None, log_dir: Path | None, limit: int) -> Json:
    """A log's lines may hold anything, so none is copied. Only which errors they name, and where in our code."""
    if pid is None:
        return _unavailable("No --dcc-pid was given.")
    if log_dir:
        logs = [(path, 0) for path in log_dir.glob("*.log") if f".{pid}." in f".{path.name}"]
    else:
        logs = [
            (launches.log_path(launch.operation_id), run.log_offset)
            for launch in launches.every()
            for run in launch.runs
            if pid in (run.process.pid, run.host and run.host.pid)
        ]
    if len(logs) != 1:
        return _unavailable("Several logs are of that process." if logs else "No log is of that process.")
    [(path, start)] = logs
    if path.is_symlink() or not path.is_file():
        return _unavailable("Its log is not a regular file.")
    with path.open("rb") as log:
        log.seek(max(start, log.seek(0, os.SEEK_END) - MAX_LOG_BYTES))
        lines = log.read(MAX_LOG_BYTES).decode(errors="replace").splitlines()
    return _included(lines=list(filter(None, map(_known_part, lines)))[-limit:])


def _known_part(line: str) -> str | None:
    if frame := _FRAME.search(line):
        module = frame[1].replace("\\", "/")
        if f"{module}.py" in private_folder.our_files():
            return f"in {module.replace('/', '.')}, line {frame[2]}"
    found = _ERROR.search(line)
    return found and found[0]


def _issue_report(request_id: str | None, gateway: Callable[[], GatewayClient]) -> Json:
    if request_id is None:
        return {"status": "not_applicable"}
    try:
        report = gateway().request("GET", f"/v1/debug/issue-reports/{quote(request_id, safe='')}")
    except BusError as error:
        return _unavailable("The gateway has no such call." if error.kind == "not-found" else "No gateway answered.")
    summary = report.get("summary")
    if report.get("privacy_mode") != "public-safe" or not isinstance(summary, dict):
        return _unavailable("The gateway's report is not public-safe.")
    return _included(**{name: summary[name] for name in _CALL_FACTS if name in summary})


def _doctor() -> Json:
    try:
        report = checkup.examine([], plans.chosen_port())
    except (BusError, OSError):
        return _unavailable("`dcc-mcp-cli doctor` fails.")
    titles = [dcc.title for dcc in dccs.DCCS.values()] + [client.title for client in clients.known().values()]
    subjects, daemon = ["This Python", "Server", "Daemon", "DCCs", "Updates", *titles], report["daemon"]
    return _included(
        status=report["status"],
        daemon={
            "running": daemon["running"],
            "healthy": daemon.get("healthy"),
            "version": _version(daemon.get("version")),
        },
        adapter_imports=[
            {
                "dcc_type": _one_of(dccs.DCCS, row["dcc_type"]),
                "status": row["status"],
                "version": _version(row.get("version")),
            }
            for row in report["adapter_imports"]
        ],
        findings=[
            {"level": each["level"], "subject": _one_of(subjects, each["subject"])} for each in report["findings"]
        ],
    )
