import hashlib
import json
import sys
from pathlib import Path

import pytest

from dcc_nodes.host.findings import EXCLUSIONS
from harness import Stack

FINDING = {
    "schema_version": 1,
    "fingerprint": "sha256:"
    + hashlib.sha256(b"finding-v1\nstudio/adapter\ndispatch\nmaya.rig_kit__mirror\n2026").hexdigest(),
    "dcc_type": "maya",
    "adapter": "studio-adapter",
    "adapter_version": "1.2.0",
    "core_version": "0.1.0",
    "host_version": "Maya 2026.1",
    "os": "linux",
    "phase": "dispatch",
    "severity": "blocker",
    "tool_slug": "maya.Rig_Kit__mirror",
    "intent": "Mirror the left arm.",
    "observed": "POST /v1/call gave a RuntimeError and/or no joints.",
    "expected": "Three joints, 1.5 units apart.",
    "repro": {"argv": ["dcc-mcp-cli", "call", "mirror"]},
    "evidence": {"error_kind": "tool-error"},
    "redaction_status": dict.fromkeys(EXCLUSIONS, True) | {"mode": "public-safe", "redaction_markers_detected": False},
}
ADAPTER = {"name": "studio-adapter", "description": "An adapter", "url": "https://github.com/Studio/Adapter.git"}


class Desk(Stack):
    """Its PATH holds nothing but the stand-in, so that no real `gh` can run."""

    def __init__(self):
        super().__init__()
        self.tracker, self.catalog, programs = (self.folder / name for name in ("gh.json", "catalog.json", "programs"))
        programs.mkdir()
        (programs / "python").symlink_to(sys.executable)  # A `#!` line cannot hold a space.
        (programs / "gh").write_text(f"#!{programs}/python -S\n{Path(__file__).with_name('gh.py').read_text()}")
        (programs / "gh").chmod(0o755)
        self.env |= {"PATH": str(programs), "GH_STATE": str(self.tracker), "GH_HOST": "other.invalid"}
        self.set_issues()
        self.set_catalog({})

    def fields(self, **changes):
        return {name: value for name, value in (FINDING | changes).items() if value is not None}

    def finding(self, **changes):
        path = self.folder / "finding.json"
        path.write_text(json.dumps(self.fields(**changes)))
        return path

    def set_catalog(self, *changes):
        self.catalog.write_text(json.dumps({"version": "1", "entries": [ADAPTER | each for each in changes]}))

    def set_issues(self, *issues, **behaviour):
        usual = {"title": "Other", "state": "OPEN", "body": "", "comments": [], "indexed": True}
        numbered = [usual | {"number": number} | issue for number, issue in enumerate(issues, 1)]
        self.tracker.write_text(json.dumps({"issues": numbered, **behaviour}))

    def issues(self):
        return json.loads(self.tracker.read_text())["issues"]


@pytest.fixture
def desk(monkeypatch):
    with Desk() as desk:
        for name in ("HOME", "DCC_MCP_HOME", "DCC_MCP_GATEWAY_PORT", "PATH", "GH_STATE", "GH_HOST"):
            monkeypatch.setenv(name, desk.env[name])
        yield desk
