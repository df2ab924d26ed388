"""Finding v1: a bug report that a program can route and tell from its duplicates. Unknown fields are dropped."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from dcc_bus import files
from dcc_bus.errors import BusError
from dcc_nodes.host import findings
from dcc_skills.document import unique_keys

MAX_FILE_BYTES = 2 << 20

Label = Annotated[str, Meta(min_length=1, max_length=256)]
Text = Annotated[str, Meta(min_length=1, max_length=findings.MAX_TEXT_CHARS)]
Lines = Annotated[list[Text], Meta(min_length=1, max_length=64)]


class Repro(Struct, omit_defaults=True):
    argv: Lines | None = None
    steps: Lines | None = None

    def __post_init__(self) -> None:
        if (self.argv is None) == (self.steps is None):
            raise ValueError("Expected exactly one of `argv` and `steps`")


class Evidence(Struct, omit_defaults=True):
    request_id: Label | None = None
    job_id: Label | None = None
    instance_id: Label | None = None
    error_kind: Label | None = None
    run_id: Label | None = None


class Redaction(Struct):
    mode: Literal["needs-review", "public-safe", "raw-local-evidence"]
    redaction_markers_detected: bool
    raw_payloads_excluded: bool = False
    prompts_excluded: bool = False
    scripts_excluded: bool = False
    auth_material_excluded: bool = False
    local_urls_excluded: bool = False
    absolute_paths_excluded: bool = False
    private_identifiers_excluded: bool = False


class Finding(Struct, kw_only=True, omit_defaults=True):
    schema_version: Literal[1]
    fingerprint: Annotated[str, Meta(pattern=r"^sha256:[0-9a-f]{64}\Z")]
    dcc_type: Label
    adapter: Label
    adapter_version: Label
    core_version: Label
    host_version: Label
    os: Label
    phase: Literal["install", "startup", "dispatch", "skill", "other"]
    severity: Literal["blocker", "degraded", "workaround_found", "suggestion"]
    tool_slug: Label | None = None
    intent: Text
    observed: Text
    expected: Text
    repro: Repro
    evidence: Evidence
    redaction_status: Redaction

    def __post_init__(self) -> None:
        if not self.subject:
            raise ValueError("Expected `tool_slug` or `evidence.error_kind`, which the fingerprint needs")

    @property
    def subject(self) -> str:
        return self.tool_slug or self.evidence.error_kind or ""

    def fingerprint_in(self, repository: str) -> str:
        return findings.fingerprint(repository, self.phase, self.subject, self.host_version)


def read_json(path: Path, max_bytes: int) -> tuple[Any, bytes]:
    """Return a regular file's value and its bytes."""
    try:
        content = files.read(path, max_bytes)
        value = json.loads(content, object_pairs_hook=unique_keys)  # It reads a BOM, and PowerShell's UTF-16.
        msgspec.json.encode(value)  # Refuses half a surrogate pair.
    except FileNotFoundError:
        raise BusError("not-found", f"There is no file {path}.") from None
    except (ValueError, RecursionError) as error:
        raise BusError("invalid-feedback", f"{path} cannot be read as JSON: {error}.") from None
    return value, content


def read(path: Path) -> tuple[Finding, bytes]:
    value, content = read_json(path, MAX_FILE_BYTES)
    try:
        return msgspec.convert(value, Finding), content
    except msgspec.ValidationError as error:
        raise BusError("invalid-feedback", f"{path} is not a Finding v1: {str(error)[:300]}.") from None
