"""Leaves a Finding v1 file when a start fails. It needs no daemon, since that may be what failed."""

from __future__ import annotations

import hashlib
import json
import logging
import platform
import re
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterator

from dcc_bus import __version__
from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir, write_private

log = logging.getLogger(__name__)

ADAPTER = "dcc-mcp-bus"
FOLDER = "findings"  # In the daemon's folder, which only the owner can read.
MAX_FILES = 200
MAX_TEXT_CHARS = 4096
EXCLUSIONS = (
    "raw_payloads_excluded",
    "prompts_excluded",
    "scripts_excluded",
    "auth_material_excluded",
    "local_urls_excluded",
    "absolute_paths_excluded",
    "private_identifiers_excluded",
)


def fingerprint(repository: str, phase: str, subject: str, host_version: str) -> str:
    """`repository` is `owner/name`, and `subject` the tool's slug or else the error's kind."""
    major = re.search("[0-9]+", host_version)
    parts = ("finding-v1", repository.lower(), phase, subject.lower(), major.group() if major else "unknown")
    return "sha256:" + hashlib.sha256("\n".join(parts).encode()).hexdigest()


def files() -> list[Path]:
    """Return the findings, oldest first."""
    dated = []
    for path in (daemon_dir() / FOLDER).glob("*.json"):
        with suppress(OSError):  # Another process may be dropping it.
            dated.append((path.stat().st_mtime_ns, path))
    return [path for _, path in sorted(dated)]


def failed_start(dcc: object, host_version: object, step: str, error: Exception) -> None:
    """A failure to write is only logged: the caller has a better error to show."""
    kind = str(getattr(error, "kind", None) or type(error).__name__)
    said = error.message if isinstance(error, BusError) else str(error)
    version = _text(host_version)[:100]
    finding = {
        "schema_version": 1,
        # Who owns it is known only once it is routed.
        "fingerprint": fingerprint("", "startup", kind, version),
        "dcc_type": _text(dcc)[:100],
        "adapter": ADAPTER,
        "adapter_version": __version__,
        "core_version": __version__,
        "host_version": version,
        "os": platform.system().lower() or "unknown",
        "phase": "startup",
        "severity": "blocker",
        "intent": "Start the application's connection to the bus.",
        "observed": _text(said or kind)[:MAX_TEXT_CHARS],
        "expected": "It joins the bus and offers its tools.",
        "repro": {"steps": [step]},
        "evidence": {"error_kind": kind},
        "redaction_status": dict(
            dict.fromkeys(EXCLUSIONS, False), mode="needs-review", redaction_markers_detected=False
        ),
    }
    # The same failure again only renews its file, which its reviewer may have edited.
    name = f"{FOLDER}/{uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(dict(finding, repro=None)))}.json"
    try:
        (daemon_dir() / FOLDER).mkdir(exist_ok=True)
        if (daemon_dir() / name).exists():
            (daemon_dir() / name).touch()
        else:
            write_private(name, json.dumps(finding, indent=2))
        for old in files()[:-MAX_FILES]:
            old.unlink()
    except OSError as problem:
        log.debug("The finding was not kept: %s", problem)


@contextmanager
def reporting(step: str, dcc: object, host_version: object = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        failed_start(dcc, host_version, step, error)
        raise


def _text(value: object) -> str:
    """A file's name that is not UTF-8 leaves surrogates in a message, which JSON readers refuse."""
    return str(value or "").strip().encode(errors="backslashreplace").decode() or "unknown"
